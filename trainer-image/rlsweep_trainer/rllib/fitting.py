"""Chooses env runner and learner settings for the trial's hardware, unless the user has set them."""

import math
from collections import Counter
from collections.abc import Container
from typing import Any

from ray.rllib.utils import force_list

from rlsweep.api.trainer import GPU
from rlsweep.runtime.setup import Training
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.hardware import Hardware
from rlsweep_trainer.rllib.env import Env
from rlsweep_trainer.rllib.placement import learns_while_sampling

_MOST_ENVS = 16
_MOST_WORKERS = 8
# Shorter fragments rely so much on the value function that PPO learns less from each step.
_SHORTEST_FRAGMENT = 128
# A Ray cluster and two env runners, each with its own torch.
_MEMORY_FOR_RUNNERS = 3 * 1024**3
# With several pods: what pod 0 needs for the trainer and Ray, and what an actor needs.
_MEMORY_FOR_HEAD = 1024**3
_MEMORY_FOR_ACTOR = 512 * 1024**2
_FEWEST_STEPS_FOR_RUNNER = 32


def fit_learners(
    config: Any, given: Container[str], hardware: Hardware, total_gpus: float | None, total_batch: int | None
) -> list[str]:
    """Returns a notice for each GPU setting that cannot be met.

    `total_gpus` is the old `num_gpus`, and `total_batch` the old `train_batch_size`.
    """
    notices, gpus = [], hardware.gpus * hardware.pods
    if not hardware.gpus:
        # The same Sweep has to run on a machine with no GPU.
        requested = {"num_gpus": total_gpus}
        for key in ("num_gpus_per_learner", "num_gpus_per_env_runner"):
            requested[key] = config[key]
            config[key] = 0
        notices = [f"{key}: {amount}" for key, amount in requested.items() if amount]
    on_runners = config.num_gpus_per_env_runner * config.num_env_runners
    free = gpus - on_runners
    if total_gpus is not None:
        free = min(free, total_gpus)
    if "num_learners" not in given:
        several = free >= 2 and not hasattr(config, "replay_buffer_config")
        config.num_learners = int(free) if several and config.get("num_gpus_per_learner") <= 1 else 0
        if hardware.pods > 1 and "train_batch_size_per_learner" not in given and config.minibatch_size:
            # The learners divide the batch among them, and RLlib refuses a share below one minibatch.
            most = (total_batch or config.train_batch_size) // config.minibatch_size
            config.num_learners = min(config.num_learners, most) if most > 1 else 0
    learners = config.num_learners or 1
    if "num_gpus_per_learner" not in given and free > 0:
        config.num_gpus_per_learner = min(1, free / learners)
        if hardware.pods > 1 and 1 <= free < learners:
            # Each learner's share must lie on one GPU.
            config.num_gpus_per_learner = 1 / math.ceil(learners / int(free))
    if (wanted := config.num_gpus_per_learner * learners + on_runners) > gpus + 1e-9:
        raise InvalidConfig(
            f"config asks for {wanted:g} GPUs, but the trial has {gpus}; "
            f"raise resources.limits.{GPU}, or lower num_learners or num_gpus_per_learner"
        )
    return notices


def fit_env_runners(config: Any, given: Container[str], hardware: Hardware, env: Env) -> None:
    synchronous = config.rollout_fragment_length == "auto" and not hasattr(config, "replay_buffer_config")
    cheap = env.episode_steps is not None
    spreads = hardware.pods > 1 and not config.is_offline and config.algo_class.__name__ != "DreamerV3"
    if "num_env_runners" not in given and spreads:
        config.num_env_runners = _runners_for_pods(config, hardware)
    elif "num_env_runners" not in given:
        # Sampling a cheap env in this process takes less time than starting a Ray cluster.
        large_enough = hardware.cpus >= 3 and (hardware.memory or _MEMORY_FOR_RUNNERS) >= _MEMORY_FOR_RUNNERS
        remote = large_enough and not (cheap and synchronous)
        config.num_env_runners = min(config.num_env_runners, hardware.cpus - 1) if remote else 0
    if "restart_failed_env_runners" not in given:
        # RLlib would silently restart a runner with a broken env a thousand times, a minute apart.
        config.restart_failed_env_runners = False
    if "use_env_runner_state_server" not in given:
        # The server is one more process with its own torch, and steps sample nothing until it has started.
        config.use_env_runner_state_server = False
    whole_episodes = config.batch_mode == "complete_episodes"
    if "num_envs_per_env_runner" not in given and env.episode_steps and synchronous and not whole_episodes:
        # A whole episode still fits in each env's share of a step, or the reported return would lag.
        fragment = max(_SHORTEST_FRAGMENT, env.episode_steps)
        runners, batch = config.num_env_runners or 1, config.total_train_batch_size
        most = max(1, min(_MOST_ENVS, batch // runners // fragment))
        exact = [envs for envs in range(most, most // 2, -1) if batch % (envs * runners) == 0]
        config.num_envs_per_env_runner = exact[0] if exact else most


def _runners_for_pods(config: Any, hardware: Hardware) -> int:
    """One for each CPU of every pod, as far as the memory, the GPUs and the batch allow."""
    pods, learners = hardware.pods, config.num_learners or 1
    aggregators = config.num_aggregator_actors_per_learner * learners
    busy = learners + aggregators if learns_while_sampling(config) else 0
    limits = [hardware.cpus // max(1, config.num_cpus_per_env_runner) * pods - busy]
    if hardware.memory:
        others = config.num_learners + aggregators + config.evaluation_num_env_runners
        limits.append((hardware.memory - _MEMORY_FOR_HEAD) // _MEMORY_FOR_ACTOR * pods - others)
    if not (learns_while_sampling(config) or hasattr(config, "replay_buffer_config")):
        fragment = config.rollout_fragment_length
        steps = (
            _FEWEST_STEPS_FOR_RUNNER if fragment == "auto" else fragment
        ) * config.num_envs_per_env_runner
        limits.append(max(pods, config.total_train_batch_size // steps))
    runners = max(pods - 1, int(min(limits)))
    if share := config.num_gpus_per_env_runner:
        free = hardware.gpus * pods - config.num_gpus_per_learner * learners
        return max(1, min(runners, int(free) * int(1 / share) if share < 1 else int(free // share)))
    return runners


def limit_workers(config: Any, hardware: Hardware) -> list[str]:
    """An old `num_workers` may be meant for a whole cluster, and each worker takes 400 MiB."""
    wanted, cpus = config.num_env_runners, hardware.cpus * hardware.pods
    if wanted <= max(_MOST_WORKERS, 4 * cpus):
        return []
    config.num_env_runners = runners = max(n for n in range(1, max(2, cpus) + 1) if wanted % n == 0)
    # For an asynchronous algorithm, more envs in a runner would make the learner's batches larger.
    if not hasattr(config, "vtrace"):
        config.num_envs_per_env_runner *= wanted // runners
        # RLlib throws away a sample that takes longer than this.
        config.sample_timeout_s = config.sample_timeout_s and config.sample_timeout_s * wanted / runners
    return [
        f"config.num_workers: {wanted} is too many for {cpus} CPUs, so {runners} env runners sample "
        f"{config.num_envs_per_env_runner} envs each; raise resources.limits.cpu, or write num_env_runners"
    ]


def fit_fragment(config: Any) -> list[str]:
    """RLlib now refuses some values of rollout_fragment_length that it used to adjust or to accept."""
    fragment, envs = config.rollout_fragment_length, config.num_envs_per_env_runner
    if fragment == "auto" or hasattr(config, "vtrace") or config.algo_class.__name__ == "DreamerV3":
        return []
    if hasattr(config, "n_step"):
        if fragment >= (steps := max(force_list(config.n_step))):
            return []
        # This keeps the number of updates for each step that is sampled.
        sampled = fragment * envs * (config.num_env_runners + 1)
        config.training_intensity = config.training_intensity or config.total_train_batch_size / sampled
        config.rollout_fragment_length = "auto"
        return [f"rollout_fragment_length is now {steps}, to hold n_step steps"]
    try:
        config.validate_train_batch_size_vs_rollout_fragment_length()
    except ValueError:
        config.rollout_fragment_length = "auto"
        return [f"rollout_fragment_length is now {config.get_rollout_fragment_length()}, to fill the batch"]
    return []


def evaluate_after_training(config: Any) -> list[str]:
    """An evaluation that runs beside a step measures the weights from before that step."""
    if not config.evaluation_parallel_to_training:
        return []
    if config.evaluation_duration == "auto":
        return ["with evaluation_duration: auto, a step's evaluation is of the previous step's checkpoint"]
    config.evaluation_parallel_to_training = False
    return ["config.evaluation_parallel_to_training is turned off, so that a score belongs to its checkpoint"]


def remote_workers(config: Any) -> int:
    aggregators = config.num_aggregator_actors_per_learner * (config.num_learners or 1)
    return config.num_env_runners + config.evaluation_num_env_runners + config.num_learners + aggregators


def demand(algorithm: Any, config: Any) -> dict[str, float]:
    """The total resources that the algorithm's actors will request from Ray."""
    total: Counter[str] = Counter()
    for bundle in algorithm.default_resource_request(config).bundles:
        total.update(bundle)
    return dict(total)


def require_resources(config: Any, training: Training, hardware: Hardware) -> None:
    each_pod = training.resources | {"GPU": hardware.gpus}
    granted = {name: amount * hardware.pods for name, amount in each_pod.items()}
    for name, amount in demand(config.algo_class, config).items():
        if name != "CPU" and amount > granted.get(name, 0):
            raise InvalidConfig(
                f"config asks Ray for {amount:g} of {name}, but the trial has {granted.get(name, 0):g}; "
                "add it to resources.limits"
            )
