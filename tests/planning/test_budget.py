"""GPU-hours, and maxGPUHours."""

from datetime import timedelta

import pytest

from playground import Playground
from rlsweep.planning import gpu_time
from sweeps import SCORE, grid

HOUR = 3600


def test_each_attempt_counts_with_its_own_gpus_whatever_the_sweep_now_asks_for():
    play = Playground(parameters=grid(x=[1]), objective=SCORE, resources={"limits": {"nvidia.com/gpu": 4}})
    play.start(0, gpus=4)
    play.wait(HOUR)
    assert play.status.gpu_hours == 4
    play.exit(0, 143, interrupted=True)
    play.edit(resources={"limits": {"nvidia.com/gpu": 1}})
    play.wait(9 * HOUR)
    play.start(0, gpus=1)
    play.wait(HOUR / 2)
    play.finish(0, 1)
    play.edit(resources={})
    play.restart()
    assert play.status.gpu_hours == 4.5


def test_a_sweep_without_gpus_shows_no_hours():
    play = Playground(objective=SCORE)
    play.start(0)
    play.wait(HOUR)
    play.finish(0, 1)
    assert play.status.gpu_hours is None


def test_a_shared_gpu_counts_once_as_trials_come_and_go():
    play = Playground(parameters=grid(x=[1, 2]), parallelism=2, trialsPerPod=4)
    play.start(0, gpus=1)
    play.wait(HOUR)
    play.start(1, gpus=1)
    for index in (0, 1):
        gpu_time.hold(play[index].status.attempt, 1, 2, play.now)
    play.wait(HOUR)
    assert play.status.gpu_hours == 2
    gpu_time.hold(play[0].status.attempt, 1, 1, play.now)
    play.exit(1, pod_seconds=HOUR / 2)
    play.wait(HOUR)
    assert play.status.gpu_hours == 3


def test_the_budget_ends_the_sweep_on_time_with_a_best_and_raising_it_goes_on():
    play = Playground(parameters=grid(x=[1, 2, 3]), objective=SCORE, maxGPUHours=3)
    play.start(0, gpus=2)
    play.wait(HOUR)
    play.finish(0, 5)
    play.start(1, gpus=2)
    play.report(1, 1, "c1", score=9)
    assert play.last.wake_at - play.now == pytest.approx(timedelta(hours=0.5), abs=timedelta(seconds=1))
    play.wait(HOUR / 2 + 1)
    # Its exit turns out to have been a little earlier, which leaves it just under the budget.
    play.now -= timedelta(seconds=2)
    play.exit(1, 143)
    play.restart()
    play.edit(parallelism=1)
    assert (play.status.ending.type, play.status.ending.reason) == ("Complete", "BudgetExhausted")
    assert (play.open, len(play.trials), play.status.best.value, play.status.best.cut_short) == (
        [],
        2,
        5,
        None,
    )
    play.edit(maxGPUHours=10)
    assert (play.open, play[1].status.step) == ([1], 1)
    play.run_all(lambda trial: trial.spec.index * 10)
    assert (play.status.ending.reason, play.status.best.value) == ("TrialsEnded", 20)


@pytest.mark.parametrize(
    "method",
    [
        {},
        {"repeats": 2},
        {"tasks": [{"name": "a"}, {"name": "b"}]},
        {"confirm": {"top": 1, "seeds": 2}},
        {"search": {"algorithm": "PBT", "pbt": {"interval": 5}}, "maxTrials": 2},
    ],
)
def test_a_budget_that_lets_nothing_finish_still_leaves_a_best_and_says_what_it_is(method):
    play = Playground(parameters=grid(x=[1, 2]), objective=SCORE, maxGPUHours=1, parallelism=2, **method)
    for index in (0, 1):
        play.start(index, gpus=1)
        play.report(index, 1, "c1", score=index + 1)
    play.wait(HOUR)
    play.exit(0, 143)
    play.exit(1, 143)
    best = play.status.best
    assert (play.status.phase, best.value, best.cut_short) == ("Succeeded", 2, True)
    assert (
        best.checkpoint.endswith("/c1")
        and "one trial's score so far" in play.status.condition("Degraded").message
    )


def test_a_budget_that_ends_between_two_seeds_leaves_the_finished_one():
    play = Playground(parameters=grid(x=[1]), objective=SCORE, maxGPUHours=1, repeats=2)
    play.start(0, gpus=1)
    play.report(0, score=4)
    play.now += timedelta(hours=2)
    play.exit(0)
    assert (play.status.ending.reason, play.status.best.value, len(play.trials)) == ("BudgetExhausted", 4, 1)


def test_a_budget_that_leaves_no_score_or_no_required_one_is_a_failure():
    for objective, scores, reason in (
        (SCORE, [], "BudgetExhausted"),
        (SCORE | {"require": 1}, [9], "RequirementNotMet"),
    ):
        play = Playground(objective=objective, maxGPUHours=1)
        play.start(0, gpus=1)
        for score in scores:
            play.report(0, score=score)
        play.wait(HOUR)
        play.exit(0, 143)
        assert (play.status.phase, play.status.ending.reason) == ("Failed", reason)
        assert "raise maxGPUHours" in play.status.ending.message


def test_a_budget_that_is_not_used_up_makes_no_best_of_an_incomplete_group():
    play = Playground(objective=SCORE, maxGPUHours=100, repeats=3, maxFailedTrials=0)
    play.finish(0, 1)
    play.exit(1, 1)
    assert (play.status.ending.reason, play.status.best) == ("TooManyFailures", None)


def test_trials_of_an_earlier_release_count_by_what_the_sweep_asks_for():
    play = Playground(parameters=grid(gpus=[2]), resources={"limits": {"nvidia.com/gpu": "${params.gpus}"}})
    play[0].status.running_seconds = HOUR
    play.plan()
    assert play.status.gpu_hours == 2
