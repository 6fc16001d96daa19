"""One Sweep's worker: a single task that makes pass after pass, so that no two ever overlap."""

import asyncio
import contextlib
import logging
from datetime import datetime, timedelta

from pydantic import ValidationError

from rlsweep.api import limits, reasons
from rlsweep.api.base import API_VERSION, Cause, Metadata
from rlsweep.api.loading import InvalidSweep, parse_sweep
from rlsweep.api.status import SweepStatus
from rlsweep.api.sweep import Sweep
from rlsweep.background import BackgroundSampler
from rlsweep.cluster import prometheus, restore
from rlsweep.cluster.attempt_manager import AttemptManager
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.events import Event, sweep_events
from rlsweep.cluster.kube.resources import SWEEPS, ApiError, Kind, Object, version_of
from rlsweep.cluster.operator_context import Context
from rlsweep.planning.deletions import notice_deletions
from rlsweep.planning.history import History
from rlsweep.planning.plan import Plan, plan, settle
from rlsweep.planning.search_checks import search_problem
from rlsweep.planning.sweep_status import with_cause

_log = logging.getLogger(__name__)
_RELIST = timedelta(seconds=60)
_STATUS_INTERVAL = timedelta(seconds=1)
_HOUSEKEEPING_INTERVAL = timedelta(seconds=1)
_RECOUNT_DELAY = timedelta(seconds=1)
_RESTORE_POLL = timedelta(seconds=15)
_LONGEST_RETRY = 8.0
_ERRORS_TO_STALL = 5
_REFUSAL_REASONS = (reasons.INVALID_SPEC, reasons.NAMESPACE_NOT_ALLOWED)


class Reconciler:
    def __init__(self, context: Context, body: Object) -> None:
        self._context = context
        self._body = body
        self._metadata = Metadata.model_validate(body["metadata"])
        self.namespace: str = body["metadata"]["namespace"]
        self.name: str = body["metadata"]["name"]
        self.stored = _status_in(body)
        # The status as the API server last gave it to us. Any other was written by somebody else.
        self._served = body.get("status")
        self._status_due = context.now()
        self._parsed: int | None = None
        self._refusal: Cause | None = None
        self._sweep: Sweep | None = None
        # Only while the sweep runs; an ended one costs no memory.
        self._running: AttemptManager | None = None
        # What we remember is not trusted after an error, nor at first, as the event may be an old one.
        self._stale = True
        self._relist_at = context.now()
        # When to list the Trials, because somebody has deleted or restored one.
        self._recount_at: datetime | None = None
        self._recounted, self._told_of_restore, self._may_annotate = False, False, True
        # Until then, starting the next trial comes before clean-up and status.
        self._housekeeping_due = context.now()
        self._alarm: datetime | None = context.now()
        self._alarm_moved = asyncio.Event()
        self._gone = False
        loop = asyncio.get_running_loop()
        self._background = BackgroundSampler(lambda: loop.call_soon_threadsafe(self.wake, context.now()))

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> None:
        """Take in a watch event."""
        if kind == SWEEPS:
            self._gone |= deleted
            if version_of(body) <= version_of(self._body) and not deleted:
                return
            self._body = body
            self.wake(self._context.now())
        elif self._running:
            self._running.on_event(kind, body, deleted)

    def resync(self) -> None:
        self._stale = True
        self.wake(self._context.now())

    def recount(self) -> None:
        """Trials are deleted and restored many at a time, so one list serves all that come close together."""
        self._recount_at = self._recount_at or self._context.now() + _RECOUNT_DELAY
        self.wake(self._recount_at)

    def see_trial(self, name: str) -> None:
        """Somebody has created or changed a Trial of this Sweep, which may be one that was missing."""
        awaited = self.stored.deleted_trials or (self._told_of_restore and self._sweep is None)
        if awaited and not (self._running and name in self._running.trials.history):
            self.recount()

    def wake(self, at: datetime | None) -> None:
        if at and (self._alarm is None or at < self._alarm):
            self._alarm = at
            self._alarm_moved.set()

    async def run(self) -> None:
        errors = 0
        try:
            while await self._sleep():
                try:
                    with prometheus.PASSES.time():
                        await self._pass()
                    errors = 0
                except Exception as error:
                    errors += 1
                    await self._recover(error, errors)
        finally:
            self._release()

    async def _sleep(self) -> bool:
        await asyncio.sleep(0)
        while not self._gone and (self._alarm is None or self._context.now() < self._alarm):
            self._alarm_moved.clear()
            seconds = (self._alarm - self._context.now()).total_seconds() if self._alarm else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._alarm_moved.wait()
        self._alarm = None
        return not self._gone

    async def _pass(self) -> None:
        if self._recount_at and self._context.now() >= self._recount_at:
            self._recount_at, self._recounted, self._stale = None, True, True
        self.wake(self._recount_at)
        stale, self._stale = self._stale or self._body.get("status") != self._served, False
        if stale:
            await self._reread_sweep()
        if self._gone or "deletionTimestamp" in self._body["metadata"]:
            self._release()
            return
        if not await self._take_over(stale):
            return
        sweep = self._parse()
        if sweep is None or (self._refusal and self._running is None):
            await self._refuse()
            return
        if (
            self._running is None
            and self.stored.ending
            and sweep.status.observed_generation == sweep.metadata.generation
            and not self._recounted
        ):
            await self._finish(plan(sweep, History(sweep.spec.scoring), self._context.now()))
            return

        manager = await self._load(sweep, stale)
        trials, workload = manager.trials, manager.workload
        await manager.observe()
        result = settle(
            sweep, trials.history, self._context.now(), self._background, manager.capacity, workload.ahead
        )
        for trial in result.trials:
            trials.changed(trial)
        await trials.store()
        await manager.start_and_stop(sweep)
        if manager.slot_coming_free and self._context.now() < self._housekeeping_due:
            self.wake(self._housekeeping_due)
            return
        self._housekeeping_due = self._context.now() + _HOUSEKEEPING_INTERVAL
        await in_batches(step() for step in (workload.clean_up, trials.store_progress))
        # The Sweep's end must not be stored with anything left to do.
        await workload.trim(wait=result.status.ending is not None)
        await (self._refuse() if self._refusal else self._store_status(result.status))
        self.wake(trials.next_due)
        self.wake(self._relist_at)
        await self._finish(result)

    async def _take_over(self, stale: bool) -> bool:
        """Adopt the Trials of a Sweep that was restored. False while the restore is still under way."""
        kube, now = self._context.kube, self._context.now()
        metadata, status = Metadata.model_validate(self._body["metadata"]), self.stored
        if self._sweep or not restore.is_restored(metadata, status):
            if stale and (status.original_uid or status.deleted_trials):
                await restore.adopt_trials(kube, metadata, status)
            return True
        found = await restore.adopt_trials(kube, metadata, status)
        if (due := restore.wait_until(metadata, status, found)) and now < due:
            cause = restore.waiting_cause(status, found)
            # Writing a status before the restore does could make that fail.
            if status.observed_generation is not None:
                await self._store_status(with_cause(status, "Stalled", cause, metadata.generation, now))
            elif not self._told_of_restore:
                self._context.recorder.record("Sweep", metadata, Event(cause.reason, cause.message))
            self._stale = self._told_of_restore = True
            self.wake(min(due, now + _RESTORE_POLL))
            return False
        if status.next_index or found.count:
            taken = restore.taken_over(metadata, status, found)
            await self._store_status(taken)
            if self.stored != taken:
                return False
            event = Event(reasons.RESTORED, f"took over {found.count} Trials from a backup")
            self._context.recorder.record("Sweep", metadata, event)
        return True

    async def _record_origin(self, sweep: Sweep) -> None:
        metadata = Metadata.model_validate(self._body["metadata"])
        if self._may_annotate and restore.annotated_origin(metadata) != sweep.original_uid:
            reply = await restore.record_origin(self._context.kube, metadata, sweep.original_uid)
            self._body = max(self._body, reply or self._body, key=version_of)
            # A webhook may also drop it without a word.
            stored = restore.annotated_origin(Metadata.model_validate(self._body["metadata"]))
            self._may_annotate = stored == sweep.original_uid

    async def _finish(self, result: Plan) -> None:
        self.wake(result.wake_at)
        if self._sweep and not result.expired:
            await self._record_origin(self._sweep)
        if result.status.ending and result.status == self.stored:
            self._recounted = False
            self._release()
            if result.expired:
                # The version keeps us from deleting a Sweep that has just been edited to continue.
                wanted = {
                    "uid": self._metadata.uid,
                    "resourceVersion": self._body["metadata"]["resourceVersion"],
                }
                await self._context.kube.delete(SWEEPS, self.namespace, self._metadata.name, **wanted)
                self._gone = True

    async def _reread_sweep(self) -> None:
        try:
            body = await self._context.kube.get(SWEEPS, self.namespace, self._metadata.name)
        except ApiError as error:
            if error.status != 404:
                raise
            self._gone = True
        else:
            self._gone |= body["metadata"]["uid"] != self._metadata.uid
            self._body = max(self._body, body, key=version_of)
            # A write that seemed to fail may have landed.
            self.stored, self._served = _status_in(self._body), self._body.get("status")

    def _parse(self) -> Sweep | None:
        """The Sweep with our own status, which is never behind the stored one."""
        metadata, settings = self._body["metadata"], self._context.settings
        if self._parsed != metadata["generation"]:
            self._parsed, self._refusal = metadata["generation"], None
            try:
                sweep = parse_sweep({"metadata": metadata, "spec": self._body.get("spec")})
                problem = search_problem(sweep.spec)
            except InvalidSweep as error:
                problem = str(error)
            if metadata["namespace"] == settings.namespace and not settings.allow_own_namespace:
                message = "pods in the operator's namespace could use its permissions; use another namespace"
                self._refusal = Cause(reason=reasons.NAMESPACE_NOT_ALLOWED, message=message)
            elif problem:
                self._refusal = Cause(reason=reasons.INVALID_SPEC, message=problem[: limits.MESSAGE_LENGTH])
                if self._sweep:
                    # The last valid spec sees the running trials to their end, and starts no others.
                    self._sweep.spec.parallelism = 0
            else:
                self._adopt(sweep)
        if self._sweep:
            self._sweep.metadata.labels = metadata.get("labels")
        return self._sweep

    def _adopt(self, sweep: Sweep) -> None:
        sweep.status = self._sweep.status if self._sweep else self.stored.model_copy(deep=True)
        if sweep.status.ending and sweep.status.ending.reason in _REFUSAL_REASONS:
            sweep.status.observed_generation = None
        # As a part of the spec, a corrected default image replaces stuck pods too.
        sweep.spec.trainer.image = sweep.spec.trainer.image or self._context.settings.trainer_image
        if not (sweep.status.next_index or sweep.status.original_uid):
            sweep.status.folder = self._context.settings.folder_for(sweep)
        self._sweep = sweep

    async def _load(self, sweep: Sweep, stale: bool) -> AttemptManager:
        if self._running is None:
            self._running = AttemptManager(self._context, sweep, self.wake)
            self._context.running_sweeps += 1
            stale = True
        manager = self._running
        manager.trials.spec = sweep.spec
        if stale and (changed := await manager.trials.relist(self.stored)):
            for name in changed:
                manager.forget(name)
            # What we had planned on top of the old Trials is void.
            sweep.status = self.stored.model_copy(
                update={"folder": sweep.status.folder, "observed_generation": None}, deep=True
            )
        if stale:
            trials = manager.trials
            notice_deletions(sweep, self.stored, trials.history, trials.losses, self._context.now())
        # A watch that starts over does not tell what was deleted meanwhile.
        if stale or self._context.now() >= self._relist_at:
            await manager.workload.relist()
            self._relist_at = self._context.now() + self._context.spread(_RELIST)
        if (sweep.status.folder or "").startswith("pvc://"):
            sweep.status.reader_image = self._context.settings.operator_image
        return manager

    def _release(self) -> None:
        if self._running:
            self._running.close()
            self._context.running_sweeps -= 1
        self._running = None

    async def _refuse(self) -> None:
        """Fail a Sweep that has run nothing. One that has is only stalled, until the edit is fixed."""
        assert self._refusal
        generation, started = self._body["metadata"]["generation"], self.stored.trials.total > 0
        status = with_cause(
            self.stored, "Stalled" if started else "Failed", self._refusal, generation, self._context.now()
        )
        if not started:
            status.phase, status.observed_generation = "Failed", generation
        await self._store_status(status)

    async def _recover(self, error: Exception, count: int) -> None:
        prometheus.FAILED_PASSES.inc()
        where = {"namespace": self._metadata.namespace, "sweep": self._metadata.name}
        known = isinstance(error, ApiError)
        _log.log(
            logging.INFO if known else logging.ERROR,
            "will try again: %s",
            error,
            exc_info=not known,
            extra=where,
        )
        # A write that seemed to fail may have landed, and may have ended the sweep.
        self.stored, generation = _status_in(self._body), self._body["metadata"]["generation"]
        ended = self.stored.ending and self.stored.observed_generation == generation
        if count >= _ERRORS_TO_STALL and not ended:
            cause = Cause(
                reason=reasons.API_ERROR if known else reasons.OPERATOR_ERROR,
                message=str(error)[: limits.MESSAGE_LENGTH],
            )
            with contextlib.suppress(ApiError):
                await self._store_status(
                    with_cause(self.stored, "Stalled", cause, generation, self._context.now())
                )
        asked = error.retry_after if isinstance(error, ApiError) else 0
        await asyncio.sleep(max(asked, min(0.1 * 2 ** min(count - 1, 10), _LONGEST_RETRY)))
        self.resync()

    async def _store_status(self, status: SweepStatus) -> None:
        old, now = self.stored, self._context.now()
        if status == old:
            return
        news = status.phase != old.phase or any(sweep_events(old, status))
        news = news or (status.observed_generation, status.observed_uid) != (
            old.observed_generation,
            old.observed_uid,
        )
        if not news and now < self._status_due:
            self.wake(self._status_due)
            return
        metadata = {
            key: self._body["metadata"][key] for key in ("name", "namespace", "uid", "resourceVersion")
        }
        body = {"apiVersion": API_VERSION, "kind": "Sweep", "metadata": metadata, "status": status.to_dict()}
        try:
            reply = await self._context.kube.replace(SWEEPS, body, "status")
        except ApiError as error:
            if error.status != 409:
                raise
            await self._reread_sweep()
            self.wake(now)
            return
        self._context.health.expect(SWEEPS, reply)
        self._body = max(self._body, reply, key=version_of)
        self.stored, self._served = status.model_copy(deep=True), reply.get("status")
        self._status_due = now + self._context.spread(_STATUS_INTERVAL)
        for event in sweep_events(old, status):
            self._context.recorder.record("Sweep", self._metadata, event)


def _status_in(body: Object) -> SweepStatus:
    try:
        return SweepStatus.model_validate(body.get("status", {}))
    except ValidationError:
        # It all follows from the Trials.
        return SweepStatus()
