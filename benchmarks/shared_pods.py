"""trialsPerPod beside a Job for each attempt and beside Ray Tune. Run it under `tests/cluster.sh run`.

Usage: shared_pods.py [handover] [empty] [memory] [prune]

Every pod runs the trainer's image on one worker, with a limit of two CPUs.
"""

import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from cluster_cli import kubectl
from pods import ONE_WORKER, PEER, PLAIN, RLLIB, TINY, seconds, trainer_image

from rlsweep.runtime.standalone.pod_protocol import split_line

ROUNDS = int(os.environ.get("ROUNDS", 3))
SIZE = {"limits": {"cpu": 2, "memory": "8Gi"}, "requests": {"cpu": "100m", "memory": "256Mi"}}
EMPTY = "from ray import tune\ndef train(config):\n    tune.report({'score': config['x']})\n"
# Each trial is worse than the one before, and so is pruned at its first report.
PRUNED = """
import json, os, signal, sys, time
x = json.load(open(os.environ["RLSWEEP_TRIAL_DIR"] + "/params.json"))["x"]
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("SIGTERM after", time.time() - reported)))
time.sleep(x % 7 * 0.6)
reported = time.time()
print("RLSWEEP", json.dumps({"metrics": {"score": -x}}))
time.sleep(3)
"""
# Everything in the pods' cgroups, so that Ray's own processes count.
PSS = """for p in /proc/[0-9]*; do
  grep -qE "$0" $p/cgroup 2>/dev/null && grep -h '^Pss:' $p/smaps_rollup; done; true"""


def grid(count: int, name: str = "x") -> list[dict[str, Any]]:
    return [{"name": name, "values": list(range(count))}]


@contextlib.contextmanager
def created(kind: str, api: str, spec: dict[str, Any]) -> Iterator[str]:
    name = f"bench-{time.time_ns() // 10**6}"
    body = {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}
    kubectl("create", "-f", "-", given=body)
    try:
        yield f"{kind}/{name}"
    finally:
        kubectl("delete", f"{kind}/{name}", "--cascade=foreground")


def sweep(shared: int | None, **spec: Any) -> contextlib.AbstractContextManager[str]:
    spec |= {"storage": {"claimName": "sweeps"}, "podTemplate": {"spec": ONE_WORKER}, "resources": SIZE}
    return created("Sweep", "rlsweep.dev/v1alpha1", spec | ({"trialsPerPod": shared} if shared else {}))


def tuner(**work: Any) -> contextlib.AbstractContextManager[str]:
    container = {
        "name": "trainer",
        "image": trainer_image(),
        "command": ["python", "-c", PEER, json.dumps({"folder": "/sweeps/tune", "stop": {}} | work)],
        "resources": SIZE,
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}, {"name": "files", "mountPath": "/sweeps"}],
    }
    volumes = [
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
        {"name": "files", "persistentVolumeClaim": {"claimName": "sweeps"}},
    ]
    pod = {"restartPolicy": "Never", "containers": [container], "volumes": volumes} | ONE_WORKER
    return created("Job", "batch/v1", {"backoffLimit": 0, "template": {"spec": pod}})


def pods_of(thing: str) -> list[Any]:
    kind, name = thing.split("/")
    label = "job-name" if kind == "Job" else "rlsweep.dev/sweep"
    pods = json.loads(kubectl("get", "pods", "-l", f"{label}={name}", "-o", "json"))["items"]
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])


def lines_of(thing: str) -> list[tuple[float, str]]:
    """Of all its pods that have started, in the order of time."""
    started = [pod["metadata"]["name"] for pod in pods_of(thing) if pod["status"]["phase"] != "Pending"]
    lines = (
        line.partition(" ") for pod in started for line in kubectl("logs", "--timestamps", pod).split("\n")
    )
    return sorted((seconds(stamp), text) for stamp, _, text in lines if stamp)


def wait(thing: str) -> None:
    kubectl("wait", "--for=condition=Complete", thing, "--timeout=600s")


def handover(shared: int | None) -> float:
    """A container's exit time is cut to whole seconds, so it is rounded up, which favours the default."""
    with sweep(shared, trainer=RLLIB, config=TINY, stop={"step": 1}, parameters=grid(4, "seed")) as thing:
        wait(thing)
        lines = lines_of(thing)
        reports = [at for at, text in lines if "RLSWEEP {" in text and '"metrics"' in text]
        if shared:
            exits: dict[str, float] = {}
            for at, text in lines:
                if (parts := split_line(text.encode())) and parts[1] == "exit":
                    exits.setdefault(parts[0], at)
            ends = list(exits.values())
        else:
            states = (pod["status"]["containerStatuses"][0]["state"] for pod in pods_of(thing))
            ends = [seconds(state["terminated"]["finishedAt"]) + 1 for state in states]
    return statistics.mean(min(at for at in reports if at > end) - end for end in ends[:-1])


def until_the_end(start: Callable[[], contextlib.AbstractContextManager[str]]) -> float:
    context = start()
    began = time.monotonic()
    with context as thing:
        wait(thing)
        return time.monotonic() - began


def empty(shared: int | None) -> float:
    code = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "empty"},
        "data": {"empty.py": EMPTY},
    }
    kubectl("apply", "-f", "-", given=code)
    trainer = {"trainable": "empty:train", "code": {"configMapName": "empty"}}
    return until_the_end(lambda: sweep(shared, trainer=trainer, parameters=grid(40), parallelism=2))


def memory(context: contextlib.AbstractContextManager[str]) -> float:
    """Once each of four trials has reported three times."""
    with context as thing:
        while min(_report_counts(thing), default=0) < 3 or len(_report_counts(thing)) < 4:
            time.sleep(5)
        uids = "|".join(pod["metadata"]["uid"].replace("-", ".") for pod in pods_of(thing))
        command = [
            "docker",
            "exec",
            ONE_WORKER["nodeSelector"]["kubernetes.io/hostname"],
            "sh",
            "-c",
            PSS,
            uids,
        ]
        rows = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return sum(int(row.split()[1]) for row in rows) / 1024


def _report_counts(thing: str) -> list[int]:
    if thing.startswith("Job/"):
        names = sorted(text.split()[1] for _, text in lines_of(thing) if text.startswith("RESULT"))
        return [len(list(own)) for _, own in itertools.groupby(names)]
    trials = kubectl("get", "trials", "-l", f"rlsweep.dev/sweep={thing.partition('/')[2]}", "-o", "json")
    return [trial.get("status", {}).get("step", 0) for trial in json.loads(trials)["items"]]


def prune(shared: int | None) -> list[float]:
    """From the report that prunes a trial, which comes before the verdict, to the trial's SIGTERM."""
    with sweep(
        shared,
        trainer={"command": ["python", "-c", PRUNED], "image": PLAIN},
        parameters=grid(24),
        objective={"metric": "score", "mode": "Max"},
        pruning={"algorithm": "ASHA", "grace": 1, "reductionFactor": 2},
        parallelism=4,
    ) as thing:
        wait(thing)
        return [float(text.split()[-1]) for _, text in lines_of(thing) if "SIGTERM after" in text]


FOUR = {"trainer": RLLIB, "config": TINY, "parameters": grid(4, "seed"), "stop": {"step": 10**6}}
FOUR_ON_TUNE = {"trainable": "PPO", "config": TINY | {"env": "CartPole-v1"}, "grid": {"seed": [0, 1, 2, 3]}}
FORTY_ON_TUNE = {"trainable": "empty", "config": {}, "grid": {"x": list(range(40))}, "cpus": 2}
CASES: dict[str, dict[str, Callable[[], float | list[float]]]] = {
    "handover": {"trialsPerPod": lambda: handover(1), "default": lambda: handover(None)},
    "empty": {
        "trialsPerPod": lambda: empty(2),
        "Tune": lambda: until_the_end(lambda: tuner(**FORTY_ON_TUNE)),
        "default": lambda: empty(None),
    },
    "memory": {
        "trialsPerPod": lambda: memory(sweep(4, **FOUR, parallelism=4)),
        "default": lambda: memory(sweep(None, **FOUR, parallelism=4)),
        "Tune": lambda: memory(tuner(**FOUR_ON_TUNE, cpus=4)),
    },
    "prune": {"trialsPerPod": lambda: prune(4), "default": lambda: prune(None)},
}


def main() -> None:
    if "RLSWEEP_TEST_PROVIDER" not in os.environ:
        sys.exit("run this under tests/cluster.sh run")
    print("| case | mode | median, in seconds or MiB | highest | measurements |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        found: dict[str, list[float]] = {mode: [] for mode in CASES[name]}
        for _, (mode, measure) in itertools.product(range(ROUNDS), CASES[name].items()):
            result = measure()
            found[mode] += result if isinstance(result, list) else [result]
            print(name, mode, result, file=sys.stderr)
        for mode, values in found.items():
            figures = f"{statistics.median(values):.2f} | {max(values):.2f} | {len(values)}"
            print(f"| {name} | {mode} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
