import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
RLSWEEP = str(Path(sys.executable).with_name("rlsweep"))


def rlsweep(folder, *arguments):
    done = subprocess.run(
        [RLSWEEP, *arguments, "--dir", folder, "-o", "json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return (
        [json.loads(line) for line in done.stdout.splitlines()]
        if arguments[0] == "run"
        else json.loads(done.stdout)
    )


def best_checkpoint(sweep):
    return Path(urlparse(sweep["status"]["best"]["checkpoint"]).path)


def test_tune_function(tmp_path):
    (sweep,) = rlsweep(tmp_path, "run", EXAMPLES / "tune-function.yaml")
    trials = rlsweep(tmp_path, "trials", "tune-function")

    assert sweep["status"]["best"]["parameters"] == {"rate": 0.1}
    assert [trial["status"]["metrics"]["timesteps_total"] for trial in trials] == [99, 99]
    assert json.loads((best_checkpoint(sweep) / "state.json").read_text())[1] == 100


def test_tune_class(tmp_path):
    search, export = rlsweep(tmp_path, "run", EXAMPLES / "tune-class.yaml")

    assert search["status"]["best"]["parameters"] == {"epsilon": 0.1}
    assert best_checkpoint(search).name == "checkpoint_000006"
    assert not (best_checkpoint(search).parent / "result.json").exists()
    folder = best_checkpoint(export).parent
    assert sorted(path.name for path in folder.glob("checkpoint_*")) == [
        "checkpoint_000004",
        "checkpoint_000005",
    ]
    assert json.loads((folder / "export/model.json").read_text()) == {"arm": 2}
    lines = (folder / "rewards.txt").read_text().splitlines()
    assert [line.split()[:2] for line in lines] == [["bandit-0", str(step)] for step in range(1, 6)]


def test_rllib_legacy(tmp_path):
    (sweep,) = rlsweep(tmp_path, "run", EXAMPLES / "rllib-legacy.yaml")
    (trial,) = rlsweep(tmp_path, "trials", "rllib-legacy")

    status = trial["status"]
    assert status["step"] == 4
    assert status["value"] == status["metrics"]["env_runners/episode_return_mean"]
    assert [ranking["name"] for ranking in sweep["status"]["rankings"]] == ["policy-loss", "fewest-episodes"]
    assert [warning["reason"] for warning in status["warnings"]] == ["ConfigTranslated", "MetricTranslated"]


def test_multi_agent(tmp_path):
    (sweep,) = rlsweep(tmp_path, "run", EXAMPLES / "multi-agent.yaml")

    assert sweep["status"]["best"]["value"] >= 1.6
    exports = best_checkpoint(sweep).parent.glob("export/*/policy.pt")
    assert {path.parent.name for path in exports} == {"speaker", "listener"}


def test_tasks_and_algorithms(tmp_path):
    # DQN learns from step 1,000 on, with an update for each step.
    changes = ["stop.num_env_steps_sampled_lifetime=1100", "config.min_sample_timesteps_per_iteration=100"]
    changes += ["parameters[1].values=[0.01]"]
    (sweep,) = rlsweep(tmp_path, "run", EXAMPLES / "tasks.yaml", *(f"--set={each}" for each in changes))
    trained = []
    for trial in rlsweep(tmp_path, "trials", "tasks"):
        config = json.loads(Path(urlparse(trial["spec"]["folder"]).path, "effective_config.json").read_text())
        trained.append((config["env"], config["lr"], "double_q" in config, config["minibatch_size"]))
    assert trained == [
        (env, *rest)
        for rest in ((0.01, False, 256), (0.0005, True, None))
        for env in ("CartPole-v1", "Acrobot-v1")
    ]
    best = sweep["status"]["best"]
    cartpole, acrobot = (task["value"] for task in best["tasks"])
    assert best["value"] == pytest.approx(((cartpole - 20) / 480 + (acrobot + 500) / 420) / 2)


@pytest.mark.parametrize("name", ["mujoco", "box2d", "atari"])
def test_a_standard_benchmark_trains_a_step_and_exports(tmp_path, name):
    changes = ["stop={training_iteration: 1}", "parameters[0].values=[0.001]", "resources={}"]
    changes += ["config.train_batch_size_per_learner=256", "config.num_epochs=1", "trainer.export=[ONNX]"]
    changes += ["objective.metric=learners/default_policy/vf_loss"]
    (sweep,) = rlsweep(tmp_path, "run", EXAMPLES / f"{name}.yaml", *(f"--set={each}" for each in changes))
    (trial,) = rlsweep(tmp_path, "trials", sweep["metadata"]["name"])

    assert trial["status"]["value"] > 0
    assert not trial["status"].get("warnings")
    assert (best_checkpoint(sweep).parent / "export/policy.onnx").exists()
