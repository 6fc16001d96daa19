"""A private Ray cluster for the trial: on loopback, sized to its resources, and started only if needed."""

import functools
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.hardware import THREAD_VARIABLES, extended_resources

# Ray reads some of these as it is imported.
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what keeps Ray on loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # An idle worker for each CPU would cost 100 MB each.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Leave memory limits to the kubelet or the kernel, whose OOM kill shows as a reason on the Trial.
    "RAY_memory_monitor_refresh_ms": "0",
    # An actor that asks for resources that the trial lacks fails instead of waiting forever.
    "RAY_enable_infeasible_task_early_exit": "true",
}

_MIB = 1024 * 1024

_scratch: list[str] = []


def set_environment() -> None:
    """Call this before Ray is imported."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # A user id with no entry in /etc/passwd has neither a home nor a name; Ray and torch ask for both.
    if not os.access(os.path.expanduser("~"), os.W_OK):
        # The home must be private, because Ray keeps its cluster's token there.
        _scratch.append(tempfile.mkdtemp(prefix="home-"))
        os.environ["HOME"] = _scratch[-1]
    os.environ.setdefault("USER", "trainer")


def start_on_demand(ray: Any, attempt: Attempt, demand: Mapping[str, float]) -> None:
    """Make `ray.init` use the trial's resources, whether the trainer, the user's code or Ray calls it.

    `demand` is what the trial's actors will ask for. Ray's CPUs are only a count, so Ray is given as many as
    the actors ask for, and they share the real ones.
    """
    init = ray.init

    @functools.wraps(init)
    def fitted_init(*args: Any, **given: Any) -> Any:
        if args or given.get("address") not in (None, "local") or ray.is_initialized():
            return init(*args, **{"ignore_reinit_error": True, **given})
        if not given.get("include_dashboard"):
            from rlsweep_trainer import ray_internals

            ray_internals.do_without_dashboard()
        try:
            return init(**{**_options(attempt, demand), **given})
        finally:
            # Ray has put its own handler in place of ours.
            attempt.shutdown.listen()

    ray.init = fitted_init


def stop() -> None:
    if (ray := sys.modules.get("ray")) and hasattr(ray, "shutdown") and ray.is_initialized():
        ray.shutdown()
    while _scratch:
        shutil.rmtree(_scratch.pop(), ignore_errors=True)


def _options(attempt: Attempt, demand: Mapping[str, float]) -> dict[str, Any]:
    hardware = attempt.hardware
    # Ray creates Unix sockets in this folder, and their paths are limited to 107 bytes.
    short = len(tempfile.gettempdir()) < 25
    _scratch.append(tempfile.mkdtemp(prefix="ray-", dir=None if short else "/tmp"))
    store = max(int((hardware.memory or 4096 * _MIB) / 8), 80 * _MIB)
    shared = Path("/dev/shm")
    # A pod's /dev/shm has 64 MB; Ray then keeps its objects in a file.
    if not shared.is_dir() or shutil.disk_usage(shared).free < store * 1.1:
        os.environ.setdefault("RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE", "1")
    # Remote workers take one thread each; the count here is meant for this process.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    return {
        "address": "local",
        "num_cpus": max(hardware.cpus, math.ceil(demand.get("CPU", 0))),
        "num_gpus": hardware.gpus,
        "resources": extended_resources(attempt.training),
        "object_store_memory": store,
        "include_dashboard": False,
        "_node_ip_address": "127.0.0.1",
        "_temp_dir": _scratch[-1],
    }
