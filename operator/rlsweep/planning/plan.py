"""`plan`: from a Sweep, its Trials and the time, to what should be stored next.

Whoever carries out a plan stores its Trials, then brings Jobs or processes in line with what is stored:
an open attempt is launched, and one for which `attempts.should_stop` holds is sent SIGTERM.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.api.status import SweepStatus
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial, Verdict
from rlsweep.metrics.progress import goal_verdict
from rlsweep.planning import attempts, deletions, end_conditions, gpu_time, pbt
from rlsweep.planning.code_versions import CodeVersions
from rlsweep.planning.end_conditions import Ending
from rlsweep.planning.history import History, Index
from rlsweep.planning.next_status import Decided, next_status, same_ending
from rlsweep.planning.next_trials import NextTrial, NextTrials, new_trial, start_for
from rlsweep.planning.pruners.rungs import RungJudge, RungScores
from rlsweep.planning.samplers import sampler_named
from rlsweep.planning.samplers.observations import Observations
from rlsweep.planning.samplers.progress import SearchProgress
from rlsweep.planning.samplers.suggestions import Suggestion, SuggestionRequest
from rlsweep.planning.seeds.groups import Groups
from rlsweep.planning.seeds.identical_curves import IdenticalCurves
from rlsweep.planning.sweep_status import SAMPLER_PATIENCE

_STOPPED = Verdict(phase="Pruned", reason=reasons.STOPPED, message="it was stopped through stopTrials")


@dataclass
class Plan:
    status: SweepStatus
    # New and changed Trials. Once they are in the history, plan again.
    trials: list[Trial] = field(default_factory=list)
    # When to plan again if nothing else happens.
    wake_at: datetime | None = None
    # The time to live has run out.
    expired: bool = False
    # Slow work that free slots wait for. Plan again with its answer.
    request: SuggestionRequest | None = None


class Background(Protocol):
    """Answers requests outside the planner's thread, as rlsweep.background does."""

    suggestion: Suggestion | None
    # When the request that it is working on was made.
    waiting_since: datetime | None

    def ask(self, request: SuggestionRequest, seen: Suggestion | None, now: datetime) -> None: ...


def plan(
    sweep: Sweep,
    history: History,
    now: datetime,
    suggestion: Suggestion | None = None,
    capacity: int = limits.PARALLELISM,
    waiting_since: datetime | None = None,
    ahead: int = 0,
) -> Plan:
    """Pure: it changes none of its arguments, reads no clock and does no I/O.

    No attempt is begun while `capacity` are open, however high the Sweep's parallelism is.
    `waiting_since` is when an earlier plan made a request that is still unanswered.
    `ahead` attempts are begun beyond parallelism, for a workload that holds them until a slot is free.
    """
    return _Pass(sweep, history, now, suggestion, capacity, ahead).run(waiting_since or now)


def settle(
    sweep: Sweep,
    history: History,
    now: datetime,
    background: Background | None = None,
    capacity: int = limits.PARALLELISM,
    ahead: int = 0,
) -> Plan:
    """Plan until nothing more changes, applying each plan to `sweep` and `history`.

    A slow sampler's request is handed to `background`. Without one, it is answered here.
    """
    history.keep_indexes(_indexes_for(sweep.spec), sweep.spec)
    changed: dict[str, Trial] = {}
    suggestion, since = (background.suggestion, background.waiting_since) if background else (None, None)
    while True:
        result = plan(sweep, history, now, suggestion, capacity, since, ahead)
        sweep.status = result.status
        if result.request and background:
            background.ask(result.request, suggestion, now)
        elif result.request:
            suggestion = result.request.answer()
            continue
        if not result.trials:
            result.trials = list(changed.values())
            return result
        for trial in result.trials:
            history.put(trial)
            changed[trial.name] = trial


def _indexes_for(spec: SweepSpec) -> list[type[Index]]:
    used: dict[type[Index], object] = {
        SearchProgress: True,
        CodeVersions: True,
        gpu_time.GpuTime: True,
        Groups: spec.over_seeds or spec.tasks,
        IdenticalCurves: spec.over_seeds,
        Observations: sampler_named(spec.algorithm).adaptive,
        RungScores: spec.pruning,
        pbt.LatestRound: spec.search.pbt,
    }
    return [kind for kind, needed in used.items() if needed]


class _Pass:
    def __init__(
        self,
        sweep: Sweep,
        history: History,
        now: datetime,
        suggestion: Suggestion | None,
        capacity: int,
        ahead: int,
    ) -> None:
        self.sweep, self.spec, self.history, self.now = sweep, sweep.spec, history, now
        self.capacity, self.ahead = capacity, ahead
        self.edited = sweep.status.observed_generation != sweep.metadata.generation
        self.index = max(history.next_index, sweep.status.next_index)
        self.start = self._start_time()
        self.changed: dict[str, Trial] = {}
        self.alarms: list[datetime] = []
        self.next_trials = NextTrials(sweep, history, suggestion)
        self.rungs = RungJudge(self.spec, history)
        self.stopped = set(self.spec.stop_trials or ())
        self.sealed = deletions.is_sealed(sweep, history)

    def run(self, waiting_since: datetime) -> Plan:
        if self.sweep.status.ending and not self.edited and not self.history.active:
            return self._finish(self.sweep.status)
        requested = self._requested()
        retried = self._retried() | (requested.keys() & self.history.failed.keys())
        if self.sealed:
            self.next_trials.close()
            idle = not (requested or retried or self.history.active)
            if idle and (status := same_ending(self.sweep, self.history, self.now)):
                return self._finish(status)
        for trial in self.history.halted.values():
            if trial.spec.index in self.stopped:
                attempts.conclude(
                    self._edit(trial), self.spec, _STOPPED, trial.status.completion_time or self.now
                )
        for trial in self._active():
            self._judge(trial)
        goal = end_conditions.goal_reached(self.spec, self.history, self._active())
        if goal and self.spec.confirm:
            # The goal ends only the search, as a lucky seed may have reached it.
            self.next_trials.end_search()
            self._stop(goal, [trial for trial in self._active() if not trial.spec.confirmation])
        names = {*retried, *requested, *(() if self.sealed else self.history.halted)}
        reopened = [
            trial
            for trial in sorted(map(self.history.__getitem__, names), key=lambda trial: trial.spec.index)
            if (trial.spec.confirmation or not goal) and trial.spec.index not in self.stopped
        ]
        halt = (None if self.spec.confirm else goal) or self._halt(retried, reopened)
        if halt:
            self._stop(halt, self._active())
        else:
            for trial in reopened:
                attempts.reopen(self._edit(trial).status, requested.get(trial.name))
            self._withdraw()
            if not self.spec.suspend:
                self._end_pbt_round()
                self._launch()
        return self._finish(self._status(halt, goal, waiting_since))

    def _start_time(self) -> datetime | None:
        status = self.sweep.status
        if self.spec.suspend and not status.ending:
            return None
        # A sweep that is reopened by an edit gets its whole deadline again, unless the deadline ended it.
        fresh = status.ending and self.edited and status.ending.reason != reasons.DEADLINE_EXCEEDED
        return self.now if fresh or status.start_time is None else status.start_time

    def _edit(self, trial: Trial) -> Trial:
        if trial.name not in self.changed:
            self.changed[trial.name] = trial.model_copy(update={"status": trial.status.model_copy(deep=True)})
        return self.changed[trial.name]

    def _active(self) -> list[Trial]:
        trials = (self.history.active | self.changed).values()
        return sorted((trial for trial in trials if not trial.status.ended), key=lambda t: t.spec.index)

    def _retried(self) -> set[str]:
        """The failed trials that an edit gives another chance."""
        failed = self.history.failed.values() if self.edited else ()
        allowed = (trial for trial in failed if attempts.may_retry(trial.status, self.spec))
        return {trial.name for trial in allowed if trial.spec.index not in self.stopped}

    def _requested(self) -> dict[str, int]:
        """By name, the failed and stopped trials that retryTrials asks for, each with its number there."""
        return {
            trial.name: count
            for index, count in (self.spec.retry_trials or {}).items()
            if (trial := self.history.by_index.get(int(index)))
            and trial.status.failed_or_stopped
            and count > (trial.status.requested_retries or 0)
            and trial.spec.index not in self.stopped
        }

    def _judge(self, trial: Trial) -> None:
        if trial.status.unjudged:
            trial = self._edit(trial)
            self.rungs.judge(trial)
        status, attempt = trial.status, trial.status.attempt
        if status.verdict is None:
            stopped = trial.spec.index in self.stopped and not (attempt and attempt.exit_time)
            verdict = goal_verdict(status, self.spec.scoring_of(trial.spec))
            if verdict := verdict or (_STOPPED if stopped else self._time_out(trial)):
                self._set_verdict(trial, verdict)
        elif status.verdict.time is None:
            self._set_verdict(trial, status.verdict)
        elif attempt and self.now < status.verdict.time + attempts.WIND_DOWN:
            self.alarms.append(status.verdict.time + attempts.WIND_DOWN)

    def _time_out(self, trial: Trial) -> Verdict | None:
        limit, attempt = self.spec.trial_timeout_seconds, trial.status.attempt
        if limit is None or attempt is None or attempt.start_time is None or attempt.exit_time:
            return None
        if attempt.waiting and attempt.waiting.reason == reasons.NODE_NOT_READY:
            return None
        due = attempt.start_time + timedelta(seconds=limit - trial.status.running_seconds)
        if self.now < due:
            self.alarms.append(due)
            return None
        return Verdict(
            phase="Failed", reason=reasons.TIMED_OUT, message=f"it exceeded trialTimeoutSeconds ({limit} s)"
        )

    def _set_verdict(self, trial: Trial, verdict: Verdict) -> None:
        trial = self._edit(trial)
        if trial.status.attempt:
            trial.status.verdict = verdict.model_copy(update={"time": self.now})
        else:
            attempts.conclude(trial, self.spec, verdict, self.now)

    def _halt(self, retried: set[str], reopened: list[Trial]) -> Ending | None:
        """Why nothing more may run, if that is so."""
        active = self._active()
        halt = (
            end_conditions.storage_missing(self.sweep)
            or end_conditions.install_failed(self.history, retried)
            or end_conditions.too_many_failures(self.spec, self.history, retried)
        )
        late = end_conditions.deadline_passed(self.spec, self.start, self.now)
        limit = late or self._budget_spent([*active, *reopened])
        if halt is None and limit and (active or reopened or self.next_trials.has_more()):
            return limit
        if not late and (due := end_conditions.deadline(self.spec, self.start)):
            self.alarms.append(due)
        return halt

    def _budget_spent(self, unfinished: list[Trial]) -> Ending | None:
        if (budget := self.spec.max_gpu_hours) is None:
            return None
        used = gpu_time.total_hours(self.sweep, self.history, self.now)
        if gpu_time.is_spent(budget, used, unfinished):
            return end_conditions.budget_spent(budget)
        self.alarms += filter(None, [gpu_time.runs_out(budget - used, unfinished, self.now)])
        return None

    def _stop(self, halt: Ending, trials: list[Trial]) -> None:
        for trial in trials:
            attempt = trial.status.attempt
            if trial.status.verdict is None and not (attempt and attempt.exit_time):
                self._set_verdict(trial, halt.verdict)
                if halt.reason == reasons.BUDGET_EXHAUSTED:
                    self._edit(trial).status.spent_budget = self.spec.max_gpu_hours

    def _withdraw(self) -> None:
        """Stop the attempts of a suspended sweep, and those that an edit has made out of date."""
        opened = [trial for trial in self._active() if trial.status.attempt]
        template = attempts.template_hash(self.spec)
        room = self.spec.parallelism - sum(
            bool(t.status.attempt and t.status.attempt.start_time) for t in opened
        )
        unedited = self.sweep.status.observed_generation in (None, self.sweep.metadata.generation)
        may_be_ahead = self.spec.trials_per_pod and unedited
        for trial in opened:
            attempt = trial.status.attempt
            if attempt is None or attempt.withdrawn or attempt.exit_time or trial.status.verdict:
                continue
            if self.spec.suspend:
                cause = Cause(reason=reasons.SUSPENDED, message="its sweep is suspended")
            elif attempt.goal not in (None, self.spec.scoring_of(trial.spec).goal):
                cause = Cause(reason=reasons.REPLACED, message="objective.goal was edited while it ran")
            elif attempt.start_time:
                continue
            elif attempt.template != template:
                cause = Cause(reason=reasons.REPLACED, message="the Sweep was edited before its pod started")
            elif (room := room - 1) < 0 and not may_be_ahead:
                cause = Cause(reason=reasons.QUEUED, message="parallelism has no room for it after an edit")
            else:
                continue
            self._edit(trial).status.attempt = attempt.model_copy(update={"withdrawn": cause})

    def _end_pbt_round(self) -> None:
        """Between two rounds of PBT, put clones of the strong in the place of the weak."""
        if self.spec.search.pbt is None or self.changed:
            return
        result = pbt.round_result(self.spec, self.history, complete=not self.next_trials.has_more())
        for trial in result.continuing:
            pbt.unpause(self._edit(trial).status)
        for trial, verdict in result.outperformed:
            self._set_verdict(trial, verdict)
        for parameters, parent in result.clones:
            self._add(NextTrial(parameters, parent=parent))

    def _launch(self) -> None:
        active = self._active()
        opened = sum(trial.status.attempt is not None for trial in active)
        slots, room = (
            self.spec.parallelism + (0 if self.edited else self.ahead) - opened,
            self.capacity - opened,
        )
        for trial in active:
            not_before = trial.status.not_before
            if trial.status.attempt is None and slots > 0 and not trial.status.paused:
                slots -= 1
                if not_before and self.now < not_before:
                    self.alarms.append(not_before)
                elif room > 0:
                    room -= 1
                    attempts.begin(self._edit(trial), self.spec, self.now)
        # The next trials depend on the history, which does not hold these changes yet.
        if min(slots, room) > 0 and not self.changed:
            for wanted in self.next_trials.take(min(slots, room)):
                attempts.begin(self._add(wanted), self.spec, self.now)

    def _add(self, wanted: NextTrial) -> Trial:
        start = start_for(self.spec, wanted, self.history, self.changed.values())
        trial = new_trial(self.sweep, self.index, wanted, self.now, start)
        self.index += 1
        self.changed[trial.name] = trial
        return trial

    def _status(self, halt: Ending | None, goal: Ending | None, waiting_since: datetime) -> SweepStatus:
        old = self.sweep.status
        if self.changed:
            # The next pass sees these Trials in the history. Until then the edit counts as unseen.
            return old.model_copy(
                update={"next_index": self.index, "start_time": self.start or old.start_time}
            )
        slow_at = waiting_since + SAMPLER_PATIENCE
        decided = Decided(self._active(), self.next_trials, halt, goal, self.sealed, self.start, self.index)
        status = next_status(self.sweep, self.history, self.now, decided, overdue=self.now >= slow_at)
        if self.next_trials.request and self.now < slow_at:
            self.alarms.append(slow_at)
        return status

    def _finish(self, status: SweepStatus) -> Plan:
        result = Plan(status, list(self.changed.values()), request=self.next_trials.request)
        ttl = self.spec.ttl_seconds_after_finished
        if status.completion_time and not self.changed:
            self.alarms = [] if ttl is None else [status.completion_time + timedelta(seconds=ttl)]
            result.expired = any(due <= self.now for due in self.alarms)
        result.wake_at = min(self.alarms, default=None)
        return result
