"""Parses Kubernetes resource quantities. Importing the client's own parser would slow every trial's start."""

import re
from typing import Any

QUANTITY_PATTERN = r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$"
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def parse_quantity(given: Any) -> float:
    match = re.fullmatch(QUANTITY_PATTERN, str(given))
    if match is None:
        raise ValueError(f"{given!r} is not a quantity; write it like 2, 0.5, 500m or 2Gi")
    number, suffix = match[1], match[2] or ""
    if suffix.endswith("i"):
        return float(number) * 1024 ** (1 + "KMGTPE".index(suffix[0]))
    return float(f"{number}e{_DECIMAL[suffix]}" if suffix in _DECIMAL else number + suffix)
