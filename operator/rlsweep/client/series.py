"""One trial's metric as a line, against its steps, its time or any other metric."""

from collections.abc import Container

import numpy

from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.client.history import Reports

# The x values in ascending order, and the y value of each.
Series = tuple[numpy.ndarray, numpy.ndarray]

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


def axis_metric(axis: str, spec: SweepSpec, reported: Container[str]) -> str | None:
    """The reported metric that holds the axis, or `STEP`. None if there is none."""
    if axis not in METRICS_FOR:
        return axis
    # Programs log to TensorBoard and W&B by env step.
    by_step = axis == STEP or (axis == ENV_STEPS and spec.trainer.captures_logger)
    return next((name for name in METRICS_FOR[axis] if name in reported), STEP if by_step else None)


def series_of(reports: Reports, metric: str) -> Series:
    """Its finite values, by step."""
    pairs = numpy.array(
        [(step, values[metric]) for step, values in reports if metric in values], float
    ).reshape(-1, 2)
    finite = pairs[numpy.isfinite(pairs[:, 1])]
    return finite[:, 0], finite[:, 1]


def against(y: Series, x: Series, by_step: bool = False) -> Series | None:
    """One metric against another, which may have been reported at different steps.

    With `by_step`, the points stay in the order of the training, so x may rise and fall.
    """
    (steps, ys), (at, xs) = y, x
    if not len(at) or not (inside := (steps >= at[0]) & (steps <= at[-1])).any():
        return None
    xs = numpy.interp(steps[inside], at, xs)
    if by_step:
        return xs, ys[inside]
    distinct, which = numpy.unique(xs, return_inverse=True)
    return distinct, numpy.bincount(which, ys[inside]) / numpy.bincount(which)


def by_even_time(y: Series, trial: Trial, seconds: float, continued: bool = False) -> Series | None:
    """For reports with no times. `continued` says that `y` includes the training before `startFrom`."""
    if not len(steps := y[0]):
        return None
    first = (trial.spec.start and trial.spec.start.step) or 0
    pace = seconds / max(steps[-1] - first, 1)
    return against(y, (steps, pace * (steps if continued else steps - first)))
