"""What a page may ask to have done, and why an action cannot be taken."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field

from rlsweep.api import limits
from rlsweep.api.base import Input
from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import Snapshot
from rlsweep.client.handle import SweepHandle
from rlsweep.client.steering import to_extend, to_retry, to_stop

# By action, why it cannot be taken. None if it can.
Refusals = dict[str, str | None]


class Action(Input):
    name: Literal["suspend", "resume", "extend", "stop", "retry"]
    # That of the Sweep that the user was looking at.
    uid: str
    trials: list[int] = Field([], max_length=limits.STEERED_TRIALS)
    count: int = 0


def sweep_refusals(state: Snapshot, read_only: str | None) -> Refusals:
    spec, finished = state.sweep.spec, "the sweep has finished" if state.ended else None
    idle = spec.suspend or state.abandoned
    return {
        "suspend": read_only or finished or ("the sweep is not running" if idle else None),
        "resume": read_only or finished or (None if idle else "the sweep is not suspended"),
        "extend": read_only or _refusal(lambda: to_extend(state.sweep, spec.group_size)),
    }


def trial_refusals(sweep: Sweep, trial: Trial, read_only: str | None) -> Refusals:
    stopped = trial.status.stopped and trial.spec.index in (sweep.spec.stop_trials or ())
    return {
        "stop": read_only
        or (f"{trial.name} is already stopped" if stopped else None)
        or _refusal(lambda: to_stop(sweep, [trial])),
        "retry": read_only or _refusal(lambda: to_retry(sweep, [trial], lambda _: None)),
    }


def take(action: Action, sweep: SweepHandle) -> str:
    """Returns what was done."""
    if sweep.get().metadata.uid != action.uid:
        raise BadInput(f"{sweep.name} has been replaced by a new sweep of that name, so nothing was done")
    if action.name == "suspend":
        sweep.suspend()
        return f"{sweep.name} is being suspended"
    if action.name == "resume":
        sweep.resume()
        return f"{sweep.name} is being resumed"
    if action.name == "extend":
        return f"{sweep.name} is extended to {sweep.extend(action.count)} trials"
    if not action.trials:
        raise BadInput(f"select the trials to {action.name}")
    names = (sweep.stop if action.name == "stop" else sweep.retry)(*action.trials)
    which = f"{len(names)} trials are" if names[1:] else f"{names[0]} is"
    return f"{which} being {'stopped' if action.name == 'stop' else 'retried'}"


def _refusal(check: Callable[[], object]) -> str | None:
    try:
        check()
    except BadInput as error:
        return str(error)
    return None
