"""Runs the attempts of a pod that trials share, as pod_protocol.py describes."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable
from typing import Any

from . import pod_keeper, pod_processes, protocol
from .pod_attempt import KILLED, Attempt, write_log
from .pod_launch import Launch, Pod
from .pod_list import AttemptList
from .pod_memory import Memory
from .pod_memory_guard import MemoryGuard
from .pod_protocol import EXIT, START, STOP_ASKED, STOP_POD, event_line
from .pod_shared_folder import SharedFolder

_POLL_SECONDS = 0.02
_REPEAT_SECONDS = 5
# The kubelet kills the whole pod after the same grace period, and the exit events must be out by then.
_GOODBYE_SECONDS = 2
# The most that a kubelet keeps of a termination message.
_EXITS_BYTES = 4096
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Supervisor:
    def __init__(self, pod: Pod) -> None:
        self._pod, self._list, self._memory = pod, AttemptList(pod.list_file), Memory(pod.cgroup)
        self._running: dict[str, Attempt] = {}
        # The exit event of every attempt that has ended, which also keeps it from starting again.
        self._ended: dict[str, bytes] = {}
        self._ending = False
        self._shared_folder = SharedFolder()
        self._guard = MemoryGuard(self._memory)
        self._repeat_at = self._exit_at = 0.0
        # The pod's time is accounted for up to this moment.
        self._counted = pod.began
        self._wake_pipe: list[int] = []
        # The imports that may come before `run` take seconds, and could swallow an exception.
        for number in _ENDING_SIGNALS:
            signal.signal(number, self._exit_at_once)

    def run(self, starter: pod_keeper.Starter, can_fork: Callable[[], bool] = lambda: True) -> int:
        self._listen()
        self._exit_at = time.monotonic() + 2 * self._pod.idle_seconds
        while True:
            now = time.monotonic()
            self._guard.check(self._running.values(), now)
            if self._guard.gave_up:
                self._ending = True
            changed = self._list.refresh()
            if changed or now >= self._repeat_at:
                self._repeat_events(starts=now >= self._repeat_at)
            self._reap()
            self._stop_unwanted(now, changed)
            waiting = self._waiting()
            if waiting and not self._ending and can_fork():
                self._start_some(waiting, starter)
            elif waiting:
                self._exit_at = now + self._pod.idle_seconds
            if not self._running and (self._ending or now >= self._exit_at or self._is_closed()):
                self._say_goodbye()
                return int(self._guard.gave_up)
            self._wait_and_read()

    def _listen(self) -> None:
        pod_processes.adopt_orphans()
        self._wake_pipe = list(os.pipe())
        os.set_blocking(self._wake_pipe[1], False)
        signal.set_wakeup_fd(self._wake_pipe[1], warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _ENDING_SIGNALS:
            signal.signal(number, self._begin_ending)

    def _begin_ending(self, *_: object) -> None:
        self._ending = True

    def _exit_at_once(self, *_: object) -> None:
        self._say_goodbye()
        os._exit(0)

    def _is_closed(self) -> bool:
        return self._list.close and not self._waiting()

    def _waiting(self) -> list[str]:
        return [tag for tag in self._list.entries if tag not in self._running and tag not in self._ended]

    def _wait_and_read(self) -> None:
        now = time.monotonic()
        until, poll, readers = now + _POLL_SECONDS, select.poll(), {}
        poll.register(self._wake_pipe[0], select.POLLIN)
        for attempt in self._running.values():
            attempt.tick(now)
            until = min(until, self._memory.check_at)
            if attempt.output.read_at > now:
                until = min(until, attempt.output.read_at)
            elif attempt.pipe is not None:
                readers[attempt.pipe] = attempt
                poll.register(attempt.pipe, select.POLLIN)
        for ready, _ in poll.poll(max(until - now, 0) * 1000):
            if ready in readers:
                readers[ready].read(time.monotonic())
            else:
                os.read(ready, 4096)

    def _stop_unwanted(self, now: float, changed: bool) -> None:
        entries, grace = self._list.entries, self._pod.grace
        for tag, attempt in self._running.items():
            if tag not in entries or entries[tag].get("stop"):
                attempt.stop(STOP_ASKED, now, grace)
            elif self._ending:
                attempt.stop(STOP_POD, now, max(grace - _GOODBYE_SECONDS, grace / 2))
        for tag in self._waiting() if changed else ():
            if entries[tag].get("stop"):
                self._end_without_running(tag, STOP_ASKED)

    def _start_some(self, waiting: list[str], starter: pod_keeper.Starter) -> None:
        unused = self._count_time()
        before = len(self._running)
        for tag in waiting:
            free = set(range(self._pod.slots)) - {attempt.slot for attempt in self._running.values()}
            if free and (given := self._list.entries[tag].get("launch")) is not None:
                self._start(tag, min(free), given, starter)
        if self._running and not before:
            for attempt in self._running.values():
                attempt.pod_seconds += unused / len(self._running)
            self._counted += unused

    def _start(self, tag: str, slot: int, given: Any, starter: pod_keeper.Starter) -> None:
        try:
            launch = Launch(self._pod, tag, slot, given)
        except Exception as error:
            message = (
                f"the pod cannot read this attempt's settings ({error!r}); check trainer.image's release"
            )
            fields = {"started": (now := time.time()), "time": now, "code": 1, "lines": 0, "podSeconds": 0}
            write_log(event_line(tag, START, {"time": now}))
            self._end(
                tag, fields | pod_keeper.failure_fields(protocol.Failure(protocol.SETUP_FAILED, message))
            )
            return
        # An earlier attempt of the same trial may still be using its folder.
        if any(other.launch.trial_dir == launch.trial_dir for other in self._running.values()):
            return
        ours = [*self._wake_pipe, *(each for other in self._running.values() for each in other.descriptors)]
        attempt = self._running[tag] = Attempt(tag, slot, launch, self._memory.kernel_kills())
        write_log(event_line(tag, START, {"time": attempt.started}))
        try:
            attempt.start(starter, ours)
        except OSError as error:
            attempt.failure = pod_keeper.cannot_fork(error)

    def _reap(self) -> None:
        by_keeper = {attempt.keeper: attempt for attempt in self._running.values() if attempt.keeper}
        with contextlib.suppress(ChildProcessError):
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if attempt := by_keeper.pop(exited[0], None):
                    attempt.on_keeper_exit(exited[1])
        for attempt in list(self._running.values()):
            if attempt.abandoned and not self._kill_strays():
                attempt.clean_up()
            if attempt.keeper is None and not attempt.abandoned:
                self._finish(attempt)

    def _kill_strays(self) -> bool:
        """The processes of a keeper that was killed have become ours. Returns whether there are any."""
        keepers = {attempt.keeper for attempt in self._running.values()}
        children = pod_processes.children_by_parent()
        strays = [pid for pid in children.get(os.getpid(), ()) if pid not in keepers]
        for pid in strays:
            pod_processes.send([pid, *pod_processes.descendants(pid, children)], signal.SIGKILL)
        return bool(strays)

    def _finish(self, attempt: Attempt) -> None:
        self._count_time()
        del self._running[attempt.tag]
        fields = attempt.finish(self._shared_folder.warning(attempt.launch))
        by_others = fields["code"] == KILLED and not attempt.killed
        if by_others and self._memory.claim_kernel_kill(attempt.kernel_kills):
            fields |= pod_keeper.failure_fields(self._memory.failure())
        self._end(attempt.tag, fields)
        self._exit_at = time.monotonic() + self._pod.idle_seconds

    def _end_without_running(self, tag: str, why: str) -> None:
        self._end(tag, {"time": time.time(), "lines": 0, "stopped": why, "podSeconds": 0})

    def _end(self, tag: str, fields: dict[str, Any]) -> None:
        self._ended[tag] = event_line(tag, EXIT, fields)
        write_log(self._ended[tag])

    def _count_time(self) -> float:
        """Split the time since the last call among the running attempts. Returns it if there are none."""
        passed = time.monotonic() - self._counted
        if not self._running:
            return passed
        for attempt in self._running.values():
            attempt.pod_seconds += passed / len(self._running)
        self._counted += passed
        return 0

    def _repeat_events(self, starts: bool) -> None:
        if starts:
            self._repeat_at = time.monotonic() + _REPEAT_SECONDS
        for tag, entry in self._list.entries.items():
            if tag in self._ended:
                write_log(self._ended[tag])
            elif starts and tag in self._running and "launch" in entry:
                write_log(event_line(tag, START, {"time": self._running[tag].started}))

    def _say_goodbye(self) -> None:
        self._list.refresh()
        self._repeat_events(starts=False)
        for tag in self._waiting():
            self._end_without_running(tag, STOP_ASKED if self._list.entries[tag].get("stop") else STOP_POD)
        if self._pod.exits_file:
            lines, room = [], _EXITS_BYTES
            for line in (self._ended[tag] for tag in self._list.entries):
                if len(line) <= room:
                    lines.append(line)
                    room -= len(line)
            with contextlib.suppress(OSError), open(self._pod.exits_file, "wb") as file:
                file.writelines(lines)
