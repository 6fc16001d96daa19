"""Reads what an attempt prints, line by line, into its trial's status."""

import enum
from collections import deque
from collections.abc import Callable

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial, TrialStatus
from rlsweep.metrics.lines import COLOURS, printable
from rlsweep.metrics.progress import record
from rlsweep.metrics.reports import BadReport, Note, Report, key_value_pattern, parse_note, parse_report
from rlsweep.metrics.trial_warnings import check_metrics, warn

# After this many steps, a metric that the Sweep names and the trial never printed is likely a typo.
_PATIENCE = 10

# Called after each report, with whether the trial had no verdict before it.
ReportHook = Callable[[SweepSpec, Trial, bool], None]


class Change(enum.IntEnum):
    NONE = 0
    # May be stored with the next periodic write.
    PROGRESS = 1
    # Must be stored and acted on now.
    URGENT = 2


class OutputReader:
    """The reader of one attempt's output."""

    def __init__(self, spec: SweepSpec, after_report: ReportHook) -> None:
        self._after_report = after_report
        self._pairs = key_value_pattern(spec.scoring.metrics) if spec.trainer.reports == "KeyValue" else None
        self._tail: deque[str] = deque(maxlen=limits.LOG_TAIL_LINES)
        self._reports = 0
        # The highest that this attempt has printed.
        self._step = 0
        # The program has reported a step after the one at which its outcome was decided.
        self.overran = False

    @property
    def tail(self) -> list[str]:
        return [printable(line.rstrip("\r"))[-limits.LOG_TAIL_LINE_LENGTH :] for line in self._tail]

    def read(self, spec: SweepSpec, trial: Trial, raw: bytes) -> Change:
        status, line = trial.status, raw.decode(errors="replace")
        if spec.trainer.bundled and (note := parse_note(line)):
            return _apply_note(status, note)
        before = _urgent_state(status)
        try:
            report = parse_report(line)
        except BadReport as problem:
            report = None
            warn(status, reasons.BAD_REPORT, f"a report was ignored because it {problem}")
        if report:
            self._apply_report(spec, trial, report)
            found = True
        else:
            self._tail.append(line)
            found = self._apply_pairs(spec, trial, line)
        if found:
            self._reports += 1
            if self._reports >= _PATIENCE and not spec.trainer.bundled:
                check_metrics(spec, status)
        if before != _urgent_state(status):
            return Change.URGENT
        return Change.PROGRESS if found else Change.NONE

    def _apply_report(self, spec: SweepSpec, trial: Trial, report: Report) -> None:
        if report.flaw:
            warn(trial.status, reasons.BAD_REPORT, f"a report {report.flaw}")
        if report.metrics and report.step is not None:
            if report.step < self._step:
                message = "its steps went back, so some reports did not count; report increasing steps"
                warn(trial.status, reasons.BAD_REPORT, message)
            self._step = max(self._step, report.step)
        if trial.spec.folder is None:
            # Scratch space ends with its pod.
            report.checkpoint = None
        if self._pairs and report.step is None and not report.metrics:
            report.step = trial.status.progress.step
        if trial.status.verdict and report.metrics and report.step != trial.status.step:
            self.overran = True
        self._record(spec, trial, report)
        trial.status.checkpoint = trial.uri(trial.status.progress.checkpoint)

    def _apply_pairs(self, spec: SweepSpec, trial: Trial, line: str) -> bool:
        status = trial.status
        pairs = self._pairs.findall(COLOURS.sub("", line)) if self._pairs else []
        progress = status.progress
        for name, number in pairs:
            if "," in number:
                message = f"a value of {name} was ignored because it has a comma; print a plain number"
                warn(status, reasons.BAD_REPORT, message)
                continue
            step = progress.step or 0
            if progress.step is None or name in progress.step_metrics:
                step += 1
                if status.verdict:
                    # Nothing that follows belongs to the verdict's step.
                    progress.step_metrics, self.overran = spec.scoring.metrics, True
                    break
                progress.step_metrics = []
            progress.step_metrics.append(name)
            self._record(spec, trial, Report(step, {name: float(number)}), finish_step=True)
        return bool(pairs)

    def _record(self, spec: SweepSpec, trial: Trial, report: Report, finish_step: bool = False) -> None:
        undecided = trial.status.verdict is None
        record(trial.status, report, spec.scoring_of(trial.spec), finish_step=finish_step)
        self._after_report(spec, trial, undecided)


def _urgent_state(status: TrialStatus) -> object:
    # A verdict may wait for the rest of its step.
    rest = len(status.progress.step_metrics) if status.verdict else 0
    return status.verdict, rest, len(status.warnings), len(status.rungs or ())


def _apply_note(status: TrialStatus, note: Note) -> Change:
    before = (status.device, len(status.warnings))
    if note.device:
        status.device = printable(note.device[:63])
    if note.warning:
        warn(status, note.warning.reason, note.warning.message)
    if note.failure and status.attempt:
        message = printable(note.failure.message[: limits.MESSAGE_LENGTH])
        status.attempt.failure = Cause(reason=note.failure.reason[:63], message=message)
    return Change.URGENT if before != (status.device, len(status.warnings)) else Change.PROGRESS
