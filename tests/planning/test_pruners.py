"""What every pruner must do. Each test runs over the registry, so a new pruner is covered at once."""

import math
import random
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import CrashingPlayground, Playground
from rlsweep.api.scoring import Pruning, PruningAlgorithm
from rlsweep.planning.pruners import PRUNERS, pruner_named
from sweeps import SCORE, grid

each_pruner = pytest.mark.parametrize("name", PRUNERS)
scores = st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=9)


def spec_for(name, **more):
    spec = {"parameters": grid(x=range(8)), "objective": SCORE, "stop": {"step": 6}}
    return spec | {"pruning": {"algorithm": name, "grace": 2}} | more


def phases(game):
    return [trial.status.phase for trial in game.trials]


def noise(trial, step):
    return random.Random(f"{trial.spec.index}/{step}").random()


def test_the_api_and_the_registry_name_the_same_pruners():
    assert set(typing.get_args(PruningAlgorithm)) == set(PRUNERS)


@each_pruner
@given(times=st.lists(st.floats(1, 1e300), min_size=2, max_size=9))
def test_rungs_start_at_the_grace_and_never_go_back(name, times):
    pruner, pruning = pruner_named(name), Pruning(algorithm=name)
    levels = [pruner.level_at(pruning, graces) for graces in [1, *sorted(times)]]
    assert (levels[0], levels) == (0, sorted(levels))
    assert pruner.unused_fields.keys() <= Pruning.model_fields.keys()


@each_pruner
@given(earlier=scores, own=scores)
def test_finite_scores_give_finite_numbers_and_the_best_so_far_is_never_pruned(name, earlier, own):
    pruner, pruning = pruner_named(name), Pruning(algorithm=name)
    threshold = pruner.threshold(pruning, sorted(earlier))
    assert threshold is None or -math.inf < threshold <= max(earlier)
    assert math.isfinite(pruner.own_score(own)) and math.isfinite(pruner.reference_score(own))
    assert pruner.threshold(pruning, []) is None


@each_pruner
@pytest.mark.parametrize("worse", [-100, math.nan])
def test_a_trial_far_behind_all_others_is_pruned_but_not_before_the_grace(name, worse):
    game = Playground(**spec_for(name)).train(lambda t, step: worse if t.spec.index == 7 else step, steps=6)
    assert phases(game) == ["Succeeded"] * 7 + ["Pruned"], "the first seven tie, and a tie is never pruned"
    assert (game[7].status.reason, game[7].status.step >= 2) == ("FellBehind", True)


@each_pruner
def test_minimising_is_the_mirror_of_maximising(name):
    higher = Playground(**spec_for(name)).train(noise, steps=6)
    lower = Playground(**spec_for(name, objective=SCORE | {"mode": "Min"}))
    assert phases(lower.train(lambda trial, step: -noise(trial, step), steps=6)) == phases(higher)


@each_pruner
def test_crashes_change_no_decision(name):
    spec = spec_for(name, parallelism=3)
    expected = Playground(**spec).train(noise, steps=6).outcome
    assert [CrashingPlayground(seed, **spec).train(noise, steps=6).outcome for seed in range(3)] == [
        expected
    ] * 3
