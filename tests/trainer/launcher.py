"""Starts the trainer as the operator does, and reads what it says."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

from rlsweep.metrics.reports import Note, Report, Summary, parse_note, parse_report, parse_summary
from rlsweep.runtime.setup import Setup, Training
from trainer.forks import Fork


@dataclass
class Outcome:
    code: int | None = None
    output: str = ""
    reports: list[Report] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    summary: Summary | None = None
    seconds_after_signal: float = 0

    @property
    def failure(self):
        return next((note.failure for note in self.notes if note.failure), None)

    @property
    def warnings(self):
        return [note.warning for note in self.notes if note.warning]

    def values(self, metric):
        return [report.metrics[metric] for report in self.reports if metric in report.metrics]

    def succeeded(self):
        assert self.code == 0, self.output[-5000:]
        return self


class Launcher:
    """One trial. Each call of `run` is an attempt."""

    def __init__(self, root: Path, code: str = "", name: str = "trial"):
        self.root, self.name = root, name
        self.folder = root / name
        if code:
            (root / "user.py").write_text(textwrap.dedent(code))

    def run(self, params=None, *, env=None, signal_when=None, sending=signal.SIGTERM, stdin="", **training):
        """`signal_when` is text on whose appearance in the output the trainer is signalled."""
        summary = self.root / "summary.json"
        summary.write_text("")
        orders = Training.model_validate({"summary_file": str(summary), "sweep_name": "sweep", **training})
        variables = {
            "RLSWEEP_SETUP": Setup(owner="owner", params=params or {}, training=orders).model_dump_json(),
            "RLSWEEP_TRIAL_DIR": str(self.folder),
            "RLSWEEP_TRIAL_NAME": self.name,
            "RLSWEEP_SEED": "7",
            "PYTHONUNBUFFERED": "1",
        }
        outcome, signalled = Outcome(), None
        with self._start(orders, {**os.environ, **variables, **(env or {})}) as process:
            try:
                process.stdin.write(stdin)
                process.stdin.close()
                for line in process.stdout:
                    outcome.output += line
                    outcome.reports += filter(None, [parse_report(line)])
                    outcome.notes += filter(None, [parse_note(line)])
                    if signal_when and signal_when in line and signalled is None:
                        process.send_signal(sending)
                        signalled = time.monotonic()
                outcome.code = process.wait()
            finally:
                process.kill()
        outcome.seconds_after_signal = time.monotonic() - signalled if signalled else 0
        outcome.summary = parse_summary(summary.read_text())
        return outcome

    def _start(self, orders, env):
        return subprocess.Popen(
            [sys.executable, "-m", "rlsweep_trainer"],
            cwd=self.root,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def checkpoints(self):
        return sorted(path.name for path in self.folder.glob("checkpoint_*"))

    def results(self):
        return [json.loads(line) for line in (self.folder / "result.json").read_text().splitlines()]


class ForkingLauncher(Launcher):
    """Its attempts find Ray imported, as under `rlsweep run`. A test of imports or devices needs Launcher."""

    def _start(self, orders, env):
        if sys.platform != "linux":
            return super()._start(orders, env)
        return Fork(bool(orders.rllib), self.root, env)
