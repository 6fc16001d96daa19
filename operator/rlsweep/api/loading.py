"""Turns a file or a cluster's object into a validated Sweep, or into errors that name the field."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rlsweep.api import limits
from rlsweep.api.base import API_VERSION, AS_WRITTEN
from rlsweep.api.kubectl_yaml import Document, Location, YamlError, read_documents
from rlsweep.api.sweep import Sweep

_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


class BadInput(ValueError):
    """The user's input cannot be used. The message says where, why and what to do."""


class InvalidSweep(BadInput):
    def __init__(self, problems: list[tuple[Location, str]]) -> None:
        super().__init__("; ".join(f"{dotted(location)}: {message}" for location, message in problems))
        self.problems = problems


def dotted(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def parse_sweep(given: dict[str, Any]) -> Sweep:
    try:
        return Sweep.model_validate(given, context=AS_WRITTEN)
    except ValidationError as error:
        raise InvalidSweep([_explain(details) for details in error.errors()[:10]]) from None


def load_documents(path: Path, scalar: Callable[[str], Any] | None = None) -> list[Document]:
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise BadInput(f"{path}: is over {limits.FILE_BYTES // 2**20} MiB; split it")
    try:
        return list(read_documents(data, scalar))
    except YamlError as error:
        raise BadInput(f"{path}:{error.line}: {error}") from None


def is_sweep(document: Document) -> bool:
    """Whether the document is meant as a Sweep. Anything but an object of another API group counts."""
    value = document.value
    other = isinstance(value, dict) and "kind" in value and "apiVersion" in value
    return not other or str(value["kind"]).lower() == "sweep" or "rlsweep" in str(value["apiVersion"])


def parse_document(document: Document, path: Path) -> Sweep:
    given = document.value
    try:
        if not isinstance(given, dict):
            raise InvalidSweep([(("kind",), "found no Sweep here; write a map with kind: Sweep")])
        for key, wanted in (("apiVersion", API_VERSION), ("kind", "Sweep")):
            if given.get(key) != wanted:
                raise InvalidSweep([((key,), f"must be {wanted}")])
        if unknown := [key for key in given if key not in _TOP_FIELDS]:
            raise InvalidSweep([((key,), "unknown field; does it belong under spec?") for key in unknown])
        sweep = parse_sweep({key: value for key, value in given.items() if key != "status"})
    except InvalidSweep as error:
        lines = (f"{path}:{document.line_of(at)}: {dotted(at)}: {message}" for at, message in error.problems)
        raise BadInput("\n".join(lines)) from None
    # As on a cluster, a file saved from an earlier Sweep makes a new one.
    sweep.metadata = sweep.metadata.model_copy(
        update={"uid": "", "generation": 1, "creation_timestamp": None}
    )
    return sweep


def _explain(details: ErrorDetails) -> tuple[Location, str]:
    location, given = details["loc"], details["input"]
    context, kind = details.get("ctx", {}), details["type"]
    message = details["msg"].replace("Input should", "must").removeprefix("Value error, ")
    if kind == "rule":
        parts = re.findall(r"\[(\d+)\]|([^.\[]+)", context["field"])
        location += tuple(int(index) if index else key for index, key in parts)
    elif kind == "missing":
        message = "is required; add it"
    elif kind in ("model_type", "dict_type"):
        message = "must be a map of fields, written like {field: value}"
    elif kind == "list_type":
        message = "must be a list, written like [first, second]"
    elif kind == "string_type" and isinstance(given, bool | int | float):
        message = f"must be text, but YAML reads this as {str(given).lower()}; put it in quotes"
    elif kind in ("int_type", "float_type", "bool_type") and isinstance(given, str):
        cure = "this field takes no placeholder" if "${" in given else "write it without quotes"
        message += f", not the text {given[:40]!r}; {cure}"
    return location, message
