"""Prepares a trial's folder. The pod of a trainer.command trial runs this as its init container."""

import json
import os
import shutil
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.api.base import FROM_ANY_RELEASE, Cause
from rlsweep.api.overlay import values_of
from rlsweep.runtime import standalone
from rlsweep.runtime.setup import SETUP_VARIABLE, Setup
from rlsweep.runtime.standalone import trial_folder
from rlsweep.runtime.standalone.code_files import code_hash, hashes_of
from rlsweep.runtime.standalone.protocol import AGENT_FILE, WANDB_CONFIG
from rlsweep.runtime.sweep_folder import make_sweep_folder

CODE_ARCHIVE = "code.tar.gz"
_TERMINATION_LOG = Path("/dev/termination-log")


def read_setup() -> Setup:
    return Setup.model_validate_json(os.environ[SETUP_VARIABLE], context=FROM_ANY_RELEASE)


def trial_files(setup: Setup) -> dict[str, str]:
    """The name and text of each file that a trial finds in its folder."""
    files = {"params.json": json.dumps(setup.params, indent=2, sort_keys=True) + "\n"}
    if setup.wandb_names is not None:
        as_agent = values_of(setup.wandb_names, setup.params)
        files[AGENT_FILE] = json.dumps(as_agent)
        # A script may read a dotted name as one key, or as a key of a map.
        files[WANDB_CONFIG] = json.dumps(setup.params | as_agent)
    return files


def prepare(setup: Setup, folder: Path) -> str | None:
    """Create `folder` with its params.json, and unpack any code into the working directory.

    Returns the hash of that code.
    """
    if not setup.shared:
        trial_folder.make_trial_folder(folder, setup.owner, trial_files(setup))
    if setup.launcher_dir:
        shutil.copytree(Path(standalone.__file__).parent, Path(setup.launcher_dir), dirs_exist_ok=True)
    if not setup.code:
        return None
    return code_hash(hashes_of(Path.cwd(), list(_unpack(Path(setup.code), Path.cwd()))))


def storage_failure(error: BaseException) -> Cause | None:
    """The failure to report if `error` says that storage is full or not writable."""
    failure = trial_folder.storage_failure(error)
    return Cause(reason=failure.reason, message=str(failure)) if failure else None


def _unpack(source: Path, target: Path) -> Iterator[Path]:
    if not any(source.iterdir()):
        raise ValueError(
            "the folder of trainer.code is empty; send the code again with rlsweep submit --code"
        )
    # The kubelet keeps its own bookkeeping in entries that start with two dots.
    for file in sorted(path for path in source.iterdir() if not path.name.startswith("..")):
        if file.name != CODE_ARCHIVE:
            shutil.copyfile(file, target / file.name)
            (target / file.name).chmod(0o777)
            yield target / file.name
            continue
        with tarfile.open(file) as archive:
            for member in archive:
                path = target / member.name
                if not path.resolve().is_relative_to(target.resolve()):
                    raise ValueError(
                        f"{CODE_ARCHIVE} holds {member.name}, which would unpack outside the folder"
                    )
                if member.isfile() and (content := archive.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as sink:
                        shutil.copyfileobj(content, sink)
                    path.chmod(0o777 if member.mode & 0o100 else 0o666)
                    yield path


def main() -> None:
    # The trial may run as any other user.
    os.umask(0)
    folder = Path(os.environ["RLSWEEP_TRIAL_DIR"])
    make_sweep_folder(str(folder.parent))
    try:
        unpacked = prepare(read_setup(), folder)
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        failure = storage_failure(error) or Cause(reason=reasons.SETUP_FAILED, message=str(error))
        # The kubelet turns this output into the container's termination message.
        sys.exit(json.dumps(failure.to_dict()))
    if unpacked and _TERMINATION_LOG.exists():
        _TERMINATION_LOG.write_text(unpacked)
