"""The Sweep and its spec, which the user writes."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rlsweep.api import limits
from rlsweep.api.base import Input, JsonObject, Metadata, Model, Rule, field_error, suggest
from rlsweep.api.combinations import COMBINATION_RULES, SEED_CONFLICT
from rlsweep.api.overlay import merged
from rlsweep.api.parameter_checks import check_parameters
from rlsweep.api.scoring import OBJECTIVE, MetricSpec, Objective, Pruning, Ranking, Scoring, Threshold
from rlsweep.api.search import EXHAUSTIVE, Algorithm, Confirm, ExpressionText, Parameter, Search, cel_names
from rlsweep.api.starts import STEP_MEANING, CheckpointUri, StartPoint, Step
from rlsweep.api.status import SweepStatus
from rlsweep.api.tasks import Task
from rlsweep.api.trainer import Checkpoints, Resources, Storage, Trainer
from rlsweep.api.trial import Trial, TrialSpec
from rlsweep.api.values import json_size

# Ten years; far larger values overflow date arithmetic.
Seconds = Annotated[int, Field(le=315_360_000)]

_ONLY_VALUES = "self.parameters.all(p, !has(p.float) && !has(p.int))"
_ONLY_ONE = "self.parameters.exists_one(q, q.name == p.name)"
_INDEX = "0|[1-9][0-9]{0,8}"
_EXHAUSTIVE = (
    f"(has(self.search.algorithm) ? self.search.algorithm in {cel_names(EXHAUSTIVE)} : {_ONLY_VALUES})"
)


class SweepSpec(Input):
    trainer: Trainer = Field(description="The program that each trial runs.")
    config: JsonObject = Field(
        {}, description="Fixed values, which may be any JSON. Each trial's parameters are merged into it."
    )
    parameters: list[Parameter] = Field(
        [],
        max_length=limits.PARAMETERS,
        description="The parameters to vary. In a grid, the last one changes fastest.",
    )
    constraints: list[ExpressionText] = Field(
        [],
        max_length=limits.CONSTRAINTS,
        description="Comparisons that every configuration meets, such as minibatch_size <= batch. Other "
        "configurations are skipped, and cost no trial.",
    )
    tasks: list[Task] = Field(
        [],
        max_length=limits.TASKS,
        description="Train each configuration on all of these, and score it by its mean over them.",
    )
    search: Search = Field(default_factory=Search, description="The sampler, which chooses configurations.")
    objective: Objective | None = Field(None, description="How trials are scored to find the best one.")
    rankings: list[Ranking] = Field(
        [],
        max_length=limits.RANKINGS,
        description="Further metric specs. The best trial by each is reported in status.rankings.",
    )
    stop: dict[str, Threshold] = Field(
        {},
        max_length=limits.STOP_CRITERIA,
        description="Maps a metric (or step) to a threshold. A number means at least this, and {atMost: N} "
        "means at most N. A trial succeeds at the first report that meets any of them.",
    )
    pruning: Pruning | None = Field(None, description="The pruner, which stops weak trials early.")
    repeats: int = Field(1, ge=1, le=limits.SEEDS, description="The seeds per configuration and task.")
    confirm: Confirm | None = Field(
        None,
        description="After the search, retrain the best configurations on fresh seeds, and choose the best "
        "by those trials.",
    )
    start_from: CheckpointUri | None = Field(
        None, description="The URI of a checkpoint that every trial starts from. It is only read."
    )
    start_step: Step | None = Field(None, description=STEP_MEANING)
    start_points: list[StartPoint] | None = Field(
        None,
        min_length=1,
        max_length=limits.START_POINTS,
        description="In place of startFrom, a checkpoint for each task or seed. The seeds of a task take its "
        "checkpoints in turn.",
    )
    max_trials: int | None = Field(
        None,
        ge=1,
        le=limits.TRIALS,
        description="The number of trials in the search, including repeats and tasks but not confirmation "
        "trials. For PBT, it is the size of the population. Required unless the sampler is Grid.",
    )
    parallelism: int = Field(1, ge=1, le=limits.PARALLELISM, description="How many trials run at once.")
    trials_per_pod: int | None = Field(
        None,
        ge=1,
        le=limits.TRIALS_PER_POD,
        description="Run trials in long-lived pods, this many at once in each. They share the pod's "
        "resources. By default, each attempt has a pod of its own.",
    )
    pods_per_trial: int | None = Field(
        None,
        ge=1,
        le=limits.PODS_PER_TRIAL,
        description="Run each trial on this many identical pods, each of which gets resources.",
    )
    retries: int = Field(
        0,
        ge=0,
        le=100,
        description="How many times a failed trial is retried. Preemption is free: only the trial's own "
        "failures use up a retry.",
    )
    max_failed_trials: int | None = Field(
        None,
        ge=0,
        description="The sweep fails once more than this many trials have failed. By default there is no "
        "limit, but it still fails if its first few configurations all fail or no trial succeeds.",
    )
    trial_timeout_seconds: Seconds | None = Field(
        None,
        ge=1,
        description="A trial fails once it has run this long, summed over all its attempts. Time in a queue "
        "is not counted.",
    )
    deadline_seconds: Seconds | None = Field(
        None, ge=1, description="Stop and fail the sweep this long after it started or was last resumed."
    )
    max_gpu_hours: float | None = Field(
        None,
        alias="maxGPUHours",
        gt=0,
        description="End the sweep once its trials have held GPUs this long. Raise it to go on.",
    )
    ttl_seconds_after_finished: Seconds | None = Field(
        None,
        ge=0,
        description="Delete the Sweep and its Trials this long after it finishes. Its files are kept, but "
        "its scores, parameters and logs are lost unless you have saved them with rlsweep export.",
    )
    suspend: bool = Field(
        False, description="Stop the running trials. They resume from their checkpoints when you unset this."
    )
    stop_trials: list[Annotated[int, Field(ge=0, le=limits.EXACT_INTEGER)]] | None = Field(
        None,
        max_length=limits.STEERED_TRIALS,
        description="The indexes of trials to end as Pruned. Taking one off the list does not restart it.",
    )
    retry_trials: dict[str, Annotated[int, Field(ge=0, le=limits.EXACT_INTEGER)]] | None = Field(
        None,
        max_length=limits.STEERED_TRIALS,
        description="Maps the index of a failed or stopped trial to how often you have asked for a retry. "
        "It runs once each time that number is raised, unless it is in stopTrials.",
    )
    checkpoints: Checkpoints = Field(
        default_factory=Checkpoints,
        description="When the bundled trainer saves checkpoints and how many it keeps, or a command's files.",
    )
    storage: Storage | None = Field(
        None, description="Where trials keep their files. The default comes from the chart."
    )
    resources: Resources = Field(default_factory=Resources, description="The trainer container's resources.")
    pod_template: JsonObject | None = Field(
        None,
        description="metadata and spec to merge into the generated pod. Its container is named trainer.",
    )
    trial_name: str | None = Field(
        None, max_length=256, description="A display name for each trial, such as ppo-${params.lr}."
    )

    rules = (
        Rule(
            "retryTrials",
            'each key of retryTrials must be the index of a trial; write it as "3": 1',
            f"!has(self.retryTrials) || self.retryTrials.all(k, k.matches('^({_INDEX})$'))",
            lambda s: all(re.fullmatch(_INDEX, key) for key in s.retry_trials or ()),
        ),
        Rule(
            "maxTrials",
            "maxTrials is needed unless the sampler is Grid; set it to the number of trials to run",
            f"has(self.maxTrials) || {_EXHAUSTIVE}",
            lambda s: s.max_trials is not None or s.algorithm in EXHAUSTIVE,
        ),
        Rule(
            "parameters",
            "a Grid cannot walk a float range that has no step; add a step, or use the Random sampler",
            f"!{_EXHAUSTIVE} || self.parameters.all(p, !has(p.float) || has(p.float.step))",
            lambda s: (
                s.algorithm not in EXHAUSTIVE
                or all(p.float_range is None or p.float_range.step for p in s.parameters)
            ),
        ),
        Rule(
            "parameters",
            "two parameters have the same name; merge them, or give each a when that excludes the other",
            f"self.parameters.all(p, has(p.when) || {_ONLY_ONE})",
            lambda s: all(p.when or [q.name for q in s.parameters].count(p.name) == 1 for p in s.parameters),
        ),
        Rule(
            "parameters",
            "when.parameter must name a parameter that is listed earlier",
            f"self.parameters.all(p, !has(p.when) || !{_ONLY_ONE} || self.parameters.filter("
            "q, q.name == p.name || q.name == p.when.parameter)[0].name != p.name)",
            lambda s: all(
                p.when is None or p.when.parameter in [q.name for q in s.parameters[:at]]
                for at, p in enumerate(s.parameters)
            ),
        ),
        Rule(
            "rankings",
            "two rankings have the same name; rename one",
            "self.rankings.all(r, self.rankings.exists_one(q, q.name == r.name))",
            lambda s: len({r.name for r in s.rankings}) == len(s.rankings),
        ),
        Rule(
            "tasks",
            "two tasks have the same name; rename one",
            "self.tasks.all(t, self.tasks.exists_one(u, u.name == t.name))",
            lambda s: len({t.name for t in s.tasks}) == len(s.tasks),
        ),
        Rule(
            "storage",
            "storage.uri works only with rllib and trainable; with a command, use storage.claimName",
            "!(has(self.trainer.command) && has(self.storage) && has(self.storage.uri))",
            lambda s: not (s.trainer.command and s.storage and s.storage.uri),
        ),
        Rule(
            "checkpoints",
            "checkpoints.files works only with a command, as the bundled trainer saves its own; remove it",
            "has(self.trainer.command) || !has(self.checkpoints.files)",
            lambda s: s.trainer.command or s.checkpoints.files is None,
        ),
        Rule(
            "podsPerTrial",
            "a trial cannot both share a pod and span several; remove trialsPerPod or podsPerTrial",
            "!(has(self.trialsPerPod) && has(self.podsPerTrial))",
            lambda s: not (s.trials_per_pod and s.pods_per_trial),
        ),
        Rule(
            "startPoints",
            "startPoints takes the place of startFrom; remove one of them",
            "!(has(self.startFrom) && has(self.startPoints))",
            lambda s: not (s.start_from and s.start_points),
        ),
        Rule(
            "startStep",
            "startStep is the step of the checkpoint in startFrom; add startFrom, or remove it",
            "has(self.startFrom) || !has(self.startStep)",
            lambda s: s.start_from or s.start_step is None,
        ),
        *COMBINATION_RULES,
    )

    @model_validator(mode="after")
    def _checks_beyond_cel(self) -> Self:
        if json_size(self.to_dict()) > limits.SPEC_BYTES:
            raise field_error("", f"is over {limits.SPEC_BYTES // 1024} KiB; move data into trainer.code")
        largest = sum(max(map(json_size, p.values)) for p in self.parameters if p.values)
        configs = [self.config_of(task) for task in self.task_names]
        if max(map(json_size, configs)) + largest > limits.PARAMS_BYTES:
            message = f"is over {limits.PARAMS_BYTES // 1024} KiB with one trial's parameters"
            raise field_error("config", f"{message}; move data into trainer.code")
        check_parameters(self.parameters, self.constraints, configs)
        own_configs = {"config": self.config} | {
            f"tasks[{n}].config": t.config for n, t in enumerate(self.tasks)
        }
        for field, config in own_configs.items():
            if self.trainer.rllib and self.over_seeds and type(config.get("seed")) is int:
                raise field_error(f"{field}.seed", SEED_CONFLICT)
        code = self.trainer.code
        if self.trainer.command and code and code.uri and not code.uri.startswith("pvc://"):
            raise field_error("trainer.code.uri", "a command cannot read a bucket; use pvc://CLAIM/PATH")
        for kind, given in (("limits", self.resources.limits), ("requests", self.resources.requests)):
            for name, quantity in given.items():
                if self.trials_per_pod and "${" in str(quantity):
                    message = (
                        "trials that share a pod share its resources; give a number, or remove trialsPerPod"
                    )
                    raise field_error(f"resources.{kind}.{name}", message)
        if unknown := set(self.pod_template or {}) - {"metadata", "spec"}:
            message = "podTemplate may contain only metadata and spec; move this under podTemplate.spec"
            raise field_error(f"podTemplate.{min(unknown)}", message)
        return self

    @model_validator(mode="after")
    def _check_starts(self) -> Self:
        field = "startFrom" if self.start_from else "startPoints"
        if self.trainer.command and any(p.checkpoint.startswith(("s3:", "gs:")) for p in self.starts):
            raise field_error(
                field, "a command cannot read a bucket; copy the checkpoint to a claim or a disk"
            )
        for at, point in enumerate(self.start_points or ()):
            if point.task not in self.task_names:
                names = [task.name for task in self.tasks]
                cure = suggest(point.task or "", names) if names else "remove it"
                raise field_error(f"{field}[{at}].task", f"must be one of the Sweep's tasks; {cure}")
        for task in self.task_names if self.start_points else ():
            if not self.starts_of(task):
                raise field_error(field, f"has no checkpoint for the task {task}; add one")
        return self

    @property
    def starts(self) -> list[StartPoint]:
        """The checkpoints that its trials start from, whichever field gives them."""
        if self.start_from:
            return [StartPoint(checkpoint=self.start_from, step=self.start_step)]
        return self.start_points or []

    def starts_of(self, task: str | None) -> list[StartPoint]:
        return [point for point in self.starts if point.task in (None, task)]

    @property
    def algorithm(self) -> Algorithm:
        ranges = any(p.float_range or p.int_range for p in self.parameters)
        return self.search.algorithm or ("Random" if ranges else "Grid")

    @property
    def task_names(self) -> list[str | None]:
        """What Trials have as spec.task. Without tasks, that is None."""
        return [task.name for task in self.tasks] or [None]

    @property
    def group_size(self) -> int:
        """How many trials the search runs for each configuration."""
        return self.repeats * (len(self.tasks) or 1)

    @property
    def scores_groups(self) -> bool:
        """Whether the search scores a configuration by a mean, and not by a single trial."""
        return self.repeats > 1 or bool(self.tasks)

    def config_of(self, task: str | None) -> dict[str, Any]:
        return next((merged(self.config, t.config) for t in self.tasks if t.name == task), self.config)

    def typed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The parameters with a float for each float range, since Kubernetes stores 1.0 as 1."""
        floats = {p.name for p in self.parameters if p.float_range and p.applies_to(parameters)}
        return {
            name: float(value) if name in floats and type(value) is int else value
            for name, value in parameters.items()
        }

    @property
    def over_seeds(self) -> bool:
        return self.repeats > 1 or self.confirm is not None

    @cached_property
    def scoring(self) -> Scoring:
        named: dict[str, MetricSpec] = {OBJECTIVE: self.objective} if self.objective else {}
        named |= {ranking.name: ranking for ranking in self.rankings}
        specs = {
            name: MetricSpec(metric=each.metric, mode=each.mode, scope=each.scope, window=each.window)
            for name, each in named.items()
        }
        goal = self.objective.goal if self.objective else None
        time = self.pruning.time if self.pruning else None
        stop, keeps = dict(sorted(self.stop.items())), self.trainer.bundled or None
        return Scoring(metric_specs=specs, stop=stop, goal=goal, time=time, keeps_checkpoints=keeps)

    def merit(self, trial: Trial) -> float:
        """Its score, scaled by its task's range and signed so that higher is better. Without one, 0."""
        if self.objective is None or (value := trial.status.value) is None:
            return 0
        bounds = next((task.range for task in self.tasks if task.name == trial.spec.task), None)
        return self.objective.sign * (bounds.scaled(value) if bounds else value)

    @property
    def trials_stop_at_goal(self) -> bool:
        """A mean of seeds that each stopped at a lucky report is too high, so repeats run on if they can."""
        return not self.tasks and (self.repeats == 1 or not self.stop)

    def scoring_of(self, trial: TrialSpec) -> Scoring:
        """`scoring`, with only what may end that trial."""
        if self.scoring.goal is None or (self.trials_stop_at_goal and not trial.confirmation):
            changes: dict[str, Any] = {}
        else:
            changes = {"goal": None}
        if trial.last_step is not None:
            changes["stop"] = self.scoring.stop | {"step": trial.last_step}
        return self.scoring.model_copy(update=changes) if changes else self.scoring


class Sweep(Model):
    """A hyperparameter sweep. It runs a Trial for each configuration and seed, and reports the best."""

    api_version: Literal["rlsweep.dev/v1alpha1"] = "rlsweep.dev/v1alpha1"
    kind: Literal["Sweep"] = "Sweep"
    metadata: Metadata
    spec: SweepSpec = Field(description="What to train, which parameters to try and how to score the trials.")
    status: SweepStatus = Field(default_factory=SweepStatus, description="Progress and the best trial.")

    @property
    def original_uid(self) -> str:
        """What its names and its files go by. Unlike its uid, this outlives a restore from a backup."""
        return self.status.original_uid or self.metadata.uid

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        name, part = self.metadata.name, "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
        if len(name) > limits.NAME_LENGTH or not re.fullmatch(rf"{part}(\.{part})*", name):
            raise field_error(
                "metadata.name",
                f"must be at most {limits.NAME_LENGTH} lower-case letters, digits, '-' and '.', "
                "with a letter or digit at each end",
            )
        return self
