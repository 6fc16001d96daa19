"""The live view of a sweep, as lines of text with a style each."""

import heapq
import textwrap
from datetime import datetime

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.cli.result_text import best_value
from rlsweep.cli.text import duration, gpu_hours, number, table, trial_parameters
from rlsweep.client.eta import expected_trials, time_left
from rlsweep.metrics.lines import printable

_BARS = "▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 12
_BAR_WIDTH = 30
_TOP_TRIALS = 5


def headline(sweep: Sweep, trials: list[Trial], now: datetime) -> str:
    status = sweep.status
    parts = [status.phase, f"{status.done or 0} done"]
    counts = {
        "running": status.trials.running,
        "pruned": status.trials.pruned,
        "failed": status.trials.failed,
    }
    parts += [f"{count} {phase}" for phase, count in counts.items() if count]
    if status.best:
        several = (seeds := status.best.seeds or 0) > 1 and not status.best.failures
        parts.append(f"best {best_value(status.best)}" + (f" (mean of {seeds} seeds)" if several else ""))
    if status.gpu_hours is not None:
        parts.append(gpu_hours(sweep))
    if left := time_left(sweep, trials, now):
        how = "at most about" if left.at_most else "about"
        parts.append(f"{how} {duration(left.seconds)} left" if left.seconds >= 1 else "about to finish")
    return f"{sweep.metadata.name}: {', '.join(parts)}"


def problem_lines(sweep: Sweep, trouble: str | None) -> list[str]:
    conditions = [sweep.status.condition(kind) for kind in ("Stalled", "Suspended", "Degraded")]
    lines = [f"{c.type} ({c.reason}): {c.message}" for c in conditions if c]
    return [printable(line) for line in ([f"Stalled: {trouble}"] if trouble else []) + lines]


def board(
    sweep: Sweep, trials: list[Trial], trouble: str | None, now: datetime, rows: int
) -> list[tuple[str, str]]:
    lines = [("bold", headline(sweep, trials, now))]
    if total := expected_trials(sweep, trials):
        filled = min(_BAR_WIDTH * sum(trial.status.ended for trial in trials) // total, _BAR_WIDTH)
        lines.append(("cyan", "█" * filled + "░" * (_BAR_WIDTH - filled)))
    # Wrap these messages, because each ends with the fix, which the edge of the screen would cut off.
    lines += [("yellow", part) for line in problem_lines(sweep, trouble) for part in textwrap.wrap(line, 78)]
    leaders = _top_trials(sweep, trials)
    ranks = {trial.name: str(rank) for rank, trial in enumerate(leaders, 1)}
    if sweep.status.best and sweep.status.best.seeds:
        # Groups are ranked by their mean over seeds, so numbering single trials would mislead.
        ranks = {name: "best" if rank == "1" else "" for name, rank in ranks.items()}
    active = [trial for trial in trials if not trial.status.ended and trial.name not in ranks]
    active.sort(key=lambda trial: (trial.status.phase != "Running", trial.spec.index))
    shown = (leaders + active)[: max(rows - len(lines) - 2, 3)]
    values = [point.value for trial in shown for point in trial.status.curve]
    low, high = min(values, default=0), max(values, default=0)
    cells = [
        [
            ranks.get(trial.name) or ("confirm" if trial.spec.confirmation else ""),
            str(trial.spec.index),
            trial.status.phase,
            number(trial.status.step),
            number(trial.status.value),
            sparkline([point.value for point in trial.status.curve], low, high),
            duration(trial.status.seconds_run(now)),
            trial_parameters(trial.spec),
        ]
        for trial in shown
    ]
    header, *body = table(
        ["#", "TRIAL", "PHASE", "STEP", "VALUE", "CURVE", "TIME", "PARAMETERS"], cells
    ).split("\n")
    lines += [("dim", header)] + [("green" if leaders and not at else "", row) for at, row in enumerate(body)]
    if hidden := len(leaders) + len(active) - len(shown):
        lines.append(("dim", f"and {hidden} more"))
    return lines


def sparkline(values: list[float], low: float, high: float) -> str:
    """Draw `values` on the scale from `low` to `high`, so that several trials' curves can be compared."""
    if len(values) > _CURVE_WIDTH:
        values = [values[at * (len(values) - 1) // (_CURVE_WIDTH - 1)] for at in range(_CURVE_WIDTH)]
    # Halved, since the span of two huge values would overflow.
    span = high / 2 - low / 2
    shares = [(value / 2 - low / 2) / span if span else 0.5 for value in values]
    return "".join(_BARS[round(share * (len(_BARS) - 1))] for share in shares)


def _top_trials(sweep: Sweep, trials: list[Trial]) -> list[Trial]:
    if sweep.spec.objective is None:
        return []
    # With several seeds, the sweep's best trial may not have the best single score.
    best = sweep.status.best.trial if sweep.status.best else None
    scored = [t for t in trials if t.status.value is not None and t.status.phase not in ("Failed", "Pruned")]
    return heapq.nsmallest(
        _TOP_TRIALS, scored, lambda t: (t.name != best, -sweep.spec.merit(t), t.spec.index)
    )
