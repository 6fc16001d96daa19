"""What we need to know of a Job or a pod. Only this much is kept in memory."""

import dataclasses
import re
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.gpus import count_gpus
from rlsweep.api.pod_parts import as_map, trainer_in
from rlsweep.cluster.kube.cache import View
from rlsweep.cluster.kube.resources import (
    ATTEMPT_LABEL,
    INDEX_ANNOTATION,
    PODS_LABEL,
    PREPARE,
    TRAINER,
    TRIAL_UID_LABEL,
    Object,
    controller_of,
    disruption,
    trainer_state,
    version_of,
)
from rlsweep.cluster.workloads.base import Termination
from rlsweep.cluster.workloads.job_manifest import QUEUE_LABEL
from rlsweep.cluster.workloads.pod_termination import STOP_DEADLINE, parse_time, termination_of
from rlsweep.cluster.workloads.queued_job import GATE, TEMPLATE_ANNOTATION, VALUES_ANNOTATION

_STARTING = ("ContainerCreating", "PodInitializing")
_CURES = {
    reasons.ERR_IMAGE_PULL: "check trainer.image, and imagePullSecrets in podTemplate",
    reasons.INVALID_IMAGE_NAME: "correct trainer.image",
    reasons.CREATE_CONTAINER_CONFIG_ERROR: "create the missing Secret or ConfigMap, or fix podTemplate",
}


@dataclass(frozen=True)
class JobView(View):
    suspended: bool
    queued_by_kueue: bool
    makes_pods: bool
    # For a Job that can run one attempt after another: their template hash, and its ConfigMap.
    template: str | None
    config_map: str | None
    # With podsPerTrial: how many pods its attempt has, and the ranks for which it will make no more.
    size: int = 1
    succeeded_ranks: frozenset[int] = frozenset()
    failed_ranks: frozenset[int] = frozenset()
    # We have told it to delete its pods. If it was `shrunk` to rank 0 for that, it still completes.
    dismissed: bool = False
    shrunk: bool = False

    @property
    def creation_time(self) -> datetime:
        return datetime.fromisoformat(self.created)

    @property
    def held(self) -> bool:
        """Somebody suspended a Job that cannot resume, and would not know to suspend its successor."""
        return self.suspended and not (self.template or self.queued_by_kueue or self.finished)


@dataclass(frozen=True)
class PodView(View):
    stopping: bool
    start_time: datetime | None
    # How the trainer's container ended. Sidecars may outlive it.
    termination: Termination | None
    waiting: Cause | None
    # The uid of its Job.
    job: str | None
    node: str | None
    # When Kubernetes marked it as being on a node that is not ready.
    lost_at: datetime | None
    gates: tuple[str, ...]
    # A container other than the trainer's has not exited, and Kubernetes will not stop it.
    has_sidecar: bool
    # Those of the trainer's container.
    gpus: float = 0
    image_digest: str | None = None
    # The hash of the code that its init container unpacked.
    code_hash: str | None = None
    # With podsPerTrial: how many pods its attempt has, and which of them it is.
    size: int = 1
    rank: int = 0
    # When it was evicted or deleted.
    taken_at: datetime | None = None
    # Its node was restarted while it ran.
    exit_unseen: bool = False

    @property
    def gated(self) -> bool:
        """It belongs to no attempt yet, and cannot start until we let it."""
        return GATE in self.gates

    @property
    def was_only_stopped(self) -> bool:
        """We have stopped it, and nothing else has disturbed it."""
        return self.stopping and not (self.taken_at or self.exit_unseen or self.lost_at)

    def after(self, earlier: Self) -> Self:
        """A pod that is deleted after its trainer has exited was not interrupted."""
        running = self.start_time and not self.termination
        return dataclasses.replace(
            self,
            termination=earlier.termination or self.termination,
            start_time=earlier.start_time or self.start_time,
            image_digest=earlier.image_digest or self.image_digest,
            lost_at=self.lost_at or (None if running else earlier.lost_at),
        )


def job_view(job: Object) -> JobView:
    holding = {c["type"] for c in job.get("status", {}).get("conditions", []) if c["status"] == "True"}
    annotations, size = job["metadata"].get("annotations", {}), _size(job)
    shrunk = job["spec"].get("completions", size) < size
    return JobView(
        **_identity(job, controller_of(job) or ""),
        finished=bool(holding & {"Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"}),
        suspended=bool(job["spec"].get("suspend")),
        queued_by_kueue=QUEUE_LABEL in job["metadata"]["labels"],
        makes_pods=job["spec"].get("parallelism") != 0,
        template=annotations.get(TEMPLATE_ANNOTATION),
        config_map=annotations.get(VALUES_ANNOTATION),
        size=size,
        succeeded_ranks=_ranks(job.get("status", {}).get("completedIndexes")),
        failed_ranks=_ranks(job.get("status", {}).get("failedIndexes")),
        dismissed=shrunk or job["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE,
        shrunk=shrunk,
    )


def pod_view(pod: Object) -> PodView:
    status = pod.get("status", {})
    state = trainer_state(pod)
    # A kubelet that has stopped a pod may report its phase one update before its container's exit.
    early = status.get("reason") == "DeadlineExceeded" and "running" in state
    finished = status.get("phase") in ("Succeeded", "Failed") and not early
    gates = tuple(gate["name"] for gate in pod["spec"].get("schedulingGates", []))
    return PodView(
        **_identity(pod, pod["metadata"]["labels"].get(TRIAL_UID_LABEL, "")),
        finished=finished,
        stopping=pod["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE,
        start_time=parse_time((state.get("running") or state.get("terminated") or {}).get("startedAt")),
        termination=termination_of(pod, state.get("terminated", {}))
        if finished or "terminated" in state
        else None,
        waiting=_waiting(status, gates),
        job=controller_of(pod),
        node=pod["spec"].get("nodeName"),
        lost_at=_lost_at(status),
        gates=gates,
        has_sidecar=any(
            container["name"] != TRAINER and "terminated" not in container["state"]
            for container in status.get("containerStatuses", [])
        ),
        gpus=count_gpus(as_map(trainer_in(pod).get("resources"))),
        image_digest=_digest(_status_of(status, TRAINER).get("imageID", "")),
        code_hash=_digest(
            _status_of(status, PREPARE).get("state", {}).get("terminated", {}).get("message", "")
        ),
        size=_size(pod),
        rank=int(pod["metadata"].get("annotations", {}).get(INDEX_ANNOTATION, 0)),
        taken_at=_taken_at(pod),
        exit_unseen=state.get("terminated", {}).get("reason") == "Unknown",
    )


def _size(body: Object) -> int:
    size = body["metadata"]["labels"].get(PODS_LABEL, "")
    return int(size) if size.isdigit() else 1


def _ranks(indexes: str | None) -> frozenset[int]:
    """They are written as in 1,3-5."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", indexes or "")
    return frozenset(rank for first, last in spans for rank in range(int(first), int(last or first) + 1))


def _taken_at(pod: Object) -> datetime | None:
    metadata = pod["metadata"]
    if "status" in pod and (condition := disruption(pod)):
        return parse_time(condition.get("lastTransitionTime"))
    due = parse_time(metadata.get("deletionTimestamp"))
    return due and due - timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))


def _status_of(status: Object, name: str) -> Object:
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    return next((container for container in containers if container["name"] == name), {})


def _digest(text: str) -> str | None:
    """Runtimes differ in what they put in front of it. Interned, since all of a sweep's pods share it."""
    found = re.search(r"(?:sha256:)?([0-9a-f]{64})\Z", text)
    return sys.intern(f"sha256:{found[1]}") if found else None


def _lost_at(status: Object) -> datetime | None:
    """Only the node controller makes a pod unready while its containers and readiness gates are ready."""
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    ready = conditions.get("Ready", {})
    marked = ready.get("status") == "False" and ready.get("reason") != "ReadinessGatesNotReady"
    if marked and conditions.get("ContainersReady", {}).get("status") == "True":
        return parse_time(ready.get("lastTransitionTime"))
    return None


def _identity(body: Object, trial: str) -> Object:
    metadata = body["metadata"]
    attempt = metadata["labels"].get(ATTEMPT_LABEL, "")
    return {
        "name": metadata["name"],
        "uid": metadata["uid"],
        "version": version_of(body),
        "trial": trial,
        "attempt": int(attempt) if attempt.isdigit() else 0,
        "created": metadata["creationTimestamp"],
        "deleted_by": parse_time(metadata.get("deletionTimestamp")),
    }


def _waiting(status: Object, gates: tuple[str, ...]) -> Cause | None:
    for condition in status.get("conditions", []):
        # The condition stays for a moment after the last gate is removed.
        outdated = condition.get("reason") == "SchedulingGated" and not gates
        if condition["type"] == "PodScheduled" and condition["status"] == "False" and not outdated:
            message = re.split(" no new claims| preemption:", condition.get("message", ""))[0]
            return Cause(reason=condition.get("reason", reasons.UNSCHEDULABLE), message=message)
    for container in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
        waiting = container["state"].get("waiting", {})
        reason = waiting.get("reason")
        if reason and reason not in _STARTING:
            # A failing pull flips between these two, and is one cause.
            reason = reasons.ERR_IMAGE_PULL if reason == "ImagePullBackOff" else reason
            cure = f"; {_CURES[reason]}" if reason in _CURES else ""
            return Cause(reason=reason, message=f"{waiting.get('message', container['image'])}{cure}")
    return None
