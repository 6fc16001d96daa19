"""Downloads a checkpoint, an export or a trial's whole folder."""

import glob
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from rlsweep.api.loading import BadInput
from rlsweep.api.trial import Trial
from rlsweep.client.artifacts.archive import matching_files, stays_inside

# The type of `Backend.files`.
Fetch = Callable[[str, Sequence[str]], AbstractContextManager[Path]]


def sweep_folder(trial: Trial) -> str:
    if trial.spec.folder is None:
        raise BadInput(f"{trial.name} had no storage, so it has no files; set spec.storage in a new Sweep")
    return trial.spec.folder.rpartition("/")[0]


def pull(fetch: Fetch, trial: Trial, path: str, out: Path) -> Path:
    """Copy the file or folder at `path`, relative to the trial's folder, into the folder `out`."""
    inner = PurePosixPath(trial.name, path)
    if not stays_inside(str(inner)):
        raise BadInput(f"{path} is outside the trial's folder; give a relative path inside it")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise BadInput(f"{out} already exists; remove it, or name another folder with --out")
    pattern = glob.escape(str(inner))
    with fetch(sweep_folder(trial), [pattern]) as root:
        files = list(matching_files(root, [pattern]))
        if not files:
            raise BadInput(f"{trial.name} has no {path or 'files'}; {_hint_for_missing(path)}")
        base = root / inner if (root / inner).is_dir() else (root / inner).parent
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            # Renamed only when complete, so that `out` never holds a partial checkpoint.
            with tempfile.TemporaryDirectory(prefix=".rlsweep-", dir=out.parent) as scratch:
                draft = Path(scratch, "draft")
                for file in files:
                    copy = draft / file.relative_to(base)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)
                if out.exists():
                    for entry in draft.iterdir():
                        shutil.move(entry, out)
                else:
                    draft.rename(out)
        except OSError as error:
            raise BadInput(f"cannot write {out}: {error}; name another folder with --out") from None
    return out


def _hint_for_missing(path: str) -> str:
    if path == "export":
        return "a trial exports only when it finishes, and only the formats in spec.trainer.export"
    if path.startswith("checkpoint_"):
        return "only the best and the latest spec.checkpoints.keep are kept; --path . downloads all of those"
    return "--path . downloads all of its files"
