"""Trials and configurations as flat rows, for a spreadsheet or a DataFrame."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json
from rlsweep.client.extras import require
from rlsweep.planning.leaderboard import Row, leaderboard

if TYPE_CHECKING:
    import pandas

# A spreadsheet treats a cell that starts with one of these as a formula.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_LINES_AT_ONCE = 100_000


def flat_rows(trials: list[Trial]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a row for each trial. Parameters go under params/ and last metrics under metrics/."""
    rows = [_row(trial) for trial in trials]
    fixed = [name for name in _FIXED_COLUMNS if name != "task" or any("task" in row for row in rows)]
    rest = {name for row in rows for name in row} - set(fixed)
    return fixed + sorted(rest, key=lambda name: (not name.startswith("params/"), name)), rows


def grouped_rows(spec: SweepSpec, trials: list[Trial]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a row for each configuration, the best first. Each task's mean goes under tasks/."""
    rows = [_grouped_row(row) for row in leaderboard(spec, trials)]
    columns = ["state", "mean", "low", "high", "seeds", "failed_seeds", *["search_mean"] * bool(spec.confirm)]
    columns += ["best_trial", "trials", *(f"tasks/{task.name}" for task in spec.tasks)]
    return columns + sorted({name for row in rows for name in row if name.startswith("params/")}), rows


def _csv_lines(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    text = io.StringIO()
    # Quote all text, so that a semicolon cannot start a new cell in locales where it is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    cells = ([_cell(row[name]) if name in row else "" for name in columns] for row in rows)
    for line in itertools.chain([list(map(_cell, columns))], cells):
        writer.writerow(line)
        yield text.getvalue()
        text.seek(0)
        text.truncate()


def csv_bytes(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    """A file in parts. They are large, so that an error in reading the rows usually comes before any."""
    lines, first = _csv_lines(columns, rows), True
    while text := "".join(itertools.islice(lines, _LINES_AT_ONCE)):
        # Without a byte order mark, Excel reads UTF-8 as the local code page.
        yield text.encode("utf-8-sig" if first and not text.isascii() else "utf-8")
        first = False


def data_frame(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> "pandas.DataFrame":
    require("a DataFrame", "analysis", "pandas")
    import pandas

    return pandas.DataFrame(rows, columns=columns)


def _grouped_row(row: Row) -> dict[str, Any]:
    cells: dict[str, Any] = {"state": row.state, "seeds": row.seeds, "failed_seeds": row.failed_seeds}
    cells |= {"search_mean": row.search_mean, "trials": [trial.spec.index for trial in row.trials]}
    if result := row.result:
        cells |= {"mean": result.value, "best_trial": result.trial}
        cells |= result.interval.to_dict() if result.interval else {}
        cells |= {f"tasks/{task.name}": task.value for task in result.tasks or ()}
    known = {name: value for name, value in cells.items() if value is not None}
    return known | {f"params/{name}": value for name, value in row.parameters.items()}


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
