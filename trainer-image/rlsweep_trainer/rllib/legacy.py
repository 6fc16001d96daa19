"""Translates the names of settings and metrics from older RLlib releases to the current ones."""

import re
from dataclasses import dataclass, field
from typing import Any

from rlsweep_trainer.failures import InvalidConfig

# In both the old and the new names, a dot means a nested setting.
RENAMED = {
    "num_workers": "num_env_runners",
    "num_rollout_workers": "num_env_runners",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "num_cpus_per_worker": "num_cpus_per_env_runner",
    "num_gpus_per_worker": "num_gpus_per_env_runner",
    "custom_resources_per_worker": "custom_resources_per_env_runner",
    "num_cpus_for_driver": "num_cpus_for_main_process",
    "num_cpus_for_local_worker": "num_cpus_for_main_process",
    "num_learner_workers": "num_learners",
    "num_gpus_per_learner_worker": "num_gpus_per_learner",
    "num_cpus_per_learner_worker": "num_cpus_per_learner",
    "num_aggregation_workers": "num_aggregator_actors_per_learner",
    "num_sgd_iter": "num_epochs",
    "sgd_minibatch_size": "minibatch_size",
    "mini_batch_size_per_learner": "minibatch_size",
    "shuffle_sequences": "shuffle_batch_per_epoch",
    "sample_batch_size": "rollout_fragment_length",
    "evaluation_num_workers": "evaluation_num_env_runners",
    "evaluation_num_episodes": "evaluation_duration",
    "metrics_smoothing_episodes": "metrics_num_episodes_for_smoothing",
    "collect_metrics_timeout": "metrics_episode_collection_timeout_s",
    "timesteps_per_iteration": "min_sample_timesteps_per_iteration",
    "min_iter_time_s": "min_time_s_per_iteration",
    "min_time_s_per_reporting": "min_time_s_per_iteration",
    "min_sample_timesteps_per_reporting": "min_sample_timesteps_per_iteration",
    "min_train_timesteps_per_reporting": "min_train_timesteps_per_iteration",
    "ignore_worker_failures": "ignore_env_runner_failures",
    "recreate_failed_workers": "restart_failed_env_runners",
    "recreate_failed_env_runners": "restart_failed_env_runners",
    "target_update_frequency": "target_network_update_freq",
    "learning_starts": "num_steps_sampled_before_learning_starts",
    "replay_buffer_config.learning_starts": "num_steps_sampled_before_learning_starts",
    "buffer_size": "replay_buffer_config.capacity",
    "prioritized_replay_alpha": "replay_buffer_config.alpha",
    "prioritized_replay_beta": "replay_buffer_config.beta",
    "replay_buffer_config.prioritized_replay_alpha": "replay_buffer_config.alpha",
    "replay_buffer_config.prioritized_replay_beta": "replay_buffer_config.beta",
    "optimization.actor_learning_rate": "actor_lr",
    "optimization.critic_learning_rate": "critic_lr",
    "optimization.entropy_learning_rate": "alpha_lr",
    "vf_share_layers": "model_config.vf_share_layers",
    **{
        f"model.post_fcnet_{option}": f"model_config.head_fcnet_{option}"
        for option in ("hiddens", "activation")
    },
    "model.attention_num_transformer_units": "model_config.num_transformer_units",
    "model.attention_dim": "model_config.attn_dim",
    "model.attention_num_heads": "model_config.num_heads",
    "model.attention_head_dim": "model_config.head_dim",
    "model.attention_memory_training": "model_config.memory_tau",
    "model.attention_memory_inference": "model_config.memory_tau",
    "model.attention_position_wise_mlp_dim": "model_config.ff_hidden_dim",
}

_BUFFERS = {
    "MultiAgentPrioritizedReplayBuffer": "PrioritizedEpisodeReplayBuffer",
    "PrioritizedReplayBuffer": "PrioritizedEpisodeReplayBuffer",
    "MultiAgentReplayBuffer": "EpisodeReplayBuffer",
    "ReplayBuffer": "EpisodeReplayBuffer",
}

_METRICS = (
    (
        r"(evaluation/)?(?:sampler_results/|env_runners/)?episode_reward_(\w+)",
        r"\1env_runners/episode_return_\2",
    ),
    (r"(evaluation/)?(?:sampler_results/)?(episode_len_mean)", r"\1env_runners/\2"),
    (r"(evaluation/)?(?:sampler_results/|env_runners/)?episodes_this_iter", r"\1env_runners/num_episodes"),
    (
        r"(?:sampler_results/|env_runners/)?policy_reward_mean/(.+)",
        r"env_runners/module_episode_returns_mean/\1",
    ),
    (r"episodes_total", "env_runners/num_episodes_lifetime"),
    (r"timesteps_total|(?:info/|counters/)?num_(?:env_)?steps_sampled", "num_env_steps_sampled_lifetime"),
    (r"timesteps_this_iter|num_env_steps_sampled_this_iter", "env_runners/num_env_steps_sampled"),
    (
        r"(?:info/|counters/)?num_(?:env_)?steps_trained",
        "learners/__all_modules__/num_env_steps_trained_lifetime",
    ),
    (r"info/learner/([^/]+)/(?:learner_stats/)?kl", r"learners/\1/mean_kl_loss"),
    (r"info/learner/([^/]+)/(?:learner_stats/)?cur_lr", r"learners/\1/default_optimizer_learning_rate"),
    (r"info/learner/([^/]+)/(?:learner_stats/)?(?:cur_)?(kl|entropy)_coeff", r"learners/\1/curr_\2_coeff"),
    (r"info/learner/([^/]+)/(?:learner_stats/)?(.+)", r"learners/\1/\2"),
)


def todays_metric(name: str) -> str | None:
    """The current name of an old metric, or None if `name` is not an old name."""
    for pattern, template in _METRICS:
        if match := re.fullmatch(pattern, name):
            return match.expand(template)
    return None


@dataclass
class Translation:
    settings: dict[str, Any]
    notices: list[str] = field(default_factory=list)
    # Old settings that are totals over all learners. They are applied once the number of learners is known.
    total_batch: int | None = None
    total_gpus: float | None = None
    use_attention: bool = False

    def take(self, path: str) -> Any:
        """Remove a setting and return it; None if it is not there."""
        parent, _, key = path.rpartition(".")
        holder = self.settings.get(parent) if parent else self.settings
        if not isinstance(holder, dict) or key not in holder:
            return None
        value = holder.pop(key)
        if parent and not holder:
            del self.settings[parent]
        return value

    def put(self, old: str, new: str, value: Any) -> None:
        parent, _, key = new.rpartition(".")
        holder = self.settings.setdefault(parent, {}) if parent else self.settings
        if not isinstance(holder, dict):
            raise InvalidConfig(f"config.{parent} must be a mapping, not {holder!r}")
        if holder.get(key, value) != value:
            raise InvalidConfig(f"config.{old} is the old name of {new}, and both are set; keep one of them")
        holder[key] = value
        self.notices.append(f"{old} is now {new}")

    def move(self, old: str, new: str) -> None:
        if (value := self.take(old)) is not None:
            self.put(old, new, value)


def translate(settings: dict[str, Any], default: Any) -> Translation:
    """Rewrite `settings` in place. `default` is the algorithm's own config."""
    result = Translation(settings)
    for old, new in RENAMED.items():
        # If the algorithm lacks the new setting, keep the old key so that the error shows the user's name.
        if hasattr(default, new.partition(".")[0]):
            result.move(old, new)
    _model(result)
    for key in list(_mapping(settings, "multiagent")):
        result.move(f"multiagent.{key}", key)
    for name in ("lr", "entropy_coeff"):
        if (schedule := result.take(f"{name}_schedule")) is not None:
            # A schedule overrode the fixed value.
            settings.pop(name, None)
            result.put(f"{name}_schedule", name, schedule)
    if hasattr(default, "replay_buffer_config"):
        _off_policy(result, default)
    if (batch := result.take("train_batch_size")) is not None:
        result.total_batch = batch
        result.notices.append("train_batch_size is now train_batch_size_per_learner")
    if (gpus := result.take("num_gpus")) is not None:
        result.total_gpus = gpus
        result.notices.append("num_gpus is now num_gpus_per_learner, which is derived from resources")
    for emptied in ("model", "multiagent", "optimization", "exploration_config"):
        if settings.get(emptied) == {}:
            del settings[emptied]
    return result


def _mapping(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key) or {}
    if not isinstance(value, dict):
        raise InvalidConfig(f"config.{key} must be a mapping, not {value!r}")
    return value


def _model(result: Translation) -> None:
    if result.take("model.custom_model"):
        cure = "write it as an RLModule, and name that in trainer.rllib.module"
        raise InvalidConfig(f"config.model.custom_model is for RLlib's old API stack; {cure}")
    for key, value in (result.take("model.custom_model_config") or {}).items():
        result.put(f"model.custom_model_config.{key}", f"model_config.{key}", value)
    if result.take("model.use_attention"):
        result.use_attention = True
        result.notices.append("model.use_attention is now trainer.rllib.module: GTrXL")
    for key in list(_mapping(result.settings, "model")):
        result.move(f"model.{key}", f"model_config.{key}")


def _off_policy(result: Translation, default: Any) -> None:
    if (prioritized := result.take("prioritized_replay")) is not None:
        kind = "PrioritizedEpisodeReplayBuffer" if prioritized else "EpisodeReplayBuffer"
        result.put("prioritized_replay", "replay_buffer_config.type", kind)
    buffer = _mapping(result.settings, "replay_buffer_config")
    if isinstance(old := buffer.get("type"), str) and old in _BUFFERS:
        buffer["type"] = _BUFFERS[old]
        result.notices.append(f"{old} is now {_BUFFERS[old]}")
    exploration = _mapping(result.settings, "exploration_config")
    schedule = {"initial_epsilon": 1.0, "final_epsilon": 0.02, "epsilon_timesteps": 10_000}
    given = {"type": "EpsilonGreedy", **schedule, **exploration}
    greedy = given["type"] == "EpsilonGreedy" and len(given) == len(schedule) + 1
    if exploration and greedy and hasattr(default, "epsilon"):
        result.take("exploration_config")
        points = [[0, given["initial_epsilon"]], [given["epsilon_timesteps"], given["final_epsilon"]]]
        result.put("exploration_config", "epsilon", points)
