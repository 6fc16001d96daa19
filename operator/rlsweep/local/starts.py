"""The checkpoints in startFrom, on this machine."""

import shutil
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial

_NEIGHBOURS_BYTES = 256 * 2**20


def check_starts(sweep: Sweep) -> None:
    field = f"{sweep.metadata.name}: spec.{'startFrom' if sweep.spec.start_from else 'startPoints'}"
    for uri in (point.checkpoint for point in sweep.spec.starts):
        if uri.startswith("pvc://"):
            cure = "download it with rlsweep pull, and give its place as file:///PATH"
            raise BadInput(f"{field}: {uri} is on a cluster's claim; {cure}")
        if uri.startswith("file://") and not Path(uri.removeprefix("file://")).exists():
            raise BadInput(f"{field}: {uri} does not exist; rlsweep best prints a checkpoint that was kept")


def place_of_copy(sweep: Sweep, trial: Trial, scratch: Path) -> str | None:
    """A command may save over the file that it loaded, and here no read-only mount can prevent that."""
    resumes = trial.status.resume and trial.status.resume.checkpoint
    if sweep.spec.trainer.bundled or trial.spec.start is None or resumes:
        return None
    return str(scratch / trial.spec.start.checkpoint.rpartition("/")[2])


def copy_start(trial: Trial, scratch: Path) -> None:
    assert trial.spec.start
    source = Path(trial.spec.start.checkpoint.removeprefix("file://"))
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    if source.is_dir():
        shutil.copytree(source, scratch / source.name, ignore_dangling_symlinks=True)
        return
    # It may need a file beside it, such as its observation statistics.
    beside = [file for file in source.parent.iterdir() if file.is_file()]
    for file in {source, *(beside if sum(f.stat().st_size for f in beside) <= _NEIGHBOURS_BYTES else ())}:
        shutil.copy2(file, scratch)
