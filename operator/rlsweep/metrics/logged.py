"""Applies what was captured from TensorBoard or W&B, where each metric has a pace and steps of its own.

Every value counts, even if its step has had one before. The trial's step is that of its lead metric.
"""

from rlsweep.api import reasons
from rlsweep.api.scoring import Scoring
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial, TrialStatus
from rlsweep.metrics import progress
from rlsweep.metrics.reports import Report
from rlsweep.metrics.resumed_steps import trial_step
from rlsweep.metrics.scores import window_mean


class LoggedValues:
    """For one attempt."""

    def __init__(self, spec: SweepSpec) -> None:
        self._named, self._lead = spec.scoring.metrics, spec.scoring.lead
        # By named metric, the step that it was last logged with.
        self._steps: dict[str, int | None] = {}

    def apply(self, spec: SweepSpec, trial: Trial, report: Report) -> bool:
        """Returns whether it may have changed a score or the step."""
        status, scoring = trial.status, spec.scoring_of(trial.spec)
        named = [name for name in self._named if name in report.metrics]
        leads = self._lead is None or self._lead in named
        if not named and not leads:
            at_step = report.step is not None and report.step == self._steps.get(self._lead or "")
            if status.verdict is None or (at_step and not progress.has_overrun(status)):
                progress.keep_latest(status, report.metrics, self._named)
            return False
        step = _step_for(status, report) if leads else status.progress.step or 0
        repeated = [name for name in named if name in status.progress.step_metrics]
        moved = any(report.step is None or self._steps.get(name) != report.step for name in repeated)
        if step is None:
            return False
        if status.verdict and not _finishes_step(status, scoring, step, bool(repeated), moved):
            return False
        if moved:
            status.progress.step_metrics = []
        status.progress.step_metrics += [name for name in named if name not in status.progress.step_metrics]
        if leads and report.step is not None:
            self._bring_along(status, scoring, report.step, step)
        self._steps |= dict.fromkeys(named, report.step)
        progress.record_values(status, step, report.metrics, scoring)
        return True

    def _bring_along(self, status: TrialStatus, scoring: Scoring, logged: int, step: int) -> None:
        """A ranking's metric that was logged first, with the same step, belongs to that step too."""
        for key, tally in status.progress.tallies.items():
            metric = scoring.metric_specs[key].metric
            if metric != self._lead and self._steps.get(metric) == logged != self._steps.get(
                self._lead or ""
            ):
                if tally.best and tally.best.step == tally.step and tally.best.value == window_mean(tally):
                    tally.best = tally.best.model_copy(update={"step": step})
                tally.step = step


def _step_for(status: TrialStatus, report: Report) -> int | None:
    """None if the step was counted before the trial resumed."""
    if (step := trial_step(status, report.step)) is None:
        return (status.progress.step or 0) + 1
    resumed = status.attempt.resume_step if status.attempt else None
    return None if resumed and step <= resumed else max(step, status.progress.step or 0)


def _finishes_step(status: TrialStatus, scoring: Scoring, step: int, repeated: bool, moved: bool) -> bool:
    """Whether a value that comes after the verdict belongs to the step at which that was reached."""
    assert status.verdict
    stopped = status.verdict.reason == reasons.STOP_CRITERION_MET
    if moved or progress.has_overrun(status) or (step != status.progress.step and not stopped):
        progress.mark_overrun(status, status.progress, scoring)
        return False
    return not repeated or (stopped and (status.step or 0) >= _last_step(scoring))


def _last_step(scoring: Scoring) -> float:
    limit = scoring.stop.get("step")
    return limit if isinstance(limit, int | float) else float("inf")
