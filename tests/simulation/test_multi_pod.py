"""podsPerTrial on the simulated cluster. A failure names its story, such as disturbed(7)."""

import asyncio
import collections
import contextlib
import dataclasses
import json
import math
import random
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from rlsweep.api.base import Cause
from rlsweep.cluster.kube.nodes import OUT_OF_SERVICE
from rlsweep.cluster.kube.resources import ATTEMPT_LABEL, INDEX_ANNOTATION
from rlsweep.cluster.workloads.base import Termination
from rlsweep.cluster.workloads.multi_pod_ranks import Ranks
from simulated_cluster import FaultyKube, Operator, Queue, stamp
from simulated_indexed_jobs import IndexedServer
from simulation.invariants import Auditor
from simulation.plots import THREE_TRIALS
from simulation.story import Story, run
from simulation.test_crashes import no_error_of_our_own, quick_garbage_collection  # noqa: F401
from sweeps import condition, grid, manifest

LOST_PEER = "RuntimeError: Connection closed by peer [10.0.0.1]:4711"
BUNDLED = {"trainable": "train:Counter"}


class Peers:
    """The pods of a program that wait for each other, and crash soon after one of them has gone."""

    def __init__(self, server):
        self.server, self.groups = server, collections.defaultdict(dict)

    async def run(self, env, write, stopping, work):
        rank, group = int(env["NODE_RANK"]), self.groups[env["MASTER_ADDR"], env.get("RLSWEEP_POD_GROUP")]
        service = env["MASTER_ADDR"].partition(".")[2]
        group[rank], task, code = None, None, 1
        write("waiting for the other pods")
        try:
            while not (task and task.done()):
                if stopping.is_set() and not (task and rank == 0):
                    await asyncio.sleep(self.server.chance.uniform(0, 2))
                    return 143
                if any(group.values()):
                    write(LOST_PEER)
                    return 1
                if (
                    not task
                    and len(group) == int(env["NNODES"])
                    and service in self.server.objects["services"]
                ):
                    task = asyncio.create_task(work(rank, group))
                await asyncio.wait([task], timeout=0.5) if task else await asyncio.sleep(0.5)
            code = task.result()
            return code
        finally:
            group[rank] = code
            if task:
                task.cancel()


async def follow(group):
    while group[0] != 0:
        await asyncio.sleep(0.5)
    return 0


class GroupAuditor(Auditor):
    def _check_pod(self, pod):
        name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
        if name not in self.server.running:
            self._running.pop(name, None)
        elif name not in self._running:
            trial, number = labels["rlsweep.dev/trial"], int(labels[ATTEMPT_LABEL])
            rank = pod["metadata"]["annotations"][INDEX_ANNOTATION]
            others = {attempt for other, attempt in self._running.values() if other == trial}
            assert others <= {number}, f"two attempts of {trial} run at once"
            stored = self._trials[trial]["status"].get("attempt", {})
            assert stored.get("number") == number, f"attempt {number} of {trial} started, but is not stored"
            assert (trial, (number, rank)) not in self._runs, f"attempt {number} of {trial} ran twice"
            job = pod["metadata"]["ownerReferences"][0]["uid"], rank
            self.seen["reused Job"] += job in self._used_jobs
            self._used_jobs.add(job)
            self._running[name], self._runs[trial, (number, rank)] = (trial, number), name

    def _check_job_deletion(self, job):
        pass


class GroupStory(Story):
    def __init__(self, plot, seed=0, slots=math.inf, **disturbances):
        spec = plot.spec | {"podsPerTrial": 2 + seed % 2}
        super().__init__(dataclasses.replace(plot, spec=spec), seed, **disturbances)
        self.server = IndexedServer(self.chance, self.rank, slots)
        self.auditor, self.peers = GroupAuditor(self.plot, self.server, self.meddling), Peers(self.server)
        self.queue = self.queue and Queue(self.server, self.queue.quota)

    async def rank(self, env, write, stopping):
        def work(rank, group):
            return follow(group) if rank else self.program(env, write, stopping)

        return await self.peers.run(env, write, stopping, work)

    def check(self, expected):
        assert self.tell() == expected
        assert not (self.server.objects["services"] or self.server.placed)


@pytest.fixture(scope="module")
def in_one_pod():
    return Story(THREE_TRIALS).tell()


def disturbed(seed):
    chance = random.Random(f"groups/{seed}")
    return GroupStory(
        dataclasses.replace(THREE_TRIALS, queue="named" if seed % 3 == 0 else None),
        seed,
        slots=math.inf if seed % 3 == 0 else chance.choice((3, 4, math.inf)),
        fault_rate=0.06,
        crash_rate=0.02,
        meddling=chance.choice((0, 0.05)),
    )


def test_a_crash_at_any_write_changes_nothing(in_one_pod):
    story = GroupStory(THREE_TRIALS)
    story.check(in_one_pod)
    for write in range(1, story.writes + 1):
        GroupStory(THREE_TRIALS, crash_at=("after", write)).check(in_one_pod)


def test_crashes_faults_scarcity_and_preemption_change_nothing(in_one_pod):
    seen = collections.Counter()
    for seed in range(18):
        story = disturbed(seed)
        try:
            story.check(in_one_pod)
        except Exception as error:
            raise AssertionError(f"disturbed({seed})") from error
        seen += story.auditor.seen
    assert seen["reused Job"] >= 3


class Cluster:
    """Runs sweeps whose ranks each do `work(rank, write)` once they have met."""

    def __init__(self, work=None, seed=0, slots=math.inf):
        self.server = IndexedServer(random.Random(seed), self.program, slots)
        self.work, self.peers, self.envs = work or self.sleep, Peers(self.server), []
        self.restart()

    def restart(self):
        self.operator = Operator(FaultyKube(self.server, 0, lambda _: None, lambda _: None), "operator")

    async def sleep(self, rank, write):
        await asyncio.sleep(20)
        return 0

    async def program(self, env, write, stopping):
        async def work(rank, _):
            task = asyncio.create_task(self.work(rank, write))
            while not (task.done() or stopping.is_set()):
                await asyncio.wait([task], timeout=0.5)
            return 143 if task.cancel() else task.result()

        self.envs.append(env)
        return await self.peers.run(env, write, stopping, work)

    def submit(self, name="test", **spec):
        sweep = manifest(name, **{"podsPerTrial": 2, "storage": {"claimName": "sweeps"}} | spec)
        sweep["metadata"]["namespace"] = "team"
        self.server.put("sweeps", sweep)
        return sweep

    @property
    def statuses(self):
        return [trial.get("status", {}) for trial in self.server.objects["trials"].values()]

    def pod(self, rank):
        pods = map(self.server.objects["pods"].get, self.server.running)
        return next(p for p in pods if p and p["metadata"]["annotations"][INDEX_ANNOTATION] == str(rank))

    async def until(self, probe, seconds=300):
        for _ in range(2 * seconds):
            if found := probe():
                return found
            await asyncio.sleep(0.5)
        raise AssertionError(self.statuses)

    async def running(self, **spec):
        sweep = self.submit(**spec)
        await self.until(lambda: [status.get("phase") for status in self.statuses] == ["Running"])
        return sweep

    async def ended(self, seconds=300):
        sweeps = self.server.objects["sweeps"].values()
        await self.until(
            lambda: all(condition(s, "Complete") or condition(s, "Failed") for s in sweeps), seconds
        )
        await asyncio.sleep(2)
        assert not (self.server.placed or self.server.objects["services"] or self.server.objects["secrets"])
        return self.statuses


def note(reason):
    return "rlsweep-note " + json.dumps({"failure": {"reason": reason, "message": "so it says"}})


def raising(error):
    return ["Traceback (most recent call last):", '  File "train.py", line 1, in <module>', error]


# For each rank: after how long it prints what, how much later it exits, and its code.
@pytest.mark.parametrize(
    ("ranks", "reason", "words"),
    [
        ([(2, raising(LOST_PEER), 0, 1), (2.5, raising("KeyError: 'x'"), 0, 1)], "Error", "-1-"),
        ([(2.2, raising("OSError: a"), 0, 1), (2, raising("KeyError: 'x'"), 0.4, 1)], "Error", "KeyError"),
        ([(2, raising("OSError: a"), 0.4, 1), (2.2, raising("KeyError: 'x'"), 0, 1)], "Error", "OSError"),
        ([(2, [note("PodLost")], 0, 1), (2.4, [note("InstallFailed")], 0, 1)], "InstallFailed", "-1-"),
        (
            [(9, [], 0, 0), (2, ["python: No module named rlsweep_trainer.multi_pod"], 0, 1)],
            "CannotLaunch",
            "image",
        ),
        ([(2, [], 0, 0), (3, raising("OSError: a"), 0, 1)], "Error", "OSError"),
        ([(2, [], 0, 0), (3, raising(LOST_PEER), 0, 1)], "Completed", ""),
        ([(12, [], 0, 0), (2, raising("ConnectionRefusedError: db"), 0, 1)], "Error", "Refused"),
        ([(2, [], 0, 0), (35, raising("OSError: shard"), 0, 1)], "Error", "shard"),
        ([(9, [], 0, 0), (1, [], 0, 0)], "Completed", ""),
        ([(2, [], 0, 0), (999, [], 0, 0)], "Completed", ""),
    ],
)
def test_the_first_fault_decides(ranks, reason, words):
    async def program(env, write, stopping):
        seconds, lines, teardown, code = ranks[int(env["NODE_RANK"])]
        await barrier.wait()
        for _ in range(round(seconds * 10)):
            await asyncio.sleep(0.1)
            if stopping.is_set():
                return 143
        for line in lines:
            write(line)
        await asyncio.sleep(teardown)
        return code

    async def play():
        cluster = Cluster()
        cluster.server.program = program
        cluster.submit()
        return *await cluster.ended(90), *cluster.server.objects["jobs"].values()

    barrier = asyncio.Barrier(2)
    status, job = run(play())
    assert (status["reason"], status["attempts"]) == (reason, 1) and words in status["message"]
    if reason == "Error":
        assert status["message"].endswith(status["logTail"][-1])
    assert bool(condition(job, "Complete")) == (reason == "Completed" and not ranks[1][3])
    dismissed = [each["message"] for each in status.get("warnings", ()) if each["reason"] == "PodDismissed"]
    assert ["-1-" in message for message in dismissed] == [True] * (ranks[1][0] == 999)


def test_a_pod_that_gives_up_before_the_others_have_started_costs_no_retry():
    async def play():
        cluster = Cluster(slots=1)

        async def impatient(env, write, stopping):
            await asyncio.sleep(30)
            cluster.server.program = cluster.program
            return 1

        cluster.server.program = impatient
        cluster.submit()
        await asyncio.sleep(50)
        cluster.server.slots = 2
        cluster.server.edit("test", retries=0)
        cluster.server._schedule()
        return await cluster.ended()

    [status] = run(play())
    assert (status["phase"], status["failures"], status["attempts"]) == ("Succeeded", 0, 2)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("dead", [False, True])
def test_a_worker_that_is_deleted_by_force_holds_up_the_next_attempt(dead, restart):
    async def play():
        cluster = Cluster(lambda *_: asyncio.sleep(100, 0))
        server = cluster.server
        sweep = await cluster.running()
        await asyncio.sleep(3)
        worker, node = cluster.pod(1)["metadata"]["name"], server.objects["nodes"]["worker"]
        if restart:
            cluster.operator.kill()
        if dead:
            node["status"]["conditions"] = [
                {"type": "Ready", "status": "Unknown", "lastTransitionTime": stamp()}
            ]
        server.remove("pods", worker)
        # Its end is never shown.
        put = server.put
        server.put = lambda plural, body: body["metadata"]["name"] == worker or put(plural, body)
        if restart:
            cluster.restart()
        await asyncio.sleep(200 if dead else 30)
        assert len(cluster.envs) == 2 and not server.running
        assert condition(sweep, "Stalled")["reason"] == ("NodeNotReady" if dead else "Interrupted")
        node["spec"]["taints"] = [{"key": OUT_OF_SERVICE}] if dead else []
        server.placed.discard(worker)
        return await cluster.ended()

    [status] = run(play())
    assert (status["phase"], status["failures"], status["attempts"]) == ("Succeeded", 0, 2)


@pytest.mark.parametrize(("sweeps", "slots", "pods"), [(2, 2, 2), (3, 4, 3), (4, 3, 3)])
def test_sweeps_that_compete_for_pods_all_finish(sweeps, slots, pods):
    async def play(seed):
        cluster = Cluster(seed=seed, slots=0)
        for number in range(sweeps):
            cluster.submit(f"s{number}", podsPerTrial=pods)
        await asyncio.sleep(5)
        cluster.server.slots = slots
        cluster.server._schedule()
        return await cluster.ended(150 * sweeps)

    statuses = [status for seed in range(2) for status in run(play(seed))]
    assert {(status["phase"], status["failures"]) for status in statuses} == {("Succeeded", 0)}
    assert any(status["attempts"] > 1 for status in statuses)


def test_one_sweeps_trials_never_split_what_is_free():
    async def play():
        cluster = Cluster(slots=2)
        cluster.submit(parameters=grid(x=range(4)), parallelism=4)
        return await cluster.ended(120)

    assert [status["attempts"] for status in run(play())] == [1] * 4


def test_a_trial_that_can_never_fit_says_so_and_seldom_holds_pods():
    async def play():
        cluster = Cluster(slots=2)
        sweep, held = cluster.submit(podsPerTrial=3, parameters=grid(x=(1, 2)), parallelism=2), []
        stalled = await cluster.until(lambda: condition(sweep, "Stalled"), 15)
        assert stalled["reason"] == "Unschedulable" and "2 of 3 pods run" in stalled["message"]
        silent = 0
        for _ in range(120):
            await asyncio.sleep(10)
            held.append(bool(cluster.server.placed))
            silent += not condition(sweep, "Stalled")
        # Each new try takes a few seconds to show its cause.
        assert sum(held) < 0.3 * len(held) and silent <= 4
        await cluster.until(lambda: "lower podsPerTrial" in str(condition(sweep, "Stalled")))
        cluster.server.edit("test", podsPerTrial=2)
        return await cluster.ended(90)

    assert {(status["phase"], status["failures"]) for status in run(play())} == {("Succeeded", 0)}


@pytest.mark.parametrize("plural", ["services", "secrets"])
def test_each_attempt_has_a_token_of_its_own_and_frees_its_quota(plural):
    async def play():
        cluster = Cluster()
        cluster.server.quota[plural] = 0
        sweep = cluster.submit(trainer=BUNDLED, parameters=grid(x=(1, 2)))
        stalled = await cluster.until(lambda: condition(sweep, "Stalled"), 15)
        assert stalled["reason"] == "QuotaExceeded" and plural in stalled["message"]
        cluster.server.quota[plural] = 1
        await cluster.until(lambda: cluster.server.running)
        cluster.operator.kill()
        cluster.restart()
        assert [status["phase"] for status in await cluster.ended()] == ["Succeeded"] * 2
        return cluster.envs, json.dumps(cluster.server.objects["jobs"])

    envs, jobs = run(play())
    tokens = collections.Counter(env["RAY_AUTH_TOKEN"] for env in envs)
    assert list(tokens.values()) == [2, 2] and not any(token in jobs for token in tokens)


def test_a_queue_that_takes_unlabelled_jobs_is_noticed(in_one_pod):
    GroupStory(dataclasses.replace(THREE_TRIALS, queue="default"), seed=1).check(in_one_pod)


@pytest.mark.parametrize("fault", ["eviction", "reboot"])
def test_a_worker_whose_end_is_told_after_rank_0_has_crashed_costs_no_retry(fault):
    async def program(env, write, stopping):
        if env["RLSWEEP_POD_GROUP"] == "1":
            await asyncio.sleep(999 if env["NODE_RANK"] == "1" else 5)
            write("an error that does not name its cause")
        return int(env["RLSWEEP_POD_GROUP"] == "1")

    async def play():
        cluster = Cluster()
        server, server.program = cluster.server, program
        await cluster.running()
        worker, began = cluster.pod(1), stamp()
        await asyncio.sleep(100)
        assert cluster.statuses[0]["attempts"] == 1 and not cluster.statuses[0]["failures"]
        state = {
            "exitCode": 255,
            "reason": "Unknown" if fault == "reboot" else "Error",
            "finishedAt": stamp(),
        }
        evicted = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": began}
        worker["status"] = {
            "phase": "Failed",
            "conditions": [evicted] * (fault == "eviction"),
            "containerStatuses": [{"name": "trainer", "state": {"terminated": state}}],
        }
        del server.running[worker["metadata"]["name"]]
        server.put("pods", worker)
        return await cluster.ended(), [event["reason"] for event in server.objects["events"].values()]

    [status], events = run(play())
    assert (status["phase"], status["failures"], status["attempts"]) == ("Succeeded", 0, 2)
    assert "Preempted" in events


def scripted(*ranks):
    """Each rank sleeps, prints and exits as it is told, and waits for no other."""

    async def program(env, write, stopping):
        seconds, lines, code = ranks[int(env["NODE_RANK"])]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), seconds)
            return 143
        for line in lines:
            write(line)
        return code

    return program


@pytest.mark.parametrize(
    ("head", "spec", "reason", "attempts"),
    [
        ((10, [], 0), {}, "PodsNotConnected", 1),
        ((25, [note("InstallFailed")], 1), {}, "InstallFailed", 1),
        ((25, raising("OSError: a"), 1), {"trainer": BUNDLED}, "Error", 1),
        ((25, raising("OSError: a"), 1), {}, "Error", 4),
    ],
)
def test_a_pod_that_never_starts_neither_passes_nor_hides_a_failure(head, spec, reason, attempts):
    async def play():
        cluster = Cluster()
        server, server.program = cluster.server, scripted(head)
        create = server._create_pod

        def gate_the_worker(job, index):
            pod = create(job, index)
            pod["spec"]["schedulingGates"] = [{"name": "never"}] * index
            return pod

        server._create_pod = gate_the_worker
        cluster.submit(**spec)
        return await cluster.ended()

    [status] = run(play())
    assert (status["phase"], status["reason"], status["attempts"]) == ("Failed", reason, attempts)


def test_pods_that_only_run_one_after_the_other_do_not_succeed():
    async def play():
        cluster = Cluster(slots=1)
        cluster.server.program = scripted((10, [], 0), (10, [], 0))
        choice = cluster.server.chance.choice
        cluster.server.chance.choice = lambda among: among[0] if isinstance(among[0], dict) else choice(among)
        cluster.submit()
        return await cluster.ended()

    assert [status["reason"] for status in run(play())] == ["PodsNotConnected"]


def test_a_lost_pod_costs_no_retry_until_it_keeps_happening():
    async def play():
        cluster = Cluster()
        cluster.server.program = scripted((5, [note("PodLost")], 1), (6, [], 0))
        cluster.submit(trainer=BUNDLED)
        return await cluster.ended()

    [status] = run(play())
    assert (status["reason"], status["attempts"], status["failures"]) == ("PodLost", 4, 1)


@pytest.mark.parametrize("unseen", [False, True])
def test_an_eviction_is_not_blamed_on_an_error_that_rank_0_handled(unseen):
    async def program(env, write, stopping):
        if env["RLSWEEP_POD_GROUP"] != "1":
            return await asyncio.sleep(5, 0)
        if env["NODE_RANK"] == "1":
            await stopping.wait()
            leaving.set()
            return await asyncio.sleep(5, 0)
        for line in raising("ValueError: handled"):
            write(line)
        await leaving.wait()
        return 143

    async def play():
        cluster = Cluster()
        cluster.server.program = program
        await cluster.running(trainer=BUNDLED)
        await asyncio.sleep(10)
        cluster.operator.kill()
        cluster.server.delete_pod(cluster.pod(1)["metadata"]["name"])
        await asyncio.sleep(20 if unseen else 2)
        cluster.restart()
        return await cluster.ended()

    leaving = asyncio.Event()
    [status] = run(play())
    assert (status["phase"], status["failures"], status["attempts"]) == ("Succeeded", 0, 2)


@pytest.mark.parametrize("down", [10, 60])
def test_a_finished_worker_may_be_collected_while_the_operator_is_down(down):
    async def play():
        cluster = Cluster()
        cluster.server.program = scripted((40, [], 0), (5, [], 0))
        await cluster.running()
        worker = cluster.pod(1)["metadata"]["name"]
        await asyncio.sleep(3)
        cluster.operator.kill()
        await asyncio.sleep(down)
        cluster.server.remove("pods", worker)
        cluster.restart()
        return await cluster.ended()

    [status] = run(play())
    assert (status["phase"], status["attempts"]) == ("Succeeded", 1)


def test_a_worker_that_exits_with_0_when_we_stop_it_has_not_failed():
    now = datetime.now(UTC)
    stopped = Termination(
        0, now, "", Cause(reason="Interrupted", message=""), Cause(reason="TimedOut", message="")
    )
    head = SimpleNamespace(termination=Termination(1, now), was_only_stopped=False)
    worker = SimpleNamespace(termination=stopped, was_only_stopped=True)
    assert Ranks("trial", 1, pods={0: head, 1: worker}).failed == [head]


def test_a_lost_secret_is_made_again_and_pods_of_different_images_are_noticed():
    async def play():
        cluster = Cluster(slots=0)
        server = cluster.server
        sweep = cluster.submit(trainer=BUNDLED)
        server.remove("secrets", *await cluster.until(lambda: list(server.objects["secrets"])))
        server.slots = 2
        server._schedule()
        await cluster.until(lambda: cluster.statuses[0]["phase"] == "Running")
        for rank in (0, 1):
            cluster.pod(rank)["status"]["containerStatuses"][0]["imageID"] = f"sha256:{rank:064}"
            server.put("pods", cluster.pod(rank))
        return *await cluster.ended(), condition(sweep, "Degraded")

    status, degraded = run(play())
    assert (status["phase"], status["attempts"], degraded["reason"]) == ("Succeeded", 1, "MixedCode")


def test_placed_pods_that_cannot_start_give_way_in_the_end():
    async def play():
        cluster = Cluster()
        missing = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "missing", "key": "key"}}}
        cluster.submit(podTemplate={"spec": {"containers": [{"name": "trainer", "env": [missing]}]}})
        await asyncio.sleep(19 * 60)
        assert len(cluster.server.placed) == 2
        await cluster.until(lambda: not cluster.server.placed, 120)

    run(play())
