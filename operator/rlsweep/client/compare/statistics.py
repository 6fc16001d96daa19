"""Aggregates over tasks. They are defined as in the rliable package, and tested against it.

Each takes one list of scores for each task. A stratified bootstrap resamples the seeds within each task.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

RESAMPLES = 10_000
Scores = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Estimate:
    value: float
    # The ends of its 95% interval, if there are enough seeds for one.
    low: float | None = None
    high: float | None = None


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half of all the runs."""
    from scipy.stats import trim_mean

    return _estimate(scores, lambda *tasks, axis: trim_mean(numpy.concatenate(tasks, axis), 0.25, axis))


def probability_of_improvement(first: Scores, second: Scores) -> Estimate:
    """The chance that a run of `first` scores higher than one of `second` on a random task. A tie is half."""

    def chance(*tasks: Any, axis: int) -> Any:
        pairs = zip(tasks[: len(first)], tasks[len(first) :], strict=True)
        signs = [numpy.sign(x[..., :, None] - y[..., None, :]).mean(axis=(-1, -2)) for x, y in pairs]
        return (numpy.mean(signs, axis=0) + 1) / 2

    return _estimate([*first, *second], chance)


def _estimate(samples: Scores, statistic: Callable[..., Any]) -> Estimate:
    from scipy.stats import bootstrap

    arrays = [numpy.asarray(sample, float) for sample in samples]
    value = float(statistic(*arrays, axis=-1))
    if min(map(len, arrays)) < 2:
        return Estimate(value)
    with warnings.catch_warnings():
        # SciPy warns if all the resamples agree, which only means that the interval is a point.
        warnings.simplefilter("ignore")
        # The seed is fixed, so that the same scores always give the same table.
        ends = bootstrap(
            arrays, statistic, n_resamples=RESAMPLES, batch=500, vectorized=True, method="percentile", rng=0
        ).confidence_interval
    return Estimate(value, float(ends.low), float(ends.high))
