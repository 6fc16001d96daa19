"""A trial's folder in a bucket, read and written through a local copy."""

import atexit
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyarrow import fs

from rlsweep.api import reasons
from rlsweep.runtime.bucket_watchdog import Unreachable, error_text
from rlsweep.runtime.buckets import (
    connect,
    delete_folder,
    download,
    in_parallel,
    list_files,
    unreachable_cure,
    upload,
)
from rlsweep.runtime.trial_files import MANIFEST
from rlsweep_trainer.failures import Failure
from rlsweep_trainer.storage.trial_folder import CHECKPOINT_NAME, HIDDEN, Folder

# A growing file is uploaded in full each time, so syncing is limited to this share of the running time.
_SYNC_SHARE = 0.05
# A server may be silent for long while it joins or copies the parts of a large file.
S3_TIMEOUT = 30

_CREDENTIALS = "give credentials that may read and write it, as env in podTemplate"
_NO_BUCKET = "create the bucket, or correct storage.uri"
_DENIED = ("access", "signature", "token", "permission", "unauthenticated")
# Matched against Arrow's error message in lower case. The first match wins.
_FAILURES = (
    (("quota", "storagefull", "no free volumes"), reasons.STORAGE_FULL, "free some space or raise the quota"),
    (("no_such_bucket", "nosuchbucket", "bucket does not exist"), reasons.STORAGE_NOT_WRITABLE, _NO_BUCKET),
    (_DENIED, reasons.STORAGE_NOT_WRITABLE, _CREDENTIALS),
)


class Bucket(Folder):
    """A bucket cannot rename, so a checkpoint's manifest is uploaded last and marks it as complete."""

    def __init__(self, path: Path, uri: str) -> None:
        super().__init__(path)
        self._uri = uri.rstrip("/")
        self._root = self._uri.partition("://")[2]
        self._sent: dict[Path, tuple[int, int]] = {}
        self._next_sync = 0.0
        self._outage: Failure | None = None
        with self._requests():
            self._store = connect(uri, S3_TIMEOUT)
            self._found = list_files(self._store, self._root)
            # Keep the params.json that this attempt has just written.
            names = [n for n in self._found if not _in_checkpoint(n) and not (path / n).exists()]
            in_parallel(lambda name: download(self._store, f"{self._root}/{name}", path / name), names)
        self._sent = {path / name: _version(path / name) for name in names}

    def whole_checkpoints(self) -> set[str]:
        parts = (name.partition("/") for name in self._found if _in_checkpoint(name))
        return {checkpoint for checkpoint, _, file in parts if file == MANIFEST}

    def fetch(self, checkpoint: str) -> Path:
        if checkpoint.startswith("/") or "://" in checkpoint:
            return super().fetch(checkpoint)
        with self._requests():
            return download_checkpoint(f"{self._uri}/{checkpoint}", self._hidden_path(), self._store)

    def delete(self, name: str) -> None:
        with self._requests():
            delete_folder(self._store, f"{self._root}/{name}", first=MANIFEST)

    def clear_unfinished(self) -> None:
        started = {name.partition("/")[0] for name in self._found if _in_checkpoint(name)}
        for name in started - self.whole_checkpoints():
            self.delete(name)

    def persist(self, file: Path) -> None:
        version = _version(file)
        with self._requests():
            self._upload(file, file.relative_to(self.path).as_posix())
        self._sent[file] = version

    def sync(self, *, force: bool = False) -> None:
        start = time.monotonic()
        if not force and start < self._next_sync:
            return
        in_parallel(self.persist, [file for file in self._files() if self._sent.get(file) != _version(file)])
        self._next_sync = start + (time.monotonic() - start) / _SYNC_SHARE

    def _commit(self, draft: Path, name: str) -> None:
        files = [path for path in draft.rglob("*") if path.is_file() and path != draft / MANIFEST]
        with self._requests():
            in_parallel(
                lambda file: self._upload(file, f"{name}/{file.relative_to(draft).as_posix()}"), files
            )
            self._upload(draft / MANIFEST, f"{name}/{MANIFEST}")

    def _files(self) -> Iterator[Path]:
        for entry in self.path.iterdir():
            if not entry.name.startswith(HIDDEN) and not CHECKPOINT_NAME.fullmatch(entry.name):
                yield from filter(Path.is_file, [entry, *entry.rglob("*")])

    def _upload(self, file: Path, name: str) -> None:
        upload(self._store, file, f"{self._root}/{name}")

    @contextmanager
    def _requests(self) -> Iterator[None]:
        """Once the server is unreachable, fail at once, so that the sync at exit does not wait again."""
        if self._outage:
            raise Failure(self._outage.reason, str(self._outage))
        try:
            with translating_errors(self._uri):
                yield
        except Failure as failure:
            if failure.reason == reasons.STORAGE_UNREACHABLE:
                self._outage = failure
            raise


def download_checkpoint(uri: str, target: Path, store: Any = None) -> Path:
    """Without a `store`, it may be in any bucket."""
    source = uri.partition("://")[2].rstrip("/")
    with translating_errors(uri):
        store = store or connect(uri, S3_TIMEOUT)
        names = list_files(store, source)
        in_parallel(lambda name: download(store, f"{source}/{name}", target / name), names)
    if not names:
        raise Failure(reasons.CHECKPOINT_MISSING, f"cannot resume from {uri}: it is not in the bucket")
    return target


@contextmanager
def translating_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        # It would wait for the abandoned requests, and the trainer's os._exit does not need it.
        atexit.unregister(fs.ensure_s3_finalized)
        raise Failure(reasons.STORAGE_UNREACHABLE, f"{uri}: {error}; {unreachable_cure(uri)}") from None
    except OSError as error:
        text = error_text(error)
        for signs, reason, cure in _FAILURES:
            if any(sign in text for sign in signs):
                raise Failure(reason, f"{uri}: {error}; {cure}") from None
        raise


def _in_checkpoint(name: str) -> bool:
    return bool(CHECKPOINT_NAME.fullmatch(name.partition("/")[0]))


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_mtime_ns, status.st_size
