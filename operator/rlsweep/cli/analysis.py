"""`rlsweep best`, `report`, `pull` and `evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.options import PATH, find, output_option, reader_option, say, sweep_options, together

if TYPE_CHECKING:
    from rlsweep.api.sweep import Best
    from rlsweep.client.handle import SweepHandle

_METRIC_OPTIONS = ("metric", "mode", "scope", "window", "ranking")

metric_options = together(
    click.option("--metric", help="Any reported metric. Default: the objective's."),
    click.option("--mode", type=click.Choice(["max", "min"], case_sensitive=False), help="Which is better."),
    click.option(
        "--scope",
        type=click.Choice(["last", "best", "average"], case_sensitive=False),
        help="Score the last window, the best window, or all reports.",
    ),
    click.option(
        "--window", type=click.IntRange(1), metavar="N", help="Take the mean of N reports in a row."
    ),
    click.option("--ranking", help="One of the Sweep's rankings, in place of its objective."),
    reader_option,
)
checkpoint_options = together(
    click.option("--trial", help="A trial's name or index. Default: the best."),
    click.option("--step", type=click.IntRange(0), metavar="N", help="The checkpoint of that step."),
    metric_options,
)


def _best(sweep: "SweepHandle", metric_spec: dict[str, Any]) -> "Best":
    if (found := sweep.best(**metric_spec)) is None:
        say(f"no trial of {sweep.name} has a score that counts; see rlsweep trials {sweep.name}")
        sys.exit(1)
    return found


def _choose(trial: str | None, options: dict[str, Any]) -> tuple["SweepHandle", "str | Best"]:
    metric_spec = {key: options.pop(key) for key in _METRIC_OPTIONS}
    if trial and any(metric_spec.values()):
        raise click.UsageError("--trial names a trial, and so does a question such as --metric; give one")
    sweep = find(**options)
    return sweep, trial or _best(sweep, metric_spec)


@click.command()
@sweep_options
@metric_options
@output_option("json", "yaml")
def best(output: str | None, **options: Any) -> None:
    """Name the best trial, by any reported metric.

    Exits with 1 if no trial has a score.
    """
    from rlsweep.cli.text import best_in_full, document
    from rlsweep.client.best import metric_spec_for

    metric_spec = {key: options.pop(key) for key in _METRIC_OPTIONS}
    sweep = find(**options)
    found = _best(sweep, metric_spec)
    if output:
        return click.echo(document(found.to_dict(), output))
    state = sweep.get()
    click.echo(best_in_full(state, metric_spec_for(state, **metric_spec), found))


@click.command()
@sweep_options
@click.option("--out", type=PATH, metavar="FILE", help="Default: NAME.html.")
def report(out: Path | None, **where: Any) -> None:
    """Write an HTML page of plots and tables that works offline."""
    sweep = find(**where)
    click.echo(sweep.report(out or f"{sweep.name}.html"))


@click.command()
@sweep_options
@checkpoint_options
@click.option("--export", is_flag=True, help="The trial's exported policy, which is of its last step.")
@click.option("--path", help="Any file or folder in the trial's folder; . for all of it.")
@click.option("--out", type=PATH, metavar="DIR", help="A new or empty folder. Default: TRIAL-CHECKPOINT.")
def pull(
    trial: str | None, step: int | None, export: bool, path: str | None, out: Path | None, **options: Any
) -> None:
    """Download the best checkpoint, or any other file of a trial."""
    if export and path:
        raise click.UsageError("--export and --path each say what to fetch; give one")
    sweep, chosen = _choose(trial, options)
    click.echo(sweep.pull(out, trial=chosen, step=step, path="export" if export else path))


@click.command()
@sweep_options
@checkpoint_options
@click.option("--episodes", type=click.IntRange(1), default=10, show_default=True, help="How many to play.")
@click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True, help="The env's seed."
)
@click.option("--explore", is_flag=True, help="Sample actions as in training, in place of the likeliest.")
@click.option(
    "--code", type=PATH, metavar="DIR", help="Your modules. Default: the Sweep's, else this folder."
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

    NAME is a Sweep, or the folder of a checkpoint that was pulled.
    """
    from statistics import fmean

    from rlsweep.cli.text import document, number
    from rlsweep.client.evaluation import is_checkpoint, play

    if options["dir"] is None and is_checkpoint(folder := Path(options["name"])):
        played = play(folder, code or Path.cwd(), episodes, seed, explore)
    else:
        sweep, chosen = _choose(trial, options)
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
