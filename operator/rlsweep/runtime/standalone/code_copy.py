"""`workingDir: Trial`: puts a copy of the code into the trial's folder for as long as the program runs.

Links would be cheaper, but a program that writes to a linked file would overwrite the user's own.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from . import protocol
from .code_files import MAX_BYTES, code_files

# Lists the copies, so that the next attempt can remove them if this one is killed.
_LIST = ".rlsweep-code.json"
_VERSION = 1
# With its rank added, marks that a pod no longer needs the copies.
_LEFT = ".rlsweep-left-"
_WAIT_SECONDS = 30 * 60


@contextlib.contextmanager
def copy_of_code(source: str, folder: str) -> Iterator[None]:
    target = Path(folder)
    if protocol.is_first_pod():
        try:
            _remove_copies(target)
            _copy(Path(source), target)
        except OSError as error:
            message = f"cannot copy the code into the trial's folder: {error}"
            raise protocol.Failure(protocol.SETUP_FAILED, message) from None
    else:
        _wait_for_copies(target)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if _is_last_to_leave(target):
                _remove_copies(target)


def _is_last_to_leave(target: Path) -> bool:
    if (pods := protocol.pods_in_folder()) == 1:
        return True
    (target / f"{_LEFT}{os.environ['NODE_RANK']}").touch()
    return all((target / f"{_LEFT}{rank}").exists() for rank in range(pods))


def _copy(source: Path, target: Path) -> None:
    names, size = [], 0
    # The root is the working directory of an image that names none.
    for file in code_files(source) if source != source.parent else ():
        if (size := size + file.stat().st_size) > MAX_BYTES:
            cure = "keep data outside it and give its absolute path, or remove trainer.workingDir"
            raise protocol.Failure(protocol.SETUP_FAILED, f"{source} is over 1 GiB, too much to copy; {cure}")
        names.append(file.relative_to(source).as_posix())
    if "params.json" in names:
        message = "your params.json is hidden by the one with the trial's parameters; rename yours"
        raise protocol.Failure(protocol.SETUP_FAILED, message)
    # What an earlier attempt wrote takes the place of the code's file.
    copies = dict.fromkeys(name for name in names if not os.path.lexists(target / name))
    _store(target, copies)
    for name in copies:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
        with contextlib.suppress(OSError):
            shutil.copystat(source / name, target / name)
            (target / name).chmod((source / name).stat().st_mode | 0o600)
    group = os.environ.get(protocol.POD_GROUP_VARIABLE)
    _store(target, {name: _stamp(target / name) for name in copies}, **({"readyFor": group} if group else {}))


def _wait_for_copies(target: Path) -> None:
    """Until the first pod has replaced whatever an earlier attempt left."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, ValueError):
            ready_for = json.loads((target / _LIST).read_text()).get("readyFor")
            if ready_for == os.environ[protocol.POD_GROUP_VARIABLE]:
                return
        time.sleep(0.2)
    message = "the first pod's copy of the code never appeared; all pods must see the same storage.claimName"
    raise protocol.Failure(protocol.SETUP_FAILED, message)


def _store(target: Path, copies: dict[str, list[int] | None], **more: str) -> None:
    draft = target / f"{_LIST}.draft"
    draft.write_text(json.dumps({"version": _VERSION, "files": copies, **more}))
    draft.replace(target / _LIST)


def _remove_copies(target: Path) -> None:
    """A copy that the program has changed is its output, and stays."""
    for mark in target.glob(f"{_LEFT}*"):
        mark.unlink(missing_ok=True)
    if not (target / _LIST).exists():
        return
    copies = json.loads((target / _LIST).read_text())["files"]
    for name, stamp in copies.items():
        with contextlib.suppress(FileNotFoundError):
            if stamp in (None, _stamp(target / name)):
                (target / name).unlink()
    for inner in sorted({parent for name in copies for parent in Path(name).parents}, reverse=True):
        shutil.rmtree(target / inner / "__pycache__", ignore_errors=True)
        with contextlib.suppress(OSError):
            (target / inner).rmdir()
    (target / _LIST).unlink()


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]
