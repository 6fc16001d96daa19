"""The warnings about a result that would mislead: from the spec, and from the trials' curves."""

import random

import pytest

from playground import Playground
from rlsweep.api.loading import dotted
from rlsweep.client.lint import lint
from sweeps import SCORE, grid

TRAINABLE = {"trainer": {"trainable": "a:b"}}
RLLIB = {"trainer": {"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}}, "stop": {"step": 1}}


def command(*arguments):
    return {"trainer": {"command": ["python", "train.py", *arguments]}}


def variable(name, value):
    return {
        "podTemplate": {
            "spec": {"containers": [{"name": "trainer", "env": [{"name": name, "value": value}]}]}
        }
    }


def warnings(**spec):
    """The fields that lint names, and the reason of Degraded."""
    game = Playground(**{"objective": SCORE} | spec)
    degraded = game.status.condition("Degraded")
    return [dotted(location) for location, _ in lint(game.sweep)], degraded and degraded.reason


@pytest.mark.parametrize("seeds", [{"repeats": 5}, {"confirm": {}}])
@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (TRAINABLE | {"config": {"seed": 1}}, "config.seed"),
        (TRAINABLE | {"config": {"model": {"random_state": 0}}}, "config.model.random_state"),
        (TRAINABLE | {"config": {"randomSeed": 1, "evalSeed": 2}}, "config.randomSeed"),
        (TRAINABLE | {"parameters": grid(seed=[1, 2])}, "parameters[0]"),
        (TRAINABLE | {"parameters": grid(run=[{"env_seed": 1}])}, "parameters[0]"),
        (TRAINABLE | {"parameters": [{"name": "env.seed", "expression": "1"}]}, "parameters[0]"),
        (TRAINABLE | {"tasks": [{"name": "a", "config": {"seed": 1}}]}, "tasks[0].config.seed"),
        (RLLIB | {"config": {"seed": "1"}}, "config.seed"),
        (RLLIB | {"config": {"env_config": {"seed": 1}}}, "config.env_config.seed"),
        (command("--seed=1"), "trainer.command"),
        (command("--fast", "--env-seed", "42"), "trainer.command"),
        (command("agent.seed=7"), "trainer.command"),
        (command("--seed=${params.n}") | {"config": {"n": 1}}, "trainer.command"),
        (command("--seed=${params.seed}") | {"config": {"seed": 1}}, "config.seed"),
        (variable("RLSWEEP_SEED", "3"), "podTemplate"),
    ],
)
def test_each_way_to_fix_a_seed_is_named(spec, field, seeds):
    assert warnings(**spec, **seeds) == ([f"spec.{field}"], "SharedSeed")
    assert warnings(**spec) == ([], None)


@pytest.mark.parametrize(
    "spec",
    [
        TRAINABLE | {"config": {"seed": "${trial.seed}", "num_seeds": 3, "fixed_seed": False, "speed": 1}},
        command("--seed=${trial.seed}", "--seed", "1${trial.index}", "--seed-steps=1000"),
        command("--seed=${params.n}") | {"config": {"n": "${trial.seed}"}},
        variable("SEED", "$(RLSWEEP_SEED)"),
        variable("PYTHONHASHSEED", "0"),
        command("--seed", "${trial.seed}", "--eval-seed", "0") | {"config": {"seed": 0}},
        RLLIB | {"config": {"evaluation_config": {"seed": 1}}},
        {"stop": {"score": {"atMost": -9}, "step": 3}},
        {"objective": {"metric": "steps", "mode": "Min"}, "stop": {"score": 150, "steps": 1000}},
    ],
)
def test_sound_sweeps_get_no_warning(spec):
    assert warnings(repeats=2, **spec) == ([], None)


def test_a_stop_on_the_objective_is_warned_of_only_over_seeds():
    assert warnings(stop={"score": 9}, repeats=2) == (["spec.stop.score"], "BiasedScores")
    lowest = {"objective": SCORE | {"mode": "Min"}, "stop": {"score": {"atMost": 1}}}
    assert warnings(confirm={}, **lowest) == (["spec.stop.score"], "BiasedScores")
    assert warnings(objective=SCORE | {"goal": 9}, repeats=2) == (["spec.objective.goal"], "BiasedScores")
    assert warnings(stop={"score": 9}) == warnings(objective=SCORE | {"goal": 9}) == ([], None)


def test_a_swept_env_is_warned_of_only_under_an_objective():
    assert warnings(parameters=grid(env="ab")) == (["spec.parameters[0]"], "EnvsCompete")
    assert (
        warnings(parameters=grid(env="ab"), objective=None)
        == warnings(parameters=grid(env="a"))
        == ([], None)
    )


def test_the_warnings_that_leave_the_result_sound():
    sizes = [{"name": "n", "int": {"min": 16, "max": 1024, "log": True}}]
    assert warnings(parameters=sizes, search={"algorithm": "Grid"}) == (["spec.parameters[0].int.log"], None)
    assert warnings(parameters=sizes, maxTrials=1) == ([], None)
    assert warnings(objective=SCORE | {"goal": 1}, confirm={}) == (["spec.objective.goal"], None)
    tasks = [{"name": "a", "range": {"low": 0, "high": 1}, "config": {"n": 1}}, {"name": "b"}]
    fields = ["spec.tasks[0].config", "spec.tasks[1]", "spec.maxTrials"]
    assert warnings(tasks=tasks, parameters=sizes, maxTrials=3) == (fields, None)


def test_a_flat_curve_raises_no_alarm_while_other_configurations_still_run():
    game = Playground(parameters=grid(x=[1, 2]), objective=SCORE, repeats=2)
    game.finish(0, -200, -200), game.finish(1, -200, -200), game.finish(2, -190, -150)
    assert game.status.condition("Degraded") is None


def noise(*seed):
    return random.Random(str(seed)).random()


@pytest.mark.parametrize("seeds", [{"repeats": 3}, {"confirm": {"top": 2, "seeds": 2}}])
@pytest.mark.parametrize(
    ("score", "steps", "warned"),
    [
        (lambda x, seed, step: noise(x, step), 5, True),
        (lambda x, seed, step: noise(x), 1, True),
        (lambda x, seed, step: x * step, 5, True),
        (lambda x, seed, step: noise(x, seed % 2, step), 5, True),
        (lambda x, seed, step: noise(x, seed, step), 5, False),
        # No seed finds the reward; and every seed of one configuration is at the ceiling.
        (lambda x, seed, step: 0, 5, False),
        (lambda x, seed, step: 500 if x == 1 else noise(seed, step), 5, False),
    ],
)
def test_identical_curves_reveal_a_program_that_ignores_its_seed(score, steps, warned, seeds):
    game = Playground(parameters=grid(x=[1, 2]), objective=SCORE, **seeds)
    game.train(lambda trial, step: score(trial.spec.parameters["x"], trial.spec.seed, step), steps)
    found = game.status.condition("Degraded")
    assert (found and found.reason) == ("SharedSeed" if warned else None)
    game.restart()
    game.edit(parallelism=2)
    again = game.status.condition("Degraded")
    assert (again and again.message) == (found and found.message)
