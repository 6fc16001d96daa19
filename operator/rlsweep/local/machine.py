"""This machine's CPUs and GPUs, and the command and environment for a trial's process."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rlsweep.api.sweep import Sweep
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.runtime.contract import Launch, Site, launch_for
from rlsweep.runtime.setup import SETUP_VARIABLE
from rlsweep.runtime.standalone import start
from rlsweep.runtime.standalone.protocol import PROGRAM_VARIABLE


@dataclass(frozen=True)
class Machine:
    cpus: int
    # As CUDA_VISIBLE_DEVICES names them.
    gpus: tuple[str, ...]

    @classmethod
    def this(cls) -> "Machine":
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return cls(cpus, _gpus())

    def launch(self, sweep: Sweep, trial: Trial, trial_dir: Path, summary_file: Path) -> Launch:
        share = max(1, self.cpus // sweep.spec.parallelism)
        launch = launch_for(sweep, trial, Site(str(trial_dir), sys.executable, str(summary_file), share))
        if launch.program:
            launch.program.forward_signals = False
            launch.env[PROGRAM_VARIABLE] = json.dumps(launch.program.to_dict())
            launch.command[:0] = [sys.executable, "-S", start.__file__]
        return launch

    def environment(self, launch: Launch, gpus: list[str]) -> dict[str, str]:
        """The whole environment of a process that was given `gpus`."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("RLSWEEP_")}
        env |= launch.env | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        # So that `python` is found even if our virtual environment was not activated.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(sys.executable)])
        if training := launch.setup.training:
            training.resources[GPU] = len(gpus)
            if "cpu" in training.resources:
                training.resources["cpu"] = min(training.resources["cpu"], self.cpus)
            env[SETUP_VARIABLE] = launch.setup_json
        return env


def _gpus() -> tuple[str, ...]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return tuple(gpu.strip() for gpu in visible.split(",") if gpu.strip() not in ("", "-1", "NoDevFiles"))
    if shutil.which("nvidia-smi") is None:
        return ()
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return tuple(
            subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout.split()
        )
    except (OSError, subprocess.SubprocessError):
        return ()
