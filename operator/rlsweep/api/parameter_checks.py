"""The checks of `parameters` and `constraints` that the API server cannot make."""

import difflib
from collections.abc import Sequence
from typing import Any

from rlsweep.api.base import field_error, suggest
from rlsweep.api.expressions import BadExpression, Expression
from rlsweep.api.overlay import leaves, list_index_error, values_of
from rlsweep.api.search import Parameter
from rlsweep.api.values import to_json


def check_parameters(
    parameters: Sequence[Parameter], constraints: Sequence[str], configs: Sequence[dict[str, Any]]
) -> None:
    """`configs` holds the config of each task, or else the Sweep's."""
    for at, parameter in enumerate(parameters):
        field = f"parameters[{at}]"
        for config in configs:
            if problem := list_index_error(config, parameter.name):
                raise field_error(f"{field}.name", problem)
        _check_when(field, parameter, parameters[:at], parameters[at:])
        if parameter.expression:
            expression = _parse(f"{field}.expression", parameter.expression)
            _check_names(f"{field}.expression", expression, parameters[:at], parameters[at:], configs)
            _check_constants(f"{field}.expression", expression, parameters[:at], configs)
            for name in expression.names:
                always_swept = any(_sets(p, name) and p.when is None for p in parameters)
                if not always_swept and len({to_json(values_of([name], each)) for each in configs}) > 1:
                    message = f"{name} differs between tasks, but a parameter has one value for all of them"
                    raise field_error(f"{field}.expression", f"{message}; set this in each task's config")
    conditions = _conditions(parameters)
    for at, parameter in enumerate(parameters):
        for earlier, other in enumerate(parameters[:at]):
            if other.name == parameter.name and not _exclude(conditions[earlier], conditions[at]):
                message = f"parameters[{earlier}] has the same name, and both could be set at once"
                raise field_error(f"parameters[{at}].when", f"{message}; give them different values in when")
    for at, text in enumerate(constraints):
        constraint = _parse(f"constraints[{at}]", text)
        if not constraint.is_condition:
            raise field_error(
                f"constraints[{at}]", "compares nothing; write one like minibatch_size <= batch"
            )
        _check_names(f"constraints[{at}]", constraint, parameters, [], configs)
        _check_constants(f"constraints[{at}]", constraint, parameters, configs)


def _check_when(
    field: str, parameter: Parameter, earlier: Sequence[Parameter], rest: Sequence[Parameter]
) -> None:
    if (when := parameter.when) is None:
        return
    if any(each.name == when.parameter for each in rest):
        message = f"every parameter named {when.parameter} must be listed earlier; move this one down"
        raise field_error(f"{field}.when.parameter", message)
    parents = [each for each in earlier if each.name == when.parameter]
    wanted = set(map(to_json, when.values))
    if all(each.values and wanted.isdisjoint(map(to_json, each.values)) for each in parents):
        message = f"{when.parameter} never has any of these values; list one of its own values"
        raise field_error(f"{field}.when.values", message)


def _conditions(parameters: Sequence[Parameter]) -> list[dict[str, set[str]]]:
    """For each parameter, the values that others must have for it to be set."""
    found: list[dict[str, set[str]]] = []
    for parameter in parameters:
        needed = {}
        if when := parameter.when:
            parents = [found[at] for at, each in enumerate(parameters) if each.name == when.parameter]
            shared = set.intersection(*map(set, parents))
            needed = {name: set().union(*(each[name] for each in parents)) for name in shared}
            needed[when.parameter] = set(map(to_json, when.values))
        found.append(needed)
    return found


def _exclude(one: dict[str, set[str]], other: dict[str, set[str]]) -> bool:
    return any(one[name].isdisjoint(other[name]) for name in one.keys() & other.keys())


def _parse(field: str, text: str) -> Expression:
    try:
        return Expression(text)
    except BadExpression as error:
        raise field_error(field, str(error)) from None


def _check_names(
    field: str,
    expression: Expression,
    earlier: Sequence[Parameter],
    later: Sequence[Parameter],
    configs: Sequence[dict[str, Any]],
) -> None:
    for name in expression.names:
        if any(_sets(each, name) for each in earlier):
            continue
        # A parameter may be computed from the value in config that it replaces.
        if any(_sets(each, name) for each in later[1:]):
            raise field_error(field, f"{name} is listed later; move this parameter below it")
        if not all(values_of([name], config) for config in configs):
            fixed = [".".join(map(str, at)) for at, _ in leaves(configs[0], ()) if at]
            cure = "define it, or put it in quotes if it is text"
            cure = suggest(name, {*(each.name for each in earlier), *fixed} - {name}, cure)
            where = "in config" if len(configs) == 1 else "in the config of every task"
            raise field_error(field, f"{name} is neither an earlier parameter nor {where}; {cure}")


def _check_constants(
    field: str, expression: Expression, parameters: Sequence[Parameter], configs: Sequence[dict[str, Any]]
) -> None:
    """Refuses a comparison with a misspelling of a value, such as 'dqn' for DQN or '64' for 64."""
    for name, constant in expression.equalities:
        swept = [each for each in parameters if each.name == name]
        if not isinstance(constant, str) or any(each.expression for each in swept):
            continue
        values = [value for each in swept for value in each.values or ()]
        values += [value for config in configs for value in values_of([name], config).values()]
        if not swept or constant in values:
            continue
        texts = {value.lower(): value for value in values if isinstance(value, str)}
        near = difflib.get_close_matches(constant.lower(), texts, n=1)
        cure = (
            f"did you mean {texts[near[0]]!r}?"
            if near
            else "use one of its values, with quotes only around text"
        )
        raise field_error(field, f"{name} is never the text {constant[:40]!r}; {cure}")


def _sets(parameter: Parameter, name: str) -> bool:
    """Whether the dotted name is the parameter's, or that of something inside one of its values."""
    inside = name.startswith(f"{parameter.name}.")
    return name == parameter.name or (
        inside and any(values_of([name], {}, {parameter.name: value}) for value in parameter.values or ())
    )
