"""Curves of any metric. A Trial stores only the objective's, so these come from the trials' reports."""

import itertools
import threading
from collections.abc import Callable

import numpy

from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import Backend, Snapshot
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.client.history import Reports, reports_of
from rlsweep.client.series import (
    METRICS_FOR,
    STEP,
    TIME,
    Series,
    against,
    axis_metric,
    by_even_time,
    series_of,
)
from rlsweep.server.background import Job, Say
from rlsweep.web.page_data import Data

MOST_TRIALS = 100
_MOST_POINTS = 500
_KEPT_TRIALS = 3 * MOST_TRIALS
_REST_SECONDS, _REST_AFTER_ERROR_SECONDS = 2, 30
_NOTHING: Series = (numpy.zeros(0), numpy.zeros(0))
# By name: the Trial as it was when its reports were read, each metric, and whether that was all.
_Read = dict[str, tuple[Trial, dict[str, Series], bool]]


class CurveFeed:
    def __init__(self, backend: Callable[[Say], Backend]) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._read: _Read = {}
        self._job: Job[None] | None = None

    def lines(self, state: Snapshot, indexes: set[int], x: str, y: str) -> Data:
        spec = state.sweep.spec
        trials = [t for t in state.trials if t.spec.index in indexes and t.status.step is not None]
        with self._lock:
            stale, job = [trial for trial in trials if _is_stale(trial, self._read)], self._job
            rest = _REST_AFTER_ERROR_SECONDS if job and job.error else _REST_SECONDS
            unread = any(trial.name not in self._read for trial in stale)
            if stale and (not job or job.rested(rest) or (unread and job.wait() and not job.error)):
                job = self._job = Job(lambda say: self._read_reports(spec, stale, say))
        if job:
            job.wait(1)
        read, lines, notes = self._read, {}, set()
        for trial in trials:
            then, metrics, whole = read.get(trial.name, (trial, {}, True))
            name, values = axis_metric(x, spec, metrics), metrics.get(y, _NOTHING)
            if name is None and x == TIME:
                line = by_even_time(values, then, then.status.seconds_run(state.time))
                notes |= {"A trial that reports no time has its running time spread evenly over its steps."}
            else:
                along = (values[0], values[0]) if name == STEP else metrics.get(name or "", _NOTHING)
                line = against(values, along, by_step=x not in METRICS_FOR)
            if line is not None:
                lines[trial.spec.index] = [each.tolist() for each in line]
            if not whole and then.status.ended:
                notes.add("Some trials' reports are partly or wholly gone, with their logs.")
        pending = any(_is_stale(trial, read) for trial in trials)
        waits = job.notes[-1:] if job and not job.wait() else []
        error = job.error if job and pending else None
        status = {
            "pending": pending,
            "unread": any(trial.name not in read for trial in trials),
            "error": error,
        }
        return status | {"lines": lines, "notes": [*sorted(notes), *waits]}

    def _read_reports(self, spec: SweepSpec, trials: list[Trial], say: Say) -> None:
        logs_first = not isinstance(backend := self._backend(say), FolderBackend)
        for trial, reports, whole in reports_of(backend, spec, trials, (), say, logs_first):
            others = [each for each in self._read.items() if each[0] != trial.name]
            self._read = dict(others[-_KEPT_TRIALS:]) | {trial.name: (trial, _by_metric(reports), whole)}


def _is_stale(trial: Trial, read: _Read) -> bool:
    return trial.name not in read or _progress(read[trial.name][0]) != _progress(trial)


def _progress(trial: Trial) -> object:
    status = trial.status
    return status.phase, status.attempts, status.step, status.metrics


def _by_metric(reports: Reports) -> dict[str, Series]:
    names = set(itertools.chain.from_iterable(metrics for _, metrics in reports))
    return {name: _thinned(series_of(reports, name)) for name in names}


def _thinned(series: Series) -> Series:
    """The means of runs of neighbouring reports. The first and the last stay as they are."""
    if (count := len(series[0])) <= _MOST_POINTS:
        return series
    starts = numpy.append(0, numpy.linspace(1, count - 1, _MOST_POINTS - 1).astype(int))
    steps, values = (numpy.add.reduceat(each, starts) / numpy.diff(starts, append=count) for each in series)
    return steps, values
