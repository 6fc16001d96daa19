"""A Katib Experiment, v1beta1."""

import math
import re
from typing import Any

from rlsweep.api import limits
from rlsweep.api.kubectl_yaml import plain_scalar
from rlsweep.api.pod_parts import TRAINER, as_maps, trainer_in
from rlsweep.api.search import EXHAUSTIVE
from rlsweep.api.values import to_json
from rlsweep.convert import ranges
from rlsweep.convert.fields import DEFAULT_TRIALS, Fields, Manifest, as_text, manifest
from rlsweep.convert.katib_template import trial_fields

_SAME = {"grid": "Grid", "random": "Random", "sobol": "Sobol", "tpe": "TPE", "bayesianoptimization": "GP"}
_NEAREST = {
    **dict.fromkeys(("multivariate-tpe", "cmaes"), "TPE"),
    "hyperband": "Random",
    "pbt": "PBT",
}
_PARALLEL_TRIALS = 3
_EVENTS_FOLDER = "/var/log/katib/tfevent"


def convert_katib(source: Fields) -> Manifest:
    if not source.take("apiVersion", str, "").endswith("v1beta1"):
        raise source.error("apiVersion", "must be kubeflow.org/v1beta1; upgrade the Experiment first")
    source.take("kind")
    source.drop("status", "a new sweep starts with no results")
    metadata, given = source.child("metadata"), source.child("spec")
    if "nasConfig" in given:
        raise given.error("nasConfig", "architecture search is not supported; make the choices parameters")
    parameters = [_parameter(entry) for entry in given.children("parameters")]
    spec: dict[str, Any] = {"trainer": None, "parameters": parameters}
    spec |= _search(given, parameters) | _objective(given.child("objective"))
    if "earlyStopping" in given:
        spec["pruning"] = _early_stopping(given.child("earlyStopping"))
    spec["maxTrials"] = given.take("maxTrialCount", int)
    if spec["maxTrials"] is None and spec["search"]["algorithm"] not in EXHAUSTIVE:
        spec["maxTrials"] = DEFAULT_TRIALS
        given.note(
            "", f"there is no maxTrialCount, and a Sweep needs a limit, so maxTrials is {DEFAULT_TRIALS}"
        )
    spec["parallelism"] = given.take("parallelTrialCount", int, _PARALLEL_TRIALS)
    if (failures := given.take("maxFailedTrialCount", int)) is not None:
        # Katib fails when failures reach its count, but a Sweep fails only when they exceed it.
        spec["maxFailedTrials"] = max(failures - 1, 0)
    given.drop("resumePolicy", "any Sweep can be extended after it finishes")
    events = _collector(given.child("metricsCollectorSpec"), spec["objective"]["metric"])
    spec |= trial_fields(given.child("trialTemplate"), {parameter["name"] for parameter in parameters})
    if events:
        _capture_tensorboard(spec, events)
    for key in ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers"):
        metadata.take(key)
    kept = {key: metadata.take(key) for key in ("namespace", "labels", "annotations")}
    return manifest(metadata, metadata.need("name", str), spec, **kept)


def _parameter(entry: Fields) -> dict[str, Any]:
    name, kind, space = (
        entry.need("name", str),
        entry.need("parameterType", str),
        entry.child("feasibleSpace"),
    )
    shape = space.take("distribution", str, "uniform")
    if kind in ("categorical", "discrete"):
        return {"name": name, "values": [_value(item) for item in space.need("list", list)]}
    if kind not in ("int", "double"):
        raise entry.error("parameterType", "must be int, double, discrete or categorical")
    number = int if kind == "int" else float
    bounds = {"min": space.need("min", number), "max": space.need("max", number)}
    low, high, step = bounds["min"], bounds["max"], space.take("step", number)
    if shape not in ("uniform", "unknown", "logUniform", "normal", "logNormal"):
        raise space.error("distribution", "must be uniform, logUniform, normal or logNormal")
    if shape.startswith("log") and low <= 0:
        raise space.error("min", f"must be above 0 for {shape}")
    if shape in ("normal", "logNormal"):
        # Katib centres it between the bounds, three standard deviations from each.
        low, high = (low, high) if shape == "normal" else (math.log(low), math.log(high))
        step = step or (1 if kind == "int" else None)
        result = ranges.normal((low + high) / 2, (high - low) / 6, step, log=shape != "normal")
    elif shape == "logUniform" and step:
        result = ranges.log_quantised(low, high, step)
    else:
        bounds |= {"log": True} if shape == "logUniform" else {"step": step} if step else {}
        result = {"int" if kind == "int" else "float": bounds}
    if note := ranges.approximation_note(shape, result):
        space.note("distribution", note)
    return {"name": name, **result}


def _value(item: Any) -> Any:
    """Katib's values are strings. Convert one to a number only if the program still gets the same text."""
    text = as_text(item)
    number = plain_scalar(text)
    return (
        number if type(number) in (int, float) and math.isfinite(number) and to_json(number) == text else text
    )


def _search(given: Fields, parameters: list[dict[str, Any]]) -> dict[str, Any]:
    algorithm = given.child("algorithm")
    name, settings = algorithm.need("algorithmName", str), algorithm.settings("algorithmSettings")
    search: dict[str, Any] = {"algorithm": _SAME.get(name) or _NEAREST.get(name, "Random")}
    fields: dict[str, Any] = {"search": search}
    if (seed := settings.take("random_state", int)) is not None:
        search["seed"] = seed
    if name == "hyperband":
        factor = max(2, round(settings.take("eta", float, 3)))
        fields["pruning"] = {"algorithm": "ASHA", "reductionFactor": factor}
        resource, most = settings.take("resource_name", str), settings.take("r_l", float)
        for parameter in parameters:
            if parameter["name"] == resource and most:
                parameter.pop("int" if "int" in parameter else "float", None)
                parameter["values"] = [ranges.clean_float(most)]
        effect = f"each trial gets the maximum {resource}, and must report metrics while it trains"
        algorithm.note("algorithmName", f"hyperband becomes Random with ASHA pruning: {effect}")
    elif name == "pbt":
        search["pbt"] = {
            "interval": 1,
            "quantile": min(settings.take("truncation_threshold", float, 0.25), 0.5),
        }
        cure = "report checkpoints, resume from RLSWEEP_CHECKPOINT, and set stop and search.pbt.interval"
        algorithm.note("algorithmName", f"a PBT trial in rlsweep trains across generations: {cure}")
    elif name not in _SAME:
        algorithm.note("algorithmName", f"{name} has no equivalent, so it becomes {search['algorithm']}")
    return fields


def _objective(given: Fields) -> dict[str, Any]:
    kind, metric = given.need("type", str), given.need("objectiveMetricName", str)
    if kind not in ("minimize", "maximize"):
        raise given.error("type", "must be minimize or maximize")
    mode, strategies = kind[:3], given.settings("metricStrategies")

    def metric_spec(name: str) -> dict[str, Any]:
        # By default Katib takes a metric's best value, where a Sweep takes its last.
        strategy = strategies.take(name, str, mode)
        if name == metric and strategy not in (mode, "latest"):
            strategies.note("", f"a Sweep cannot {kind} the {strategy} of {name}, so it uses the last value")
            strategy = "latest"
        if strategy == "latest":
            return {"metric": name, "mode": mode.capitalize(), "scope": "Last"}
        return {"metric": name, "mode": strategy.capitalize(), "scope": "Best"}

    objective = metric_spec(metric)
    if (goal := given.take("goal", float)) is not None:
        objective["goal"] = goal
    others = [
        name
        for name in dict.fromkeys(map(as_text, given.take("additionalMetricNames", list, [])))
        if name != metric
    ]
    if others:
        given.note("additionalMetricNames", "become rankings, so that they are collected; check each mode")
    if over := others[limits.RANKINGS :]:
        given.note(
            "additionalMetricNames",
            f"{', '.join(over)} are left out: a Sweep has at most {limits.RANKINGS} rankings",
        )
    rankings = [{"name": name[:63], **metric_spec(name)} for name in others[: limits.RANKINGS]]
    return {"objective": objective, "rankings": rankings}


def _early_stopping(given: Fields) -> dict[str, Any] | None:
    if (name := given.need("algorithmName", str)) != "medianstop":
        given.note("algorithmName", f"{name} is left out: set pruning to ASHA or Median")
        return None
    return {"algorithm": "Median", "grace": given.settings("algorithmSettings").take("start_step", int, 4)}


def _collector(given: Fields, metric: str) -> str | None:
    """The folder of TensorBoard's event files, if the metrics come from there."""
    collector, source = given.child("collector"), given.child("source")
    cure = f"have the program print {metric}=VALUE"
    kind = collector.take("kind", str, "StdOut")
    source.drop("filter", f"only NAME=VALUE and NAME: VALUE are read; for any other form, {cure}")
    if kind == "TensorFlowEvent":
        place = source.child("fileSystemPath")
        place.take("kind")
        collector.note("kind", "only the SummaryWriter of torch or tensorboardX is captured, not tf.summary")
        return place.take("path", str, _EVENTS_FOLDER).rstrip("/") or _EVENTS_FOLDER
    if kind != "StdOut":
        collector.note("kind", f"{kind} is not supported, because only a trial's output is read; {cure}")
    return None


def _capture_tensorboard(spec: dict[str, Any], folder: str) -> None:
    """Katib gives each trial an empty volume at that path, so a trial needs a folder of its own here too."""
    trainer, path = spec["trainer"], re.compile(rf"(?<![\w/.-]){re.escape(folder)}(?![\w.-])")
    command = [path.sub("${trial.dir}/tensorboard", word) for word in trainer["command"]]
    if command == trainer["command"]:
        pod = spec["podTemplate"].setdefault("spec", {})
        if not (container := trainer_in(spec["podTemplate"])):
            pod.setdefault("containers", []).append(container := {"name": TRAINER})
        if all(mount.get("mountPath") != folder for mount in as_maps(container.get("volumeMounts"))):
            mount = {"name": "tensorboard", "mountPath": folder}
            container["volumeMounts"] = [*as_maps(container.get("volumeMounts")), mount]
            pod["volumes"] = [*as_maps(pod.get("volumes")), {"name": "tensorboard", "emptyDir": {}}]
    trainer |= {"command": command, "reports": "TensorBoard"}
