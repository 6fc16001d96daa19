import math
import random
import statistics

import pytest
from scipy import stats

from playground import Playground
from rlsweep.api.loading import InvalidSweep
from rlsweep.planning.seeds import statistics as inference
from rlsweep.runtime.contract import Site, launch_for
from sweeps import SCORE, grid

WIDE = [{"name": "x", "float": {"min": 0, "max": 1}}]
RLLIB = {"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}}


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
    # The three groups' deviations are 11.27, 1 and 1, and 1.96 times their mean over the root of 3 is 5.005.
    assert (best.interval.low, best.interval.high) == pytest.approx(
        (sign * 10 - 5.005, sign * 10 + 5.005), 1e-3
    )
    assert dict(game.status.rankings[0]) == dict(best) | {"name": "again"}
    assert len({trial.spec.seed for trial in game.trials}) == 9


def confirmed_interval(searched, curves, **objective):
    game = Playground(confirm={"top": 1, "seeds": len(curves)}, objective=SCORE | objective)
    for index, curve in enumerate([[searched], *curves]):
        game.finish(index, *curve)
    best = game.status.best
    assert best.value - best.interval.low == pytest.approx(best.interval.high - best.value)
    return best.interval.high - best.value


def test_the_interval_is_students_unless_the_search_or_the_curves_show_more_noise():
    assert confirmed_interval(10, [[9], [11], [10]]) == pytest.approx(2.484, 1e-3)
    # No confirmation learned, but the search's seed did. The four scores have a deviation of 50.
    assert confirmed_interval(100, [[0]] * 3) == pytest.approx(1.96 * 50 / 3**0.5, 1e-3)
    # Every seed ends at the ceiling, but keeps falling off it. Each jump is 100 / sqrt(1.5).
    shaky = [[400, 500] * 5] * 4
    assert confirmed_interval(500, shaky) == pytest.approx(1.96 * 100 / 1.5**0.5 / 2, 1e-3)
    assert confirmed_interval(450, shaky, window=4) == pytest.approx(1.96 * 100 / 1.5**0.5 / 4, 1e-3)
    # A steady rise is no noise, even in a curve that was downsampled unevenly.
    assert confirmed_interval(199, [range(200)] * 2) == pytest.approx(0, abs=1e-9)


def test_the_interval_holds_the_truth_when_a_run_either_learns_or_does_not():
    held, student_held = [], []
    for seed in range(150):
        rng = random.Random(seed)
        game = Playground(parameters=WIDE, maxTrials=8, confirm={"top": 4, "seeds": 3}, objective=SCORE)
        game.run_all(lambda trial, rng=rng: (rng.random() < 0.7) + rng.gauss(0, 0.02))
        best = game.status.best
        own = [t.status.value for t in game.trials[8:] if t.spec.parameters == best.parameters]
        (low, high), margin = inference.interval(own), best.interval.high - best.value
        assert margin >= (high - low) / 2 - 1e-9
        held.append(abs(best.value - 0.7) <= margin), student_held.append(low <= 0.7 <= high)
    assert statistics.mean(student_held) < 0.3 < 0.6 < statistics.mean(held)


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
    assert f"{game[0].name} averaged 100, but ranks below" in game.status.condition("Degraded").message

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
    # b's one score of 50 shows that three low seeds do not rule it out.
    assert (best.trial, best.value, best.seeds, best.tied_with) == (game[7].name, 5, 3, [game[5].name])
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
    best = scripted(game, {"a": [5, 6], "b": [10, 11]})
    assert (best.value, game.status.ending.reason, game.status.done) == (10.5, "GoalReached", "7/7")
    assert game[2].status.phase == "Pruned"


def test_on_pure_noise_confirmations_run_past_the_goal_and_disprove_it():
    values, spec = [], {"objective": SCORE | {"goal": 1.5}, "confirm": {"top": 1, "seeds": 5}}
    for seed in range(20):
        rng = random.Random(seed)
        game = Playground(parameters=WIDE, maxTrials=9, **spec)
        game.train(lambda trial, step, rng=rng: rng.gauss(0, 1), steps=20)
        assert [trial.status.step for trial in game.trials if trial.spec.confirmation] == [20] * 5
        assert (game.status.phase, game.status.ending.reason) == ("Succeeded", "GoalNotConfirmed")
        values.append(game.status.best.value)
    assert abs(statistics.mean(values)) < 0.25
    assert "remove the goal" in game.status.ending.message
    game.edit(objective=SCORE)
    assert game.open


def test_the_bundled_trainer_is_not_given_the_goal_for_a_confirmation():
    spec = {"objective": SCORE | {"goal": 3}, "confirm": {"top": 1, "seeds": 1}}
    game = Playground(trainer={"trainable": "a:b"}, **spec).train(lambda trial, step: step, steps=9)
    site = Site("", "python", "", 1)
    assert [launch_for(game.sweep, t, site).setup.training.scoring.goal for t in game.trials] == [3, None]
    assert [trial.status.step for trial in game.trials] == [3, 9]


def test_rllib_with_only_a_goal_to_end_it_is_confirmed_for_as_many_steps_as_it_was_searched():
    game = Playground(trainer=RLLIB, objective=SCORE | {"goal": 3}, confirm={"top": 1, "seeds": 2})
    game.train(lambda trial, step: step * (2 if trial.spec.confirmation else 1), steps=99)
    assert ([trial.status.step for trial in game.trials], game.status.best.value) == ([3, 3, 3], 6)


def test_repeats_with_a_stop_do_not_stop_at_the_goal():
    game = Playground(parameters=grid(x="ab"), repeats=2, objective=SCORE | {"goal": 9}, stop={"step": 3})
    game.train(lambda trial, step: 10 if step == 1 else 0, steps=3)
    assert (game.status.best.value, game.status.ending.reason, len(game.history)) == (0, "TrialsEnded", 4)


@pytest.mark.parametrize(("mode", "sign"), [("Max", 1), ("Min", -1)])
@pytest.mark.parametrize("bad", [None, math.nan])
def test_failed_seeds_give_no_interval_and_never_pass_require(mode, sign, bad):
    objective = {"metric": "score", "mode": mode, "require": sign * 400}
    game = Playground(parameters=grid(x="ab"), confirm={"top": 1, "seeds": 5}, objective=objective)
    best = scripted(game, {"a": [sign * 500, bad, bad, sign * 500, bad, bad], "b": [sign * 450]})
    assert (best.value, best.failed_seeds, best.interval) == (sign * 460, 4, None)
    assert (game.status.phase, game.status.ending.reason) == ("Failed", "RequirementNotMet")
    assert "4 failed seeds of 5" in game.status.ending.message
    assert game.status.condition("Degraded").reason == "FailedSeeds"


def test_a_finalist_that_loses_only_by_a_failed_seed_is_named():
    game = Playground(parameters=grid(x="ab"), confirm={"top": 2, "seeds": 2}, objective=SCORE)
    assert scripted(game, {"a": [200, 201, None], "b": [100, 101, 102]}).value == 101.5
    assert "averaged 201, but ranks below" in game.status.condition("Degraded").message


def test_a_finalist_that_fails_on_every_fresh_seed_is_named():
    game = Playground(parameters=grid(x="ab"), confirm={"top": 2, "seeds": 2}, objective=SCORE)
    assert scripted(game, {"a": [200, None, math.nan], "b": [100, 101, 102]}).value == 101.5
    message = game.status.condition("Degraded").message
    assert "averaged 200, but ranks below the best because 2 of its seeds failed" in message


def test_a_confirmed_winner_owns_up_to_the_seeds_that_failed_in_the_search():
    game = Playground(parameters=grid(x="a"), repeats=4, confirm={"top": 1, "seeds": 2}, objective=SCORE)
    assert scripted(game, {"a": [20, math.nan, math.nan, None, 21, 22]}).value == 21.5
    assert "failed on 3 of its seeds in the search" in game.status.condition("Degraded").message


def test_a_sweep_that_ends_before_its_confirmation_says_that_its_best_is_unconfirmed():
    game = Playground(confirm={"top": 1, "seeds": 2}, objective=SCORE, maxFailedTrials=0)
    game.finish(0, 20)
    assert game.status.condition("Degraded") is None
    game.exit(1, code=1)
    assert (game.status.best.value, game.status.condition("Degraded").reason) == (20, "NotConfirmed")
    game.edit(retries=1)
    game.finish(1, 5), game.finish(2, 7)
    assert (game.status.best.value, game.status.condition("Degraded")) == (6, None)


@pytest.mark.parametrize("name", ["Grid", "GP"])
@pytest.mark.parametrize(
    ("confirmations", "later", "best"),
    [([10, 11], [90, 80, 81], 80.5), ([None, None], [90, 80, 81], 80.5), ([95, 96], [90], 95.5)],
)
def test_once_the_search_goes_on_a_finalist_competes_by_its_confirmed_score(name, confirmations, later, best):
    game = Playground(
        parameters=grid(x="ab"),
        search={"algorithm": name, "first": [{"x": "a"}]},
        maxTrials=1,
        confirm={"top": 1, "seeds": 2},
        objective=SCORE,
    )
    scripted(game, {"a": [200, *confirmations]})
    game.edit(maxTrials=2)
    assert (scripted(game, {"b": later}).value, len(game.history)) == (best, 3 + len(later))
    game.restart(), game.edit(parallelism=2)
    assert (game.status.best.value, game.open) == (best, [])


def test_trials_that_a_disproved_goal_had_stopped_can_still_win():
    spec = {"parameters": grid(x="ab"), "confirm": {"top": 1, "seeds": 2}, "parallelism": 2}
    game = Playground(objective=SCORE | {"goal": 100}, **spec)
    game.finish(0, 200), game.exit(1)
    scripted(game, {"a": [10, 11]})
    assert game.status.ending.reason == "GoalNotConfirmed"
    game.wait(1), game.edit(objective=SCORE)
    assert scripted(game, {"b": [90, 80, 81]}).value == 80.5


def test_failed_seeds_do_not_confirm_a_goal():
    game = Playground(parameters=grid(x="a"), confirm={"top": 1, "seeds": 2}, objective=SCORE | {"goal": 9})
    assert scripted(game, {"a": [10, 10, None]}).value == 10
    assert game.status.ending.reason == "GoalNotConfirmed"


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
    spec = {"trainer": RLLIB, "repeats": 2}
    assert Playground(config={"seed": "${trial.seed}"}, **spec).open == [0]
    with pytest.raises(InvalidSweep, match=r"spec\.config\.seed.*remove seed"):
        Playground(config={"seed": 1}, **spec)


def test_ties_are_bounded():
    game = Playground(parameters=grid(x=range(50)), repeats=2, objective=SCORE)
    game.run_all()
    assert (game.status.best.trial, len(game.status.best.tied_with)) == (game[0].name, 32)
