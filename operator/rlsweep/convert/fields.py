"""Reads a map from another tool's file, and reports every field that the converter did not use."""

import re
from typing import Any

from rlsweep.api.base import API_VERSION
from rlsweep.api.kubectl_yaml import Location, plain_scalar

Note = tuple[Location, str]
Manifest = dict[str, Any]
# The maxTrials to use when the other tool would search until it is stopped.
DEFAULT_TRIALS = 20

_KINDS = {dict: "a map", list: "a list", str: "text", int: "a whole number", float: "a number"}


class Unconvertible(ValueError):
    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


class Fields:
    def __init__(self, value: Any, at: Location, notes: list[Note]) -> None:
        if not isinstance(value, dict):
            raise Unconvertible(at, "must be a map of fields")
        self.at, self._notes = at, notes
        self._rest: dict[str, Any] = dict(value)
        self._children: list[Fields] = []

    def __contains__(self, key: str) -> bool:
        return self._rest.get(key) is not None

    def names(self) -> list[str]:
        return list(self._rest)

    def take(self, key: str, kind: type | None = None, default: Any = None) -> Any:
        """Remove a field and return its value. A number may be written as a string, as in Katib."""
        value = self._rest.pop(key, None)
        if value is None:
            return default
        if kind in (int, float) and isinstance(value, str):
            value = plain_scalar(value.strip())
        elif kind is str and not isinstance(value, list | dict):
            value = as_text(value)
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if kind and type(value) not in ((int, float) if kind is float else (kind,)):
            raise self.error(key, f"must be {_KINDS.get(kind, 'true or false')}, not {str(value)[:40]}")
        return value

    def need(self, key: str, kind: type | None = None) -> Any:
        if (value := self.take(key, kind)) is None:
            raise self.error(key, "is required; add it")
        return value

    def child(self, key: str) -> "Fields":
        return self._adopt(self.take(key, dict, {}), key)

    def children(self, key: str) -> list["Fields"]:
        return [self._adopt(item, key, at) for at, item in enumerate(self.take(key, list, []))]

    def settings(self, key: str) -> "Fields":
        """A list of {name, value}, as a map."""
        return self._adopt({item.need("name", str): item.take("value") for item in self.children(key)}, key)

    def rest(self) -> dict[str, Any]:
        rest, self._rest = self._rest, {}
        return rest

    def note(self, key: str, message: str) -> None:
        self._notes.append(((*self.at, key) if key else self.at, message))

    def drop(self, key: str, why: str) -> None:
        if self.take(key) is not None:
            self.note(key, f"is left out: {why}")

    def error(self, key: str, message: str) -> Unconvertible:
        return Unconvertible((*self.at, key) if key else self.at, message)

    def finish(self) -> None:
        for key in self.names():
            self.drop(key, "a Sweep has no equivalent")
        for child in self._children:
            child.finish()

    def _adopt(self, value: Any, *path: str | int) -> "Fields":
        self._children.append(Fields(value, (*self.at, *path), self._notes))
        return self._children[-1]


def python_scalar(text: str) -> Any:
    """Read a scalar as W&B and Tune do with PyYAML: `n` is a string, and `1.0` stays a float."""
    value = text if text in ("y", "Y", "n", "N") else plain_scalar(text)
    return (
        float(value) if type(value) is int and set(text) & set(".eE") and "x" not in text.lower() else value
    )


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def manifest(source: Fields, name: str, spec: dict[str, Any], **metadata: Any) -> Manifest:
    valid_name = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:63].rstrip("-") or "sweep"
    if valid_name != name:
        source.note("", f"the name {name} becomes {valid_name}, to be a valid Kubernetes name")
    spec = {key: value for key, value in spec.items() if value not in (None, {}, [])}
    metadata = {"name": valid_name} | {key: value for key, value in metadata.items() if value}
    return {"apiVersion": API_VERSION, "kind": "Sweep", "metadata": metadata, "spec": spec}
