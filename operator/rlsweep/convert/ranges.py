"""Parameters for the distributions that other tools have and a Sweep does not."""

import math
from collections.abc import Callable
from decimal import Decimal
from statistics import NormalDist
from typing import Any

_QUANTILES = 15


def clean_float(value: float) -> float | int:
    value = float(f"{value:.12g}")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def quantised(low: float, high: float, step: float, *, inside: bool) -> dict[str, Any]:
    """The multiples of `step` that numbers in the range round to. With `inside`, only those within it."""
    size = Decimal(str(step))
    ends = Decimal(str(low)) / size, Decimal(str(high)) / size
    first, last = (math.ceil(ends[0]), math.floor(ends[1])) if inside else map(round, ends)
    kind = "int" if size == int(size) else "float"
    return {
        kind: {
            "min": clean_float(float(first * size)),
            "max": clean_float(float(last * size)),
            "step": clean_float(step),
        }
    }


def log_quantised(low: float, high: float, step: float) -> dict[str, Any]:
    """A range cannot have both log and step. A step of 1 becomes an int range, and any other a list."""
    if step == 1 and round(low) >= 1:
        return {"int": {"min": round(low), "max": round(high), "log": True}}
    return listed(lambda share: low * (high / low) ** share, step, ends=True)


def normal(mean: float, deviation: float, step: float | None = None, *, log: bool = False) -> dict[str, Any]:
    def at(share: float) -> float:
        value = mean + deviation * NormalDist().inv_cdf(share)
        return math.exp(value) if log else value

    return listed(at, step)


def listed(quantile: Callable[[float], float], step: float | None, *, ends: bool = False) -> dict[str, Any]:
    """Evenly spaced quantiles, so that a uniform choice among them follows the distribution."""
    shares = [at / (_QUANTILES - 1) if ends else (at + 0.5) / _QUANTILES for at in range(_QUANTILES)]
    values = [
        round(value / step) * step if step else float(f"{value:.4g}") for value in map(quantile, shares)
    ]
    return {"values": list(dict.fromkeys(map(clean_float, values)))}


def approximation_note(name: str, parameter: dict[str, Any]) -> str | None:
    """The note for a distribution that had to be approximated by a list of values."""
    if "values" not in parameter:
        return None
    return f"{name} has no equivalent, so it becomes a list of {len(parameter['values'])} of its quantiles"
