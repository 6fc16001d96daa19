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
from rlsweep.cluster.workloads.shared_log import Exited, PodLog
from rlsweep.cluster.workloads.shared_pods import SharedPod, SharedPods
from rlsweep.planning.samplers import sampler_named

Open = tuple[Trial, Attempt]

# A kubelet shows a pod a new list at most once a second. While trials are about as short as that, each slot
# is sent its next one in advance, or its next two if they take half as long.
_SHORT, _RECENT = timedelta(seconds=1.5), timedelta(seconds=3)


class Placer:
    def __init__(
        self, context: Context, trials: TrialStore, pods: SharedPods, log: Callable[[str], PodLog], wake: Wake
    ) -> None:
        self._context, self._trials, self._pods, self._log, self._wake = context, trials, pods, log, wake
        self._short_until, self._depth = context.now(), 1
        # How many attempts wait in their pods for a slot.
        self._queued = 0

    def ahead(self) -> int:
        spec = self._trials.spec
        # An adaptive search would have to choose without the latest results.
        blind = not (sampler_named(spec.algorithm).adaptive or spec.search.pbt)
        fills_a_pod = spec.parallelism >= (spec.trials_per_pod or 1)
        short = self._context.now() < self._short_until
        wanted = self._depth * spec.parallelism if blind and fills_a_pod and short else 0
        return max(wanted, self._queued) if spec.parallelism else 0

    def note_exit(self, exit: Exited) -> None:
        took = exit.time - exit.started if exit.code == 0 and exit.started else _SHORT
        self._short_until = self._context.now() + (_RECENT if took < _SHORT else timedelta())
        self._depth = 2 if took < _SHORT / 2 else 1

    def is_queued(self, attempt: Attempt, pod: SharedPod) -> bool:
        """Whether it has not started, and the attempts that have started fill its pod."""
        slots = self._trials.spec.trials_per_pod or 1
        if attempt.start_time or len(pod.listed.attempts) <= slots:
            return False
        opened = (trial.status.attempt for trial in self._trials.history.active.values())
        return sum(bool(each and each.pod == pod.name and each.start_time) for each in opened) >= slots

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
        """Fill the fullest pods first, so that others can empty. Returns the attempts that need a new pod."""
        slots = spec.trials_per_pod or 1
        failed = [pod for pod in self._pods.failed_unused() if pod.built_from == built_from]
        current = [pod for pod in self._pods.all() if pod.built_from == built_from]
        pods = [pod for pod in current if waiting and await self._takes_attempts(pod)]
        pods.sort(key=lambda pod: -len(placed.get(pod.name, [])))
        self._queued = sum(max(0, len(placed.get(pod.name, [])) - slots) for pod in current)
        # How many more may run at once. An attempt that is queued in a full pod adds none.
        room = spec.parallelism - sum(map(len, placed.values())) + self._queued
        left: list[Open] = []
        for trial, attempt in sorted(waiting, key=lambda each: not each[0].status.alone):
            host = None
            if room > 0:
                room -= 1
                host = next((pod for pod in pods if _has_room(placed.get(pod.name, []), trial, slots)), None)
                # As with a Job for each attempt, a pod that could not start costs one attempt.
                host = host or (failed.pop() if failed else None)
                left += [] if host else [(trial, attempt)]
            elif room == 0:
                full = (pod for pod in pods if len(placed.get(pod.name, [])) >= slots)
                free = (pod for pod in full if _has_room(placed[pod.name], trial, (1 + self._depth) * slots))
                host = min(free, key=lambda pod: len(placed[pod.name]), default=None)
                self._queued += host is not None
            if host:
                self._give(trial, attempt, host)
                placed.setdefault(host.name, []).append((trial, attempt))
        return left

    async def _takes_attempts(self, pod: SharedPod) -> bool:
        ending = pod.listed.close or pod.deleted_by or pod.stopping
        return pod.running and not ending and not await node_trouble(self._context, pod)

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
