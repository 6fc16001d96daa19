"""One attempt at a trial, from its environment variables to its exit code."""

import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rlsweep.api.trial import TrialStatus
from rlsweep.metrics.reports import Note
from rlsweep.runtime import prepare
from rlsweep.runtime.setup import SETUP_VARIABLE, Setup, Training
from rlsweep_trainer import failures, hardware, imports, output, ray_runtime
from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.code_and_packages import set_up
from rlsweep_trainer.multi_pod import group as groups
from rlsweep_trainer.multi_pod import worker
from rlsweep_trainer.recorder import Recorder
from rlsweep_trainer.shutdown import Interrupted, Shutdown
from rlsweep_trainer.storage.journal import Journal
from rlsweep_trainer.storage.trial_folder import Folder
from rlsweep_trainer.summary import write_summary


def main() -> int:
    shutdown = Shutdown()
    shutdown.listen()
    setup = prepare.read_setup() if SETUP_VARIABLE in os.environ else None
    if setup is None or setup.training is None:
        print("rlsweep_trainer runs one trial of a Sweep; start it with `rlsweep run FILE`", file=sys.stderr)
        return 2
    training, path = setup.training, Path(os.environ["RLSWEEP_TRIAL_DIR"])
    groups.find_temporary_folder()
    group = groups.find()
    if group and group.rank:
        return _serve(setup, path, group, shutdown)
    recorder = None
    try:
        with shutdown.interrupt_after(0):
            set_up(setup, path)
            attempt = _begin(setup, training, path, shutdown, group)
            folder = _open(path, training.uri)
            journal = Journal(folder, setup.owner)
        recorder = Recorder(attempt, folder, journal, os.environ.get("RLSWEEP_CHECKPOINT"))
        if not journal.finished:
            # Find out now if storage is not writable, rather than after the first step.
            folder.sync(force=True)
            if group:
                groups.require_token()
                ray_runtime.start_head(group, attempt)
            _train(attempt, recorder)
        recorder.finish()
        return 0
    except (Interrupted, KeyboardInterrupt, SystemExit, Exception) as error:
        ray_runtime.wait_for_cause(error)
        # A signal to the whole process group also ends Ray's workers, which then looks like a failure.
        interrupted = shutdown.requested or isinstance(error, Interrupted | KeyboardInterrupt)
        if not interrupted:
            _report_failure(error, path)
        if recorder:
            _ignoring_errors(lambda: recorder.abandon(failed=not interrupted))
        return shutdown.exit_code if interrupted else 1
    finally:
        _ignoring_errors(lambda: _write_summary(training, recorder))
        _ignoring_errors(ray_runtime.stop)


def _serve(setup: Setup, path: Path, group: groups.Group, shutdown: Shutdown) -> int:
    try:
        worker.serve(setup, path, group, shutdown)
    except (Interrupted, Exception) as error:
        if not shutdown.requested:
            _report_failure(error, path)
            return 1
    finally:
        _ignoring_errors(ray_runtime.stop)
    return 0


def _begin(
    setup: Setup, training: Training, path: Path, shutdown: Shutdown, group: groups.Group | None
) -> Attempt:
    imports.expose(Path.cwd())
    ray_runtime.set_environment()
    return Attempt(
        training=training,
        params=setup.params,
        name=os.environ.get("RLSWEEP_TRIAL_NAME", path.name),
        seed=int(os.environ.get("RLSWEEP_SEED", "0")),
        folder=path,
        hardware=replace(hardware.claim(training), pods=group.size if group else 1),
        shutdown=shutdown,
    )


def _open(path: Path, uri: str | None) -> Folder:
    if uri is None:
        return Folder(path)
    from rlsweep_trainer.storage.bucket_folder import Bucket

    return Bucket(path, uri)


def _train(attempt: Attempt, recorder: Recorder) -> None:
    # Imported late, since a trainable may not need Ray or torch.
    with attempt.shutdown.interrupt_after(0):
        if attempt.training.rllib:
            from rlsweep_trainer.rllib.algorithm import run
        else:
            from rlsweep_trainer.tune.trainable import run
    run(attempt, recorder, os.environ.get("RLSWEEP_CHECKPOINT") or None)


def _report_failure(error: BaseException, path: Path) -> None:
    if not isinstance(error, failures.Failure) or error.__cause__:
        traceback.print_exception(error)
        sys.stderr.flush()
    output.send(Note(failure=failures.describe(error, str(path))))


def _write_summary(training: Training, recorder: Recorder | None) -> None:
    if training.summary_file:
        status, kept = (recorder.status, recorder.retention.kept) if recorder else (TrialStatus(), None)
        write_summary(Path(training.summary_file), status, kept)


def _ignoring_errors(action: Callable[[], None]) -> None:
    """Run a clean-up action while exiting, when a second error must not hide the first."""
    try:
        action()
    except Exception as error:
        print(f"rlsweep_trainer: while exiting: {failures.one_line(error)}", file=sys.stderr)
