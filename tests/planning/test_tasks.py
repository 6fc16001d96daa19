import math

import pytest
from scipy import stats

from playground import Playground
from rlsweep.api.edits import forbidden_edit
from rlsweep.runtime.contract import Site, launch_for
from sweeps import SCORE, grid

TASKS = [
    {"name": "big", "config": {"env": "Big"}, "range": {"low": 0, "high": 1000}},
    {"name": "small", "config": {"env": "Small", "net": {"depth": 9}}, "range": {"low": -2, "high": 0}},
]
# Scaled, a has 0.9 and 0, b has 0.6 and 0.8, and c has 0.1 and 0.9.
RETURNS = {"a": {"big": 900, "small": -2}, "b": {"big": 600, "small": -0.4}, "c": {"big": 100, "small": -0.2}}


def tasks(**more):
    return Playground(**{"parameters": grid(x="abc"), "tasks": TASKS, "objective": SCORE} | more)


def returns(trial, step=1):
    return RETURNS[trial.spec.parameters["x"]][trial.spec.task]


def test_the_best_has_the_highest_mean_of_scaled_scores():
    game = tasks(rankings=[{"name": "worst", "metric": "score", "mode": "Min"}])
    assert game.status.done == "0/6"
    best = game.train(returns, steps=1).status.best
    assert (best.parameters, best.value, best.seeds, best.interval) == (
        {"x": "b"},
        pytest.approx(0.7),
        1,
        None,
    )
    assert [(task.name, task.value, task.checkpoint) for task in best.tasks] == [
        ("big", 600, f"{game[2].spec.folder}/c1"),
        ("small", -0.4, f"{game[3].spec.folder}/c1"),
    ]
    [worst] = game.status.rankings
    assert (worst.parameters, worst.value) == ({"x": "a"}, pytest.approx(0.45))


def test_without_ranges_the_mean_is_of_raw_scores():
    best = tasks(tasks=[{"name": "big"}, {"name": "small"}]).train(returns, steps=1).status.best
    assert (best.parameters, best.value) == ({"x": "a"}, 449)


def test_a_task_is_laid_over_the_config_and_under_the_parameters():
    config = {"env": "None", "net": {"depth": 1, "width": 2}, "tag": "${trial.task}"}
    game = tasks(config=config, parameters=grid(**{"net.width": [5]}), parallelism=2)
    assert [launch_for(game.sweep, trial, Site("", "", "", 1)).setup.params for trial in game.trials] == [
        {"env": "Big", "net": {"depth": 1, "width": 5}, "tag": "big"},
        {"env": "Small", "net": {"depth": 9, "width": 5}, "tag": "small"},
    ]
    assert forbidden_edit(game.sweep.spec, tasks(config=config, tasks=TASKS[:1]).sweep.spec) == "tasks"


def test_max_trials_counts_every_training_and_confirm_trains_every_task():
    game = tasks(repeats=2, maxTrials=11, confirm={"top": 1, "seeds": 3}, parallelism=3)
    assert game.status.done == "0/14"
    game.run_all(returns)
    assert [(t.spec.parameters["x"], t.spec.task) for t in game.trials] == [
        (x, task) for x in "aabbbbb" for task in ("big", "small")
    ]
    assert (game.status.best.value, game.status.best.seeds) == (pytest.approx(0.7), 3)


def test_the_interval_is_of_the_seeds_and_not_of_the_gap_between_tasks():
    scores = iter([100, -0.2, 120, -0.1, 140, -0.3])
    game = tasks(parameters=grid(x="a"), repeats=3)
    game.run_all(lambda trial: next(scores))
    best, expected = game.status.best, stats.ttest_1samp([0.5, 0.535, 0.495], 0).confidence_interval()
    assert (best.interval.low, best.interval.high) == pytest.approx(tuple(expected))
    assert [(task.value, task.trial) for task in best.tasks] == [
        (120, game[4].name),
        (pytest.approx(-0.2), game[3].name),
    ]


def test_pruning_compares_only_within_a_task():
    game = tasks(parameters=grid(x="bac"), pruning={"algorithm": "ASHA"}).train(returns, steps=2)
    pruned = [(t.spec.parameters["x"], t.spec.task) for t in game.trials if t.status.phase == "Pruned"]
    assert (pruned, game.status.best.parameters) == ([("a", "small"), ("c", "big")], {"x": "b"})


def test_if_every_configuration_was_pruned_somewhere_the_best_says_so():
    objective = SCORE | {"require": 0}
    game = tasks(parameters=grid(x="ab"), pruning={"algorithm": "ASHA"}, parallelism=4, objective=objective)
    for index in (0, 3, 1, 2):
        game.finish(index, returns(game[index]))
    assert [task.pruned for task in game.status.best.tasks] == [True, None]
    assert (game.status.condition("Degraded").reason, game.status.phase) == ("PrunedTasks", "Failed")
    game.edit(confirm={"top": 1, "seeds": 1})
    game.run_all(lambda trial: returns(trial) + 0.01)
    assert (game.status.condition("Degraded"), game.status.phase) == (None, "Succeeded")


def test_the_goal_is_of_the_scaled_mean_and_stops_no_single_trial():
    game = tasks(objective=SCORE | {"goal": 0.65}).train(returns, steps=3)
    assert (game.status.ending.reason, [t.status.step for t in game.trials]) == ("GoalReached", [3] * 4)


def test_a_failed_seed_counts_as_the_worst_score_of_its_own_task():
    scores = iter([500, -1, math.nan, -2])
    game = tasks(parameters=grid(x="a"), repeats=2)
    game.run_all(lambda trial: next(scores))
    best = game.status.best
    assert (best.value, best.failures, best.interval) == (0.375, "1 failed seed of 4", None)
    assert [task.value for task in best.tasks] == [500, -1.5]


def test_a_configuration_that_fails_a_task_cannot_win():
    game = tasks()
    game.run_all(lambda trial: math.nan if trial.spec.index == 2 else returns(trial))
    assert game.status.best.parameters == {"x": "c"}


@pytest.mark.parametrize(
    ("count", "reason", "trials"), [(2, "NoTrialSucceeded", 4), (50, "TooManyFailures", 14)]
)
def test_a_task_that_never_works_fails_the_sweep_early(count, reason, trials):
    game = tasks(parameters=grid(x=range(count)), search={"algorithm": "Random"}, maxTrials=100)
    game.run_all(lambda trial: math.nan if trial.spec.task == "small" else 1)
    assert (game.status.ending.reason, len(game.history), game.status.best) == (reason, trials, None)


@pytest.mark.parametrize("algorithm", ["TPE", "GP"])
def test_samplers_learn_from_the_scaled_mean(algorithm):
    def score(trial):
        x = trial.spec.parameters["x"]
        return 100 * x if trial.spec.task == "big" else -2 * x

    parameters = [{"name": "x", "float": {"min": 0, "max": 1}}]
    tried = tasks(parameters=parameters, search={"algorithm": algorithm}, maxTrials=50).run_all(score)
    assert sum(each["x"] < 0.3 for each in tried[30:]) >= 14
