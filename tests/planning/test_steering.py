"""stopTrials and retryTrials."""

import random

import pytest

from playground import CrashingPlayground, Playground
from rlsweep.api.steering import Steering
from sweeps import SCORE, grid, search


def outcomes(play):
    return [(trial.status.phase, trial.status.reason) for trial in play.trials]


def test_a_stopped_trial_frees_its_slot_and_is_neither_best_nor_tried_again():
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE)
    play.report(0, 1, "c1", score=99)
    play.edit(stopTrials=[0])
    play.exit(0, 143)
    play.finish(1, 5)
    assert outcomes(play) == [("Pruned", "Stopped"), ("Succeeded", "Completed")]
    assert (play.status.phase, play.status.best.value, play[0].status.value) == ("Succeeded", 5, 99)
    play.edit(stopTrials=None, retries=3, parallelism=2)
    assert (play.open, len(play.trials)) == ([], 2)


def test_a_retry_resumes_from_the_checkpoint_once_for_each_request():
    play = Playground(parameters=grid(x=[1]), objective=SCORE)
    play.report(0, 1, "c1", score=1)
    play.exit(0, 1)
    for count in (1, 2):
        play.edit(retryTrials={"0": count})
        assert (play.open, play[0].status.step, play[0].status.attempts) == ([0], 1, count + 1)
        play.exit(0, 1)
        play.restart()
        play.edit(parallelism=count + 1)
        assert (play.open, play.status.phase) == ([], "Failed")


def test_a_retry_that_comes_while_the_trial_is_stopping_is_not_lost():
    play = Playground(parameters=grid(x=[1]), objective=SCORE)
    play.report(0, 1, "c1", score=1)
    play.edit(stopTrials=[0])
    play.edit(stopTrials=None, retryTrials={"0": 1})
    play.exit(0, 143)
    play.finish(0, 7)
    assert (play.status.best.value, play.status.best.step) == (7, 2)


def test_a_retry_reopens_a_sweep_that_its_failure_had_ended():
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE, maxFailedTrials=0, parallelism=2)
    play.start(1)
    play.exit(0, 1)
    play.exit(1, 143)
    assert play.status.ending.reason == "TooManyFailures"
    play.edit(retryTrials={"0": 1})
    assert play.open == [0, 1]


def test_raising_a_limit_does_not_resume_a_trial_that_was_stopped():
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE, deadlineSeconds=5, parallelism=2)
    play.wait(6)
    play.exit(0, 143)
    play.exit(1, 143)
    play.edit(deadlineSeconds=99, stopTrials=[0])
    play.edit(stopTrials=None)
    assert (play.open, play[0].status.reason) == ([1], "Stopped")


def test_stopping_a_bad_seed_does_not_flatter_its_configuration():
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE, repeats=2, parallelism=4)
    play.report(1, score=0)
    play.edit(stopTrials=[1])
    for index, score in ((0, 100), (2, 10), (3, 12)):
        play.finish(index, score)
    play.exit(1, 143)
    assert (play.status.best.parameters, play.status.best.value) == ({"x": 2}, 11)
    assert "averaged 100" in play.status.condition("Degraded").message


def test_a_seed_that_was_stopped_in_the_search_is_remembered_after_the_confirmation():
    play = Playground(
        objective=SCORE, repeats=2, confirm={"top": 1, "seeds": 2}, parallelism=2, stopTrials=[1]
    )
    play.exit(1, 143)
    play.run_all(lambda trial: trial.spec.index)
    assert play.status.best.confirmed
    assert "failed on 1 of its seeds in the search" in play.status.condition("Degraded").message


def test_the_only_configuration_still_wins_with_a_stopped_seed_and_says_so():
    play = Playground(objective=SCORE, repeats=3, parallelism=3, stopTrials=[2])
    play.exit(2, 143)
    play.finish(0, 3)
    play.finish(1, 6)
    assert (play.status.best.value, play.status.best.failures) == (4, "1 stopped seed of 3")


@pytest.mark.parametrize("seed", range(30))
def test_any_stops_and_retries_end_the_sweep_and_respect_its_budget(seed):
    chance = random.Random(seed)
    method = chance.choice(
        [
            {"search": search("Random"), "pruning": {"algorithm": "ASHA"}},
            {"search": search("Sobol"), "repeats": 2, "confirm": {"top": 1, "seeds": 2}},
            {"search": {"algorithm": "PBT", "pbt": {"interval": 2}}},
        ]
    )
    parameters = [{"name": "x", "float": {"min": 0, "max": 1}}]
    play = CrashingPlayground(
        seed, parameters=parameters, objective=SCORE, maxTrials=6, parallelism=2, **method
    )
    for turn in range(500):
        if play.status.ending and not play.open:
            break
        assert 0 < len(play.open) <= 2
        if turn < 20 and chance.random() < 0.3:
            trial = chance.choice(play.trials)
            count = (trial.status.requested_retries or 0) + 1
            asked = (
                Steering(retry={trial.spec.index: count})
                if trial.status.stopped
                else Steering(stop=[trial.spec.index])
            )
            play.edit(**asked.fields(play.given))
            continue
        status = play[index := chance.choice(play.open)].status
        if status.verdict or (step := (status.step or 0) + 1) > 4:
            play.exit(index)
        else:
            play.report(index, step, f"c{step}", score=chance.random())
    assert play.status.ending and play.history.searched == 6
    assert {t.spec.index for t in play.trials if t.status.stopped} <= set(play.given.get("stopTrials") or ())
