"""Fetches a trial's checkpoint, and packs it for the browser to save."""

import shutil
import tempfile
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.trial import Trial
from rlsweep.client.artifacts.pull import pull
from rlsweep.server.background import Job, Say
from rlsweep.server.sweep_feed import SweepFeed


def checkpoints_of(trial: Trial) -> dict[str, str]:
    """The path of each in the trial's folder, with a description."""
    status, found = trial.status, {}
    if status.checkpoint:
        found[status.checkpoint.removeprefix(f"{trial.spec.folder}/")] = "The latest checkpoint"
    if (score := status.scores.get(OBJECTIVE)) and score.checkpoint and trial.spec.folder:
        found[score.checkpoint.path] = f"The checkpoint of its score, from step {score.checkpoint.step}"
    return found


class Download:
    def __init__(self, sweep: SweepFeed, trial: Trial, path: str) -> None:
        if path not in checkpoints_of(trial):
            raise BadInput(f"{path} is no longer a checkpoint of {trial.name}; download its newer one")
        self._scratch = tempfile.TemporaryDirectory(prefix="rlsweep-", ignore_cleanup_errors=True)

        def pack(say: Say) -> Path:
            out = Path(self._scratch.name, f"{trial.name}-{Path(path).name}")
            pull(sweep.backend(say).files, trial, path, out)
            packed = shutil.make_archive(str(out), "tar", out.parent, out.name)
            shutil.rmtree(out)
            return Path(packed)

        self.job = Job(pack)

    def close(self) -> None:
        self._scratch.cleanup()
