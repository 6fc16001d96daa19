"""Estimates how many trials a sweep will run, and how much time it has left."""

from datetime import datetime
from statistics import fmean

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.planning.history import is_search_trial
from rlsweep.planning.next_trials import planned_trials
from rlsweep.planning.samplers.space import Space

# Later trials say more of those to come, as pruning sets in and a search settles.
_RECENT = 50


def expected_trials(sweep: Sweep, trials: list[Trial]) -> int | None:
    """How many trials the sweep will have at its end. None until it has been planned for the first time."""
    if sweep.status.observed_generation is None:
        return None
    if sweep.status.ending:
        return len(trials)
    searched = sum(map(is_search_trial, trials))
    return planned_trials(sweep.spec, Space(sweep.spec.parameters), len(trials), searched)


def seconds_left(sweep: Sweep, trials: list[Trial], now: datetime) -> float | None:
    """None while there is nothing to judge by."""
    running = [trial for trial in trials if trial.status.phase == "Running"]
    ended = [trial for trial in trials if trial.status.ended]
    total, each = expected_trials(sweep, trials), _seconds_a_trial(sweep, ended, running, now)
    if sweep.status.phase not in ("Pending", "Running") or total is None or each is None:
        return None
    rests = [max(each - trial.status.seconds_run(now), 0) for trial in running]
    waiting = max(total - len(ended) - len(running), 0)
    # Trials that wait for a GPU show that fewer run at once than parallelism allows.
    held_up = sweep.status.condition("Stalled") is not None
    at_once = len(running) if held_up else sweep.spec.parallelism
    if at_once == 0:
        return None
    last = each if waiting else 0
    return max((sum(rests) + waiting * each) / at_once, last, *rests)


def _seconds_a_trial(sweep: Sweep, ended: list[Trial], running: list[Trial], now: datetime) -> float | None:
    if spans := [t.status.running_seconds for t in ended[-_RECENT:] if t.status.phase != "Failed"]:
        return fmean(spans)
    guesses = [t.status.seconds_run(now) / share for t in running if (share := _share_done(sweep, t)) > 0]
    return fmean(guesses) if guesses else None


def _share_done(sweep: Sweep, trial: Trial) -> float:
    """By the stop criteria that count steps or time. A score does not rise at a steady rate."""
    status, scored = trial.status, {q.metric for q in sweep.spec.scoring.metric_specs.values()}
    values = status.metrics | {"step": status.step or 0}
    shares = [
        values.get(name, 0) / limit
        for name, limit in sweep.spec.stop.items()
        if name not in scored and isinstance(limit, int | float) and limit > 0
    ]
    return min(max(shares, default=0), 1)
