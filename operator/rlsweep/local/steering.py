"""Steers the sweep in a run folder.

Only one process may write the Sweep. So a request waits in DIR/NAME/requests/ for the run to take it, and if
nothing is running, the command that made it takes it itself.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.api.loading import BadInput
from rlsweep.api.steering import Steering
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.local.run_folder import FolderInUse, RunFolder
from rlsweep.planning.deletions import Losses, notice_deletions
from rlsweep.planning.history import History
from rlsweep.planning.plan import Background, Plan, settle
from rlsweep.runtime.standalone.trial_folder import write_atomically

_PATIENCE_SECONDS = 60


def steer(folder: RunFolder, steering: Steering) -> None:
    """Returns once the request is in the Sweep's spec."""
    file = folder.path / "requests" / f"{time.time_ns()}-{os.getpid()}.json"
    try:
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, json.dumps(steering.to_dict()))
    except OSError as error:
        raise BadInput(f"{folder.path} cannot be written: {error.strerror}") from None
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while file.exists():
        with contextlib.suppress(FolderInUse), folder.locked():
            return _apply_without_run(folder)
        if time.monotonic() > deadline:
            file.unlink(missing_ok=True)
            raise BadInput(
                f"the rlsweep that runs in {folder.path} does not answer; interrupt it, and try again"
            )
        time.sleep(0.1)


def take_requests(folder: RunFolder, sweep: Sweep) -> bool:
    """Edit and store the Sweep, as the waiting requests ask. Returns whether there were any."""
    files = sorted(_requests(folder))
    for file in files:
        # A file that a later release wrote, or that was withdrawn, asks for nothing.
        with contextlib.suppress(OSError, ValueError):
            spec = sweep.spec.to_dict()
            sweep.spec = SweepSpec.model_validate(
                spec | Steering.model_validate_json(file.read_bytes()).fields(spec)
            )
            sweep.metadata.generation += 1
            folder.write_sweep(sweep)
        file.unlink(missing_ok=True)
    return bool(files)


def read_history(folder: RunFolder, sweep: Sweep) -> History:
    """The stored Trials. If some are gone, the Sweep's status then says so."""
    history, stored = History(sweep.spec.scoring, folder.read_trials()), sweep.status.model_copy()
    notice_deletions(sweep, stored, history, Losses.of(stored), datetime.now(UTC))
    return history


def settle_interrupted(sweep: Sweep, history: History, sampler: Background | None = None) -> Plan:
    """Plan for a run that is to start nothing."""
    planned = sweep.model_copy(update={"spec": sweep.spec.model_copy(update={"suspend": True})})
    result = settle(planned, history, datetime.now(UTC), sampler)
    sweep.status = planned.status
    if suspended := sweep.status.condition("Suspended"):
        suspended.reason, suspended.message = reasons.INTERRUPTED, "resume it, or run its folder again"
    return result


def _apply_without_run(folder: RunFolder) -> None:
    sweep = folder.read_sweep()
    if any(trial.status.attempt for trial in folder.read_trials()):
        # The run was killed. Only the next one finds out when its attempts ended, so it does the rest.
        take_requests(folder, sweep)
        return
    history = read_history(folder, sweep)
    take_requests(folder, sweep)
    # The time between two runs does not count toward the deadline.
    sweep.status.start_time = sweep.status.start_time if sweep.status.ending else None
    for trial in settle_interrupted(sweep, history).trials:
        folder.write_trial(trial)
    folder.write_sweep(sweep)


def _requests(folder: RunFolder) -> Iterator[Path]:
    return (folder.path / "requests").glob("[0-9]*.json")
