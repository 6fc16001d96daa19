"""Which part of the search space has been tried, and which configurations must go ahead of the rest."""

import hashlib
import itertools
import random
from collections.abc import Iterator, Set

from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json
from rlsweep.planning.samplers.space import Configuration, Space

_PROBES, _PROBE_DRAWS = 4, 200


class SearchProgress:
    """An index of the history."""

    def __init__(self, spec: SweepSpec) -> None:
        self.space = Space.of(spec)
        self.tried: set[str] = set()
        # How many configurations of a finite space are left.
        self.untried = self.space.size
        # Everything before this in grid order has been tried. None if the space is continuous or used up.
        self.first_untried = None if self.space.size is None else next(self.space.grid(), None)
        # The first configurations may all lie in one bad region, as a grid's often do. These lie far apart.
        self.probes = _spread_out(self.space)
        # The indexes of each probe's trials.
        self.probe_trials: dict[str, set[int]] = {key: set() for key in self.probes}
        # For each entry of search.first, the earliest configurations that match it, with their indexes.
        self._matches: list[tuple[Configuration, dict[str, int]]] = [(e, {}) for e in spec.search.first]

    def put(self, trial: Trial) -> None:
        key, index = trial.spec.group_key, trial.spec.index
        if key in self.probes:
            self.probe_trials[key].add(index)
        for entry, found in self._matches:
            if matches(trial.spec.parameters, entry):
                found[key] = min(found.get(key, index), index)
                if len(found) > len(self._matches):
                    del found[max(found, key=found.__getitem__)]
        if key in self.tried:
            return
        self.tried.add(key)
        if self.untried and self.space.holds(trial.spec.parameters):
            self.untried -= 1
        if self.first_untried is not None and to_json(self.first_untried) in self.tried:
            self.first_untried = next(untried_grid(self.space, self.first_untried, self.tried), None)

    def pending_first(self) -> list[Configuration]:
        """The entries of search.first that have not been tried. One configuration counts for one entry."""
        pending, claimed = [], set[str]()
        for entry, found in self._matches:
            if free := found.keys() - claimed:
                claimed.add(min(free, key=found.__getitem__))
            else:
                pending.append(entry)
        return pending


def short_hash(group_key: str) -> str:
    return hashlib.sha256(group_key.encode()).hexdigest()[:10]


def matches(configuration: Configuration, entry: Configuration) -> bool:
    return all(
        name in configuration and to_json(configuration[name]) == to_json(value)
        for name, value in entry.items()
    )


def is_untried(group_key: str, tried: Set[str], deleted: Set[str]) -> bool:
    return group_key not in tried and not (deleted and short_hash(group_key) in deleted)


def untried_grid(
    space: Space, start: Configuration | None, tried: Set[str], deleted: Set[str] = frozenset()
) -> Iterator[Configuration]:
    # Not a generator: a batch shares it, and a sampler's `yield from` would close one.
    return filter(
        lambda each: is_untried(to_json(each), tried, deleted), () if start is None else space.grid(start)
    )


def _spread_out(space: Space) -> dict[str, Configuration]:
    """The last configuration, the middle one and two opposite corners. Random ones replace invalid ones."""
    rng = random.Random(0)
    corners = (
        space.quantiles([rest if at else first for at in range(len(space.axes))])
        for first, rest in ((1.0, 1.0), (0.5, 0.5), (1.0, 0.0), (0.0, 1.0))
    )
    found: dict[str, Configuration] = {}
    for each in itertools.chain(corners, (space.sample(rng) for _ in range(min(_PROBE_DRAWS, space.draws)))):
        if len(found) == min(_PROBES, space.size or _PROBES):
            break
        if space.allows(each):
            found[to_json(each)] = each
    return found
