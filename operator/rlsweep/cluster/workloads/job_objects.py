"""A sweep's Jobs and pods as last seen, and the writes that change them."""

from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.kube.cache import ObjectCache, View
from rlsweep.cluster.kube.resources import JOBS, PODS, TRIAL_UID_LABEL, Kind, Object, unless_gone
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.workloads.base import BATCH_WINDOW, Wake
from rlsweep.cluster.workloads.pod_termination import STOP_DEADLINE
from rlsweep.cluster.workloads.views import JobView, PodView, job_view, pod_view


class JobObjects:
    def __init__(self, context: Context, namespace: str, sweep_uid: str, wake: Wake) -> None:
        self._context, self._kube, self._wake = context, context.kube, wake
        self._namespace, self._sweep_uid = namespace, sweep_uid
        self.jobs, self.pods = ObjectCache(job_view), ObjectCache(pod_view)

    async def relist(self, trial: str | None = None) -> None:
        """List the objects of the Trial with that uid, or else of the whole sweep."""
        # Jobs first: a Job that had finished by then has no pod that the second list could miss.
        await self._relist(JOBS, self.jobs, trial)
        await self._relist(PODS, self.pods, trial)

    def see(self, kind: Kind, body: Object, deleted: bool = False) -> View:
        return (self.jobs if kind == JOBS else self.pods).see(body, deleted)

    def find(self, trial: Trial, attempt: Attempt) -> tuple[JobView | None, PodView | None]:
        uid = trial.metadata.uid
        job = next((job for job in self.jobs.of(uid) if job.attempt == attempt.number), None)
        pods = (p for p in self.pods.of(uid) if p.attempt == attempt.number and not p.gated)
        return job, next((pod for pod in pods if attempt.pod in (None, pod.name)), None)

    def gated_pod(self, job: JobView) -> PodView | None:
        pods = self.pods.of(job.trial) if job.template else ()
        return next(
            (p for p in pods if p.job == job.uid and p.gated and not (p.deleted_by or p.finished)), None
        )

    def writers(self, trial: str) -> list[PodView]:
        """The trial's pods that may still write to its folder."""
        return [pod for pod in self.pods.of(trial) if not (pod.finished or pod.gated)]

    async def stop(self, pod: PodView) -> None:
        if not (pod.finished or pod.stopping or pod.deleted_by):
            await self.patch(PODS, pod, {"activeDeadlineSeconds": STOP_DEADLINE})

    async def patch(self, kind: Kind, view: View, spec: Object, **metadata: Object | str) -> None:
        with unless_gone():
            reply = await self._kube.patch(kind, self._namespace, view.name, view.uid, spec, **metadata)
            self.see(kind, reply)

    async def delete(self, job: JobView) -> None:
        await self._kube.delete(JOBS, self._namespace, job.name, uid=job.uid)
        self.jobs.forget(job)
        self._wake(self._context.now() + BATCH_WINDOW)

    async def _relist(self, kind: Kind, cache: ObjectCache, trial: str | None) -> None:
        views: list[View] = []

        def take(body: Object) -> None:
            # Whole bodies, for many sweeps at once, would not fit in memory.
            views.append(cache.view(body))
            self._context.health.expect(kind, body)

        if trial:
            version = await self._kube.each(kind, self._namespace, f"{TRIAL_UID_LABEL}={trial}", take)
        else:
            version = await self._context.lists.each(kind, self._namespace, self._sweep_uid, take)
        cache.relist(views, version, trial)
