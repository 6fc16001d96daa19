"""Makes a checkpoint load anywhere: with no GPU, and with RLlib's own classes in place of the fast ones."""

import copy
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.rllib.algorithms import AlgorithmConfig

from rlsweep_trainer.rllib.fast.switch import PLAIN_CLASSES

# `from_checkpoint` builds an object from this file. Its state is saved apart, as NumPy arrays.
_CONSTRUCTOR_FILE = "class_and_ctor_args.pkl"
_MOST_ACTORS = {"num_env_runners": 0, "num_aggregator_actors_per_learner": 0, "evaluation_num_env_runners": 1}


def make_portable(algorithm: Any, checkpoint: Path, *, from_pods: bool) -> None:
    """The files are written from the live objects. Unpickling them would rebind the user's classes."""
    parts = {"": algorithm, "learner_group": algorithm.learner_group}
    parts |= {"env_runner": algorithm.env_runner, "eval_env_runner": algorithm.eval_env_runner}
    made: dict[str, Any] = {
        name: (type(part), *part.get_ctor_args_and_kwargs())
        for name, part in parts.items()
        if part is not None
    }
    # The learner may be remote, and takes the same arguments as its group.
    made["learner_group/learner"] = (algorithm.config.learner_class, *made["learner_group"][1:])
    for name, (kind, arguments, keywords) in made.items():
        if (file := checkpoint / name / _CONSTRUCTOR_FILE).exists():
            configs = {key: _portable(keywords[key], from_pods) for key in keywords.keys() & {"config"}}
            arguments, keywords = tuple(_portable(each, from_pods) for each in arguments), keywords | configs
            content = {"class": PLAIN_CLASSES.get(kind, kind), "ctor_args_and_kwargs": (arguments, keywords)}
            file.write_bytes(cloudpickle.dumps(content))


def _portable(config: Any, from_pods: bool) -> Any:
    """A changed copy of a config, which an Algorithm saves as a dict."""
    if not isinstance(config, AlgorithmConfig | dict):
        return config
    config = copy.copy(config)
    settings = config if isinstance(config, dict) else vars(config)
    for key in ("env_runner_cls", "_learner_class"):
        if settings.get(key) in PLAIN_CLASSES:
            settings[key] = None
    if from_pods:
        # Ray would wait forever for the CPUs of all those pods.
        settings |= {key: min(most, settings[key]) for key, most in _MOST_ACTORS.items() if settings.get(key)}
    if (from_pods or settings.get("num_gpus_per_learner")) and (learners := settings.get("num_learners")):
        batch = settings.get("_train_batch_size_per_learner")
        settings |= {"num_learners": 0, "_train_batch_size_per_learner": batch and batch * learners}
    settings |= dict.fromkeys(settings.keys() & {"num_gpus_per_learner", "num_gpus_per_env_runner"}, 0)
    if settings.get("evaluation_config"):
        settings["evaluation_config"] = _portable(settings["evaluation_config"], from_pods)
    if settings.get("_per_module_overrides"):
        # A cache of copies of the config.
        settings["_per_module_overrides"] = {}
    return config
