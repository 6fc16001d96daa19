"""Adds to the simulated cluster what podsPerTrial needs: Indexed Jobs, Services, Secrets and scarcity."""

import asyncio
import math
import re

from rlsweep.cluster.kube.resources import INDEX_ANNOTATION, ApiError
from simulated_cluster import NODE, Server, clone

_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no GPU"}


def _has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


class IndexedServer(Server):
    """`slots` pods fit on it. The scheduler takes waiting pods in any order, whatever their Job."""

    def __init__(self, chance, program, slots=math.inf):
        super().__init__(chance, program)
        self.slots, self.placed = slots, set()
        # By plural, how many objects may exist.
        self.quota = {}
        self.auditors.append(self._react)

    def handle(self, method, path, query, body):
        plural = path.rpartition("/")[2]
        if method == "POST" and len(self.objects[plural]) >= self.quota.get(plural, math.inf):
            raise ApiError(403, f"exceeded quota: few, limited: {plural}={self.quota[plural]}")
        assert "/secrets" not in path or method == "POST", "the operator may only create Secrets"
        return super().handle(method, path, query, body)

    def _react(self, plural, body, deleted):
        loop, name = asyncio.get_running_loop(), body["metadata"]["name"]
        if deleted and (owned := {"jobs": "services", "services": "secrets"}.get(plural)):
            for child in self.owned_by(body, owned):
                loop.call_later(self.chance.uniform(0, 0.5), self.remove, owned, child)
        if plural == "secrets":
            for changed in self._changed.values():
                changed.set()
        if plural == "pods":
            if job := self._changed.get(body["metadata"]["ownerReferences"][0]["uid"]):
                job.set()
            if name not in self.running and (deleted or _has_ended(body)):
                self.placed.discard(name)
            loop.call_later(self.chance.uniform(0, 0.1), self._schedule)

    def _schedule(self):
        waiting = [
            pod
            for pod in self.objects["pods"].values()
            if not (pod["spec"].get("nodeName") or pod["spec"].get("schedulingGates"))
            and INDEX_ANNOTATION in pod["metadata"]["annotations"]
        ]
        if waiting and len(self.placed) < self.slots:
            pod = self.chance.choice(waiting)
            self.placed.add(pod["metadata"]["name"])
            pod["spec"]["nodeName"], pod["status"] = NODE, {"phase": "Pending"}
            self.put("pods", pod)
            return
        for pod in waiting:
            if "conditions" not in pod["status"]:
                pod["status"]["conditions"] = [_UNSCHEDULABLE]
                self.put("pods", pod)

    async def _run_job(self, job):
        if "completionMode" not in job["spec"]:
            return await super()._run_job(job)
        # By index, the pod that counts for it.
        spec, pods, changed = job["spec"], {}, self._changed[job["metadata"]["uid"]]
        while await self._wait_for("jobs", job, lambda: True, (0, 0.3)):
            changed.clear()
            outcomes, wanted = {}, min(spec["completions"], spec["parallelism"])
            for index, pod in list(pods.items()):
                name = pod["metadata"]["name"]
                if _has_ended(pod) or not self._exists("pods", pod):
                    if name in self._uncounted or index >= spec["completions"]:
                        del pods[index]
                    else:
                        outcomes[index] = pod["status"]["phase"] == "Succeeded"
                elif "deletionTimestamp" not in pod["metadata"] and (
                    index >= wanted or "activeDeadlineSeconds" in spec
                ):
                    self._uncounted.add(name)
                    self.delete_pod(name)
            status = {"failedIndexes": ",".join(str(i) for i, good in outcomes.items() if not good)}
            status["completedIndexes"] = ",".join(str(i) for i, good in outcomes.items() if good)
            if "activeDeadlineSeconds" in spec or len(pods) == len(outcomes) == spec["completions"]:
                complete = all(outcomes.values()) and "activeDeadlineSeconds" not in spec
                job["status"] = status | {
                    "conditions": [{"type": "Complete" if complete else "Failed", "status": "True"}]
                }
                self.put("jobs", job)
                return
            if outcomes and status != job.get("status"):
                job["status"] = status
                self.put("jobs", job)
            for index in () if spec.get("suspend") else range(wanted):
                pods[index] = pods.get(index) or self._create_pod(job, index)
            await changed.wait()

    def _create_pod(self, job, index):
        pod = clone(job["spec"]["template"]) | {"status": {"phase": "Pending"}}
        pod["metadata"]["annotations"][INDEX_ANNOTATION] = str(index)
        pod["metadata"] |= {
            "name": f"{job['metadata']['name']}-{index}-{self.version}",
            "namespace": job["metadata"]["namespace"],
            "ownerReferences": [{"uid": job["metadata"]["uid"], "controller": True}],
        }
        self.put("pods", pod)
        self.tasks.append(asyncio.create_task(self._run_placed(pod)))
        return pod

    async def _run_placed(self, pod):
        def is_late():
            return "activeDeadlineSeconds" in pod["spec"]

        def is_due():
            return "nodeName" in pod["spec"] and (is_late() or self._environment(pod) is not None)

        if not await self._wait_for("pods", pod, is_due, (0, 0)):
            return
        if is_late():
            pod["status"] = {"phase": "Failed", "reason": "DeadlineExceeded"}
            self.put("pods", pod)
        else:
            await self._run_pod(pod["metadata"]["name"], pod)

    def _show_missing(self, pod, secret):
        waiting = {"reason": "CreateContainerConfigError", "message": f'secret "{secret}" not found'}
        if "containerStatuses" not in pod["status"]:
            pod["status"]["containerStatuses"] = [
                {"name": "trainer", "image": "", "state": {"waiting": waiting}}
            ]
            self.put("pods", pod)

    def _environment(self, pod):
        env, plain = {"POD": pod["metadata"]["name"]}, []
        for container in pod["spec"]["initContainers"] + pod["spec"]["containers"]:
            for variable in container["env"]:
                source = variable.get("valueFrom", {})
                if field := source.get("fieldRef"):
                    found = re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", field["fieldPath"])
                    env[variable["name"]] = pod["metadata"][found[1]][found[2]] if found else "10.0.0.1"
                elif key := source.get("secretKeyRef"):
                    if key["name"] not in self.objects["secrets"]:
                        self._show_missing(pod, key["name"])
                        return None
                    env[variable["name"]] = self.objects["secrets"][key["name"]]["stringData"][key["key"]]
                else:
                    plain.append(variable)
        rest = super()._environment({"spec": {"initContainers": [], "containers": [{"env": plain}]}})
        return None if rest is None else env | rest
