"""Merges a task's values and a trial's parameters into `config`, and finds values by their dotted names."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any


def overlay(config: dict[str, Any], parameters: dict[str, Any], groups: Iterable[str] = ()) -> dict[str, Any]:
    """A dotted name is not nested if that would replace a choice, as optimizer.lr would optimizer: sgd.

    A choice is another parameter, or one of the `groups` in config.
    """
    choices = [name for name, value in parameters.items() if isinstance(value, str | int | float)]
    inside = tuple(f"{name}." for name in (*choices, *groups))
    params = copy.deepcopy(config)
    # Sorting sets `model` before `model.depth`, so that both take effect.
    for name in sorted(parameters):
        keys = [name] if name.startswith(inside) else name.split(".")
        params = _set_nested(params, keys, copy.deepcopy(parameters[name]))
        if "." in name and name in config:
            params[name] = copy.deepcopy(parameters[name])
    return params


def merged(config: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Maps are merged key by key, and any other value is replaced. The result shares values with both."""
    nested = (key for key in over if isinstance(over[key], dict) and isinstance(config.get(key), dict))
    return config | over | {key: merged(config[key], over[key]) for key in nested}


def look_up(params: dict[str, Any], name: str) -> Any:
    """The value of a dotted name. Raises KeyError if there is none."""
    value: Any = params
    for key in name.split("."):
        if isinstance(value, list) and (at := position(value, key)) is not None:
            value = value[at]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return params[name]
    return value


def values_of(
    names: Iterable[str], config: dict[str, Any], parameters: dict[str, Any] | None = None
) -> dict[str, Any]:
    """What these dotted names would hold after `overlay`, without its copies. Unset ones are left out."""
    found, parameters = {}, parameters or {}
    for name in names:
        holder = name
        while holder and holder not in parameters:
            holder = holder.rpartition(".")[0]
        try:
            if holder == name:
                found[name] = parameters[name]
            elif holder:
                found[name] = look_up({"value": parameters[holder]}, "value" + name.removeprefix(holder))
            else:
                found[name] = look_up(config, name)
        except KeyError:
            continue
    return found


def leaves(value: Any, at: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Each value inside `value` that holds no others, with its path below `at`."""
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*at, key))
    else:
        yield at, value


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
