"""Sweeps that use the search methods, and what must hold of them both locally and on a cluster."""

import pytest

from sweeps import SCORE, python

# Each search trial is worse than the one before, so all but the first are pruned at their first report.
_FADING = """
    index, start = int(sys.argv[1]), time.time()
    def stopped(*_):
        open(folder + "/waited", "w").write(str(time.time() - start))
        sys.exit(0)
    signal.signal(signal.SIGTERM, stopped)
    report(score=-index)
    time.sleep(20 if 0 < index < 3 else 0)
    report(score=10 - index)
"""
FLAGSHIP = {
    "trainer": {"command": [*python(_FADING)["command"], "${trial.index}"]},
    "parameters": [{"name": "x", "float": {"min": 0, "max": 1}}],
    "search": {"algorithm": "TPE"},
    "objective": SCORE,
    "pruning": {"algorithm": "ASHA"},
    "confirm": {"top": 1, "seeds": 2},
    "maxTrials": 3,
}

# Runs to its end before any signal can come.
_CLIMBING = """
    done, height = json.load(open(resume)) if resume else (0, 0)
    for step in range(done + 1, 5):
        height += params["lr"]
        with open(f"{folder}/ckpt-{step}", "w") as file:
            json.dump([step, height], file)
        report(checkpoint=f"ckpt-{step}", score=height)
"""
POPULATION = {
    "trainer": python(_CLIMBING),
    "parameters": [{"name": "lr", "float": {"min": 0.001, "max": 1, "log": True}}],
    "search": {"algorithm": "PBT", "pbt": {"interval": 2}},
    "objective": SCORE,
    "stop": {"step": 4},
    "maxTrials": 3,
    "parallelism": 2,
}


# The two tasks pull x in opposite directions, and the one with the small returns pulls harder.
_TWO_TASKS = """
    import random
    assert params["y"] == 1 - params["x"] and params["x"] < 0.9
    open(folder + "/ckpt", "w").write(params["env"])
    luck = random.Random(os.environ["RLSWEEP_SEED"]).uniform(-0.01, 0.01)
    report(checkpoint="ckpt", score=100 * (params["x"] + luck) if params["env"] == "Big" else params["y"])
"""
TASKS = {
    "trainer": python(_TWO_TASKS),
    "tasks": [
        {"name": "big", "config": {"env": "Big"}, "range": {"low": 0, "high": 1000}},
        {"name": "small", "config": {"env": "Small"}, "range": {"low": 0, "high": 1}},
    ],
    "parameters": [
        {"name": "x", "float": {"min": 0.01, "max": 0.99, "logit": True}},
        {"name": "y", "expression": "1 - x"},
    ],
    "constraints": ["x < 0.9"],
    "search": {"algorithm": "GP", "first": [{"x": 0.5}, {"x": 0.01}]},
    "objective": SCORE,
    "confirm": {"top": 1, "seeds": 2},
    "maxTrials": 6,
    "parallelism": 4,
}


# The seeds end 0.01 apart, but each curve jumps by 10 or 20 with every report.
_ZIGZAG = """
    index = int(sys.argv[1])
    for step in range(1, 11):
        report(score=index / 100 + step % 2 * 10 * (index + 1))
"""
ZIGZAG = {
    "trainer": {"command": [*python(_ZIGZAG)["command"], "${trial.index}"]},
    "objective": SCORE,
    "repeats": 2,
}


def check_zigzag(status):
    margin = 1.96 * ((10**2 + 20**2) / 2 / 1.5) ** 0.5 / 2**0.5
    assert status["best"]["interval"] == pytest.approx({"low": 0.005 - margin, "high": 0.005 + margin}, 1e-4)


def check_tasks(status, trials, folder_of):
    assert [trial["spec"]["task"] for trial in trials] == ["big", "small"] * 5
    assert [trial["spec"]["parameters"]["x"] for trial in trials[:4]] == [0.5, 0.5, 0.01, 0.01]
    best, by_name = status["best"], {trial["metadata"]["name"]: trial for trial in trials}
    assert (best["parameters"], best["seeds"], status["done"]) == ({"x": 0.01, "y": 0.99}, 2, "10/10")
    assert best["interval"]["low"] < best["value"] == pytest.approx(0.4955, abs=0.001)
    assert [task["value"] for task in best["tasks"]] == [pytest.approx(1, abs=1), 0.99]
    for task in best["tasks"]:
        assert task["checkpoint"].endswith(f"{task['trial']}/ckpt")
        assert (folder_of(by_name[task["trial"]]) / "ckpt").read_text().lower() == task["name"]


def check_flagship(status, trials, folder_of):
    ends = [(trial["status"]["phase"], trial["status"]["value"]) for trial in trials]
    assert ends == [("Succeeded", 10), ("Pruned", -1), ("Pruned", -2), ("Succeeded", 7), ("Succeeded", 6)]
    best = status["best"]
    assert (best["parameters"], best["value"], best["seeds"]) == (trials[0]["spec"]["parameters"], 6.5, 2)
    assert best["interval"] == pytest.approx({"low": 0.147, "high": 12.853}, abs=1e-3)
    # Stopped by the verdict, not by the end of their sleep.
    assert all(float((folder_of(trial) / "waited").read_text()) < 15 for trial in trials[1:3])


def check_population(status, trials):
    weakest, _, strongest = sorted(trials[:3], key=lambda trial: trial["spec"]["parameters"]["lr"])
    [clone] = trials[3:]
    parent = clone["spec"]["parent"]
    assert (parent["trial"], parent["replaces"]) == (
        strongest["metadata"]["name"],
        weakest["metadata"]["name"],
    )
    assert (weakest["status"]["phase"], weakest["status"]["step"]) == ("Pruned", 2)
    rates = [trial["spec"]["parameters"]["lr"] for trial in (strongest, clone)]
    assert (clone["status"]["value"], clone["status"]["step"]) == (pytest.approx(2 * sum(rates)), 4)
    assert strongest["status"]["value"] == pytest.approx(4 * rates[0])
    schedule = [(entry["step"], entry["parameters"]["lr"]) for entry in status["best"]["schedule"]]
    assert schedule == [(0, rates[0]), (2, rates[1])][: 1 + (rates[1] > rates[0])]
