import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Playground
from rlsweep.api.search import Parameter
from rlsweep.metrics.reports import Summary
from rlsweep.planning.pbt import perturb
from rlsweep.planning.samplers.space import Space
from rlsweep.runtime.contract import Site, launch_for
from sweeps import SCORE

LR = [{"name": "lr", "float": {"min": 0.001, "max": 1, "log": True}}]


def population(size, interval=2, **more):
    search = {"algorithm": "PBT", "pbt": {"interval": interval}}
    return Playground(**{"parameters": LR, "search": search, "maxTrials": size, "objective": SCORE} | more)


def launch(game, index):
    return launch_for(game.sweep, game[index], Site(f"/sweep/{game[index].name}", "python", "", 1))


def finish_round(game, step, scores):
    for index, score in scores.items():
        game.report(index, step, f"c{step}", score=score)
        game.exit(index, code=143)


def test_a_weak_trial_gives_way_to_a_clone_of_a_strong_one():
    game = population(4, trainer={"trainable": "a:b"})
    finish_round(game, 2, {0: 5, 1: 9, 2: 1})
    assert (game.open, game[0].status.phase, game[0].status.reason) == ([3], "Pending", "RoundEnded")
    finish_round(game, 2, {3: 6})
    assert (game[2].status.phase, game[2].status.reason, game[2].status.value) == (
        "Pruned",
        "Outperformed",
        1,
    )
    parent = game[4].spec.parent
    assert (parent.trial, parent.replaces, parent.round) == (game[1].name, game[2].name, 1)
    assert game[4].spec.parameters != game[1].spec.parameters
    assert launch(game, 4).env["RLSWEEP_CHECKPOINT"] == f"/sweep/{game[1].name}/c2"
    training = launch(game, 1).setup.training
    assert (training.pause_step, training.cloned_checkpoint) == (4, "c2")


@pytest.mark.parametrize("parallelism", [1, 3, 8])
def test_the_winners_schedule_explains_its_score_whatever_the_parallelism(parallelism):
    def run(parallelism):
        game, weights = population(8, parallelism=parallelism, stop={"step": 12}), {}

        def score(trial, step):
            assert len(game.open) <= parallelism
            parent = trial.spec.parent
            source = parent.trial if parent and parent.checkpoint.step == step - 1 else trial.name
            weights[trial.name, step] = (
                weights[source, step - 1] if step > 1 else 0
            ) + trial.spec.parameters["lr"]
            return weights[trial.name, step]

        return game.train(score, steps=99)

    game = run(parallelism)
    best, counts = game.status.best, game.status.trials
    ends = [entry.step for entry in best.schedule[1:]] + [12]
    spans = zip(best.schedule, ends, strict=True)
    assert best.value == pytest.approx(
        sum((end - entry.step) * entry.parameters["lr"] for entry, end in spans)
    )
    assert best.value > 12 * max(trial.spec.parameters["lr"] for trial in game.trials[:8])
    assert (counts.succeeded, counts.pruned, game.status.done) == (8, 10, "18/18")
    assert game.outcome == run(2).outcome


def test_equals_are_left_alone_and_the_diverged_are_all_replaced():
    game = population(4, parallelism=4)
    finish_round(game, 2, dict.fromkeys(range(4), 1))
    assert game.open == [0, 1, 2, 3]
    finish_round(game, 4, {0: math.nan, 1: math.nan, 2: 1, 3: math.nan})
    assert [trial.spec.parent.trial for trial in game.trials[4:]] == [game[2].name] * 3


def test_a_round_ends_at_the_first_checkpoint_after_the_interval():
    game = population(2)
    game.report(0, 1, "c1", score=1), game.report(0, 2, score=1), game.report(0, 3, score=1)
    assert game[0].status.verdict is None
    game.report(0, checkpoint="c3")
    game.report(0, 4, "c4", score=99)
    game.exit(0)
    assert (game[0].status.pause.checkpoint.path, game[0].status.value, game.open) == ("c3", 1, [1])


@pytest.mark.parametrize("reports", ["JSON", "KeyValue"])
def test_a_clone_counts_on_from_its_parents_step(reports):
    game = population(2, parallelism=2, trainer={"command": ["true"], "reports": reports})
    finish_round(game, 2, {0: 2, 1: 1})
    game.exit(2, interrupted=True)
    game.print(2, "score=3" if reports == "KeyValue" else 'RLSWEEP {"metrics": {"score": 3}}')
    assert (game[2].status.step, game[2].status.value) == (3, 3)


def test_a_failed_trial_holds_no_round_up_and_a_late_one_catches_up():
    game = population(3, parallelism=3)
    game.exit(0, code=1)
    finish_round(game, 2, {1: 1, 2: 1})
    finish_round(game, 4, {1: 1})
    game.edit(retries=1, maxTrials=4)
    finish_round(game, 4, {2: 1})
    finish_round(game, 2, {0: 0, 3: 0})
    assert game.open == [0, 3]
    finish_round(game, 4, {0: 0, 3: 2})
    assert (game[4].spec.parent.trial, game[4].spec.parent.replaces) == (game[3].name, game[0].name)


def test_a_deadline_and_its_raise_leave_the_round_as_it_was():
    game = population(2, deadlineSeconds=10)
    finish_round(game, 2, {0: 1})
    game.wait(10)
    game.exit(1)
    assert game.status.ending.reason == "DeadlineExceeded"
    game.edit(deadlineSeconds=99)
    finish_round(game, 2, {1: 2})
    assert game[2].spec.parent.replaces == game[0].name


def test_a_program_whose_last_step_ends_a_round_fails_nobody():
    game = population(2).train(lambda trial, step: trial.spec.index, steps=2)
    assert [trial.status.reason for trial in game.trials] == ["Outperformed", "Completed", "NothingLeft"]


def test_a_pause_whose_report_was_lost_costs_no_retry():
    game = population(2, trainer={"trainable": "a:b"})
    game.exit(0, code=143, summary=Summary(step=2, checkpoint={"path": "c2", "step": 2}))
    assert (game[0].status.failures, game[0].status.attempts) == (0, 2)


def test_without_checkpoints_or_storage_the_sweep_says_why():
    game = population(2)
    game.finish(0, 1, 2, 3, 4)
    assert game.status.condition("Degraded").reason == "NotInPopulation"
    game.status.folder = None
    game.plan()
    game.exit(1)
    assert game.status.ending.reason == "NoStorage"


@given(st.integers(0, 10**6))
def test_perturbed_parameters_differ_and_stay_in_the_space(seed):
    parameters = [
        {"name": "kind", "values": ["a", "b", None]},
        {
            "name": "n",
            "int": {"min": 1, "max": 9, "log": True},
            "when": {"parameter": "kind", "values": ["a"]},
        },
        {"name": "gamma", "float": {"min": 0.9, "max": 0.999}},
        {"name": "clip", "float": {"min": 0.1, "max": 0.45, "step": 0.1}},
        *LR,
    ]
    space, rng = Space([Parameter(**each) for each in parameters]), random.Random(seed)
    parent = space.sample(rng) | {"lr": rng.choice([0.001, 1, "from before an edit"])}
    clone = perturb(space, parent, rng)
    assert clone != parent
    assert all(
        axis.holds(clone[axis.name]) if axis.applies(clone) else axis.name not in clone for axis in space.axes
    )
