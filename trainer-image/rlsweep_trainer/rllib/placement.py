"""Chooses the pod of each of an algorithm's actors, when a trial has several.

Left to itself, Ray fills one node before the next, and waits forever if the actors do not fit together.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.hardware import Hardware

_ROUNDING = 1e-6


@dataclass
class Placement:
    """The rank of each actor's pod, in the order in which RLlib starts them."""

    learners: list[int] = field(default_factory=list)
    # Those for training, and then those for evaluation.
    env_runners: list[int] = field(default_factory=list)
    aggregators: list[int] = field(default_factory=list)

    def notices(self, pods: int) -> list[str]:
        if (used := len({0, *self.learners, *self.env_runners})) == pods:
            return []
        cure = "lower it, or raise num_env_runners or num_learners"
        return [f"podsPerTrial is {pods}, but the config has work for only {used}; {cure}"]


@dataclass
class _Pod:
    # What is free of each GPU, and of each other resource.
    gpus: list[float]
    others: dict[str, float]
    load: float = 0

    def has_room(self, gpus: float, others: dict[str, float]) -> bool:
        usable = sum(free >= min(gpus, 1) - _ROUNDING for free in self.gpus)
        enough = all(amount <= self.others.get(name, 0) + _ROUNDING for name, amount in others.items())
        return usable >= math.ceil(gpus) and enough

    def take(self, gpus: float, others: dict[str, float]) -> None:
        share = min(gpus, 1)
        for _ in range(math.ceil(gpus)):
            fullest = min(free for free in self.gpus if free >= share - _ROUNDING)
            self.gpus[self.gpus.index(fullest)] -= share
        for name, amount in others.items():
            self.others[name] = self.others.get(name, 0) - amount


def learns_while_sampling(config: Any) -> bool:
    return hasattr(config, "vtrace")


def place(config: Any, hardware: Hardware, extended: dict[str, float]) -> Placement:
    """`extended` is what each pod has besides CPUs and GPUs. Raises InvalidConfig if an actor has no room."""
    pods = [_Pod([1.0] * hardware.gpus, dict(extended)) for _ in range(hardware.pods)]

    def choose(kind: str, settings: Any, ranks: list[int]) -> int:
        gpus, others = settings[f"num_gpus_per_{kind}"], settings[f"custom_resources_per_{kind}"] or {}
        if not (ranks := [rank for rank in ranks if pods[rank].has_room(gpus, others)]):
            wanted = " and ".join(f"{n:g} of {name}" for name, n in ({"GPU": gpus} | others).items() if n)
            raise InvalidConfig(
                f"no pod has {wanted} left for one more {kind.replace('_', ' ')}, which cannot span pods; "
                f"raise resources.limits or podsPerTrial, or lower num_{kind}s or num_gpus_per_{kind}"
            )
        rank = min(ranks, key=lambda each: pods[each].load)
        pods[rank].take(gpus, others)
        pods[rank].load += 1
        return rank

    everywhere, placement = list(range(hardware.pods)), Placement()
    if not config.num_learners:
        choose("learner", config, [0])
    placement.learners = [choose("learner", config, everywhere) for _ in range(config.num_learners)]
    # RLlib refuses an aggregator that is not beside a learner.
    placement.aggregators = (placement.learners or [0]) * config.num_aggregator_actors_per_learner
    for rank, pod in enumerate(pods):
        # A learner that waits for samples leaves its CPU to the env runners.
        pod.load = pod.load + placement.aggregators.count(rank) if learns_while_sampling(config) else 0
    # Pod 0 also holds the trainer and Ray's head, so it comes last among equals.
    pods[0].load += 0.5
    placement.env_runners = [choose("env_runner", config, everywhere) for _ in range(config.num_env_runners)]
    if config.evaluation_num_env_runners:
        evaluation = config.get_evaluation_config_object()
        for _ in range(config.evaluation_num_env_runners):
            placement.env_runners.append(choose("env_runner", evaluation, everywhere))
    return placement
