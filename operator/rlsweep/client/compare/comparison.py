"""`compare`, and the Comparison that it returns."""

import dataclasses
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel

from rlsweep.api.loading import BadInput
from rlsweep.api.scoring import MetricSpec
from rlsweep.client.best import metric_spec_for
from rlsweep.client.compare import figure, page, tables
from rlsweep.client.compare.curves import Curve, curve_of, metric_for
from rlsweep.client.compare.entries import Entry, configurations, winners
from rlsweep.client.compare.lineage import earlier_reports
from rlsweep.client.compare.results import needs_reports, results_of
from rlsweep.client.extras import require
from rlsweep.client.handle import SweepHandle, backend_of
from rlsweep.client.history import reports_of
from rlsweep.client.rows import csv_bytes, data_frame
from rlsweep.client.series import ENV_STEPS, METRICS_FOR, STEP, TIME
from rlsweep.metrics.trial_warnings import never_reported

if TYPE_CHECKING:
    import pandas

MOST_ENTRIES = 20
_FIGURES = (".pdf", ".svg", ".png")
SUFFIXES = (".html", *_FIGURES, ".tex", ".csv", ".json")


class Comparison:
    """Scores by task, their aggregates and learning curves. `warnings` says what makes it unfair."""

    def __init__(
        self, entries: list[Entry], metric_spec: MetricSpec, across_sweeps: bool, say: Callable[[str], None]
    ) -> None:
        self._entries, self._tell = entries, say
        self.warnings: list[str] = []
        # The metrics that have been asked for by name, or None until any reports have been read.
        self._read: set[str] | None = None
        if any(needs_reports(entry, metric_spec) for entry in entries):
            self._read_reports([metric_spec.metric])
        self.results = results_of(entries, metric_spec, across_sweeps)
        for warning in self.results.warnings:
            self._say(warning)
        # So that the page and the tables show those about the curves too.
        self.results = dataclasses.replace(self.results, warnings=self.warnings)

    def to_dict(self) -> dict[str, Any]:
        results = self.results
        fields = {name: getattr(results, name) for name in ("entries", "improvements")}
        return (
            results.metric_spec.to_dict()
            | {
                "tasks": results.tasks,
                "ranges": {task: each.to_dict() for task, each in results.ranges.items()},
            }
            | {name: [_plain(each) for each in listed] for name, listed in fields.items()}
            | {"warnings": results.warnings, "notes": results.notes}
        )

    def dataframe(self) -> "pandas.DataFrame":
        """A row for each task's mean, each interquartile mean and each probability of improvement."""
        return data_frame(tables.COLUMNS, tables.flat_rows(self.results))

    def latex(self) -> str:
        return tables.latex(self.results)

    @property
    def metrics(self) -> list[str]:
        """The names of those that the compared trials have reported."""
        return sorted(
            {name for entry in self._entries for trial in entry.trials for name in trial.status.metrics}
        )

    def axes(self, x: str | None = None, y: str | None = None) -> tuple[str, str]:
        """The axes of `curves`, with the defaults filled in."""
        y = y or self.results.metric_spec.metric
        self._read_reports([name for name in (x, y) if name and name not in METRICS_FOR])
        return x or (ENV_STEPS if self._all_have(ENV_STEPS) else STEP), y

    def curves(self, x: str | None = None, y: str | None = None, smooth: int = 1) -> list[Curve]:
        """The metric `y` against `x`, which is env-steps, time, step or any metric.

        By default, the compared metric against env steps if all trials report those, or else against steps.
        `smooth` averages that many reports.
        """
        x, y = self.axes(x, y)
        found = []
        for entry in self._entries:
            if entry.earlier is None:
                wanted = sorted(self._read or ())
                entry.earlier = earlier_reports(entry.backend, entry.sweep, entry.trials, wanted, self._say)
            for task in self.results.tasks:
                # A seed that ended early would cut the curves of the others short.
                whole = [t for t in entry.by_task[task] if not t.status.failed_or_stopped]
                if curve := curve_of(entry, task, whole, x, y, max(smooth, 1)):
                    found.append(curve)
                    if curve.seeds < len(entry.by_task[task]):
                        self._say(f"the curve of {entry.label} on {task} has only {curve.seeds} of its seeds")
                elif found or self._has(entry, y):
                    self._say(f"{entry.label} has no curve of {y} against {x} on {task}")
        if not found:
            missing = y if not any(self._has(entry, y) for entry in self._entries) else x
            if missing == ENV_STEPS:
                raise BadInput("the trials report no env steps; name their metric, or step, with -x")
            raise BadInput(never_reported(missing, {*self.metrics} - {missing}))
        if x == TIME and not self._all_have(TIME):
            self._say("some trials report no time, so their running time is spread evenly over their steps")
        return found

    def save(self, out: str | Path, *, x: str | None = None, y: str | None = None, smooth: int = 1) -> Path:
        """Write the page (.html), the curves (.pdf, .svg or .png) or the table (.tex, .csv or .json)."""
        path = Path(out)
        check_suffix(path)
        content = self._content(path.suffix.lower(), x, y, smooth)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise BadInput(f"cannot write {out}: {error.strerror}; name another file") from None
        return path

    def _say(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            self._tell(warning)

    def _content(self, suffix: str, x: str | None, y: str | None, smooth: int) -> bytes:
        if suffix == ".csv":
            return b"".join(csv_bytes(tables.COLUMNS, tables.flat_rows(self.results)))
        if suffix in (".tex", ".json"):
            return (
                self.latex() if suffix == ".tex" else json.dumps(self.to_dict(), indent=2) + "\n"
            ).encode()
        require("a figure", "analysis", "matplotlib")
        x, y = self.axes(x, y)
        labels = [entry.label for entry in self._entries]
        drawn = figure.draw(
            self.curves(x, y, smooth), labels, x, y, suffix[1:] if suffix in _FIGURES else "svg"
        )
        smoothed = f", each averaged over {smooth} reports" if smooth > 1 else ""
        caption = f"{y} against {x}: the mean over seeds{smoothed}, with Student's 95% interval."
        return drawn if suffix in _FIGURES else page.render(self.results, drawn, caption).encode()

    def _all_have(self, axis: str) -> bool:
        return all(
            metric_for(axis, e, trial) for e in self._entries for trial in e.trials if trial.status.metrics
        )

    def _has(self, entry: Entry, metric: str) -> bool:
        return any(metric in values for reports in entry.reports.values() for _, values in reports)

    def _read_reports(self, wanted: Sequence[str]) -> None:
        if self._read is not None and self._read.issuperset(wanted):
            return
        self._read = {*wanted, *(self._read or ())}
        # Reading a claim takes a pod, so all the entries of a sweep are read together.
        for state in {id(entry.state): entry.state for entry in self._entries}.values():
            own = [entry for entry in self._entries if entry.state is state]
            trials = [trial for entry in own for trial in entry.trials]
            found = reports_of(own[0].backend, state.sweep.spec, trials, sorted(self._read), self._say)
            reports = {trial.name: (each, whole) for trial, each, whole in found}
            for entry in own:
                entry.reports = {t.name: reports[t.name][0] for t in entry.trials if t.name in reports}
                entry.earlier = None
                entry.incomplete = {name for name in entry.reports if not reports[name][1]}


def compare(
    *sweeps: SweepHandle,
    labels: Sequence[str] = (),
    top: int = 5,
    metric: str | None = None,
    mode: str | None = None,
    scope: str | None = None,
    window: int | None = None,
    ranking: str | None = None,
    say: Callable[[str], None] = warnings.warn,
) -> Comparison:
    """Compare the winners of several sweeps, or the `top` configurations of one.

    They are scored by the first sweep's objective, unless you give another metric spec, as for `best`.
    `say` is called with each warning.
    """
    if not all(isinstance(sweep, SweepHandle) for sweep in sweeps):
        raise BadInput(
            "compare takes the handles that rlsweep.attach, run and submit return, each as an argument"
        )
    if not 1 <= len(sweeps) <= MOST_ENTRIES or not 1 <= top <= MOST_ENTRIES:
        raise BadInput(f"compare from 1 to {MOST_ENTRIES} sweeps, or that many configurations of one")
    backends = list(map(backend_of, sweeps))
    entries = winners(backends) if backends[1:] else configurations(backends[0], top)
    if labels and (len(labels) != len(entries) or len(set(labels)) < len(labels)):
        raise BadInput(f"there are {len(entries)} entries, so give {len(entries)} different labels")
    for entry, label in zip(entries, labels, strict=False):
        entry.label = label
    metric_spec = metric_spec_for(
        entries[0].sweep, ranking, metric=metric, mode=mode, scope=scope, window=window
    )
    objectives = {e.backend.name: f"{o.mode} of {o.metric}" for e in entries if (o := e.sweep.spec.objective)}
    if len(set(objectives.values())) > 1 and not (metric or ranking):
        listed = ", ".join(f"{objective} for {name}" for name, objective in objectives.items())
        raise BadInput(f"the objectives differ ({listed}); choose what to compare with --metric and --mode")
    return Comparison(entries, metric_spec, len(backends) > 1, say)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise BadInput(
            f"--out {path}: the file's ending says what to write; use one of {', '.join(SUFFIXES)}"
        )


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {to_camel(name): _plain(each) for name, each in vars(value).items() if each is not None}
    return list(map(_plain, value)) if isinstance(value, list) else value
