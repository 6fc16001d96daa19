"""Decides which of this machine's GPUs each attempt gets, and counts its share of their time.

As on a cluster, trials are placed in pods. Here a pod is only the GPUs that `resources` ask for, with a slot
for each trial that may share them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Place:
    # Those of the whole pod.
    gpus: list[str]
    slot: int = 0


@dataclass
class _Tenant:
    slot: int
    seconds: float = 0


@dataclass
class _Pod:
    gpus: list[str]
    counted_until: datetime
    # By the name of the trial.
    tenants: dict[str, _Tenant] = field(default_factory=dict)

    def count_until(self, time: datetime) -> None:
        time = max(time, self.counted_until)
        for tenant in self.tenants.values():
            tenant.seconds += (time - self.counted_until).total_seconds() / len(self.tenants)
        self.counted_until = time


class Allocator:
    def __init__(self, gpus: Sequence[str], trials_per_pod: int | None, say: Callable[[str], None]) -> None:
        self._gpus, self._trials_per_pod, self._say = gpus, trials_per_pod, say
        self._pods: list[_Pod] = []
        self._warned = False

    def take(self, trial: str, gpus: float, now: datetime) -> Place | None:
        """A place in a pod with that many GPUs, or None if the trial has to wait for one."""
        wanted, slots = self._at_most_all(math.ceil(gpus)), self._trials_per_pod or 1
        with_room = [pod for pod in self._pods if len(pod.gpus) == wanted and len(pod.tenants) < slots]
        # Filling the fullest lets the others empty, which frees their GPUs.
        pod = max(with_room, key=lambda pod: len(pod.tenants), default=None)
        if pod is None:
            free = [gpu for gpu in self._gpus if not any(gpu in pod.gpus for pod in self._pods)]
            if len(free) < wanted:
                return None
            self._pods.append(pod := _Pod(free[:wanted], now))
        pod.count_until(now)
        slot = min(set(range(slots)) - {tenant.slot for tenant in pod.tenants.values()})
        pod.tenants[trial] = _Tenant(slot)
        return Place(pod.gpus, slot)

    def release(self, trial: str, time: datetime) -> float | None:
        """Free the trial's place, if it has one. With trialsPerPod, returns its share of the pod's time."""
        pod = next((pod for pod in self._pods if trial in pod.tenants), None)
        if pod is None:
            return None
        pod.count_until(time)
        seconds = pod.tenants.pop(trial).seconds
        self._pods = [pod for pod in self._pods if pod.tenants]
        return seconds if self._trials_per_pod else None

    def holders(self) -> Iterator[tuple[str, int, int]]:
        """Each trial that has GPUs, their number, and how many trials share them."""
        return (
            (trial, len(pod.gpus), len(pod.tenants))
            for pod in self._pods
            if pod.gpus
            for trial in pod.tenants
        )

    def _at_most_all(self, wanted: int) -> int:
        own = len(self._gpus)
        if wanted > own and not self._warned:
            self._warned = True
            too_few = f"a trial asks for {wanted} GPUs, but gets only the {own} that this machine has"
            self._say(too_few if own else "this machine has no GPU, so trials train on the CPU")
        return min(wanted, own)
