"""Estimates how many trials a sweep will run, and how much time it has left."""

from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial

# Recent trials predict the remaining ones best, because pruning starts and the search converges over time.
_RECENT = 50
_OVERDUE = 1.25
# Any sooner, a trial's start-up would make up most of its time so far.
_LEAST_DONE = 0.1


def expected_trials(sweep: Sweep, trials: list[Trial]) -> int | None:
    """How many trials the sweep will have when it finishes. None until it has first been planned."""
    planned = len(trials) if sweep.status.ending else sweep.status.planned_trials
    return planned and max(planned, len(trials))


@dataclass(frozen=True)
class TimeLeft:
    seconds: float
    # The sweep may well finish much sooner.
    at_most: bool


def time_left(sweep: Sweep, trials: list[Trial], now: datetime) -> TimeLeft | None:
    """The time until the sweep finishes, or None if there is nothing sound to estimate it from."""
    running = [trial for trial in trials if trial.status.phase == "Running"]
    ended = [trial for trial in trials if trial.status.ended]
    total, each = expected_trials(sweep, trials), _seconds_per_trial(sweep, ended, running, now)
    if sweep.status.phase not in ("Pending", "Running") or total is None or each is None:
        return None
    remaining = [max(each.seconds - trial.status.seconds_run(now), 0) for trial in running]
    waiting = max(total - len(ended) - len(running), 0)
    # If trials are waiting, for example for a GPU, fewer run at once than parallelism allows.
    stalled = sweep.status.condition("Stalled") is not None
    at_once = len(running) if stalled else sweep.spec.parallelism
    if at_once == 0:
        return None
    last = each.seconds if waiting else 0
    seconds = max((sum(remaining) + waiting * each.seconds) / at_once, last, *remaining)
    spec = sweep.spec
    may_end_early = spec.scoring.goal is not None or spec.max_gpu_hours or spec.deadline_seconds
    return TimeLeft(seconds, each.at_most or bool(may_end_early))


def _seconds_per_trial(
    sweep: Sweep, ended: list[Trial], running: list[Trial], now: datetime
) -> TimeLeft | None:
    recent = [t.status for t in ended[-_RECENT:] if not t.status.failed_or_stopped]
    if any(status.phase == "Succeeded" for status in recent):
        spans = [status.running_seconds for status in recent]
        # The quickest trials finish first, so they say little once another has run far longer than any.
        if all(trial.status.seconds_run(now) <= _OVERDUE * max(spans) for trial in running):
            return TimeLeft(fmean(spans), at_most=False)
    # This assumes that no trial stops early, and counts each one's start-up many times over.
    guesses = [
        t.status.seconds_run(now) / share
        for t in running
        if (share := _fraction_done(sweep, t)) >= _LEAST_DONE
    ]
    return TimeLeft(max(guesses), at_most=True) if guesses else None


def _fraction_done(sweep: Sweep, trial: Trial) -> float:
    """The fraction done, by the stop criteria that count steps or time. Scores rise too unevenly to use."""
    status, scored = trial.status, {each.metric for each in sweep.spec.scoring.metric_specs.values()}
    values = status.metrics | {"step": status.step or 0}
    shares = [
        values.get(name, 0) / limit
        for name, limit in sweep.spec.stop.items()
        if name not in scored and isinstance(limit, int | float) and limit > 0
    ]
    done, start = min(max(shares, default=0), 1), trial.spec.start
    if start is None:
        return done
    # Its counts include the training before its checkpoint.
    before = done * start.step / status.step if start.step is not None and status.step else done
    return (done - before) / (1 - before) if before < done else 0
