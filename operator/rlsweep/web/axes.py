"""Parameters as numbers, for plots and for the model behind their importance."""

import math
from dataclasses import dataclass
from typing import Any

from rlsweep.api.search import FloatRange, IntRange
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json

_MAX_LABELS = 12


@dataclass(frozen=True)
class Axis:
    name: str
    # One for each trial, from 0 to 1; below 0 where the parameter is not set.
    positions: list[float]
    ticks: list[tuple[float, str]]


def shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.3g}" if isinstance(value, float) else to_json(value)


def parameter_names(spec: SweepSpec, trials: list[Trial]) -> list[str]:
    names = [p.name for p in spec.parameters] + [name for t in trials for name in t.spec.parameters]
    return list(dict.fromkeys(names))


def axes_of(spec: SweepSpec, trials: list[Trial]) -> list[Axis]:
    """An axis for each parameter that varies among the trials. The spec may have changed since they ran."""
    ranges = {p.name: p.float_range or p.int_range for p in spec.parameters}
    names = parameter_names(spec, trials)
    axes = [_axis(name, [t.spec.parameters for t in trials], ranges.get(name)) for name in names]
    return [axis for axis in axes if len(set(axis.positions)) > 1]


def _axis(name: str, configurations: list[dict[str, Any]], bounds: FloatRange | IntRange | None) -> Axis:
    values = {to_json(each[name]): each[name] for each in configurations if name in each}
    numeric = all(type(value) in (int, float) for value in values.values())
    whole = all(type(value) is int for value in values.values())
    if numeric and len(values) > (1 if bounds and not whole else _MAX_LABELS):
        low, high = min(values.values()), max(values.values())
        scale, back = (math.log, math.exp) if bounds and bounds.log and low > 0 else (float, float)
        start, span = scale(low), scale(high) - scale(low)
        places = {key: (scale(value) - start) / (span or 1) for key, value in values.items()}
        ticks = [(at / 4, f"{back(start + span * at / 4):.3g}") for at in range(5)]
    else:
        keys = sorted(values, key=lambda key: values[key] if numeric else key)
        places = {key: at / max(len(keys) - 1, 1) for at, key in enumerate(keys)}
        ticks = [
            (places[key], shown(values[key])) for key in keys[:: math.ceil(len(keys) / _MAX_LABELS) or 1]
        ]
    unset = -0.15
    positions = [places[to_json(each[name])] if name in each else unset for each in configurations]
    return Axis(name, positions, ticks + ([(unset, "not set")] if unset in positions else []))
