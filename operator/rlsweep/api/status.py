"""A Sweep's status: its counts, conditions and best results."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rlsweep.api.base import Condition, JsonObject, Model
from rlsweep.api.trial import Provenance


class TrialCounts(Model):
    total: int = Field(0, description="The number of trials created so far.")
    pending: int = Field(0, description="Trials that are waiting to start or resume.")
    running: int = Field(0, description="Trials that are training.")
    succeeded: int = Field(0, description="Trials that finished successfully.")
    pruned: int = Field(0, description="Trials that were stopped early.")
    failed: int = Field(0, description="Trials that failed and have no retries left.")


class Interval(Model):
    low: float = Field(description="The lower end of the interval.")
    high: float = Field(description="The upper end of the interval.")


class ScheduleEntry(Model):
    step: int = Field(description="The step after which these parameters took effect.")
    trial: str = Field(description="The Trial that trained with these parameters.")
    parameters: JsonObject = Field(description="The values of that trial's swept parameters.")


class TaskResult(Model):
    name: str = Field(description="The task's name.")
    value: float = Field(description="The mean score over the task's seeds, not scaled.")
    trial: str = Field(description="The task's best Trial.")
    checkpoint: str | None = Field(None, description="The URI of that trial's checkpoint.")
    pruned: bool | None = Field(None, description="True if the trial was pruned, so value is an early score.")


class Best(Model):
    trial: str = Field(description="The Trial's name.")
    parameters: JsonObject = Field(description="The values of that trial's swept parameters.")
    value: float = Field(description="The trial's score or, with several seeds or tasks, its group's mean.")
    trial_value: float | None = Field(None, description="The trial's own score, if value is a group's mean.")
    step: int | None = Field(
        None, description="With scope Best, the step of the best score. Otherwise, the last step."
    )
    checkpoint: str | None = Field(None, description="The URI of the latest checkpoint at or before step.")
    checkpoint_step: int | None = Field(None, description="The step of that checkpoint.")
    seeds: int | None = Field(None, description="The number of seeds, on each task, that value averages.")
    failed_seeds: int | None = Field(
        None,
        description="How many of the group's trials gave no score. Each counts as the worst final score.",
    )
    stopped_seeds: int | None = Field(None, description="How many of failedSeeds were stopped by a user.")
    cut_short: bool | None = Field(
        None,
        description="True if maxGPUHours left no finished result, so that this is one trial's score so far.",
    )
    confirmed: bool | None = Field(None, description="True if value comes from the fresh seeds of confirm.")
    interval: Interval | None = Field(
        None, description="The 95% confidence interval of value. Absent with one seed, or if a seed failed."
    )
    tasks: list[TaskResult] | None = Field(None, description="The group's result on each task.")
    tied_with: list[str] | None = Field(
        None, description="The best trial of each other configuration that is not significantly worse."
    )
    schedule: list[ScheduleEntry] | None = Field(
        None,
        description="For PBT, the configurations that trained these weights (the last 64), oldest first.",
    )
    provenance: Provenance | None = Field(None, description="The image and the code that the trial ran.")
    mixed_code: bool | None = Field(
        None, description="True if the sweep's scores come from more than one version of the code."
    )

    @property
    def failures(self) -> str | None:
        """Such as "4 failed seeds of 5". Whatever shows `value` shows this too."""
        count, trials = self.failed_seeds, (self.seeds or 1) * len(self.tasks or [None])
        how = (
            "stopped"
            if self.stopped_seeds == count
            else "failed or stopped"
            if self.stopped_seeds
            else "failed"
        )
        return f"{count} {how} seed{'s' * (count != 1)} of {trials}" if count else None


class RankingResult(Best):
    name: str = Field(description="The ranking's name.")


class DeletedTrials(Model):
    count: int = Field(description="How many Trials are gone.")
    searched: int = Field(0, description="How many of them count toward maxTrials.")
    indexes: list[int] = Field([], description="The indexes of the first few.")
    configurations: list[str] = Field(
        [], description="Short hashes of the configurations not to train again."
    )
    results: list[RankingResult] = Field(
        [], description="Their best by the objective and by each ranking, which later trials have to beat."
    )


class SweepStatus(Model):
    observed_generation: int | None = Field(None, description="The generation that this status describes.")
    observed_uid: str | None = Field(
        None, alias="observedUID", description="The uid of the Sweep that this status was written for."
    )
    original_uid: str | None = Field(
        None, alias="originalUID", description="The Sweep's first uid, if it was restored from a backup."
    )
    phase: Literal["Pending", "Running", "Suspended", "Succeeded", "Failed"] = Field(
        "Pending", description="A summary for display. Programs should read the conditions instead."
    )
    conditions: list[Condition] = Field(
        [],
        description="Complete, Failed, Suspended, Stalled and Degraded, each with its cause.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    trials: TrialCounts = Field(default_factory=TrialCounts, description="Trial counts by phase.")
    done: str | None = Field(None, description="Finished trials out of those planned, for display.")
    planned_trials: int | None = Field(
        None, description="How many trials the sweep is expected to run in all."
    )
    searched_trials: int | None = Field(
        None, description="How many trials count toward maxTrials, if not all of them do."
    )
    deleted_trials: DeletedTrials | None = Field(
        None, description="The Trials that somebody has deleted. They are not trained again."
    )
    work_hash: str | None = Field(
        None, description="A hash of the fields that asked for the training with which the sweep finished."
    )
    gpu_hours: float | None = Field(
        None, description="The GPU-hours that its trials have used. Absent with no GPUs and no maxGPUHours."
    )
    deleted_gpu_hours: float | None = Field(
        None, alias="deletedGPUHours", description="The part of gpuHours that deleted Trials used."
    )
    best: Best | None = Field(
        None, description="The best trial so far. Once the sweep has finished, the best that succeeded."
    )
    rounded_best: float | None = Field(None, description="best.value, rounded for display if it is long.")
    rankings: list[RankingResult] = Field([], description="The best trial by each ranking.")
    folder: str | None = Field(None, description="The URI of the sweep's files, if it has storage.")
    reader_image: str | None = Field(
        None, description="A small image with Python, in which `rlsweep pull` reads the folder of a claim."
    )
    next_index: int = Field(0, description="The index of the next trial. No index is used twice.")
    start_time: datetime | None = Field(None, description="When the sweep started or was last resumed.")
    completion_time: datetime | None = Field(None, description="When the sweep finished.")

    def condition(self, kind: str) -> Condition | None:
        """The condition of that type, if its status is True."""
        return next((c for c in self.conditions if c.type == kind and c.status == "True"), None)

    @property
    def results(self) -> list[Best]:
        return [*([self.best] if self.best else []), *self.rankings]

    @property
    def ending(self) -> Condition | None:
        return self.condition("Complete") or self.condition("Failed")
