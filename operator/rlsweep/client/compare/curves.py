"""Learning curves of any metric against any other, as the mean over seeds with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy

from rlsweep.api.trial import Trial
from rlsweep.client.compare.entries import Entry
from rlsweep.client.history import Reports
from rlsweep.planning.seeds.statistics import critical_t

STEP, ENV_STEPS, TIME = "step", "env-steps", "time"
# The metrics that hold these, in RLlib, Tune, CleanRL and Stable-Baselines3.
METRICS_FOR = {
    ENV_STEPS: (
        *("num_env_steps_sampled_lifetime", "env_runners/num_env_steps_sampled_lifetime", "timesteps_total"),
        *("env_steps", "global_step", "time/total_timesteps", "total_timesteps"),
    ),
    TIME: ("time_total_s", "time/time_elapsed"),
    STEP: (),
}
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
    """The reported metric that holds the axis, or `STEP`. None if the trial has none."""
    if axis not in METRICS_FOR:
        return axis
    known = {
        *trial.status.metrics,
        *(name for _, metrics in entry.reports.get(trial.name, ()) for name in metrics),
    }
    # Programs log to TensorBoard and W&B by env step.
    by_step = axis == STEP or (axis == ENV_STEPS and entry.sweep.spec.trainer.captures_logger)
    return next((name for name in METRICS_FOR[axis] if name in known), STEP if by_step else None)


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


def _line(
    entry: Entry, trial: Trial, x: str, y: str, smooth: int
) -> tuple[numpy.ndarray, numpy.ndarray] | None:
    reports = (entry.earlier or {}).get(trial.name, []) + entry.reports.get(trial.name, [])
    steps, ys = _series(reports, y)
    if not len(steps):
        return None
    totals, counts = numpy.cumsum([0, *ys]), numpy.minimum(numpy.arange(1, len(ys) + 1), smooth)
    ys = (totals[1:] - totals[numpy.arange(1, len(ys) + 1) - counts]) / counts if smooth > 1 else ys
    name = metric_for(x, entry, trial)
    if name == STEP:
        xs = steps
    elif name is None and x == TIME:
        # Its reports have no times, so the trial's running time is spread evenly over its steps.
        first = (trial.spec.start and trial.spec.start.step) or 0
        pace = trial.status.running_seconds / max(steps[-1] - first, 1)
        xs = pace * (steps if (entry.earlier or {}).get(trial.name) else steps - first)
    else:
        # The two metrics may be reported at different steps.
        at, known = _series(reports, name or "")
        if not len(at) or not (inside := (steps >= at[0]) & (steps <= at[-1])).any():
            return None
        xs, ys = numpy.interp(steps[inside], at, known), ys[inside]
    distinct, which = numpy.unique(xs, return_inverse=True)
    return distinct, numpy.bincount(which, ys) / numpy.bincount(which)


def _series(reports: Reports, metric: str) -> tuple[numpy.ndarray, numpy.ndarray]:
    pairs = numpy.array(
        [(step, values[metric]) for step, values in reports if metric in values], float
    ).reshape(-1, 2)
    finite = pairs[numpy.isfinite(pairs[:, 1])]
    return finite[:, 0], finite[:, 1]
