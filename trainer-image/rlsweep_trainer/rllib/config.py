"""Builds an AlgorithmConfig from a trial's parameters, and makes sure that each of them takes effect."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.rllib.utils import force_list

from rlsweep.api.base import suggest
from rlsweep.api.retired_envs import todays_env
from rlsweep.api.trainer import RLlib
from rlsweep_trainer import imports
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.hardware import Hardware
from rlsweep_trainer.rllib import agents, checks, effects, extensions, fitting, networks
from rlsweep_trainer.rllib import env as envs
from rlsweep_trainer.rllib.env_creators import is_atari
from rlsweep_trainer.rllib.findings import Findings, Refused
from rlsweep_trainer.rllib.legacy import settings as legacy
from rlsweep_trainer.rllib.legacy.translation import Translation
from rlsweep_trainer.rllib.wrappers import Wrapping

# Algorithms that RLlib has removed, each with the closest one that it still has.
_REMOVED = {
    **dict.fromkeys(("A2C", "PG", "DDPPO", "ES", "ARS", "MAML", "MBMPO", "QMIX", "MADDPG"), "PPO"),
    **dict.fromkeys(("APEX", "APEX_DQN", "R2D2", "SIMPLEQ", "SLATEQ", "RAINBOW"), "DQN"),
    **dict.fromkeys(("DDPG", "TD3", "APEX_DDPG", "RNNSAC"), "SAC"),
    **dict.fromkeys(("A3C", "ALPHASTAR"), "APPO"),
    "DREAMER": "DreamerV3",
    "CRR": "CQL",
}
# Settings that hold code, and so are given as module:attr.
_CODE = (
    *("callbacks", "callbacks_class", "learner_class", "env_runner_cls", "rl_module_spec"),
    *("env_to_module_connector", "module_to_env_connector", "learner_connector"),
    *("custom_eval_function", "custom_evaluation_function", "observation_space", "action_space"),
    *("offline_data_class", "prelearner_class", "prelearner_buffer_class", "offline_eval_runner_class"),
    *("offline_loss_for_module_fn", "_torch_lr_scheduler_classes", "_torch_grad_scaler_class"),
)


_PER_MODULE = "algorithm_config_overrides_per_module"


@dataclass
class Configured:
    config: Any
    findings: Findings

    def warnings(self) -> dict[str, str]:
        return self.findings.warnings()


def configure(
    rllib: RLlib, params: dict[str, Any], seed: int, hardware: Hardware, swept: Sequence[str] = ()
) -> Configured:
    """Raises InvalidConfig with every setting that would not take effect as written."""
    settings, findings = copy.deepcopy(params), Findings()
    # The algorithm and the env may be swept like any other parameter.
    if chosen := settings.pop("algorithm", None):
        config, swept = _default_config(str(chosen), "config.algorithm"), ()
    else:
        config = _default_config(rllib.algorithm, "trainer.rllib.algorithm")
    own_module = bool(rllib.module or settings.get("rl_module_spec"))
    default, old = config.copy(), Translation(settings, findings, own_module=own_module)
    env_name = str(settings.pop("env", None) or rllib.env)
    wrapping = legacy.take_wrapping(old, config, atari=is_atari(env_name))
    # First, since importing the code may register the env.
    _load_code(settings, findings)
    env = _find_env(env_name, old.mapping("env_config"), wrapping, findings)
    legacy.translate(old, config, env)
    checks.check_settings(settings, config, findings)
    _check_overrides(old, config, env)
    given, written = set(settings), effects.written(settings, default)
    module = rllib.module or ("GTrXL" if old.use_attention else None)
    default_module = not (own_module or old.use_attention)

    overrides = old.mapping("evaluation_config")
    if name := overrides.pop("env", None):
        env_config = old.mapping("env_config") | overrides.get("env_config", {})
        overrides["env"] = _find_env(str(name), env_config, wrapping, findings).specifier
    config.environment(env.specifier or env_name).debugging(seed=seed, log_sys_usage=False)
    with findings.collecting():
        agents.configure(config, settings, env)
    with findings.collecting():
        networks.set_module(config, old, module, env)
    with findings.collecting():
        networks.set_connectors(config, settings, env, default_module=default_module)
    with findings.collecting():
        _apply(config, settings, env)
        config.seed = seed if config.seed is None else config.seed
        _fit(config, old, given, hardware, env)
        _validate(config, findings)
        effects.report(config, env, written, old, swept, default_module=default_module)
    if findings.errors:
        raise Refused(findings.errors)
    return Configured(config, findings)


def _default_config(name: str, where: str) -> Any:
    if ":" in name:
        algorithm = imports.load(name, where)
        if not (isinstance(algorithm, type) and issubclass(algorithm, Algorithm)):
            raise InvalidConfig(f"{where}: {name} is not a subclass of RLlib's Algorithm")
    elif known := {each.upper(): each for each in ALGORITHMS}.get(name.upper()):
        algorithm, _ = ALGORITHMS[known]()
    elif successor := _REMOVED.get(name.upper().replace("-", "_")):
        raise InvalidConfig(f"{where}: {name} was removed from RLlib; the closest today is {successor}")
    else:
        cure = suggest(name.upper(), ALGORITHMS, f"use one of {', '.join(ALGORITHMS)}, or module:Class")
        raise InvalidConfig(f"{where}: RLlib has no {name}; {cure}")
    config = algorithm.get_default_config()
    config.algo_class = algorithm
    return config


def _check_overrides(old: Translation, default: Any, env: envs.Env) -> None:
    """Check the configs within the config."""
    nested = {f"{_PER_MODULE}.{name}": each for name, each in old.mapping(_PER_MODULE).items()}
    for path, overrides in (nested | {"evaluation_config": old.mapping("evaluation_config")}).items():
        if not isinstance(overrides, dict):
            old.refuse(path, f"must be a mapping, not {overrides!r}")
            continue
        inner = Translation(overrides, old.findings, f"{path}.")
        _load_code(overrides, old.findings)
        legacy.translate(inner, default, env)
        checks.check_settings(overrides, default, old.findings, f"config.{path}")
        if inner.total_batch is not None:
            old.findings.ignored.append(f"config.{path}.train_batch_size has no effect there")


def _find_env(name: str, env_config: dict[str, Any], wrapping: Wrapping, findings: Findings) -> envs.Env:
    with findings.collecting():
        if findings.unchecked and not (is_atari(name) or name in gymnasium.registry or todays_env(name)):
            raise imports.Forbidden(f"trainer.rllib.env: {name} may be registered by your code")
        return envs.find(name, env_config, wrapping)
    return envs.Env()


def _load_code(settings: dict[str, Any], findings: Findings) -> None:
    """Whatever cannot be loaded is left out."""
    buffer = settings.get("replay_buffer_config")
    if isinstance(buffer, dict) and re.search("[.:]", str(buffer.get("type"))):
        del settings["replay_buffer_config"]
        with findings.collecting():
            imports.load(buffer["type"], "config.replay_buffer_config.type")
            settings["replay_buffer_config"] = buffer
    for key in [key for key in settings if key in _CODE or key.startswith("callbacks_on_")]:
        value = settings.pop(key)
        with findings.collecting():
            if isinstance(value, list):
                settings[key] = [imports.load(str(each), f"config.{key}") for each in value]
            elif value is not None:
                settings[key] = imports.load(str(value), f"config.{key}")


def _apply(config: Any, settings: dict[str, Any], env: envs.Env) -> None:
    # update_from_dict would set these as attributes that nothing reads.
    if connector := settings.pop("module_to_env_connector", None):
        config.env_runners(module_to_env_connector=connector)
    config.learners(
        **{key: settings.pop(key) for key in settings.keys() & {"learner_class", "learner_connector"}}
    )
    if hasattr(config, "replay_buffer_config"):
        buffer = {**config.replay_buffer_config, **settings.pop("replay_buffer_config", {})}
        kind = buffer["type"]
        if "Prioritized" not in kind and "Episode" in kind:
            buffer = {key: value for key, value in buffer.items() if key not in ("alpha", "beta")}
        if ":" in kind:
            # RLlib takes the class only by its dotted path.
            buffer["type"] = kind.replace(":", ".")
        elif env.multi_agent and kind in ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"):
            buffer["type"] = f"MultiAgent{kind}"
        config.replay_buffer_config = buffer
    config.update_from_dict(settings)
    if limit := (env.atari if config.clip_rewards is None else config.clip_rewards):
        # First, so that the user's callbacks see the rewards that are learned from.
        theirs = force_list(config.callbacks_on_sample_end)
        config.callbacks_on_sample_end = [extensions.reward_clipper(limit), *theirs]
    if config.get("_separate_vf_optimizer"):
        config.learners(learner_class=extensions.with_value_optimizer(config.learner_class))


def _fit(config: Any, old: Translation, given: set[str], hardware: Hardware, env: envs.Env) -> None:
    total_gpus = checks.checked_value("num_gpus", old.total_gpus, None)
    total = (
        None if old.total_batch is None else checks.checked_value("train_batch_size", old.total_batch, None)
    )
    old.findings.without_gpu = fitting.fit_learners(config, given, hardware, total_gpus, total)
    if total is not None:
        _split_batch_over_learners(config, given, total)
    fitting.fit_env_runners(config, given, hardware, env)
    if "num_env_runners" in old.origins:
        old.findings.ignored += fitting.limit_workers(config, hardware)
    old.findings.translated += fitting.fit_fragment(config)


def _validate(config: Any, findings: Findings) -> None:
    copied = config.copy(copy_frozen=False)
    # RLlib would stop at its first objection.
    copied._value_error = lambda message: findings.errors.append(f"RLlib refuses config: {message}")
    copied.validate()


def _split_batch_over_learners(config: Any, given: set[str], total: int) -> None:
    share = total // (config.num_learners or 1)
    if "train_batch_size_per_learner" in given and config.train_batch_size_per_learner != share:
        new = "train_batch_size_per_learner"
        raise InvalidConfig(f"config.train_batch_size is the old name of {new}, and both are set; keep one")
    config.train_batch_size, config.train_batch_size_per_learner = total, share
