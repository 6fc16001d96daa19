"""Gets the user's code and the packages of trainer.pip in place, before any of them is imported."""

import contextlib
import os
import site
import sys
import tarfile
import tempfile
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.metrics.reports import Note
from rlsweep.runtime import prepare
from rlsweep.runtime.setup import Setup
from rlsweep.runtime.standalone import pip_install, protocol
from rlsweep.runtime.standalone.hooks import list_packages
from rlsweep.runtime.standalone.pod_command import copy_folder
from rlsweep_trainer import output
from rlsweep_trainer.failures import Failure


def set_up(setup: Setup, folder: Path, *, owns_folder: bool = True) -> None:
    """With trainer.pip, this restarts the process, which has imported packages that pip may replace."""
    assert setup.training
    if packages := os.environ.get(protocol.PACKAGES_VARIABLE):
        site.addsitedir(packages)
    else:
        if setup.code and setup.code_uri:
            _download_code(setup.code_uri, Path(setup.code))
        if not owns_folder:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as unused:
                prepare.prepare(setup, Path(unused, folder.name))
        elif unpacked := prepare.prepare(setup, folder):
            output.send(Note(code_hash=unpacked))
        if setup.training.pip:
            with contextlib.chdir(_lasting_copy(Path(setup.pip_code)) if setup.pip_code else "."):
                pip_install.activate(_install(setup.training.pip, folder.parent, setup.training.uri))
            os.execv(sys.executable, [sys.executable, "-m", "rlsweep_trainer"])
    if owns_folder:
        list_packages(str(folder))


def _lasting_copy(target: Path) -> Path:
    """Of the working directory. The first of a pod's attempts to get there makes it."""
    if not target.exists():
        draft = Path.cwd().with_name("draft")
        copy_folder(Path.cwd(), draft)
        with contextlib.suppress(OSError):
            draft.rename(target)
    return target


def _download_code(uri: str, target: Path) -> None:
    from rlsweep.runtime import buckets
    from rlsweep_trainer.storage.bucket_folder import S3_TIMEOUT, translating_errors

    source = f"{uri.partition('://')[2]}/{prepare.CODE_ARCHIVE}"
    with translating_errors(uri):
        if not buckets.exists(store := buckets.connect(uri, S3_TIMEOUT), source):
            message = f"{uri} holds no {prepare.CODE_ARCHIVE}; send the code again with rlsweep submit --code"
            raise Failure(reasons.SETUP_FAILED, message)
        buckets.download(store, source, target / prepare.CODE_ARCHIVE)


def _install(requirements: list[str], sweep_folder: Path, uri: str | None) -> Path:
    try:
        environment = pip_install.Environment(sys.executable, requirements, str(sweep_folder))
        if uri and not environment.is_installed:
            _share_through_bucket(environment, f"{uri.rpartition('/')[0]}/{pip_install.FOLDER}")
        environment.install()
    except protocol.Failure as failure:
        raise Failure(failure.reason, str(failure)) from None
    return environment.folder


def _share_through_bucket(environment: pip_install.Environment, uri: str) -> None:
    """Pods that use a bucket share no folder, so the first to install leaves an archive for later ones."""
    from rlsweep.runtime import buckets
    from rlsweep_trainer.storage.bucket_folder import S3_TIMEOUT, translating_errors

    key = f"{uri.partition('://')[2]}/{environment.folder.name}.tar"
    environment.folder.parent.mkdir(exist_ok=True)
    with translating_errors(uri), tempfile.TemporaryDirectory(dir=environment.folder.parent) as scratch:
        store = buckets.connect(uri, S3_TIMEOUT)
        packed, draft = Path(scratch, "packages.tar"), Path(scratch, "draft")
        if buckets.exists(store, key):
            buckets.download(store, key, packed)
            with tarfile.open(packed) as archive:
                # It holds code that this trial is about to run anyway, and links to the image's Python.
                archive.extraction_filter = lambda member, _: member
                archive.extractall(draft)
            if not environment.folder.exists():
                draft.rename(environment.folder)
            return
        environment.install()
        with tarfile.open(packed, "w") as archive:
            archive.add(environment.folder, ".")
        buckets.upload_whole(store, packed, key)
