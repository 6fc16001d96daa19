"""The conditions in a Sweep's status, and their causes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause, Condition
from rlsweep.api.loading import dotted
from rlsweep.api.pitfalls import pitfalls
from rlsweep.api.status import Best, SweepStatus
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.best import passed_over
from rlsweep.planning.code_versions import mixed_code
from rlsweep.planning.deletions import deleted_cause
from rlsweep.planning.history import History
from rlsweep.planning.seeds.groups import Groups
from rlsweep.planning.seeds.identical_curves import IdenticalCurves

# The trials' warnings that make the sweep's result less reliable, the most serious first.
_DEGRADING = (
    reasons.GPU_UNAVAILABLE,
    reasons.METRIC_NOT_REPORTED,
    reasons.NOT_IN_POPULATION,
    reasons.REPORTS_LOST,
    reasons.BAD_REPORT,
    reasons.STEPS_RENUMBERED,
    reasons.CHECKPOINT_MISSING,
    reasons.CHECKPOINT_DAMAGED,
    reasons.CHECKPOINT_OVERWRITTEN,
    reasons.NO_CHECKPOINT_FILES,
    reasons.SHARED_WORKING_DIR,
    reasons.MIXED_CODE,
)
_SETBACKS_TO_STALL = 3
SAMPLER_PATIENCE = timedelta(seconds=10)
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


def slow_sampler_cause(spec: SweepSpec) -> Cause:
    message = (
        f"the next trials have waited over {SAMPLER_PATIENCE.seconds} s for the {spec.algorithm} sampler, "
        "which takes turns with other sweeps; if this lasts, give the operator more CPU or run fewer sweeps"
    )
    return Cause(reason=reasons.SLOW_SAMPLER, message=message)


def degraded_cause(
    sweep: Sweep, history: History, active: list[Trial], best: Best | None, over: bool
) -> Cause | None:
    warnings = {w.reason: w for trial in reversed(active) for w in trial.status.warnings}
    warnings |= {reason: held[min(held)] for reason in _DEGRADING if (held := history.warnings.get(reason))}
    found = [*filter(None, [deleted_cause(sweep.status.deleted_trials)])]
    found += [warnings[reason] for reason in _DEGRADING if reason in warnings]
    found += filter(None, [mixed_code(sweep.spec, history, active)])
    if best and sweep.spec.confirm and best.trial in history:
        found += _confirmation_warnings(sweep.spec, history, history[best.trial], over)
    found += _result_warnings(sweep.spec, history, best)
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


def _confirmation_warnings(spec: SweepSpec, history: History, best: Trial, over: bool) -> Iterator[Cause]:
    if not best.spec.confirmation:
        if over:
            message = (
                "the sweep ended before any configuration was confirmed, so the best score comes from the "
                "search and is probably too high; fix what ended it, and the confirmation will run"
            )
            yield Cause(reason=reasons.NOT_CONFIRMED, message=message)
    elif failed := history.index(Groups, spec).by_configuration[best.spec.group_key].failed_in_search:
        message = (
            f"the best configuration failed on {failed} of its seeds in the search, counting any that were "
            "stopped, and its confirmed score leaves those out; see why with rlsweep trials"
        )
        yield Cause(reason=reasons.FAILED_SEEDS, message=message)


def _result_warnings(spec: SweepSpec, history: History, best: Best | None) -> Iterator[Cause]:
    if best and best.cut_short:
        message = (
            f"the budget ran out before any {'configuration' if spec.scores_groups else 'trial'} had "
            "finished, so the best is one trial's score so far; raise maxGPUHours to continue"
        )
        yield Cause(reason=reasons.BEST_CUT_SHORT, message=message)
    if best and best.failures:
        cure = (
            "rlsweep retry resumes them" if best.stopped_seeds else "see why they failed with rlsweep trials"
        )
        message = (
            f"the best configuration has {best.failures}. Each counts as the worst final score, which may "
            f"still be too kind, so there is no interval; {cure}"
        )
        yield Cause(reason=reasons.FAILED_SEEDS, message=message)
    if best and spec.objective and (rival := passed_over(spec, history, best)):
        stopped = any(trial.status.stopped for pairs in rival.by_task.values() for trial, _ in pairs)
        how = (
            "failed or were stopped; see rlsweep retry"
            if stopped
            else "failed; if they crashed, raise retries"
        )
        message = (
            f"on the seeds that finished, the configuration of {rival.best.name} averaged "
            f"{spec.objective.sign * rival.mean:g}, but ranks below the best because {rival.failed} of its "
            f"seeds {how}"
        )
        yield Cause(reason=reasons.FAILED_SEEDS, message=message)
    if best and not history.active and any(task.pruned for task in best.tasks or ()):
        message = (
            "every configuration was pruned on some task, so the best score includes an early one; "
            "add confirm to train the best configurations to the end"
        )
        yield Cause(reason=reasons.PRUNED_TASKS, message=message)
    # One of each kind, so that the message stays short.
    in_spec = {each.reason: each for each in reversed(list(pitfalls(spec)))}
    for each in in_spec.values():
        message = f"{dotted(each.location)}: {each.message}"
        yield Cause(reason=each.reason, message=message[: limits.MESSAGE_LENGTH])
    if spec.over_seeds and (
        identical := history.index(IdenticalCurves, spec).warning(final=not history.active)
    ):
        yield identical


def _wait_of(trial: Trial) -> Cause | None:
    status = trial.status
    if status.attempt and status.attempt.waiting:
        return status.attempt.waiting
    if status.reason == reasons.GAVE_WAY:
        return Cause(reason=status.reason, message=status.message or "")
    if status.phase == "Pending" and status.setbacks >= _SETBACKS_TO_STALL:
        last = f"; the last ended with: {status.message}" if status.message else ""
        message = f"{status.setbacks} attempts in a row saved no checkpoint{last}"
        return Cause(reason=reasons.BACKING_OFF, message=message)
    return None
