"""`plan` leaves its arguments alone, and the indexes that a History keeps change no result."""

import logging
import pickle
import random
import subprocess
import sys

import pytest

from playground import Playground
from rlsweep.planning.history import History
from rlsweep.planning.plan import plan
from rlsweep.planning.seeds.curve_summary import slim
from sweeps import SCORE, grid

CONFIRM = {"confirm": {"top": 2, "seeds": 2}}
METHODS = {
    "Grid": {"parameters": grid(x=range(3), y="ab"), "repeats": 2} | CONFIRM,
    "Random": {"pruning": {"algorithm": "Median"}},
    "TPE": {"search": {"algorithm": "TPE"}, "pruning": {"algorithm": "ASHA"}} | CONFIRM,
    "GP": {"search": {"algorithm": "GP", "first": [{"x": 0}]}, "constraints": ["x < 7"]} | CONFIRM,
    "tasks": {"tasks": [{"name": "a"}, {"name": "b"}], "pruning": {"algorithm": "ASHA"}} | CONFIRM,
    "PBT": {"search": {"algorithm": "PBT", "pbt": {"interval": 1, "quantile": 0.5}}, "maxTrials": 4},
}


class CheckingPlayground(Playground):
    passes = 0

    def plan(self):
        bare = History(self.sweep.spec.scoring, self.history)
        results = []
        for history in (self.history, bare):
            # Pickling also fails on anything live, such as a generator.
            before = pickle.dumps((self.sweep, history))
            result = plan(self.sweep, history, self.now)
            assert pickle.dumps((self.sweep, history)) == before
            results.append((result.status, result.trials, result.request and result.request.answer()))
        assert results[0] == results[1]
        self.passes += 1
        super().plan()


@pytest.mark.parametrize("method", METHODS)
def test_plan_changes_none_of_its_arguments(method):
    spec = {"parameters": [{"name": "x", "float": {"min": 0, "max": 1}}], "objective": SCORE}
    game = CheckingPlayground(
        **spec | {"maxTrials": 8, "parallelism": 3, "stop": {"step": 3}} | METHODS[method]
    )
    game.train(lambda trial, step: random.Random(f"{trial.spec.seed}/{step}").random(), steps=3)
    game.edit(maxTrials=12, parameters=grid(x=range(9)))
    game.train(lambda trial, step: trial.spec.parameters["x"], steps=3)
    assert (game.status.phase, game.passes > 20) == ("Succeeded", True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seeded", [True, False])
def test_the_bulk_of_a_finished_trial_changes_no_plan(method, seeded):
    spec = {"parameters": [{"name": "x", "float": {"min": 0, "max": 1}}], "objective": SCORE}
    game = Playground(**spec | {"maxTrials": 8, "stop": {"step": 8}} | METHODS[method])

    def score(trial, step):
        return random.Random(f"{trial.spec.seed if seeded else trial.spec.group_key}/{step}").random()

    game.train(lambda trial, step: score(trial, step) * (8 - step), steps=8)
    game.sweep.metadata.generation += 1
    slimmed = [trial.model_copy(update={"status": slim(slim(trial.status))}) for trial in game.trials]
    plans = [
        plan(game.sweep, History(game.sweep.spec.scoring, each), game.now) for each in (game.trials, slimmed)
    ]
    assert plans[0].status == plans[1].status


def test_planning_leaves_optunas_log_level_alone():
    code = """
import optuna
from playground import Playground
optuna.logging.set_verbosity(optuna.logging.DEBUG)
Playground(parameters=[{"name": "x", "values": [1, 2]}], search={"algorithm": "TPE"}, maxTrials=2,
           objective={"metric": "score", "mode": "Max"})
print(optuna.logging.get_verbosity())
"""
    path = f"import sys; sys.path = {sys.path!r}"
    assert int(subprocess.check_output([sys.executable, "-c", path + code], text=True)) == logging.DEBUG
