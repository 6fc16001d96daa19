"""`rlsweep stop`, `retry` and `continue`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.options import PATH, find, output_option, reader_option, say, set_option, show, sweep_options

if TYPE_CHECKING:
    from rlsweep.api.sweep import Sweep
    from rlsweep.api.trial import Trial

trials_argument = click.argument("trials", nargs=-1, required=True, metavar="TRIAL...")


@click.command()
@sweep_options
@trials_argument
def stop(trials: tuple[str, ...], **where: Any) -> None:
    """End single trials as Pruned, while the sweep goes on.

    Each TRIAL is a name or an index. It keeps its checkpoint, so retry can resume it.
    """
    for name in find(**where).stop(*trials):
        show(f"trial/{name} stopped")


@click.command()
@sweep_options
@trials_argument
def retry(trials: tuple[str, ...], **where: Any) -> None:
    """Run failed or stopped trials again, from their checkpoints.

    Each TRIAL is a name or an index.
    """
    for name in find(**where).retry(*trials):
        show(f"trial/{name} will run again")


@click.command("continue")
@sweep_options
@click.option("--name", "new", required=True, metavar="NEW", help="The name of the new sweep.")
@click.option("--trial", help="Continue this trial from its latest checkpoint. Default: the winner.")
@click.option("--all-seeds", is_flag=True, help="Continue each of its seeds from that seed's own checkpoint.")
@set_option
@click.option("--code", type=PATH, metavar="DIR", help="Use this code, and not that of the earlier sweep.")
@click.option("--wait", is_flag=True, help="On a cluster, show progress until the new sweep finishes.")
@output_option("json")
@reader_option
def continue_sweep(
    new: str,
    trial: str | None,
    all_seeds: bool,
    changes: tuple[str, ...],
    code: Path | None,
    wait: bool,
    output: str | None,
    **where: Any,
) -> None:
    """Train the winner for longer, as a new sweep.

    It starts from the winner's checkpoint, with its parameters and code. Steps go on from there, so give the
    new total, as in --set stop.training_iteration=100. The default is twice the earlier one.
    """
    from rlsweep.cli.display import progress_display
    from rlsweep.cli.result_text import describe_result
    from rlsweep.cli.text import describe_start
    from rlsweep.cli.watching import follow_to_the_end
    from rlsweep.client.backends.cluster import ClusterBackend
    from rlsweep.client.handle import backend_of

    earlier, told = find(**where), False
    on_cluster = isinstance(backend_of(earlier), ClusterBackend)

    def observe(sweep: "Sweep", trials: "list[Trial]") -> None:
        nonlocal told
        if not told:
            display.say(describe_start(sweep))
        told = True
        display.update(sweep, trials)

    try:
        with progress_display() as display:
            later = earlier.continue_(
                new, changes, trial=trial, all_seeds=all_seeds, code=code, observe=observe
            )
        if on_cluster:
            (say if wait or output else show)(f"sweep/{later.name} created; {describe_start(later.get())}")
        last = (
            follow_to_the_end(later, stdout=False, past_suspension=False)
            if wait and on_cluster
            else later.snapshot()
        )
    except KeyboardInterrupt:
        say(
            f"follow it with rlsweep watch {new}"
            if on_cluster
            else "interrupted; run the same command again to resume"
        )
        raise
    finished = wait or not on_cluster
    if output or finished:
        show(json.dumps(last.sweep.to_dict()) if output else describe_result(last.sweep, last.trials))
    sys.exit(1 if finished and last.sweep.status.phase != "Succeeded" else 0)
