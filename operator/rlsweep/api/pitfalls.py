"""Valid Sweeps whose best result would mislead. The command warns of these, and so does Degraded."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rlsweep.api import reasons
from rlsweep.api.kubectl_yaml import Location
from rlsweep.api.overlay import leaves, values_of
from rlsweep.api.pod_parts import as_maps, trainer_in
from rlsweep.api.scoring import AtMost
from rlsweep.api.sweep import SweepSpec

# Such as seed, env_seed, RLSWEEP_SEED and random-state.
_SEED_NAME = re.compile(r"(?:.*[-_.])?(?:seed|random[-_]state)", re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# It is good practice to evaluate every trial on the same episodes or data.
_EVALUATION = re.compile(
    r"(?<![a-z])(eval|evaluation|test|val|valid|validation|split)(?![a-z])", re.IGNORECASE
)
_PASSES_SEED = re.compile(r"seed[= ][\"']?\$\{trial\.seed\}")
# An option and its number or parameter, as in --seed=1, --seed 1, seed=1 and --seed=${params.n}.
_SEED_OPTION = re.compile(
    r"(?<![\w.-])(-[\w.-]{1,80}(?=[= ])|[\w.]{1,80}(?==))[= ][\"']?(\d+(?![\w$])|\$\{params\.[^{}]+\})"
)
_ENV_NAMES = ("env", "env_id", "env-id", "env_name", "env-name", "env.id", "env.name", "environment")


@dataclass(frozen=True)
class Pitfall:
    location: Location
    reason: str
    message: str


def pitfalls(spec: SweepSpec) -> Iterator[Pitfall]:
    if spec.over_seeds:
        for location, cure in _shared_seeds(spec):
            message = (
                f"every seed of a configuration gets this same value, so they may all train alike; {cure}"
            )
            yield Pitfall(location, reasons.SHARED_SEED, message)
        yield from _biased_scores(spec)
    for at, parameter in enumerate(spec.parameters if spec.objective else ()):
        if parameter.name.lower() in _ENV_NAMES and len(parameter.values or ()) > 1:
            message = (
                "the envs compete, so the best is simply the env with the best scores, and pruning stops the "
                "others; to tune one configuration for all of them, list them under tasks"
            )
            yield Pitfall(("spec", "parameters", at), reasons.ENVS_COMPETE, message)


def _shared_seeds(spec: SweepSpec) -> Iterator[tuple[Location, str]]:
    """Where a seed is fixed, and the cure."""
    command = " ".join(spec.trainer.command or ())
    configs = [leaves(spec.config, ("spec", "config"))]
    configs += [leaves(task.config, ("spec", "tasks", at, "config")) for at, task in enumerate(spec.tasks)]
    # A program that is passed each trial's seed may well keep another one in its config on purpose.
    for location, value in () if _PASSES_SEED.search(command) else itertools.chain(*configs):
        if _is_fixed_seed(location, value):
            yield location, "remove it, or write ${trial.seed}"
    for at, parameter in enumerate(spec.parameters):
        inside = leaves(parameter.values, ()) if parameter.values else [((0,), 0)]
        if any(_is_fixed_seed((parameter.name, *path[1:]), value) for path, value in inside):
            yield ("spec", "parameters", at), "remove it, since repeats and confirm vary the seed"
    for name, value in _SEED_OPTION.findall(command):
        key = value.removeprefix("${params.").removesuffix("}")
        # One that is itself named seed has been dealt with above, and a placeholder in config may vary.
        exempt = _is_training_seed([key]) or "${" in str(values_of([key], spec.config))
        if _is_training_seed([name]) and not exempt:
            yield ("spec", "trainer", "command"), f"give {name} the value ${{trial.seed}}, not {value}"
    for variable in as_maps(trainer_in(spec.pod_template).get("env")):
        if _is_fixed_seed([name := str(variable.get("name"))], variable.get("value")):
            yield ("spec", "podTemplate"), f"remove the variable {name}, since rlsweep sets each trial's seed"


def _is_fixed_seed(path: Sequence[str | int], value: Any) -> bool:
    fixed = type(value) in (int, float) or (isinstance(value, str) and value.strip().isdigit())
    return fixed and _is_training_seed(path)


def _is_training_seed(path: Sequence[str | int]) -> bool:
    names = [_CAMEL_HUMP.sub("_", str(part)) for part in path]
    return bool(_SEED_NAME.fullmatch(names[-1])) and not _EVALUATION.search(".".join(names))


def _biased_scores(spec: SweepSpec) -> Iterator[Pitfall]:
    if (objective := spec.objective) is None:
        return
    bias = "each seed stops at its first lucky report, so the mean over seeds looks better than it is"
    threshold = spec.stop.get(objective.metric)
    if threshold is not None and isinstance(threshold, AtMost) == (objective.mode == "Min"):
        time = "num_env_steps_sampled_lifetime" if spec.trainer.rllib else "YOUR_STEP_COUNT"
        cure = (
            "stop after a number of steps instead or, to find what gets there soonest, "
            f"use the objective {{metric: {time}, mode: Min}}"
        )
        yield Pitfall(("spec", "stop", objective.metric), reasons.BIASED_SCORES, f"{bias}; {cure}")
    if objective.goal is not None and spec.trials_stop_at_goal and not spec.confirm:
        cure = "add a stop after a number of steps, and every seed will train that long"
        yield Pitfall(("spec", "objective", "goal"), reasons.BIASED_SCORES, f"{bias}; {cure}")
