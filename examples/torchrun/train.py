"""REINFORCE on a contextual bandit. Each process plays its own rounds, and they average their gradients."""

import argparse
import json
from pathlib import Path

import torch
import torch.distributed as dist

ARMS, ROUNDS = 4, 256

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--updates", type=int, default=30)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path())
parser.add_argument("--resume")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, processes = dist.get_rank(), dist.get_world_size()
torch.manual_seed(args.seed)
policy = torch.nn.Linear(ARMS, ARMS)
optimizer = torch.optim.Adam(policy.parameters(), args.lr)
done = 0
if args.resume:
    saved = torch.load(args.resume)
    policy.load_state_dict(saved["policy"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]

for step in range(done + 1, args.updates + 1):
    torch.manual_seed(hash((args.seed, step, rank)))
    best_arm = torch.randint(ARMS, (ROUNDS,))
    choice = torch.distributions.Categorical(logits=policy(torch.eye(ARMS)[best_arm]))
    arm = choice.sample()
    rewards = (arm == best_arm).float()
    reward = rewards.mean()
    optimizer.zero_grad()
    (-choice.log_prob(arm) * (rewards - reward)).mean().backward()
    for tensor in (reward, *(parameter.grad for parameter in policy.parameters())):
        dist.all_reduce(tensor)
        tensor /= processes
    optimizer.step()

    # Only the first pod's reports are read.
    if rank == 0:
        report = {"step": step, "metrics": {"reward": reward.item(), "processes": processes}}
        if step % 10 == 0:
            report["checkpoint"] = f"step-{step}.pt"
            state = {"policy": policy.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, args.out / report["checkpoint"])
        print("RLSWEEP", json.dumps(report))

dist.destroy_process_group()
