"""Puts the data, the scripts and Plotly into one file."""

import html
import json
from datetime import UTC, datetime
from importlib.resources import files
from string import Template

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.web.page_data import page_data

_SCRIPTS = ("text.js", "plots.js", "table.js", "report.js")


def render(sweep: Sweep, trials: list[Trial]) -> str:
    from plotly.offline import get_plotlyjs

    assets = files("rlsweep.web") / "assets"
    data = json.dumps(page_data(sweep, trials, datetime.now(UTC)), separators=(",", ":"))
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        title=html.escape(sweep.metadata.name),
        style=(assets / "report.css").read_text("utf-8"),
        # Escaping < keeps a user's text from closing the script element that holds the data.
        data=data.replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
        script="\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
    )
