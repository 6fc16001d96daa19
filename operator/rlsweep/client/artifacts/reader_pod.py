"""The pod that reads a claim. It is based on a trial's pod, since users cannot read the chart's settings."""

import inspect

from rlsweep.api.base import SWEEP_LABEL
from rlsweep.api.loading import BadInput
from rlsweep.api.pod_parts import as_map, as_maps
from rlsweep.api.sweep import Sweep
from rlsweep.client.artifacts import archive
from rlsweep.client.kube_api import ClusterError, KubeApi
from rlsweep.cluster.kube.resources import JOBS, POD_COUNT, PODS, PREPARE, TRAINER, Object

MOUNT = "/sweep"
_PUBLIC_IMAGE = "python:3.11-slim"
_USER = 1000
_SMALL = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}}


def reader_command() -> list[str]:
    return ["python", "-c", inspect.getsource(archive)]


class ReaderPod:
    def __init__(self, kube: KubeApi, sweep: Sweep, folder: str, writes: bool = False) -> None:
        self._kube, self._sweep, self._folder, self._writes = kube, sweep, folder, writes
        selector = f"{SWEEP_LABEL}={sweep.metadata.name}"
        jobs = kube.request("GET", kube.path(JOBS), labelSelector=selector, limit=1)["items"]
        self._from_job = bool(jobs)
        self._trial = as_map(
            as_map(jobs[0]["spec"]["template"] if jobs else sweep.spec.pod_template).get("spec")
        )
        containers = as_maps(self._trial.get("containers")) + as_maps(self._trial.get("initContainers"))
        self._containers = {each.get("name"): each for each in containers}

    @property
    def images(self) -> list[str]:
        """Images that have Python, smallest first. A namespace may be able to pull only the trainer's."""
        trainer, prepare = (self._containers.get(name, {}).get("image") for name in (TRAINER, PREPARE))
        bundled = self._sweep.spec.trainer.bundled
        small = [image for image in (self._sweep.status.reader_image, None if bundled else prepare) if image]
        return list(dict.fromkeys([*small, _PUBLIC_IMAGE, *([trainer] if bundled and trainer else [])]))

    def accepted_spec(self, metadata: Object, image: str) -> Object:
        """Tried as a dry run, since a Job whose pod is refused says so only in an Event."""
        spec, refusals = self._spec(image), []
        given = as_map(self._containers.get(TRAINER, {}).get("resources"))
        like_a_trial = {
            kind: {
                name: amount for name, amount in as_map(given.get(kind)).items() if name in ("cpu", "memory")
            }
            for kind in ("requests", "limits")
        }
        # A LimitRange may refuse small amounts. Its own defaults, or else a trial's amounts, will pass.
        for resources in (_SMALL, {}, like_a_trial):
            spec["containers"][0]["resources"] = resources
            try:
                self._kube.request(
                    "POST", self._kube.path(PODS), {"metadata": metadata, "spec": spec}, dryRun="All"
                )
            except ClusterError as error:
                if not error.refused:
                    raise
                refusals.append(error)
            else:
                return spec
        doing = "writing to" if self._writes else "reading"
        message = f"{doing} {self._folder} needs a pod, but the cluster refused it: {refusals[0]}"
        if POD_COUNT in message:
            selector = f"{SWEEP_LABEL}={self._sweep.metadata.name}"
            message += f"; finished pods count too, so make room, as with `kubectl delete jobs -l {selector}`"
        raise BadInput(message)

    def _spec(self, image: str) -> Object:
        claim, path = self._folder.removeprefix("pvc://").split("/", 1)
        trial = self._trial
        security = as_map(trial.get("securityContext")) | as_map(
            self._containers.get(TRAINER, {}).get("securityContext")
        )
        # If a trial's pod sets no user or group id, the platform assigns one.
        ids = {
            key: security.get(key, None if self._from_job else _USER) for key in ("runAsUser", "runAsGroup")
        }
        if self._writes:
            # A new volume belongs to root until a pod with an fsGroup has mounted it.
            ids |= {"fsGroup": security.get("fsGroup", None if self._from_job else _USER)}
            ids |= {"fsGroupChangePolicy": "OnRootMismatch"}
        container = {
            "name": "reader",
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": reader_command(),
            "volumeMounts": [
                {"name": "files", "mountPath": MOUNT, "subPath": path, "readOnly": not self._writes}
            ],
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        spec: Object = {
            key: trial[key]
            for key in ("imagePullSecrets", "tolerations", "serviceAccountName")
            if key in trial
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
        if node := _node_that_mounts(self._kube, claim):
            # A ReadWriteOnce volume that is in use can be mounted on that node only.
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            preferred = [{"weight": 100, "preference": term}]
            spec["affinity"] = {
                "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
            }
        return spec


def _node_that_mounts(kube: KubeApi, claim: str) -> str | None:
    running = kube.request("GET", kube.path(PODS), fieldSelector="status.phase=Running", limit=200)["items"]
    for pod in running:
        volumes = pod["spec"].get("volumes", [])
        if any(volume.get("persistentVolumeClaim", {}).get("claimName") == claim for volume in volumes):
            return str(pod["spec"]["nodeName"])
    return None
