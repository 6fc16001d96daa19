"""Builds the trial's Algorithm and trains it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray

from rlsweep.api import reasons
from rlsweep_trainer import export, hardware, output, ray_internals, ray_runtime, stepping
from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.metrics import Result, plain
from rlsweep_trainer.recorder import Recorder
from rlsweep_trainer.rllib import fitting, noise, results, state
from rlsweep_trainer.rllib.config import configure

EFFECTIVE_CONFIG_FILE = "effective_config.json"


def run(attempt: Attempt, recorder: Recorder, inherited: str | None) -> None:
    with attempt.shutdown.interrupt_after(0):
        stepper = AlgorithmStepper(attempt)
    stepping.run(attempt, recorder, stepper, inherited)


class AlgorithmStepper:
    can_save = True

    def __init__(self, attempt: Attempt) -> None:
        training = attempt.training
        assert training.rllib is not None
        self._attempt = attempt
        noise.filter_logs()
        try:
            export.check_formats(training.export)
        except ValueError as error:
            raise InvalidConfig(f"trainer.export: {error}") from None
        demand: dict[str, float] = {}
        ray_runtime.start_on_demand(ray, attempt, demand)
        configured = configure(training.rllib, attempt.params, attempt.seed, attempt.hardware)
        config = configured.config
        demand.update(fitting.demand(config.algo_class, config))
        _require_resources(demand, attempt)

        self._aliases = results.old_names(training.scoring.metrics)
        self._pending = results.PendingMetrics(config, self._aliases)
        for reason, message in configured.warnings().items():
            output.warn(reason, message)
        if self._aliases:
            renamed = "; ".join(f"{old} is now {new}" for old, new in self._aliases.items())
            output.warn(
                reasons.METRIC_TRANSLATED, f"old RLlib metrics are reported under both names: {renamed}"
            )
        (attempt.folder / EFFECTIVE_CONFIG_FILE).write_text(json.dumps(_effective(config), indent=2) + "\n")
        self._algorithm = _build(config, attempt)

    def restore(self, checkpoint: Path, counters: dict[str, Any]) -> None:
        state.restore(self._algorithm, checkpoint, counters)

    def train(self) -> Result:
        # Pause updates between steps, so that a checkpoint or an export never holds a partial update.
        state.on_learners(self._algorithm, ray_internals.resume_updates)
        result = results.clean(self._algorithm.train(), self._aliases)
        state.on_learners(self._algorithm, ray_internals.pause_updates)
        self._pending.see(result)
        return result | {"trial_id": self._attempt.name, "config": self._attempt.params}

    def expected(self) -> Sequence[str]:
        return self._pending.expected()

    def save(self, folder: Path) -> None:
        state.save(self._algorithm, folder)

    def export(self, formats: Sequence[str], folder: Path) -> None:
        algorithm = self._algorithm
        # An asynchronous algorithm's env runner lags behind the learner, whose weights the checkpoint has.
        algorithm.env_runner_group.sync_weights(
            from_worker_or_learner_group=algorithm.learner_group, inference_only=True
        )
        for policy in algorithm.config.policies:
            target = folder / policy if algorithm.config.is_multi_agent else folder
            export.export_policy(algorithm.get_module(policy), formats, target)

    def stop(self) -> None:
        self._algorithm.learner_group.foreach_learner(ray_internals.resume_updates, timeout_seconds=1)
        self._algorithm.stop()


def _build(config: Any, attempt: Attempt) -> Any:
    remote = fitting.remote_workers(config)
    hardware.limit_threads(max(1, attempt.hardware.cpus - remote))
    # RLlib asks Ray which GPU is its own, and reads offline data through Ray.
    if remote or attempt.hardware.gpus or config.is_offline:
        ray.init()
    else:
        ray_internals.do_without_cluster()
    ray_internals.set_logdir(attempt.folder)
    try:
        algorithm = config.build_algo()
    except (ValueError, NotImplementedError) as error:
        # Such as an action space that the algorithm cannot handle.
        raise InvalidConfig(f"RLlib cannot build this algorithm for this env: {error}") from error
    if config.learner_class is config.get_default_learner_class():
        state.on_learners(algorithm, fitting.fuse_adam)
        state.on_learners(algorithm, ray_internals.check_gradients_at_once)
    state.on_learners(algorithm, ray_internals.pause_updates)
    return algorithm


def _require_resources(demand: dict[str, float], attempt: Attempt) -> None:
    granted = {**attempt.training.resources, "GPU": attempt.hardware.gpus}
    for name, amount in demand.items():
        if name != "CPU" and amount > granted.get(name, 0):
            raise InvalidConfig(
                f"config asks Ray for {amount:g} of {name}, but the trial has {granted.get(name, 0):g}; "
                "add it to resources.limits"
            )


def _effective(config: Any) -> dict[str, Any]:
    settings = {key: value for key, value in config.to_dict().items() if not key.startswith("_")}
    # `model` belongs to the old API stack, and does not describe the networks being trained.
    del settings["model"]
    settings["train_batch_size_per_learner"] = config.train_batch_size_per_learner
    settings["model_config"] = config.model_config
    return dict(sorted(plain(settings).items()))
