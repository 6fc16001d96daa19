"""Random search. Every other sampler falls back on it when its own candidates have all been tried."""

import random
from collections.abc import Iterator

from rlsweep.planning.samplers.base import Sampler, SearchState
from rlsweep.planning.samplers.space import Configuration

# How many to draw before searching a finite space in grid order, or taking a continuous one as used up.
_DRAWS_IF_FINITE, _DRAWS_IF_CONTINUOUS = 50, 5_000


class RandomSampler(Sampler):
    def suggest(self, search: SearchState) -> Iterator[Configuration]:
        rng = random.Random(f"{search.seed}/{search.number}")
        for _ in range(_DRAWS_IF_CONTINUOUS if search.space.size is None else _DRAWS_IF_FINITE):
            yield search.space.sample(rng)
        yield from search.untried_grid
