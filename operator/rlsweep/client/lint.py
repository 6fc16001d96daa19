"""Warns of things in a Sweep that are valid, but probably mistakes."""

import contextlib
import difflib
import functools
import operator
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic.alias_generators import to_camel

from rlsweep.api.kubectl_yaml import Document, Location, plain_scalar
from rlsweep.api.overlay import leaves, values_of
from rlsweep.api.pitfalls import pitfalls
from rlsweep.api.placeholders import FACTS, is_told_to_resume
from rlsweep.api.pod_parts import TRAINER, as_map, as_maps
from rlsweep.api.search import EXHAUSTIVE
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.values import to_json
from rlsweep.planning.pruners import pruner_named

LintWarning = tuple[Location, str]

# Matches more than the valid placeholders, to catch typos. It does not match a shell's ${HOME}.
_MEANT_AS_PLACEHOLDER = re.compile(r"\$\{((?:sweep|trial|param\w*)\.[^{}]+)\}")
_FAR_OUTSIDE_RANGE = 3


def lint(sweep: Sweep) -> Iterator[LintWarning]:
    spec = sweep.spec
    if spec.trainer.rllib and not spec.stop and not spec.trial_timeout_seconds and not spec.deadline_seconds:
        yield ("spec",), "an RLlib trial never ends by itself; add stop, such as {training_iteration: 100}"
    for at, parameter in enumerate(spec.parameters):
        for position, value in enumerate(parameter.values or []):
            if isinstance(value, str) and _is_number(value):
                location = ("spec", "parameters", at, "values", position)
                yield location, f"{value!r} is a string; remove the quotes if you meant a number"
        if spec.algorithm in EXHAUSTIVE and (bounds := parameter.int_range) and bounds.log:
            message = f"a Grid ignores log, and tries all {bounds.max - bounds.min + 1:,} integers"
            cure = "list the values instead, such as [16, 32, 64], or use Sobol"
            yield ("spec", "parameters", at, "int", "log"), f"{message}; {cure}"
    keeps_text = spec.trainer.args == "Hydra" or spec.trainer.reports == "WandB"
    for path, value in leaves(spec.config, ("spec", "config")) if keeps_text else ():
        if isinstance(value, str) and _is_number(value):
            yield path, f"{value!r} is a string; remove the quotes if you meant a number"
    if (spec.trials_per_pod or 1) > spec.parallelism:
        message = f"parallelism counts trials, so only {spec.parallelism} of each pod's slots will be used"
        yield ("spec", "trialsPerPod"), f"{message}; raise parallelism to {spec.trials_per_pod} or more"
    asks_for_gpus = "gpu" in to_json([spec.resources.to_dict(), spec.pod_template]).lower()
    if spec.max_gpu_hours and not asks_for_gpus:
        message = "the trials ask for no GPU, so they use none of it; add resources, or use deadlineSeconds"
        yield ("spec", "maxGPUHours"), message
    yield from _lint_starts(spec)
    yield from ((each.location, each.message) for each in pitfalls(spec))
    yield from _lint_tasks(spec)
    yield from _lint_goal(spec)
    yield from _lint_placeholders(spec)
    yield from _lint_pruning_and_pbt(spec)
    yield from _lint_pod_template(spec)


def lint_for_kubectl(sweep: Sweep) -> Iterator[LintWarning]:
    """The usual warnings, and those that matter if the file goes to kubectl apply."""
    for location, value in leaves(sweep.spec.config, ("spec", "config")):
        # Lists are stored whole, with any null inside them.
        if value is None and not any(isinstance(part, int) for part in location):
            name = ".".join(map(str, location[2:]))
            cure = f"make it a parameter, {{name: {name}, values: [null]}}"
            yield location, f"kubectl apply drops a null in a map; {cure}, or use rlsweep submit"
    if sweep.spec.objective is None and not sweep.spec.rankings:
        yield ("spec",), "there is no objective, so the sweep will not pick a best trial"
    yield from lint(sweep)


def lint_for_submit(sweep: Sweep) -> Iterator[LintWarning]:
    """The usual warnings, and one for a checkpoint that seems to be on this machine only."""
    uris = [point.checkpoint for point in sweep.spec.starts if point.checkpoint.startswith("file://")]
    if here := next((uri for uri in uris if os.path.exists(uri.removeprefix("file://"))), None):
        cure = "unless the pods have that path too, copy it to a claim, and write pvc://CLAIM/PATH"
        yield _starts_field(sweep.spec), f"{here} is on this machine, and is not sent to the cluster; {cure}"
    yield from lint(sweep)


def lint_words(document: Document) -> Iterator[LintWarning]:
    """YAML reads y, n, on and off as booleans, even among other words."""
    for location, word in document.boolean_words.items():
        holder = None
        # --set may have replaced it since.
        with contextlib.suppress(LookupError, TypeError):
            holder = functools.reduce(operator.getitem, location[:-1], document.value)
        if isinstance(holder, list) and {str, bool} <= set(map(type, holder)):
            value = str(plain_scalar(word)).lower()
            yield location, f'YAML reads {word} as {value}, but other values here are text; write "{word}"'
    for location, word in document.boolean_keys.items():
        yield location, f'YAML reads the key {word} as {location[-1]}; write "{word}"'


def code_left_behind(sweep: Sweep, folder: Path) -> str | None:
    """A file in `folder` that the trainer refers to, but that will not be sent to the cluster."""
    trainer = sweep.spec.trainer
    if trainer.code or trainer.image:
        return None
    paths = [trainer.trainable, *trainer.callbacks]
    paths += [trainer.rllib.env, trainer.rllib.module] if trainer.rllib else []
    envs = [config.get("env") for config in map(sweep.spec.config_of, sweep.spec.task_names)]
    paths += [env for env in envs if trainer.rllib and isinstance(env, str)]
    modules = [re.split("[.:]", path)[0] for path in paths if path and re.search("[.:]", path)]
    names = [name for module in modules for name in (f"{module}.py", module)]
    names += [argument.removeprefix("./") for argument in trainer.command or [] if argument.endswith(".py")]
    names += [
        entry.split()[-1].removeprefix("./") for entry in trainer.pip or () if entry.startswith(("-r ", "./"))
    ]
    here = {entry.name for entry in folder.iterdir()}
    return next((name for name in names if name.partition("/")[0] in here), None)


def _step_names(spec: SweepSpec) -> tuple[str, ...]:
    """The bundled trainer's step is the iteration."""
    return ("step", "training_iteration") if spec.trainer.bundled else ("step",)


def _starts_field(spec: SweepSpec) -> Location:
    return ("spec", "startFrom" if spec.start_from else "startPoints")


def _lint_starts(spec: SweepSpec) -> Iterator[LintWarning]:
    if spec.starts and spec.checkpoints.files and not is_told_to_resume(spec):
        message = "the program gets the checkpoint only as RLSWEEP_CHECKPOINT"
        yield _starts_field(spec), f"{message}; to pass it, set trainer.resumeArgs"
    start = max((point.step or 0 for point in spec.starts), default=0)
    for name in _step_names(spec):
        if isinstance(end := spec.stop.get(name), float | int) and 0 < end <= start:
            message = f"steps go on from the checkpoint's {start}, so this is already met; give the new total"
            yield ("spec", "stop", name), message


def _lint_tasks(spec: SweepSpec) -> Iterator[LintWarning]:
    for at, task in enumerate(spec.tasks):
        if task.range is None and any(other.range for other in spec.tasks):
            yield (
                ("spec", "tasks", at),
                "it has no range, so its raw scores are averaged with scaled ones; add one",
            )
        for name in values_of((p.name for p in spec.parameters if p.when is None), task.config):
            yield (
                ("spec", "tasks", at, "config"),
                f"the parameter {name} overrides its value here; remove one",
            )
    for field in ("goal", "require") if spec.objective and any(task.range for task in spec.tasks) else ():
        if abs(getattr(spec.objective, field) or 0) > _FAR_OUTSIDE_RANGE:
            yield (
                ("spec", "objective", field),
                "the tasks' ranges scale scores to about 0 to 1; scale this too",
            )
    if spec.max_trials and (spare := spec.max_trials % spec.group_size) and spec.tasks:
        message = f"each configuration takes {spec.group_size} trials, so {spare} of these will not run"
        yield ("spec", "maxTrials"), f"{message}; make it a multiple of {spec.group_size}"


def _lint_goal(spec: SweepSpec) -> Iterator[LintWarning]:
    ends_otherwise = spec.stop or spec.trainer.rllib
    if spec.objective and spec.objective.goal is not None and spec.confirm and not ends_otherwise:
        message = "confirmation trials do not stop at the goal; add stop, unless your program ends by itself"
        yield ("spec", "objective", "goal"), message


def _lint_placeholders(spec: SweepSpec) -> Iterator[LintWarning]:
    filled = {
        "trainer": {"command": spec.trainer.command, "resumeArgs": spec.trainer.resume_args},
        "resources": spec.resources.to_dict(),
        "trialName": spec.trial_name,
        "config": spec.config,
        "tasks": [{"config": task.config} for task in spec.tasks],
    }
    swept = [f"params.{parameter.name}" for parameter in spec.parameters]
    configs = map(spec.config_of, spec.task_names)
    fixed = [".".join(map(str, at)) for each in configs for at, _ in leaves(each, ("params",))]
    known = [*FACTS, *swept, *fixed]
    for location, text in leaves(filled, ("spec",)):
        # Match only a whole argument, because inside a shell script it could be a shell variable.
        bare = re.fullmatch(r"(?:[\w-]+=)?\$\{([^{}]+)\}", str(text))
        if bare and (meant := f"params.{bare[1]}") in known:
            yield location, f"${{{bare[1]}}} stays as it is; did you mean ${{{meant}}}?"
        for name in _MEANT_AS_PLACEHOLDER.findall(text) if isinstance(text, str) else ():
            is_parameter = name.startswith("params.")
            if is_parameter and location[1] in ("config", "tasks"):
                yield (
                    location,
                    f"${{{name}}} is not filled in within config; a parameter already sets its own key",
                )
            elif not any(f"{each}.".startswith(f"{name}.") for each in known) and not any(
                name.startswith(f"{each}.") for each in swept
            ):
                near = difflib.get_close_matches(name, known, 1, 0)[0]
                effect = "becomes empty" if is_parameter else "stays as it is"
                yield location, f"${{{name}}} names nothing, and {effect}; did you mean ${{{near}}}?"


def _lint_pruning_and_pbt(spec: SweepSpec) -> Iterator[LintWarning]:
    def stop_limit(time: str) -> float | None:
        same = _step_names(spec)
        ends = [spec.stop.get(name) for name in (same if time in same else (time,))]
        return min((end for end in ends if isinstance(end, float | int)), default=None)

    if pruning := spec.pruning:
        if (end := stop_limit(pruning.time)) is not None and pruning.grace >= end:
            yield ("spec", "pruning", "grace"), f"trials stop at {end:g}, so none is ever pruned; lower grace"
        for field, message in pruner_named(pruning.algorithm).unused_fields.items():
            if field in pruning.model_fields_set:
                yield ("spec", "pruning", to_camel(field)), message
    if spec.search.pbt and (end := stop_limit("step")) is not None and spec.search.pbt.interval >= end:
        yield (
            ("spec", "search", "pbt", "interval"),
            f"trials stop at {end:g}, so none is ever cloned; lower the interval",
        )


def _lint_pod_template(spec: SweepSpec) -> Iterator[LintWarning]:
    pod, at = as_map(as_map(spec.pod_template).get("spec")), ("spec", "podTemplate", "spec")
    containers = as_maps(pod.get("containers"))
    for position, container in enumerate(containers):
        if container.get("name") != TRAINER and "image" in container:
            cure = "make it a sidecar, under initContainers with restartPolicy: Always"
            yield (
                (*at, "containers", position),
                f"if it outlives the trainer, it is stopped and the Job shows as failed; {cure}",
            )
    holders = containers + as_maps(pod.get("initContainers"))
    used = [claim.get("name") for c in holders for claim in as_maps(as_map(c.get("resources")).get("claims"))]
    for position, claim in enumerate(as_maps(pod.get("resourceClaims"))):
        if claim.get("name") not in used:
            cure = f"name it in resources.claims of the container {TRAINER}"
            yield (
                (*at, "resourceClaims", position),
                f"the pod holds this claim, but no container can see it; {cure}",
            )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return any(map(str.isdigit, text))
