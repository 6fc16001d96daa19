"""One attempt as a process: its supervisor, its log and its exit."""

import contextlib
import json
import socket
from datetime import UTC, datetime

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.local.run_folder import RunFolder
from rlsweep.local.spawner import Spawner, SpawnRequest
from rlsweep.metrics.lines import LineSplitter
from rlsweep.metrics.reader import Change
from rlsweep.metrics.reports import parse_summary
from rlsweep.planning.attempts import Exit, output_reader
from rlsweep.runtime import supervisor

# Bytes read at a time, so that a trial with a lot of output cannot delay the others.
_CHUNK = 256 * 1024


class AttemptProcess:
    """Until `start` is called, it represents an attempt that an earlier run left behind."""

    def __init__(self, folder: RunFolder, spec: SweepSpec, trial: Trial) -> None:
        attempt = trial.status.attempt
        assert attempt
        self._log_file, self._exit_file, self.summary_file = (
            folder.attempt_file(trial.name, attempt.number, suffix) for suffix in ("log", "exit", "summary")
        )
        self._log_file.touch()
        self._log = self._log_file.open("rb")
        self._log.seek(int(attempt.cursor or 0))
        self._lines, self._reader = LineSplitter(), output_reader(spec)
        self._stopping = False
        # Readable once the supervisor has ended.
        self.control: socket.socket | None = None
        self.caught_up = False

    def start(self, spawner: Spawner, command: list[str], env: dict[str, str]) -> None:
        self.control, theirs = socket.socketpair()
        with theirs, self._log_file.open("ab") as log:
            spawner.spawn(SpawnRequest(command, env, self._exit_file, log.fileno(), theirs.fileno()))

    def stop(self, at_once: bool = False) -> None:
        if self.control and (at_once or not self._stopping):
            self._stopping = True
            with contextlib.suppress(OSError):
                self.control.send(supervisor.KILL if at_once else supervisor.STOP)

    @property
    def exited(self) -> bool:
        if self.control is None:
            return True
        try:
            return self.control.recv(1, socket.MSG_DONTWAIT) == b""
        except BlockingIOError:
            return False
        except ConnectionError:
            return True

    def read(self, spec: SweepSpec, trial: Trial, last: bool) -> Change:
        """Read the next part of the log. `last` says that nothing more will be written to it."""
        data = self._log.read(_CHUNK)
        self.caught_up = len(data) < _CHUNK
        lines = self._lines.split(data) + (self._lines.rest() if last and self.caught_up else [])
        change = max((self._reader.read(spec, trial, line) for line in lines), default=Change.NONE)
        if change and trial.status.attempt:
            unfinished = 0 if last and self.caught_up else len(data) - data.rfind(b"\n") - 1
            trial.status.attempt.cursor = str(self._log.tell() - unfinished)
        return change

    def close(self) -> None:
        self._log.close()
        if self.control:
            self.control.close()

    def finish(self, spec: SweepSpec, trial: Trial) -> Exit:
        """Close the files of the attempt, which has exited, and return how it ended."""
        last_written = self._log_file.stat().st_mtime
        self.close()
        ended = {"code": None, "stopped": True, "time": last_written}
        with contextlib.suppress(OSError, ValueError):
            ended = json.loads(self._exit_file.read_text())
        summary = parse_summary(self.summary_file.read_text()) if self.summary_file.exists() else None
        tail = self._reader.tail
        unstarted = ended["code"] == 127 and len(tail) == 1 and tail[0].startswith(supervisor.CANNOT_START)
        return Exit(
            time=datetime.fromtimestamp(ended["time"] or last_written, UTC),
            code=None if ended["code"] is None else int(ended["code"]),
            interruption=Cause(reason=reasons.INTERRUPTED, message="the run was stopped")
            if ended["stopped"]
            else None,
            failure=Cause(reason=reasons.CANNOT_LAUNCH, message=tail[0]) if unstarted else None,
            summary=summary,
            log_tail=tail,
            clues=self._reader.clues(spec, trial.status, ended["code"] != 0),
        )
