"""The Sweep's status, once a pass of the planner has no Trial left to change."""

from dataclasses import dataclass
from datetime import datetime

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.status import SweepStatus, TrialCounts
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.api.values import rounded
from rlsweep.planning import deletions, gpu_time
from rlsweep.planning.end_conditions import Ending, outcome, unmet_requirement
from rlsweep.planning.history import History
from rlsweep.planning.next_trials import NextTrials
from rlsweep.planning.sweep_status import conditions, degraded_cause, slow_sampler_cause, stalled_cause


@dataclass(frozen=True)
class Decided:
    """What the pass has worked out."""

    active: list[Trial]
    next_trials: NextTrials
    # Why nothing more may run, if that is so.
    halt: Ending | None
    # With confirm, a goal that was reached is no halt.
    goal: Ending | None
    # See deletions.is_sealed.
    sealed: bool
    start_time: datetime | None
    next_index: int


def next_status(
    sweep: Sweep, history: History, now: datetime, decided: Decided, overdue: bool
) -> SweepStatus:
    """`overdue` says whether the sampler is late, should it have a request to answer."""
    spec, old, active, next_trials = sweep.spec, sweep.status, decided.active, decided.next_trials
    best, rankings = deletions.results_with_lost(sweep, history, active)
    over = not active and (decided.halt is not None or not next_trials.has_more())
    halt = decided.halt or next_trials.failure or decided.goal
    ending = outcome(spec, history, best, halt, _left_out(old, next_trials)) if over else None
    planned = len(history) + (0 if over else next_trials.planned())
    end = Cause(reason=ending.reason, message=ending.message) if ending else None
    suspended = spec.suspend and not over and not any(trial.status.attempt for trial in active)
    slow_sampler = slow_sampler_cause(spec) if overdue and next_trials.request else None
    causes = {
        "Complete": end if ending and ending.succeeded else None,
        "Failed": end if ending and not ending.succeeded else None,
        "Suspended": Cause(reason=reasons.SUSPENDED, message="spec.suspend is true") if suspended else None,
        "Stalled": None if suspended else stalled_cause(active) or slow_sampler,
        "Degraded": degraded_cause(sweep, history, active, best, over),
    }
    ended, hours = len(history) - len(active), gpu_time.total_hours(sweep, history, now)
    counts_hours = hours or spec.max_gpu_hours
    status = SweepStatus(
        observed_generation=sweep.metadata.generation,
        observed_uid=sweep.metadata.uid or None,
        original_uid=old.original_uid,
        conditions=conditions(old, causes, sweep.metadata.generation, now),
        trials=_trial_counts(history, active),
        done=f"{ended}/{planned}",
        planned_trials=planned,
        searched_trials=_searched_trials(history),
        deleted_trials=old.deleted_trials,
        work_hash=old.work_hash if decided.sealed else None,
        gpu_hours=gpu_time.shown_hours(hours, old.gpu_hours, final=not active) if counts_hours else None,
        deleted_gpu_hours=old.deleted_gpu_hours,
        best=best,
        rounded_best=best and rounded(best.value),
        rankings=rankings,
        folder=old.folder,
        reader_image=old.reader_image,
        next_index=decided.next_index,
        start_time=old.start_time if over and old.ending else decided.start_time,
        completion_time=(old.completion_time or now) if over else None,
    )
    if ending:
        status.phase = "Succeeded" if ending.succeeded else "Failed"
        status.work_hash = status.work_hash or deletions.work_hash(sweep, history, (halt or ending).reason)
    elif suspended:
        status.phase = "Suspended"
    elif ended or any(trial.status.start_time for trial in active):
        status.phase = "Running"
    return status


def same_ending(sweep: Sweep, history: History, now: datetime) -> SweepStatus | None:
    """The status of a finished sweep that has lost Trials. None if a new `require` changes its ending."""
    old, generation = sweep.status, sweep.metadata.generation
    if (ending := old.ending) is None:
        return None
    was_unmet = ending.reason == reasons.REQUIREMENT_NOT_MET
    if (was_unmet or ending.type == "Complete") and was_unmet != bool(
        unmet_requirement(sweep.spec, old.best)
    ):
        return None
    causes: dict[str, Cause | None] = dict.fromkeys(("Complete", "Failed", "Suspended", "Stalled"))
    causes[ending.type] = Cause(reason=ending.reason, message=ending.message)
    causes["Degraded"] = degraded_cause(sweep, history, [], old.best, over=True)
    changes = {
        "observed_generation": generation,
        "conditions": conditions(old, causes, generation, now),
        "trials": _trial_counts(history, []),
        "searched_trials": _searched_trials(history),
        "observed_uid": sweep.metadata.uid or None,
    }
    return old.model_copy(update=changes)


def _left_out(status: SweepStatus, next_trials: NextTrials) -> str | None:
    """What the counts of a sweep that has ended do not show."""
    if deleted := status.deleted_trials:
        return f"that leaves out {deleted.count} whose Trials were deleted"
    return next_trials.left_over


def _trial_counts(history: History, active: list[Trial]) -> TrialCounts:
    running, ended = sum(trial.status.phase == "Running" for trial in active), history.ended_counts
    return TrialCounts(
        total=len(history),
        pending=len(active) - running,
        running=running,
        succeeded=ended["Succeeded"],
        pruned=ended["Pruned"],
        failed=ended["Failed"],
    )


def _searched_trials(history: History) -> int | None:
    return None if history.searched == len(history) else history.searched
