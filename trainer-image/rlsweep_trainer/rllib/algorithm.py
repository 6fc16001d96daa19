"""Builds the trial's Algorithm and trains it."""

import contextlib
import gc
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray

from rlsweep.api import reasons
from rlsweep.metrics.scores import is_evaluation
from rlsweep_trainer import export, hardware, output, ray_internals, ray_runtime, stepping
from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.metrics import Result, plain
from rlsweep_trainer.recorder import Recorder
from rlsweep_trainer.rllib import across_pods, building, fitting, noise, placement, results, state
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
        self._demand: dict[str, float] = {}
        ray_runtime.start_on_demand(ray, attempt, self._demand)
        self._aliases = results.old_names(training.scoring.metrics)
        scored = [
            self._aliases.get(each.metric, each.metric) for each in training.scoring.metric_specs.values()
        ]
        self._scores_evaluation = any(map(is_evaluation, scored))
        self._left_out: list[str] = []
        self._build(attempt.params)
        if self._aliases:
            renamed = "; ".join(f"{old} is now {new}" for old, new in self._aliases.items())
            output.warn(
                reasons.METRIC_TRANSLATED, f"old RLlib metrics are reported under both names: {renamed}"
            )

    def _build(self, params: dict[str, Any]) -> None:
        attempt, training = self._attempt, self._attempt.training
        assert training.rllib is not None
        configured = configure(training.rllib, params, attempt.seed, attempt.hardware, training.swept or ())
        config = configured.config
        if self._scores_evaluation:
            configured.findings.ignored += fitting.evaluate_after_training(config)
        self._demand.update(fitting.demand(config.algo_class, config))
        fitting.require_resources(config, training, attempt.hardware)
        pods, beside_trainer = attempt.hardware.pods, fitting.remote_workers(config)
        placing: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if pods > 1:
            placed = placement.place(config, attempt.hardware, hardware.extended_resources(training))
            configured.findings.ignored += placed.notices(pods)
            beside_trainer = [*placed.learners, *placed.env_runners, *placed.aggregators].count(0)
            placing = across_pods.placing(placed, ray_runtime.wait_for_pods(attempt))
        self._pending = results.PendingMetrics(config, self._aliases)
        for reason, message in configured.warnings().items():
            output.warn(reason, message)
        (attempt.folder / EFFECTIVE_CONFIG_FILE).write_text(json.dumps(_effective(config), indent=2) + "\n")
        hardware.limit_threads(max(1, attempt.hardware.cpus - beside_trainer))
        with placing:
            self._algorithm = building.build(
                config, attempt.folder, fast=training.rllib.fast_path is not False
            )
        if pods > 1:
            across_pods.send_checkpoints_directly(self._algorithm.learner_group)
        if training.rllib.fast_path is not False:
            # A replay buffer sets off many collections, and each would walk through all of torch and Ray.
            gc.freeze()
        state.on_learners(self._algorithm, ray_internals.pause_updates)

    def restore(self, checkpoint: Path, counters: dict[str, Any]) -> None:
        params, self._left_out = state.as_trained(checkpoint, self._attempt.params)
        if self._left_out:
            self.stop()
            self._build(params)
            names = ", ".join(self._left_out)
            output.warn(
                reasons.SETTING_IGNORED,
                f"the checkpoint was trained without {names}, so the trial goes on without it",
            )
        state.restore(self._algorithm, checkpoint, counters)
        building.apply_unread_settings(self._algorithm)

    def train(self) -> Result:
        # Pause updates between steps, so that a checkpoint or an export never holds a partial update.
        state.on_learners(self._algorithm, ray_internals.resume_updates)
        result = self._algorithm.train()
        state.on_learners(self._algorithm, ray_internals.pause_updates)
        evaluated = results.drop_stale_evaluation(result, self._algorithm.config, self._algorithm.iteration)
        policy = self._attempt.training.checkpoints
        if evaluated and self._scores_evaluation and (policy.every or policy.at_end):
            result["should_checkpoint"] = True
        result = results.clean(result, self._aliases)
        self._pending.see(result)
        return result | {"trial_id": self._attempt.name, "config": self._attempt.params}

    def expected(self) -> Sequence[str]:
        return self._pending.expected()

    def save(self, folder: Path) -> None:
        state.save(self._algorithm, folder, self._left_out, from_pods=self._attempt.hardware.pods > 1)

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


def _effective(config: Any) -> dict[str, Any]:
    settings = {key: value for key, value in config.to_dict().items() if not key.startswith("_")}
    # `model` belongs to the old API stack, and does not describe the networks being trained.
    del settings["model"]
    # DreamerV3 has no such size.
    if config.train_batch_size or config._train_batch_size_per_learner:
        settings["train_batch_size_per_learner"] = config.train_batch_size_per_learner
    settings["model_config"] = config.model_config
    return dict(sorted(plain(settings).items()))
