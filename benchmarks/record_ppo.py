"""Records the PPO learning curves that the pruning and confirmation benchmarks replay.

Every configuration is trained on every seed, all in one process, as starting RLlib takes longer than
such a training. Running again goes on where the file ends.
"""

import argparse
import json
import math
import random
import time
from pathlib import Path
from typing import Any

from rlsweep.api.search import Parameter
from rlsweep.api.trainer import RLlib
from rlsweep.planning.samplers.space import Configuration, Space

CURVES = Path(__file__).parent / "data" / "ppo-cartpole.jsonl"
SETS = 30
ITERATIONS = 16
CONFIG = {
    "num_env_runners": 0,
    "num_envs_per_env_runner": 8,
    "train_batch_size_per_learner": 512,
    "minibatch_size": 256,
    "num_epochs": 3,
    "metrics_num_episodes_for_smoothing": 10,
    "model_config": {"fcnet_hiddens": [32, 32]},
}
PARAMETERS: list[dict[str, Any]] = [
    {"name": "lr", "float": {"min": 0.0003, "max": 0.1, "log": True}},
    {"name": "lambda_", "float": {"min": 0.8, "max": 1}},
    {"name": "clip_param", "float": {"min": 0.1, "max": 0.4}},
    {"name": "entropy_coeff", "float": {"min": 0.0001, "max": 0.03, "log": True}},
]


def configurations() -> list[Configuration]:
    space, rng = Space([Parameter.model_validate(each) for each in PARAMETERS]), random.Random(0)
    return [{name: float(f"{value:.3g}") for name, value in space.sample(rng).items()} for _ in range(SETS)]


def recorded() -> list[dict[str, Any]]:
    return [json.loads(line) for line in CURVES.read_text().splitlines()] if CURVES.exists() else []


def train(parameters: Configuration, seed: int) -> list[float | None]:
    """The mean return after each iteration; None where no episode ended."""
    from rlsweep_trainer import hardware, ray_internals
    from rlsweep_trainer.rllib import config, fitting, state

    hardware.limit_threads(1)
    ray_internals.do_without_cluster()
    rllib = RLlib(algorithm="PPO", env="CartPole-v1")
    machine = hardware.Hardware(cpus=1, gpus=0)
    algorithm = config.configure(rllib, CONFIG | parameters, seed, machine).config.build_algo()
    state.on_learners(algorithm, fitting.fuse_adam)
    curve = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(ITERATIONS)]
    algorithm.stop()
    return [None if math.isnan(value) else round(float(value), 1) for value in curve]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    runs = [each for _ in range(parser.parse_args().seeds) for each in enumerate(configurations())]
    for run, (number, parameters) in list(enumerate(runs))[len(recorded()) :]:
        start, seed = time.process_time(), 1000 * (run + 1)
        returns = train(parameters, seed)
        line = {"set": number, "parameters": parameters, "seed": seed, "returns": returns}
        with CURVES.open("a") as file:
            print(json.dumps(line, separators=(",", ":")), file=file)
        print(f"{run + 1}/{len(runs)}: {returns[-1]} in {time.process_time() - start:.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
