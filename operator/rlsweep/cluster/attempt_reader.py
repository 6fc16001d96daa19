"""Connects a running attempt's log to its Trial in memory."""

import asyncio
from datetime import timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads.base import Wake, Workload
from rlsweep.metrics.reader import Change
from rlsweep.planning.attempts import output_reader, reports_lost

# The kubelet looks for logs to rotate every 10 s, and only at those of 10 MB and more.
_LATE = timedelta(seconds=5)


class AttemptReader:
    def __init__(
        self, context: Context, trials: TrialStore, workload: Workload, wake: Wake, name: str
    ) -> None:
        attempt = trials.history[name].status.attempt
        assert attempt and attempt.pod and attempt.start_time
        self._context, self._trials, self._wake, self._name = context, trials, wake, name
        self.pod, self._start = attempt.pod, attempt.start_time
        # With no cursor to look for, only a late first line or step hints that the log's start is gone.
        self._may_have_missed = attempt.cursor is None and context.now() - self._start > _LATE
        self._first_line = True
        self.output = output_reader(trials.spec)
        self.follower = workload.output(attempt, self._read, self.lost)
        self.task = asyncio.create_task(self.follower.run())
        self.task.add_done_callback(self._ended)
        context.followed_logs += 1

    @property
    def waiting(self) -> Cause | None:
        error = self.follower.error
        return (
            Cause(reason=reasons.LOG_UNREADABLE, message=f"its log cannot be read: {error}")
            if error
            else None
        )

    def lost(self, why: str) -> None:
        trial = self._trials.history[self._name]
        # What comes after a verdict does not count anyway.
        if trial.status.verdict is None:
            reports_lost(trial.status, why)
            self._trials.changed(trial, urgent=False)

    def _read(self, line: bytes) -> None:
        trial = self._trials.history[self._name]
        before = trial.status.step or 0
        change = self.output.read(self._trials.spec, trial, line)
        if self._may_have_missed:
            late = self._first_line and self.follower.cursor.time - self._start > _LATE
            if late or (trial.status.step or 0) > before + 1:
                self.lost("the operator began reading its log late, and it may have been rotated")
            self._may_have_missed, self._first_line = not change, False
        if change and trial.status.attempt:
            trial.status.attempt.cursor = str(self.follower.cursor)
            if change == Change.URGENT or not self._trials.is_pending(trial):
                self._trials.changed(trial, urgent=change == Change.URGENT)
                self._wake(self._trials.next_due)

    def _ended(self, _: "asyncio.Task[None]") -> None:
        self._context.followed_logs -= 1
        self._wake(self._context.now())
