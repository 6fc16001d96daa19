"""Learns FrozenLake with a table of action values. The config group `agent` chooses the update rule."""

import logging

import gymnasium as gym
import hydra
import numpy as np

log = logging.getLogger(__name__)


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    env, rng = gym.make("FrozenLake-v1", is_slippery=False), np.random.default_rng(cfg.seed)
    values = np.zeros((env.observation_space.n, env.action_space.n))

    def act(state):
        best = np.flatnonzero(values[state] == values[state].max())
        return rng.integers(env.action_space.n) if rng.random() < cfg.agent.epsilon else rng.choice(best)

    for epoch in range(1, cfg.epochs + 1):
        wins = 0
        for _ in range(cfg.episodes):
            state, done = env.reset()[0], False
            action = act(state)
            while not done:
                after, reward, terminated, truncated, _ = env.step(action)
                following = act(after)
                future = values[after, following] if cfg.agent.on_policy else values[after].max()
                values[state, action] += cfg.agent.lr * (reward + cfg.gamma * future - values[state, action])
                state, action, done = after, following, terminated or truncated
            wins += reward
        log.info(f"{cfg.agent.name} at lr {cfg.agent.lr}: epoch={epoch} success={wins / cfg.episodes}")


if __name__ == "__main__":
    main()
