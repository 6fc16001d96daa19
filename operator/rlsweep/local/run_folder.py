"""A run folder: the local counterpart of a Sweep's objects and its claim.

DIR/NAME/format           the version of this layout
DIR/NAME/sweep.json       the Sweep, with its status
DIR/NAME/trials/*.json    the Trials
DIR/NAME/code.json        the hashes of the user's files
DIR/NAME/logs/            each attempt's output and exit, and the output of a run that `resume` started
DIR/NAME/requests/        requests to steer the sweep, until they are in the Sweep
DIR/NAME/export.json      if `rlsweep export` wrote the folder, what it was copied from
DIR/NAME/code/            the code of a sweep that was exported from a cluster
DIR/NAME/TRIAL/           each trial's own files
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from rlsweep.api.base import Model
from rlsweep.api.loading import BadInput
from rlsweep.api.names import job_name
from rlsweep.api.status import Best, TaskResult
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.runtime.standalone.trial_folder import write_atomically

FORMAT = "1"
_Stored = TypeVar("_Stored", bound=Model)


class FolderInUse(BadInput):
    """Another process holds the folder's lock."""


class RunFolder:
    def __init__(self, directory: Path, name: str) -> None:
        self.path = (directory / name).resolve()

    @property
    def uri(self) -> str:
        return f"file://{self.path}"

    @property
    def is_export(self) -> bool:
        return (self.path / "export.json").exists()

    @property
    def exists(self) -> bool:
        return (self.path / "sweep.json").exists()

    @property
    def has_files(self) -> bool:
        """An export may have left the trials' files where they were."""
        with contextlib.suppress(OSError, ValueError, KeyError):
            return bool(json.loads((self.path / "export.json").read_bytes())["files"] != "none")
        return True

    @property
    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK)

    @property
    def is_running(self) -> bool:
        # A run waits for this lock, so holding it briefly cannot make a run fail.
        try:
            with (self.path / ".attempts.lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @property
    def run_output(self) -> Path:
        return self.path / "logs" / "run.out"

    @property
    def code_record(self) -> Path:
        return self.path / "code.json"

    @property
    def gpu_tests(self) -> Path:
        """Where trials that share GPUs record that those work. It lasts for one run."""
        return self.path / ".gpu-tests"

    def start_copy(self, trial: str) -> Path:
        """Where a command gets its copy of the checkpoint in startFrom. It lasts for one attempt."""
        return self.path / ".start" / trial

    def attempt_file(self, trial: str, attempt: int, suffix: str) -> Path:
        return self.path / "logs" / f"{job_name(trial, attempt)}.{suffix}"

    def read_sweep(self) -> Sweep:
        if not self.exists:
            raise BadInput(f"{self.path} holds no sweep; check the name and --dir")
        with contextlib.suppress(FileNotFoundError):
            if (found := (self.path / "format").read_text().strip()) != FORMAT:
                raise BadInput(f"{self.path} has format {found}, which needs a newer rlsweep; upgrade it")
        sweep = _read(Sweep, self.path / "sweep.json")
        if (sweep.status.folder or "").startswith("file://") and self.has_files:
            relocate_sweep(sweep, self.uri)
        return sweep

    def read_trials(self, known: dict[object, Trial] | None = None) -> list[Trial]:
        """With the same `known` in every call, a Trial whose file has not changed is not read again."""
        known, now = {} if known is None else known, {}
        for file in (self.path / "trials").glob("*.json"):
            with contextlib.suppress(FileNotFoundError):
                version = (file.name, (stat := file.stat()).st_ino, stat.st_mtime_ns, stat.st_size)
                now[version] = known.get(version) or self._read_trial(file)
        known.clear()
        known.update(now.items())
        return sorted(now.values(), key=lambda trial: trial.spec.index)

    def _read_trial(self, file: Path) -> Trial:
        trial = _read(Trial, file)
        if (trial.spec.folder or "").startswith("file://") and self.has_files:
            relocate_trial(trial, self.uri)
        return trial

    def write_sweep(self, sweep: Sweep) -> None:
        _write(sweep, self.path / "sweep.json")

    def write_trial(self, trial: Trial) -> None:
        _write(trial, self.path / "trials" / f"{trial.name}.json")

    @contextlib.contextmanager
    def locked(self) -> Iterator[int]:
        """Lock the folder for one run. Yields a lock for each attempt's supervisor to inherit."""
        try:
            for part in ("trials", "logs"):
                (self.path / part).mkdir(parents=True, exist_ok=True)
            run = os.open(self.path / ".run.lock", os.O_CREAT | os.O_RDWR, 0o666)
            attempts = os.open(self.path / ".attempts.lock", os.O_CREAT | os.O_RDWR, 0o666)
        except OSError as error:
            raise BadInput(f"{self.path} cannot be written: {error.strerror}; choose another --dir") from None
        try:
            try:
                fcntl.flock(run, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = (
                    f"another rlsweep is already running in {self.path}; wait for it, or use another --dir"
                )
                raise FolderInUse(message) from None
            # Wait for a killed run's trials to stop, so that no trial has two processes writing to it.
            fcntl.flock(attempts, fcntl.LOCK_EX)
            if not (self.path / "format").exists():
                write_atomically(self.path / "format", FORMAT + "\n")
            # A killed run may have left it.
            shutil.rmtree(self.gpu_tests, ignore_errors=True)
            yield attempts
            shutil.rmtree(self.gpu_tests, ignore_errors=True)
        finally:
            os.close(run)
            os.close(attempts)


def relocate_sweep(sweep: Sweep, new: str) -> None:
    """Rewrite its URIs for a folder that is now at `new`."""
    status, old = sweep.status, sweep.status.folder or ""
    tasks = [task for result in status.results for task in result.tasks or ()]
    holders: list[Best | TaskResult] = [*status.results, *tasks]
    for holder in holders:
        holder.checkpoint = _moved(holder.checkpoint, old, new)
    status.folder = _moved(status.folder, old, new)


def relocate_trial(trial: Trial, new: str) -> None:
    old = (trial.spec.folder or "").rpartition("/")[0]
    trial.spec.folder = _moved(trial.spec.folder, old, new)
    trial.status.checkpoint = _moved(trial.status.checkpoint, old, new)


def _moved(uri: str | None, old: str, new: str) -> str | None:
    return uri and new + uri.removeprefix(old)


def _read(kind: type[_Stored], file: Path) -> _Stored:
    try:
        return kind.model_validate(json.loads(file.read_bytes()))
    except (OSError, ValueError) as error:
        why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise BadInput(f"{file} cannot be read ({why}); restore it, or start over with --fresh") from None


def _write(stored: Model, file: Path) -> None:
    write_atomically(file, json.dumps(stored.to_dict(), indent=1) + "\n")
