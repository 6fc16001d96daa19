import json

from rlsweep.runtime.prepare import read_setup


def test_a_trainer_takes_its_orders_from_a_later_operator(monkeypatch):
    new = {"new": 1}
    question = {"metric": "a", "mode": "Max", **new}
    training = {
        "rllib": {"algorithm": "PPO", "env": "CartPole-v1", **new},
        "checkpoints": {"keep": 3, **new},
        "scoring": {"questions": {"objective": question}, "stop": {"a": {"atMost": 1, **new}}, **new},
    }
    setup = {"version": 1, "owner": "a", "params": {}, "training": training | new, **new}
    monkeypatch.setenv("RLSWEEP_SETUP", json.dumps(setup))
    orders = read_setup().training
    assert (orders.checkpoints.keep, orders.scoring.stop["a"].at_most) == (3, 1)
