import pickle
from pathlib import Path

import numpy as np

from in_process import cli
from rlsweep.api.status import SweepStatus
from rlsweep.cluster.kube.events import sweep_events
from search_sweeps import (
    FLAGSHIP,
    POPULATION,
    TASKS,
    ZIGZAG,
    check_flagship,
    check_population,
    check_tasks,
    check_zigzag,
)
from sweeps import SCORE, grid, manifest, python

# Never ends by itself, and is far faster than any signal.
FUNCTION = """
import json, pathlib, tempfile
from ray import tune

def climb(config):
    start = tune.get_checkpoint()
    height = json.loads(pathlib.Path(start.path, "height").read_text()) if start else 0
    while True:
        height += config["lr"]
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "height").write_text(json.dumps(height))
            tune.report({"score": height}, checkpoint=tune.Checkpoint.from_directory(folder))
"""


def test_tpe_with_pruning_and_confirmation(laptop):
    status = laptop.run(manifest(**FLAGSHIP))["status"]
    check_flagship(status, laptop.trials(), laptop.folder)
    more = laptop.run(manifest(**FLAGSHIP | {"confirm": {"top": 1, "seeds": 3}}))["status"]
    assert (more["best"]["seeds"], more["best"]["value"]) == (3, 6)


def test_gp_over_tasks_with_a_constraint(laptop):
    check_tasks(laptop.run(manifest(**TASKS))["status"], laptop.trials(), laptop.folder)
    shown = cli("best", "test", "--dir", laptop.runs).stdout
    assert "2 seeds on each of 2 tasks" in shown and "small: 0.99 on average; its best seed is test-" in shown
    assert "x=0.5 y=0.5 on big" in cli("trials", "test", "--dir", laptop.runs).stdout
    assert '"task"' in cli("trials", "test", "--dir", laptop.runs, "-o", "csv").stdout


def test_failed_seeds_are_shown_wherever_the_winner_is(laptop):
    program = python('report(score=500 if int(sys.argv[1]) < 2 else float("nan"))')["command"]
    trainer = {"command": [*program, "${trial.index}"]}
    sweep = laptop.run(manifest(trainer=trainer, objective=SCORE, confirm={"top": 1, "seeds": 5}))
    assert "interval" not in sweep["status"]["best"]
    where = ("--dir", laptop.runs)
    for arguments in (["list"], ["best", "test"], ["trials", "test", "--ranked"], ["watch", "test"]):
        assert "4 failed seeds of 5" in cli(*arguments, *where).output, arguments
    [*_, complete, _] = sweep_events(SweepStatus(), SweepStatus.model_validate(sweep["status"]))
    assert complete.message.endswith("with 500 and 4 failed seeds of 5")


def test_a_ppo_grid_whose_first_three_points_are_invalid_reaches_the_valid_ones(laptop):
    sweep = manifest(
        trainer={"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}},
        config={"num_epochs": 1, "minibatch_size": 128},
        parameters=grid(train_batch_size_per_learner=[64, 128], lr=[0.01, 0.001, 0.0001]),
        objective={"metric": "env_runners/episode_return_mean", "mode": "Max"},
        stop={"training_iteration": 1},
    )
    laptop.run(sweep)
    assert [trial["status"]["phase"] for trial in laptop.trials()] == ["Failed"] * 3 + ["Succeeded"] * 3


def test_pbt_of_a_command_with_fewer_slots_than_trials(laptop):
    check_population(laptop.run(manifest(**POPULATION))["status"], laptop.trials())


def test_pbt_of_a_tune_function(laptop):
    (laptop.path / "user.py").write_text(FUNCTION)
    sweep = laptop.run(manifest(**POPULATION | {"trainer": {"trainable": "user:climb", "loggers": []}}))
    check_population(sweep["status"], laptop.trials())


def weights(checkpoint):
    file = Path(checkpoint, "learner_group/learner/rl_module/default_policy/module_state.pkl")
    return np.concatenate([np.ravel(each) for each in pickle.loads(file.read_bytes()).values()])


def test_a_ppo_clone_makes_its_first_update_at_its_own_learning_rate(laptop):
    one_update_a_step = {"train_batch_size_per_learner": 64, "minibatch_size": 64, "num_epochs": 1}
    sweep = manifest(
        trainer={"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}, "loggers": []},
        config={"num_env_runners": 0, "model_config": {"fcnet_hiddens": [16]}} | one_update_a_step,
        parameters=[{"name": "lr", "values": [0.0001, 0.01]}],
        search={"algorithm": "PBT", "pbt": {"interval": 1}},
        objective={"metric": "learners/default_policy/default_optimizer_learning_rate", "mode": "Max"},
        stop={"step": 2},
        checkpoints={"every": 0},
        maxTrials=2,
    )
    laptop.run(sweep)
    trials = laptop.trials()
    [parent] = [
        trial for trial in trials if trial["metadata"]["name"] == trials[2]["spec"]["parent"]["trial"]
    ]
    # With one slot the parent has ended before its clone starts, and must have kept what it owes.
    start = weights(laptop.folder(parent) / "checkpoint_000001")
    for trial, rate in ((parent, 0.01), (trials[2], 0.0001)):
        assert trial["spec"]["parameters"] == {"lr": rate}
        moved = np.abs(weights(laptop.folder(trial) / "checkpoint_000002") - start).max()
        # Adam moves a weight by about the learning rate at most, in each update.
        assert rate / 2 < moved < rate * 2.5


def test_the_interval_counts_every_curve(laptop):
    check_zigzag(laptop.run(manifest(**ZIGZAG))["status"])
