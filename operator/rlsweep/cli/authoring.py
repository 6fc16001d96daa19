"""`rlsweep init`, `validate`, `convert` and `schema`. None of them needs a cluster."""

import json
import secrets
import sys
from pathlib import Path

import click

from rlsweep.cli.options import PATH, output_option, set_option, warn
from rlsweep.cli.options import show as show_result

_SCHEMA_FILE = ".rlsweep-schema.json"


@click.command()
@click.argument("file", type=PATH, default="sweep.yaml")
@click.option("--name", default="my-sweep", show_default=True, help="The Sweep's name.")
@click.option(
    "--trainer",
    type=click.Choice(["rllib", "trainable", "command"]),
    default="rllib",
    show_default=True,
    help="The kind of trainer: an RLlib algorithm, a Ray Tune trainable or any program.",
)
@click.option(
    "--env", default="CartPole-v1", show_default=True, help="For rllib, a Gymnasium id or module:Class."
)
@click.option(
    "--from",
    "script",
    type=PATH,
    metavar="SCRIPT",
    help="Fit the Sweep to this Python script, without running it.",
)
def init(file: Path, name: str, trainer: str, env: str, script: Path | None) -> None:
    """Write a commented Sweep to start from.

    FILE is sweep.yaml by default. Give - to print the Sweep instead.
    """
    from importlib.resources import files

    from rlsweep.api.loading import BadInput
    from rlsweep.api.schema import schema_text
    from rlsweep.client.definition import define

    define(name, trainer={"rllib": {"algorithm": "PPO", "env": env}})
    starters = files("rlsweep.cli") / "starters"
    head, body, tail = ((starters / f"{part}.yaml").read_text() for part in ("head", trainer, "tail"))
    body = body.replace('"ENV"', json.dumps(env))
    if script:
        from rlsweep.convert.script_sweep import sweep_for_script

        body, notes = sweep_for_script(script, Path.cwd() if str(file) == "-" else file.parent)
        for note in notes:
            warn(note)
    # Otherwise every sweep made from this file would try the same configurations on the same seeds.
    tail = tail.replace("seed: SEED", f"seed: {secrets.randbelow(10**9)}")
    text = head.replace("NAME", json.dumps(name), 1) + body + tail
    if str(file) == "-":
        return click.echo(text, nl=False)
    try:
        with file.open("x") as target:
            target.write(f"# yaml-language-server: $schema={_SCHEMA_FILE}\n{text}")
        file.with_name(_SCHEMA_FILE).write_text(schema_text())
    except OSError as error:
        raise BadInput(f"cannot write {error.filename}: {error.strerror}; name another file") from None
    click.echo(f"wrote {file}; check it with rlsweep validate {file}, then run or submit it")


@click.command()
@click.argument("file", type=PATH)
@set_option
@click.option(
    "--show", type=click.IntRange(0, 10_000), default=10, show_default=True, help="How many trials to list."
)
@click.option("--quick", is_flag=True, help="Do not have RLlib check the config, which takes some seconds.")
@output_option("json", "yaml")
def validate(file: Path, changes: tuple[str, ...], show: int, quick: bool, output: str | None) -> None:
    """Check FILE without a cluster, and list its trials.

    Where RLlib is installed, the trainer checks an RLlib config too. Your own code is never imported.
    Exits with 2 if it is not valid.
    """
    from rlsweep.cli.sweep_file import load_and_warn
    from rlsweep.cli.text import command_line, document, table, trial_parameters
    from rlsweep.client.lint import lint_for_kubectl
    from rlsweep.client.preview import preview
    from rlsweep.client.trainer_check import check_with_trainer
    from rlsweep.planning.samplers import sampler_named

    results = []
    sweeps = load_and_warn(file, changes, lint_for_kubectl)[0]
    previews = [preview(sweep, show) for sweep in sweeps]
    if not quick:
        check_with_trainer(sweeps, warn)
    for sweep, seen in zip(sweeps, previews, strict=True):
        name, spec = sweep.metadata.name, sweep.spec
        results.append({"name": name, "total": seen.total, "trials": [t.spec.to_dict() for t in seen.first]})
        results[-1] |= {"command": seen.command} if seen.command else {}
        if output:
            continue
        count = f"{seen.total:,} trial{'s' * (seen.total != 1)}"
        click.echo(f"{name} is valid: {count} by {spec.algorithm}, {spec.parallelism} at a time")
        rows = [[str(t.spec.index), str(t.spec.seed), trial_parameters(t.spec)] for t in seen.first]
        if rows:
            click.echo(table(["INDEX", "SEED", "PARAMETERS"], rows))
        if rows and seen.total > len(rows):
            click.echo(f"and {seen.total - len(rows):,} more")
        if seen.command:
            click.echo(f"the first trial runs: {command_line(seen.command)}")
        if seen.resume_args:
            click.echo(f"and, to resume, adds: {command_line(seen.resume_args)}")
        if sampler_named(spec.algorithm).adaptive or spec.search.pbt:
            click.echo("later parameters depend on the scores, so they will differ from any shown here")
    if output:
        click.echo(document(results, output))


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--from",
    "origin",
    type=click.Choice(["katib", "wandb", "tune"]),
    help="The tool that FILE was written for. By default, this is detected from FILE.",
)
@click.option("--strict", is_flag=True, help="Exit with 1 if anything could not be converted.")
@output_option("json", "yaml")
def convert(file: Path, origin: str | None, strict: bool, output: str | None) -> None:
    """Convert a Katib, W&B or Tune file, and print the Sweep.

    Anything that has no equivalent in a Sweep is listed on standard error.
    """
    from rlsweep.convert.files import convert_file
    from rlsweep.convert.writing import to_yaml

    manifests, notes = convert_file(file, origin)
    for note in notes:
        warn(note)
    texts = [json.dumps(each) + "\n" if output == "json" else to_yaml(each) for each in manifests]
    show_result(("" if output == "json" else "---\n").join(texts).removesuffix("\n"))
    sys.exit(1 if strict and notes else 0)


@click.command()
def schema() -> None:
    """Print the JSON Schema of a Sweep, for editors."""
    from rlsweep.api.schema import schema_text

    click.echo(schema_text(), nl=False)
