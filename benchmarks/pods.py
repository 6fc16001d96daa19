"""What a trial's pod costs in time, beside a plain Job and a Tuner. Run it under `tests/cluster.sh run`.

Usage: pods.py [idle] [start]
"""

import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from cluster_cli import kubectl

ROUNDS, TRIALS = 3, 6
PLAIN = "localhost/plain-python:3"
# Every pod asks for the one GPU of the same worker, so that each start has one exit to wait for.
WHOLE_NODE = {"limits": {"nvidia.com/gpu": 1}}
ONE_WORKER = {"nodeSelector": {"kubernetes.io/hostname": "rlsweep-test-worker"}}
BRIEF = ["sh", "-c", "echo start; sleep 1.5; echo exit"]
TINY = {"train_batch_size_per_learner": 128, "num_epochs": 1, "num_env_runners": 0}
PEER = Path(__file__).with_name("tune_peer.py").read_text()

# When the container started, and each line of its log with its time.
Run = tuple[float, list[tuple[float, str]]]


def run(kind: str, api: str, spec: dict[str, Any], label: str) -> list[Run]:
    name = f"bench-{time.time_ns() // 10**6}"
    kubectl(
        "create", "-f", "-", given={"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}
    )
    kubectl("wait", "--for=condition=Complete", f"{kind}/{name}", "--timeout=300s")
    runs = []
    for pod in json.loads(kubectl("get", "pods", "-l", f"{label}={name}", "-o", "json"))["items"]:
        lines = (
            line.partition(" ")
            for line in kubectl("logs", "--timestamps", pod["metadata"]["name"]).splitlines()
        )
        started = pod["status"]["containerStatuses"][0]["state"]["terminated"]["startedAt"]
        runs.append((seconds(started), [(seconds(stamp), text) for stamp, _, text in lines if stamp]))
    kubectl("delete", f"{kind}/{name}")
    return sorted(runs)


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def sweep(**spec: Any) -> list[Run]:
    pod = spec.get("podTemplate", {}).get("spec", {}) | ONE_WORKER
    spec |= {"storage": {"claimName": "sweeps"}, "podTemplate": {"spec": pod}}
    return run("Sweep", "rlsweep.dev/v1alpha1", spec, "rlsweep.dev/sweep")


def job(completions: int, volumes: list[Any], **container: Any) -> list[Run]:
    pod = {"restartPolicy": "Never", "containers": [{"name": "trainer", **container}], "volumes": volumes}
    return run(
        "Job", "batch/v1", {"completions": completions, "template": {"spec": pod | ONE_WORKER}}, "job-name"
    )


def idle(runs: list[Run]) -> float:
    """The mean, as the kubelet's one-second beat makes single gaps jump between two values."""
    return statistics.mean(
        after[0][0] - before[-1][0] for (_, before), (_, after) in itertools.pairwise(runs)
    )


def first(marker: str, runs: list[Run]) -> float:
    started, lines = runs[0]
    return next(at for at, text in lines if marker in text) - started


def trainer_image() -> str:
    image = json.loads(
        kubectl("get", "deployments", "-A", "-l", "app.kubernetes.io/name=rlsweep", "-o", "json")
    )
    settings = json.loads(image["items"][0]["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"])
    return str(settings["trainerImage"])


def tuner() -> list[Run]:
    work = {
        "trainable": "PPO",
        "config": TINY | {"env": "CartPole-v1"},
        "grid": {},
        "cpus": 1,
        "folder": "/tmp/tune",
    }
    return job(
        1,
        [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
        image=trainer_image(),
        command=["python", "-c", PEER, json.dumps(work | {"stop": {"training_iteration": 1}})],
        volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}],
    )


SHARED = {"parameters": [{"name": "x", "values": list(range(TRIALS))}], "resources": WHOLE_NODE}
COMMAND = {"trainer": {"command": BRIEF, "image": PLAIN}}
# The bundled trainer's pod around the same brief program, whose first line marks the container's start.
BUNDLED = {
    "trainer": {"trainable": "not:imported"},
    "podTemplate": {"spec": {"containers": [{"name": "trainer", "command": BRIEF}]}},
}
RLLIB = {"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}}
CASES: dict[str, dict[str, Callable[[], float]]] = {
    "idle": {
        "bundled trainer": lambda: idle(sweep(**BUNDLED, **SHARED)),
        "bundled trainer, a pod queued": lambda: idle(sweep(**BUNDLED, **SHARED, parallelism=2)),
        "command": lambda: idle(sweep(**COMMAND, **SHARED)),
        "a plain Job": lambda: idle(job(TRIALS, [], image=PLAIN, command=BRIEF, resources=WHOLE_NODE)),
    },
    "start": {
        "rlsweep": lambda: first("RLSWEEP {", sweep(trainer=RLLIB, config=TINY, stop={"step": 1})),
        "a Tuner": lambda: first("RESULT", tuner()),
    },
}


def main() -> None:
    if "RLSWEEP_TEST_PROVIDER" not in os.environ:
        sys.exit("run this under tests/cluster.sh run")
    print("| case | tool | seconds |\n|---|---|---|")
    for name in sys.argv[1:] or CASES:
        rounds = [{tool: measure() for tool, measure in CASES[name].items()} for _ in range(ROUNDS)]
        print(name, rounds, file=sys.stderr)
        for tool in CASES[name]:
            print(f"| {name} | {tool} | {statistics.median(each[tool] for each in rounds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
