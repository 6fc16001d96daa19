"""Divides a pod's CPUs and GPUs among the trials that share it."""

from __future__ import annotations

import os

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# The fraction of each visible GPU's memory that the trial may use. Absent if it has its GPUs to itself.
GPU_SHARE_VARIABLE = "RLSWEEP_GPU_SHARE"
# A folder in which the trials of one pod record that a GPU works, so that it is tested only once.
GPU_TESTS_VARIABLE = "RLSWEEP_GPU_TESTS"

# What JAX takes of a GPU that it has to itself. The rest is for CUDA's own use.
_JAX_FRACTION = 0.75


def visible_gpus(granted: int) -> list[str]:
    """This process's GPUs, as CUDA_VISIBLE_DEVICES names them."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",")[:granted] if gpu]
    # A privileged pod sees all of the node's GPUs; the device plugin lists the ones assigned to it here.
    assigned = os.environ.get("NVIDIA_VISIBLE_DEVICES", "")
    if assigned.startswith(("GPU-", "MIG-")):
        return assigned.split(",")[:granted]
    return [str(index) for index in range(granted)]


def gpus_of_slot(slot: int, slots: int, gpus: list[str]) -> list[str]:
    return gpus[slot % len(gpus) :: slots] if gpus else []


def share_variables(slot: int, slots: int, cpus: float | None, gpus: list[str]) -> dict[str, str]:
    """The variables that hold the trial in `slot`, counted from 0, to its share of the pod.

    A library's setting that the user has put in this process's environment keeps its value.
    """
    # A pod that asks for no CPUs is promised none, however many its node has.
    defaults = dict.fromkeys(THREAD_VARIABLES, str(max(1, int((cpus or 0) / slots))))
    ours = {}
    # A resource claim counts as one GPU but may hold several, and "0" would leave the others idle.
    if gpus and (gpus != ["0"] or "CUDA_VISIBLE_DEVICES" in os.environ):
        ours["CUDA_VISIBLE_DEVICES"] = ",".join(gpus_of_slot(slot, slots, gpus))
    # AMD's runtime reads CUDA_VISIBLE_DEVICES only if this is not set.
    if gpus and (amd := os.environ.get("HIP_VISIBLE_DEVICES")):
        ours["HIP_VISIBLE_DEVICES"] = ",".join(gpus_of_slot(slot, slots, amd.split(",")[: len(gpus)]))
    sharing = len(range(slot % len(gpus), slots, len(gpus))) if gpus else 1
    if sharing > 1:
        defaults[GPU_SHARE_VARIABLE] = _rounded_down(1 / sharing)
        # TensorFlow reads no limit from its environment, but without this it takes the whole GPU at once.
        defaults["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
        # JAX refuses to start if the setting is given under both of its names.
        if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
            defaults["XLA_PYTHON_CLIENT_MEM_FRACTION"] = _rounded_down(_JAX_FRACTION / sharing)
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | ours


def _rounded_down(fraction: float) -> str:
    return str(int(fraction * 10_000) / 10_000)
