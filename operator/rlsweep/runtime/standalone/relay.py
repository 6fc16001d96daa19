"""Runs the program as a child, and passes on its output in whole lines, with its reports and checkpoints.

A container runtime holds text back until a newline comes, so each redraw of a progress bar gets one here.
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from typing import TYPE_CHECKING, Any

from . import protocol

if TYPE_CHECKING:
    from .checkpoint_files import Watcher

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_TICK = 0.1
_CHUNK = 1 << 16
# A process that the program leaves behind may never stop writing.
_DRAIN_SECONDS = 2
_PR_SET_PDEATHSIG = 1
_ENDINGS = re.compile(rb"(\r+\n?|\n)")


class Lines:
    """Cuts a stream into lines. A redraw becomes a line that starts with a carriage return."""

    def __init__(self) -> None:
        self._rest, self._redrawn = b"", False
        # The last redraw was passed on early, so a newline that follows it is not another line.
        self._ended = False

    def feed(self, data: bytes) -> bytes:
        data = self._rest + data
        if not (self._redrawn or self._ended or b"\r" in data):
            whole, newline, self._rest = data.rpartition(b"\n")
            result = whole + newline
        else:
            *parts, self._rest = _ENDINGS.split(data)
            result = b"".join(map(self._line, parts[::2], parts[1::2]))
        if len(self._rest) > _CHUNK:
            result, self._rest = result + b"\r" * self._redrawn + self._rest, b""
            self._redrawn = False
        return result

    def pause(self) -> bytes:
        """Nothing has come for a moment, so a redraw is complete, unless it stops where a value is due."""
        if not (self._redrawn and self._rest) or self._rest.rstrip().endswith((b":", b"=")):
            return b""
        text, self._rest = self._rest, b""
        return self._line(text, b"\r")

    def end(self) -> bytes:
        text, self._rest = self._rest, b""
        return self._line(text, b"\n") if text else b""

    def _line(self, text: bytes, ending: bytes) -> bytes:
        redrawn, ended, self._redrawn = self._redrawn, self._ended, ending.endswith(b"\r")
        self._ended = self._redrawn and bool(text or ended)
        if not text and (ended or self._redrawn):
            return b""
        return b"\r" * bool(text and (redrawn or self._redrawn)) + text + b"\n"


class Relay:
    def __init__(self, command: list[str], program: dict[str, Any], watcher: Watcher | None) -> None:
        self._report = _report_pattern(program.get("lead"), program["reports"])
        self._watcher, self._forward = watcher, program["forwardSignals"]
        self._child: subprocess.Popen[bytes] | None = None
        self._signals: list[int] = []
        self._wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)
        self._scratch = tempfile.TemporaryDirectory(
            prefix="rlsweep-", dir=os.environ.get(protocol.SCRATCH_VARIABLE)
        )
        pipe = os.environ[protocol.PIPE_VARIABLE] = os.path.join(self._scratch.name, "reports")
        os.mkfifo(pipe)
        # Also for writing, so that it never reads as ended.
        reports = os.open(pipe, os.O_RDWR)
        # One pipe keeps the order of the two streams. A debugger needs the terminal itself.
        output = None if os.isatty(0) and os.isatty(1) else subprocess.PIPE
        child = self._child = subprocess.Popen(
            command, stdout=output, stderr=output and subprocess.STDOUT, preexec_fn=_die_with_parent
        )
        for early in self._signals:
            child.send_signal(early)
        self._streams = {
            source: Lines() for source in ([child.stdout.fileno()] if child.stdout else []) + [reports]
        }
        self._heard = dict.fromkeys(self._streams, 0.0)

    def run(self) -> int:
        assert self._child
        with self._scratch:
            while (code := self._child.poll()) is None:
                if 0 < self._copy(_TICK / 2 if self._watcher else _TICK) < _CHUNK // 4:
                    # Let lines gather, rather than take a turn on the CPU for each.
                    time.sleep(0.002)
            deadline = time.monotonic() + _DRAIN_SECONDS
            # However long the log takes to accept it, all that the program itself wrote is passed on.
            for _ in range(32):
                self._copy(0)
            while time.monotonic() < deadline and self._copy(0):
                pass
        for lines in self._streams.values():
            self._pass_on(lines.end())
        if self._watcher:
            protocol.write(1, self._watcher.at_exit(code))
        return code if code >= 0 else 128 - code

    def _copy(self, timeout: float) -> int:
        """Returns how many bytes there were."""
        size, ready = 0, select.select([self._wake, *self._heard], [], [], timeout)[0]
        if self._wake in ready:
            os.read(self._wake, _CHUNK)
        for source, heard in list(self._heard.items()):
            lines = self._streams[source]
            if source not in ready:
                self._pass_on(lines.pause() if time.monotonic() - heard >= _TICK else b"")
            elif data := os.read(source, _CHUNK):
                self._heard[source], size = time.monotonic(), size + len(data)
                self._pass_on(lines.feed(data))
            else:
                del self._heard[source]
        if self._watcher and self._child and self._child.poll() is None:
            protocol.write(1, self._watcher.poll())
        return size

    def _pass_on(self, data: bytes) -> None:
        if data and self._watcher and self._report.search(data):
            before, after = self._watcher.around_report()
            data = before + data + after
        protocol.write(1, data)

    def _on_signal(self, number: int, _: object) -> None:
        if self._watcher and number == signal.SIGTERM:
            self._watcher.stopping = True
        if self._child is None:
            self._signals.append(number)
        elif self._forward:
            self._child.send_signal(number)


def _report_pattern(lead: str | None, reports: str) -> re.Pattern[bytes]:
    """Matches output that reports the lead metric, and not one whose name only looks like it."""
    name, short = (re.escape(part) for part in (lead or "", (lead or "").rpartition("/")[2]))
    if lead is None:
        pattern = "" if reports == "KeyValue" else protocol.MARKER
    elif reports == "KeyValue":
        pattern = rf"""(?<!\w)(?<!\w[/.-]){name}["']?[ \t]*[=:|]|\| +{short} +\|"""
    else:
        # A program's own report may nest its metrics.
        nested = r'"[^\n]{0,2000}?"'.join(map(re.escape, lead.split("/")[-2:]))
        pattern = rf'"(?:{name}|{nested})" *:' if reports == "JSON" else rf'[{{ ]"{name}": [^\n]*"logger": '
    return re.compile(pattern.encode())


def _die_with_parent() -> None:
    with contextlib.suppress(ImportError, OSError):
        if sys.platform == "linux":
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)
