"""One RLlib trial on a Ray cluster of two pods."""

import os

from s3_server import s3_server
from sweeps import reports_in
from tenant import WORKERS

STEPS = 25
# Each episode returns the rank of the pod that sampled it.
ENV = """
import os, time
import gymnasium
from ray import tune

class Rank(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, **options):
        return 0, {}

    def step(self, action):
        time.sleep(0.005)
        return 0, float(os.environ["NODE_RANK"]), True, False, {}

tune.register_env("rank", lambda config: Rank())
"""
APART = {
    "labelSelector": {"matchLabels": {"rlsweep.dev/sweep": "test"}},
    "topologyKey": "kubernetes.io/hostname",
}


def test_ppo_samples_in_another_pod_and_resumes_after_its_loss(tenant):
    tenant.create("ConfigMap", "code", data={"own.py": ENV})
    with s3_server(os.environ["RLSWEEP_TEST_HOST"]) as server:
        tenant.create("Secret", "s3", stringData=server.environment)
        container = {
            "name": "trainer",
            "envFrom": [{"secretRef": {"name": "s3"}}],
            "securityContext": {"readOnlyRootFilesystem": True},
        }
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
        tenant.submit(
            trainer={"rllib": {"algorithm": "PPO", "env": "own:rank"}, "code": {"configMapName": "code"}},
            config={"train_batch_size_per_learner": 128, "num_epochs": 1},
            objective={"metric": "env_runners/episode_return_mean", "mode": "Max"},
            stop={"training_iteration": STEPS},
            checkpoints={"every": 1},
            podsPerTrial=2,
            storage={"uri": f"s3://{server.bucket}/team"},
            podTemplate={"spec": {"containers": [container], "affinity": affinity}},
        )
        tenant.wait(lambda: any(tenant.statuses("checkpoint")), 400)
        head, other = sorted(tenant.children("pods"), key=lambda pod: pod["spec"]["hostname"])
        assert {head["spec"]["nodeName"], other["spec"]["nodeName"]} == set(WORKERS)
        tenant.kubectl("delete", "pod", other["metadata"]["name"], "--wait=false")
        best, status = tenant.result(seconds=400)["best"], tenant.trials()[0]["status"]

    assert (best["checkpointStep"], status["attempts"], status["failures"]) == (STEPS, 2, 0)
    assert status["metrics"]["training_iteration"] == STEPS
    pods = tenant.children("pods")
    last = [
        pod["metadata"]["name"] for pod in pods if pod["metadata"]["labels"]["rlsweep.dev/attempt"] == "2"
    ]
    logs = [tenant.kubectl("logs", name).stdout for name in sorted(last)]
    assert "Restored on" in logs[0]
    reports = [report for report in reports_in(logs[0]) if report["metrics"]]
    assert [report["step"] for report in reports] == list(range(1, STEPS + 1))
    # Both pods sampled the same number of episodes in every step.
    assert {report["metrics"]["env_runners/episode_return_mean"] for report in reports} == {0.5}
