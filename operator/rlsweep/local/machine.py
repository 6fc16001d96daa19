"""This machine's CPUs and GPUs, and the command and environment for a trial's process."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rlsweep.api.quantities import parse_quantity
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.local import one_node
from rlsweep.local.allocator import Place
from rlsweep.runtime.contract import CannotLaunch, Launch, Site, divide, launch_for
from rlsweep.runtime.setup import SETUP_VARIABLE
from rlsweep.runtime.standalone import shares, start
from rlsweep.runtime.standalone.protocol import PROGRAM_VARIABLE


class NoGpu(CannotLaunch):
    """The trial must have a GPU, and this machine has none."""


@dataclass(frozen=True)
class Machine:
    cpus: int
    # As CUDA_VISIBLE_DEVICES names them.
    gpus: tuple[str, ...]
    # Whether a trial that asks for a GPU fails instead of training on the CPU.
    require_gpu: bool = False

    @classmethod
    def this(cls, require_gpu: bool = False) -> "Machine":
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return cls(cpus, _gpus(), require_gpu)

    def launch(
        self, sweep: Sweep, trial: Trial, trial_dir: Path, summary_file: Path, start_from: str | None = None
    ) -> Launch:
        cpus = self._default_cpus(sweep.spec)
        site = Site(
            str(trial_dir), sys.executable, str(summary_file), cpus, None, self.require_gpu, start_from
        )
        launch = launch_for(sweep, trial, site)
        if self.require_gpu and launch.gpus and not self.gpus:
            raise NoGpu(
                "the trial asks for a GPU, but this machine has none; "
                "check nvidia-smi and CUDA_VISIBLE_DEVICES, or run without --require-gpu"
            )
        if launch.program:
            launch.program.forward_signals = False
            launch.env[PROGRAM_VARIABLE] = json.dumps(launch.program.to_dict())
            launch.command[:0] = [sys.executable, "-S", start.__file__]
            if sweep.spec.pods_per_trial:
                launch.env.update(one_node.rendezvous_variables())
        return launch

    def environment(
        self, spec: SweepSpec, launch: Launch, place: Place, gpu_tests: Path | None = None
    ) -> dict[str, str]:
        """The whole environment of a process that was given `place`."""
        gpus, slots = place.gpus, spec.trials_per_pod
        env = {name: value for name, value in os.environ.items() if not name.startswith("RLSWEEP_")}
        env |= launch.env | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        if slots:
            env |= shares.share_variables(place.slot, slots, self._pod_cpus(spec, launch), gpus)
            if gpu_tests:
                env[shares.GPU_TESTS_VARIABLE] = str(gpu_tests)
        # So that `python` is found even if our virtual environment was not activated.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(sys.executable)])
        if gpus and not ("CC" in env or shutil.which("gcc") or shutil.which("clang")):
            # Some of torch's eager CUDA operations would go through Triton, which needs one of these.
            env.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
        if training := launch.setup.training:
            training.resources[GPU] = len(gpus)
            if "cpu" in training.resources:
                training.resources["cpu"] = min(training.resources["cpu"], self.cpus)
            if slots:
                divide(training, slots)
            env[SETUP_VARIABLE] = launch.setup_json
        return env

    def _default_cpus(self, spec: SweepSpec) -> int:
        """Those of a pod whose `resources` name none."""
        return max(1, self.cpus // spec.parallelism) * (spec.trials_per_pod or 1)

    def _pod_cpus(self, spec: SweepSpec, launch: Launch) -> float:
        given = parse_quantity((launch.requests | launch.limits).get("cpu", "0"))
        return min(given, self.cpus) or self._default_cpus(spec)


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
