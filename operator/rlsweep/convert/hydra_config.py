"""Reads a Hydra application's default settings from its config folder."""

import contextlib
from pathlib import Path
from typing import Any

from rlsweep.api.loading import BadInput, load_documents
from rlsweep.api.overlay import leaves
from rlsweep.convert.fields import python_scalar


def hydra_settings(folder: Path, name: str) -> dict[str, Any]:
    """By dotted name, the main file's values and those of the groups that its `defaults` choose."""
    main = _load(folder, name)
    settings: dict[str, Any] = {}
    defaults = main.pop("defaults", None)
    for entry in defaults if isinstance(defaults, list) else ():
        for group, choice in entry.items() if isinstance(entry, dict) else ():
            if isinstance(choice, str) and not group.startswith(("hydra", "override ")):
                settings |= _dotted({group.replace("/", "."): _load(folder, f"{group}/{choice}")})
    main.pop("hydra", None)
    return settings | _dotted(main)


def _load(folder: Path, name: str) -> dict[str, Any]:
    with contextlib.suppress(BadInput, IndexError, ValueError):
        value = load_documents(folder / f"{name.removesuffix('.yaml')}.yaml", python_scalar)[0].value
        return value if isinstance(value, dict) else {}
    return {}


def _dotted(values: dict[str, Any]) -> dict[str, Any]:
    named = (
        (at, value) for at, value in leaves(values, ()) if at and all(isinstance(key, str) for key in at)
    )
    return {".".join(map(str, at)): value for at, value in named}
