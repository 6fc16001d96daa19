"""Tells whether a program has finished writing a file or a folder."""

from __future__ import annotations

import contextlib
import glob
import os
import stat
import zipfile
from typing import NamedTuple


class State(NamedTuple):
    size: int
    # In nanoseconds. For a folder, that of its newest file.
    modified: int
    # How many files a folder holds. None for a file.
    files: int | None


def state_of(path: str) -> State | None:
    """None if it is gone, or is only a link to another checkpoint."""
    try:
        own = os.lstat(path)
        if not stat.S_ISDIR(own.st_mode):
            return State(own.st_size, own.st_mtime_ns, None) if stat.S_ISREG(own.st_mode) else None
        inside = [os.lstat(file) for file in _files_in(path)]
    except OSError:
        return None
    newest = max((each.st_mtime_ns for each in inside), default=0)
    return State(sum(each.st_size for each in inside), newest, len(inside))


def is_being_written(path: str) -> bool:
    """Whether any process that we can see has it, or a file in it, open for writing. Only Linux tells."""
    real = os.path.realpath(path)
    for descriptors in glob.glob("/proc/[0-9]*/fd"):
        with contextlib.suppress(OSError):
            for name in os.listdir(descriptors):
                with contextlib.suppress(OSError):
                    link = f"{descriptors}/{name}"
                    # The link's own permissions say how the file was opened.
                    if (
                        f"{os.readlink(link)}/".startswith(f"{real}/")
                        and os.lstat(link).st_mode & stat.S_IWUSR
                    ):
                        return True
    return False


def is_intact(path: str, proof: bool = False) -> bool:
    """Whether no zip file in it lacks its end. torch, SB3, Keras and NumPy all save zip files.

    With `proof`, it must be a single zip file, since nothing else shows that it is complete.
    """
    try:
        for file in _files_in(path) if os.path.isdir(path) and not proof else [path]:
            with open(file, "rb") as content:
                if not (zipfile.is_zipfile(content) if content.read(4) == b"PK\x03\x04" else not proof):
                    return False
    except OSError:
        return False
    return True


def mark_unread(path: str) -> list[str]:
    """Reset the access time of the file, or of some files in the folder. Returns those."""
    marked = []
    for file in _files_in(path)[:100] if os.path.isdir(path) else [path]:
        with contextlib.suppress(OSError):
            os.utime(file, ns=(0, os.stat(file).st_mtime_ns))
            marked += [file] * (not was_read(file))
    return marked


def was_read(file: str) -> bool:
    """Always false on a file system that keeps no access times."""
    with contextlib.suppress(OSError):
        status = os.stat(file)
        # Some only repeat the time of the last write.
        return status.st_atime_ns not in (0, status.st_mtime_ns)
    return False


def _files_in(folder: str) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
