"""What passes between rlsweep, the launcher and the hooks."""

from __future__ import annotations

import os

# The JSON of a `Program`, from runtime/setup.py.
PROGRAM_VARIABLE = "RLSWEEP_PROGRAM"
# A pipe to the launcher, which works even in a process whose own output goes elsewhere.
PIPE_VARIABLE = "RLSWEEP_REPORT_PIPE"
# The folder with the packages of trainer.pip.
PACKAGES_VARIABLE = "RLSWEEP_PACKAGES"
# A folder that is writable even if a container's root is not.
SCRATCH_VARIABLE = "RLSWEEP_SCRATCH"
CHECKPOINT_VARIABLE = "RLSWEEP_CHECKPOINT"
TRIAL_DIR_VARIABLE = "RLSWEEP_TRIAL_DIR"
# Set only where the pods of podsPerTrial share a folder: the attempt's number.
POD_GROUP_VARIABLE = "RLSWEEP_POD_GROUP"

MARKER = "RLSWEEP "
NOTE_MARKER = "rlsweep-note "
# The first words of the log when the program could not be started at all.
CANNOT_START = "cannot start"

# In the trial's folder.
PACKAGE_LIST = "packages.txt"
# The values for wandb.config, and those for the macro ${args_json_file}.
WANDB_CONFIG, AGENT_FILE = ".rlsweep-wandb.json", ".rlsweep-args.json"

# Reasons from api/reasons.py, which cannot be imported here.
BAD_REPORT, CANNOT_LAUNCH, CHECKPOINT_MISSING = "BadReport", "CannotLaunch", "CheckpointMissing"
INSTALL_FAILED, SETUP_FAILED = "InstallFailed", "SetupFailed"
CHECKPOINT_OVERWRITTEN, OUT_OF_MEMORY = "CheckpointOverwritten", "OutOfMemory"
SHARED_WORKING_DIR = "SharedWorkingDir"
STORAGE_FULL, STORAGE_NOT_WRITABLE = "StorageFull", "StorageNotWritable"


class Failure(Exception):
    """Ends the attempt before its program starts."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def is_first_pod() -> bool:
    """Of the pods that share a trial's folder, only the first looks after it."""
    return POD_GROUP_VARIABLE not in os.environ or os.environ.get("NODE_RANK") == "0"


def pods_in_folder() -> int:
    """How many pods share the trial's folder."""
    return int(os.environ.get("NNODES", "1")) if POD_GROUP_VARIABLE in os.environ else 1


def line(marker: str, content: dict[str, object]) -> bytes:
    import json

    return f"{marker}{json.dumps(content, ensure_ascii=False)}\n".encode(errors="replace")


def note(kind: str, reason: str, message: str) -> bytes:
    """The line for a `warning` or a `failure`."""
    return line(NOTE_MARKER, {kind: {"reason": reason, "message": message[:1500]}})


def write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def say(text: str) -> None:
    """Write a line for the user into the trial's log."""
    write(2, f"rlsweep: {text}\n".encode(errors="replace"))
