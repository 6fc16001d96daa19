"""What earlier releases stored must open whole, and a seed must give the trials that it gave then."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from in_process import cli_json
from release_record import SEARCHES, search
from rlsweep.api.loading import parse_sweep
from rlsweep.api.trial import Trial
from rlsweep.planning.history import History
from rlsweep.planning.plan import plan
from sweeps import RELEASES

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda p: p.name)


def holds(now, then):
    """Whether all of `then` is in `now`, which may have gained fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_a_clusters_objects_lose_nothing_and_give_the_same_answer(release):
    stored = json.loads((release / "cluster-sweep.json").read_text())
    bodies = json.loads((release / "cluster-trials.json").read_text())["items"]
    sweep, trials = parse_sweep(stored), [Trial.model_validate(body) for body in bodies]
    for opened, body in zip([sweep, *trials], [stored, *bodies], strict=True):
        assert holds(opened.to_dict(), {part: body[part] for part in ("spec", "status")})

    # An edit makes it work the answer out again from the Trials.
    sweep.metadata.generation += 1
    result = plan(sweep, History(sweep.spec.scoring, trials), datetime.now(UTC))
    assert result.trials == []
    assert holds(
        result.status.to_dict(), {key: stored["status"][key] for key in ("best", "rankings", "trials")}
    )


def test_an_interrupted_run_goes_on_from_its_checkpoint(release, laptop):
    shutil.copytree(release, laptop.path, dirs_exist_ok=True)
    best = laptop.run()["status"]["best"]
    assert (best["parameters"], best["value"], best["seeds"]) == ({"gain": 3}, 7.5, 2)

    first, _, resumed, *_ = laptop.trials("stored")
    assert Path(first["status"]["checkpoint"].removeprefix("file://"), "count").read_text() == "4"
    lines = (laptop.folder(resumed, "stored") / "result.json").read_text().splitlines()
    assert [json.loads(line)["iterations_since_restore"] for line in lines] == [1, 2, 1, 2]


@pytest.mark.parametrize("name", SEARCHES)
def test_a_seed_gives_the_same_parameters_and_trial_seeds(release, name, tmp_path):
    assert search(name, tmp_path) == json.loads((release / "searches.json").read_text())[name]


def test_a_checkpoint_that_pickles_our_classes_evaluates_and_resumes(release, laptop):
    """The stored GTrXL policy has learned RepeatAfterMe: it scores near 100, and a new one near 0."""
    shutil.copytree(release / "attention", laptop.path, dirs_exist_ok=True)
    [checkpoint] = laptop.runs.glob("attention/*/checkpoint_000008")
    pickled = b"".join(file.read_bytes() for file in checkpoint.rglob("*.pkl"))
    assert b"rlsweep_trainer.attention" in pickled and b"rlsweep_trainer.envs" in pickled
    assert cli_json("evaluate", checkpoint, "--episodes", 3)["mean"] > 90

    assert laptop.run()["status"]["best"]["checkpointStep"] == 11
    [trial] = laptop.trials("attention")
    lines = (laptop.folder(trial, "attention") / "result.json").read_text().splitlines()
    resumed = [json.loads(line) for line in lines[8:]]
    assert [(row["training_iteration"], row["iterations_since_restore"]) for row in resumed] == [
        (9, 1),
        (10, 2),
        (11, 3),
    ]
    assert all(row["env_runners"]["episode_return_mean"] > 90 for row in resumed)
