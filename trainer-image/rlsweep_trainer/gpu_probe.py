"""Runs a kernel on each visible GPU, and gathers the facts that explain a failure.

It does so in a child process, because a process that has started CUDA cannot fork, and cannot hide a GPU from
itself any more. A broken driver may also crash or hang its caller.
"""

import contextlib
import ctypes
import fcntl
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

from rlsweep.api.base import Model

_SECONDS = 300
_MARKER = "rlsweep-probe "
# The CUdevice_attribute values of the compute capability's major and minor number.
_CAPABILITY = (75, 76)


class Gpu(Model):
    name: str
    capability: tuple[int, int]


class Driver(Model):
    # The newest CUDA that it supports.
    cuda: tuple[int, int]
    version: str | None = None
    # The name of the error from cuInit.
    error: str | None = None
    # That of its first GPU, which torch does not tell if the driver is too old.
    capability: tuple[int, int] | None = None


class Probe(Model):
    # None if the probe itself failed.
    torch: str | None = None
    cuda: str | None = None
    hip: str | None = None
    # Such as sm_75.
    architectures: list[str] = []
    # None if there is no NVIDIA driver library.
    driver: Driver | None = None
    # What torch.cuda.is_available() says.
    available: bool = False
    # After an error, the last is the one that failed.
    gpus: list[Gpu] = []
    error: str | None = None

    @property
    def works(self) -> bool:
        return bool(self.gpus) and self.error is None

    @property
    def is_crowded_out(self) -> bool:
        """It failed because other processes hold the GPU or its memory."""
        return bool(re.search("out of memory|ALLOC_FAILED|busy or unavailable", self.error or ""))


def run_once(folder: Path) -> Probe:
    """Like `run`, but trials that share `folder` test the same GPUs with the same torch only once."""
    torch = importlib.util.find_spec("torch")
    tested = [os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("HIP_VISIBLE_DEVICES")]
    name = hashlib.sha256(repr([*tested, torch and torch.origin]).encode()).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    with (folder / name).open("a+") as record:
        # Trials that start together wait for one test, so it ends before any of them fills the GPU.
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        with contextlib.suppress(ValueError):
            return Probe.model_validate_json(record.read())
        probe = run()
        # Any fault but a CPU build of torch may be gone when the next trial starts.
        if probe.works or (probe.torch and not (probe.cuda or probe.hip)):
            record.truncate(0)
            record.write(probe.model_dump_json())
        return probe


def run() -> Probe:
    # The child must find the same torch as this process, which trainer.pip may have replaced.
    env = dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path))
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Probe(error=f"did not finish in {_SECONDS} s")
    if _MARKER in done.stdout:
        return Probe.model_validate_json(done.stdout.partition(_MARKER)[2].splitlines()[0])
    how = f"was killed by signal {-done.returncode}" if done.returncode < 0 else "failed"
    return Probe(error=": ".join([how, *done.stderr.strip().splitlines()[-1:]]))


def _try_gpus() -> Probe:
    import torch

    probe = Probe(torch=str(torch.__version__), cuda=torch.version.cuda, hip=torch.version.hip)
    try:
        probe.architectures, probe.available = torch.cuda.get_arch_list(), torch.cuda.is_available()
        if probe.cuda or probe.hip:
            # This raises the error that is_available() hides.
            torch.cuda.init()
        for index in range(torch.cuda.device_count()):
            name, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
            probe.gpus.append(Gpu(name=name, capability=capability))
            ones = torch.ones(8, 8, device=f"cuda:{index}")
            (ones @ ones).sum().item()
    except Exception as error:
        probe.error = str(error).strip().partition("\n")[0] or type(error).__name__
    with contextlib.suppress(OSError, AttributeError):
        probe.driver = _ask_driver() if probe.cuda else None
    return probe


def _ask_driver() -> Driver:
    cuda, number = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(number))
    driver = Driver(cuda=(number.value // 1000, number.value % 1000 // 10))
    if code := cuda.cuInit(0):
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(code, ctypes.byref(name))
        driver.error = name.value.decode() if name.value else f"error {code}"
    elif cuda.cuDeviceGet(ctypes.byref(number), 0) == 0:
        major, minor = ctypes.c_int(), ctypes.c_int()
        for part, attribute in zip((major, minor), _CAPABILITY, strict=True):
            cuda.cuDeviceGetAttribute(ctypes.byref(part), attribute, number)
        driver.capability = (major.value, minor.value)
    with contextlib.suppress(OSError, AttributeError):
        nvml, text = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.create_string_buffer(80)
        if nvml.nvmlInit_v2() == 0 and nvml.nvmlSystemGetDriverVersion(text, len(text)) == 0:
            driver.version = text.value.decode()
    return driver


if __name__ == "__main__":
    print(_MARKER + _try_gpus().model_dump_json(), flush=True)
    # Unloading torch takes a second.
    os._exit(0)
