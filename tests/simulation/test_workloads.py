"""What every workload must do, on the simulated cluster. Each test runs over the registry."""

import asyncio
import pkgutil
import random

import pytest

from rlsweep.api.loading import parse_sweep
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.trial_store import TrialStore
from rlsweep.cluster.workloads import WORKLOADS, workload_for
from rlsweep.planning import attempts
from rlsweep.planning.plan import settle
from rlsweep.runtime.contract import CannotLaunch
from simulated_cluster import SETTINGS, FaultyKube, VirtualLoop, now
from simulated_indexed_jobs import IndexedServer
from sweeps import grid, manifest

FIELDS = {"SharedWorkload": {"trialsPerPod": 2}, "MultiPodWorkload": {"podsPerTrial": 1}}


class Bench:
    """One trial, whose program prints a line each second for ten seconds and exits with 3."""

    def __init__(self, kind):
        self.kind, self.server = kind, IndexedServer(random.Random(0), self.program)
        self.runs = self.running = self.most_at_once = 0

    async def program(self, env, write, stopping):
        self.runs, self.running = self.runs + 1, self.running + 1
        self.most_at_once = max(self.most_at_once, self.running)
        for second in range(10):
            write(f"line {second}")
            await asyncio.sleep(1)
            if stopping.is_set():
                await asyncio.sleep(2)
                break
        self.running -= 1
        return 143 if stopping.is_set() else 3

    async def open(self, **spec):
        body = manifest(**spec, **FIELDS.get(self.kind.__name__, {}))
        body["metadata"]["namespace"] = "team"
        self.sweep = parse_sweep(self.server.put("sweeps", body))
        self.context = Context(FaultyKube(self.server, 0, lambda _: None, lambda _: None), SETTINGS, now)
        self.trials = TrialStore(self.context, self.sweep)
        [self.trial] = settle(self.sweep, self.trials.history, now()).trials
        self.trials.changed(self.trial)
        await self.trials.store()
        await self.restart()

    async def restart(self):
        """A new instance, which knows nothing of what the last one did."""
        self.workload = workload = self.kind(self.context, self.trials, lambda at: None)
        self.server.watchers[:] = [
            lambda kind, *event: kind.plural == "sweeps" or workload.on_event(kind, *event)
        ]
        await workload.relist()

    @property
    def attempt(self):
        return self.trial.status.attempt

    async def until(self, field, stopping=False):
        """Make passes as the operator does, until the attempt's state has that field."""
        for _ in range(300):
            if state := await self.workload.state(self.trial, self.attempt):
                self.attempt.pod = self.attempt.pod or state.pod
                if getattr(state, field):
                    return state
            if stopping:
                await self.workload.stop(self.trial, self.attempt)
            elif not self.workload.is_started(self.trial, self.attempt):
                await self.workload.start(self.sweep, self.trial, self.attempt)
            await self.workload.flush(self.sweep)
            await asyncio.sleep(0.1)
        raise AssertionError(f"the attempt never had a {field}")

    def close_attempt(self):
        self.workload.forget(self.trial.name, closed=True)
        self.trial.status.attempt = None


@pytest.fixture(params=WORKLOADS)
def bench(request):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        bench = Bench(pkgutil.resolve_name(WORKLOADS[request.param]))
        bench.run = runner.run
        yield bench


def test_a_sweep_with_no_new_field_gets_a_job_for_each_attempt():
    assert workload_for(parse_sweep(manifest()).spec) is pkgutil.resolve_name(WORKLOADS["Job"])


def test_an_attempt_runs_once_across_restarts_and_reports_its_exit(bench):
    bench.run(bench.open())
    assert bench.run(bench.workload.state(bench.trial, bench.attempt)) is None
    bench.run(bench.workload.start(bench.sweep, bench.trial, bench.attempt))
    bench.run(bench.restart())
    assert bench.run(bench.until("start_time")).termination is None
    bench.run(bench.restart())
    ended = bench.run(bench.until("termination")).termination
    assert (ended.code, ended.interruption, bench.runs) == (3, None, 1)


def test_output_resumes_from_the_stored_cursor(bench):
    lines, losses = [], []

    async def read():
        await bench.open()
        await bench.until("start_time")
        first = bench.workload.output(bench.trial, bench.attempt, lines.append, losses.append)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(first.run(), 4)
        assert 0 < len(lines) < 10
        bench.attempt.cursor = str(first.cursor)
        await bench.restart()
        await bench.until("termination")
        second = bench.workload.output(bench.trial, bench.attempt, lines.append, losses.append)
        second.finish()
        await second.run()

    bench.run(read())
    assert (lines, losses) == ([b"line %d" % second for second in range(10)], [])


def test_a_stopped_attempt_gets_sigterm_and_counts_as_interrupted(bench):
    bench.run(bench.open())
    bench.run(bench.until("start_time"))
    ended = bench.run(bench.until("termination", stopping=True)).termination
    assert (ended.code, ended.interruption.reason) == (143, "Interrupted")


@pytest.mark.parametrize("started", [False, True])
def test_an_attempt_that_is_stopped_early_ends_without_running(bench, started):
    bench.run(bench.open())
    if started:
        bench.run(bench.workload.start(bench.sweep, bench.trial, bench.attempt))
    assert bench.run(bench.until("termination", stopping=True)).termination.interruption
    bench.run(asyncio.sleep(30))
    assert bench.runs == 0


def test_a_deleted_pod_is_an_interruption(bench):
    async def delete():
        await bench.open()
        bench.server.delete_pod((await bench.until("start_time")).pod)
        return (await bench.until("termination")).termination

    ended = bench.run(delete())
    assert (ended.interruption.reason, ended.failure) == ("Interrupted", None)


def test_the_next_attempt_waits_until_the_last_one_has_exited(bench):
    async def replace():
        await bench.open()
        await bench.until("start_time")
        bench.close_attempt()
        attempts.begin(bench.trial, bench.sweep.spec, now())
        await bench.until("start_time")

    bench.run(replace())
    assert (bench.runs, bench.most_at_once) == (2, 1)


def test_cleaning_up_stops_what_a_closed_attempt_left_running(bench):
    bench.run(bench.open())
    bench.run(bench.until("start_time"))
    bench.close_attempt()
    bench.run(bench.workload.flush(bench.sweep))
    bench.run(bench.workload.clean_up())
    bench.run(asyncio.sleep(4))
    assert (bench.runs, bench.running) == (1, 0)


def test_a_trial_that_can_never_start_raises(bench):
    bench.run(bench.open(parameters=grid(x=["\0"]), trainer={"command": ["train", "${params.x}"]}))
    with pytest.raises(CannotLaunch, match=r"trainer\.command"):
        bench.run(bench.until("start_time"))
