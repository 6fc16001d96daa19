"""Puts our launcher in front of a command, in an image that may have any Python, or none."""

import json
import re

from rlsweep.api.pod_parts import amounts_in, as_map, sets_path
from rlsweep.cluster.kube.resources import Object
from rlsweep.cluster.workloads.pod_template import literal
from rlsweep.cluster.workloads.volumes import RUNTIME_DIR
from rlsweep.runtime.setup import Program
from rlsweep.runtime.standalone.protocol import PROGRAM_VARIABLE, SCRATCH_VARIABLE

LAUNCHER_DIR = f"{RUNTIME_DIR}/launcher"
_REFUSAL = (
    "error: trainer.pip, workingDir, resumeArgs and checkpoints.files need Python 3.9 or later in the image"
)
_SHARED_REFUSAL = "error: trialsPerPod needs Python 3.9 or later in the image"
# Below this, the launcher's own memory could be what ends a trial.
_LEAST_MEMORY = 64 * 1024**2

# Any version of Python can run this. The container's env cannot add to the image's PYTHONPATH, but this can.
_PYTHON = f"""\
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import os
start = "{LAUNCHER_DIR}/start.py"
if sys.version_info >= (3, 9) and os.path.exists(start):
    exec(open(start).read(), dict(__name__="__main__", __file__=start))
"""
_PYTHON_OTHERWISE = f"""\
os.environ["PYTHONPATH"] = ("{LAUNCHER_DIR}/path:" + os.environ.get("PYTHONPATH", "")).rstrip(":")
os.execvp(sys.argv[1], sys.argv[1:])
"""
_SHELL = 'for p in python3 python; do if command -v $p >/dev/null; then exec $p -S -c "$0" "$@"; fi; done; '
_SHELL_OTHERWISE = f'export PYTHONPATH="{LAUNCHER_DIR}/path${{PYTHONPATH:+:$PYTHONPATH}}"; exec "$@"'


def add_launcher(container: Object, program: Program, has_python: bool) -> dict[str, str]:
    """Change the container's command, if that is safe or needed. Returns the variables to add."""
    command = container.get("command")
    if not isinstance(command, list) or not command:
        return {}
    strict = program.needs_launcher
    needed = strict or program.reports in ("TensorBoard", "WandB")
    if (
        not needed
        and amounts_in(as_map(container.get("resources"))).get("memory", _LEAST_MEMORY) < _LEAST_MEMORY
    ):
        return {}
    if not (start := _starter(container, has_python, needed, _REFUSAL if strict else None)):
        return {}
    container["command"] = [*start, *command]
    return {PROGRAM_VARIABLE: json.dumps(program.to_dict()), SCRATCH_VARIABLE: RUNTIME_DIR}


def add_supervisor(container: Object, has_python: bool, keep_command: bool) -> None:
    """For a shared pod. Unless its command is kept, each attempt brings its own."""
    kept = container.get("command") if keep_command else None
    start = _starter(container, has_python, True, _SHARED_REFUSAL)
    container["command"] = [*start, *(kept if isinstance(kept, list) else [])]


def _starter(container: Object, has_python: bool, needed: bool, refusal: str | None) -> list[str]:
    """The arguments that run start.py. With a `refusal`, they fail with it if they cannot."""
    command = container.get("command")
    first = str(command[0]) if isinstance(command, list) and command else ""
    python = literal(_PYTHON + (f"sys.exit({refusal!r})\n" if refusal else _PYTHON_OTHERWISE))
    shell = literal(_SHELL + (f"echo '{refusal}' >&2; exit 127" if refusal else _SHELL_OTHERWISE))
    if re.fullmatch(r"(.*/)?python[\d.]*", first):
        return [first, "-S", "-c", python]
    if re.fullmatch(r"(.*/)?(ba)?sh", first):
        return [first, "-c", shell, python]
    if has_python and not sets_path(container):
        return ["python", "-S", "-c", python]
    return ["/bin/sh", "-c", shell, python] if needed or first.endswith(".sh") else []


def launcher_length(command: list[str]) -> int:
    """How many of a container's arguments are the launcher's."""
    return 4 if command[3:] and str(command[3]).startswith(literal(_PYTHON)) else 0
