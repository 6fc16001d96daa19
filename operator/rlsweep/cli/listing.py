"""`rlsweep list`, `trials` and `history`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.options import (
    cluster_options,
    dir_option,
    find,
    output_option,
    reader_option,
    say,
    sweep_options,
    warn,
    warn_if_degraded,
    write_csv,
)

if TYPE_CHECKING:
    from rlsweep.api.sweep import SweepSpec
    from rlsweep.api.trial import Trial


@click.command("list")
@dir_option
@cluster_options
@click.option("-A", "--all-namespaces", is_flag=True, help="List the Sweeps in every namespace.")
@output_option("json", "yaml", "wide", "name")
def list_sweeps(output: str | None, **where: Any) -> None:
    """List the Sweeps in a namespace, or the local runs in a folder."""
    from rlsweep.api.reasons import INTERRUPTED
    from rlsweep.cli.result_text import best_value
    from rlsweep.cli.text import document, duration, number, parameters, table
    from rlsweep.client.sdk import sweeps
    from rlsweep.local.run_folder import RunFolder
    from rlsweep.metrics.lines import printable

    found = sweeps(**where, say=warn)
    if output in ("json", "yaml"):
        return click.echo(document([sweep.to_dict() for sweep in found], output))
    if not found:
        return say(
            "no Sweeps found" + ("" if where["dir"] or where["all_namespaces"] else "; try -A or --dir")
        )
    if output == "name":
        return click.echo("\n".join(sweep.metadata.name for sweep in found))
    rows = []
    for sweep in found:
        status, made = sweep.status, sweep.metadata.creation_timestamp
        cause = status.condition("Stalled") or status.condition("Failed") or status.condition("Degraded")
        trouble = printable(cause.reason) if cause else "-"
        if where["dir"] and status.phase in ("Pending", "Running"):
            trouble = trouble if RunFolder(where["dir"], sweep.metadata.name).is_running else INTERRUPTED
        row = {"NAMESPACE": sweep.metadata.namespace or "-"} if where["all_namespaces"] else {}
        row |= {
            "NAME": printable(sweep.metadata.name),
            "PHASE": status.phase,
            "RUNNING": str(status.trials.running),
            "DONE": status.done or "-",
            "BEST": best_value(status.best) if status.best else "-",
            "AGE": duration((datetime.now(UTC) - made).total_seconds()) if made else "-",
            "TROUBLE": trouble,
        }
        if output == "wide":
            row["GPU-HOURS"] = number(status.gpu_hours)
            row["SEARCH"] = sweep.spec.algorithm
            row["TRIAL"] = status.best.trial if status.best else "-"
            row["PARAMETERS"] = parameters(status.best.parameters if status.best else {})
        rows.append(row)
    click.echo(table(list(rows[0]), [list(row.values()) for row in rows]))


@click.command()
@sweep_options
@output_option("json", "yaml", "wide", "csv")
@click.option("--ranked", is_flag=True, help="List the best trial first, and then the rest by score.")
@click.option(
    "--grouped", is_flag=True, help="List each configuration once, with its mean over seeds, the best first."
)
def trials(output: str | None, ranked: bool, grouped: bool, **where: Any) -> None:
    """List the trials of the Sweep NAME."""
    from rlsweep.cli.text import TRIAL_COLUMNS, document, duration, table, trial_row
    from rlsweep.client.rows import flat_rows
    from rlsweep.metrics.lines import printable

    snapshot = find(**where).snapshot()
    found, state = snapshot.trials, snapshot.sweep
    warn_if_degraded(state)
    if grouped:
        return _print_grouped(state.spec, found, output)
    if ranked and state.spec.objective:
        # With several seeds, the best trial may not have the best single score.
        winner = state.status.best.trial if state.status.best else None
        found.sort(key=lambda t: (t.name != winner, t.status.value is None, -state.spec.merit(t)))
    if output in ("json", "yaml"):
        return click.echo(document([trial.to_dict() for trial in found], output))
    if output == "csv":
        return write_csv(*flat_rows(found))
    columns, rows = list(TRIAL_COLUMNS), [trial_row(trial) for trial in found]
    if output == "wide":
        columns += ["SEED", "ATTEMPTS", "TIME", "DEVICE", "CHECKPOINT"]
        for row, trial in zip(rows, found, strict=True):
            status, took = trial.status, duration(trial.status.seconds_run(snapshot.time))
            row += [str(trial.spec.seed), str(status.attempts), took, status.device or "-"]
            row.append(printable(status.checkpoint or "-"))
    click.echo(table(columns, rows))


def _print_grouped(spec: "SweepSpec", found: "list[Trial]", output: str | None) -> None:
    from rlsweep.cli.result_text import grouped_table
    from rlsweep.cli.text import document
    from rlsweep.client.rows import grouped_rows
    from rlsweep.planning.leaderboard import leaderboard

    if output == "csv":
        return write_csv(*grouped_rows(spec, found))
    rows = leaderboard(spec, found)
    click.echo(
        document([row.to_dict() for row in rows], output)
        if output in ("json", "yaml")
        else grouped_table(spec, rows)
    )


@click.command()
@sweep_options
@click.option("--metric", "metrics", multiple=True, help="Only this metric. May be repeated. Default: all.")
@click.option("--trial", help="Only this trial, by its name or index.")
@output_option("csv", "json")
@reader_option
def history(metrics: tuple[str, ...], trial: str | None, output: str | None, **where: Any) -> None:
    """Print every report, with a row for each trial, step and metric."""
    import json
    import math

    from rlsweep.cli.text import number, table
    from rlsweep.metrics.lines import printable

    columns, rows = find(**where).history_rows(metrics, trial=trial)
    if output == "csv":
        write_csv(columns, rows)
    elif output == "json":
        # JSON has no NaN or infinity.
        lines = (json.dumps(row if math.isfinite(row["value"]) else row | {"value": None}) for row in rows)
        click.echo("[\n" + ",\n".join(lines) + "\n]")
    else:
        cells = (
            [row["trial"], str(row["step"]), printable(row["metric"]), number(row["value"])] for row in rows
        )
        click.echo(table(["TRIAL", "STEP", "METRIC", "VALUE"], cells))
