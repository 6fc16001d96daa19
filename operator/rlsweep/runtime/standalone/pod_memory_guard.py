"""Kills the largest attempt of a shared pod shortly before the pod runs out of memory.

With cgroup v2, the kernel's own answer to a full container is to kill every process in it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Collection, Iterator

from . import pod_processes, protocol
from .pod_attempt import Attempt
from .pod_memory import Memory

# How long a killed attempt has to give its memory back, before another is killed.
_RELEASE_SECONDS = 2
# How long to wait for memory that no process shows any more, as when a large one is exiting.
_SETTLE_SECONDS = 0.5


class MemoryGuard:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._victim: Attempt | None = None
        self._spare_until = 0.0
        # Files fill the memory. Killing one attempt after another would not help, but a new pod would.
        self.gave_up = False

    def check(self, running: Collection[Attempt], now: float) -> None:
        memory = self._memory
        if not running or now < memory.check_at or not memory.is_nearly_full(len(running)) or self.gave_up:
            return
        if self._victim in running and now < self._spare_until:
            return
        alive = {each.keeper: each for each in running if each.keeper and not each.killed}
        with _paused(list(alive)) as processes:
            used = {keeper: sum(map(pod_processes.memory_of, pids)) for keeper, pids in processes.items()}
            if not any(used.values()) or not self._stays_full(len(running), sum(used.values())):
                return
            if memory.in_files() - sum(used.values()) > memory.used / 2:
                protocol.say("the pod ends, because files in /dev/shm or another volume fill its memory")
                self.gave_up = True
                return
            largest = max(used, key=used.__getitem__)
            self._victim, self._spare_until = alive[largest], time.monotonic() + _RELEASE_SECONDS
            self._victim.failure = memory.failure(used[largest])
            self._victim.kill(time.monotonic())

    def _stays_full(self, attempts: int, of_attempts: int) -> bool:
        deadline = time.monotonic() + _SETTLE_SECONDS
        known = of_attempts + pod_processes.memory_of(os.getpid())
        while self._memory.is_nearly_full(attempts):
            if known > self._memory.used * 0.8 or time.monotonic() > deadline:
                return True
            time.sleep(0.01)
        return False


@contextlib.contextmanager
def _paused(keepers: list[int]) -> Iterator[dict[int, list[int]]]:
    """Yields each keeper's descendants. Measuring them takes longer than using up the last of the memory."""
    # Even finding them all takes a while, so their process groups go first.
    stopped = [-child for keeper in keepers for child in pod_processes.children_of(keeper)]
    pod_processes.send(stopped, signal.SIGSTOP)
    try:
        children = pod_processes.children_by_parent()
        processes = {keeper: pod_processes.descendants(keeper, children) for keeper in keepers}
        stopped += [pid for pids in processes.values() for pid in pids]
        pod_processes.send(stopped, signal.SIGSTOP)
        yield processes
    finally:
        pod_processes.send(stopped, signal.SIGCONT)
