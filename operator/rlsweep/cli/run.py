"""`rlsweep run`."""

import json
import sys
import time
from pathlib import Path

import click

from rlsweep.cli.options import PATH, find, first_from_option, say, set_option, show


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--dir",
    "directory",
    type=PATH,
    default="runs",
    show_default=True,
    help="Where to keep runs. Each Sweep gets the folder DIR/NAME/.",
)
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print each final Sweep as a line of JSON.")
@click.option(
    "--code",
    type=PATH,
    metavar="DIR",
    help="The trials' working directory. Default: the folder that contains FILE.",
)
@set_option
@first_from_option
@click.option("--fresh", is_flag=True, help="Start over. An earlier run's folder is renamed, not deleted.")
@click.option(
    "--debug", is_flag=True, help="Run the first trial in the foreground, where breakpoint() works."
)
@click.option("--require-gpu", is_flag=True, help="Fail a trial that asks for a GPU and cannot use one.")
def run(
    file: Path,
    directory: Path,
    output: str | None,
    code: Path | None,
    changes: tuple[str, ...],
    first_from: str | None,
    fresh: bool,
    debug: bool,
    require_gpu: bool,
) -> None:
    """Run the Sweeps in FILE on this machine.

    To resume, run the same command again, or give the run's folder as FILE.
    Exits with 0 if all succeeded, 1 if one failed, and 2 on bad input.
    """
    from rlsweep.cli.display import progress_display
    from rlsweep.cli.result_text import describe_result
    from rlsweep.cli.sweep_file import load_and_warn, stored_run, with_leaders_of
    from rlsweep.client import sdk
    from rlsweep.client.artifacts.packing import check_code_folder
    from rlsweep.local.debug import debug_trial
    from rlsweep.local.run_folder import RunFolder
    from rlsweep.local.runner import check_runnable

    if file.is_dir():
        stored, workdir = stored_run(file, changes, code)
        sweeps, directory = [stored], file.resolve().parent
    else:
        sweeps, _ = load_and_warn(file, changes, code=code)
        workdir = code or (file.resolve().parent if file.is_file() else Path.cwd())
    if first_from:
        sweeps = with_leaders_of(find(first_from, dir=None if "/" in first_from else directory), sweeps)
    check_code_folder(workdir)
    if debug:
        sys.exit(1 if debug_trial(sweeps[0], directory, workdir, say, require_gpu) else 0)
    folders = [RunFolder(directory, sweep.metadata.name) for sweep in sweeps]
    for sweep, folder in zip(sweeps, folders, strict=True):
        check_runnable(sweep, None if fresh else folder)

    failed = False
    for sweep, folder in zip(sweeps, folders, strict=True):
        if fresh and folder.exists:
            with folder.locked():
                old = folder.path.rename(f"{folder.path}.old-{time.time_ns() // 1_000_000}")
            say(f"moved the earlier run to {old}")
        try:
            with progress_display() as display:
                done = sdk.run(
                    sweep,
                    dir=directory,
                    code=workdir,
                    observe=display.update,
                    say=display.say,
                    require_gpu=require_gpu,
                )
        except KeyboardInterrupt:
            say(f"interrupted; run the same command again{' without --fresh' * fresh} to resume")
            raise
        result = done.get()
        show(json.dumps(result.to_dict()) if output else describe_result(result, done.trials()))
        failed |= result.status.phase != "Succeeded"
    sys.exit(1 if failed else 0)
