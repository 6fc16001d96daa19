"""Builds Sweeps from Python values, or from a file with --set changes applied."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic.alias_generators import to_camel

from rlsweep.api.base import API_VERSION
from rlsweep.api.kubectl_yaml import Document, Location, YamlError, read_documents
from rlsweep.api.loading import BadInput, dotted, is_sweep, load_documents, parse_document, parse_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.api.values import normalise

# A key ends at the next dot or bracket that is not escaped with a backslash.
_PART = re.compile(r"\[(\d+)\]|((?:\\.|[^.\[\\])+)")
# In these maps, a key can itself contain dots, as nvidia.com/gpu does.
_FLAT_MAPS = (("spec", "stop"), ("spec", "resources", "limits"), ("spec", "resources", "requests"))


class _RLlibConfig(Protocol):
    def to_dict(self) -> Mapping[str, Any]: ...


def define(
    name: str,
    *,
    param_space: Mapping[str, Any] | _RLlibConfig | None = None,
    num_samples: int = 1,
    **spec: Any,
) -> Sweep:
    """Build and validate a Sweep. The keywords are the fields of its spec, in snake_case or camelCase.

    `param_space` and `num_samples` are Ray Tune's arguments. They set config, parameters and the trial count.
    An RLlib AlgorithmConfig, or its `to_dict()`, also sets `trainer.rllib`.
    """
    fields = {to_camel(key) if "_" in key else key: value for key, value in spec.items()}
    if param_space is not None:
        import warnings

        from rlsweep.convert.rllib_config import is_rllib_config, trainer_and_space
        from rlsweep.convert.tune_space import space_fields

        notes: list[str] = []
        space: Any = param_space
        if is_rllib_config(space):
            trainer, extra = fields.get("trainer") or {}, fields.pop("config", None) or {}
            fields["trainer"], space = trainer_and_space(space, trainer, extra, notes.append)
        if clash := {"config", "parameters"} & set(fields):
            raise BadInput(f"param_space already sets {min(clash)}; give only one of them")
        fields = space_fields(space, num_samples, fields, notes.append)
        for note in notes:
            warnings.warn(note, stacklevel=2)
    elif num_samples != 1:
        raise BadInput("num_samples needs param_space; without it, set max_trials or repeats")
    return parse_sweep({"metadata": {"name": name}, "spec": fields})


def load(file: str | Path, changes: Sequence[str] = ()) -> Sweep:
    """Load the Sweep in `file`, which must hold exactly one. Each change is PATH=VALUE, as for --set."""
    found, _ = load_file(Path(file), changes)
    if len(found) > 1:
        raise BadInput(f"{file} holds {len(found)} Sweeps; put each in its own file")
    return found[0]


def load_file(file: Path, changes: Sequence[str] = ()) -> tuple[list[Sweep], list[Document]]:
    """The Sweeps in `file`, and all of its documents."""
    documents = load_documents(file)
    sweeps: dict[str, Sweep] = {}
    for document in filter(is_sweep, documents):
        changed = [
            _apply_change(document.value, text) for text in changes if isinstance(document.value, dict)
        ]
        try:
            sweep = parse_document(document, file)
        except BadInput as error:
            raise BadInput(
                f"{error} (in the file as changed with --set {', '.join(changed)})" if changed else str(error)
            ) from None
        if sweeps.setdefault(sweep.metadata.name, sweep) is not sweep:
            line = document.line_of(("metadata", "name"))
            raise BadInput(f"{file}:{line}: metadata.name: {sweep.metadata.name} is used twice; rename one")
    if not sweeps:
        raise BadInput(
            f"{file}: holds no Sweep; it needs apiVersion: {API_VERSION} and kind: Sweep, "
            "and a file written for another tool must go through rlsweep convert first"
        )
    return list(sweeps.values()), documents


def with_changes(manifest: dict[str, Any], changes: Sequence[str]) -> Sweep:
    """The Sweep that `manifest` is once each PATH=VALUE has been applied to it."""
    changed = [_apply_change(manifest, text) for text in changes]
    try:
        return parse_sweep(manifest)
    except BadInput as error:
        raise BadInput(
            f"{error} (as changed with --set {', '.join(changed)})" if changed else str(error)
        ) from None


def changed_field(change: str) -> Location:
    return _location(change.partition("=")[0])


def manifest_of(sweep: Sweep) -> dict[str, Any]:
    """The Sweep as its author would write it: no status, and none of the defaults that were left out."""
    metadata = sweep.metadata.model_dump(
        include={"name", "namespace", "labels", "annotations"}, exclude_none=True
    )
    spec = sweep.spec.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)
    # Pydantic treats a default that was edited in place, as by spec.config["lr"] = 0.1, as unset.
    if parse_sweep({"metadata": metadata, "spec": spec}).spec.to_dict() != sweep.spec.to_dict():
        spec = sweep.spec.to_dict()
    if "stop" in spec:
        # In an untyped field, the API server would treat 5.0 as an edit of the 5 that it stored.
        spec["stop"] = normalise(spec["stop"])
    return {"apiVersion": API_VERSION, "kind": "Sweep", "metadata": metadata, "spec": spec}


def _apply_change(manifest: dict[str, Any], text: str) -> str:
    path, equals, raw = text.partition("=")
    location = _location(path)
    if not equals or len(location) < 2:
        raise BadInput(f"--set {text}: write PATH=VALUE, such as parallelism=4 or config.lr=1e-4")
    try:
        value = next((parsed.value for parsed in read_documents(raw.encode())), None if raw else "")
    except YamlError as error:
        raise BadInput(f"--set {text}: {error}; put text in quotes, as in PATH='\"TEXT\"'") from None
    holder: Any = manifest
    for depth, key in enumerate(location):
        if isinstance(holder, list) and isinstance(key, str):
            # Accept parameters.lr.values as well as parameters[0].values.
            names = [item.get("name") if isinstance(item, dict) else None for item in holder]
            key = names.index(key) if key in names else key
        fits = (
            isinstance(holder, dict)
            if isinstance(key, str)
            else isinstance(holder, list) and key < len(holder)
        )
        if not fits:
            raise BadInput(
                f"--set {text}: {dotted(location[:depth])} has no place {key}; set its whole value"
            )
        if depth == len(location) - 1:
            holder[key] = value
        else:
            if isinstance(holder, dict) and holder.get(key) is None:
                holder[key] = {}
            holder = holder[key]
    return dotted(location)


def _location(path: str) -> Location:
    parts: list[str | int] = [
        int(index) if index else re.sub(r"\\(.)", r"\1", key) for index, key in _PART.findall(path)
    ]
    if parts[:1] not in (["spec"], ["metadata"]):
        parts.insert(0, "spec")
    for flat in _FLAT_MAPS:
        if tuple(parts[: len(flat)]) == flat and len(parts) > len(flat):
            rest, last = parts[len(flat) :], ["atMost"] if parts[-1] == "atMost" else []
            return (*flat, ".".join(map(str, rest[: len(rest) - len(last)])), *last)
    return tuple(parts)
