"""Reads the memory of a shared pod's container from its cgroup, in version 1 or 2."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from . import protocol
from .pod_processes import read

CGROUP_ROOT = "/sys/fs/cgroup"
_MIB = 1024**2
_NO_LIMIT = 2**60
# The part of the limit that is kept free, to have time to act.
_MARGIN, _LEAST_MARGIN, _MOST_MARGIN = 0.04, 64 * _MIB, 512 * _MIB
# The checks come closer together as the room shrinks, so that an attempt that grows this fast is caught.
_BYTES_PER_SECOND = 8 * 1024**3
_SHORTEST_WAIT, _LONGEST_WAIT = 0.002, 0.02


class _Files(NamedTuple):
    limit: str
    usage: str
    events: str
    # The entries of memory.stat that the kernel can reclaim.
    reclaimable: tuple[bytes, ...]


_V2 = _Files(
    "memory.max", "memory.current", "memory.events", (b"active_file", b"inactive_file", b"slab_reclaimable")
)
_V1 = _Files(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "memory.oom_control",
    (b"total_active_file", b"total_inactive_file"),
)


class Memory:
    def __init__(self, root: str) -> None:
        self._folder, self._files = _find(root)
        self._explained_kills = 0
        self.limit = self.used = 0
        self.check_at = 0.0

    def is_nearly_full(self, attempts: int) -> bool:
        now = time.monotonic()
        # The limit of a running pod can be changed.
        self.limit, self.used = self._number(self._files.limit), self._number(self._files.usage)
        if not 0 < self.limit < _NO_LIMIT:
            self.check_at = now + 1
            return False
        margin = min(max(self.limit * _MARGIN, _LEAST_MARGIN), _MOST_MARGIN, self.limit / 10)
        # If the kernel is quicker, an attempt that runs alone takes no other with it.
        most = self.limit - (margin if attempts > 1 else margin / 4)
        if self.used > most - _BYTES_PER_SECOND * _LONGEST_WAIT:
            stat = self._table("memory.stat")
            self.used -= sum(stat.get(name, 0) for name in self._files.reclaimable)
            if self._files is _V1:
                # Most of this is the cache of file names, which v1 does not count apart.
                self.used -= self._number("memory.kmem.usage_in_bytes")
        self.check_at = now + min(max((most - self.used) / _BYTES_PER_SECOND, _SHORTEST_WAIT), _LONGEST_WAIT)
        return self.used >= most

    def in_files(self) -> int:
        """The bytes in /dev/shm and in other volumes that are kept in memory."""
        stat = self._table("memory.stat")
        return stat.get(b"total_shmem", stat.get(b"shmem", 0))

    def kernel_kills(self) -> int:
        return self._table(self._files.events).get(b"oom_kill", 0)

    def claim_kernel_kill(self, kills_at_start: int) -> bool:
        """Whether the kernel has killed a process since then, that no other attempt's death accounts for."""
        known = max(kills_at_start, self._explained_kills)
        if self.kernel_kills() <= known:
            return False
        self._explained_kills = known + 1
        return True

    def failure(self, used: int | None = None) -> protocol.Failure:
        limit = self._number(self._files.limit)
        full = (
            f"reached its memory limit of {limit // _MIB} MiB"
            if 0 < limit < _NO_LIMIT
            else "ran out of memory"
        )
        why = f"this trial used the most, {used // _MIB} MiB" if used else "the kernel killed this trial"
        cure = "raise resources.limits.memory or lower trialsPerPod"
        message = f"the pod {full}, which is shared by its trials, and {why}; {cure}"
        return protocol.Failure(protocol.OUT_OF_MEMORY, message)

    def _number(self, name: str) -> int:
        text = read(f"{self._folder}/{name}").strip()
        return int(text) if text.isdigit() else 0

    def _table(self, name: str) -> dict[bytes, int]:
        rows = map(bytes.split, read(f"{self._folder}/{name}").splitlines())
        return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}


def _find(root: str) -> tuple[str, _Files]:
    """A container's own cgroup is mounted as the root, unless it is privileged and sees the node's."""
    rows = [line.split(":", 2) for line in read("/proc/self/cgroup").decode().splitlines()]
    paths = {name: row[2] for row in rows for name in row[1].split(",")}
    for files, top, controller in ((_V1, f"{root}/memory", "memory"), (_V2, root, "")):
        for folder in (top + paths.get(controller, ""), top):
            if os.path.exists(f"{folder}/{files.limit}"):
                return folder, files
    return root, _V2
