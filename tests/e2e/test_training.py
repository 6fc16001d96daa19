"""Real RLlib and Tune trainings in real pods."""

import json
import os

import pytest
import yaml

from s3_server import s3_server
from sweeps import ROOT


def example(name):
    return list(yaml.safe_load_all((ROOT / "examples" / name).read_text()))


@pytest.mark.alone
def test_a_drained_rllib_trial_goes_on_from_its_bucket(tenant):
    with s3_server(os.environ["RLSWEEP_TEST_HOST"]) as server:
        tenant.create("Secret", "s3", stringData=server.environment)
        container = {"name": "trainer", "envFrom": [{"secretRef": {"name": "s3"}}]}
        tenant.submit(
            trainer={"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}},
            config={"train_batch_size": 500, "num_sgd_iter": 4, "model": {"fcnet_hiddens": [16]}},
            objective={"metric": "timesteps_total", "mode": "Max", "scope": "Average"},
            stop={"training_iteration": 24},
            storage={"uri": f"s3://{server.bucket}/team"},
            podTemplate={"spec": {"containers": [container]}},
        )
        tenant.wait(lambda: any(tenant.statuses("checkpoint")))
        node = tenant.children("pods")[0]["spec"]["nodeName"]
        try:
            tenant.kubectl("drain", node, "--delete-emptydir-data", "--pod-selector=rlsweep.dev/trial")
            tenant.wait(lambda: any(p["spec"].get("nodeName", node) != node for p in tenant.children("pods")))
        finally:
            tenant.kubectl("uncordon", node)
        best, status = tenant.result()["best"], tenant.trials()[0]["status"]
        assert (best["value"], best["checkpointStep"], status["attempts"], status["failures"]) == (
            6250,
            24,
            2,
            0,
        )

        key = best["checkpoint"].removeprefix(f"s3://{server.bucket}/")
        assert "rllib_checkpoint.json" in server.files(key)
        results = [
            json.loads(line) for line in server.read(f"{key.rpartition('/')[0]}/result.json").splitlines()
        ]
        assert [result["training_iteration"] for result in results] == list(range(1, 25))
        assert sorted(elapsed := [result["time_total_s"] for result in results]) == elapsed


@pytest.mark.alone
def test_the_examples_of_tune_of_an_own_env_and_of_attention(tenant):
    for name in ("tune-function", "tune-class", "signalling"):
        tenant.kubectl(
            "create", "configmap", name, "--from-file", ROOT / f"examples/{name.replace('-', '_')}.py"
        )
    sweeps = [
        *example("tune-function.yaml"),
        *example("tune-class.yaml"),
        *example("multi-agent.yaml"),
        *example("attention.yaml"),
    ]
    for sweep in sweeps:
        tenant.submit(sweep["metadata"]["name"], **sweep["spec"])
    names = [sweep["metadata"]["name"] for sweep in sweeps]
    results = {name: tenant.result(name, seconds=400) for name in names}
    folders = {name: tenant.file(status["best"]["checkpoint"]).parent for name, status in results.items()}
    assert [metrics["timesteps_total"] for metrics in tenant.statuses("metrics", "tune-function")] == [99, 99]
    assert (folders["bandit-export"] / "export/model.json").exists()
    assert len(list(folders["multi-agent"].glob("export/*/policy.pt"))) == 2
    assert tenant.sweep("attention")["status"]["best"]["value"] >= 80


SLOW_SAVER = """
import os, time
from pathlib import Path
from ray.tune import Trainable

class Counter(Trainable):
    count = 0

    def step(self):
        self.count += 1
        return {"count": self.count}

    def save_checkpoint(self, folder):
        Path(folder, "count").write_text("half")
        writing = Path(self.logdir, "writing")
        if self.count == 3 and not writing.exists():
            writing.touch()
            time.sleep(600)
        Path(folder, "count").write_text(str(self.count))

    def load_checkpoint(self, folder):
        self.count = int(Path(folder, "count").read_text())
"""


def test_a_trial_killed_during_a_checkpoint_write_goes_on_from_the_last_whole_one(tenant):
    tenant.create("ConfigMap", "code", data={"slow.py": SLOW_SAVER})
    trainer = {"trainable": "slow:Counter", "code": {"configMapName": "code"}}
    tenant.submit(
        trainer=trainer, objective={"metric": "count", "mode": "Max", "scope": "Average"}, stop={"step": 5}
    )
    tenant.wait(lambda: list(tenant.volume.glob("*/*/writing")))
    tenant.kubectl("delete", "pods", "--all", "--grace-period=1")
    best = tenant.result()["best"]
    assert (best["value"], (tenant.file(best["checkpoint"]) / "count").read_text()) == (3, "5")
    assert (tenant.statuses("attempts"), tenant.statuses("failures")) == ([2], [0])
    assert tenant.job_outcomes() == ["Complete"]
