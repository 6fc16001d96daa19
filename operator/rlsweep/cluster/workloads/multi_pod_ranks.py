"""The pods of one attempt, by rank, including those that have gone."""

from dataclasses import dataclass, field
from datetime import datetime

from rlsweep.api.trial import Attempt
from rlsweep.cluster.workloads.views import JobView, PodView

_SIGTERM = 143


@dataclass
class Ranks:
    trial: str
    number: int
    job: JobView | None = None
    size: int = 0
    # The last sight of each rank's pod.
    pods: dict[int, PodView] = field(default_factory=dict)
    # The pods that exist now. The Job may have replaced one that was deleted by force.
    present: list[PodView] = field(default_factory=list)
    # Those that wait for us to give them to this attempt.
    gated: list[PodView] = field(default_factory=list)
    # The ranks whose pods are gone without our having seen them end, and when we noticed that.
    vanished: dict[int, datetime] = field(default_factory=dict)
    has_service: bool = False
    # Its Service or Secret could not be made.
    refused: bool = False
    # Since when it has held some pods, while others wait for something other than room.
    uneven_since: datetime | None = None

    def update(self, attempt: Attempt, job: JobView | None, pods: list[PodView]) -> None:
        """`pods` are all that its trial has."""
        self.job = job
        self.present = [pod for pod in pods if pod.attempt == self.number and not pod.gated]
        self.gated = [
            pod
            for pod in pods
            if job and pod.job == job.uid and pod.gated and not (pod.deleted_by or pod.finished)
        ]
        sizes = (view.size for view in (job, *self.present) if view)
        self.size = self.size or next(sizes, len(attempt.nodes or ()))
        for pod in self.present:
            if pod.rank or attempt.pod in (None, pod.name):
                self.remember(pod)

    def remember(self, pod: PodView) -> None:
        if pod.attempt == self.number and not pod.gated and self.pods.get(pod.rank, pod).uid == pod.uid:
            self.pods[pod.rank] = pod

    def missing(self, attempt: Attempt) -> list[int]:
        """The ranks that had a pod or will never get one, and that we have not seen end."""
        job, present = self.job, {pod.uid for pod in self.present}

        def is_missing(rank: int) -> bool:
            if pod := self.pods.get(rank):
                return pod.uid not in present and pod.termination is None
            if any(pod.name == attempt.pod for pod in self.gated) and rank == 0:
                return False
            had_pod = attempt.nodes or (rank == 0 and attempt.pod) or (job and rank in job.ended_ranks)
            return bool(had_pod or job is None or job.finished)

        return [rank for rank in range(self.size or 1) if is_missing(rank)]

    @property
    def head(self) -> PodView | None:
        return self.pods.get(0)

    @property
    def alive(self) -> list[PodView]:
        return [pod for pod in self.present if pod.termination is None]

    @property
    def started(self) -> int:
        return sum(pod.start_time is not None for pod in self.pods.values())

    @property
    def placed(self) -> int:
        return sum(pod.node is not None for pod in self.pods.values())

    @property
    def is_complete(self) -> bool:
        """Whether every rank has got a pod."""
        return len(self.pods.keys() | {pod.rank for pod in self.gated}) == self.size

    @property
    def head_succeeded(self) -> bool:
        ended = self.head and self.head.termination
        return bool(ended and ended.code == 0 and not (ended.interruption or ended.failure))

    @property
    def failed(self) -> list[PodView]:
        """The pods that ended by a fault of their own, or because another pod had."""
        ends = [
            (pod, end) for pod in self.pods.values() if (end := pod.termination) and (end.code or end.failure)
        ]
        first = min((end.time for _, end in ends if end.time and not end.interruption), default=None)
        # A kubelet may tell of an exit so late that we have asked it to stop the pod in the meantime.
        return [
            pod
            for pod, end in ends
            if not end.interruption
            or (pod.was_only_stopped and end.code != _SIGTERM and first and end.time and end.time <= first)
        ]

    @property
    def interrupted(self) -> list[PodView]:
        """The pods that something stopped or is stopping, even if that is us."""
        return [
            pod
            for pod in self.pods.values()
            if (pod.termination.interruption if pod.termination else pod.deleted_by or pod.stopping)
        ]

    @property
    def is_ending(self) -> bool:
        return bool(self.vanished or self.head_succeeded or self.failed or self.interrupted)
