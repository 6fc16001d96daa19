"""Detects which tool a file is for, converts it, and validates the result."""

from pathlib import Path
from typing import Any

from rlsweep.api.kubectl_yaml import Document, Location
from rlsweep.api.loading import BadInput, InvalidSweep, dotted, load_documents, parse_sweep
from rlsweep.convert.fields import Fields, Manifest, Note, Unconvertible, python_scalar
from rlsweep.convert.katib import convert_katib
from rlsweep.convert.tune import convert_tune
from rlsweep.convert.wandb import convert_wandb

_KNOWN = (
    "a Katib Experiment (kind: Experiment), a W&B sweep (method, parameters) "
    "or a Tune experiment (NAME: {run, env, stop, config})"
)


def convert_file(path: Path, origin: str | None = None) -> tuple[list[Manifest], list[str]]:
    """The Sweeps, and a note with file and line for each thing that could not be converted exactly."""
    manifests: list[Manifest] = []
    messages: list[str] = []
    for document in load_documents(path, python_scalar):
        kind = origin or _detect_tool(document.value)
        notes: list[Note] = []
        try:
            if kind is None:
                notes.append(((), "this document is left out: it is not an experiment"))
            else:
                manifests += _convert(kind, Fields(document.value, (), notes), path)
        except Unconvertible as error:
            raise BadInput(_with_location(path, document, error.location, str(error))) from None
        messages += [
            _with_location(path, document, *note)
            for note in sorted(notes, key=lambda n: document.line_of(n[0]))
        ]
    if not manifests:
        raise BadInput(f"{path}: is not {_KNOWN}; if it is one, name its tool with --from")
    names = [each["metadata"]["name"] for each in manifests]
    for at, (name, each) in enumerate(zip(names, manifests, strict=True)):
        if name in names[:at]:
            raise BadInput(f"{path}: two experiments would both be named {name}; rename one")
        try:
            parse_sweep(each)
        except InvalidSweep as error:
            raise BadInput(
                f"{path}: {name} converts to an invalid Sweep: {_with_parameter_names(each, error)}"
            ) from None
    return manifests, messages


def _detect_tool(value: Any) -> str | None:
    if not isinstance(value, dict) or not value:
        return None
    if value.get("kind") == "Experiment":
        return "katib"
    if all(isinstance(each, dict) for each in value.values()) and any(
        "run" in each for each in value.values()
    ):
        return "tune"
    return "wandb" if "method" in value or ("parameters" in value and "program" in value) else None


def _convert(kind: str, source: Fields, path: Path) -> list[Manifest]:
    if kind == "tune":
        found = [convert_tune(name, source.child(name)) for name in source.names()]
    else:
        found = [convert_katib(source) if kind == "katib" else convert_wandb(path, source)]
    source.finish()
    return found


def _with_location(path: Path, document: Document, location: Location, message: str) -> str:
    return f"{path}:{document.line_of(location)}: " + (f"{dotted(location)}: " if location else "") + message


def _with_parameter_names(manifest: Manifest, error: InvalidSweep) -> str:
    """The error, with parameters shown by name, since their index means nothing in the original file."""
    message = str(error)
    for at, parameter in enumerate(manifest["spec"].get("parameters", [])):
        message = message.replace(f"spec.parameters[{at}]", f"parameter {parameter['name']}")
    return message
