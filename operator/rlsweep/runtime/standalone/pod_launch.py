"""The settings of a shared pod, and the variables, arguments and folders that they give each attempt."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from typing import Any

from . import pod_protocol, protocol, shares
from .pod_memory import CGROUP_ROOT

_REFERENCE = re.compile(r"\$\((RLSWEEP_\w+)\)")
# Ray and others make Unix sockets in TMPDIR, and their paths are limited to 107 bytes.
_TEMP_NAME_BYTES = 3


class Pod:
    """Make it before anything changes the environment, so that it knows what the pod itself has set."""

    def __init__(self, arguments: list[str]) -> None:
        self.began = time.monotonic()
        given = json.loads(os.environ.pop(pod_protocol.POD_VARIABLE))
        if given.get("version") != pod_protocol.VERSION:
            sys.exit(
                f"rlsweep: the operator runs shared pods of version {given.get('version')}, but this image "
                f"knows only version {pod_protocol.VERSION}; set trainer.image to an image of the "
                "operator's release, or remove trialsPerPod"
            )
        self.slots: int = given["slots"]
        self.list_file: str = given["list"]
        self.scratch: str = given["scratch"]
        self.cpus: float | None = given.get("cpus")
        self.code: str | None = given.get("code")
        self.own_work_dir = bool(given.get("ownWorkDir"))
        self.preload: str | None = given.get("preload")
        self.grace: float = given.get("grace", 30)
        self.idle_seconds: float = given.get("idleSeconds", 15)
        self.cgroup: str = given.get("cgroup", CGROUP_ROOT)
        self.exits_file: str | None = given.get("exits")
        self.arguments = arguments
        self.inherited = dict(os.environ)
        gpus = shares.visible_gpus(int(given.get("gpus") or 0))
        self.shares = [
            shares.share_variables(slot, self.slots, self.cpus, gpus) for slot in range(self.slots)
        ]
        # Variables that the modules imported ahead have set, and would have set in each attempt.
        self.from_imports: dict[str, str] = {}


class Launch:
    """What one attempt runs with. An entry that is not as the protocol describes it raises an error."""

    def __init__(self, pod: Pod, tag: str, slot: int, given: dict[str, Any]) -> None:
        own = {**given["env"], **pod.inherited}

        def expand(text: str) -> str:
            # The kubelet has left these as they were, since the pod does not have an attempt's variables.
            return _REFERENCE.sub(lambda found: own.get(found[1], found[0]), text)

        inherited = {name: expand(value) for name, value in {**pod.inherited, **pod.from_imports}.items()}
        self.env = {**given["env"], **inherited, **pod.shares[slot]}
        self.trial_dir: str = self.env[protocol.TRIAL_DIR_VARIABLE]
        self.command: list[str] = [*given.get("command", ()), *map(expand, pod.arguments)]
        self.trial_folder: dict[str, Any] | None = given.get("folder")
        self.folder = pod_protocol.attempt_folder(pod.scratch, tag)
        self.work_dir = f"{self.folder}/work" if pod.own_work_dir else None
        self.temp_dir = self.env["TMPDIR"] = _unused_name(_temp_root(inherited, pod.scratch))
        self.env[protocol.SCRATCH_VARIABLE] = self.folder
        self.folders_to_remove = [self.folder, self.temp_dir, *[self.trial_dir] * bool(given.get("scratch"))]
        program = json.loads(self.env.get(protocol.PROGRAM_VARIABLE, "{}"))
        self.any_line_may_report = program.get("reports") == "KeyValue"
        self.requirements: list[str] | None = program.get("pip")
        self.shares_work_dir = bool(program) and not (self.work_dir or program.get("inTrialDir"))


def _temp_root(env: dict[str, str], scratch: str) -> str:
    usable = (path for path in (env.get("TMPDIR"), "/tmp") if path and os.access(path, os.W_OK | os.X_OK))
    return os.path.abspath(next(usable, scratch))


def _unused_name(root: str) -> str:
    while os.path.lexists(path := os.path.join(root, os.urandom(_TEMP_NAME_BYTES).hex())):
        pass
    return path
