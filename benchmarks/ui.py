"""How soon the live UI shows a sweep of 2,000 trials in Chromium, and a change in one of them.

The API server and etcd are real. The Trials are made up, and this script writes them in place of an operator.

Usage: [ROUNDS=N] ui.py [cluster] [folder]
"""

import contextlib
import itertools
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright
from scale.control_plane import control_plane

import rlsweep
from rlsweep.api.base import SWEEP_LABEL
from rlsweep.api.trial import Trial
from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.kube.resources import SWEEPS, TRIALS, owned_by
from rlsweep.local.run_folder import RunFolder
from rlsweep.planning.history import History
from rlsweep.planning.plan import settle

ROUNDS = int(os.environ.get("ROUNDS", 3))
COUNT, RUNNING, CHANGES_A_SECOND, TIMED_CHANGES = 2000, 50, 10, 10
NAMES = [f"model_config.hyperparameter_number_{at}" for at in range(10)]
START = datetime.now(UTC) - timedelta(hours=4)

# The options for `rlsweep ui`, a function that stores a Trial, and one that counts the lists of Trials.
Place = tuple[list[str], Callable[[Trial], None], Callable[[], float]]


def made_up(index: int, value: float | None = None) -> Trial:
    rng, start = random.Random(index), START + timedelta(minutes=6 * (index // RUNNING))
    parameters = {name: rng.random() for name in NAMES}
    value = value or 400 * parameters[NAMES[0]] + 100 * rng.random()
    curve = [{"step": at, "value": value * math.tanh(at / 20) + 20 * rng.random()} for at in range(1, 65)]
    status = {
        "value": value,
        "step": 64,
        "curve": curve,
        "scores": {"objective": {"value": value, "step": 64}},
    }
    status |= {"metrics": {f"learners/default_policy/metric_{at}": rng.random() for at in range(40)}}
    status |= {"startTime": start, "attempts": 1}
    if index < COUNT - RUNNING:
        end = start + timedelta(minutes=6)
        status |= {"phase": "Succeeded", "completionTime": end, "runningSeconds": 360, "gpuSeconds": 360}
        status |= {"pastAttempts": [{"number": 1, "startTime": start, "endTime": end}]}
    else:
        attempt = {"number": 1, "template": "", "creationTime": start, "startTime": start}
        status |= {"phase": "Running", "attempt": attempt}
    spec = {"index": index, "parameters": parameters, "seed": index}
    return Trial.model_validate({"metadata": {"name": f"big-{index}"}, "spec": spec, "status": status})


def big_sweep() -> rlsweep.Sweep:
    sweep = rlsweep.define(
        "big",
        trainer={"command": ["train"]},
        parameters=[{"name": name, "float": {"min": 0, "max": 1}} for name in NAMES],
        objective={"metric": "score", "mode": "Max"},
        max_trials=COUNT,
        parallelism=RUNNING,
    )
    settle(sweep, History(sweep.spec.scoring, list(map(made_up, range(COUNT)))), datetime.now(UTC))
    return sweep


@contextlib.contextmanager
def cluster() -> Iterator[Place]:
    with control_plane() as plane:
        kube, sweep = KubeApi(kubeconfig=plane.kubeconfig), big_sweep().to_dict()
        uid = kube.request("POST", kube.path(SWEEPS), sweep | {"metadata": {"name": "big"}})["metadata"][
            "uid"
        ]
        kube.request("PATCH", kube.path(SWEEPS, "big", "status"), {"status": sweep["status"]})

        def store(trial: Trial) -> None:
            kube.request("PATCH", kube.path(TRIALS, trial.name, "status"), {"status": trial.status.to_dict()})

        def create(trial: Trial) -> None:
            owned = {"labels": {SWEEP_LABEL: "big"}, "ownerReferences": owned_by("Sweep", "big", uid)}
            kube.request(
                "POST", kube.path(TRIALS), trial.to_dict() | {"metadata": {"name": trial.name} | owned}
            )
            store(trial)

        def lists() -> float:
            pattern = rb'^apiserver_request_total{.*resource="trials",scope="namespace".*verb="LIST".*} (\S+)'
            return sum(map(float, re.findall(pattern, b"".join(kube.stream("/metrics")), re.M)))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(create, map(made_up, range(COUNT))))
        yield ["--kubeconfig", plane.kubeconfig], store, lists


@contextlib.contextmanager
def folder() -> Iterator[Place]:
    with tempfile.TemporaryDirectory() as name, (run := RunFolder(Path(name), "big")).locked():
        sweep, lock = big_sweep(), threading.Lock()

        def store(trial: Trial) -> None:
            with lock:
                run.write_trial(trial)
                run.write_sweep(sweep)

        for index in range(COUNT):
            store(made_up(index))
        yield ["--dir", name], store, lambda: 0


@contextlib.contextmanager
def changing(store: Callable[[Trial], None]) -> Iterator[None]:
    over = threading.Event()

    def change() -> None:
        for index in itertools.cycle(range(COUNT - RUNNING, COUNT - 1)):
            if over.wait(1 / CHANGES_A_SECOND):
                return
            store(made_up(index, random.uniform(1, 400)))

    (thread := threading.Thread(target=change)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def seconds_until(page: Page, selector: str, start: float) -> float:
    """Until the browser draws the first frame that has it."""
    page.evaluate(
        """async (selector) => {
          do await new Promise(requestAnimationFrame);
          while (!document.querySelector(selector));
        }""",
        selector,
    )
    return time.monotonic() - start


@contextlib.contextmanager
def started(browser: Browser, options: list[str]) -> Iterator[tuple[Page, str, int]]:
    """A new page with nothing cached, and the URL and the process id of a new server."""
    command = [str(Path(sys.executable).with_name("rlsweep")), "ui", "--no-browser", *options]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
        browser.new_page(viewport={"width": 1400, "height": 900}) as page,
    ):
        try:
            yield page, server.stdout.readline().strip() if server.stdout else "", server.pid
        finally:
            server.terminate()


def one_round(browser: Browser, place: Place) -> dict[str, float]:
    options, store, lists = place
    figures = {}

    def opened(how: str, go: Callable[[], object]) -> None:
        start = time.monotonic()
        go()
        figures[f"{how}: winner and tables, s"] = seconds_until(page, "#trials tbody a", start)
        figures[f"{how}: curves, s"] = seconds_until(page, "#curves .js-line", start)
        page.wait_for_selector("#timeline .bars", state="attached")

    with changing(store), started(browser, options) as (page, url, _):
        opened(
            "opened by its URL on a new server", lambda: page.goto(f"{url}#sweep=big", wait_until="commit")
        )
    with changing(store), started(browser, options) as (page, url, pid):
        page.goto(url)
        (link := page.get_by_role("link", name="big")).wait_for()
        time.sleep(1)
        opened("opened after a second on the list", link.click)
        opened("reloaded", lambda: page.reload(wait_until="commit"))
        time.sleep(3)

        listed, waits = lists(), []
        assert listed or "--dir" in options, "the API server's count of lists was not found"
        for _ in range(TIMED_CHANGES):
            time.sleep(random.random())
            # It becomes the first row of the table, or leaves it.
            leads = bool(page.query_selector(first := f"#trials tr:first-child a[title=big-{COUNT - 1}]"))
            start = time.monotonic()
            store(made_up(COUNT - 1, 1 if leads else 1000))
            waits.append(seconds_until(page, f"#trials:not(:has({first[8:]}))" if leads else first, start))
        figures |= {
            "a change shows, median, s": statistics.median(waits),
            "a change shows, highest, s": max(waits),
        }
        figures["lists of Trials meanwhile"] = lists() - listed
        start = time.monotonic()
        page.fill("#filter", "score>300")
        figures["a filter shows in the tables, s"] = seconds_until(page, ".selection.active", start)
        status = Path(f"/proc/{pid}/status").read_text()
        figures["the server's peak memory, MiB"] = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024
    return figures


def main() -> None:
    columns = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in sys.argv[1:] or ("cluster", "folder"):
            with {"cluster": cluster, "folder": folder}[name]() as place:
                rounds = [one_round(browser, place) for _ in range(ROUNDS)]
            print(name, rounds, file=sys.stderr)
            columns[name] = {row: statistics.median(each[row] for each in rounds) for row in rounds[0]}
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(f"{column[row]:,.2f}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()
