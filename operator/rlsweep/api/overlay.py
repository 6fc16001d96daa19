"""Merges parameters into `config`, by their dotted names."""

import copy
from typing import Any


def overlay(config: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    params = copy.deepcopy(config)
    # Sorting sets `model` before `model.depth`, so that both take effect.
    for name in sorted(parameters):
        params = _set_nested(params, name.split("."), copy.deepcopy(parameters[name]))
    return params


def position(items: list[Any], key: str) -> int | None:
    return int(key) if key.isascii() and key.isdigit() and int(key) < len(items) else None


def list_index_error(config: dict[str, Any], name: str) -> str | None:
    """Why the parameter `name` would replace a list in `config` instead of setting one of its items."""
    value: Any = config
    keys = name.split(".")
    for depth, key in enumerate(keys):
        if not isinstance(value, list):
            value = value.get(key) if isinstance(value, dict) else None
        elif (at := position(value, key)) is not None:
            value = value[at]
        else:
            path = ".".join(keys[:depth])
            return f"config.{path} is a list of {len(value)} and has no item {key}; indexes start at 0"
    return None


def _set_nested(target: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    if isinstance(target, list) and (at := position(target, keys[0])) is not None:
        target[at] = _set_nested(target[at], keys[1:], value)
        return target
    target = target if isinstance(target, dict) else {}
    target[keys[0]] = _set_nested(target.get(keys[0]), keys[1:], value)
    return target
