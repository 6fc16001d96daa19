"""Grid search: every configuration in order, with the last parameter changing fastest."""

from collections.abc import Iterator

from rlsweep.planning.samplers.base import Sampler, SearchState
from rlsweep.planning.samplers.space import Configuration


class GridSampler(Sampler):
    def suggest(self, search: SearchState) -> Iterator[Configuration]:
        return search.untried_grid
