"""Builds Sweeps for tests."""

import json
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
# What each release stored and exposed; see the README in that folder.
RELEASES = sorted(ROOT.glob("tests/fixtures/*/"))
SCORE = {"metric": "score", "mode": "Max"}

_PRELUDE = """\
import json, os, signal, sys, time
folder = os.environ["RLSWEEP_TRIAL_DIR"]
params = json.load(open(folder + "/params.json"))
resume = os.environ.get("RLSWEEP_CHECKPOINT")
def report(step=None, checkpoint=None, **metrics):
    print("RLSWEEP", json.dumps({"step": step, "checkpoint": checkpoint, "metrics": metrics}))
"""

# Saves at every step, fails if it finds another writer, and exits 0 on SIGTERM.
STEPPER = """
import fcntl
lock = open(folder + "/lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
stop = []
signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
first = int(open(resume).read()) + 1 if resume else 1
with open(folder + "/starts", "a") as starts:
    print(first, file=starts)
for step in range(first, params["steps"] + 1):
    time.sleep(params.get("pause", 0.2))
    while step == params.get("hold") and not stop and not os.path.exists(folder + "/../go"):
        time.sleep(0.1)
    if stop:
        time.sleep(params.get("linger", 0))
        sys.exit(0)
    with open(f"{folder}/ckpt-{step}", "w") as file:
        file.write(str(step))
    report(checkpoint=f"ckpt-{step}", score=step * params.get("x", 1))
"""


def python(code):
    """A trainer that runs `code`, which may use folder, params, resume and report."""
    return {"command": ["python", "-c", _PRELUDE + textwrap.dedent(code)]}


def manifest(name="test", **spec):
    spec.setdefault("trainer", {"command": ["true"]})
    return {"apiVersion": "rlsweep.dev/v1alpha1", "kind": "Sweep", "metadata": {"name": name}, "spec": spec}


def grid(**values):
    return [{"name": name, "values": list(listed)} for name, listed in values.items()]


def search(algorithm, **more):
    # With an interval that no trial reaches, PBT only draws its first population.
    return {"algorithm": algorithm} | more | ({"pbt": {"interval": 99}} if algorithm == "PBT" else {})


def condition(sweep, kind):
    """The condition of that type, if it holds."""
    held = [c for c in sweep.get("status", {}).get("conditions", []) if c["status"] == "True"]
    return next((c for c in held if c["type"] == kind), None)


def reports_in(log):
    return [json.loads(line.partition("RLSWEEP ")[2]) for line in log.splitlines() if "RLSWEEP {" in line]
