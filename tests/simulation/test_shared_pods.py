"""trialsPerPod on the simulated cluster, with the stories and invariants of test_crashes.py."""

import asyncio
import dataclasses
import itertools
import json
import random

import pytest

from rlsweep.cluster.attempt_list import LIST_ANNOTATION
from rlsweep.cluster.attempt_reader import AttemptReader
from rlsweep.cluster.kube.resources import ApiError
from rlsweep.cluster.workloads.shared_log import PodLog
from simulated_cluster import FaultyKube
from simulated_supervisor import IDLE_SECONDS
from simulation.plots import THREE_TRIALS, draw
from simulation.story import Story, run
from simulation.test_crashes import (  # noqa: F401
    PBT,
    check_seeds,
    disturbed,
    no_error_of_our_own,
    quick_garbage_collection,
    search_methods,
)
from sweeps import condition


def sharing(plot, slots=2, steps=None, **spec):
    return dataclasses.replace(
        plot, spec=plot.spec | {"trialsPerPod": slots} | spec, steps=steps or plot.steps
    )


PLAIN = dataclasses.replace(THREE_TRIALS, flaky=None, stopped=None)
LONG = sharing(PLAIN, steps=40, maxTrials=4, parallelism=4)


def shared(seed):
    chance = random.Random(f"shared/{seed}")
    plot = sharing(search_methods(seed * 7).plot if seed % 3 else THREE_TRIALS, chance.choice((1, 2, 2, 3)))
    story = disturbed(dataclasses.replace(plot, queue=None if seed % 5 else "named"), seed, meddling=0.04)
    story.server.annotation_delays = chance.choice([(0, 0.5), (0, 0, 3), (0, 0, 0, 0, 20)])
    if seed % 4 == 1:
        story.server.misses_change = lambda *_: chance.random() < 0.2
    return story


def statuses(story):
    return [trial.get("status", {}) for trial in story.server.objects["trials"].values()]


async def until(holds, seconds=120):
    async with asyncio.timeout(seconds):
        while not holds():
            await asyncio.sleep(0.1)


async def all_running(story, count):
    sweep = story.begin()
    await until(lambda: sum((status.get("step") or 0) > 2 for status in statuses(story)) == count)
    return sweep


async def ended(story, sweep):
    await until(lambda: sweep["status"]["phase"] in ("Succeeded", "Failed"), 600)
    await until(lambda: not story.server.running, 3)
    await asyncio.sleep(1.1)


def test_sharing_pods_changes_no_result():
    story = Story(sharing(THREE_TRIALS))
    assert story.tell() == Story(THREE_TRIALS).tell()
    assert len(story.server.objects["jobs"]) == 1 and story.auditor.seen["neighbour"]


@pytest.mark.parametrize(
    ("plot", "every"), [(THREE_TRIALS, 1), (draw(1, PBT), 5)], ids=["three trials", "PBT"]
)
def test_a_crash_at_any_write_changes_nothing(plot, every):
    story = Story(sharing(plot))
    story.tell()

    def crash(write):
        return Story(sharing(plot), crash_at=("after", write))

    check_seeds(crash, range(1, story.writes + 1, every))


def test_crashes_faults_evictions_and_late_annotations_change_nothing():
    seen = check_seeds(shared, [*range(57), 255, 300, 410])
    assert min(seen["neighbour"], seen["warm pod"]) >= 40 and min(seen["pruned"], seen["clone"]) >= 3


def short(seed):
    chance = random.Random(f"short/{seed}")
    plot = sharing(THREE_TRIALS, chance.choice((1, 2)), maxTrials=12, parallelism=chance.choice((2, 3)))
    return disturbed(dataclasses.replace(plot, step_seconds=0.1), seed, meddling=0.04)


def test_short_trials_are_sent_ahead_and_yet_no_more_run_at_once():
    assert check_seeds(short, range(12))["sent ahead"] >= 50


def test_only_the_trial_that_kills_its_pod_is_blamed():
    story = Story(sharing(PLAIN, 3, steps=12, parallelism=3, maxTrials=7, retries=3))
    honest = story.program

    async def program(env, write, stopping):
        if env["RLSWEEP_TRIAL_NAME"].endswith("-1"):
            await asyncio.sleep(5)
            story.server.out_of_memory.add(statuses(story)[1]["attempt"]["pod"])
        return await honest(env, write, stopping)

    story.server.program = program
    run(story.play())
    assert not story.auditor.violation
    outcomes = [(status["reason"], status["failures"]) for status in statuses(story)]
    assert outcomes.pop(1) == ("OutOfMemory", 4) and set(outcomes) == {("Completed", 0)}
    assert sum(status["attempts"] for status in statuses(story)) == 5 + 6 + 2


@pytest.mark.parametrize("edit", [{"resources": {"limits": {"cpu": 2}}}, {"trialsPerPod": 3}])
def test_an_edit_drains_the_old_pods(edit):
    story = Story(sharing(PLAIN, steps=20, maxTrials=4))

    async def play():
        sweep = await all_running(story, 2)
        [old] = story.server.running
        story.server.edit("test", **edit)
        await until(lambda: all(status.get("phase") == "Succeeded" for status in statuses(story)[:2]))
        await until(lambda: old not in story.server.running, 1)
        await ended(story, sweep)
        return old

    old = run(play())
    story.auditor.check_end()
    assert [status["sharedPods"] == {"1": old} for status in statuses(story)] == [True, True, False, False]


def test_no_pod_stays_when_suspended_or_with_the_operator_down():
    story = Story(LONG)

    async def play():
        sweep = await all_running(story, 4)
        story.server.edit("test", suspend=True)
        await until(lambda: not story.server.running, 3)
        story.server.edit("test", suspend=False)
        await until(lambda: sum(status["phase"] == "Running" for status in statuses(story)) == 4)
        story.operators[0].kill()
        await until(lambda: not story.server.running, 40 + IDLE_SECONDS)
        story.start(0)
        await ended(story, sweep)

    run(play())
    assert not story.auditor.violation
    assert [(s["reason"], s["step"], s["attempts"]) for s in statuses(story)] == [("Completed", 40, 2)] * 4


def test_a_list_that_the_kubelet_misses_is_sent_again():
    story = Story(LONG)
    story.server.misses_change = lambda old, new: old.get(LIST_ANNOTATION) != new.get(LIST_ANNOTATION)

    async def play():
        sweep = await all_running(story, 4)
        assert [status["attempts"] for status in statuses(story)] == [1] * 4
        story.server.edit("test", suspend=True)
        await until(lambda: not story.server.running, 6)
        story.server.edit("test", suspend=False)
        await until(lambda: sweep["status"]["phase"] == "Succeeded")
        await until(lambda: not story.server.running, IDLE_SECONDS + 1)

    run(play())
    assert not story.auditor.violation
    assert [(status["phase"], status["attempts"]) for status in statuses(story)] == [("Succeeded", 2)] * 4


def test_a_pod_that_cannot_start_holds_no_trial_back():
    story = Story(sharing(PLAIN, steps=20, maxTrials=6, parallelism=4))

    def gate_all_but_the_first(job):
        if story.server.objects["jobs"]:
            job["spec"]["template"]["spec"]["schedulingGates"] = [{"name": "no-gpu"}]

    story.server.webhook = gate_all_but_the_first

    async def play():
        sweep = story.begin()
        await until(lambda: condition(sweep, "Stalled"), 15)
        await ended(story, sweep)

    run(play())
    story.auditor.check_end()
    starts = [status["startTime"] for status in statuses(story)]
    assert starts[3] < starts[4] and len(story.server.objects["jobs"]) == 1


def test_a_rotated_log_loses_no_exit_and_only_those_that_lost_lines_are_warned():
    story = Story(sharing(PLAIN, steps=12, maxTrials=2))

    async def program(env, write, stopping):
        for step in range(12):
            await asyncio.sleep(1)
            if step < 3 or env["RLSWEEP_TRIAL_NAME"].endswith("-0"):
                write('RLSWEEP {"metrics": {"score": 1, "enough": 0}}')
        return 0

    story.server.program = program

    async def play():
        sweep = await all_running(story, 2)
        story.operators[0].kill()
        await asyncio.sleep(15)
        for log in story.server.logs.values():
            log.clear()
        story.start(0)
        await ended(story, sweep)

    run(play())
    found = [(s["phase"], s["attempts"], [each["reason"] for each in s["warnings"]]) for s in statuses(story)]
    assert found == [("Succeeded", 1, ["ReportsLost"]), ("Succeeded", 1, [])]


def test_large_configs_take_turns_in_the_annotation():
    story, sizes = Story(sharing(PLAIN, 4, maxTrials=4, parallelism=4, config={"data": "x" * 90_000})), []

    def measure(plural, body, deleted):
        if text := plural == "pods" and body["metadata"]["annotations"].get(LIST_ANNOTATION):
            sizes.append((len(text), len(json.loads(text)["attempts"])))

    story.server.auditors.append(measure)
    story.tell()
    assert 180_000 < max(sizes)[0] < 256 * 1024 and max(sizes)[1] == 4


def test_a_deleted_trial_that_hangs_is_stopped_and_its_neighbour_is_not():
    story = Story(sharing(PLAIN, maxTrials=2))

    async def program(env, write, stopping):
        write('RLSWEEP {"step": 3, "metrics": {"score": 1}}')
        await stopping.wait()
        return 143

    story.server.program = program

    async def play():
        await all_running(story, 2)
        story.server.remove("trials", next(iter(story.server.objects["trials"])))
        await asyncio.sleep(70)

    run(play())
    [log] = story.server.logs.values()
    assert {line.split()[1][0] for line in log if " exit " in line} == {"0"}


@pytest.mark.parametrize(("kind", "method"), [(PodLog, "_sort"), (AttemptReader, "_read")])
@pytest.mark.parametrize("nth", [7, 16])
def test_an_error_of_our_own_while_reading_loses_no_line(monkeypatch, caplog, kind, method, nth):
    real, calls = getattr(kind, method), itertools.count()
    monkeypatch.setattr(kind, method, lambda *given: 1 / 0 if next(calls) == nth else real(*given))
    Story(sharing(PLAIN)).tell()
    assert len(caplog.records) == 1
    caplog.clear()


def test_trials_whose_log_cannot_be_read_end_by_the_termination_message(monkeypatch):
    async def log(*_):
        await asyncio.sleep(0.01)
        raise ApiError(500, "the kubelet cannot be reached")
        yield

    monkeypatch.setattr(FaultyKube, "log", log)
    story = Story(sharing(PLAIN, maxTrials=2))
    run(story.play())
    assert [(status["reason"], status["attempts"]) for status in statuses(story)] == [("NoMetric", 1)] * 2


def test_pods_that_are_deleted_before_they_start_are_backed_off_from():
    story = Story(sharing(PLAIN))

    async def delete(name, pod):
        story.server.delete_pod(name)

    story.server._run_pod = delete

    async def play():
        sweep = story.begin()
        await until(lambda: (condition(sweep, "Stalled") or {}).get("reason") == "BackingOff", 15)
        await asyncio.sleep(300)

    run(play())
    assert 5 < len(story.server.objects["jobs"]) < 15


def test_a_pod_that_cannot_start_costs_one_attempt():
    story = Story(sharing(PLAIN, 4, maxTrials=4, parallelism=4, retries=0))
    real = story.server._run_pod

    async def fail_once(name, pod):
        story.server._run_pod = real
        state = {"terminated": {"exitCode": 128, "reason": "StartError"}}
        pod["status"] = {"phase": "Failed", "containerStatuses": [{"name": "trainer", "state": state}]}
        story.server.put("pods", pod)

    story.server._run_pod = fail_once
    run(story.play())
    assert [status["reason"] for status in statuses(story)] == ["CannotLaunch", *["Completed"] * 3]
