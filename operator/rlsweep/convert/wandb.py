"""A Weights & Biases sweep configuration."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlsweep.api.loading import BadInput
from rlsweep.convert import ranges
from rlsweep.convert.fields import DEFAULT_TRIALS, Fields, Manifest, as_text, manifest
from rlsweep.convert.script import read_script
from rlsweep.runtime.arguments import MACROS

_METHODS = {"grid": "Grid", "random": "Random", "bayes": "GP"}
_STEPS = "if the program passes a step to wandb.log, give pruning.grace in those steps"
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]


def convert_wandb(path: Path, source: Fields) -> Manifest:
    method = source.need("method", str)
    if method not in _METHODS:
        raise source.error("method", f"{method} is not supported; use grid, random or bayes")
    config: dict[str, Any] = {}
    found = list(_parameters(source.child("parameters"), "", config, grid=method == "grid"))
    trials = source.take("run_cap", int)
    if trials is None and method != "grid":
        trials = DEFAULT_TRIALS
        source.note("", f"there is no run_cap, and a Sweep needs a limit, so maxTrials is {trials}")
    objective = _objective(source)
    listed = [value for _, each in found for value in each.get("values", [])] + list(config.values())
    if whole := [value for value in listed if isinstance(value, float) and value.is_integer()]:
        cure = "if the program needs a float, use a float range, which may have the same min and max"
        source.note(
            "parameters", f"{whole[0]} is passed as {whole[0]:.0f}, as Kubernetes stores it so; {cure}"
        )
    trainer = _command(source, has_maps=any(isinstance(value, dict) for value in listed))
    trainer["reports"] = "KeyValue" if _only_prints(path.parent, trainer["command"], objective) else "WandB"
    if image := source.take("docker_image_uri", str):
        trainer["image"] = image
    spec = {
        "trainer": trainer,
        "config": config,
        "parameters": [{"name": name, **parameter} for name, parameter in found],
        "search": {"algorithm": _METHODS[method]},
        "objective": objective,
        "pruning": _pruning(source, scored=objective is not None),
        "maxTrials": trials,
    }
    description = source.take("description", str)
    for key in ("entity", "project"):
        source.drop(key, f"to keep logging to W&B, set WANDB_{key.upper()} in podTemplate")
    source.take("kind")
    source.take("apiVersion")
    annotations = {"kubernetes.io/description": description} if description else None
    return manifest(source, source.take("name", str, path.stem), spec, annotations=annotations)


def _only_prints(folder: Path, command: list[str], objective: dict[str, Any] | None) -> bool:
    """Whether the script beside the file does not use wandb at all, and prints the metric instead."""
    with contextlib.suppress(BadInput, StopIteration, ValueError):
        script = read_script(folder / next(word for word in command if word.endswith(".py")))
        printed = script.metrics.get("KeyValue", [])
        return "wandb" not in script.imports and objective is not None and objective["metric"] in printed
    return False


def _objective(source: Fields) -> dict[str, Any] | None:
    if "metric" not in source:
        return None
    metric = source.child("metric")
    goal = metric.take("goal", str, "minimize")
    if goal not in ("minimize", "maximize"):
        raise metric.error("goal", "must be minimize or maximize")
    objective = {"metric": metric.need("name", str), "mode": goal[:3].capitalize()}
    if (target := metric.take("target", float)) is not None:
        objective["goal"] = target
        metric.note("target", "becomes objective.goal, which also stops the trials that are running")
    return objective


def _parameters(
    given: Fields, prefix: str, config: dict[str, Any], *, grid: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each name with its range. A constant goes into `config` instead."""
    for key in given.names():
        entry, name = given.child(key), prefix + key
        if "parameters" in entry:
            inner: dict[str, Any] = {}
            yield from _parameters(entry.child("parameters"), f"{name}.", inner, grid=grid)
            # Even an empty map says that W&B would pass the whole of it as one argument.
            config[key] = inner
        elif "value" in entry.names():
            entry.take("distribution")
            config[key] = entry.take("value")
        else:
            try:
                yield name, _range(entry, grid=grid)
            except (ArithmeticError, TypeError):
                raise entry.error("", "has bounds that its distribution does not allow; fix them") from None


def _range(entry: Fields, *, grid: bool) -> dict[str, Any]:
    kind = entry.take("distribution", str)
    if "values" in entry:
        entry.drop("probabilities", "all values are equally likely")
        return {"values": entry.take("values", list)}
    step = entry.take("q", float, 1) if kind and kind.startswith("q_") else None
    shape = (kind or "").removeprefix("q_")
    if shape in ("normal", "log_normal"):
        result = ranges.normal(
            entry.take("mu", float, 0), entry.take("sigma", float, 1), step, log=shape != "normal"
        )
    elif shape == "beta":
        entry.note("distribution", f"{kind} has no equivalent, so it becomes a uniform range from 0 to 1")
        result = ranges.quantised(0, 1, step, inside=False) if step else {"float": {"min": 0, "max": 1}}
    else:
        result = _bounded(entry, shape, step)
    if note := ranges.approximation_note(kind, result):
        entry.note("distribution", note)
    if grid and "float" in result and "step" not in result["float"]:
        raise entry.error("", "a grid cannot search a continuous range; list the values instead")
    return result


def _bounded(entry: Fields, shape: str, step: float | None) -> dict[str, Any]:
    low, high = entry.need("min", float), entry.need("max", float)
    if shape == "int_uniform" or (not shape and type(low) is type(high) is int):
        return {"int": {"min": low, "max": high}}
    if shape in ("", "uniform"):
        return (
            ranges.quantised(low, high, step, inside=False) if step else {"float": {"min": low, "max": high}}
        )
    # Without _values, the bounds are natural logarithms.
    if shape == "log_uniform":
        low, high = ranges.clean_float(math.exp(low)), ranges.clean_float(math.exp(high))
    elif shape == "inv_log_uniform":
        low, high = ranges.clean_float(math.exp(-high)), ranges.clean_float(math.exp(-low))
    elif shape not in ("log_uniform_values", "inv_log_uniform_values"):
        raise entry.error(
            "distribution", "is not a W&B distribution; use one such as uniform or log_uniform_values"
        )
    return (
        ranges.log_quantised(low, high, step) if step else {"float": {"min": low, "max": high, "log": True}}
    )


def _command(source: Fields, *, has_maps: bool) -> dict[str, Any]:
    program = source.take("program", str)
    known = {"${env}": [], "${interpreter}": ["python"], "${program}": [program]}
    words = [as_text(word) for word in source.take("command", list, _DEFAULT_COMMAND)]
    if "${program}" in words and program is None:
        raise source.error("program", "is required, unless command names the program; add it")
    for word in words:
        if "${" in word and word not in {*known, *MACROS}:
            source.note("command", f"{word} is not filled in; write its value, or read it in your program")
    command = [part for word in words for part in known.get(word, [word])]
    if words[:1] == ["${env}"] and command and "=" in command[0]:
        command.insert(0, "env")
    macros = [word for word in command if word in MACROS]
    # Arguments go at the end by default.
    if macros == command[-1:] == ["${args}"] and not has_maps:
        command.pop()
    return {"command": command} | ({"args": "WandB"} if macros else {})


def _pruning(source: Fields, *, scored: bool) -> dict[str, Any] | None:
    if "early_terminate" not in source:
        return None
    if not scored:
        source.drop("early_terminate", "it needs a metric")
        return None
    given = source.child("early_terminate")
    if given.need("type", str) != "hyperband":
        raise given.error("type", "must be hyperband")
    factor = given.take("eta", float, 3)
    if factor != (whole := max(2, round(factor))):
        given.note("eta", f"is rounded to {whole}")
    if (grace := given.take("min_iter", int)) is None:
        # The brackets lie at max_iter / eta, max_iter / eta^2 and so on, s of them.
        grace = max(1, int(given.need("max_iter", int) / max(factor, 1) ** min(given.need("s", float), 64)))
    given.note("", f"hyperband becomes ASHA, with its first rung at the first bracket; {_STEPS}")
    return {"algorithm": "ASHA", "grace": grace, "reductionFactor": whole}
