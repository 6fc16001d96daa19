"""`rlsweep watch` and `rlsweep logs`."""

import itertools
import sys
from typing import TYPE_CHECKING, Any

import click

from rlsweep.cli.options import find, say, show, sweep_options

if TYPE_CHECKING:
    from rlsweep.client.backends.base import Snapshot
    from rlsweep.client.handle import SweepHandle

_COLOURS = ("cyan", "green", "magenta", "yellow", "blue")


def follow_to_the_end(sweep: "SweepHandle", *, stdout: bool, past_suspension: bool = True) -> "Snapshot":
    from rlsweep.cli.display import progress_display

    with progress_display(stdout=stdout) as display:
        for state in sweep.watch():
            display.update(state.sweep, state.trials, state.trouble)
            if state.sweep.spec.suspend and state.sweep.status.phase == "Suspended" and not past_suspension:
                break
    return state


@click.command()
@sweep_options
def watch(**where: Any) -> None:
    """Show a Sweep's progress, time left and best trials as it runs.

    Ctrl-C stops watching, but the sweep keeps running. Exits with 0 if the sweep succeeded, or else with 1.
    """
    from rlsweep.cli.result_text import describe_result

    last = follow_to_the_end(find(**where), stdout=True)
    show(describe_result(last.sweep, last.trials))
    sys.exit(0 if last.sweep.status.phase == "Succeeded" else 1)


@click.command()
@sweep_options
@click.argument("trial", required=False)
@click.option("-f", "--follow", is_flag=True, help="Keep following through retries and new trials.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Print only each trial's last N lines.")
@click.option("--reports/--no-reports", default=True, help="Show or hide the RLSWEEP report lines.")
@click.option(
    "--readable/--raw",
    default=None,
    help="Shorten each report to one readable line, or print it as it is. Default: readable on a terminal.",
)
def logs(
    trial: str | None, follow: bool, tail: int | None, reports: bool, readable: bool | None, **where: Any
) -> None:
    """Print the output of one trial, or of all trials.

    TRIAL is a trial's name or index. With -f, the command runs until the trial or the sweep finishes.
    """
    from rlsweep.client.readable_log import ReadableLog
    from rlsweep.metrics.lines import printable
    from rlsweep.metrics.reports import MARKER, NOTE_MARKER

    sweep, terminal = find(**where), sys.stdout.isatty()
    short = ReadableLog(sweep.get().spec) if (terminal if readable is None else readable) else None
    colours = itertools.cycle(_COLOURS)
    prefixes: dict[str, str] = {}
    for name, line in sweep.logs(trial, follow=follow, tail=tail):
        if name not in prefixes:
            prefix = click.style(f"[{name}] ", next(colours)) if terminal else f"[{name}] "
            prefixes[name] = "" if trial else prefix
        if (reports or not (MARKER + "{" in line or NOTE_MARKER in line)) and (
            text := short.line(line, name) if short else line
        ) is not None:
            click.echo(prefixes[name] + (printable(text.expandtabs()) if terminal else text), color=True)
    if not prefixes and tail != 0:
        _explain_silence(sweep, trial)


def _explain_silence(sweep: "SweepHandle", trial: str | None) -> None:
    from rlsweep.metrics.lines import printable

    say("there is no output: nothing has run yet, or the logs are gone")
    trials = [sweep.trial(trial)] if trial else sweep.trials()
    for each in trials:
        status = each.status
        cause = status.attempt.waiting if status.attempt else status if status.phase == "Failed" else None
        if cause:
            say(printable(f"{each.name} is {status.phase} ({cause.reason}): {cause.message}"))
            break
    for kept in trials[0].status.log_tail if trial else ():
        click.echo(kept)
