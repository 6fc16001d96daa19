import sys

import pytest


@pytest.fixture(autouse=True)
def one_thread():
    """These networks are tiny, so more threads would only spin, on cores that other tests need."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds an Algorithm in this process, as a trial would. Ray is put back as it was afterwards."""
    import ray
    import torch
    from ray.air._internal import torch_utils
    from ray.tune import Trainable

    from rlsweep.api.trainer import RLlib
    from rlsweep_trainer.hardware import Hardware
    from rlsweep_trainer.rllib import building
    from rlsweep_trainer.rllib.config import configure

    for holder, name in (
        (ray, "put"),
        (ray, "get"),
        (torch_utils, "get_devices"),
        (Trainable, "_setup_logdir"),
    ):
        monkeypatch.setattr(holder, name, getattr(holder, name))
    monkeypatch.setattr(ray, "init", lambda *args, **kwargs: pytest.fail("a Ray cluster was started"))
    torch.set_num_threads(1)
    built = []

    def build(algorithm="PPO", env="CartPole-v1", params=(), *, fast=True, seed=1):
        config = configure(RLlib(algorithm=algorithm, env=env), dict(params), seed, Hardware()).config
        built.append(building.build(config, tmp_path, fast=fast))
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.learner_group.foreach_learner(building.ray_internals.resume_updates)
        algorithm.stop()
