"""Gathers the trials that share a configuration into a group, and ranks the groups over their seeds."""

import bisect
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.seeds.group_scores import GroupScore, Scorer, TaskName, all_done

# A time, and a trial's index to break ties.
_Moment = tuple[datetime, int]


@dataclass
class Group:
    # Each by index.
    searched: dict[int, Trial] = field(default_factory=dict)
    confirmations: dict[int, Trial] = field(default_factory=dict)
    # By objective or ranking, once every trial of the search is done and each task has a score.
    scores: dict[str, GroupScore] = field(default_factory=dict)
    # Likewise of the confirmations, by the objective.
    confirmed: GroupScore | None = None

    @property
    def first(self) -> Trial:
        trials = self.searched or self.confirmations
        return trials[min(trials)]

    @property
    def failed_in_search(self) -> int:
        return sum(trial.status.failed_or_stopped for trial in self.searched.values())


class Groups:
    def __init__(self, spec: SweepSpec) -> None:
        self._size, self._tasks = spec.group_size, len(spec.task_names)
        self.scorers = {key: Scorer(spec, key) for key in spec.scoring.metric_specs}
        self.ranked: dict[str, list[GroupScore]] = {key: [] for key in self.scorers}
        self.by_configuration: dict[str, Group] = {}
        # The groups that lack some of their trials, and those that have a confirmation.
        self.incomplete: dict[str, Group] = {}
        self.confirming: dict[str, Group] = {}
        # Each task's worst score, which a failed seed counts as. Under True, confirmations are included.
        self.worst: dict[tuple[str, bool], dict[TaskName, float]] = {
            (key, confirmations): {} for key in self.scorers for confirmations in (False, True)
        }
        self._search_end: _Moment | None = None

    def best(self, key: str, count: int) -> list[GroupScore]:
        """The best groups by the seeds of the search."""
        return self.ranked[key][:count]

    def confirmed_earlier(self) -> dict[str, GroupScore | None]:
        """The groups that were confirmed before the search went on, with that result. None if it failed."""
        found = {}
        for key, group in self.confirming.items():
            earlier = {
                index: trial
                for index, trial in group.confirmations.items()
                if self._search_end and (end := _end_of(trial)) and end < self._search_end
            }
            if all_done(earlier) and len({trial.spec.task for trial in earlier.values()}) == self._tasks:
                found[key] = self.scorers[OBJECTIVE].group_score(earlier, group.failed_in_search)
        return found

    def put(self, trial: Trial) -> None:
        group_key, confirmation = trial.spec.group_key, bool(trial.spec.confirmation)
        group = self.by_configuration.setdefault(group_key, Group())
        (group.confirmations if confirmation else group.searched)[trial.spec.index] = trial
        for (key, with_confirmations), worst in self.worst.items():
            score = self.scorers[key].score(trial) if trial.status.phase == "Succeeded" else None
            if score is not None and (with_confirmations or not confirmation):
                worst[trial.spec.task] = min(worst.get(trial.spec.task, score), score)
        if not confirmation:
            self._rank(group_key, group)
            self._search_end = max(filter(None, (self._search_end, _end_of(trial))), default=None)
        if group.confirmations:
            self.confirming[group_key] = group
            group.confirmed = self.scorers[OBJECTIVE].group_score(group.confirmations, group.failed_in_search)

    def _rank(self, group_key: str, group: Group) -> None:
        if len(group.searched) < self._size:
            self.incomplete[group_key] = group
            return
        self.incomplete.pop(group_key, None)
        for key, ranked in self.ranked.items():
            if old := group.scores.pop(key, None):
                del ranked[bisect.bisect_left(ranked, old)]
            if new := self.scorers[key].group_score(group.searched):
                group.scores[key] = new
                bisect.insort(ranked, new)


def _end_of(trial: Trial) -> _Moment | None:
    time = trial.status.completion_time
    return (time, trial.spec.index) if time else None


def missing_tasks(spec: SweepSpec, trials: dict[int, Trial], seeds: int) -> list[TaskName]:
    """The task of each trial that these still lack, to have that many seeds on every task."""
    have = Counter(trial.spec.task for trial in trials.values())
    return [task for seed in range(seeds) for task in spec.task_names if have[task] <= seed]
