"""Downloads a checkpoint, an exported policy, a trial's whole folder or TensorBoard's files."""

import contextlib
import glob
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from rlsweep.api.loading import BadInput
from rlsweep.api.names import sweep_prefix
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.artifacts.archive import matching_files, stays_inside

# The type of `Backend.files`.
Fetch = Callable[[str, Sequence[str]], AbstractContextManager[Path]]


def sweep_folder(trial: Trial) -> str:
    if trial.spec.folder is None:
        raise _no_storage(trial.name)
    return trial.spec.folder.rpartition("/")[0]


def pull(fetch: Fetch, trial: Trial, path: str, out: Path) -> Path:
    """Copy the file or folder at `path`, relative to the trial's folder, into the folder `out`."""
    inner = PurePosixPath(trial.name, path)
    if not stays_inside(str(inner)):
        raise BadInput(f"{path} is outside the trial's folder; give a relative path inside it")
    check_new_folder(out)
    pattern = glob.escape(str(inner))
    with fetch(sweep_folder(trial), [pattern]) as root:
        files = list(matching_files(root, [pattern]))
        if not files:
            hint = _hint_for_missing(path)
            if (root / "export.json").exists():
                hint += ", and an export has every trial's files only if it was made with --files all"
            raise BadInput(f"{trial.name} has no {path or 'files'}; {hint}")
        with drafted(out) as draft:
            copy_files(files, root / inner if (root / inner).is_dir() else (root / inner).parent, draft)
    return out


def pull_tensorboard(fetch: Fetch, sweep: Sweep, trial: Trial | None, out: Path) -> Path:
    """Copy the event files of one trial, or of all, into `out`, in a folder for each trial."""
    if not sweep.status.next_index:
        raise BadInput(f"{sweep.metadata.name} has no trials yet")
    if sweep.status.folder is None:
        raise _no_storage(sweep.metadata.name)
    check_new_folder(out)
    patterns = [f"{trial.name if trial else all_trial_folders(sweep)}/**/*tfevents*"]
    with fetch(sweep.status.folder, patterns) as root:
        if not (files := list(matching_files(root, patterns))):
            raise BadInput(
                "the trials' folders hold no TensorBoard files; keep TensorBoard in trainer.loggers or, for "
                "a command, have it log into ${trial.dir}, or set trainer.workingDir: Trial"
            )
        with drafted(out) as draft:
            copy_files(files, root, draft)
    return out


def all_trial_folders(sweep: Sweep) -> str:
    """A pattern, which also matches the folders of Trials that have been deleted."""
    return f"{sweep_prefix(sweep)}-*"


def check_new_folder(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise BadInput(f"{out} already exists; remove it, or name another folder with --out")


@contextlib.contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """A folder that becomes `out` only once it is complete."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".rlsweep-", dir=out.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            yield draft
            if out.exists():
                for entry in draft.iterdir():
                    shutil.move(entry, out)
            else:
                draft.rename(out)
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error}; name another folder with --out") from None


def copy_files(files: Iterable[Path], base: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(base)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _no_storage(name: str) -> BadInput:
    return BadInput(f"{name} had no storage, so it has no files; set spec.storage in a new Sweep")


def _hint_for_missing(path: str) -> str:
    if path == "export":
        return "a trial exports only when it finishes, and only the formats in spec.trainer.export"
    if path.startswith("checkpoint_"):
        return "only the best and the latest spec.checkpoints.keep are kept; --path . downloads all of those"
    return "--path . downloads all of its files"
