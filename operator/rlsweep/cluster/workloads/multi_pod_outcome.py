"""How an attempt ended, once all its pods have. When one pod goes, the others soon fail too."""

import dataclasses
from datetime import UTC, datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.trial import TrialStatus
from rlsweep.cluster.workloads.base import Termination
from rlsweep.cluster.workloads.lost_nodes import dated_to_outage
from rlsweep.cluster.workloads.multi_pod_logs import Failure
from rlsweep.cluster.workloads.multi_pod_ranks import SKEW, Ranks

_UNKNOWN = datetime.min.replace(tzinfo=UTC)
# Rank 0 closes its connections up to this long before it exits.
_HANGING_UP = timedelta(seconds=5)
# A program that fails sooner than this did not give up waiting for the other pods.
_SHORTEST_RENDEZVOUS = timedelta(seconds=20)
# What only looks like the cluster's fault uses no retry, until so many attempts in a row have saved nothing.
_FREE_SETBACKS = 3


def outcome(
    ranks: Ranks, status: TrialStatus, failures: list[Failure], bundled: bool, outage: datetime | None
) -> Termination:
    """`outage` is when Kubernetes noticed the loss of a node from which a pod has vanished."""
    head = (ranks.head and ranks.head.termination) or Termination()
    ends = (pod.termination.time for pod in ranks.pods.values() if pod.termination)
    ended = dataclasses.replace(
        head, time=max(filter(None, ends), default=None), interruption=None, failure=None
    )
    if ranks.head_succeeded:
        if bundled and head.message:
            return ended
        hung_up = head.time - _HANGING_UP if head.time else _UNKNOWN
        failures = [failure for failure in failures if not failure.lost_peer or failure.time < hung_up]
    # The bundled trainer's other pods fail only by a fault of their own.
    first = min(failures, key=lambda f: (bundled and f.pod.rank == 0, f.lost_peer, f.time), default=None)

    if disturbed := _first_disturbance(ranks):
        time, cause = disturbed
        if first:
            came_first = first.lost_peer or time <= first.time + SKEW
        else:
            came_first = not ranks.head_succeeded or head.time is None or time <= head.time + SKEW
        if came_first:
            lost = (pod.lost_at for pod in ranks.pods.values() if pod.lost_at)
            return dated_to_outage(dataclasses.replace(ended, interruption=cause), min(lost, default=outage))
    if not bundled and (late := ranks.left_behind):
        cure = "with podsPerTrial, the command must wait for its other pods"
        message = f"rank 0 finished before {ranks.name_of(late[0])} had started; {cure}"
        return dataclasses.replace(ended, failure=Cause(reason=reasons.PODS_NOT_CONNECTED, message=message))
    if first is None and ranks.head_succeeded:
        return ended
    if first is None or (status.attempt and status.attempt.withdrawn and ranks.interrupted):
        stopped = Cause(reason=reasons.INTERRUPTED, message="its Job or pods were stopped or deleted")
        return dataclasses.replace(ended, interruption=head.interruption or stopped)
    if status.setbacks < _FREE_SETBACKS:
        if all(failure.cause.reason == reasons.POD_LOST for failure in failures):
            # Kubernetes never sees a short cut in the network.
            return dataclasses.replace(ended, interruption=first.cause)
        if _gave_up_waiting(first, ranks, bundled):
            message = f"pod {first.pod.name} gave up before the other pods had started: {first.cause.message}"
            return dataclasses.replace(ended, interruption=Cause(reason=reasons.GAVE_WAY, message=message))
    if first.pod.rank == 0:
        # Its whole log has been read, and explains it as for a trial of one pod.
        return dataclasses.replace(ended, failure=first.cause if first.is_outside_log else None)
    assert first.pod.termination
    cause = Cause(reason=first.cause.reason, message=f"pod {first.pod.name}: {first.cause.message}")
    return dataclasses.replace(ended, code=first.pod.termination.code, failure=cause, log_tail=first.log_tail)


def _first_disturbance(ranks: Ranks) -> tuple[datetime, Cause] | None:
    """The first pod that something other than rlsweep took away, and when."""
    job, found = ranks.job, []
    # We have had the Job delete the pods that outlived rank 0, or else those that had no node.
    dismissed = bool(job and job.dismissed)
    if dismissed and ranks.head_succeeded:
        return None
    for rank, pod in ranks.pods.items():
        if dismissed and pod.node is None:
            continue
        ended = pod.termination
        cause = ended.interruption if ended else _deleted(f"pod {pod.name}")
        if cause and ended and pod.stopping and pod.exit_unseen:
            cause = Cause(
                reason=reasons.PREEMPTED, message=f"pod {pod.name}: its node {pod.node} was restarted"
            )
        if cause is None or (ended and pod.was_only_stopped):
            continue
        # Nothing tells when a node went down, but it was before anybody noticed.
        times = [] if pod.lost_at or pod.exit_unseen else [pod.taken_at, ended.time if ended else None]
        found.append((min(filter(None, times), default=_UNKNOWN), rank, cause))
    for rank in () if dismissed else ranks.vanished.keys() - ranks.pods.keys():
        found.append((_UNKNOWN, rank, _deleted(ranks.name_of(rank))))
    if ranks.failed and not (found or ranks.head_succeeded):
        # A worker that is evicted may exit with 0 too.
        found = [(_UNKNOWN, rank, _deleted(ranks.name_of(rank))) for rank in ranks.succeeded_unseen]
    if not found:
        return None
    time, _, cause = min(found, key=lambda each: each[:2])
    if job and job.suspended:
        cause = Cause(reason=cause.reason, message=f"Job {job.name} was suspended")
    return time, cause


def _deleted(what: str) -> Cause:
    return Cause(reason=reasons.INTERRUPTED, message=f"{what} was deleted")


def _gave_up_waiting(failure: Failure, ranks: Ranks, bundled: bool) -> bool:
    began, ended = failure.pod.start_time, failure.pod.termination
    if not (began and ended and ended.time) or ended.failure:
        return False
    if failure.is_noted and failure.cause.reason != reasons.PODS_NOT_CONNECTED:
        return False
    waited = failure.lost_peer or (not bundled and ended.time - began >= _SHORTEST_RENDEZVOUS)
    return waited and bool(ranks.not_started_by(ended.time))
