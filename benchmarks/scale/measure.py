"""The operator at scale, beside itself at a tenth of the size: a real API server and etcd, a simulated node.

Usage: measure.py [--rounds N] [CASE...]
"""

import argparse
import asyncio
import copy
import json
import os
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from control_plane import ControlPlane, control_plane
from kubernetes.aio import client, config
from node import Node

from rlsweep.api.base import API_VERSION
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.resources import SWEEPS, TRIALS

PORT = 18080
WINDOW_SECONDS = 60


@dataclass(frozen=True)
class Case:
    sweeps: int
    parallelism: int
    trial_seconds: float
    reports: int
    # Ended Trials that are stored before the measurement, as copies of one that really ran.
    history: int = 0


CASES = {
    "1k-trials": Case(1, 50, 5, 20, history=1_000),
    "10k-trials": Case(1, 50, 5, 20, history=10_000),
    "10-sweeps": Case(10, 5, 50, 10),
    "100-sweeps": Case(100, 5, 50, 10),
}


class Operator:
    def __init__(self, plane: ControlPlane) -> None:
        settings = {
            "namespace": "kube-system",
            "operatorImage": "x",
            "trainerImage": "x",
            "logLevel": "WARNING",
        }
        settings = json.dumps(settings | {"address": "127.0.0.1", "port": PORT})
        env = os.environ | {"RLSWEEP_OPERATOR": settings, "KUBECONFIG": plane.kubeconfig, "POD_NAME": "bench"}
        env.pop("KUBERNETES_SERVICE_HOST", None)
        self._process = subprocess.Popen([sys.executable, "-m", "rlsweep.cluster"], env=env)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        return (
            int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[0])
            / 1024
        )

    def writes(self) -> float:
        with urllib.request.urlopen(f"http://127.0.0.1:{PORT}/metrics") as reply:
            found = re.findall(
                r'^rlsweep_api_writes_total{resource="(\w+)"} (\S+)', reply.read().decode(), re.M
            )
        return sum(float(count) for resource, count in found if resource != "leases")


async def until(holds: Callable[[], object]) -> None:
    async with asyncio.timeout(300):
        while not holds():
            await asyncio.sleep(0.05)


async def create_sweeps(kube: Kube, case: Case) -> None:
    spec = {
        "trainer": {"command": ["simulated"]},
        "parameters": [{"name": name, "float": {"min": 0, "max": 1}} for name in ("lr", "gamma", "clip")],
        "objective": {"metric": "score", "mode": "Max"},
        "rankings": [{"name": "peak", "metric": "score", "mode": "Max", "scope": "Best"}],
        "maxTrials": 100_000,
        "parallelism": case.parallelism,
        "storage": {"claimName": "sweeps"},
    }
    for number in range(case.sweeps):
        metadata = {"name": f"sweep-{number}", "namespace": "default"}
        await kube.create(
            SWEEPS, {"apiVersion": API_VERSION, "kind": "Sweep", "metadata": metadata, "spec": spec}
        )


async def fill_history(kube: Kube, count: int) -> None:
    trials = await kube.items(TRIALS, "default")
    model = max(
        (t for t in trials if t.get("status", {}).get("phase") == "Succeeded"),
        key=lambda t: t["status"]["step"],
    )
    prefix, indexes = model["metadata"]["name"].rpartition("-")[0], iter(range(len(trials), count))

    async def copy_it() -> None:
        for index in indexes:
            trial = copy.deepcopy(model)
            kept = {key: trial["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
            trial["metadata"] = kept | {"name": f"{prefix}-{index}"}
            trial["spec"] |= {
                "index": index,
                "parameters": trial["spec"]["parameters"] | {"lr": index / count},
            }
            await kube.replace(
                TRIALS, await kube.create(TRIALS, trial) | {"status": model["status"]}, "status"
            )

    await asyncio.gather(*(copy_it() for _ in range(8)))


async def one_round(plane: ControlPlane, node: Node) -> dict[str, float]:
    """Start the operator on a sweep that a killed one left, then watch it at work."""
    await until(lambda: any(node.free.values()))
    started, operator = time.monotonic(), Operator(plane)
    try:
        await until(lambda: node.refilled(started))
        restart = time.monotonic() - started
        await until(lambda: node.refilled(time.monotonic() - 1))
        caught_up = time.monotonic() - started
        await asyncio.sleep(10)
        began, cpu, writes = time.monotonic(), operator.cpu_seconds(), operator.writes()
        await asyncio.sleep(WINDOW_SECONDS)
        ended, cpu, writes = time.monotonic(), operator.cpu_seconds() - cpu, operator.writes() - writes
        await until(lambda: node.refilled(ended))
        waits = [wait for freed, wait in node.refills if began <= freed < ended]
        return {
            "endings a second": len(waits) / (ended - began),
            "peak memory, MiB": operator.peak_mib(),
            "CPU per trial, ms": 1000 * cpu / len(waits),
            "refill p50, ms": 1000 * statistics.median(waits),
            "refill p99, ms": 1000 * statistics.quantiles(waits, n=100, method="inclusive")[98],
            "restart to the slots that were free then refilled, s": restart,
            "restart to no slot empty for over 1 s, s": caught_up,
            "API writes per trial": writes / len(waits),
        }
    finally:
        operator.kill()


async def measure(plane: ControlPlane, case: Case, rounds: int) -> dict[str, float]:
    configuration = client.Configuration()
    await config.load_kube_config(plane.kubeconfig, client_configuration=configuration)
    kube = Kube.connect(configuration)
    node = Node(kube, plane, case.trial_seconds, case.reports)
    async with asyncio.TaskGroup() as tasks:
        simulation = tasks.create_task(node.run())
        figures = await drive(plane, kube, node, case, rounds)
        simulation.cancel()
    await kube.close()
    return figures


async def drive(plane: ControlPlane, kube: Kube, node: Node, case: Case, rounds: int) -> dict[str, float]:
    first = Operator(plane)
    try:
        await create_sweeps(kube, case)
        await until(
            lambda: len(node.refills) > (2 * case.parallelism if case.history else 3 * case.sweeps // 2)
        )
    finally:
        first.kill()
    if case.history:
        await fill_history(kube, case.history)
    results = [await one_round(plane, node) for _ in range(rounds)]
    figures = {name: statistics.median(result[name] for result in results) for name in results[0]}
    page = await anext(kube.pages(TRIALS, "default"))
    figures["Trial in etcd, bytes"] = max(len(json.dumps(t, separators=(",", ":"))) for t in page["items"])
    figures["Sweep status, bytes"] = len(json.dumps((await kube.get(SWEEPS, "default", "sweep-0"))["status"]))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    columns = {}
    for name in arguments.cases:
        with control_plane() as plane:
            columns[name] = asyncio.run(measure(plane, CASES[name], arguments.rounds))
        print(name, columns[name], file=sys.stderr)
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(f"{column[row]:,.1f}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()
