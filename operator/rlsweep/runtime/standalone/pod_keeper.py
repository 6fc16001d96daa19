"""The process that stands between a shared pod's supervisor and one attempt, as a container would.

It adopts whatever the attempt leaves behind, and kills it. It also does the attempt's slow work on files, so
that the supervisor never waits for a disk. It tells the supervisor what happened in lines of JSON.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import pod_processes, pod_protocol, protocol
from .pod_launch import Launch
from .trial_folder import storage_failure

# The supervisor blocks these while it forks, so that none is lost.
SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD, signal.SIGHUP}
_SUMMARY_BYTES = 4096
# Enough for the kernel to choose an attempt before the supervisor, yet it keeps the pod's rank on its node.
_OOM_SCORE_RAISE = 200

# Prepares an attempt in its own process, and returns the function that runs it and gives its exit code.
Starter = Callable[[Launch], Callable[[], int]]


def keep(launch: Launch, starter: Starter, output: int, results: int) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    pod_processes.adopt_orphans()
    pod_processes.signal_when_parent_dies(signal.SIGHUP)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for source, target in ((nothing, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(nothing)
    os.close(output)
    try:
        child = os.fork()
    except OSError as error:
        _tell(results, code=1, **failure_fields(cannot_fork(error)))
        return
    if child == 0:
        code = 1
        try:
            code = _run(launch, starter, results)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
    code, signalled = _wait(child)
    _tell(results, code=code, time=time.time(), signalled=signalled)
    _kill_the_rest(child)
    clean_up(launch, results)


def clean_up(launch: Launch, results: int) -> None:
    with contextlib.suppress(OSError), open(f"{launch.folder}/{pod_protocol.SUMMARY_FILE}", "rb") as file:
        _tell(results, summary=file.read(_SUMMARY_BYTES).decode(errors="replace"))
    for folder in launch.folders_to_remove:
        _remove(folder)


def cannot_fork(error: OSError) -> protocol.Failure:
    message = f"cannot start a process in the shared pod: {error}; lower trialsPerPod"
    return protocol.Failure(protocol.CANNOT_LAUNCH, message)


def failure_fields(failure: protocol.Failure) -> dict[str, Any]:
    return {"failure": {"reason": failure.reason, "message": str(failure)[:1500]}}


def _run(launch: Launch, starter: Starter, results: int) -> int:
    os.setsid()
    pod_processes.signal_when_parent_dies(signal.SIGKILL)
    for number in SIGNALS:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with contextlib.suppress(OSError, ValueError):
        score = Path("/proc/self/oom_score_adj")
        score.write_text(str(min(int(score.read_text()) + _OOM_SCORE_RAISE, 1000)))
    try:
        _enter(launch)
        program = starter(launch)
    except Exception as error:
        failure = error if isinstance(error, protocol.Failure) else storage_failure(error)
        failure = failure or protocol.Failure(protocol.SETUP_FAILED, f"cannot prepare the trial: {error}")
        protocol.say(str(failure))
        _tell(results, **failure_fields(failure))
        return 127 if failure.reason == protocol.CANNOT_LAUNCH else 1
    os.close(results)
    return program()


def _enter(launch: Launch) -> None:
    os.environ.clear()
    os.environ.update(launch.env)
    os.makedirs(launch.folder)
    os.mkdir(launch.temp_dir, 0o700)
    # The supervisor's imports may have looked it up already.
    tempfile.tempdir = None
    if launch.work_dir:
        os.mkdir(launch.work_dir)
        os.chdir(launch.work_dir)
        os.environ["PWD"] = launch.work_dir


def _wait(child: int) -> tuple[int, bool]:
    """The child's exit code as a shell would give it, and whether it was sent SIGTERM."""
    signalled = False
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code, signalled
        if pid:
            continue
        number = signal.sigwait(SIGNALS)
        if number == signal.SIGTERM:
            signalled = True
            os.kill(child, signal.SIGTERM)
        elif number == signal.SIGHUP:
            os.kill(child, signal.SIGKILL)


def _kill_the_rest(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                pod_processes.send(pod_processes.descendants(os.getpid()), signal.SIGKILL)
                signal.sigtimedwait({signal.SIGCHLD}, 0.1)


def _remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        # The program has left a read-only folder.
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o700)
            for parent, names, _ in os.walk(folder):
                for path in (os.path.join(parent, name) for name in names):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _tell(results: int, **content: Any) -> None:
    with contextlib.suppress(OSError):
        protocol.write(results, json.dumps(content).encode() + b"\n")
