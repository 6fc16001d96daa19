"""The fast path beside plain RLlib, and the checkpoints that it writes."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module import MultiRLModule, MultiRLModuleSpec, RLModuleSpec
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rlsweep.metrics.reports import flatten
from rlsweep_trainer import ray_internals
from rlsweep_trainer.rllib import state
from rlsweep_trainer.rllib.fast import tracing
from trainer.launcher import ForkingLauncher
from trainer.small_configs import OFF_POLICY, PPO, learner_of, weights

HERE = "trainer.test_fast_path"
# 34 minibatches, of which some wrap around the end of an epoch.
TRACED = {**PPO, "train_batch_size_per_learner": 150, "minibatch_size": 28, "num_epochs": 6, "lr": 0.003}
TIMES = ("time", "duration", "throughput", "date", "pid", "config/", "env_runners/sample")


class Doubling(ConnectorV2):
    def __call__(self, *, batch, episodes, **others):
        for episode in self.single_agent_episode_iterator(episodes):
            self.add_batch_item(batch, "obs", episode.get_observations(-1) * 2, episode)
        return batch


def doubling(env, spaces, device):
    return Doubling()


class Counting(RLlibCallback):
    def on_episode_step(self, *, episode, metrics_logger, env_runner, **others):
        metrics_logger.log_value(
            "logp", float(episode.get_extra_model_outputs("action_logp", -1)), reduce="sum"
        )
        metrics_logger.log_value("pieces", len(env_runner._env_to_module), reduce="max")


@pytest.mark.parametrize(
    ("algorithm", "env", "params", "traces"),
    [
        (
            "PPO",
            "CartPole-v1",
            {**TRACED, "entropy_coeff": [[0, 0.1], [300, 0]], "callbacks": f"{HERE}:Counting"},
            3,
        ),
        ("PPO", "HalfCheetah-v5", {**TRACED, "observation_filter": "MeanStdFilter", "grad_clip": 0.5}, 2),
        ("PPO", "Pendulum-v1", {**TRACED, "num_envs_per_env_runner": 3, "model": {"free_log_std": True}}, 3),
        (
            "PPO",
            "Pendulum-v1",
            {**TRACED, "normalize_actions": False, "clip_actions": True, "use_critic": False},
            3,
        ),
        ("PPO", "FrozenLake-v1", {**TRACED, "evaluation_interval": 1, "evaluation_duration": 1}, 4),
        ("PPO", "CartPole-v1", {**TRACED, "env_to_module_connector": f"{HERE}:doubling"}, 3),
        ("PPO", "CartPole-v1", {**PPO, "model": {"use_lstm": True, "lstm_cell_size": 4}}, 0),
        ("PPO", "ray.rllib.examples.env.multi_agent.MultiAgentCartPole", TRACED, 2),
        ("DQN", "CartPole-v1", OFF_POLICY, 0),
        ("SAC", "Pendulum-v1", {**OFF_POLICY, "q_model_config": {"fcnet_hiddens": [8]}}, 0),
    ],
)
def test_the_same_seed_gives_plain_rllibs_weights_and_metrics(
    build, monkeypatch, algorithm, env, params, traces
):
    traced, trace = [], tracing.trace
    monkeypatch.setattr(tracing, "trace", lambda *arguments: traced.append(1) or trace(*arguments))

    def trained(fast):
        built = build(algorithm, env, params, fast=fast)
        first = weights(built)
        # MuJoCo's contacts are chaotic, so rounding would change a second iteration's episodes.
        for _ in range(1 if env == "HalfCheetah-v5" else 2):
            result = dict(flatten(built.train()))
        assert (weights(built) - first).abs().max() > 1e-4
        return weights(built), result

    (plain, expected), (fast, reported) = trained(False), trained(True)

    assert len(traced) == traces
    torch.testing.assert_close(fast, plain, rtol=0, atol=1e-5)
    assert reported.keys() == expected.keys()
    numbers = [
        k for k, v in expected.items() if isinstance(v, int | float) and not any(t in k for t in TIMES)
    ]
    assert {k: reported[k] for k in numbers} == pytest.approx(
        {k: expected[k] for k in numbers}, rel=1e-3, abs=1e-4, nan_ok=True
    )


def test_a_hook_on_a_layer_keeps_being_called(build):
    algorithm, calls = build(params=TRACED), []
    learner_of(algorithm).module["default_policy"].pi.register_forward_hook(lambda *given: calls.append(1))
    algorithm.train()

    assert len(calls) > 30


def test_a_callback_can_take_a_frozen_copy_of_the_module(build):
    algorithm, copies = build(params=TRACED), []

    def freeze(*, rl_module, **others):
        copies.append(copy.deepcopy(rl_module).eval())

    vars(algorithm.env_runner.config)["callbacks_on_episode_end"] = freeze
    algorithm.train()
    frozen, live = (
        each.forward_exploration({"obs": torch.ones(1, 4)})["action_dist_inputs"]
        for each in (copies[0], algorithm.get_module())
    )

    assert not torch.allclose(frozen, live)


class Joint(MultiRLModule):
    seen = []

    def _forward_train(self, batch, **others):
        self.seen.append(len(batch))
        return super()._forward_train(batch, **others)


JOINT = MultiRLModuleSpec(Joint, rl_module_specs={name: RLModuleSpec() for name in "01"})


def test_a_module_that_joins_several_policies_sees_each_minibatch_of_all(build):
    params = {"rl_module_spec": f"{HERE}:JOINT", "policies": ["0", "1"], "env_config": {"num_agents": 2}}
    build("PPO", "ray.rllib.examples.env.multi_agent.MultiAgentCartPole", TRACED | params).train()

    seen = sys.modules[HERE].Joint.seen
    assert len(seen) > 20 and set(seen) == {2}


def make_callbacks():
    class Levels(RLlibCallback):
        def on_train_result(self, **others):
            LEVELS.append(len(LEVELS))

    return Levels


LEVELS, MADE = [], make_callbacks()


def test_saving_leaves_a_class_that_is_pickled_by_value_with_its_globals(build, tmp_path):
    algorithm = build(params={**PPO, "callbacks": f"{HERE}:MADE"})
    for step in range(3):
        algorithm.train()
        state.save(algorithm, tmp_path / str(step), [])

    assert sys.modules[HERE].LEVELS == [0, 1, 2]


def test_the_switch_turns_it_off(tmp_path):
    code = """
        def show(*, algorithm, **others):
            parts = algorithm.env_runner, algorithm.learner_group._learner
            print("classes", *[type(each).__name__ for each in parts])
    """
    rllib = {"algorithm": "PPO", "env": "CartPole-v1", "fastPath": False}
    params = {**PPO, "callbacks_on_train_result": "user:show"}
    outcome = (
        ForkingLauncher(tmp_path, code).run(params, rllib=rllib, scoring={"stop": {"step": 1}}).succeeded()
    )

    assert "classes SingleAgentEnvRunner PPOTorchLearner" in outcome.output


def test_a_checkpoint_of_a_gpu_trial_loads_with_neither_a_gpu_nor_rlsweep(build, tmp_path):
    """No GPU is at hand, so the configs get their GPU after the algorithm is built."""
    algorithm = build(
        env="ALE/Pong-v5", params={**PPO, "horizon": 50, "model": {"dim": 42}, "model_config": {}}
    )
    algorithm.train()
    for holder in (algorithm, algorithm.env_runner, algorithm.learner_group, learner_of(algorithm)):
        vars(holder.config).update(num_gpus_per_learner=1)
    folder = tmp_path / "checkpoint"
    state.save(algorithm, folder, [])
    code = f"""
import sys, ray
sys.modules["rlsweep"] = sys.modules["rlsweep_trainer"] = None
ray.put, ray.get = (lambda value: value), (lambda value, **options: value)
from ray.rllib.algorithms import Algorithm
loaded = Algorithm.from_checkpoint({str(folder)!r})
print("bias", loaded.get_module().pi.net.mlp[0].bias.tolist(), loaded.train()["training_iteration"])
"""
    environment = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    loaded = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)

    assert f"bias {algorithm.get_module().pi.net.mlp[0].bias.tolist()} 2" in loaded.stdout, loaded.stderr
    assert (
        pickle.loads((folder / "env_runner/class_and_ctor_args.pkl").read_bytes())["class"]
        is SingleAgentEnvRunner
    )
    assert algorithm.config.num_gpus_per_learner == 1


@pytest.mark.usefixtures("build")
def test_a_local_learner_finds_its_gpu_without_a_cluster(monkeypatch):
    """With a stand-in for the count of GPUs. The fixture fails the test if a cluster starts."""
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.utils.framework import get_device

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "device", lambda index: f"cuda:{index}")
    ray_internals.do_without_cluster()

    assert get_device(PPOConfig(), 1) == "cuda:0"
