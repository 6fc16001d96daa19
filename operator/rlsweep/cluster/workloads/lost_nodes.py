"""Explains a pod that has gone quiet with its node, and says how to let its trial move on."""

import dataclasses
from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.kube.nodes import OUT_OF_SERVICE, NodeState
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.workloads.base import Termination
from rlsweep.cluster.workloads.views import PodView

_STUCK = timedelta(seconds=10)
# The time that a node which is back may take to kill the pods that were deleted while it was away.
_CLEAN_UP = timedelta(seconds=15)
# The time that it may take to report what became of its other pods.
_REPORT = timedelta(seconds=60)
# By default, a node has been silent for this long when Kubernetes marks it as not ready.
_UNNOTICED = timedelta(seconds=50)


async def node_trouble(context: Context, pod: PodView) -> Cause | None:
    """Why the pod can neither run nor end, if its node is the reason."""
    now = context.now()
    stuck = pod.deleted_by is not None and now >= pod.deleted_by + _STUCK
    if pod.node is None:
        return None
    node = await context.nodes.state(pod.node, suspect=stuck or pod.lost_at is not None)
    if node is None and pod.lost_at:
        node = NodeState(since=pod.lost_at)
    if node and not node.ready:
        return _not_ready(pod.node, node, pod.name)
    if node and node.since and now < node.since + _REPORT and (pod.lost_at or stuck):
        message = f"node {pod.node} is back, but has not yet said whether pod {pod.name} still runs"
        return Cause(reason=reasons.NODE_NOT_READY, message=message)
    if stuck:
        message = f"node {pod.node} has not stopped the deleted pod {pod.name}; reboot the node"
        return Cause(reason=reasons.POD_NOT_ENDING, message=message)
    return None


async def vanished_ending(
    context: Context, name: str | None, pod: str | None, last_seen: PodView | None
) -> tuple[Termination | None, Cause | None]:
    """For a pod of that node that is gone, though we did not see it stop: its end, or why we must wait."""
    node = await context.nodes.state(name, suspect=True) if name else None
    if waiting := may_still_run(name or "", node, pod or "", context.now()):
        return None, waiting
    what = f"pod {pod}" if pod else "its Job or pod"
    lost = node if node and not node.ready else None
    ended = Termination(
        interruption=Cause(reason=reasons.INTERRUPTED, message=f"{what} was deleted"),
        node_lost=lost is not None,
    )
    return dated_to_outage(ended, (last_seen and last_seen.lost_at) or (lost.since if lost else None)), None


def may_still_run(name: str, node: NodeState | None, pod: str, now: datetime) -> Cause | None:
    """For a pod that was deleted by force, so that its node never said that it has stopped."""
    if node is None or not node.exists or (node.out_of_service and not node.ready):
        return None
    if not node.ready:
        return _not_ready(name, node, pod)
    if node.since and now < node.since + _CLEAN_UP:
        message = f"node {name} is back, and is given {_CLEAN_UP.seconds} s to stop the deleted pod {pod}"
        return Cause(reason=reasons.NODE_NOT_READY, message=message)
    return None


def dated_to_outage(ended: Termination, noticed: datetime | None) -> Termination:
    """The time on a dead node does not count toward the trial's timeout."""
    return dataclasses.replace(ended, time=noticed - _UNNOTICED, in_outage=True) if noticed else ended


def _not_ready(name: str, node: NodeState, pod: str) -> Cause:
    if not node.exists or node.out_of_service:
        state = "is out of service" if node.exists else "was deleted"
        message = f"node {name} {state}; the trial resumes once Kubernetes has removed pod {pod}"
    else:
        since = f" since {node.since:%Y-%m-%dT%H:%M:%SZ}" if node.since else ""
        why = f" ({node.message[:300]})" if node.message else ""
        message = (
            f"node {name} is NotReady{since}{why}, and pod {pod} may still be running there. "
            "The trial goes on when the node is back. To resume it elsewhere, make sure that the machine is "
            f"off, and then run `kubectl taint node {name} {OUT_OF_SERVICE}=nodeshutdown:NoExecute` "
            f"or `kubectl delete node {name}`"
        )
    return Cause(reason=reasons.NODE_NOT_READY, message=message)
