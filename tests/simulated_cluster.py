"""A simulated API server, Job controller and kubelet on virtual time, for injecting faults.

The operator's own code runs on it unchanged, from the Lease to the log followers. Only kopf is left out,
and a timer takes the place of the sampler's thread.
"""

import asyncio
import collections
import contextlib
import itertools
import json
import marshal
import re
import selectors
from datetime import UTC, datetime, timedelta

from rlsweep.cluster.controller import Controller
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.lease import Lease
from rlsweep.cluster.kube.resources import JOBS, PODS, SWEEPS, ApiError
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.settings import Settings
from simulated_supervisor import Supervisor

WATCHED = {kind.plural: kind for kind in (SWEEPS, JOBS, PODS)}
SETTINGS = Settings(namespace="system", operator_image="operator", trainer_image="trainer")
NODE = "worker"
_START = datetime(2030, 1, 1, tzinfo=UTC)


class _Skipper(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-6
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer instead of waiting for it."""

    def __init__(self):
        super().__init__(_Skipper())

    def time(self):
        return self._selector.now


class VirtualThread:
    """Stands in for the sampler's thread, which would answer at a time that no seed determines."""

    def __init__(self, chance, target, args):
        self._chance, self._target, self._args = chance, target, args

    def start(self):
        # Sometimes long enough for trials to end, and for the operator to crash, before the answer comes.
        seconds = self._chance.choice([0.01, 0.1, 0.5, 3])
        asyncio.get_running_loop().call_later(seconds, self._target, *self._args)


def now():
    return _START + timedelta(seconds=asyncio.get_running_loop().time())


def stamp():
    return f"{now():%Y-%m-%dT%H:%M:%SZ}"


def clone(body):
    # Several times faster than a round trip through JSON.
    return marshal.loads(marshal.dumps(body, 2))


class Server:
    """Holds the objects. `program(env, print, stopping)` is a coroutine that returns an exit code."""

    def __init__(self, chance, program):
        self.chance, self.program = chance, program
        self.objects = collections.defaultdict(dict)
        self.version = 0
        self.watchers = []
        # Each is called with (plural, body, deleted) at the very moment of any change.
        self.auditors = []
        # Called with each new Job, which it may change.
        self.webhook = lambda job: None
        self.logs = {}
        # For shared pods: what is entered while each attempt runs, the seconds that the kubelet may take to
        # show an annotation, and the pods that the kernel has killed.
        self.shared_attempt = lambda pod, tag, env: contextlib.nullcontext()
        self.last_words = {}
        self.annotation_delays, self.out_of_memory = (0, 0, 0.5), set()
        # If set, it is given the old and new annotations of a pod, and says whether the kubelet misses that.
        self.misses_change = None
        # By pod, the Event that stands for SIGTERM.
        self.running = {}
        self.tasks = []
        self._uids = itertools.count()
        # By uid, wakes the task that waits for that Job or pod to change.
        self._changed = collections.defaultdict(asyncio.Event)
        # The pods that the Job controller itself has deleted. They neither fail nor complete their Job.
        self._uncounted = set()
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2029-01-01T00:00:00Z"}
        self.objects["nodes"][NODE] = {"spec": {}, "status": {"conditions": [ready]}}

    def put(self, plural, body):
        metadata = body["metadata"]
        if "uid" not in metadata:
            metadata |= {"uid": f"uid-{next(self._uids)}", "creationTimestamp": stamp(), "generation": 1}
        self.objects[plural][metadata["name"]] = body
        return self._announce(plural, body, False)

    def remove(self, plural, name):
        if body := self.objects[plural].pop(name, None):
            self._announce(plural, body, True)

    def _announce(self, plural, body, deleted):
        self.version += 1
        body["metadata"]["resourceVersion"] = str(self.version)
        seen = clone(body)
        if changed := self._changed.get(body["metadata"]["uid"]):
            changed.set()
        for auditor in self.auditors:
            auditor(plural, seen, deleted)
        for watcher in self.watchers if plural in WATCHED else ():
            watcher(WATCHED[plural], seen, deleted)
        return seen

    def handle(self, method, path, query, body):
        plural, name, subresource = re.fullmatch(
            r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)(?:/([^/]+))?(?:/(.+))?", path
        ).groups()
        if method == "POST":
            if body["metadata"]["name"] in self.objects[plural]:
                raise ApiError(409, "already exists")
            if plural == "jobs":
                self.webhook(body)
                self.tasks.append(asyncio.create_task(self._run_job(body)))
            return self.put(plural, body)
        if name is None:
            key, *values = re.split(r"=| in \(|[,)]", query.get("labelSelector", ""))
            items = [
                o for o in self.objects[plural].values() if not key or o["metadata"]["labels"][key] in values
            ]
            return {
                "metadata": {"resourceVersion": str(self.version)},
                "items": [] if plural == "events" else clone(items),
            }
        stored = self.objects[plural].get(name)
        if stored is None:
            raise ApiError(404, "not found")
        if method == "GET":
            return clone(stored)
        wanted = body.get("preconditions") or body["metadata"]
        if any(wanted[key] != stored["metadata"][key] for key in ("uid", "resourceVersion") if key in wanted):
            raise ApiError(409, "the object has been modified")
        if method == "DELETE":
            self.remove(plural, name)
            for pod in self.owned_by(stored, "pods"):
                self.delete_pod(pod)
            for config_map in self.owned_by(stored, "configmaps"):
                self.remove("configmaps", config_map)
            return {}
        if method == "PATCH":
            stored["spec"] |= body["spec"]
            for key in body["metadata"].keys() & {"labels", "annotations"}:
                stored["metadata"].setdefault(key, {}).update(body["metadata"][key])
            stored["metadata"] |= {k: v for k, v in body["metadata"].items() if k == "ownerReferences"}
            if "activeDeadlineSeconds" in body["spec"] and name in self.running:
                self.running[name].set()
        else:
            part = subresource or ("data" if plural == "configmaps" else "spec")
            stored[part] = body[part]
        return self.put(plural, stored)

    def owned_by(self, owner, plural):
        return [
            name
            for name, body in self.objects[plural].items()
            if body["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
        ]

    def edit(self, name, **spec):
        sweep = self.objects["sweeps"][name]
        sweep["spec"] |= spec
        sweep["metadata"]["generation"] += 1
        self.put("sweeps", sweep)

    def delete_pod(self, name):
        pod = self.objects["pods"][name]
        pod["metadata"]["deletionTimestamp"] = stamp()
        self.put("pods", pod)
        if name in self.running:
            self.running[name].set()
        else:
            self.remove("pods", name)

    def suspend_job(self, job, suspend):
        job["spec"]["suspend"] = suspend
        self.put("jobs", job)
        asyncio.get_running_loop().call_later(self.chance.uniform(0, 0.3), self._empty_if_suspended, job)

    def _empty_if_suspended(self, job):
        for name in self.owned_by(job, "pods") if job["spec"]["suspend"] else ():
            pod = self.objects["pods"][name]
            if (
                pod["status"]["phase"] in ("Pending", "Running")
                and "deletionTimestamp" not in pod["metadata"]
            ):
                self._uncounted.add(name)
                self.delete_pod(name)

    def _exists(self, plural, body):
        return self.objects[plural].get(body["metadata"]["name"]) is body

    async def _wait_for(self, plural, body, is_ready, seconds):
        """Wait until it is ready, and then for a time in that range. False if it is deleted first."""
        while self._exists(plural, body):
            if is_ready():
                await asyncio.sleep(self.chance.uniform(*seconds))
                if is_ready():
                    break
            else:
                changed = self._changed[body["metadata"]["uid"]]
                changed.clear()
                await changed.wait()
        return self._exists(plural, body)

    async def _run_job(self, job):
        """Makes one pod at a time, as with backoffLimit 0 and podReplacementPolicy Failed."""

        def wants_pod():
            return not job["spec"].get("suspend") and job["spec"].get("parallelism") != 0

        while await self._wait_for("jobs", job, wants_pod, (0, 0.3)):
            pod = clone(job["spec"]["template"]) | {"status": {"phase": "Pending"}}
            pod["metadata"] |= {
                "name": f"{job['metadata']['name']}-{self.version}",
                "namespace": job["metadata"]["namespace"],
                "ownerReferences": [{"uid": job["metadata"]["uid"], "controller": True}],
            }
            self.put("pods", pod)
            await self._run_pod(pod["metadata"]["name"], pod)
            if pod["metadata"]["name"] not in self._uncounted:
                await asyncio.sleep(self.chance.uniform(0, 1))
                outcome = "Complete" if pod["status"]["phase"] == "Succeeded" else "Failed"
                job["status"] = {"conditions": [{"type": outcome, "status": "True"}]}
                if self._exists("jobs", job):
                    self.put("jobs", job)
                return

    def _environment(self, pod):
        """The variables of all its containers. A pod whose ConfigMap lacks a required key never starts."""
        env = {}
        for container in pod["spec"]["initContainers"] + pod["spec"]["containers"]:
            for variable in container["env"]:
                if "value" in variable:
                    env[variable["name"]] = variable["value"]
                    continue
                source = variable["valueFrom"]["configMapKeyRef"]
                data = self.objects["configmaps"].get(source["name"], {}).get("data", {})
                if source["key"] in data:
                    env[variable["name"]] = data[source["key"]]
                elif not source["optional"]:
                    return None
        return env

    async def _run_pod(self, name, pod):
        def may_start():
            return not pod["spec"].get("schedulingGates") and self._environment(pod) is not None

        def show(phase, state):
            pod["status"] = {"phase": phase, "containerStatuses": [{"name": "trainer", "state": state}]}
            self.put("pods", pod)

        def write(text):
            # Cut to tenths, so that lines share a timestamp.
            log.append(f"{now():%Y-%m-%dT%H:%M:%S.%f}"[:-5] + f"00000000Z {text}\n")

        if not await self._wait_for("pods", pod, may_start, (0.1, 1)):
            return
        pod["spec"]["nodeName"] = NODE
        log, started = self.logs.setdefault(name, []), stamp()
        self.running[name] = asyncio.Event()
        if "activeDeadlineSeconds" in pod["spec"]:
            self.running[name].set()
        show("Running", {"running": {"startedAt": started}})
        env = self._environment(pod)
        if settings := env.get("RLSWEEP_POD"):
            code = await Supervisor(self, pod, json.loads(settings), write, self.running[name], now).run()
        else:
            code = await self.program(env, write, self.running[name])
        reason = {"reason": "OOMKilled"} if name in self.out_of_memory else {}
        reason |= {"message": self.last_words[name]} if name in self.last_words else {}
        del self.running[name]
        show(
            "Failed" if code else "Succeeded",
            {"terminated": {"exitCode": code, "startedAt": started, "finishedAt": stamp()} | reason},
        )
        if "deletionTimestamp" in pod["metadata"]:
            asyncio.get_running_loop().call_later(self.chance.uniform(0, 1), self.remove, "pods", name)


class Queue:
    """Like Kueue, it suspends each new Job, admits a few at a time, and takes some admissions back."""

    def __init__(self, server, quota):
        self.server, self.quota = server, quota
        server.webhook = lambda job: job["spec"].update(suspend=True)

    def tick(self, preemption_rate):
        chance = self.server.chance
        jobs = [job for job in self.server.objects["jobs"].values() if "status" not in job]
        admitted = sum(not job["spec"]["suspend"] for job in jobs)
        for job in jobs:
            if not job["spec"]["suspend"]:
                if chance.random() < preemption_rate:
                    self.server.suspend_job(job, True)
            elif admitted < self.quota and chance.random() < 0.5:
                admitted += 1
                self.server.suspend_job(job, False)


class FaultyKube(Kube):
    """One operator's connection. `fault_rate` is the share of requests and events that go wrong."""

    def __init__(self, server, fault_rate, before_write, after_write):
        super().__init__(None)
        self.server, self.chance, self.fault_rate = server, server.chance, fault_rate
        self.before_write, self.after_write = before_write, after_write
        self.dead = False

    def faulty(self):
        return self.chance.random() < self.fault_rate

    async def request(self, method, path, query=None, body=None):
        await asyncio.sleep(self.chance.uniform(0.001, 0.03))
        counts = method != "GET" and "/leases" not in path
        if counts:
            self.before_write(self)
        await self._live()
        if self.faulty():
            codes = [410, 429, 500, 503, 0] if method == "GET" else [409, 429, 500, 503, 0]
            raise ApiError(self.chance.choice(codes), "injected")
        reply = self.server.handle(method, path, query or {}, json.loads(json.dumps(body, allow_nan=False)))
        if counts:
            self.after_write(self)
        await asyncio.sleep(self.chance.uniform(0.001, 0.03))
        await self._live()
        if self.faulty():
            raise ApiError(504, "injected after the request took effect")
        return reply

    async def log(self, namespace, pod, query):
        await asyncio.sleep(0.01)
        if pod not in self.server.objects["pods"]:
            raise ApiError(404, "not found")
        lines, sent = self.server.logs[pod], 0
        while True:
            last = pod not in self.server.running or query.get("follow") != "true"
            data = "".join(line for line in lines[sent:] if line >= query.get("sinceTime", "")[:-1]).encode()
            sent = len(lines)
            if data and self.faulty():
                yield data[: self.chance.randrange(len(data))]
                raise ApiError(0, "the stream broke")
            if data:
                yield data
            if last:
                return
            await asyncio.sleep(0.25)

    async def _live(self):
        if self.dead:
            await asyncio.Future()


class Operator:
    """One process of the operator."""

    def __init__(self, kube, identity):
        self.kube, self.context = kube, Context(kube, SETTINGS, now)
        self.controller, self.lease = Controller(self.context), Lease(kube, SETTINGS, identity, now)
        kube.may_write = self.lease.held
        self._tasks = [asyncio.create_task(self._lead())]

    def kill(self):
        self.kube.dead = True
        if self._watch in self.kube.server.watchers:
            self.kube.server.watchers.remove(self._watch)
        for task in self._tasks:
            task.cancel()

    async def _lead(self):
        await self.lease.acquire()
        self.kube.server.watchers.append(self._watch)
        self._tasks.append(asyncio.create_task(self.controller.run()))
        await self.lease.keep()
        self.kill()

    def _watch(self, kind, body, deleted):
        chance, loop = self.kube.chance, asyncio.get_running_loop()
        # Missing, stale, or repeated.
        delays = chance.choice([[], [3], [0, 3]]) if self.kube.faulty() else [0]
        for delay in delays:
            loop.call_later(0.01 + chance.uniform(0, delay), self._deliver, kind, body, deleted)

    def _deliver(self, kind, body, deleted):
        if not self.kube.dead:
            self.controller.on_event(kind, body, deleted)
