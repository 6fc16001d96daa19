"""Creates a Sweep on a cluster, or edits the one of that name, together with its code."""

import base64
import contextlib
import uuid
from typing import Any

from rlsweep.api.base import GROUP
from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.client.definition import manifest_of
from rlsweep.client.kube_api import ClusterError, KubeApi
from rlsweep.cluster.kube.resources import CONFIG_MAPS, SWEEPS, Kind, Object, api_root, owned_by, unless_gone
from rlsweep.runtime.prepare import CODE_ARCHIVE

_CODE_LABEL = f"{GROUP}/code-of"
_CONFLICT_TRIES = 8


def submit_sweep(kube: KubeApi, sweep: Sweep, code: bytes | None) -> str:
    """Returns created, configured or unchanged."""
    name, body = sweep.metadata.name, manifest_of(sweep)
    old = _get(kube, kube.path(SWEEPS, name))
    trainer, made = body["spec"]["trainer"], None
    packed = _packed_code(kube, old)
    if code is not None:
        content = {CODE_ARCHIVE: base64.b64encode(code).decode()}
        if packed is None or packed.get("binaryData") != content:
            packed = made = _create_code(kube, name, content)
    if packed and (code is not None or "code" not in trainer):
        trainer["code"] = {"configMapName": packed["metadata"]["name"]}
    try:
        new = _store(kube, body, old)
    except BaseException as error:
        # If the request got no reply, the Sweep may exist and need its code.
        if made and not (isinstance(error, ClusterError) and error.transient):
            with contextlib.suppress(ClusterError):
                kube.delete(kube.path(CONFIG_MAPS, made["metadata"]["name"]))
        raise
    if made:
        # The ConfigMap was created first, so that no pod waits for it. Its owner exists only now.
        owners = owned_by("Sweep", name, new["metadata"]["uid"], controller=False)
        path = kube.path(CONFIG_MAPS, made["metadata"]["name"])
        kube.request("PATCH", path, {"metadata": {"ownerReferences": owners}})
    if old is None:
        return "created"
    same = all(old["metadata"].get(key) == new["metadata"].get(key) for key in ("generation", "labels"))
    return "unchanged" if same else "configured"


def was_sent_code(kube: KubeApi, name: str) -> bool:
    return _packed_code(kube, _get(kube, kube.path(SWEEPS, name))) is not None


def apply_other(kube: KubeApi, body: Object) -> None:
    """Apply a document that shares a file with a Sweep, such as its claim."""
    version, kind = body["apiVersion"], body["kind"]
    listed = _get(kube, api_root(version)) or {"resources": []}
    resource = next((r for r in listed["resources"] if r["kind"] == kind and "/" not in r["name"]), None)
    name = (body.get("metadata") or {}).get("name")
    if resource is None or not isinstance(name, str):
        raise BadInput(f"the file's {kind} has no name, or the cluster has no such kind in {version}")
    path = kube.path(Kind(version, resource["name"]), name, everywhere=not resource["namespaced"])
    kube.request("PATCH", path, body, "apply", fieldManager="rlsweep")


def _store(kube: KubeApi, body: Object, old: Object | None) -> Object:
    if old is None:
        return kube.request("POST", kube.path(SWEEPS), body, fieldValidation="Strict")
    path, tries = kube.path(SWEEPS, body["metadata"]["name"]), _CONFLICT_TRIES
    while True:
        # Replace the object, because a patch can neither store a null nor remove what the file dropped.
        metadata: dict[str, Any] = dict(old["metadata"])
        for key in ("labels", "annotations"):
            metadata[key] = metadata.get(key, {}) | body["metadata"].get(key, {})
        try:
            return kube.request("PUT", path, body | {"metadata": metadata}, fieldValidation="Strict")
        except ClusterError as error:
            if error.status != 409 or not (tries := tries - 1):
                raise
        old = kube.request("GET", path)


def _get(kube: KubeApi, path: str) -> Object | None:
    with unless_gone():
        return kube.request("GET", path)
    return None


def _packed_code(kube: KubeApi, sweep: Object | None) -> Object | None:
    """The ConfigMap that an earlier submit made for this Sweep."""
    code = sweep["spec"]["trainer"].get("code") if sweep else None
    found = _get(kube, kube.path(CONFIG_MAPS, code["configMapName"])) if code else None
    return found if found and _CODE_LABEL in found["metadata"].get("labels", {}) else None


def _create_code(kube: KubeApi, sweep: str, content: dict[str, str]) -> Object:
    # Always use a new name, because a deleted Sweep's ConfigMap may not be gone yet.
    metadata = {"name": f"{sweep}-code-{uuid.uuid4().hex[:8]}", "labels": {_CODE_LABEL: sweep}}
    body = {"metadata": metadata, "immutable": True, "binaryData": content}
    return kube.request("POST", kube.path(CONFIG_MAPS), body)
