"""The workload of trialsPerPod: long-lived pods, each of which runs the attempts in its annotation.

An attempt is given to one running pod, and that is stored before the pod is told. It stays there until the
pod's supervisor says that it has exited, or until the pod has ended. So no attempt can run twice.
"""

import contextlib
import math
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.attempt_list import tag_of
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.kube.resources import Kind, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads.base import GRACE, AttemptState, Output, Termination, Wake
from rlsweep.cluster.workloads.lost_nodes import dated_to_outage, node_trouble, vanished_ending
from rlsweep.cluster.workloads.pod_template import BadTemplate
from rlsweep.cluster.workloads.shared_endings import ending_with_pod, own_ending
from rlsweep.cluster.workloads.shared_log import AttemptLog, PodLog
from rlsweep.cluster.workloads.shared_manifest import launch_entry, pod_hash
from rlsweep.cluster.workloads.shared_placement import Open, Placer
from rlsweep.cluster.workloads.shared_pods import SharedPods
from rlsweep.cluster.workloads.shared_sender import ListSender
from rlsweep.runtime.standalone.pod_protocol import STOP_POD

# The bundled trainer's supervisor imports its libraries before it starts anything.
_SLOW = timedelta(seconds=10)
# How long the log of a pod that has ended may keep us from knowing whether it started an attempt.
_LOG_PATIENCE = timedelta(seconds=60)


class SharedWorkload:
    def __init__(self, context: Context, trials: TrialStore, wake: Wake) -> None:
        self._context, self._trials, self._wake = context, trials, wake
        self._namespace = trials.sweep.namespace or ""
        self._pods = SharedPods(context, self._namespace, trials.sweep.uid, wake)
        self._sender = ListSender(context, trials, self._pods, wake)
        self._placer = Placer(context, trials, self._pods, self._log, wake)
        self._logs: dict[str, PodLog] = {}
        # By trial, the attempts without a pod that we were asked to start, and to stop.
        self._wanted: dict[str, int] = {}
        self._cancelled: dict[str, int] = {}
        # What keeps the attempts from getting a pod, and those that wait for an earlier one of their trial.
        self._cause: Cause | None = None
        self._blocked: dict[str, Cause | None] = {}
        # Those of them that a pod is being started for, or that a queue is to admit.
        self._awaiting_start: set[str] = set()
        # By tag, when we first saw that it had a pod, and that its pod had ended.
        self._placed_at: dict[str, datetime] = {}
        self._orphaned_at: dict[str, datetime] = {}

    @staticmethod
    def handles(spec: SweepSpec) -> bool:
        return spec.trials_per_pod is not None

    @property
    def ahead(self) -> int:
        return self._placer.ahead()

    async def relist(self) -> None:
        await self._pods.objects.relist()
        for trial in self._trials.history.active.values():
            # Deleting a Trial deletes no Job, so only a write shows that a quiet one is gone.
            if trial.status.attempt and trial.status.attempt.pod:
                self._trials.write_again(trial)

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> list[tuple[str, str]]:
        self._pods.objects.see(kind, body, deleted)
        return []

    def is_started(self, trial: Trial, attempt: Attempt) -> bool:
        return attempt.pod is not None

    def is_being_created(self, trial: Trial, attempt: Attempt) -> bool:
        return attempt.pod is None and trial.name not in self._awaiting_start

    def is_in_queue(self, trial: Trial) -> bool:
        return False

    async def start(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> None:
        if self._wanted.get(trial.name) == attempt.number:
            return
        # With a bad podTemplate no Job can be made either, and that is where it is reported.
        with contextlib.suppress(BadTemplate):
            launch_entry(sweep, trial, self._context.settings, tag_of(trial, attempt.number))
        self._wanted[trial.name] = attempt.number

    async def stop(self, trial: Trial, attempt: Attempt) -> None:
        if attempt.pod:
            self._sender.stops.add(tag_of(trial, attempt.number))
        else:
            self._wanted.pop(trial.name, None)
            self._cancelled[trial.name] = attempt.number
            self._wake(self._context.now())

    async def flush(self, sweep: Sweep) -> None:
        built_from = pod_hash(sweep.spec, self._context.settings)
        placed: dict[str, list[Open]] = {}
        waiting = []
        for trial in sorted(self._trials.history.active.values(), key=lambda trial: trial.spec.index):
            if (attempt := trial.status.attempt) and attempt.pod:
                placed.setdefault(attempt.pod, []).append((trial, attempt))
            elif attempt and self._wanted.get(trial.name) == attempt.number:
                waiting.append((trial, attempt))
        self._blocked = await self._placer.blocked(waiting)
        waiting = [each for each in waiting if each[0].name not in self._blocked]
        # Those that are left lack a pod, and not just a slot.
        waiting = await self._placer.place(sweep.spec, built_from, waiting, placed)
        await self._trials.store()
        await in_batches(
            self._sender.send(
                sweep, pod, placed.get(pod.name, []), self._log(pod.name), pod.built_from == built_from
            )
            for pod in self._pods.all()
            if pod.running
        )
        self._sender.stops.clear()
        await self._provide(sweep, built_from, waiting, placed)
        self._forget_pods(set(placed))

    async def state(self, trial: Trial, attempt: Attempt) -> AttemptState | None:
        if attempt.pod is None:
            if self._cancelled.get(trial.name) == attempt.number:
                cause = Cause(reason=reasons.INTERRUPTED, message="it was stopped before it had a pod")
                return AttemptState(termination=Termination(interruption=cause))
            wanted = self._wanted.get(trial.name) == attempt.number
            return AttemptState(waiting=self._blocked.get(trial.name, self._cause)) if wanted else None
        tag, present = tag_of(trial, attempt.number), self._pods.named(attempt.pod)
        pod = present or self._pods.departed(attempt.pod)
        state = AttemptState(attempt.pod, node=attempt.node, deleting=bool(present and present.deleted_by))
        if pod:
            state.image_digest, state.code_hash, state.gpus = pod.image_digest, pod.code_hash, pod.gpus
        ended = pod.termination if pod else None
        if pod and ended and ended.interruption:
            ended = dated_to_outage(ended, pod.lost_at)
        elif present and not ended:
            state.waiting = await node_trouble(self._context, present)
        elif not ended:
            ended, state.waiting = await vanished_ending(self._context, attempt.node, attempt.pod, pod)

        # Nothing is awaited from here on, so the log cannot move between this answer and its use.
        log = None if pod and not pod.start_time else self._log(attempt.pod)
        own = log.watch(tag, Cursor.parse(attempt.cursor)) if log else None
        if log and ended and not ended.node_lost:
            waited = self._context.now() - self._orphaned_at.setdefault(tag, self._context.now())
            # If the log has gone with its pod, it is better to train again what we did not read.
            exits = ended.message if present and not present.deleted_by else ""
            log.finish(exits, at_once=waited >= _LOG_PATIENCE and _is_stuck(log, ended))
        state.start_time = attempt.start_time or (own.start_time if own else None)
        exit = own.exit if own else None
        if pod and (state.start_time or not (exit or ended)) and self._placer.is_queued(attempt, pod):
            # Until the attempt whose slot it takes has been closed, too many trials would be running.
            state.start_time = None
        elif exit and exit.stopped != STOP_POD:
            state.termination = own_ending(exit, attempt.pod)
            # What was left of a resumed trial says nothing of how long trials take.
            if not attempt.resume_step:
                self._placer.note_exit(exit)
        elif ended is None:
            state.waiting = state.waiting or self._why_not_started(tag, state, log)
        elif log is None or log.done or ended.node_lost or state.start_time or exit:
            listed = len(pod.listed.attempts) if pod else 0
            state.termination = ending_with_pod(ended, trial, log, exit, bool(state.start_time), listed)
        else:
            state.waiting = self._why_not_started(tag, state, log)
        return state

    def output(
        self, trial: Trial, attempt: Attempt, on_line: Callable[[bytes], None], on_loss: Callable[[str], None]
    ) -> Output:
        assert attempt.pod
        log, tag, cursor = self._log(attempt.pod), tag_of(trial, attempt.number), attempt.cursor
        own: AttemptLog = log.watch(tag, Cursor.parse(cursor))
        if own.callbacks or own.cursor.count != Cursor.parse(cursor).count:
            own = log.watch(tag, Cursor.parse(cursor), again=True)
        own.callbacks = on_line, on_loss
        return own

    def forget(self, name: str, closed: bool) -> None:
        for by_trial in (self._wanted, self._cancelled, self._blocked):
            by_trial.pop(name, None)
        index = name.rpartition("-")[2]
        by_tags: list[dict[str, Any]] = [self._placed_at, self._orphaned_at]
        for by_tag in by_tags + [log.attempts for log in self._logs.values()]:
            for tag in [tag for tag in by_tag if tag.partition(".")[0] == index]:
                del by_tag[tag]

    async def clean_up(self) -> None:
        await self._pods.clean_up()

    async def trim(self, wait: bool) -> None:
        if wait:
            await self._pods.leave_queue()
        await self._pods.kept.trim(wait)

    def close(self) -> None:
        self._pods.kept.close()
        for log in self._logs.values():
            log.close()

    def _log(self, pod: str) -> PodLog:
        if pod not in self._logs:
            self._logs[pod] = PodLog(
                self._context.kube, self._namespace, pod, lambda: self._wake(self._context.now())
            )
        self._logs[pod].raise_crash()
        return self._logs[pod]

    def _why_not_started(self, tag: str, state: AttemptState, log: PodLog | None) -> Cause | None:
        now = self._context.now()
        if state.start_time or state.deleting:
            return None
        if log and (error := log.follower.error):
            message = f"the log of pod {state.pod} cannot be read from node {state.node}: {error}"
            return Cause(reason=reasons.LOG_UNREADABLE, message=message)
        if now < self._placed_at.setdefault(tag, now) + _SLOW:
            return None
        why = "its node may be overloaded" if log and log.was_used else "it may still be importing"
        message = f"pod {state.pod} is running, but has not started the trial yet; {why}"
        return Cause(reason=reasons.SLOW_START, message=message)

    async def _provide(
        self, sweep: Sweep, built_from: str, waiting: list[Open], placed: dict[str, list[Open]]
    ) -> None:
        slots, active = sweep.spec.trials_per_pod or 1, self._trials.history.active.values()
        alone = sum(bool(trial.status.alone) for trial, _ in waiting)
        needed = alone + math.ceil((len(waiting) - alone) / slots)
        # A Job keeps its place in a queue for the trials that are about to need it.
        settled = sum(len(placed.get(p.name, [])) for p in self._pods.all() if p.running and not p.deleted_by)
        soon = min(sum(not trial.status.paused for trial in active), sweep.spec.parallelism) - settled
        useful = 0 if sweep.spec.suspend else math.ceil(soon / slots)
        oldest = min(waiting, key=lambda each: each[1].creation_time)[0] if waiting else None
        cause = await self._pods.provide(sweep, built_from, oldest, needed, useful)
        if cause != self._cause:
            self._cause = cause
            self._wake(self._context.now())
        made = sum(bool(pod or job.suspended) for job, pod in self._pods.coming())
        self._awaiting_start = {trial.name for trial, _ in waiting[: made * slots]}
        if waiting:
            self._wake(self._context.now() + GRACE / 2)

    def _forget_pods(self, in_use: set[str]) -> None:
        for name in self._logs.keys() - in_use:
            if not ((pod := self._pods.named(name)) and pod.running):
                self._logs.pop(name).close()
                self._sender.forget(name)
        self._pods.keep_finished(in_use)


def _is_stuck(log: PodLog, ended: Termination) -> bool:
    """A pod that was deleted by force may still run, and its log stays open for as long as it does."""
    return bool(log.follower.error) or ended.code is None
