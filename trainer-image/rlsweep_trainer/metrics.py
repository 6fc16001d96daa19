"""Extracts the metrics for a report from a nested training result."""

import json
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from rlsweep.api import limits, reasons
from rlsweep.metrics.reports import flatten
from rlsweep.metrics.trial_warnings import never_reported
from rlsweep_trainer import output

Result = dict[str, Any]

# Room for the marker, the step, the checkpoint and a container runtime's own prefix.
_METRICS_BYTES = limits.REPORT_BYTES - 1024

_NOT_METRICS = ("config", "done", "pid", "timestamp", "should_checkpoint")
_COUNTERS = ("training_iteration", "time_total_s", "num_env_steps_sampled_lifetime", "timesteps_total")
# Substrings that identify RLlib's bookkeeping metrics, which outnumber all the others.
_BOOKKEEPING = (
    *(
        "timer",
        "_sum_episodes_",
        "throughput",
        "fault_tolerance/",
        "perf/",
        "env_runner_group/",
        "_since_restore",
    ),
    *("weights_seq_no", "time_between_sampling", "_parameters", "num_agent_steps", "num_module_steps"),
)


def plain(value: Any) -> Any:
    """`value` converted to JSON types. Anything that has no JSON equivalent becomes a string."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(each) for each in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return plain(value.tolist())
    if value is None or isinstance(value, str | int | float):
        return value
    return float(value) if isinstance(value, Real) else str(value)


def numbers(result: Result) -> dict[str, float]:
    """The measurements in a plain result, under names joined by slashes."""
    measured = {key: value for key, value in result.items() if key not in _NOT_METRICS}
    return {
        name: int(value) if isinstance(value, bool) else value
        for name, value in flatten(measured)
        if isinstance(value, int | float) and len(name) <= limits.METRIC_NAME_LENGTH
    }


def select(metrics: dict[str, float], named: Sequence[str]) -> dict[str, float]:
    """As many metrics as fit in a report: first those that the Sweep names, then the most useful."""

    def rank(name: str) -> int:
        if name in named:
            return 0
        if name in _COUNTERS:
            return 1
        if "/" in name or name.endswith("_since_restore"):
            if any(part in name for part in _BOOKKEEPING):
                return 5
            return 3 if "episode" in name or "loss" in name else 4
        return 2

    selected, room = {}, _METRICS_BYTES
    # The timers of RLlib's connectors would double the size of a report; result.json has them.
    for name in sorted((each for each in metrics if each in named or "_connector/" not in each), key=rank):
        room -= len(json.dumps({name: metrics[name]}))
        if room < 0:
            break
        selected[name] = metrics[name]
    return selected


class MissingMetrics:
    """Warns, once, of the metrics that the Sweep names and the trial does not report."""

    def __init__(self, named: Sequence[str]) -> None:
        self._missing = list(named)
        self._seen: set[str] = set()

    def see(self, metrics: Mapping[str, float]) -> None:
        if self._missing:
            self._seen.update(metrics)
            self._missing = [name for name in self._missing if name not in metrics]

    def warn(self, *, expected: Sequence[str] = ()) -> None:
        """Names that start with one of `expected` may still appear, so they get no warning yet."""
        overdue = [name for name in self._missing if not name.startswith(tuple(expected))]
        if overdue and self._seen:
            self._missing = [name for name in self._missing if name not in overdue]
            messages = [never_reported(name, self._seen) for name in overdue]
            effect = "A metric cannot score or stop a trial until it is reported."
            output.warn(reasons.METRIC_NOT_REPORTED, " ".join([*messages, effect]))
