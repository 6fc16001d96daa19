"""A two-agent game. The sender sees a secret and shows a symbol, and the receiver guesses the secret."""

from gymnasium.spaces import Discrete
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Signalling(MultiAgentEnv):
    def __init__(self, config=None):
        super().__init__()
        self.symbols = (config or {}).get("symbols", 2)
        self.agents = self.possible_agents = ["sender", "receiver"]
        self.observation_spaces = {agent: Discrete(self.symbols) for agent in self.agents}
        self.action_spaces = {agent: Discrete(self.symbols) for agent in self.agents}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.secret = int(self.np_random.integers(self.symbols))
        return {"sender": self.secret}, {}

    def step(self, actions):
        if "sender" in actions:
            return {"receiver": int(actions["sender"])}, {}, {"__all__": False}, {"__all__": False}, {}
        reward = float(actions["receiver"] == self.secret)
        observations = dict.fromkeys(self.agents, self.secret)
        return observations, dict.fromkeys(self.agents, reward), {"__all__": True}, {"__all__": False}, {}
