"""`trials --grouped`, `history` and `compare`, on real local runs."""

import csv
import io
import json
import shutil
from statistics import fmean
from xml.etree import ElementTree

import pytest

import rlsweep
from in_process import cli, cli_json, refusal
from playground import Playground
from rlsweep.planning.leaderboard import leaderboard
from sweeps import SCORE, grid, python

NOTE = "=$a_1$ & <b>50%"
TRAIN = """
    import random
    luck = random.Random(os.environ["RLSWEEP_SEED"]).random()
    assert params["x"] != 0 or params["size"] == 1
    for step in range(1, params["steps"] + 1):
        score = params["size"] * (params["x"] * step + luck)
        report(score=score, loss=-score, env_steps=100 * step)
"""
TASKS = [
    {"name": name, "config": {"size": size}, "range": {"low": 0, "high": 10 * size}}
    for name, size in (("small", 1), ("large", 100))
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    runs, code = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("code")
    (code / "helper.py").touch()
    for name, seed, xs, steps, more in (
        ("good", 1, [2, 3], 3, {"confirm": {"top": 1, "seeds": 3}}),
        ("poor", 2, [0.5, 1], 3, {"confirm": {"top": 1, "seeds": 3}}),
        ("lucky", 3, [0, 1, 2], 5, {"repeats": 2}),
    ):
        spec = {"parameters": grid(x=xs, note=[NOTE]), "config": {"steps": steps}, "search": {"seed": seed}}
        sweep = rlsweep.define(
            name, trainer=python(TRAIN), tasks=TASKS, objective=SCORE, parallelism=4, **spec, **more
        )
        rlsweep.run(sweep, dir=runs, code=code)
        (code / "helper.py").write_text("#" * (name == "poor"))
        (code / f"{name}.csv").write_text("Saved output is not code.")
    return runs


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout_bytes.decode("utf-8-sig"))))


def test_grouped_has_a_row_for_each_configuration_and_its_first_is_the_best(runs):
    for name in ("good", "lucky"):
        best, first = cli_json("best", runs / name), cli_json("trials", runs / name, "--grouped")[0]
        assert (first["mean"], first["interval"], first["seeds"]) == (
            best["value"],
            best["interval"],
            best["seeds"],
        )
    rows = rows_of(cli("trials", runs / "lucky", "--grouped", "-o", "csv"))
    assert [(r["params/x"], r["state"], r["failed_seeds"]) for r in rows] == [
        ("2", "Finished", "0"),
        ("1", "Finished", "0"),
        ("0", "Failed", "2"),
    ]
    frame = rlsweep.attach("good", dir=runs).dataframe(grouped=True)
    assert list(frame["state"]) == ["Confirmed", "Finished"] and frame["search_mean"][0] != frame["mean"][0]
    assert "4-9" in cli("trials", runs / "good", "--grouped").stdout.splitlines()[1]


def test_best_says_that_its_value_is_a_mean_and_what_the_named_trial_scored(runs):
    best = rlsweep.attach("good", dir=runs).best()
    own = rlsweep.attach("good", dir=runs).trial(best.trial).status.value
    value, trial, *_ = cli("best", runs / "good").stdout.splitlines()
    assert f"{best.value:.6g}, the mean of 3 seeds on each of 2 tasks" in value
    assert f"{best.trial}, which scored {own:.6g}" in trial


def test_history_has_every_report_once(runs):
    sweep = rlsweep.attach("good", dir=runs)
    frame = sweep.history()
    assert len(frame) == 10 * 3 * 3 and not frame.duplicated(["trial", "step", "metric"]).any()
    rows = rows_of(cli("history", runs / "good", "--metric", "score", "--trial", 1, "-o", "csv"))
    assert [(int(row["step"]), float(row["value"])) for row in rows] == [
        (point.step, point.value) for point in sweep.trial(1).status.curve
    ]
    assert "did you mean score?" in refusal("history", runs / "good", "--metric", "scores", "-o", "csv")


def test_compare_never_scores_from_a_part_of_the_reports(runs, tmp_path):
    shutil.copytree(runs / "good", tmp_path / "good")
    next(tmp_path.glob("good/logs/*-4.log")).unlink()
    assert "are gone" in refusal("compare", tmp_path / "good", "--scope", "best")
    whole, part = (
        cli_json("compare", at / "good", "--metric", "loss", "--mode", "min") for at in (runs, tmp_path)
    )
    assert part["entries"] == whole["entries"] and "gone" in part["warnings"][0]


def test_under_pbt_each_trial_has_its_own_row():
    pbt = {"algorithm": "PBT", "pbt": {"interval": 1, "quantile": 0.5}}
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE, search=pbt, maxTrials=2, parallelism=2)
    rows = leaderboard(play.sweep.spec, play.train(lambda trial, step: trial.spec.index + step, 5).trials)
    assert (len(rows), rows[0].result.trial) == (len(play.trials), play.status.best.trial)


def test_history_says_when_a_log_is_gone(runs, tmp_path):
    shutil.copytree(runs / "good", tmp_path / "good")
    next(tmp_path.glob("good/logs/*-0.log")).unlink()
    result = cli("history", tmp_path / "good", "--trial", 0, "-o", "json")
    assert {row["metric"] for row in json.loads(result.stdout)} == {"score"} and "gone" in result.stderr


def test_a_fair_comparison_has_the_confirmed_seeds_and_no_warning(runs):
    result = cli("compare", "good", "poor", "--dir", runs, "-o", "json")
    table, confirmations = json.loads(result.stdout), rlsweep.attach("good", dir=runs).trials()[4:]
    small, large = table["entries"][0]["tasks"]
    assert large["scores"] == [trial.status.value for trial in confirmations if trial.spec.task == "large"]
    scaled = sorted([score / 10 for score in small["scores"]] + [score / 1000 for score in large["scores"]])
    assert table["entries"][0]["iqm"]["value"] == pytest.approx(fmean(scaled[1:-1]))
    assert (table["improvements"][0]["probability"]["value"], result.stderr) == (1, "")


def test_a_lower_loss_is_an_improvement(runs):
    table = cli_json(
        "compare", "good", "poor", "--dir", runs, "--metric", "loss", "--mode", "min", "--window", 2
    )
    assert table["improvements"][0]["probability"]["value"] == 1
    assert -8.5 < table["entries"][0]["tasks"][0]["mean"]["value"] < -7.5
    assert "no range for small, large" in table["warnings"][0]


def test_an_unfair_comparison_says_why(runs):
    told = cli("compare", runs / "good", runs / "lucky").stderr
    for words in (
        "training budgets differ on small; the env steps of a trial are 300 for good, 500 for lucky",
        "tuning budgets differ; the configurations tried are 2 for good, 3 for lucky",
        "the code differs, as these files were not the same for all trials: helper.py\n",
        "the seeds of lucky are those that picked the winner",
    ):
        assert words in told
    told = cli("compare", runs / "good").stderr
    assert "x=2 ran only on the seeds of the search" in told and "add confirm" not in told


def test_one_sweep_compares_its_configurations(runs):
    rows = rows_of(cli("compare", runs / "lucky", "-o", "csv"))
    assert [row["label"] for row in rows if row["statistic"] == "iqm"] == ["x=2", "x=1"]


def test_curves_go_against_any_axis(runs):
    compared = rlsweep.compare(
        *(rlsweep.attach(name, dir=runs) for name in ("good", "poor")), say=lambda _: None
    )
    curve = compared.curves()[0]
    assert (curve.x, curve.seeds) == ([100, 200, 300], 3)
    mean = compared.results.entries[0].tasks[0].mean
    assert (curve.mean[-1], curve.low[-1], curve.high[-1]) == pytest.approx((mean.value, mean.low, mean.high))
    assert compared.curves("step", smooth=2)[0].mean == pytest.approx(
        [curve.mean[0], *(m - 1.5 for m in curve.mean[1:])]
    )
    against = compared.curves("loss", "score")[0]
    assert against.mean == pytest.approx([-x for x in against.x])
    with pytest.raises(rlsweep.BadInput, match="did you mean loss"):
        compared.curves(y="los")


def test_every_file_keeps_a_label_as_text(runs, tmp_path):
    files = {kind: tmp_path / f"out.{kind}" for kind in ("html", "pdf", "svg", "tex", "csv")}
    outs = [part for file in files.values() for part in ("--out", file)]
    cli("compare", "good", "poor", "--dir", runs, "--label", NOTE, "--label", "_b", *outs)
    texts = [each.text for each in ElementTree.parse(files["svg"]).iter("{http://www.w3.org/2000/svg}text")]
    assert {NOTE, "_b", "small", "large", "env steps"} <= set(texts)
    assert files["pdf"].read_bytes().startswith(b"%PDF")
    assert "&lt;b&gt;50%" in files["html"].read_text() and "<b>" not in files["html"].read_text()
    assert r"=\$a\_1\$ \& \textless{}b\textgreater{}50\% & 3 & " in files["tex"].read_text()
    assert f"'{NOTE}" in files["csv"].read_text()
    assert ".pdf" in refusal("compare", runs / "good", "--out", tmp_path / "out.docx")
