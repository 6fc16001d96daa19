"""Asks a sampler for configurations, and makes sure that each is valid and that none is tried twice."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from rlsweep.api import limits
from rlsweep.api.values import normalise, to_json
from rlsweep.planning.samplers.base import Sampler, SearchState
from rlsweep.planning.samplers.observations import Observation
from rlsweep.planning.samplers.progress import is_untried, matches, untried_grid
from rlsweep.planning.samplers.random import RandomSampler
from rlsweep.planning.samplers.space import Configuration, Space

# So that a sampler with endless candidates cannot hang on a space that is used up.
_MOST_CANDIDATES = 10_000


@dataclass(frozen=True)
class Suggestion:
    # The Sweep's generation, and how many configurations had been tried. It is stale once either changes.
    version: tuple[int, int]
    # Empty if the search has nothing more to try.
    configurations: list[Configuration] = field(default_factory=list)
    # The sampler's `best_groups` by their keys, if those were asked for.
    best_groups: list[str] | None = None
    error: str | None = None


@dataclass(frozen=True)
class SuggestionRequest:
    """Shares nothing mutable with the Trials, so another thread may answer it if `tried` is a copy."""

    version: tuple[int, int]
    # How many configurations are wanted. With 0 the search is over, and the best groups are wanted instead.
    count: int
    sampler: Sampler
    seed: int
    space: Space
    tried: Set[str]
    first_untried: Configuration | None
    observations: tuple[Observation, ...]
    # Whole or partial configurations to try before the sampler's own.
    first: Sequence[Configuration] = ()
    # The short hashes of configurations that count as tried, although their Trials are gone.
    deleted: Set[str] = frozenset()

    def answer(self, time_is_up: Callable[[], bool] = lambda: False) -> Suggestion:
        """Once `time_is_up`, the answer has only the configurations so far, which is at least one."""
        try:
            if not self.count:
                search = SearchState(self.space, self.seed, len(self.tried), self.observations, iter(()))
                return Suggestion(self.version, best_groups=[*map(to_json, self.sampler.best_groups(search))])
            return Suggestion(self.version, self._configurations(time_is_up))
        except Exception as error:
            # Asking again would fail again, so the sweep has to report it.
            message = f"{type(error).__name__}: {error}"
            return Suggestion(self.version, error=message[: limits.MESSAGE_LENGTH // 2])

    def _configurations(self, time_is_up: Callable[[], bool]) -> list[Configuration]:
        """Each one sees those before it as running trials, so the size of a batch changes nothing."""
        chosen: dict[str, Configuration] = {}
        observations, entries = list(self.observations), iter(self.first)
        grid = untried_grid(self.space, self.first_untried, self.tried, self.deleted)
        for number in range(len(self.tried), len(self.tried) + self.count):
            search = SearchState(self.space, self.seed, number, observations, grid)
            for candidate in filter(self.space.allows, map(normalise, self._candidates(search, entries))):
                if is_untried(key := to_json(candidate), self.tried, self.deleted) and key not in chosen:
                    chosen[key] = candidate
                    if self.sampler.adaptive:
                        observations.append(Observation(candidate, "Running"))
                    break
            else:
                break
            if time_is_up():
                break
        return list(chosen.values())

    def _candidates(self, search: SearchState, entries: Iterator[Configuration]) -> Iterator[Configuration]:
        for entry in entries:
            yield from completions(self.space, entry, self.seed, len(self.first))
        if not isinstance(self.sampler, RandomSampler):
            yield from itertools.islice(self.sampler.suggest(search), min(_MOST_CANDIDATES, self.space.draws))
        yield from RandomSampler().suggest(search)


def completions(space: Space, entry: Configuration, seed: int, entries: int) -> Iterator[Configuration]:
    """Configurations with the values of `entry`. It shares the effort with that many entries in all."""
    rng = random.Random(f"{seed}/{to_json(entry)}")
    for _ in range(max(1, space.draws // entries)):
        if matches(candidate := space.around(entry, rng), entry):
            yield candidate
        if all(axis.name in entry for axis in space.axes if axis.name in candidate):
            return
