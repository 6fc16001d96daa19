"""Finds what `trainer.trainable` names, and runs it as a class or as a function."""

import functools
import inspect
import random
import sys
from collections import Counter
from typing import Any, cast

from rlsweep.runtime.standalone.hooks import when_imported
from rlsweep_trainer import hardware, imports, ray_runtime, stepping
from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.recorder import Recorder
from rlsweep_trainer.tune.function import FunctionRun

# We cannot know how many actors a trainable starts. Up to this many, at one CPU each, never have to wait.
_RAY_CPUS = 16


def run(attempt: Attempt, recorder: Recorder, inherited: str | None) -> None:
    path = attempt.training.trainable
    assert path is not None
    demand: Counter[str] = Counter(CPU=_RAY_CPUS)
    function_run = FunctionRun(attempt, recorder)
    with attempt.shutdown.interrupt_after(0):
        # Before the user's module, which may bind these names as it is imported.
        when_imported("ray", lambda ray: ray_runtime.start_on_demand(ray, attempt, demand))
        function_run.patch_tune()
        _seed(attempt)
        trainable = imports.load(path, "trainer.trainable")
        hardware.limit_threads(attempt.hardware.cpus)
        declared = _declared_demand(trainable, attempt.params)
        demand |= declared
        if attempt.hardware.pods > 1:
            _require_room(declared, attempt.hardware)
            ray_runtime.wait_for_pods(attempt)

    if not inspect.isclass(trainable):
        function_run.run(trainable, inherited)
        return
    with attempt.shutdown.interrupt_after(0):
        from ray.tune import Trainable

        from rlsweep_trainer.tune.instance import TrainableStepper

        if not issubclass(trainable, Trainable):
            raise InvalidConfig(f"trainer.trainable: the class {path} must derive from ray.tune.Trainable")
        stepper = TrainableStepper(trainable, attempt)
    stepping.run(attempt, recorder, stepper, inherited)


def _require_room(declared: Counter[str], pod: hardware.Hardware) -> None:
    """A cluster of several pods has only their real CPUs, and Ray would wait forever for more."""
    for name, total in (("CPU", pod.cpus * pod.pods), ("GPU", pod.gpus * pod.pods)):
        if declared[name] > total:
            raise InvalidConfig(
                f"trainer.trainable asks Ray for {declared[name]:g} {name}s, but its pods have {total}; "
                "raise podsPerTrial or resources.limits"
            )


def _seed(attempt: Attempt) -> None:
    given = attempt.params.get("seed")
    seed = (given if isinstance(given, int) else attempt.seed) % 2**32
    random.seed(seed)
    when_imported("numpy.random", lambda module: module.seed(seed))
    when_imported("torch", lambda torch: torch.manual_seed(seed))


def _declared_demand(trainable: Any, params: dict[str, Any]) -> Counter[str]:
    """What a Trainable class says that it needs, as RLlib's algorithms do."""
    tune = sys.modules.get("ray.tune")
    if not (tune and inspect.isclass(trainable) and issubclass(trainable, tune.Trainable)):
        return Counter()
    request = cast(Any, trainable).default_resource_request(dict(params))
    return functools.reduce(Counter.__add__, map(Counter, getattr(request, "bundles", [])), Counter())
