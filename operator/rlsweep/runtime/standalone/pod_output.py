"""Passes one attempt's output to the log that it shares with its neighbours, within a budget.

The kubelet rotates the log at 10 MB, so one attempt's flood could lose the others' reports.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable

from . import pod_protocol, protocol

BURST_BYTES, BYTES_PER_SECOND = 1_000_000, 100_000
# What a line's tag and number, and the container runtime's timestamp, take of the log.
_LINE_COST = 64
# So that an attempt that is held back can still end within its grace period.
_STOPPING_FACTOR = 10
_TAIL_LINES, _TAIL_KEPT = 20, 1_000
_CHUNK = 1 << 16
# Seconds between reads. Lines gather meanwhile, and a flood cannot keep the supervisor busy.
_PAUSE, _FLOOD_PAUSE = 0.002, 0.01
# A pipe holds 1 MB at most.
_LAST_READS = 32
_MARKER, _NOTE_MARKER = protocol.MARKER.encode(), protocol.NOTE_MARKER.encode()


class LineCutter:
    """Cuts bytes into lines in bounded memory, as `LineSplitter` in metrics/lines.py does."""

    KEPT = 32 * 1024

    def __init__(self) -> None:
        self._rest = b""

    def whole_lines(self, data: bytes) -> bytes:
        """The lines that `data` completes, in one piece, since a flood's lines are never looked at."""
        whole, newline, rest = (self._rest + data).rpartition(b"\n")
        self._rest = _shortened(rest, self.KEPT)
        return whole + newline

    def last_line(self) -> bytes:
        rest, self._rest = self._rest, b""
        return rest + b"\n" if rest else b""

    @classmethod
    def split(cls, whole: bytes) -> list[bytes]:
        return [_shortened(line, cls.KEPT) for line in whole.split(b"\n")[:-1]]


class Output:
    def __init__(
        self, tag: str, any_line_may_report: bool, write: Callable[[bytes], None], now: float
    ) -> None:
        self._tag, self._keep_all, self._write = tag, any_line_may_report, write
        self._cutter = LineCutter()
        self._budget, self._rate, self._refilled = float(BURST_BYTES), BYTES_PER_SECOND, now
        self._left_out = 0
        self._tail: deque[bytes] = deque(maxlen=_TAIL_LINES)
        self._pending: list[bytes] = []
        self.lines = 0
        # Until then the pipe is not read, so a writer that fills it has to wait.
        self.read_at = now

    def read(self, pipe: int, now: float) -> bool:
        """Returns False once the pipe has ended."""
        # Every line that is read is passed on, so small reads keep the waits short.
        short = self._keep_all and self._budget < BURST_BYTES / 2
        data = os.read(pipe, _CHUNK // 16 if short else _CHUNK)
        self.feed(data, now)
        return bool(data)

    def feed(self, data: bytes, now: float) -> None:
        self.tick(now)
        self._take(self._cutter.whole_lines(data))
        self._flush()
        self.read_at = now + max(_FLOOD_PAUSE if self._left_out else _PAUSE, -self._budget / self._rate)

    def tick(self, now: float) -> None:
        self._budget = min(BURST_BYTES, self._budget + (now - self._refilled) * self._rate)
        self._refilled = now
        if self._left_out and self._budget >= BYTES_PER_SECOND:
            self._end_gap()
            self._flush()

    def hurry(self, now: float) -> None:
        self._budget, self._rate, self.read_at = BURST_BYTES, BYTES_PER_SECOND * _STOPPING_FACTOR, now

    def finish(self, pipe: int | None, note: bytes = b"") -> None:
        """Pass on what is left in the pipe, whatever the budget."""
        self._take(note)
        try:
            for _ in range(_LAST_READS):
                if pipe is None or not (data := os.read(pipe, _CHUNK)):
                    break
                self._take(self._cutter.whole_lines(data))
        except BlockingIOError:
            pass
        self._take(self._cutter.last_line())
        self._end_gap()
        self._flush()

    def _take(self, whole: bytes) -> None:
        if not self._left_out:
            lines = LineCutter.split(whole)
            for index, line in enumerate(lines):
                if self._budget < len(line) + _LINE_COST and not self._keep_all and not _is_marked(line):
                    self._keep_only_reports(b"\n".join(lines[index:]) + b"\n")
                    break
                self._add(line)
        else:
            self._keep_only_reports(whole)

    def _keep_only_reports(self, whole: bytes) -> None:
        done = 0
        for start, end in _marked_lines(whole):
            self._leave_out(whole[done:start])
            self._add(_shortened(whole[start:end], LineCutter.KEPT))
            done = end + 1
        self._leave_out(whole[done:])

    def _leave_out(self, whole: bytes) -> None:
        self._left_out += whole.count(b"\n")
        self._tail.extend(whole.rsplit(b"\n", _TAIL_LINES + 1)[-_TAIL_LINES - 1 : -1])

    def _end_gap(self) -> None:
        """The last lines are shown after all, because they may say why the program failed."""
        if missing := self._left_out - len(self._tail):
            self._add(
                f"rlsweep: {missing} lines were left out, because this trial shares its pod's log and "
                f"prints more than {BYTES_PER_SECOND // 1000} KB a second; no report was left out".encode()
            )
        for line in self._tail:
            self._add(_shortened(line, _TAIL_KEPT, b" ... "))
        self._left_out = 0
        self._tail.clear()

    def _add(self, line: bytes) -> None:
        self.lines += 1
        self._budget -= len(line) + _LINE_COST
        self._pending.append(pod_protocol.output_line(self._tag, self.lines, line))

    def _flush(self) -> None:
        if self._pending:
            self._write(b"".join(self._pending))
            self._pending.clear()


def _is_marked(line: bytes) -> bool:
    return _MARKER in line or _NOTE_MARKER in line


def _marked_lines(whole: bytes) -> list[tuple[int, int]]:
    """Where each line that may be a report starts and ends."""
    found = set()
    for marker in (_MARKER, _NOTE_MARKER):
        end = 0
        while (at := whole.find(marker, end)) >= 0:
            end = whole.index(b"\n", at)
            found.add((whole.rfind(b"\n", 0, at) + 1, end))
    return sorted(found)


def _shortened(line: bytes, kept: int, between: bytes = b"") -> bytes:
    return line if len(line) <= 2 * kept else line[:kept] + between + line[-kept:]
