"""Makes a trial's folder, in an init container, in the bundled trainer or in a pod that trials share."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from . import protocol

_OWNER_FILE = ".rlsweep-owner"


def make_trial_folder(folder: Path, owner: str, files: dict[str, str]) -> None:
    """A folder that another Sweep of the same name left behind is moved aside."""
    owner_file = folder / _OWNER_FILE
    if owner_file.exists() and owner_file.read_text() != owner:
        folder.rename(folder.with_name(f"{folder.name}.{os.urandom(4).hex()}.old"))
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {_OWNER_FILE: owner, **files}.items():
        # With podsPerTrial, several pods do this at once, and the first one's program may be reading it.
        if not _holds(folder / name, text):
            write_atomically(folder / name, text, f".{os.urandom(4).hex()}")


def _holds(path: Path, text: str) -> bool:
    try:
        return path.read_text() == text and os.access(path.parent, os.W_OK)
    except (OSError, ValueError):
        return False


def write_atomically(path: Path, text: str, writer: str = "") -> None:
    draft = path.with_name(f".{path.name}{writer}.draft")
    try:
        draft.write_text(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def storage_failure(error: BaseException) -> protocol.Failure | None:
    """The failure to report if `error` says that storage is full or not writable."""
    code = error.errno if isinstance(error, OSError) else None
    if code in (errno.ENOSPC, errno.EDQUOT):
        return protocol.Failure(protocol.STORAGE_FULL, f"{error}; free some space or enlarge the volume")
    if code in (errno.EACCES, errno.EPERM, errno.EROFS):
        cure = f"make the volume writable for user {os.getuid()}, or set a securityContext in podTemplate"
        return protocol.Failure(protocol.STORAGE_NOT_WRITABLE, f"{error}; {cure}")
    return None
