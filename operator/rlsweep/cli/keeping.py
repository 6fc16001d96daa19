"""`rlsweep export` and `rlsweep delete`."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.options import (
    PATH,
    cluster_options,
    dir_option,
    find,
    names_argument,
    reader_option,
    say,
    show,
    sweep_options,
    warn,
    warn_if_degraded,
)

if TYPE_CHECKING:
    from rlsweep.client.handle import SweepHandle


@click.command()
@sweep_options
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The sweep is saved in DIR/NAME/.")
@click.option(
    "--files",
    type=click.Choice(["all", "best", "none"]),
    default="all",
    show_default=True,
    help="Whose files to copy. best copies the winner's, and only the reports of the other trials.",
)
@reader_option
def export(out: Path, files: str, **where: Any) -> None:
    """Save a sweep as a run folder, with its results, logs and files.

    Every command that reads a sweep opens that folder, even after the Sweep is deleted.
    """
    sweep = find(**where)
    warn_if_degraded(sweep.get())
    show(str(sweep.export(out, files=files)))


@click.command()
@names_argument
@dir_option
@cluster_options
@click.option("--files", is_flag=True, help="Delete the sweep's own folder too, with its checkpoints.")
@click.option("-y", "--yes", is_flag=True, help="With --files, do not ask first.")
@reader_option
def delete(names: tuple[str, ...], files: bool, yes: bool, **where: Any) -> None:
    """Delete a Sweep and its Trials, and with --files its files too.

    The scores, the parameters, the logs and the code that you sent are lost, so best, report and compare have
    nothing left to read. To keep them, first run: rlsweep export NAME --out DIR
    """
    for name, sweep in [(name, find(name, **where)) for name in names]:
        if files:
            _delete_all(sweep, f"{name} --dir {where['dir']}" if where["dir"] else name, yes)
        else:
            _delete_records(sweep)


def _delete_all(sweep: "SweepHandle", typed: str, yes: bool) -> None:
    from rlsweep.client.backends.folder import FolderBackend
    from rlsweep.client.handle import backend_of
    from rlsweep.metrics.lines import printable

    status, backend = sweep.get().status, backend_of(sweep)
    # An export may still name the files of the sweep that it was copied from, and those stay.
    folder = (
        backend.folder.uri
        if isinstance(backend, FolderBackend) and backend.folder.is_export
        else status.folder
    )
    files = f", and every checkpoint and other file in {printable(folder)}" if folder else ""
    say(
        f"this deletes {sweep.name} with the scores, parameters and logs of its trials{files}; "
        f"to keep them, first run rlsweep export {typed} --out DIR"
    )
    if not yes:
        try:
            click.confirm("Delete them for good?", abort=True, err=True)
        except click.Abort:
            say("nothing was deleted; --yes skips the question")
            raise SystemExit(1) from None
    left = sweep.delete(files=True)
    show(
        f"sweep/{sweep.name} deleted with its files"
        + (f"; others that are not its own stay in {left}" if left else "")
    )


def _delete_records(sweep: "SweepHandle") -> None:
    copy = _keep_scores(sweep)
    folder = sweep.delete()
    show(f"sweep/{sweep.name} deleted" + (f"; its files stay in {folder}" if folder else ""))
    lost = (
        "its Trials, logs and code are lost with it"
        if copy
        else "its scores, parameters and logs are lost with it"
    )
    say(f"{lost}; to keep a whole sweep, run rlsweep export NAME --out DIR before you delete it")
    if copy:
        say(f"a copy of the scores and parameters was saved; read it with rlsweep best {copy}")


def _keep_scores(sweep: "SweepHandle") -> Path | None:
    """The command does not ask, so whoever learns only now what is lost must still be able to get it back."""
    from rlsweep.api.loading import BadInput
    from rlsweep.client.export import export
    from rlsweep.client.handle import backend_of

    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    try:
        if not sweep.get().status.next_index:
            return None
    except BadInput:
        # Deleting says so if it is missing, and works if it is only invalid.
        return None
    try:
        out = state / "rlsweep/deleted" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        return export(backend_of(sweep), out, "none", warn, logs=False)
    except BadInput as error:
        warn(f"no copy of the scores could be saved: {error}")
        return None
