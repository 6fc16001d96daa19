"""The aggregates of `compare`, against the rliable package on the same numbers."""

import importlib
from unittest import mock

import numpy
import pytest

from rlsweep.client.compare.statistics import Estimate, interquartile_mean, probability_of_improvement


@pytest.fixture(scope="module")
def rliable():
    # Its bootstrap library marks old arguments with a private helper, which pandas 3 has changed.
    with mock.patch("pandas.util._decorators.deprecate_kwarg", lambda *_, **__: lambda function: function):
        return importlib.import_module("rliable.library"), importlib.import_module("rliable.metrics")


def runs(seed, seeds, tasks):
    """Seeds by tasks, with outliers and ties."""
    rng = numpy.random.default_rng(seed)
    return (rng.standard_t(3, (seeds, tasks)) + rng.uniform(0, 3, tasks)).round(1)


@pytest.mark.parametrize("seed", range(40))
def test_the_estimates_are_the_same(rliable, seed, monkeypatch):
    monkeypatch.setattr("rlsweep.client.compare.statistics.RESAMPLES", 10)
    x, y = runs(seed, 1 + seed % 7, 1 + seed % 5), runs(seed + 99, 1 + seed % 3, 1 + seed % 5)
    assert interquartile_mean(x.T).value == pytest.approx(rliable[1].aggregate_iqm(x), abs=1e-12)
    assert probability_of_improvement(x.T, y.T).value == pytest.approx(
        rliable[1].probability_of_improvement(x, y), abs=1e-12
    )


def test_the_intervals_agree_within_the_noise_of_resampling(rliable):
    library, metrics = rliable
    x, y = runs(1, 8, 3), runs(2, 6, 3)
    numpy.random.seed(0)
    for ours, given, function, count in (
        (interquartile_mean(x.T), x, metrics.aggregate_iqm, 5000),
        (probability_of_improvement(x.T, y.T), [x, y], metrics.probability_of_improvement, 1000),
    ):
        estimates = library.get_interval_estimates(
            {"": given}, lambda *s, f=function: numpy.array([f(*s)]), reps=count
        )
        low, high = estimates[1][""].ravel()
        assert (ours.low, ours.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_tasks_are_not_mixed_in_a_resample_and_one_seed_gives_no_interval():
    assert interquartile_mean([[0, 0], [10, 10]]) == Estimate(5, 5, 5)
    assert interquartile_mean([[0], [10]]) == Estimate(5)
