"""Reads what an attempt prints, line by line, into its trial's status."""

import dataclasses
import enum
from collections import deque
from collections.abc import Callable

from rlsweep.api import limits, reasons
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Progress, Trial, TrialStatus
from rlsweep.metrics import log_clues
from rlsweep.metrics.found_checkpoints import FoundCheckpoints
from rlsweep.metrics.key_value import KeyValueParser, Pair
from rlsweep.metrics.lines import COLOURS, LONGEST_LINE, printable, printable_cause
from rlsweep.metrics.logged import LoggedValues
from rlsweep.metrics.progress import has_overrun, mark_overrun, record, restore
from rlsweep.metrics.reports import BadReport, Note, Report, parse_note, parse_report
from rlsweep.metrics.resumed_steps import is_unplaced, place, trial_step
from rlsweep.metrics.trial_warnings import check_metrics, warn

# After this many steps, a metric that the Sweep names and the trial never printed is likely a typo. A
# logger's reports are single values, and an evaluation may come only after many of them.
_PATIENCE, _LOGGER_PATIENCE = 10, 5_000
# How many lines are searched for the one that explains a failure. Many may follow it.
_LINES_KEPT, _KEPT_LENGTH = 150, 1_000

# Called after each report, with whether the trial had no verdict before it.
ReportHook = Callable[[SweepSpec, Trial, bool], None]
# Called with the step and the metrics of each report, up to the step of the trial's verdict.
Listener = Callable[[int, dict[str, float]], None]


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
        self.listener: Listener | None = None
        self._pairs = KeyValueParser(spec.scoring) if spec.trainer.reports == "KeyValue" else None
        self._logged, self._found = LoggedValues(spec), FoundCheckpoints()
        self._loaded_checkpoint = False
        self._rolled_back_to = 0
        self._lead = spec.scoring.lead
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._reports = 0
        # The highest that this attempt has printed.
        self._step = 0
        # A resumed program's reports of step 0, until it is known whether they begin a new count.
        self._held: deque[Report] = deque(maxlen=_LINES_KEPT)
        self._told: set[tuple[str, str]] = set()
        # The latest line that has the lead metric's name, and a logger that is used but not captured.
        self._mention: str | None = None
        self._other_logger: Note | None = None

    @property
    def tail(self) -> list[str]:
        last = list(self._lines)[-limits.LOG_TAIL_LINES :]
        return [printable(line)[-limits.LOG_TAIL_LINE_LENGTH :] for line in last]

    def clues(self, spec: SweepSpec, status: TrialStatus, failed: bool) -> log_clues.Clues:
        """What the output says about how the attempt ended."""
        clues = log_clues.Clues(error=log_clues.error_line(self._lines) if failed else None)
        if self._lead and status.value is None and not spec.trainer.bundled:
            clues.line = log_clues.closest_line([self._mention or "", *self._lines], self._lead)
            clues.error = clues.error or log_clues.error_line(self._lines, only_exceptions=True)
            if self._other_logger:
                clues.logger, clues.logged = self._other_logger.logger, self._other_logger.logged
        return clues

    def read(self, spec: SweepSpec, trial: Trial, raw: bytes) -> Change:
        status, line = trial.status, raw.decode(errors="replace").rstrip("\r")
        before = _urgent_state(status)
        if note := parse_note(line):
            self._apply_note(status, note)
            if note.rolled_back_to is not None:
                self._roll_back(spec, trial, note.rolled_back_to)
            found = True
        else:
            if self._pairs and len(raw) >= LONGEST_LINE and "\r" in line:
                message = (
                    "a progress bar's line was too long to read in full; print each value on its own line"
                )
                warn(status, reasons.BAD_REPORT, message)
            parts = line.split("\r")
            counted = sum(
                [self._read_part(spec, trial, part, len(parts) > 1) for part in parts if part or not line]
            )
            self._reports, found = self._reports + counted, bool(counted)
            patience = _LOGGER_PATIENCE if spec.trainer.captures_logger else _PATIENCE
            if found and self._reports >= patience and not spec.trainer.bundled:
                check_metrics(spec, status)
        if before != _urgent_state(status):
            return Change.URGENT
        return Change.PROGRESS if found else Change.NONE

    def _read_part(self, spec: SweepSpec, trial: Trial, line: str, redrawn: bool) -> bool:
        try:
            report = parse_report(line)
        except BadReport as problem:
            report = None
            warn(trial.status, reasons.BAD_REPORT, f"a report was ignored because it {problem}")
        if report:
            self._apply_report(spec, trial, report)
            return True
        if redrawn and self._lines and self._lines[-1].startswith("\r"):
            self._lines.pop()
        self._lines.append("\r" * redrawn + log_clues.shortened(line, _KEPT_LENGTH))
        if self._lead and trial.status.value is None and self._lead.rpartition("/")[2] in line:
            self._mention = self._lines[-1]
        if self._pairs is None:
            return False
        attempt = trial.status.attempt
        self._pairs.plain.update((attempt and attempt.plain_metrics) or ())
        pairs = self._pairs.parse(COLOURS.sub("", line), redrawn)
        if pairs and attempt:
            attempt.plain_metrics = sorted(self._pairs.plain) or None
        for pair in pairs:
            self._apply_pair(spec, trial, pair, line)
        return bool(pairs)

    def _apply_report(self, spec: SweepSpec, trial: Trial, report: Report) -> None:
        status, undecided = trial.status, trial.status.verdict is None
        if report.flaw:
            warn(status, reasons.BAD_REPORT, f"a report {report.flaw}")
        if trial.spec.folder is None:
            # Scratch space ends with its pod.
            report.checkpoint = None
        if report.metrics and is_unplaced(status):
            self._place_resumed(spec, trial, report)
        if report.logger:
            counts = self._logged.apply(spec, trial, report)
            if self.listener and (undecided or not has_overrun(status)):
                offset = (status.attempt and status.attempt.step_offset) or 0
                self.listener(
                    (status.step or 0) if report.step is None else report.step + offset, report.metrics
                )
            if not counts:
                return
        elif report.saved:
            if report.checkpoint:
                self._found.apply(status, report, spec.scoring)
        else:
            self._number(spec, status, report)
            record(status, report, spec.scoring_of(trial.spec))
            if (
                self.listener
                and report.step in (None, status.step)
                and (undecided or not has_overrun(status))
            ):
                self.listener(status.step or 0, report.metrics)
        self._recorded(spec, trial, undecided)

    def _place_resumed(self, spec: SweepSpec, trial: Trial, report: Report) -> None:
        if report.logger and self._lead and self._lead not in report.metrics:
            return
        value = report.metrics.get(self._lead or "")
        if report.step == 0:
            self._held.append(dataclasses.replace(report))
        if place(spec, trial.status, report.step, value, bool(self._held), self._has_loaded(spec, trial)):
            for earlier in self._held:
                self._apply_report(spec, trial, earlier)

    def _has_loaded(self, spec: SweepSpec, trial: Trial) -> bool:
        """With no curve to judge by, a program that reports its own checkpoints is trusted to load one."""
        first_attempt = trial.spec.start is not None and trial.status.resume is None
        return self._loaded_checkpoint or (first_attempt and not spec.checkpoints.files)

    def _number(self, spec: SweepSpec, status: TrialStatus, report: Report) -> None:
        """Give a report that the program printed itself the trial's step."""
        if report.metrics and report.step is not None:
            if report.step < self._step:
                message = "its steps went back, so some reports did not count; report increasing steps"
                warn(status, reasons.BAD_REPORT, message)
            self._step = max(self._step, report.step)
        if report.metrics:
            report.step = trial_step(status, report.step)
        elif report.step is not None and status.attempt:
            report.step += status.attempt.step_offset or 0
        elif self._pairs:
            report.step = status.progress.step
        if status.verdict and report.metrics and report.step != status.step:
            mark_overrun(status, status.progress, spec.scoring)

    def _apply_pair(self, spec: SweepSpec, trial: Trial, pair: Pair, line: str) -> None:
        status, undecided = trial.status, trial.status.verdict is None
        # Once for each kind of problem, however many lines have it.
        if pair.problem and (pair.name, pair.problem) not in self._told:
            self._told.add((pair.name, pair.problem))
            warn(
                status,
                reasons.BAD_REPORT,
                f"in {log_clues.quoted(line, pair.name)}, {pair.name} {pair.problem}",
            )
        if pair.value is None or has_overrun(status):
            return
        if pair.name == self._lead and is_unplaced(status):
            place(spec, status, None, pair.value, False, self._has_loaded(spec, trial))
        progress = status.progress
        step = progress.step or 0
        if progress.step is None or pair.name in progress.step_metrics:
            step += 1
            if status.verdict:
                mark_overrun(status, progress, spec.scoring)
                return
            progress.step_metrics = []
        progress.step_metrics.append(pair.name)
        record(status, Report(step, {pair.name: pair.value}), spec.scoring_of(trial.spec), finish_step=True)
        if self.listener:
            self.listener(step, {pair.name: pair.value})
        self._recorded(spec, trial, undecided)

    def _recorded(self, spec: SweepSpec, trial: Trial, undecided: bool) -> None:
        if spec.checkpoints.files and undecided:
            self._found.after_report(trial.status, spec.scoring)
        # The rungs up to the step of a rollback have been judged, and stay as they are.
        if (trial.status.step or 0) >= self._rolled_back_to:
            self._after_report(spec, trial, undecided)
        trial.status.checkpoint = trial.uri(trial.status.progress.checkpoint)

    def _roll_back(self, spec: SweepSpec, trial: Trial, step: int) -> None:
        status, parent = trial.status, trial.spec.parent
        self._rolled_back_to, status.resume, status.metrics = step, None, {}
        restore(status, Progress(step=parent.checkpoint.step if parent else None), spec.scoring)
        self._recorded(spec, trial, status.verdict is None)

    def _apply_note(self, status: TrialStatus, note: Note) -> None:
        if note.device:
            status.device = printable(note.device[:63])
        if note.warning:
            warn(status, note.warning.reason, note.warning.message)
        if note.failure and status.attempt:
            status.attempt.failure = printable_cause(note.failure.reason, note.failure.message)
        self._loaded_checkpoint |= bool(note.loaded_checkpoint)
        if note.code_hash and status.provenance:
            status.provenance = status.provenance.updated(code_hash=printable(note.code_hash[:100]))
        if note.logger and not (self._other_logger and self._other_logger.logged):
            self._other_logger = note


def _urgent_state(status: TrialStatus) -> object:
    # A verdict may wait for the rest of its step.
    rest = len(status.progress.step_metrics) if status.verdict else 0
    return (
        status.verdict,
        rest,
        has_overrun(status),
        len(status.warnings),
        len(status.rungs or ()),
        status.device,
    )
