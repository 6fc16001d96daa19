"""`podsPerTrial`: one Indexed Job and one headless Service for each attempt. Rank 0 reports."""

import asyncio

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.resources import Kind, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads import wait_causes
from rlsweep.cluster.workloads.base import GRACE, AttemptState, Termination, Wake
from rlsweep.cluster.workloads.job import JobWorkload
from rlsweep.cluster.workloads.lost_nodes import node_trouble
from rlsweep.cluster.workloads.multi_pod_ending import Ending
from rlsweep.cluster.workloads.multi_pod_manifest import spread_over_pods
from rlsweep.cluster.workloads.multi_pod_placement import Placement
from rlsweep.cluster.workloads.multi_pod_ranks import Ranks
from rlsweep.cluster.workloads.multi_pod_service import Services
from rlsweep.cluster.workloads.queued_job import make_resumable
from rlsweep.cluster.workloads.views import JobView
from rlsweep.metrics.trial_warnings import warn


class MultiPodWorkload(JobWorkload):
    def __init__(self, context: Context, trials: TrialStore, wake: Wake) -> None:
        super().__init__(context, trials, wake)
        # By the uid of its Trial, each open attempt.
        self._open: dict[str, Ranks] = {}
        self._services = Services(context.kube, self._namespace)
        self._placement = Placement(context, trials, self._open)
        self._endings: dict[str, Ending] = {}
        self._starting = asyncio.Lock()

    @staticmethod
    def handles(spec: SweepSpec) -> bool:
        return spec.pods_per_trial is not None

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> list[tuple[str, str]]:
        ended = super().on_event(kind, body, deleted)
        for uid, name in ended:
            if ranks := self._open.get(uid):
                ranks.note_unplaced(self._objects.pods.of(uid))
                # A deleted pod may be gone again before the next pass.
                if last := self._objects.pods.departed(uid, name):
                    ranks.remember(last)
        return ended

    def is_started(self, trial: Trial, attempt: Attempt) -> bool:
        ranks = self._ranks(trial, attempt)
        job = ranks.job
        if job is None:
            return self._has_run(trial, attempt) or bool(ranks.pods)
        if attempt.start_time or job.suspended or ranks.is_ending or ranks.missing(attempt):
            return True
        if job.template:
            return not (ranks.gated and ranks.is_complete and attempt.pod)
        return ranks.has_service

    async def start(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> None:
        async with self._starting:
            has_job = self._ranks(trial, attempt).job or self.is_in_queue(trial)
            if has_job or not self._placement.must_wait(trial, attempt):
                await super().start(sweep, trial, attempt)
            else:
                self._wake(self._context.now() + GRACE / 2)

    async def stop(self, trial: Trial, attempt: Attempt) -> None:
        ranks = self._ranks(trial, attempt)
        if not (attempt.start_time or ranks.started == ranks.size > 0) and ranks.job:
            await self._objects.delete(ranks.job)
        elif ranks.pods:
            # If rank 0 has finished, the others are about to, and a signal would fail the Job.
            await in_batches(map(self._objects.stop, () if ranks.head_succeeded else ranks.alive))
        else:
            await super().stop(trial, attempt)

    async def state(self, trial: Trial, attempt: Attempt) -> AttemptState | None:
        uid, ranks = trial.metadata.uid, self._ranks(trial, attempt)
        if not (ranks.job or ranks.pods or self._has_run(trial, attempt)):
            return None
        if set(ranks.missing(attempt)) - ranks.vanished.keys():
            # The two watches run apart, so only a fresh list can prove that a pod is not there.
            await self._objects.relist(uid)
            ranks = self._ranks(trial, attempt)
        ranks.vanished = {
            rank: ranks.vanished.get(rank, self._context.now()) for rank in ranks.missing(attempt)
        }
        self._launched[trial.name] = attempt.number
        if self.is_started(trial, attempt):
            self._refusals.discard(trial.name)
        self._record_pods(trial, attempt, ranks)
        self._compare_code(trial, ranks)
        state = self._state_of_head(trial, attempt, ranks)
        if ranks.is_ending or uid in self._endings:
            await self._end(trial, attempt, ranks, state)
        elif state.start_time:
            self._placement.leave(uid)
            troubles = [await node_trouble(self._context, pod) for pod in ranks.alive]
            state.waiting = next(filter(None, troubles), None)
        elif attempt.withdrawn:
            state.waiting = attempt.waiting
        else:
            await self._services.replace_lost_secret(ranks)
            state.waiting = await self._why_not_started(trial, attempt, ranks)
            if cause := self._placement.give_way(trial, attempt, ranks, state.waiting):
                # It is stored first, and then the attempt is stopped like any other that is withdrawn.
                attempt.withdrawn = cause
                self._trials.changed(trial)
        return state

    def forget(self, name: str, closed: bool) -> None:
        super().forget(name, closed)
        for uid in [uid for uid, ranks in self._open.items() if ranks.trial == name]:
            del self._open[uid]
            self._endings.pop(uid, None)
            self._placement.leave(uid)

    def close(self) -> None:
        super().close()
        for uid in self._open:
            self._placement.leave(uid)

    def _ranks(self, trial: Trial, attempt: Attempt) -> Ranks:
        uid = trial.metadata.uid
        if uid not in self._open or self._open[uid].number != attempt.number:
            self._open[uid] = Ranks(trial.name, attempt.number)
            self._endings.pop(uid, None)
        self._open[uid].update(attempt, self._objects.find(trial, attempt)[0], self._objects.pods.of(uid))
        return self._open[uid]

    def _manifest(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> Object:
        manifest = super()._manifest(sweep, trial, attempt)
        spread_over_pods(manifest, sweep.spec.pods_per_trial or 1, sweep.spec.trainer.bundled)
        return manifest

    def _can_resume(self, job: JobView, attempt: Attempt) -> bool:
        # A Job makes no new pod for a rank that has ended.
        return super()._can_resume(job, attempt) and not (
            job.succeeded_ranks or job.failed_ranks or job.dismissed
        )

    async def _launch(
        self, manifest: Object, spec: SweepSpec, trial: Trial, attempt: Attempt
    ) -> Cause | None:
        ranks = self._ranks(trial, attempt)
        if ranks.job is None:
            cause = await self._create(manifest, spec, trial, attempt)
            # A queue's Job needs no Service until it has been admitted.
            if cause or (job := self._ranks(trial, attempt).job) is None or job.template:
                return cause
        job = ranks.job
        assert job
        if not ranks.has_service:
            # No pod could have started without the Secret.
            cause = await self._services.create(job, spec.trainer.bundled and not ranks.started)
            ranks.has_service, ranks.refused = cause is None, cause is not None
            if cause:
                return cause
        if job.template:
            await self._release(job, ranks.gated, make_resumable(manifest, spec, attempt), attempt)
        return None

    def _record_pods(self, trial: Trial, attempt: Attempt, ranks: Ranks) -> None:
        """So that a restarted operator can tell that one has gone, and from which node."""
        if attempt.pod is None and ranks.gated and ranks.is_complete:
            attempt.pod = next((pod.name for pod in ranks.gated if pod.rank == 0), None)
            self._trials.changed(trial)
        if attempt.nodes is None and ranks.placed == ranks.size > 0:
            attempt.nodes = [
                (pod.node or "") if pod else "" for pod in map(ranks.pods.get, range(ranks.size))
            ]
            self._trials.changed_soon(trial)

    def _compare_code(self, trial: Trial, ranks: Ranks) -> None:
        """Only what rank 0 ran is recorded."""
        for field, what in (("image_digest", "image"), ("code_hash", "code")):
            if len({getattr(pod, field) for pod in ranks.pods.values()} - {None}) > 1:
                message = f"the pods of one trial ran different versions of the {what}"
                warn(trial.status, reasons.MIXED_CODE, f"{message}; give each version a name of its own")

    def _state_of_head(self, trial: Trial, attempt: Attempt, ranks: Ranks) -> AttemptState:
        if (head := ranks.head) is None:
            return AttemptState(start_time=attempt.start_time)
        state = AttemptState(head.name, attempt.start_time, node=head.node, deleting=bool(head.deleted_by))
        state.image_digest, state.code_hash = head.image_digest, head.code_hash
        state.gpus = head.gpus * head.size
        self._folder_exists |= head.start_time is not None
        # A stored start also tells a restarted operator that the Service exists.
        if not attempt.start_time and ranks.started == ranks.size and self.is_started(trial, attempt):
            state.start_time = max(pod.start_time for pod in ranks.pods.values() if pod.start_time)
            self._placement.fitted(trial, attempt)
        elif not attempt.start_time and head.start_time and (ranks.failed or ranks.head_succeeded):
            exits = (pod.termination.time for pod in ranks.pods.values() if pod.termination)
            state.start_time = max(filter(None, exits), default=head.start_time)
        return state

    async def _why_not_started(self, trial: Trial, attempt: Attempt, ranks: Ranks) -> Cause | None:
        job = ranks.job
        if job and job.suspended:
            return wait_causes.held(job)
        if job is None or not self.is_started(trial, attempt):
            # `start` is about to go on, or has said why it cannot.
            return attempt.waiting
        if self._context.now() - max(attempt.creation_time, job.creation_time) < GRACE:
            # What it waited for before it had a Job is likely to be so still.
            return attempt.waiting
        for pod in ranks.alive:
            if trouble := await node_trouble(self._context, pod):
                return trouble
        late = [pod for pod in ranks.alive if not pod.start_time] if ranks.is_complete else []
        last = min(late, key=lambda pod: (pod.node is not None, pod.waiting is None), default=None)
        if (cause := await self._start_cause(trial, job, last)) is None:
            return None
        which = f"pod {last.name} is waiting: " if last and last.name not in cause.message else ""
        message = f"{ranks.started} of {ranks.size} pods run; {which}{cause.message}"
        return Cause(reason=cause.reason, message=message)

    async def _end(self, trial: Trial, attempt: Attempt, ranks: Ranks, state: AttemptState) -> None:
        uid = trial.metadata.uid
        self._placement.leave(uid)
        if uid not in self._endings:
            self._endings[uid] = Ending(self._context, self._namespace, self._objects, self._wake, ranks)
        result = await self._endings[uid].advance(trial.status, self._trials.spec.trainer.bundled)
        if not isinstance(result, Termination):
            state.waiting = result or (None if attempt.start_time else attempt.waiting)
            return
        if attempt.exit_time is None:
            # Before the attempt is closed, so that a crash cannot leave it behind.
            if ranks.job:
                await self._services.delete(ranks.job)
            if ranks.started == ranks.size > 0:
                self._placement.made_room(trial, attempt)
        state.termination = result
