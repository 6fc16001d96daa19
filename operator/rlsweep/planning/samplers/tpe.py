"""Optuna's TPE. The study is rebuilt for each suggestion, so there is none to store.

Optuna is imported inside functions: it costs tens of MiB, and most sweeps do not need it.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from rlsweep.api.search import IntRange
from rlsweep.api.values import normalise
from rlsweep.planning.samplers.axis import Axis
from rlsweep.planning.samplers.base import Sampler, SearchState, library_seed
from rlsweep.planning.samplers.observations import Observation, most_informative
from rlsweep.planning.samplers.space import Configuration, Space

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial, Trial

# In a small space TPE keeps suggesting its best configuration. After this many, any untried one will do.
_CANDIDATES = 8
# A suggestion takes time for each value of each observation. TPE models the best 25, and weighs recent
# ones most, so a tenth of those that it is shown are the best, and the rest are the latest.
_OBSERVATIONS, _OBSERVED_VALUES = 1_000, 10_000
# Optuna keeps a weight for each choice and observation. A longer list is searched like a range instead.
_MOST_CHOICES = 200
# With finer steps, the probability of each is lost in rounding.
_MOST_STEPS = 10**12
_STATES = {"Running": "RUNNING", "Complete": "COMPLETE", "Incomplete": "PRUNED"}


class TpeSampler(Sampler):
    adaptive = slow = True

    def suggest(self, search: SearchState) -> Iterator[Configuration]:
        import optuna

        space, names = search.space, [axis.name for axis in search.space.axes]
        # A parameter's name cannot contain braces.
        parameters = {
            axis: _OptunaParameter(axis, f"{axis.name}{{{at}}}" if axis.name in names[:at] else axis.name)
            for at, axis in enumerate(space.axes)
        }
        # The constant liar treats running trials as bad ones, which keeps parallel trials apart.
        sampler = optuna.samplers.TPESampler(
            seed=library_seed(search.seed, search.number), constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        # Optuna copies every choice for each observation.
        choices = sum(len(axis.values) for axis in space.axes if len(axis.values) <= _MOST_CHOICES)
        count = min(_OBSERVATIONS, _OBSERVED_VALUES // (space.width + choices // 40))
        shown = most_informative(search.observations, count, best=min(max(count // 10, 25), count // 2))
        study.add_trials(filter(None, (_as_trial(each, space, parameters) for each in shown)))
        for _ in range(_CANDIDATES):
            yield _configuration(study.ask(), space, parameters)


class _OptunaParameter:
    """An axis in Optuna's terms.

    Optuna takes only scalars as choices, steps in binary fractions and has no logit. So it is given a value
    only from a plain or log range, and otherwise a position or a share.
    """

    def __init__(self, axis: Axis, name: str) -> None:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        axis = axis.in_order() if len(axis.values) > _MOST_CHOICES else axis
        bounds, self.name = axis.range, name
        self.distribution: BaseDistribution
        self.encode: Callable[[Any], Any]
        self.decode: Callable[[Any], Any]
        if bounds and not axis.logit and (axis.size is None or (bounds.log and axis.size <= _MOST_STEPS)):
            if isinstance(bounds, IntRange):
                self.distribution = IntDistribution(bounds.min, bounds.max, log=True)
            else:
                self.distribution = FloatDistribution(bounds.min, bounds.max, log=bounds.log)
            self.encode = self.decode = normalise
        elif axis.size is None or axis.size > _MOST_STEPS:
            self.distribution, self.encode, self.decode = (
                FloatDistribution(0, 1),
                axis.share_of,
                axis.quantile,
            )
        else:
            few = bounds is None and axis.size <= _MOST_CHOICES
            self.distribution = (
                CategoricalDistribution(range(axis.size)) if few else IntDistribution(0, axis.size - 1)
            )
            self.encode, self.decode = axis.position_of, axis.at

    def draw(self, trial: "Trial") -> Any:
        from optuna.distributions import CategoricalDistribution, IntDistribution

        given: Any = self.distribution
        if isinstance(given, CategoricalDistribution):
            return self.decode(trial.suggest_categorical(self.name, given.choices))
        suggest = trial.suggest_int if isinstance(given, IntDistribution) else trial.suggest_float
        return self.decode(suggest(self.name, given.low, given.high, log=given.log))


def _configuration(trial: "Trial", space: Space, parameters: dict[Axis, _OptunaParameter]) -> Configuration:
    return space.build(lambda axis: parameters[axis].draw(trial))


def _as_trial(
    seen: Observation, space: Space, parameters: dict[Axis, _OptunaParameter]
) -> "FrozenTrial | None":
    """None for a configuration that an edit has put outside the space."""
    from optuna.trial import TrialState, create_trial

    if (values := space.values_in(seen.parameters)) is None:
        return None
    # Optuna would ignore a failed trial, and so try similar ones. A pruned one with no value ranks last.
    reached = {seen.progress: seen.value} if seen.state == "Incomplete" and seen.value is not None else {}
    return create_trial(
        state=TrialState[_STATES[seen.state]],
        params={parameters[axis].name: parameters[axis].encode(value) for axis, value in values.items()},
        distributions={parameters[axis].name: parameters[axis].distribution for axis in values},
        value=seen.value if seen.state == "Complete" else None,
        intermediate_values=reached,
    )
