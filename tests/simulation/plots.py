"""The sweeps that the simulation runs, and what each of their trials would report if nothing disturbed it."""

import dataclasses
import itertools
import math
import random

from rlsweep.api.loading import InvalidSweep, parse_sweep
from rlsweep.cluster.workloads.job_manifest import QUEUE_LABEL
from sweeps import SCORE, manifest

_COMMON = {"retries": 1, "stop": {"enough": 1}, "storage": {"claimName": "sweeps"}}
_RANGE = [{"name": "x", "float": {"min": 1, "max": 2}}]
# Optuna's TPE picks at random until this many trials have ended.
_TPE_STARTUP = 10


@dataclasses.dataclass(frozen=True)
class Plot:
    spec: dict
    steps: int
    checkpoint_every: int
    # By index: the trial that fails once, the one that always fails, and the one that meets `stop`.
    # Each does so at the step before the last.
    flaky: int | None = None
    broken: int | None = None
    stopped: int | None = None
    # On SIGTERM, the program saves a checkpoint and reports it in a line of its own.
    saves_on_sigterm: bool = False
    # "named" if the Sweep has a queue's label, and "default" if a queue takes its Jobs without one.
    queue: str | None = None
    step_seconds: float = 1

    @property
    def manifest(self):
        sweep = manifest(**self.spec)
        sweep["metadata"]["namespace"] = "team"
        if self.queue == "named":
            sweep["metadata"]["labels"] = {QUEUE_LABEL: "team"}
        return sweep

    @property
    def algorithm(self):
        return self.spec["search"]["algorithm"]

    @property
    def depends_on_timing(self):
        """Whether a disturbance may rightly change the Trials, as it changes which results come in first."""
        adaptive = self.spec["maxTrials"] > _TPE_STARTUP or "pruning" in self.spec
        return self.saves_on_sigterm or (adaptive and self.spec["parallelism"] > 1)

    @property
    def sign(self):
        return 1 if self.spec["objective"]["mode"] == "Max" else -1

    def score(self, reports):
        """The objective's score for these values, worked out without the operator's code."""
        objective = self.spec["objective"]
        size = len(reports) if objective["scope"] == "Average" else min(objective["window"], len(reports))
        means = [sum(reports[at : at + size]) / size for at in range(len(reports) - size + 1)]
        return self.sign * max(self.sign * m for m in means) if objective["scope"] == "Best" else means[-1]


def train(weights, x, seed, step):
    """One step. A trial reports its weights, so each report depends on the checkpoint that it came from."""
    return weights + math.sin(5 * x + step / 2) + math.sin(seed + step) / 2


def _methods(algorithm, pruner, confirm, repeats):
    spec = {
        "search": {"algorithm": algorithm} | ({"pbt": {"interval": 2}} if algorithm == "PBT" else {}),
        "pruning": pruner and {"algorithm": pruner},
        "confirm": confirm and {"top": 2, "seeds": 2},
        "repeats": repeats,
    }
    return {field: value for field, value in spec.items() if value}


def _is_allowed(methods):
    try:
        parse_sweep(manifest(parameters=_RANGE, maxTrials=4, objective=SCORE, **_methods(*methods)))
    except InvalidSweep:
        return False
    return True


_PRODUCT = itertools.product(("Random", "TPE", "PBT"), (None, "ASHA", "Median"), (False, True), (1, 2))
# Each sampler, pruner, confirm and repeats that the API lets a Sweep use together.
COMBINATIONS = list(filter(_is_allowed, _PRODUCT))

THREE_TRIALS = Plot(
    _COMMON
    | _methods("Random", None, False, 1)
    | {"parameters": _RANGE, "maxTrials": 3, "parallelism": 2, "objective": SCORE | {"scope": "Average"}},
    steps=4,
    checkpoint_every=2,
    flaky=1,
    stopped=2,
)


def draw(number, combination):
    """One of the many small sweeps that use this combination."""
    chance = random.Random(f"{number}/{combination}")
    algorithm, pruner, confirm, repeats = combination
    spec = _COMMON | _methods(*combination) | {"parameters": _RANGE}
    spec["search"]["seed"] = number
    spec["parallelism"] = chance.choice((1, 2, 3))
    spec["objective"] = {
        "metric": "score",
        "mode": chance.choice(("Max", "Min")),
        "scope": chance.choice(("Last", "Best") if algorithm == "PBT" else ("Last", "Best", "Average")),
        "window": chance.choice((1, 2)),
    }
    trials, steps = {None: 3, "ASHA": 4, "Median": 5}[pruner] + (repeats > 1), 3
    if pruner == "ASHA":
        spec["pruning"]["reductionFactor"] = 2
    if confirm:
        spec["confirm"] = chance.choice([{"top": 2, "seeds": 1}, {"top": 1, "seeds": 2}, spec["confirm"]])
    if algorithm == "PBT":
        trials, steps = chance.choice((3, 4)), chance.choice((5, 6))
        spec["search"]["pbt"]["quantile"] = chance.choice((0.25, 0.5))
    if algorithm == "TPE" and repeats == 1 and number % 6 == 0:
        trials, steps = _TPE_STARTUP + spec["parallelism"] + 1, 2
    spec["maxTrials"] = trials
    flaky, broken, stopped = (
        index if chance.random() < share else None
        for index, share in zip(chance.sample(range(trials + confirm), 3), (0.5, 0.25, 0.3), strict=True)
    )
    has_verdicts = pruner or algorithm == "PBT" or stopped is not None
    saves_on_sigterm = chance.random() < 0.3 and not has_verdicts
    return Plot(spec, steps, chance.choice((1, 2)), flaky, broken, stopped, saves_on_sigterm)
