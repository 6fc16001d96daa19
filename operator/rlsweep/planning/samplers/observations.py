"""What an adaptive sampler learns from: one observation for each configuration."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from rlsweep.api import reasons
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.samplers.space import Configuration
from rlsweep.planning.seeds.groups import all_done
from rlsweep.planning.seeds.statistics import mean


@dataclass(frozen=True)
class Observation:
    parameters: Configuration
    # Incomplete means that it was pruned, or that a seed failed.
    state: Literal["Running", "Complete", "Incomplete"]
    # The mean over its seeds, signed so that higher is better.
    value: float | None = None
    # How far an incomplete one got: its rungs, or its seeds that succeeded.
    progress: int = 0


class Observations:
    def __init__(self, spec: SweepSpec) -> None:
        self._repeats, self._sign = spec.repeats, spec.scoring.metric_specs[OBJECTIVE].sign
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
        first = trials[min(trials)]
        parameters, status = first.spec.parameters, first.status
        if status.phase == "Pruned" and status.reason == reasons.FELL_BEHIND and status.rungs:
            value = None if status.value is None else self._sign * status.value
            return Observation(parameters, "Incomplete", value, progress=status.rungs[-1].level + 1)
        if len(trials) < self._repeats or not all_done(trials):
            return Observation(parameters, "Running")
        statuses = [trials[index].status for index in sorted(trials)]
        scores = [self._sign * s.value for s in statuses if s.phase == "Succeeded" and s.value is not None]
        if len(scores) == len(trials):
            return Observation(parameters, "Complete", mean(scores))
        return Observation(parameters, "Incomplete", mean(scores) if scores else None, progress=len(scores))
