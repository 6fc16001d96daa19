"""Trains Stable-Baselines3's PPO, saves it as it goes, and can resume from a saved model."""

import argparse

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--timesteps", type=int, default=50_000)
parser.add_argument("--lr", type=float, default=3e-4)
parser.add_argument("--sizes", type=int, nargs="+", default=[64, 64])
parser.add_argument("--resume", help="a saved model to train on from")
args = parser.parse_args()

torch.set_num_threads(1)
env = make_vec_env(args.env, n_envs=4, seed=args.seed)
if args.resume:
    model = PPO.load(args.resume, env)
else:
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=args.lr,
        n_steps=256,
        batch_size=256,
        policy_kwargs={"net_arch": args.sizes},
        seed=args.seed,
        tensorboard_log="tensorboard",
        verbose=1,
    )
save = CheckpointCallback(save_freq=256, save_path="models")
model.learn(args.timesteps - model.num_timesteps, callback=save, reset_num_timesteps=False)
