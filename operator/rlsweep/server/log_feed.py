"""Follows one trial's log, through its retries."""

import itertools
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator

from rlsweep.client.readable_log import ReadableLog
from rlsweep.metrics.lines import lines_of, printable
from rlsweep.server.background import Follower
from rlsweep.server.sweep_feed import SweepFeed
from rlsweep.web.page_data import Data

MOST_LINES = 2_000
_LINE_LENGTH = 4_000


class LogFeed:
    def __init__(self, sweep: SweepFeed, index: int, raw: bool) -> None:
        self._sweep, self._index, self._raw = sweep, index, raw
        self._lock, self._lines = threading.Lock(), deque[str](maxlen=MOST_LINES)
        self._epoch, self._count, self._logs = "", 0, 0
        self._follower = Follower(self._follow)

    def close(self) -> None:
        self._follower.close()

    def changes(self, since: str) -> Data:
        """The lines after the version `since`. With `reset`, they replace those that the page has."""
        pending = self._follower.wait(1) is None and not self._follower.error
        with self._lock:
            epoch, _, number = since.partition(".")
            seen = int(number) if epoch == self._epoch and number.isdecimal() else 0
            skipped = max(len(self._lines) - (self._count - seen), 0)
            return {
                "version": f"{self._epoch}.{self._count}",
                "reset": not seen,
                "lines": list(itertools.islice(self._lines, skipped, None)),
                "count": self._count,
                "logs": self._logs,
                "pending": pending,
                "error": self._follower.error,
            }

    def _follow(self) -> Iterator[bool]:
        readable, seen, listed_at = ReadableLog(self._sweep.state.sweep.spec), set[str](), None
        backend = self._sweep.backend(lambda note: self._add(f"──── {printable(note)} ────"))
        with self._lock:
            self._epoch, self._count = uuid.uuid4().hex, 0
            self._lines.clear()
        while True:
            trial = self._sweep.trial(self._index)
            stage = (trial.status.attempts, trial.status.phase)
            if not trial.status.ended:
                # The page is not to wait for a first line that may never come.
                yield True
            # A trial is Running a moment before its log exists.
            if stage != listed_at or trial.status.phase == "Running":
                for log in backend.logs(trial.name, self._sweep.state):
                    if log.name in seen:
                        continue
                    if seen:
                        self._add(f"──── {log.name} ────")
                    seen.add(log.name)
                    self._logs = len(seen)
                    for line in lines_of(log.read(True)):
                        text = line.decode(errors="replace").rstrip("\r")
                        if (shown := text if self._raw else readable.line(text)) is not None:
                            self._add(printable(shown.expandtabs()))
                        yield True
            listed_at = stage
            yield True
            time.sleep(1)

    def _add(self, line: str) -> None:
        with self._lock:
            self._lines.append(line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]} …")
            self._count += 1
