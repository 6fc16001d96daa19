"""JSON values, as the API server stores them."""

import json
import math
from typing import Any

from rlsweep.api import limits

_INT64 = 2**63


def normalise(value: Any, depth: int = 0) -> Any:
    """Return `value` as it would come back from the API server: keys sorted, and 1.0 as 1."""
    if depth > limits.NESTING:
        raise ValueError(f"is nested more than {limits.NESTING} levels deep; flatten it")
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise ValueError("has a key that is not a string; quote it")
        return {key: normalise(value[key], depth + 1) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [normalise(item, depth + 1) for item in value]
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return value if -_INT64 <= value < _INT64 else float(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"holds {value}, which JSON cannot store; use a large number or a string")
        return int(value) if value.is_integer() and abs(value) < _INT64 else value
    raise ValueError(f"holds a {type(value).__name__}, which is not JSON; use a string or a number")


def to_json(value: Any) -> str:
    """Compact JSON with sorted keys. Equal normalised values give equal text, so it serves as a key."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def json_size(value: Any) -> int:
    return len(to_json(value).encode(errors="replace"))


def rounded(value: float | None) -> float | None:
    """To six significant digits, for kubectl's columns. None if that changes nothing."""
    short = None if value is None else float(f"{value:.6g}")
    return None if short == value else short
