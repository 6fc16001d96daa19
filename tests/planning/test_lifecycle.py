from datetime import timedelta

import pytest

from playground import Playground
from rlsweep.api.base import Cause
from rlsweep.metrics.reports import Summary
from rlsweep.planning import attempts
from rlsweep.planning.plan import plan
from sweeps import SCORE, grid

FOUR = grid(x=range(4))
BUNDLED = {"trainable": "a:b"}


def ending(game):
    return game.status.phase, game.status.ending.reason


def test_plan_changes_none_of_its_arguments():
    game = Playground(parameters=FOUR, parallelism=2, deadlineSeconds=1)
    before = game.sweep.to_dict(), [trial.to_dict() for trial in game.history]
    assert plan(game.sweep, game.history, game.now.replace(year=2031)).trials
    assert before == (game.sweep.to_dict(), [trial.to_dict() for trial in game.history])


def test_parallelism_goes_up_and_down_and_running_trials_finish():
    game = Playground(parameters=grid(x=range(9)), parallelism=2)
    game.edit(parallelism=4)
    assert game.open == [0, 1, 2, 3]
    game.start(0), game.start(2)
    game.edit(parallelism=1)
    assert [bool(game[index].status.attempt.withdrawn) for index in game.open] == [False, True, False, True]
    for index in (1, 3, 0):
        game.exit(index)
    assert game.open == [2]
    game.exit(2)
    assert game.open == [1]


def test_max_trials_may_be_lowered_and_raised_after_the_end():
    game = Playground(parameters=FOUR, parallelism=2)
    game.edit(maxTrials=1)
    assert len(game.run_all()) == 2
    assert game.status.condition("Complete")
    game.edit(maxTrials=3)
    assert (game.status.condition("Complete"), game.status.completion_time) == (None, None)
    assert (len(game.run_all()), game.status.phase) == (3, "Succeeded")


def test_only_the_new_points_of_an_edited_grid_run():
    game = Playground(parameters=grid(a=[1, 2], b=[1]))
    game.run_all()
    game.edit(parameters=grid(b=[1.0], a=[0, 2, 1, 3]))
    assert [point["a"] for point in game.run_all()] == [1, 2, 0, 3]


def test_preemption_is_free_and_failures_are_not():
    game = Playground(retries=1)
    for _ in range(5):
        game.exit(0, code=0, interrupted=True)
        game.wait(60)
    assert game.status.condition("Stalled").reason == "BackingOff"
    game.exit(0, code=3, log_tail=["boom"])
    game.wait(60)
    game.exit(0, code=3, log_tail=["boom"])
    status = game[0].status
    assert (status.phase, status.attempts, status.failures, status.exit_code) == ("Failed", 7, 2, 3)
    assert (status.message, ending(game)) == ("exited with code 3: boom", ("Failed", "NoTrialSucceeded"))


def test_failures_across_the_space_fail_the_sweep_and_more_retries_revive_it():
    game = Playground(parameters=grid(x=range(20)), parallelism=2)
    # The first three, one that began meanwhile, and three more from across the grid.
    for index in range(7):
        game.exit(index, code=1)
    game.exit(7)
    assert (game[7].status.phase, ending(game)) == ("Pruned", ("Failed", "TooManyFailures"))
    game.edit(retries=1)
    game.run_all()
    assert game.status.trials.succeeded == 20


def test_max_failed_trials_replaces_the_default():
    game = Playground(parameters=grid(x=range(6)), maxFailedTrials=3)
    for index in range(3):
        game.exit(index, code=1)
    assert game.open == [3]
    game.exit(3, code=1)
    assert ending(game) == ("Failed", "TooManyFailures")


def test_the_goal_ends_the_sweep_on_a_full_window():
    game = Playground(parameters=FOUR, parallelism=2, objective=SCORE | {"goal": 5, "window": 2})
    game.report(0, score=1)
    game.report(1, score=9)
    assert game[1].status.verdict is None
    game.report(1, score=3)
    game.exit(0, code=143), game.exit(1, code=143)
    assert [trial.status.phase for trial in game.history] == ["Pruned", "Succeeded"]
    assert (ending(game), game.status.best.value) == (("Succeeded", "GoalReached"), 6)


def test_require_fails_the_sweep_until_it_is_lowered():
    game = Playground(objective=SCORE | {"require": 5})
    game.finish(0, 4)
    assert (ending(game), game.status.best.value) == (("Failed", "RequirementNotMet"), 4)
    game.edit(objective=SCORE | {"require": 4})
    assert game.status.phase == "Succeeded"


def test_the_time_out_counts_running_time_over_all_attempts():
    game = Playground(trialTimeoutSeconds=10, retries=3)
    game.wait(100)
    game.start(0)
    game.wait(6)
    game.exit(0, interrupted=True)
    game.wait(100)
    game.start(0)
    game.wait(3)
    assert (game.last.wake_at - game.now).total_seconds() == 1
    game.wait(1)
    game.exit(0)
    assert (game[0].status.phase, game[0].status.reason) == ("Failed", "TimedOut")


@pytest.mark.parametrize(("died_at", "phase"), [(9, "Pending"), (10, "Failed")])
def test_a_time_out_is_void_if_the_node_had_died_before_it(died_at, phase):
    game = Playground(trialTimeoutSeconds=10)
    game.start(0)
    died = game.now + timedelta(seconds=died_at)
    game.wait(30)
    assert game[0].status.verdict.reason == "TimedOut"
    lost = attempts.Exit(died, interruption=Cause(reason="Preempted"), in_outage=True)
    attempts.close(game[0], game.sweep.spec, lost)
    assert (game[0].status.phase, game[0].status.verdict) == (phase, None)


def test_a_raised_deadline_resumes_the_trials_that_it_cut_short():
    game = Playground(parameters=grid(x=[1]), deadlineSeconds=10, objective=SCORE)
    game.report(0, 1, "c1", score=1)
    game.wait(10)
    game.exit(0)
    assert (game[0].status.phase, ending(game)) == ("Pruned", ("Failed", "DeadlineExceeded"))
    game.edit(parallelism=2)
    assert ending(game) == ("Failed", "DeadlineExceeded")
    game.edit(deadlineSeconds=100)
    assert (game.open, game[0].status.resume.checkpoint.path) == ([0], "c1")


def test_a_sweep_that_ended_in_time_never_misses_its_deadline():
    game = Playground(parameters=FOUR, maxTrials=1, deadlineSeconds=10)
    game.run_all()
    game.wait(100)
    game.edit(retries=1)
    assert game.status.phase == "Succeeded"
    game.edit(maxTrials=2)
    assert game.open == [1]


def test_suspension_stops_the_deadline_and_costs_no_retry():
    game = Playground(deadlineSeconds=10)
    game.report(0, 1, "c1")
    game.edit(suspend=True)
    game.exit(0, code=0)
    game.wait(100)
    assert (game.status.phase, game[0].status.phase, game.open) == ("Suspended", "Pending", [])
    game.edit(suspend=False)
    game.wait(9)
    game.exit(0)
    assert (game.status.phase, game[0].status.failures) == ("Succeeded", 0)


def test_the_time_to_live_counts_from_the_end():
    game = Playground(ttlSecondsAfterFinished=5)
    game.wait(100)
    game.exit(0)
    game.wait(4)
    assert not game.last.expired
    game.wait(1)
    assert game.last.expired


def test_an_edit_replaces_only_the_attempts_that_wait():
    game = Playground(parameters=FOUR, parallelism=2)
    game.start(0)
    attempts.wait_for(game[1].status, Cause(reason="ErrImagePull", message="no such image"))
    game.plan()
    assert "no such image" in game.status.condition("Stalled").message
    game.edit(trainer={"command": ["true"], "image": "mended"})
    assert [bool(game[index].status.attempt.withdrawn) for index in game.open] == [False, True]


def test_the_bundled_trainer_stops_itself_and_a_failed_export_fails_it():
    game = Playground(trainer=BUNDLED, stop={"step": 1})
    game.report(0, score=1)
    assert not attempts.should_stop(game[0].status, game.sweep.spec, game.now)
    game.print(0, 'rlsweep-note {"failure": {"reason": "Exception", "message": "no such format"}}')
    game.exit(0, code=1)
    assert (game[0].status.phase, game[0].status.message) == ("Failed", "no such format")


def test_a_trainer_that_is_killed_before_it_has_saved_has_not_succeeded():
    game = Playground(trainer=BUNDLED, stop={"step": 1})
    game.report(0, score=1)
    game.exit(0, code=137)
    assert (game[0].status.phase, game[0].status.reason) == ("Failed", "Error")


def test_degraded_goes_with_its_cause():
    game = Playground(objective=SCORE)
    for _ in range(10):
        game.report(0, scor=1)
    game.exit(0)
    assert game.status.condition("Degraded").reason == "MetricNotReported"
    game.edit(retries=1)
    game.finish(0, 1)
    assert (game.status.phase, game.status.condition("Degraded")) == ("Succeeded", None)


def test_a_summary_stands_in_for_lost_reports():
    game = Playground(trainer=BUNDLED, objective=SCORE)
    game.report(0, score=1)
    attempts.reports_lost(game[0].status, "rotated")
    score = {"value": 7, "step": 9, "checkpoint": {"path": "c9", "step": 9}}
    game.exit(0, summary=Summary(step=9, scores={"objective": score}))
    assert (game.status.best.value, game.status.best.checkpoint_step, game[0].status.warnings) == (7, 9, [])


def test_status_does_not_grow_with_the_number_of_trials():
    def size(count):
        game = Playground(parameters=grid(x=range(count)), objective=SCORE)
        game.run_all()
        return len(str(game.status.to_dict()))

    assert size(500) - size(5) < 30


def test_each_piece_of_advice_on_a_failed_sweep_works():
    slow = Playground(trialTimeoutSeconds=1)
    slow.report(0, 1, "c1")
    slow.wait(1)
    slow.exit(0)
    assert "Raise trialTimeoutSeconds" in slow.status.ending.message
    slow.edit(retries=1)
    assert slow.open == []
    slow.edit(trialTimeoutSeconds=100)
    assert (slow.open, slow[0].status.step) == ([0], 1)

    mute = Playground(objective=SCORE, retries=2)
    mute.report(0, 1, "c1", other=1)
    mute.exit(0)
    assert "raise retries" in mute.status.ending.message
    mute.edit(parallelism=2)
    assert mute.open == []
    mute.edit(retries=3)
    assert (mute.open, mute[0].status.step) == ([0], None)

    wild = Playground(objective=SCORE, parameters=grid(x=range(20)))
    wild.run_all(lambda trial: float("nan"))
    assert "maxFailedTrials" in wild.status.ending.message
    failed = wild.status.trials.failed
    wild.edit(maxFailedTrials=failed, retries=1)
    assert wild.open == [failed]


def test_the_bundled_trainer_stops_itself_at_the_goal_and_is_relaunched_for_another():
    game = Playground(trainer=BUNDLED, objective=SCORE | {"goal": 5})
    game.report(0, 1, "c1", score=1)
    game.edit(objective=SCORE | {"goal": 9})
    game.exit(0, code=143)
    assert (game[0].status.attempt.goal, game[0].status.failures) == (9, 0)
    game.report(0, score=9)
    assert game[0].status.verdict
    assert not attempts.should_stop(game[0].status, game.sweep.spec, game.now)
