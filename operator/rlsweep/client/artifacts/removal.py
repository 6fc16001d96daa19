"""Removes a sweep's own folder, and nothing beside it."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator

from rlsweep.api.loading import BadInput
from rlsweep.api.names import sweep_prefix
from rlsweep.api.sweep import Sweep
from rlsweep.client.artifacts import archive
from rlsweep.client.artifacts.claim import claim_pod
from rlsweep.client.artifacts.reader_pod import MOUNT, ReaderPod, reader_command
from rlsweep.client.extras import require
from rlsweep.client.kube_api import ClusterError, KubeApi
from rlsweep.cluster.kube.resources import PODS, SWEEP_UID_LABEL, SWEEPS
from rlsweep.local.run_folder import FolderInUse, RunFolder

_STOP_SECONDS = 180
# What a run folder holds of a sweep, where {} is the start of its trials' names.
# It may hold the user's own files too.
_RECORDS = ("sweep.json", "trials/{}-*", "logs/{}-*", "requests/*.json", "code.json", "export.json", "format")
_FILES = ("{}-*", ".rlsweep-*", ".start", ".gpu-tests", ".run.lock", ".attempts.lock")


def remove_cluster_files(kube: KubeApi, sweep: Sweep, image: str | None, say: Callable[[str], None]) -> None:
    """The Sweep is still there if this fails, so that it can be tried again."""
    folder = _own_folder(sweep)
    for body in kube.items(kube.path(SWEEPS))[0]:
        spec, finished = body["spec"], body.get("status", {}).get("completionTime")
        starts = [spec.get("startFrom", ""), *(point["checkpoint"] for point in spec.get("startPoints", ()))]
        _refuse_if_needed(folder, body["metadata"]["name"], [] if finished else starts)
    _stop_trials(kube, sweep, say)
    if not folder.startswith("pvc://"):
        return _remove_from_bucket(folder)
    claim, _, path = folder.removeprefix("pvc://").partition("/")
    with claim_pod(kube, sweep, ReaderPod(kube, sweep, f"pvc://{claim}/", writes=True), image, say) as pod:
        try:
            list(kube.execute(pod, [*reader_command(), archive.REMOVE, f"{MOUNT}/{path}"]))
        except ClusterError as error:
            raise BadInput(f"cannot delete {folder}, so the Sweep was kept: {error}") from None


def remove_run(folder: RunFolder, files: bool) -> str | None:
    """Returns where files remain."""
    sweep = folder.read_sweep()
    place, is_copy = sweep.status.folder or folder.uri, folder.is_export
    for other in _unfinished_beside(folder) if files else ():
        _refuse_if_needed(place, other.metadata.name, [point.checkpoint for point in other.spec.starts])
    patterns = [*_RECORDS, *(_FILES if files else ()), *["code"] * is_copy]
    try:
        with folder.locked():
            # The files in a bucket belong to the sweep that an export was copied from.
            if files and not is_copy and not place.startswith("file://"):
                _remove_from_bucket(_own_folder(sweep))
            for pattern in patterns:
                for path in list(folder.path.glob(pattern.format(sweep_prefix(sweep)))):
                    if path.is_dir() and not path.is_symlink():
                        shutil.rmtree(path)
                    else:
                        path.unlink()
    except FolderInUse:
        raise BadInput(f"an rlsweep is running in {folder.path}; interrupt it first") from None
    except OSError as error:
        raise BadInput(f"cannot delete {error.filename}: {error.strerror}") from None
    for path in (*(folder.path / name for name in ("trials", "logs", "requests")), folder.path):
        with contextlib.suppress(OSError):
            path.rmdir()
    return place if not files else folder.uri if folder.path.exists() else None


def _unfinished_beside(folder: RunFolder) -> Iterator[Sweep]:
    for path in folder.path.parent.iterdir():
        with contextlib.suppress(BadInput, OSError):
            if not (sweep := RunFolder(path.parent, path.name).read_sweep()).status.ending:
                yield sweep


def _own_folder(sweep: Sweep) -> str:
    folder = sweep.status.folder or ""
    if not folder.endswith(f"/{sweep_prefix(sweep)}") or ".." in folder.split("/"):
        raise BadInput(
            f"{folder} is not the folder that was made for {sweep.metadata.name}; remove it yourself"
        )
    return folder


def _refuse_if_needed(folder: str, other: str, starts: list[str]) -> None:
    if any(uri.startswith(f"{folder}/") for uri in starts):
        raise BadInput(
            f"the sweep {other} starts from a checkpoint in {folder}; let it finish, or delete it first"
        )


def _stop_trials(kube: KubeApi, sweep: Sweep, say: Callable[[str], None]) -> None:
    """A trial that is still running would write its files again."""
    path, deadline, told = kube.path(SWEEPS, sweep.metadata.name), time.monotonic() + _STOP_SECONDS, False
    if not sweep.status.ending:
        kube.request("PATCH", path, {"spec": {"suspend": True}})
    while True:
        phase = kube.request("GET", path)["status"]["phase"]
        pods = kube.items(kube.path(PODS), f"{SWEEP_UID_LABEL}={sweep.metadata.uid}")[0]
        running = any(pod["status"]["phase"] == "Running" for pod in pods)
        if phase not in ("Pending", "Running") and not running:
            return
        if time.monotonic() > deadline:
            cure = f"see why with rlsweep watch {sweep.metadata.name}"
            raise BadInput(
                f"the sweep is suspended, but its trials have not stopped, so nothing was deleted; {cure}"
            )
        if not told:
            say("waiting for the sweep's trials to stop")
        told = True
        time.sleep(1)


def _remove_from_bucket(folder: str) -> None:
    require("deleting from a bucket", "analysis", "pyarrow")
    from rlsweep.runtime import buckets
    from rlsweep.runtime.bucket_watchdog import Unreachable

    try:
        buckets.delete_folder(buckets.connect(folder), folder.partition("://")[2])
    except (OSError, ValueError) as error:
        cure = "set credentials that may delete there and, for S3 outside AWS, AWS_ENDPOINT_URL"
        cure = buckets.unreachable_cure(folder) if isinstance(error, Unreachable) else cure
        raise BadInput(f"cannot delete {folder}, so the Sweep was kept: {error}; {cure}") from None
