"""The Pruner protocol."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Protocol

from rlsweep.api.scoring import Pruning


class Pruner(Protocol):
    """Decides whether a trial should stop after a report that takes it to a new rung.

    It stops if its `own_score` is below the `threshold`. Scores are signed so that higher is better.
    Subclass this to inherit the defaults. A pruner keeps no state, so a restart changes nothing.
    """

    # The warning for each field of Pruning that it ignores.
    unused_fields: dict[str, str] = {}

    def level_at(self, pruning: Pruning, graces: float) -> int:
        """The highest rung, from 0, that a trial has reached after that many grace periods (at least 1)."""
        ...

    def threshold(self, pruning: Pruning, earlier: Sequence[float]) -> float | None:
        """The score below which a trial is pruned at a rung, or None to let every trial continue.

        `earlier` holds the `reference_score` of each trial that reached the rung before, lowest first.
        """
        ...

    def own_score(self, scores: Sequence[float]) -> float:
        """What a trial is judged by, given its scores at each rung so far."""
        return scores[-1]

    def reference_score(self, scores: Sequence[float]) -> float:
        """What later trials are compared with, given the same scores."""
        return scores[-1]


def quantile(ascending: Sequence[float], share: Fraction) -> float:
    """Interpolated linearly, as Ray Tune does, but exactly, so that a trial that ties is never pruned."""
    place, rest = divmod(share * (len(ascending) - 1), 1)
    if not rest:
        return ascending[place]
    return float((1 - rest) * Fraction(ascending[place]) + rest * Fraction(ascending[place + 1]))
