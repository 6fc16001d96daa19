"""Runs one sweep on the simulated cluster, with crashes, faults and meddling that a seed determines."""

import asyncio
import functools
import json
import random
from unittest import mock

from simulated_cluster import FaultyKube, Operator, Queue, Server, VirtualLoop, VirtualThread
from simulated_supervisor import IDLE_SECONDS
from simulation.invariants import Auditor
from simulation.plots import train

_TICK = 0.5
_LONGEST = 1500


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


class Story:
    """`meddling` is the chance, in each half second, that somebody deletes a pod or suspends the Sweep."""

    def __init__(
        self, plot, seed=0, fault_rate=0.0, crash_rate=0.0, crash_at=None, meddling=0.0, operators=1
    ):
        self.plot, self.chance = plot, random.Random(seed)
        self.fault_rate, self.crash_rate, self.crash_at = fault_rate, crash_rate, crash_at
        self.meddling, self.identities = meddling, range(operators)
        self.server = Server(self.chance, self.program)
        self.auditor = Auditor(plot, self.server, meddling)
        self.queue = Queue(self.server, quota=self.chance.choice((1, 2, 3))) if plot.queue else None
        self.operators, self.writes, self.failed = {}, 0, False
        # The volume: by path, the step and the weights of each checkpoint.
        self.checkpoints = {}

    async def program(self, env, write, stopping):
        plot, index = self.plot, int(env["RLSWEEP_TRIAL_NAME"].rpartition("-")[2])
        x, seed = json.loads(env["RLSWEEP_SETUP"])["params"]["x"], int(env["RLSWEEP_SEED"])
        self.auditor.on_program_start(env)
        start, weights = self.checkpoints.get(env.get("RLSWEEP_CHECKPOINT"), (0, 0.0))

        def save(step):
            self.checkpoints[f"{env['RLSWEEP_TRIAL_DIR']}/c-{step}"] = step, weights
            return f"c-{step}"

        for step in range(start + 1, plot.steps + 1):
            # Long enough for progress to be stored while it runs.
            await asyncio.sleep(plot.step_seconds)
            if stopping.is_set():
                if plot.saves_on_sigterm and step - 1 > start:
                    write("RLSWEEP " + json.dumps({"checkpoint": save(step - 1)}))
                return 0
            weights = train(weights, x, seed, step)
            checkpoint = None if step % plot.checkpoint_every else save(step)
            fateful = step == plot.steps - 1
            if fateful and index == plot.broken:
                return 1
            write("some other output")
            metrics = {"score": weights, "enough": fateful and index == plot.stopped}
            # No step is given, so a line that is read twice or never would shift all the later ones.
            write("RLSWEEP " + json.dumps({"metrics": metrics, "checkpoint": checkpoint}))
            if fateful and index == plot.flaky and not self.failed:
                self.failed = True
                return 1
        return 0

    def sampler_thread(self, target, args, **_):
        self.auditor.on_suggestion_request(*args)
        return VirtualThread(self.chance, target, args)

    def start(self, identity):
        before, after = (functools.partial(self.at_write, identity, when) for when in ("before", "after"))
        kube = FaultyKube(self.server, self.fault_rate, before, after)
        self.operators[identity] = Operator(kube, f"operator-{identity}")

    def at_write(self, identity, when, kube):
        self.writes += when == "before"
        if not kube.dead and ((when, self.writes) == self.crash_at or self.chance.random() < self.crash_rate):
            self.operators[identity].kill()

    def meddle(self):
        pods = self.server.objects["pods"]
        alive = [name for name, pod in pods.items() if pod["status"]["phase"] in ("Pending", "Running")]
        if alive and self.chance.random() < self.meddling:
            self.server.delete_pod(self.chance.choice(alive))
        suspended = self.server.objects["sweeps"]["test"]["spec"].get("suspend", False)
        if self.chance.random() < (0.3 if suspended else 0.3 * self.meddling):
            self.server.edit("test", suspend=not suspended)

    def begin(self):
        sweep = self.plot.manifest
        self.server.put("sweeps", sweep)
        for identity in self.identities:
            self.start(identity)
        return sweep

    async def play(self):
        sweep = self.begin()
        for _ in range(int(_LONGEST / _TICK)):
            await asyncio.sleep(_TICK)
            if self.auditor.violation or sweep.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                break
            for identity, operator in self.operators.items():
                if operator.kube.dead and self.chance.random() < 0.2:
                    self.start(identity)
            if self.meddling:
                self.meddle()
            if self.queue:
                self.queue.tick(preemption_rate=0.05)
        # The Job controller needs a moment to see the last pod end.
        await asyncio.sleep(1.1)
        if "trialsPerPod" in self.plot.spec:
            await asyncio.sleep(max(self.server.annotation_delays) + 3)
        if self.server.misses_change:
            # The sweep's last word to a pod is not repeated, because an idle pod ends by itself.
            await asyncio.sleep(IDLE_SECONDS)
        for task in self.server.tasks:
            if task.done():
                task.result()

    def tell(self):
        """Runs the sweep to its end and checks every invariant. Returns the winner and the Trials."""
        # With a stopped clock, the speed of this machine cannot cut a sampler's turn short.
        with (
            mock.patch("rlsweep.background.threading", Thread=self.sampler_thread),
            mock.patch("rlsweep.background.time", monotonic=lambda: 0),
        ):
            run(self.play())
        self.auditor.check_end()
        keys = ("phase", "reason", "value", "step", "checkpoint", "curve")
        trials = [(t["spec"], {key: t["status"].get(key) for key in keys}) for t in self.auditor.trials]
        for (_, status), trial in zip(trials, self.auditor.trials, strict=True):
            # A rung that is reached again after a restart gets a later place.
            status["rungs"] = [rung | {"place": None} for rung in trial["status"].get("rungs", [])]
        return self.server.objects["sweeps"]["test"]["status"].get("best"), trials
