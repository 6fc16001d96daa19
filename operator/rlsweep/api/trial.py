"""The Trial: one set of parameters with one seed, and the durable record of its training."""

from datetime import datetime
from functools import cached_property
from typing import Literal

from pydantic import Field

from rlsweep.api.base import Cause, JsonObject, Metadata, Model
from rlsweep.api.values import to_json

Phase = Literal["Pending", "Running", "Succeeded", "Pruned", "Failed"]


class Checkpoint(Model):
    path: str = Field(description="Relative to the trial's folder.")
    step: int = Field(description="The step that it holds.")


class Parent(Model):
    trial: str = Field(description="The Trial that it is a clone of.")
    checkpoint: Checkpoint = Field(description="The checkpoint of that Trial from which it goes on.")
    round: int = Field(description="The round after which it was cloned, from 1.")
    replaces: str = Field(description="The weak Trial whose place it takes.")


class TrialSpec(Model):
    index: int = Field(description="Its place in the sweep, from 0.")
    parameters: JsonObject = Field(description="The swept parameters, by name.")
    seed: int = Field(description="Given to the trial as RLSWEEP_SEED.")
    display_name: str | None = Field(None, description="The Sweep's trialName, filled in.")
    folder: str | None = Field(None, description="The URI of its files. Absent without storage.")
    confirmation: bool | None = Field(None, description="True if it trains again what the search found.")
    parent: Parent | None = Field(None, description="For PBT: where its weights come from.")

    @cached_property
    def group_key(self) -> str:
        """Equal for two trials exactly if their parameters are."""
        return to_json(self.parameters)

    @property
    def point(self) -> str:
        """The name that group_key was released under."""
        return self.group_key


class Score(Model):
    value: float | None = Field(None, description="Absent if the score is NaN or infinite.")
    step: int = Field(description="Where it was earned (scope Best), else the last step.")
    checkpoint: Checkpoint | None = Field(None, description="The latest checkpoint at or before step.")


class Tally(Model):
    """The running aggregates of one metric, from which its score follows."""

    step: int = Field(description="The last step that reported the metric.")
    count: int = Field(0, description="How many steps reported it.")
    total: float = Field(0, description="Their sum (scope Average).")
    recent: list[float] = Field([], description="The last window, with 0 for what was not finite.")
    spoiled: int = Field(0, description="For how many more reports the score stays NaN.")
    best: Score | None = Field(None, description="The best window so far (scope Best).")
    best_is_full: bool = Field(False, description="Whether that window had its whole length.")


class Progress(Model):
    step: int | None = Field(None, description="The last step reported.")
    tallies: dict[str, Tally] = Field({}, description="By objective and ranking.")
    checkpoint: Checkpoint | None = Field(None, description="The latest checkpoint.")
    step_metrics: list[str] = Field([], description="The metrics of the last step (reports: KeyValue).")


class Snapshot(Model):
    progress: Progress = Field(description="The progress as of the report.")
    metrics: dict[str, float] = Field(description="The metrics as of the report.")


class Rung(Model):
    level: int = Field(description="Which of pruning's comparisons this is, from 0.")
    step: int = Field(description="The step of the report that reached it.")
    value: float | None = Field(None, description="The score then. Absent if NaN or infinite.")
    place: int | None = Field(None, description="How many trials came before. Absent until it is judged.")
    snapshot: Snapshot | None = Field(None, description="What a verdict goes back to. Dropped once judged.")


class Pause(Model):
    round: int = Field(description="The round of PBT that it has finished, from 1.")
    value: float | None = Field(None, description="The mean of its last window. Absent if NaN or infinite.")
    checkpoint: Checkpoint = Field(description="What a clone would go on from.")
    over: bool = Field(False, description="Whether it may go on.")


class Verdict(Cause):
    phase: Literal["Succeeded", "Pruned", "Failed", "Pending"] = Field(
        description="The phase that the trial will end in; Pending if PBT only pauses it."
    )
    time: datetime | None = Field(None, description="When it was given.")


class Attempt(Model):
    number: int = Field(description="From 1.")
    template: str = Field(description="A hash of the Sweep's fields that shaped its pod.")
    goal: float | None = Field(None, description="The goal at which the bundled trainer will stop by itself.")
    creation_time: datetime = Field(description="When it was queued.")
    start_time: datetime | None = Field(None, description="When its program started.")
    exit_time: datetime | None = Field(
        None, description="When its program exited, while its log is being read."
    )
    pod: str | None = Field(None, description="Its pod.")
    cursor: str | None = Field(None, description="How far its log has been read.")
    waiting: Cause | None = Field(None, description="What keeps it from starting or from ending.")
    withdrawn: Cause | None = Field(None, description="Why it is being stopped, to go on later.")
    failure: Cause | None = Field(None, description="The failure that its program announced.")


class CurvePoint(Model):
    step: int = Field(description="The step.")
    value: float = Field(description="The objective's metric at that step.")


class Allowance(Model):
    retries: int = Field(0, description="The Sweep's retries.")
    trial_timeout_seconds: int | None = Field(None, description="The Sweep's trialTimeoutSeconds.")


class TrialStatus(Model):
    phase: Phase = Field("Pending", description="Pending, Running, Succeeded, Pruned or Failed.")
    reason: str | None = Field(None, description="Why it ended or waits, as one CamelCase word.")
    message: str | None = Field(None, description="The same, in a sentence.")
    value: float | None = Field(None, description="Its score by the objective.")
    step: int | None = Field(None, description="The last step that counts.")
    metrics: dict[str, float] = Field({}, description="The last finite value of each metric, up to 64.")
    checkpoint: str | None = Field(None, description="The URI of its latest checkpoint.")
    attempts: int = Field(0, description="How many times it was launched.")
    failures: int = Field(0, description="Attempts that failed by its own fault, and so used a retry.")
    failed_under: Allowance | None = Field(
        None, description="What the Sweep allowed when it failed. Allowing more runs it again."
    )
    device: str | None = Field(None, description="What it trains on, where that is known.")
    exit_code: int | None = Field(None, description="The exit code of the last attempt.")
    log_tail: list[str] = Field([], description="The last log lines of the last failed attempt.")
    warnings: list[Cause] = Field([], description="What is amiss without ending the trial.")
    start_time: datetime | None = Field(None, description="When it first ran.")
    completion_time: datetime | None = Field(None, description="When it ended.")
    running_seconds: float = Field(0, description="The running time of its ended attempts.")
    scores: dict[str, Score] = Field({}, description="By objective and ranking.")
    curve: list[CurvePoint] = Field([], description="The objective's metric, thinned to at most 64 points.")
    verdict: Verdict | None = Field(None, description="A decision to end it, which overrides the exit code.")
    attempt: Attempt | None = Field(None, description="The attempt that is queued or running.")
    progress: Progress = Field(default_factory=Progress, description="What scoring needs to go on.")
    resume: Progress | None = Field(None, description="The progress as of the latest checkpoint.")
    rungs: list[Rung] | None = Field(None, description="Its score at each of pruning's comparisons.")
    pause: Pause | None = Field(None, description="For PBT: where it last waited for the population.")
    setbacks: int = Field(0, description="Attempts in a row that ended with no new checkpoint.")
    not_before: datetime | None = Field(None, description="The earliest time for the next attempt.")

    def seconds_run(self, now: datetime) -> float:
        since = self.attempt.start_time if self.attempt else None
        return self.running_seconds + (max(0.0, (now - since).total_seconds()) if since else 0)

    @property
    def ended(self) -> bool:
        return self.phase not in ("Pending", "Running")

    @property
    def unjudged(self) -> list[Rung]:
        return [rung for rung in self.rungs or () if rung.place is None]

    @property
    def paused(self) -> bool:
        return self.pause is not None and not self.pause.over


class Trial(Model):
    """One training of a Sweep. The operator makes and updates it."""

    api_version: Literal["rlsweep.dev/v1alpha1"] = "rlsweep.dev/v1alpha1"
    kind: Literal["Trial"] = "Trial"
    metadata: Metadata
    spec: TrialSpec = Field(description="Its parameters and seed.")
    status: TrialStatus = Field(default_factory=TrialStatus, description="Its progress and outcome.")

    @property
    def name(self) -> str:
        return self.metadata.name

    def pause_step(self, interval: int) -> int:
        """Under PBT, it pauses at its first checkpoint at or after this step."""
        start = self.status.pause or self.spec.parent
        return ((start.checkpoint.step if start else 0) // interval + 1) * interval

    def uri(self, checkpoint: Checkpoint | None) -> str | None:
        return f"{self.spec.folder}/{checkpoint.path}" if checkpoint and self.spec.folder else None
