"""How quickly a logger is captured, and large code is sent. Run under `tests/cluster.sh run`.

Usage: scripts.py [delay] [rate] [upload]
"""

import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import rlsweep

ROUNDS = 3
PRELUDE = """
import os, time
from tensorboardX import SummaryWriter
writer = SummaryWriter(os.environ["RLSWEEP_TRIAL_DIR"], flush_secs=1000, max_queue=100_000)
"""
# Its score is the time of the call, and the nodes have this machine's clock.
ONE_VALUE = PRELUDE + 'time.sleep(3)\nwriter.add_scalar("score", time.time(), 1)\ntime.sleep(600)'
SECONDS, PER_SECOND = 30, 10_000
MANY_VALUES = f"""{PRELUDE}
began = time.time()
for step in range({SECONDS * PER_SECOND}):
    writer.add_scalar("score", step, step // 2)
    if step % 100 == 0:
        time.sleep(max(0, began + step / {PER_SECOND} - time.time()))
writer.add_scalar("seconds", time.time() - began)
"""


def define(code: str, reports: str = "TensorBoard", **spec: Any) -> rlsweep.Sweep:
    trainer = {"command": ["python", "-c", code], "reports": reports}
    objective = {"metric": "score", "mode": "Max", "scope": "Average"}
    name = f"bench-{time.time_ns() // 10**6}"
    return rlsweep.define(name, trainer=trainer, objective=objective, storage={"claimName": "sweeps"}, **spec)


def delay() -> dict[str, float]:
    seconds = {}
    for name, spec in (("until the Trial shows it", {}), ("until a stop is stored", {"stop": {"step": 1}})):
        sweep = rlsweep.submit(define(ONE_VALUE, **spec))
        while not (values := [trial.status.value for trial in sweep.trials() if trial.status.value]):
            time.sleep(0.05)
        seconds[name] = time.time() - values[0]
        sweep.delete()
    return seconds


def rate() -> dict[str, float]:
    sweep = rlsweep.submit(define(MANY_VALUES))
    status, count = sweep.wait().status, SECONDS * PER_SECOND
    assert status.best and status.best.value == (count - 1) / 2 and not status.condition("Degraded"), status
    seconds = sweep.trials()[0].status.metrics["seconds"]
    sweep.delete()
    return {"values a second, none lost": count / seconds}


def upload() -> dict[str, float]:
    seconds, rng = {}, random.Random()
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "data").open("wb") as file:
            file.writelines(rng.randbytes(2**20) for _ in range(1024))
        given = define("import os; print(f'score={os.path.getsize(\"data\")}')", "KeyValue")
        for name in ("submit", "submit again"):
            began = time.time()
            sweep = rlsweep.submit(given, code=folder)
            seconds[name] = time.time() - began
            best = sweep.wait().status.best
            assert best and best.value == 2**30
        sweep.delete()
    return seconds


if __name__ == "__main__":
    for measure in (delay, rate, upload):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            rounds = [measure() for _ in range(ROUNDS)]
            print(
                json.dumps(
                    {key: round(statistics.median(each[key] for each in rounds), 2) for key in rounds[0]}
                )
            )
