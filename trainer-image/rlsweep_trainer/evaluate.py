"""Plays episodes with an RLlib checkpoint, for `rlsweep evaluate`.

python -m rlsweep_trainer.evaluate CHECKPOINT RESULT_FILE EPISODES SEED EXPLORE
"""

import json
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from rlsweep_trainer import imports, ray_runtime


def play(checkpoint: Path, episodes: int, seed: int, explore: bool) -> dict[str, list[Any]]:
    """Play with the trial's env runner, so that filters, memory and action scaling match training."""
    import torch
    from ray.rllib.core import COMPONENT_RL_MODULE
    from ray.rllib.core.rl_module import MultiRLModule

    from rlsweep_trainer import ray_internals

    torch.set_num_threads(1)
    ray_internals.do_without_cluster()
    saved = checkpoint / "env_runner"
    made = pickle.loads((saved / "class_and_ctor_args.pkl").read_bytes())
    config = made["ctor_args_and_kwargs"][1]["config"].copy(copy_frozen=False)
    # With several envs at once, the first episodes to end would be the shortest.
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=1, num_gpus_per_env_runner=0)
    config.env_runners(create_env_on_local_worker=True)
    config.learners(num_learners=0, num_gpus_per_learner=0).debugging(seed=seed)
    runner = made["class"](config=config)
    try:
        runner.restore_from_path(str(saved))
        # Only the learner's weights are saved.
        learned = MultiRLModule.from_checkpoint(str(checkpoint / "learner_group/learner/rl_module"))
        runner.set_state({COMPONENT_RL_MODULE: learned.get_state(inference_only=True)})
        played = runner.sample(num_episodes=episodes, explore=explore)[:episodes]
    finally:
        runner.stop()
    return {
        "returns": [float(each.get_return()) for each in played],
        "lengths": [len(each) for each in played],
    }


def main(checkpoint: str, result: str, episodes: str, seed: str, explore: str) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    imports.expose(Path.cwd())
    ray_runtime.set_environment()
    try:
        outcome = play(Path(checkpoint), int(episodes), int(seed), explore == "1")
    except ModuleNotFoundError as error:
        sys.exit(f"the checkpoint needs the module {error.name}; install it, or give its folder with --code")
    Path(result).write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
