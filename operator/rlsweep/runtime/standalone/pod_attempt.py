"""One running attempt, as the supervisor of a shared pod sees it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
import traceback
from collections.abc import Callable
from typing import Any

from . import pod_keeper, pod_processes, protocol
from .pod_launch import Launch
from .pod_output import Output

KILLED = 128 + signal.SIGKILL
_KILL_AGAIN_SECONDS = 0.2


def write_log(data: bytes) -> None:
    protocol.write(1, data)


class Attempt:
    def __init__(self, tag: str, slot: int, launch: Launch, kernel_kills: int) -> None:
        self.tag, self.slot, self.launch, self.kernel_kills = tag, slot, launch, kernel_kills
        self.started, self.pod_seconds = time.time(), 0.0
        self.output = Output(tag, launch.any_line_may_report, write_log, time.monotonic())
        # None once it has exited.
        self.keeper: int | None = None
        # The read ends of its pipes. The first is None once the output has ended.
        self.pipe: int | None = None
        self._results: int | None = None
        self._told: dict[str, Any] = {}
        # Its keeper was killed, so its processes and folders are still there.
        self.abandoned = False
        self.stopped: str | None = None
        self.killed = False
        self.failure: protocol.Failure | None = None
        self._kill_at = float("inf")

    @property
    def descriptors(self) -> list[int]:
        return [each for each in (self.pipe, self._results) if each is not None]

    def start(self, starter: pod_keeper.Starter, not_inherited: list[int]) -> None:
        self.pipe, output = os.pipe()
        try:
            os.set_blocking(self.pipe, False)
            self._fork(lambda results: pod_keeper.keep(self.launch, starter, output, results), not_inherited)
        finally:
            os.close(output)

    def clean_up(self) -> None:
        """Have a new process do what the keeper could not."""
        self.abandoned = False
        with contextlib.suppress(OSError):
            self._fork(lambda results: pod_keeper.clean_up(self.launch, results), [])

    def stop(self, why: str, now: float, grace: float) -> None:
        if self.stopped is None and self.keeper:
            self.stopped, self._kill_at = why, min(self._kill_at, now + grace)
            pod_processes.send([self.keeper], signal.SIGTERM)
            self.output.hurry(now)

    def kill(self, now: float) -> None:
        self.killed, self._kill_at = True, now + _KILL_AGAIN_SECONDS
        if self.keeper:
            pod_processes.send(pod_processes.descendants(self.keeper), signal.SIGKILL)

    def tick(self, now: float) -> None:
        self.output.tick(now)
        if now >= self._kill_at:
            self.kill(now)

    def read(self, now: float) -> None:
        if self.pipe is not None and not self.output.read(self.pipe, now):
            os.close(self.pipe)
            self.pipe = None

    def on_keeper_exit(self, status: int) -> None:
        was_first = "code" not in self._told
        self.keeper, self.abandoned = None, was_first and status != 0
        assert self._results is not None
        with open(self._results, "rb", buffering=0) as results:
            for line in (results.readall() or b"").splitlines():
                with contextlib.suppress(ValueError):
                    self._told.update(json.loads(line))
        self._results = None
        self._told.setdefault("code", KILLED)

    def finish(self, note: bytes) -> dict[str, Any]:
        """Pass on the last of its output, after our `note`. Returns the fields of its exit event."""
        self.output.finish(self.pipe, note)
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.pipe = self._results = None
        told = self._told
        fields = {"started": self.started, "time": told.get("time", time.time()), "code": told.get("code", 1)}
        fields |= {"lines": self.output.lines, "podSeconds": round(self.pod_seconds, 3)}
        fields |= {name: told[name] for name in ("failure", "summary") if told.get(name)}
        # A program that had ended by itself was not stopped.
        if self.stopped and told.get("signalled", True):
            fields["stopped"] = self.stopped
        if self.failure and fields["code"]:
            fields |= pod_keeper.failure_fields(self.failure)
        return fields

    def _fork(self, work: Callable[[int], None], not_inherited: list[int]) -> None:
        self._results, results = os.pipe()
        os.set_blocking(self._results, False)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, pod_keeper.SIGNALS)
        try:
            self.keeper = os.fork()
            if self.keeper == 0:
                self._be_keeper(lambda: work(results), not_inherited)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(results)

    def _be_keeper(self, work: Callable[[], None], not_inherited: list[int]) -> None:
        code = 1
        try:
            for descriptor in (*self.descriptors, *not_inherited):
                os.close(descriptor)
            work()
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
