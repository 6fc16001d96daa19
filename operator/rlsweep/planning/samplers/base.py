"""The Sampler protocol."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rlsweep.planning.samplers.observations import Observation
from rlsweep.planning.samplers.space import Configuration, Space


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
    # The untried configurations of a finite space, in grid order. Empty if the space has no `size`.
    untried_grid: Iterator[Configuration]


class Sampler(Protocol):
    """Subclass this to inherit the defaults. A sampler keeps no state, so a restart changes nothing."""

    # Whether it needs `observations`. If so, its name belongs in ADAPTIVE in api/search.py too.
    adaptive: bool = False
    # Whether `suggest` must run on another thread: it takes over a millisecond, or imports a large library.
    slow: bool = False
    # Whether it has a `best_groups` of its own. That always runs on another thread.
    ranks_groups: bool = False

    def suggest(self, search: SearchState) -> Iterable[Configuration]:
        """Candidates for the next configuration, the best first. The same state must give the same ones.

        The first that is valid and untried is used. If there is none, a random untried one is used.
        """
        ...

    def best_groups(self, search: SearchState) -> Iterable[Configuration]:
        """The tried configurations that look best, the best first. These are the ones that `confirm` trains.

        It is called only if `ranks_groups` is set. The groups that it leaves out follow, by their scores.
        """
        return ()


def library_seed(*parts: int) -> int:
    """A seed that NumPy accepts. A search's own seed may be negative, or too large for it."""
    return random.Random(str(parts)).getrandbits(32)
