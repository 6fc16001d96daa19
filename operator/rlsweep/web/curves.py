"""Learning curves. The seeds of one configuration are drawn as one curve with a band."""

from statistics import fmean
from typing import Any

import numpy

from rlsweep.api import limits
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.web.axes import shown

_LEADERS = 5


def leading_groups(sweep: Sweep, trials: list[Trial]) -> list[list[Trial]]:
    """The best few groups of trials, starting with the group of the sweep's best trial."""
    if sweep.spec.objective is None:
        return []
    groups: dict[tuple[str, bool], list[Trial]] = {}
    for trial in trials:
        if trial.status.curve and trial.status.value is not None and trial.status.phase != "Failed":
            # Under PBT, two trials with the same parameters have different training histories.
            key = trial.name if sweep.spec.search.pbt else trial.spec.group_key
            groups.setdefault((key, bool(trial.spec.confirmation)), []).append(trial)
    winner = sweep.status.best and sweep.status.best.trial

    def order(seeds: list[Trial]) -> tuple[bool, bool, bool, float]:
        return (
            all(trial.name != winner for trial in seeds),
            not seeds[0].spec.confirmation,
            any(trial.status.phase == "Pruned" for trial in seeds),
            -fmean(map(sweep.spec.merit, seeds)),
        )

    ranked = sorted(groups.values(), key=order)
    if sweep.spec.tasks and ranked:
        # A mean of curves on different scales would show nothing, so the best group has one for each task.
        by_task = ([t for t in ranked[0] if t.spec.task == task] for task in sweep.spec.task_names)
        return list(filter(None, by_task))[:_LEADERS]
    # Once there are confirmed groups, leave out the search's trials, whose single seeds may have been lucky.
    confirmed = ranked and ranked[0][0].spec.confirmation
    return [seeds for seeds in ranked if seeds[0].spec.confirmation or not confirmed][:_LEADERS]


def band(seeds: list[Trial]) -> dict[str, Any]:
    """The mean and the range over the steps that all the seeds have reached."""
    curves = [[(point.step, point.value) for point in trial.status.curve] for trial in seeds]
    first, last = max(curve[0][0] for curve in curves), min(curve[-1][0] for curve in curves)
    steps = sorted({step for curve in curves for step, _ in curve if first <= step <= last})
    steps = steps[:: -(len(steps) // (2 * limits.CURVE_POINTS) + 1)][::-1]
    # Each curve was downsampled on its own, so their steps may differ.
    values = numpy.array(
        [numpy.interp(steps, curve[:, 0], curve[:, 1]) for curve in map(numpy.array, curves)]
    )
    first_spec = seeds[0].spec
    return {
        "label": first_spec.task
        or " ".join(f"{k}={shown(value)}" for k, value in first_spec.parameters.items()),
        "trials": [trial.spec.index for trial in seeds],
        "scores": [trial.status.value for trial in seeds],
        "steps": steps,
        "mean": (values / len(seeds)).sum(axis=0).tolist(),
        "low": values.min(axis=0).tolist(),
        "high": values.max(axis=0).tolist(),
    }
