"""Starts a continuation where its earlier sweep is, with the code that its checkpoint was trained with."""

import base64
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from rlsweep.api.edits import forbidden_edit
from rlsweep.api.loading import BadInput
from rlsweep.api.overlay import leaves
from rlsweep.api.sweep import Sweep
from rlsweep.client.artifacts.archive import unpack
from rlsweep.client.artifacts.packing import CodeFolder, check_code_folder
from rlsweep.client.backends.cluster import ClusterBackend
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.client.continuation import Continuation
from rlsweep.client.kube_api import KubeApi
from rlsweep.client.local_run import run_here
from rlsweep.client.submit import CODE_LABEL, Sending, get_or_none, store_with_archive, submit_sweep
from rlsweep.cluster.kube.resources import CONFIG_MAPS, SWEEPS
from rlsweep.local.code_record import recorded_code
from rlsweep.local.run_folder import RunFolder
from rlsweep.local.runner import Observer
from rlsweep.runtime.prepare import CODE_ARCHIVE
from rlsweep.runtime.standalone.code_files import code_hash, hashes_of

_CHANGED = (
    "the code is no longer what that trial ran, and the new sweep gets the present one; --code gives another"
)


def submit_continuation(
    backend: ClusterBackend, planned: Continuation, code: Path | None, say: Callable[[str], None]
) -> ClusterBackend:
    kube, sweep, ran = backend.kube, planned.sweep, planned.provenance
    name, stored = sweep.metadata.name, sweep.spec.trainer.code
    if get_or_none(kube, kube.path(SWEEPS, name)):
        raise BadInput(f"there already is a Sweep {name}; choose another --name, or delete it")
    was = {"hash": ran.code_hash, "gitCommit": ran.git_commit, "gitDirty": ran.git_dirty}
    fields = {key: value for key, value in was.items() if value is not None}
    if code:
        submit_sweep(kube, sweep, Sending(CodeFolder(code), say, lambda *_: None))
    elif stored and (packed := _sent_archive(kube, backend.name, ran.code_hash)):
        # A copy, since the earlier Sweep's own is deleted with it.
        store_with_archive(kube, sweep, packed, fields)
    else:
        if stored and stored.hash and ran.code_hash not in (None, stored.hash):
            say(_CHANGED)
        submit_sweep(kube, sweep, None)
    return backend.beside(name)


def _sent_archive(kube: KubeApi, sweep: str, wanted: str | None) -> bytes | None:
    """Of all the code that was submitted with the sweep, that which has this hash, or else the latest."""
    sent = kube.items(kube.path(CONFIG_MAPS), f"{CODE_LABEL}={sweep}")[0]
    for body in sorted(sent, key=lambda body: body["metadata"]["creationTimestamp"], reverse=True):
        packed = base64.b64decode(body["binaryData"][CODE_ARCHIVE])
        with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
            (archive := Path(scratch, CODE_ARCHIVE)).write_bytes(packed)
            unpack(archive, folder := Path(scratch, "code"))
            files = [file for file in folder.rglob("*") if file.is_file()]
            if wanted in (None, code_hash(hashes_of(folder, files))):
                return packed
    return None


def run_continuation(
    backend: FolderBackend,
    planned: Continuation,
    code: Path | None,
    observe: Observer,
    say: Callable[[str], None],
) -> FolderBackend:
    if code is None:
        code, now = code_of_run(backend)
        if now and planned.provenance.code_hash not in (None, now) and uses_own_code(planned.sweep):
            say(_CHANGED)
    check_code_folder(code)
    name, directory = planned.sweep.metadata.name, backend.folder.path.parent
    if (folder := RunFolder(directory, name)).exists and forbidden_edit(
        folder.read_sweep().spec, planned.sweep.spec
    ):
        raise BadInput(f"{folder.path} holds a different sweep; choose another --name, or delete it")
    return run_here(planned.sweep, directory, code, observe, say)


def code_of_run(backend: FolderBackend) -> tuple[Path, str | None]:
    """A run's code folder, and its present hash if that is known."""
    with backend.code() as exported:
        if exported:
            code = backend.sweep().spec.trainer.code
            return exported, code.hash if code else None
    folder, now = recorded_code(backend.folder.code_record) or (Path.cwd(), None)
    if not folder.is_dir() and uses_own_code(backend.sweep()):
        raise BadInput(f"{backend.name} ran in {folder}, which is gone; give its code with --code")
    return (folder, now) if folder.is_dir() else (Path.cwd(), None)


def uses_own_code(sweep: Sweep) -> bool:
    """RLlib imports the user's files only where the Sweep names one, as in module:Class."""
    spec = sweep.spec
    if spec.trainer.rllib is None:
        return True
    given = [
        spec.trainer.to_dict(),
        spec.config,
        *(each.to_dict() for each in (*spec.tasks, *spec.parameters)),
    ]
    names = (
        value for at, value in leaves(given, ()) if isinstance(value, str) and not {"image", "code"} & {*at}
    )
    return any(re.fullmatch(r"[\w.]+:\S+|\w+(\.[a-zA-Z_]\w*)+", name) for name in names)
