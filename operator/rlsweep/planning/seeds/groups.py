"""Gathers the trials that share a configuration into a group, and ranks the groups over their seeds."""

import bisect
from dataclasses import dataclass, field

from rlsweep.api.scoring import OBJECTIVE, MetricSpec
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.history import best_of
from rlsweep.planning.seeds.statistics import mean


@dataclass(frozen=True, order=True)
class GroupScore:
    """The scores of one group's seeds, signed so that higher is better. The better group sorts first."""

    # Fewer failed seeds rank first, whatever the means. Then comes the higher mean, then the lower index.
    rank: tuple[float, int, float, int]
    best: Trial = field(compare=False)
    scores: tuple[float, ...] = field(compare=False)
    failed: int = field(compare=False)

    @property
    def mean(self) -> float:
        """Of the seeds that gave a score."""
        return -self.rank[2]

    def values(self, worst: float) -> list[float]:
        """One for every seed."""
        return [*self.scores, *[worst] * self.failed]


@dataclass
class Group:
    # Each by index.
    searched: dict[int, Trial] = field(default_factory=dict)
    confirmations: dict[int, Trial] = field(default_factory=dict)
    # By objective or ranking, once every seed of the search is done and one has a score.
    scores: dict[str, GroupScore] = field(default_factory=dict)
    # Likewise of the confirmations, by the objective.
    confirmed: GroupScore | None = None

    @property
    def first(self) -> Trial:
        trials = self.searched or self.confirmations
        return trials[min(trials)]


class Groups:
    def __init__(self, spec: SweepSpec) -> None:
        self._repeats, self._metric_specs = spec.repeats, spec.scoring.metric_specs
        self._ranked: dict[str, list[GroupScore]] = {key: [] for key in self._metric_specs}
        self.by_configuration: dict[str, Group] = {}
        # The groups that lack some of their repeats, and those that have a confirmation.
        self.incomplete: dict[str, Group] = {}
        self.confirming: dict[str, Group] = {}
        # The worst signed score, which a failed seed counts as. The key's flag is true for confirmations.
        self.worst: dict[tuple[str, bool], float] = {}

    def best(self, key: str, count: int) -> list[GroupScore]:
        """The best groups by the seeds of the search."""
        return self._ranked[key][:count]

    def put(self, trial: Trial) -> None:
        group_key, confirmation = trial.spec.group_key, bool(trial.spec.confirmation)
        group = self.by_configuration.setdefault(group_key, Group())
        (group.confirmations if confirmation else group.searched)[trial.spec.index] = trial
        for key, metric_spec in self._metric_specs.items():
            if (score := _signed_score(trial, key, metric_spec)) is not None:
                self.worst[key, confirmation] = min(self.worst.get((key, confirmation), score), score)
        if not confirmation:
            self._rank(group_key, group)
        if group.confirmations:
            self.confirming[group_key] = group
            earlier = sum(each.status.phase == "Failed" for each in group.searched.values())
            group.confirmed = _group_score(
                group.confirmations, OBJECTIVE, self._metric_specs[OBJECTIVE], earlier
            )

    def _rank(self, group_key: str, group: Group) -> None:
        if len(group.searched) < self._repeats:
            self.incomplete[group_key] = group
            return
        self.incomplete.pop(group_key, None)
        for key, ranked in self._ranked.items():
            if old := group.scores.pop(key, None):
                del ranked[bisect.bisect_left(ranked, old)]
            if new := _group_score(group.searched, key, self._metric_specs[key]):
                group.scores[key] = new
                bisect.insort(ranked, new)


def all_done(trials: dict[int, Trial]) -> bool:
    """A trial that was stopped early says nothing of how its seed would have ended."""
    return all(trial.status.phase in ("Succeeded", "Failed") for trial in trials.values())


def _group_score(
    trials: dict[int, Trial], key: str, metric_spec: MetricSpec, earlier_failures: int = 0
) -> GroupScore | None:
    if not all_done(trials):
        return None
    ordered = [trials[index] for index in sorted(trials)]
    scores = tuple(
        score for trial in ordered if (score := _signed_score(trial, key, metric_spec)) is not None
    )
    best = best_of((trial for trial in ordered if trial.status.phase == "Succeeded"), key, metric_spec)
    if best is None:
        return None
    failed = len(trials) - len(scores)
    return GroupScore(
        (failed / len(trials), earlier_failures, -mean(scores), min(trials)), best, scores, failed
    )


def _signed_score(trial: Trial, key: str, metric_spec: MetricSpec) -> float | None:
    score = trial.status.scores.get(key) if trial.status.phase == "Succeeded" else None
    return metric_spec.sign * score.value if score and score.value is not None else None
