"""Every report of a sweep's trials: from the bundled trainer's journals, or else from the logs."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial, TrialStatus
from rlsweep.client import rescoring
from rlsweep.client.artifacts.pull import sweep_folder
from rlsweep.client.backends.base import Backend, FilesNotHere, Log
from rlsweep.client.best import has_gaps
from rlsweep.client.logs import logs_by_trial
from rlsweep.metrics.reader import Listener
from rlsweep.metrics.trial_warnings import never_reported
from rlsweep.runtime.trial_files import JOURNAL

# A step and its metrics, oldest first.
Reports = list[tuple[int, dict[str, float]]]
Say = Callable[[str], None]


def columns_of(spec: SweepSpec) -> list[str]:
    return ["trial", "index", *["task"] * bool(spec.tasks), "seed", "step", "metric", "value"]


def history_rows(
    backend: Backend, spec: SweepSpec, trials: list[Trial], metrics: Sequence[str], say: Say
) -> Iterator[dict[str, Any]]:
    """A row for each trial, step and metric. Without `metrics`, all that were reported."""
    seen: set[str] = set()
    for trial, reports, _ in reports_of(backend, spec, trials, metrics, say):
        which = {"trial": trial.name, "index": trial.spec.index}
        which |= ({"task": trial.spec.task} if spec.tasks else {}) | {"seed": trial.spec.seed}
        for step, values in reports:
            seen.update(values)
            for name in filter(values.__contains__, metrics or values):
                yield which | {"step": step, "metric": name, "value": values[name]}
    if seen and (missing := [name for name in metrics if name not in seen]):
        if any(missing[0] in trial.status.metrics for trial in trials):
            cure = "rlsweep trials -o json still has each trial's last value"
            raise BadInput(f"the reports of {missing[0]} are gone; {cure}")
        raise BadInput(never_reported(missing[0], seen))


def reports_of(
    backend: Backend,
    spec: SweepSpec,
    trials: list[Trial],
    wanted: Sequence[str],
    say: Say,
    logs_first: bool = False,
) -> Iterator[tuple[Trial, Reports, bool]]:
    """Each trial's reports, and whether those are all. Training that was lost and done again appears once.

    Reading a claim takes a pod. With `logs_first`, that is done only for ended trials whose logs are gone.
    """
    begun = [trial for trial in trials if trial.status.step is not None]
    incomplete = []
    for trial, reports, whole in (_read_logs_first if logs_first else _read)(backend, spec, begun, wanted):
        if not whole:
            incomplete.append(trial.name)
        if spec.objective and not whole:
            reports = _with_curve(reports, trial, spec.objective.metric)
        yield trial, reports, whole
    if incomplete:
        say(
            f"the reports of {len(incomplete)} of {len(begun)} trials, such as {incomplete[0]}, are partly "
            "or wholly gone; there, the objective's downsampled curve stands in for them"
        )


def _with_curve(reports: Reports, trial: Trial, metric: str) -> Reports:
    """The Trial's own curve stands in before and after the reports that are left."""
    steps = [step for step, metrics in reports if metric in metrics]
    outside = (point for point in trial.status.curve if not (steps and steps[0] <= point.step <= steps[-1]))
    return sorted(
        [*reports, *((point.step, {metric: point.value}) for point in outside)], key=lambda each: each[0]
    )


def _read(
    backend: Backend, spec: SweepSpec, trials: list[Trial], wanted: Sequence[str]
) -> Iterator[tuple[Trial, Reports, bool]]:
    if spec.trainer.bundled and trials and trials[0].spec.folder:
        try:
            yield from _from_journals(backend, trials, wanted)
            return
        except FilesNotHere:
            pass
    yield from _read_logs(backend, spec, trials)


def _read_logs_first(
    backend: Backend, spec: SweepSpec, trials: list[Trial], wanted: Sequence[str]
) -> Iterator[tuple[Trial, Reports, bool]]:
    rest = []
    for trial, reports, whole in _read_logs(backend, spec, trials):
        if not whole and trial.status.ended and spec.trainer.bundled and trial.spec.folder:
            rest.append(trial)
        else:
            yield trial, reports, whole
    if rest:
        yield from _read(backend, spec, rest, wanted)


def _read_logs(
    backend: Backend, spec: SweepSpec, trials: list[Trial]
) -> Iterator[tuple[Trial, Reports, bool]]:
    logs = logs_by_trial(backend)
    with ThreadPoolExecutor(rescoring.READERS) as pool:
        # A few at a time, because all the reports of a large sweep would not fit in memory.
        for at in range(0, len(trials), rescoring.READERS):
            batch = trials[at : at + rescoring.READERS]
            yield from pool.map(lambda trial: _from_logs(spec, trial, logs.get(trial.name, [])), batch)


def _from_journals(
    backend: Backend, trials: list[Trial], wanted: Sequence[str]
) -> Iterator[tuple[Trial, Reports, bool]]:
    every_metric = not all(any(name in trial.status.metrics for trial in trials) for name in wanted)
    folders = [trial.name for trial in trials] if len(trials) <= 100 else ["*"]
    patterns = [
        f"{folder}/{name}" for folder in folders for name in (JOURNAL, *[rescoring.RESULTS] * every_metric)
    ]
    with backend.files(sweep_folder(trials[0]), patterns) as root:
        for trial in trials:
            found = rescoring.journal_reports(root / trial.name, trial, every_metric)
            reports = [(report.step or 0, report.metrics) for report in found if report.metrics]
            whole = bool(reports) and reports[-1][0] == trial.status.step
            yield trial, reports, whole or not trial.status.ended


def _from_logs(spec: SweepSpec, trial: Trial, logs: list[Log]) -> tuple[Trial, Reports, bool]:
    # Each with the trial's step at the time, since a logger's other metrics have steps of their own.
    heard: list[tuple[int, int, dict[str, float]]] = []

    def listen(status: TrialStatus) -> Listener:
        attempt, resumed_at = status.attempt, None if spec.trainer.bundled else status.step
        heard[:] = [each for each in heard if resumed_at is not None and each[0] <= resumed_at]

        def take(step: int, metrics: dict[str, float]) -> None:
            nonlocal resumed_at
            if resumed_at is not None and attempt and attempt.resume_step is None:
                # The program has started over.
                heard[:], resumed_at = [], None
            if spec.trainer.captures_logger:
                # Each value counts, even if its step has had another, unless it came before the checkpoint.
                if not (spec.scoring.lead in metrics and resumed_at is not None and step <= resumed_at):
                    heard.append((status.step or 0, step, metrics))
            elif heard and heard[-1][1] == step:
                heard[-1] = (step, step, metrics | heard[-1][2])
            elif metrics:
                heard.append((step, step, metrics))

        return take

    replayed, status = rescoring.replay_logs(spec, trial, logs, listen), trial.status
    # The log does not show where a trial was pruned, and it may have run on for a moment.
    last = (status.step or 0) if status.phase == "Pruned" else math.inf
    reports = sorted(
        ((step, metrics) for at, step, metrics in heard if at <= last), key=lambda report: report[0]
    )
    return trial, reports, not has_gaps(replayed, status)
