"""Starts `rlsweep run` on a run folder, as a process that outlives the one that asked for it."""

import subprocess
import sys
import threading
import time

from rlsweep.api.loading import BadInput
from rlsweep.local.run_folder import RunFolder

_PATIENCE_SECONDS = 60
_BAD_INPUT = 2


def start_run(folder: RunFolder) -> None:
    """Returns once it runs the sweep, or has already finished it."""
    command = [
        sys.executable,
        "-P",
        "-c",
        "from rlsweep.cli.main import main; main()",
        "run",
        str(folder.path),
    ]
    with folder.run_output.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while process.returncode is None and time.monotonic() < deadline:
        if folder.is_running:
            return
        time.sleep(0.05)
    if process.returncode == _BAD_INPUT:
        raise BadInput(folder.run_output.read_text(errors="replace").rpartition("error: ")[2].strip())
    if not folder.read_sweep().status.ending:
        raise BadInput(f"the sweep has not started again; see {folder.run_output}")
