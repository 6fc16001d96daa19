"""Runs a Sweep on this machine, until it finishes or a signal interrupts it."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.local.run_folder import RunFolder
from rlsweep.local.runner import Observer, Runner, check_runnable


def run_here(
    sweep: Sweep,
    directory: Path,
    code: Path,
    observe: Observer,
    say: Callable[[str], None],
    require_gpu: bool = False,
) -> FolderBackend:
    folder = RunFolder(directory, sweep.metadata.name)
    check_runnable(sweep, folder)
    runner = Runner(sweep, folder, code.resolve(), observe, say, require_gpu)
    try:
        with _interruptible(runner):
            result = runner.run()
    except OSError as error:
        raise BadInput(f"{folder.path}: {error}; fix that, then run again to resume") from None
    if runner.interrupts and not result.status.ending:
        raise KeyboardInterrupt
    return FolderBackend(sweep.metadata.name, directory)


@contextlib.contextmanager
def _interruptible(runner: Runner) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup, closing the terminal must not stop the run.
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {number: signal.signal(number, lambda *_: runner.interrupt()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
