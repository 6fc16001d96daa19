"""PPO on several pods of both workers: its start, its learning, a lost worker, and how its sampling scales.

Usage: multi_pod.py [learning] [sampling]. Run it under `tests/cluster.sh run`.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from cluster_cli import kubectl

RETURN, GOAL = "env_runners/episode_return_mean", 150
SLEEP_SECONDS, BATCH, ITERATIONS = 0.02, 600, 4
SLEEPY = f"""
import time
import gymnasium

class Sleepy(gymnasium.Wrapper):
    def step(self, action):
        time.sleep({SLEEP_SECONDS})
        return self.env.step(action)

def make():
    return Sleepy(gymnasium.make("CartPole-v1"))
"""

Row = tuple[str, str, str]


def listed(kind: str, name: str) -> list[Any]:
    return json.loads(kubectl("get", kind, "-l", f"rlsweep.dev/sweep={name}", "-o", "json"))["items"]


@contextlib.contextmanager
def sweep(pods: int, env: str, **spec: Any) -> Iterator[str]:
    name = f"bench-{time.time_ns() // 10**6}"
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"rlsweep.dev/sweep": name}},
    }
    spec |= {
        "trainer": {"rllib": {"algorithm": "PPO", "env": env}, "code": {"configMapName": name}},
        "objective": {"metric": RETURN, "mode": "Max"},
        "podsPerTrial": pods,
        "resources": {"limits": {"cpu": 1, "memory": "2Gi"}, "requests": {"cpu": "100m"}},
        "storage": {"claimName": "sweeps"},
        "podTemplate": {"spec": {"topologySpreadConstraints": [spread]}},
    }
    kubectl("create", "configmap", name, f"--from-literal=sleepy.py={SLEEPY}")
    try:
        manifest = {"apiVersion": "rlsweep.dev/v1alpha1", "kind": "Sweep", "metadata": {"name": name}}
        kubectl("create", "-f", "-", given=manifest | {"spec": spec})
        yield name
    finally:
        kubectl("delete", "--ignore-not-found", f"sweep/{name}", f"configmap/{name}")


def status_at(name: str, step: float) -> dict[str, Any]:
    """The trial's status, once it has a checkpoint of that step or has ended."""
    deadline = time.monotonic() + 900
    while time.monotonic() < deadline:
        status = next((trial.get("status", {}) for trial in listed("trials", name)), {})
        if status.get("phase") == "Failed":
            sys.exit(f"the trial failed: {status}")
        if status.get("phase") == "Succeeded" or (status.get("checkpoint") and status["step"] >= step):
            return status
        time.sleep(2)
    sys.exit(f"{name} did not reach step {step}")


def last_attempt(name: str) -> list[Any]:
    """Its pods, by rank."""
    pods = sorted(listed("pods", name), key=lambda pod: pod["spec"]["hostname"])
    number = max(int(pod["metadata"]["labels"]["rlsweep.dev/attempt"]) for pod in pods)
    return [pod for pod in pods if pod["metadata"]["labels"]["rlsweep.dev/attempt"] == str(number)]


def reports(head: Any, after: str = "") -> list[tuple[float, dict[str, Any]]]:
    """Those that follow the text `after` in the pod's log, with their times."""
    log = kubectl("logs", "--timestamps", head["metadata"]["name"])
    lines = log[log.index(after) :].splitlines()
    parts = (line.partition(" RLSWEEP ") for line in lines)
    found = [(seconds(stamp), json.loads(report)) for stamp, _, report in parts if report]
    return [(at, report) for at, report in found if report.get("metrics")]


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def first_report(pods: list[Any]) -> str:
    """Kubernetes rounds a start down to the second, so this is up to a second too long."""
    states = (state for pod in pods for state in pod["status"]["containerStatuses"][0]["state"].values())
    return f"{reports(pods[0])[0][0] - max(seconds(state['startedAt']) for state in states):.1f} s"


def learning() -> Iterator[Row]:
    config = {"train_batch_size_per_learner": 2000, "num_epochs": 10, "lr": 0.001}
    stop = {"training_iteration": 30, RETURN: GOAL}
    with sweep(2, "CartPole-v1", config=config, stop=stop, checkpoints={"every": 1}) as name:
        status_at(name, 2)
        pods = last_attempt(name)
        yield "workers that 2 pods ran on", str(len({pod["spec"]["nodeName"] for pod in pods})), "2"
        yield "2 pods: from the last one's start to the first report", first_report(pods), "30 s"
        first, killed = reports(pods[0])[0][1]["metrics"][RETURN], time.time()
        for action in ("kill", "start"):
            subprocess.run(
                ["docker", action, pods[1]["spec"]["nodeName"]], check=True, stdout=subprocess.DEVNULL
            )
        status = status_at(name, float("inf"))
        resumed, _ = reports(last_attempt(name)[0], after="Restored on")[0]
        yield "from rebooting pod 1's node to the next new report", f"{resumed - killed:.1f} s", ""
        yield "attempts, and retries used", f"{status['attempts']}, {status['failures']}", "2, 0"
        returns = f"{first:.0f} to {status['value']:.0f} in {status['step']} steps"
        yield "mean return on CartPole", returns, str(GOAL)


def sampling() -> Iterator[Row]:
    rates, config = {}, {"train_batch_size_per_learner": BATCH, "num_epochs": 1}
    for count in (1, 3):
        with sweep(count, "sleepy:make", config=config, stop={"training_iteration": ITERATIONS}) as name:
            status_at(name, float("inf"))
            pods = last_attempt(name)
            # Whole iterations, with their updates.
            times = [report["metrics"]["time_this_iter_s"] for _, report in reports(pods[0])]
            rates[count] = BATCH / statistics.median(times)
            yield f"podsPerTrial: {count}, env steps a second", f"{rates[count]:.1f}", ""
            if count > 1:
                yield (
                    f"{count} pods: from the last one's start to the first report",
                    first_report(pods),
                    "30 s",
                )
    yield "3 pods against 1", f"{rates[3] / rates[1]:.2f}", "2.4"


CASES = {"learning": learning, "sampling": sampling}


def main() -> None:
    if "RLSWEEP_TEST_PROVIDER" not in os.environ:
        sys.exit("run this under tests/cluster.sh run")
    print("| what | measured | target |\n|---|---|---|")
    for name in sys.argv[1:] or CASES:
        for row in CASES[name]():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
