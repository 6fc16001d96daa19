"""What befalls the operator and the API server. Each test here disturbs every sweep on the cluster."""

import json
import random
import time

import pytest

from sweeps import ROOT, SCORE, STEPPER, condition, grid, python
from tenant import SYSTEM, Tenant, helm_upgrade, run

pytestmark = pytest.mark.alone
AVERAGE = SCORE | {"scope": "Average"}
# It runs past `stop`, so it is given no time to exit by itself.
TIMES_ITS_STOP = """
import pathlib
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
report(score=0)
while not os.path.exists(folder + "/../go"):
    time.sleep(0.1)
began = time.monotonic()
report(score=1)
report(score=1)
signal.sigwait([signal.SIGTERM])
pathlib.Path(folder, "delay").write_text(str(time.monotonic() - began))
"""


@pytest.fixture
def system(proxy):
    system = Tenant(proxy, SYSTEM)
    yield system
    scale(system, 1)


def operators(system):
    return system.get("pods", "?labelSelector=app.kubernetes.io/name%3Drlsweep")["items"]


def scale(system, replicas):
    helm_upgrade(f"--set=replicas={replicas}")
    system.wait(lambda: [pod["status"]["phase"] for pod in operators(system)] == ["Running"] * replicas)


def leader(system):
    lease = json.loads(system.read(f"apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases/rlsweep"))
    return lease["spec"].get("holderIdentity")


def assert_undisturbed(tenant, count, steps):
    """As if nothing had happened to a sweep of x from 1 to `count`."""
    status, trials = tenant.result(), tenant.trials()
    assert [t["status"]["value"] for t in trials] == [x * (steps + 1) / 2 for x in range(1, count + 1)]
    assert [(tenant.folder(trial) / "starts").read_text() for trial in trials] == ["1\n"] * count
    assert (status["best"]["parameters"], len(tenant.children("pods"))) == ({"x": count}, count)


def test_with_the_operator_down_trials_finish_and_a_deleted_sweep_leaves_nothing(tenant, system):
    spec = {"trainer": python(STEPPER), "config": {"steps": 4, "hold": 3}, "objective": AVERAGE}
    tenant.submit(**spec, parameters=grid(x=[1, 2, 3]), parallelism=2)
    tenant.submit("doomed", **spec)
    # More than the kubelet keeps, and for long enough that it rotates the log.
    chatter = "print(('x' * 999 + '\\n') * 11_000); time.sleep(12); report(score=0)"
    tenant.submit("chatty", **spec | {"trainer": python(STEPPER + chatter)})
    tenant.wait(lambda: tenant.statuses("step", "chatty") == [2])
    tenant.wait(lambda: tenant.statuses("step") + tenant.statuses("step", "doomed") == [2, 2, 2])
    scale(system, 0)
    tenant.release()
    tenant.release("chatty")
    tenant.kubectl("delete", "sweep", "doomed")
    tenant.wait(lambda: not any(tenant.children(plural, "doomed") for plural in ("trials", "jobs", "pods")))
    tenant.wait(lambda: {pod["status"]["phase"] for pod in tenant.get("pods")["items"]} == {"Succeeded"})
    scale(system, 1)
    assert_undisturbed(tenant, 3, 4)
    assert tenant.until_condition("Degraded", "chatty")["reason"] == "ReportsLost"


def test_kills_a_rival_an_upgrade_and_an_api_restart_change_nothing(tenant, system):
    config = {"steps": 24, "pause": 0.25}
    tenant.submit(
        trainer=python(STEPPER),
        config=config,
        objective=AVERAGE,
        parameters=grid(x=range(1, 30)),
        maxTrials=10,
        parallelism=2,
    )
    chance = random.Random(0)

    def after_trials(count):
        tenant.wait(lambda: len(tenant.trials()) >= count)
        time.sleep(chance.uniform(0, 2))

    after_trials(1)
    scale(system, 2)
    first = leader(system)
    container = system.get("pods", f"/{first}")["status"]["containerStatuses"][0]["containerID"]
    kill = ("ctr", "-n", "k8s.io", "task", "kill", "--signal=KILL", container.partition("://")[2])
    run(ROOT / "tests/cluster.sh", "on-node", *kill)
    after_trials(3)
    system.kubectl("delete", "pod", first, "--wait=false")
    system.wait(lambda: leader(system) not in (None, first))
    after_trials(5)
    helm_upgrade("--set=replicas=2", "--set=logLevel=DEBUG")
    after_trials(7)
    run(ROOT / "tests/cluster.sh", "restart-api")
    assert_undisturbed(tenant, 10, 24)

    ends = [pod["status"]["containerStatuses"][0]["state"]["terminated"] for pod in tenant.children("pods")]
    assert max(sum(o["startedAt"] <= e["startedAt"] < o["finishedAt"] for o in ends) for e in ends) == 2


@pytest.mark.quiet
def test_a_flood_of_output_does_not_delay_another_sweep(tenant, system):
    flood = "while True:\n    report(score=1)\n    print('x' * 200)"
    tenant.submit("flood", trainer=python(flood), objective=SCORE, resources={"limits": {"cpu": "300m"}})
    tenant.wait(lambda: (tenant.statuses("step", "flood") or [0])[0])
    tenant.submit(trainer=python(TIMES_ITS_STOP), stop={"score": 1})
    tenant.wait(lambda: tenant.statuses("step") == [1], 30)
    tenant.release()
    tenant.result()
    assert float((tenant.folder(tenant.trials()[0]) / "delay").read_text()) < 5
    assert tenant.sweep("flood")["status"]["phase"] == "Running"

    endpoint = f"api/v1/namespaces/{SYSTEM}/pods/{leader(system)}:8080/proxy"
    assert system.read(f"{endpoint}/healthz") == "ok\n"
    system.wait(lambda: "rlsweep_followed_logs 1.0" in system.read(f"{endpoint}/metrics"))
    lines = [json.loads(line) for line in system.kubectl("logs", leader(system)).stdout.splitlines()]
    assert any(line.get("sweep") == "test" and line.get("namespace") == tenant.name for line in lines)


def test_namespaced_mode_with_default_storage(tenant, proxy):
    outsider = Tenant(proxy, "default")
    helm_upgrade(f"--set=watchNamespaces={{{tenant.name}}}", "--set=storage.claimName=sweeps")
    try:
        outsider.submit("unwatched")
        tenant.submit(trainer=python(STEPPER), config={"steps": 1}, objective=SCORE, storage=None)
        assert tenant.file(tenant.result()["best"]["checkpoint"]).exists()
        assert (condition(tenant.sweep(), "Degraded"), outsider.trials("unwatched")) == (None, [])
        asked = ("auth", "can-i", "list", "pods", f"--as=system:serviceaccount:{SYSTEM}:rlsweep")
        assert outsider.kubectl(*asked, check=False).stdout.strip() == "no"
    finally:
        outsider.kubectl("delete", "sweep", "unwatched")
        helm_upgrade()
