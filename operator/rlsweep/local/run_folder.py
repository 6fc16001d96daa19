"""A run folder: the local counterpart of a Sweep's objects and its claim.

DIR/NAME/format           the version of this layout
DIR/NAME/sweep.json       the Sweep, with its status
DIR/NAME/trials/*.json    the Trials
DIR/NAME/code.json        the hashes of the user's files
DIR/NAME/logs/            each attempt's output and exit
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
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.runtime.standalone.trial_folder import write_atomically

FORMAT = "1"
_Stored = TypeVar("_Stored", bound=Model)


class RunFolder:
    def __init__(self, directory: Path, name: str) -> None:
        self.path = (directory / name).resolve()

    @property
    def uri(self) -> str:
        return f"file://{self.path}"

    @property
    def exists(self) -> bool:
        return (self.path / "sweep.json").exists()

    @property
    def gpu_tests(self) -> Path:
        """Where trials that share GPUs record that those work. It lasts for one run."""
        return self.path / ".gpu-tests"

    def attempt_file(self, trial: str, attempt: int, suffix: str) -> Path:
        return self.path / "logs" / f"{job_name(trial, attempt)}.{suffix}"

    def read_sweep(self) -> Sweep:
        if not self.exists:
            raise BadInput(f"{self.path} holds no sweep; check the name and --dir")
        with contextlib.suppress(FileNotFoundError):
            if (found := (self.path / "format").read_text().strip()) != FORMAT:
                raise BadInput(f"{self.path} has format {found}, which needs a newer rlsweep; upgrade it")
        sweep = _read(Sweep, self.path / "sweep.json")
        status = sweep.status
        for result in (status.best, *status.rankings):
            if result:
                result.checkpoint = self._relocated(result.checkpoint, status.folder)
        status.folder = self._relocated(status.folder, status.folder)
        return sweep

    def read_trials(self) -> list[Trial]:
        trials = [_read(Trial, file) for file in (self.path / "trials").glob("*.json")]
        for trial in trials:
            old = (trial.spec.folder or "").rpartition("/")[0]
            trial.spec.folder = self._relocated(trial.spec.folder, old)
            trial.status.checkpoint = self._relocated(trial.status.checkpoint, old)
        return sorted(trials, key=lambda trial: trial.spec.index)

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
                raise BadInput(message) from None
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

    def _relocated(self, uri: str | None, old: str | None) -> str | None:
        """Rewrite `uri`, which is under `old`, to point to where this folder is now."""
        return self.uri + uri.removeprefix(old) if uri and old and old.startswith("file://") else uri


def _read(kind: type[_Stored], file: Path) -> _Stored:
    try:
        return kind.model_validate(json.loads(file.read_bytes()))
    except (OSError, ValueError) as error:
        why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise BadInput(f"{file} cannot be read ({why}); restore it, or start over with --fresh") from None


def _write(stored: Model, file: Path) -> None:
    write_atomically(file, json.dumps(stored.to_dict(), indent=1) + "\n")
