import random

import pytest

from playground import CrashingPlayground, Playground
from rlsweep.planning.attempts import should_stop
from sweeps import SCORE

SPEC = {
    "parameters": [{"name": "x", "float": {"min": 0, "max": 1}}],
    "objective": SCORE,
    "maxTrials": 16,
    "parallelism": 3,
    "stop": {"step": 4},
}
CONFIRM = {"confirm": {"top": 2, "seeds": 2}}
METHODS = {
    "repeats": {"repeats": 3} | CONFIRM,
    "Sobol": {"search": {"algorithm": "Sobol"}, "pruning": {"algorithm": "Median"}},
    "TPE": {"search": {"algorithm": "TPE"}, "pruning": {"algorithm": "ASHA"}} | CONFIRM,
    "TPE with repeats": {"search": {"algorithm": "TPE"}, "repeats": 2, "maxTrials": 28},
    "GP": {"search": {"algorithm": "GP", "first": [{"x": 0.5}]}, "pruning": {"algorithm": "ASHA"}} | CONFIRM,
    "tasks": {"tasks": [{"name": "a"}, {"name": "b"}], "pruning": {"algorithm": "Median"}} | CONFIRM,
    "constraints": {"constraints": ["x > 0.5"], "repeats": 2} | CONFIRM,
    "PBT": {"search": {"algorithm": "PBT", "pbt": {"interval": 1, "quantile": 0.5}}, "maxTrials": 6},
}


def score(trial, step):
    luck = random.Random(f"{trial.spec.seed}/{step}").random()
    return float("nan") if luck < 0.05 else trial.spec.parameters["x"] + luck


@pytest.mark.parametrize("method", METHODS)
def test_a_crash_between_any_two_writes_changes_nothing(method):
    spec = SPEC | METHODS[method]
    expected = Playground(**spec).train(score, steps=4).outcome
    assert expected[0] == "Succeeded"
    for seed in range(3):
        assert CrashingPlayground(seed, **spec).train(score, steps=4).outcome == expected


def random_edit(rng, game):
    edits = [
        {"maxTrials": rng.randint(3, 12)},
        {"retries": rng.randint(0, 3)},
        {"deadlineSeconds": rng.randint(10, 300)},
        {"parallelism": rng.randint(1, 4)},
        {"objective": SCORE | {"goal": rng.choice([None, 1.7])}},
        {"suspend": True},
    ]
    if game.sweep.spec.algorithm != "PBT":
        edits += [{"confirm": None}, {"confirm": {"top": 3, "seeds": 3}}]
    game.edit(**rng.choice(edits))


def random_event(rng, game):
    index = rng.choice(game.open)
    status, luck = game[index].status, rng.random()
    step = (status.step or 0) + 1
    if should_stop(status, game.sweep.spec, game.now):
        game.exit(index)
    elif luck < 0.08:
        game.exit(index, code=1, interrupted=luck < 0.04)
    else:
        game.report(index, step, f"c{step}" if luck < 0.8 else None, score=score(game[index], step))


@pytest.mark.parametrize("seed", range(50))
def test_failures_and_edits_never_leave_a_sweep_stuck_or_its_state_unstored(seed):
    rng, edits = random.Random(seed), 5
    game = CrashingPlayground(
        seed, **SPEC | METHODS[("repeats", "Sobol", "PBT", "tasks", "GP")[seed % 5]] | {"maxTrials": 6}
    )
    while edits or not game.status.ending:
        if edits and (game.status.ending or rng.random() < 0.02):
            edits -= 1
            random_edit(rng, game)
        elif game.open:
            random_event(rng, game)
        elif game.sweep.spec.suspend:
            game.edit(suspend=False)
        else:
            assert any(trial.status.not_before for trial in game.history.active.values())
        game.wait(1)
        if rng.random() < 0.1:
            before = game.outcome
            game.restart()
            assert game.outcome == before
