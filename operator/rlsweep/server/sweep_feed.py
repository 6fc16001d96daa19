"""Follows one sweep, and tells each page what has changed since it last asked."""

import threading
import time
import uuid
from datetime import datetime

from rlsweep.api.loading import BadInput
from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import Backend, Snapshot
from rlsweep.client.backends.cluster import NOT_RESPONDING
from rlsweep.client.eta import time_left
from rlsweep.server import actions
from rlsweep.server.background import Follower, Job, Say
from rlsweep.server.sources import Source
from rlsweep.web.importance import importance, judged
from rlsweep.web.page_data import Data, overview, trial_row

# How long a request waits for the first answer, before the page says that it is still loading.
PATIENCE_SECONDS = 3
_SILENCE_SECONDS = 8
_RIGHTS_SECONDS = 30
_IMPORTANCE_SECONDS = 5
# While trials run, their time and their GPU-hours grow without any change to them.
_CLOCK_SECONDS = 5


def problem_of(follower: Follower) -> str | None:
    """Why its latest value may be out of date."""
    silent = follower.latest is not None and follower.silent_seconds > _SILENCE_SECONDS
    return follower.error or (NOT_RESPONDING if silent else None)


class SweepFeed:
    def __init__(self, source: Source, sweep_id: str) -> None:
        self._source, self.id = source, sweep_id
        backend = self.backend(lambda _: None)
        self._follower = Follower(lambda: backend.snapshots(eager=True))
        self._lock = threading.Lock()
        # A page that got its version from another feed needs everything again.
        self._epoch, self._version, self._built = uuid.uuid4().hex, 0, 0.0
        self._shown: tuple[Snapshot, str | None] | None = None
        self._overview: Data = {}
        self._rules: object = None
        # By index: the Trial, its row, and the version in which that last changed.
        self._rows: dict[int, tuple[Trial, Data, int]] = {}
        self._rights: Job[str | None] = Job(lambda _: source.why_read_only(sweep_id))
        self._read_only: str | None = None
        self._importance: tuple[object, Job[Data | None]] | None = None
        self._last_importance: Data | None = None

    def close(self) -> None:
        self._follower.close()

    def backend(self, say: Say) -> Backend:
        return self._source.backend(self.id, say)

    @property
    def state(self) -> Snapshot:
        if (state := self._follower.wait(60)) is None:
            raise BadInput(self._follower.error or NOT_RESPONDING)
        return state

    def trial(self, index: int) -> Trial:
        if trial := next((each for each in self.state.trials if each.spec.index == index), None):
            return trial
        raise BadInput(f"{self.id} has no trial {index}")

    def changes(self, since: str) -> Data:
        """`since` is the version in the page's last answer."""
        state, problem = self._follower.wait(PATIENCE_SECONDS), problem_of(self._follower)
        if state is None:
            return {"problem": problem}
        problem = problem or (state.trouble if state.trouble == NOT_RESPONDING else None)
        with self._lock:
            state = self._follower.latest or state
            self._build(state, now := state.time)
            epoch, _, number = since.partition(".")
            seen = int(number) if epoch == self._epoch and number.isdecimal() else -1
            answer = {"version": f"{self._epoch}.{self._version}", "now": now.timestamp(), "problem": problem}
            if seen == self._version:
                return answer
            changed = [row for _, row, version in self._rows.values() if version > seen]
            return answer | {"sweep": self._overview, "trials": changed, "indexes": list(self._rows)}

    def importance(self) -> Data:
        state = self.state
        inputs = [(trial.name, trial.status.value) for trial in judged(state.trials)]
        with self._lock:
            if not self._importance or (
                self._importance[0] != inputs and self._importance[1].rested(_IMPORTANCE_SECONDS)
            ):
                self._importance = inputs, Job(lambda _: importance(state.sweep.spec, state.trials))
            fitted_to, job = self._importance
        if job.wait(1):
            self._last_importance = job.result
        status = job.status() | {"importance": self._last_importance}
        return status | {"pending": status["pending"] or fitted_to != inputs}

    def _build(self, state: Snapshot, now: datetime) -> None:
        if self._rights.wait(0 if self._shown else 1):
            self._read_only = self._rights.result
        if self._rights.rested(_RIGHTS_SECONDS):
            self._rights = Job(lambda _: self._source.why_read_only(self.id))
        ticking = time.monotonic() - self._built > _CLOCK_SECONDS and state.sweep.status.trials.running
        if self._shown == (state, self._read_only) and not ticking:
            return
        # These bear on every row, even if its Trial has not changed.
        rules = (state.sweep.spec, state.abandoned, self._read_only)
        same_rules, self._rules = rules == self._rules, rules
        self._shown, self._built = (state, self._read_only), time.monotonic()
        self._version += 1
        rows = {}
        for trial in state.trials:
            known = self._rows.get(trial.spec.index) if same_rules else None
            if known is None or known[0] is not trial:
                refusals = actions.trial_refusals(state.sweep, trial, self._read_only)
                known = trial, trial_row(state.sweep.spec, trial, now) | {"refusals": refusals}, self._version
            rows[trial.spec.index] = known
        left = None if state.abandoned else time_left(state.sweep, state.trials, now)
        self._rows = rows
        self._overview = overview(state.sweep, state.trials, now) | {
            "trouble": None if state.trouble == NOT_RESPONDING else state.trouble,
            "abandoned": state.abandoned,
            "timeLeft": left and {"seconds": left.seconds, "atMost": left.at_most},
            "groupSize": state.sweep.spec.group_size,
            "refusals": actions.sweep_refusals(state, self._read_only),
        }
