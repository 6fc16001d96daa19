import csv
import io
import os
import pty
import shutil
import subprocess
from datetime import timedelta

import pytest
import yaml

import rlsweep
from command_line import RLSWEEP, until
from in_process import cli, cli_json, refusal
from playground import Playground
from rlsweep.api.base import Cause
from rlsweep.cli.board import board
from rlsweep.client.eta import TimeLeft, time_left
from rlsweep.planning import attempts
from sweeps import SCORE, STEPPER, grid, manifest, python

FORMULA = '=HYPERLINK("x");[bold]é\x1b[2J'
# Trial 0 has the lowest loss at some step, trial 1 the lowest at its end, and trial 2 the best score.
TRAIN = """
    print("hello from", params["x"])
    if params["x"] == 3:
        raise SystemExit("no luck")
    for step, loss in enumerate([[5, 0, 4], [3, 2, 1], [6, 6, 6]][params["x"]], 1):
        os.makedirs(f"{folder}/c[{step}]/deep")
        open(f"{folder}/c[{step}]/deep/weights", "w").write(f"{params['x']} {step}")
        os.symlink(sys.executable, f"{folder}/c[{step}]/outside")
        report(checkpoint=f"c[{step}]", score=params["x"] - 1.5, loss=loss)
"""


@pytest.fixture(scope="module")
def at(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    parameters = grid(x=[0, 1, 2, 3], note=[FORMULA])
    sweep = rlsweep.define(
        "test", trainer=python(TRAIN), parameters=parameters, objective=SCORE, parallelism=4
    )
    rlsweep.run(sweep, dir=runs)
    return "test", "--dir", runs


@pytest.mark.parametrize(
    ("question", "x", "value", "step"),
    [
        ("", 2, 0.5, 3),
        ("--mode min", 0, -1.5, 3),
        ("--metric loss --mode min", 1, 1, 3),
        ("--metric loss --mode min --scope best", 0, 0, 2),
        ("--metric loss --mode MIN --scope Best --window 2", 1, 1.5, 3),
        ("--metric loss --mode max --scope average", 2, 6, 3),
    ],
)
def test_best_answers_any_question_after_the_fact(at, question, x, value, step):
    best = cli_json("best", *at, *question.split())
    assert (best["parameters"]["x"], best["value"], best["step"]) == (x, value, step)
    assert best["checkpoint"].endswith(f"-{x}/c[{step}]")


def test_a_question_that_cannot_be_answered_says_why(at):
    assert "did you mean loss?" in refusal("best", *at, "--metric", "los", "--mode", "min")
    assert "--mode max or --mode min" in refusal("best", *at, "--metric", "loss")
    assert "no ranking fast" in refusal("best", *at, "--ranking", "fast")


def test_trials_whose_logs_are_lost_are_named_and_left_out(at, tmp_path):
    shutil.copytree(at[2] / "test", tmp_path / "test", symlinks=True)
    [log] = tmp_path.glob("test/logs/*-0.log")
    log.write_text(log.read_text().split("\n", 2)[2])
    answer = cli("best", tmp_path / "test", "--metric", "loss", "--mode", "min", "--scope", "best")
    assert "1 at step 3" in answer.stdout
    assert f"1 of 3 trials, such as {log.stem}, are left out" in answer.stderr


def test_pull_copies_a_checkpoint_and_nothing_from_outside(at, tmp_path):
    def pulled(*flags):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        cli("pull", *at, "--out", out, *flags)
        return {str(file.relative_to(out)): file.read_text() for file in out.rglob("*") if file.is_file()}

    assert pulled() == {"deep/weights": "2 3"}
    assert pulled("--metric", "loss", "--mode", "min", "--scope", "best") == {"deep/weights": "0 2"}
    assert pulled("--trial", "1", "--path", "c[1]/deep/weights") == {"weights": "1 1"}
    assert {"params.json", "c[2]/deep/weights"} < set(pulled("--path", "."))
    assert "exists" in refusal("pull", *at, "--out", tmp_path)
    for flags, words in (
        (["--path", "../logs"], "outside the trial's folder"),
        (["--export"], "has no export"),
        (["--trial", "3"], "has reported no checkpoint"),
        (["--trial", "9"], "an index up to 3"),
    ):
        assert words in refusal("pull", *at, "--out", tmp_path / "none", *flags)
    assert not (tmp_path / "none").exists()


def test_users_text_stays_text(at):
    rows = list(csv.DictReader(io.StringIO(cli("trials", *at, "-o", "csv").stdout_bytes.decode("utf-8-sig"))))
    assert (rows[0]["params/note"], rows[0]["value"], rows[0]["metrics/loss"]) == (
        f"'{FORMULA}",
        "-1.5",
        "4.0",
    )
    for command in (
        ["trials", *at, "-o", "wide"],
        ["best", *at],
        ["list", *at[1:], "-o", "wide"],
        ["watch", *at],
    ):
        shown = cli(*command).stdout
        assert "[bold]é" in shown and "\x1b" not in shown
    assert yaml.safe_load(cli("trials", *at, "-o", "yaml").stdout) == cli_json("trials", *at)


def test_ranked_trials_come_best_first(at):
    assert [trial["spec"]["index"] for trial in cli_json("trials", *at, "--ranked")] == [2, 1, 0, 3]


def test_logs_of_one_trial_or_of_all_with_prefixes(at):
    assert cli("logs", *at, "3").stdout == "hello from 3\nno luck\n"
    assert cli("logs", *at, "3", "--tail", "1", "-f").stdout == "no luck\n"
    names = [trial["metadata"]["name"] for trial in cli_json("trials", *at)]
    lines = cli("logs", *at, "--no-reports").stdout.splitlines()
    assert lines == [*(f"[{name}] hello from {x}" for x, name in enumerate(names)), f"[{names[3]}] no luck"]


def test_watch_and_logs_follow_a_run_to_its_end(laptop):
    spec = {"config": {"steps": 3, "hold": 3, "pause": 0}, "parameters": grid(x=[1, 2]), "objective": SCORE}
    running = laptop.start(manifest(trainer=python(STEPPER), **spec))
    sweep = rlsweep.attach("test", dir=laptop.runs)
    until(
        lambda: (laptop.runs / "test/sweep.json").exists() and any(t.status.step == 2 for t in sweep.trials())
    )
    with pytest.raises(TimeoutError, match="still Running"):
        sweep.wait(timeout=0)
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    watch = subprocess.Popen([RLSWEEP, "watch", laptop.runs / "test"], stdout=terminal, env=env)
    shown = b""
    while "▁█".encode() not in shown:
        shown += os.read(screen, 4096)
    lines = sweep.logs(follow=True)
    seen = [next(lines)]
    (laptop.runs / "test/go").touch()
    seen += lines
    while b"test Succeeded" not in shown:
        shown += os.read(screen, 4096)
    assert [name[-1] for name, _ in seen].count("1") == 3 and len(seen) == 6
    assert (watch.wait(), running.wait(), b"test: Running, 0/2 done" in shown) == (0, 0, True)


def test_watching_a_run_that_was_killed_says_so(laptop):
    running = laptop.start(manifest(trainer=python("time.sleep(60)")))
    until(lambda: [trial["status"]["phase"] for trial in laptop.trials()] == ["Running"])
    running.kill()
    running.wait()
    assert "no rlsweep process is running" in cli("watch", "test", "--dir", laptop.runs, code=1).stdout
    assert cli("list", "--dir", laptop.runs).stdout.split()[-1] == "Interrupted"


def test_the_time_left_does_not_depend_on_how_done_is_displayed():
    play = Playground(parameters=grid(x=range(3)), objective=SCORE, confirm={"top": 1, "seeds": 2})
    play.start(0)
    play.wait(10)
    play.finish(0, 1)
    play.status.done = "one of five"
    assert time_left(play.sweep, play.trials, play.now) == TimeLeft(40, at_most=False)


def test_the_board_shows_time_left_and_the_cause_of_a_stall():
    play = Playground(parameters=grid(x=range(6)), objective=SCORE, parallelism=2, stop={"step": 4})
    for index in (0, 1):
        attempts.started(play[index].status, play.now)
        play[index].status.step = 1
    play.plan()
    trials, later = list(play.history), play.now + timedelta(seconds=25)
    # A quarter of a trial took 25 s: 75 s for these two, and 100 s for each of two more pairs.
    assert time_left(play.sweep, trials, later) == TimeLeft(275, at_most=True)
    attempts.wait_for(play[1].status, Cause(reason="Unschedulable", message="0/1 nodes have a GPU"))
    play.plan()
    text = " ".join(line for _, line in board(play.sweep, trials, None, later, 20))
    assert "Stalled (Unschedulable)" in text and "0/1 nodes have a GPU" in text and "left" in text


def test_a_tie_is_shown_with_the_other_configurations_parameters(laptop):
    trainer = python("report(score=params['x'] + int(os.environ['RLSWEEP_SEED']) % 2 * 9)")
    sweep = manifest(trainer=trainer, parameters=grid(x=[1, 2]), objective=SCORE, repeats=2)
    [tied] = laptop.run(sweep)["status"]["best"]["tiedWith"]
    for command in ("best", "watch"):
        assert f"not significantly better than x=1 ({tied})" in cli(command, laptop.runs / "test").stdout


def test_an_answer_comes_with_what_may_have_affected_its_scores(at, tmp_path):
    trainer = python("print('RLSWEEP {broken'); report(score=1)")
    rlsweep.run(rlsweep.define("test", trainer=trainer, objective=SCORE), dir=tmp_path)
    for command in ("best", "trials"):
        assert cli(command, "test", "--dir", tmp_path, "-o", "json").stderr.startswith("warning: BadReport")
        assert cli(command, *at).stderr == ""
