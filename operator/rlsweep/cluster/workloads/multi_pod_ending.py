"""Ends an attempt once one of its pods has gone, and waits until every one of them has stopped."""

import dataclasses
from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.trial import Attempt, TrialStatus
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.resources import JOBS, ApiError
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.workloads.base import Termination, Wake
from rlsweep.cluster.workloads.job_objects import JobObjects
from rlsweep.cluster.workloads.lost_nodes import may_still_run, node_trouble
from rlsweep.cluster.workloads.multi_pod_logs import Failure, failure_of, last_lines
from rlsweep.cluster.workloads.multi_pod_outcome import outcome
from rlsweep.cluster.workloads.multi_pod_ranks import Ranks
from rlsweep.cluster.workloads.pod_termination import STOP_DEADLINE
from rlsweep.cluster.workloads.views import PodView
from rlsweep.metrics.trial_warnings import warn

# How long the other pods have to exit by themselves: after a failure, and after rank 0 has finished or a
# pod has only lost another, whose exit will give the real cause.
_FOLLOW_FAILURE, _FOLLOW = timedelta(seconds=5), timedelta(seconds=15)
# A command's other pods may have work of their own to finish, such as writing their part of a checkpoint.
_FINISH = timedelta(seconds=60)
# A pod that was deleted by force still has its grace period, of 30 s by default.
_KILLED = timedelta(seconds=35)
_LOG_TRIES = 5
_LOG_RETRY = timedelta(seconds=1)


class Ending:
    """The end of one attempt."""

    def __init__(
        self, context: Context, namespace: str, objects: JobObjects, wake: Wake, ranks: Ranks
    ) -> None:
        self._context, self._namespace, self._objects = context, namespace, objects
        self._wake, self._ranks, self._since = wake, ranks, context.now()
        self._failures: dict[str, Failure] = {}
        self._log_errors = 0
        # By rank, when Kubernetes noticed the loss of the node from which its pod has vanished.
        self._outages: dict[int, datetime | None] = {}

    async def advance(self, status: TrialStatus, bundled: bool) -> Termination | Cause | None:
        """How the attempt ended, or else what holds it up, if that is worth telling."""
        ranks, attempt = self._ranks, status.attempt
        assert attempt
        # Now, since a pod's log goes with it.
        await in_batches(self._read(pod) for pod in ranks.failed if pod.uid not in self._failures)
        await self._stop_the_rest(bundled)
        for pod in ranks.alive:
            if trouble := await node_trouble(self._context, pod):
                return trouble
        for rank in ranks.vanished:
            if trouble := await self._may_still_run(rank, attempt):
                return trouble
        if ranks.alive or any(pod.uid not in self._failures for pod in ranks.failed):
            return None
        outage = min(filter(None, self._outages.values()), default=None)
        ended = outcome(ranks, status, list(self._failures.values()), bundled, outage)
        if not bundled and (names := ", ".join(map(ranks.name_of, ranks.cut_short))):
            message = f"rlsweep deleted {names}, still running {_FINISH.seconds} s after rank 0 had finished"
            warn(status, reasons.POD_DISMISSED, f"{message}; have rank 0 wait for any work that matters")
        return dataclasses.replace(ended, node_lost=True) if 0 in self._outages else ended

    async def _stop_the_rest(self, bundled: bool) -> None:
        ranks, job = self._ranks, self._ranks.job
        if job and job.suspended:
            # The Job deletes its pods. One that failed first would keep it from ever running again.
            return
        disturbed = ranks.vanished or ranks.interrupted
        explained = any(not failure.lost_peer for failure in self._failures.values())
        late = not bundled and ranks.left_behind
        patience = _FINISH if ranks.head_succeeded and not (bundled or late) else _FOLLOW
        due = self._since + (_FOLLOW_FAILURE if explained else patience)
        if not disturbed and ranks.alive and self._context.now() < due:
            self._wake(due)
            return
        open_job = job if job and not (job.finished or job.dismissed) else None
        uncreated = len(ranks.pods.keys() | ranks.vanished.keys() | ranks.succeeded_unseen) < ranks.size
        if ranks.head_succeeded and not (disturbed or ranks.failed or late) and open_job:
            if ranks.alive or uncreated:
                # The Job deletes the pods that it no longer needs, and is complete.
                await self._objects.patch(JOBS, open_job, {"completions": 1, "parallelism": 1})
            return
        await in_batches(map(self._objects.stop, ranks.alive))
        unplaced = uncreated or any(pod.node is None for pod in ranks.alive)
        resumable = job and job.template and ranks.gated and not ranks.alive
        if open_job and unplaced and not resumable and not any(pod.node for pod in ranks.alive):
            # No kubelet will end these. The Job fails and deletes them, but keeps the pods that have ended.
            await self._objects.patch(JOBS, open_job, {"activeDeadlineSeconds": STOP_DEADLINE})

    async def _read(self, pod: PodView) -> None:
        lines = []
        try:
            if pod.start_time:
                lines = await last_lines(self._context.kube, self._namespace, pod)
        except ApiError as error:
            self._log_errors += 1
            if error.transient and self._log_errors < _LOG_TRIES:
                self._wake(self._context.now() + _LOG_RETRY)
                return
        self._failures[pod.uid] = failure_of(pod, lines, self._context.now())

    async def _may_still_run(self, rank: int, attempt: Attempt) -> Cause | None:
        now, pod = self._context.now(), self._ranks.pods.get(rank)
        if not (name := pod.node if pod else attempt.nodes and attempt.nodes[rank]):
            return None
        label, node = pod.name if pod else f"of rank {rank}", await self._context.nodes.state(str(name), True)
        if cause := may_still_run(str(name), node, label, now):
            return cause
        if node and not node.ready:
            self._outages[rank] = node.since
        elif (pod is None or pod.start_time) and now < (due := self._ranks.vanished[rank] + _KILLED):
            self._wake(due)
            message = f"pod {label} is gone, and node {name} is given {_KILLED.seconds} s to stop it"
            return Cause(reason=reasons.INTERRUPTED, message=message)
        return None
