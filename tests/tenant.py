"""One user's namespace on the test cluster. Actions go through kubectl; polling goes through its proxy."""

import contextlib
import json
import os
import subprocess
import urllib.error
from datetime import datetime
from pathlib import Path

import urllib3

from command_line import until
from sweeps import ROOT, condition, manifest

PLAIN_IMAGE = "localhost/plain-python:3"
SYSTEM = "rlsweep-system"
WORKERS = ("rlsweep-test-worker", "rlsweep-test-worker2")
_GROUPS = {
    "sweeps": "apis/rlsweep.dev/v1alpha1",
    "trials": "apis/rlsweep.dev/v1alpha1",
    "jobs": "apis/batch/v1",
}
# An API server answers 429 until it has filled its cache of a kind. Like kubectl, we wait as it asks.
_HTTP = urllib3.PoolManager(timeout=30, retries=urllib3.Retry(10, connect=False, read=False))


def run(*command, input=None, check=True):
    done = subprocess.run(list(map(str, command)), input=input, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done


@contextlib.contextmanager
def kubectl_proxy(port=0):
    with subprocess.Popen(
        ["kubectl", "proxy", f"--port={port}"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield "http://" + process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def helm_upgrade(*flags, source=ROOT):
    run(
        "helm",
        "upgrade",
        "rlsweep",
        source / "charts/rlsweep",
        "-n",
        SYSTEM,
        "--reset-values",
        f"--values={ROOT}/tests/kind/values.yaml",
        "--wait",
        *flags,
    )


def offer(node, resources):
    """Let a node claim to have extended resources. The scheduler counts them, with no device behind."""
    capacity = json.dumps({"status": {"capacity": resources}})
    run("kubectl", "patch", "node", node, "--subresource=status", "--type=merge", "-p", capacity)


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


class Tenant:
    def __init__(self, proxy, name):
        self.proxy, self.name = proxy, name
        # The files of the claim `sweeps`.
        self.volume = Path(os.environ["RLSWEEP_TEST_VOLUMES"], name)
        self.volumes = []

    def kubectl(self, *arguments, **options):
        return run("kubectl", "-n", self.name, *arguments, **options)

    def apply(self, *objects, verb="apply"):
        self.kubectl(
            verb, "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def create(self, kind, name, api="v1", **fields):
        self.apply({"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields})

    def add_claim(self, name, source=None, mode="ReadWriteMany", **more):
        """A claim on a host folder, or on the volume `source`."""
        if source is None:
            self.volume.mkdir(exist_ok=True)
            self.volume.chmod(0o777)
        size = {"storage": "1Gi"}
        volume = {"capacity": size, "accessModes": [mode], "claimRef": {"name": name, "namespace": self.name}}
        volume |= (source or {"hostPath": {"path": str(self.volume)}}) | more
        self.create("PersistentVolume", f"{self.name}-{name}", spec=volume)
        self.volumes.append(f"persistentvolume/{self.name}-{name}")
        # A claim that comes before its volume is Available may be bound only at the next resync, in 15 s.
        path = f"api/v1/persistentvolumes/{self.name}-{name}"
        until(lambda: json.loads(self.read(path))["status"]["phase"] == "Available")
        # So may one with a volumeName, because the volume controller's two workers then race to bind it.
        claim = {"accessModes": [mode], "storageClassName": "", "resources": {"requests": size}}
        self.create("PersistentVolumeClaim", name, spec=claim)
        # Until then its pods are Unschedulable, which is not the wait that any test means to time.
        self.wait(lambda: self.get("persistentvolumeclaims", f"/{name}")["status"]["phase"] == "Bound")

    def submit(self, name="test", labels=None, **spec):
        """Apply a Sweep. Unless told otherwise, it uses the claim, and a command runs in the plain image."""
        sweep = manifest(name, **{"storage": {"claimName": "sweeps"}} | spec)
        sweep["metadata"]["labels"] = labels
        if "command" in sweep["spec"]["trainer"]:
            sweep["spec"]["trainer"] = {"image": PLAIN_IMAGE} | sweep["spec"]["trainer"]
        self.apply(sweep)

    def edit(self, name="test", **spec):
        self.kubectl("patch", "sweep", name, "--type=merge", "-p", json.dumps({"spec": spec}))

    def read(self, path):
        reply = _HTTP.request("GET", f"{self.proxy}/{path}", headers={"Connection": "close"})
        if reply.status >= 400:
            raise urllib.error.HTTPError(path, reply.status, reply.data.decode(), reply.headers, None)
        return reply.data.decode()

    def get(self, plural, suffix=""):
        try:
            return json.loads(
                self.read(f"{_GROUPS.get(plural, 'api/v1')}/namespaces/{self.name}/{plural}{suffix}")
            )
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return None

    def children(self, plural, name="test"):
        return self.get(plural, f"?labelSelector=rlsweep.dev/sweep%3D{name}")["items"]

    def sweep(self, name="test"):
        return self.get("sweeps", f"/{name}")

    def trials(self, name="test"):
        trials = [{"status": {}} | trial for trial in self.children("trials", name)]
        return sorted(trials, key=lambda trial: trial["spec"]["index"])

    def statuses(self, key, name="test"):
        return [trial["status"].get(key) for trial in self.trials(name)]

    def events(self):
        return self.get("events")["items"]

    def folder(self, trial):
        return self.file(trial["spec"]["folder"])

    def file(self, uri):
        return self.volume / uri.removeprefix("pvc://sweeps/")

    def starts(self, name="test"):
        """The step at which each attempt of the first trial began, if it runs STEPPER."""
        return list(map(int, (self.folder(self.trials(name)[0]) / "starts").read_text().split()))

    def release(self, name="test"):
        """Let the trials go on that wait at their `hold` step."""
        (self.file(self.sweep(name)["status"]["folder"]) / "go").touch()

    def job_outcomes(self, name="test"):
        def outcomes():
            ends = [condition(j, "Complete") or condition(j, "Failed") for j in self.children("jobs", name)]
            return all(ends) and [end["type"] for end in ends]

        return self.wait(outcomes)

    def wait(self, probe, seconds=120):
        try:
            return until(probe, seconds)
        except AssertionError:
            print(self.kubectl("get", "sweeps,trials,jobs,pods,events", "-o", "wide").stdout)
            print(run("kubectl", "get", "pods", "-n", "kube-system").stdout)
            print([sweep.get("status") for sweep in self.get("sweeps")["items"]])
            print(run("kubectl", "-n", SYSTEM, "logs", "deployment/rlsweep", "--tail=30", check=False).stdout)
            raise

    def until_condition(self, kind, name="test", words="", seconds=120):
        def holds():
            sweep = self.sweep(name)
            found = condition(sweep, kind)
            current = found and found["observedGeneration"] == sweep["metadata"]["generation"]
            return found if current and words in f"{found['reason']} {found['message']}" else None

        return self.wait(holds, seconds)

    def result(self, name="test", phase="Succeeded", seconds=180):
        """The Sweep's status, once it has ended."""

        def ended():
            sweep = self.sweep(name)
            status = sweep.get("status", {})
            current = status.get("observedGeneration") == sweep["metadata"]["generation"]
            return status if current and status["phase"] in ("Succeeded", "Failed") else None

        status = self.wait(ended, seconds)
        assert status["phase"] == phase, status
        return status
