"""The conditions that end a sweep, and whether it then has succeeded or failed."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.scoring import OBJECTIVE, Objective
from rlsweep.api.status import Best
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial, Verdict
from rlsweep.planning.history import HALT_REASONS, History
from rlsweep.planning.samplers.progress import SearchProgress
from rlsweep.planning.seeds.groups import Groups

_FIRST_CONFIGURATIONS = 3
_OTHER_VALUES = "Add other values to parameters, and raise maxFailedTrials if it stops them from running"


@dataclass(frozen=True)
class Ending:
    succeeded: bool
    reason: str
    message: str

    @property
    def verdict(self) -> Verdict:
        """What it means for the trials that still run."""
        reason = self.reason if self.reason in HALT_REASONS else reasons.SWEEP_FAILED
        why = "trainer.pip cannot be installed" if self.reason == reasons.INSTALL_FAILED else self.message
        return Verdict(phase="Pruned", reason=reason, message=f"stopped because its sweep ended: {why}")


def deadline(spec: SweepSpec, start: datetime | None) -> datetime | None:
    return start + timedelta(seconds=spec.deadline_seconds) if start and spec.deadline_seconds else None


def failing_tasks(spec: SweepSpec, history: History, retried: Set[str] = frozenset()) -> list[str | None]:
    """The tasks on which the first three configurations have failed, and no other has succeeded."""
    if len(history.failed) < _FIRST_CONFIGURATIONS * spec.repeats:
        return []
    # One bad configuration fails on all its seeds, which does not mean that the sweep is broken.
    first = range(_FIRST_CONFIGURATIONS * spec.group_size)
    return [
        task
        for task in spec.task_names
        if task not in history.working_tasks
        and _failures(history, first, task, retried) == _FIRST_CONFIGURATIONS * spec.repeats
    ]


def too_many_failures(spec: SweepSpec, history: History, retried: set[str]) -> Ending | None:
    if spec.max_failed_trials is not None:
        if (count := len(history.failed) - len(retried)) <= spec.max_failed_trials:
            return None
        what = f"{count} trials failed, and maxFailedTrials is {spec.max_failed_trials}"
        return Ending(
            False, reasons.TOO_MANY_FAILURES, f"{what}{_first_failure(spec, history.failed.values())}"
        )
    for task in failing_tasks(spec, history, retried):
        probes = history.index(SearchProgress, spec).probe_trials.values()
        if all(_failures(history, indexes, task, retried) == spec.repeats for indexes in probes):
            what = f"the first three {'trials' if spec.group_size == 1 else 'configurations'} all failed"
            what += f" on the task {task}" if task else ""
            if len(history) > _FIRST_CONFIGURATIONS * spec.group_size:
                what += ", as did others from across the search space"
            example = _first_failure(spec, [t for t in history.failed.values() if t.spec.task == task])
            return Ending(False, reasons.TOO_MANY_FAILURES, f"{what}{example}")
    return None


def install_failed(history: History, retried: set[str]) -> Ending | None:
    """Every other trial would fail in the same way."""
    failed = [t for t in history.failed.values() if t.status.reason == reasons.INSTALL_FAILED]
    trial = min((t for t in failed if t.name not in retried), key=lambda t: t.spec.index, default=None)
    if trial is None:
        return None
    message = f"trainer.pip cannot be installed: {(trial.status.message or '').rstrip('.')}"
    cure = f"The log of {trial.name} has the rest. Fix that, and the sweep goes on"
    return Ending(False, reasons.INSTALL_FAILED, f"{message}. {cure}")


def _failures(history: History, indexes: Iterable[int], task: str | None, retried: Set[str]) -> int:
    trials = filter(None, map(history.by_index.get, indexes))
    return sum(t.spec.task == task and t.name in history.failed and t.name not in retried for t in trials)


def goal_reached(spec: SweepSpec, history: History, active: list[Trial]) -> Ending | None:
    objective = spec.objective
    if objective is None or objective.goal is None:
        return None
    if spec.scores_groups:
        for group in history.index(Groups, spec).best(OBJECTIVE, 1):
            if not any(group.setbacks) and objective.reaches(objective.sign * group.mean, objective.goal):
                message = f"the mean over the group of {group.best.name} reached the goal"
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


def budget_spent(budget: float) -> Ending:
    message = f"the budget of {budget:g} GPU-hours is used up; raise maxGPUHours to continue"
    return Ending(True, reasons.BUDGET_EXHAUSTED, message)


def outcome(
    spec: SweepSpec, history: History, best: Best | None, halt: Ending | None, left_over: str | None
) -> Ending:
    """How a sweep ends that has nothing more to run. `left_over` says what its search left untried."""
    if halt and not halt.succeeded:
        return halt
    succeeded, note = history.ended_counts["Succeeded"], f"; {left_over}" if left_over else ""
    example = _first_failure(spec, history.failed.values())
    if (
        halt
        and halt.reason == reasons.BUDGET_EXHAUSTED
        and best is None
        and (spec.objective or not succeeded)
    ):
        return Ending(False, halt.reason, f"there is no result yet, but {halt.message}")
    if not succeeded and best is None:
        stopped = sum(trial.status.stopped for trial in history)
        note = note or (f"; {stopped} stopped, which rlsweep retry can run again" if stopped else "")
        return Ending(False, reasons.NO_TRIAL_SUCCEEDED, f"no trial succeeded{example or note}")
    if spec.confirm and best is None and len(history) > history.searched:
        what = f"no confirmation succeeded{' on every task' if spec.tasks else ''}"
        failed = [trial for trial in history.failed.values() if trial.spec.confirmation]
        example = _first_failure(spec, failed, if_diverged="Raise confirm.top to try the next best")
        return Ending(False, reasons.NOT_CONFIRMED, f"{what}{example}")
    if spec.tasks and spec.objective and best is None:
        return Ending(
            False, reasons.NO_TRIAL_SUCCEEDED, f"no configuration has a score on every task{example}"
        )
    objective = spec.objective
    if why := unmet_requirement(spec, best):
        budget = f"; {halt.message}" if halt and halt.reason == reasons.BUDGET_EXHAUSTED else ""
        return Ending(False, reasons.REQUIREMENT_NOT_MET, why + budget)
    if (
        halt
        and halt.reason == reasons.GOAL_REACHED
        and objective
        and objective.goal is not None
        and (why := _shortfall(objective, best, objective.goal))
    ):
        message = f"{halt.message}, but on fresh seeds {why}; to continue the search, remove the goal"
        return Ending(True, reasons.GOAL_NOT_CONFIRMED, message)
    pruned = f" ({count} pruned)" if (count := history.ended_counts["Pruned"]) else ""
    return halt or Ending(
        True, reasons.TRIALS_ENDED, f"{succeeded} of {len(history)} trials succeeded{pruned}{note}"
    )


def unmet_requirement(spec: SweepSpec, best: Best | None) -> str | None:
    if (objective := spec.objective) is None or objective.require is None:
        return None
    why = _shortfall(objective, best, objective.require)
    return why and f"{why}, but require is {objective.require:g}"


def _shortfall(objective: Objective, best: Best | None, target: float) -> str | None:
    """Why the best does not reach the target, if it does not. A guessed score never reaches one."""
    if best is None:
        return "the best score is missing"
    if best.failed_seeds:
        return f"the best configuration has {best.failures}, so its score is not known"
    if best.cut_short:
        return "the best trial was cut short, so its score is not known"
    if any(task.pruned for task in best.tasks or ()):
        return "the best configuration was pruned on a task, so its score is not known"
    return None if objective.reaches(best.value, target) else f"the best score is {best.value:g}"


def _first_failure(spec: SweepSpec, failed: Iterable[Trial], if_diverged: str = _OTHER_VALUES) -> str:
    trial = min(failed, key=lambda t: t.spec.index, default=None)
    if trial is None:
        return ""
    status = trial.status
    if status.reason == reasons.DIVERGED:
        cure = if_diverged
    elif (
        status.reason == reasons.TIMED_OUT
        and status.failed_under
        and status.failed_under.trial_timeout_seconds
    ):
        cure = "Raise trialTimeoutSeconds to let the trials continue"
    elif status.reason == reasons.NOTHING_LEFT:
        cure = "Raise the program's own limit, as with --set config.NAME=VALUE, under a new Sweep name"
    elif spec.trainer.bundled and status.reason in (reasons.NO_METRIC, reasons.INVALID_CONFIG):
        cure = "To change the objective or config, use a new Sweep name"
        cure += "; after any other fix, raise retries" if status.reason == reasons.INVALID_CONFIG else ""
    elif status.reason == reasons.NO_METRIC:
        cure = "Fix the program and raise retries, or correct the objective under a new Sweep name"
    else:
        cure = "Fix that, then raise retries to run the failed trials again"
        cure += "; to change the starting checkpoint or config, use a new Sweep name" if spec.starts else ""
    return f"; {trial.name}: {status.reason}: {(status.message or '').rstrip('.')}. {cure}"
