"""Draws a comparison's curves, with a panel for each task."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

from rlsweep.client.compare.curves import Curve
from rlsweep.client.series import ENV_STEPS, TIME
from rlsweep.metrics.lines import printable

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":")
_AXES = {ENV_STEPS: "env steps", TIME: "training time (s)"}
_PANELS_IN_A_ROW = 3
_LABEL_LENGTH = 28
_STYLE = {
    # A $ in a label is only a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "rlsweep",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
}


def draw(curves: Sequence[Curve], labels: Sequence[str], x: str, y: str, kind: str) -> bytes:
    """`kind` is pdf, svg or png."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    tasks = list(dict.fromkeys(curve.task for curve in curves))
    columns, names = (
        min(len(tasks), _PANELS_IN_A_ROW),
        [textwrap.fill(printable(each), 70) for each in labels],
    )
    rows, width = -(-len(tasks) // columns), max(3.4 * columns, 5)
    across = max(min(len(names), int(width * 14 / (max(map(len, names)) + 8))), 1)
    legend = -(-len(names) // across) * 0.2 * max(name.count("\n") + 1 for name in names)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # An SVG keeps its text as text, for the viewer's own fonts.
        warnings.filterwarnings("ignore" if kind == "svg" else "once", "Glyph .* missing from")
        figure, lines = Figure((width, 2.7 * rows + legend + 0.1), layout="constrained"), {}
        for number, task in enumerate(tasks):
            panel = figure.add_subplot(rows, columns, number + 1)
            own = [curve for curve in curves if curve.task == task]
            for curve in own:
                dashes, colour = divmod(at := labels.index(curve.label), len(_COLOURS))
                style: dict[str, Any] = {
                    "color": _COLOURS[colour],
                    "linestyle": _DASHES[dashes % len(_DASHES)],
                }
                [lines[at]] = panel.plot(curve.x, curve.mean, marker="o" if len(curve.x) < 2 else "", **style)
                if curve.low and curve.high:
                    panel.fill_between(
                        curve.x, curve.low, curve.high, color=style["color"], alpha=0.18, linewidth=0
                    )
            panel.set(title=printable(task), xlabel=printable(_AXES.get(x, x)))
            panel.set_ylabel(_wrapped(printable(y)) if number % columns == 0 else "")
            panel.grid(alpha=0.25)
            panel.xaxis.set_major_locator(
                MaxNLocator(6, steps=[1, 2, 5, 10], integer=all(at % 1 == 0 for c in own for at in c.x))
            )
            if max(curve.x[-1] for curve in own) >= 10_000:
                panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        drawn = sorted(lines)
        figure.legend(
            [lines[at] for at in drawn],
            [names[at] for at in drawn],
            loc="outside lower center",
            ncols=across,
            frameon=False,
        )
        figure.savefig(content := io.BytesIO(), format=kind, dpi=200)
    return content.getvalue()


def _wrapped(metric: str) -> str:
    """A long path is broken before its last part."""
    folder, slash, last = metric.rpartition("/")
    parts = [folder + slash, last] if len(metric) > _LABEL_LENGTH else [metric]
    return "\n".join(textwrap.fill(part, _LABEL_LENGTH) for part in parts if part)
