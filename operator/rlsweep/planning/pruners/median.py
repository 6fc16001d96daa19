"""The median rule: a trial stops if its best score is below the median of earlier trials' averages."""

from collections.abc import Sequence
from fractions import Fraction

from rlsweep.api.scoring import Pruning
from rlsweep.planning.pruners.base import Pruner, quantile
from rlsweep.planning.seeds.statistics import mean

_FEWEST_TRIALS = 3


class MedianPruner(Pruner):
    unused_fields = {"reduction_factor": "the median rule does not use it; remove it"}

    def level_at(self, pruning: Pruning, graces: float) -> int:
        # Each multiple of the grace up to 8, then four in each doubling, so that a long trial stores few.
        doublings = max(0, int(graces).bit_length() - 3)
        return 4 * doublings + (int(graces) >> doublings) - 1

    def threshold(self, pruning: Pruning, earlier: Sequence[float]) -> float | None:
        return quantile(earlier, Fraction(1, 2)) if len(earlier) >= _FEWEST_TRIALS else None

    def own_score(self, scores: Sequence[float]) -> float:
        return max(scores)

    def reference_score(self, scores: Sequence[float]) -> float:
        return mean(scores)
