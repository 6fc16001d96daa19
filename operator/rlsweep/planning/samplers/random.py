"""Random search. Every other sampler falls back on it when its own candidates have all been tried."""

import random
from collections.abc import Iterator

from rlsweep.planning.samplers.base import Sampler, SearchState
from rlsweep.planning.samplers.space import Configuration

# How many to draw before searching a finite space in grid order.
_DRAWS_IF_FINITE = 50


class RandomSampler(Sampler):
    def suggest(self, search: SearchState) -> Iterator[Configuration]:
        rng = random.Random(f"{search.seed}/{search.number}")
        space = search.space
        for _ in range(space.draws if space.size is None or space.constrained else _DRAWS_IF_FINITE):
            yield space.sample(rng)
        yield from search.untried_grid
