"""Parameter importance: how much worse a random forest fits when each parameter is shuffled."""

import bisect
from statistics import fmean
from typing import Any

from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json

_FEWEST_CONFIGURATIONS = 8
_TREES = 60
_SHUFFLES = 3


def judged(trials: list[Trial]) -> list[Trial]:
    """Confirmations repeat configurations that were picked for their scores, so they would bias the fit."""
    return [
        t
        for t in trials
        if t.status.ended and t.status.value is not None
        if not (t.status.failed_or_stopped or t.spec.confirmation)
    ]


def importance(spec: SweepSpec, trials: list[Trial]) -> dict[str, Any] | None:
    # A configuration is one row, or the forest would be tested on other seeds of those that it has seen.
    groups: dict[str, list[tuple[Trial, float]]] = {}
    for task in spec.task_names:
        own = [trial for trial in judged(trials) if trial.spec.task == task]
        for trial, rank in zip(own, _ranks(spec, own), strict=True):
            groups.setdefault(trial.spec.group_key, []).append((trial, rank))
    firsts = [seeds[0][0] for seeds in groups.values()]
    ranks = [fmean(rank for _, rank in seeds) for seeds in groups.values()]
    names = dict.fromkeys(name for trial in firsts for name in trial.spec.parameters)
    columns = {name: column for name in names if len(set(column := _order_of(name, firsts))) > 1}
    if len(ranks) < _FEWEST_CONFIGURATIONS or not columns or len(set(ranks)) < 2:
        return None
    import numpy
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    inputs = numpy.array(list(columns.values())).T
    leaf = max(1, len(ranks) // 200)
    forest = RandomForestRegressor(_TREES, min_samples_leaf=leaf, oob_score=True, random_state=0)
    forest.fit(inputs, ranks)
    losses = permutation_importance(
        forest, inputs, ranks, n_repeats=_SHUFFLES, random_state=0
    ).importances_mean
    losses = numpy.maximum(losses, 0)
    shares = {name: float(loss / (losses.sum() or 1)) for name, loss in zip(columns, losses, strict=True)}
    return {
        "shares": sorted(shares.items(), key=lambda entry: -entry[1]),
        # Measured on the rows that each tree did not see, so it shows how reliable the shares are.
        "explained": max(float(forest.oob_score_), 0),
    }


def _order_of(name: str, trials: list[Trial]) -> list[int]:
    """Each trial's place among the parameter's values. A tree needs only their order."""

    def key(parameters: dict[str, Any]) -> tuple[int, Any]:
        if name not in parameters:
            return 0, 0
        return (1, value) if type(value := parameters[name]) in (int, float) else (2, to_json(value))

    keys = [key(trial.spec.parameters) for trial in trials]
    places = {each: at for at, each in enumerate(sorted(set(keys)))}
    return [places[each] for each in keys]


def _ranks(spec: SweepSpec, trials: list[Trial]) -> list[float]:
    """From 0 to 1, so that one outlier cannot dominate. The sooner a trial was pruned, the lower it ranks."""
    keys = [
        (t.status.step or 0 if t.status.phase == "Pruned" else float("inf"), spec.merit(t)) for t in trials
    ]
    ordered = sorted(keys)
    return [
        (bisect.bisect_left(ordered, k) + bisect.bisect_right(ordered, k)) / (2 * len(keys)) for k in keys
    ]
