"""`export`, `delete` and `pull --tensorboard`, on run folders."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import rlsweep
from command_line import RLSWEEP
from in_process import cli, cli_json, refusal
from sweeps import ROOT, SCORE, grid, python

TRAIN = """
    os.makedirs(folder + "/runs/1")
    open(folder + "/runs/1/events.out.tfevents.1", "w").write(str(params["x"]))
    open(folder + "/model", "w").write(str(params["x"]))
    report(checkpoint="model", score=params["x"] / 3, loss=-params["x"])
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    spec = {"parameters": grid(x=[1, 2]), "tasks": [{"name": "a"}], "parallelism": 2}
    rlsweep.run(rlsweep.define("test", trainer=python(TRAIN), objective=SCORE, **spec), dir=runs, code=runs)
    return runs / "test"


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "runs/test")


def answers(folder):
    commands = (["best"], ["trials"], ["trials", "--grouped"], ["history"], ["compare"])
    texts = [cli(command, folder, *flags, "-o", "json").stdout for command, *flags in commands]
    return [text.replace(str(folder), "") for text in texts], cli("logs", folder).stdout


def test_an_export_outlives_the_sweep_and_can_be_moved(run, tmp_path):
    before = answers(run)
    assert cli("export", run, "--out", tmp_path / "saved").stdout == f"{tmp_path}/saved/test\n"
    assert "already exists" in refusal("export", run, "--out", tmp_path / "saved")
    cli("delete", run, "--files", "--yes")
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    assert not run.exists() and answers(moved / "test") == before
    assert Path(cli_json("best", moved)["tasks"][0]["checkpoint"].removeprefix("file://")).read_text() == "2"
    cli("pull", "test", "--dir", moved, "--trial", 0, "--out", tmp_path / "pulled")
    assert (tmp_path / "pulled/model").read_text() == "1"


def test_an_export_of_the_best_leaves_out_the_other_checkpoints(run, tmp_path):
    saved = rlsweep.attach("test", dir=run.parent).export(tmp_path / "saved", files="best")
    assert [file.read_text() for file in saved.glob("*/model")] == ["2"]
    assert len(list(saved.glob("*/runs/1/events*"))) == 2
    assert "--files all" in refusal("pull", saved, "--trial", 0, "--out", tmp_path / "pulled")


def test_deleting_an_export_without_files_leaves_those_of_the_original(run, tmp_path):
    saved = rlsweep.attach(str(run)).export(tmp_path / "saved", files="none")
    assert f"other file in file://{saved};" in cli("delete", saved, "--files", "--yes").stderr
    assert len(list(run.glob("*/model"))) == 2


def test_a_stored_export_opens(tmp_path):
    stored = shutil.copytree(ROOT / "tests/cli/stored/export-1", tmp_path / "test")
    assert cli_json("best", stored)["checkpoint"].startswith(f"file://{stored}/")
    assert [row["value"] for row in cli_json("history", stored, "--trial", 1)] == [2, 4]
    cli("pull", stored, "--out", tmp_path / "pulled")
    assert (tmp_path / "pulled/ckpt-2").read_text() == "2"


def test_a_stored_trial_with_past_attempts_opens_whole():
    stored = json.loads((ROOT / "tests/cli/stored/retried-trial.json").read_text())
    opened = rlsweep.Trial.model_validate(stored)
    assert [past.reason for past in opened.status.past_attempts] == ["Error", "Error"]
    assert opened.to_dict()["status"]["pastAttempts"] == stored["status"]["pastAttempts"]


def test_delete_says_what_is_lost_and_leaves_a_copy_of_the_scores(run):
    best, result = cli_json("best", run), cli("delete", run)
    assert "files stay" in result.stdout and "rlsweep export" in result.stderr
    assert len(list(run.glob("*/model"))) == 2 and "holds no sweep" in refusal("best", run)
    assert cli_json("best", result.stderr.split()[-1]) == best


def test_delete_with_files_asks_and_removes_only_its_own_folder(run):
    beside = shutil.copytree(run, run.with_name("test-2"))
    (next(run.glob("test-*-0")) / "link").symlink_to(beside)
    for answer, code, exists in (("", 1, True), ("n\n", 1, True), ("y\n", 0, False)):
        done = subprocess.run(
            [RLSWEEP, "delete", run, "--files"], input=answer, text=True, capture_output=True
        )
        assert (done.returncode, run.exists(), f"rlsweep export {run} " in done.stderr) == (
            code,
            exists,
            True,
        )
    assert len(list(beside.glob("*/model"))) == 2


def test_one_command_pulls_all_tensorboard_files(run, tmp_path):
    cli("pull", run, "--tensorboard", "--out", out := tmp_path / "tb")
    files = sorted(file for file in out.rglob("*") if file.is_file())
    assert [(file.parts[-4][-2:], file.read_text()) for file in files] == [("-0", "1"), ("-1", "2")]


def test_a_deleted_trial_is_noticed_and_not_trained_again(run):
    best = cli_json("best", run)
    (run / f"trials/{best['trial']}.json").unlink()
    result = cli("run", run, "--set", "parallelism=1")
    assert "TrialsDeleted" in result.stdout and cli_json("best", run) == best
    assert len(cli_json("trials", run)) == 1
    cli("pull", run, "--out", run.parent / "pulled")
    assert (run.parent / "pulled/model").read_text() == "2"


@pytest.mark.parametrize("deleted", [[1], [0, 1]])
def test_the_files_of_deleted_trials_are_still_exported(run, tmp_path, deleted):
    for index in deleted:
        next(run.glob(f"trials/*-{index}.json")).unlink()
    cli("run", run)
    for files, models in (("all", ["1", "2"]), ("best", ["2"])):
        told = cli("export", run, "--files", files, "--out", saved := tmp_path / files).stderr
        assert "TrialsDeleted" in told and "not saved" not in told
        assert [file.read_text() for file in sorted(saved.glob("test/*/model"))] == models
        assert cli_json("best", saved)["checkpoint"].startswith(f"file://{saved}/")
    cli("pull", run, "--tensorboard", "--out", tmp_path / "tb")
    assert len(list(tmp_path.glob("tb/*/runs/1/events*"))) == 2
    assert "has been deleted" in refusal("retry", run, 1)
    assert "winner has been deleted" in refusal("compare", run)
    assert cli_json("best", cli("delete", run).stderr.split()[-1])["value"] == 2 / 3


def test_history_tells_reports_that_are_gone_from_those_never_made(run):
    shutil.rmtree(run / "logs")
    assert "reports of loss are gone" in refusal("history", run, "--metric", "loss")
    assert "has not been reported" in refusal("history", run, "--metric", "lost")


def test_delete_leaves_the_users_own_files_in_a_run_folder(run):
    mine = [run / "train.py", run / "logs/mine.txt"]
    for file in mine:
        file.touch()
    assert "not its own stay" in cli("delete", run, "--files", "--yes").stdout
    assert sorted(file for file in run.rglob("*") if file.is_file()) == sorted(mine)


def test_an_export_follows_links_that_stay_inside(run, tmp_path):
    [trial] = run.glob("test-*-1")
    for name, target in {"latest": "runs", "runs/up": "..", "loop": "loop", "outside": tmp_path}.items():
        (trial / name).symlink_to(target)
    saved = rlsweep.attach("test", dir=run.parent).export(tmp_path / "saved") / trial.name
    assert (saved / "latest/1/events.out.tfevents.1").read_text() == "2"
    assert not any((saved / name).exists() for name in ("runs/up", "loop", "outside"))
    assert "not a run folder" in refusal("delete", tmp_path / "saved")
