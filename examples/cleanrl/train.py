"""REINFORCE in one file, with tyro for its options and TensorBoard for its metrics, as in CleanRL."""

from dataclasses import dataclass

import gymnasium as gym
import torch
import tyro
from torch.utils.tensorboard import SummaryWriter


@dataclass
class Args:
    env_id: str = "CartPole-v1"
    seed: int = 1
    total_timesteps: int = 20_000
    learning_rate: float = 0.003
    gamma: float = 0.99
    norm_returns: bool = True


args = tyro.cli(Args)
torch.manual_seed(args.seed)
torch.set_num_threads(1)
env = gym.make(args.env_id)
env.reset(seed=args.seed)
policy = torch.nn.Sequential(
    torch.nn.Linear(env.observation_space.shape[0], 32),
    torch.nn.Tanh(),
    torch.nn.Linear(32, env.action_space.n),
)
optimizer = torch.optim.Adam(policy.parameters(), lr=args.learning_rate)
writer = SummaryWriter("runs/reinforce")

global_step = 0
while global_step < args.total_timesteps:
    observation, done, log_probs, rewards = env.reset()[0], False, [], []
    while not done:
        choices = policy(torch.as_tensor(observation)).log_softmax(0)
        action = torch.multinomial(choices.exp(), 1).item()
        observation, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        log_probs.append(choices[action])
        rewards.append(reward)
    global_step += len(rewards)

    returns = torch.zeros(len(rewards) + 1)
    for at in reversed(range(len(rewards))):
        returns[at] = rewards[at] + args.gamma * returns[at + 1]
    if args.norm_returns:
        returns = (returns - returns.mean()) / returns.std()
    loss = -(torch.stack(log_probs) * returns[:-1]).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    writer.add_scalar("charts/episodic_return", sum(rewards), global_step)
    writer.add_scalar("losses/policy_loss", loss.item(), global_step)

torch.save(policy.state_dict(), "runs/reinforce/policy.pt")
writer.close()
