"""Carries out plans by hand, on a clock that the test moves."""

import random
from datetime import UTC, datetime, timedelta

from rlsweep.api.base import Cause
from rlsweep.api.loading import parse_sweep
from rlsweep.api.trial import Trial
from rlsweep.metrics.reports import Report
from rlsweep.planning import attempts, deletions, gpu_time
from rlsweep.planning.attempts import output_reader
from rlsweep.planning.history import History
from rlsweep.planning.plan import settle
from sweeps import manifest


class Playground:
    def __init__(self, **spec):
        self.given = spec
        self.sweep = parse_sweep(manifest(**spec))
        self.sweep.status.folder = "pvc://claim/test"
        self.history = History(self.sweep.spec.scoring)
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self._readers = {}
        self.plan()

    @property
    def status(self):
        return self.sweep.status

    @property
    def open(self):
        """The indexes of the trials with an open attempt."""
        return sorted(trial.spec.index for trial in self.history.active.values() if trial.status.attempt)

    def __getitem__(self, index):
        return self.history.by_index[index]

    def plan(self):
        self.last = settle(self.sweep, self.history, self.now)

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        self.plan()

    def edit(self, **changes):
        self.given |= changes
        self.sweep.spec = parse_sweep(manifest(**self.given)).spec
        self.sweep.metadata.generation += 1
        self.plan()

    def restart(self):
        """Forget all that is not stored."""
        self.sweep = parse_sweep(self.sweep.to_dict())
        self.history = History(self.sweep.spec.scoring, [Trial(**t.to_dict()) for t in self.history][::-1])
        self._readers = {index: output_reader(self.sweep.spec) for index in self._readers}
        self.plan()

    def delete(self, *indexes, seen=False):
        """Somebody deletes these Trials. If that is `seen`, they were in the operator's memory."""
        stored = self.status.model_copy(deep=True)
        losses = deletions.Losses.of(stored)
        for index in indexes if seen else ():
            losses.add(self[index])
        self.history = History(
            self.sweep.spec.scoring, [t for t in self.history if t.spec.index not in indexes]
        )
        deletions.notice_deletions(self.sweep, stored, self.history, losses, self.now)
        self.plan()

    def start(self, index, gpus=0):
        if self[index].status.attempt.start_time is None:
            attempts.started(self[index].status, self.now)
            gpu_time.hold(self[index].status.attempt, gpus, 1, self.now)
            self._readers[index] = output_reader(self.sweep.spec)

    def print(self, index, *lines):
        self.start(index)
        for line in lines:
            self._readers[index].read(self.sweep.spec, self[index], line.encode())
        self.plan()

    def report(self, index, step=None, checkpoint=None, **metrics):
        self.print(index, Report(step, metrics, checkpoint).to_line())

    def exit(self, index, code=0, interrupted=False, **more):
        self.start(index)
        stopped = interrupted or attempts.should_stop(self[index].status, self.sweep.spec, self.now)
        cause = Cause(reason="Preempted") if stopped else None
        attempts.close(self[index], self.sweep.spec, attempts.Exit(self.now, code, cause, **more))
        self.history.put(self[index])
        self.plan()

    def finish(self, index, *scores):
        for score in scores:
            self.report(index, score=score)
        self.exit(index)

    def train(self, score, steps):
        """Run to the end, the open trials taking turns. Each step reports `score(trial, step)` and saves."""
        while self.open:
            for index in self.open:
                status = self[index].status
                step = (status.step or 0) + 1
                if status.verdict or step > steps:
                    self.exit(index)
                else:
                    self.report(index, step, f"c{step}", score=score(self[index], step))
        return self

    @property
    def trials(self):
        return sorted(self.history, key=lambda trial: trial.spec.index)

    @property
    def outcome(self):
        """All that must not depend on restarts and crashes."""
        trials = [
            (t.spec, t.status.phase, t.status.reason, t.status.value, t.status.step) for t in self.trials
        ]
        return self.status.phase, self.status.best, self.status.rankings, trials

    def run_all(self, score=lambda trial: 0):
        while self.open:
            self.finish(self.open[0], score(self[self.open[0]]))
        return [trial.spec.parameters for trial in self.trials]


class CrashingPlayground(Playground):
    """Dies within the writes of each plan, at a seeded place, and goes on from what was stored by then."""

    def __init__(self, seed, **spec):
        self._chance = random.Random(seed)
        super().__init__(**spec)

    def plan(self):
        status, before = self.sweep.status, {trial.name: trial for trial in self.history}
        super().plan()
        if not self.last.trials:
            return
        old = [trial for trial in self.last.trials if trial.name in before]
        new = sorted((t for t in self.last.trials if t.name not in before), key=lambda t: t.spec.index)
        self._chance.shuffle(old)
        writes = [*old, *(Trial(metadata=trial.metadata, spec=trial.spec) for trial in new), *new]
        stored = before | {trial.name: trial for trial in writes[: self._chance.randint(0, len(writes))]}
        self.sweep.status = status
        self.history = History(self.sweep.spec.scoring, [Trial(**t.to_dict()) for t in stored.values()][::-1])
        super().plan()
