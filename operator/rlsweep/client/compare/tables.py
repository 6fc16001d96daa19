"""A comparison's tables: as cells of text, as LaTeX, and as flat rows."""

import math
import re
from typing import Any

from rlsweep.client.compare.results import Results, TaskScores
from rlsweep.client.compare.statistics import Estimate

Table = tuple[list[str], list[list[str]]]
COLUMNS = ("label", "statistic", "task", "over", "value", "low", "high", "seeds", "failed_seeds")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def title(results: Results) -> str:
    by = results.metric_spec
    better = "higher" if by.mode == "Max" else "lower"
    return f"{by.metric} ({better} is better; scope {by.scope}, window {by.window})"


def score_table(results: Results) -> Table:
    rows = [
        [entry.label, _seeds(entry.tasks), *(_cell(task.mean) for task in entry.tasks), _cell(entry.iqm)]
        for entry in results.entries
    ]
    return ["", "seeds", *results.tasks, "IQM"], rows


def improvement_table(results: Results) -> Table:
    rows = [[each.of, each.over, _cell(each.probability, decimals=2)] for each in results.improvements]
    return ["X", "Y", "P(X is better than Y)"], rows


def flat_rows(results: Results) -> list[dict[str, Any]]:
    """One for each figure. `COLUMNS` names their keys."""
    rows: list[dict[str, Any]] = []
    for entry in results.entries:
        for task in entry.tasks:
            counts = {"seeds": len(task.scores), "failed_seeds": task.failed_seeds}
            rows.append(
                {"label": entry.label, "statistic": "mean", "task": task.name} | vars(task.mean) | counts
            )
        rows.append({"label": entry.label, "statistic": "iqm"} | vars(entry.iqm))
    for each in results.improvements:
        rows.append(
            {"label": each.of, "statistic": "probability_of_improvement", "over": each.over}
            | vars(each.probability)
        )
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def latex(results: Results) -> str:
    """Tabulars for the package booktabs. The notes and the warnings go above them, as comments."""
    comments = [title(results), *results.notes, *(f"Warning: {warning}" for warning in results.warnings)]
    lines = [f"% {_one_line(comment)}" for comment in comments]
    for left, (header, rows) in ((1, score_table(results)), (2, improvement_table(results))):
        if rows:
            numbers = (
                [*map(_escaped, row[:left]), *(re.sub(r"(?<!e)-", "$-$", cell) for cell in row[left:])]
                for row in rows
            )
            head, *body = (" & ".join(cells) + r" \\" for cells in (map(_escaped, header), *numbers))
            columns = "l" * left + "r" * (len(header) - left)
            lines += [
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                head,
                r"\midrule",
                *body,
                r"\bottomrule",
            ]
            lines += [r"\end{tabular}", ""]
    return "\n".join(lines)


def _seeds(tasks: list[TaskScores]) -> str:
    counts, failed = sorted({len(task.scores) for task in tasks}), sum(task.failed_seeds for task in tasks)
    return " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]]))) + (
        f" ({failed} failed)" if failed else ""
    )


def _cell(estimate: Estimate, decimals: int | None = None) -> str:
    """The interval has as many decimals as the value."""
    numbers = [number for number in (estimate.value, estimate.low, estimate.high) if number is not None]
    size = math.floor(math.log10(max(map(abs, numbers)) or 1))
    if decimals is None:
        decimals = 3 if size in (-1, 0) else max(3 - size, 0)
    value, *ends = (f"{number:.{decimals}f}" if -5 < size < 12 else f"{number:.4g}" for number in numbers)
    return f"{value} [{', '.join(ends)}]" if ends else value


def _one_line(text: str) -> str:
    # TeX reads ^^M as the end of a line.
    return "".join(each if each.isprintable() else " " for each in text).replace("^^", "^ ^")


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))
