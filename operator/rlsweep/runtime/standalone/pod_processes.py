"""Finds, measures and signals the processes that descend from an attempt."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

try:
    import ctypes

    _prctl = ctypes.CDLL(None).prctl
except (ImportError, OSError, AttributeError):
    # A Python without ctypes can still kill the attempt's process group.
    _prctl = None  # type: ignore[assignment]


def adopt_orphans() -> None:
    """A descendant whose parent exits becomes a child of this process, so none can escape it."""
    _set(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_dies(number: int) -> None:
    _set(_PR_SET_PDEATHSIG, number)


def children_of(pid: int) -> list[int]:
    """Quick, but not every kernel can tell."""
    return [int(child) for child in read(f"/proc/{pid}/task/{pid}/children").split()]


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := read(f"/proc/{name}/stat").rpartition(b")")[2].split(None, 2):
            children.setdefault(int(fields[1]), []).append(int(name))
    return children


def descendants(parent: int, children: dict[int, list[int]] | None = None) -> list[int]:
    children = children_by_parent() if children is None else children
    found = list(children.get(parent, ()))
    for pid in found:
        found += children.get(pid, ())
    return found


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def memory_of(pid: int) -> int:
    """The bytes that are not backed by a file. A page that several processes share is split among them."""
    for file, names in (
        ("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:")),
        # For an older kernel, or a process that may not be inspected.
        ("status", (b"RssAnon:", b"RssShmem:")),
    ):
        if lines := [line for line in read(f"/proc/{pid}/{file}").splitlines() if line.startswith(names)]:
            return sum(int(line.split()[1]) for line in lines) * 1024
    return 0


def read(path: str) -> bytes:
    """The content of one of the kernel's small files, or nothing if it is gone."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 16384)
        finally:
            os.close(file)
    except OSError:
        return b""


def _set(option: int, value: int) -> None:
    if _prctl is not None:
        _prctl(option, ctypes.c_ulong(value), 0, 0, 0)
