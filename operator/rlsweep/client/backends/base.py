"""The interface through which the SDK reads and changes a sweep, wherever it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from rlsweep.api.loading import BadInput
from rlsweep.api.steering import Steering
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial


class FilesNotHere(BadInput):
    """A run folder has the records of a sweep whose files are on a cluster's claim."""


@dataclass(frozen=True)
class Snapshot:
    sweep: Sweep
    trials: list[Trial]
    # Why the sweep cannot make progress, in cases that its own status cannot report.
    trouble: str | None = None
    # The sweep is unfinished, and no process is running it.
    abandoned: bool = False
    # If it is abandoned, when it was last stored. Its open attempts have not run since.
    stored_at: datetime | None = None

    @property
    def time(self) -> datetime:
        """Up to when its running trials count as running."""
        return self.stored_at or datetime.now(UTC)

    def group_of(self, member: Trial) -> list[Trial]:
        """The trials of its configuration: its confirmations if it is one, and else those of the search."""
        stage = (member.spec.group_key, member.spec.confirmation)
        return [trial for trial in self.trials if (trial.spec.group_key, trial.spec.confirmation) == stage]

    @property
    def ended(self) -> bool:
        """Whether the sweep has finished. It has not if its spec was edited since it finished."""
        status = self.sweep.status
        return status.ending is not None and status.observed_generation == self.sweep.metadata.generation

    @property
    def over(self) -> bool:
        return self.ended or self.abandoned


@dataclass(frozen=True)
class Log:
    """The output of one attempt."""

    trial: str
    name: str
    # The argument says whether to follow the log until the attempt ends.
    read: Callable[[bool], Iterator[bytes]]


class Backend(Protocol):
    name: str

    def sweep(self) -> Sweep: ...

    def beside(self, name: str) -> "Backend":
        """Another sweep in the same namespace or folder. It may not exist."""

    def snapshot(self) -> Snapshot: ...

    def snapshots(self, eager: bool = False) -> Iterator[Snapshot]:
        """Yield the current state immediately, and then about once a second, forever.

        With `eager`, also as soon as a Trial changes. A Trial that has not changed stays the same object.
        """

    def logs(self, trial: str | None = None, state: Snapshot | None = None) -> list[Log]:
        """The logs that still exist, each trial's oldest first. A fresh `state` saves reading the Trials."""

    def files(self, folder: str, patterns: Sequence[str]) -> AbstractContextManager[Path]:
        """A local folder with at least the files that match `patterns` in the sweep's `folder`, a URI."""

    def code(self) -> AbstractContextManager[Path | None]:
        """A local folder with the user's code, if it was stored with the sweep."""

    def steer(self, steering: Steering) -> None:
        """Record the request in the Sweep's spec."""

    def delete(self, files: bool) -> str | None:
        """Delete the Sweep, its Trials and its logs. Returns where its files remain, if any do."""
