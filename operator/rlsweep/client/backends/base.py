"""What the SDK needs of the place where a sweep runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial


@dataclass(frozen=True)
class Snapshot:
    sweep: Sweep
    trials: list[Trial]
    # Why nothing can move, where the sweep's own status cannot say so.
    trouble: str | None = None
    # No process is left that would take the sweep further.
    abandoned: bool = False

    @property
    def ended(self) -> bool:
        """An ending that is older than the last edit does not count."""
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
    # Called with whether to follow it until the attempt ends.
    read: Callable[[bool], Iterator[bytes]]


class Backend(Protocol):
    name: str

    def sweep(self) -> Sweep: ...

    def snapshot(self) -> Snapshot: ...

    def snapshots(self) -> Iterator[Snapshot]:
        """The present state, at once and then about every second, for ever."""

    def logs(self, trial: str | None = None) -> list[Log]:
        """Those that are still there, each trial's oldest first."""

    def files(self, folder: str, patterns: Sequence[str]) -> AbstractContextManager[Path]:
        """A local folder that holds at least what matches in the sweep's `folder`, a URI."""

    def code(self) -> AbstractContextManager[Path | None]:
        """A local folder with the user's code, if it was stored with the sweep."""
