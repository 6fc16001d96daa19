"""Gives each waiting attempt to a pod that is running, so that none waits for one that cannot start."""

from collections.abc import Callable
from datetime import timedelta

from rlsweep.api import limits
from rlsweep.api.base import Cause
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.attempt_list import tag_of, trial_of
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads.base import GRACE, Wake
from rlsweep.cluster.workloads.lost_nodes import node_trouble
from rlsweep.cluster.workloads.shared_log import PodLog
from rlsweep.cluster.workloads.shared_pods import SharedPod, SharedPods

Open = tuple[Trial, Attempt]


class Placer:
    def __init__(
        self, context: Context, trials: TrialStore, pods: SharedPods, log: Callable[[str], PodLog], wake: Wake
    ) -> None:
        self._context, self._trials, self._pods, self._log, self._wake = context, trials, pods, log, wake

    async def blocked(self, waiting: list[Open]) -> dict[str, Cause | None]:
        """The trials with an earlier attempt that is not known to have exited, and any cause of that."""
        retried = {trial_of(tag_of(trial, 1)): trial.name for trial, attempt in waiting if attempt.number > 1}
        blocked = {}
        for pod in [pod for pod in self._pods.all() if pod.running] if retried else ():
            for tag in sorted(pod.listed.by_tag.keys() - self._log(pod.name).exited):
                if name := retried.get(trial_of(tag)):
                    blocked[name] = await node_trouble(self._context, pod)
        return blocked

    async def place(
        self, spec: SweepSpec, built_from: str, waiting: list[Open], placed: dict[str, list[Open]]
    ) -> list[Open]:
        """Fill the fullest pods first, so that others can empty. Returns the attempts that are left over."""
        slots = spec.trials_per_pod or 1
        failed = [pod for pod in self._pods.failed_unused() if pod.built_from == built_from]
        pods = []
        for pod in self._pods.all() if waiting else ():
            usable = pod.running and pod.built_from == built_from and not pod.listed.close
            free = len(placed.get(pod.name, [])) < slots and not (pod.deleted_by or pod.stopping)
            if usable and free and not await node_trouble(self._context, pod):
                pods.append(pod)
        pods.sort(key=lambda pod: -len(placed.get(pod.name, [])))
        left: list[Open] = []
        for trial, attempt in sorted(waiting, key=lambda each: not each[0].status.alone):
            host = next((pod for pod in pods if _has_room(placed.get(pod.name, []), trial, slots)), None)
            # As with a Job for each attempt, a pod that could not start costs one attempt.
            if host := host or (failed.pop() if failed else None):
                self._give(trial, attempt, host)
                placed.setdefault(host.name, []).append((trial, attempt))
            else:
                left.append((trial, attempt))
        return left

    def _give(self, trial: Trial, attempt: Attempt, pod: SharedPod) -> None:
        cursor = self._log(pod.name).expect(tag_of(trial, attempt.number)) if pod.running else Cursor()
        attempt.pod, attempt.node, attempt.cursor = pod.name, pod.node, str(cursor)
        record = (trial.status.shared_pods or {}) | {str(attempt.number): pod.name}
        latest = sorted(record, key=int)[-limits.LOGGED_ATTEMPTS :]
        trial.status.shared_pods = {number: record[number] for number in latest}
        self._trials.set_waiting(trial, None)
        self._trials.changed(trial)
        self._wake(self._context.now() + (GRACE if pod.running else timedelta()))


def _has_room(placed: list[Open], trial: Trial, slots: int) -> bool:
    together = [trial, *(other for other, _ in placed)]
    return not placed or (len(placed) < slots and not any(each.status.alone for each in together))
