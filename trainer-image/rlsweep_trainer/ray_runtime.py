"""The trial's Ray cluster, sized to its resources.

For one pod, it is on loopback and started only if needed. For several, it is started at once and spans them.
"""

import functools
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsweep.api import reasons
from rlsweep.runtime.setup import Training
from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.failures import Failure
from rlsweep_trainer.hardware import THREAD_VARIABLES, Hardware, extended_resources
from rlsweep_trainer.multi_pod.group import Group, say
from rlsweep_trainer.multi_pod.head import Head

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

# Remote workers take one thread each; the trial's own count is meant for the trainer's process.
WORKER_THREADS = dict.fromkeys(THREAD_VARIABLES, "1")
# Ray refuses these arguments of `ray.init` when the cluster already runs.
_SIZING = (
    "num_cpus",
    "num_gpus",
    "resources",
    "labels",
    "object_store_memory",
    "_system_config",
    "_temp_dir",
)
_MIB = 1024 * 1024

_scratch: list[str] = []
_head: Head | None = None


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


def start_head(group: Group, attempt: Attempt) -> None:
    """Start the cluster that the trial's other pods join. This does not wait for it."""
    global _head
    options = node_options(attempt.training, attempt.hardware)
    _head = Head(group, options, os.environ | WORKER_THREADS, attempt.shutdown)
    # For the processes that a trainable starts.
    os.environ["RAY_ADDRESS"] = _head.address


def wait_for_pods(attempt: Attempt) -> list[str]:
    """Ray's id of each pod's node, by rank, once all have joined. Empty for a trial with one pod."""
    members = _head.members() if _head else []
    for rank, member in enumerate(members):
        if member.gpus < attempt.hardware.gpus:
            counts = f"pod {rank} can use {member.gpus} GPUs, but pod 0 has {attempt.hardware.gpus}"
            raise Failure(reasons.GPU_UNAVAILABLE, f"{counts}; the log of pod {rank} says why")
    return [member.id for member in members]


def wait_for_cause(error: BaseException) -> None:
    if _head:
        _head.wait_for_cause(error)


def start_on_demand(ray: Any, attempt: Attempt, demand: Mapping[str, float]) -> None:
    """Make `ray.init` use the trial's resources, whether the trainer, the user's code or Ray calls it.

    `demand` is what the trial's actors will ask for. Ray's CPUs are only a count, so Ray is given as many as
    the actors ask for, and they share the real ones.
    """
    init = ray.init
    # Code that was written for several pods looks for their cluster, even when the trial has only one.
    ours = (None, "local", "auto") if attempt.training.pods_per_trial or _head else (None, "local")

    @functools.wraps(init)
    def fitted_init(*args: Any, **given: Any) -> Any:
        if "auto" in ours and (args[0] if args else given.get("address")) in ours:
            args, given = (), given | {"address": "local"}
        if args or given.get("address") not in ours or ray.is_initialized():
            return init(*args, **{"ignore_reinit_error": True, **given})
        if _head:
            wait_for_pods(attempt)
        elif not given.get("include_dashboard"):
            from rlsweep_trainer import ray_internals

            ray_internals.do_without_dashboard()
        try:
            return init(**(_joining(_head, given) if _head else _options(attempt, demand) | given))
        finally:
            # Ray has put its own handler in place of ours.
            attempt.shutdown.listen()

    ray.init = fitted_init


def stop() -> None:
    if (ray := sys.modules.get("ray")) and hasattr(ray, "shutdown") and ray.is_initialized():
        ray.shutdown()
    if _head:
        _head.stop()
    while _scratch:
        shutil.rmtree(_scratch.pop(), ignore_errors=True)


def node_options(training: Training, hardware: Hardware) -> dict[str, Any]:
    """The size of this pod's Ray node, and a new folder for its files."""
    # Ray creates Unix sockets in this folder, and their paths are limited to 107 bytes.
    short = len(tempfile.gettempdir()) < 25
    _scratch.append(tempfile.mkdtemp(prefix="ray-", dir=None if short else "/tmp"))
    store = max(int((hardware.memory or 4096 * _MIB) / 8), 80 * _MIB)
    shared = Path("/dev/shm")
    # A pod's /dev/shm has 64 MB; Ray then keeps its objects in a file.
    if not shared.is_dir() or shutil.disk_usage(shared).free < store * 1.1:
        os.environ.setdefault("RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE", "1")
    return {
        "num_cpus": hardware.cpus,
        "num_gpus": hardware.gpus,
        "resources": extended_resources(training),
        "object_store_memory": store,
        "include_dashboard": False,
        "temp_dir": _scratch[-1],
    }


def _options(attempt: Attempt, demand: Mapping[str, float]) -> dict[str, Any]:
    options = node_options(attempt.training, attempt.hardware)
    options["_temp_dir"] = options.pop("temp_dir")
    os.environ.update(WORKER_THREADS)
    return options | {
        "address": "local",
        "num_cpus": max(attempt.hardware.cpus, math.ceil(demand.get("CPU", 0))),
        "_node_ip_address": "127.0.0.1",
    }


def _joining(head: Head, given: dict[str, Any]) -> dict[str, Any]:
    if ignored := [name for name in _SIZING if given.get(name) is not None]:
        say(f"ray.init joins the cluster of the trial's pods, and ignores {', '.join(ignored)}")
    kept = {name: value for name, value in given.items() if name not in _SIZING}
    return kept | {"address": head.address, "_node_ip_address": head.ip}
