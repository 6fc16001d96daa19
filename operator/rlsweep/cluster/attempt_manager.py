"""Keeps one sweep's Trials and its workload in step: observes the attempts, and starts and stops them."""

from collections import Counter
from collections.abc import Awaitable
from datetime import timedelta

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster import prometheus
from rlsweep.cluster.attempt_reader import AttemptReader
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.events import Event
from rlsweep.cluster.kube.log_follower import CUT_SHORT
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.kube.resources import Kind, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads import workload_for
from rlsweep.cluster.workloads.base import BATCH_WINDOW, GRACE, Termination, Wake
from rlsweep.metrics.log_clues import Clues
from rlsweep.metrics.reports import parse_summary
from rlsweep.planning import attempts, gpu_time
from rlsweep.runtime.contract import CannotLaunch

# How long a log that cannot be read may hold up an attempt that has ended.
_LOG_PATIENCE = timedelta(seconds=60)
# How many of a sweep's attempts may wait for their pods to be created. Any more would only queue in the
# Job controller, ahead of other sweeps' Jobs, or be refused by the same quota.
_AHEAD = 10


class AttemptManager:
    def __init__(self, context: Context, sweep: Sweep, wake: Wake) -> None:
        self._context, self._wake = context, wake
        self.trials = TrialStore(context, sweep)
        self.workload = workload_for(sweep.spec)(context, self.trials, wake)
        self._readers: dict[str, AttemptReader] = {}
        self._restored_at = sweep.metadata.creation_timestamp if sweep.status.original_uid else None

    @property
    def slot_coming_free(self) -> bool:
        return any(reader.follower.finishing for reader in self._readers.values())

    @property
    def capacity(self) -> int:
        """How many attempts may be open. It grows as fast as the cluster creates their pods."""
        return _AHEAD + sum(
            not self.workload.is_being_created(trial, attempt)
            if (attempt := trial.status.attempt)
            else self.workload.is_in_queue(trial)
            for trial in self.trials.history.active.values()
        )

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> None:
        delay = BATCH_WINDOW
        for uid, pod in self.workload.on_event(kind, body, deleted):
            reader = self._readers.get(self.trials.names_by_uid.get(uid, ""))
            if reader and reader.pod == pod and not reader.task.done():
                # The reader asks for a pass once it is done. This one is in case the log never ends.
                reader.follower.finish()
                delay = timedelta(seconds=1)
        self._wake(self._context.now() + delay)

    async def observe(self) -> None:
        """Bring each Trial in memory up to date with its attempt."""
        for trial in list(self.trials.history.active.values()):
            if trial.status.attempt and trial.metadata.uid:
                await self._observe(trial, trial.status.attempt)
        if self.trials.spec.trials_per_pod:
            self._share_gpus()

    async def start_and_stop(self, sweep: Sweep) -> None:
        """Do what the stored Trials ask for."""
        trials = sorted(self.trials.history.active.values(), key=lambda trial: trial.spec.index)
        await in_batches(
            filter(None, (self._action(sweep, t) for t in trials if not self.trials.is_behind(t)))
        )
        await self.workload.flush(sweep)

    def forget(self, name: str, closed: bool = False) -> None:
        self.workload.forget(name, closed)
        self._drop_reader(name)

    def close(self) -> None:
        for name in list(self._readers):
            self._drop_reader(name)
        self.workload.close()

    def _share_gpus(self) -> None:
        active = self.trials.history.active.values()
        running = [(t, a) for t in active if (a := t.status.attempt) and a.gpus and not a.exit_time]
        in_pod = Counter(attempt.pod for _, attempt in running)
        for trial, attempt in running:
            if gpu_time.hold(attempt, attempt.gpus or 0, in_pod[attempt.pod], self._context.now()):
                self.trials.changed(trial, urgent=False)

    def _drop_reader(self, name: str) -> None:
        if reader := self._readers.pop(name, None):
            reader.task.cancel()

    def _action(self, sweep: Sweep, trial: Trial) -> Awaitable[None] | None:
        attempt = trial.status.attempt
        if attempt is None or attempt.exit_time:
            return None
        now, verdict, reader = self._context.now(), trial.status.verdict, self._readers.get(trial.name)
        if attempts.should_stop(trial.status, sweep.spec, now):
            succeeded = verdict.time if verdict and verdict.phase == "Succeeded" else None
            if reader and succeeded and now < (due := succeeded + reader.exit_grace):
                self._wake(due)
                return None
            return self.workload.stop(trial, attempt)
        return None if self.workload.is_started(trial, attempt) else self._start(sweep, trial, attempt)

    async def _start(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> None:
        try:
            await self.workload.start(sweep, trial, attempt)
        except CannotLaunch as error:
            failure = Cause(reason=reasons.CANNOT_LAUNCH, message=str(error))
            self._close(trial, attempts.Exit(self._context.now(), failure=failure))

    async def _observe(self, trial: Trial, attempt: Attempt) -> None:
        if self._restored_at and attempt.creation_time < self._restored_at:
            # It was open when the backup was made, and the time since then was no training.
            cursor = Cursor.parse(attempt.cursor)
            last = cursor.time if cursor.stamp else attempt.start_time
            cause = Cause(reason=reasons.INTERRUPTED, message="its sweep was restored from a backup")
            return self._close(trial, attempts.Exit(last or attempt.creation_time, interruption=cause))
        if (state := await self.workload.state(trial, attempt)) is None:
            return
        now = self._context.now()
        attempt.pod, attempt.node = attempt.pod or state.pod, attempt.node or state.node
        if state.start_time and attempt.start_time is None:
            # The kubelet's time is cut to whole seconds.
            cut = timedelta(seconds=0 if state.start_time.microsecond else 1)
            attempts.started(trial.status, min(now, state.start_time + cut))
            self.trials.changed_soon(trial)
        if state.gpus and attempt.gpus is None and gpu_time.hold(attempt, state.gpus, 1, now):
            self.trials.changed(trial, urgent=False)
        if attempt.start_time and (known := trial.status.provenance):
            trial.status.provenance = known.updated(
                image_digest=state.image_digest, code_hash=state.code_hash
            )
        reader = self._readers.get(trial.name)
        if reader and reader.task.done() and (crash := reader.task.exception()):
            self._drop_reader(trial.name)
            raise crash
        if attempt.start_time and reader is None:
            reader = AttemptReader(self._context, self.trials, self.workload, self._wake, trial.name)
            self._readers[trial.name] = reader
        if state.termination:
            self._end(trial, attempt, state.termination)
        else:
            self._wake(now + (GRACE if attempt.start_time else GRACE / 2))
            unreadable = reader.waiting if reader and not state.deleting else None
            self.trials.set_waiting(trial, state.waiting or unreadable)

    def _end(self, trial: Trial, attempt: Attempt, ended: Termination) -> None:
        now, reader = self._context.now(), self._readers.get(trial.name)
        attempt.exit_time = attempt.exit_time or now
        if reader and not reader.task.done() and not ended.node_lost:
            reader.follower.finish()
            # A pod that was deleted by force may still run, and its log stays open for as long as it does.
            if now < attempt.exit_time + _LOG_PATIENCE or not (reader.waiting or ended.code is None):
                self.trials.set_waiting(trial, reader.waiting)
                self._wake(now + GRACE)
                return
        # After an interruption, whatever we did not read is trained again.
        if reader and not reader.read_to_end and not ended.interruption:
            reader.lost(CUT_SHORT)
        exit = attempts.Exit(
            time=max(ended.time or now, attempt.start_time or attempt.creation_time),
            code=ended.code,
            interruption=ended.interruption,
            failure=ended.failure,
            in_outage=ended.in_outage,
            pod_seconds=ended.pod_seconds,
            summary=parse_summary(ended.message)
            if self.trials.spec.trainer.bundled and ended.message
            else None,
            log_tail=(reader.output.tail if reader else []) if ended.log_tail is None else ended.log_tail,
            clues=reader.output.clues(self.trials.spec, trial.status, ended.code != 0) if reader else Clues(),
        )
        self._close(trial, exit)

    def _close(self, trial: Trial, exit: attempts.Exit) -> None:
        self.forget(trial.name, closed=True)
        attempts.close(trial, self.trials.spec, exit)
        status = trial.status
        prometheus.ATTEMPTS.labels(status.phase).inc()
        self.trials.history.put(trial)
        message = (status.message or "")[: limits.MESSAGE_LENGTH]
        routine = status.reason in (reasons.SUSPENDED, reasons.ROUND_ENDED)
        unexpected = status.phase in ("Failed", "Pending") and not routine
        self.trials.changed(trial, event=Event(status.reason or "", message, True) if unexpected else None)
        self._wake(self._context.now())
