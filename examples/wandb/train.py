"""Finds a linear policy for CartPole by the cross-entropy method, with W&B for its settings and metrics."""

import gymnasium as gym
import numpy as np
import wandb

wandb.init(
    project="cartpole", config={"generations": 8, "population": 16, "elite": 4, "noise": 1.0, "seed": 0}
)
config = wandb.config
env, rng = gym.make("CartPole-v1", max_episode_steps=200), np.random.default_rng(config.seed)
env.reset(seed=config.seed)


def play(weights):
    observation, done, total = env.reset()[0], False, 0
    while not done:
        observation, reward, terminated, truncated, _ = env.step(int(observation @ weights > 0))
        done, total = terminated or truncated, total + reward
    return total


mean, spread = np.zeros(4), np.full(4, config.noise)
for _ in range(config.generations):
    population = rng.normal(mean, spread, (config.population, 4))
    returns = np.array([play(weights) for weights in population])
    elite = population[returns.argsort()[-config.elite :]]
    mean, spread = elite.mean(axis=0), elite.std(axis=0)
    wandb.log({"return": returns.mean(), "spread": spread.mean()})
wandb.finish()
