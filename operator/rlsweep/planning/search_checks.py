"""Finds what would keep a valid Sweep's search from running, before any trial starts."""

import random
from collections import Counter
from collections.abc import Iterable

from rlsweep.api import limits
from rlsweep.api.base import suggest
from rlsweep.api.loading import BadInput
from rlsweep.api.search import EXHAUSTIVE
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.values import to_json
from rlsweep.planning.samplers.axis import Axis
from rlsweep.planning.samplers.base import SearchState
from rlsweep.planning.samplers.random import RandomSampler
from rlsweep.planning.samplers.space import Configuration, Space
from rlsweep.planning.samplers.suggestions import completions

# How many configurations are examined for a value of the wrong type, and to say which constraint rules out
# the most.
_EXAMINED = 200


def check_search(sweep: Sweep) -> None:
    if problem := search_problem(sweep.spec):
        raise BadInput(f"{sweep.metadata.name}: {problem}")


def search_problem(spec: SweepSpec) -> str | None:
    """The field at fault, the reason and the cure, if there is a problem."""
    space = Space.of(spec)
    return (
        _oversized_grid(spec, space)
        or _nothing_valid(spec, space)
        or _wrong_type(space)
        or _bad_first(spec, space)
    )


def _oversized_grid(spec: SweepSpec, space: Space) -> str | None:
    if spec.algorithm not in EXHAUSTIVE:
        return None
    if space.size is None:
        return (
            f"spec.parameters: the grid has {space.combinations or 0:,} points, but only {space.checkable:,} "
            "can be checked against these constraints and expressions; list fewer values, or use Sobol"
        )
    if spec.max_trials is None and space.size * spec.group_size > limits.TRIALS:
        each = f" of {spec.group_size} trials" if spec.group_size > 1 else ""
        return (
            f"spec.parameters: the grid has {space.size:,} points{each}, but a sweep can have "
            f"at most {limits.TRIALS:,} trials; set maxTrials, or list fewer values"
        )
    return None


def _nothing_valid(spec: SweepSpec, space: Space) -> str | None:
    if not space.constrained or space.size:
        return None
    if space.size is None:
        draws = RandomSampler().suggest(SearchState(space, spec.search.seed, 0, (), iter(())))
        if any(map(space.allows, draws)):
            return None
    rng = random.Random(0)
    field, why = _commonest_violation(space, [space.sample(rng) for _ in range(min(_EXAMINED, space.draws))])
    which = "no configuration" if space.size == 0 else f"none of {space.draws:,} random configurations"
    cure = "change it or the parameters"
    if space.size is None:
        cure += ", and use an expression for a value that must equal another"
    return f"spec.{field}: {which} is valid, most often because {why}; {cure}"


def _commonest_violation(space: Space, examples: Iterable[Configuration]) -> tuple[str, str]:
    """Its field, and its reason with the values of one example."""
    found = [(violation, each) for each in examples if (violation := space.violation(each))]
    [(commonest, _)] = Counter(violation for violation, _ in found).most_common(1)
    example = next(each for violation, each in found if violation == commonest)
    return commonest.field, f"{commonest.why}, as for {to_json(example)[:300]}"


def _wrong_type(space: Space) -> str | None:
    """Otherwise `clip < 10` would drop `clip: null` from the search in silence."""
    rng = random.Random(0)
    for _ in range(min(_EXAMINED, space.draws) if space.constrained else 0):
        if (violation := space.violation(example := space.sample(rng))) and violation.mistake:
            return (
                f"spec.{violation.field}: {violation.why}, as for {to_json(example)[:300]}; "
                "test for that value first, as in x == null or x < 10"
            )
    return None


def _described(axis: Axis) -> str:
    if axis.range is None:
        return to_json(axis.values)[:200]
    step = axis.range.model_dump(exclude_defaults=True).get("step")
    return f"the range from {axis.range.min} to {axis.range.max}{f' in steps of {step}' if step else ''}"


def _bad_first(spec: SweepSpec, space: Space) -> str | None:
    names = {parameter.name for parameter in spec.parameters}
    computed = {parameter.name for parameter in spec.parameters if parameter.expression}
    for at, entry in enumerate(spec.search.first):
        field = f"spec.search.first[{at}]"
        for name, value in entry.items():
            if name not in names:
                nested = min((each for each in names if each.startswith(f"{name}.")), default=None)
                cure = (
                    f"write {nested} as one key" if nested else suggest(name, names, "add it to parameters")
                )
                return f"{field}.{name}: is not a parameter; {cure}"
            axes = [axis for axis in space.axes if axis.name == name]
            if name not in computed and not any(axis.holds(value) for axis in axes):
                allowed = _described(axes[0])
                cure = "remove its quotes, or " if isinstance(value, str) else ""
                return f"{field}.{name}: {to_json(value)[:80]} is not in {allowed}; {cure}change one of them"
        found = []
        for candidate in completions(space, entry, spec.search.seed, len(spec.search.first)):
            if space.allows(candidate):
                break
            found.append(candidate)
        else:
            if not found:
                return f"{field}: no configuration has all these values; check each when and expression"
            rule, why = _commonest_violation(space, found[:_EXAMINED])
            return f"{field}: is ruled out by {rule}, because {why}; change one of them"
    return None
