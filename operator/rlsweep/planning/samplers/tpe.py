"""Optuna's TPE. The study is rebuilt for each suggestion, so there is none to store.

Optuna is imported inside functions: it costs tens of MiB, and most sweeps do not need it.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rlsweep.api.search import IntRange
from rlsweep.api.values import normalise
from rlsweep.planning.samplers.base import Sampler, SearchState, library_seed
from rlsweep.planning.samplers.observations import Observation
from rlsweep.planning.samplers.space import Axis, Configuration, Space

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial, Trial

# In a small space TPE keeps suggesting its best configuration. After this many, any untried one will do.
_CANDIDATES = 8
# A rebuild takes 0.3 ms for each observation. TPE models the best 25, and weighs recent ones most.
_BEST, _LATEST = 100, 900
_STATES = {"Running": "RUNNING", "Complete": "COMPLETE", "Incomplete": "PRUNED"}


class TpeSampler(Sampler):
    adaptive = slow = True

    def suggest(self, search: SearchState) -> Iterator[Configuration]:
        import optuna

        space = search.space
        distributions = {axis.name: _distribution(axis) for axis in space.axes}
        # The constant liar treats running trials as bad ones, which keeps parallel trials apart.
        sampler = optuna.samplers.TPESampler(
            seed=library_seed(search.seed, search.number), constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        trials = (_as_trial(each, space, distributions) for each in _most_informative(search.observations))
        study.add_trials(filter(None, trials))
        for _ in range(_CANDIDATES):
            trial = study.ask()
            configuration: Configuration = {}
            for axis in space.axes:
                if axis.applies(configuration):
                    configuration[axis.name] = normalise(_value(trial, axis))
            yield configuration


def _most_informative(observations: Sequence[Observation]) -> list[Observation]:
    older = [(each.value, at) for at, each in enumerate(observations[:-_LATEST]) if each.state == "Complete"]
    best = sorted(at for _, at in heapq.nlargest(_BEST, older))
    return [*(observations[at] for at in best), *observations[-_LATEST:]]


def _by_position(axis: Axis) -> bool:
    """Optuna takes only scalars as choices, and steps in binary fractions. Positions avoid both problems."""
    return axis.size is not None and not (axis.range and axis.range.log)


def _distribution(axis: Axis) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    bounds = axis.range
    if bounds is None:
        return CategoricalDistribution(range(len(axis.values)))
    if axis.size is not None and _by_position(axis):
        return IntDistribution(0, axis.size - 1)
    if isinstance(bounds, IntRange):
        return IntDistribution(bounds.min, bounds.max, log=True)
    return FloatDistribution(bounds.min, bounds.max, log=bounds.log)


def _value(trial: "Trial", axis: Axis) -> object:
    """The value that Optuna draws from the axis's `_distribution`."""
    bounds = axis.range
    if bounds is None:
        return axis.at(trial.suggest_categorical(axis.name, range(len(axis.values))))
    if axis.size is not None and _by_position(axis):
        return axis.at(trial.suggest_int(axis.name, 0, axis.size - 1))
    if isinstance(bounds, IntRange):
        return trial.suggest_int(axis.name, bounds.min, bounds.max, log=True)
    return trial.suggest_float(axis.name, bounds.min, bounds.max, log=bounds.log)


def _as_trial(
    seen: Observation, space: Space, distributions: dict[str, "BaseDistribution"]
) -> "FrozenTrial | None":
    """None for a configuration that an edit has put outside the space."""
    from optuna.trial import TrialState, create_trial

    params = {}
    for axis in space.axes:
        if axis.name in seen.parameters:
            value = seen.parameters[axis.name]
            if not axis.holds(value):
                return None
            params[axis.name] = axis.position_of(value) if _by_position(axis) else value
    # Optuna would ignore a failed trial, and so try similar ones. A pruned one with no value ranks last.
    reached = {seen.progress: seen.value} if seen.state == "Incomplete" and seen.value is not None else {}
    return create_trial(
        state=TrialState[_STATES[seen.state]],
        params=params,
        distributions={name: distributions[name] for name in params},
        value=seen.value if seen.state == "Complete" else None,
        intermediate_values=reached,
    )
