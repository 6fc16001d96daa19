"""A trial's folder on a disk. A checkpoint gets its name only once it is complete."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlsweep.api import reasons
from rlsweep.runtime.trial_files import MANIFEST, VERSION
from rlsweep_trainer.failures import Failure
from rlsweep_trainer.storage.integrity import describe_files

CHECKPOINT_NAME = re.compile(r"checkpoint_\d{6,}")
HIDDEN = ".unfinished-"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def whole_checkpoints(self) -> set[str]:
        names = {manifest.parent.name for manifest in self.path.glob(f"checkpoint_*/{MANIFEST}")}
        return set(filter(CHECKPOINT_NAME.fullmatch, names))

    def publish(self, name: str, write: Callable[[Path], object], manifest: dict[str, Any]) -> None:
        draft = self._hidden_path()
        draft.mkdir()
        try:
            write(draft)
            content = {"version": VERSION, **manifest, "files": describe_files(draft)}
            (draft / MANIFEST).write_text(json.dumps(content))
            self._commit(draft, name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def fetch(self, checkpoint: str) -> Path:
        """A local folder with the checkpoint: one of this trial by its name, or another by path or URI."""
        if checkpoint.startswith(("s3://", "gs://")):
            from rlsweep_trainer.storage.bucket_folder import download_checkpoint

            return download_checkpoint(checkpoint, self._hidden_path())
        path = self.path / checkpoint.removeprefix("file://")
        if not path.is_dir():
            raise Failure(
                reasons.CHECKPOINT_MISSING, f"cannot resume from {checkpoint}: there is no such folder"
            )
        return path

    def delete(self, name: str) -> None:
        if (self.path / name).exists():
            # Renamed first, so that a partly deleted folder never looks like a checkpoint.
            shutil.rmtree((self.path / name).rename(self._hidden_path()))

    def clear_unfinished(self) -> None:
        """Remove the partial files left by an attempt that was killed while writing."""
        for path in self.path.glob(f"{HIDDEN}*"):
            shutil.rmtree(path, ignore_errors=True)

    def persist(self, file: Path) -> None:
        """Return only once `file` is durably stored."""
        _fsync(file)
        _fsync(file.parent)

    def sync(self, *, force: bool = False) -> None:
        """Copy all other files to storage. On a disk there is nothing to do."""

    def _commit(self, draft: Path, name: str) -> None:
        for path in [*draft.rglob("*"), draft]:
            _fsync(path)
        self.delete(name)
        draft.rename(self.path / name)
        _fsync(self.path)

    def _hidden_path(self) -> Path:
        return self.path / f"{HIDDEN}{uuid.uuid4().hex[:8]}"


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        # Some network file systems cannot sync a directory.
        if not path.is_dir():
            raise
    finally:
        os.close(descriptor)
