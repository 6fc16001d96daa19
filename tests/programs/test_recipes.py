import os
import signal

import pytest

from command_line import until
from in_process import cli
from recipes import RECIPES, check_recipe, copy_recipe

# The libraries are installed here, so pip has nothing to fetch.
OFFLINE = os.environ | {"PIP_NO_INDEX": "1"}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_runs_with_pruning(laptop, name):
    copy_recipe(name, laptop.path)
    check_recipe(name, laptop.run(env=OFFLINE)["status"])
    if name == "hydra":
        log = cli("logs", laptop.runs / name).stdout
        assert "SARSA at lr 0.1" in log and "Q-learning at lr 0.1" in log


def test_sb3_resumes_and_its_table_gives_the_same_score(laptop):
    file = copy_recipe("sb3", laptop.path)
    file.write_text(
        file.read_text()
        .replace("reports: TensorBoard", "reports: KeyValue")
        .replace("pip:", "# pip:")
        .replace(", 0.001, 0.000001", "")
    )
    with laptop.start() as run:
        until(lambda: any(laptop.runs.glob("sb3/*/models/*_3072_steps.zip")))
        run.send_signal(signal.SIGINT)
    best = laptop.run()["status"]["best"]
    [trial] = laptop.trials("sb3")
    assert trial["status"]["checkpoint"].endswith("_8192_steps.zip") and trial["status"]["warnings"] == []
    rows = [
        line.split("|")[2]
        for line in cli("logs", laptop.runs / "sb3").stdout.splitlines()
        if " ep_rew_mean " in line
    ]
    assert best["value"] == max(map(float, rows)) and len(rows) <= 9
