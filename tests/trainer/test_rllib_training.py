import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from rlsweep_trainer import ray_internals
from rlsweep_trainer.rllib.fast import updates
from trainer.launcher import ForkingLauncher, Launcher

PPO = {"algorithm": "PPO", "env": "CartPole-v1"}
TINY = {
    "train_batch_size_per_learner": 128,
    "minibatch_size": 64,
    "num_epochs": 2,
    "lr": 0.01,
    # So low that the KL coefficient grows at every step.
    "kl_target": 1e-9,
    "model_config": {"fcnet_hiddens": [8]},
}
RETURN, STEPS = "env_runners/episode_return_mean", "num_env_steps_sampled_lifetime"
LEARNER = "learners/default_policy"

WATCH = """
    import json, os, time, psutil, ray
    from ray.rllib.callbacks.callbacks import RLlibCallback

    class Watch(RLlibCallback):
        def on_train_result(self, *, algorithm, result, **kwargs):
            result["cluster"] = ray.is_initialized()
            family = psutil.Process().children(recursive=True)
            result["dashboards"] = sum("dashboard.py" in " ".join(each.cmdline()) for each in family)
            print("family", json.dumps([each.pid for each in family]))
            if algorithm.iteration == int(os.environ.get("HANG_AT", 0)):
                print("hanging")
                time.sleep(600)
"""


def until(step, *metrics):
    return {"stop": {"step": step}, "questions": {name: {"metric": name, "mode": "Max"} for name in metrics}}


def learner_state(checkpoint, part=""):
    (path,) = (checkpoint / "learner_group/learner" / part).glob("*state.pkl")
    return pickle.loads(path.read_bytes())


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A PPO trial of four steps that was interrupted in its third: the trial and both attempts."""
    trial = Launcher(tmp_path_factory.mktemp("ppo"), WATCH)
    params = {**TINY, "callbacks": "user:Watch"}
    orders = {
        "rllib": PPO,
        "scoring": until(4, RETURN),
        "checkpoints": {"keep": 4},
        "loggers": ["JSON"],
        "export": ["TorchScript"],
    }
    first = trial.run(params, env={"HANG_AT": "3"}, signal_when="hanging", **orders)
    return trial, first, trial.run(params, **orders).succeeded()


def test_this_release_of_ray_is_one_that_its_internals_were_tested_on():
    assert ray_internals.tested()


def test_another_release_of_ray_is_left_as_it_is(monkeypatch):
    import ray

    monkeypatch.setattr(ray, "__version__", "3.0.0")
    before = ray.put, ray.get
    ray_internals.do_without_cluster()

    assert (ray.put, ray.get) == before


@pytest.mark.parametrize("flaw", [0.5, np.nan, np.inf])
def test_the_quick_check_of_gradients_gives_rllibs_own_update(flaw):
    import gymnasium
    from ray.rllib.algorithms.ppo import PPOConfig

    def weights(quick):
        torch.manual_seed(0)
        learner = PPOConfig().environment("CartPole-v1").build_learner(env=gymnasium.make("CartPole-v1"))
        if quick:
            updates.check_gradients_at_once(learner)
            assert "apply_gradients" in vars(learner)
        gradients = {reference: torch.randn_like(p) for reference, p in learner._params.items()}
        next(iter(gradients.values())).view(-1)[0] = flaw
        learner.apply_gradients(gradients)
        return torch.cat([parameter.flatten() for parameter in learner._params.values()])

    torch.testing.assert_close(weights(True), weights(False), rtol=0, atol=0, equal_nan=True)


def test_no_cluster_starts_for_a_trial_that_needs_none(resumed):
    _, _, second = resumed

    assert second.values("cluster") == [0] * 4
    assert second.warnings == []


def test_a_resume_keeps_counters_time_optimizer_and_kl_coefficient(resumed):
    trial, first, second = resumed

    assert (first.code, first.summary.checkpoint.path) == (143, "checkpoint_000002")
    assert second.reports[:2] == first.reports
    assert [row["training_iteration"] for row in trial.results()] == [1, 2, 3, 4]
    assert second.values(STEPS) == [128, 256, 384, 512]
    assert second.values("time_total_s") == pytest.approx(np.cumsum(second.values("time_this_iter_s")))
    assert second.values(f"{LEARNER}/curr_kl_coeff") == pytest.approx([0.2 * 1.5**n for n in (1, 2, 3, 4)])
    episodes = np.cumsum(second.values("env_runners/num_episodes"))
    assert second.values("env_runners/num_episodes_lifetime") == list(episodes)
    counts = [
        next(iter(learner_state(trial.folder / name)["optimizer"].values()))["state"]["state"][0]["step"]
        for name in trial.checkpoints()
    ]
    assert all(np.diff(counts) >= 4), counts


def test_rllib_and_tune_open_the_folder_and_the_export_acts_alike(resumed):
    from ray.rllib.core.rl_module import RLModule
    from ray.tune import Result

    trial, _, second = resumed
    checkpoint = trial.folder / second.summary.checkpoint.path
    result = Result.from_path(trial.folder)
    module = RLModule.from_checkpoint(checkpoint / "learner_group/learner/rl_module/default_policy")
    observations = torch.rand(3, 4)
    (exported,) = torch.jit.load(trial.folder / "export/policy.pt")(observations)

    assert (result.checkpoint.path, result.config["lr"]) == (str(checkpoint), 0.01)
    assert list(result.metrics_dataframe[RETURN]) == second.values(RETURN)
    torch.testing.assert_close(
        exported, module.forward_inference({"obs": observations})["action_dist_inputs"]
    )
    effective = json.loads((trial.folder / "effective_config.json").read_text())
    assert (effective["seed"], effective["num_env_runners"], effective["gamma"]) == (7, 0, 0.99)

    code = (
        "from rlsweep_trainer import ray_internals; ray_internals.do_without_cluster();"
        "from ray.rllib.algorithms import Algorithm;"
        f"print('iteration', Algorithm.from_checkpoint({str(checkpoint)!r}).train()['training_iteration'])"
    )
    environment = {"HOME": str(trial.root), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=trial.root, env=environment, capture_output=True
    )
    assert b"iteration 5" in loaded.stdout, loaded.stderr.decode()


def test_the_same_seed_gives_the_same_returns_and_a_gpu_that_is_not_there_is_announced(resumed, tmp_path):
    _, first, _ = resumed
    scoring = until(2, "episode_return_mean")
    env = {"CUDA_VISIBLE_DEVICES": "-1"}
    outcome = Launcher(tmp_path).run(
        TINY, env=env, rllib=PPO, scoring=scoring, resources={"nvidia.com/gpu": 1}
    )

    assert outcome.succeeded().values(RETURN) == first.values(RETURN)
    assert outcome.values(f"{LEARNER}/total_loss") == first.values(f"{LEARNER}/total_loss")
    assert outcome.summary.device == "cpu"
    unavailable, missing = outcome.warnings
    assert (unavailable.reason, missing.reason) == ("GPUUnavailable", "MetricNotReported")
    assert f"Nearest: {RETURN}" in missing.message


def test_an_heir_trains_with_its_own_parameters_from_the_first_update(resumed, tmp_path):
    donor = resumed[0].folder / "checkpoint_000004"
    heir = ForkingLauncher(tmp_path)
    params = {**TINY, "lr": 1e-6, "kl_coeff": 0.01, "kl_target": 1e9}
    outcome = heir.run(
        params, env={"RLSWEEP_CHECKPOINT": str(donor)}, rllib=PPO, scoring=until(5)
    ).succeeded()

    before, after = (
        learner_state(checkpoint, "rl_module/default_policy")
        for checkpoint in (donor, heir.folder / "checkpoint_000005")
    )
    # Adam moves a weight by about the learning rate in each update.
    assert 0 < max(np.abs(after[name] - before[name]).max() for name in before) < 2e-5
    assert outcome.values(f"{LEARNER}/curr_kl_coeff") == pytest.approx([0.005])
    assert outcome.values(STEPS) == [640]


OFF_POLICY = {
    "min_time_s_per_iteration": 0,
    "min_sample_timesteps_per_iteration": 10,
    "num_steps_sampled_before_learning_starts": 15,
    "train_batch_size_per_learner": 8,
    "store_buffer_in_checkpoints": True,
}
ASYNCHRONOUS = {"min_time_s_per_iteration": 0.3, "train_batch_size_per_learner": 50}


@pytest.mark.parametrize(
    ("algorithm", "env", "params"),
    [
        ("DQN", "FrozenLake-v1", OFF_POLICY),
        ("SAC", "Pendulum-v1", OFF_POLICY),
        ("IMPALA", "CartPole-v1", ASYNCHRONOUS),
        ("APPO", "CartPole-v1", ASYNCHRONOUS),
    ],
)
def test_each_algorithm_trains(tmp_path, algorithm, env, params):
    trial, loss = ForkingLauncher(tmp_path), f"{LEARNER}/total_loss"
    scoring = {"stop": {"step": 100, loss: -1e9}}
    outcome = trial.run(
        {**params, "model_config": {"fcnet_hiddens": [8]}},
        rllib={"algorithm": algorithm, "env": env},
        scoring=scoring,
        export=["TorchScript"],
    ).succeeded()

    assert np.isfinite(outcome.reports[-1].metrics[loss])
    # The loss may come only after some steps, which is no reason for a warning.
    assert outcome.warnings == []
    assert trial.checkpoints() == [outcome.reports[-1].checkpoint]


def test_remote_env_runners_import_the_users_code_and_wait_for_no_cpu(tmp_path):
    # Ray brings its own copy.
    import psutil

    code = f"""{WATCH}
    from gymnasium.envs.classic_control import CartPoleEnv

    class Cart(CartPoleEnv):
        def __init__(self, config):
            super().__init__()
            if config.worker_index:
                assert ray.util.get_node_ip_address() == "127.0.0.1"
    """
    params = {**TINY, "num_env_runners": 2, "callbacks": "user:Watch"}
    rllib = {"algorithm": "PPO", "env": "user:Cart"}
    outcome = Launcher(tmp_path, code).run(params, rllib=rllib, scoring=until(2), resources={"cpu": 1})

    outcome.succeeded()
    assert outcome.values("fault_tolerance/num_healthy_workers") == [2, 2]
    assert outcome.values(STEPS) == [128, 256]
    assert outcome.values("dashboards") == [0, 0]
    pids = json.loads(outcome.output.rpartition("family ")[2].splitlines()[0])
    left = [process for process in psutil.process_iter(["status"]) if process.pid in pids]
    _, alive = psutil.wait_procs([each for each in left if each.info["status"] != "zombie"], timeout=10)
    assert pids
    assert [each for each in alive if each.status() != "zombie"] == []


def test_an_envs_own_error_is_the_message_and_a_nan_is_reported_as_one(tmp_path):
    code = """
        from gymnasium.envs.classic_control import CartPoleEnv

        class Broken(CartPoleEnv):
            steps = 0

            def step(self, action):
                self.steps += 1
                if self.steps > 200:
                    raise KeyError("the simulator broke")
                observation, _, *rest = super().step(action)
                return observation, float("nan"), *rest
    """
    outcome = ForkingLauncher(tmp_path, code).run(TINY, rllib={**PPO, "env": "user:Broken"}, scoring=until(2))

    (report,) = outcome.reports
    assert np.isnan([report.metrics[RETURN], report.metrics[f"{LEARNER}/vf_loss"]]).all()
    assert outcome.output.count("Setting `nan/inf` gradients") == 1
    assert (outcome.failure.reason, outcome.failure.message) == (
        "Exception",
        "KeyError: 'the simulator broke'",
    )


def test_an_algorithm_that_cannot_act_in_the_env_is_invalid_config(tmp_path):
    outcome = ForkingLauncher(tmp_path).run(
        rllib={"algorithm": "DQN", "env": "Pendulum-v1"}, scoring=until(1)
    )

    assert (outcome.code, outcome.failure.reason, outcome.reports) == (1, "InvalidConfig", [])
