"""Keeps the list in each shared pod's annotation in step with the stored Trials."""

from datetime import datetime, timedelta

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Attempt, Trial
from rlsweep.api.values import to_json
from rlsweep.cluster.attempt_list import (
    LAUNCH_BYTES,
    LIST_ANNOTATION,
    SENT_ANNOTATION,
    AttemptList,
    Entry,
    size_of,
    tag_of,
)
from rlsweep.cluster.kube.resources import PODS, ApiError
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads.base import Wake
from rlsweep.cluster.workloads.shared_log import PodLog
from rlsweep.cluster.workloads.shared_manifest import launch_entry
from rlsweep.cluster.workloads.shared_pods import SharedPod, SharedPods
from rlsweep.planning.attempts import template_hash

# A patch can delay the next one by a second, so one that only tidies up waits this long.
_TIDY_AFTER = timedelta(seconds=15)
# A kubelet can miss a change that comes while it handles another, until its next sync, 60 to 90 s later.
# So a list that is not acted on is sent again, at these times after it first asked for something.
_REPEATS = tuple(timedelta(seconds=seconds) for seconds in (2, 4, 8, 16, 32))
# A pod is closed once it has been empty this long. If we are down, its supervisor waits a little longer.
_IDLE = timedelta(seconds=5)


class ListSender:
    def __init__(self, context: Context, trials: TrialStore, pods: SharedPods, wake: Wake) -> None:
        self._context, self._trials, self._pods, self._wake = context, trials, pods, wake
        # The tags of the attempts that this pass is to stop.
        self.stops: set[str] = set()
        # By pod, when we last wrote its list, when that last asked for more, and since when it is empty.
        self._sent: dict[str, datetime] = {}
        self._asked: dict[str, datetime] = {}
        self._empty: dict[str, datetime] = {}

    async def send(
        self, sweep: Sweep, pod: SharedPod, placed: list[tuple[Trial, Attempt]], log: PodLog, current: bool
    ) -> None:
        """`current` says whether the pod was built from today's Sweep."""
        try:
            await self._send(sweep, pod, placed, log, current)
        except ApiError as error:
            if error.status != 409:
                raise
            # The kubelet has changed the pod's status since we last saw it.
            await self._pods.objects.relist()
            if (again := self._pods.named(pod.name)) and again.running:
                await self._send(sweep, again, placed, log, current)

    def forget(self, pod: str) -> None:
        for by_pod in (self._sent, self._asked, self._empty):
            by_pod.pop(pod, None)

    async def _send(
        self, sweep: Sweep, pod: SharedPod, placed: list[tuple[Trial, Attempt]], log: PodLog, current: bool
    ) -> None:
        now, old = self._context.now(), pod.listed
        entries = self._entries(sweep, old, placed, current)
        # Those whose Trial was deleted, or was closed before this operator started.
        ours = {entry.tag for entry in entries}
        entries += [Entry(tag=tag, stop=True) for tag in old.by_tag if tag not in ours | log.exited]
        log.exited &= old.by_tag.keys() | ours
        over = sweep.spec.suspend or sweep.status.ending is not None or not current
        wanted = AttemptList(attempts=entries, close=old.close or over or self._is_idle(pod.name, placed))
        if wanted.asks_more_than(old):
            self._asked[pod.name] = now
        elif (due := self._due(pod.name, wanted, old, log)) is None:
            return
        elif now < due:
            self._wake(due)
            return
        # With the version, a write that was delayed cannot put back an older list.
        annotations = {LIST_ANNOTATION: to_json(wanted.to_dict()), SENT_ANNOTATION: now.isoformat()}
        await self._pods.objects.patch(
            PODS, pod, {}, annotations=annotations, resourceVersion=str(pod.version)
        )
        self._sent[pod.name] = now
        if due := self._due(pod.name, wanted, wanted, log):
            self._wake(due)

    def _due(self, pod: str, wanted: AttemptList, old: AttemptList, log: PodLog) -> datetime | None:
        """When to send a list that asks for nothing new."""
        now = self._context.now()
        sent, asked = self._sent.setdefault(pod, now), self._asked.setdefault(pod, now)
        times = [asked + delay for delay in _REPEATS if asked + delay > sent]
        if not wanted.awaits_answer(log.exited):
            times = []
        if wanted != old:
            times.append(now if wanted.close else sent + _TIDY_AFTER)
        return min(times, default=None)

    def _entries(
        self, sweep: Sweep, old: AttemptList, placed: list[tuple[Trial, Attempt]], current: bool
    ) -> list[Entry]:
        known, entries = old.by_tag, {}
        unsent = []
        for trial, attempt in placed:
            tag = tag_of(trial, attempt.number)
            entry = known.get(tag)
            if entry is None and self._trials.is_behind(trial):
                continue
            if tag in self.stops or (entry and entry.stop):
                entries[tag] = Entry(tag=tag, stop=True)
            elif attempt.start_time:
                entries[tag] = Entry(tag=tag)
            elif entry and entry.launch:
                entries[tag] = entry
            elif current and attempt.template == template_hash(sweep.spec):
                unsent.append((trial, tag))
            else:
                # Its launch would not fit this pod, so it gets another attempt in a new one.
                entries[tag] = Entry(tag=tag, stop=True)
        room = LAUNCH_BYTES - sum(size_of(entry.launch) for entry in entries.values())
        for trial, tag in unsent:
            launch = launch_entry(sweep, trial, self._context.settings, tag)
            room -= size_of(launch)
            entries[tag] = Entry(tag=tag, launch=launch if room >= 0 else None)
        return list(entries.values())

    def _is_idle(self, pod: str, placed: list[tuple[Trial, Attempt]]) -> bool:
        if placed:
            self._empty.pop(pod, None)
            return False
        due = self._empty.setdefault(pod, self._context.now()) + _IDLE
        if self._context.now() < due:
            self._wake(due)
        return self._context.now() >= due
