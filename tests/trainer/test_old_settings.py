"""Old settings do what they did on RLlib's old API stack."""

import json
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo import PPO as RLlibPPO
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.env_context import EnvContext

from rlsweep.api.retired_envs import todays_env
from rlsweep.api.trainer import RLlib
from rlsweep_trainer.attention import GTrXL
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.hardware import Hardware
from rlsweep_trainer.rllib import state
from rlsweep_trainer.rllib.config import configure
from rlsweep_trainer.storage.integrity import find_damage
from trainer.launcher import ForkingLauncher
from trainer.small_configs import OFF_POLICY, PPO, learner_of

PAIR = "ray.rllib.examples.env.multi_agent.MultiAgentCartPole"


def configured(algorithm, env, params, cpus=1):
    return configure(RLlib(algorithm=algorithm, env=env), params, 7, Hardware(cpus))


def widths(network):
    return [layer.out_features for layer in network.modules() if isinstance(layer, torch.nn.Linear)]


def test_every_problem_is_named_at_once():
    params = {
        **{"noisy": True, "gamma": 7, "lrr": 1, "td_error_loss_fn": "l1", "framework": "tf"},
        **{"model": {"fcnet_hidden": [1], "custom_model": "mine"}, "evaluation_config": {"explor": False}},
        "replay_buffer_config": {"capcity": 1},
    }
    with pytest.raises(InvalidConfig, match=r"^10 problems") as refusal:
        configured("DQN", "Pendulum-v0", params)

    names = ("noisy", "gamma", "lrr", "td_error_loss_fn", "framework", "fcnet_hidden ", "custom_model")
    assert all(name in str(refusal.value) for name in (*names, "explor ", "capcity", "Pendulum-v1"))


def test_what_cannot_change_the_result_is_dropped_with_a_notice():
    harmless = {"_fake_gpus": True, "num_gpus": 2, "compress_observations": True, "_enable_learner_api": True}
    result = configured(
        "IMPALA", "CartPole-v1", {**harmless, "replay_ratio": 0.0, "model": {"zero_mean": False}}
    )

    (notice,) = result.warnings().values()
    assert all(name in notice for name in (*harmless, "model.zero_mean", "cannot change what is learned"))


@pytest.mark.parametrize(
    ("algorithm", "params", "expected"),
    [
        ("PPO", {"use_gae": False, "lambda": 0.5}, {"lambda_": 1.0}),
        (
            "PPO",
            {"timesteps_per_batch": 900, "sgd_stepsize": 0.1},
            {"train_batch_size_per_learner": 900, "lr": 0.1},
        ),
        ("PPO", {"num_workers": 3, "rollout_fragment_length": 2000}, {"rollout_fragment_length": "auto"}),
        (
            "PPO",
            {"num_workers": 32, "num_envs_per_worker": 5},
            {"num_env_runners": 2, "num_envs_per_env_runner": 80, "sample_timeout_s": 960},
        ),
        (
            "IMPALA",
            {"num_workers": 32, "num_envs_per_worker": 5},
            {"num_env_runners": 2, "num_envs_per_env_runner": 5},
        ),
        ("IMPALA", {"num_env_runners": 32}, {"num_env_runners": 32}),
        ("APPO", {"grad_clip_by_norm": 3}, {"grad_clip": 3, "grad_clip_by": "norm"}),
        (
            "APPO",
            {"minibatch_buffer_size": 4, "num_sgd_iter": 3},
            {"circular_buffer_num_batches": 4, "circular_buffer_iterations_per_batch": 3, "num_epochs": 1},
        ),
        (
            "DQN",
            {"exploration_fraction": 0.5, "schedule_max_timesteps": 80},
            {"epsilon": [[0, 1], [40, 0.02]]},
        ),
    ],
)
def test_an_old_setting_becomes_its_equal(algorithm, params, expected):
    config = configured(algorithm, "CartPole-v1", params).config

    assert {key: getattr(config, key) for key in expected} == expected


class OwnConfig(PPOConfig):
    def __init__(self):
        super().__init__()
        self.horizon = 15

    def get_default_rl_module_spec(self):
        return RLModuleSpec(GTrXL)


class Own(RLlibPPO):
    @classmethod
    def get_default_config(cls):
        return OwnConfig()


def test_the_users_own_classes_keep_settings_with_old_names():
    def with_module(module, model):
        rllib = RLlib(algorithm="PPO", env="CartPole-v1", module=module)
        return configure(rllib, {"model": model}, 7, Hardware()).config.model_config

    params = {"horizon": 5, "env_config": {"kind": "board"}}
    own = configured("trainer.test_old_settings:Own", "trainer.test_setting_effects:Noise", params).config

    assert with_module("GTrXL", {"attention_dim": 16})["attn_dim"] == 16
    assert with_module("rlsweep_trainer.attention:GTrXL", {"dim": 128})["dim"] == 128
    assert (own.horizon, own._env_to_module_connector) == (5, None)


def test_a_default_from_a_dump_gives_way_and_an_overridden_value_is_told():
    dqn = configured("DQN", "CartPole-v1", {"hiddens": [256], "model": {"post_fcnet_hiddens": [64]}})
    ppo = configured(
        "PPO", "CartPole-v1", {"lr": 1, "lr_schedule": [[0, 1], [9, 0]], "use_gae": False, "lambda": 0}
    )

    assert dqn.config.model_config["head_fcnet_hiddens"] == [64]
    assert re.fullmatch(
        "config.lr has no effect.*; config.lambda has no effect.*", ppo.warnings()["SettingIgnored"]
    )


def test_the_callbacks_module_may_register_the_env(tmp_path, monkeypatch):
    code = "import gymnasium\ngymnasium.register('Late-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    (tmp_path / "registering.py").write_text(f"{code}\ndef hook(**others): pass")
    monkeypatch.syspath_prepend(tmp_path)

    assert (
        configured("PPO", "Late-v0", {"callbacks_on_train_result": "registering:hook"}).config.env
        == "Late-v0"
    )


def test_sacs_two_networks_and_its_updates_per_step(build):
    old = {"q_model_config": {"fcnet_hiddens": [5, 6]}, "policy_model_config": {"fcnet_hiddens": [7]}}
    old |= {"n_step": 3, "rollout_fragment_length": 1, "horizon": 200, "no_done_at_end": True}
    sac = build("SAC", "Pendulum-v1", {**OFF_POLICY, "model_config": {}, **old})
    module = learner_of(sac).module["default_policy"]
    sac.train()
    result = sac.train()

    assert widths(module.pi_encoder) == [7]
    assert {5, 6} <= set(widths(module.qf_encoder))
    trained = result["learners"]["default_policy"]["num_module_steps_trained"]
    assert trained == 4 * result["env_runners"]["num_env_steps_sampled"]


def test_dqns_head_epsilon_and_atoms_on_atari(build):
    old = {"hiddens": [9], "adam_epsilon": 0.25, "dueling": False, "num_atoms": 3, "model": {"dim": 42}}
    dqn = build("DQN", "PongNoFrameskip-v4", {**OFF_POLICY, "model_config": {}, **old})
    result = dqn.train()

    assert dqn.get_module().observation_space == gymnasium.spaces.Box(0, 255, (42, 42, 4), np.uint8)
    assert widths(dqn.get_module().af) == [9, 6 * 3]
    assert not hasattr(dqn.get_module(), "vf")
    assert learner_of(dqn).get_optimizer().param_groups[0]["eps"] == 0.25
    assert np.isfinite(result["learners"]["default_policy"]["total_loss"])


@pytest.mark.parametrize(
    ("env", "params", "steps", "terminated"),
    [
        ("Pendulum-v1", {"horizon": 7}, 7, False),
        ("Pendulum-v1", {"horizon": 230}, 230, False),
        ("CartPole-v1", {"horizon": 100}, 9, True),
        ("CartPole-v1", {"no_done_at_end": True}, 9, False),
    ],
)
def test_how_an_episode_ends(env, params, steps, terminated):
    made = configured("PPO", env, params).config.env(EnvContext({}, 0))
    action = np.zeros(made.action_space.shape, made.action_space.dtype)
    for _ in range(2):
        made.reset(seed=3)
        ends = [made.step(action)[2:4] for _ in range(steps)]

        assert ends == [(False, False)] * (steps - 1) + [(terminated, not terminated)]


def test_old_multi_agent_settings_with_a_horizon_and_clipped_rewards(build):
    mapping = {"type": "ray.rllib.examples.multi_agent_and_self_play.policy_mapping_fn.PolicyMappingFn"}
    old = {"multiagent": {"policies": ["p0", "p1"], "policy_mapping_fn": mapping}, "horizon": 4}
    ppo = build("PPO", PAIR, {**PPO, **old, "clip_rewards": 0.5, "env_config": {"config": {"num_agents": 2}}})
    result = ppo.train()

    assert result["env_runners"]["module_episode_returns_mean"] == {"p0": 4, "p1": 4}
    (episode,) = ppo.env_runner.sample(num_episodes=1)
    assert list(episode.agent_episodes[1].get_rewards()) == [0.5] * 4


@pytest.mark.parametrize(("limit", "learned"), [(True, -1), (0.001, -0.001)])
def test_rewards_are_clipped_for_learning_and_not_for_the_score(build, limit, learned):
    params = {**PPO, "horizon": 10, "num_envs_per_env_runner": 1}
    clipping = build("PPO", "Pendulum-v1", {**params, "clip_rewards": limit})
    score = clipping.train()["env_runners"]["episode_return_mean"]

    assert score == build("PPO", "Pendulum-v1", params).train()["env_runners"]["episode_return_mean"]
    assert clipping.env_runner.sample(num_timesteps=3)[0].get_rewards() == pytest.approx([learned] * 3)


def test_soft_q_samples_by_its_temperature(build):
    def actions(temperature):
        exploration = {"type": "SoftQ", "temperature": temperature}
        module = build("DQN", params={**OFF_POLICY, "exploration_config": exploration}).get_module()
        return module.forward_exploration({"obs": torch.ones(2000, 4)}, t=0)["actions"].float().mean()

    assert actions(1e-4) in (0, 1)
    assert actions(1e4) == pytest.approx(0.5, abs=0.05)


def test_the_value_function_can_have_its_own_optimizer(build):
    learner = learner_of(build("APPO", params={"_separate_vf_optimizer": True, "_lr_vf": 0.25, "lr": 0.5}))
    module = learner.module["default_policy"]
    rates = {
        parameter: group["lr"]
        for _, optimizer in learner.get_optimizers_for_module("default_policy")
        for group in optimizer.param_groups
        for parameter in group["params"]
    }

    parts = (module.pi, module.encoder.actor_encoder, module.vf, module.encoder.critic_encoder)
    assert [{rates[each] for each in part.parameters()} for part in parts] == [{0.5}, {0.5}, {0.25}, {0.25}]


def test_each_successor_of_a_retired_env_exists():
    stems = {re.sub(r"-v\d+$", "", name) for name in gymnasium.registry}
    retired = {f"{stem}-v{n}": new for stem in stems for n in range(4) if (new := todays_env(f"{stem}-v{n}"))}

    assert len(retired) > 60
    assert set(retired.values()) <= set(gymnasium.registry)
    assert [
        old for old in retired if isinstance(getattr(gymnasium.registry.get(old), "entry_point", 0), str)
    ] == []


def test_a_checkpoint_from_when_a_setting_was_ignored_still_resumes(tmp_path):
    """Such a checkpoint is one that was trained without the setting, and has no list of what was left out."""
    trial, rllib = ForkingLauncher(tmp_path), {"algorithm": "PPO", "env": "CartPole-v1"}
    model = {"use_lstm": True, "lstm_cell_size": 4}
    ForkingLauncher(tmp_path, name="old").run(
        {**PPO, "model": model}, rllib=rllib, scoring={"stop": {"step": 1}}
    )
    (tmp_path / "old/checkpoint_000001/rlsweep_left_out.json").unlink()
    (tmp_path / "old/checkpoint_000001/.rlsweep-checkpoint.json").write_text('{"version": 1, "step": 1}')

    params = {**PPO, "model": {**model, "lstm_use_prev_action": True}}
    inherited = {"RLSWEEP_CHECKPOINT": str(tmp_path / "old/checkpoint_000001")}
    outcome = trial.run(params, env=inherited, rllib=rllib, scoring={"stop": {"step": 2}}).succeeded()

    assert "trained without model.lstm_use_prev_action" in outcome.warnings[-1].message
    assert state.as_trained(trial.folder / "checkpoint_000002", params)[0] == {**PPO, "model": model}
    assert not json.loads((trial.folder / "effective_config.json").read_text())["model_config"].get(
        "lstm_use_prev_action"
    )


def test_the_stored_lists_of_a_checkpoints_files_and_left_out_settings_open():
    stored = Path(__file__).with_name("stored") / "checkpoint_000001"

    assert find_damage(stored) is None
    assert state.as_trained(stored, {"hiddens": [256], "lr": 1}) == ({"lr": 1}, ["hiddens"])
