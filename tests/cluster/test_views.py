"""Pod states that the one-node test cluster cannot be made to produce."""

import pytest

from rlsweep.cluster.kube.cache import ObjectCache
from rlsweep.cluster.kube.resources import TRIAL_UID_LABEL
from rlsweep.cluster.workloads.views import pod_view

TIME = "2030-01-01T00:00:00Z"


def pod(version=1, ended=None, metadata=None, **status):
    if ended:
        status["containerStatuses"] = [{"name": "trainer", "state": {"terminated": ended}}]
    identity = {"name": "p", "uid": "u", "labels": {TRIAL_UID_LABEL: "t"}, "creationTimestamp": TIME}
    return {
        "metadata": identity | {"resourceVersion": str(version)} | (metadata or {}),
        "spec": {},
        "status": {"phase": "Failed"} | status,
    }


@pytest.mark.parametrize(
    "body",
    [
        pod(reason="UnexpectedAdmissionError", message="Allocate failed due to no healthy devices"),
        pod(reason="Evicted", message="The node was low on resource: memory.", ended={"exitCode": 137}),
        pod(reason="Terminated", message="imminent node shutdown", ended={"exitCode": 0}),
        pod(ended={"exitCode": 137, "reason": "ContainerStatusUnknown"}),
        pod(ended={"exitCode": 0}, conditions=[{"type": "DisruptionTarget", "status": "True"}]),
    ],
)
def test_what_the_node_does_is_no_fault_of_the_trial(body):
    assert pod_view(body).termination.interruption.reason == "Preempted"


def test_outgrowing_its_own_limit_is():
    message = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."
    termination = pod_view(pod(reason="Evicted", message=message, ended={"exitCode": 137})).termination
    assert (termination.interruption, termination.failure.reason) == (None, "StorageFull")


def test_deleting_a_pod_that_had_ended_interrupts_nothing():
    pods = ObjectCache(pod_view)
    pods.see(pod(1, {"exitCode": 0}))
    pods.see(pod(2, {"exitCode": 0}, {"deletionTimestamp": TIME}), deleted=True)
    pods.see(pod(1, {"exitCode": 0}))
    assert (pods.of("t"), pods.departed("t", "p").termination.interruption) == ([], None)


def test_a_stopped_pod_has_not_ended_until_its_exit_is_told():
    running = [{"name": "trainer", "state": {"running": {"startedAt": TIME}}}]
    pods = ObjectCache(pod_view)
    assert pods.see(pod(1, reason="DeadlineExceeded", containerStatuses=running)).termination is None
    assert pods.see(pod(2, {"exitCode": 143}, reason="DeadlineExceeded")).termination.code == 143
