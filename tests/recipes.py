"""The examples for other libraries, and what each must show wherever it runs."""

import shutil

from in_process import cli
from sweeps import ROOT

# A score that only a trial which got its parameters and learned can reach, and the end of its checkpoint.
RECIPES = {
    "cleanrl": (40, "policy.pt"),
    "sb3": (35, "_steps.zip"),
    "hydra": (0.8, None),
    "wandb": (100, None),
}


def copy_recipe(name, folder):
    shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True)
    if name == "wandb":
        (folder / "sweep.yaml").write_text(cli("convert", folder / "wandb.yaml").stdout)
    assert len((folder / "sweep.yaml").read_text().splitlines()) <= 20
    return folder / "sweep.yaml"


def check_recipe(name, status):
    least, checkpoint = RECIPES[name]
    assert status["best"]["value"] > least and status["trials"]["pruned"] and not status["trials"]["failed"]
    assert checkpoint is None or status["best"]["checkpoint"].endswith(checkpoint)
    assert [each["type"] for each in status["conditions"] if each["status"] == "True"] == ["Complete"]
