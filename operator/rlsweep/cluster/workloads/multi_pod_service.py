"""The headless Service through which an attempt's pods find each other, and the Secret with Ray's token.

The Job owns the Service, and the Service owns the Secret. So deleting the Service frees both while the Job
is kept for its logs, and the operator needs no right to delete Secrets.
"""

import secrets

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.resources import (
    JOBS,
    SECRETS,
    SERVICES,
    TRIAL_UID_LABEL,
    ApiError,
    Kind,
    Object,
    controller_of,
    unless_gone,
)
from rlsweep.cluster.workloads.multi_pod_manifest import TOKEN_KEY, secret_name
from rlsweep.cluster.workloads.multi_pod_ranks import Ranks
from rlsweep.cluster.workloads.views import JobView
from rlsweep.cluster.workloads.wait_causes import refusal


class Services:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace

    async def create(self, job: JobView, with_token: bool) -> Cause | None:
        """Create whatever is missing, or say why that cannot be done."""
        try:
            return await self._create(job, with_token)
        except ApiError as error:
            if not error.refused:
                raise
            return refusal(str(error))

    async def replace_lost_secret(self, ranks: Ranks) -> None:
        """Not once a pod has started, since it has the old token. Such an attempt gives way instead."""
        if (job := ranks.job) and ranks.has_service and not ranks.started:
            name = secret_name(job.name, job.trial)
            if any(pod.waiting and name in pod.waiting.message for pod in ranks.alive):
                await self.create(job, with_token=True)

    async def _create(self, job: JobView, with_token: bool) -> Cause | None:
        # A full quota refuses even what exists already, so look first.
        service = await self._find(job)
        if service and controller_of(service) != job.uid:
            message = f"an unrelated Service is named {job.name}; delete it"
            return Cause(reason=reasons.NAME_TAKEN, message=message)
        is_new = service is None
        service = service or await self._kube.create(SERVICES, self._service(job))
        try:
            if with_token:
                await self._kube.create(SECRETS, self._secret(job, service["metadata"]["uid"]))
        except ApiError as error:
            if error.status != 409:
                raise
            if is_new:
                # A queue's Job runs one attempt after another, and this is still the last one's Secret.
                await self.delete(job)
                message = f"Kubernetes has not yet removed the Secret {secret_name(job.name, job.trial)}"
                return Cause(reason=reasons.SLOW_START, message=message)
        return None

    async def delete(self, job: JobView) -> None:
        if (service := await self._find(job)) and controller_of(service) == job.uid:
            await self._kube.delete(SERVICES, self._namespace, job.name, uid=service["metadata"]["uid"])

    async def _find(self, job: JobView) -> Object | None:
        with unless_gone():
            return await self._kube.get(SERVICES, self._namespace, job.name)
        return None

    def _service(self, job: JobView) -> Object:
        return {
            "metadata": self._metadata(job, job.name, JOBS, "Job", job.uid),
            "spec": {
                "clusterIP": "None",
                "publishNotReadyAddresses": True,
                "selector": {"batch.kubernetes.io/controller-uid": job.uid},
            },
        }

    def _secret(self, job: JobView, service_uid: str) -> Object:
        return {
            "metadata": self._metadata(
                job, secret_name(job.name, job.trial), SERVICES, "Service", service_uid
            ),
            "stringData": {TOKEN_KEY: secrets.token_hex(32)},
        }

    def _metadata(self, job: JobView, name: str, owner: Kind, kind: str, uid: str) -> Object:
        reference = {"apiVersion": owner.api_version, "kind": kind, "name": job.name, "uid": uid}
        return {
            "name": name,
            "namespace": self._namespace,
            "labels": {TRIAL_UID_LABEL: job.trial},
            "ownerReferences": [reference | {"controller": True}],
        }
