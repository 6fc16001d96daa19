"""`rlsweep compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.analysis import METRIC_OPTIONS, metric_options
from rlsweep.cli.options import (
    PATH,
    cluster_options,
    dir_option,
    find,
    names_argument,
    output_option,
    say,
    warn,
    write_csv,
)

if TYPE_CHECKING:
    from rlsweep.client.compare.results import Results


@click.command()
@names_argument
@dir_option
@cluster_options
@click.option(
    "--out",
    "files",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Write the page (.html), the curves (.pdf, .svg, .png) or the table (.tex, .csv, .json). May be "
    "repeated.",
)
@output_option("json", "yaml", "csv", "latex")
@click.option(
    "--label", "labels", multiple=True, help="A name for each row, in their order. May be repeated."
)
@click.option(
    "--top",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="With one NAME, how many configurations.",
)
@click.option(
    "-x", "--x", help="The curves' x-axis: env-steps, time, step or any metric. Default: env-steps or step."
)
@click.option("-y", "--y", help="The curves' metric. Default: the one that is compared.")
@click.option(
    "--smooth", type=click.IntRange(1), default=1, metavar="N", help="Average the curves over N reports."
)
@metric_options
def compare(
    names: tuple[str, ...],
    files: tuple[Path, ...],
    output: str | None,
    labels: tuple[str, ...],
    top: int,
    x: str | None,
    y: str | None,
    smooth: int,
    **options: Any,
) -> None:
    """Compare several sweeps' winners, or one sweep's configurations.

    Prints the scores by task, the interquartile mean over tasks and the probability of improvement.
    """
    from rlsweep.cli.text import document
    from rlsweep.client.compare import comparison, tables

    for file in files:
        comparison.check_suffix(file)
    if (x or y) and not files:
        raise click.UsageError("-x and -y choose the curves; name their file with --out, such as curves.pdf")
    metric_spec = {key: options.pop(key) for key in METRIC_OPTIONS}
    sweeps = [find(name, **options) for name in names]
    compared = comparison.compare(*sweeps, labels=labels, top=top, say=warn, **metric_spec)
    for file in files:
        say(f"wrote {compared.save(file, x=x, y=y, smooth=smooth)}")
    if output == "csv":
        write_csv(tables.COLUMNS, tables.flat_rows(compared.results))
    elif output:
        click.echo(compared.latex().rstrip() if output == "latex" else document(compared.to_dict(), output))
    else:
        click.echo(_as_text(compared.results))


def _as_text(results: "Results") -> str:
    import textwrap

    from rlsweep.cli.text import table
    from rlsweep.client.compare import tables
    from rlsweep.metrics.lines import printable

    parts = [printable(tables.title(results))]
    for header, rows in (tables.score_table(results), tables.improvement_table(results)):
        if rows:
            parts.append(table(list(map(printable, header)), [list(map(printable, row)) for row in rows]))
    return "\n\n".join([*parts, textwrap.fill(printable(" ".join(results.notes)), 100)])
