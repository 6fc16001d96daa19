import json
import statistics
import subprocess
import sys
import threading

import optuna
import pytest

from playground import Playground
from rlsweep.background import BackgroundSampler
from rlsweep.planning.plan import settle
from rlsweep.planning.samplers.base import library_seed
from rlsweep.planning.samplers.tpe import TpeSampler
from sweeps import SCORE, grid

SQUARE = [{"name": name, "float": {"min": 0, "max": 1}} for name in "xy"]
MIXED = [
    {"name": "net", "values": [None, {"layers": [1, 2]}, "big"]},
    {
        "name": "width",
        "int": {"min": 2, "max": 64, "log": True},
        "when": {"parameter": "net", "values": ["big"]},
    },
    {"name": "lr", "float": {"min": 1e-5, "max": 0.1, "log": True}},
    {"name": "gamma", "float": {"min": 0.1, "max": 0.35, "step": 0.1}},
    {"name": "batch", "int": {"min": 10, "max": 35, "step": 10}},
    {"name": "fixed", "float": {"min": 2, "max": 2}},
]
both = pytest.mark.parametrize("algorithm", ["Sobol", "TPE"])


def searching(algorithm, parameters, trials, seed=0, **more):
    search = {"algorithm": algorithm, "seed": seed}
    return Playground(
        **{"parameters": parameters, "search": search, "maxTrials": trials, "objective": SCORE} | more
    )


def bowl(trial):
    return -((trial.spec.parameters["x"] - 0.3) ** 2) - (trial.spec.parameters["y"] - 0.8) ** 2


@both
def test_log_stepped_and_conditional_parameters(algorithm):
    points = searching(algorithm, MIXED, 32, parallelism=3).run_all(
        lambda t: t.spec.parameters.get("width", 0)
    )
    assert all(("width" in point) == (point["net"] == "big") for point in points)
    assert {point["width"] for point in points if "width" in point} <= set(range(2, 65))
    assert {(point["gamma"], point["fixed"]) for point in points} == {(0.1, 2), (0.2, 2), (0.3, 2)}
    assert {point["batch"] for point in points} == {10, 20, 30}
    assert 1e-5 <= min(point["lr"] for point in points) < 1e-3 < max(point["lr"] for point in points) <= 0.1


@both
@pytest.mark.parametrize("parallelism", [1, 5])
def test_no_point_repeats_and_an_exhausted_space_ends_the_sweep(algorithm, parallelism):
    parameters = [*grid(a=[0, 1, 2]), {"name": "b", "int": {"min": 1, "max": 6}}]
    game = searching(algorithm, parameters, 99, parallelism=parallelism)
    points = game.run_all(lambda trial: trial.spec.parameters["b"])
    assert (len(set(map(json.dumps, points))), game.status.done) == (18, "18/18")
    assert searching(algorithm, [], 5).run_all() == [{}]


@both
def test_a_seed_reproduces_the_search_also_when_it_is_extended(algorithm):
    whole, extended = searching(algorithm, SQUARE, 14, seed=-5), searching(algorithm, SQUARE, 12, seed=-5)
    extended.run_all(bowl)
    extended.restart()
    extended.edit(maxTrials=14)
    assert whole.run_all(bowl) == extended.run_all(bowl) != searching(algorithm, SQUARE, 14).run_all(bowl)


def test_sobol_fills_every_cell_once():
    points = searching("Sobol", SQUARE, 48, repeats=3, parallelism=4).run_all()
    assert sorted((int(p["x"] * 4), int(p["y"] * 4)) for p in points[::3]) == [
        divmod(n, 4) for n in range(16)
    ]


def test_tpe_suggests_what_optuna_would_from_the_same_trials():
    game = searching("TPE", SQUARE, 16, objective=SCORE | {"mode": "Min"}, parallelism=3)
    for index in range(13):
        game.finish(index, bowl(game[index]))
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=library_seed(0, 15)))

    def ask():
        trial = study.ask()
        return trial, {name: trial.suggest_float(name, 0, 1) for name in "xy"}

    for ours in game.trials[:15]:
        study.enqueue_trial(ours.spec.parameters)
        trial, _ = ask()
        if ours.status.ended:
            study.tell(trial, ours.status.value)
    study.sampler = optuna.samplers.TPESampler(seed=library_seed(0, 15))
    assert (game.open, game[15].spec.parameters) == ([13, 14, 15], ask()[1])


def test_tpe_learns_from_the_mean_over_repeats():
    def late_scores(algorithm):
        game = searching(algorithm, SQUARE, 60, repeats=2)
        # Going by either seed alone, every x above a half would look far better or far worse.
        game.run_all(lambda t: bowl(t) + (-1) ** t.spec.index * 9 * (t.spec.parameters["x"] > 0.5))
        return statistics.median(map(bowl, game.trials[30:]))

    assert late_scores("TPE") > late_scores("Random") / 3


def test_tpe_avoids_what_diverges():
    game = searching("TPE", SQUARE, 40, maxFailedTrials=40)
    game.run_all(lambda trial: float("nan") if trial.spec.parameters["x"] > 0.4 else bowl(trial))
    assert sum(trial.status.phase == "Failed" for trial in game.trials[20:]) <= 6


def test_tpe_goes_on_in_an_edited_space():
    game = searching("TPE", SQUARE, 14)
    game.run_all(bowl)
    game.edit(maxTrials=17, parameters=[{"name": "x", "float": {"min": 0.1, "max": 0.9}}, *grid(z="ab")])
    assert all(0.1 <= p["x"] <= 0.9 and p.keys() == {"x", "z"} for p in game.run_all()[14:])
    assert game.status.done == "17/17"


def test_a_slow_suggestion_delays_no_verdict(monkeypatch):
    game = searching("TPE", SQUARE, 9, parallelism=2, pruning={"algorithm": "ASHA"})
    may_answer, answered, real = threading.Event(), threading.Event(), TpeSampler.suggest
    monkeypatch.setattr(TpeSampler, "suggest", lambda *given: may_answer.wait(10) and real(*given))
    background = BackgroundSampler(answered.set)
    game.plan = lambda: settle(game.sweep, game.history, game.now, background)
    game.finish(0, 9)
    game.report(1, score=1)
    assert (game[1].status.verdict.phase, game.open, answered.is_set()) == ("Pruned", [1], False)
    may_answer.set()
    assert answered.wait(10)
    game.plan()
    assert game.open == [1, 2]


def test_a_search_that_breaks_fails_the_sweep_until_it_is_edited(monkeypatch):
    game = searching("TPE", SQUARE, 3)
    with monkeypatch.context() as patch:
        patch.setattr(TpeSampler, "suggest", lambda *given: 1 / 0)
        game.run_all()
    assert (game.status.ending.reason, len(game.history)) == ("SearchFailed", 1)
    assert "ZeroDivisionError" in game.status.ending.message
    game.edit(retries=1)
    assert len(game.run_all()) == 3


def test_planning_imports_no_search_library_until_one_is_needed():
    code = "import sys, rlsweep.planning.plan; print({'optuna', 'scipy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
