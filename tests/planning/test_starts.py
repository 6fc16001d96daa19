"""startFrom and startPoints."""

import pytest

from playground import Playground
from rlsweep.api.loading import BadInput, parse_sweep
from rlsweep.cluster.settings import Settings
from rlsweep.cluster.workloads.job_manifest import job_for
from sweeps import SCORE, grid, manifest

START = {"startFrom": "pvc://claim/old/old-1/c10", "startStep": 10, "objective": SCORE}


@pytest.mark.parametrize(
    ("printed", "steps"), [([None, None], [11, 12]), ([11, 12], [11, 12]), ([1, 2], [11, 12])]
)
def test_steps_go_on_however_the_program_numbers_them(printed, steps):
    play = Playground(**START)
    for step in printed:
        play.report(0, step, score=1)
    assert [point.step for point in play[0].status.curve] == steps


def test_a_program_with_nothing_left_to_train_is_told_so():
    play = Playground(**START)
    play.exit(0)
    assert play[0].status.reason == "NothingLeft" and "--set config" in play.status.ending.message


@pytest.mark.parametrize("parallelism", [1, 3, 8])
def test_each_seed_of_each_configuration_takes_its_own_checkpoint(parallelism):
    points = [{"checkpoint": f"pvc://c/{task}/{seed}", "task": task} for task in "ab" for seed in (0, 1)]
    tasks = [{"name": "a"}, {"name": "b"}]
    play = Playground(
        startPoints=points, tasks=tasks, repeats=2, parameters=grid(x=[1, 2]), parallelism=parallelism
    )
    play.run_all()
    assert [t.spec.start.checkpoint[-3:] for t in play.trials] == ["a/0", "b/0", "a/1", "b/1"] * 2


def test_a_pod_mounts_the_earlier_sweep_read_only_until_it_has_a_checkpoint_of_its_own():
    def container():
        settings = Settings(namespace="system", operator_image="operator", trainer_image="trainer")
        pod = job_for(play.sweep, play[0], settings)["spec"]["template"]["spec"]
        assert sum("persistentVolumeClaim" in volume for volume in pod["volumes"]) == 1
        return pod["containers"][0], {each["name"]: each["value"] for each in pod["containers"][0]["env"]}

    play = Playground(**START)
    trainer, env = container()
    [mount] = [each for each in trainer["volumeMounts"] if each.get("subPath") == "old"]
    assert mount["readOnly"] and env["RLSWEEP_CHECKPOINT"] == f"{mount['mountPath']}/old-1/c10"
    play.report(0, 11, "c11", score=1)
    play.exit(0, 143, interrupted=True)
    assert container()[1]["RLSWEEP_CHECKPOINT"].endswith(f"/{play[0].name}/c11")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"startFrom": "pvc://claim/../other"}, "plain path"),
        ({"startFrom": "pvc://claim"}, "pvc://CLAIM/PATH"),
        ({"startFrom": "file://relative/path"}, "ABSOLUTE"),
        ({"startFrom": "s3://bucket/a"}, "cannot read a bucket"),
        (
            {
                "startPoints": [{"checkpoint": "pvc://a/b", "task": "a"}],
                "tasks": [{"name": "a"}, {"name": "b"}],
            },
            "task b",
        ),
        (
            {"startPoints": [{"checkpoint": "pvc://a/b", "task": "mase"}], "tasks": [{"name": "maze"}]},
            "mean maze",
        ),
        ({"retryTrials": {"test-1": 1}}, "index"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cure(spec, words):
    with pytest.raises(BadInput, match=words):
        parse_sweep(manifest(**spec))
