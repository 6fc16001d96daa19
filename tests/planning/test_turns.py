"""No sampler may starve another sweep, or exhaust the operator."""

import threading
import time
import tracemalloc
from datetime import timedelta

import pytest
from large_spaces import SPACES, request_after

from playground import Playground
from rlsweep import background
from rlsweep.planning.plan import settle
from rlsweep.planning.samplers.tpe import TpeSampler
from sweeps import SCORE

X = [{"name": "x", "float": {"min": 0, "max": 1}}]


class Threaded(Playground):
    def __init__(self, algorithm, trials=1, seed=0):
        self.answered = threading.Event()
        self.sampler = background.BackgroundSampler(self.answered.set)
        search = {"algorithm": algorithm, "seed": seed}
        super().__init__(parameters=X, search=search, objective=SCORE, maxTrials=trials, parallelism=trials)

    def plan(self):
        self.last = settle(self.sweep, self.history, self.now, self.sampler)

    def take_answer(self):
        assert self.answered.wait(60)
        self.answered.clear()
        self.plan()


def test_a_wide_sweep_gets_one_turn_and_then_queues_behind_the_others(monkeypatch):
    served, go = [], threading.Event()
    monkeypatch.setattr(background, "_TURN_SECONDS", 0)
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(
        TpeSampler, "suggest", lambda _, search: (go.wait(60), served.append(search.seed))[:0]
    )
    games = []
    for seed in range(3):
        games.append(Threaded("TPE", trials=1 if seed else 3, seed=seed))
        # Until its thread has joined the queue.
        while len(background._TURNS._waiting) + bool(background._TURNS._holder) <= seed:
            time.sleep(0.01)
    go.set()
    while len(games[0].open) < 3:
        games[0].take_answer()
    assert served == [0, 1, 2, 0, 0]


def test_a_sampler_that_hangs_stalls_its_own_sweep_and_no_other(monkeypatch):
    go = threading.Event()
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(TpeSampler, "suggest", lambda *_: (go.wait(120),)[:0])
    stuck, other = Threaded("TPE"), Threaded("Sobol")
    other.take_answer()
    assert (other.open, stuck.last.wake_at) == ([0], stuck.now + timedelta(seconds=10))
    stuck.wait(9)
    assert stuck.status.condition("Stalled") is None
    stuck.wait(1)
    assert stuck.status.condition("Stalled").reason == "SlowSampler"
    go.set()
    stuck.take_answer()
    assert (stuck.open, stuck.status.condition("Stalled")) == ([0], None)


@pytest.mark.parametrize("algorithm", ["TPE", "GP"])
@pytest.mark.parametrize("space", ["5 lists of 10,000", "64 conditional ranges"])
def test_a_large_space_takes_little_memory(algorithm, space):
    """benchmarks/samplers.py measures the time."""
    request_after(12, algorithm, SPACES[space]).answer()
    request = request_after(1000, algorithm, SPACES[space])
    tracemalloc.start()
    answer = request.answer()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(answer.configurations), answer.error) == (1, None)
    assert peak < 50 * 2**20
