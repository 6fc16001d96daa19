"""Does for one local attempt what a kubelet does for a container.

It starts the program, stops it on request or when `rlsweep run` dies, kills any processes that the program
left behind, and records how it exited. It imports only the standard library, so that it starts quickly.

Usage: supervisor.py CONTROL_FD EXIT_FILE COMMAND...
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import sys
import time
from collections.abc import Callable

STOP, KILL = b"S", b"K"
# The first words of the log when the program could not be started at all.
CANNOT_START = "cannot start"
# Seconds from SIGTERM to SIGKILL, for each message on the control socket. b"" means that the runner died.
_GRACE = {STOP: 30.0, KILL: 0.0, b"": 5.0}
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def supervise(control: int, exit_file: str, program: Callable[[], int]) -> None:
    """Run `program` in a child process, and return once it and all its descendants have exited."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    child = os.fork()
    if child == 0:
        os.close(control)
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os._exit(program())
    with contextlib.suppress(OSError):
        os.setpgid(child, child)
    code, stopped = _wait(child, control)
    ended = time.time()
    _signal_group(child, signal.SIGKILL)
    _kill_orphans()
    with open(exit_file + ".draft", "w") as file:
        json.dump({"code": code if code >= 0 else 128 - code, "stopped": stopped, "time": ended}, file)
    os.replace(exit_file + ".draft", exit_file)
    os.close(control)


def _wait(child: int, control: int) -> tuple[int, bool]:
    signals, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    watched, kill_at = [signals, control], None
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status), kill_at is not None
        if pid:
            continue
        if kill_at is not None and time.monotonic() >= kill_at:
            _signal_group(child, signal.SIGKILL)
        ready = select.select(watched, [], [], None if kill_at is None else 0.1)[0]
        order = STOP if signals in ready and signal.SIGTERM in os.read(signals, 256) else None
        if control in ready:
            order = b""
            with contextlib.suppress(ConnectionError):
                order = os.read(control, 1)
            if not order:
                watched.remove(control)
        if order is not None:
            if kill_at is None:
                _signal_group(child, signal.SIGTERM)
            kill_at = min(kill_at or float("inf"), time.monotonic() + _GRACE[order])


def _kill_orphans() -> None:
    """Kill the processes that left the process group. On Linux they have become our children."""
    with contextlib.suppress(OSError):
        while True:
            with open(f"/proc/self/task/{os.getpid()}/children") as file:
                for pid in file.read().split():
                    os.kill(int(pid), signal.SIGKILL)
            os.wait()


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, number)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _execute(command: list[str]) -> int:
    os.closerange(3, 4096)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        os.write(2, f"{CANNOT_START} {command[0]!r}: {why}; check trainer.command\n".encode())
        return 127


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2], lambda: _execute(sys.argv[3:]))
