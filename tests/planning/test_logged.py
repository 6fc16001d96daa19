"""How values that are captured from a logger are scored, and how a resumed command's steps are placed."""

import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Playground
from sweeps import SCORE, condition, grid

LOGGER = {"command": ["x"], "reports": "TensorBoard"}


def logged(step, **metrics):
    return "RLSWEEP " + json.dumps({"step": step, "metrics": metrics, "logger": "TensorBoard"})


def found(path, saved="AtStep"):
    return "RLSWEEP " + json.dumps({"checkpoint": path, "saved": saved})


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["score", "other", "unnamed"]), st.none() | st.integers(0, 9), st.integers(-9, 9)
        )
    ),
    st.integers(1, 4),
)
def test_every_value_counts_whatever_the_steps_and_the_other_tags(calls, window):
    scopes = {
        scope: {"name": scope, "metric": "other", "mode": "Max", "scope": scope}
        for scope in ("Best", "Average")
    }
    play = Playground(trainer=LOGGER, objective=SCORE | {"window": window}, rankings=list(scopes.values()))
    play.print(0, *(logged(step, **{tag: value}) for tag, step, value in calls))
    status = play[0].status
    own, other = ([value for tag, _, value in calls if tag == name] for name in ("score", "other"))
    assert status.value == (pytest.approx(statistics.mean(own[-window:])) if own else None)
    if other:
        assert status.scores["Best"].value == max(other)
        assert status.scores["Average"].value == pytest.approx(statistics.mean(other))
    assert status.warnings == []


def test_the_step_is_the_objectives_and_a_ranking_logged_with_it_shares_it():
    ranking = {"name": "r", "metric": "r", "mode": "Max", "scope": "Best"}
    play = Playground(trainer=LOGGER, objective=SCORE, rankings=[ranking], stop={"step": 30})
    for step, r in ((10, 1), (20, 5)):
        play.print(
            0, logged(step * 1000, loss=1), logged(step, r=r), logged(step, score=step), found(f"c{step}")
        )
    assert play[0].status.verdict is None
    assert (play[0].status.scores["r"].step, play[0].status.scores["r"].checkpoint.path) == (20, "c20")
    play.print(0, logged(30, score=1), logged(30, score=2), logged(40, score=3), found("late"))
    play.exit(0)
    assert (play.status.best.value, play.status.best.step) == (2, 30)
    assert play.status.best.checkpoint.endswith("/c20")


def test_a_step_that_meets_stop_still_gets_its_score():
    play = Playground(trainer=LOGGER, objective=SCORE, stop={"epoch": 2})
    play.print(0, logged(1, epoch=1), logged(100, score=1), logged(2, epoch=2))
    play.print(0, logged(200, score=2), logged(3, epoch=3), logged(300, score=3))
    play.exit(0)
    assert (play.status.best.value, play.status.best.step) == (2, 200)


def test_the_best_never_gets_a_later_steps_weights():
    play = Playground(trainer=LOGGER, objective=SCORE | {"scope": "Best"}, checkpoints={"files": "*"})
    play.print(
        0,
        logged(1, score=9),
        found("c1"),
        found("c1.5"),
        found("c2", "Between"),
        logged(2, score=1),
        found("c2"),
    )
    assert play[0].status.checkpoint.endswith("/c2") and play.status.best.checkpoint.endswith("/c1")


def test_a_pruned_trial_keeps_its_rungs_checkpoint_though_more_was_read():
    pruning = {"algorithm": "ASHA", "grace": 2, "reductionFactor": 2}
    play = Playground(
        trainer=LOGGER, objective=SCORE, pruning=pruning, parameters=grid(x=[1, 2]), parallelism=2
    )
    play.print(0, logged(2, score=9))
    play.print(1, logged(2, score=1), found("c2"), logged(3, score=5))
    play.restart()
    play.print(1, found("c3"))
    play.exit(1)
    assert (play[1].status.phase, play[1].status.value, play[1].status.checkpoint[-2:]) == ("Pruned", 1, "c2")


@pytest.mark.parametrize(
    ("events", "wanted"),
    [
        # It saves every 500 steps, and every 1,000 it then evaluates at length.
        ("m_1000 1000:1 m_1500 m_2000 2000:9 m_2500 m_3000 3000:2", "m_2000"),
        ("m_700 1000:1 m_1400 2000:9 m_2100 m_2800 3000:2", "m_1400"),
        (".rlsweep-checkpoints/000001/m1 1:1 m2 2:9 m3 3:2", "m2"),
        ("m_1 1:1 m_2 2:9 m_3 3:2", "m_2"),
        # It saves at once after each report, and counts its files from 1 but its steps from 0.
        ("0:1 m_1 1:9 m_2 2:2 m_3", "m_2"),
    ],
)
def test_a_step_in_a_checkpoints_name_says_which_report_it_belongs_to(events, wanted):
    play = Playground(trainer=LOGGER, objective=SCORE | {"scope": "Best"}, checkpoints={"files": "*"})
    for event in events.split():
        step, _, score = event.partition(":")
        play.print(0, logged(int(step), score=int(score)) if score else found(event))
    assert play.status.best.checkpoint.endswith(wanted)


def resumed(reports, trainer=None, **spec):
    """A trial that scored 1 to 6 and was preempted, and then makes these reports."""
    play = Playground(
        trainer={"command": ["x"]} | (trainer or {}), objective=SCORE | {"scope": "Average"}, **spec
    )
    for step in range(1, 7):
        play.report(0, step, f"c{step}", score=step)
    play.exit(0, interrupted=True)
    for step, score in reports:
        # Step 0 is held in memory until the next one.
        if play[0].status.attempt.step_offset is not None:
            play.restart()
        play.report(0, step, f"c{score}", score=score)
    play.exit(0)
    best, degraded = play.status.best, condition(play.sweep.to_dict(), "Degraded")
    return best.value, best.step, best.checkpoint.rpartition("/")[2], degraded and degraded["reason"]


@pytest.mark.parametrize("first", [0, 1])
def test_steps_that_are_numbered_again_are_added_to_the_checkpoints(first):
    assert resumed(zip(range(first, 9), [7, 8, 9, 10], strict=False)) == (5.5, 10, "c10", "StepsRenumbered")


@pytest.mark.parametrize("first", [1, 4, 6, 7])
def test_a_program_that_starts_over_or_repeats_steps_gets_its_score(first):
    assert resumed([(step, step) for step in range(first, 11)], stop={"step": 10}) == (5.5, 10, "c10", None)


@pytest.mark.parametrize("trainer", [{}, {"resumeArgs": ["${trial.checkpoint}"]}])
def test_a_report_of_step_0_at_every_start_changes_nothing(trainer):
    reports = [(0, 0), *((step, step) for step in range(7, 11))]
    assert resumed(reports, trainer, stop={"step": 10}) == (5.5, 10, "c10", None)


def test_a_metric_that_is_logged_after_the_last_score_is_of_that_step():
    play = Playground(trainer=LOGGER, objective=SCORE, stop={"step": 2})
    play.print(0, *(logged(step, **{name: step}) for step in (1, 2, 3) for name in ("score", "acc")))
    assert play[0].status.metrics == {"score": 2, "acc": 2}


def test_a_program_that_was_given_its_checkpoint_is_taken_to_have_loaded_it():
    told = {"resumeArgs": ["${trial.checkpoint}"]}
    assert resumed([(1, 0)], told) == (3, 7, "c0", "StepsRenumbered")
    assert resumed([(1, 0)]) == (0, 1, "c0", "StepsRenumbered")


def test_a_resumed_program_that_never_gets_past_its_checkpoint_is_warned_of():
    assert resumed([(3, 7), (4, 8)])[3] == "StepsRenumbered"


@pytest.mark.parametrize("line", [lambda score: f"score={score}", lambda score: logged(None, score=score)])
def test_a_script_with_no_steps_that_cannot_resume_is_scored_from_its_new_start(line):
    trainer = LOGGER | {"reports": "KeyValue"}
    play = Playground(trainer=trainer, objective=SCORE, checkpoints={"files": "*"}, stop={"step": 4})
    play.print(0, line(1), line(2), line(3), found("c3"))
    play.exit(0, interrupted=True)
    play.print(0, *map(line, [1, 2, 3, 4]), found("c4"))
    play.exit(0)
    assert (play.status.best.value, play.status.best.step, play[0].status.warnings) == (4, 4, [])


def test_a_script_that_finds_its_checkpoint_by_itself_goes_on():
    play = Playground(trainer=LOGGER, objective=SCORE, checkpoints={"files": "*"})
    play.print(0, logged(None, score=1), found("c1"))
    play.exit(0, interrupted=True)
    play.print(0, 'rlsweep-note {"loadedCheckpoint": true}', logged(None, score=2))
    assert (play[0].status.step, play[0].status.warnings) == (2, [])
