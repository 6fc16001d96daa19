"""The Sampler protocol."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rlsweep.api.scoring import OBJECTIVE
from rlsweep.planning.samplers.observations import Observation
from rlsweep.planning.samplers.space import Configuration, Space
from rlsweep.planning.seeds.groups import Groups, GroupScore


@dataclass(frozen=True)
class SearchState:
    """All that a sampler may base a suggestion on."""

    space: Space
    # The Sweep's search.seed.
    seed: int
    # How many configurations came before the one that is asked for.
    number: int
    # Those configurations with their scores, oldest first. Empty unless the sampler is adaptive.
    observations: Sequence[Observation]
    # The untried configurations of a finite space, in grid order. Empty if a range is continuous.
    untried_grid: Iterator[Configuration]


class Sampler(Protocol):
    """Subclass this to inherit the defaults. A sampler keeps no state, so a restart changes nothing."""

    # Whether it needs `observations`. If so, its name belongs in ADAPTIVE in api/search.py too.
    adaptive: bool = False
    # Whether `suggest` must run on another thread: it takes over a millisecond, or imports a large library.
    slow: bool = False

    def suggest(self, search: SearchState) -> Iterable[Configuration]:
        """Candidates for the next configuration, the best first. The same state must give the same ones.

        The first that has not been tried is used. If there is none, a random untried one is used.
        """
        ...

    def best_groups(self, groups: Groups, count: int) -> list[GroupScore]:
        """The groups that look best so far, the best first. These are the ones that `confirm` trains."""
        return groups.best(OBJECTIVE, count)


def library_seed(*parts: int) -> int:
    """A seed that NumPy accepts. A search's own seed may be negative, or too large for it."""
    return random.Random(str(parts)).getrandbits(32)
