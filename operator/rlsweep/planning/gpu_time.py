"""Counts the time for which trials hold GPUs, and compares it with maxGPUHours."""

import contextlib
import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from rlsweep.api.gpus import count_gpus
from rlsweep.api.overlay import overlay
from rlsweep.api.placeholders import Placeholders
from rlsweep.api.pod_parts import as_map, trainer_in
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.planning.history import History

HOUR = 3600
_LONGEST_WAIT = timedelta(days=1)


def hold(attempt: Attempt, gpus: float, sharing: int, now: datetime) -> bool:
    """From now on, the attempt is one of `sharing` that hold these GPUs. Returns whether that is news."""
    share = 1 / sharing if gpus and sharing > 1 else None
    if attempt.start_time is None or (attempt.gpus, attempt.gpu_share) == (gpus or None, share):
        return False
    if attempt.gpus:
        before, elapsed = _open_seconds(attempt, now), _elapsed(attempt, now)
        attempt.gpu_offset = before - elapsed * gpus * (share or 1)
    attempt.gpus, attempt.gpu_share = gpus or None, share
    return True


def finished_seconds(spec: SweepSpec, trial: Trial) -> float:
    """The GPU-seconds of its finished attempts."""
    status = trial.status
    if status.gpu_seconds is not None or not status.running_seconds:
        return status.gpu_seconds or 0
    # An earlier release ran it, and recorded no GPUs. `rlsweep run` gave it what one pod would have.
    on_cluster = bool(trial.metadata.uid)
    if not on_cluster and status.device == "cpu":
        return 0
    seconds = status.running_seconds if status.pod_seconds is None else status.pod_seconds
    return seconds * requested_gpus(spec, trial) * ((on_cluster and spec.pods_per_trial) or 1)


def seconds_used(spec: SweepSpec, trial: Trial, now: datetime) -> float:
    attempt = trial.status.attempt
    return finished_seconds(spec, trial) + (_open_seconds(attempt, now) if attempt else 0)


def requested_gpus(spec: SweepSpec, trial: Trial) -> float:
    """Those that the Sweep now asks for in each of the trial's pods."""
    resources = dict(as_map(trainer_in(spec.pod_template).get("resources")))
    with contextlib.suppress(ValueError):
        values = Placeholders({}, overlay(spec.config_of(trial.spec.task), trial.spec.parameters))
        for kind, given in spec.resources.to_dict().items():
            filled = {name: text for name, amount in given.items() if (text := values.fill(str(amount)))}
            resources[kind] = filled | as_map(resources.get(kind))
        return count_gpus(resources)
    return 0


class GpuTime:
    """An index of the history: the GPU-seconds of the ended trials."""

    def __init__(self, spec: SweepSpec) -> None:
        self._spec = spec
        # Whole microseconds, so that the sum does not depend on the order of the trials.
        self._by_index: dict[int, int] = {}
        self.microseconds = 0

    def put(self, trial: Trial) -> None:
        self.microseconds -= self._by_index.pop(trial.spec.index, 0)
        if trial.status.ended and (used := round(finished_seconds(self._spec, trial) * 1e6)):
            self._by_index[trial.spec.index] = used
            self.microseconds += used


def hours_used(spec: SweepSpec, history: History, now: datetime) -> float:
    active = math.fsum(seconds_used(spec, trial, now) for trial in history.active.values())
    return _ended_hours(spec, history) + active / HOUR


def total_hours(sweep: Sweep, history: History, now: datetime) -> float:
    """With those of the trials that were deleted."""
    return hours_used(sweep.spec, history, now) + (sweep.status.deleted_gpu_hours or 0)


def is_spent(budget: float, used: float, unfinished: Iterable[Trial]) -> bool:
    """An attempt's final time can be a little less than it seemed, which must not start its trial again."""
    return used >= budget or any((trial.status.spent_budget or 0) >= budget for trial in unfinished)


def runs_out(hours_left: float, active: Iterable[Trial], now: datetime) -> datetime | None:
    """When to look at the budget again, if the same attempts keep running."""
    running = (a for trial in active if (a := trial.status.attempt) and a.start_time and not a.exit_time)
    if not (gpus := sum(map(_rate, running))):
        return None
    return now + timedelta(seconds=min(hours_left * HOUR / gpus + 0.01, _LONGEST_WAIT.total_seconds()))


def shown_hours(used: float, old: float | None, final: bool) -> float:
    """For the status, which is written whenever it changes. While trials run, it may lag a little."""
    if old and not final and abs(used - old) < min(0.01 * old, 0.1):
        return old
    return float(f"{used:.6g}")


def ended_by_budget(spec: SweepSpec, history: History) -> bool:
    """For a sweep with no active trials."""
    budget = spec.max_gpu_hours
    return budget is not None and is_spent(budget, _ended_hours(spec, history), history.halted.values())


def _ended_hours(spec: SweepSpec, history: History) -> float:
    return history.index(GpuTime, spec).microseconds / 1e6 / HOUR


def _rate(attempt: Attempt) -> float:
    return (attempt.gpus or 0) * (attempt.gpu_share or 1)


def _elapsed(attempt: Attempt, now: datetime) -> float:
    end = min(now, attempt.exit_time or now)
    return max(0.0, (end - attempt.start_time).total_seconds()) if attempt.start_time else 0


def _open_seconds(attempt: Attempt, now: datetime) -> float:
    return max(0.0, (attempt.gpu_offset or 0) + _elapsed(attempt, now) * _rate(attempt))
