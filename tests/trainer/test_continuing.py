"""`continue`, `history` and `export` with the bundled trainer, on a disk and in a real S3 server."""

import pytest

import rlsweep
from s3_server import s3_server
from sweeps import ROOT, grid

RETURN = "env_runners/episode_return_mean"


def test_ppo_goes_on_with_its_weights_its_steps_and_its_counters(tmp_path):
    sweep = rlsweep.define(
        "ppo",
        trainer={"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}},
        config={"num_env_runners": 0, "train_batch_size_per_learner": 1000, "num_epochs": 5, "lr": 0.003},
        objective={"metric": RETURN, "mode": "Max"},
        stop={"training_iteration": 5, RETURN: 499},
    )
    first = rlsweep.run(sweep, dir=tmp_path, code=tmp_path)
    later = first.continue_("longer", ["stop.training_iteration=7"])
    before, after = (
        each.history().pivot(index="step", columns="metric", values="value") for each in (first, later)
    )
    assert dict(after["num_env_steps_sampled_lifetime"]) == pytest.approx({6: 6000, 7: 7000}, abs=20)
    assert after[RETURN][6] > 1.5 * before[RETURN][1] and not later.get().status.condition("Degraded")


def test_a_sweep_in_a_bucket_is_continued_exported_and_deleted_alone(tmp_path, monkeypatch):
    with s3_server() as s3:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        sweep = rlsweep.define(
            "bandit",
            trainer={"trainable": "tune_class:Bandit"},
            config={"pulls": 10},
            parameters=grid(epsilon=[0.1]),
            objective={"metric": "mean_reward", "mode": "Max"},
            stop={"training_iteration": 2},
            storage={"uri": f"s3://{s3.bucket}/team"},
        )
        first = rlsweep.run(sweep, dir=tmp_path, code=ROOT / "examples")
        folder = first.get().status.folder.removeprefix(f"s3://{s3.bucket}/")
        s3.write(f"{folder}-other/file", b"kept")
        with pytest.warns(match="limit of its own"):
            in_bucket = first.continue_("longer")
        on_disk = first.continue_("on-disk", ["storage=null"])
        for later in (in_bucket, on_disk):
            assert list(later.history("timesteps_total")["value"]) == [30, 40]
        assert len(list(first.pull_tensorboard(tmp_path / "tb").glob("*/events.out.tfevents.*"))) == 1

        history, saved = first.history(), first.export(tmp_path / "saved")
        first.delete(files=True)
        assert (s3.files(folder), s3.read(f"{folder}-other/file")) == ([], b"kept")
        assert in_bucket.history("timesteps_total")["step"].tolist() == [3, 4]
    assert rlsweep.attach("bandit", dir=saved.parent).history().equals(history)
