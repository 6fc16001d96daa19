"""A comparison as one HTML page, with no script and no outside request."""

import base64
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from rlsweep.api.values import to_json
from rlsweep.client.compare import tables
from rlsweep.client.compare.results import Results


def render(results: Results, svg: bytes, caption: str) -> str:
    assets = files("rlsweep.web") / "assets"
    parameters = [
        [
            entry.label,
            entry.sweep,
            " ".join(f"{name}={to_json(value)}" for name, value in entry.parameters.items()),
        ]
        for entry in results.entries
    ]
    return Template((assets / "comparison.html").read_text("utf-8")).substitute(
        title=escape(" and ".join(dict.fromkeys(entry.sweep for entry in results.entries))),
        style=(assets / "style.css").read_text("utf-8"),
        metric=escape(tables.title(results)),
        warnings=_paragraphs([f"Warning: {warning}." for warning in results.warnings], "trouble"),
        scores=_table(*tables.score_table(results)),
        notes=_paragraphs(results.notes, "note"),
        improvements=_table(*tables.improvement_table(results)),
        figure=base64.b64encode(svg).decode(),
        caption=escape(caption),
        parameters=_table(["", "sweep", "parameters"], parameters),
    )


def _paragraphs(texts: Sequence[str], kind: str) -> str:
    return "\n".join(f'<p class="{kind}">{escape(text)}</p>' for text in texts)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return '<p class="note">There is only one entry.</p>'
    lines = [
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
        for tag, cells in [("th", header), *(("td", row) for row in rows)]
    ]
    return '<div class="scroll"><table>' + "\n".join(lines) + "</table></div>"
