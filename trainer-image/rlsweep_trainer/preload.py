"""The slow imports, for a process that does them once and then forks each attempt.

The user's code is never imported here, and CUDA is never started, since a fork could not use it.
"""

import atexit
import contextlib
import gc
import importlib
import inspect
import mmap
import os
import sys
from collections.abc import Iterator

# Ray imports ray.dag as each process exits.
_FOR_ALL = ("rlsweep_trainer.train", "ray.tune", "ray.dag")
_FOR_TRAINABLES = ("rlsweep_trainer.tune.trainable", "rlsweep_trainer.tune.instance")
# torch imports its compiler when the first optimizer is made.
_FOR_RLLIB = ("rlsweep_trainer.rllib.algorithm", "ray.rllib.algorithms", "torch._dynamo")
# RLlib imports these as it builds an algorithm.
_FOR_BUILDING = ("numpy.testing", "ray.air._internal.torch_utils", "ray.rllib.core.models.torch.encoder")
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"

# Shared with the forked processes, which set it when a trainable imports torch.
_needs_torch = mmap.mmap(-1, 1)


def import_ahead(rllib: bool) -> None:
    with _importing():
        for name in (*_FOR_ALL, *(_FOR_RLLIB + _FOR_BUILDING if rllib else _FOR_TRAINABLES)):
            _import(name)
        # tensorboardX would take two seconds to import torch, for one type annotation.
        hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
        _import("tensorboardX")
        if hidden:
            del sys.modules["torch"]
        _build_models()
        if rllib:
            # Without this, inspect searches every module for each of the frames at the bottom of the stack.
            inspect.modulesbyfile["<frozen runpy>"] = "runpy"
            # Each of RLlib's connectors calls this, and the first call looks up the file of every module.
            inspect.stack()


def lacks_torch() -> bool:
    """Whether an attempt has had to import torch itself."""
    return bool(_needs_torch[0]) and "torch" not in sys.modules


def import_torch() -> None:
    with _importing():
        _import("torch")


def begin_attempt() -> None:
    """Call this in the fork."""
    atexit.register(_note_torch)
    # Python reseeds only its own generator after a fork.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.seed()


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    # With this, a module that asks torch whether there is a GPU does not start CUDA.
    given, os.environ[_NVML_CHECK] = os.environ.get(_NVML_CHECK), "1"
    # Nearly all that an import makes stays, so looking for garbage meanwhile only takes time.
    gc.disable()
    try:
        yield
    finally:
        if given is None:
            del os.environ[_NVML_CHECK]
        else:
            os.environ[_NVML_CHECK] = given
        # The garbage collector would write to every object, and so copy the memory that the forks share.
        gc.freeze()
        gc.enable()


def _build_models() -> None:
    """pydantic builds each at its first use, which would be most of an empty trial's time."""
    from rlsweep.api.trial import Checkpoint, Score, TrialStatus
    from rlsweep.metrics.reports import Note, Summary
    from rlsweep.runtime.setup import Setup

    for model in (Setup, TrialStatus, Checkpoint, Score, Note, Summary):
        model.model_rebuild()


def _import(name: str) -> None:
    # An attempt that needs the module gets the same error, and reports it.
    with contextlib.suppress(Exception):
        importlib.import_module(name)


def _note_torch() -> None:
    if "torch" in sys.modules:
        _needs_torch[0] = 1
