"""What every sampler must do. Each test runs over the registry, so a new sampler is covered at once."""

import json
import subprocess
import sys
import typing

import pytest

from playground import CrashingPlayground, Playground
from rlsweep.api.loading import InvalidSweep
from rlsweep.api.search import ADAPTIVE, EXHAUSTIVE, Algorithm
from rlsweep.planning.samplers import SAMPLERS, sampler_named
from rlsweep.planning.samplers.space import Space
from sweeps import SCORE, grid, search

FINITE = [
    {"name": "net", "values": [None, {"layers": [1, 2]}, "big"]},
    {
        "name": "width",
        "int": {"min": 2, "max": 4, "log": True},
        "when": {"parameter": "net", "values": ["big"]},
    },
    {"name": "x", "float": {"min": 0.1, "max": 0.35, "step": 0.1}},
    {"name": "fixed", "int": {"min": 2, "max": 2}},
]
CONTINUOUS = [
    {"name": "lr", "float": {"min": 1e-5, "max": 0.1, "log": True}},
    # A library gives 1.0 here, which has to match the 1 below.
    {"name": "pinned", "float": {"min": 1, "max": 1, "log": True}},
    {"name": "child", "values": [5], "when": {"parameter": "pinned", "values": [1]}},
    *FINITE,
]

each_sampler = pytest.mark.parametrize("name", SAMPLERS)


def spec_for(name, parameters=None, trials=14, seed=0, **more):
    parameters = parameters or (FINITE if name in EXHAUSTIVE else CONTINUOUS)
    return {
        "parameters": parameters,
        "search": search(name, seed=seed),
        "maxTrials": trials,
        "objective": SCORE,
    } | more


def score(trial, step=1):
    return trial.spec.parameters["x"] + trial.spec.parameters.get("width", 0)


def test_the_api_and_the_registry_name_the_same_samplers():
    assert set(typing.get_args(Algorithm)) == set(SAMPLERS)
    assert set(ADAPTIVE) == {name for name in SAMPLERS if sampler_named(name).adaptive}


@each_sampler
def test_suggestions_lie_in_the_space_and_never_repeat(name):
    game = Playground(**spec_for(name, parallelism=3))
    configurations, space = game.run_all(score), Space(game.sweep.spec.parameters)
    assert (game.status.phase, len(set(map(json.dumps, configurations)))) == ("Succeeded", 14)
    for each in configurations:
        assert each.keys() == {axis.name for axis in space.axes if axis.applies(each)}
        assert all(axis.holds(each[axis.name]) for axis in space.axes if axis.name in each)


@each_sampler
@pytest.mark.parametrize("parallelism", [1, 20])
def test_a_finite_space_is_used_up_and_then_the_sweep_ends(name, parallelism):
    game = Playground(**spec_for(name, FINITE, trials=99, parallelism=parallelism))
    assert (len(set(map(json.dumps, game.run_all(score)))), game.status.done) == (15, "15/15"), (
        "the space has 15 configurations; is a candidate outside it?"
    )


@each_sampler
@pytest.mark.parametrize("seed", [-5, 2**53 - 1])
def test_the_seed_fixes_the_search_and_crashes_change_nothing(name, seed):
    spec = spec_for(name, seed=seed, parallelism=2)
    expected = Playground(**spec).train(score, steps=1).outcome
    assert expected[0] == "Succeeded"
    assert CrashingPlayground(1, **spec).train(score, steps=1).outcome == expected


@each_sampler
def test_a_batch_gives_what_single_suggestions_give(name):
    batch, single = Playground(**spec_for(name, parallelism=12)), Playground(**spec_for(name))
    for parallelism in range(2, 13):
        single.edit(parallelism=parallelism)
    assert [trial.spec for trial in batch.trials] == [trial.spec for trial in single.trials]


@each_sampler
def test_the_search_continues_after_failures_and_in_an_edited_space(name):
    game = Playground(**spec_for(name, trials=12, maxFailedTrials=12))
    game.run_all(lambda trial: float("nan") if trial.spec.index % 3 else score(trial))
    game.edit(maxTrials=15, parameters=grid(x=[5, 6], z="ab"))
    assert [each["x"] in (5, 6) and each.keys() == {"x", "z"} for each in game.run_all(score)[12:]] == [
        True
    ] * 3


@each_sampler
@pytest.mark.parametrize("top", [1, 3, 20])
def test_confirm_trains_distinct_configurations_of_the_search(name, top):
    if name == "PBT":
        with pytest.raises(InvalidSweep, match="remove repeats and confirm"):
            Playground(**spec_for(name, confirm={"top": top}))
        return
    tried = list(
        map(json.dumps, Playground(**spec_for(name, confirm={"top": top, "seeds": 1})).run_all(score))
    )
    assert len(set(tried[14:])) == len(tried[14:]) == min(top, 14)
    assert set(tried[14:]) <= set(tried[:14])


@each_sampler
def test_loading_a_sampler_imports_no_large_library(name):
    """It is loaded on the operator's only event loop. A slow sampler imports its library in `suggest`."""
    load = f"import sys, rlsweep.planning.samplers as s; s.sampler_named({name!r})"
    code = load + "; print({'optuna', 'scipy', 'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
