"""Connects a running attempt's log to its Trial in memory."""

import asyncio
from collections import deque
from datetime import timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.kube.log_follower import CUT_SHORT
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads.base import Wake, Workload
from rlsweep.metrics.progress import has_overrun
from rlsweep.metrics.reader import Change
from rlsweep.planning.attempts import EXIT_GRACE, output_reader, reports_lost, step_unfinished

# The kubelet looks for logs to rotate every 10 s, and only at those of 10 MB and more.
_LATE = timedelta(seconds=5)
_SIGNAL_DELAY = timedelta(seconds=0.3)


class AttemptReader:
    def __init__(
        self, context: Context, trials: TrialStore, workload: Workload, wake: Wake, name: str
    ) -> None:
        attempt = trials.history[name].status.attempt
        assert attempt and attempt.pod and attempt.start_time
        self._context, self._trials, self._wake, self._name = context, trials, wake, name
        self.pod, self._node, self._start = attempt.pod, attempt.node, attempt.start_time
        # With no cursor to look for, only a late first line or step hints that the log's start is gone.
        self._may_have_missed = attempt.cursor is None and context.now() - self._start > _LATE
        self._first_line = True
        # The timestamps at which the last two steps were reported.
        self._step_stamps: deque[bytes] = deque(maxlen=2)
        self._cut_short = False
        self.output = output_reader(trials.spec)
        self.follower = workload.output(trials.history[name], attempt, self._read, self._on_loss)
        self.task = asyncio.create_task(self.follower.run())
        self.task.add_done_callback(self._ended)
        context.followed_logs += 1

    @property
    def waiting(self) -> Cause | None:
        if not (error := self.follower.error):
            return None
        where = f" from node {self._node}" if self._node else ""
        return Cause(reason=reasons.LOG_UNREADABLE, message=f"its log cannot be read{where}: {error}")

    @property
    def read_to_end(self) -> bool:
        return self.task.done() and not self._cut_short

    @property
    def exit_grace(self) -> timedelta:
        """How long a program that has met `stop` may take to exit by itself, since SIGTERM fails its Job."""
        trial = self._trials.history[self._name]
        if has_overrun(trial.status):
            return timedelta()
        checkpoint = trial.status.progress.checkpoint
        saved = trial.spec.folder is None or (checkpoint and checkpoint.step == trial.status.step)
        if saved or self._trials.spec.checkpoints.files or len(self._step_stamps) < 2:
            return EXIT_GRACE
        # It may save only on SIGTERM, so signal it before its next step, unless its steps are too short.
        earlier, later = (Cursor(stamp).time for stamp in self._step_stamps)
        return min(EXIT_GRACE, (later - earlier) / 2) if later - earlier > _SIGNAL_DELAY else EXIT_GRACE

    def _on_loss(self, why: str) -> None:
        if why == CUT_SHORT:
            # Whether that matters depends on how the attempt ended.
            self._cut_short = True
        else:
            self.lost(why)

    def lost(self, why: str) -> None:
        trial = self._trials.history[self._name]
        # Once the trial's outcome is decided, only the rest of its last step still counts.
        if trial.status.verdict is None or step_unfinished(trial.status, self._trials.spec):
            reports_lost(trial.status, why)
            self._trials.changed(trial, urgent=False)

    def _read(self, line: bytes) -> None:
        trial = self._trials.history[self._name]
        before = trial.status.step
        change = self.output.read(self._trials.spec, trial, line)
        if trial.status.step != before:
            self._step_stamps.append(self.follower.cursor.stamp)
        if self._first_line and self.follower.was_unreadable:
            self._may_have_missed = True
        if self._may_have_missed:
            late = self._first_line and self.follower.cursor.time - self._start > _LATE
            # A logger's steps are not consecutive.
            skipped = (trial.status.step or 0) > (
                before or 0
            ) + 1 and not self._trials.spec.trainer.captures_logger
            # The steps of a trial that starts from a checkpoint do not begin at 1.
            if late or (skipped and not (before is None and trial.spec.start)):
                self.lost("the operator began reading its log late, and it may have been rotated")
            self._may_have_missed = not change
        self._first_line = False
        if change and trial.status.attempt:
            trial.status.attempt.cursor = str(self.follower.cursor)
            if change == Change.URGENT or not self._trials.is_pending(trial):
                self._trials.changed(trial, urgent=change == Change.URGENT)
                self._wake(self._trials.next_due)

    def _ended(self, _: "asyncio.Task[None]") -> None:
        self._context.followed_logs -= 1
        self._wake(self._context.now())
