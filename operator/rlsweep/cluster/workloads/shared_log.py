"""Follows a shared pod's log on one connection, and sorts its lines by attempt."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from datetime import datetime

from pydantic import AwareDatetime, ValidationError

from rlsweep.api import limits
from rlsweep.api.base import FROM_ANY_RELEASE, Cause, Model
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.log_follower import CUT_SHORT, LogFollower
from rlsweep.cluster.kube.log_stream import ROTATED, Cursor
from rlsweep.metrics.lines import printable
from rlsweep.runtime.standalone import pod_protocol

_LINES_AT_ONCE = 200


class Started(Model):
    time: AwareDatetime


class Exited(Started):
    started: AwareDatetime | None = None
    code: int | None = None
    lines: int = 0
    stopped: str | None = None
    failure: Cause | None = None
    summary: str | None = None
    pod_seconds: float | None = None


class AttemptLog:
    """One attempt's part of the log. The count of its cursor is the number of the attempt's line."""

    # A gap in the numbers shows every loss, so there is nothing to infer from an outage.
    was_unreadable = False

    def __init__(self, pod: "PodLog", cursor: Cursor) -> None:
        self._pod, self.cursor = pod, cursor
        # Of the last line received. `cursor` is that of the last one handed on.
        self.received = Cursor(cursor.stamp, cursor.count)
        self.start_time: datetime | None = None
        self.exit: Exited | None = None
        self._lines: deque[tuple[Cursor, bytes]] = deque()
        self.changed = asyncio.Event()
        self.callbacks: tuple[Callable[[bytes], None], Callable[[str], None]] | None = None

    @property
    def finishing(self) -> bool:
        return self.exit is not None or self._pod.follower.finishing

    @property
    def error(self) -> str | None:
        return self._pod.follower.error

    def finish(self) -> None:
        """It ends by itself, with the attempt's exit or with the pod's log."""

    def add(self, place: Cursor, text: bytes) -> None:
        if place.count > self.received.count:
            self.received = place
            self._lines.append((place, text))
            self.changed.set()

    async def run(self) -> None:
        assert self.callbacks
        on_line, on_loss = self.callbacks
        while self._lines or not (self.exit or self._pod.done):
            if not self._lines:
                self.changed.clear()
                await self.changed.wait()
            for _ in range(min(len(self._lines), _LINES_AT_ONCE)):
                place, text = self._lines.popleft()
                if place.count > self.cursor.count + 1:
                    on_loss(ROTATED)
                self.cursor = place
                on_line(text)
            if self._lines:
                await asyncio.sleep(0)
        if self.exit and self.exit.lines > self.cursor.count:
            on_loss(ROTATED)
        elif self.exit is None and self._pod.cut_short:
            on_loss(CUT_SHORT)


class PodLog:
    """`wake` is called when an attempt starts or exits, and when the log ends."""

    def __init__(self, kube: Kube, namespace: str, pod: str, wake: Callable[[], None]) -> None:
        self._kube, self._namespace, self._pod, self._wake = kube, namespace, pod, wake
        self.attempts: dict[str, AttemptLog] = {}
        # The tags of attempts that are known to have exited, whether or not they are watched.
        self.exited: set[str] = set()
        # The supervisor's own last lines.
        self.tail: deque[str] = deque(maxlen=limits.LOG_TAIL_LINES)
        self._termination_message: str | None = None
        self._task: asyncio.Task[None] | None = None
        self.follower: LogFollower
        self.done: bool
        self._read_from(b"")

    def watch(self, tag: str, cursor: Cursor, again: bool = False) -> AttemptLog:
        """Collect the attempt's lines after `cursor`, going back in the log if it has to."""
        if again or tag not in self.attempts:
            first = not self.attempts and not self.follower.cursor.stamp
            self.attempts[tag] = AttemptLog(self, cursor)
            if first or cursor.stamp <= self.follower.cursor.stamp:
                self._read_from(min(each.received.stamp for each in self.attempts.values()))
        return self.attempts[tag]

    def expect(self, tag: str) -> Cursor:
        """Watch an attempt that has not been sent to the pod yet. Returns where its lines begin."""
        self.attempts[tag] = AttemptLog(self, Cursor(self.follower.cursor.stamp))
        return self.attempts[tag].cursor

    def finish(self, termination_message: str, at_once: bool) -> None:
        """The pod has ended. Its message repeats the last exits, in case the log cannot be read."""
        self._termination_message = termination_message
        self.follower.finish()
        if at_once and not self.done:
            self.close()
            self.cut_short = True
            self._end()

    def raise_crash(self) -> None:
        """Raise any error that has ended the follower, and start another where it left off."""
        if crash := self._crash:
            self._read_from(min((each.received.stamp for each in self.attempts.values()), default=b""))
            raise crash

    def close(self) -> None:
        if self._task:
            self._task.remove_done_callback(self._ended)
            self._task.cancel()

    def _read_from(self, stamp: bytes) -> None:
        self.close()
        # Whether the log may hold lines of an attempt, which shows that its supervisor did work.
        self.was_used = bool(stamp)
        self.done = self.cut_short = False
        self._crash: BaseException | None = None
        # The first line with that timestamp has been read. Of the others, the numbers tell.
        cursor = Cursor(stamp, 1 if stamp else 0)
        self.follower = LogFollower(self._kube, self._namespace, self._pod, cursor, self._sort, self._lost)
        if self._termination_message is not None:
            self.follower.finish()
        self._task = asyncio.create_task(self.follower.run())
        self._task.add_done_callback(self._ended)

    def _sort(self, line: bytes) -> None:
        if (parts := pod_protocol.split_line(line)) is None:
            self.tail.append(printable(line[-limits.LOG_TAIL_LINE_LENGTH :].decode(errors="replace")))
            return
        tag, kind, rest = parts
        self.was_used, attempt = True, self.attempts.get(tag)
        if isinstance(kind, int):
            if attempt:
                attempt.add(Cursor(self.follower.cursor.stamp, kind), rest)
                self._note_start(attempt, self.follower.cursor.time if not attempt.start_time else None)
            return
        with contextlib.suppress(ValidationError):
            if kind == pod_protocol.START:
                self._note_start(attempt, Started.model_validate_json(rest, context=FROM_ANY_RELEASE).time)
            else:
                self._note_exit(tag, attempt, Exited.model_validate_json(rest, context=FROM_ANY_RELEASE))

    def _note_start(self, attempt: AttemptLog | None, time: datetime | None) -> None:
        if attempt and time and attempt.start_time is None:
            attempt.start_time = time
            self._wake()

    def _note_exit(self, tag: str, attempt: AttemptLog | None, exit: Exited) -> None:
        news = tag not in self.exited
        self.exited.add(tag)
        if attempt and attempt.exit is None:
            attempt.exit, attempt.start_time = exit, attempt.start_time or exit.started
            attempt.changed.set()
            # A reader asks for a pass itself, once it has taken the last line.
            news = attempt.callbacks is None
        if news:
            self._wake()

    def _lost(self, why: str) -> None:
        self.cut_short = True

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if task is not self._task or task.cancelled():
            return
        if crash := task.exception():
            self._crash = crash
            self._wake()
        else:
            self._end()

    def _end(self) -> None:
        self.done = True
        for line in (self._termination_message or "").encode().splitlines():
            if (parts := pod_protocol.split_line(line)) and parts[1] == pod_protocol.EXIT:
                self._sort(line)
        for attempt in self.attempts.values():
            attempt.changed.set()
        self._wake()
