"""The configurations that a sweep's parameters allow. They are generated one at a time, never listed."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

from rlsweep.api.expressions import BadExpression, Expression, NotANumber, NotSet
from rlsweep.api.overlay import values_of
from rlsweep.api.search import Parameter
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.values import json_size, normalise, to_json
from rlsweep.planning.samplers.axis import Axis
from rlsweep.planning.samplers.axis import Configuration as Configuration

# The work that one search for valid configurations may take, where a parameter or a word of an expression
# counts as 1. It takes about half a second at most.
_EFFORT = 1_000_000
_PLAIN_DRAWS = 5_000


class Violation(NamedTuple):
    field: str
    why: str
    # The Sweep's author cannot have meant it.
    mistake: bool = False


class Space:
    def __init__(
        self,
        parameters: Sequence[Parameter],
        constraints: Sequence[str] = (),
        configs: Sequence[dict[str, Any]] = ({},),
    ) -> None:
        """`configs` holds the config of each task. A configuration must meet the constraints on all."""
        self._all_axes = [Axis(parameter) for parameter in parameters]
        # Those that a sampler chooses. Two may share a name, but never apply together.
        self.axes = [axis for axis in self._all_axes if axis.expression is None]
        self._computed = [
            (at, axis, axis.expression) for at, axis in enumerate(self._all_axes) if axis.expression
        ]
        self._config = configs[0]
        self._constraints = [
            (at, constraint, config)
            for at, constraint in enumerate(map(Expression, constraints))
            for config in {to_json(values_of(constraint.names, each)): each for each in configs}.values()
        ]
        # Whether some combinations of values may be invalid. An expression can divide by zero, for one.
        self.constrained = bool(self._constraints or self._computed)
        # The work of reading one configuration: 1 for each axis, and more for large values.
        size = sum(max(map(json_size, axis.values), default=0) for axis in self.axes)
        self.width = max(len(self.axes) + size // 250, 1)
        cost = self.width + sum(2 * expression.cost for _, _, expression in self._computed)
        cost += sum(constraint.cost for _, constraint, _ in self._constraints)
        # How many configurations can be built and checked in one go.
        self.checkable = _EFFORT // max(cost, 10)
        # How many to draw at random before giving up on finding a new and valid one.
        self.draws = self.checkable // 4 if self.constrained else min(self.checkable, _PLAIN_DRAWS)

    @classmethod
    def of(cls, spec: SweepSpec) -> Self:
        return cls(spec.parameters, spec.constraints, [spec.config_of(task) for task in spec.task_names])

    @cached_property
    def combinations(self) -> int | None:
        """How many there are at most, valid or not. None if a range is continuous."""
        computed = {axis.name for _, axis, _ in self._computed}
        # Children are listed after their parents, so going backward finds each one's size first.
        sizes: dict[Axis, int | None] = {}
        for axis in reversed(self.axes):
            sizes[axis] = _size_with(
                axis, {child: n for child, n in sizes.items() if child.parent == axis.name}
            )
        return _product([n for axis, n in sizes.items() if axis.parent is None or axis.parent in computed])

    @cached_property
    def size(self) -> int | None:
        """The number of valid configurations. None if a range is continuous, or too many need checking."""
        if self.combinations is None or not self.constrained:
            return self.combinations
        return sum(1 for _ in self.grid()) if self.combinations <= self.checkable else None

    def grid(self, start: Configuration | None = None) -> Iterator[Configuration]:
        """The valid configurations of a finite space from `start` on, the last parameter changing fastest."""
        return filter(self.allows, self._walk(0, {}, start))

    def build(self, choose: Callable[[Axis], Any]) -> Configuration:
        """Asks `choose` for the value of each axis that applies, and computes the expressions."""
        chosen: Configuration = {}
        for axis in self._all_axes:
            if axis.applies(chosen):
                chosen |= self._compute(axis, chosen) if axis.expression else {axis.name: choose(axis)}
        return chosen

    def sample(self, rng: random.Random) -> Configuration:
        return self.quantiles([rng.random() for _ in self.axes])

    def quantiles(self, shares: Sequence[float]) -> Configuration:
        """The configuration at a place in the unit cube. Give one share from 0 to 1 for each axis."""
        share_of = dict(zip(self.axes, shares, strict=True))
        return self.build(lambda axis: axis.quantile(share_of[axis]))

    def around(self, given: Configuration, rng: random.Random) -> Configuration:
        """A configuration with those of the given values that the space holds. The rest is sampled."""

        def choose(axis: Axis) -> Any:
            usable = axis.name in given and axis.holds(given[axis.name])
            return given[axis.name] if usable else axis.quantile(rng.random())

        return self.build(choose)

    def allows(self, configuration: Configuration) -> bool:
        return not self.constrained or self.violation(configuration) is None

    def violation(self, configuration: Configuration) -> Violation | None:
        """The field that rules out a configuration from `build`, and why, if one does."""
        for at, axis, expression in self._computed:
            if axis.name not in configuration and axis.applies(configuration):
                try:
                    expression.evaluate(values_of(expression.names, self._config, configuration))
                except NotSet:
                    pass
                except BadExpression as error:
                    return Violation(
                        f"parameters[{at}].expression",
                        f"{expression.text} {error}",
                        isinstance(error, NotANumber),
                    )
        for at, constraint, config in self._constraints:
            try:
                if not constraint.evaluate(values_of(constraint.names, config, configuration)):
                    return Violation(f"constraints[{at}]", f"{constraint.text} is false")
            except NotSet:
                pass
            except BadExpression as error:
                return Violation(
                    f"constraints[{at}]", f"{constraint.text} {error}", isinstance(error, NotANumber)
                )
        return None

    def values_in(self, configuration: Configuration) -> dict[Axis, Any] | None:
        """By axis, the values of a configuration that was tried. None if an edit has removed one of them."""
        found = {
            a: configuration[a.name]
            for a in self.axes
            if a.name in configuration and a.applies(configuration)
        }
        return found if all(axis.holds(value) for axis, value in found.items()) else None

    def holds(self, configuration: Configuration) -> bool:
        """Whether a configuration that was tried is in the space. An edit may have put it outside."""
        rebuilt = self.around(configuration, random.Random(0))
        return to_json(rebuilt) == to_json(configuration) and self.allows(rebuilt)

    def _compute(self, axis: Axis, chosen: Configuration) -> Configuration:
        """Nothing if the expression has no value. `violation` then tells whether that is an error."""
        assert axis.expression
        with contextlib.suppress(NotSet, BadExpression):
            inputs = values_of(axis.expression.names, self._config, chosen)
            return {axis.name: normalise(axis.expression.evaluate(inputs))}
        return {}

    def _walk(
        self, depth: int, partial: Configuration, start: Configuration | None
    ) -> Iterator[Configuration]:
        if depth == len(self._all_axes):
            yield partial
        elif not (axis := self._all_axes[depth]).applies(partial):
            yield from self._walk(depth + 1, partial, start)
        elif axis.expression:
            yield from self._walk(depth + 1, partial | self._compute(axis, partial), start)
        else:
            first = (axis.position_of(start[axis.name]) or 0) if start and axis.name in start else 0
            for position in range(first, axis.size or 0):
                yield from self._walk(depth + 1, partial | {axis.name: axis.at(position)}, start)
                start = None


def _size_with(axis: Axis, children: dict[Axis, int | None]) -> int | None:
    """The number of settings of `axis` and of the parameters that depend on it, given their own numbers."""
    if axis.size is None:
        return None
    total = axis.size
    for key, value in {key: value for child in children for key, value in child.when.items()}.items():
        if axis.position_of(value) is not None:
            below = _product([size for child, size in children.items() if key in child.when])
            if below is None:
                return None
            total += below - 1
    return total


def _product(sizes: list[int | None]) -> int | None:
    return None if None in sizes else math.prod(size or 0 for size in sizes)
