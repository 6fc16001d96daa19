"""Reads parts of a podTemplate, which may have any shape. The API server refuses what is malformed."""

import contextlib
from collections.abc import Mapping
from typing import Any

from rlsweep.api.quantities import parse_quantity

# The container that runs the trial.
TRAINER = "trainer"


def as_map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_maps(value: Any) -> list[dict[str, Any]]:
    return list(map(as_map, value)) if isinstance(value, list) else []


def trainer_in(pod_template: Any) -> dict[str, Any]:
    containers = as_maps(as_map(as_map(pod_template).get("spec")).get("containers"))
    return next((container for container in containers if container.get("name") == TRAINER), {})


def sets_path(container: Mapping[str, Any]) -> bool:
    return any(variable.get("name") == "PATH" for variable in as_maps(container.get("env")))


def amounts_in(resources: Mapping[str, Any]) -> dict[str, float]:
    """Each resource's limit, or else its request."""
    amounts = {}
    for kind in ("requests", "limits"):
        for name, quantity in as_map(resources.get(kind)).items():
            with contextlib.suppress(ValueError):
                amounts[name] = parse_quantity(quantity)
    return amounts
