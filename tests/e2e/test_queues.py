"""Sweeps under a stand-in for Kueue."""

import pytest

from kueue_stand_in import QUEUE, kueue_stand_in
from sweeps import SCORE, STEPPER, python
from tenant import WORKERS

# It must be given the same checkpoint as an argument and as a variable, and waits after each two steps.
PROGRAM = """
assert sys.argv[1] == "--from=" + (resume or "")
assert sys.argv[2:] == (["--resume", resume] if resume else [])
params["hold"] = int(open(resume).read()) + 3 if resume else 3
"""

COUNTER = """
import time
from pathlib import Path
from ray.tune import Trainable

class Counter(Trainable):
    count = 0
    def step(self):
        self.count += 1
        time.sleep(0 if Path(self.logdir, "../go").exists() else 1)
        return {"score": self.count}
    def save_checkpoint(self, folder):
        Path(folder, "count").write_text(str(self.count))
    def load_checkpoint(self, folder):
        self.count = int(Path(folder, "count").read_text())
"""


def running_on(tenant):
    return [pod["spec"]["nodeName"] for pod in tenant.children("pods") if pod["status"]["phase"] == "Running"]


@pytest.mark.parametrize("default_queue", [None, "default"], ids=["named queue", "default queue"])
def test_an_evicted_job_keeps_its_place_and_resumes_from_the_latest_checkpoint(
    tenant, tmp_path, default_queue
):
    trainer = python(PROGRAM + STEPPER) | {"resumeArgs": ["--resume", "${trial.checkpoint}"]}
    trainer["command"].append("--from=${trial.checkpoint}")
    with kueue_stand_in(tenant, tmp_path, default_queue) as kueue:
        tenant.submit(
            labels=None if default_queue else {QUEUE: "gpus", "other": "x"},
            trainer=trainer,
            config={"steps": 6, "pause": 0, "linger": 2},
            objective=SCORE | {"scope": "Average"},
        )
        admitted = []
        for node, step in zip(WORKERS, (2, 4), strict=True):
            admitted.append(kueue.admit(node))
            tenant.wait(lambda step=step: tenant.statuses("step") == [step])
            assert running_on(tenant) == [node]
            kueue.evict()
            assert "Kueue has not admitted it" in tenant.until_condition("Stalled", words="Queued")["message"]
        admitted.append(kueue.admit(WORKERS[0]))
        assert tenant.result()["best"]["value"] == 3.5
    assert (tenant.starts(), tenant.statuses("failures"), tenant.job_outcomes()) == (
        [1, 3, 5],
        [0],
        ["Complete"],
    )
    [job] = [job["metadata"] for job in tenant.children("jobs")]
    assert (admitted, job["labels"][QUEUE], "other" in job["labels"]) == (
        [job["uid"]] * 3,
        default_queue or "gpus",
        False,
    )


def test_the_bundled_trainer_resumes_in_the_same_job(tenant, tmp_path):
    tenant.create("ConfigMap", "code", data={"counter.py": COUNTER})
    with kueue_stand_in(tenant, tmp_path) as kueue:
        trainer = {"trainable": "counter:Counter", "code": {"configMapName": "code"}}
        tenant.submit(
            labels={QUEUE: "gpus"}, trainer=trainer, objective=SCORE | {"scope": "Average"}, stop={"step": 59}
        )
        first = kueue.admit(WORKERS[0])
        tenant.wait(lambda: any(tenant.statuses("checkpoint")))
        kueue.evict()
        assert kueue.admit(WORKERS[1]) == first
        tenant.release()
        assert tenant.result()["best"]["value"] == 30
    assert (tenant.statuses("attempts"), tenant.job_outcomes()) == ([2], ["Complete"])
    rows = (tenant.folder(tenant.trials()[0]) / "result.json").read_text()
    assert (rows.count("\n"), rows.count('"iterations_since_restore": 1,')) == (59, 2)
