"""Creates a Sweep on a cluster, or edits the one of that name, together with its code."""

import base64
import contextlib
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlsweep.api.base import GROUP
from rlsweep.api.loading import BadInput
from rlsweep.api.steering import with_steering_of
from rlsweep.api.sweep import Sweep
from rlsweep.client.artifacts.packing import CodeFolder
from rlsweep.client.artifacts.upload import Progress, code_uri, upload
from rlsweep.client.backends.cluster import as_sweep
from rlsweep.client.definition import manifest_of
from rlsweep.client.kube_api import ClusterError, KubeApi, retry_on_conflict
from rlsweep.cluster.kube.resources import CONFIG_MAPS, SWEEPS, Kind, Object, api_root, owned_by, unless_gone
from rlsweep.runtime.prepare import CODE_ARCHIVE

CODE_LABEL = f"{GROUP}/code-of"
_OPERATOR_SECONDS = 60


@dataclass(frozen=True)
class Sending:
    code: CodeFolder
    say: Callable[[str], None]
    progress: Progress
    reader_image: str | None = None


def submit_sweep(kube: KubeApi, sweep: Sweep, sending: Sending | None) -> str:
    """Returns created, configured or unchanged."""
    name, body = sweep.metadata.name, manifest_of(sweep)
    old = get_or_none(kube, kube.path(SWEEPS, name))
    trainer, sent = body["spec"]["trainer"], _sent_code(kube, old)
    if sending is None:
        if sent and "code" not in trainer:
            trainer["code"] = sent
        new = _store(kube, body, exists=old is not None)
    elif sent and sent.get("hash") == sending.code.hash and "uri" not in sent:
        trainer["code"] = {"configMapName": sent["configMapName"]} | sending.code.fields
        new = _store(kube, body, exists=old is not None)
    elif packed := sending.code.small_archive:
        new = _store_with_config_map(kube, body, old, packed, sending.code.fields)
    else:
        new = _store_with_upload(kube, body, old, sending)
    if old is None:
        return "created"
    same = all(old["metadata"].get(key) == new["metadata"].get(key) for key in ("generation", "labels"))
    return "unchanged" if same else "configured"


def store_with_archive(kube: KubeApi, sweep: Sweep, packed: bytes, fields: Object) -> None:
    """Create the Sweep with code that is already packed, and that these `fields` of trainer.code describe."""
    _store_with_config_map(kube, manifest_of(sweep), None, packed, fields)


def _store_with_config_map(
    kube: KubeApi, body: Object, old: Object | None, packed: bytes, fields: Object
) -> Object:
    name = body["metadata"]["name"]
    made = _create_code(kube, name, {CODE_ARCHIVE: base64.b64encode(packed).decode()})["metadata"]["name"]
    body["spec"]["trainer"]["code"] = {"configMapName": made} | fields
    try:
        new = _store(kube, body, exists=old is not None)
    except BaseException as error:
        # If the request got no reply, the Sweep may exist and need its code.
        if not (isinstance(error, ClusterError) and error.transient):
            with contextlib.suppress(ClusterError):
                kube.delete(kube.path(CONFIG_MAPS, made))
        raise
    # The ConfigMap was created first, so that no pod waits for it. Its owner exists only now.
    owners = owned_by("Sweep", name, new["metadata"]["uid"], controller=False)
    kube.request("PATCH", kube.path(CONFIG_MAPS, made), {"metadata": {"ownerReferences": owners}})
    return new


def _store_with_upload(kube: KubeApi, body: Object, old: Object | None, sending: Sending) -> Object:
    """Only the operator knows the chart's default storage, so a new Sweep waits for its code, suspended."""
    path = kube.path(SWEEPS, body["metadata"]["name"])
    if old is None:
        _store(kube, body | {"spec": body["spec"] | {"suspend": True}}, exists=False)
    try:
        sweep = _seen_by_operator(kube, path)
        uri = code_uri(sending.code, sweep)
        upload(sending.code, uri, sweep, kube, sending.reader_image, sending.say, sending.progress)
    except BaseException:
        if old is None:
            with contextlib.suppress(ClusterError):
                kube.delete(path)
        raise
    body["spec"]["trainer"]["code"] = {"uri": uri} | sending.code.fields
    new = _store(kube, body, exists=True)
    if old is None and not body["spec"].get("suspend"):
        # So that nobody who goes on to watch it sees it suspended.
        _seen_by_operator(kube, path)
    return new


def _seen_by_operator(kube: KubeApi, path: str) -> Sweep:
    deadline = time.monotonic() + _OPERATOR_SECONDS
    while not _is_current(sweep := as_sweep(kube.request("GET", path))):
        if time.monotonic() > deadline:
            cure = "check that one is running and watches this namespace"
            raise BadInput(f"no operator has picked up the Sweep, so its code has nowhere to go; {cure}")
        time.sleep(0.2)
    if sweep.status.folder is None and sweep.status.ending and not sweep.status.trials.total:
        raise BadInput(f"{sweep.metadata.name}: {sweep.status.ending.message}")
    return sweep


def _is_current(sweep: Sweep) -> bool:
    """One that has trials has a folder, even if its last edit was refused."""
    return bool(sweep.status.trials.total) or sweep.status.observed_generation == sweep.metadata.generation


def was_sent_code(kube: KubeApi, name: str) -> bool:
    return _sent_code(kube, get_or_none(kube, kube.path(SWEEPS, name))) is not None


def apply_other(kube: KubeApi, body: Object) -> None:
    """Apply a document that shares a file with a Sweep, such as its claim."""
    version, kind = body["apiVersion"], body["kind"]
    listed = get_or_none(kube, api_root(version)) or {"resources": []}
    resource = next((r for r in listed["resources"] if r["kind"] == kind and "/" not in r["name"]), None)
    name = (body.get("metadata") or {}).get("name")
    if resource is None or not isinstance(name, str):
        raise BadInput(f"the file's {kind} has no name, or the cluster has no such kind in {version}")
    path = kube.path(Kind(version, resource["name"]), name, everywhere=not resource["namespaced"])
    kube.request("PATCH", path, body, "apply", fieldManager="rlsweep")


def _store(kube: KubeApi, body: Object, exists: bool) -> Object:
    if not exists:
        return kube.request("POST", kube.path(SWEEPS), body, fieldValidation="Strict")
    path = kube.path(SWEEPS, body["metadata"]["name"])

    # Replace the object, because a patch can neither store a null nor remove what the file dropped.
    def replace() -> Object:
        stored = kube.request("GET", path)
        metadata: dict[str, Any] = stored["metadata"]
        for key in ("labels", "annotations"):
            metadata[key] = metadata.get(key, {}) | body["metadata"].get(key, {})
        new = body | {"metadata": metadata, "spec": with_steering_of(stored["spec"], body["spec"])}
        return kube.request("PUT", path, new, fieldValidation="Strict")

    return retry_on_conflict(replace)


def get_or_none(kube: KubeApi, path: str) -> Object | None:
    with unless_gone():
        return kube.request("GET", path)
    return None


def _sent_code(kube: KubeApi, sweep: Object | None) -> Object | None:
    """The Sweep's trainer.code, if an earlier submit set it."""
    code: Object = sweep["spec"]["trainer"].get("code", {}) if sweep else {}
    if "configMapName" not in code:
        return code if "hash" in code else None
    found = get_or_none(kube, kube.path(CONFIG_MAPS, code["configMapName"]))
    return code if found and CODE_LABEL in found["metadata"].get("labels", {}) else None


def _create_code(kube: KubeApi, sweep: str, content: dict[str, str]) -> Object:
    # Always use a new name, because a deleted Sweep's ConfigMap may not be gone yet.
    metadata = {"name": f"{sweep}-code-{uuid.uuid4().hex[:8]}", "labels": {CODE_LABEL: sweep}}
    body = {"metadata": metadata, "immutable": True, "binaryData": content}
    return kube.request("POST", kube.path(CONFIG_MAPS), body)
