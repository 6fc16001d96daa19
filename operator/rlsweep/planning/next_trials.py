"""Decides which trials come next: missing repeats first, then new configurations, then confirmations."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from rlsweep.api import limits, reasons
from rlsweep.api.base import SWEEP_LABEL, Metadata
from rlsweep.api.names import trial_name
from rlsweep.api.placeholders import placeholders_for
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Parent, Trial, TrialSpec
from rlsweep.api.values import to_json
from rlsweep.planning.end_conditions import Ending
from rlsweep.planning.history import History
from rlsweep.planning.samplers import sampler_named
from rlsweep.planning.samplers.base import Sampler
from rlsweep.planning.samplers.observations import Observations
from rlsweep.planning.samplers.random import RandomSampler
from rlsweep.planning.samplers.space import Configuration, Space
from rlsweep.planning.samplers.suggestions import SearchProgress, Suggestion, SuggestionRequest
from rlsweep.planning.seeds.groups import Groups

# So that the first trials of a wide sweep need not wait until a slow sampler has chosen for all of them.
_SLOW_BATCH = 8


@dataclass(frozen=True)
class NextTrial:
    parameters: Configuration
    confirmation: bool | None = None
    parent: Parent | None = None


class NextTrials:
    """Lives for one pass of the planner."""

    def __init__(self, sweep: Sweep, history: History, suggestion: Suggestion | None) -> None:
        self._generation, self._spec, self._history = sweep.metadata.generation, sweep.spec, history
        self._sampler = sampler_named(self._spec.algorithm)
        self._suggestion = suggestion if suggestion and suggestion.version == self._version else None
        self._room = _budget(self._spec) - history.searched
        # Set by `take` if free slots have to wait for a slow sampler.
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

    def end_search(self) -> None:
        self._room = 0

    def has_more(self) -> bool:
        return not self.failure and (self._search_has_more() or any(self._confirmations()))

    def take(self, slots: int) -> list[NextTrial]:
        repeats = self._spec.repeats
        if self.failure:
            return []
        if not self._search_has_more():
            return list(itertools.islice(self._confirmations(), slots))
        if missing := list(itertools.islice(self._missing_repeats(), slots)):
            return missing
        configurations = self._suggest(min(-(-slots // repeats), self._room // repeats))
        return [NextTrial(each) for each in configurations for _ in range(repeats)][:slots]

    @property
    def _version(self) -> tuple[int, int]:
        return self._generation, len(self.progress.tried)

    def _suggest(self, count: int) -> list[Configuration]:
        if not self._sampler.slow:
            self._suggestion = self._request(self._sampler, count).answer()
            return self._suggestion.configurations
        ready = self._suggestion.configurations[:count] if self._suggestion else []
        if ready and self.progress.tried.isdisjoint(map(to_json, ready)):
            return ready
        self.request = self._request(self._sampler, min(count, _SLOW_BATCH))
        return []

    def _request(self, sampler: Sampler, count: int) -> SuggestionRequest:
        spec, progress = self._spec, self.progress
        return SuggestionRequest(
            version=self._version,
            count=count,
            sampler=sampler,
            seed=spec.search.seed,
            space=progress.space,
            tried=frozenset(progress.tried) if sampler.slow else progress.tried,
            first_untried=progress.first_untried,
            observations=self._history.index(Observations, spec).snapshot() if sampler.adaptive else (),
        )

    def _search_has_more(self) -> bool:
        if any(self._missing_repeats()):
            return True
        # A group is started only if all its seeds fit, because an incomplete one cannot compete.
        if self._room < self._spec.repeats:
            return False
        if self.progress.space.size is not None:
            return self.progress.first_untried is not None
        # Even a continuous range runs out, if it is only a few floats wide.
        return bool(self._request(RandomSampler(), 1).answer().configurations)

    def _missing_repeats(self) -> Iterator[NextTrial]:
        if self._spec.repeats == 1:
            return
        room, incomplete = self._room, self._history.index(Groups, self._spec).incomplete.values()
        for group in sorted(incomplete, key=lambda group: group.first.spec.index):
            missing = self._spec.repeats - len(group.searched)
            if missing <= room:
                room -= missing
                yield from [NextTrial(group.first.spec.parameters)] * missing

    def _confirmations(self) -> Iterator[NextTrial]:
        confirm = self._spec.confirm
        if confirm is None or not all(trial.spec.confirmation for trial in self._history.active.values()):
            return
        groups = self._history.index(Groups, self._spec)
        for score in self._sampler.best_groups(groups, confirm.top):
            spec = score.best.spec
            missing = confirm.seeds - len(groups.by_configuration[spec.group_key].confirmations)
            yield from [NextTrial(spec.parameters, confirmation=True)] * missing


def new_trial(sweep: Sweep, index: int, wanted: NextTrial, now: datetime) -> Trial:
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
            folder=f"{sweep.status.folder}/{name}" if sweep.status.folder else None,
            confirmation=wanted.confirmation,
            parent=wanted.parent,
        ),
    )
    if sweep.spec.trial_name:
        trial.spec.display_name = placeholders_for(sweep, trial).fill(sweep.spec.trial_name)[:256]
    return trial


def planned_trials(spec: SweepSpec, space: Space, total: int, searched: int) -> int:
    """How many trials the sweep is expected to run. It has `total` now, `searched` of them in its search."""
    groups = min(_budget(spec) // spec.repeats, space.size or limits.TRIALS)
    extra = total - searched
    if spec.confirm:
        extra = max(extra, min(spec.confirm.top, groups) * spec.confirm.seeds)
    return max(searched, groups * spec.repeats) + extra


def oversized_grid(spec: SweepSpec) -> str | None:
    """Why the whole grid cannot be run, if it cannot."""
    if spec.max_trials is None and (size := Space(spec.parameters).size or 0) * spec.repeats > limits.TRIALS:
        each = f" of {spec.repeats} repeats" if spec.repeats > 1 else ""
        return (
            f"spec.parameters: the grid has {size:,} points{each}, but a sweep can have "
            f"at most {limits.TRIALS:,} trials; set maxTrials, or list fewer values"
        )
    return None


def _budget(spec: SweepSpec) -> int:
    return spec.max_trials or limits.TRIALS


def _trial_seed(spec: SweepSpec, index: int) -> int:
    """Evenly spaced from a start that the search's seed fixes, so that no two trials share one."""
    start = int.from_bytes(hashlib.sha256(f"seeds/{spec.search.seed}".encode()).digest()[:4])
    # Kept well below 2^31, as libraries add worker numbers to it and store it in 32 bits.
    return (start + index * 1009) % 1_000_000_007
