"""Parameter importance: how much worse a random forest fits when each parameter is shuffled."""

from typing import Any

from rlsweep.web.axes import Axis

FEWEST_TRIALS = 8
_TREES = 60
_SHUFFLES = 3


def importance(axes: list[Axis], ranks: list[float]) -> dict[str, Any] | None:
    """`ranks` holds each trial's rank from 0 to 1. Unlike scores, ranks are not dominated by one outlier."""
    if len(ranks) < FEWEST_TRIALS or not axes or len(set(ranks)) < 2:
        return None
    import numpy
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    inputs = numpy.array([axis.positions for axis in axes]).T
    leaf = max(1, len(ranks) // 200)
    forest = RandomForestRegressor(_TREES, min_samples_leaf=leaf, oob_score=True, random_state=0)
    forest.fit(inputs, ranks)
    losses = permutation_importance(
        forest, inputs, ranks, n_repeats=_SHUFFLES, random_state=0
    ).importances_mean
    losses = numpy.maximum(losses, 0)
    shares = {axis.name: float(loss / (losses.sum() or 1)) for axis, loss in zip(axes, losses, strict=True)}
    return {
        "shares": sorted(shares.items(), key=lambda entry: entry[1]),
        # Measured on the trials that each tree did not see, so it shows how reliable the shares are.
        "explained": max(float(forest.oob_score_), 0),
    }
