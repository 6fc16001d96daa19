"""Shortens the report lines in a log to one readable line for each step."""

import re

from rlsweep.api.sweep import SweepSpec
from rlsweep.metrics.reports import MARKER, BadReport, parse_note, parse_report

_SHOWN = 6
# After the metrics that the Sweep names, these say the most about an RLlib trial.
_KEY_RLLIB_METRICS = re.compile(
    r"episode_return_mean$|^num_env_steps_sampled_lifetime$|^time_total_s$|/total_loss$"
)
# Tune adds these to every result, and they only repeat the step or the time.
_REPEATED = re.compile(r"_since_restore$|^time_this_iter_s$|^training_iteration$")


class ReadableLog:
    def __init__(self, spec: SweepSpec) -> None:
        self._named = spec.scoring.metrics
        self._is_rllib = spec.trainer.rllib is not None
        # A logger's metrics come one at a time, and most are not named.
        self._only_named = spec.trainer.captures_logger and bool(self._named)
        # The bundled trainer begins each attempt by printing its earlier reports again.
        self._replays, self._seen = spec.trainer.bundled, set[int]()

    def line(self, text: str, trial: str = "") -> str | None:
        """None for a line that is only meant for rlsweep."""
        if note := parse_note(text):
            told = {"warning": note.warning, "error": note.failure}
            return next((f"{kind}: {cause.message}" for kind, cause in told.items() if cause), None)
        try:
            report = parse_report(text)
        except BadReport:
            return text
        if report is None:
            return text
        if self._replays:
            if (key := hash((trial, text))) in self._seen:
                return None
            self._seen.add(key)
        names = [name for name in self._named if name in report.metrics]
        if report.logger and self._only_named and not names:
            return text.partition(MARKER)[0].strip() or None
        names += filter(_KEY_RLLIB_METRICS.search, report.metrics)
        names += () if self._is_rllib else report.metrics
        shown = [name for name in dict.fromkeys(names) if not _REPEATED.search(name)][:_SHOWN]
        # The program may have begun the line with text of its own.
        parts = [own] if (own := text.partition(MARKER)[0].strip()) else []
        parts += [] if report.step is None else [f"step {report.step}"]
        parts += [f"{self._short(name, shown)}={_number(report.metrics[name])}" for name in shown]
        parts += [f"saved {report.checkpoint}"] if report.checkpoint else []
        return "  ".join(parts) or None

    def _short(self, name: str, shown: list[str]) -> str:
        """RLlib's names are long paths, whose last part usually says enough."""
        last = name.rpartition("/")[2]
        unique = sum(other.rpartition("/")[2] == last for other in shown) == 1
        short = last if self._is_rllib and unique and not name.startswith("evaluation/") else name
        return "env_steps" if short == "num_env_steps_sampled_lifetime" else short


def _number(value: float) -> str:
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
