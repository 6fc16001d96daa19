"""The values of one parameter."""

import copy
import math
from fractions import Fraction
from typing import Any, Self

from rlsweep.api.expressions import Expression
from rlsweep.api.search import FloatRange, IntRange, Parameter
from rlsweep.api.values import normalise, to_json

Configuration = dict[str, Any]


class Axis:
    """`size` is None for a continuous range, and 1 for an expression, which leaves nothing to choose."""

    def __init__(self, parameter: Parameter) -> None:
        self.name = parameter.name
        self.range: FloatRange | IntRange | None = parameter.float_range or parameter.int_range
        self.logit = bool(parameter.float_range and parameter.float_range.logit)
        self.expression = Expression(parameter.expression) if parameter.expression else None
        self.values = list({to_json(value): value for value in parameter.values or []}.values())
        self._positions = {to_json(value): at for at, value in enumerate(self.values)}
        self.parent = parameter.when.parameter if parameter.when else None
        self.when = {to_json(value): value for value in parameter.when.values} if parameter.when else {}
        self._when_nested = [value for value in self.when.values() if isinstance(value, list | dict)]
        self.size: int | None = len(self.values) or 1
        if self.range:
            # Exact decimals, so that 0.1 + 2 * 0.1 is 0.3 and a max on the lattice is reached.
            low, step = Fraction(str(self.range.min)), Fraction(str(self.range.step or 1))
            span = Fraction(str(self.range.max)) - low
            continuous = isinstance(self.range, FloatRange) and self.range.step is None and span > 0
            self.size = None if continuous else span // step + 1
            # Both are kept in this many parts of 1, since integers are far quicker than fractions.
            self._parts = math.lcm(low.denominator, step.denominator)
            self._low, self._step = int(low * self._parts), int(step * self._parts)
            # Each integer gets the stretch that rounds to it, the two bounds included.
            margin = 0.5 if isinstance(self.range, IntRange) else 0
            self._ends = self._scaled(self.range.min - margin), self._scaled(self.range.max + margin)
        # Whether every position is equally likely.
        self._by_position = self.size is not None and not (self.range and self.range.log)

    def applies(self, chosen: Configuration) -> bool:
        if self.parent is None or self.parent not in chosen:
            return self.parent is None
        value = chosen[self.parent]
        # A large list or map is far quicker to compare than to turn into JSON.
        return (not isinstance(value, list | dict) or value in self._when_nested) and to_json(
            value
        ) in self.when

    def at(self, position: int) -> Any:
        if self.range is None:
            return self.values[position]
        parts = self._low + position * self._step
        return normalise(parts / self._parts if parts % self._parts else parts // self._parts)

    def position_of(self, value: Any) -> int | None:
        """Where a countable axis holds `value`, if it does."""
        if self.range is None:
            return self._positions.get(to_json(value))
        if isinstance(value, bool) or not isinstance(value, int | float) or self.size is None:
            return None
        position = round((Fraction(str(value)) * self._parts - self._low) / self._step)
        return position if 0 <= position < self.size and self.at(position) == value else None

    def holds(self, value: Any) -> bool:
        if self.range is None or self.size is not None:
            return self.position_of(value) is not None
        return type(value) in (int, float) and self.range.min <= value <= self.range.max

    def quantile(self, share: float) -> Any:
        """The value below which that share of random samples falls."""
        bounds = self.range
        if self._by_position:
            return self.at(self._position_at(share))
        assert bounds
        low, high = self._ends
        if self.logit:
            odds = math.exp(low + share * (high - low))
            value = odds / (1 + odds)
        elif bounds.log:
            value = math.exp(low + share * (high - low))
            value = round(value) if isinstance(bounds, IntRange) else value
        else:
            value = low * (1 - share) + high * share
        return normalise(min(max(value, bounds.min), bounds.max))

    def share_of(self, value: Any) -> float:
        """The inverse of `quantile`, for a value that the axis holds."""
        if self._by_position:
            return self._middle_of(self.position_of(value) or 0)
        low, high = self._ends
        # Halved, since the span of two huge bounds would overflow.
        return min(max((self._scaled(value) / 2 - low / 2) / (high / 2 - low / 2 or 1), 0.0), 1.0)

    def rounded(self, share: float) -> float:
        """The same as `share_of(quantile(share))`, but quicker."""
        if self._by_position:
            return self._middle_of(self._position_at(share))
        return share if self.size is None else self.share_of(self.quantile(share))

    @property
    def is_ordered(self) -> bool:
        """Whether nearby values should behave alike, as in a range or a list of numbers."""
        return all(type(value) in (int, float) for value in self.values)

    def in_order(self) -> Self:
        """The same axis, but with a list of numbers sorted."""
        twin = copy.copy(self)
        if self.is_ordered:
            twin.values = sorted(self.values)
            twin._positions = {to_json(value): at for at, value in enumerate(twin.values)}
        return twin

    def _position_at(self, share: float) -> int:
        assert self.size
        numerator, denominator = share.as_integer_ratio()
        return min(numerator * self.size // denominator, self.size - 1)

    def _middle_of(self, position: int) -> float:
        assert self.size
        return (2 * position + 1) / (2 * self.size)

    def _scaled(self, value: float) -> float:
        """On the scale on which the range is sampled evenly."""
        assert self.range
        return math.log(value / (1 - value)) if self.logit else math.log(value) if self.range.log else value
