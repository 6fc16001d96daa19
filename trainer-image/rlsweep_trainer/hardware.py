"""The CPUs and GPUs that a trial may use."""

import importlib.util
import os
import sys
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.api.gpus import count_gpus
from rlsweep.api.trainer import GPU
from rlsweep.metrics.reports import Note
from rlsweep.runtime.setup import GPU_LINE, Training
from rlsweep.runtime.standalone import hooks, shares
from rlsweep_trainer import gpu_diagnosis, gpu_probe, output
from rlsweep_trainer.failures import Failure

THREAD_VARIABLES = shares.THREAD_VARIABLES


@dataclass(frozen=True)
class Hardware:
    cpus: int = 1
    # The GPUs that were granted to the trial and are actually available.
    gpus: int = 0
    memory: float | None = None
    # How many pods the trial has. The other numbers are those of each.
    pods: int = 1

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"


def claim(training: Training) -> Hardware:
    """Confine this process, and test its GPUs. This does not start CUDA, so the process can still fork."""
    cpus = confine(training)
    hardware = Hardware(cpus, _count_gpus(_granted(training), training), training.resources.get("memory"))
    if hardware.gpus:
        hooks.enforce_gpu_share()
    output.send(Note(device=hardware.device))
    return hardware


def confine(training: Training) -> int:
    """Limit this process and its children to what the trial was granted. Returns the number of CPUs."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    cpus = max(1, min(int(training.resources.get("cpu") or training.default_cpus), allowed))
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, str(cpus))
    # Threads that spin while they wait burn a CPU quota, and are several times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    limit_threads(cpus)

    # Some of torch's eager CUDA operations would go through Triton, which needs a C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    if not training.gpus_by_claim:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(shares.visible_gpus(_granted(training)))
    return cpus


def limit_threads(cpus: int) -> None:
    """Set torch's thread count if it is already imported, when environment variables no longer affect it."""
    if torch := sys.modules.get("torch"):
        given = os.environ.get("OMP_NUM_THREADS", "")
        torch.set_num_threads(min(cpus, int(given)) if given.isdigit() and int(given) else cpus)


def extended_resources(training: Training) -> dict[str, float]:
    """The trial's resources that Ray has no built-in name for, such as example.com/fpga."""
    return {name: amount for name, amount in training.resources.items() if "/" in name and name != GPU}


def _granted(training: Training) -> int:
    return ceil(training.resources.get(GPU, 0))


def _count_gpus(granted: int, training: Training) -> int:
    if not granted or not importlib.util.find_spec("torch"):
        return granted
    tests = os.environ.get(shares.GPU_TESTS_VARIABLE)
    probe = gpu_probe.run_once(Path(tests)) if tests else gpu_probe.run()
    if probe.works:
        print(GPU_LINE + gpu_diagnosis.describe(probe))
        return len(probe.gpus) if training.gpus_by_claim else min(granted, len(probe.gpus))

    resource, grant = (None, "a resource claim") if training.gpus_by_claim else (GPU, f"{GPU}: {granted}")
    for name, amount in training.resources.items():
        if name != GPU and count_gpus({"limits": {name: amount}}):
            resource, grant = name, f"{name}: {amount:g}"
    why, cure = gpu_diagnosis.diagnose(probe, resource)
    message = f"the trial was granted {grant}, but {why}"
    if probe.is_crowded_out and shares.GPU_SHARE_VARIABLE in os.environ:
        # The GPU works for the trial's neighbours, so a score from the CPU would not compare with theirs.
        raise Failure(reasons.GPU_UNAVAILABLE, f"{message}; lower trialsPerPod, or {cure}")
    if training.require_gpu:
        raise Failure(reasons.GPU_UNAVAILABLE, f"{message}; {cure}")
    if probe.available or probe.torch is None:
        # Code that trusts torch.cuda.is_available() would otherwise choose this GPU, and crash.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if "HIP_VISIBLE_DEVICES" in os.environ:
            os.environ["HIP_VISIBLE_DEVICES"] = ""
    output.warn(reasons.GPU_UNAVAILABLE, f"{message}, so the trial trains on the CPU; {cure}")
    return 0
