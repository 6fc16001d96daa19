"""Asks the cluster whether the user may do what the commands do."""

from rlsweep.api.base import GROUP
from rlsweep.client.doctor.checks import Check
from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.kube.resources import Kind

_REVIEWS = Kind("authorization.k8s.io/v1", "selfsubjectaccessreviews")
_GROUPS = {"sweeps": GROUP, "trials": GROUP, "jobs": "batch"}
_ESSENTIAL = "running a sweep"
_NEEDS = {
    _ESSENTIAL: {"sweeps": "create get delete", "trials": "list watch"},
    "list": {"sweeps": "list"},
    "editing a Sweep": {"sweeps": "update patch"},
    "logs": {"pods": "get list", "pods/log": "get"},
    "submit --code": {"configmaps": "create get patch delete"},
    "pull from a claim": {
        "jobs": "create get list delete",
        "pods": "create list delete",
        # A WebSocket starts as a GET, and newer clusters ask for create as well.
        "pods/exec": "get create",
        "events": "list",
    },
}


def check_rights(kube: KubeApi) -> Check:
    """It fails only if no sweep can be run."""
    lacking = {}
    for purpose, needs in _NEEDS.items():
        denied = {
            resource: [verb for verb in verbs.split() if not allowed(kube, verb, resource)]
            for resource, verbs in needs.items()
        }
        if any(denied.values()):
            lacking[purpose] = ", ".join(f"{'/'.join(v)} {resource}" for resource, v in denied.items() if v)
    if not lacking:
        return Check("rights", "ok", f"you may use every command in namespace {kube.namespace}")
    cure = f"ask an admin for the role edit in namespace {kube.namespace}"
    if _ESSENTIAL in lacking:
        cure += ", which covers Sweeps unless the chart's rbac.userRoles is off"
        return Check("rights", "failed", f"you may not {lacking[_ESSENTIAL]}; {cure}")
    missing = "; ".join(f"{purpose} needs {rights}" for purpose, rights in lacking.items())
    return Check("rights", "warning", f"you may run sweeps, but {missing}; {cure}")


def allowed(kube: KubeApi, verb: str, name: str, target: str = "") -> bool:
    resource, _, subresource = name.partition("/")
    attributes = {
        "namespace": kube.namespace,
        "verb": verb,
        "group": _GROUPS.get(resource, ""),
        "resource": resource,
        "subresource": subresource,
        "name": target,
    }
    review = kube.request("POST", _REVIEWS.path(None), {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])
