"""Kinds, paths, labels and errors. The operator's client and the SDK's both use these."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from rlsweep.api.base import API_VERSION, GROUP
from rlsweep.api.pod_parts import TRAINER as TRAINER

Object = dict[str, Any]

# The init container of a command's pod.
PREPARE = "prepare"
SWEEP_UID_LABEL = f"{GROUP}/sweep-uid"
TRIAL_UID_LABEL = f"{GROUP}/trial-uid"
ATTEMPT_LABEL = f"{GROUP}/attempt"
# With podsPerTrial: how many pods the attempt has, and which of them a pod is.
PODS_LABEL, INDEX_ANNOTATION = f"{GROUP}/pods", "batch.kubernetes.io/job-completion-index"
# How a refusal names a quota that counts finished Jobs or pods too.
JOB_COUNT, POD_COUNT = "count/jobs.batch=", "count/pods="


@dataclass(frozen=True)
class Kind:
    api_version: str
    plural: str

    def path(self, namespace: str | None, name: str = "", subresource: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return (
            f"{api_root(self.api_version)}{scope}/{self.plural}/{quote(name, safe='')}/{subresource}".rstrip(
                "/"
            )
        )


SWEEPS = Kind(API_VERSION, "sweeps")
TRIALS = Kind(API_VERSION, "trials")
JOBS = Kind("batch/v1", "jobs")
PODS = Kind("v1", "pods")
NODES = Kind("v1", "nodes")
CONFIG_MAPS = Kind("v1", "configmaps")
SECRETS = Kind("v1", "secrets")
SERVICES = Kind("v1", "services")
EVENTS = Kind("v1", "events")
CLAIMS = Kind("v1", "persistentvolumeclaims")
LEASES = Kind("coordination.k8s.io/v1", "leases")


class ApiError(Exception):
    """A refusal, or with status 0 no reply at all. After a 0 or a 5xx, a write may still have landed."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def refused(self) -> bool:
        """Asking again will not help until somebody changes something."""
        return self.status in (400, 403, 413, 422)

    @property
    def transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


def error_message(body: bytes) -> str:
    """The message in an error reply. A proxy's reply may be a whole web page."""
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.decode(errors="replace").strip()[:300]


def api_root(version: str) -> str:
    return f"/{'apis' if '/' in version else 'api'}/{version}"


def version_of(body: Object) -> int:
    """Versions of one kind are ordered, on every API server that is backed by etcd or imitates it."""
    return int(body["metadata"]["resourceVersion"])


def controller_of(body: Object) -> str | None:
    owners = body["metadata"].get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)


def owned_by(kind: str, name: str, uid: str, *, controller: bool = True) -> list[Object]:
    return [{"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": uid, "controller": controller}]


def trainer_state(pod: Object) -> Object:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((status["state"] for status in statuses if status["name"] == TRAINER), {})


def disruption(pod: Object) -> Object | None:
    """The condition of a pod that Kubernetes is taking away, as when it is evicted or preempted."""
    conditions = pod["status"].get("conditions", [])
    return next((c for c in conditions if c["type"] == "DisruptionTarget" and c["status"] == "True"), None)
