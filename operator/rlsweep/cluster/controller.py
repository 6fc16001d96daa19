"""Keeps one Reconciler for each Sweep, and hands each watch event to the right one."""

import asyncio
import logging
from collections import Counter

from rlsweep.cluster import prometheus
from rlsweep.cluster.kube.resources import SWEEP_UID_LABEL, SWEEPS, ApiError, Kind, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.reconciler import Reconciler

_log = logging.getLogger(__name__)
_RELIST_SECONDS = 30


class Controller:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._workers: dict[str, tuple[Reconciler, asyncio.Task[None]]] = {}
        # Set once Sweeps could be listed, which shows that the CRDs are there.
        self.ready = asyncio.Event()

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> None:
        self._context.health.on_event(kind, body)
        self._route(kind, body, deleted)

    def on_trial_deleted(self, sweep_uid: str) -> None:
        if sweep_uid in self._workers:
            self._workers[sweep_uid][0].recount()

    def on_trial_changed(self, sweep_uid: str, name: str) -> None:
        if sweep_uid in self._workers:
            self._workers[sweep_uid][0].see_trial(name)

    def on_orphaned_trial(self, namespace: str, sweep: str) -> None:
        for worker, _ in self._workers.values():
            if (worker.namespace, worker.name) == (namespace, sweep):
                worker.recount()

    def compare_trial_counts(self, namespace: str | None, counts: Counter[str]) -> None:
        """`counts` holds the number of Trials that each Sweep has there, by its uid."""
        for uid, (worker, _) in self._workers.items():
            if namespace in (None, worker.namespace) and counts[uid] != worker.stored.trials.total:
                worker.recount()

    async def run(self) -> None:
        self._context.health.listed = self._context.now()
        recording = asyncio.create_task(self._context.recorder.run())
        try:
            while True:
                try:
                    await self._relist()
                    self.ready.set()
                    await asyncio.sleep(_RELIST_SECONDS)
                except ApiError as error:
                    _log.warning("cannot list Sweeps: %s", error)
                    await asyncio.sleep(2)
        finally:
            tasks = [recording, *self._context.lists.tasks, *(task for _, task in self._workers.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def measure(self) -> None:
        statuses = [worker.stored for worker, _ in self._workers.values()]
        phases = Counter(status.phase for status in statuses)
        for phase in ("Pending", "Running", "Suspended", "Succeeded", "Failed"):
            prometheus.SWEEPS.labels(phase).set(phases[phase])
        for phase in ("Pending", "Running", "Succeeded", "Pruned", "Failed"):
            prometheus.TRIALS.labels(phase).set(
                sum(getattr(status.trials, phase.lower()) for status in statuses)
            )
        prometheus.STALLED.set(sum(status.condition("Stalled") is not None for status in statuses))

    def _route(self, kind: Kind, body: Object, deleted: bool) -> None:
        metadata = body["metadata"]
        uid = metadata["uid"] if kind == SWEEPS else metadata.get("labels", {}).get(SWEEP_UID_LABEL)
        if uid in self._workers:
            worker = self._workers[uid][0]
            if metadata["namespace"] == worker.namespace:
                worker.on_event(kind, body, deleted)
        elif kind == SWEEPS and not deleted:
            worker = Reconciler(self._context, body)
            task = asyncio.create_task(worker.run())
            self._workers[uid] = worker, task
            task.add_done_callback(lambda _: self._workers.pop(uid))

    async def _relist(self) -> None:
        """Catch up on what the watch missed."""
        missing = set(self._workers)
        namespaces: list[str | None] = [*self._context.settings.watch_namespaces] or [None]
        for namespace in namespaces:
            async for page in self._context.kube.pages(SWEEPS, namespace):
                for body in page["items"]:
                    missing.discard(body["metadata"]["uid"])
                    self._context.health.expect(SWEEPS, body)
                    self._route(SWEEPS, body, deleted=False)
        for uid in missing & self._workers.keys():
            self._workers[uid][0].resync()
        self._context.health.listed = self._context.now()
