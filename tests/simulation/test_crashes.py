"""The operator against a simulated cluster: see simulated_cluster.py for what is real and what is not."""

import asyncio
import collections
import functools
import itertools
import json
import logging
import random

import pytest

from rlsweep.cluster.kube.health import PATIENCE
from simulated_cluster import SETTINGS, FaultyKube, Operator, Server, VirtualLoop
from sweeps import SCORE, manifest

SPEC = {
    "parameters": [{"name": "x", "float": {"min": 1, "max": 2}}],
    "maxTrials": 3,
    "parallelism": 2,
    "retries": 1,
    "objective": SCORE | {"scope": "Average"},
    "stop": {"enough": 1},
    "storage": {"claimName": "sweeps"},
}


class Story:
    """A sweep whose trial 0 runs to its end, 1 fails once, and 2 meets a stop criterion."""

    def __init__(self, seed, fault_rate=0.0, crash_rate=0.0, crash_at=None, meddling=False, operators=1):
        self.chance = random.Random(seed)
        self.fault_rate, self.crash_rate, self.crash_at = fault_rate, crash_rate, crash_at
        self.meddling, self.identities = meddling, range(operators)
        self.server = Server(self.chance, self.program)
        self.operators, self.writes, self.failed = {}, 0, False
        self.writers, self.finishes, self.broken = set(), collections.Counter(), []

    async def program(self, env, write, stopping):
        index = int(env["RLSWEEP_TRIAL_NAME"].rpartition("-")[2])
        x = json.loads(env["RLSWEEP_SETUP"])["params"]["x"]
        stored = self.server.objects["trials"][env["RLSWEEP_TRIAL_NAME"]]["status"]
        if (
            index in self.writers
            or len(self.writers) >= SPEC["parallelism"]
            or stored["phase"] == "Succeeded"
        ):
            self.broken.append(f"trial {index} ({stored['phase']}) started beside {self.writers}")
        self.writers.add(index)
        try:
            for step in range(int(env.get("RLSWEEP_CHECKPOINT", "-0").rpartition("-")[2]) + 1, 5):
                # Long enough for progress to be stored while it runs.
                await asyncio.sleep(1)
                if stopping.is_set():
                    return 0
                write("some other output")
                metrics = {"score": x * step**2, "enough": index == 2 and step == 3}
                # No step is given, so a line that is read twice or never would change the score.
                write(
                    "RLSWEEP "
                    + json.dumps({"metrics": metrics, "checkpoint": None if step % 2 else f"c-{step}"})
                )
                if (index, step, self.failed) == (1, 3, False):
                    self.failed = True
                    return 1
            self.finishes[index] += 1
            return 0
        finally:
            self.writers.remove(index)

    def start(self, identity):
        before, after = (functools.partial(self.at_write, identity, when) for when in ("before", "after"))
        kube = FaultyKube(self.server, self.fault_rate, before, after)
        self.operators[identity] = Operator(kube, f"operator-{identity}")

    def at_write(self, identity, when, kube):
        self.writes += when == "before"
        if not kube.dead and ((when, self.writes) == self.crash_at or self.chance.random() < self.crash_rate):
            self.operators[identity].kill()

    def meddle(self):
        if self.server.running and self.chance.random() < 0.1:
            self.server.delete_pod(self.chance.choice(list(self.server.running)))
        suspended = self.server.objects["sweeps"]["test"]["spec"].get("suspend", False)
        if self.chance.random() < (0.3 if suspended else 0.03):
            self.server.edit("test", suspend=not suspended)

    async def begin(self):
        sweep = manifest(**SPEC)
        sweep["metadata"]["namespace"] = "team"
        self.server.put("sweeps", sweep)
        for identity in self.identities:
            self.start(identity)
        return sweep

    async def tell(self):
        sweep = await self.begin()
        for _ in range(3000):
            await asyncio.sleep(0.5)
            if sweep.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                break
            for identity, operator in self.operators.items():
                if operator.kube.dead and self.chance.random() < 0.2:
                    self.start(identity)
            if self.meddling:
                self.meddle()
        trials = [
            trial | {"status": trial.get("status", {})} for trial in self.server.objects["trials"].values()
        ]
        assert sweep["status"]["phase"] == "Succeeded", (sweep["status"], trials)
        assert not self.broken
        if not self.meddling:
            assert max(self.finishes.values()) == 1
            assert (len(self.server.logs), [t["status"]["failures"] for t in trials]) == (4, [0, 1, 0])
        keys = ("phase", "reason", "value", "step", "checkpoint")
        return sweep["status"]["best"], [(t["spec"], [t["status"][key] for key in keys]) for t in trials]


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


@pytest.fixture(autouse=True)
def no_error_of_our_own(caplog):
    caplog.set_level(logging.ERROR, "rlsweep")
    yield
    assert not caplog.get_records("call")


@pytest.fixture(scope="module")
def undisturbed():
    story = Story(0)
    return run(story.tell()), story.writes


def test_the_story_goes_as_told(undisturbed):
    (_, trials), _ = undisturbed
    means = [outcome[2] / spec["parameters"]["x"] for spec, outcome in trials]
    assert means == pytest.approx([30 / 4, 30 / 4, 14 / 3])


def test_a_crash_before_or_after_any_write_changes_nothing(undisturbed):
    expected, writes = undisturbed
    for moment in itertools.product(("before", "after"), range(1, writes + 1)):
        assert run(Story(0, crash_at=moment).tell()) == expected, moment


@pytest.mark.parametrize("hundred", range(10))
def test_crashes_faults_rivals_and_preemption_change_nothing(undisturbed, hundred):
    for seed in range(100 * hundred, 100 * hundred + 100):
        story = Story(
            seed, fault_rate=0.06, crash_rate=0.02, meddling=seed % 2, operators=1 + (seed % 5 == 0)
        )
        try:
            assert run(story.tell()) == undisturbed[0]
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error


@pytest.mark.parametrize("deaf", [False, True])
def test_liveness_tells_a_dead_watch_from_a_quiet_one(deaf):
    async def problem():
        story = Story(0)
        await story.begin()
        await asyncio.sleep(1)
        if deaf:
            story.server.watchers.clear()
        await asyncio.sleep(2 * PATIENCE.total_seconds())
        return story.operators[0].context.health.problem

    assert ("never showed" in (run(problem()) or "")) == deaf


def test_an_invalid_edit_starts_no_trial_and_abandons_none():
    async def phases():
        story = Story(0)
        sweep = await story.begin()
        while len(story.writers) < 2:
            await asyncio.sleep(0.1)
        story.server.edit("test", resources={"limits": {"memory": 512}})
        await asyncio.sleep(60)
        stalled = [c["reason"] for c in sweep["status"]["conditions"] if c["status"] == "True"]
        held = [trial["status"]["phase"] for trial in story.server.objects["trials"].values()]
        story.server.edit("test", resources={})
        await asyncio.sleep(60)
        return stalled, held, sweep["status"]["trials"]["succeeded"]

    assert run(phases()) == (["InvalidSpec"], ["Succeeded", "Pending"], 3)


def test_only_the_latest_jobs_are_kept(monkeypatch):
    monkeypatch.setattr(SETTINGS, "keep_finished_jobs", 1)
    story = Story(0)
    run(story.tell())
    last = max(story.server.objects["trials"].values(), key=lambda trial: trial["status"]["completionTime"])
    kept = {job["metadata"]["labels"]["rlsweep.dev/trial"] for job in story.server.objects["jobs"].values()}
    assert kept == {last["metadata"]["name"]}
