import math
import random
import statistics

import pytest
from scipy import stats

from playground import Playground
from rlsweep.api.loading import InvalidSweep
from rlsweep.planning.seeds import statistics as inference
from sweeps import SCORE, grid

WIDE = [{"name": "x", "float": {"min": 0, "max": 1}}]


def scripted(game, scores):
    """Run to the end. The seeds of each x take its listed scores in turn; None is a crash."""
    left = {x: iter(listed) for x, listed in scores.items()}
    while game.open:
        index = game.open[0]
        score = next(left[game[index].spec.parameters["x"]])
        game.exit(index, code=1) if score is None else game.finish(index, score)
    return game.status.best


def test_the_statistics_are_scipys():
    for freedom in (1, 2, 3, 4, 9, 30, 198):
        assert inference.critical_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom))
    rng, verdicts = random.Random(0), set()
    for _ in range(200):
        a, b = ([rng.gauss(mean, rng.choice([0.3, 2])) for _ in range(rng.randint(2, 9))] for mean in (0, 2))
        welch = stats.ttest_ind(a, b, equal_var=False)
        assert inference.differ(a, b) == (abs(welch.statistic) > stats.t.ppf(0.975, int(welch.df)))
        verdicts.add(inference.differ(a, b))
    assert verdicts == {True, False}
    assert inference.interval(a) == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
    assert (inference.mean([1e308] * 3), inference.interval([1e308, -1e308])) == (1e308, None)


@pytest.mark.parametrize(("mode", "sign"), [("Max", 1), ("Min", -1)])
def test_the_best_mean_wins_and_close_rivals_are_tied(mode, sign):
    objective = SCORE | {"mode": mode}
    game = Playground(
        parameters=grid(x="abc"), repeats=3, objective=objective, rankings=[objective | {"name": "again"}]
    )
    scores = {"a": [20, 0, 1], "b": [9, 11, 10], "c": [1, 2, 3]}
    best = scripted(game, {x: [sign * score for score in listed] for x, listed in scores.items()})
    assert (best.trial, best.value, best.seeds, best.tied_with) == (
        game[4].name,
        sign * 10,
        3,
        [game[0].name],
    )
    assert (best.interval.low, best.interval.high) == pytest.approx(
        (sign * 10 - 2.484, sign * 10 + 2.484), 1e-3
    )
    assert dict(game.status.rankings[0]) == dict(best) | {"name": "again"}
    assert len({trial.spec.seed for trial in game.trials}) == 9


def test_only_whole_sets_compete_or_are_begun():
    game = Playground(parameters=WIDE, repeats=3, maxTrials=8, objective=SCORE)
    game.finish(0, 1), game.finish(1, 1)
    assert (game.status.best, game.status.done) == (None, "2/6")
    game.finish(2, 1), game.finish(3, 99)
    game.edit(maxTrials=5)
    game.run_all(lambda trial: 99)
    assert (game.status.phase, game.status.best.value, len(game.history)) == ("Succeeded", 1, 5)
    game.edit(maxTrials=8)
    game.run_all(lambda trial: 99)
    assert (game.status.best.value, len(game.history)) == (99, 6)


@pytest.mark.parametrize("bad", [None, math.nan])
def test_a_failed_seed_counts_against_its_parameters(bad):
    game = Playground(parameters=grid(x="ab"), repeats=3, objective=SCORE)
    best = scripted(game, {"a": [100, bad, 100], "b": [1, 2, 3]})
    assert (best.parameters, best.failed_seeds, best.tied_with) == ({"x": "b"}, None, [])

    game = Playground(parameters=grid(x="abc"), repeats=3, objective=SCORE)
    best = scripted(game, {"a": [bad] * 3, "b": [10, bad, 10], "c": [bad, 1, 2]})
    assert (best.parameters, best.value, best.seeds, best.failed_seeds) == ({"x": "b"}, 7, 3, 1)


def test_a_retried_seed_clears_its_set():
    game = Playground(parameters=grid(x="ab"), repeats=2, objective=SCORE)
    assert scripted(game, {"a": [9, None], "b": [1, 1]}).value == 1
    game.edit(retries=1)
    assert scripted(game, {"a": [7]}).value == 8


def test_confirmation_alone_gives_the_answer():
    game = Playground(
        parameters=grid(x="abcd"), confirm={"top": 2, "seeds": 3}, objective=SCORE, parallelism=9
    )
    assert (game.open, game.status.done) == ([0, 1, 2, 3], "0/10")
    best = scripted(game, {"a": [0], "b": [50, 1, 2, 1], "c": [9, 6, 4, 5], "d": [8]})
    assert [trial.spec.parameters["x"] for trial in game.trials if trial.spec.confirmation] == list("bbbccc")
    assert (best.trial, best.value, best.seeds, best.tied_with) == (game[7].name, 5, 3, [])
    assert len({trial.spec.seed for trial in game.trials}) == 10


def test_a_winner_that_never_holds_up_fails_the_sweep():
    game = Playground(parameters=grid(x="ab"), confirm={"top": 1, "seeds": 2}, objective=SCORE)
    assert scripted(game, {"a": [1], "b": [2, None, math.nan]}) is None
    assert (game.status.phase, game.status.ending.reason) == ("Failed", "NotConfirmed")


def test_edits_after_the_end_build_on_earlier_confirmations():
    game = Playground(parameters=grid(x="abc"), maxTrials=2, objective=SCORE)
    assert scripted(game, {"a": [9], "b": [8]}).seeds is None
    game.edit(confirm={"top": 1, "seeds": 2})
    assert scripted(game, {"a": [1, 3]}).value == 2
    game.edit(confirm={"top": 2, "seeds": 3})
    assert scripted(game, {"a": [2], "b": [5, 6, 7]}).value == 6
    # A luckier single run pushes b out of the top two, but b's confirmation stands.
    game.edit(maxTrials=3)
    assert scripted(game, {"c": [99, 0, 0, 0]}).value == 6
    game.edit(confirm=None)
    assert (game.status.best.value, len(game.history)) == (99, 12)


def test_the_goal_ends_only_the_search_and_confirmation_follows():
    game = Playground(
        parameters=grid(x="abcd"),
        objective=SCORE | {"goal": 9},
        confirm={"top": 2, "seeds": 2},
        parallelism=2,
    )
    game.finish(0, 5)
    game.report(1, score=10)
    game.exit(2), game.exit(1)
    best = scripted(game, {"a": [5, 6], "b": [1, 2]})
    assert (best.value, game.status.ending.reason, game.status.done) == (5.5, "GoalReached", "7/7")
    assert game[2].status.phase == "Pruned"


def test_with_repeats_only_a_mean_reaches_the_goal():
    game = Playground(parameters=grid(x="abc"), repeats=2, objective=SCORE | {"goal": 9})
    best = scripted(game, {"a": [12, 1], "b": [8, 11]})
    assert (best.value, game.status.ending.reason, len(game.history)) == (9.5, "GoalReached", 4)


def test_confirmation_beats_the_best_single_run_and_owns_up_to_its_doubt():
    gains, overstatements, held = [], [], []
    for seed in range(60):
        rng, truth = random.Random(seed), {}

        def score(trial, rng=rng, truth=truth):
            return truth.setdefault(trial.spec.parameters["x"], rng.gauss(0, 1)) + rng.gauss(0, 1)

        game = Playground(parameters=WIDE, maxTrials=20, confirm={"top": 3, "seeds": 5}, objective=SCORE)
        game.run_all(score)
        best, luckiest = game.status.best, max(game.trials[:20], key=lambda trial: trial.status.value)
        true = truth[best.parameters["x"]]
        gains.append(true - truth[luckiest.spec.parameters["x"]])
        overstatements.append(best.value - true)
        held.append(best.interval.low <= true <= best.interval.high)
    assert statistics.mean(gains) > 0.1
    assert statistics.mean(overstatements) < 0.45
    assert statistics.mean(held) > 0.85


def test_rllib_may_not_repeat_one_seed():
    spec = {"trainer": {"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}}, "repeats": 2}
    assert Playground(config={"seed": "${trial.seed}"}, **spec).open == [0]
    with pytest.raises(InvalidSweep, match=r"spec\.config\.seed.*remove seed"):
        Playground(config={"seed": 1}, **spec)


def test_ties_are_bounded():
    game = Playground(parameters=grid(x=range(50)), repeats=2, objective=SCORE)
    game.run_all()
    assert (game.status.best.trial, len(game.status.best.tied_with)) == (game[0].name, 32)
