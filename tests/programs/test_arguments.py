"""Each style of trainer.args, read back by the parser that it is for."""

import argparse
import dataclasses
import json

import click
import pytest
import tyro
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from in_process import cli, cli_json
from playground import Playground
from rlsweep.runtime.contract import Site, launch_for
from sweeps import SCORE, grid, manifest, python

TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc"])) | st.sampled_from(
    ["-x", "--", "1e-4", "true", "null", "a,b", "it's", "${oc.env:HOME}", "\\${a}", "a\\", "$(x)", "a\\'b"]
)
FLOATS = st.floats(-1e9, 1e9) | st.just(-1e-05)


def arguments(style, command=("x",), **spec):
    play = Playground(trainer={"command": list(command), "args": style}, **spec)
    return launch_for(play.sweep, play[0], Site("/trial", "python", "", 1)).command[1:]


@pytest.mark.parametrize(
    ("style", "wanted"),
    [
        ("Flags", "--net.on --sizes 64 64 --lr=0.1 --norm"),
        ("Tyro", "--net.on --net.no-off --sizes 64 64 --lr 0.1 --norm"),
        ("Hydra", "net.on=true net.off=false sizes=[64,64] lr=0.1 norm=true"),
        ("WandB", "--net.on=True --net.off=False --sizes=[64, 64] --lr=0.1 --norm=True"),
    ],
)
def test_each_style(style, wanted):
    config = {"sizes": [64, 64], "net": {"on": True, "off": False}, "lr": 5}
    assert sorted(
        " ".join(arguments(style, config=config, parameters=grid(lr=[0.1], norm=[True]))).split()
    ) == sorted(wanted.split())


@given(
    FLOATS, st.booleans(), st.lists(FLOATS, min_size=2, max_size=2), TEXT.filter(lambda text: text != "--")
)
def test_argparse_and_click_get_the_values(lr, norm, pair, name):
    words = arguments(
        "Flags",
        config={"net": {"name": name}, "unset": None},
        parameters=grid(lr=[lr], norm=[norm], pair=[pair]),
    )
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--norm", action="store_true")
    parser.add_argument("--pair", type=float, nargs="+")
    parser.add_argument("--net.name", dest="name")
    wanted = {"lr": lr, "norm": norm, "pair": pair, "name": name}
    assert vars(parser.parse_args(words)) == wanted
    options = [
        click.Option(["--lr"], type=float),
        click.Option(["--norm"], is_flag=True),
        click.Option(["--pair"], type=float, nargs=2),
        click.Option(["--net.name", "name"]),
    ]
    assert click.Command("x", params=options).make_context("x", words).params == wanted | {
        "pair": tuple(pair)
    }


@dataclasses.dataclass
class Net:
    layer_norm: bool = True
    name: str = "mlp"


@dataclasses.dataclass
class Args:
    net: Net
    learning_rate: float = 1
    anneal_lr: bool = False
    target_kl: float | None = 1
    bounds: tuple[float, ...] = (1,)


@given(FLOATS, st.booleans(), st.none() | FLOATS, st.lists(FLOATS, max_size=3), TEXT)
def test_tyro_gets_the_values(lr, flag, target, bounds, name):
    config = {"net": {"name": name, "layer_norm": flag}, "bounds": bounds}
    words = arguments(
        "Tyro", config=config, parameters=grid(learning_rate=[lr], anneal_lr=[flag], target_kl=[target])
    )
    assert tyro.cli(Args, args=words) == Args(Net(flag, name), lr, flag, target, tuple(bounds))


SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | FLOATS | TEXT.filter(lambda t: t != "???")
)


@given(SCALARS | st.lists(SCALARS | st.lists(SCALARS) | st.dictionaries(st.sampled_from("ab"), SCALARS)))
def test_hydra_gets_the_value(value):
    [override] = OverridesParser.create().parse_overrides(
        arguments("Hydra", parameters=grid(**{"a.b": [value]}))
    )
    assert override.key_or_group == "a.b" and not override.is_sweep_override()
    assert OmegaConf.to_container(OmegaConf.create({"b": override.value()}), resolve=True) == {"b": value}


def test_a_group_and_its_key_both_arrive():
    both = grid(**{"optimizer.lr": [0.1], "optimizer": ["sgd"]})
    config = {"optimizer": {"seed": "${trial.index}"}, "seed": "${trial.index}"}
    wanted = ["optimizer.seed=0", "seed=0", "optimizer.lr=0.1", "optimizer=sgd"]
    assert arguments("Hydra", config=config, parameters=both) == wanted
    assert arguments(None, ["x", "${params.a.b}"], config={"a": "auto"}, parameters=grid(**{"a.b": [1]})) == [
        "1"
    ]
    assert arguments("Hydra", config={"optimizer": "sgd"}, parameters=both[:1]) == wanted[:1:-1]
    assert arguments(None, ["x", "${params.optimizer}", "${params.optimizer.lr}"], parameters=both) == [
        "sgd",
        "0.1",
    ]


@pytest.mark.parametrize(
    "macro",
    [
        "args",
        "args_no_boolean_flags",
        "args_no_equals",
        "args_no_hyphens",
        "args_append_hydra",
        "args_override_hydra",
        "args_json",
    ],
)
def test_a_macro_gives_what_a_wandb_agent_would(macro):
    swept = {"off": False, "on": True, "sizes": [1, 2], "none": None, "text": "a b", "a.b": 1e-05}
    parameters = grid(**{name: [value] for name, value in (swept | {"net.depth": 2}).items()})
    as_agent = {"net": {"act": "relu", "depth": 2}} | swept
    wanted = create_sweep_command_args({"args": {name: {"value": value} for name, value in as_agent.items()}})
    got = arguments(
        "WandB", ["x", f"${{{macro}}}", "last"], config={"net": {"act": "relu"}}, parameters=parameters
    )
    assert got == [*wanted[macro], "last"]


def test_a_float_range_gives_floats_and_nothing_else_does(laptop):
    parameters = [
        {"name": "share", "float": {"min": 1, "max": 2, "step": 1}},
        {
            "name": "n",
            "float": {"min": 3, "max": 3, "step": 1},
            "when": {"parameter": "share", "values": [1]},
        },
        {"name": "n", "int": {"min": 3, "max": 3}, "when": {"parameter": "share", "values": [2]}},
    ]
    trainer = python("print(sys.argv[1:], params); report(score=1)") | {"args": "Flags"}
    laptop.run(
        manifest(trainer=trainer, parameters=parameters, search={"algorithm": "Grid"}, objective=SCORE)
    )
    logs = cli("logs", laptop.runs / "test").stdout
    assert "['--share=1.0', '--n=3.0'] {'n': 3.0, 'share': 1.0}" in logs and "{'n': 3, 'share': 2.0}" in logs
    assert repr(cli_json("best", laptop.runs / "test")["parameters"]["share"]) == "1.0"


SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--learning-rate", type=float)
parser.add_argument("--norm", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--gae", type=bool)
parser.add_argument("--lstm", type=strtobool)
parser.add_argument("--kl", type=float, default=0.01)
parser.add_argument("--envs", type=int)
parser.add_argument("--sizes", action="append")
parser.parse_known_args()
"""


@pytest.mark.parametrize(
    ("trainer", "name", "words"),
    [
        ({}, "learning-rate", "learning-rate cannot reach the program"),
        ({"reports": "WandB"}, "learning-rate", "learning-rate cannot reach the program"),
        ({"args": "Flags"}, "learning-rate", ""),
        ({"args": "WandB"}, "gae", "reads the text False as true"),
        ({"args": "Flags"}, "lstm", "takes a value"),
        ({"args": "WandB"}, "lstm", ""),
        ({"args": "Flags"}, "kl", "gets its default of 0.01 for null"),
        ({"args": "Flags"}, "envs", "is an int in the script"),
        ({"args": "Flags"}, "sizes", "must be repeated"),
        ({"args": "Flags"}, "learning_rate", "not an option of the script; did you mean learning-rate?"),
        ({"args": "Flags"}, "norm", "false never arrives"),
        ({"args": "Tyro"}, "norm", "seems to need trainer.args: Flags"),
        ({"command": ["python", "train.py", "${params.a.0}"]}, "a", ""),
        (python("params"), "a", ""),
    ],
)
def test_validate_warns_of_a_parameter_that_cannot_reach_the_program(tmp_path, trainer, name, words):
    (tmp_path / "train.py").write_text(SCRIPT)
    trainer = {"command": ["python", "train.py"]} | trainer
    values = {"learning-rate": [0.1], "kl": [None], "envs": [1.5], "sizes": [[1, 2]]}
    sweep = manifest(
        trainer=trainer, parameters=grid(**{name: values.get(name, [False, True])}), objective=SCORE
    )
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    warning = cli("validate", tmp_path / "sweep.yaml").stderr
    assert words in warning and warning.count("\n") == bool(words)


def test_validate_shows_the_command_and_warns_of_a_word_that_became_a_boolean(tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(
        "apiVersion: rlsweep.dev/v1alpha1\nkind: Sweep\nmetadata: {name: axes}\nspec:\n"
        "  trainer: {command: [echo, a b], args: Tyro}\n  objective: {metric: m, mode: Max}\n"
        "  config: {at: {x: 1, n: 2}}\n  parameters:\n    - {name: axis, values: [x, y, z]}\n"
        "    - {name: norm, values: [yes, no]}\n    - {name: mode, values: [auto, true]}\n"
    )
    checked = cli("validate", file)
    assert "runs: echo 'a b' --at.false 2 --at.x 1 --axis x --norm --mode auto\n" in checked.stdout
    assert [line.split(": ", 2)[2] for line in checked.stderr.splitlines()] == [
        'spec.parameters[0].values[1]: YAML reads y as true, but other values here are text; write "y"',
        'spec.config.at.false: YAML reads the key n as false; write "n"',
    ]
