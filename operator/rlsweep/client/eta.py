"""Estimates how many trials a sweep will run, and how much time it has left."""

from datetime import datetime
from statistics import fmean

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial

# Recent trials predict the remaining ones best, because pruning starts and the search converges over time.
_RECENT = 50


def expected_trials(sweep: Sweep, trials: list[Trial]) -> int | None:
    """How many trials the sweep will have when it finishes. None until it has first been planned."""
    planned = len(trials) if sweep.status.ending else sweep.status.planned_trials
    return planned and max(planned, len(trials))


def seconds_left(sweep: Sweep, trials: list[Trial], now: datetime) -> float | None:
    """The estimated time until the sweep finishes, or None if there is nothing to estimate it from."""
    running = [trial for trial in trials if trial.status.phase == "Running"]
    ended = [trial for trial in trials if trial.status.ended]
    total, each = expected_trials(sweep, trials), _seconds_per_trial(sweep, ended, running, now)
    if sweep.status.phase not in ("Pending", "Running") or total is None or each is None:
        return None
    remaining = [max(each - trial.status.seconds_run(now), 0) for trial in running]
    waiting = max(total - len(ended) - len(running), 0)
    # If trials are waiting, for example for a GPU, fewer run at once than parallelism allows.
    stalled = sweep.status.condition("Stalled") is not None
    at_once = len(running) if stalled else sweep.spec.parallelism
    if at_once == 0:
        return None
    last = each if waiting else 0
    return max((sum(remaining) + waiting * each) / at_once, last, *remaining)


def _seconds_per_trial(sweep: Sweep, ended: list[Trial], running: list[Trial], now: datetime) -> float | None:
    if spans := [t.status.running_seconds for t in ended[-_RECENT:] if t.status.phase != "Failed"]:
        return fmean(spans)
    guesses = [t.status.seconds_run(now) / share for t in running if (share := _fraction_done(sweep, t)) > 0]
    return fmean(guesses) if guesses else None


def _fraction_done(sweep: Sweep, trial: Trial) -> float:
    """The fraction done, by the stop criteria that count steps or time. Scores rise too unevenly to use."""
    status, scored = trial.status, {each.metric for each in sweep.spec.scoring.metric_specs.values()}
    values = status.metrics | {"step": status.step or 0}
    shares = [
        values.get(name, 0) / limit
        for name, limit in sweep.spec.stop.items()
        if name not in scored and isinstance(limit, int | float) and limit > 0
    ]
    return min(max(shares, default=0), 1)
