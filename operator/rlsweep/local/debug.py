"""Runs a Sweep's first trial in the foreground, on the terminal, so that you can use a debugger."""

import math
import signal
import subprocess
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.values import to_json
from rlsweep.local.allocator import Place
from rlsweep.local.machine import Machine
from rlsweep.local.run_folder import RunFolder
from rlsweep.local.runner import check_runnable, new_sweep
from rlsweep.local.starts import copy_start, place_of_copy
from rlsweep.planning.history import History
from rlsweep.planning.plan import settle
from rlsweep.runtime.contract import CannotLaunch
from rlsweep.runtime.prepare import prepare


def debug_trial(
    given: Sweep, directory: Path, workdir: Path, say: Callable[[str], None], require_gpu: bool = False
) -> int:
    """Returns the program's exit code. Nothing is recorded, and its files are kept apart from the sweep's."""
    check_runnable(given, None)
    folder = RunFolder(directory / given.metadata.name, "debug")
    sweep = new_sweep(given, folder)
    sweep.spec.suspend, sweep.spec.parallelism, sweep.status.folder = False, 1, folder.uri
    trial = settle(sweep, History(sweep.spec.scoring), datetime.now(UTC)).trials[0]
    trial_dir, machine = folder.path / trial.name, Machine.this(require_gpu)
    try:
        if start := place_of_copy(sweep, trial, folder.start_copy(trial.name)):
            copy_start(trial, folder.start_copy(trial.name))
        launch = machine.launch(sweep, trial, trial_dir, trial_dir / "summary.json", start)
        prepare(launch.setup, trial_dir)
        env = machine.environment(sweep.spec, launch, Place(list(machine.gpus[: math.ceil(launch.gpus)])))
        say(f"running {to_json(trial.spec.parameters)} in {trial_dir}")
        # Ctrl-C belongs to the debugger. Unlike SIG_IGN, a handler is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.run(launch.command, cwd=workdir, env=env, check=False).returncode
    except (CannotLaunch, OSError) as error:
        raise BadInput(f"{sweep.metadata.name}: cannot start the trial: {error}") from None
