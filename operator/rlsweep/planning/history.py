"""A sweep's Trials, indexed so that a plan costs as much with 10,000 ended trials as with ten."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.scoring import MetricSpec, Scoring
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json

# The reasons with which the end of a sweep cuts its trials short.
HALT_REASONS = (
    reasons.GOAL_REACHED,
    reasons.DEADLINE_EXCEEDED,
    reasons.BUDGET_EXHAUSTED,
    reasons.SWEEP_FAILED,
)


class Index(Protocol):
    """What one search method needs to know of the Trials. It may use the fixed fields and the space."""

    def __init__(self, spec: SweepSpec) -> None: ...

    def put(self, trial: Trial) -> None: ...


_Index = TypeVar("_Index", bound=Index)


class History:
    """Everything here follows from the Trials alone, whatever the order in which they were put."""

    def __init__(self, scoring: Scoring, trials: Iterable[Trial] = ()) -> None:
        self._metric_specs = scoring.metric_specs
        self._trials: dict[str, Trial] = {}
        self._ended: dict[str, str] = {}
        self.by_index: dict[int, Trial] = {}
        self.active: dict[str, Trial] = {}
        self.failed: dict[str, Trial] = {}
        self.halted: dict[str, Trial] = {}
        self.ended_counts: Counter[str] = Counter()
        self.next_index = 0
        # How many trials count toward maxTrials.
        self.searched = 0
        # By objective or ranking, the best of the succeeded trials, confirmations aside.
        self.leaders: dict[str, Trial] = {}
        # The tasks on which a trial has succeeded. Without tasks, that is None.
        self.working_tasks: set[str | None] = set()
        # By reason and index, the warnings of the ended trials.
        self.warnings: dict[str, dict[int, Cause]] = {}
        self._indexes: dict[type, Any] = {}
        self._indexed_spec: SweepSpec | None = None
        for trial in trials:
            self.put(trial)

    def __len__(self) -> int:
        return len(self._trials)

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._trials.values())

    def __contains__(self, name: str) -> bool:
        return name in self._trials

    def __getitem__(self, name: str) -> Trial:
        return self._trials[name]

    def index(self, kind: type[_Index], spec: SweepSpec) -> _Index:
        """That index. Unless the history keeps one for this spec, it is built for this call alone."""
        if kind in self._indexes and spec is self._indexed_spec:
            return self._indexes[kind]
        index = kind(spec)
        for trial in self:
            index.put(trial)
        return index

    def keep_indexes(self, kinds: Iterable[type[Index]], spec: SweepSpec) -> None:
        """Update these indexes with each `put` from now on. That changes no result, but saves time."""
        old = self._indexed_spec
        if old and spec is not old and _search_json(spec) == _search_json(old):
            # Most edits leave the search alone, and the indexes stay valid.
            self._indexed_spec = spec
        self._indexes = {kind: self.index(kind, spec) for kind in kinds}
        self._indexed_spec = spec

    def put(self, trial: Trial) -> None:
        """Add a Trial, or take note that it has changed phase. A succeeded Trial never changes again."""
        name, status = trial.name, trial.status
        for index in (self.active, self.failed, self.halted):
            index.pop(name, None)
        for kept in self._indexes.values():
            kept.put(trial)
        self.searched += name not in self._trials and is_search_trial(trial)
        if name in self._ended:
            self.ended_counts[self._ended.pop(name)] -= 1
            for holders in self.warnings.values():
                holders.pop(trial.spec.index, None)
        self._trials[name] = self.by_index[trial.spec.index] = trial
        self.next_index = max(self.next_index, trial.spec.index + 1)
        if not status.ended:
            self.active[name] = trial
            return
        self._ended[name] = status.phase
        self.ended_counts[status.phase] += 1
        for warning in status.warnings:
            self.warnings.setdefault(warning.reason, {}).setdefault(trial.spec.index, warning)
        if status.phase == "Failed":
            self.failed[name] = trial
        elif status.phase == "Pruned" and status.reason in HALT_REASONS:
            self.halted[name] = trial
        elif status.phase == "Succeeded" and not trial.spec.confirmation:
            self.working_tasks.add(trial.spec.task)
            for key, metric_spec in self._metric_specs.items():
                if leader := best_of([trial, self.leaders.get(key, trial)], key, metric_spec):
                    self.leaders[key] = leader


def _search_json(spec: SweepSpec) -> str:
    """The editable fields that an index may use. As JSON, since in Python 1 equals true."""
    return to_json(
        [[parameter.to_dict() for parameter in spec.parameters], spec.constraints, spec.search.first]
    )


def is_search_trial(trial: Trial) -> bool:
    """Whether it counts toward maxTrials. Confirmations and PBT's clones do not."""
    return not (trial.spec.confirmation or trial.spec.parent)


def best_of(trials: Iterable[Trial], key: str, metric_spec: MetricSpec) -> Trial | None:
    """The trial with the best finite score for that metric spec; ties go to the lower index."""
    scored = [
        (-metric_spec.sign * score.value, trial.spec.index, trial)
        for trial in trials
        if (score := trial.status.scores.get(key)) and score.value is not None
    ]
    return min(scored, key=lambda entry: entry[:2])[2] if scored else None
