"""Keeps a sweep's attempts from holding some of their pods while they wait for the rest."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.trial import Attempt, Trial
from rlsweep.api.values import to_json
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads.multi_pod_ranks import Ranks

_FIRST_PAUSE = timedelta(seconds=90)
# An autoscaler keeps a node that it has added for ten minutes.
_LONGEST_PAUSE = timedelta(minutes=5)
# What another attempt may be holding.
_SCARCE = (reasons.UNSCHEDULABLE, reasons.QUOTA_EXCEEDED)
# How long some pods may be held while others wait for anything else, which is no deadlock. The longer time
# is for pods that are only slow, and for an attempt none of whose pods can start.
_STUCK, _SLOW = timedelta(minutes=2), timedelta(minutes=20)


@dataclass(frozen=True)
class _Pause:
    cause: Cause
    count: int
    until: datetime
    # The count of ended attempts, in all sweeps, when it began.
    ended: int


class Placement:
    def __init__(self, context: Context, trials: TrialStore, ranks: dict[str, Ranks]) -> None:
        """`ranks` are those of each open attempt, by the uid of its Trial."""
        self._context, self._turns = context, context.placement_turns
        self._trials, self._ranks = trials, ranks
        # By shape. One trial's failure to fit speaks for the others.
        self._pauses: dict[str, _Pause] = {}

    def must_wait(self, trial: Trial, attempt: Attempt) -> bool:
        """Two Jobs whose pods are placed at the same time may each get half of what is free."""
        shape = self._shape(trial, attempt)
        if cause := self._paused(shape):
            self._trials.set_waiting(trial, cause)
            return True
        for other in self._trials.history.active.values():
            theirs, ranks = other.status.attempt, self._ranks.get(other.metadata.uid)
            if not (theirs and ranks and ranks.job) or ranks.job.template or ranks.job.suspended:
                continue
            unplaced = ranks.placed < ranks.size or ranks.refused
            if unplaced and not ranks.is_ending and self._shape(other, theirs) == shape:
                if cause := theirs.waiting:
                    cause = Cause(reason=cause.reason, message=f"{other.name} goes first: {cause.message}")
                self._trials.set_waiting(trial, cause)
                return True
        return False

    def give_way(self, trial: Trial, attempt: Attempt, ranks: Ranks, cause: Cause | None) -> Cause | None:
        """For an attempt that has not started: why it must give up its pods now, if it must."""
        if not self._is_overdue(trial, ranks, cause):
            return None
        self.leave(trial.metadata.uid)
        cause = cause or Cause(reason=reasons.SLOW_START, message="some of its pods did not start")
        shape = self._shape(trial, attempt)
        count = 1 + (self._pauses[shape].count if shape in self._pauses else 0)
        # Two that give way together must not come back together.
        share = random.Random(f"{trial.metadata.uid}/{count}").uniform(0.8, 1)
        until = self._context.now() + share * min(_FIRST_PAUSE * 2 ** min(count - 1, 8), _LONGEST_PAUSE)
        cure = "lower podsPerTrial or resources"
        sooner = ", or when another trial of several pods ends" if count == 1 else ""
        message = (
            f"a trial could not start all its {ranks.size} pods and gave them up; the next try is at about "
            f"{until:%H:%M:%S} UTC{sooner}. If there is never room for {ranks.size} such pods, {cure}. "
            f"The last try: {cause.message}"
        )
        self._pauses[shape] = _Pause(
            Cause(reason=cause.reason, message=message), count, until, self._turns.ended
        )
        return Cause(
            reason=reasons.GAVE_WAY, message=f"it gave up its pods, so others can run: {cause.message}"
        )

    def fitted(self, trial: Trial, attempt: Attempt) -> None:
        self._pauses.pop(self._shape(trial, attempt), None)

    def made_room(self, trial: Trial, attempt: Attempt) -> None:
        self._turns.ended += 1
        self.fitted(trial, attempt)

    def leave(self, trial_uid: str) -> None:
        self._turns.leave(trial_uid)

    def _paused(self, shape: str) -> Cause | None:
        """Why no Job of that shape may be created yet."""
        if (pause := self._pauses.get(shape)) is None:
            return None
        now = self._context.now()
        # Only once, or a trial that can never fit would come back whenever any other ends.
        room_was_made = pause.count == 1 and self._turns.ended > pause.ended
        over = now >= pause.until or room_was_made
        overdue = now >= pause.until + _LONGEST_PAUSE
        return None if overdue or (over and not self._turns.is_contested(now)) else pause.cause

    def _shape(self, trial: Trial, attempt: Attempt) -> str:
        """The same for attempts whose pods ask for the same."""
        resources = to_json(self._trials.spec.resources.to_dict())
        used = {name: value for name, value in trial.spec.parameters.items() if f"params.{name}" in resources}
        return to_json([attempt.template, used, trial.spec.task if "${" in resources else None])

    def _is_overdue(self, trial: Trial, ranks: Ranks, cause: Cause | None) -> bool:
        uid, now = trial.metadata.uid, self._context.now()
        # A pod that has no node yet still takes up quota.
        holds = ranks.placed or ((ranks.pods or ranks.gated) and (ranks.refused or not ranks.is_complete))
        lacks = holds and (ranks.placed < ranks.size or ranks.refused)
        if lacks and (cause.reason in _SCARCE if cause else uid in self._turns):
            return self._turns.must_give_way(uid, now)
        self.leave(uid)
        slow = cause is None or cause.reason in (reasons.PULLING, reasons.SLOW_START)
        if not (lacks or ranks.started or (holds and not slow)):
            ranks.uneven_since = None
            return False
        ranks.uneven_since = ranks.uneven_since or now
        stuck = lacks or (ranks.started and not slow)
        return now - ranks.uneven_since >= (_STUCK if stuck else _SLOW)
