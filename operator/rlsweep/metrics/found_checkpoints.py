"""Gives each checkpoint that the launcher finds through `checkpoints.files` the step that it belongs to."""

import re

from rlsweep.api.scoring import Scoring
from rlsweep.api.trial import Score, TrialStatus
from rlsweep.metrics.progress import has_overrun, record_found_checkpoint
from rlsweep.metrics.reports import Report

_NUMBER = re.compile(r"(?<![\d.])\d{1,15}(?!\.?\d)")


class FoundCheckpoints:
    """For one attempt. The launcher goes by time, but a step in a checkpoint's name is better evidence."""

    def __init__(self) -> None:
        # A checkpoint has had its own step in its name, so names and steps count alike.
        self._names_agree = False

    def apply(self, status: TrialStatus, report: Report, scoring: Scoring) -> None:
        assert report.checkpoint
        if report.was:
            return _move(status, report.was, report.checkpoint)
        step = status.progress.step or 0
        numbers = _numbers(report.checkpoint)
        # One more than the step may be a count from 1 beside steps from 0. In a copy, it may be a seed.
        ahead = any(step + 1 < n <= 2 * step for n in numbers) and not report.checkpoint.startswith(
            ".rlsweep-"
        )
        at_step = report.saved != "Between" and not ahead
        self._names_agree |= at_step and step in numbers
        # After a verdict, the program may already have trained on.
        if status.verdict is None or (at_step and not has_overrun(status)):
            record_found_checkpoint(status, report.checkpoint, at_step, scoring)

    def after_report(self, status: TrialStatus, scoring: Scoring) -> None:
        """A program may save, evaluate at length, and only then report the step in the file's name."""
        step, latest = status.progress.step, status.progress.checkpoint
        if latest is None or step is None or latest.step >= step or step not in _numbers(latest.path):
            return
        is_first = all(tally.count == 1 for tally in status.progress.tallies.values())
        if self._names_agree or is_first or latest.step + 1 < step:
            self._names_agree = True
            record_found_checkpoint(status, latest.path, True, scoring)


def _numbers(path: str) -> list[int]:
    """The last number in its name, if there is one."""
    return list(map(int, _NUMBER.findall(path.rpartition("/")[2])[-1:]))


def _move(status: TrialStatus, old: str, new: str) -> None:
    states = [
        status.progress,
        status.resume,
        *(rung.snapshot.progress for rung in status.unjudged if rung.snapshot),
    ]
    scores: list[Score | None] = [*status.scores.values()]
    scores += [tally.best for state in states if state for tally in state.tallies.values()]
    for holder in (*states, *scores, status.pause):
        if holder and holder.checkpoint and holder.checkpoint.path == old:
            holder.checkpoint.path = new
