"""Keeps the checkpoints that a program may overwrite or delete, in a hidden folder of the trial's."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil

from . import protocol
from .whole_files import State, state_of


class KeptCopies:
    def __init__(self, folder: str, most: int | None) -> None:
        """`most` is None if a checkpoint of any step may turn out to be needed."""
        self._folder, self._most = folder, most
        self._root = os.path.join(folder, ".rlsweep-checkpoints")
        self._linked: set[str] = set()

    def copy(self, path: str, state: State) -> str | None:
        """Where this version of it is safe, or None if it has changed in the meantime."""
        earlier = sorted(glob.glob(os.path.join(glob.escape(self._root), "[0-9]" * 6)))
        folder = os.path.join(self._root, f"{int(earlier[-1][-6:]) + 1 if earlier else 1:06d}")
        target = os.path.join(folder, os.path.relpath(path, self._folder))
        try:
            os.makedirs(os.path.dirname(target))
            (shutil.copyfile if state.files is None else shutil.copytree)(path, target)
        except OSError as error:
            protocol.say(f"cannot copy the checkpoint {path}: {error}")
            target = path
        changed = state_of(path) != state
        if changed or target == path:
            _remove(folder)
            return None if changed else path
        resumed = os.environ.get(protocol.CHECKPOINT_VARIABLE, "")
        for old in earlier[: max(len(earlier) + 1 - self._most, 0)] if self._most else ():
            if not resumed.startswith(old):
                _remove(old)
        return target

    def link(self, path: str) -> None:
        """Many programs delete all but their last few. A hard link outlives that, and is free till then."""
        if self._most is None:
            self._linked.add(path)
            _remove(target := self._link_to(path))
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                if os.path.isdir(path):
                    shutil.copytree(path, target, copy_function=os.link)
                else:
                    os.link(path, target)

    def after_deletion(self, path: str) -> str | None:
        """Where it still is, now that the program has deleted it."""
        self._linked.discard(path)
        return target if os.path.exists(target := self._link_to(path)) else None

    def drop_unused_links(self) -> None:
        for path in self._linked:
            _remove(self._link_to(path))
            with contextlib.suppress(OSError):
                os.removedirs(os.path.dirname(self._link_to(path)))

    def _link_to(self, path: str) -> str:
        return os.path.join(self._root, "deleted", os.path.relpath(path, self._folder))


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
