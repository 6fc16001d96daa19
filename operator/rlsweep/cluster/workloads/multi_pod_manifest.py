"""Turns the Job of one attempt into an Indexed Job whose pods can find each other."""

import hashlib
import re

from rlsweep.api.pod_parts import as_maps, trainer_in
from rlsweep.cluster.kube.resources import (
    ATTEMPT_LABEL,
    INDEX_ANNOTATION,
    PODS_LABEL,
    TRIAL_UID_LABEL,
    Object,
)
from rlsweep.cluster.workloads.pod_template import BadTemplate, literal_env
from rlsweep.runtime.rendezvous import rendezvous
from rlsweep.runtime.standalone.protocol import POD_GROUP_VARIABLE

MODULE = "rlsweep_trainer.multi_pod"
TOKEN_KEY = "token"
_PORT = "29500"
# A pod's hostname is its Job's name and its index, in 63 characters.
_NAME_LENGTH = 58
_SINGLE_POD_MODULE = re.compile(r"(\A|-m +)rlsweep_trainer(?![\w./])")


def spread_over_pods(job: Object, pods: int, bundled: bool) -> None:
    """Change the result of `job_for`. Raises BadTemplate."""
    metadata, template = job["metadata"], job["spec"]["template"]
    name = metadata["name"] = _dns_label(metadata["name"])
    for labels in (metadata["labels"], template["metadata"]["labels"]):
        labels[PODS_LABEL] = str(pods)
    # With a backoffLimit, the first failure would delete the other pods, and their logs with them.
    del job["spec"]["backoffLimit"]
    job["spec"] |= {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "backoffLimitPerIndex": 0,
    }
    template["spec"]["subdomain"] = name
    if template["spec"].get("hostNetwork"):
        # Otherwise such a pod asks its node's name server, which does not know MASTER_ADDR.
        template["spec"].setdefault("dnsPolicy", "ClusterFirstWithHostNet")

    trainer = trainer_in(template)
    values = rendezvous(pods=str(pods), rank=None, address=f"{name}-0.{name}", port=_PORT)
    env: list[Object] = [*literal_env({variable: value for variable, value in values.items() if value})]
    index = f"metadata.annotations['{INDEX_ANNOTATION}']"
    env += [_from_field(variable, index) for variable, value in values.items() if value is None]
    env.append(_from_field("RLSWEEP_POD_IP", "status.podIP"))
    # Without a claim, each pod has a folder of its own.
    volumes = as_maps(template["spec"].get("volumes"))
    if not any(volume.get("name") == "rlsweep-files" and "emptyDir" in volume for volume in volumes):
        env.append(_from_field(POD_GROUP_VARIABLE, f"metadata.labels['{ATTEMPT_LABEL}']"))
    if bundled:
        _run_multi_pod_trainer(trainer)
        token = {"name": secret_name(name, metadata["labels"][TRIAL_UID_LABEL]), "key": TOKEN_KEY}
        env += literal_env({"RAY_AUTH_MODE": "token"})
        env.append({"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": token}})
    # They come first, so that podTemplate's variables can refer to them. One that it sets keeps its value.
    named = {variable["name"] for variable in trainer["env"]}
    trainer["env"][:0] = [variable for variable in env if variable["name"] not in named]


def secret_name(job: str, trial_uid: str) -> str:
    """The operator cannot read who owns a Secret, so no other may have this name by chance."""
    return f"{job}-{trial_uid}"


def _dns_label(name: str) -> str:
    """A Service's name has no dots, and starts with a letter."""
    if len(name) <= _NAME_LENGTH and re.fullmatch(r"[a-z][a-z0-9-]*", name):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"t{digest}-{name.replace('.', '-')[10 - _NAME_LENGTH :]}"


def _from_field(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _run_multi_pod_trainer(trainer: Object) -> None:
    """An older image has no such module, so it fails instead of training in every pod."""
    parts = [part for key in ("command", "args") if isinstance(part := trainer.get(key), list)]
    for part in parts:
        part[:] = [_SINGLE_POD_MODULE.sub(rf"\1{MODULE}", w) if isinstance(w, str) else w for w in part]
    if MODULE not in str(parts):
        raise BadTemplate(f"with podsPerTrial, podTemplate's command must run python -m {MODULE}")
