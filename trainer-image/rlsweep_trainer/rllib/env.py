"""Finds the env that `trainer.rllib.env` names, and inspects one instance of it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rlsweep.api.base import suggest
from rlsweep_trainer import imports, ray_internals
from rlsweep_trainer.envs import BUNDLED
from rlsweep_trainer.failures import InvalidConfig, one_line

_FIELD = "trainer.rllib.env"
_CONFIG_NAMES = ("config", "env_config", "cfg", "env_cfg", "ctx", "env_ctx", "env_context", "_")
# Envs that are known to be plain Python objects, so that creating many of them is cheap.
_LIGHT = ("gymnasium.envs.classic_control.", "gymnasium.envs.toy_text.", "rlsweep_trainer.envs")
_LONGEST_PROBE = 2000


@dataclass(frozen=True)
class Env:
    # What RLlib takes as `config.env`: a Gymnasium id or a class.
    specifier: Any
    # Empty unless it is a multi-agent env.
    agents: tuple[Any, ...] = ()
    multi_agent: bool = False
    # Whether its observations must be flattened for RLlib's own networks.
    structured: bool = False
    # Its time limit, else the length of a random episode. Known only for an env that is cheap to copy.
    episode_steps: int | None = None


def find(name: str, env_config: dict[str, Any]) -> Env:
    specifier = _specifier(name)
    try:
        if isinstance(specifier, str):
            env = gymnasium.make(specifier, **env_config)
        else:
            env = specifier(EnvContext(env_config, worker_index=0, num_workers=0))
    except (gymnasium.error.Error, TypeError, ValueError, KeyError) as error:
        cure = "check it and config.env_config"
        raise InvalidConfig(f"{_FIELD}: {name} cannot be created: {one_line(error)}; {cure}") from error
    if not isinstance(env, gymnasium.Env):
        cure = "return a gymnasium.Env or RLlib's MultiAgentEnv"
        raise InvalidConfig(f"{_FIELD}: {name} returned a {type(env).__name__}; {cure}")
    try:
        return _examine(specifier, env)
    finally:
        env.close()


def _specifier(name: str) -> Any:
    if name in BUNDLED:
        return BUNDLED[name]
    module_name, colon, attribute = name.rpartition(":")
    if not colon:
        if creator := ray_internals.registered_env(name):
            return _as_class(creator)
        if name in gymnasium.registry or "/" in name or f"{name}-v" in " ".join(gymnasium.registry):
            return name
        cure = suggest(name, [*gymnasium.registry, *BUNDLED], "for an env of your own, write module:name")
        raise InvalidConfig(f"{_FIELD}: there is no env {name}; {cure}")
    module = imports.load_module(module_name, _FIELD)
    if not hasattr(module, attribute.partition(".")[0]):
        # The module may register the name as it is imported.
        if creator := ray_internals.registered_env(attribute):
            return _as_class(creator)
        if attribute in gymnasium.registry:
            return name
    creator = imports.load(name, _FIELD)
    if not callable(creator):
        raise InvalidConfig(f"{_FIELD}: {name} is neither a class nor a function that makes an env")
    if not _takes_config(creator):
        return _as_class(lambda config: creator(**config))
    return creator if isinstance(creator, type) else _as_class(creator)


def _takes_config(creator: Callable[..., Any]) -> bool:
    """RLlib passes env_config as one argument, where Gymnasium passes it as keywords."""
    parameters = list(inspect.signature(creator).parameters.values())
    if not parameters or parameters[0].kind in (
        inspect.Parameter.KEYWORD_ONLY,
        inspect.Parameter.VAR_KEYWORD,
    ):
        return False
    first = parameters[0]
    return first.name in _CONFIG_NAMES or "conf" in first.name or "dict" in str(first.annotation).lower()


def _as_class(creator: Callable[[Any], Any]) -> type:
    """RLlib accepts a function only by a registered name, which a checkpoint cannot carry, so wrap it."""

    class EnvCreator:
        def __new__(cls, config: Any) -> Any:
            return creator(config)

    return EnvCreator


def _examine(specifier: Any, env: Any) -> Env:
    inner = env.unwrapped
    if isinstance(inner, MultiAgentEnv):
        agents = tuple(inner.possible_agents or inner.agents)
        spaces = [inner.get_observation_space(agent) for agent in agents]
        return Env(specifier, agents, multi_agent=True, structured=any(map(_structured, spaces)))
    light = type(inner).__module__.startswith(_LIGHT)
    limit = env.spec and env.spec.max_episode_steps
    steps = (limit or _random_episode(env)) if light else None
    return Env(specifier, structured=_structured(env.observation_space), episode_steps=steps)


def _structured(space: Any) -> bool:
    return isinstance(space, Discrete | MultiDiscrete | Dict | Tuple)


def _random_episode(env: Any) -> int:
    env.reset(seed=0)
    env.action_space.seed(0)
    for steps in range(1, _LONGEST_PROBE):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            return steps
    return _LONGEST_PROBE
