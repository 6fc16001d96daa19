"""The Trial: one configuration with one seed, and the durable record of its training."""

from datetime import datetime
from functools import cached_property
from typing import Literal

from pydantic import ConfigDict, Field

from rlsweep.api import reasons
from rlsweep.api.base import Cause, JsonObject, Metadata, Model
from rlsweep.api.values import to_json

Phase = Literal["Pending", "Running", "Succeeded", "Pruned", "Failed"]


class Checkpoint(Model):
    path: str = Field(description="The checkpoint's path, relative to the trial's folder.")
    step: int = Field(description="The step at which it was saved.")


class Parent(Model):
    trial: str = Field(description="The Trial that this one was cloned from.")
    checkpoint: Checkpoint = Field(description="The parent's checkpoint, which this trial starts from.")
    round: int = Field(description="The round after which it was cloned, counting from 1.")
    replaces: str = Field(description="The weak Trial that it replaces.")


class Start(Model):
    checkpoint: str = Field(description="The URI of the checkpoint.")
    step: int | None = Field(None, description="The checkpoint's step, if the Sweep gives it.")


class TrialSpec(Model):
    index: int = Field(description="The trial's position in the sweep, counting from 0.")
    parameters: JsonObject = Field(description="The swept parameters, by name.")
    seed: int = Field(description="The seed, which the trial receives as RLSWEEP_SEED.")
    task: str | None = Field(None, description="The name of its task, if the Sweep has tasks.")
    display_name: str | None = Field(None, description="The Sweep's trialName, with placeholders filled.")
    folder: str | None = Field(None, description="The URI of the trial's files, if the sweep has storage.")
    confirmation: bool | None = Field(
        None, description="True if it retrains one of the search's best configurations on a fresh seed."
    )
    last_step: int | None = Field(
        None, description="The step at which a confirmation ends, if only the goal ends the search's trials."
    )
    parent: Parent | None = Field(None, description="For a PBT clone, where its weights come from.")
    start: Start | None = Field(
        None, description="The checkpoint from outside the sweep that it starts from."
    )

    @cached_property
    def group_key(self) -> str:
        """A key that two trials share exactly when they have the same parameters."""
        return to_json(self.parameters)

    @property
    def point(self) -> str:
        """An alias of group_key, kept because it was released under this name."""
        return self.group_key


class Score(Model):
    value: float | None = Field(None, description="The score. Absent if it is NaN or infinite.")
    step: int = Field(description="With scope Best, the step of the best score. Otherwise, the last step.")
    checkpoint: Checkpoint | None = Field(None, description="The latest checkpoint at or before step.")


class Tally(Model):
    """The running totals of one metric, from which its score is computed."""

    step: int = Field(description="The last step that reported the metric.")
    count: int = Field(0, description="How many steps reported it.")
    total: float = Field(0, description="The sum of the reported values, for scope Average.")
    recent: list[float] = Field([], description="The last window of values, with 0 for any NaN or infinity.")
    spoiled: int = Field(0, description="How many more reports it takes until the score is no longer NaN.")
    best: Score | None = Field(
        None,
        description="For scope Best, the score of the best window so far. For Last, the score once later "
        "steps have gone without the metric.",
    )
    best_is_full: bool = Field(False, description="Whether the best window was a full window.")


class Progress(Model):
    step: int | None = Field(None, description="The last step reported.")
    tallies: dict[str, Tally] = Field({}, description="Running totals for the objective and each ranking.")
    checkpoint: Checkpoint | None = Field(None, description="The latest checkpoint.")
    step_metrics: list[str] = Field([], description="The last step's metrics, if they come one at a time.")


class Snapshot(Model):
    progress: Progress = Field(description="The scoring state at that report.")
    metrics: dict[str, float] = Field(description="The metrics at that report.")


class Rung(Model):
    level: int = Field(description="Which of the pruner's comparisons this is, counting from 0.")
    step: int = Field(description="The step of the report that reached this rung.")
    value: float | None = Field(None, description="The score at this rung. Absent if NaN or infinite.")
    place: int | None = Field(
        None, description="How many trials reached this rung earlier. Absent until the pruner has decided."
    )
    snapshot: Snapshot | None = Field(
        None, description="The state to restore if the trial is pruned here. Removed once that is decided."
    )


class Pause(Model):
    round: int = Field(description="The PBT round that the trial has finished, counting from 1.")
    value: float | None = Field(None, description="The mean of its last window. Absent if NaN or infinite.")
    checkpoint: Checkpoint = Field(description="The checkpoint that a clone would start from.")
    over: bool = Field(False, description="Whether the pause is over, so that the trial may resume.")


class Verdict(Cause):
    phase: Literal["Succeeded", "Pruned", "Failed", "Pending"] = Field(
        description="The phase that the trial will end in, or Pending if PBT is only pausing it."
    )
    time: datetime | None = Field(None, description="When the decision was made.")


class Provenance(Model):
    """What a trial ran. A field is absent if it is not known."""

    model_config = ConfigDict(frozen=True)

    image_digest: str | None = Field(None, description="The digest of its container's image.")
    code_hash: str | None = Field(None, description="The hash of your files.")
    git_commit: str | None = Field(None, description="The git commit that those files came from.")
    git_dirty: bool | None = Field(None, description="Whether the files differed from that commit.")
    command_hash: str | None = Field(None, description="A hash of trainer.command, args and pip.")

    def updated(self, **fields: str | bool | None) -> "Provenance":
        return self.model_copy(update={name: value for name, value in fields.items() if value is not None})


class Attempt(Model):
    number: int = Field(description="The attempt's number, counting from 1.")
    template: str = Field(description="A hash of the Sweep fields that its pod was built from.")
    goal: float | None = Field(None, description="The goal at which the bundled trainer will stop by itself.")
    creation_time: datetime = Field(description="When it was queued.")
    start_time: datetime | None = Field(None, description="When its program started.")
    exit_time: datetime | None = Field(
        None, description="When its program exited. Set while the rest of its log is being read."
    )
    pod: str | None = Field(None, description="The name of its pod.")
    node: str | None = Field(None, description="The node that its pod was given.")
    nodes: list[str] | None = Field(None, description="With podsPerTrial, the node of each pod, by rank.")
    cursor: str | None = Field(None, description="How far its log has been read.")
    waiting: Cause | None = Field(None, description="Why it cannot start, or cannot finish.")
    withdrawn: Cause | None = Field(None, description="Why it is being stopped, to be resumed later.")
    failure: Cause | None = Field(None, description="The failure that its program reported.")
    provenance: Provenance | None = Field(None, description="What it is to run. Absent once it has started.")
    resume_step: int | None = Field(None, description="The step from which a command resumed.")
    overran: bool | None = Field(None, description="True once it has reported past the step of its verdict.")
    plain_metrics: list[str] | None = Field(
        None, description="With KeyValue, the metrics that it has printed without a word such as best."
    )
    step_offset: int | None = Field(
        None, description="What is added to a resumed command's steps. Absent until its first report."
    )
    gpus: float | None = Field(None, description="How many GPUs its pods hold, if any.")
    gpu_share: float | None = Field(None, description="With trialsPerPod, its present share of those GPUs.")
    gpu_offset: float | None = Field(
        None,
        description="The GPU-seconds that it has used beyond its present share, since that was different.",
    )


class PastAttempt(Model):
    number: int = Field(description="The attempt's number, counting from 1.")
    start_time: datetime | None = Field(None, description="When its program started, if it did.")
    end_time: datetime = Field(description="When it ended.")
    node: str | None = Field(None, description="The node that its pod was given.")
    reason: str | None = Field(None, description="Why it ended, as one CamelCase word.")
    message: str | None = Field(None, description="The explanation, shortened, unless the trial succeeded.")


class CurvePoint(Model):
    step: int = Field(description="The step.")
    value: float = Field(description="The objective's metric at that step.")


class Allowance(Model):
    retries: int = Field(0, description="The Sweep's retries.")
    trial_timeout_seconds: int | None = Field(None, description="The Sweep's trialTimeoutSeconds.")


class TrialStatus(Model):
    phase: Phase = Field("Pending", description="Pending, Running, Succeeded, Pruned or Failed.")
    reason: str | None = Field(None, description="Why it finished or is waiting, as one CamelCase word.")
    message: str | None = Field(None, description="The reason, explained in a sentence.")
    value: float | None = Field(None, description="The trial's score by the objective.")
    rounded_value: float | None = Field(None, description="value, rounded for display if it is long.")
    step: int | None = Field(None, description="The last step that counts toward its score.")
    metrics: dict[str, float] = Field({}, description="The last finite value of up to 64 metrics.")
    checkpoint: str | None = Field(None, description="The URI of its latest checkpoint.")
    attempts: int = Field(0, description="How many times it was launched.")
    failures: int = Field(
        0, description="How many attempts failed by the trial's own fault, using up a retry."
    )
    failed_under: Allowance | None = Field(
        None, description="The Sweep's limits when the trial failed. Raising them runs the trial again."
    )
    resume_steps: list[int] | None = Field(
        None,
        description="The step from which each of its latest attempts resumed, leaving out the first attempt.",
    )
    requested_retries: int | None = Field(
        None, description="Its number in the Sweep's retryTrials when that last made it run again."
    )
    spent_budget: float | None = Field(
        None, description="The maxGPUHours that cut it short. It resumes once the Sweep has more."
    )
    device: str | None = Field(None, description="The device that it trains on, if known.")
    provenance: Provenance | None = Field(None, description="The image and the code of its last attempt.")
    earlier_provenance: list[Provenance] | None = Field(
        None, description="Any other image or code that trained the checkpoint which it resumed from."
    )
    exit_code: int | None = Field(None, description="The exit code of the last attempt.")
    log_tail: list[str] = Field([], description="The last log lines of the last failed attempt.")
    warnings: list[Cause] = Field([], description="Problems that do not end the trial.")
    start_time: datetime | None = Field(None, description="When it first ran.")
    completion_time: datetime | None = Field(None, description="When it finished.")
    running_seconds: float = Field(0, description="The total running time of its finished attempts.")
    gpu_seconds: float | None = Field(
        None, description="The sum, over its finished attempts, of their time multiplied by their GPUs."
    )
    pod_seconds: float | None = Field(
        None,
        description="With trialsPerPod, its finished attempts' share of their pods' time. Each second is "
        "split among the trials that ran in it.",
    )
    alone: bool | None = Field(
        None, description="True if it gets a pod to itself, because a pod that it shared has failed."
    )
    shared_pods: dict[str, str] | None = Field(
        None, description="With trialsPerPod, the pod of each of its latest attempts, by their number."
    )
    scores: dict[str, Score] = Field({}, description="The trial's score by the objective and each ranking.")
    curve: list[CurvePoint] = Field(
        [], description="The objective's metric, downsampled to at most 64 points."
    )
    verdict: Verdict | None = Field(None, description="A decision to end it, which overrides the exit code.")
    attempt: Attempt | None = Field(None, description="The attempt that is queued or running.")
    past_attempts: list[PastAttempt] | None = Field(None, description="Its last 16 attempts that have ended.")
    progress: Progress = Field(default_factory=Progress, description="The current scoring state.")
    resume: Progress | None = Field(None, description="The scoring state at the latest checkpoint.")
    rungs: list[Rung] | None = Field(None, description="Its score at each of the pruner's comparisons.")
    dropped_rungs: list[Rung] | None = Field(
        None, description="The rungs of training that a restart has discarded. They keep only their places."
    )
    pause: Pause | None = Field(None, description="For PBT, where it last paused to wait for the others.")
    setbacks: int = Field(0, description="How many attempts in a row ended without a new checkpoint.")
    not_before: datetime | None = Field(None, description="The earliest time for the next attempt.")

    def seconds_run(self, now: datetime) -> float:
        since = self.attempt.start_time if self.attempt else None
        return self.running_seconds + (max(0.0, (now - since).total_seconds()) if since else 0)

    @property
    def ended(self) -> bool:
        return self.phase not in ("Pending", "Running")

    @property
    def stopped(self) -> bool:
        """Whether a user ended it."""
        return self.phase == "Pruned" and self.reason == reasons.STOPPED

    @property
    def failed_or_stopped(self) -> bool:
        return self.phase == "Failed" or self.stopped

    @property
    def unjudged(self) -> list[Rung]:
        return [rung for rung in self.rungs or () if rung.place is None]

    @property
    def paused(self) -> bool:
        return self.pause is not None and not self.pause.over


class Trial(Model):
    """One training run of a Sweep. The operator creates and updates it."""

    api_version: Literal["rlsweep.dev/v1alpha1"] = "rlsweep.dev/v1alpha1"
    kind: Literal["Trial"] = "Trial"
    metadata: Metadata
    spec: TrialSpec = Field(description="The trial's parameters and seed.")
    status: TrialStatus = Field(default_factory=TrialStatus, description="The trial's progress and outcome.")

    @property
    def name(self) -> str:
        return self.metadata.name

    def pause_step(self, interval: int) -> int:
        """Under PBT, the trial pauses at its first checkpoint at or after this step."""
        start = self.status.pause or self.spec.parent
        step = start.checkpoint.step if start else (self.spec.start and self.spec.start.step) or 0
        return (step // interval + 1) * interval

    def uri(self, checkpoint: Checkpoint | None) -> str | None:
        return f"{self.spec.folder}/{checkpoint.path}" if checkpoint and self.spec.folder else None
