"""Asks a sampler for configurations, and makes sure that none is tried twice."""

import itertools
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from rlsweep.api import limits
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import normalise, to_json
from rlsweep.planning.samplers.base import Sampler, SearchState
from rlsweep.planning.samplers.observations import Observation
from rlsweep.planning.samplers.random import RandomSampler
from rlsweep.planning.samplers.space import Configuration, Space

# So that a sampler with endless candidates cannot hang on a space that is used up.
_MOST_CANDIDATES = 10_000


class SearchProgress:
    """An index of the history: the space, and the part of it that has been tried."""

    def __init__(self, spec: SweepSpec) -> None:
        self.space = Space(spec.parameters)
        self.tried: set[str] = set()
        # Everything before this in grid order has been tried. None if the space is continuous or used up.
        self.first_untried = None if self.space.size is None else next(self.space.grid())

    def put(self, trial: Trial) -> None:
        self.tried.add(trial.spec.group_key)
        if self.first_untried is not None and to_json(self.first_untried) in self.tried:
            self.first_untried = next(_untried_grid(self.space, self.first_untried, self.tried), None)


@dataclass(frozen=True)
class Suggestion:
    # The Sweep's generation, and how many configurations had been tried. It is stale once either changes.
    version: tuple[int, int]
    configurations: list[Configuration] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class SuggestionRequest:
    """Shares nothing mutable with the Trials, so another thread may answer it if `tried` is a copy."""

    version: tuple[int, int]
    count: int
    sampler: Sampler
    seed: int
    space: Space
    tried: Set[str]
    first_untried: Configuration | None
    observations: tuple[Observation, ...]

    def answer(self) -> Suggestion:
        try:
            return Suggestion(self.version, self._configurations())
        except Exception as error:
            # Asking again would fail again, so the sweep has to report it.
            message = f"{type(error).__name__}: {error}"
            return Suggestion(self.version, error=message[: limits.MESSAGE_LENGTH // 2])

    def _configurations(self) -> list[Configuration]:
        """Each one sees those before it as running trials, so the size of a batch changes nothing."""
        chosen: dict[str, Configuration] = {}
        observations, grid = (
            list(self.observations),
            _untried_grid(self.space, self.first_untried, self.tried),
        )
        for number in range(len(self.tried), len(self.tried) + self.count):
            search = SearchState(self.space, self.seed, number, observations, grid)
            own = itertools.islice(self.sampler.suggest(search), _MOST_CANDIDATES)
            for candidate in map(normalise, itertools.chain(own, RandomSampler().suggest(search))):
                if (key := to_json(candidate)) not in self.tried and key not in chosen:
                    chosen[key] = candidate
                    if self.sampler.adaptive:
                        observations.append(Observation(candidate, "Running"))
                    break
            else:
                break
        return list(chosen.values())


def _untried_grid(space: Space, start: Configuration | None, tried: Set[str]) -> Iterator[Configuration]:
    # Not a generator: a batch shares it, and a sampler's `yield from` would close one.
    return filter(lambda each: to_json(each) not in tried, () if start is None else space.grid(start))
