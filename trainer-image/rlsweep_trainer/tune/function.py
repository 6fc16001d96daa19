"""Runs a Tune function in the main thread, and handles its calls to `ray.tune`.

Only Tune's public names are replaced, and only once the function's own code has imported them.
"""

import copy
import functools
import inspect
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from numbers import Number
from pathlib import Path
from typing import Any

from rlsweep.runtime.standalone.hooks import when_imported
from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.failures import InvalidConfig
from rlsweep_trainer.metrics import Result
from rlsweep_trainer.recorder import Recorder
from rlsweep_trainer.tune.context import Context

# How long after SIGTERM a function has to report a checkpoint, since we cannot ask it for one.
_REPORT_SECONDS = 5.0


class _Ended(SystemExit):
    """Leaves the function once its trial has ended, as Tune does."""


class FunctionRun:
    def __init__(self, attempt: Attempt, recorder: Recorder) -> None:
        self._attempt, self._recorder = attempt, recorder
        self._checkpoint: Path | None = None
        self._lock = threading.Lock()
        self._step_start = time.monotonic()
        self._since_restore = {"time_since_restore": 0.0, "iterations_since_restore": 0}

    def patch_tune(self) -> None:
        context = Context(self._attempt)

        def replace(module: Any) -> None:
            module.report, module.get_checkpoint = self._report, self._get_checkpoint
            module.get_context = lambda: context

        # Functions that were written for Ray 2.7 to 2.42 call ray.train.
        for name in ("ray.tune", "ray.train"):
            when_imported(name, replace)

    def run(self, function: Callable[..., Any], inherited: str | None) -> None:
        self._check(function)
        shutdown, recorder = self._attempt.shutdown, self._recorder
        if recorder.ended:
            return
        with shutdown.interrupt_after(0):
            self._checkpoint = recorder.start(inherited)
        self._step_start = time.monotonic()
        try:
            with shutdown.interrupt_after(_REPORT_SECONDS):
                returned = function(copy.deepcopy(self._attempt.params))
                for result in returned if inspect.isgenerator(returned) else [returned]:
                    if result is not None:
                        self._report({"_metric": result} if isinstance(result, Number) else result)
        except SystemExit as exit_:
            if exit_.code:
                raise
        # A function with its own SIGTERM handler may return early, which does not make it done.
        if not recorder.ended:
            shutdown.check()

    def _check(self, function: Any) -> None:
        where = f"trainer.trainable: {self._attempt.training.trainable}"
        try:
            inspect.signature(function).bind({})
        except TypeError:
            raise InvalidConfig(f"{where} must be a function of one argument, the config") from None
        if self._attempt.training.export:
            cure = "remove trainer.export, or write a Trainable class with _export_model"
            raise InvalidConfig(f"{where} is a function, which has nothing to export; {cure}")

    def _get_checkpoint(self) -> Any:
        from ray.tune import Checkpoint

        return Checkpoint.from_directory(self._checkpoint) if self._checkpoint else None

    def _report(self, metrics: Any = None, checkpoint: Any = None, **keywords: Any) -> None:
        # Until Ray 2.7, metrics were keywords.
        metrics = keywords if metrics is None else metrics
        if not isinstance(metrics, Mapping):
            raise TypeError(f"a trainable reports a dict of metrics, not {metrics!r}")
        shutdown, recorder = self._attempt.shutdown, self._recorder
        with self._lock, shutdown.interrupt_after(None):
            if not recorder.ended:
                save = checkpoint and functools.partial(_copy, checkpoint)
                recorder.record(self._with_tune_fields(metrics), save, offered=True)
                self._step_start = time.monotonic()
        if recorder.ended:
            raise _Ended(0)
        # A function that saves only on some steps may use its remaining time to reach the next checkpoint.
        if checkpoint or not recorder.status.progress.checkpoint:
            shutdown.check()

    def _with_tune_fields(self, metrics: Mapping[str, Any]) -> Result:
        """`metrics` with what `Trainable.train` adds to a result."""
        before = self._recorder.counters
        seconds = metrics.get("time_this_iter_s") or time.monotonic() - self._step_start
        self._since_restore["time_since_restore"] += seconds
        self._since_restore["iterations_since_restore"] += 1
        result = dict(metrics)
        for name in ("timesteps", "episodes"):
            if (more := result.get(f"{name}_this_iter")) is not None:
                result.setdefault(f"{name}_total", before.get(f"{name}_total", 0) + more)
        result.setdefault("training_iteration", self._recorder.step + 1)
        return {
            **result,
            **self._since_restore,
            "time_this_iter_s": seconds,
            "time_total_s": before.get("time_total_s", 0) + seconds,
            "trial_id": self._attempt.name,
            "date": datetime.now().strftime("%Y-%m-%d_%H-%M-%S"),
            "timestamp": int(time.time()),
            "pid": os.getpid(),
            "hostname": socket.gethostname(),
            "config": self._attempt.params,
        }


def _copy(checkpoint: Any, folder: Path) -> None:
    checkpoint.to_directory(str(folder))
