"""Small Gymnasium environments that cannot be solved without memory."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

Config = Mapping[str, Any] | None
Info = dict[str, Any]
Vector = NDArray[np.float32]


def _option(env: object, config: Config, name: str, *, default: int, minimum: int) -> int:
    value = (config or {}).get(name, default)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(
            f"env_config.{name} of {type(env).__name__} must be an integer of at least {minimum}, "
            f"not {value!r}"
        )
    return int(value)


def _reject_unknown_options(env: object, config: Config, *known: str) -> None:
    # A misspelt option would otherwise train on the default task and look like a result.
    unknown = sorted(set(config or {}) - set(known))
    if unknown:
        raise ValueError(
            f"env_config.{unknown[0]} is not an option of {type(env).__name__}: use {' or '.join(known)}"
        )


class RepeatAfterMe(gym.Env[int, int]):
    """Answer each random bit with the one shown `repeat_delay` steps before it: +1 if right, else -1.

    Bits from before the episode count as 0, so a perfect return is `episode_len`.
    """

    def __init__(self, config: Config = None) -> None:
        _reject_unknown_options(self, config, "repeat_delay", "episode_len")
        self._delay = _option(self, config, "repeat_delay", default=1, minimum=0)
        self._episode_len = _option(self, config, "episode_len", default=100, minimum=1)
        self.observation_space = Discrete(2)
        self.action_space = Discrete(2)
        self._shown: deque[int] = deque(maxlen=self._delay + 1)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self._shown.extend([0] * self._delay)
        self._steps = 0
        return self._show_bit(), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        reward = 1.0 if action == self._shown[0] else -1.0
        self._steps += 1
        return self._show_bit(), reward, self._steps >= self._episode_len, False, {}

    def _show_bit(self) -> int:
        self._shown.append(int(self.np_random.integers(2)))
        return self._shown[-1]


class RepeatInitialObs(gym.Env[int, int]):
    """Answer every step with the bit shown at the start, after which only 0 is shown: +1 or -1."""

    def __init__(self, config: Config = None) -> None:
        _reject_unknown_options(self, config, "episode_len")
        self._episode_len = _option(self, config, "episode_len", default=100, minimum=1)
        self.observation_space = Discrete(2)
        self.action_space = Discrete(2)
        self._bit = 0
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self._bit = int(self.np_random.integers(2))
        self._steps = 0
        return self._bit, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        self._steps += 1
        return 0, 1.0 if action == self._bit else -1.0, self._steps >= self._episode_len, False, {}


class LookAndPush(gym.Env[Vector, int]):
    """Look at a sign, walk a corridor, then push the button that the sign named: +10 or -10.

    Action 0 looks and action 1 walks on; at the buttons, the action is the button. Every other step
    costs 1, so looking once earns 7 and a blind guess -2 on average. Observations are one-hot.
    """

    SIGN_0, SIGN_1, ENTRANCE, CORRIDOR, BUTTONS = range(5)
    LOOK, WALK = range(2)

    def __init__(self, config: Config = None) -> None:
        _reject_unknown_options(self, config, "episode_len")
        self._episode_len = _option(self, config, "episode_len", default=20, minimum=1)
        self.observation_space = Box(0.0, 1.0, (5,), np.float32)
        self.action_space = Discrete(2)
        self._button = 0
        self._place = self.ENTRANCE
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Vector, Info]:
        super().reset(seed=seed)
        self._button = int(self.np_random.integers(2))
        self._place = self.ENTRANCE
        self._steps = 0
        return self._view(self._place), {}

    def step(self, action: int) -> tuple[Vector, float, bool, bool, Info]:
        self._steps += 1
        if self._place == self.BUTTONS:
            return self._view(self._place), 10.0 if action == self._button else -10.0, True, False, {}
        if action == self.WALK:
            self._place += 1
        # The sign is visible only at the entrance, so the agent must remember it along the corridor.
        seen = self.SIGN_0 + self._button if self._place == self.ENTRANCE else self._place
        return self._view(seen), -1.0, False, self._steps >= self._episode_len, {}

    def _view(self, index: int) -> Vector:
        return np.eye(5, dtype=np.float32)[index]


class StatelessCartPole(gym.Env[Vector, int]):
    """CartPole-v1 that shows the cart's position and the pole's angle, but neither velocity."""

    _VISIBLE = np.array([0, 2])

    def __init__(self, config: Config = None) -> None:
        _reject_unknown_options(self, config, "episode_len")
        self._episode_len = _option(self, config, "episode_len", default=500, minimum=1)
        self._cart = CartPoleEnv()
        full = self._cart.observation_space
        assert isinstance(full, Box)
        self.observation_space = Box(full.low[self._VISIBLE], full.high[self._VISIBLE], dtype=np.float32)
        self.action_space = Discrete(2)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Vector, Info]:
        super().reset(seed=seed)
        self._cart.np_random = self.np_random
        self._steps = 0
        observation, info = self._cart.reset()
        return observation[self._VISIBLE], info

    def step(self, action: int) -> tuple[Vector, float, bool, bool, Info]:
        observation, reward, fell, _, info = self._cart.step(action)
        self._steps += 1
        return observation[self._VISIBLE], float(reward), fell, self._steps >= self._episode_len, info


BUNDLED: dict[str, type] = {
    "RepeatAfterMe": RepeatAfterMe,
    "RepeatAfterMeEnv": RepeatAfterMe,
    "RepeatInitialObs": RepeatInitialObs,
    "RepeatInitialObsEnv": RepeatInitialObs,
    "LookAndPush": LookAndPush,
    "StatelessCartPole": StatelessCartPole,
}
