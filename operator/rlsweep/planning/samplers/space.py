"""The configurations that a sweep's parameters allow. They are generated one at a time, never listed."""

import math
import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from rlsweep.api.search import FloatRange, IntRange, Parameter
from rlsweep.api.values import normalise, to_json

Configuration = dict[str, Any]


class Axis:
    """The values of one parameter. `size` is None for a continuous range."""

    def __init__(self, parameter: Parameter) -> None:
        self.name = parameter.name
        self.range: FloatRange | IntRange | None = parameter.float_range or parameter.int_range
        self.values = list({to_json(value): value for value in parameter.values or []}.values())
        self._positions = {to_json(value): at for at, value in enumerate(self.values)}
        self.parent = parameter.when.parameter if parameter.when else None
        self.when = {to_json(value): value for value in parameter.when.values} if parameter.when else {}
        self.size: int | None = len(self.values)
        if self.range:
            # Exact decimals, so that 0.1 + 2 * 0.1 is 0.3 and a max on the lattice is reached.
            self._low = Fraction(str(self.range.min))
            self._step = Fraction(str(self.range.step or 1))
            span = Fraction(str(self.range.max)) - self._low
            continuous = isinstance(self.range, FloatRange) and self.range.step is None and span > 0
            self.size = None if continuous else span // self._step + 1

    def applies(self, chosen: Configuration) -> bool:
        return self.parent is None or (self.parent in chosen and to_json(chosen[self.parent]) in self.when)

    def at(self, position: int) -> Any:
        if self.range is None:
            return self.values[position]
        value = self._low + position * self._step
        return normalise(int(value) if value.denominator == 1 else float(value))

    def position_of(self, value: Any) -> int | None:
        """Where a countable axis holds `value`, if it does."""
        if self.range is None:
            return self._positions.get(to_json(value))
        if isinstance(value, bool) or not isinstance(value, int | float) or self.size is None:
            return None
        position = round((Fraction(str(value)) - self._low) / self._step)
        return position if 0 <= position < self.size and self.at(position) == value else None

    def holds(self, value: Any) -> bool:
        if self.range is None or self.size is not None:
            return self.position_of(value) is not None
        return type(value) in (int, float) and self.range.min <= value <= self.range.max

    def quantile(self, share: float) -> Any:
        """The value below which that share of random samples falls."""
        bounds = self.range
        if self.size is not None and not (bounds and bounds.log):
            return self.at(min(int(Fraction(share) * self.size), self.size - 1))
        assert bounds
        if not bounds.log:
            value = bounds.min * (1 - share) + bounds.max * share
        else:
            # Each integer gets the stretch that rounds to it, the two bounds included.
            margin = 0.5 if isinstance(bounds, IntRange) else 0
            low, high = math.log(bounds.min - margin), math.log(bounds.max + margin)
            value = math.exp(low + share * (high - low))
            value = round(value) if margin else value
        return normalise(min(max(value, bounds.min), bounds.max))


class Space:
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.axes = [Axis(parameter) for parameter in parameters]
        self.size = _product([self._size_below(axis) for axis in self.axes if axis.parent is None])

    def grid(self, start: Configuration | None = None) -> Iterator[Configuration]:
        """Every configuration of a finite space from `start` on, with the last parameter changing fastest."""
        return self._walk(0, {}, start)

    def sample(self, rng: random.Random) -> Configuration:
        return self.quantiles([rng.random() for _ in self.axes])

    def quantiles(self, shares: Sequence[float]) -> Configuration:
        """The configuration at a place in the unit cube. Give one share from 0 to 1 for each axis."""
        chosen: Configuration = {}
        for axis, share in zip(self.axes, shares, strict=True):
            if axis.applies(chosen):
                chosen[axis.name] = axis.quantile(share)
        return chosen

    def _walk(
        self, depth: int, partial: Configuration, start: Configuration | None
    ) -> Iterator[Configuration]:
        if depth == len(self.axes):
            yield partial
        elif not (axis := self.axes[depth]).applies(partial):
            yield from self._walk(depth + 1, partial, start)
        else:
            first = (axis.position_of(start[axis.name]) or 0) if start and axis.name in start else 0
            for position in range(first, axis.size or 0):
                yield from self._walk(depth + 1, partial | {axis.name: axis.at(position)}, start)
                start = None

    def _size_below(self, axis: Axis) -> int | None:
        """The number of settings of `axis` and of the parameters that depend on it."""
        if axis.size is None:
            return None
        children = [(child, self._size_below(child)) for child in self.axes if child.parent == axis.name]
        conditions = {key: value for child, _ in children for key, value in child.when.items()}
        listed = set(map(to_json, axis.values))
        total = axis.size
        for key, value in conditions.items():
            if key in listed or (axis.range and axis.position_of(value) is not None):
                below = _product([size for child, size in children if key in child.when])
                if below is None:
                    return None
                total += below - 1
        return total


def _product(sizes: list[int | None]) -> int | None:
    return None if None in sizes else math.prod(size or 0 for size in sizes)
