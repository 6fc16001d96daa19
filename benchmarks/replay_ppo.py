"""Sweeps over the recorded PPO curves. Each draws its own order of configurations and of their seeds."""

import random
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from dry_run import dry_run
from record_ppo import ITERATIONS, recorded

WINDOW = 3
# Of each set's seeds, no sweep sees these. They tell what its pick is worth.
UNSEEN = 4
Curve = list[float | None]


@dataclass(frozen=True)
class Replay:
    reported: float
    on_unseen_seeds: float
    pick: int
    steps: int


def curves_by_set() -> dict[int, list[Curve]]:
    curves = defaultdict(list)
    for run in recorded():
        curves[run["set"]].append(run["returns"])
    return curves


def score(curve: Curve) -> float:
    return statistics.mean([value for value in curve if value is not None][-WINDOW:])


def replay(curves: dict[int, list[Curve]], draw: int, **plan: Any) -> Replay:
    rng = random.Random(draw)
    seeds = {number: rng.sample(own, len(own)) for number, own in curves.items()}
    unused = {number: iter(own[UNSEEN:]) for number, own in seeds.items()}
    best, trials = dry_run(
        lambda trial: next(unused[trial.spec.parameters["set"]]),
        parameters=[{"name": "set", "values": rng.sample(sorted(curves), len(curves))}],
        objective={"metric": "score", "mode": "Max", "window": WINDOW},
        stop={"step": ITERATIONS},
        parallelism=4,
        **plan,
    )
    pick = best.parameters["set"]
    unseen = statistics.mean(map(score, seeds[pick][:UNSEEN]))
    return Replay(best.value, unseen, pick, sum(trial.status.step or 0 for trial in trials))
