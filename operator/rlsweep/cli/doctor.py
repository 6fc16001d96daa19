"""`rlsweep doctor`."""

import sys
from pathlib import Path
from typing import Any

import click

from rlsweep.cli.options import PATH, cluster_options, output_option, say, show

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option("--image", help="The trainer image to check. Default: that of FILE, or else the chart's.")
@click.option(
    "--storage",
    metavar="CLAIM|URI",
    help="A volume claim, or an s3:// or gs:// URI. Default: that of FILE, or else the chart's.",
)
@click.option(
    "--gpus", type=click.IntRange(0), metavar="N", help="How many GPUs to ask for. Default: as FILE, or none."
)
@click.option(
    "--timeout",
    type=click.IntRange(1),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the trial.",
)
@output_option("json", "yaml")
@cluster_options
def doctor(file: Path | None, output: str | None, **options: Any) -> None:
    """Check your rights, image, GPU and storage with one tiny trial.

    The trial borrows the image, storage, resources and podTemplate of the Sweep in FILE, and is removed
    afterwards with its files. Exits with 1 if a check fails.
    """
    from rlsweep.cli.text import document
    from rlsweep.client.doctor import examine
    from rlsweep.metrics.lines import printable

    diagnosis = examine.doctor(file, **options, say=lambda text: say(printable(text)))
    if output:
        show(document(diagnosis.to_dict(), output))
    for check in () if output else diagnosis.checks:
        status = click.style(f"{check.status:8}", _COLOURS.get(check.status))
        show(f"{check.name:9} {status} {printable(check.message)}")
    sys.exit(0 if diagnosis.ok else 1)
