"""The conditions in a Sweep's status."""

from datetime import datetime

from rlsweep.api import reasons
from rlsweep.api.base import Cause, Condition
from rlsweep.api.sweep import Sweep, SweepStatus
from rlsweep.api.trial import Trial
from rlsweep.planning.history import History

# The trials' warnings that make the sweep's result less reliable, the most serious first.
_DEGRADING = (
    reasons.GPU_UNAVAILABLE,
    reasons.METRIC_NOT_REPORTED,
    reasons.NOT_IN_POPULATION,
    reasons.REPORTS_LOST,
    reasons.BAD_REPORT,
)
_SETBACKS_TO_STALL = 3
_CLEARED = {"Complete": reasons.REOPENED, "Failed": reasons.REOPENED, "Suspended": reasons.RESUMED}


def conditions(
    status: SweepStatus, causes: dict[str, Cause | None], generation: int, now: datetime
) -> list[Condition]:
    """A condition for each cause. One that no longer holds stays as False, for `kubectl wait` to see."""
    earlier = {condition.type: condition for condition in status.conditions}
    result = []
    for kind, cause in causes.items():
        old = earlier.get(kind)
        if cause is None and old is None:
            continue
        same = old is not None and (old.status == "True") == (cause is not None)
        condition = Condition(
            type=kind,
            status="True" if cause else "False",
            reason=cause.reason if cause else _CLEARED.get(kind, reasons.CLEARED),
            message=cause.message if cause else "",
            last_transition_time=old.last_transition_time if old and same else now.replace(microsecond=0),
            observed_generation=generation,
        )
        result.append(condition)
    return result


def with_cause(status: SweepStatus, kind: str, cause: Cause, generation: int, now: datetime) -> SweepStatus:
    """`status` with one condition set, for when there is no plan to make."""
    others = [condition for condition in status.conditions if condition.type != kind]
    return status.model_copy(
        update={"conditions": others + conditions(status, {kind: cause}, generation, now)}
    )


def stalled_cause(active: list[Trial]) -> Cause | None:
    waits = [(trial, cause) for trial in active if (cause := _wait_of(trial))]
    if not waits:
        return None
    trial, cause = waits[0]
    who = (
        f"{trial.name} is waiting"
        if len(waits) == 1
        else f"{len(waits)} trials are waiting, e.g. {trial.name}"
    )
    return Cause(reason=cause.reason, message=f"{who}: {cause.message}")


def degraded_cause(sweep: Sweep, history: History, active: list[Trial]) -> Cause | None:
    warnings = {w.reason: w for trial in reversed(active) for w in trial.status.warnings}
    warnings |= {reason: held[min(held)] for reason in _DEGRADING if (held := history.warnings.get(reason))}
    found = [warnings[reason] for reason in _DEGRADING if reason in warnings]
    if sweep.status.folder is None:
        message = (
            "the sweep has no storage, so checkpoints are not kept and an interrupted trial starts over; "
            "set spec.storage in a new Sweep, or a default in the chart"
        )
        found.append(Cause(reason=reasons.NO_STORAGE, message=message))
    return (
        Cause(reason=found[0].reason, message=". ".join(c.message.rstrip(".") for c in found))
        if found
        else None
    )


def _wait_of(trial: Trial) -> Cause | None:
    status = trial.status
    if status.attempt and status.attempt.waiting:
        return status.attempt.waiting
    if status.phase == "Pending" and status.setbacks >= _SETBACKS_TO_STALL:
        message = (
            f"{status.setbacks} attempts in a row saved no checkpoint; the last ended with: {status.message}"
        )
        return Cause(reason=reasons.BACKING_OFF, message=message)
    return None
