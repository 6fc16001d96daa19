"""The parts of an Algorithm's state that RLlib's own checkpoint leaves out."""

import copy
import functools
import json
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from rlsweep_trainer import ray_internals
from rlsweep_trainer.rllib.portable import make_portable

_COEFFICIENTS_FILE = "rlsweep_coefficients.json"
_BUFFER_FILE = "rlsweep_replay_buffer.pkl"
# Lists the settings that the checkpoint was trained without.
_LEFT_OUT_FILE = "rlsweep_left_out.json"
# Trainers that did not write that file ignored these. They change the networks or the optimizers.
_ONCE_IGNORED = [
    *("hiddens", "_separate_vf_optimizer"),
    *(
        f"{model}.lstm_use_prev_{name}"
        for model in ("model", "model_config")
        for name in ("action", "reward")
    ),
]
_WARM_UP = "num_steps_sampled_before_learning_starts"
# Coefficients that a learner adapts as it trains, with the setting that gives their first value.
_ADAPTED = {"curr_kl_coeffs_per_module": "kl_coeff", "curr_log_alpha": "initial_alpha"}


def on_learners(algorithm: Any, function: Callable[[Any], Any]) -> list[Any]:
    return on_learner_group(algorithm.learner_group, function)


def on_learner_group(group: Any, function: Callable[[Any], Any], **options: Any) -> list[Any]:
    results = list(group.foreach_learner(function, **options))
    for result in results:
        if not result.ok:
            raise result.get()
    return [result.get() for result in results]


def save(algorithm: Any, folder: Path, left_out: list[str], *, from_pods: bool = False) -> None:
    algorithm.save(str(folder))
    make_portable(algorithm, folder, from_pods=from_pods)
    (folder / _LEFT_OUT_FILE).write_text(json.dumps(left_out))
    (folder / _COEFFICIENTS_FILE).write_text(json.dumps(on_learners(algorithm, _coefficients)[0]))
    if algorithm.config.get("store_buffer_in_checkpoints"):
        (folder / _BUFFER_FILE).write_bytes(pickle.dumps(algorithm.local_replay_buffer.get_state()))


def as_trained(folder: Path, params: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """`params` without the settings that the checkpoint's networks were built without, and those settings."""
    paths = _ONCE_IGNORED if (folder / _COEFFICIENTS_FILE).exists() else []
    if (folder / _LEFT_OUT_FILE).exists():
        paths = json.loads((folder / _LEFT_OUT_FILE).read_text())
    params, left_out = copy.deepcopy(params), []
    for path in paths:
        parent, _, key = path.rpartition(".")
        if (params.get(parent) or {} if parent else params).pop(key, None):
            left_out.append(path)
    return params, left_out


def restore(algorithm: Any, folder: Path, counters: dict[str, Any]) -> None:
    """Resume from a checkpoint, with this trial's settings in effect from the first update."""
    ray_internals.restore(algorithm, folder, counters)
    timestep = int(algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0))
    on_learners(algorithm, functools.partial(ray_internals.rewind_schedules, timestep=timestep))
    if (folder / _COEFFICIENTS_FILE).exists():
        saved = json.loads((folder / _COEFFICIENTS_FILE).read_text())
        on_learners(algorithm, functools.partial(_set_coefficients, saved=saved))
    if algorithm.local_replay_buffer is None:
        return
    if (folder / _BUFFER_FILE).exists():
        algorithm.local_replay_buffer.set_state(pickle.loads((folder / _BUFFER_FILE).read_bytes()))
    elif algorithm.config.get(_WARM_UP):
        # Else the first updates would fit the networks to the handful of steps in an empty buffer.
        algorithm.config[_WARM_UP] += timestep


def _coefficients(learner: Any) -> dict[str, Any]:
    return {
        setting: {
            "first": learner.config.get(setting),
            "now": {module_id: value.item() for module_id, value in getattr(learner, attribute).items()},
        }
        for attribute, setting in _ADAPTED.items()
        if hasattr(learner, attribute)
    }


def _set_coefficients(learner: Any, saved: dict[str, Any]) -> None:
    for attribute, setting in _ADAPTED.items():
        # If this trial sets a different initial value than the checkpoint's trial did, use this trial's.
        if setting in saved and saved[setting]["first"] == learner.config.get(setting):
            for module_id, value in saved[setting]["now"].items():
                with torch.no_grad():
                    getattr(learner, attribute)[module_id].fill_(value)
