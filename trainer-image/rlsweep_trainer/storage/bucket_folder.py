"""A trial's folder in a bucket, read and written through a local copy."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyarrow import fs

from rlsweep.api import reasons
from rlsweep.runtime.buckets import TRANSFERS, connect, download, list_files, upload
from rlsweep.runtime.trial_files import MANIFEST
from rlsweep_trainer.failures import Failure
from rlsweep_trainer.storage.trial_folder import CHECKPOINT_NAME, HIDDEN, Folder

# A growing file is uploaded in full each time, so syncing is limited to this share of the running time.
_SYNC_SHARE = 0.05

_CREDENTIALS = "give credentials that may read and write it, as env in podTemplate"
_NO_BUCKET = "create the bucket, or correct storage.uri"
_DENIED = ("access", "signature", "token", "permission", "unauthenticated")
# Matched against Arrow's error message in lower case. The first match wins.
_FAILURES = (
    (("quota", "storagefull", "no free volumes"), reasons.STORAGE_FULL, "free some space or raise the quota"),
    (("no_such_bucket", "nosuchbucket"), reasons.STORAGE_NOT_WRITABLE, _NO_BUCKET),
    (_DENIED, reasons.STORAGE_NOT_WRITABLE, _CREDENTIALS),
    (("network", "curl", "timeout", "unavailable"), reasons.STORAGE_UNREACHABLE, "check AWS_ENDPOINT_URL"),
)


class Bucket(Folder):
    """A bucket cannot rename, so a checkpoint's manifest is uploaded last and marks it as complete."""

    def __init__(self, path: Path, uri: str) -> None:
        super().__init__(path)
        self._uri = uri.rstrip("/")
        self._root = self._uri.partition("://")[2]
        self._sent: dict[Path, tuple[int, int]] = {}
        self._next_sync = 0.0
        with translating_errors(self._uri):
            self._store = connect(uri)
            self._found = list_files(self._store, self._root)
            # Keep the params.json that this attempt has just written.
            names = [n for n in self._found if not _in_checkpoint(n) and not (path / n).exists()]
            _in_parallel(lambda name: download(self._store, f"{self._root}/{name}", path / name), names)
        self._sent = {path / name: _version(path / name) for name in names}

    def whole_checkpoints(self) -> set[str]:
        parts = (name.partition("/") for name in self._found if _in_checkpoint(name))
        return {checkpoint for checkpoint, _, file in parts if file == MANIFEST}

    def fetch(self, checkpoint: str) -> Path:
        if checkpoint.startswith(("/", "file://")):
            return super().fetch(checkpoint)
        source = checkpoint.partition("://")[2].rstrip("/") or f"{self._root}/{checkpoint}"
        target = self._hidden_path()
        with translating_errors(self._uri):
            names = list_files(self._store, source)
            _in_parallel(lambda name: download(self._store, f"{source}/{name}", target / name), names)
        if not names:
            raise Failure(
                reasons.CHECKPOINT_MISSING, f"cannot resume from {checkpoint}: it is not in the bucket"
            )
        return target

    def delete(self, name: str) -> None:
        with translating_errors(self._uri):
            files = list_files(self._store, f"{self._root}/{name}")
            if MANIFEST in files:
                self._store.delete_file(f"{self._root}/{name}/{MANIFEST}")
            if files and self._store.get_file_info(f"{self._root}/{name}").type == fs.FileType.Directory:
                self._store.delete_dir(f"{self._root}/{name}")

    def clear_unfinished(self) -> None:
        started = {name.partition("/")[0] for name in self._found if _in_checkpoint(name)}
        for name in started - self.whole_checkpoints():
            self.delete(name)

    def persist(self, file: Path) -> None:
        version = _version(file)
        with translating_errors(self._uri):
            self._upload(file, file.relative_to(self.path).as_posix())
        self._sent[file] = version

    def sync(self, *, force: bool = False) -> None:
        start = time.monotonic()
        if not force and start < self._next_sync:
            return
        _in_parallel(self.persist, [file for file in self._files() if self._sent.get(file) != _version(file)])
        self._next_sync = start + (time.monotonic() - start) / _SYNC_SHARE

    def _commit(self, draft: Path, name: str) -> None:
        files = [path for path in draft.rglob("*") if path.is_file() and path != draft / MANIFEST]
        with translating_errors(self._uri):
            _in_parallel(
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
def translating_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Skip the bucket's name and the key, which could match by accident.
        text = str(error).rpartition("': ")[2].lower()
        for signs, reason, cure in _FAILURES:
            if error.filename is None and any(sign in text for sign in signs):
                raise Failure(reason, f"{uri}: {error}; {cure}") from None
        raise


def _in_checkpoint(name: str) -> bool:
    return bool(CHECKPOINT_NAME.fullmatch(name.partition("/")[0]))


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_mtime_ns, status.st_size


def _in_parallel(transfer: Callable[[Any], None], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(transfer, items))
