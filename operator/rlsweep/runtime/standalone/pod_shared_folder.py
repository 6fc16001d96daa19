"""Notices when commands write into the container's working directory, which a pod's trials share."""

from __future__ import annotations

import contextlib
import os

from . import protocol
from .pod_launch import Launch


class SharedFolder:
    def __init__(self) -> None:
        self._at_first = _entries()

    def warning(self, launch: Launch) -> bytes:
        """The note for an attempt that has ended, or nothing."""
        if not launch.shares_work_dir or not (written := _entries().items() - self._at_first.items()):
            return b""
        message = (
            f"a trial wrote {min(written)[0]} into the working directory, which all trials of a pod share, "
            "so they may read each other's files; set trainer.workingDir: Trial, or write into ${trial.dir}"
        )
        return protocol.note("warning", protocol.SHARED_WORKING_DIR, message)


def _entries() -> dict[str, int]:
    """By name, when each was changed. Hidden ones are caches and settings."""
    found = {}
    with contextlib.suppress(OSError):
        for entry in os.scandir() if os.access(".", os.W_OK) else ():
            if not entry.name.startswith((".", "__")) and not os.path.ismount(entry.name):
                found[entry.name] = entry.stat(follow_symlinks=False).st_mtime_ns if entry.is_file() else 0
    return found
