"""`rlsweep submit`, and the commands that suspend, resume and extend a sweep."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from rlsweep.cli.options import (
    PATH,
    cluster_options,
    dir_option,
    find,
    first_from_option,
    name_argument,
    names_argument,
    output_option,
    reader_option,
    say,
    set_option,
    show,
)


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--code",
    type=PATH,
    metavar="DIR",
    help="Upload this folder, of up to 1 GiB. Each trial starts in a copy of it.",
)
@set_option
@first_from_option
@click.option("--wait", is_flag=True, help="Show progress until the sweep finishes, and exit as run does.")
@output_option("json", "yaml", "name")
@reader_option
@cluster_options
def submit(
    file: Path,
    code: Path | None,
    changes: tuple[str, ...],
    first_from: str | None,
    wait: bool,
    output: str | None,
    reader_image: str | None,
    **where: Any,
) -> None:
    """Create or update the Sweeps in FILE on the cluster.

    With --wait, exits with 0 if all succeeded and 1 if one failed. Exits with 2 on bad input.
    """
    from rlsweep.api.loading import BadInput, is_sweep
    from rlsweep.cli.result_text import describe_result
    from rlsweep.cli.sweep_file import load_and_warn, with_leaders_of
    from rlsweep.cli.text import document
    from rlsweep.cli.transfers import transfer_progress
    from rlsweep.cli.watching import follow_to_the_end
    from rlsweep.client import sdk
    from rlsweep.client.artifacts.packing import CodeFolder
    from rlsweep.client.backends.cluster import ClusterBackend
    from rlsweep.client.handle import SweepHandle
    from rlsweep.client.kube_api import KubeApi
    from rlsweep.client.lint import code_left_behind, lint_for_submit
    from rlsweep.client.submit import Sending, apply_other, submit_sweep, was_sent_code
    from rlsweep.planning.search_checks import check_search

    sweeps, documents = load_and_warn(file, changes, lint_for_submit, code)
    if first_from:
        namespace = where["namespace"] or sweeps[0].metadata.namespace
        sweeps = with_leaders_of(find(first_from, **where | {"namespace": namespace}), sweeps)
    # Check everything that can be checked before creating anything.
    for sweep in sweeps:
        check_search(sweep)
    kubes = [
        KubeApi(**where | {"namespace": sdk.namespace_for(sweep.metadata.namespace, where["namespace"])})
        for sweep in sweeps
    ]
    for sweep, kube in zip(sweeps, kubes, strict=True):
        left = code_left_behind(sweep, file.parent) if file.is_file() and not code else None
        if left and not was_sent_code(kube, sweep.metadata.name):
            raise BadInput(
                f"the trainer needs {left}, which the cluster does not have; add --code {file.parent}, "
                "or set trainer.image to an image that contains it"
            )
    folder = CodeFolder(code) if code else None
    announce = say if output or wait else show
    for other in (each.value for each in documents if not is_sweep(each)):
        namespace = sdk.namespace_for((other.get("metadata") or {}).get("namespace"), where["namespace"])
        apply_other(KubeApi(**where | {"namespace": namespace}), other)
        announce(f"{other['kind'].lower()}/{other['metadata']['name']} applied")
    handles = []
    for sweep, kube in zip(sweeps, kubes, strict=True):
        with transfer_progress() as progress:
            outcome = submit_sweep(
                kube, sweep, Sending(folder, say, progress, reader_image) if folder else None
            )
        announce(f"sweep/{sweep.metadata.name} {outcome}")
        handles.append(SweepHandle(ClusterBackend(sweep.metadata.name, kube)))

    failed = False
    for handle in handles if wait or output else ():
        try:
            last = follow_to_the_end(handle, stdout=False, past_suspension=False) if wait else None
        except KeyboardInterrupt:
            say(f"the sweep keeps running; follow it with rlsweep watch {handle.name}")
            raise
        result = last.sweep if last else handle.get()
        if output == "yaml":
            show("---\n" + document(result.to_dict(), output))
        elif output:
            show(json.dumps(result.to_dict()) if output == "json" else handle.name)
        else:
            show(describe_result(result, last.trials if last else []))
        failed |= wait and result.status.phase != "Succeeded"
    sys.exit(1 if failed else 0)


@click.command()
@names_argument
@dir_option
@cluster_options
def suspend(names: tuple[str, ...], **where: Any) -> None:
    """Stop a Sweep's running trials until you resume it."""
    for sweep in (find(name, **where) for name in names):
        sweep.suspend()
        show(f"sweep/{sweep.name} suspended")


@click.command()
@names_argument
@dir_option
@cluster_options
def resume(names: tuple[str, ...], **where: Any) -> None:
    """Resume a suspended Sweep from its checkpoints.

    For a run folder, this starts rlsweep run in the background.
    """
    for sweep in (find(name, **where) for name in names):
        sweep.resume()
        show(f"sweep/{sweep.name} resumed")


@click.command()
@name_argument
@click.option("--trials", type=click.IntRange(1), required=True, metavar="N", help="How many trials to add.")
@dir_option
@cluster_options
def extend(trials: int, **where: Any) -> None:
    """Add trials to a Sweep, even after it has finished."""
    sweep = find(**where)
    show(f"sweep/{sweep.name} extended to {sweep.extend(trials)} trials")
