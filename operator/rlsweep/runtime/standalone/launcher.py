"""Starts a command. It becomes the program, unless it has to stay beside it to relay its output."""

from __future__ import annotations

import json
import os
import signal
import sys

from . import protocol
from .protocol import Failure
from .shares import GPU_SHARE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


_HERE = os.path.dirname(os.path.abspath(__file__))


def main(command: list[str]) -> int:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        return _launch(command, json.loads(os.environ[protocol.PROGRAM_VARIABLE]))
    except Failure as failure:
        protocol.write(1, protocol.note("failure", failure.reason, str(failure)))
        return 127 if failure.reason == protocol.CANNOT_LAUNCH else 1


def _launch(command: list[str], program: dict[str, Any]) -> int:
    folder = os.environ[protocol.TRIAL_DIR_VARIABLE]
    if requirements := program.get("pip"):
        from . import pip_install

        pip_install.activate(pip_install.install(python_of(command), requirements, os.path.dirname(folder)))
    hooks = os.path.join(_HERE, "path")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [hooks, os.environ.get("PYTHONPATH")]))
    needs_hooks = requirements or program["reports"] in ("TensorBoard", "WandB")
    if (needs_hooks or GPU_SHARE_VARIABLE in os.environ) and not _is_python(command[0]):
        _add_shims()
    if not program.get("inTrialDir"):
        return _run(command, program, folder)
    from .code_copy import copy_of_code

    with copy_of_code(os.getcwd(), folder):
        os.chdir(folder)
        os.environ["PWD"] = folder
        return _run(command, program, folder)


def _run(command: list[str], program: dict[str, Any], folder: str) -> int:
    watcher = None
    if pattern := program.get("checkpointFiles"):
        from .checkpoint_files import Watcher

        watcher = Watcher(folder, pattern, program.get("keptCopies"))
        if wanted := os.environ.get(protocol.CHECKPOINT_VARIABLE):
            os.environ[protocol.CHECKPOINT_VARIABLE] = watcher.to_resume_from(wanted)
        if not protocol.is_first_pod():
            watcher = None
        elif wanted:
            watcher.before_start(os.environ[protocol.CHECKPOINT_VARIABLE])
    if checkpoint := os.environ.get(protocol.CHECKPOINT_VARIABLE):
        command = [*command, *(checkpoint.join(parts) for parts in program.get("resumeArgs", ()))]
    try:
        if program["reports"] == "JSON" and not watcher and not program.get("inTrialDir"):
            os.execvp(command[0], command)
        from .relay import Relay

        relay = Relay(command, program, watcher)
    except OSError as error:
        message = f"{protocol.CANNOT_START} {command[0]!r}: {error.strerror}; check trainer.command"
        protocol.write(2, f"{message}\n".encode(errors="replace"))
        raise Failure(protocol.CANNOT_LAUNCH, message) from None
    return relay.run()


def _is_python(program: str) -> bool:
    return os.path.basename(program).startswith("python")


def _add_shims() -> None:
    """Shell scripts often set PYTHONPATH, so have the Python that they start put our part of it back."""
    import shutil

    shims = [os.path.join(_HERE, "shims", name) for name in ("python", "python3") if shutil.which(name)]
    os.environ["PATH"] = os.pathsep.join([*shims, os.environ.get("PATH", os.defpath)])


def python_of(command: list[str]) -> str:
    """The Python that the program will use, as far as that can be told."""
    import shutil

    first = [command[0]] if _is_python(command[0]) else []
    if found := shutil.which(command[0]):
        # A script such as torchrun lies beside its own Python.
        with open(found if os.access(found, os.R_OK) else os.devnull, "rb") as file:
            start = file.readline(256)
        if start.startswith(b"#!/") and b"python" in os.path.basename(start.split()[0]):
            first.append(os.fsdecode(start.split()[0][2:]))
    return next(filter(None, map(shutil.which, [*first, "python", "python3"])), sys.executable)
