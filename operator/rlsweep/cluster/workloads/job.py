"""The default workload: one Job, with one pod, for each attempt."""

import asyncio
import heapq
from collections.abc import Callable
from datetime import datetime

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.kube.cache import ObjectCache, View
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.log_follower import LogFollower
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.kube.resources import (
    JOBS,
    PODS,
    TRIAL_UID_LABEL,
    ApiError,
    Kind,
    Object,
    controller_of,
    unless_gone,
)
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads import wait_causes
from rlsweep.cluster.workloads.base import BATCH_WINDOW, GRACE, AttemptState, Termination, Wake
from rlsweep.cluster.workloads.job_manifest import claim_of, job_for
from rlsweep.cluster.workloads.pod_template import BadTemplate
from rlsweep.cluster.workloads.views import STOP_DEADLINE, JobView, PodView, job_view, pod_view


class JobWorkload:
    def __init__(self, context: Context, trials: TrialStore, wake: Wake) -> None:
        self._context, self._kube, self._trials, self._wake = context, context.kube, trials, wake
        self._namespace = trials.sweep.namespace or ""
        self._jobs, self._pods = ObjectCache(job_view), ObjectCache(pod_view)
        self._causes = wait_causes.WaitCauses(context, self._namespace)
        # By trial, the attempt whose Job we have seen: if that Job is missing, it was deleted.
        self._launched: dict[str, int] = {}
        # By trial, when to ask again for a Job that was refused.
        self._retry_at: dict[str, datetime] = {}
        # By uid, when each trial ended whose Job is kept for its log.
        self._kept: dict[str, datetime] = {}
        self._trimming: asyncio.Task[None] | None = None

    @staticmethod
    def handles(spec: SweepSpec) -> bool:
        return True

    async def relist(self, trial: Trial | None = None) -> None:
        uid = trial.metadata.uid if trial else None
        # Jobs first: a Job that had finished by then has no pod that the second list could miss.
        await self._relist(JOBS, self._jobs, uid)
        await self._relist(PODS, self._pods, uid)

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> list[tuple[str, str]]:
        view = (self._jobs if kind == JOBS else self._pods).see(body, deleted)
        return [(view.trial, view.name)] if isinstance(view, PodView) and view.termination else []

    def is_started(self, trial: Trial, attempt: Attempt) -> bool:
        return self._has_run(trial, attempt) or any(self._find(trial, attempt))

    async def start(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> None:
        now = self._context.now()
        if now < self._retry_at.get(trial.name, now):
            self._wake(self._retry_at[trial.name])
            return
        self._retry_at.pop(trial.name, None)
        if attempt.number > 1 and not await self._remove_earlier_attempts(trial):
            self._wake(now + GRACE / 2)
            return
        try:
            reply = await self._kube.create(JOBS, job := job_for(sweep, trial, self._context.settings))
        except BadTemplate as error:
            cause = Cause(reason=reasons.BAD_POD_TEMPLATE, message=str(error))
        except ApiError as error:
            if error.status == 409:
                name = job["metadata"]["name"]
                if controller_of(await self._kube.get(JOBS, self._namespace, name)) == trial.metadata.uid:
                    raise
                cause = Cause(
                    reason=reasons.NAME_TAKEN, message=f"an unrelated Job is named {name}; delete it"
                )
            elif error.refused:
                cause = wait_causes.refusal(str(error))
            else:
                raise
        else:
            self._jobs.see(reply)
            self._context.health.expect(JOBS, reply)
            self._launched[trial.name] = attempt.number
            self._wake(now + GRACE)
            return
        self._retry_at[trial.name] = now + GRACE
        self._trials.set_waiting(trial, cause)
        self._wake(now)

    async def stop(self, trial: Trial, attempt: Attempt) -> None:
        job, pod = self._find(trial, attempt)
        if pod and pod.start_time:
            await self._stop(pod)
        elif job:
            await self._delete(job)
        elif not self.is_started(trial, attempt):
            # Its Job may have been made just before a crash, so `state` has to look for it.
            self._launched[trial.name] = attempt.number
            self._wake(self._context.now())

    async def state(self, trial: Trial, attempt: Attempt) -> AttemptState | None:
        def vanished() -> bool:
            return pod is None and bool(
                attempt.pod or (job.finished if job else self._has_run(trial, attempt))
            )

        job, pod = self._find(trial, attempt)
        if vanished() and attempt.exit_time is None:
            # The two watches run apart, so only a fresh list can prove that no pod is there.
            await self.relist(trial)
            job, pod = self._find(trial, attempt)
        if job:
            self._launched[trial.name] = attempt.number
        gone = vanished()
        pod = pod or (self._pods.departed(trial.metadata.uid, attempt.pod) if attempt.pod else None)
        state = AttemptState(pod.name, pod.start_time, pod.termination) if pod else AttemptState()
        if gone and state.termination is None:
            what = f"pod {attempt.pod}" if attempt.pod else "its Job or pod"
            state.termination = Termination(
                interruption=Cause(reason=reasons.INTERRUPTED, message=f"{what} was deleted")
            )
        if state.termination:
            return state
        now = self._context.now()
        overdue = now - attempt.creation_time >= GRACE
        if pod and pod.deleted_by:
            state.waiting, state.deleting = wait_causes.stuck(pod, now), True
        elif job and not (attempt.start_time or state.start_time) and (overdue or job.suspended):
            state.waiting = await self._causes.find(job, pod, claim_of(trial.spec.folder))
        return state if job or pod else None

    def output(
        self, attempt: Attempt, on_line: Callable[[bytes], None], on_loss: Callable[[str], None]
    ) -> LogFollower:
        assert attempt.pod
        return LogFollower(
            self._kube, self._namespace, attempt.pod, Cursor.parse(attempt.cursor), on_line, on_loss
        )

    def forget(self, name: str, closed: bool) -> None:
        self._launched.pop(name, None)
        if closed:
            self._jobs.touched.add(self._trials.history[name].metadata.uid)

    async def clean_up(self) -> None:
        touched = self._jobs.touched | self._pods.touched
        for uid in touched:
            name = self._trials.names_by_uid.get(uid)
            if name and self._trials.is_behind(self._trials.history[name]):
                continue
            self._jobs.touched.discard(uid)
            self._pods.touched.discard(uid)
            try:
                if name:
                    await self._clean_up_trial(self._trials.history[name])
            except ApiError:
                self._jobs.touched.add(uid)
                raise

    async def trim(self, wait: bool) -> None:
        if self._trimming and (wait or self._trimming.done()):
            trimming, self._trimming = self._trimming, None
            await trimming
        if wait:
            await self._trim()
        elif self._trimming is None and len(self._kept) > self._context.settings.keep_finished_jobs:
            self._trimming = asyncio.create_task(self._trim())

    def close(self) -> None:
        if self._trimming:
            self._trimming.cancel()

    def _has_run(self, trial: Trial, attempt: Attempt) -> bool:
        return bool(attempt.pod) or self._launched.get(trial.name) == attempt.number

    def _find(self, trial: Trial, attempt: Attempt) -> tuple[JobView | None, PodView | None]:
        uid = trial.metadata.uid
        job = next((job for job in self._jobs.of(uid) if job.attempt == attempt.number), None)
        pods = [
            p for p in self._pods.of(uid) if p.attempt == attempt.number and attempt.pod in (None, p.name)
        ]
        return job, pods[0] if pods else None

    async def _relist(self, kind: Kind, cache: ObjectCache, trial: str | None) -> None:
        views: list[View] = []

        def take(body: Object) -> None:
            # Whole bodies, for many sweeps at once, would not fit in memory.
            views.append(cache.view(body))
            self._context.health.expect(kind, body)

        if trial:
            version = await self._kube.each(kind, self._namespace, f"{TRIAL_UID_LABEL}={trial}", take)
        else:
            version = await self._context.lists.each(kind, self._namespace, self._trials.sweep.uid, take)
        cache.relist(views, version, trial)

    async def _remove_earlier_attempts(self, trial: Trial) -> bool:
        """Remove the trial's earlier Jobs. True once none of their pods can still write."""
        uid = trial.metadata.uid
        for job in self._jobs.of(uid):
            if _is_held(job):
                self._trials.set_waiting(trial, wait_causes.held(job))
                return False
            await self._delete(job)
        if all(pod.finished for pod in self._pods.of(uid)):
            await self.relist(trial)
        running = [pod for pod in self._pods.of(uid) if not pod.finished]
        self._trials.set_waiting(
            trial, wait_causes.stuck(running[0], self._context.now()) if running else None
        )
        return not running and not self._jobs.of(uid)

    async def _clean_up_trial(self, trial: Trial) -> None:
        uid, status = trial.metadata.uid, trial.status
        current = status.attempt.number if status.attempt else None
        pods = [pod for pod in self._pods.of(uid) if pod.attempt != current]
        for job in self._jobs.of(uid):
            if job.attempt == current:
                continue
            if _is_held(job) and not status.ended:
                # Once let go, it would start a pod from a stale checkpoint.
                if job.makes_pods:
                    with unless_gone():
                        self._jobs.see(
                            await self._kube.patch(
                                JOBS, self._namespace, job.name, job.uid, {"parallelism": 0}
                            )
                        )
            elif not job.finished and not any(p.attempt == job.attempt and p.termination for p in pods):
                await self._delete(job)
        for pod in pods:
            # A sidecar is still running.
            await self._stop(pod)
        if status.ended and self._jobs.of(uid):
            self._kept[uid] = status.completion_time or self._context.now()

    async def _trim(self) -> None:
        excess = max(0, len(self._kept) - self._context.settings.keep_finished_jobs)
        oldest = heapq.nsmallest(excess, self._kept, self._kept.__getitem__)
        # A trial may have been reopened since.
        ended = [
            uid
            for uid in oldest
            if (name := self._trials.names_by_uid.get(uid)) and self._trials.history[name].status.ended
        ]
        await in_batches(self._delete(job) for uid in ended for job in self._jobs.of(uid))
        for uid in oldest:
            del self._kept[uid]

    async def _stop(self, pod: PodView) -> None:
        if not (pod.finished or pod.stopping or pod.deleted_by):
            with unless_gone():
                spec = {"activeDeadlineSeconds": STOP_DEADLINE}
                self._pods.see(await self._kube.patch(PODS, self._namespace, pod.name, pod.uid, spec))

    async def _delete(self, job: JobView) -> None:
        await self._kube.delete(JOBS, self._namespace, job.name, uid=job.uid)
        self._jobs.forget(job)
        self._wake(self._context.now() + BATCH_WINDOW)


def _is_held(job: JobView) -> bool:
    """Whether somebody suspended the Job who would not know to suspend its successor, as Kueue does."""
    return job.suspended and not job.queued_by_kueue and not job.finished
