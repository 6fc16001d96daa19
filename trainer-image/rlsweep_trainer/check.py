"""Checks RLlib configs as a trial would, for `rlsweep validate`. It imports none of the user's code.

Usage: python -m rlsweep_trainer.check FILE

FILE holds a list of setups for each Sweep, and is overwritten with the answer to each.
"""

import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

from rlsweep.api.trainer import GPU
from rlsweep.runtime.setup import Setup
from rlsweep_trainer import imports, ray_runtime
from rlsweep_trainer.failures import InvalidConfig, one_line
from rlsweep_trainer.hardware import Hardware, extended_resources

# After this long, the rest of a Sweep's trials are left unchecked.
_SECONDS = 10
_IN_ONE_PROCESS = {
    **dict.fromkeys(("num_env_runners", "evaluation_num_env_runners", "num_learners"), 0),
    **dict.fromkeys(("num_aggregator_actors_per_learner", "num_gpus_per_learner"), 0),
    "num_envs_per_env_runner": 1,
    "evaluation_interval": None,
    "evaluation_parallel_to_training": False,
    "use_env_runner_state_server": False,
    "output": None,
    "_validate_config": False,
}


def answer(setup: Setup) -> dict[str, list[str]]:
    from rlsweep_trainer import export
    from rlsweep_trainer.rllib import building, effects, fitting, placement
    from rlsweep_trainer.rllib.config import configure
    from rlsweep_trainer.rllib.findings import Refused

    training = setup.training
    assert training and training.rllib
    cpus, gpus = training.resources.get("cpu") or 1, math.ceil(training.resources.get(GPU, 0))
    hardware = Hardware(
        max(1, int(cpus)), gpus, training.resources.get("memory"), training.pods_per_trial or 1
    )
    problems: list[str] = []
    warnings: list[str] = []
    try:
        export.check_formats(training.export)
    except ValueError as error:
        problems.append(f"trainer.export: {error}")
    try:
        configured = configure(training.rllib, setup.params, 0, hardware, training.swept or ())
        config, unchecked = configured.config, configured.findings.unchecked
        warnings = [*configured.warnings().values(), *(f"not checked: {each}" for each in unchecked)]
        fitting.require_resources(config, training, hardware)
        if hardware.pods > 1:
            warnings += placement.place(config, hardware, extended_resources(training)).notices(hardware.pods)
        needs_cluster = config.is_offline or config.offline_evaluation_interval
        if not (unchecked or needs_cluster) and config.algo_class.__name__ in effects.ALGORITHMS:
            building.build(config.update_from_dict(_IN_ONE_PROCESS), Path.cwd(), fast=False).stop()
    except imports.Forbidden as error:
        warnings.append(f"not checked: {error}")
    except Refused as error:
        problems += error.problems
    except InvalidConfig as error:
        problems.append(str(error))
    except Exception as error:
        # This may be a fault of this machine, and must not cost the other Sweeps their answers.
        warnings.append(f"not checked, because the trainer failed here: {one_line(error)}")
    return {"problems": problems, "warnings": warnings}


def answers(setups: list[Any]) -> list[dict[str, list[str]]]:
    found = [answer(Setup.model_validate(each)) for each in setups[:1]]
    deadline = time.monotonic() + _SECONDS
    return found + [answer(Setup.model_validate(each)) for each in setups[1:] if time.monotonic() < deadline]


if __name__ == "__main__":
    ray_runtime.set_environment()
    imports.forbid_user_code()
    file = Path(sys.argv[1])
    file.write_text(json.dumps([answers(each) for each in json.loads(file.read_text())]))
    # Unloading torch takes a second.
    os._exit(0)
