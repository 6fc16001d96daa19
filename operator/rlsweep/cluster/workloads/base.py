"""The Workload protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from rlsweep.api.base import Cause
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Attempt, Trial
from rlsweep.cluster.kube.log_stream import Cursor
from rlsweep.cluster.kube.resources import Kind, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore

# Most changes free no slot, so those that come within this time are handled in one pass.
BATCH_WINDOW = timedelta(seconds=0.1)
# Any pod takes a moment to start. Only a longer wait is worth reporting.
GRACE = timedelta(seconds=4)

# Asks for a pass of the reconciler at that time.
Wake = Callable[[datetime | None], None]


@dataclass(frozen=True)
class Termination:
    code: int | None = None
    time: datetime | None = None
    message: str = ""
    interruption: Cause | None = None
    failure: Cause | None = None
    # Its node is down or gone, so no more of its log can be read.
    node_lost: bool = False
    # It ended during an outage of its node, which began at about `time`.
    in_outage: bool = False
    # Its share of a pod's time, if it shared one.
    pod_seconds: float | None = None
    # The end of the failed pod's log, if that is not the pod that reports.
    log_tail: list[str] | None = None


@dataclass
class AttemptState:
    # The pod whose log holds its output.
    pod: str | None = None
    start_time: datetime | None = None
    termination: Termination | None = None
    # What keeps it from starting, from running or from ending.
    waiting: Cause | None = None
    deleting: bool = False
    node: str | None = None
    image_digest: str | None = None
    code_hash: str | None = None
    # Those that its pods hold between them, if that is known.
    gpus: float | None = None


class Output(Protocol):
    """Hands on each line of one attempt's output. `LogFollower` is one, and explains the members."""

    cursor: Cursor
    was_unreadable: bool

    @property
    def finishing(self) -> bool: ...

    @property
    def error(self) -> str | None: ...

    def finish(self) -> None: ...

    async def run(self) -> None: ...


class Workload(Protocol):
    """Runs one sweep's attempts. After a restart, a new instance must find them again with `relist`."""

    def __init__(self, context: Context, trials: TrialStore, wake: Wake) -> None: ...

    @staticmethod
    def handles(spec: SweepSpec) -> bool: ...

    @property
    def ahead(self) -> int:
        """How many attempts beyond parallelism it wants, to start them as soon as others exit."""

    async def relist(self) -> None:
        """List the sweep's objects again, in case a watch missed something."""

    def on_event(self, kind: Kind, body: Object, deleted: bool) -> list[tuple[str, str]]:
        """Take in a watch event. Returns the Trial's uid and the pod of each attempt that it shows ended."""

    def is_started(self, trial: Trial, attempt: Attempt) -> bool:
        """Whether `start` has taken effect, even if the attempt has vanished since."""

    def is_being_created(self, trial: Trial, attempt: Attempt) -> bool:
        """Whether it waits for us or for Kubernetes to create its pod. A sweep has few such at a time."""

    def is_in_queue(self, trial: Trial) -> bool:
        """Whether it has a place in a queue, which it loses unless its next attempt is begun."""

    async def start(self, sweep: Sweep, trial: Trial, attempt: Attempt) -> None:
        """Called in each pass until `is_started`. Raises CannotLaunch if this trial can never start.

        An attempt must never run twice, nor beside an earlier attempt of its trial.
        """

    async def stop(self, trial: Trial, attempt: Attempt) -> None:
        """Send SIGTERM, or cancel it if it has not started. Called in each pass until it has ended."""

    async def flush(self, sweep: Sweep) -> None:
        """Called in each pass after `start` and `stop`, for the writes that serve several attempts."""

    async def state(self, trial: Trial, attempt: Attempt) -> AttemptState | None:
        """None if it has not been started."""

    def output(
        self, trial: Trial, attempt: Attempt, on_line: Callable[[bytes], None], on_loss: Callable[[str], None]
    ) -> Output:
        """A follower of a running attempt's output, from `attempt.cursor` on."""

    def forget(self, name: str, closed: bool) -> None:
        """That trial's attempt was `closed`, or else somebody changed or deleted its Trial."""

    async def clean_up(self) -> None:
        """Free the resources that closed attempts still hold."""

    async def trim(self, wait: bool) -> None:
        """Delete the oldest objects that are kept for their logs: in the background, unless we `wait`."""

    def close(self) -> None:
        """Cancel any background work. Running attempts are left alone."""
