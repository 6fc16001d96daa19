"""podsPerTrial with a command. The bundled trainer's Ray cluster has tests of its own."""

import uuid

import pytest

from command_line import RLSWEEP
from kueue_stand_in import QUEUE, kueue_stand_in
from sweeps import ROOT, SCORE, STEPPER, python
from tenant import WORKERS, offer, run

INDEX = "batch.kubernetes.io/job-completion-index"

# Rank 0 goes on once the others have connected, and fails as soon as one of them hangs up.
CONNECT = """
import socket, threading
rank, address = int(os.environ["NODE_RANK"]), (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
def watch(peer):
    peer.recv(1)
    print("ConnectionResetError: [Errno 104] Connection reset by peer")
    os._exit(1)
if rank == 0:
    server = socket.create_server(("", address[1]))
    for _ in range(int(os.environ["NNODES"]) - 1):
        threading.Thread(target=watch, args=server.accept()[:1], daemon=True).start()
while rank:
    try:
        head = socket.create_connection(address, 2)
        head.settimeout(None)
        break
    except OSError:
        time.sleep(0.3)
"""
FOLLOW = """
if rank:
    sys.exit(len(head.recv(1)))
"""


@pytest.fixture
def slot():
    """A resource of the test's own, of which each worker has one."""
    name = f"example.com/slot-{uuid.uuid4().hex[:8]}"
    for node in WORKERS:
        offer(node, {name: "1"})
    yield name
    for node in WORKERS:
        offer(node, {name: None})


def pods_by_rank(tenant, name="test"):
    pods = [pod for pod in tenant.children("pods", name) if pod["status"]["phase"] == "Running"]
    return {int(pod["metadata"]["annotations"][INDEX]): pod for pod in pods}


def test_the_torchrun_example_trains_across_both_workers(tenant, slot):
    spec = f'resources={{"limits": {{"{slot}": 1}}}}', 'parameters=[{"name": "lr", "values": [0.1]}]'
    example = ROOT / "examples/torchrun"
    flags = [f"--set={each}" for each in spec]
    run(RLSWEEP, "-n", tenant.name, "submit", example / "sweep.yaml", "--code", example, *flags)
    best = tenant.result("torchrun", seconds=300)["best"]
    assert best["value"] > 0.8 and tenant.file(best["checkpoint"]).name == "step-30.pt"
    assert tenant.statuses("metrics", "torchrun")[0]["processes"] == 2
    assert sorted(pod["spec"]["nodeName"] for pod in tenant.children("pods", "torchrun")) == list(WORKERS)
    assert tenant.job_outcomes("torchrun") == ["Complete"]
    assert tenant.get("services")["items"] == []


def test_a_deleted_worker_costs_no_retry_and_a_straggler_does_not_fail_the_job(tenant):
    # The name is no DNS label. The worker outlives rank 0, and runs the code that rank 0 has copied.
    name, program = "1.a" + "x" * 45, f"{CONNECT}\ntime.sleep(600 * rank)\n{STEPPER}"
    tenant.create("ConfigMap", "code", data={"train.py": python(program)["command"][-1]})
    trainer = {"command": ["python", "train.py"], "code": {"configMapName": "code"}, "workingDir": "Trial"}
    tenant.submit(name, podsPerTrial=2, trainer=trainer, config={"steps": 4, "hold": 3}, objective=SCORE)
    tenant.wait(lambda: tenant.statuses("step", name) == [2])
    worker = pods_by_rank(tenant, name)[1]["metadata"]["name"]
    tenant.kubectl("delete", "pod", worker, "--wait=false")
    tenant.wait(lambda: any(event["message"] == f"pod {worker} was deleted" for event in tenant.events()))
    tenant.release(name)
    assert tenant.result(name)["best"]["value"] == 4
    assert (tenant.starts(name), tenant.statuses("failures", name)) == ([1, 3], [0])
    assert tenant.job_outcomes(name) == ["Complete"]


def test_the_reason_comes_from_the_pod_that_failed_first(tenant):
    program = """
open(f"{folder}/{rank}", "w")
while not all(os.path.exists(f"{folder}/{other}") for other in range(3)):
    time.sleep(0.1)
if rank == 2 and params["fault"] == "memory":
    hog = b"x" * 2**29
if rank == 2:
    # Rank 0 exits well before this pod does.
    import atexit
    atexit.register(lambda: (head.close(), time.sleep(2), print("a launcher's report\\n" * 30)))
    raise ValueError("bad shard")
time.sleep(600)
"""
    tenant.submit(
        podsPerTrial=3,
        parallelism=2,
        trainer=python(CONNECT + program),
        parameters=[{"name": "fault", "values": ["exception", "memory"]}],
        resources={"limits": {"memory": "128Mi"}},
    )
    tenant.result(phase="Failed")
    raised, killed = (trial["status"] for trial in tenant.trials())
    first, second = (trial["metadata"]["name"] for trial in tenant.trials())
    assert (raised["reason"], raised["logTail"][-1]) == ("Error", "ValueError: bad shard")
    assert raised["message"].startswith(f"pod {first}-2-") and raised["message"].endswith("bad shard")
    assert killed["reason"] == "OutOfMemory" and killed["message"].startswith(f"pod {second}-2-")
    hint = run(RLSWEEP, "-n", tenant.name, "logs", "test", "0").stderr
    assert f"`kubectl logs -n {tenant.name} {first}-2-" in hint
    # Every pod is kept for its log.
    assert [pod["status"]["phase"] for pod in tenant.children("pods")] == ["Failed"] * 6


def test_two_sweeps_that_each_hold_half_of_their_pods_both_finish(tenant, slot):
    def let_through(name, most):
        gated = [pod for pod in tenant.children("pods", name) if pod["spec"].get("schedulingGates")]
        for pod in gated[:most]:
            patch = '{"spec": {"schedulingGates": null}}'
            tenant.kubectl("patch", "pod", pod["metadata"]["name"], "--type=merge", "-p", patch, check=False)

    def both_finished():
        for name in "ab":
            let_through(name, 2)
        return all(tenant.statuses("phase", name) == ["Succeeded"] for name in "ab")

    # The gates make sure that each gets one slot.
    for name in "ab":
        tenant.submit(
            name,
            podsPerTrial=2,
            trainer=python(CONNECT + FOLLOW),
            resources={"limits": {slot: 1}},
            podTemplate={"spec": {"schedulingGates": [{"name": "example.com/test"}]}},
        )
    for name in "ab":
        tenant.wait(lambda name=name: len(tenant.children("pods", name)) == 2)
        let_through(name, 1)
    tenant.wait(lambda: all(pods_by_rank(tenant, name) for name in "ab"))
    for name in "ab":
        let_through(name, 1)
    for name in "ab":
        message = tenant.until_condition("Stalled", name, f"Insufficient {slot}")["message"]
        assert "1 of 2 pods run" in message
    tenant.wait(both_finished, 300)
    assert any(event["reason"] == "GaveWay" for event in tenant.events())
    assert [tenant.statuses("failures", name) for name in "ab"] == [[0], [0]]


def test_an_unshared_claim_and_quotas_are_explained(tenant):
    trainer = python("time.sleep(600)")
    tenant.create("ResourceQuota", "few", spec={"hard": {"services": "0", "pods": "1"}})
    tenant.wait(lambda: tenant.get("resourcequotas", "/few")["status"].get("used"))
    tenant.submit(podsPerTrial=2, trainer=trainer)
    assert "services=0" in tenant.until_condition("Stalled", words="QuotaExceeded")["message"]
    tenant.kubectl("patch", "resourcequota", "few", "-p", '{"spec": {"hard": {"services": "1"}}}')
    assert "of 2 pods run" in tenant.until_condition("Stalled", words="pods=1", seconds=180)["message"]
    tenant.kubectl("delete", "sweep/test", "resourcequota/few")

    tenant.add_claim("single", {"hostPath": {"path": str(tenant.volume)}}, mode="ReadWriteOncePod")
    tenant.submit("claim", podsPerTrial=2, trainer=trainer, storage={"claimName": "single"})
    message = tenant.until_condition("Stalled", "claim", "ClaimNotShared")["message"]
    assert "a trial's pods cannot share the ReadWriteOncePod claim single" in message


def test_a_job_that_a_queue_takes_back_keeps_its_place_and_resumes(tenant, tmp_path):
    # Rank 0 must live to see its own SIGTERM.
    program = CONNECT.replace("os._exit(1)", "") + FOLLOW + STEPPER
    with kueue_stand_in(tenant, tmp_path) as kueue:
        tenant.submit(
            labels={QUEUE: "gpus"},
            podsPerTrial=2,
            trainer=python(program),
            config={"steps": 4, "hold": 3},
            objective=SCORE,
        )
        job = kueue.admit(WORKERS[0])
        tenant.wait(lambda: tenant.statuses("step") == [2])
        kueue.evict()
        tenant.until_condition("Stalled", words="Queued")
        tenant.release()
        assert kueue.admit(WORKERS[1]) == job
        assert tenant.result()["best"]["value"] == 4
    assert (tenant.starts(), tenant.statuses("failures"), tenant.job_outcomes()) == (
        [1, 3],
        [0],
        ["Complete"],
    )
