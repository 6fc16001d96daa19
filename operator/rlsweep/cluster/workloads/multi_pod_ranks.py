"""The pods of one attempt, by rank, including those that have gone."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rlsweep.api.trial import Attempt
from rlsweep.cluster.workloads.views import JobView, PodView

SIGTERM = 143
# Times are cut to whole seconds, and come from the clocks of different machines.
SKEW = timedelta(seconds=1)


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
    # Those that had no node when rank 0 ended. Times alone cannot show that, if one soon took its place.
    unplaced_at_end: set[int] = field(default_factory=set)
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

    def note_unplaced(self, pods: list[PodView]) -> None:
        ours = [pod for pod in pods if pod.attempt == self.number and not pod.gated]
        if any(pod.rank == 0 and pod.termination for pod in ours):
            self.unplaced_at_end |= {pod.rank for pod in ours if pod.node is None}

    def missing(self, attempt: Attempt) -> list[int]:
        """The ranks that had a pod or will never get one, and that we have not seen end."""
        job, present = self.job, {pod.uid for pod in self.present}

        def is_missing(rank: int) -> bool:
            if pod := self.pods.get(rank):
                return pod.uid not in present and pod.termination is None
            if any(pod.name == attempt.pod for pod in self.gated) and rank == 0:
                return False
            if job is None or rank in self.succeeded_unseen:
                return job is None
            ended = job.finished or rank in job.succeeded_ranks | job.failed_ranks
            return bool(ended or attempt.nodes or (rank == 0 and attempt.pod))

        return [rank for rank in range(self.size or 1) if is_missing(rank)]

    def not_started_by(self, time: datetime) -> list[int]:
        def has_started(rank: int) -> bool:
            if pod := self.pods.get(rank):
                return pod.start_time is not None and pod.start_time <= time
            # A command's Job is shrunk only if all its pods have started.
            return rank in self.succeeded_unseen or bool(self.job and self.job.shrunk)

        return [rank for rank in range(self.size) if not has_started(rank)]

    def name_of(self, rank: int) -> str:
        return f"pod {self.pods[rank].name}" if rank in self.pods else f"the pod of rank {rank}"

    @property
    def succeeded_unseen(self) -> frozenset[int]:
        """The workers that exited with 0 and were removed before we saw them. Only the Job remembers."""
        return self.job.succeeded_ranks - {0, *self.pods} if self.job else frozenset()

    @property
    def left_behind(self) -> list[int]:
        """The ranks that had not started when rank 0 finished."""
        ended = self.head.termination if self.head and self.head_succeeded else None
        if not (ended and ended.time):
            return []
        return sorted({*self.not_started_by(ended.time + SKEW), *self.unplaced_at_end})

    @property
    def cut_short(self) -> list[int]:
        """The ranks whose pods we have had deleted because they outlived rank 0."""
        ends = {rank: pod.termination for rank, pod in self.pods.items()}
        ranks = range(1, self.size) if self.job and self.job.shrunk else ()
        return [rank for rank in ranks if not (end := ends.get(rank)) or end.interruption]

    @property
    def head(self) -> PodView | None:
        return self.pods.get(0)

    @property
    def alive(self) -> list[PodView]:
        return [pod for pod in self.present if pod.termination is None]

    @property
    def started(self) -> int:
        return sum(pod.start_time is not None for pod in self.pods.values()) + len(self.succeeded_unseen)

    @property
    def placed(self) -> int:
        return sum(pod.node is not None for pod in self.pods.values()) + len(self.succeeded_unseen)

    @property
    def is_complete(self) -> bool:
        """Whether every rank has got a pod."""
        return len(self.pods.keys() | self.succeeded_unseen | {pod.rank for pod in self.gated}) == self.size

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
            or (
                pod.was_only_stopped
                and end.code not in (0, SIGTERM)
                and first
                and end.time
                and end.time <= first
            )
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
