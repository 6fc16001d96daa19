"""Learning curves of any metric against any other, as the mean over seeds with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy

from rlsweep.api.trial import Trial
from rlsweep.client.compare.entries import Entry
from rlsweep.client.series import STEP, TIME, Series, against, axis_metric, by_even_time, series_of
from rlsweep.planning.seeds.statistics import critical_t

_POINTS = 300


@dataclass(frozen=True)
class Curve:
    label: str
    task: str
    seeds: int
    x: list[float]
    mean: list[float]
    # The ends of the mean's 95% interval. None with one seed.
    low: list[float] | None
    high: list[float] | None


def metric_for(axis: str, entry: Entry, trial: Trial) -> str | None:
    reported = (name for _, metrics in entry.reports.get(trial.name, ()) for name in metrics)
    return axis_metric(axis, entry.sweep.spec, {*trial.status.metrics, *reported})


def curve_of(entry: Entry, task: str, trials: Sequence[Trial], x: str, y: str, smooth: int) -> Curve | None:
    """Over the range that all its seeds cover, so that the mean does not jump where one of them ends."""
    lines = [line for trial in trials if (line := _line(entry, trial, x, y, smooth)) is not None]
    if not lines:
        return None
    grid = numpy.unique(numpy.concatenate([xs for xs, _ in lines]))
    grid = grid[(grid >= max(xs[0] for xs, _ in lines)) & (grid <= min(xs[-1] for xs, _ in lines))]
    if not len(grid):
        return None
    if len(grid) > _POINTS:
        grid = numpy.linspace(grid[0], grid[-1], _POINTS)
    values = numpy.array([numpy.interp(grid, xs, ys) for xs, ys in lines])
    mean, low, high = values.mean(axis=0), None, None
    if (seeds := len(lines)) > 1:
        margin = critical_t(seeds - 1) * values.std(axis=0, ddof=1) / numpy.sqrt(seeds)
        low, high = (mean - margin).tolist(), (mean + margin).tolist()
    return Curve(entry.label, task, seeds, grid.tolist(), mean.tolist(), low, high)


def _line(entry: Entry, trial: Trial, x: str, y: str, smooth: int) -> Series | None:
    reports = (entry.earlier or {}).get(trial.name, []) + entry.reports.get(trial.name, [])
    steps, ys = series_of(reports, y)
    totals, counts = numpy.cumsum([0, *ys]), numpy.minimum(numpy.arange(1, len(ys) + 1), smooth)
    ys = (totals[1:] - totals[numpy.arange(1, len(ys) + 1) - counts]) / counts if smooth > 1 else ys
    name, continued = metric_for(x, entry, trial), bool((entry.earlier or {}).get(trial.name))
    if name is None and x == TIME:
        return by_even_time((steps, ys), trial, trial.status.running_seconds, continued)
    return against((steps, ys), (steps, steps) if name == STEP else series_of(reports, name or ""))
