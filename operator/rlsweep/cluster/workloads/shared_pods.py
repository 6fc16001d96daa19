"""A sweep's shared pods: keeps as many coming as its trials need, and removes what is left of old ones."""

import asyncio
import dataclasses
from dataclasses import dataclass
from datetime import timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.names import shared_job_name
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.cluster.attempt_list import LIST_ANNOTATION, SHARED_LABEL, AttemptList
from rlsweep.cluster.kube.cache import ObjectCache
from rlsweep.cluster.kube.resources import JOBS, ApiError, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.workloads import wait_causes
from rlsweep.cluster.workloads.base import GRACE, Wake
from rlsweep.cluster.workloads.job_objects import JobObjects
from rlsweep.cluster.workloads.kept_jobs import KeptJobs
from rlsweep.cluster.workloads.lost_nodes import node_trouble
from rlsweep.cluster.workloads.pod_template import BadTemplate
from rlsweep.cluster.workloads.refusals import Refusals
from rlsweep.cluster.workloads.shared_manifest import shared_job
from rlsweep.cluster.workloads.views import JobView, PodView, job_view, pod_view
from rlsweep.cluster.workloads.volumes import claim_of

# All of the sweep's Jobs are alike, so they back off as one.
_NEXT_JOB = "next"
_LOST_TO_STALL, _LONGEST_PAUSE = 3, 60


@dataclass(frozen=True)
class SharedJob(JobView):
    built_from: str = ""


@dataclass(frozen=True)
class SharedPod(PodView):
    built_from: str = ""
    listed: AttemptList = dataclasses.field(default_factory=AttemptList)

    @property
    def running(self) -> bool:
        return bool(self.start_time) and self.termination is None


def _job_view(job: Object) -> SharedJob:
    # They belong to no one trial, so the caches group Jobs by their uid and pods by their name.
    fields = vars(job_view(job)) | {"trial": job["metadata"]["uid"]}
    return SharedJob(**fields, built_from=job["metadata"]["labels"].get(SHARED_LABEL, ""))


def _pod_view(pod: Object) -> SharedPod:
    metadata = pod["metadata"]
    return SharedPod(
        **vars(pod_view(pod)) | {"trial": metadata["name"]},
        built_from=metadata["labels"].get(SHARED_LABEL, ""),
        listed=AttemptList.parse(metadata.get("annotations", {}).get(LIST_ANNOTATION)),
    )


class SharedPods:
    def __init__(self, context: Context, namespace: str, sweep_uid: str, wake: Wake) -> None:
        self._context, self._wake = context, wake
        self.objects = JobObjects(context, namespace, sweep_uid, wake)
        self._jobs, self._pods = ObjectCache(_job_view), ObjectCache(_pod_view)
        self.objects.jobs, self.objects.pods = self._jobs, self._pods  # type: ignore[assignment]
        self.kept = KeptJobs(context.settings.keep_finished_jobs, self._delete)
        self._causes, self._refusals = wait_causes.WaitCauses(context, namespace), Refusals()
        self._refusal: Cause | None = None
        self._number = 0
        # The uids of the Jobs that attempts have waited for.
        self._awaited: set[str] = set()
        # Those that were coming in the last pass, and how many in a row lost their pod before it started.
        self._were_coming: set[str] = set()
        self._lost, self._not_before = 0, context.now()

    def all(self) -> list[SharedPod]:
        return self._pods.all()

    def named(self, name: str) -> SharedPod | None:
        return next(iter(self._pods.of(name)), None)

    def departed(self, name: str) -> SharedPod | None:
        return self._pods.departed(name, name)

    def coming(self) -> list[tuple[SharedJob, SharedPod | None]]:
        """The Jobs whose pod is still to start, oldest first, each with that pod if it exists."""
        by_job: dict[str | None, list[SharedPod]] = {}
        for pod in self.all():
            by_job.setdefault(pod.job, []).append(pod)
        result = []
        for job in self._jobs.all():
            # A Job that a queue has suspended replaces the pod that it deletes.
            pods = [pod for pod in by_job.get(job.uid, []) if not (job.suspended and pod.deleted_by)]
            if not job.finished and not any(p.start_time or p.termination or p.deleted_by for p in pods):
                result.append((job, next(iter(pods), None)))
        return result

    def failed_unused(self) -> list[SharedPod]:
        """Once each, the pods that ended before they were sent anything. Trials must learn why."""
        failed = [
            pod
            for pod in self.all()
            if pod.job in self._awaited
            and pod.listed == AttemptList()
            and pod.termination
            and not pod.deleted_by
        ]
        self._awaited -= {pod.job for pod in failed}
        return failed

    async def provide(
        self, sweep: Sweep, built_from: str, waiting: Trial | None, needed: int, useful: int
    ) -> Cause | None:
        """Have `needed` pods coming, and at most `useful`. Returns what holds them up for `waiting`."""
        coming: list[tuple[SharedJob, SharedPod | None]] = []
        running = {pod.job for pod in self.all() if pod.running}
        now_coming = self.coming()
        self._count_lost(self._were_coming - {job.uid for job, _ in now_coming})
        for job, pod in now_coming:
            if job.built_from == built_from and len(coming) < max(needed, useful):
                coming.append((job, pod))
            elif job.uid not in running:
                await self.objects.delete(job)
        self._were_coming = {job.uid for job, _ in coming}
        self._awaited |= self._were_coming
        if len(coming) >= needed or waiting is None:
            self._refusal = None
            self._refusals.forget(_NEXT_JOB)
        else:
            await self._add(sweep, waiting, needed - len(coming))
        if waiting and not self._refusal:
            for job, pod in coming:
                if cause := await self._wait_cause(job, pod, waiting):
                    return cause
        if waiting and self._lost >= _LOST_TO_STALL and not self._refusal:
            message = (
                f"{self._lost} pods in a row were deleted before they started; see the namespace's Events"
            )
            return Cause(reason=reasons.BACKING_OFF, message=message)
        return self._refusal

    async def clean_up(self) -> None:
        for name in list(self._pods.touched):
            pod = self.named(name)
            if (
                pod
                and pod.has_sidecar
                and (pod.termination or (pod.listed.close and not pod.listed.attempts))
            ):
                await self.objects.stop(pod)
            self._pods.touched.discard(name)

    async def leave_queue(self) -> None:
        """At the sweep's end. A queue may take a Job back while its pod exits, and would start it again."""
        if not any(job.queued_by_kueue and not job.finished for job in self._jobs.all()):
            return
        await asyncio.sleep(GRACE.total_seconds())
        await self.objects.relist()
        ending = {pod.job for pod in self.all() if pod.listed.close and not pod.deleted_by}
        for job in self._jobs.all():
            if not job.finished and (job.suspended or job.uid not in ending):
                await self.objects.delete(job)

    def keep_finished(self, in_use: set[str]) -> None:
        """`in_use` names the pods whose logs are still needed."""
        needed = {pod.job for pod in self.all() if pod.name in in_use or not pod.finished}
        for uid in self._jobs.touched - needed:
            self._jobs.touched.discard(uid)
            if any(job.finished for job in self._jobs.of(uid)):
                self.kept.add(uid, self._context.now())

    def _count_lost(self, jobs: set[str]) -> None:
        """Those Jobs are no longer coming. No attempt had been given to them, so none backs off for them."""
        pods = [pod for pod in self.all() if pod.job in jobs] if jobs else []
        if any(pod.start_time for pod in pods):
            self._lost = 0
        elif jobs - {pod.job for pod in pods if pod.termination and not pod.deleted_by}:
            pause = min(2**self._lost - 1, _LONGEST_PAUSE)
            self._lost, self._not_before = self._lost + 1, self._context.now() + timedelta(seconds=pause)

    async def _add(self, sweep: Sweep, trial: Trial, count: int) -> None:
        now = self._context.now()
        if self._lost and now < self._not_before:
            self._wake(self._not_before)
            return
        if not self._refusals.may_ask(_NEXT_JOB, now):
            self._wake(self._refusals.retry_at)
            return
        try:
            for _ in range(count):
                await self._create(sweep, trial)
        except BadTemplate as error:
            self._refusal = Cause(reason=reasons.BAD_POD_TEMPLATE, message=str(error))
        except ApiError as error:
            if not error.refused:
                raise
            self._refusal = wait_causes.refusal(str(error))
        else:
            self._refusal = None
            self._refusals.forget(_NEXT_JOB)
            return
        if await self.kept.make_room(self._refusal.message):
            self._refusals.forget(_NEXT_JOB)
        self._refusals.refused(_NEXT_JOB, now)
        self._wake(self._refusals.retry_at)

    async def _create(self, sweep: Sweep, trial: Trial) -> None:
        numbers = (job.name.rpartition("-p")[2] for job in self._jobs.all())
        # After a name turns out to be taken, the next pass lists the Jobs and then tries the next one.
        self._number = max([self._number, *(int(each) for each in numbers if each.isdecimal())]) + 1
        name, folder_exists = shared_job_name(sweep, self._number), any(pod.running for pod in self.all())
        manifest = shared_job(sweep, trial, self._context.settings, name, folder_exists)
        try:
            reply = await self._context.kube.create(JOBS, manifest)
        except ApiError as error:
            self._number -= error.refused
            raise
        job = self._jobs.see(reply)
        self._awaited.add(job.uid)
        self._were_coming.add(job.uid)
        self._context.health.expect(JOBS, reply)

    async def _wait_cause(self, job: SharedJob, pod: SharedPod | None, trial: Trial) -> Cause | None:
        now = self._context.now()
        if trial.status.attempt and now - trial.status.attempt.creation_time < GRACE and not job.suspended:
            return None
        if pod and (trouble := await node_trouble(self._context, pod)):
            return trouble
        cause = await self._causes.find(job, pod, claim_of(trial.spec.folder))
        if cause and cause.reason == reasons.QUOTA_EXCEEDED:
            await self.kept.make_room_for_pod(job.uid, cause.message, now)
        return cause

    async def _delete(self, uid: str) -> None:
        self._awaited.discard(uid)
        for job in self._jobs.of(uid):
            await self.objects.delete(job)
