"""The tables and curves of `rlsweep compare`, for a page."""

import time

from rlsweep.api.base import Input
from rlsweep.api.loading import BadInput
from rlsweep.client.compare import tables
from rlsweep.client.compare.comparison import compare
from rlsweep.client.handle import SweepHandle
from rlsweep.server.background import Say
from rlsweep.server.sources import Source
from rlsweep.web.page_data import Data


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
    labels = asked.sweeps if asked.sweeps[1:] else ()
    compared = compare(*sweeps, labels=labels, metric=asked.metric, mode=asked.mode, say=say)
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
