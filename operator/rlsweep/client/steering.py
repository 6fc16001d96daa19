"""Checks whether a sweep can be extended and its trials stopped or retried, and says why not."""

from collections.abc import Callable

from rlsweep.api import limits, reasons
from rlsweep.api.loading import BadInput
from rlsweep.api.steering import Steering
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.planning.attempts import RAN_TO_ITS_END
from rlsweep.planning.history import HALT_REASONS

# What to raise, by the reason of an ending that a retry cannot undo.
_LIMITS = {
    reasons.GOAL_REACHED: "objective.goal",
    reasons.GOAL_NOT_CONFIRMED: "objective.goal",
    reasons.DEADLINE_EXCEEDED: "deadlineSeconds",
    reasons.BUDGET_EXHAUSTED: "maxGPUHours",
}


def to_stop(sweep: Sweep, trials: list[Trial]) -> Steering:
    for trial in trials:
        status = trial.status
        may_resume = status.stopped or (status.phase == "Pruned" and status.reason in HALT_REASONS)
        if status.ended and not (may_resume or _is_asked_to_retry(sweep, trial)):
            raise BadInput(f"{trial.name} has already ended ({status.phase}), so there is nothing to stop")
    return Steering(stop=[trial.spec.index for trial in trials])


def to_retry(sweep: Sweep, trials: list[Trial], say: Callable[[str], None]) -> Steering:
    for trial in trials:
        if why := _cannot_retry(sweep, trial):
            raise BadInput(f"{trial.name} {why}")
    if limit := limit_in_the_way(sweep):
        say(limit)
    return Steering(retry={trial.spec.index: (trial.status.requested_retries or 0) + 1 for trial in trials})


def to_extend(sweep: Sweep, trials: int) -> Steering:
    from rlsweep.planning.samplers.space import Space

    name, spec, size = sweep.metadata.name, sweep.spec, Space.of(sweep.spec).size
    if spec.search.pbt:
        raise BadInput(f"{name} uses PBT, where maxTrials is the population size; submit a new, larger sweep")
    if trials < 1 or trials % spec.group_size:
        raise BadInput(f"each configuration needs {spec.group_size} trials; add a multiple of that")
    if spec.max_trials is None or (size is not None and spec.max_trials >= size * spec.group_size):
        raise BadInput(
            f"{name} already covers every configuration of its search space; "
            "add values to spec.parameters and submit it again"
        )
    if spec.max_trials + trials > limits.TRIALS:
        raise BadInput(f"a sweep may have {limits.TRIALS:,} trials, and {name} has {spec.max_trials:,}")
    return Steering(max_trials=spec.max_trials + trials)


def limit_in_the_way(sweep: Sweep) -> str | None:
    ending = sweep.status.ending
    if ending is None or ending.reason not in _LIMITS:
        return None
    return f"the sweep ended with {ending.reason}, so raise {_LIMITS[ending.reason]} too to resume it"


def _is_asked_to_retry(sweep: Sweep, trial: Trial) -> bool:
    asked = (sweep.spec.retry_trials or {}).get(str(trial.spec.index), 0)
    return trial.status.phase == "Failed" and asked > (trial.status.requested_retries or 0)


def _cannot_retry(sweep: Sweep, trial: Trial) -> str | None:
    spec, status = sweep.spec, trial.status
    may_resume = not status.ended or status.reason in HALT_REASONS
    if status.stopped or (
        may_resume and status.phase != "Succeeded" and trial.spec.index in (spec.stop_trials or ())
    ):
        return None
    if status.phase == "Pruned" and status.reason in HALT_REASONS:
        return f"was cut short by the end of its sweep ({status.reason}); raise that limit, and it resumes"
    if status.phase != "Failed":
        why = f" ({status.reason})" if status.phase == "Pruned" else ""
        return (
            f"is {status.phase}{why}, and only a failed or stopped trial can be retried; see rlsweep continue"
        )
    if status.reason == reasons.TIMED_OUT and status.running_seconds >= (
        spec.trial_timeout_seconds or float("inf")
    ):
        return "has used up its time; raise trialTimeoutSeconds, and it resumes"
    if spec.trainer.bundled and trial.spec.folder and status.reason in RAN_TO_ITS_END:
        return f"trained to its end, and {status.reason} is its result; for another seed, run a new sweep"
    return None
