"""Shows a running sweep as a live table on a terminal, and as plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from rlsweep.api import reasons
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.cli.board import board, headline, problem_lines
from rlsweep.cli.options import say, show
from rlsweep.cli.text import number, trial_parameters
from rlsweep.metrics.lines import printable

if TYPE_CHECKING:
    from rich.live import Live

_SECONDS_BETWEEN_STEPS = 5
_SECONDS_BETWEEN_SUMMARIES = 30
_SECONDS_BETWEEN_FRAMES = 0.25


class Lines:
    """Prints each change of phase, each warning once, and now and then a trial's step."""

    def __init__(self, write: Callable[[str], None] = say) -> None:
        self._write = write
        self._shown: dict[str, tuple[str, int | None, float]] = {}
        self._warnings: set[str] = set()
        self._trials: dict[str, Trial] = {}
        self._problems: list[str] = []
        self._last_summary = time.monotonic()

    def say(self, text: str) -> None:
        self._write(text)

    def update(self, sweep: Sweep, trials: list[Trial], trouble: str | None = None) -> None:
        """Print what is new. `trials` must include at least the trials that have changed."""
        for trial in trials:
            self._trials[trial.name] = trial
            self._print_problems(trial)
            status = trial.status
            phase, step, at = self._shown.get(trial.name, ("Pending", None, 0.0))
            due = status.step != step and time.monotonic() - at >= _SECONDS_BETWEEN_STEPS
            if status.phase != phase or due:
                self._shown[trial.name] = (status.phase, status.step, time.monotonic())
                self._print_progress(sweep, trial)
        earlier, self._problems = self._problems, problem_lines(sweep, trouble)
        for line in self._problems:
            if line not in earlier:
                self.say(line)
        if time.monotonic() - self._last_summary >= _SECONDS_BETWEEN_SUMMARIES:
            self._last_summary = time.monotonic()
            self.say(headline(sweep, list(self._trials.values()), datetime.now(UTC)))

    def _print_progress(self, sweep: Sweep, trial: Trial) -> None:
        status = trial.status
        line = f"[{sweep.status.done or '-'}] {trial.name} {status.phase}: {trial_parameters(trial.spec)}"
        if status.step is not None:
            line += f", step {status.step}"
        if status.value is not None:
            line += f", value {number(status.value)}"
        self.say(f"{line} ({status.reason})" if status.reason else line)

    def _print_problems(self, trial: Trial) -> None:
        status = trial.status
        texts = [f"warning: {warning.message}" for warning in status.warnings]
        # The sweep ends with pip's error, which would be the same for each trial.
        if status.phase == "Failed" and status.reason != reasons.INSTALL_FAILED:
            head = f"{trial.name} failed: {status.reason}: {printable(status.message or '')}"
            texts.append("\n    ".join([head, *status.log_tail]))
        for text in texts:
            if text not in self._warnings:
                self._warnings.add(text)
                self.say(text)


class Table(Lines):
    def __init__(self, live: "Live") -> None:
        super().__init__()
        self._live = live
        self._drawn = 0.0

    def say(self, text: str) -> None:
        self._live.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def update(self, sweep: Sweep, trials: list[Trial], trouble: str | None = None) -> None:
        from rich.text import Text

        for trial in trials:
            self._trials[trial.name] = trial
            self._print_problems(trial)
        if sweep.status.phase == "Running" and time.monotonic() - self._drawn < _SECONDS_BETWEEN_FRAMES:
            return
        self._drawn = time.monotonic()
        text = Text(no_wrap=True, overflow="ellipsis")
        rows = self._live.console.height - 2
        for style, line in board(sweep, list(self._trials.values()), trouble, datetime.now(UTC), rows):
            text.append(line + "\n", style)
        text.rstrip()
        self._live.update(text)


@contextlib.contextmanager
def progress_display(*, stdout: bool = False) -> Iterator[Lines]:
    if not (sys.stdout if stdout else sys.stderr).isatty():
        yield Lines(show if stdout else say)
        return
    from rich.console import Console
    from rich.live import Live

    with Live(console=Console(stderr=not stdout), redirect_stdout=False) as live:
        yield Table(live)
