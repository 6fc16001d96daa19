"""`rlsweep best`, `report`, `pull` and `evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.options import (
    PATH,
    combine,
    find,
    output_option,
    reader_option,
    say,
    sweep_options,
    warn_if_degraded,
)

if TYPE_CHECKING:
    from rlsweep.api.status import Best
    from rlsweep.client.handle import SweepHandle

METRIC_OPTIONS = ("metric", "mode", "scope", "window", "ranking")

metric_options = combine(
    click.option("--metric", help="The reported metric to score by. Default: the objective's metric."),
    click.option(
        "--mode",
        type=click.Choice(["max", "min"], case_sensitive=False),
        help="Whether a higher (max) or a lower (min) score is better.",
    ),
    click.option(
        "--scope",
        type=click.Choice(["last", "best", "average"], case_sensitive=False),
        help="Score the last window of reports, the best window, or the average of all reports.",
    ),
    click.option("--window", type=click.IntRange(1), metavar="N", help="Average N consecutive reports."),
    click.option("--ranking", help="Score by this ranking of the Sweep instead of its objective."),
    reader_option,
)
checkpoint_options = combine(
    click.option("--trial", help="A trial's name or index. Default: the best trial."),
    click.option("--step", type=click.IntRange(0), metavar="N", help="Use the checkpoint of this step."),
    metric_options,
)


def _best_or_exit(sweep: "SweepHandle", metric_spec: dict[str, Any]) -> "Best":
    from rlsweep.metrics.lines import printable

    if (found := sweep.best(**metric_spec)) is None:
        ending = sweep.get().status.ending
        say(
            f"no trial of {sweep.name} has a usable score"
            + (f": {printable(ending.message)}" if ending else " yet")
        )
        sys.exit(1)
    warn_if_degraded(sweep.get())
    return found


def _sweep_and_trial(trial: str | None, options: dict[str, Any]) -> tuple["SweepHandle", "str | Best"]:
    metric_spec = {key: options.pop(key) for key in METRIC_OPTIONS}
    if trial and any(metric_spec.values()):
        raise click.UsageError("--trial and flags such as --metric both choose the trial; give only one")
    sweep = find(**options)
    return sweep, trial or _best_or_exit(sweep, metric_spec)


@click.command()
@sweep_options
@metric_options
@output_option("json", "yaml")
def best(output: str | None, **options: Any) -> None:
    """Show the best trial, by the objective or any reported metric.

    Exits with 1 if no trial has a score.
    """
    from rlsweep.cli.result_text import best_details
    from rlsweep.cli.text import document
    from rlsweep.client.best import metric_spec_for

    metric_spec = {key: options.pop(key) for key in METRIC_OPTIONS}
    sweep = find(**options)
    found = _best_or_exit(sweep, metric_spec)
    if output:
        return click.echo(document(found.to_dict(), output))
    state = sweep.get()
    click.echo(
        best_details(
            state, metric_spec_for(state, **metric_spec), found, sweep.trials() if found.tied_with else []
        )
    )


@click.command()
@sweep_options
@click.option("--out", type=PATH, metavar="FILE", help="The file to write. Default: NAME.html.")
def report(out: Path | None, **where: Any) -> None:
    """Write an HTML page of plots and tables that works offline."""
    sweep = find(**where)
    click.echo(sweep.report(out or f"{sweep.name}.html"))


@click.command()
@sweep_options
@checkpoint_options
@click.option("--export", is_flag=True, help="Download the exported policy, from the trial's last step.")
@click.option("--path", help="Download this file or folder from the trial's folder. Use . for all of it.")
@click.option(
    "--tensorboard", is_flag=True, help="Download the TensorBoard files of all trials, or of --trial."
)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="A new or empty folder to download into. Default: TRIAL-CHECKPOINT, or NAME-tensorboard.",
)
def pull(
    trial: str | None,
    step: int | None,
    export: bool,
    path: str | None,
    tensorboard: bool,
    out: Path | None,
    **options: Any,
) -> None:
    """Download the best checkpoint, any other file, or TensorBoard's."""
    if tensorboard:
        if export or path or step is not None or any(options.pop(key) for key in METRIC_OPTIONS):
            raise click.UsageError(
                "--tensorboard chooses what to download; give only --trial and --out with it"
            )
        return click.echo(find(**options).pull_tensorboard(out, trial=trial))
    if export and path:
        raise click.UsageError("--export and --path both choose what to download; give only one")
    sweep, chosen = _sweep_and_trial(trial, options)
    click.echo(sweep.pull(out, trial=chosen, step=step, path="export" if export else path))


@click.command()
@sweep_options
@checkpoint_options
@click.option(
    "--episodes", type=click.IntRange(1), default=10, show_default=True, help="How many episodes to play."
)
@click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True, help="The env's seed."
)
@click.option(
    "--explore", is_flag=True, help="Sample actions as in training, instead of taking the most likely one."
)
@click.option(
    "--code",
    type=PATH,
    metavar="DIR",
    help="The folder with your modules. Default: the Sweep's code, or else the working directory.",
)
@output_option("json", "yaml")
def evaluate(
    trial: str | None,
    step: int | None,
    episodes: int,
    seed: int,
    explore: bool,
    code: Path | None,
    output: str | None,
    **options: Any,
) -> None:
    """Play episodes on this machine with an RLlib checkpoint.

    NAME is a Sweep, or a checkpoint folder downloaded with pull.
    """
    from statistics import fmean

    from rlsweep.cli.text import document, number
    from rlsweep.client.evaluation import is_checkpoint, play

    if options["dir"] is None and is_checkpoint(folder := Path(options["name"])):
        played = play(folder, code or Path.cwd(), episodes, seed, explore)
    else:
        sweep, chosen = _sweep_and_trial(trial, options)
        played = sweep.evaluate(episodes, trial=chosen, step=step, seed=seed, explore=explore, code=code)
    if output:
        return click.echo(
            document({"mean": played.mean, "deviation": played.deviation, **vars(played)}, output)
        )
    click.echo(
        f"return {number(played.mean)} ± {played.deviation:.3g} (standard deviation) in {episodes} episodes; "
        f"from {number(min(played.returns))} to {number(max(played.returns))}, "
        f"{fmean(played.lengths):.0f} steps on average"
    )
