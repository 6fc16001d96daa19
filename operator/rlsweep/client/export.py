"""Saves a sweep as a run folder, so that its results outlive the Sweep."""

import glob
import json
import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.artifacts.archive import matching_files
from rlsweep.client.artifacts.pull import all_trial_folders, check_new_folder, copy_files, drafted
from rlsweep.client.backends.base import Backend
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.client.logs import logs_by_trial
from rlsweep.client.rescoring import RESULTS
from rlsweep.local.run_folder import RunFolder, relocate_sweep, relocate_trial
from rlsweep.runtime.trial_files import JOURNAL

Files = Literal["all", "best", "none"]
# Of every trial, even if only the best ones' files are wanted.
_RESULT_FILES = (JOURNAL, RESULTS, "params.json", ".rlsweep-owner", "**/*tfevents*")


def export(backend: Backend, out: Path, files: str, say: Callable[[str], None], logs: bool = True) -> Path:
    """Returns the run folder, which is `out`/NAME."""
    if files not in get_args(Files):
        raise BadInput(f"files must be one of {', '.join(get_args(Files))}")
    state = backend.snapshot()
    sweep, trials = state.sweep, state.trials
    target = out if out.name == sweep.metadata.name else out / sweep.metadata.name
    if isinstance(backend, FolderBackend) and target.resolve().is_relative_to(backend.folder.path):
        raise BadInput(f"{target} is in the run folder itself; name another folder with --out")
    check_new_folder(target)
    if logs and not state.ended:
        say(f"{backend.name} has not finished, so this is a copy of its results so far")
    record = {
        "version": 1,
        "time": datetime.now(UTC).isoformat(),
        "folder": sweep.status.folder,
        "files": files,
    }
    with drafted(target) as draft, (folder := RunFolder(draft.parent, draft.name)).locked():
        if logs:
            _save_logs(backend, trials, folder, say)
            _save_code(backend, folder, say)
        if files != "none" and sweep.status.folder and (trials or sweep.status.next_index):
            patterns = [all_trial_folders(sweep)] if files == "all" else list(_best_files(sweep, trials))
            with backend.files(sweep.status.folder, patterns) as root:
                copy_files(found := list(matching_files(root, patterns)), root, draft)
            if not found and (sweep.status.results or any(trial.status.start_time for trial in trials)):
                say(
                    f"{sweep.status.folder} no longer holds the trials' files, so only the records were saved"
                )
            relocate_sweep(sweep, uri := f"file://{target.resolve()}")
            for trial in trials:
                relocate_trial(trial, uri)
            named = [r.checkpoint for best in sweep.status.results for r in (best, *(best.tasks or ()))]
            for checkpoint in dict.fromkeys(filter(None, named)) if found else ():
                if not (draft / checkpoint.removeprefix(f"{uri}/")).exists():
                    say(f"{checkpoint} was not saved, as it is gone or is a link out of the sweep's folder")
        for trial in trials:
            folder.write_trial(trial)
        folder.write_sweep(sweep)
        (draft / "export.json").write_text(json.dumps(record, indent=1) + "\n")
    return target


def _best_files(sweep: Sweep, trials: list[Trial]) -> Iterator[str]:
    yield from (f"{all_trial_folders(sweep)}/{name}" for name in _RESULT_FILES)
    winners = [result.parameters for result in sweep.status.results]
    names = {trial.name for trial in trials if trial.spec.parameters in winners}
    # The status names a winner even if its Trial has been deleted.
    names |= {each.trial for best in sweep.status.results for each in (best, *(best.tasks or ()))}
    yield from map(glob.escape, sorted(names))


def _save_logs(backend: Backend, trials: list[Trial], folder: RunFolder, say: Callable[[str], None]) -> None:
    logs = logs_by_trial(backend)
    for trial in trials:
        own = logs.get(trial.name, [])
        # The logs that are left are those of its latest attempts.
        for number, log in enumerate(own, max(trial.status.attempts - len(own), 0) + 1):
            with folder.attempt_file(trial.name, number, "log").open("wb") as file:
                file.writelines(log.read(False))
    if gone := [trial.name for trial in trials if trial.status.start_time and trial.name not in logs]:
        say(f"the logs of {len(gone)} of {len(trials)} trials, such as {gone[0]}, are already gone")


def _save_code(backend: Backend, folder: RunFolder, say: Callable[[str], None]) -> None:
    if isinstance(backend, FolderBackend) and (record := backend.folder.code_record).exists():
        shutil.copyfile(record, folder.code_record)
    try:
        with backend.code() as code:
            if code:
                shutil.copytree(
                    code, folder.path / "code", ignore=shutil.ignore_patterns("code.tar.gz", ".rlsweep-end")
                )
    except BadInput as error:
        say(f"the sweep's code was not saved: {error}")
