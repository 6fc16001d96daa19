"""A sweep's Trials. They change in memory first, and are then written to the API server."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rlsweep.api.base import API_VERSION, SWEEP_LABEL, Cause
from rlsweep.api.status import SweepStatus
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial, TrialStatus
from rlsweep.api.values import normalise, rounded, to_json
from rlsweep.cluster.kube.client import in_batches
from rlsweep.cluster.kube.events import Event
from rlsweep.cluster.kube.resources import (
    SWEEP_UID_LABEL,
    TRIALS,
    Object,
    controller_of,
    owned_by,
    version_of,
)
from rlsweep.cluster.operator_context import Context
from rlsweep.planning import attempts, deletions
from rlsweep.planning.history import HALT_REASONS, History
from rlsweep.planning.seeds.curve_summary import slim


@dataclass(slots=True)
class _Stored:
    version: int
    # Of each status that we wrote, or may have: any other was written by somebody else.
    digests: tuple[int, ...]
    has_attempt: bool = False


@dataclass
class _Unstored:
    due: datetime
    urgent: bool = False
    # Recorded once the write has succeeded.
    events: list[Event] = field(default_factory=list)


class TrialStore:
    def __init__(self, context: Context, sweep: Sweep) -> None:
        self._context, self.sweep, self._scoring = context, sweep.metadata, sweep.spec.scoring
        # The latest valid spec. The reconciler updates it.
        self.spec = sweep.spec
        self._stored: dict[str, _Stored] = {}
        self._unstored: dict[str, _Unstored] = {}
        self._warned: set[tuple[str, str]] = set()
        self.history = History(self._scoring)
        self.names_by_uid: dict[str, str] = {}
        self.losses = deletions.Losses.of(sweep.status)

    def changed(self, trial: Trial, urgent: bool = True, event: Event | None = None) -> None:
        # What a logger captures is promised within 2 s, which must include this write.
        wait = self._context.progress_interval * (0.75 if self.spec.trainer.captures_logger else 1)
        due = self._context.now() + timedelta(seconds=0 if urgent else wait)
        entry = self._unstored.setdefault(trial.name, _Unstored(due))
        entry.due, entry.urgent = min(entry.due, due), entry.urgent or urgent
        entry.events += [event] if event else []

    def changed_soon(self, trial: Trial) -> None:
        """For a change that users should soon see, but that nothing has to wait for."""
        self.changed(trial, urgent=False)
        self._unstored[trial.name].due = self._context.now()

    def write_again(self, trial: Trial) -> None:
        """Even if nothing has changed. The write fails if the Trial has been deleted."""
        stored = self._stored[trial.name]
        stored.digests += stored.digests[-1:]
        self.changed(trial, urgent=False)

    def set_waiting(self, trial: Trial, cause: Cause | None) -> None:
        assert trial.status.attempt
        old = trial.status.attempt.waiting
        if attempts.wait_for(trial.status, cause):
            self.changed(trial, urgent=not (old and cause and old.reason == cause.reason))

    def is_pending(self, trial: Trial) -> bool:
        return trial.name in self._unstored

    def is_behind(self, trial: Trial) -> bool:
        """Whether the stored Trial lacks something that must be stored before it is acted on."""
        return trial.name in self._unstored and self._unstored[trial.name].urgent

    @property
    def next_due(self) -> datetime | None:
        return min((entry.due for entry in self._unstored.values()), default=None)

    async def relist(self, stored: SweepStatus) -> set[str]:
        """Catch up with what is stored. Returns the trials that were deleted or changed under us."""
        listed, changed_elsewhere = set(), {}

        def take(body: Object) -> None:
            if stored.deleted_trials and body["spec"]["index"] < stored.next_index and not body.get("status"):
                # Somebody is putting it back. Without its status, it would look as if it had yet to run.
                return
            if controller_of(body) == self.sweep.uid and "deletionTimestamp" not in body["metadata"]:
                listed.add(body["metadata"]["name"])
                if trial := self._compare(body):
                    changed_elsewhere[trial.name] = trial

        await self._context.lists.each(TRIALS, self.sweep.namespace or "", self.sweep.uid, take)
        deleted = self._stored.keys() - listed
        for name in deleted:
            del self._stored[name]
            if name in self.history:
                self.losses.add(self.history[name])
        for name in (*deleted, *changed_elsewhere):
            self._unstored.pop(name, None)
        if changed_elsewhere or deleted:
            # Trials that we had only planned rested on what has just changed.
            for name in self._unstored.keys() - self._stored.keys():
                del self._unstored[name]
            kept = {trial.name: trial for trial in self.history if trial.name in self._stored}
            self.history = History(self._scoring, (kept | changed_elsewhere).values())
        self.names_by_uid = {trial.metadata.uid: trial.name for trial in self.history if trial.metadata.uid}
        return deleted | changed_elsewhere.keys()

    async def store(self) -> None:
        """Write all that must be stored before it is acted on."""
        due = [self.history[name] for name in self._unstored if self.is_behind(self.history[name])]
        due.sort(key=lambda trial: trial.spec.index)
        known = [trial for trial in due if trial.name in self._stored]
        running = [trial for trial in known if self._stored[trial.name].has_attempt]
        waiting = [trial for trial in known if not self._stored[trial.name].has_attempt]
        await self._write_all(running)
        # A waiting trial may take a slot that those have freed, or act on a PBT round that they have ended.
        await self._write_all(waiting)
        # A new trial may rest on those outcomes. One by one, so that a crash leaves no gap in the indexes.
        new = [trial for trial in due if trial.name not in self._stored]
        for trial in new:
            await self._create(trial)
        await self._write_all(new)

    async def store_progress(self) -> None:
        now = self._context.now()
        await self._write_all(
            [self.history[name] for name, entry in self._unstored.items() if entry.due <= now]
        )

    def _compare(self, body: Object) -> Trial | None:
        """The stored Trial, if it is not one that our copy descends from."""
        name, version = body["metadata"]["name"], version_of(body)
        stored = self._stored.get(name)
        if stored and stored.version == version:
            return None
        trial = Trial.model_validate(body)
        trial.metadata.labels = trial.metadata.annotations = None
        digest = _digest(trial.status.to_dict())
        self._stored[name] = _Stored(version, (digest,), trial.status.attempt is not None)
        ours = stored.digests if stored else (_digest(TrialStatus().to_dict()),)
        if name in self.history and digest in ours:
            own = self.history[name]
            if own.spec.to_dict() == trial.spec.to_dict() and own.metadata.uid in ("", trial.metadata.uid):
                own.metadata.uid = trial.metadata.uid
                return None
        _drop_bulky_fields(trial)
        return trial

    async def _create(self, trial: Trial) -> None:
        sweep = self.sweep
        metadata = {
            "name": trial.name,
            "namespace": sweep.namespace,
            "labels": {SWEEP_LABEL: sweep.name, SWEEP_UID_LABEL: sweep.uid},
            "ownerReferences": owned_by("Sweep", sweep.name, sweep.uid),
        }
        body = {
            "apiVersion": API_VERSION,
            "kind": "Trial",
            "metadata": metadata,
            "spec": trial.spec.to_dict(),
        }
        reply = await self._context.kube.create(TRIALS, body)
        trial.metadata.uid = reply["metadata"]["uid"]
        self.names_by_uid[trial.metadata.uid] = trial.name
        # Twice, so that even a blank status is written. That is how a restore shows that it is complete.
        self._stored[trial.name] = _Stored(version_of(reply), (_digest(TrialStatus().to_dict()),) * 2)

    async def _write_all(self, trials: list[Trial]) -> None:
        await in_batches(map(self._write, trials))

    async def _write(self, trial: Trial) -> None:
        trial.status.rounded_value = rounded(trial.status.value)
        stored, status = self._stored[trial.name], trial.status.to_dict()
        # Reports that arrive during the write make a new entry.
        entry, warnings = self._unstored.pop(trial.name), list(trial.status.warnings)
        digest = _digest(status)
        if stored.digests != (digest,):
            stored.digests += (digest,)
            metadata = {
                "name": trial.name,
                "namespace": self.sweep.namespace,
                "uid": trial.metadata.uid,
                "resourceVersion": str(stored.version),
            }
            body = {"apiVersion": API_VERSION, "kind": "Trial", "metadata": metadata, "status": status}
            try:
                reply = await self._context.kube.replace(TRIALS, body, "status")
            except BaseException:
                entry.urgent = True
                self._unstored[trial.name] = entry
                raise
            self._stored[trial.name] = _Stored(version_of(reply), (digest,), "attempt" in status)
            if trial.name not in self._unstored:
                _drop_bulky_fields(trial)
        recorder = self._context.recorder
        for event in entry.events:
            recorder.record("Trial", trial.metadata, event)
        for warning in warnings:
            # Most warnings are the same for every trial.
            if (warning.reason, warning.message) not in self._warned and len(self._warned) < 50:
                self._warned.add((warning.reason, warning.message))
                recorder.record(
                    "Sweep", self.sweep, Event(warning.reason, f"{trial.name}: {warning.message}", True)
                )


def _drop_bulky_fields(trial: Trial) -> None:
    """Drop from memory the bulk of a stored Trial that will never be written again."""
    status = trial.status
    may_resume = status.reason in HALT_REASONS or status.stopped
    if status.phase == "Succeeded" or (status.phase == "Pruned" and not may_resume):
        trial.status = slim(status)


def _digest(status: Object) -> int:
    return hash(to_json(normalise(status)))
