"""Sweeps and trials as plain text. Whatever a user wrote is shown, never interpreted."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from rlsweep.api.scoring import AtMost
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial, TrialSpec
from rlsweep.api.values import to_json
from rlsweep.metrics.lines import printable

TRIAL_COLUMNS = ("NAME", "PHASE", "STEP", "VALUE", "PARAMETERS", "REASON")


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def parameters(configuration: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return (
            value if isinstance(value, str) else number(value) if isinstance(value, float) else to_json(value)
        )

    return printable(" ".join(f"{name}={shown(value)}" for name, value in configuration.items())) or "-"


def trial_parameters(trial: TrialSpec) -> str:
    return parameters(trial.parameters) + (f" on {printable(trial.task)}" if trial.task else "")


def trial_row(trial: Trial) -> list[str]:
    status, display = trial.status, trial.spec.display_name
    notes = [printable(display or ""), "confirmation" if trial.spec.confirmation else ""]
    name = f"{trial.name} ({', '.join(filter(None, notes))})" if any(notes) else trial.name
    configuration = trial_parameters(trial.spec)
    return [
        name,
        status.phase,
        number(status.step),
        number(status.value),
        configuration,
        printable(status.reason or "-"),
    ]


def gpu_hours(sweep: Sweep) -> str:
    budget = f" of {sweep.spec.max_gpu_hours:g}" if sweep.spec.max_gpu_hours else ""
    used = sweep.status.gpu_hours or 0
    return f"{used:.{0 if used >= 100 else 3}{'f' if used >= 100 else 'g'}}{budget} GPU-hours"


def describe_start(sweep: Sweep) -> str:
    starts, stop = sweep.spec.starts, sweep.spec.stop
    where = f"{len(starts)} checkpoints" if starts[1:] else starts[0].checkpoint
    ends = [
        f"{name} is {number(n.at_most)} or less" if isinstance(n, AtMost) else f"{name} reaches {n:.10g}"
        for name, n in stop.items()
    ]
    return printable(
        f"{sweep.metadata.name} trains on from {where}" + (f" until {' or '.join(ends)}" if ends else "")
    )


def command_line(command: Sequence[str]) -> str:
    """As it would be typed into a shell, with an escape for each character that a terminal would act on."""
    quoted = shlex.join(command)
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in quoted)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    return "\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def duration(seconds: float) -> str:
    """Format a duration as kubectl formats an age, such as 3h20m."""
    for size, unit, small_size, small in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= size:
            whole, rest = divmod(int(seconds), size)
            return f"{whole}{unit}" + (
                f"{rest // small_size}{small}" if whole < 10 and rest >= small_size else ""
            )
    return f"{max(int(seconds), 0)}s"


def document(value: Any, output: str) -> str:
    if output == "json":
        return json.dumps(value, indent=2)
    from rlsweep.convert.writing import to_yaml

    return to_yaml(value).rstrip("\n")
