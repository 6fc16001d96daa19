import pytest

from rlsweep.api.trainer import GPU, RLlib
from rlsweep.runtime.setup import Setup, Training
from rlsweep_trainer import check
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.hardware import Hardware
from rlsweep_trainer.rllib import placement, portable
from rlsweep_trainer.rllib.config import configure

GIB = 1024**3


def fitted(algorithm="PPO", params=(), **hardware):
    hardware = Hardware(**hardware)
    config = configure(RLlib(algorithm=algorithm, env="CartPole-v1"), dict(params), 0, hardware).config
    return config, placement.place(config, hardware, {})


@pytest.mark.parametrize(
    ("algorithm", "params", "hardware", "in_each_pod"),
    [
        ("PPO", {}, {"pods": 3}, [1, 1, 1]),
        ("PPO", {}, {"pods": 2, "cpus": 4}, [4, 4]),
        ("PPO", {}, {"pods": 2, "cpus": 8, "memory": 2 * GIB}, [2, 2]),
        ("PPO", {}, {"pods": 3, "memory": GIB}, [0, 1, 1]),
        ("PPO", {"num_cpus_per_env_runner": 2}, {"pods": 2, "cpus": 4}, [2, 2]),
        ("PPO", {"train_batch_size_per_learner": 128}, {"pods": 2, "cpus": 16}, [2, 2]),
        ("PPO", {"rollout_fragment_length": 1000}, {"pods": 2, "cpus": 16}, [2, 2]),
        ("PPO", {"num_env_runners": 7}, {"pods": 3}, [2, 3, 2]),
        ("PPO", {"num_workers": 32}, {"pods": 4, "cpus": 2}, [8, 8, 8, 8]),
        ("PPO", {"num_workers": 64}, {"pods": 4, "cpus": 2}, [2, 2, 2, 2]),
        ("APPO", {}, {"pods": 2, "cpus": 4}, [3, 4]),
        ("DQN", {}, {"pods": 2, "cpus": 2}, [2, 2]),
    ],
)
def test_env_runners_fill_the_pods(algorithm, params, hardware, in_each_pod):
    _, placed = fitted(algorithm, params, **hardware)

    assert [placed.env_runners.count(rank) for rank in range(hardware["pods"])] == in_each_pod


@pytest.mark.parametrize(
    ("algorithm", "params", "gpus", "learners", "share", "batch"),
    [
        ("PPO", {}, 0, [], 0, 4000),
        ("PPO", {}, 2, [0, 0, 1, 1], 1, 4000),
        ("PPO", {"train_batch_size_per_learner": 500}, 1, [0, 1], 1, 1000),
        ("PPO", {"train_batch_size": 256}, 4, [0, 1], 1, 256),
        ("PPO", {"num_learners": 2}, 0, [0, 1], 0, 4000),
        ("PPO", {"num_learners": 3, "train_batch_size": 3000}, 1, [0, 0, 1], 0.5, 3000),
        ("DQN", {}, 1, [], 1, 32),
    ],
)
def test_learners_take_the_gpus_of_all_pods(algorithm, params, gpus, learners, share, batch):
    config, placed = fitted(algorithm, params, pods=2, gpus=gpus)

    assert sorted(placed.learners) == learners
    assert (config.num_gpus_per_learner, config.total_train_batch_size) == (share, batch)


def test_aggregators_stay_beside_their_learners():
    _, placed = fitted("IMPALA", {"num_learners": 2, "num_aggregator_actors_per_learner": 2}, pods=3, cpus=3)

    assert (placed.learners, placed.aggregators, placed.env_runners) == ([0, 1], [0, 1, 0, 1], [2, 2, 2])


@pytest.mark.parametrize(("count", "share"), [(1, 2), (0, 2), (3, 0.6)])
def test_learners_that_fit_only_in_sum_are_refused(count, share):
    with pytest.raises(InvalidConfig, match="cannot span pods"):
        fitted("PPO", {"num_learners": count, "num_gpus_per_learner": share}, pods=2, gpus=1)


def test_a_checkpoint_of_many_pods_opens_in_one_process():
    config, _ = fitted("PPO", {"num_learners": 4, "train_batch_size_per_learner": 500}, pods=8, cpus=4)
    saved = portable._portable(config, from_pods=True)

    assert (saved.num_env_runners, saved.num_learners, saved.total_train_batch_size) == (0, 0, 2000)


def test_validate_counts_every_pod(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def answer(pods, **params):
        rllib = RLlib(algorithm="PPO", env="CartPole-v1")
        training = Training(rllib=rllib, resources={GPU: 1}, pods_per_trial=pods)
        return check.answer(Setup(owner="", params=params, training=training))

    learners = {"num_learners": 2, "num_gpus_per_learner": 1}
    assert answer(2, **learners) == {"problems": [], "warnings": []}
    assert "asks for 2 GPUs" in answer(None, **learners)["problems"][0]
    assert "has work for only 2" in answer(3, num_env_runners=0, **learners)["warnings"][0]
