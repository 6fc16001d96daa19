import contextlib
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_process import cli, refusal
from rlsweep.client.definition import load
from sweeps import ROOT


def init(folder, source=None):
    if source is not None:
        (folder / "train.py").write_bytes(source.encode())
    done = cli("init", folder / "new.yaml", "--from", folder / "train.py")
    return load(folder / "new.yaml").spec, done.stderr


@pytest.mark.parametrize(
    ("name", "args", "reports", "metric", "parameters", "files"),
    [
        (
            "cleanrl",
            "Tyro",
            "TensorBoard",
            "charts/episodic_return",
            ["learning_rate", "gamma"],
            "runs/reinforce/policy.pt",
        ),
        ("sb3", "Flags", "TensorBoard", "rollout/ep_rew_mean", ["lr"], "models/*_steps.zip"),
        ("hydra", "Hydra", "KeyValue", "success", ["agent.lr", "gamma"], None),
        ("wandb", None, "WandB", "return", ["noise"], None),
    ],
)
def test_the_sweep_fits_the_script(tmp_path, name, args, reports, metric, parameters, files):
    shutil.copytree(ROOT / "examples" / name, tmp_path, dirs_exist_ok=True)
    spec, notes = init(tmp_path)
    assert (spec.trainer.args, spec.trainer.reports, spec.objective.metric) == (args, reports, metric)
    assert ([each.name for each in spec.parameters], spec.checkpoints.files) == (parameters, files)
    assert (spec.config, spec.objective.mode, notes) == ({"seed": "${trial.seed}"}, "Max", "")
    assert spec.trainer.resume_args == (["--resume=${trial.checkpoint}"] if name == "sb3" else None)


def test_the_script_is_not_run_until_the_sweep_is(laptop):
    source = (
        "\ufeffimport click\r\nopen('ran', 'w')\r\n@click.command()\r\n"
        "@click.option('--learning-rate', default=1e-2)\r\n"
        "@click.option('--seed', type=int)\r\n"
        "def main(learning_rate, seed): print('val_loss: %f' % learning_rate)\r\nmain()\r\n"
    )
    with contextlib.chdir(laptop.path):
        init(laptop.path, source)
    os.replace(laptop.path / "new.yaml", laptop.file)
    best = laptop.run(flags=["--set", "maxTrials=2", "--set", "confirm=null"])["status"]["best"]
    assert best["value"] == pytest.approx(best["parameters"]["learning-rate"], abs=1e-6)
    assert not (laptop.path / "ran").exists()


def test_what_cannot_be_told_is_left_to_the_user(tmp_path):
    _, notes = init(
        tmp_path, "import argparse\nargparse.ArgumentParser().add_argument('--env', required=True)"
    )
    assert all(words in notes for words in ("no metric", "no option to tune", "requires env", "no seed"))
    (tmp_path / "bad.py").write_text("x = 1\nprint 'a'")
    assert "bad.py:2: is not valid Python" in refusal("init", "-", "--from", tmp_path / "bad.py")
    assert "cannot be read" in refusal("init", "-", "--from", tmp_path / "none.py")


CALLS = [
    "p.add_argument",
    "click.option",
    "tyro.cli",
    "hydra.main",
    "wandb.init",
    "wandb.log",
    "w.add_scalar",
    "print",
    "torch.save",
    "CheckpointCallback",
]
VALUES = [
    "'--lr'",
    "'--gamma'",
    "'y'",
    "'a: b\\n\\0'",
    "'../${x}'",
    "1e999",
    "0.5",
    "1",
    "None",
    "x",
    "A",
    "{'lr': 1e-3, **x}",
    "f'{x}/a.pt'",
    "*x",
]
KEYWORDS = st.sampled_from(["default", "config", "config_name", "config_path", "type", "save_path"])


@given(
    st.lists(
        st.tuples(
            st.sampled_from(CALLS),
            st.lists(st.sampled_from(VALUES), max_size=2),
            KEYWORDS,
            st.sampled_from(VALUES[:-1]),
        )
    )
)
def test_any_script_gives_a_valid_sweep(tmp_path_factory, calls):
    lines = ["import click, tyro, wandb", "x = x + x", "class A:\n a: A\n lr: float = 0.1"]
    lines += [f"{call}({', '.join([*given, f'{keyword}={value}'])})" for call, given, keyword, value in calls]
    assert init(tmp_path_factory.mktemp("script"), "\n".join(lines))[0].trainer.command == [
        "python",
        "train.py",
    ]


def test_a_script_for_an_old_gymnasium_gets_one(tmp_path):
    source = "import gymnasium, tyro\nif track:\n import wandb\nif 'final_info' in infos: print('reward=1')"
    assert init(tmp_path, source)[0].trainer.pip == ["tyro", "gymnasium<1"]
