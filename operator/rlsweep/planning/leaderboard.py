"""A row for each configuration, in the order in which the planner ranks them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.status import Best
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.best import confirmed_groups, group_result, result_of
from rlsweep.planning.history import History
from rlsweep.planning.seeds.group_scores import GroupScore, fell_behind
from rlsweep.planning.seeds.groups import Group, Groups
from rlsweep.planning.seeds.noise import least_noise

State = Literal["Confirmed", "Finished", "Running", "Pruned", "Failed", "Incomplete"]


@dataclass(frozen=True)
class Row:
    parameters: dict[str, Any]
    state: State
    # Those that the row is about: its confirmations if it is Confirmed, and otherwise those of the search.
    trials: list[Trial]
    # None until each of those trials has ended and every task has a score.
    result: Best | None = None
    # The mean of the search's seeds, if it is Confirmed.
    search_mean: float | None = None

    def to_dict(self) -> dict[str, Any]:
        result = self.result.to_dict() if self.result else {}
        fields = {"parameters": self.parameters, "state": self.state, "mean": result.get("value")}
        fields |= {"interval": result.get("interval"), "seeds": self.seeds, "failedSeeds": self.failed_seeds}
        fields |= {
            "searchMean": self.search_mean,
            "tasks": result.get("tasks"),
            "bestTrial": result.get("trial"),
        }
        fields |= {"trials": [trial.name for trial in self.trials]}
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def failed_seeds(self) -> int:
        if self.result:
            return self.result.failed_seeds or 0
        return sum(trial.status.failed_or_stopped for trial in self.trials)

    @property
    def seeds(self) -> int:
        """On each task."""
        return max(Counter(trial.spec.task for trial in self.trials).values())


def leaderboard(spec: SweepSpec, trials: list[Trial]) -> list[Row]:
    """Confirmed configurations come first, and those without a result last."""
    if spec.search.pbt:
        return _population(spec, trials)
    groups, rows = History(spec.scoring, trials).index(Groups, spec), dict[str, Row]()
    confirmed, searched = (
        sorted(filter(None, confirmed_groups(spec, groups))),
        groups.ranked.get(OBJECTIVE, []),
    )
    in_search = _results(spec, groups, searched)
    for key, result in _results(spec, groups, confirmed).items():
        mean = in_search[key].value if key in in_search else None
        own = _ordered(groups.by_configuration[key].confirmations)
        rows[key] = Row(spec.typed(result.parameters), "Confirmed", own, result, mean)
    for key, result in in_search.items():
        own = _ordered(groups.by_configuration[key].searched)
        state: State = "Pruned" if any(fell_behind(trial.status) for trial in own) else "Finished"
        rows.setdefault(key, Row(spec.typed(result.parameters), state, own, result))
    rest = [_unranked(spec, group) for key, group in groups.by_configuration.items() if key not in rows]
    return [*rows.values(), *sorted(rest, key=lambda row: row.trials[0].spec.index)]


def _population(spec: SweepSpec, trials: list[Trial]) -> list[Row]:
    """Under PBT, two trials with the same parameters have different histories, so each has a row."""
    scored = [
        trial for trial in trials if trial.status.phase == "Succeeded" and trial.status.value is not None
    ]
    scored.sort(key=lambda trial: (-spec.merit(trial), trial.spec.index))
    rows = [Row(spec.typed(t.spec.parameters), "Finished", [t], result_of(t, OBJECTIVE)) for t in scored]
    names = {trial.name for trial in scored}
    return rows + [_unranked(spec, Group({t.spec.index: t})) for t in trials if t.name not in names]


def _results(spec: SweepSpec, groups: Groups, ranked: list[GroupScore]) -> dict[str, Best]:
    noise = least_noise(spec, groups, OBJECTIVE, ranked) if ranked else 0
    return {each.best.spec.group_key: group_result(spec, groups, OBJECTIVE, each, noise) for each in ranked}


def _unranked(spec: SweepSpec, group: Group) -> Row:
    trials = _ordered(group.searched or group.confirmations)
    phases = {trial.status.phase for trial in trials}
    state: State = "Incomplete"
    if phases & {"Pending", "Running"}:
        state = "Running"
    elif phases & {"Failed", "Pruned"}:
        state = "Failed" if "Failed" in phases else "Pruned"
    elif len(trials) >= spec.group_size:
        state = "Finished"
    return Row(spec.typed(trials[0].spec.parameters), state, trials)


def _ordered(trials: dict[int, Trial]) -> list[Trial]:
    return [trials[index] for index in sorted(trials)]
