"""The tables and curves of `rlsweep compare`, for a page."""

import time

from rlsweep.api.base import Input
from rlsweep.api.loading import BadInput
from rlsweep.client.compare import tables
from rlsweep.client.compare.comparison import compare
from rlsweep.client.compare.entries import configurations
from rlsweep.client.handle import SweepHandle, backend_of
from rlsweep.server.background import Say
from rlsweep.server.sources import Source
from rlsweep.web.page_data import Data

_TOP = 5
_LABEL_LENGTH = 40


class Compared(Input):
    sweeps: list[str]
    metric: str | None = None
    mode: str | None = None
    x: str | None = None
    y: str | None = None
    smooth: int = 1
    # A page changes it to have the sweeps read again.
    reading: str = ""


def comparison_data(source: Source, asked: Compared, say: Say) -> Data:
    sweeps = [SweepHandle(source.backend(each, say), say) for each in asked.sweeps]
    try:
        labels = asked.sweeps if sweeps[1:] else _short_labels(sweeps[0]) if sweeps else ()
        compared = compare(*sweeps, labels=labels, top=_TOP, metric=asked.metric, mode=asked.mode, say=say)
    except BadInput as error:
        # The page has controls in place of these flags.
        message = str(error).replace("--metric and --mode", "Score by")
        raise BadInput(message.replace("Add --mode max or --mode min", "Choose beside Score by")) from None
    try:
        x, y = compared.axes(asked.x, asked.y)
        curves = {"x": x, "y": y, "curves": list(map(vars, compared.curves(x, y, asked.smooth)))}
    except BadInput as error:
        # The scores are in the Trials, so they can be shown even if the reports cannot be read.
        curves = {"curves": [], "curvesError": str(error)}
    results = compared.results
    return curves | {
        "readAt": time.time(),
        "title": tables.title(results),
        "scores": tables.score_table(results),
        "improvements": tables.improvement_table(results),
        "entries": [{"label": each.label, "parameters": each.parameters} for each in results.entries],
        "metrics": compared.metrics,
        "warnings": results.warnings,
        "notes": results.notes,
    }


def _short_labels(sweep: SweepHandle) -> list[str]:
    """Their ranks, if their parameters are too long to serve as labels."""
    entries = configurations(backend_of(sweep), _TOP)
    too_long = any(len(entry.label) > _LABEL_LENGTH for entry in entries)
    return [f"#{rank}" for rank in range(1, len(entries) + 1)] if too_long else []
