"""A Sweep and its Trials are restored under new uids, while the operator runs and crashes."""

import asyncio
import random

import pytest

from simulated_cluster import clone, stamp
from simulation.plots import THREE_TRIALS
from simulation.story import Story, run
from sweeps import condition


def finished(story):
    sweep = story.server.objects["sweeps"]["test"]
    status = sweep.get("status", {})
    return status.get("phase") == "Succeeded" and status.get("observedUID") == sweep["metadata"]["uid"]


async def back_up(seconds):
    story = Story(THREE_TRIALS)
    story.begin()
    await asyncio.sleep(seconds)
    story.operators[0].kill()
    return story, {kind: clone(list(story.server.objects[kind].values())) for kind in ("sweeps", "trials")}


async def restore(earlier, backup, seed):
    """As Velero does: each object is created without its owner and its status, and then given its status."""
    story, chance = Story(THREE_TRIALS, seed, fault_rate=0.05, crash_rate=0.05), random.Random(seed)
    server, started = story.server, []
    server.auditors.clear()
    story.auditor.on_program_start = lambda env: started.append(env["RLSWEEP_TRIAL_NAME"])
    story.checkpoints = earlier.checkpoints
    story.start(0)
    objects = [(kind, body) for kind, bodies in backup.items() for body in bodies]
    chance.shuffle(objects)
    for kind, body in objects:
        kept = {
            key: body["metadata"][key]
            for key in ("name", "namespace", "labels", "annotations")
            if key in body["metadata"]
        }
        kept |= {"uid": f"restored-{body['metadata']['uid']}", "creationTimestamp": stamp(), "generation": 1}
        server.put(kind, new := {"metadata": kept, "spec": body["spec"]})
        await asyncio.sleep(chance.uniform(0, 5))
        server.put(kind, new | {"status": body["status"]})
    for _ in range(300):
        await asyncio.sleep(1)
        if story.operators[0].kube.dead:
            story.start(0)
    assert finished(story)
    return server.objects, started


@pytest.mark.parametrize("seed", range(12))
def test_a_restore_keeps_every_result_and_trains_only_what_was_unfinished(seed):
    async def play():
        whole = (await back_up(120))[1]
        earlier, backup = await back_up(random.Random(seed).choice([6, 9, 120]))
        for trial in backup["trials"] if seed % 2 else ():
            # As for an attempt in a new shared pod, whose log has no line yet.
            trial["status"].get("attempt", {})["cursor"] = " 0"
        await asyncio.sleep(86_400)
        objects, started = await restore(earlier, backup, seed)
        assert all(trial["status"]["runningSeconds"] < 200 for trial in objects["trials"].values())
        ended = {t["metadata"]["name"] for t in backup["trials"] if t["status"]["phase"] == "Succeeded"}
        assert not ended & set(started) and len(set(started)) == 3 - len(ended)
        assert objects["sweeps"]["test"]["status"]["best"] == whole["sweeps"][0]["status"]["best"]
        assert objects["trials"].keys() == {trial["metadata"]["name"] for trial in whole["trials"]}

    run(play())


def test_deleting_all_trials_is_noticed_and_putting_them_back_trains_nothing():
    async def play():
        story = Story(THREE_TRIALS)
        sweep, server = story.begin(), story.server
        await asyncio.sleep(120)
        server.auditors.clear()
        before, trials, jobs = (
            clone(sweep["status"]),
            clone(server.objects["trials"]),
            set(server.objects["jobs"]),
        )

        async def degraded():
            story.operators[0].controller.on_trial_deleted(sweep["metadata"]["uid"])
            server.edit("test", parallelism=sweep["spec"]["parallelism"] + 1)
            await asyncio.sleep(20)
            assert (sweep["status"]["best"], set(server.objects["jobs"])) == (before["best"], jobs)
            return (condition(sweep, "Degraded") or {}).get("reason")

        server.objects["trials"].clear()
        story.operators[0].controller.on_trial_deleted(sweep["metadata"]["uid"])
        await asyncio.sleep(5)
        assert condition(sweep, "Degraded")["reason"] == "TrialsDeleted"
        for body in trials.values():
            server.put("trials", {"metadata": body["metadata"], "spec": body["spec"]})
        assert await degraded() == "TrialsDeleted"
        for body in trials.values():
            server.put("trials", body | {"metadata": body["metadata"] | {"ownerReferences": []}})
        assert await degraded() is None

    run(play())


def test_a_finished_sweep_that_is_overwritten_with_its_earlier_status_finishes_again():
    async def play():
        story = Story(THREE_TRIALS)
        server, started = story.server, []
        story.begin()
        await asyncio.sleep(6)
        backup = {kind: clone(server.objects[kind]) for kind in ("sweeps", "trials")}
        await asyncio.sleep(120)
        best = clone(server.objects["sweeps"]["test"]["status"]["best"])
        server.auditors.clear()
        story.auditor.on_program_start = started.append
        for kind, bodies in backup.items():
            for name, body in bodies.items():
                server.put(kind, server.objects[kind][name] | {"status": body["status"]})
        assert not finished(story)
        await asyncio.sleep(120)
        assert finished(story) and server.objects["sweeps"]["test"]["status"]["best"] == best

    run(play())
