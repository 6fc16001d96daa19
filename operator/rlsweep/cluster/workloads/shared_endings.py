"""How an attempt in a shared pod ended. It is blamed for the pod's failure only if it ran alone."""

import dataclasses

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.trial import Trial
from rlsweep.cluster.workloads.base import Termination
from rlsweep.cluster.workloads.shared_log import Exited, PodLog
from rlsweep.metrics.lines import printable_cause

# What a trainer image prints if it is from before trialsPerPod.
_OLD_TRAINER = "rlsweep_trainer runs one trial of a Sweep"


def own_ending(exit: Exited, pod: str) -> Termination:
    stopped = Cause(reason=reasons.INTERRUPTED, message=f"it was stopped in pod {pod}")
    failure = exit.failure and printable_cause(exit.failure.reason, exit.failure.message)
    return Termination(
        code=exit.code,
        time=exit.time,
        message=exit.summary or "",
        interruption=stopped if exit.stopped or not (exit.started or failure) else None,
        failure=failure,
        pod_seconds=exit.pod_seconds,
    )


def ending_with_pod(
    ended: Termination, trial: Trial, log: PodLog | None, exit: Exited | None, ran: bool, listed: int
) -> Termination:
    """For an attempt that its pod's end has ended. `listed` is how many attempts the pod had been sent."""
    attempt = trial.status.attempt
    assert attempt
    if exit:
        result = dataclasses.replace(own_ending(exit, attempt.pod or ""), node_lost=ended.node_lost)
    else:
        result = dataclasses.replace(ended, message="")
        if attempt.start_time and ended.time:
            seconds = max(0, (ended.time - attempt.start_time).total_seconds())
            result = dataclasses.replace(result, pod_seconds=seconds / max(1, listed))
    cause, own_fault = _cause(
        ended, f"pod {attempt.pod}", log, ran, exit is not None, alone=bool(trial.status.alone)
    )
    if own_fault:
        return dataclasses.replace(result, interruption=None, failure=cause)
    return dataclasses.replace(result, interruption=cause, failure=None)


def _cause(
    ended: Termination, pod: str, log: PodLog | None, ran: bool, exited: bool, alone: bool
) -> tuple[Cause, bool]:
    failure = ended.failure
    if ended.interruption:
        return ended.interruption, False
    if failure and failure.reason == reasons.TIMED_OUT:
        return Cause(reason=reasons.INTERRUPTED, message=f"{pod} reached its activeDeadlineSeconds"), False
    last = log.tail[-1] if log and log.tail else ""
    if not (failure or ended.code):
        if ran and not exited:
            return Cause(reason=reasons.REPORTS_LOST, message=f"the end of the log of {pod} was lost"), False
        return Cause(reason=reasons.INTERRUPTED, message=f"{pod} ended: {last}".removesuffix(": ")), False
    if last.startswith(_OLD_TRAINER):
        last = "trainer.image is too old for trialsPerPod; use one of this release"
    used = ran or bool(log and log.was_used)
    failure = failure or Cause(
        reason=reasons.ERROR if used else reasons.CANNOT_LAUNCH,
        message=f"{pod} exited with code {ended.code}: {last}".removesuffix(": "),
    )
    if not used or (ran and alone):
        return failure, True
    if not ran:
        return Cause(reason=reasons.INTERRUPTED, message=f"{pod} failed before it started the trial"), False
    what = failure.message.removeprefix(f"{pod} ")
    message = (
        f"{pod} failed ({failure.reason}: {what}). Any of its trials may be the cause, so each "
        "resumes in a pod of its own"
    )
    return Cause(reason=reasons.SHARED_POD_FAILED, message=message), False
