"""The default workload: one Job, with one pod, for each attempt."""

import dataclasses
from collections.abc import Callable

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.kube.log_follower import LogFollower
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.kube.resources import (
    ATTEMPT_LABEL,
    JOBS,
    PODS,
    TRIAL_UID_LABEL,
    ApiError,
    Kind,
    Object,
    controller_of,
)
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads import wait_causes
from rlsweep.cluster.workloads.base import BATCH_WINDOW, GRACE, AttemptState, Termination, Wake
from rlsweep.cluster.workloads.freed_quota import RETRY_ANNOTATION, FreedQuota
from rlsweep.cluster.workloads.job_clean_up import JobCleanUp
from rlsweep.cluster.workloads.job_manifest import QUEUE_LABEL, job_for
from rlsweep.cluster.workloads.job_objects import JobObjects
from rlsweep.cluster.workloads.lost_nodes import dated_to_outage, node_trouble, vanished_ending
from rlsweep.cluster.workloads.pod_template import BadTemplate
from rlsweep.cluster.workloads.queued_job import GATE, make_resumable, store_values
from rlsweep.cluster.workloads.refusals import Refusals
from rlsweep.cluster.workloads.views import JobView, PodView
from rlsweep.cluster.workloads.volumes import claim_of


class JobWorkload:
    ahead = 0

    def __init__(self, context: Context, trials: TrialStore, wake: Wake) -> None:
        self._context, self._kube, self._trials, self._wake = context, context.kube, trials, wake
        self._namespace = trials.sweep.namespace or ""
        self._objects = JobObjects(context, self._namespace, trials.sweep.uid, wake)
        self._clean_up = JobCleanUp(context, trials, self._objects, wake)
        self._causes = wait_causes.WaitCauses(context, self._namespace)
        # By trial, the attempt whose Job we have seen: if that Job is missing, it was deleted.
        self._launched: dict[str, int] = {}
        self._refusals, self._freed = Refusals(), FreedQuota()
        self._folder_exists = False
        # Something suspends this sweep's Jobs as they are created, although they name no queue.
        self._queued = False

    @staticmethod
    def handles(spec: SweepSpec) -> bool:
        return True

    async def relist(self) -> None:
        await self._objects.relist()

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> list[tuple[str, str]]:
        trial = body["metadata"].get("labels", {}).get(TRIAL_UID_LABEL, "")
        before = self._objects.pods.of(trial)
        view = self._objects.see(kind, body, deleted)
        if not isinstance(view, PodView):
            return []
        after = self._objects.pods.of(trial)
        if len(after) > len(before):
            self._freed.take(view.job or "", self._context.now())
        elif len(after) < len(before) or sum(p.finished for p in after) > sum(p.finished for p in before):
            self._freed.add(self._context.now())
        return [(view.trial, view.name)] if view.termination else []

    def is_started(self, trial: Trial, attempt: Attempt) -> bool:
        job, pod = self._objects.find(trial, attempt)
        if job and not (pod or attempt.pod) and self._objects.gated_pod(job):
            return False
        return self._has_run(trial, attempt) or bool(job or pod)

    def is_being_created(self, trial: Trial, attempt: Attempt) -> bool:
        if attempt.pod:
            return False
        uid = trial.metadata.uid
        has_pod = any(pod.attempt == attempt.number or not pod.finished for pod in self._objects.pods.of(uid))
        return not has_pod and not any(job.suspended for job in self._objects.jobs.of(uid))

    def is_in_queue(self, trial: Trial) -> bool:
        return any(job.template and not job.finished for job in self._objects.jobs.of(trial.metadata.uid))

    async def start(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> None:
        now = self._context.now()
        if not self._refusals.may_ask(trial.name, now):
            self._wake(max(self._refusals.retry_at or now, now + BATCH_WINDOW))
            return
        job, _ = self._objects.find(trial, attempt)
        if attempt.number > 1 and job is None and not await self._clear_earlier_attempts(trial, attempt):
            self._wake(now + GRACE / 2)
            return
        try:
            cause = await self._launch(self._manifest(sweep, trial, attempt), sweep.spec, trial, attempt)
        except BadTemplate as error:
            cause = Cause(reason=reasons.BAD_POD_TEMPLATE, message=str(error))
        except ApiError as error:
            if not error.refused:
                raise
            cause = wait_causes.refusal(str(error))
        if cause is None:
            self._refusals.forget(trial.name)
            self._wake(now + GRACE)
            return
        if await self._clean_up.kept.make_room(cause.message):
            self._refusals.forget(trial.name)
        self._refusals.refused(trial.name, now)
        self._trials.set_waiting(trial, cause)
        self._wake(now)

    async def stop(self, trial: Trial, attempt: Attempt) -> None:
        job, pod = self._objects.find(trial, attempt)
        if pod and pod.start_time:
            if not pod.termination:
                await self._objects.stop(pod)
        elif job:
            await self._objects.delete(job)
        elif not self.is_started(trial, attempt):
            # Its Job may have been made just before a crash, so `state` has to look for it.
            self._launched[trial.name] = attempt.number
            self._wake(self._context.now())

    async def flush(self, sweep: Sweep) -> None:
        pass

    async def state(self, trial: Trial, attempt: Attempt) -> AttemptState | None:
        def vanished() -> bool:
            return pod is None and bool(
                attempt.pod or (job.finished if job else self._has_run(trial, attempt))
            )

        job, pod = self._objects.find(trial, attempt)
        if vanished() and attempt.exit_time is None:
            # The two watches run apart, so only a fresh list can prove that no pod is there.
            await self._objects.relist(trial.metadata.uid)
            job, pod = self._objects.find(trial, attempt)
        if job:
            self._launched[trial.name] = attempt.number
            if not self._objects.gated_pod(job):
                self._refusals.discard(trial.name)
        gone = vanished()
        pod = pod or (self._objects.pods.departed(trial.metadata.uid, attempt.pod) if attempt.pod else None)
        state = (
            AttemptState(pod.name, pod.start_time, pod.termination, node=pod.node) if pod else AttemptState()
        )
        if pod:
            state.image_digest, state.code_hash, state.gpus = pod.image_digest, pod.code_hash, pod.gpus
        self._folder_exists |= state.start_time is not None
        if pod and state.termination:
            state.termination = _with_context(state.termination, job, pod)
        elif gone:
            node = attempt.node or state.node
            state.termination, state.waiting = await vanished_ending(self._context, node, attempt.pod, pod)
        elif job or pod:
            state.waiting = await self._wait_cause(trial, attempt, job, pod)
            state.deleting = bool(pod and pod.deleted_by)
        else:
            return None
        return state

    def output(
        self, trial: Trial, attempt: Attempt, on_line: Callable[[bytes], None], on_loss: Callable[[str], None]
    ) -> LogFollower:
        assert attempt.pod
        return LogFollower(
            self._kube, self._namespace, attempt.pod, Cursor.parse(attempt.cursor), on_line, on_loss
        )

    def forget(self, name: str, closed: bool) -> None:
        self._launched.pop(name, None)
        self._refusals.forget(name)
        if closed:
            self._objects.jobs.touched.add(self._trials.history[name].metadata.uid)

    async def clean_up(self) -> None:
        await self._clean_up.run()

    async def trim(self, wait: bool) -> None:
        await self._clean_up.trim(wait)

    def close(self) -> None:
        self._clean_up.kept.close()

    def _has_run(self, trial: Trial, attempt: Attempt) -> bool:
        return bool(attempt.pod) or self._launched.get(trial.name) == attempt.number

    def _manifest(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> Object:
        # A retry does not count on the folder, in case that is why the last attempt failed.
        return job_for(sweep, trial, self._context.settings, self._folder_exists and attempt.number == 1)

    def _can_resume(self, job: JobView, attempt: Attempt) -> bool:
        return job.template == attempt.template and not job.finished

    async def _launch(
        self, manifest: Object, spec: SweepSpec, trial: Trial, attempt: Attempt
    ) -> Cause | None:
        job, _ = self._objects.find(trial, attempt)
        if job is None:
            return await self._create(manifest, spec, trial, attempt)
        pod = self._objects.gated_pod(job)
        await self._release(job, [pod] if pod else [], make_resumable(manifest, spec, attempt), attempt)
        return None

    async def _create(
        self, manifest: Object, spec: SweepSpec, trial: Trial, attempt: Attempt
    ) -> Cause | None:
        name = manifest["metadata"]["name"]
        if self._queued or QUEUE_LABEL in manifest["metadata"]["labels"]:
            make_resumable(manifest, spec, attempt)
        try:
            reply = await self._kube.create(JOBS, manifest)
        except ApiError as error:
            if (
                error.status != 409
                or controller_of(await self._kube.get(JOBS, self._namespace, name)) == trial.metadata.uid
            ):
                raise
            return Cause(reason=reasons.NAME_TAKEN, message=f"an unrelated Job is named {name}; delete it")
        job = self._objects.jobs.see(reply)
        self._context.health.expect(JOBS, reply)
        if job.suspended and job.template is None:
            # A default queue has taken it. Replace it, while it is last in line, with a Job that can resume.
            self._queued = True
            await self._objects.delete(job)
        else:
            self._launched[trial.name] = attempt.number
        return None

    async def _release(
        self, job: JobView, pods: list[PodView], values: dict[str, str], attempt: Attempt
    ) -> None:
        """Give the pods that wait at the gate to this attempt."""
        owner = {"apiVersion": JOBS.api_version, "kind": "Job", "name": job.name, "uid": job.uid}
        metadata = {"name": job.config_map, "namespace": self._namespace, "ownerReferences": [owner]}
        await store_values(self._kube, metadata, values)
        for pod in pods:
            spec = {"schedulingGates": [{"name": gate} for gate in pod.gates if gate != GATE]}
            await self._objects.patch(PODS, pod, spec, labels={ATTEMPT_LABEL: str(attempt.number)})

    async def _clear_earlier_attempts(self, trial: Trial, attempt: Attempt) -> bool:
        """Take over the trial's Job if a queue holds it, or else remove it. True once a new Job is due."""
        uid, reusable = trial.metadata.uid, None
        for job in self._objects.jobs.of(uid):
            if job.held:
                self._trials.set_waiting(trial, wait_causes.held(job))
                return False
            if self._can_resume(job, attempt):
                reusable = job
            else:
                await self._objects.delete(job)
        if not self._objects.writers(uid):
            await self._objects.relist(uid)
        if writers := self._objects.writers(uid):
            self._trials.set_waiting(trial, await node_trouble(self._context, writers[0]))
        elif reusable and (reusable.suspended or self._objects.gated_pod(reusable)):
            await self._objects.patch(JOBS, reusable, {}, labels={ATTEMPT_LABEL: str(attempt.number)})
        elif reusable and self._context.now() - attempt.creation_time >= GRACE:
            # The Job should have failed or made its next pod by now, so say why it has not.
            self._trials.set_waiting(trial, await self._causes.find(reusable, None, None))
        else:
            self._trials.set_waiting(trial, None)
        return not writers and not self._objects.jobs.of(uid)

    async def _wait_cause(
        self, trial: Trial, attempt: Attempt, job: JobView | None, pod: PodView | None
    ) -> Cause | None:
        overdue = self._context.now() - attempt.creation_time >= GRACE
        if pod and overdue and (trouble := await node_trouble(self._context, pod)):
            return trouble
        begun = attempt.start_time or (pod and (pod.start_time or pod.deleted_by))
        if job is None or begun or not (overdue or job.suspended):
            return None
        if pod is None and self._objects.gated_pod(job) and not job.suspended:
            # `start` is about to release it, or has said why it cannot.
            return attempt.waiting
        return await self._start_cause(trial, job, pod)

    async def _start_cause(self, trial: Trial, job: JobView, pod: PodView | None) -> Cause | None:
        cause = await self._causes.find(job, pod, claim_of(trial.spec.folder))
        if cause and cause.reason == reasons.QUOTA_EXCEEDED:
            now = self._context.now()
            await self._clean_up.kept.make_room_for_pod(job.uid, cause.message, now)
            if self._freed.give_to(job.uid, now):
                await self._objects.patch(JOBS, job, {}, annotations={RETRY_ANNOTATION: now.isoformat()})
        return cause


def _with_context(ended: Termination, job: JobView | None, pod: PodView) -> Termination:
    if ended.interruption and pod.lost_at:
        return dated_to_outage(ended, pod.lost_at)
    if ended.interruption and job and job.suspended:
        cause = Cause(reason=ended.interruption.reason, message=f"Job {job.name} was suspended")
        return dataclasses.replace(ended, interruption=cause)
    return ended
