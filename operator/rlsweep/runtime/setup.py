"""The settings that an attempt receives before its program starts, as JSON in RLSWEEP_SETUP.

Images may be older or newer than the operator, so a reader ignores fields that it does not know.
"""

from typing import Any, Literal

from rlsweep.api.base import Model
from rlsweep.api.scoring import Scoring
from rlsweep.api.trainer import Checkpoints, RLlib

SETUP_VARIABLE = "RLSWEEP_SETUP"
# Starts the line of the trainer's log that names its GPUs. `rlsweep doctor` reads it.
GPU_LINE = "rlsweep: using "


class Training(Model):
    """The bundled trainer's settings."""

    rllib: RLlib | None = None
    trainable: str | None = None
    # The names of the parameters whose values differ between trials.
    swept: list[str] | None = None
    loggers: list[str] = []
    callbacks: list[str] = []
    export: list[str] = []
    pip: list[str] | None = None
    checkpoints: Checkpoints = Checkpoints()
    scoring: Scoring = Scoring()
    sweep_name: str = ""
    display_name: str | None = None
    # The trial's folder in a bucket. RLSWEEP_TRIAL_DIR is then only scratch space.
    uri: str | None = None
    # The trial's limits, or else its requests, such as {"cpu": 2.0, "nvidia.com/gpu": 1.0}.
    resources: dict[str, float] = {}
    # The Sweep's podsPerTrial. `resources` are one pod's, and NNODES says how many pods the attempt has.
    pods_per_trial: int | None = None
    # The pod has a resource claim, so only the trial can see how many GPUs it was given.
    gpus_by_claim: bool | None = None
    # Fail, instead of training on the CPU, if a granted GPU cannot be used.
    require_gpu: bool | None = None
    # How many CPUs to use when `resources` names none.
    default_cpus: float = 1
    summary_file: str | None = None
    # For PBT: the step at which to save and exit until resumed, and the checkpoint to keep for clones.
    pause_step: int | None = None
    cloned_checkpoint: str | None = None


class Program(Model):
    """The settings of a command's launcher and hooks, as JSON in RLSWEEP_PROGRAM. See `standalone`."""

    reports: str
    # The metrics that the Sweep names, and the one that sets the trial's step.
    metrics: list[str]
    lead: str | None = None
    pip: list[str] | None = None
    in_trial_dir: bool | None = None
    # Each is cut at the places where the checkpoint goes.
    resume_args: list[list[str]] | None = None
    checkpoint_files: str | None = None
    # How many copies to keep of a checkpoint file that the program overwrites. None for all.
    kept_copies: int | None = None
    # A kubelet signals only a container's first process, but `rlsweep run` signals the whole group.
    forward_signals: bool = True

    @property
    def needs_launcher(self) -> bool:
        return bool(self.pip or self.in_trial_dir or self.resume_args or self.checkpoint_files)


class Setup(Model):
    version: Literal[1] = 1
    # Differs between two Sweeps of the same name.
    owner: str
    params: dict[str, Any]
    # A folder of the user's files, to unpack into the working directory.
    code: str | None = None
    # The same, but in a bucket.
    code_uri: str | None = None
    # In a shared pod, where to copy the code for trainer.pip, since an editable package outlives an attempt.
    pip_code: str | None = None
    # A folder to copy `standalone` into.
    launcher_dir: str | None = None
    # The pod is shared, so its init container makes no trial's folder. Its supervisor makes each.
    shared: bool | None = None
    # The names under which a W&B agent would pass the values in `params`.
    wandb_names: list[str] | None = None
    training: Training | None = None
