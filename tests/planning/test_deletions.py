"""Finished Trials that somebody deletes."""

import random

import pytest

from playground import Playground
from sweeps import SCORE, grid, search

RANGE = [{"name": "x", "float": {"min": 0, "max": 1}}]
METHODS = {
    "grid": {"parameters": grid(x=range(5))},
    "repeats": {"parameters": grid(x=range(3)), "repeats": 2},
    "tasks": {"parameters": grid(x=range(3)), "tasks": [{"name": "a"}, {"name": "b"}]},
    "random": {"parameters": RANGE, "maxTrials": 5},
    "confirm": {"parameters": RANGE, "maxTrials": 5, "confirm": {"top": 2, "seeds": 2}},
    "goal": {"parameters": grid(x=range(9)), "objective": SCORE | {"goal": 3}},
    "ranking": {
        "parameters": RANGE,
        "maxTrials": 4,
        "rankings": [{"name": "low", "metric": "score", "mode": "Min"}],
    },
    "PBT": {"parameters": RANGE, "maxTrials": 4, "search": search("PBT")},
}
UNRELATED = [{"parallelism": 3}, {"retries": 2}, {"ttlSecondsAfterFinished": 9999}, {"deadlineSeconds": 9999}]


def score(trial):
    return trial.spec.parameters["x"] + trial.spec.index / 1000


def finished(**spec):
    play = Playground(**{"objective": SCORE} | spec)
    play.run_all(score)
    return play


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", METHODS)
def test_no_unrelated_edit_trains_them_again_or_changes_the_best(method, seed):
    play, chance = finished(**METHODS[method]), random.Random(seed)
    before, indexes = play.status.model_copy(deep=True), [trial.spec.index for trial in play.trials]
    gone = chance.sample(indexes, chance.randint(1, len(indexes)))
    play.delete(*gone[:1])
    play.delete(*gone)
    for edit in UNRELATED:
        play.restart()
        play.edit(**edit)
        assert (play.open, play.status.best, play.status.rankings) == ([], before.best, before.rankings)
        assert play.status.ending.message == before.ending.message
    degraded = play.status.condition("Degraded")
    assert degraded.reason == "TrialsDeleted" and degraded.message.startswith(f"{len(gone)} Trial")


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_new_value_in_a_grid_trains_only_that_value_and_the_deleted_winner_keeps_its_place(repeats):
    play = finished(parameters=grid(x=[1, 5, 3]), repeats=repeats)
    best, count = play.status.best, len(play.trials)
    play.delete(0, *range(repeats, 2 * repeats))
    play.edit(parameters=grid(x=[2, 1, 5, 3, 4]))
    play.run_all(score)
    assert [t.spec.parameters["x"] for t in play.trials if t.spec.index >= count] == [2] * repeats + [
        4
    ] * repeats
    assert (play.status.best, play.status.phase) == (best, "Succeeded")
    play.edit(parameters=grid(x=[2, 1, 5, 3, 4, 6]))
    play.run_all(score)
    assert play.status.best.parameters == {"x": 6}


@pytest.mark.parametrize("gone", [(0, 1), (5, 6), (0, 8)])
def test_extending_adds_exactly_the_trials_that_were_asked_for(gone):
    play = finished(**METHODS["confirm"])
    play.delete(*gone)
    play.edit(maxTrials=7)
    play.run_all(score)
    assert sum(trial.spec.index >= 9 and not trial.spec.confirmation for trial in play.trials) == 2


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_running_sweep_goes_on_without_them(repeats):
    play = Playground(parameters=grid(x=[9, 1, 2, 3]), objective=SCORE, repeats=repeats)
    for index in range(2 * repeats):
        play.finish(index, score(play[index]))
    play.delete(0)
    play.run_all(score)
    assert play.status.next_index == 4 * repeats
    assert (play.status.best.parameters, play.status.condition("Degraded").reason) == (
        {"x": 9},
        "TrialsDeleted",
    )


def test_deleting_the_failures_does_not_restart_the_sweep_that_they_ended():
    play = Playground(parameters=grid(x=range(4)), objective=SCORE, maxFailedTrials=0)
    play.exit(0, 1)
    play.delete(0)
    play.edit(parallelism=2)
    assert (play.open, play.status.ending.reason) == ([], "TooManyFailures")
    play.edit(maxFailedTrials=1)
    assert [play[index].spec.parameters for index in play.open] == [{"x": 1}, {"x": 2}]


def test_their_gpu_hours_still_count():
    play = Playground(parameters=grid(x=range(3)), objective=SCORE, maxGPUHours=2.5)
    for index in (0, 1):
        play.start(index, gpus=1)
        play.wait(3600)
        play.finish(index, 1)
    play.delete(0, 1)
    play.start(2, gpus=1)
    play.wait(1801)
    assert play[2].status.verdict.reason == "BudgetExhausted"


def test_putting_them_back_clears_the_warning():
    play = finished(**METHODS["grid"])
    trial = play[4]
    play.delete(4)
    play.history.put(trial)
    play.delete()
    assert (play.status.condition("Degraded"), play.status.trials.total, play.open) == (None, 5, [])


@pytest.mark.parametrize("seen", [False, True])
def test_a_deleted_winner_outlasts_a_running_trials_lucky_report(seen):
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE)
    play.finish(0, 5)
    play.delete(0, seen=seen)
    play.finish(1, 6, 2)
    assert play.status.best.value == 5 and "leaves out 1" in play.status.ending.message


def test_a_deleted_confirmed_winner_outlasts_a_later_search():
    play = finished(parameters=grid(x=[9, 1]), confirm={"top": 1, "seeds": 2})
    best = play.status.best
    play.delete(0, 2, 3)
    play.edit(parameters=grid(x=[9, 1, 3]))
    play.run_all(score)
    assert play.status.best == best and best.confirmed


def test_only_an_unfinished_trial_is_replaced_and_its_score_so_far_is_forgotten():
    play = Playground(parameters=grid(x=[0, 1, 2]), objective=SCORE, parallelism=2, maxGPUHours=9)
    play.start(0, gpus=1)
    play.report(0, score=99)
    play.wait(3600)
    play.finish(1, 1)
    play.delete(0, 1, seen=True)
    assert [each["x"] for each in play.run_all(score)] == [2, 0]
    status = play.status
    assert (status.best.parameters, status.deleted_trials.indexes, status.gpu_hours) == ({"x": 2}, [1], 1)


def test_a_grid_knows_what_came_first_and_what_it_lost_earlier():
    play = Playground(parameters=grid(x=[1, 2, 4]), objective=SCORE, search={"first": [{"x": 4}]})
    play.finish(0, 1)
    play.finish(1, 1)
    play.delete(0)
    assert play.run_all(score) == grid_points(1, 2)
    play.edit(parameters=grid(x=[1, 2, 4, 7, 8]))
    play.delete(1)
    assert play.run_all(score) == grid_points(2, 7, 8)


def test_a_finished_sweep_still_acts_on_the_limit_that_ended_it_and_on_require():
    play = Playground(parameters=grid(x=[1, 2, 3]), objective=SCORE | {"require": 50}, maxGPUHours=1)
    play.finish(0, 5)
    play.start(1, gpus=1)
    play.wait(3601)
    play.exit(1, 143)
    play.delete(0)
    play.edit(objective=SCORE | {"require": 4})
    assert (play.status.phase, play.open) == ("Succeeded", [])
    play.edit(maxGPUHours=5)
    assert play.open == [1]


def grid_points(*xs):
    return [{"x": x} for x in xs]
