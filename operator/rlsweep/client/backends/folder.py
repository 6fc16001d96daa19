"""A sweep in a run folder."""

import contextlib
import functools
import re
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.api.steering import Steering
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import FilesNotHere, Log, Snapshot
from rlsweep.local.run_folder import RunFolder

_POLL_SECONDS, _EAGER_SECONDS = 0.5, 0.2
_LOG_NAME = re.compile(r"(.+-\d+?)(?:-a(\d+))?")


def run_names(directory: Path) -> list[str]:
    if not directory.is_dir():
        raise BadInput(f"{directory} is not a folder; use the same --dir as for rlsweep run")
    # Unlike Path.exists, a glob passes over a folder that the user may not read.
    return sorted(file.parent.name for file in directory.glob("*/sweep.json"))


def sweeps_in(directory: Path) -> list[Sweep]:
    found = [(name, RunFolder(directory, name).read_sweep()) for name in run_names(directory)]
    # Commands find a run by its folder's name, so use that name for a run that --fresh moved aside.
    for name, sweep in found:
        sweep.metadata.name = name
    return [sweep for _, sweep in found]


class FolderBackend:
    def __init__(self, name: str, directory: Path) -> None:
        self.name, self.folder = name, RunFolder(directory, name)
        inside = [] if self.folder.exists else list(self.folder.path.glob("*/export.json"))
        self._named = self.folder.path
        if len(inside) == 1:
            # It is the folder that was given to export as --out.
            self.name, self.folder = inside[0].parent.name, RunFolder(self.folder.path, inside[0].parent.name)

    def sweep(self) -> Sweep:
        return self.folder.read_sweep()

    def beside(self, name: str) -> "FolderBackend":
        return FolderBackend(Path(name).name, self.folder.path.parent)

    def snapshot(self) -> Snapshot:
        return next(self.snapshots())

    def snapshots(self, eager: bool = False) -> Iterator[Snapshot]:
        known: dict[object, Trial] = {}
        seen = None
        while True:
            # Check this first: if the run ends before the reads below, it has already stored everything.
            running, sweep = self.folder.is_running, self.sweep()
            # A run writes sweep.json after every batch of Trials.
            version = (running, sweep, (self.folder.path / "sweep.json").stat().st_mtime_ns)
            if version != seen:
                state, seen = self.state_of(sweep, self.folder.read_trials(known), running), version
            yield state
            time.sleep(_EAGER_SECONDS if eager else _POLL_SECONDS)

    def state_of(self, sweep: Sweep, trials: list[Trial], running: bool) -> Snapshot:
        if (state := Snapshot(sweep, trials)).ended or running:
            return state
        path = self.folder.path
        trouble = f"no rlsweep process is running this sweep; resume it, or go on with: rlsweep run {path}"
        stored_at = datetime.fromtimestamp((path / "sweep.json").stat().st_mtime, UTC)
        return Snapshot(sweep, trials, trouble, abandoned=True, stored_at=stored_at)

    def logs(self, trial: str | None = None, state: Snapshot | None = None) -> list[Log]:
        found = []
        for file in (self.folder.path / "logs").glob("*.log"):
            if (match := _LOG_NAME.fullmatch(file.stem)) and trial in (None, match[1]):
                log = Log(match[1], file.stem, functools.partial(self._read, file))
                found.append((int(match[2] or 1), log))
        return [log for _, log in sorted(found, key=lambda entry: entry[0])]

    @contextlib.contextmanager
    def files(self, folder: str, patterns: Sequence[str]) -> Iterator[Path]:
        if folder.startswith("file://"):
            yield Path(folder.removeprefix("file://"))
            return
        if folder.startswith("pvc://"):
            raise FilesNotHere(
                f"{self.folder.path} has no copy of the trials' files; they were left in {folder}"
            )
        from rlsweep.client.artifacts.bucket import from_bucket

        with from_bucket(folder, patterns) as copy:
            yield copy

    def code(self) -> contextlib.AbstractContextManager[Path | None]:
        code = self.folder.path / "code"
        return contextlib.nullcontext(code if code.is_dir() else None)

    def steer(self, steering: Steering) -> None:
        from rlsweep.local.steering import steer

        steer(self.folder, steering)

    def delete(self, files: bool = False) -> str | None:
        from rlsweep.client.artifacts.removal import remove_run

        if self.folder.path != self._named:
            raise BadInput(
                f"{self._named} is not a run folder; to delete the one inside it, name {self.folder.path}"
            )
        return remove_run(self.folder, files)

    def _read(self, file: Path, follow: bool) -> Iterator[bytes]:
        with file.open("rb") as log:
            while True:
                last = not follow or file.with_suffix(".exit").exists() or not self.folder.is_running
                yield from iter(lambda: log.read(64 * 1024), b"")
                if last:
                    return
                time.sleep(0.2)
