"""The conditions that end a sweep, and whether it then has succeeded or failed."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import Best, Sweep, SweepSpec
from rlsweep.api.trial import Trial, Verdict
from rlsweep.planning.history import HALT_REASONS, History
from rlsweep.planning.seeds.groups import Groups


@dataclass(frozen=True)
class Ending:
    succeeded: bool
    reason: str
    message: str

    @property
    def verdict(self) -> Verdict:
        """What it means for the trials that still run."""
        reason = self.reason if self.reason in HALT_REASONS else reasons.SWEEP_FAILED
        return Verdict(
            phase="Pruned", reason=reason, message=f"stopped because its sweep ended: {self.message}"
        )


def deadline(spec: SweepSpec, start: datetime | None) -> datetime | None:
    return start + timedelta(seconds=spec.deadline_seconds) if start and spec.deadline_seconds else None


def too_many_failures(spec: SweepSpec, history: History, retried: set[str]) -> Ending | None:
    count = len(history.failed) - len(retried)
    if spec.max_failed_trials is not None:
        if count <= spec.max_failed_trials:
            return None
        what = f"{count} trials failed, and maxFailedTrials is {spec.max_failed_trials}"
    else:
        # One bad configuration fails on all its seeds, which does not mean that the sweep is broken.
        first = (history.by_index.get(index) for index in range(3 * spec.repeats))
        if not all(t and t.name in history.failed and t.name not in retried for t in first):
            return None
        what = f"the first three {'trials' if spec.repeats == 1 else 'configurations'} all failed"
    return Ending(False, reasons.TOO_MANY_FAILURES, f"{what}{_first_failure(spec, history)}")


def goal_reached(spec: SweepSpec, history: History, active: list[Trial]) -> Ending | None:
    objective = spec.objective
    if objective is None or objective.goal is None:
        return None
    if spec.repeats > 1:
        for group in history.index(Groups, spec).best(OBJECTIVE, 1):
            if not group.failed and objective.reaches(objective.sign * group.mean, objective.goal):
                message = f"the mean over the seeds of {group.best.name} reached the goal"
                return Ending(True, reasons.GOAL_REACHED, f"{message} of {objective.goal:g}")
        return None
    searching = [trial for trial in active if not trial.spec.confirmation]
    done = [t for t in searching if t.status.verdict and t.status.verdict.phase == "Succeeded"]
    for trial in [history.leaders.get(OBJECTIVE), *done]:
        value = trial.status.value if trial else None
        if trial and value is not None and objective.reaches(value, objective.goal):
            return Ending(True, reasons.GOAL_REACHED, f"{trial.name} reached the goal of {objective.goal:g}")
    return None


def storage_missing(sweep: Sweep) -> Ending | None:
    if sweep.spec.search.pbt is None or sweep.status.folder:
        return None
    message = "PBT needs storage for the checkpoints that it clones; set spec.storage in a new Sweep"
    return Ending(False, reasons.NO_STORAGE, message)


def deadline_passed(spec: SweepSpec, start: datetime | None, now: datetime) -> Ending | None:
    due = deadline(spec, start)
    if due is None or now < due:
        return None
    message = f"the deadline of {spec.deadline_seconds} s passed; raise deadlineSeconds to continue"
    return Ending(False, reasons.DEADLINE_EXCEEDED, message)


def outcome(spec: SweepSpec, history: History, best: Best | None, halt: Ending | None) -> Ending:
    """How a sweep ends that has nothing more to run."""
    if halt and not halt.succeeded:
        return halt
    succeeded = history.ended_counts["Succeeded"]
    if not succeeded:
        return Ending(False, reasons.NO_TRIAL_SUCCEEDED, f"no trial succeeded{_first_failure(spec, history)}")
    if spec.confirm and best is None:
        return Ending(
            False, reasons.NOT_CONFIRMED, f"no confirmation succeeded{_first_failure(spec, history)}"
        )
    objective = spec.objective
    if (
        objective
        and objective.require is not None
        and not (best and objective.reaches(best.value, objective.require))
    ):
        score = f"is {best.value:g}" if best else "is missing"
        message = f"the best score {score}, but require is {objective.require:g}"
        return Ending(False, reasons.REQUIREMENT_NOT_MET, message)
    pruned = f" ({count} pruned)" if (count := history.ended_counts["Pruned"]) else ""
    return halt or Ending(
        True, reasons.TRIALS_ENDED, f"{succeeded} of {len(history)} trials succeeded{pruned}"
    )


def _first_failure(spec: SweepSpec, history: History) -> str:
    trial = min(history.failed.values(), key=lambda t: t.spec.index, default=None)
    if trial is None:
        return ""
    status = trial.status
    if status.reason == reasons.DIVERGED:
        cure = "Add other values to parameters, and raise maxFailedTrials if it stops them from running"
    elif (
        status.reason == reasons.TIMED_OUT
        and status.failed_under
        and status.failed_under.trial_timeout_seconds
    ):
        cure = "Raise trialTimeoutSeconds to let the trials continue"
    elif spec.trainer.bundled and status.reason in (reasons.NO_METRIC, reasons.INVALID_CONFIG):
        cure = "To change the objective or config, use a new Sweep name"
        cure += "; after any other fix, raise retries" if status.reason == reasons.INVALID_CONFIG else ""
    elif status.reason == reasons.NO_METRIC:
        cure = "Fix the program and raise retries, or correct the objective under a new Sweep name"
    else:
        cure = "Fix that, then raise retries to run the failed trials again"
    return f"; {trial.name}: {status.reason}: {(status.message or '').rstrip('.')}. {cure}"
