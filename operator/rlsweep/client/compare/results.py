"""The figures of a comparison: each entry's scores by task, and their aggregates."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlsweep.api.loading import BadInput
from rlsweep.api.scoring import OBJECTIVE, MetricSpec
from rlsweep.api.tasks import ScoreRange
from rlsweep.api.trial import Progress, Tally, Trial
from rlsweep.client.compare.entries import Entry
from rlsweep.client.compare.fairness import unfair
from rlsweep.client.compare.statistics import (
    RESAMPLES,
    Estimate,
    interquartile_mean,
    probability_of_improvement,
)
from rlsweep.metrics import scores
from rlsweep.metrics.trial_warnings import never_reported
from rlsweep.planning.seeds import statistics

_FEW_SEEDS = 5


@dataclass(frozen=True)
class TaskScores:
    name: str
    mean: Estimate
    # One for each seed, not scaled. A seed without a score has the worst that was seen on the task.
    scores: list[float]
    failed_seeds: int
    trials: list[str]


@dataclass(frozen=True)
class EntryResult:
    label: str
    sweep: str
    parameters: dict[str, Any]
    confirmed: bool
    tasks: list[TaskScores]
    iqm: Estimate


@dataclass(frozen=True)
class Improvement:
    """The probability that a run of `of` is better than a run of `over`."""

    of: str
    over: str
    probability: Estimate


@dataclass(frozen=True)
class Results:
    metric_spec: MetricSpec
    tasks: list[str]
    # By task, what scales its scores for the interquartile mean.
    ranges: dict[str, ScoreRange]
    entries: list[EntryResult]
    improvements: list[Improvement]
    # What makes the comparison unfair, and how to read it.
    warnings: list[str]
    notes: list[str]


def results_of(entries: Sequence[Entry], metric_spec: MetricSpec, across_sweeps: bool) -> Results:
    warnings: list[str] = []
    tasks = _common_tasks(entries, warnings)
    ranges, sign = _ranges(entries, tasks, metric_spec, warnings), metric_spec.sign
    raw = [
        {task: [_score(e, trial, metric_spec) for trial in e.by_task[task]] for task in tasks}
        for e in entries
    ]
    for entry, own in zip(entries, raw, strict=True):
        _require_scores(entry, own, metric_spec)
    worst = {task: _worst(entries, [own[task] for own in raw], task, metric_spec) for task in tasks}
    rows = []
    for entry, own in zip(entries, raw, strict=True):
        by_task = [_task_scores(task, entry.by_task[task], own[task], worst[task]) for task in tasks]
        scaled = [
            list(map(ranges[t.name].scaled, t.scores)) if t.name in ranges else t.scores for t in by_task
        ]
        confirmed = bool(entry.trials[0].spec.confirmation)
        rows.append(
            EntryResult(
                entry.label,
                entry.backend.name,
                entry.parameters,
                confirmed,
                by_task,
                interquartile_mean(scaled),
            )
        )
        if failed := sum(task.failed_seeds for task in by_task):
            warnings.append(
                f"{failed} of the trials of {entry.label} failed or were stopped; each counts as the worst "
                "final score on its task"
            )
    signed = [[[sign * score for score in task.scores] for task in row.tasks] for row in rows]
    improvements = [
        Improvement(rows[a].label, rows[b].label, probability_of_improvement(signed[a], signed[b]))
        for a, b in itertools.combinations(range(len(rows)), 2)
    ]
    warnings += unfair(entries, tasks, across_sweeps)
    return Results(
        metric_spec, tasks, ranges, rows, improvements, warnings, _notes(entries, rows, ranges, metric_spec)
    )


def needs_reports(entry: Entry, metric_spec: MetricSpec) -> bool:
    return metric_spec not in entry.sweep.spec.scoring.metric_specs.values()


def _common_tasks(entries: Sequence[Entry], warnings: list[str]) -> list[str]:
    every = list(dict.fromkeys(task for entry in entries for task in entry.by_task))
    common = [task for task in every if all(task in entry.by_task for entry in entries)]
    if not common:
        listed = "; ".join(f"{entry.label} has {', '.join(entry.by_task)}" for entry in entries)
        raise BadInput(
            f"there is no task in common ({listed}); tasks are matched by name, or else by RLlib's env"
        )
    if others := [task for task in every if task not in common]:
        warnings.append(f"not everything was trained on {', '.join(others)}, so that is left out")
    return common


def _ranges(
    entries: Sequence[Entry], tasks: list[str], metric_spec: MetricSpec, warnings: list[str]
) -> dict[str, ScoreRange]:
    """All entries must be scaled alike, so the first range that a task is given counts."""
    ranges: dict[str, ScoreRange] = {}
    for spec in (entry.sweep.spec for entry in entries):
        scaled = spec.objective and spec.objective.metric == metric_spec.metric
        for task in spec.tasks if scaled else ():
            if task.range and task.name in tasks and ranges.setdefault(task.name, task.range) != task.range:
                warnings.append(
                    f"the sweeps give {task.name} different ranges, so the first one scales them all"
                )
    if tasks[1:] and (unscaled := [task for task in tasks if task not in ranges]):
        warnings.append(
            f"there is no range for {', '.join(unscaled)}, so the IQM mixes raw scores, and the task with "
            "the largest counts most; give each task a range in the Sweep"
        )
    return ranges


def _score(entry: Entry, trial: Trial, metric_spec: MetricSpec) -> float | None:
    if trial.status.failed_or_stopped:
        return None
    for key, known in entry.sweep.spec.scoring.metric_specs.items():
        if known == metric_spec:
            return score.value if (score := trial.status.scores.get(key)) else None
    if trial.name in entry.incomplete:
        if (metric_spec.scope, metric_spec.window) == (
            "Last",
            1,
        ) and metric_spec.metric in trial.status.metrics:
            return trial.status.metrics[metric_spec.metric]
        raise BadInput(
            f"some reports of {trial.name} are gone, so it cannot be scored by {metric_spec.metric} with "
            f"scope {metric_spec.scope} and window {metric_spec.window}; compare by its objective, a ranking "
            "or a last value"
        )
    tally = Tally(step=0)
    for step, metrics in entry.reports.get(trial.name, ()):
        if metric_spec.metric in metrics:
            scores.count(tally, metric_spec, step, metrics[metric_spec.metric], None)
    return scores.score(tally, metric_spec, Progress()).value if tally.count else None


def _require_scores(entry: Entry, own: dict[str, list[float | None]], metric_spec: MetricSpec) -> None:
    if all(score is None for listed in own.values() for score in listed):
        reported = {name for trial in entry.trials for name in trial.status.metrics}
        raise BadInput(
            f"{entry.label}: {never_reported(metric_spec.metric, reported - {metric_spec.metric})}"
        )


def _worst(
    entries: Sequence[Entry], compared: list[list[float | None]], task: str, metric_spec: MetricSpec
) -> float:
    """Among the compared seeds and, by the objective, all the other trials of their sweeps."""
    seen = [score for listed in compared for score in listed if score is not None]
    for entry in entries:
        name = entry.by_task[task][0].spec.task
        if entry.sweep.spec.scoring.metric_specs.get(OBJECTIVE) == metric_spec:
            others = (t.status for t in entry.state.trials if t.spec.task == name)
            seen += [each.value for each in others if each.phase == "Succeeded" and each.value is not None]
    if not seen:
        raise BadInput(f"no trial on the task {task} has a score for {metric_spec.metric}")
    return min(seen, key=lambda score: metric_spec.sign * score)


def _task_scores(task: str, trials: list[Trial], given: list[float | None], worst: float) -> TaskScores:
    filled, failed = [worst if score is None else score for score in given], given.count(None)
    low, high = (None if failed else statistics.interval(filled)) or (None, None)
    return TaskScores(
        task, Estimate(statistics.mean(filled), low, high), filled, failed, [t.name for t in trials]
    )


def _notes(
    entries: Sequence[Entry], rows: list[EntryResult], ranges: dict[str, ScoreRange], metric_spec: MetricSpec
) -> list[str]:
    seeds = min(len(task.scores) for row in rows for task in row.tasks)
    notes = [
        "Each task shows the mean over seeds, with Student's 95% interval.",
        "IQM is the mean of the middle half of all "
        f"runs{', each scaled by its task range' if ranges else ''}. It and the probability of improvement "
        f"have 95% stratified bootstrap intervals, from {RESAMPLES:,} resamples.",
    ]
    if any(entry.sweep.spec.scoring.metric_specs.get(OBJECTIVE) != metric_spec for entry in entries):
        notes.append("The rows were chosen by each sweep's own objective, and then scored as the title says.")
    if seeds < _FEW_SEEDS:
        few = f"With only {seeds} seeds on a task, bootstrap intervals tend to be too narrow."
        notes.append(few if seeds > 1 else "One seed gives no interval; add repeats or confirm to the Sweep.")
    rivals = {
        e.backend.name: len({t.spec.group_key for t in e.state.trials if t.spec.confirmation})
        for e in entries
    }
    if chosen := [name for name, count in rivals.items() if count > 1]:
        notes.append(
            f"The confirmations of {', '.join(chosen)} are fresh seeds, but they also chose among the "
            "finalists. With confirm.top: 1, they choose nothing."
        )
    return notes
