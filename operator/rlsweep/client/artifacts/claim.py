"""Reads files from a PersistentVolumeClaim through a short-lived pod, since a laptop cannot mount one."""

import contextlib
import itertools
import tarfile
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.api.base import GROUP
from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.client.artifacts import archive
from rlsweep.client.artifacts.reader_pod import MOUNT, ReaderPod, reader_command
from rlsweep.client.kube_api import ClusterError, KubeApi
from rlsweep.cluster.kube.resources import EVENTS, JOBS, PODS, Object, disruption, owned_by

READER_LABEL = f"{GROUP}/reader"
# Long enough for a new node to join and pull an image.
_START_SECONDS = 900
_QUIET_SECONDS = 3
# After this long, a wait is reported even if no Event names a problem.
_SLOW_SECONDS = 15
# How long an image that fails to pull is waited for, once every other has failed too.
_PULL_SECONDS = 30
_PULL_ERRORS = (reasons.ERR_IMAGE_PULL, "ImagePullBackOff")
_PERMANENT_ERRORS = ("ErrImageNeverPull", reasons.INVALID_IMAGE_NAME, reasons.CREATE_CONTAINER_CONFIG_ERROR)
_IMAGE_CURE = "set --reader-image to an image that has Python and that the cluster can pull"


@contextlib.contextmanager
def from_claim(
    kube: KubeApi,
    sweep: Sweep,
    folder: str,
    patterns: Sequence[str],
    image: str | None,
    say: Callable[[str], None],
) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
        packed, copy = Path(scratch, "files.tar"), Path(scratch, "files")
        reader = ReaderPod(kube, sweep, folder)
        with claim_pod(kube, sweep, reader, image, say) as pod, packed.open("wb") as file:
            file.writelines(kube.execute(pod, [*reader_command(), MOUNT, *patterns]))
        with contextlib.suppress(tarfile.TarError):
            archive.unpack(packed, copy)
        if not (copy / archive.END).exists():
            raise BadInput(f"the download from {folder} was cut short; try again")
        packed.unlink()
        yield copy


@contextlib.contextmanager
def claim_pod(
    kube: KubeApi, sweep: Sweep, reader: ReaderPod, image: str | None, say: Callable[[str], None]
) -> Iterator[str]:
    """The name of a running pod that has the folder mounted."""
    wait = _Wait(kube, say)
    images = [image] if image else reader.images
    for tries, each in enumerate(itertools.cycle(images), 1):
        patience = 0 if tries < len(images) else _PULL_SECONDS if images[1:] else _START_SECONDS
        with _job(kube, sweep, reader, each) as job:
            if pod := wait.for_pod(job, each, patience):
                yield pod
                return


@contextlib.contextmanager
def _job(kube: KubeApi, sweep: Sweep, reader: ReaderPod, image: str) -> Iterator[str]:
    name = f"rlsweep-reader-{uuid.uuid4().hex[:10]}"
    owners = owned_by("Sweep", sweep.metadata.name, sweep.metadata.uid, controller=False)
    metadata = {"name": name, "labels": {READER_LABEL: name}}
    # A Job, because its TTL removes the pod even if this process is killed.
    job = {
        "metadata": metadata | {"ownerReferences": owners},
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": 0,
            "activeDeadlineSeconds": 4 * 3600,
            "template": {
                "metadata": {"labels": metadata["labels"]},
                "spec": reader.accepted_spec(metadata, image),
            },
        },
    }
    try:
        kube.request("POST", kube.path(JOBS), job)
        yield name
    finally:
        with contextlib.suppress(ClusterError):
            kube.delete(kube.path(JOBS, name))
            for pod in _pods(kube, name):
                kube.delete(kube.path(PODS, pod["metadata"]["name"]), gracePeriodSeconds=0)


def _pods(kube: KubeApi, job: str) -> list[Object]:
    return kube.items(kube.path(PODS), f"{READER_LABEL}={job}")[0]


class _Wait:
    """Waits for the reader to start, and says each cause of the wait once."""

    def __init__(self, kube: KubeApi, say: Callable[[str], None]) -> None:
        self._kube, self._say, self._start = kube, say, time.monotonic()
        self._said: set[str] = set()

    def for_pod(self, job: str, image: str, patience: float) -> str | None:
        """None once its image has failed to pull for `patience` seconds."""
        failing_since, began = None, time.monotonic()
        while True:
            now, pod = time.monotonic(), next(iter(_pods(self._kube, job)), None)
            if pod and pod["status"]["phase"] == "Running":
                return str(pod["metadata"]["name"])
            reason, detail = _cause(pod)
            if pod and disruption(pod):
                node = pod["spec"].get("nodeName")
                raise BadInput(f"the pod that reads the claim was removed from node {node}; try again")
            if pod and (pod["status"]["phase"] != "Pending" or reason in _PERMANENT_ERRORS):
                raise BadInput(f"the pod that reads the claim cannot start: {reason} {detail}; {_IMAGE_CURE}")
            if pod is None and now - began > _QUIET_SECONDS:
                self._require(job)
            if reason in _PULL_ERRORS:
                failing_since = failing_since or now
                if now - failing_since >= patience and now - self._start <= _START_SECONDS:
                    return None
            slow = now - self._start > _QUIET_SECONDS
            if slow:
                self._explain(pod, image, reason, detail, expired=now - self._start > _START_SECONDS)
            time.sleep(1 if slow else 0.2)

    def _require(self, job: str) -> None:
        try:
            self._kube.request("GET", self._kube.path(JOBS, job))
        except ClusterError as error:
            if error.status != 404:
                raise
            message = "the pod that reads the claim ended before it was used; try again, or "
            raise BadInput(message + _IMAGE_CURE) from None

    def _explain(self, pod: Object | None, image: str, reason: str, detail: str, expired: bool) -> None:
        if pod is None:
            what, detail = "its Job to create it", "a queue or a quota may be holding it"
        elif reason == reasons.UNSCHEDULABLE:
            what = "a node to be free or to be added"
        elif reason in _PULL_ERRORS:
            what, detail = f"the image {image}, which cannot be pulled yet", f"{detail}; or {_IMAGE_CURE}"
        else:
            selector = f"involvedObject.uid={pod['metadata']['uid']}"
            events = self._kube.request("GET", self._kube.path(EVENTS), fieldSelector=selector)["items"]
            last: Object = max(
                events, key=lambda event: int(event["metadata"]["resourceVersion"]), default={}
            )
            pulling = last.get("reason") == reasons.PULLING
            slow = time.monotonic() - self._start > _SLOW_SECONDS
            if not (expired or slow or pulling or last.get("type") == "Warning"):
                return
            what = (
                f"the image {image}" if pulling else f"its node {pod['spec'].get('nodeName', 'to be chosen')}"
            )
            detail = last.get("message", reason) if pulling or last.get("type") == "Warning" else reason
        waiting = f"the pod that reads the claim is waiting for {what}"
        if expired:
            raise BadInput(
                f"after {_START_SECONDS // 60} minutes, {waiting}: {detail}; see kubectl get events"
            )
        if what not in self._said:
            self._said.add(what)
            self._say(f"{waiting}, for up to {_START_SECONDS // 60} minutes: {detail}")


def _cause(pod: Object | None) -> tuple[str, str]:
    status = pod["status"] if pod else {}
    state = (status.get("containerStatuses") or [{}])[0].get("state", {})
    cause = state.get("waiting") or state.get("terminated") or (status.get("conditions") or [{}])[0]
    return cause.get("reason", status.get("phase", "")), cause.get("message", "")
