"""The command group. Each command imports what it needs when it runs, to keep start-up short."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

from rlsweep.cli import (
    analysis,
    authoring,
    comparing,
    completion,
    doctor,
    keeping,
    listing,
    managing,
    run,
    steering,
    ui,
    watching,
)
from rlsweep.cli.options import cluster_options, discard, say

_SECTIONS = {
    "Write a Sweep": [authoring.init, authoring.validate, authoring.convert, authoring.schema],
    "Run it": [run.run, managing.submit],
    "Follow it": [ui.ui, listing.list_sweeps, watching.watch, watching.logs, listing.trials],
    "Steer it": [managing.suspend, managing.resume, managing.extend, steering.stop, steering.retry],
    "Use its results": [
        *(analysis.best, listing.history, analysis.report, comparing.compare),
        *(analysis.pull, analysis.evaluate, steering.continue_sweep),
    ],
    "Keep or remove it": [keeping.export, keeping.delete],
    "Set up": [doctor.doctor, completion.completion],
}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            # The reader, such as head, has all that it wants.
            discard(sys.stdout)
            ctx.exit(0)
        except ValueError as error:
            from rlsweep.api.loading import BadInput
            from rlsweep.metrics.lines import printable

            if not isinstance(error, BadInput):
                raise
            say("error: " + "\n".join(map(printable, str(error).split("\n"))))
            ctx.exit(2)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:10}", each.get_short_help_str(66)) for each in commands])


@click.group(
    cls=_Commands,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@cluster_options
@click.version_option(package_name="rlsweep")
def commands(**cluster: Any) -> None:
    """Hyperparameter sweeps for reinforcement learning, on Kubernetes or on this machine."""
    from rlsweep.background import quiet_optuna

    quiet_optuna()


def _terminate(number: int, _: object) -> None:
    """Raise an exception, so that the command removes its pod and its half-written files."""
    # `timeout` signals both the process and its group, and the second signal would interrupt that.
    signal.signal(number, lambda *_: None)
    sys.exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    plugin = Path(sys.argv[0]).stem == "kubectl-sweep"
    commands(prog_name="kubectl sweep" if plugin else "rlsweep", complete_var="_RLSWEEP_COMPLETE")


def complete_for_kubectl() -> None:
    """kubectl runs this as kubectl_complete-sweep, with the words typed so far."""
    from click.shell_completion import ShellComplete

    *words, start = sys.argv[1:] or [""]
    found = ShellComplete(commands, {}, "rlsweep", "").get_completions(words, start)
    plain = [item.value for item in found if item.type == "plain"]
    # The last line says whether to offer file names too (0) or not (4).
    print(*plain, ":4" if len(plain) == len(found) else ":0", sep="\n")
