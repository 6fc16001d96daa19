"""From the trials of one configuration to its score: the mean over tasks of the mean over seeds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from rlsweep.api import reasons
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial, TrialStatus
from rlsweep.planning.seeds.statistics import mean

# A Sweep without tasks has one, whose name is None.
TaskName = str | None


@dataclass(frozen=True, order=True)
class GroupScore:
    """Scores here are scaled, and signed so that higher is better. The better group sorts first."""

    # Whatever the means, a group ranks below those with fewer pruned trials, then below those with a smaller
    # share of failed seeds, then below those that failed less in an earlier stage.
    setbacks: tuple[int, float, int]
    # Then comes the higher mean, then the lower index.
    rank: tuple[float, int]
    best: Trial = field(compare=False)
    # For each task, its trials in order, each with its score or None.
    by_task: dict[TaskName, list[tuple[Trial, float | None]]] = field(compare=False)
    failed: int = field(compare=False)

    @property
    def mean(self) -> float:
        """Of the seeds that gave a score."""
        return -self.rank[0]

    @property
    def pruned(self) -> int:
        return self.setbacks[0]

    def filled(self, worst: Mapping[TaskName, float]) -> list[list[float]]:
        """For each task, a score for every seed. One that failed counts as the task's worst."""
        return [
            [worst[task] if score is None else score for _, score in scored]
            for task, scored in self.by_task.items()
        ]

    def samples(self, worst: Mapping[TaskName, float]) -> list[float]:
        """Independent measurements of the group's score. The nth is the mean of each task's nth seed."""
        return [mean(nth) for nth in zip(*self.filled(worst), strict=False)]


class Scorer:
    """Scores by the objective or by one ranking."""

    def __init__(self, spec: SweepSpec, key: str) -> None:
        metric_spec = spec.scoring.metric_specs[key]
        self._key, self.sign, self._tasks = key, metric_spec.sign, spec.task_names
        # A range is in the units of the objective's metric, and says nothing of any other.
        scaled = spec.objective is not None and spec.objective.metric == metric_spec.metric
        self._ranges = {task.name: task.range for task in spec.tasks if task.range and scaled}

    def score(self, trial: Trial) -> float | None:
        """A pruned trial has the score that it had at its last rung."""
        status = trial.status
        score = status.scores.get(self._key) if status.phase == "Succeeded" or fell_behind(status) else None
        if score is None or score.value is None:
            return None
        bounds = self._ranges.get(trial.spec.task or "")
        value = bounds.scaled(score.value) if bounds else score.value
        return self.sign * value if math.isfinite(value) else None

    def raw(self, task: TaskName, score: float) -> float:
        """The inverse of `score`."""
        bounds = self._ranges.get(task or "")
        return (bounds.low if bounds else 0) + self.sign * score * self.unit(task)

    def unit(self, task: TaskName) -> float:
        """How much of the task's raw score counts as 1."""
        bounds = self._ranges.get(task or "")
        return bounds.high - bounds.low if bounds else 1

    def mean(self, trials: dict[int, Trial]) -> float | None:
        """None unless every task has a score."""
        return _mean_of(self._by_task(trials))

    def group_score(self, trials: dict[int, Trial], earlier_failures: int = 0) -> GroupScore | None:
        if not all_done(trials):
            return None
        by_task = self._by_task(trials)
        scored = [pair for pairs in by_task.values() for pair in pairs]
        best, value = leader([pair for pair in scored if not fell_behind(pair[0].status)]), _mean_of(by_task)
        if best is None or value is None:
            return None
        failed = sum(score is None for _, score in scored)
        pruned = sum(fell_behind(trial.status) for trial in trials.values())
        setbacks = (pruned, failed / len(trials), earlier_failures)
        return GroupScore(setbacks, (-value, min(trials)), best, by_task, failed)

    def _by_task(self, trials: dict[int, Trial]) -> dict[TaskName, list[tuple[Trial, float | None]]]:
        by_task: dict[TaskName, list[tuple[Trial, float | None]]] = {task: [] for task in self._tasks}
        for _, trial in sorted(trials.items()):
            by_task[trial.spec.task].append((trial, self.score(trial)))
        return by_task


def leader(scored: list[tuple[Trial, float | None]]) -> Trial | None:
    """The trial with the highest score. Ties go to the lower index."""
    ranked = [(-score, trial.spec.index, trial) for trial, score in scored if score is not None]
    return min(ranked)[2] if ranked else None


def fell_behind(status: TrialStatus) -> bool:
    return status.phase == "Pruned" and status.reason == reasons.FELL_BEHIND


def all_done(trials: dict[int, Trial]) -> bool:
    """A trial that the end of the sweep cut short says nothing of how its seed would have ended."""
    statuses = (trial.status for trial in trials.values())
    # Leaving out a seed that a user stopped would flatter its group, so it counts as one that failed.
    return all(
        each.phase in ("Succeeded", "Failed") or fell_behind(each) or each.stopped for each in statuses
    )


def _mean_of(by_task: dict[TaskName, list[tuple[Trial, float | None]]]) -> float | None:
    scores = [[score for _, score in scored if score is not None] for scored in by_task.values()]
    return mean([mean(each) for each in scores]) if all(scores) else None
