"""Reads from a pod's status how it ended: by a fault of its own, or because something interrupted it."""

from datetime import datetime

from pydantic import ValidationError

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.kube.resources import PREPARE, Object, disruption
from rlsweep.cluster.workloads.base import Termination

# Set as a pod's activeDeadlineSeconds, this sends SIGTERM and yet keeps the pod and its log.
STOP_DEADLINE = 1


def parse_time(text: str | None) -> datetime | None:
    # A container that could not start is said to have started in 1970.
    return datetime.fromisoformat(text) if text and not text.startswith("1970") else None


def termination_of(pod: Object, ended: Object) -> Termination:
    failure = _own_failure(pod, ended)
    return Termination(
        code=ended.get("exitCode"),
        time=parse_time(ended.get("finishedAt")),
        message=ended.get("message", ""),
        interruption=_interruption(pod, ended, failure),
        failure=failure,
        node_lost=any(c.get("reason") == "DeletionByPodGC" for c in pod["status"].get("conditions", [])),
    )


def _interruption(pod: Object, ended: Object, failure: Cause | None) -> Cause | None:
    status, name = pod["status"], pod["metadata"]["name"]
    if condition := disruption(pod):
        return Cause(reason=reasons.PREEMPTED, message=f"pod {name}: {condition.get('message', 'evicted')}")
    if "deletionTimestamp" in pod["metadata"]:
        return Cause(reason=reasons.INTERRUPTED, message=f"pod {name} was deleted")
    if pod["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE:
        return Cause(reason=reasons.INTERRUPTED, message=f"pod {name} was stopped")
    node = pod["spec"].get("nodeName")
    inits = [init["state"].get("terminated", {}) for init in status.get("initContainerStatuses", [])]
    if failure:
        return None
    if _exit_unseen(ended) or (not ended and any(map(_exit_unseen, inits))):
        message = f"pod {name}: its node {node} was restarted, or lost track of its container"
        return Cause(reason=reasons.PREEMPTED, message=message)
    # The node refused the pod, or shut down.
    if status.get("reason") or not ended:
        why = status.get("message") or ended.get("message") or "it ended without running"
        return Cause(reason=reasons.PREEMPTED, message=f"pod {name}: {why}")
    return None


def _exit_unseen(ended: Object) -> bool:
    """Whether the runtime made the exit code up. A program's own 255 has the reason Error."""
    return ended.get("reason") in ("Unknown", "ContainerStatusUnknown")


def _own_failure(pod: Object, ended: Object) -> Cause | None:
    status = pod["status"]
    message = status.get("message", "")
    if ended.get("reason") == "OOMKilled" and ended.get("exitCode"):
        return Cause(
            reason=reasons.OUT_OF_MEMORY, message="it ran out of memory; raise resources.limits.memory"
        )
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        return Cause(
            reason=reasons.CANNOT_LAUNCH, message=f"{ended.get('message', '')}; check trainer.command"
        )
    if status.get("reason") == "DeadlineExceeded":
        return Cause(reason=reasons.TIMED_OUT, message="it exceeded activeDeadlineSeconds in podTemplate")
    if status.get("reason") == "Evicted" and "exceed" in message and "limit" in message:
        return Cause(reason=reasons.STORAGE_FULL, message=f"{message} Raise that limit")
    sidecars = {
        c["name"] for c in pod["spec"].get("initContainers", []) if c.get("restartPolicy") == "Always"
    }
    for init in status.get("initContainerStatuses", []):
        state = init["state"].get("terminated", {})
        failed = state.get("exitCode") and not _exit_unseen(state)
        if failed and init["name"] not in sidecars and not status.get("reason"):
            return _init_failure(init["name"], state)
    return None


def _init_failure(name: str, state: Object) -> Cause:
    message = state.get("message", "").strip()
    if name == PREPARE:
        try:
            return Cause.model_validate_json(message)
        except ValidationError:
            pass
    return Cause(
        reason=reasons.SETUP_FAILED,
        message=f"init container {name} exited with {state['exitCode']}: {message}",
    )
