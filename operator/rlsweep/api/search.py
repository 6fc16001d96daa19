"""The parameters of a sweep, and how their values are searched."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rlsweep.api import limits
from rlsweep.api.base import Input, JsonObject, JsonValue, Rule, or_lower_case
from rlsweep.api.values import to_json

Algorithm = Literal["Grid", "Random", "Sobol", "TPE", "GP", "PBT"]
# The samplers that learn from scores, and so need an objective.
ADAPTIVE = ("TPE", "GP")
# The samplers that try every configuration. They need a finite space, and no maxTrials.
EXHAUSTIVE = ("Grid",)
ExactInt = Annotated[int, Field(ge=-limits.EXACT_INTEGER, le=limits.EXACT_INTEGER)]
ParameterName = Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^.{}]+(\.[^.{}]+)*$")]
ExpressionText = Annotated[str, Field(min_length=1, max_length=limits.EXPRESSION_LENGTH)]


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
    logit: bool = Field(
        False, description="Sample uniformly in log(x / (1 - x)), which suits gamma and lambda."
    )
    step: float | None = Field(None, gt=0, description="Use only min, min + step, and so on.")

    rules = (
        *_RANGE_RULES,
        Rule(
            "logit",
            "with logit, min must be above 0 and max below 1, such as {min: 0.9, max: 0.999}",
            "!self.logit || (double(self.min) > 0.0 && double(self.max) < 1.0)",
            lambda r: not r.logit or (r.min > 0 and r.max < 1),
        ),
        Rule(
            "logit",
            "logit excludes log and step; remove one of them",
            "!(self.logit && (self.log || has(self.step)))",
            lambda r: not (r.logit and (r.log or r.step is not None)),
        ),
    )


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
    expression: ExpressionText | None = Field(
        None, description="A value computed from earlier parameters and config, such as batch // envs."
    )
    when: When | None = Field(None, description="Set this parameter only for some values of another.")

    rules = (
        Rule(
            "",
            "give exactly one of values, float, int and expression",
            # A list of any JSON has no CEL type, so it can be read only through dyn().
            "[has(dyn(self).values), has(self.float), has(self.int), has(self.expression)]"
            ".exists_one(given, given)",
            lambda p: [p.values, p.float_range, p.int_range, p.expression].count(None) == 3,
        ),
    )

    def applies_to(self, configuration: dict[str, Any]) -> bool:
        if self.when is None or self.when.parameter not in configuration:
            return self.when is None
        return to_json(configuration[self.when.parameter]) in map(to_json, self.when.values)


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
        None, description="The sampler. Default: Grid if no parameter is a range, otherwise Random."
    )
    seed: ExactInt = Field(0, description="Determines the sampled configurations and each trial's seed.")
    first: list[JsonObject] = Field(
        [],
        max_length=limits.FIRST_CONFIGURATIONS,
        description="Configurations to try before any other, such as the defaults. Each maps parameter names "
        "to values, and a parameter that it leaves out is sampled.",
    )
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
