"""Runs a Sweep on this machine until it ends or is interrupted."""

import importlib.util
import select
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.edits import forbidden_edit
from rlsweep.api.loading import BadInput
from rlsweep.api.names import sweep_prefix
from rlsweep.api.steering import with_steering_of
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.background import BackgroundSampler
from rlsweep.local import one_node
from rlsweep.local.allocator import Allocator
from rlsweep.local.code_record import CodeRecord
from rlsweep.local.machine import Machine, NoGpu
from rlsweep.local.process import AttemptProcess
from rlsweep.local.run_folder import RunFolder
from rlsweep.local.spawner import Spawner
from rlsweep.local.starts import check_starts, copy_start, place_of_copy
from rlsweep.local.steering import read_history, settle_interrupted, take_requests
from rlsweep.metrics.progress import has_overrun
from rlsweep.metrics.reader import Change
from rlsweep.planning import attempts, gpu_time
from rlsweep.planning.code_versions import intended
from rlsweep.planning.plan import settle
from rlsweep.planning.search_checks import check_search
from rlsweep.runtime.contract import CannotLaunch
from rlsweep.runtime.prepare import prepare, storage_failure

_POLL_SECONDS = 0.05
_STORE_SECONDS = 0.5

# Called with the Sweep and the Trials that have just been stored.
Observer = Callable[[Sweep, list[Trial]], None]


def check_runnable(sweep: Sweep, folder: RunFolder | None) -> None:
    """Raise BadInput unless the Sweep can run here, resuming from `folder` if it exists."""
    name = sweep.metadata.name
    check_search(sweep)
    if not (folder and folder.exists):
        check_starts(sweep)
    if sweep.spec.trainer.bundled and not all(map(importlib.util.find_spec, ("ray", "torch"))):
        raise BadInput(f"{name}: spec.trainer needs Ray and torch; install rlsweep with its rllib extra")
    if folder and folder.exists and (field := forbidden_edit(folder.read_sweep().spec, sweep.spec)):
        raise BadInput(
            f"{name}: spec.{field} cannot change, because the scores already in {folder.path} depend on it; "
            "rename the Sweep, or start over with --fresh"
        )


def new_sweep(given: Sweep, folder: RunFolder) -> Sweep:
    """The Sweep as a cluster would create it."""
    sweep = given.model_copy(deep=True)
    sweep.metadata.uid, sweep.metadata.creation_timestamp = str(uuid.uuid4()), _now()
    uri = sweep.spec.storage.uri if sweep.spec.storage else None
    sweep.status.folder = f"{uri.rstrip('/')}/{sweep_prefix(sweep)}" if uri else folder.uri
    return sweep


class Runner:
    def __init__(
        self,
        sweep: Sweep,
        folder: RunFolder,
        workdir: Path,
        observe: Observer = lambda sweep, trials: None,
        say: Callable[[str], None] = lambda text: None,
        require_gpu: bool = False,
    ) -> None:
        self._given, self._folder, self._workdir = sweep, folder, workdir
        self._observe, self._say = observe, say
        self._machine = Machine.this(require_gpu)
        self._allocator = Allocator(self._machine.gpus, sweep.spec.trials_per_pod, say)
        self._processes: dict[str, AttemptProcess] = {}
        self._unstored: set[str] = set()
        self._suggestion_ready = threading.Event()
        self._sampler = BackgroundSampler(self._suggestion_ready.set)
        self.interrupts = 0

    def interrupt(self) -> None:
        """Stop the trials and let them save. A second call kills them. Safe in a signal handler."""
        self.interrupts += 1

    def run(self) -> Sweep:
        with self._folder.locked() as lock:
            self._spawner = Spawner(self._workdir, lock)
            self._open()
            try:
                self._loop()
            finally:
                # Processes remain only after an error. Their supervisors now stop them.
                for process in self._processes.values():
                    process.close()
                self._spawner.close()
            self._code.close()
        return self._sweep

    def _open(self) -> None:
        folder = self._folder
        check_runnable(self._given, folder)
        sweep = self._sweep = folder.read_sweep() if folder.exists else new_sweep(self._given, folder)
        # Before the edit, which may change what the Trials that are gone seem to have been.
        self._history = read_history(folder, sweep)
        spec = SweepSpec.model_validate(with_steering_of(sweep.spec.to_dict(), self._given.spec.to_dict()))
        edited = sweep.spec.to_dict() != spec.to_dict()
        # The cause may lie outside the Sweep, such as in pip's settings.
        edited |= bool(sweep.status.ending and sweep.status.ending.reason == reasons.INSTALL_FAILED)
        sweep.spec = spec
        sweep.metadata.generation += edited
        if edited or not sweep.status.ending:
            # The time between two runs does not count toward the deadline.
            sweep.status.start_time = None
        self._code = CodeRecord(self._workdir, folder.code_record, self._say)
        folder.write_sweep(sweep)
        for trial in self._history.active.values():
            if trial.status.attempt and trial.status.attempt.start_time:
                self._processes[trial.name] = AttemptProcess(folder, sweep.spec, trial)
                # Its place was not recorded, so its share of the time is that of the likeliest one.
                self._allocator.take(trial.name, 0, trial.status.attempt.start_time)
        if (pods := sweep.spec.pods_per_trial or 1) > 1:
            self._say(one_node.notice(pods))
        if spec.max_gpu_hours and not self._machine.gpus:
            self._say("this machine has no GPU, so nothing counts toward maxGPUHours")
        self._observe(sweep, list(self._history))

    def _loop(self) -> None:
        due: datetime | None = _now()
        stored_at, handled = 0.0, 0
        while True:
            urgent = self._read_processes() or self.interrupts > handled or self._suggestion_ready.is_set()
            urgent |= take_requests(self._folder, self._sweep)
            handled = self.interrupts
            stale = self._unstored and time.monotonic() - stored_at >= _STORE_SECONDS
            if urgent or stale or (due and _now() >= due):
                due, stored_at = self._reconcile(), time.monotonic()
            status = self._sweep.status
            if status.ending or status.phase == "Suspended":
                return
            if all(process.caught_up for process in self._processes.values()) and not (due and _now() >= due):
                select.select(
                    [p.control for p in self._processes.values() if p.control], [], [], _POLL_SECONDS
                )

    def _read_processes(self) -> bool:
        """Read each attempt's output. Returns whether something happened that needs planning now."""
        urgent = False
        for name, process in list(self._processes.items()):
            trial, exited = self._history[name], process.exited
            change = process.read(self._sweep.spec, trial, last=exited)
            if exited and trial.status.attempt:
                trial.status.attempt.exit_time = _now()
            if exited and process.caught_up:
                self._close(trial, self._processes.pop(name).finish(self._sweep.spec, trial))
                change = Change.URGENT
            if change:
                self._unstored.add(name)
            urgent |= change == Change.URGENT
        return urgent

    def _reconcile(self) -> datetime | None:
        """Plan, store and act. Returns when to do so again."""
        self._suggestion_ready.clear()
        if self.interrupts:
            result = settle_interrupted(self._sweep, self._history, self._sampler)
        else:
            result = settle(self._sweep, self._history, _now(), self._sampler)
        self._unstored.update(trial.name for trial in result.trials)
        self._store()
        self._alarms = [result.wake_at] if result.wake_at else []
        for trial in list(self._history.active.values()):
            if trial.status.attempt:
                self._start_or_stop(trial)
        return _now() if self._unstored else min(self._alarms, default=None)

    def _store(self) -> None:
        trials = sorted((self._history[name] for name in self._unstored), key=lambda trial: trial.spec.index)
        for trial in trials:
            self._folder.write_trial(trial)
        self._unstored.clear()
        self._folder.write_sweep(self._sweep)
        self._observe(self._sweep, trials)

    def _start_or_stop(self, trial: Trial) -> None:
        process = self._processes.get(trial.name)
        if attempts.should_stop(trial.status, self._sweep.spec, _now()):
            if process and (due := self._saving_until(trial)):
                self._alarms.append(due)
            elif process:
                process.stop(at_once=self.interrupts > 1)
            else:
                self._close(trial, attempts.Exit(_now(), interruption=Cause(reason=reasons.INTERRUPTED)))
        elif process is None:
            try:
                self._start(trial)
            except (CannotLaunch, OSError) as error:
                reason = reasons.GPU_UNAVAILABLE if isinstance(error, NoGpu) else reasons.CANNOT_LAUNCH
                cause = storage_failure(error) or Cause(reason=reason, message=str(error))
                self._close(trial, attempts.Exit(_now(), failure=cause))

    def _saving_until(self, trial: Trial) -> datetime | None:
        """A script that has just met `stop` may be about to write that step's checkpoint file."""
        verdict = trial.status.verdict
        if not (self._sweep.spec.checkpoints.files and verdict and verdict.time) or has_overrun(trial.status):
            return None
        due = verdict.time + attempts.EXIT_GRACE
        return due if verdict.phase == "Succeeded" and _now() < due and not self.interrupts else None

    def _start(self, trial: Trial) -> None:
        folder, sweep = self._folder, self._sweep
        summary_file = folder.attempt_file(trial.name, trial.status.attempts, "summary")
        start = place_of_copy(sweep, trial, folder.start_copy(trial.name))
        launch = self._machine.launch(sweep, trial, folder.path / trial.name, summary_file, start)
        place = self._allocator.take(trial.name, launch.gpus, now := _now())
        if place is None:
            if attempts.wait_for(
                trial.status, Cause(reason=reasons.NO_FREE_GPU, message="every GPU is in use")
            ):
                self._unstored.add(trial.name)
            return
        if start:
            copy_start(trial, folder.start_copy(trial.name))
        if launch.setup.training is None:
            prepare(launch.setup, folder.path / trial.name)
            trial.status.device = "cpu" if launch.gpus and not place.gpus else None
        # Store first, so that after a crash an attempt that may have run is not mistaken for a new one.
        attempts.started(trial.status, now)
        self._count_gpus(now)
        trial.status.provenance = self._code.describe(intended(sweep.spec))
        folder.write_trial(trial)
        self._unstored.add(trial.name)
        process = AttemptProcess(folder, sweep.spec, trial)
        env = self._machine.environment(sweep.spec, launch, place, folder.gpu_tests)
        process.start(self._spawner, launch.command, env)
        self._processes[trial.name] = process

    def _close(self, trial: Trial, ending: attempts.Exit) -> None:
        pod_seconds = self._allocator.release(trial.name, ending.time)
        attempts.close(trial, self._sweep.spec, replace(ending, pod_seconds=pod_seconds))
        self._history.put(trial)
        self._unstored.add(trial.name)
        self._count_gpus(ending.time)
        if trial.spec.start:
            shutil.rmtree(self._folder.start_copy(trial.name), ignore_errors=True)

    def _count_gpus(self, now: datetime) -> None:
        for name, gpus, sharing in self._allocator.holders():
            if (attempt := self._history[name].status.attempt) and gpu_time.hold(attempt, gpus, sharing, now):
                self._unstored.add(name)


def _now() -> datetime:
    return datetime.now(UTC)
