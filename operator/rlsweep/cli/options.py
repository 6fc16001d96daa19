"""The options and arguments that commands share."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rlsweep.api.sweep import Sweep
    from rlsweep.client.handle import SweepHandle

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)
_CLUSTER = ("namespace", "context", "kubeconfig")


def say(text: str) -> None:
    # A closed terminal must not keep trials from being stopped and stored.
    try:
        click.echo(text, err=True)
    except OSError:
        discard(sys.stderr)


def show(text: str) -> None:
    """Print a result, for a command that must go on, and keep its exit code, even if nobody reads it."""
    try:
        click.echo(text)
    except BrokenPipeError:
        discard(sys.stdout)


def discard(stream: IO[str]) -> None:
    """Otherwise Python would try to flush it again as it exits, and exit with 120."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def write_csv(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    from rlsweep.client.rows import csv_bytes

    for part in csv_bytes(columns, rows):
        click.echo(part, nl=False)


def warn(text: str) -> None:
    from rlsweep.metrics.lines import printable

    say(f"warning: {printable(text)}")


def warn_if_degraded(sweep: "Sweep") -> None:
    """Say what may have affected its scores. A lack of storage does not."""
    from rlsweep.api import reasons

    if (cause := sweep.status.condition("Degraded")) and cause.reason != reasons.NO_STORAGE:
        warn(f"{cause.reason}: {cause.message}")


def combine(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda f, decorate: decorate(f), reversed(decorators), function)


def _inherit_from_group(ctx: click.Context, option: click.Parameter, value: Any) -> Any:
    """As with kubectl, these options may also come before the command's name."""
    return value or (ctx.parent.params.get(option.name or "") if ctx.parent else None)


cluster_options = combine(
    click.option(
        "-n",
        "--namespace",
        callback=_inherit_from_group,
        help="The namespace to use. Default: the context's namespace.",
    ),
    click.option("--context", callback=_inherit_from_group, help="The kubeconfig context to use."),
    click.option(
        "--kubeconfig",
        type=PATH,
        callback=_inherit_from_group,
        help="The kubeconfig file to use. Default: $KUBECONFIG, or else ~/.kube/config.",
    ),
)
dir_option = click.option(
    "--dir", type=PATH, metavar="DIR", help="Use the local run in DIR/NAME/ instead of the cluster."
)
set_option = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="PATH=VALUE",
    help="Change a field, as in parallelism=4 or 'parameters.lr.values=[0.1, 0.01]'. May be repeated.",
)
first_from_option = click.option(
    "--first-from",
    metavar="NAME",
    help="Try the best configurations of this earlier sweep first. runs/NAME is a run folder, and sweep/NAME "
    "a Sweep.",
)
reader_option = click.option(
    "--reader-image",
    help="An image with Python, for the pod that reads or writes a claim. Default: the operator's image.",
)


def output_option(*formats: str) -> Decorator:
    return click.option("-o", "--output", type=click.Choice(formats), help="The output format.")


def sweep_names(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    from rlsweep.api.loading import BadInput
    from rlsweep.client.sdk import sweeps

    with contextlib.suppress(BadInput):
        where: dict[str, Any] = {key: ctx.params.get(key) for key in ("dir", *_CLUSTER)}
        found = sweeps(**where, say=lambda _: None)
        return [sweep.metadata.name for sweep in found if sweep.metadata.name.startswith(start)]
    return []


name_argument = click.argument("name", shell_complete=sweep_names)
names_argument = click.argument(
    "names", nargs=-1, required=True, metavar="NAME...", shell_complete=sweep_names
)
# NAME, and where to find it. A command passes these to `find`.
sweep_options = combine(name_argument, dir_option, cluster_options)


def find(name: str, **where: Any) -> "SweepHandle":
    from rlsweep.api.loading import BadInput
    from rlsweep.client.sdk import attach

    # `kubectl get -o name` prints sweep.rlsweep.dev/NAME.
    kind, slash, rest = name.partition("/")
    if slash and kind.partition(".")[0] in ("sweep", "sweeps"):
        name = rest
    if not name:
        raise BadInput("NAME is empty; run rlsweep list to see the names")
    return attach(name, **where, say=warn)
