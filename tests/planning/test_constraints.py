"""Expressions, constraints, logit ranges, shared names and search.first, in every sampler."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import Playground
from rlsweep.api.loading import InvalidSweep, parse_sweep
from rlsweep.planning.samplers import SAMPLERS
from rlsweep.planning.samplers.space import Space
from rlsweep.planning.search_checks import search_problem
from sweeps import SCORE, grid, manifest, search

each_sampler = pytest.mark.parametrize("name", SAMPLERS)
SIZES = grid(batch=[64, 128, 256, 512], minibatch=[64, 128, 256, 512], envs=[0, 2, 8])
UNIT = {"float": {"min": 0, "max": 1}}


def when(parameter, *values):
    return {"when": {"parameter": parameter, "values": list(values)}}


def problem(**spec):
    return search_problem(parse_sweep(manifest(**spec)).spec)


@each_sampler
def test_only_valid_configurations_run_and_all_of_them_do(name):
    game = Playground(
        parameters=[*SIZES, {"name": "steps", "expression": "batch // envs * model.depth"}],
        config={"model": {"depth": 3}},
        constraints=["minibatch <= batch", "steps > 24"],
        search=search(name),
        objective=SCORE,
        maxTrials=99,
        parallelism=3,
    )
    expected = [
        {"batch": batch, "envs": envs, "minibatch": minibatch, "steps": batch // envs * 3}
        for batch in (64, 128, 256, 512)
        for minibatch in (64, 128, 256, 512)
        for envs in (2, 8)
        if minibatch <= batch and batch // envs > 8
    ]
    assert game.status.done == "0/19"
    tried = game.run_all(lambda trial: trial.spec.parameters["minibatch"])
    assert sorted(map(json.dumps, tried)) == sorted(map(json.dumps, expected))
    assert (game.status.phase, game.status.done) == ("Succeeded", "19/19")


@pytest.mark.parametrize("name", [name for name in SAMPLERS if name != "Grid"])
def test_logit_ranges_and_constraints_on_continuous_parameters(name):
    gamma = {"name": "gamma", "float": {"min": 0.9, "max": 0.9999, "logit": True}}
    spec = {"parameters": [gamma, {"name": "x"} | UNIT], "constraints": ["x < 0.05"], "objective": SCORE}
    tried = Playground(search=search(name), maxTrials=24, **spec).run_all(lambda t: t.spec.parameters["x"])
    assert len(tried) == 24
    assert all(0.9 <= each["gamma"] <= 0.9999 and each["x"] < 0.05 for each in tried)
    # Two thirds of the logits lie above 0.99, but only a tenth of the values.
    assert sum(each["gamma"] > 0.99 for each in tried[:8]) >= 3


def test_a_logit_range_is_even_in_the_logit():
    parameters = [{"name": "x", "float": {"min": 0.1, "max": 0.999, "logit": True}}]
    [axis] = Space.of(parse_sweep(manifest(parameters=parameters, maxTrials=1)).spec).axes
    odds = (1 / 9 * 999) ** 0.5
    assert [axis.quantile(share) for share in (0, 0.5, 1)] == pytest.approx([0.1, odds / (1 + odds), 0.999])
    assert axis.share_of(axis.quantile(0.3)) == pytest.approx(0.3)


@each_sampler
def test_parameters_share_a_name_if_their_conditions_exclude_each_other(name):
    parameters = [
        *grid(algorithm=["PPO", "DQN"]),
        {"name": "lr", "values": [1, 2, 3]} | when("algorithm", "PPO"),
        {"name": "buffer", "values": ["plain", "prioritized"]} | when("algorithm", "DQN"),
        {"name": "lr", "int": {"min": 10, "max": 19}} | when("buffer", "plain"),
        {"name": "lr", "expression": "99"} | when("buffer", "prioritized"),
        {"name": "warmup", "values": [0, 1]} | when("lr", 3, 99),
    ]
    game = Playground(parameters=parameters, search=search(name), objective=SCORE, maxTrials=99)
    tried = game.run_all(lambda trial: trial.spec.parameters["lr"])
    assert sorted((each["lr"], each["algorithm"]) for each in tried) == [
        *((lr, "PPO") for lr in (1, 2, 3, 3)),
        *((lr, "DQN") for lr in (*range(10, 20), 99, 99)),
    ]


def test_a_constraint_on_a_parameter_that_is_not_set_does_not_apply():
    parameters = [*grid(kind="ab"), {"name": "x", "values": [1, 2]} | when("kind", "a")]
    parameters += [{"name": "twice", "expression": "2 * x"}]
    assert Playground(parameters=parameters, constraints=["x > 1"]).run_all() == [
        {"kind": "a", "twice": 4, "x": 2},
        {"kind": "b"},
    ]


@pytest.mark.parametrize(("value", "words"), [(None, "gets null"), ("auto", "gets the text 'auto'")])
def test_a_value_that_is_no_number_is_not_dropped_in_silence(value, words):
    parameters = grid(clip=[value, 0.5, 40])
    assert words in problem(parameters=parameters, constraints=["clip < 10"])
    assert words in problem(parameters=[*parameters, {"name": "twice", "expression": "2 * clip"}])
    spec = {"parameters": parameters, "constraints": [f"clip == {value!r} or clip < 10"]}
    assert (problem(**spec), Playground(**spec).run_all()) == (None, [{"clip": value}, {"clip": 0.5}])
    assert problem(parameters=parameters, constraints=[f"clip != {value!r}", "clip < 10"]) is None


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        ("algorithm != 'dqn'", "did you mean 'DQN'"),
        ("batch > 1 and not 'PP0' == algorithm", "did you mean 'PPO'"),
        ("batch != '64'", "quotes only around text"),
        ("x == '0.5'", "quotes only around text"),
    ],
)
def test_a_comparison_with_text_that_a_parameter_never_has_is_refused(constraint, words):
    parameters = [*grid(algorithm=["PPO", "DQN"], batch=[64, 128]), {"name": "x"} | UNIT]
    with pytest.raises(InvalidSweep, match=rf"constraints\[0\].*{words}"):
        problem(parameters=parameters, constraints=[constraint], maxTrials=1)


def test_a_constraint_holds_on_every_task_and_reads_inside_values():
    tasks = [{"name": "a", "config": {"most": 3}}, {"name": "b", "config": {"most": 2}}]
    parameters = grid(net=[{"sizes": [size]} for size in (1, 2, 3)])
    tried = Playground(parameters=parameters, tasks=tasks, constraints=["net.sizes.0 <= most"]).run_all()
    assert [each["net"]["sizes"] for each in tried] == [[1], [1], [2], [2]]


def test_pbt_clones_meet_the_constraints_and_get_their_expressions_anew():
    game = Playground(
        parameters=[{"name": "x"} | UNIT, {"name": "y", "expression": "1 - x"}],
        constraints=["x < 0.5"],
        search={"algorithm": "PBT", "pbt": {"interval": 1, "quantile": 0.5}},
        objective=SCORE,
        stop={"step": 8},
        maxTrials=4,
    ).train(lambda trial, step: trial.spec.parameters["x"], steps=8)
    tried = [trial.spec.parameters for trial in game.trials]
    assert len(tried) > 10
    assert all(each["x"] < 0.5 and each["y"] == 1 - each["x"] for each in tried)


@each_sampler
@pytest.mark.parametrize("parallelism", [1, 9])
def test_first_goes_first_and_what_it_leaves_out_is_sampled(name, parallelism):
    first = [{"batch": 256, "minibatch": 128, "envs": 2}, {"batch": 256}, {"minibatch": 512}]
    game = Playground(
        parameters=SIZES,
        constraints=["minibatch <= batch"],
        search=search(name, first=[first[0], *first]),
        objective=SCORE,
        maxTrials=99,
        parallelism=parallelism,
    )
    tried = game.run_all()
    assert (tried[0], tried[1]["batch"], tried[2]["minibatch"], tried[2]["batch"]) == (
        first[0],
        256,
        512,
        512,
    )
    assert len(set(map(json.dumps, tried))) == len(tried) == 30


def test_first_and_constraints_can_be_edited():
    game = Playground(parameters=[{"name": "x"} | UNIT], maxTrials=1)
    game.run_all()
    game.edit(maxTrials=4, search={"first": [{"x": 0.75}]}, constraints=["x > 0.7"])
    tried = [each["x"] for each in game.run_all()]
    assert (tried[1], len(tried), min(tried[1:]) > 0.7) == (0.75, 4, True)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"constraints": ["envs > 0", "batch > 512"]}, "constraints[1]: no configuration is valid"),
        ({"constraints": ["batch > 64", "batch < 128"]}, "no configuration is valid"),
        ({"constraints": ["batch < lr"], "config": {"lr": "1e3"}}, "gets the text '1e3'"),
        ({"parameters": [{"name": "y", "expression": "1 / 0"}]}, "parameters[0].expression: no config"),
        ({"parameters": [{"name": "x"} | UNIT], "constraints": ["x > 1"]}, "none of 25,000 random"),
        ({"parameters": grid(**{k: range(99) for k in "abc"}), "constraints": ["a < b"]}, "970,299 points"),
        ({"search": {"first": [{"bach": 64}]}}, "first[0].bach: is not a parameter; did you mean batch?"),
        (
            {"parameters": grid(**{"m.a": [1]}), "search": {"first": [{"m": {"a": 1}}]}},
            "write m.a as one key",
        ),
        ({"search": {"first": [{}, {"batch": 65}]}}, "first[1].batch: 65 is not in [64,128,256,512]"),
        ({"search": {"first": [{"batch": "64"}]}}, "remove its quotes"),
        (
            {"search": {"first": [{"batch": 64}]}, "constraints": ["batch > 64"]},
            "ruled out by constraints[0]",
        ),
    ],
)
def test_a_search_that_cannot_run_is_refused_quickly_with_the_reason(spec, words):
    start = time.process_time()
    assert words in problem(**{"parameters": SIZES, "maxTrials": 5} | spec)
    assert time.process_time() - start < 3


def test_a_search_that_finds_no_more_valid_configurations_says_so_and_goes_on_to_confirm():
    parameters = [{"name": "x", "int": {"min": 0, "max": 10**9}}, {"name": "y", "values": [1, 2]}]
    game = Playground(
        parameters=parameters,
        constraints=["x < 1"],
        search={"algorithm": "GP", "first": [{"x": 0}]},
        objective=SCORE,
        confirm={"top": 1, "seeds": 2},
        maxTrials=5,
    )
    assert (len(game.run_all()), game.status.phase) == (3, "Succeeded")
    assert "the search ended early" in game.status.ending.message


_GRIDS = st.fixed_dictionaries({name: st.sets(st.integers(0, 3), min_size=1) for name in "xy"})


@settings(derandomize=True, max_examples=60)
@given(_GRIDS, _GRIDS, st.integers(1, 2), st.integers(0, 9), st.sampled_from([[], ["x <= y or x == 3"]]))
def test_done_counts_what_an_edited_grid_will_run(before, after, repeats, finished, constraints):
    game = Playground(parameters=grid(**before), repeats=repeats, parallelism=2)
    for _ in range(finished):
        if game.open:
            game.finish(game.open[0], 0)
    game.edit(parameters=grid(**after), constraints=constraints)
    planned = int(game.status.done.partition("/")[2])
    assert planned == len(game.run_all())


@pytest.mark.parametrize("name", ["Grid", "GP"])
def test_a_constraint_that_is_added_later_keeps_a_configuration_from_being_confirmed(name):
    game = Playground(parameters=grid(x=[1, 2, 3]), objective=SCORE, search=search(name), maxTrials=3)
    game.run_all(lambda trial: trial.spec.parameters["x"])
    game.edit(constraints=["x < 3"], confirm={"top": 1, "seeds": 1})
    assert game.run_all()[3:] == [{"x": 2}] == [game.status.best.parameters]


def test_a_grid_that_max_trials_cuts_short_says_so():
    game = Playground(parameters=grid(x=[1, 2]), maxTrials=2)
    game.run_all()
    game.edit(parameters=grid(x=[2, 7, 8]))
    assert "the other 2 of the grid's configurations, raise maxTrials" in game.status.ending.message


def _until_the_end(game, works):
    while game.open:
        index = game.open[0]
        game.finish(index, 1) if works(game[index].spec.parameters) else game.exit(index, code=1)
    return game.status


@pytest.mark.parametrize("parallelism", [1, 2, 8])
@pytest.mark.parametrize(
    ("works", "valid"),
    [
        (lambda p: p["batch"] >= 128, 36),
        (lambda p: p["batch"] == 512, 12),
        (lambda p: p["batch"] == 256, 12),
        (lambda p: p["minibatch"] < p["batch"], 18),
        (lambda p: p["minibatch"] > 2 * p["batch"], 9),
    ],
)
def test_a_grid_gets_past_an_invalid_corner(works, valid, parallelism):
    status = _until_the_end(Playground(parameters=SIZES, parallelism=parallelism), works)
    assert (status.phase, status.trials.succeeded, status.done) == ("Succeeded", valid, "48/48")


@pytest.mark.parametrize("seed", range(8))
def test_a_search_whose_first_draws_are_unlucky_goes_on(seed):
    game = Playground(parameters=[{"name": "x"} | UNIT], search={"seed": seed}, maxTrials=12)
    assert _until_the_end(game, lambda p: p["x"] < 0.2).done == "12/12"


@pytest.mark.parametrize(
    ("name", "repeats", "trials"), [("Grid", 1, 7), ("Grid", 2, 14), ("Random", 1, 7), ("GP", 1, 7)]
)
def test_a_sweep_that_is_broken_throughout_ends_early(name, repeats, trials):
    game = Playground(parameters=SIZES, search=search(name), objective=SCORE, repeats=repeats, maxTrials=96)
    status = _until_the_end(game, lambda p: False)
    assert (status.ending.reason, status.trials.total) == ("TooManyFailures", trials)
    game.edit(retries=1)
    assert _until_the_end(game, lambda p: True).trials.succeeded == 48 * repeats
