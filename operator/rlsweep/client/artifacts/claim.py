"""Reads files from a PersistentVolumeClaim through a short-lived pod, since a laptop cannot mount one."""

import contextlib
import inspect
import tarfile
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlsweep.api import reasons
from rlsweep.api.base import GROUP, SWEEP_LABEL
from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.client.artifacts import archive
from rlsweep.client.kube_api import ClusterError, KubeApi
from rlsweep.cluster.kube.resources import JOBS, PODS, PREPARE, TRAINER, Object, owned_by

READER_LABEL = f"{GROUP}/reader"
_FALLBACK_IMAGE = "python:3.11-slim"
_MOUNT = "/sweep"
_START_SECONDS = 300
_UNSCHEDULED_SECONDS = 60
_USER = 1000
_PERMANENT_START_ERRORS = (
    "ErrImageNeverPull",
    "ImagePullBackOff",
    reasons.INVALID_IMAGE_NAME,
    reasons.CREATE_CONTAINER_CONFIG_ERROR,
)


@contextlib.contextmanager
def from_claim(
    kube: KubeApi, sweep: Sweep, folder: str, patterns: Sequence[str], image: str | None
) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
        packed, copy = Path(scratch, "files.tar"), Path(scratch, "files")
        with _reader(kube, sweep, folder, image) as pod, packed.open("wb") as file:
            file.writelines(kube.execute(pod, [*_reader_command(), _MOUNT, *patterns]))
        with contextlib.suppress(tarfile.TarError):
            archive.unpack(packed, copy)
        if not (copy / archive.END).exists():
            raise BadInput(f"the download from {folder} was cut short; try again")
        packed.unlink()
        yield copy


def _reader_command() -> list[str]:
    return ["python", "-c", inspect.getsource(archive)]


@contextlib.contextmanager
def _reader(kube: KubeApi, sweep: Sweep, folder: str, image: str | None) -> Iterator[str]:
    """The name of a running pod that has the folder mounted."""
    name = f"rlsweep-reader-{uuid.uuid4().hex[:10]}"
    owners = owned_by("Sweep", sweep.metadata.name, sweep.metadata.uid, controller=False)
    metadata = {"name": name, "labels": {READER_LABEL: name}}
    spec = _pod_spec(kube, sweep, folder, image)
    # A Job, because its TTL removes the pod even if this process is killed.
    job = {
        "metadata": metadata | {"ownerReferences": owners},
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": 0,
            "activeDeadlineSeconds": 4 * 3600,
            "template": {"metadata": {"labels": metadata["labels"]}, "spec": spec},
        },
    }
    try:
        # Try the pod as a dry run: if a quota refuses a Job's pod, the Job only says so in an event.
        kube.request("POST", kube.path(PODS), {"metadata": metadata, "spec": spec}, dryRun="All")
    except ClusterError as error:
        raise BadInput(f"reading {folder} needs a pod, but the cluster refused it: {error}") from None
    try:
        kube.request("POST", kube.path(JOBS), job)
        yield _wait_for_pod(kube, name)
    finally:
        with contextlib.suppress(ClusterError):
            kube.delete(kube.path(JOBS, name))
            for pod in _pods(kube, f"{READER_LABEL}={name}"):
                kube.delete(kube.path(PODS, pod["metadata"]["name"]), gracePeriodSeconds=0)


def _pod_spec(kube: KubeApi, sweep: Sweep, folder: str, image: str | None) -> Object:
    """The spec is based on a trial's pod, because users cannot read the chart's settings."""
    claim, path = folder.removeprefix("pvc://").split("/", 1)
    selector = f"{SWEEP_LABEL}={sweep.metadata.name}"
    jobs = kube.request("GET", kube.path(JOBS), labelSelector=selector, limit=1)["items"]
    trial = jobs[0]["spec"]["template"]["spec"] if jobs else (sweep.spec.pod_template or {}).get("spec", {})
    containers = {
        each["name"]: each for each in trial.get("containers", []) + trial.get("initContainers", [])
    }
    # A command's own image may not have Python, but the image of its init container does.
    template = containers.get(TRAINER if sweep.spec.trainer.bundled else PREPARE, {})
    security = trial.get("securityContext", {}) | containers.get(TRAINER, {}).get("securityContext", {})
    # If a trial's pod sets no user or group id, the platform assigns one.
    ids = {key: security.get(key, None if jobs else _USER) for key in ("runAsUser", "runAsGroup")}
    amounts = {"cpu": "50m", "memory": "128Mi"}
    container = {
        "name": "reader",
        "image": image or template.get("image") or _FALLBACK_IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": _reader_command(),
        "resources": {"requests": amounts, "limits": amounts | {"cpu": "500m"}},
        "volumeMounts": [{"name": "files", "mountPath": _MOUNT, "subPath": path, "readOnly": True}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        key: trial[key] for key in ("imagePullSecrets", "tolerations", "serviceAccountName") if key in trial
    }
    spec |= {
        "containers": [container],
        "volumes": [{"name": "files", "persistentVolumeClaim": {"claimName": claim}}],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {
            "runAsNonRoot": ids.get("runAsUser") != 0,
            **ids,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    if node := _node_that_mounts(kube, claim):
        # A ReadWriteOnce volume that is in use can be mounted on that node only.
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        preferred = [{"weight": 100, "preference": term}]
        spec["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    return spec


def _node_that_mounts(kube: KubeApi, claim: str) -> str | None:
    running = kube.request("GET", kube.path(PODS), fieldSelector="status.phase=Running", limit=200)["items"]
    for pod in running:
        volumes = pod["spec"].get("volumes", [])
        if any(volume.get("persistentVolumeClaim", {}).get("claimName") == claim for volume in volumes):
            return str(pod["spec"]["nodeName"])
    return None


def _pods(kube: KubeApi, selector: str) -> list[Object]:
    return kube.items(kube.path(PODS), selector)[0]


def _wait_for_pod(kube: KubeApi, job: str) -> str:
    start, why = time.monotonic(), "its Job has not created a pod"
    while (waited := time.monotonic() - start) < _START_SECONDS:
        for pod in _pods(kube, f"{READER_LABEL}={job}"):
            status = pod["status"]
            if status["phase"] == "Running":
                return str(pod["metadata"]["name"])
            state = (status.get("containerStatuses") or [{}])[0].get("state", {})
            cause = state.get("waiting") or state.get("terminated") or (status.get("conditions") or [{}])[0]
            why = f"{cause.get('reason', status['phase'])} {cause.get('message', '')}".strip()
            if status["phase"] != "Pending" or cause.get("reason") in _PERMANENT_START_ERRORS:
                cure = "set --reader-image to an image that has Python and that the cluster can pull"
                raise BadInput(f"the pod that reads the claim cannot start: {why}; {cure}")
            if cause.get("reason") == reasons.UNSCHEDULABLE and waited > _UNSCHEDULED_SECONDS:
                raise BadInput(f"no node can run the pod that reads the claim: {why}; fix that and try again")
        time.sleep(0.3)
    raise BadInput(f"the pod that reads the claim has not started: {why}; see kubectl get events")
