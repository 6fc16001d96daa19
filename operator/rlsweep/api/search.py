"""The parameters of a sweep, and how their values are searched."""

from typing import Annotated, Literal

from pydantic import Field

from rlsweep.api import limits
from rlsweep.api.base import Input, JsonValue, Rule, or_lower_case

Algorithm = Literal["Grid", "Random", "Sobol", "TPE", "PBT"]
# The samplers that learn from scores, and so need an objective.
ADAPTIVE = ("TPE",)
# The samplers that try every configuration. They need a finite space, and no maxTrials.
EXHAUSTIVE = ("Grid",)
ExactInt = Annotated[int, Field(ge=-limits.EXACT_INTEGER, le=limits.EXACT_INTEGER)]
ParameterName = Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^.{}]+(\.[^.{}]+)*$")]


def cel_names(names: tuple[str, ...]) -> str:
    """These algorithms as a CEL list, in both of the spellings that the API accepts."""
    return str([spelling for name in names for spelling in (name, name.lower())])


_RANGE_RULES = (
    Rule(
        "min",
        "min must not be above max; swap them",
        "double(self.min) <= double(self.max)",
        lambda r: r.min <= r.max,
    ),
    Rule(
        "min",
        "min must be above 0 when log is true",
        "!self.log || double(self.min) > 0.0",
        lambda r: not r.log or r.min > 0,
    ),
    Rule(
        "step",
        "step and log exclude each other; remove one of them, or list the values instead",
        "!(self.log && has(self.step))",
        lambda r: not (r.log and r.step is not None),
    ),
)


class FloatRange(Input):
    min: float = Field(description="The lowest value.")
    max: float = Field(description="The highest value.")
    log: bool = Field(False, description="Sample uniformly on a log scale.")
    step: float | None = Field(None, gt=0, description="Use only min, min + step, and so on.")

    rules = _RANGE_RULES


class IntRange(Input):
    min: ExactInt = Field(description="The lowest value.")
    max: ExactInt = Field(description="The highest value.")
    log: bool = Field(False, description="Sample uniformly on a log scale.")
    step: int | None = Field(None, ge=1, description="Use only min, min + step, and so on.")

    rules = _RANGE_RULES


Values = Annotated[list[JsonValue], Field(min_length=1, max_length=limits.VALUES)]


class When(Input):
    parameter: ParameterName = Field(description="The name of a parameter listed earlier.")
    values: Values = Field(description="This parameter is set only when that one has one of these values.")


class Parameter(Input):
    name: ParameterName = Field(description="The key to set in config. A dotted name sets a nested key.")
    values: Values | None = Field(None, description="The values to try, which may be any JSON.")
    float_range: FloatRange | None = Field(None, alias="float", description="A range of real numbers.")
    int_range: IntRange | None = Field(None, alias="int", description="A range of integers.")
    when: When | None = Field(None, description="Set this parameter only for some values of another.")

    rules = (
        Rule(
            "",
            "give exactly one of values, float and int",
            # A list of any JSON has no CEL type, so it can be read only through dyn().
            "[has(dyn(self).values), has(self.float), has(self.int)].exists_one(given, given)",
            lambda p: sum(kind is not None for kind in (p.values, p.float_range, p.int_range)) == 1,
        ),
    )


class Pbt(Input):
    interval: ExactInt = Field(
        ge=1, description="The steps in a round. Trials are compared after each round."
    )
    quantile: float = Field(
        0.25,
        gt=0,
        le=0.5,
        description="The share of the population that is replaced after each round, and also the share that "
        "may be cloned.",
    )


class Search(Input):
    algorithm: Annotated[Algorithm, or_lower_case(Algorithm)] | None = Field(
        None, description="The sampler. Default: Grid if every parameter uses values, otherwise Random."
    )
    seed: ExactInt = Field(0, description="Determines the sampled configurations and each trial's seed.")
    pbt: Pbt | None = Field(None, description="Settings for PBT. The size of the population is maxTrials.")

    rules = (
        Rule(
            "pbt",
            "algorithm: PBT and pbt: {interval: STEPS} must be used together; give both or neither",
            "has(self.pbt) == (has(self.algorithm) && self.algorithm in ['PBT', 'pbt'])",
            lambda s: (s.pbt is not None) == (s.algorithm == "PBT"),
        ),
    )


class Confirm(Input):
    top: int = Field(
        3,
        ge=1,
        le=limits.CONFIRMED_GROUPS,
        description="How many of the best configurations to train again.",
    )
    seeds: int = Field(5, ge=1, le=limits.SEEDS, description="The number of fresh seeds for each.")
