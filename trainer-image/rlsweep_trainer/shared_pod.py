"""A shared pod of the bundled trainer. It imports Ray and torch once, and forks each attempt."""

import io
import os
import runpy
import sys
import threading
from collections.abc import Callable

from rlsweep.runtime.standalone import shares
from rlsweep.runtime.standalone.pod_launch import Launch, Pod
from rlsweep.runtime.standalone.pod_supervisor import Supervisor
from rlsweep_trainer import preload


def main() -> int:
    pod = Pod([])
    supervisor = Supervisor(pod)
    if not pod.preload:
        return supervisor.run(_prepare)
    _import_ahead(pod)
    return supervisor.run(_prepare, _LateTorch().is_done)


def _import_ahead(pod: Pod) -> None:
    # Libraries size their thread pools as they are imported.
    os.environ.update({name: pod.shares[0][name] for name in shares.THREAD_VARIABLES})
    from rlsweep.runtime.setup import Training
    from rlsweep_trainer import hardware, ray_runtime

    ray_runtime.set_environment()
    # Each attempt chooses its own GPUs.
    hardware.confine(Training(default_cpus=(pod.cpus or 1) / pod.slots, gpus_by_claim=True))
    preload.import_ahead(rllib=pod.preload == "rllib")
    # This removes any temporary home, which the first attempt to end would take from its neighbours.
    ray_runtime.stop()
    changed = {name: value for name, value in os.environ.items() if pod.inherited.get(name) != value}
    pod.from_imports = {name: value for name, value in changed.items() if name != "HOME"}
    sys.stdout.flush()


class _LateTorch:
    """Imports torch once a trainable has used it. A thread does so, since the running attempts need care."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None

    def is_done(self) -> bool:
        if self._thread is None and preload.lacks_torch():
            self._thread = threading.Thread(target=preload.import_torch, daemon=True)
            self._thread.start()
        return self._thread is None or not self._thread.is_alive()


def _prepare(launch: Launch) -> Callable[[], int]:
    # Code from a bucket is downloaded into this.
    os.mkdir(f"{launch.folder}/code")
    # PYTHONUNBUFFERED is read only as Python starts.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    preload.begin_attempt()
    return _train


def _train() -> int:
    runpy.run_module("rlsweep_trainer", run_name="__main__")
    return 1
