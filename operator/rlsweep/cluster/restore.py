"""Takes over a Sweep and its Trials that were restored from a backup, and so have new uids.

A restore creates each object, and writes its status afterwards. Nothing may be trained in between.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.base import GROUP, SWEEP_LABEL, Cause, Metadata
from rlsweep.api.names import prefix_for
from rlsweep.api.status import SweepStatus
from rlsweep.cluster.kube.client import Kube, in_batches
from rlsweep.cluster.kube.resources import (
    SWEEP_UID_LABEL,
    SWEEPS,
    TRIALS,
    ApiError,
    Object,
    controller_of,
    owned_by,
)

# NAME/UID of the Sweep as it was first created. Unlike the status, it is there from the first moment.
ORIGIN_ANNOTATION = f"{GROUP}/origin"
STATUS_PATIENCE = timedelta(seconds=30)
TRIALS_PATIENCE = timedelta(minutes=10)


@dataclass
class Found:
    """The Trials of a restored Sweep that have their status."""

    count: int = 0
    original_uid: str | None = None
    folder: str | None = None
    # Those that do not belong to the new Sweep yet.
    orphans: list[Object] = field(default_factory=list)


def annotated_origin(metadata: Metadata) -> str | None:
    """A copy under another name is a new Sweep."""
    name, _, uid = (metadata.annotations or {}).get(ORIGIN_ANNOTATION, "").partition("/")
    return uid if name == metadata.name else None


def is_restored(metadata: Metadata, status: SweepStatus) -> bool:
    """Whether the Sweep is a copy of an earlier one, and has yet to be taken over."""
    if status.observed_uid:
        return status.observed_uid != metadata.uid
    if status.next_index:
        return bool(_prefixes_in(status) - {prefix_for(metadata.name, metadata.uid)})
    return annotated_origin(metadata) not in (None, metadata.uid)


def wait_until(metadata: Metadata, status: SweepStatus, found: Found) -> datetime | None:
    """How long to wait for the rest of the restore. None if all is there."""
    assert metadata.creation_timestamp
    if status.observed_generation is None:
        return metadata.creation_timestamp + STATUS_PATIENCE
    return metadata.creation_timestamp + TRIALS_PATIENCE if found.count < status.trials.total else None


def waiting_cause(status: SweepStatus, found: Found) -> Cause:
    if status.observed_generation is None:
        message = (
            f"the Sweep is a copy of an earlier one, so it waits {STATUS_PATIENCE.seconds} s for its status"
        )
    else:
        message = (
            f"the Sweep was restored, but only {found.count} of its {status.trials.total} Trials are here "
            "with their status; restore the others, without ownerReferences. After "
            f"{TRIALS_PATIENCE.seconds // 60} minutes they count as deleted"
        )
    return Cause(reason=reasons.RESTORING, message=message)


async def adopt_trials(kube: Kube, metadata: Metadata, status: SweepStatus) -> Found:
    """Give the Sweep the Trials that an earlier one of its name made."""
    found = Found(original_uid=status.original_uid or status.observed_uid or annotated_origin(metadata))
    prefixes = _prefixes_in(status) | {prefix_for(metadata.name, found.original_uid or metadata.uid)}

    def take(body: Object) -> None:
        own, owner = body["metadata"], controller_of(body)
        prefix, labelled = own["name"].rpartition("-")[0], own["labels"].get(SWEEP_UID_LABEL)
        # A Trial whose owner is another Sweep is about to be collected as garbage.
        belongs = owner == metadata.uid or (owner is None and prefix in prefixes)
        if not belongs or not body.get("status") or "deletionTimestamp" in own:
            return
        found.count += 1
        found.folder = found.folder or body["spec"].get("folder", "").rpartition("/")[0] or None
        if labelled and prefix == prefix_for(metadata.name, labelled):
            found.original_uid = found.original_uid or labelled
        if (owner, labelled) != (metadata.uid, metadata.uid):
            found.orphans.append({key: own[key] for key in ("name", "uid")})

    namespace, owners = metadata.namespace or "", owned_by("Sweep", metadata.name, metadata.uid)
    await kube.each(TRIALS, namespace, f"{SWEEP_LABEL}={metadata.name}", take)
    labels = {SWEEP_UID_LABEL: metadata.uid}

    async def adopt(trial: Object) -> None:
        await kube.patch(
            TRIALS, namespace, trial["name"], trial["uid"], {}, labels=labels, ownerReferences=owners
        )

    await in_batches(map(adopt, found.orphans))
    return found


async def record_origin(kube: Kube, metadata: Metadata, original_uid: str) -> Object | None:
    """Returns the Sweep, or None if an admin's policy refuses the annotation."""
    annotations = {ORIGIN_ANNOTATION: f"{metadata.name}/{original_uid}"}
    try:
        return await kube.patch(
            SWEEPS, metadata.namespace or "", metadata.name, metadata.uid, {}, annotations=annotations
        )
    except ApiError as error:
        if not error.refused:
            raise
    return None


def taken_over(metadata: Metadata, status: SweepStatus, found: Found) -> SweepStatus:
    changes: dict[str, object] = {
        "observed_uid": metadata.uid,
        "original_uid": found.original_uid,
        "folder": status.folder or found.folder,
        # So that the status is worked out again, even if the generations happen to agree.
        "observed_generation": 0,
        # The time since the backup does not count toward the deadline.
        "start_time": status.start_time if status.ending else None,
    }
    return status.model_copy(update=changes)


def _prefixes_in(status: SweepStatus) -> set[str]:
    """Earlier releases recorded no uid in the status, but its names have a hash of it."""
    names = {result.trial.rpartition("-")[0] for result in status.results}
    return names | ({status.folder.rpartition("/")[2]} if status.folder else set())
