"""Scores trials again from their full history of reports, which is too large to store in a Trial."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Progress, Trial, TrialStatus
from rlsweep.client.artifacts.pull import sweep_folder
from rlsweep.client.backends.base import Backend, Log
from rlsweep.client.logs import logs_by_trial
from rlsweep.metrics import progress
from rlsweep.metrics.lines import lines_of
from rlsweep.metrics.reader import Listener
from rlsweep.metrics.reports import Report, flatten
from rlsweep.planning import attempts, pbt
from rlsweep.planning.attempts import output_reader
from rlsweep.runtime.trial_files import JOURNAL, MANIFEST, LaterFormat, json_lines, read_journal

RESULTS = "result.json"
READERS = 8


def replay_logs(
    spec: SweepSpec, trial: Trial, logs: list[Log], listen: Callable[[TrialStatus], Listener] | None = None
) -> TrialStatus:
    """`listen` is called as each attempt begins, and returns that attempt's listener."""
    blank = trial.model_copy(update={"status": TrialStatus()})
    resume_steps = [None] * len(logs) + (trial.status.resume_steps or [])
    for log, step in zip(logs, resume_steps[len(resume_steps) - len(logs) :], strict=True):
        if blank.status.verdict and blank.status.verdict.phase == "Pending":
            pbt.pause(blank)
        if step is not None and not spec.trainer.bundled:
            _resume_at(spec, blank.status, step)
        reader = output_reader(spec)
        if blank.status.verdict is None:
            attempts.begin(blank, spec, datetime.now(UTC))
            reader.listener = listen(blank.status) if listen else None
        for line in lines_of(log.read(False)):
            reader.read(spec, blank, line)
    return blank.status


def _resume_at(spec: SweepSpec, status: TrialStatus, step: int) -> None:
    """The logs do not show that a retry started over, and those of earlier attempts may be gone."""
    if step == 0:
        status.resume, status.verdict = None, None
    elif status.resume is None:
        status.resume = Progress(step=step, step_metrics=spec.scoring.metrics)


def journal_reports(folder: Path, trial: Trial, every_metric: bool) -> Iterator[Report]:
    """Those that count for the trial. `every_metric` adds the metrics that only result.json has."""
    rows = json_lines(folder / RESULTS) if every_metric else iter(())
    for report in _journal(folder):
        if trial.status.step is None or (report.step or 0) > trial.status.step:
            return
        if report.metrics:
            row = flatten(next(rows, {}))
            report.metrics = {k: v for k, v in row if isinstance(v, int | float)} | report.metrics
        yield report


def from_logs(backend: Backend, spec: SweepSpec, trials: list[Trial]) -> dict[str, TrialStatus]:
    """The status of each trial, by name, rebuilt from its logs and scored under `spec`."""
    logs = logs_by_trial(backend)

    def replay(trial: Trial) -> TrialStatus:
        return replay_logs(spec, trial, logs[trial.name])

    logged = [trial for trial in trials if trial.name in logs]
    with ThreadPoolExecutor(READERS) as pool:
        return {trial.name: status for trial, status in zip(logged, pool.map(replay, logged), strict=True)}


def from_folders(
    backend: Backend, spec: SweepSpec, trials: list[Trial], *, every_metric: bool = False
) -> dict[str, TrialStatus]:
    """Like `from_logs`, but from the bundled trainer's journals. Deleted checkpoints are left out.

    `every_metric` also reads result.json, which has the metrics that did not fit into a report.
    """
    patterns = [f"*/{JOURNAL}", f"*/checkpoint_*/{MANIFEST}", *([f"*/{RESULTS}"] if every_metric else [])]
    found = {}
    with backend.files(sweep_folder(trials[0]), patterns) as root:
        for trial in trials:
            folder, status = root / trial.name, TrialStatus()
            for report in journal_reports(folder, trial, every_metric):
                if report.checkpoint and not (folder / report.checkpoint / MANIFEST).exists():
                    report.checkpoint = None
                progress.record(status, report, spec.scoring_of(trial.spec))
            if status.step is not None:
                found[trial.name] = status
    return found


def _journal(folder: Path) -> list[Report]:
    try:
        return [entry.report for entry in read_journal(folder).entries]
    except LaterFormat as error:
        raise BadInput(str(error)) from None
