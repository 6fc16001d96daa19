"""Workers that reboot, die or are cut off. Kubernetes keeps its default timings, so each takes a while."""

import json
import re
import shlex
import time

import pytest

from command_line import RLSWEEP
from sweeps import SCORE, STEPPER, condition, python
from tenant import WORKERS, offer, run, seconds_between

pytestmark = pytest.mark.alone
FIRST, SECOND = WORKERS
# By the name of the sweep.
MODES = {"shared": {"trialsPerPod": 2}, "spread": {"podsPerTrial": 2}}
OTHER_RANKS = """
if os.environ.get("NODE_RANK", "0") != "0":
    while not os.path.exists(folder + "/ckpt-4"):
        time.sleep(0.2)
    sys.exit()
"""


def on_node(node, *command, **options):
    return run("docker", "exec", node, *command, **options)


def readiness(node):
    found = run("kubectl", "get", "node", node, "-o", "json", "--ignore-not-found").stdout or "{}"
    return next(
        (c for c in json.loads(found).get("status", {}).get("conditions", []) if c["type"] == "Ready"), {}
    )


def firewall(node, flag):
    """Insert (-I) or delete (-D) rules that cut a worker off from the API server. kind also has IPv6."""
    for program in ("iptables", "ip6tables"):
        for chain, port in (("OUTPUT", 6443), ("INPUT", 10250)):
            on_node(node, program, flag, chain, "-p", "tcp", "--dport", port, "-j", "DROP", check=False)


@pytest.fixture(autouse=True)
def mended(tenant):
    yield
    run("docker", "start", *WORKERS)
    for node in WORKERS:
        firewall(node, "-D")
        tenant.wait(lambda node=node: readiness(node).get("status") == "True")
        run("kubectl", "taint", "node", node, "node.kubernetes.io/out-of-service-", check=False)
        run("kubectl", "uncordon", node)
        offer(node, {"nvidia.com/gpu": "1"})


def start_on(tenant, node, *names, **spec):
    """Sweeps whose one trial waits after its second step, and may later resume on either worker."""
    [other] = set(WORKERS) - {node}
    run("kubectl", "cordon", other)
    for name in names:
        config = {"steps": 4, "hold": 3, "pause": 0}
        tenant.submit(
            name,
            trainer=python(OTHER_RANKS + STEPPER),
            config=config,
            objective=SCORE | {"scope": "Average"},
            retries=0,
            **spec | MODES.get(name, {}),
        )
    tenant.wait(lambda: all(tenant.statuses("step", name) == [2] for name in names))
    run("kubectl", "uncordon", other)


def told(tenant, name, node):
    """The message of a sweep that names its lost node, as it must within 15 s of Kubernetes."""
    stalled = tenant.until_condition("Stalled", name, f"node {node} is NotReady")
    assert stalled["reason"] == "NodeNotReady"
    # The condition's own time can be that of an earlier reason, so take the Event's.
    query = f"?fieldSelector=involvedObject.name%3D{name},reason%3DNodeNotReady"
    event = tenant.wait(lambda: tenant.get("events", query)["items"])[0]["metadata"]
    assert seconds_between(readiness(node)["lastTransitionTime"], event["creationTimestamp"]) <= 15
    return stalled["message"]


def follow_advice(message, verb):
    run(*shlex.split(re.search(f"`(kubectl {verb} [^`]*)`", message)[1]))


def resumed_on(tenant, name):
    """The node on which the trial went on from its checkpoint, at no cost. A second writer would fail it."""
    tenant.wait(lambda: tenant.starts(name) != [1] or condition(tenant.sweep(name), "Failed"), 180)
    tenant.release(name)
    assert tenant.result(name)["best"]["value"] == 2.5
    assert (tenant.starts(name), tenant.statuses("failures", name)) == ([1, 3], [0])
    assert [condition(tenant.sweep(name), kind) for kind in ("Stalled", "Degraded")] == [None, None]
    return max(tenant.children("pods", name), key=lambda pod: pod["metadata"]["creationTimestamp"])["spec"][
        "nodeName"
    ]


def test_a_reboot_costs_nothing_and_frees_a_pod_that_will_not_end(tenant):
    start_on(tenant, FIRST, "running", "stuck", *MODES)
    [pod] = tenant.children("pods", "stuck")
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    tasks = on_node(FIRST, "ctr", "-n", "k8s.io", "task", "list").stdout
    shim = on_node(FIRST, "ps", "-o", "ppid=", re.search(rf"{container} +(\d+)", tasks)[1]).stdout.strip()
    on_node(FIRST, "kill", "-STOP", shim)
    tenant.kubectl("delete", "pod", pod["metadata"]["name"], "--grace-period=1", "--wait=false")
    message = tenant.until_condition("Stalled", "stuck", "PodNotEnding ")["message"]
    assert re.search(f"node {FIRST} .* reboot the node", message)

    run("docker", "kill", FIRST)
    run("docker", "start", FIRST)
    assert {resumed_on(tenant, name) for name in ("running", "stuck", *MODES)} <= set(WORKERS)


def test_trials_of_dead_workers_resume_when_one_is_back_and_the_other_is_out_of_service(tenant):
    start_on(tenant, FIRST, "back", *MODES)
    # Its time runs out before Kubernetes notices that its node is dead.
    start_on(tenant, SECOND, "tainted", trialTimeoutSeconds=35)
    run("docker", "kill", *WORKERS)
    assert "goes on when the node is back" in told(tenant, "back", FIRST)
    assert all("goes on when the node is back" in told(tenant, name, FIRST) for name in MODES)
    message = told(tenant, "tainted", SECOND)
    assert f"its node {FIRST} does not answer" in run(RLSWEEP, "logs", "back", "-n", tenant.name).stderr

    run("docker", "start", FIRST)
    follow_advice(message, "taint")
    assert [resumed_on(tenant, name) for name in ("tainted", "back", *MODES)] == [FIRST] * 4


def test_a_worker_that_is_cut_off_gets_no_second_writer_and_a_deleted_one_frees_its_trial(tenant):
    start_on(tenant, FIRST, "untouched", "forced")
    start_on(tenant, SECOND, "deleted")
    firewall(FIRST, "-I")
    run("docker", "kill", SECOND)
    follow_advice(told(tenant, "deleted", SECOND), "delete")
    told(tenant, "untouched", FIRST)

    pod = tenant.children("pods", "forced")[0]["metadata"]["name"]
    tenant.kubectl("delete", "pod", pod, "--force", "--wait=false")
    tenant.wait(lambda: tenant.children("jobs", "forced")[0]["spec"]["parallelism"] == 0)
    tenant.kubectl("patch", "pod", pod, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
    # While Kubernetes removes the pod of the deleted node, the forced trial must go on waiting.
    time.sleep(20)
    assert condition(tenant.sweep("forced"), "Stalled")["reason"] == "NodeNotReady"
    assert (tenant.children("pods", "forced"), tenant.statuses("attempts", "forced")) == ([], [1])

    firewall(FIRST, "-D")
    assert [resumed_on(tenant, name) for name in ("forced", "deleted")] == [FIRST, FIRST]
    tenant.release("untouched")
    assert (tenant.result("untouched")["best"]["value"], tenant.starts("untouched")) == (2.5, [1])
