"""Asynchronous successive halving: at each rung, one trial in reductionFactor continues."""

import math
from collections.abc import Sequence
from fractions import Fraction

from rlsweep.api.scoring import Pruning
from rlsweep.planning.pruners.base import Pruner, quantile


class AshaPruner(Pruner):
    def level_at(self, pruning: Pruning, graces: float) -> int:
        return int(math.log(graces) / math.log(pruning.reduction_factor))

    def threshold(self, pruning: Pruning, earlier: Sequence[float]) -> float | None:
        return quantile(earlier, 1 - 1 / Fraction(str(pruning.reduction_factor))) if earlier else None
