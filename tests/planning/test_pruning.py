import math
import random
from types import SimpleNamespace

import pytest

from playground import CrashingPlayground, Playground
from rlsweep.metrics.reader import Change
from rlsweep.metrics.reports import Report, Summary
from rlsweep.planning.attempts import output_reader
from rlsweep.planning.plan import plan
from sweeps import SCORE, grid

ASHA = {"algorithm": "ASHA"}


def pruning(trials, rule=ASHA, **more):
    spec = {"parameters": grid(x=range(trials)), "parallelism": trials, "objective": SCORE, "pruning": rule}
    return Playground(**spec | more)


def unplanned(game, index, *reports):
    """Read reports, and give the planner no turn."""
    game.start(index)
    reader = output_reader(game.sweep.spec)
    lines = [each if isinstance(each, str) else each.to_line() for each in reports]
    return [reader.read(game.sweep.spec, game[index], line.encode()) for line in lines]


class TuneTrial:
    def __init__(self, index):
        self.trial_id = index


def compare_with_tune(game, scheduler, rng, steps, time_of):
    """Give both the same reports in the same random order. Returns how many trials were pruned."""
    controller, theirs = (
        SimpleNamespace(get_live_trials=list),
        {index: TuneTrial(index) for index in game.open},
    )
    for trial in theirs.values():
        scheduler.on_trial_add(controller, trial)
    talent = {index: rng.gauss(0, 2) for index in game.open}
    while game.open:
        index = rng.choice(game.open)
        step = (game[index].status.step or 0) + 1
        result = {"score": rng.gauss(talent[index], 1), "clock": time_of(step)}
        game.report(index, **result)
        stopped = scheduler.on_trial_result(controller, theirs[index], result) == "STOP"
        assert (game[index].status.verdict is not None) == stopped, (index, step)
        if stopped or step == steps:
            game.exit(index)
        if rng.random() < 0.02:
            game.restart()
    return game.status.trials.pruned


@pytest.mark.parametrize("seed", range(12))
def test_asha_decides_as_tunes_does(seed):
    from ray.tune.schedulers import ASHAScheduler

    rng = random.Random(seed)
    mode, factor, grace = rng.choice(["max", "min"]), rng.choice([2, 2.5, 3, 4]), rng.choice([100, 250])
    # A time that leaps over rungs is judged at the highest alone, as by Tune without stop_last_trials.
    leaps = seed % 3 == 0
    rule = ASHA | {"time": "clock", "grace": grace, "reductionFactor": factor}
    scheduler = ASHAScheduler(
        time_attr="clock",
        metric="score",
        mode=mode,
        max_t=10**9,
        grace_period=grace,
        reduction_factor=factor,
        stop_last_trials=not leaps,
    )
    game = pruning(20, rule, objective=SCORE | {"mode": mode})
    assert (
        5 < compare_with_tune(game, scheduler, rng, 12, lambda step: 100 * step ** (3 if leaps else 1)) < 20
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_median_rule_decides_as_tunes_does(seed):
    from ray.tune.schedulers import MedianStoppingRule

    mode = ["max", "min"][seed % 2]
    scheduler = MedianStoppingRule(time_attr="clock", metric="score", mode=mode, grace_period=1)
    game = pruning(20, {"algorithm": "median", "time": "clock"}, objective=SCORE | {"mode": mode})
    assert 2 < compare_with_tune(game, scheduler, random.Random(seed), 8, lambda step: step) < 20


def test_the_score_is_frozen_at_the_rung_though_later_reports_were_read():
    game = pruning(2, ASHA | {"grace": 2}, maxFailedTrials=0)
    game.finish(0, 5, 5)
    reports = [Report(1, {"score": 0}), Report(2, {"score": 1, "loss": 2}), Report(2, checkpoint="c2")]
    reports += [Report(step, {"score": 99, "loss": 0}, f"c{step}") for step in range(3, 8)]
    assert unplanned(game, 1, *reports)[:3] == [Change.PROGRESS, Change.URGENT, Change.PROGRESS]
    before = game[1].to_dict()
    assert plan(game.sweep, game.history, game.now) == plan(game.sweep, game.history, game.now)
    assert game[1].to_dict() == before
    game.plan()
    game.restart()
    game.report(1, 8, "c8", score=99)
    game.exit(1, code=143)
    status = game[1].status
    assert (status.phase, status.value, status.step, status.metrics) == (
        "Pruned",
        1,
        2,
        {"score": 1, "loss": 2},
    )
    assert (status.checkpoint[-3:], len(status.curve), len(status.rungs)) == ("/c2", 2, 1)
    assert (game.status.phase, game.status.best.value) == ("Succeeded", 5)


def test_a_trial_that_outruns_the_planner_meets_the_same_end():
    game = pruning(3, trainer={"trainable": "a:b"}, stop={"step": 2})
    game.finish(0, 5, 5)
    for index, first in ((1, 1), (2, 9)):
        unplanned(game, index, Report(1, {"score": first}, "c1"), Report(2, {"score": 7}, "c2"))
        game.exit(index, summary=Summary(step=2, kept=[{"path": "c2", "step": 2}]))
    assert [(t.status.phase, t.status.value) for t in game.trials[1:]] == [("Pruned", 1), ("Succeeded", 7)]
    assert game[1].status.checkpoint is None


def test_the_report_that_meets_a_stop_criterion_is_never_pruned():
    game = pruning(2, ASHA | {"grace": 3}, stop={"step": 3})
    game.finish(0, 5, 5, 5), game.finish(1, 1, 1, 1)
    assert game.status.trials.succeeded == 2


@pytest.mark.parametrize(("factor", "earlier"), [(3, [0, 3]), (3, [0, 1, 2, 9]), (2.5, [-1, 4]), (2, [2])])
def test_a_tie_with_the_bar_survives(factor, earlier):
    for last in (2, 1.999):
        game = pruning(len(earlier) + 1, ASHA | {"reductionFactor": factor})
        for index, score in enumerate([*earlier, last]):
            game.report(index, score=score)
        assert (game.trials[-1].status.verdict is None) == (last == 2)


def test_a_resumed_trial_is_not_judged_twice():
    game = pruning(2)
    game.report(0, 1, "c1", score=1), game.report(1, score=9)
    game.exit(0, interrupted=True)
    game.report(0, 2, score=1)
    assert (game[0].status.verdict, len(game[0].status.rungs)) == (None, 1)


@pytest.mark.parametrize("restart", [False, True])
def test_a_trial_that_starts_over_is_judged_by_its_new_scores_and_sets_no_old_bar(restart):
    game = pruning(4)
    game.report(0, score=9)
    game.exit(0, interrupted=True)
    assert game[0].status.rungs is None
    if restart:
        game.restart()
    # Trial 1 is not held to the discarded 9. Trial 2 is held to trial 1, although an earlier place was left.
    game.report(1, score=5), game.report(2, score=4), game.report(0, score=1)
    assert [trial.status.verdict is not None for trial in game.trials] == [True, False, True, False]
    assert [rung.value for rung in game[0].status.rungs] == [1]


def test_only_the_rungs_after_the_checkpoint_are_dropped():
    game = pruning(1, {"algorithm": "Median"})
    for step in (1, 2, 3, 4):
        game.report(0, step, "c2" if step == 2 else None, score=step)
    game.exit(0, interrupted=True)
    game.report(0, 3, score=30)
    assert [rung.value for rung in game[0].status.rungs] == [1, 2, 30]


def test_nan_is_pruned_and_sets_no_bar():
    game = pruning(3)
    for index, score in enumerate([math.nan, 1, math.nan]):
        game.report(index, score=score)
    assert [trial.status.verdict is not None for trial in game.trials] == [False, False, True]


def test_key_value_reports_with_the_time_printed_last():
    trainer = {"command": ["true"], "reports": "KeyValue"}
    game = pruning(2, ASHA | {"time": "epoch", "grace": 20}, trainer=trainer)
    game.print(0, "score=5 epoch=10", "score=5 epoch=20")
    game.print(1, "score=9", "epoch=10", "score=1", "epoch=20", "score=9", "epoch=30")
    game.print(1, "score=9")
    assert (game[1].status.verdict.phase, game[1].status.metrics) == ("Pruned", {"score": 1, "epoch": 20})


def test_a_misspelt_time_metric_is_named():
    game = pruning(1, ASHA | {"time": "epochs"})
    game.report(0, score=1, epoch=1)
    game.exit(0)
    assert "did you mean epoch?" in game.status.condition("Degraded").message


def test_confirmations_are_not_pruned():
    game = pruning(3, confirm={"top": 3, "seeds": 2})
    game.train(lambda trial, step: -9 if trial.spec.confirmation else [1, 0, 2][trial.spec.index], steps=4)
    assert [trial.spec.parameters["x"] for trial in game.trials[3:]] == [2, 2, 0, 0]
    assert (game.status.trials.pruned, game.status.best.value) == (1, -9)


def test_a_long_trial_stores_few_rungs():
    game = pruning(1, {"algorithm": "Median"})
    unplanned(game, 0, *(Report(step, {"score": 1}) for step in range(1, 5001)))
    game.plan()
    assert [rung.step for rung in game[0].status.rungs][5:14] == [6, 7, 8, 10, 12, 14, 16, 20, 24]
    assert len(game[0].status.rungs) < 50


@pytest.mark.parametrize("seed", range(20))
def test_verdicts_of_one_pass_come_out_the_same_whichever_a_crash_loses(seed):
    spec = pruning(8).given
    games = Playground(**spec), CrashingPlayground(seed, **spec)
    for game in games:
        rng = random.Random(seed)
        for index in game.open:
            unplanned(game, index, *(Report(step, {"score": rng.random()}) for step in range(1, 4)))
        game.plan()
    assert [t.status for t in games[0].trials] == [t.status for t in games[1].trials]
