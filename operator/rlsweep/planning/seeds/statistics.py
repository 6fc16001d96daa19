"""Means over seeds, their 95% confidence intervals, and whether two of them differ significantly."""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist

_CONFIDENCE = 0.95
_CRITICAL_Z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)


def mean(values: Sequence[float]) -> float:
    # Measured from the first, equal values give exactly themselves. The halves keep huge ones finite.
    first = values[0] / 2
    return 2 * (first + math.fsum((value / 2 - first) / len(values) for value in values))


def deviation(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)


def interval(values: Sequence[float], least_noise: float = 0) -> tuple[float, float] | None:
    """Student's interval, widened to suit a deviation of at least `least_noise`. One value gives none."""
    if len(values) < 2:
        return None
    student = critical_t(len(values) - 1) * _standard_error(values)
    centre, margin = mean(values), max(student, _CRITICAL_Z * least_noise / math.sqrt(len(values)))
    ends = (centre - margin, centre + margin)
    return ends if all(map(math.isfinite, ends)) else None


def differ(first: Sequence[float], second: Sequence[float], least_noise: float = 0) -> bool:
    """Welch's test. A gap that a deviation of `least_noise` could explain does not count either."""
    if min(len(first), len(second)) < 2:
        return False
    error = math.hypot(_standard_error(first), _standard_error(second))
    gap = abs(mean(first) - mean(second))
    if gap <= _CRITICAL_Z * least_noise * math.sqrt(1 / len(first) + 1 / len(second)):
        return False
    if not 0 < error < math.inf:
        return gap > error
    freedom = 1 / sum((_standard_error(each) / error) ** 4 / (len(each) - 1) for each in (first, second))
    # Rounding down errs on the side of a tie.
    return gap > critical_t(int(freedom + 1e-9)) * error


@functools.cache
def critical_t(freedom: int) -> float:
    """The two-sided critical value of Student's t-distribution."""
    # Imported late, as most sweeps need no statistics. scipy.stats would take several times as long.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + _CONFIDENCE) / 2))


def _standard_error(values: Sequence[float]) -> float:
    return deviation(values) / math.sqrt(len(values))
