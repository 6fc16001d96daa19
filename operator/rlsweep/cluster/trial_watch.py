"""Notices Trials that somebody deletes or restores. Only we write their status, so it reads only metadata."""

import asyncio
import logging
from collections import Counter

from rlsweep.api.base import SWEEP_LABEL
from rlsweep.cluster.controller import Controller
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.resources import SWEEP_UID_LABEL, TRIALS, ApiError, Object, controller_of

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 5


async def watch_trials(kube: Kube, controller: Controller, namespace: str | None) -> None:
    version = ""
    while True:
        try:
            version = version or await _count(kube, controller, namespace)
            async for event in kube.metadata_events(TRIALS, namespace, version):
                if event["type"] == "ERROR":
                    # The version is too old, so only a list can tell what we have missed.
                    version = ""
                    break
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    _see(controller, event["object"], deleted=event["type"] == "DELETED")
        except ApiError as error:
            _log.info("cannot watch Trials: %s", error)
            version = "" if error.status == 410 else version
            await asyncio.sleep(_RETRY_SECONDS)


async def _count(kube: Kube, controller: Controller, namespace: str | None) -> str:
    counts, version = Counter[str](), ""
    async for page in kube.metadata_pages(TRIALS, namespace):
        version = version or page["metadata"]["resourceVersion"]
        # Unlike an ordinary list, an empty one of these holds null.
        for body in page["items"] or ():
            counts[controller_of(body) or ""] += 1
            _see(controller, body, deleted=False)
    controller.compare_trial_counts(namespace, counts)
    return version


def _see(controller: Controller, body: Object, deleted: bool) -> None:
    metadata, owner = body["metadata"], controller_of(body)
    labels = metadata.get("labels", {})
    if deleted or "deletionTimestamp" in metadata:
        controller.on_trial_deleted(owner or "")
    elif owner is None or owner != labels.get(SWEEP_UID_LABEL):
        controller.on_orphaned_trial(metadata["namespace"], labels.get(SWEEP_LABEL, ""))
    else:
        controller.on_trial_changed(owner, metadata["name"])
