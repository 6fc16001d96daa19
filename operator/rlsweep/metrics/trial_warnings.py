"""The warnings in a Trial's status, and the message for a metric that is missing."""

import difflib
import re
from collections.abc import Collection

from rlsweep.api import limits, reasons
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import TrialStatus
from rlsweep.metrics.lines import printable_cause
from rlsweep.metrics.log_clues import Clues

_FEW_METRICS, _METRICS_LISTED = 3, 12
# RLlib counts episodes from the start, and measures them once one has ended.
_EPISODES, _EPISODE_LENGTH = "env_runners/num_episodes_lifetime", "env_runners/episode_len_mean"
_EPISODE_METRIC = re.compile(r"(env_runners/|sampler_results/)?episode_(return|reward|len)_(mean|min|max)")


def warn(status: TrialStatus, reason: str, message: str) -> None:
    warning = printable_cause(reason, message)
    if warning not in status.warnings and len(status.warnings) < limits.WARNINGS:
        status.warnings.append(warning)


def check_metrics(spec: SweepSpec, status: TrialStatus) -> None:
    """Keep one warning that names the Sweep's metrics which a command has not reported."""
    specs = spec.scoring.metric_specs
    seen = {*status.metrics, *(specs[key].metric for key in status.scores)}
    missing = [name for name in spec.scoring.metrics if name not in seen]
    earlier = [warning for warning in status.warnings if warning.reason == reasons.METRIC_NOT_REPORTED]
    if earlier and not missing:
        status.warnings.remove(earlier[0])
    elif missing and not earlier:
        warn(status, reasons.METRIC_NOT_REPORTED, " ".join(never_reported(name, seen) for name in missing))


def how_to_report(spec: SweepSpec, clues: Clues, has_metrics: bool) -> str:
    """For a command that never reported the objective, what it did instead, and the cure."""
    several = "With podsPerTrial, only pod 0's output is read." if (spec.pods_per_trial or 1) > 1 else ""
    return f"{_reporting_cure(spec, clues, has_metrics)} {several}".strip()


def _reporting_cure(spec: SweepSpec, clues: Clues, has_metrics: bool) -> str:
    reports = spec.trainer.reports
    if clues.logger and clues.logged:
        return f"The program logs {clues.logged} through {clues.logger}; set trainer.reports: {clues.logger}."
    if clues.error and not has_metrics:
        return f"It exited with 0, but had printed this error: {clues.error}"
    parts = []
    if clues.line:
        cure = "it must have the whole name, = or :, and one number"
        cure = cure if reports == "KeyValue" else "to read text, set trainer.reports: KeyValue"
        parts.append(f"The closest line was {clues.line}; {cure}.")
    if clues.logger:
        parts.append(
            f"The program logs through {clues.logger}; to read that, set trainer.reports: {clues.logger}."
        )
    if has_metrics or parts:
        return " ".join(parts)
    if spec.trainer.captures_logger:
        return (
            f"Nothing was logged through {reports}. Turn that on in the program, which must run in "
            "Python 3.9 or later, keep the PYTHONPATH that it is given, and not use python -I, -E or -S."
        )
    if reports == "KeyValue":
        return "No line came close; print it as NAME=NUMBER."
    return 'Print RLSWEEP {"metrics": {...}} lines, or NAME=NUMBER with trainer.reports: KeyValue.'


def never_reported(metric: str, reported: Collection[str]) -> str:
    """Says that `metric` is missing, and which of the `reported` ones may have been meant."""
    if not reported:
        return f"{metric} has not been reported, and neither has any other metric."
    if _EPISODE_METRIC.fullmatch(metric) and _EPISODES in reported and _EPISODE_LENGTH not in reported:
        return f"{metric} has not been reported, because no episode has ended; train for more steps."

    def likeness(name: str) -> float:
        # RLlib's names are paths, of which users often give only the last part.
        same_end = name.rpartition("/")[2] == metric.rpartition("/")[2]
        return 2 * same_end + (metric in name) + difflib.SequenceMatcher(None, name, metric).ratio()

    nearest = sorted(reported, key=lambda name: (-likeness(name), name))[:_METRICS_LISTED]
    guess = f"; did you mean {nearest[0]}?" if likeness(nearest[0]) >= 0.55 else "."
    if len(reported) <= _FEW_METRICS:
        return (
            f"{metric} has not been reported{guess} The reported metrics are {', '.join(sorted(reported))}."
        )
    listed = f"{len(reported)} other metrics have been reported. Nearest: {', '.join(nearest)}."
    return f"{metric} has not been reported{guess} {listed}"
