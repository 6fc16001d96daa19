"""Trials as flat rows, for a spreadsheet or a DataFrame."""

import csv
import io
from typing import Any

from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json

# A spreadsheet treats a cell that starts with one of these as a formula.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def flat_rows(trials: list[Trial]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a row for each trial. Parameters go under params/ and last metrics under metrics/."""
    rows = [_row(trial) for trial in trials]
    fixed = [name for name in _FIXED_COLUMNS if name != "task" or any("task" in row for row in rows)]
    rest = {name for row in rows for name in row} - set(fixed)
    return fixed + sorted(rest, key=lambda name: (not name.startswith("params/"), name)), rows


def to_csv(trials: list[Trial]) -> str:
    columns, rows = flat_rows(trials)
    text = io.StringIO()
    # Quote all text, so that a semicolon cannot start a new cell in locales where it is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) if name in row else "" for name in columns] for row in rows)
    return text.getvalue()


_FIXED_COLUMNS = {
    "name": lambda t: t.name,
    "index": lambda t: t.spec.index,
    "display_name": lambda t: t.spec.display_name,
    "phase": lambda t: t.status.phase,
    "value": lambda t: t.status.value,
    "step": lambda t: t.status.step,
    "seed": lambda t: t.spec.seed,
    "confirmation": lambda t: bool(t.spec.confirmation),
    "parent": lambda t: t.spec.parent and t.spec.parent.trial,
    "attempts": lambda t: t.status.attempts,
    "running_seconds": lambda t: round(t.status.running_seconds, 3),
    "reason": lambda t: t.status.reason,
    "message": lambda t: t.status.message,
    "checkpoint": lambda t: t.status.checkpoint,
    "task": lambda t: t.spec.task,
}


def _row(trial: Trial) -> dict[str, Any]:
    row = {name: value for name, read in _FIXED_COLUMNS.items() if (value := read(trial)) is not None}
    row |= {f"params/{name}": value for name, value in trial.spec.parameters.items()}
    return row | {f"metrics/{name}": value for name, value in trial.status.metrics.items()}


def _cell(value: Any) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = value if isinstance(value, str) else to_json(value)
    return f"'{text}" if text.startswith(_FORMULA) or text.lstrip().startswith(_FORMULA) else text
