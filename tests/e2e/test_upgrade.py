"""This operator with each earlier release: driving its trainer image, and taking over from its chart."""

import json
import os
from pathlib import Path

import pytest
import yaml

from sweeps import RELEASES, ROOT, SCORE, STEPPER, grid, python
from tenant import SYSTEM, Tenant, helm_upgrade

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)

# Waits in its third step until the test lets it go on.
WAITING_COUNTER = """
import time
from pathlib import Path
from ray.tune import Trainable

class Counter(Trainable):
    count = 0
    def step(self):
        self.count += 1
        while self.count == 3 and not Path(self.logdir, "../go").exists():
            time.sleep(0.1)
        return {"score": self.count}
    def save_checkpoint(self, folder):
        Path(folder, "count").write_text(str(self.count))
    def load_checkpoint(self, folder):
        self.count = int(Path(folder, "count").read_text())
"""


def source_of(release):
    return Path(os.environ["RLSWEEP_TEST_RELEASES"], release.name)


def image(part, source):
    chart = yaml.safe_load((source / "charts/rlsweep/Chart.yaml").read_text())
    return f"localhost/rlsweep-{part}:{chart['appVersion']}"


def images(pods):
    ordered = sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])
    return [pod["spec"]["containers"][0]["image"] for pod in ordered]


def test_the_released_trainer_image_prunes_confirms_and_ranks_as_it_did(tenant, release):
    released = image("trainer", source_of(release))
    spec = yaml.safe_load((release / "sweep.yaml").read_text())["spec"]
    tenant.kubectl("create", "configmap", "counter", "--from-file", release / "counter.py")
    tenant.submit(**spec | {"trainer": spec["trainer"] | {"image": released}})

    def answers(status):
        results = [status["best"], *status["rankings"]]
        return status["trials"], [(each["parameters"], each["value"], each["step"]) for each in results]

    stored = json.loads((release / "cluster-sweep.json").read_text())["status"]
    assert answers(tenant.result(seconds=400)) == answers(stored)
    assert set(images(tenant.children("pods"))) == {released}


def test_the_released_trainer_image_trains_rllib_and_resumes_after_a_pbt_round(tenant, release):
    spec = yaml.safe_load((release / "attention/sweep.yaml").read_text())["spec"]
    released = image("trainer", source_of(release))
    tenant.submit(
        trainer=spec["trainer"] | {"image": released, "export": ["TorchScript"]},
        config=spec["config"] | {"num_epochs": 1},
        parameters=grid(lr=[0.01]),
        search={"algorithm": "PBT", "pbt": {"interval": 1}},
        maxTrials=2,
        objective={"metric": "num_env_steps_sampled_lifetime", "mode": "Max", "scope": "Best"},
        stop={"training_iteration": 2},
    )
    best = tenant.result(seconds=400)["best"]
    assert (best["value"], best["checkpointStep"], tenant.statuses("attempts")) == (2000, 2, [2])
    assert (tenant.file(best["checkpoint"]).parent / "export/policy.pt").exists()
    assert set(images(tenant.children("pods"))) == {released}


@pytest.mark.alone
def test_an_upgrade_from_the_released_chart_in_the_middle_of_a_sweep(tenant, proxy, release):
    system, old = Tenant(proxy, SYSTEM), source_of(release)

    def wait_for_operator(source):
        selector = "?labelSelector=app.kubernetes.io/name%3Drlsweep"
        system.wait(lambda: images(system.get("pods", selector)["items"]) == [image("operator", source)])

    average = SCORE | {"scope": "Average"}
    helm_upgrade(source=old)
    try:
        wait_for_operator(old)
        # Two trials finish before the upgrade, two run through it, and two start after it.
        tenant.submit(
            trainer=python('params["hold"] = 3 * (params["x"] > 2)' + STEPPER),
            config={"steps": 4},
            parameters=grid(x=range(1, 7)),
            objective=average,
            parallelism=2,
        )
        tenant.create("ConfigMap", "code", data={"waiting.py": WAITING_COUNTER})
        trainer = {"trainable": "waiting:Counter", "code": {"configMapName": "code"}}
        tenant.submit("bundled", trainer=trainer, objective=average, stop={"step": 5})
        tenant.wait(lambda: tenant.statuses("step") + tenant.statuses("step", "bundled") == [4, 4, 2, 2, 2])
    finally:
        helm_upgrade()
    wait_for_operator(ROOT)

    # The new trainer image resumes from the checkpoint and the journal that the released one wrote.
    [first] = tenant.children("pods", "bundled")
    tenant.kubectl("delete", "pod", first["metadata"]["name"], "--grace-period=1")
    tenant.release("bundled")
    tenant.release()

    status, trials = tenant.result(), tenant.trials()
    assert [trial["status"]["value"] for trial in trials] == [2.5 * x for x in range(1, 7)]
    assert [(tenant.folder(trial) / "starts").read_text() for trial in trials] == ["1\n"] * 6
    assert (status["best"]["parameters"], len(tenant.children("pods"))) == ({"x": 6}, 6)

    best, [resumed] = tenant.result("bundled")["best"], tenant.trials("bundled")
    assert (best["value"], resumed["status"]["attempts"], resumed["status"]["failures"]) == (3, 2, 0)
    rows = (tenant.folder(resumed) / "result.json").read_text().splitlines()
    assert [json.loads(row)["iterations_since_restore"] for row in rows] == [1, 2, 1, 2, 3]
    assert images([first, *tenant.children("pods", "bundled")]) == [
        image("trainer", each) for each in (old, ROOT)
    ]
