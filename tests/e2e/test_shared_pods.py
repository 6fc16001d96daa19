"""trialsPerPod, in real pods."""

import json

import pytest

from e2e.test_faults import evict
from sweeps import SCORE, STEPPER, grid, python
from tenant import run

MISCHIEF = """
kind = params["kind"]
print("I am", kind)
if kind == "crash":
    os.abort()
if kind == "memory":
    [bytearray(b"x" * 2**20) for _ in range(10_000)]
if kind == "flood":
    for _ in range(5):
        sys.stdout.write(("noise" * 10 + "\\n") * 200_000)
        report(score=1)
    sys.exit()
if kind == "hang":
    report(score=0, enough=1)
    time.sleep(600)
"""


def live_pods(tenant):
    return [pod for pod in tenant.children("pods") if pod["status"]["phase"] in ("Pending", "Running")]


def test_no_trial_harms_its_neighbours_and_each_has_its_own_log(tenant, user):
    tenant.submit(
        trainer=python(MISCHIEF + STEPPER),
        config={"steps": 4, "hold": 3},
        parameters=grid(kind=["steady", "crash", "memory", "flood", "hang"]),
        objective=SCORE | {"scope": "Average"},
        stop={"enough": 1},
        parallelism=3,
        trialsPerPod=3,
        resources={"limits": {"memory": "256Mi"}, "requests": {"memory": "64Mi"}},
    )
    tenant.wait(lambda: sum(map(bool, tenant.statuses("completionTime"))) == 4)
    tenant.release()
    assert tenant.result()["best"]["value"] == 2.5
    assert tenant.statuses("reason") == ["Completed", "Error", "OutOfMemory", "Completed", "StopCriterionMet"]
    assert tenant.statuses("attempts") == [1] * 5 and tenant.statuses("step")[::3] == [4, 5]
    assert "SIGABRT" in tenant.statuses("message")[1]
    assert not any(w["reason"] == "ReportsLost" for each in tenant.statuses("warnings") for w in each)
    assert tenant.job_outcomes() == ["Complete"]

    assert run(*user, "logs", "test", "0", "--no-reports").stdout == "I am steady\n"
    assert run(*user, "logs", "test", "1", "-f").stdout == "I am crash\n"
    held, running = (sum(tenant.statuses(key)) for key in ("podSeconds", "runningSeconds"))
    assert 0 < held < running


def test_trials_resume_after_an_eviction_a_suspension_and_an_edit(tenant):
    def resumed(times):
        starts = [tenant.folder(trial) / "starts" for trial in tenant.trials()[:2]]
        return all(len(each.read_text().split()) == 1 + times for each in starts)

    tenant.submit(
        trainer=python(STEPPER),
        config={"steps": 4, "hold": 3, "pause": 0, "linger": 1},
        parameters=grid(x=[1, 2, 3]),
        objective=SCORE | {"scope": "Average"},
        parallelism=2,
        trialsPerPod=2,
    )
    tenant.wait(lambda: tenant.statuses("step") == [2, 2])
    evict(tenant, live_pods(tenant)[0]["metadata"]["name"])
    tenant.wait(lambda: resumed(1))
    tenant.edit(suspend=True)
    tenant.until_condition("Suspended")
    tenant.wait(lambda: not live_pods(tenant), 30)
    tenant.edit(suspend=False)
    tenant.wait(lambda: resumed(2))
    tenant.edit(resources={"limits": {"memory": "200Mi"}})
    [old] = tenant.wait(lambda: [p for p in live_pods(tenant) if '"close":true' in str(p["metadata"])])
    tenant.release()

    assert tenant.result()["best"]["value"] == 7.5
    assert (tenant.starts(), tenant.statuses("failures")) == ([1, 3, 3], [0] * 3)
    in_old = [old["metadata"]["name"] in pods.values() for pods in tenant.statuses("sharedPods")]
    assert in_old == [True, True, False]
    patch = json.dumps({"spec": {"trialsPerPod": None}})
    refusal = tenant.kubectl("patch", "sweep", "test", "--type=merge", "-p", patch, check=False)
    assert "cannot be added or removed" in refusal.stderr


TRAINABLE = """
import os
from ray import tune
def train(config):
    assert not os.path.exists("mine"), "the working directory is shared"
    open("mine", "w").close()
    tune.report({"score": config["x"], "threads": int(os.environ["OMP_NUM_THREADS"])})
"""


def test_the_bundled_trainer_divides_its_pod(tenant):
    tenant.create("ConfigMap", "code", data={"mine.py": TRAINABLE})
    tenant.submit(
        trainer={"trainable": "mine:train", "code": {"configMapName": "code"}},
        parameters=grid(x=range(6)),
        objective=SCORE,
        parallelism=2,
        trialsPerPod=2,
        resources={"limits": {"cpu": 2}, "requests": {"cpu": "10m"}},
    )
    assert tenant.result()["trials"]["succeeded"] == 6
    assert [(each["score"], each["threads"]) for each in tenant.statuses("metrics")] == [
        (x, 1) for x in range(6)
    ]
    assert tenant.job_outcomes() == ["Complete"]


NO_PATH = {"spec": {"containers": [{"name": "trainer", "env": [{"name": "PATH", "value": "/none"}]}]}}
UNFIT = {
    "needs Python": {"trainer": {"command": ["/bin/true"]}, "podTemplate": NO_PATH},
    "too old": {"trainer": {"trainable": "a:b", "image": "localhost/rlsweep-trainer:0.1.0"}},
}


@pytest.mark.parametrize("words", UNFIT)
def test_an_image_that_cannot_be_shared_says_why(tenant, words):
    tenant.submit(trialsPerPod=2, **UNFIT[words])
    tenant.result(phase="Failed")
    assert tenant.statuses("reason") == ["CannotLaunch"] and words in tenant.statuses("message")[0]
