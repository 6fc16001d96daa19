"""The trial contract: the command, environment and resources of one attempt."""

import json
import math
from dataclasses import dataclass

from rlsweep.api.gpus import count_gpus
from rlsweep.api.placeholders import CHECKPOINT, Placeholders, placeholders_for
from rlsweep.api.pod_parts import as_map, trainer_in
from rlsweep.api.quantities import parse_quantity
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.runtime.arguments import agent_names, with_arguments
from rlsweep.runtime.setup import Program, Setup, Training
from rlsweep.runtime.standalone.protocol import CHECKPOINT_VARIABLE

# Enough that a pruned or preempted trial's checkpoint is still there when its status names it.
_FEWEST_COPIES = 5


class CannotLaunch(ValueError):
    """The trial's parameters give it a command or resources that cannot be used."""


@dataclass(frozen=True)
class Site:
    """What differs between a pod and a process."""

    # The trial's folder, as its program sees it.
    trial_dir: str
    python: str
    summary_file: str
    default_cpus: float
    code: str | None = None
    require_gpu: bool = False
    # Where the program finds the checkpoint in the Trial's spec.start, if not at its URI.
    start: str | None = None


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]
    setup: Setup
    limits: dict[str, str]
    requests: dict[str, str]
    # Those of `resources` and of the Sweep's podTemplate. On a cluster, the admin's may add more.
    gpus: float
    # For a command.
    program: Program | None = None

    @property
    def setup_json(self) -> str:
        return json.dumps(self.setup.to_dict(), ensure_ascii=False, separators=(",", ":"))


def in_bucket(folder: str | None) -> bool:
    return folder is not None and folder.startswith(("s3://", "gs://"))


def _starting_checkpoint(trial: Trial, folder: str, site: Site) -> str:
    """The trial's latest checkpoint, or else the one that it inherits. A parent's folder is beside it."""
    if trial.status.resume and trial.status.resume.checkpoint:
        return f"{folder}/{trial.status.resume.checkpoint.path}"
    if parent := trial.spec.parent:
        return f"{folder.rpartition('/')[0]}/{parent.trial}/{parent.checkpoint.path}"
    return (site.start or trial.spec.start.checkpoint.removeprefix("file://")) if trial.spec.start else ""


def launch_for(sweep: Sweep, trial: Trial, site: Site) -> Launch:
    spec, trainer = sweep.spec, sweep.spec.trainer
    uri = trial.spec.folder if in_bucket(trial.spec.folder) else None
    checkpoint = _starting_checkpoint(trial, uri or site.trial_dir, site)
    placeholders = placeholders_for(sweep, trial, site.trial_dir, checkpoint)

    resources: dict[str, dict[str, str]] = {"requests": {}, "limits": {}}
    amounts = {}
    for kind, given in (("requests", spec.resources.requests), ("limits", spec.resources.limits)):
        for name, quantity in given.items():
            # If the quantity is a parameter that this trial does not have, request nothing.
            if text := placeholders.fill(str(quantity)):
                resources[kind][name] = text
                try:
                    amounts[name] = parse_quantity(text)
                except ValueError as error:
                    raise CannotLaunch(f"resources.{kind}.{name}: {error}") from None

    setup = Setup(owner=sweep.original_uid, params=placeholders.params or {}, code=site.code)
    program = None
    if trainer.command:
        command = with_arguments(spec, trial.spec, placeholders)
        program = _program(spec, placeholders)
        if "WandB" in (trainer.reports, trainer.args):
            setup.wandb_names = agent_names(spec, trial.spec)
        if any("\0" in argument for argument in command):
            raise CannotLaunch("trainer.command: an argument holds a NUL character; remove it")
    else:
        command = [site.python, "-m", "rlsweep_trainer"]
        setup.code_uri = (
            trainer.code.uri if site.code and trainer.code and in_bucket(trainer.code.uri) else None
        )
        setup.training = Training(
            rllib=trainer.rllib,
            trainable=trainer.trainable,
            swept=[parameter.name for parameter in spec.parameters] if trainer.rllib else None,
            loggers=list(trainer.loggers),
            callbacks=trainer.callbacks,
            export=trainer.export,
            pip=trainer.pip or None,
            checkpoints=spec.checkpoints,
            scoring=spec.scoring_of(trial.spec),
            sweep_name=sweep.metadata.name,
            display_name=trial.spec.display_name,
            uri=uri,
            resources=amounts,
            pods_per_trial=spec.pods_per_trial,
            require_gpu=site.require_gpu or None,
            default_cpus=site.default_cpus,
            summary_file=site.summary_file,
            pause_step=trial.pause_step(spec.search.pbt.interval) if spec.search.pbt else None,
            cloned_checkpoint=trial.status.pause.checkpoint.path if trial.status.pause else None,
        )
    env = {
        "RLSWEEP_TRIAL_DIR": site.trial_dir,
        "RLSWEEP_TRIAL_NAME": trial.name,
        "RLSWEEP_SEED": str(trial.spec.seed),
        "PYTHONUNBUFFERED": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    if checkpoint:
        env[CHECKPOINT_VARIABLE] = checkpoint
    gpus = _gpus(spec, resources)
    return Launch(command, env, setup, resources["limits"], resources["requests"], gpus, program)


def divide(training: Training, slots: int) -> None:
    """Turn the resources of a pod that `slots` trials share into those of one trial."""
    resources = training.resources
    for name in resources.keys() & {"cpu", "memory"}:
        resources[name] /= slots
    if GPU in resources:
        # A shared GPU is a whole device with less memory. If the division is uneven, some slots see fewer.
        resources[GPU] = math.ceil(resources[GPU] / slots)
    training.default_cpus = max(1, training.default_cpus / slots)


def _program(spec: SweepSpec, placeholders: Placeholders) -> Program:
    """It is the same for all of a trial's attempts, so that a queue can run one Job again."""
    trainer = spec.trainer
    any_step = spec.search.pbt or any(each.scope == "Best" for each in spec.scoring.metric_specs.values())
    return Program(
        reports=trainer.reports,
        metrics=spec.scoring.metrics,
        lead=spec.scoring.lead,
        pip=trainer.pip or None,
        in_trial_dir=trainer.working_dir == "Trial" or None,
        resume_args=[[*map(placeholders.fill, a.split(CHECKPOINT))] for a in trainer.resume_args or ()]
        or None,
        checkpoint_files=spec.checkpoints.files,
        kept_copies=None if any_step else max(spec.checkpoints.keep, _FEWEST_COPIES),
    )


def _gpus(spec: SweepSpec, resources: dict[str, dict[str, str]]) -> float:
    top = as_map(trainer_in(spec.pod_template).get("resources"))
    return count_gpus(top | {kind: given | as_map(top.get(kind)) for kind, given in resources.items()})
