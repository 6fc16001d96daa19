"""Records what users of a release rely on: its public interface, and the trials that a seed gives.

It uses public names only, so the same code records a release and checks every later one:

    python tests/release_record.py tests/fixtures/VERSION
"""

import dataclasses
import inspect
import json
import sys
import tempfile
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import click
import pydantic
import yaml

import rlsweep

# The tree that the imported package comes from.
SOURCE = Path(rlsweep.__file__).parents[2]

_FINITE = [
    {"name": "net", "values": ["small", {"layers": [1, 2]}, "big"]},
    {"name": "width", "int": {"min": 2, "max": 3}, "when": {"parameter": "net", "values": ["big"]}},
    {"name": "x", "float": {"min": 0.1, "max": 0.35, "step": 0.1}},
]
_MIXED = [
    *_FINITE[:2],
    {"name": "x", "float": {"min": 1e-3, "max": 1, "log": True}},
    {"name": "batch", "int": {"min": 8, "max": 512, "log": True}},
    {"name": "gamma", "float": {"min": 0.9, "max": 0.999}},
]
SEARCHES = {
    "Grid": {"parameters": _FINITE, "search": {"algorithm": "Grid", "seed": 7}},
    "Random": {"parameters": _MIXED, "search": {"algorithm": "Random", "seed": 7}, "max_trials": 8},
    "Random, to the end of a finite space": {
        "parameters": _FINITE,
        "search": {"algorithm": "Random", "seed": -7},
        "max_trials": 20,
    },
    "Sobol, with repeats and confirm": {
        "parameters": _MIXED,
        "search": {"algorithm": "Sobol", "seed": 7},
        "max_trials": 12,
        "repeats": 2,
        "confirm": {"top": 2, "seeds": 2},
    },
    # The first ten trials of TPE are random.
    "TPE": {"parameters": _MIXED, "search": {"algorithm": "TPE", "seed": 7}, "max_trials": 16},
    "TPE, with ASHA": {
        "parameters": _MIXED,
        "search": {"algorithm": "TPE", "seed": 8},
        "max_trials": 14,
        "pruning": {"algorithm": "ASHA"},
    },
    "PBT": {
        "parameters": _MIXED,
        "search": {"algorithm": "PBT", "seed": 7, "pbt": {"interval": 1, "quantile": 0.5}},
        "max_trials": 4,
    },
}
_PROGRAM = """
import json, os, sys
resume = os.environ.get("RLSWEEP_CHECKPOINT", "-0")
for step in range(int(resume.rpartition("-")[2]) + 1, 4):
    score = step - abs(float(sys.argv[1]) - 0.2)
    print("RLSWEEP", json.dumps({"step": step, "checkpoint": f"step-{step}", "metrics": {"score": score}}))
"""


def search(name, directory):
    """The parameters, seed and outcome of each trial of a real run."""
    sweep = rlsweep.define(
        "seeded",
        trainer={"command": [sys.executable, "-S", "-c", _PROGRAM, "${params.x}"]},
        objective={"metric": "score", "mode": "Max"},
        stop={"step": 3},
        **SEARCHES[name],
    )
    trials = [
        {"parameters": trial.spec.parameters, "seed": trial.spec.seed, "phase": trial.status.phase}
        for trial in rlsweep.run(sweep, dir=directory).trials()
    ]
    # The last digits of exp and log differ between platforms.
    return json.loads(json.dumps(trials), parse_float=lambda text: float(f"{float(text):.10g}"))


def sdk():
    """The parameters of each public function and method. Other public attributes map to None."""
    found = {}
    for name in dir(rlsweep):
        value = getattr(rlsweep, name)
        found[name] = _parameters(value) if inspect.isfunction(value) else None
        for member in _members(value) if inspect.isclass(value) else ():
            method = getattr(value, member, None)
            found[f"{name}.{member}"] = _parameters(method) if inspect.isfunction(method) else None
    return found


def _members(kind):
    names = {*dir(kind), *getattr(kind, "model_fields", ())} - {*dir(pydantic.BaseModel), *dir(Exception)}
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    return sorted(name for name in names if not name.startswith("_"))


def _parameters(function):
    def default(value):
        return (
            "required" if value is inspect.Parameter.empty else "callable" if callable(value) else repr(value)
        )

    return {
        each.name: {"kind": each.kind.name, "default": default(each.default)}
        | ({"position": position} if each.kind is each.POSITIONAL_OR_KEYWORD else {})
        for position, each in enumerate(inspect.signature(function).parameters.values())
    }


def cli():
    """The console scripts, and each command's flags and arguments."""
    scripts = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["scripts"]
    found = {
        f"script {name}": {"loads": callable(EntryPoint(name, target, "").load())}
        for name, target in scripts.items()
    }
    group = sys.modules["rlsweep.cli.main"].commands
    for name, command in {"rlsweep": group, **group.commands}.items():
        found[name] = {}
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for each in command.params:
            info = each.to_info_dict()
            keys = (
                [f"argument {arguments.index(each)}"]
                if each in arguments
                else each.opts + each.secondary_opts
            )
            facts = {key: info.get(key) for key in ("required", "multiple", "nargs", "is_flag")}
            facts["default"] = info["default"] if isinstance(info["default"], str | int) else None
            facts |= {"enum": list(each.type.choices)} if isinstance(each.type, click.Choice) else {}
            facts |= {"minimum": getattr(each.type, "min", None), "maximum": getattr(each.type, "max", None)}
            found[name] |= {key: {k: v for k, v in facts.items() if v is not None} for key in keys}
    return found


def crds():
    """The schema of each field, by its path, and the columns of `kubectl get`."""
    found = {}
    for file in sorted((SOURCE / "charts/rlsweep/files").glob("*.yaml")):
        spec = yaml.safe_load(file.read_text())["spec"]
        for version in spec["versions"]:
            root = f"{spec['names']['kind']}/{version['name']}"
            found |= _fields(version["schema"]["openAPIV3Schema"], root)
            for column in version["additionalPrinterColumns"]:
                found[f"{root} column {column['name']}"] = {"jsonPath": column["jsonPath"]}
    return found


def chart():
    return _fields(json.loads((SOURCE / "charts/rlsweep/values.schema.json").read_text()), "values")


def _fields(schema, path):
    nested = ("properties", "items", "additionalProperties", "definitions")
    # Rules in CEL are code, which tests/bad_sweeps.py and the stored Sweeps cover.
    skipped = (*nested, "description", "title", "x-kubernetes-validations")
    found = {path: {key: value for key, value in schema.items() if key not in skipped}}
    for name, child in (schema.get("properties", {}) | schema.get("definitions", {})).items():
        found |= _fields(child, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            found |= _fields(schema[key], f"{path}[]")
    return found


def _write(file, sections):
    """JSON with one entry on each line."""

    def entries(section):
        if isinstance(section, list):
            return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in section) + "\n ]"
        return "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in section.items()) + "\n }"

    lines = [f" {json.dumps(name)}: {entries(section)}" for name, section in sections.items()]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    _write(target / "interface.json", {part.__name__: part() for part in (sdk, cli, crds, chart)})
    with tempfile.TemporaryDirectory() as scratch:
        runs = {name: search(name, Path(scratch, str(at))) for at, name in enumerate(SEARCHES)}
    _write(target / "searches.json", runs)
