"""Decides which trials come next: missing repeats first, then new configurations, then confirmations."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from rlsweep.api import limits, reasons
from rlsweep.api.base import SWEEP_LABEL, Metadata
from rlsweep.api.names import trial_name
from rlsweep.api.placeholders import placeholders_for
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.search import EXHAUSTIVE
from rlsweep.api.status import DeletedTrials
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Parent, Start, Trial, TrialSpec
from rlsweep.api.values import to_json
from rlsweep.planning.end_conditions import Ending, failing_tasks
from rlsweep.planning.history import History
from rlsweep.planning.samplers import sampler_named
from rlsweep.planning.samplers.base import Sampler
from rlsweep.planning.samplers.observations import Observations
from rlsweep.planning.samplers.progress import SearchProgress, short_hash, untried_grid
from rlsweep.planning.samplers.random import RandomSampler
from rlsweep.planning.samplers.space import Configuration
from rlsweep.planning.samplers.suggestions import Suggestion, SuggestionRequest
from rlsweep.planning.seeds.group_scores import GroupScore
from rlsweep.planning.seeds.groups import Groups, missing_tasks

# So that the first trials of a wide sweep need not wait until a slow sampler has chosen for all of them.
_SLOW_BATCH = 8


@dataclass(frozen=True)
class NextTrial:
    parameters: Configuration
    task: str | None = None
    confirmation: bool | None = None
    last_step: int | None = None
    parent: Parent | None = None


class NextTrials:
    """Lives for one pass of the planner."""

    def __init__(self, sweep: Sweep, history: History, suggestion: Suggestion | None) -> None:
        self._generation, self._spec, self._history = sweep.metadata.generation, sweep.spec, history
        self._sampler = sampler_named(self._spec.algorithm)
        self._suggestion = suggestion if suggestion and suggestion.version == self._version else None
        deleted = sweep.status.deleted_trials or DeletedTrials(count=0)
        self._deleted = frozenset(deleted.configurations)
        self._room = (self._spec.max_trials or limits.TRIALS) - history.searched - deleted.searched
        # Set if the next trials have to wait for a slow sampler.
        self.request: SuggestionRequest | None = None

    @cached_property
    def progress(self) -> SearchProgress:
        return self._history.index(SearchProgress, self._spec)

    @property
    def failure(self) -> Ending | None:
        if self._suggestion is None or self._suggestion.error is None:
            return None
        message = f"{self._spec.algorithm} could not choose parameters ({self._suggestion.error})"
        return Ending(False, reasons.SEARCH_FAILED, f"{message}; edit the Sweep to try again")

    @property
    def left_over(self) -> str | None:
        """Once the search has ended, what a user would not expect it to have left untried."""
        space = self.progress.space
        if self._spec.algorithm in EXHAUSTIVE and (untried := self._untried):
            return f"to try the other {untried:,} of the grid's configurations, raise maxTrials"
        if space.size or not space.constrained or self._room < self._spec.group_size:
            return None
        return f"the search ended early, as none of {space.draws:,} random configurations was new and valid"

    def end_search(self) -> None:
        self._room, self._search_has_more = 0, False

    def close(self) -> None:
        """Start no trial of any kind."""
        self.end_search()
        self._confirmations = []

    def has_more(self) -> bool:
        return not self.failure and (self._search_has_more or self._confirmations != [])

    def planned(self) -> int:
        """How many more trials the sweep is expected to create."""
        spec, untried = self._spec, self._untried
        if not self._search_has_more and self._confirmations is not None and self._search_is_idle:
            return len(self._confirmations)
        missing = sum(1 for _ in self._missing_repeats())
        groups = max(self._room - missing, 0) // spec.group_size if self._search_has_more else 0
        groups = groups if untried is None else min(groups, untried)
        planned = missing + groups * spec.group_size
        if spec.confirm:
            top = min(spec.confirm.top, len(self.progress.tried) + groups)
            begun = len(self._history) - self._history.searched
            planned += max(top * spec.confirm.seeds * len(spec.task_names) - begun, 0)
        return planned

    def take(self, slots: int) -> list[NextTrial]:
        spec = self._spec
        if self.failure:
            return []
        if not self._search_has_more:
            return (self._confirmations or [])[:slots]
        if missing := list(itertools.islice(self._missing_repeats(), slots)):
            return missing
        configurations = self._suggest(min(-(-slots // spec.group_size), self._room // spec.group_size))
        tasks = missing_tasks(spec, {}, spec.repeats)
        return [NextTrial(each, task) for each in configurations for task in tasks][:slots]

    @property
    def _version(self) -> tuple[int, int]:
        return self._generation, len(self.progress.tried)

    @property
    def _untried(self) -> int | None:
        """How many configurations of a finite space are left."""
        progress = self.progress
        if progress.untried is None or not self._deleted:
            return progress.untried
        gone = self._deleted - set(map(short_hash, progress.tried))
        return max(progress.untried - len(gone), 0)

    @property
    def _search_is_idle(self) -> bool:
        return all(trial.spec.confirmation for trial in self._history.active.values())

    def _suggest(self, count: int) -> list[Configuration]:
        # Under constraints, even a random configuration can take thousands of draws.
        if not (self._sampler.slow or self.progress.space.constrained):
            self._suggestion = self._request(self._sampler, count, shared=False).answer()
            return self._suggestion.configurations
        ready = self._suggestion.configurations[:count] if self._suggestion else []
        if ready and self.progress.tried.isdisjoint(map(to_json, ready)):
            return ready
        self.request = self._request(self._sampler, min(count, _SLOW_BATCH) if self._sampler.slow else count)
        return []

    def _request(self, sampler: Sampler, count: int, shared: bool = True) -> SuggestionRequest:
        """`shared` says that another thread may answer it."""
        spec, progress = self._spec, self.progress
        first = progress.pending_first()
        if spec.max_failed_trials is None and failing_tasks(spec, self._history):
            first += [each for key, each in progress.probes.items() if key not in progress.tried]
        return SuggestionRequest(
            version=self._version,
            count=count,
            sampler=sampler,
            seed=spec.search.seed,
            space=progress.space,
            tried=frozenset(progress.tried) if shared else progress.tried,
            first_untried=progress.first_untried,
            observations=self._history.index(Observations, spec).snapshot() if sampler.adaptive else (),
            first=first,
            deleted=self._deleted,
        )

    @cached_property
    def _search_has_more(self) -> bool:
        if any(self._missing_repeats()):
            return True
        # A group is started only if all its trials fit, because an incomplete one cannot compete.
        if self._room < self._spec.group_size:
            return False
        if (progress := self.progress).space.size is not None:
            untried = untried_grid(progress.space, progress.first_untried, progress.tried, self._deleted)
            return next(untried, None) is not None
        if self.progress.space.constrained:
            return self._suggestion is None or bool(self._suggestion.configurations)
        # Even a continuous range runs out, if it is only a few floats wide.
        return bool(self._request(RandomSampler(), 1, shared=False).answer().configurations)

    def _missing_repeats(self) -> Iterator[NextTrial]:
        spec = self._spec
        if spec.group_size == 1:
            return
        room, incomplete = self._room, self._history.index(Groups, spec).incomplete.values()
        for group in sorted(incomplete, key=lambda group: group.first.spec.index):
            missing = missing_tasks(spec, group.searched, spec.repeats)
            if short_hash(group.first.spec.group_key) in self._deleted:
                continue
            if len(missing) <= room and self.progress.space.allows(group.first.spec.parameters):
                room -= len(missing)
                yield from (NextTrial(group.first.spec.parameters, task) for task in missing)

    @cached_property
    def _confirmations(self) -> list[NextTrial] | None:
        """Those that are due after the search. None until the sampler has ranked the groups."""
        spec = self._spec
        if spec.confirm is None or not self._search_is_idle:
            return []
        groups = self._history.index(Groups, spec)
        if (finalists := self._finalists(groups, spec.confirm.top)) is None:
            return None
        # RLlib never ends by itself, and with no `stop` only the goal has ended the search's trials.
        endless = spec.trainer.rllib and not spec.stop
        wanted = []
        for best in (score.best for score in finalists):
            begun = groups.by_configuration[best.spec.group_key].confirmations
            for task in missing_tasks(spec, begun, spec.confirm.seeds):
                wanted.append(
                    NextTrial(best.spec.parameters, task, True, best.status.step if endless else None)
                )
        return wanted

    def _finalists(self, groups: Groups, top: int) -> list[GroupScore] | None:
        earlier = groups.confirmed_earlier()
        if (leaders := self._leaders(groups, top + len(earlier))) is None or not earlier:
            return leaders
        # Otherwise a lucky run that its confirmation has disproved would keep its place for good.
        untested = [score for score in leaders if score.best.spec.group_key not in earlier][:top]
        rivals = sorted([*untested, *self._allowed(filter(None, earlier.values()))])[:top]
        keys = (score.best.spec.group_key for score in rivals)
        return list(filter(None, (groups.by_configuration[key].scores.get(OBJECTIVE) for key in keys)))

    def _leaders(self, groups: Groups, top: int) -> list[GroupScore] | None:
        """The best groups by the search alone."""
        by_score = list(itertools.islice(self._allowed(groups.ranked[OBJECTIVE]), top))
        if not (self._sampler.ranks_groups and by_score):
            return by_score
        if self._suggestion is None or self._suggestion.best_groups is None:
            self.request = None if self.failure else self._request(self._sampler, 0)
            return None
        keys = [*self._suggestion.best_groups, *(score.best.spec.group_key for score in by_score)]
        scores = (groups.by_configuration[key].scores.get(OBJECTIVE) for key in dict.fromkeys(keys))
        return sorted(self._allowed(filter(None, scores)), key=lambda score: score.setbacks)[:top]

    def _allowed(self, scores: Iterable[GroupScore]) -> Iterator[GroupScore]:
        """A constraint may have been added since a configuration was tried."""
        return (score for score in scores if self.progress.space.allows(score.best.spec.parameters))


def start_for(spec: SweepSpec, wanted: NextTrial, history: History, planned: Iterable[Trial]) -> Start | None:
    """The seeds of a task take its checkpoints in turn. `planned` are not yet in the history."""
    if wanted.parent or not (points := spec.starts_of(wanted.task)):
        return None
    key, earlier = to_json(wanted.parameters), [trial for trial in planned if trial.name not in history]
    if points[1:] and spec.over_seeds and (group := history.index(Groups, spec).by_configuration.get(key)):
        earlier += [*group.searched.values(), *group.confirmations.values()]
    siblings = (t.spec for t in earlier if (t.spec.group_key, t.spec.task) == (key, wanted.task))
    used = Counter(each.start.checkpoint for each in siblings if each.start)
    point = min(points, key=lambda each: used[each.checkpoint])
    return Start(checkpoint=point.checkpoint, step=point.step)


def new_trial(
    sweep: Sweep, index: int, wanted: NextTrial, now: datetime, start: Start | None = None
) -> Trial:
    name = trial_name(sweep, index)
    trial = Trial(
        metadata=Metadata(
            name=name,
            namespace=sweep.metadata.namespace,
            labels={SWEEP_LABEL: sweep.metadata.name},
            creation_timestamp=now,
        ),
        spec=TrialSpec(
            index=index,
            parameters=wanted.parameters,
            seed=_trial_seed(sweep.spec, index),
            task=wanted.task,
            folder=f"{sweep.status.folder}/{name}" if sweep.status.folder else None,
            confirmation=wanted.confirmation,
            last_step=wanted.last_step,
            parent=wanted.parent,
            start=start,
        ),
    )
    if sweep.spec.trial_name:
        trial.spec.display_name = placeholders_for(sweep, trial).fill(sweep.spec.trial_name)[:256]
    return trial


def _trial_seed(spec: SweepSpec, index: int) -> int:
    """Evenly spaced from a start that the search's seed fixes, so that no two trials share one."""
    start = int.from_bytes(hashlib.sha256(f"seeds/{spec.search.seed}".encode()).digest()[:4])
    # Kept well below 2^31, as libraries add worker numbers to it and store it in 32 bits.
    return (start + index * 1009) % 1_000_000_007
