"""What an adaptive sampler learns from: one observation for each configuration."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial, TrialStatus
from rlsweep.planning.samplers.space import Configuration
from rlsweep.planning.seeds.group_scores import Scorer, all_done, fell_behind

# Beyond the level of any rung.
_FINISHED = 10**18


@dataclass(frozen=True)
class Observation:
    parameters: Configuration
    # Incomplete means that one of its trials was pruned or failed.
    state: Literal["Running", "Complete", "Incomplete"]
    # The mean over its seeds and tasks, signed so that higher is better.
    value: float | None = None
    # How far an incomplete one got. It rises with each rung that was reached and each trial that succeeded.
    progress: int = 0


def most_informative(observations: Sequence[Observation], count: int, best: int) -> list[Observation]:
    """At most `count`, oldest first: the latest ones, and that many of the `best` before them."""
    split = max(len(observations) - (count - best), 0)
    older = [(each.value, at) for at, each in enumerate(observations[:split]) if each.state == "Complete"]
    kept = sorted(at for _, at in heapq.nlargest(best, older))
    return [*(observations[at] for at in kept), *observations[split:]]


class Observations:
    def __init__(self, spec: SweepSpec) -> None:
        self._size, self._scorer = spec.group_size, Scorer(spec, OBJECTIVE)
        self._trials: dict[str, dict[int, Trial]] = defaultdict(dict)
        self._by_configuration: dict[str, tuple[int, Observation]] = {}

    def put(self, trial: Trial) -> None:
        # Only the best get confirmations, so those would pull just the best back toward the mean.
        if not trial.spec.confirmation:
            trials = self._trials[trial.spec.group_key]
            trials[trial.spec.index] = trial
            self._by_configuration[trial.spec.group_key] = (min(trials), self._observe(trials))

    def snapshot(self) -> tuple[Observation, ...]:
        """Oldest first."""
        return tuple(each for _, each in sorted(self._by_configuration.values(), key=lambda entry: entry[0]))

    def _observe(self, trials: dict[int, Trial]) -> Observation:
        parameters = trials[min(trials)].spec.parameters
        if len(trials) < self._size or not all_done(trials):
            return Observation(parameters, "Running")
        value = self._scorer.mean(trials)
        if value is not None and all(trial.status.phase == "Succeeded" for trial in trials.values()):
            return Observation(parameters, "Complete", value)
        return Observation(parameters, "Incomplete", value, sum(_progress(t.status) for t in trials.values()))


def _progress(status: TrialStatus) -> int:
    if fell_behind(status) and status.rungs:
        return status.rungs[-1].level + 1
    return _FINISHED if status.phase == "Succeeded" else 0
