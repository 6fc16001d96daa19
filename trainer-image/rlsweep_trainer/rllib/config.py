"""Builds an AlgorithmConfig from a trial's parameters, and makes sure that each of them takes effect."""

import copy
from dataclasses import dataclass, field
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModule, RLModuleSpec

from rlsweep.api import reasons
from rlsweep.api.base import suggest
from rlsweep.api.trainer import GPU, RLlib
from rlsweep_trainer import attention, imports
from rlsweep_trainer.failures import InvalidConfig, one_line
from rlsweep_trainer.hardware import Hardware
from rlsweep_trainer.rllib import agents, checks, fitting, legacy
from rlsweep_trainer.rllib import env as envs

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
)


@dataclass
class Configured:
    config: Any
    # What was translated, and the GPU settings that had to be dropped.
    translated: list[str] = field(default_factory=list)
    without_gpu: list[str] = field(default_factory=list)

    def warnings(self) -> dict[str, str]:
        """Messages by their reason."""
        messages = {}
        if self.translated:
            messages[reasons.CONFIG_TRANSLATED] = (
                f"old RLlib settings were translated: {'; '.join(self.translated)}"
            )
        if self.without_gpu:
            messages[reasons.GPU_NOT_GRANTED] = (
                f"config has {', '.join(self.without_gpu)}, but the trial has no GPU and trains on the CPU; "
                f"to request one, set resources.limits.{GPU}"
            )
        return messages


def configure(rllib: RLlib, params: dict[str, Any], seed: int, hardware: Hardware) -> Configured:
    """Raises InvalidConfig for any setting that would not take effect as written."""
    # The algorithm and the env may be swept like any other parameter.
    params = copy.deepcopy(params)
    if swept := params.pop("algorithm", None):
        config = _default_config(str(swept), "config.algorithm")
    else:
        config = _default_config(rllib.algorithm, "trainer.rllib.algorithm")
    old = legacy.translate(params, config)
    settings = old.settings
    env_name = settings.pop("env", None) or rllib.env
    checks.check_settings(settings, config)
    if isinstance(overrides := settings.get("evaluation_config"), dict):
        _check_overrides(overrides, config, old)
    given = set(settings)
    try:
        _load_code(settings)
        env = envs.find(str(env_name), settings.get("env_config", {}))
        config.environment(env.specifier).debugging(seed=seed, log_sys_usage=False)
        agents.configure(config, settings, env)
        module = rllib.module or ("GTrXL" if old.use_attention else None)
        own_networks = module is None and "rl_module_spec" not in settings
        _set_module(config, settings, module, env)
        _set_connectors(config, settings, env, flatten=env.structured and own_networks)
        _apply(config, settings, env)
        if config.seed is None:
            config.seed = seed

        total_gpus = checks.checked_value("num_gpus", old.total_gpus, None)
        without_gpu = fitting.fit_learners(config, given, hardware, total_gpus)
        if old.total_batch is not None:
            _split_batch_over_learners(
                config, given, checks.checked_value("train_batch_size", old.total_batch, None)
            )
        fitting.fit_env_runners(config, given, hardware, env)
        config.copy(copy_frozen=False).validate()
    except (ValueError, TypeError, AssertionError) as error:
        raise InvalidConfig(f"RLlib refuses config: {one_line(error)}") from error
    return Configured(config, old.notices, without_gpu)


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


def _check_overrides(overrides: dict[str, Any], default: Any, old: legacy.Translation) -> None:
    old.notices += [f"evaluation_config.{each}" for each in legacy.translate(overrides, default).notices]
    checks.check_settings(overrides, default, "config.evaluation_config")


def _load_code(settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        if key not in _CODE and not key.startswith("callbacks_on_"):
            continue
        if isinstance(value, list):
            settings[key] = [imports.load(str(each), f"config.{key}") for each in value]
        elif value is not None:
            settings[key] = imports.load(str(value), f"config.{key}")


def _set_module(config: Any, settings: dict[str, Any], name: str | None, env: envs.Env) -> None:
    options, spec = settings.pop("model_config", None) or {}, settings.pop("rl_module_spec", None)
    if not isinstance(options, dict):
        raise InvalidConfig(f"config.model_config must be a mapping, not {options!r}")
    if name and spec:
        raise InvalidConfig("trainer.rllib.module and config.rl_module_spec are both set; keep one of them")
    if name == "GTrXL":
        if hasattr(config, "replay_buffer_config"):
            raise InvalidConfig("trainer.rllib.module: GTrXL has no Q-function; use PPO, APPO or IMPALA")
        checks.check_model_config(options, attention.OPTIONS, name)
        options, spec = attention.OPTIONS | options, RLModuleSpec(module_class=attention.GTrXL)
    elif name:
        if ":" not in name:
            raise InvalidConfig(f"trainer.rllib.module: {name} is unknown; write GTrXL or module:Class")
        kind = imports.load(name, "trainer.rllib.module")
        if not (isinstance(kind, type) and issubclass(kind, RLModule)):
            raise InvalidConfig(f"trainer.rllib.module: {name} is no RLModule; derive it from TorchRLModule")
        spec = RLModuleSpec(module_class=kind)
    elif spec is None and config.algo_class.__name__ != "DreamerV3":
        checks.check_model_config(options, None, "RLlib's default module")
    if name and env.multi_agent:
        spec = MultiRLModuleSpec(rl_module_specs={policy: copy.copy(spec) for policy in config.policies})
    if spec:
        config.rl_module(rl_module_spec=spec)
    if options:
        config.rl_module(model_config=options)


def _set_connectors(config: Any, settings: dict[str, Any], env: envs.Env, *, flatten: bool) -> None:
    """Do what the old stack's preprocessors and filters did."""
    kind = settings.pop("observation_filter", "NoFilter")
    if kind not in ("NoFilter", "MeanStdFilter"):
        raise InvalidConfig(f"config.observation_filter must be NoFilter or MeanStdFilter, not {kind!r}")
    normalise, multi_agent = kind == "MeanStdFilter", env.multi_agent
    if own := settings.pop("env_to_module_connector", None):
        if normalise:
            cure = "add RLlib's MeanStdFilter to your connector"
            raise InvalidConfig(f"config.observation_filter has no effect with a custom connector; {cure}")
        config.env_runners(env_to_module_connector=own)
    elif flatten or normalise:
        pieces = [FlattenObservations] * flatten + [MeanStdFilter] * normalise
        config.env_runners(
            env_to_module_connector=lambda env, spaces=None, device=None: [
                piece(multi_agent=multi_agent) for piece in pieces
            ]
        )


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
            buffer["type"] = imports.load(kind, "config.replay_buffer_config.type")
        elif env.multi_agent and kind in ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"):
            buffer["type"] = f"MultiAgent{kind}"
        config.replay_buffer_config = buffer
    config.update_from_dict(settings)


def _split_batch_over_learners(config: Any, given: set[str], total: int) -> None:
    share = total // (config.num_learners or 1)
    if "train_batch_size_per_learner" in given and config.train_batch_size_per_learner != share:
        new = "train_batch_size_per_learner"
        raise InvalidConfig(f"config.train_batch_size is the old name of {new}, and both are set; keep one")
    config.train_batch_size, config.train_batch_size_per_learner = total, share
