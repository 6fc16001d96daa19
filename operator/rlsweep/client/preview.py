"""What a Sweep would do, computed without a cluster or any training."""

from dataclasses import dataclass
from datetime import UTC, datetime

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.eta import expected_trials
from rlsweep.planning.history import History
from rlsweep.planning.plan import settle
from rlsweep.planning.search_checks import check_search
from rlsweep.runtime.contract import CannotLaunch, Site, launch_for


@dataclass(frozen=True)
class Preview:
    total: int
    first: list[Trial]
    # For a command: that of the first trial, and what is added to it when the trial resumes.
    command: list[str] | None = None
    resume_args: list[str] | None = None


def preview(given: Sweep, count: int) -> Preview:
    """Up to `count` of the trials that the planner would start if all of them could run at once."""
    name = given.metadata.name
    check_search(given)
    sweep = given.model_copy(deep=True)
    sweep.spec.suspend, sweep.spec.parallelism = False, max(count, 1)
    # PBT does not start without storage, so assume that a run folder or the chart will provide it.
    sweep.status.folder = "file:///"
    trials = settle(sweep, History(sweep.spec.scoring), datetime.now(UTC)).trials
    for trial in trials:
        try:
            launch_for(sweep, trial, Site("", "python", "", 1))
        except CannotLaunch as error:
            raise BadInput(f"{name}: spec.{error} (trial {trial.spec.index})") from None
    launch = launch_for(sweep, trials[0], Site("TRIAL_DIR", "python", "", 1)) if trials else None
    shown = {}
    if launch and launch.program:
        shown["command"] = launch.command
        shown["resume_args"] = ["CHECKPOINT".join(parts) for parts in launch.program.resume_args or ()]
    return Preview(expected_trials(sweep, trials) or len(trials), trials[:count], **shown)
