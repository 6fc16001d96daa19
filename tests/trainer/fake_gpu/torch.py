"""A stand-in for a GPU build of torch, on top of driver.c. Its errors are worded as CUDA's are."""

import ctypes
import os
from types import SimpleNamespace

__version__ = "2.13.0+" + os.environ["FAKE_BUILD"]
_CUDA, _ARCHITECTURES = {
    "cu130": ("13.0", [75, 80, 86, 90, 100, 120]),
    "cu126": ("12.6", [50, 60, 70, 75, 80, 86, 90]),
    "rocm": (None, []),
}[os.environ["FAKE_BUILD"]]
_CAPABILITY = int(os.environ["FAKE_CAPABILITY"])
version = SimpleNamespace(cuda=_CUDA, hip=None if _CUDA else "7.0")
_queued = []
manual_seed = set_num_threads = lambda number: None


def _count():
    try:
        code = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return 0
    too_old = _CUDA and int(os.environ["FAKE_DRIVER_CUDA"]) // 1000 < int(float(_CUDA))
    return 0 if code or too_old else int(os.environ["FAKE_GPUS"])


def _init():
    if not _count():
        raise RuntimeError("CUDA driver initialization failed")
    if not cuda.started:
        cuda.started = True
        for call in _queued:
            call()


def _set_fraction(fraction, device=0):
    _init()
    cuda.fractions[device] = fraction


cuda = SimpleNamespace(
    started=False,
    fractions={},
    init=_init,
    _lazy_call=_queued.append,
    set_per_process_memory_fraction=_set_fraction,
    get_device_properties=lambda index: SimpleNamespace(total_memory=17 * 1024**3),
    device_count=_count,
    is_available=lambda: _count() > 0,
    get_arch_list=lambda: [f"sm_{each}" for each in _ARCHITECTURES],
    get_device_name=lambda index: f"Fake GPU {index}",
    get_device_capability=lambda index: divmod(_CAPABILITY, 10),
)


class ones:
    def __init__(self, *shape, device):
        _init()
        if "FAKE_KERNEL_LOG" in os.environ:
            with open(os.environ["FAKE_KERNEL_LOG"], "a") as log:
                print(os.environ["CUDA_VISIBLE_DEVICES"], file=log)
        if _CUDA and not any(a // 10 == _CAPABILITY // 10 and a <= _CAPABILITY for a in _ARCHITECTURES):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        if "FAKE_ERROR" in os.environ and device == f"cuda:{_count() - 1}":
            raise RuntimeError(f"CUDA error: {os.environ['FAKE_ERROR']}\nFor debugging, consider more.")

    def __matmul__(self, other):
        return SimpleNamespace(sum=lambda: SimpleNamespace(item=lambda: 512.0))
