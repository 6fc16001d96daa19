import math
import random
import statistics

import numpy as np
import pytest
from scipy.optimize import check_grad

from playground import Playground
from rlsweep.planning.samplers import gp_model
from sweeps import SCORE, grid

SQUARE = [{"name": name, "float": {"min": 0, "max": 1}} for name in "xy"]


def searching(parameters, trials, seed=0, algorithm="GP", **more):
    spec = {"parameters": parameters, "search": {"algorithm": algorithm, "seed": seed}, "maxTrials": trials}
    return Playground(**spec | {"objective": SCORE} | more)


def bowl(parameters):
    return -((parameters["x"] - 0.3) ** 2) - (parameters["y"] - 0.8) ** 2


def test_the_gradient_is_that_of_the_posterior():
    rng = np.random.default_rng(0)
    points = rng.random((3, 12))
    given = 1 - np.exp(-((points[:, :, None] - points[:, None, :]) ** 2)), rng.normal(size=12)
    value, gradient = (lambda x, at=at: gp_model.negative_log_posterior(x, *given)[at] for at in (0, 1))
    assert check_grad(value, gradient, rng.normal(size=5)) < 1e-4


@pytest.mark.parametrize("deviation", [0.1, 0.7])
def test_the_model_learns_the_noise_and_which_axis_matters(deviation):
    rng = np.random.default_rng(0)
    points = rng.random((150, 3))
    truth = np.sin(6 * points[:, 1])
    model = gp_model.GaussianProcess(points, truth + rng.normal(0, deviation, 150), np.full(3, 0.3))
    assert (model.noise**0.5, model.relevance.argmax()) == (pytest.approx(deviation, rel=0.25), 1)
    assert np.abs(model.predict(points)[0] - truth).mean() < deviation / 2


def test_a_running_trial_lowers_the_doubt_near_it_and_leaves_the_mean():
    points, there = np.array([[0.0], [0.1], [0.2]]), np.array([[0.9]])
    model = gp_model.GaussianProcess(points, np.array([-1.0, 0, 1]), np.array([0.3]))
    mean, deviation = model.predict(there)
    model.expect(there)
    assert model.predict(there)[0] == pytest.approx(mean)
    assert model.predict(there)[1] < 0.8 * deviation


@pytest.mark.parametrize(("mode", "sign"), [("Max", 1), ("Min", -1)])
def test_it_closes_in_on_the_optimum(mode, sign):
    game = searching(SQUARE, 40, objective=SCORE | {"mode": mode}, parallelism=4)
    game.run_all(lambda trial: sign * bowl(trial.spec.parameters))
    assert bowl(game.status.best.parameters) > -0.002


def test_under_noise_it_confirms_better_configurations_than_random_search():
    def found(algorithm, seed):
        rng = random.Random(seed)
        game = searching(SQUARE, 40, seed, algorithm, confirm={"top": 1, "seeds": 1}, parallelism=4)
        game.run_all(lambda trial: bowl(trial.spec.parameters) + rng.gauss(0, 0.15))
        return -bowl(game.status.best.parameters)

    regrets = {name: statistics.mean(found(name, seed) for seed in range(8)) for name in ("GP", "Random")}
    assert regrets["GP"] < regrets["Random"] / 2


@pytest.mark.parametrize(("algorithm", "lucky"), [("GP", False), ("Random", True)])
def test_confirm_takes_the_models_best_and_not_the_luckiest_run(algorithm, lucky):
    rng = random.Random(0)
    parameters = [{"name": "x", "int": {"min": 0, "max": 39}}]
    game = searching(parameters, 40, algorithm=algorithm, confirm={"top": 2, "seeds": 1})
    tried = game.run_all(
        lambda t: 60 if t.spec.parameters["x"] == 5 else t.spec.parameters["x"] + rng.gauss(0, 3)
    )
    confirmed = [each["x"] for each in tried[40:]]
    assert (5 in confirmed, max(confirmed) > 33) == (lucky, True)


def test_it_learns_every_kind_of_parameter():
    parameters = [
        {"name": "net", "values": [None, {"layers": [1]}, "big"]},
        {
            "name": "width",
            "int": {"min": 2, "max": 512, "log": True},
            "when": {"parameter": "net", "values": ["big"]},
        },
        {"name": "gamma", "float": {"min": 0.5, "max": 0.9999, "logit": True}},
        *grid(batch=[512, 16, 128, 32, 256, 64]),
    ]

    def score(trial):
        given = trial.spec.parameters
        width = 3 - abs(math.log2(given["width"]) - 6) / 2 if "width" in given else 0
        return width - abs(math.log10(1 - given["gamma"]) + 2) - abs(math.log2(given["batch"]) - 7) / 2

    game = searching(parameters, 60, parallelism=2)
    game.run_all(score)
    assert game.status.best.value > 2.6


def test_it_avoids_what_diverges():
    game = searching(SQUARE, 50, maxFailedTrials=50)
    game.run_all(lambda t: math.nan if t.spec.parameters["x"] > 0.4 else bowl(t.spec.parameters))
    assert sum(trial.status.phase == "Failed" for trial in game.trials[25:]) <= 6


def test_it_learns_from_pruned_trials_and_confirms_none_of_them():
    game = searching(SQUARE, 40, pruning={"algorithm": "ASHA"}, confirm={"top": 2, "seeds": 1}, parallelism=2)
    game.train(lambda trial, step: bowl(trial.spec.parameters) - 9 * step, steps=3)
    pruned = {trial.spec.group_key for trial in game.trials if trial.status.phase == "Pruned"}
    assert len(pruned) > 10
    assert pruned.isdisjoint(trial.spec.group_key for trial in game.trials[40:])
    assert bowl(game.status.best.parameters) + 0.01 > 0


@pytest.mark.parametrize("scores", [[0], [0] * 11 + [1], [1e308, -1e308, 5], [1e-310, 0], [math.nan, 1]])
def test_odd_scores_do_not_break_it(scores):
    game = searching(SQUARE, 16, confirm={"top": 2, "seeds": 1}, maxFailedTrials=99, parallelism=3)
    game.run_all(lambda trial: scores[trial.spec.index % len(scores)])
    assert (game.status.phase, len(game.history)) == ("Succeeded", 18)
