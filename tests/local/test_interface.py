"""The SDK, the command, the CRDs and the chart's values may grow, but never lose what a release had."""

import json
import os
import re
import subprocess
import sys

import pytest

import release_record
from sweeps import RELEASES

_LOWER_BOUNDS = ("minimum", "minLength", "minItems")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
# Adding one of these to a field would refuse values that a release accepted.
_CONSTRAINTS = (*_LOWER_BOUNDS, *_UPPER_BOUNDS, "enum", "pattern", "type", "exclusiveMinimum")


def breaks(then, now):
    """Each way in which `now` takes something away from `then`."""
    for name, old in then.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        old, new = old or {}, now[name] or {}
        for key in sorted(old.keys() | new.keys()):
            if not _compatible(key, old.get(key), new.get(key)):
                yield f"{name}: {key} was {old.get(key)} and is {new.get(key)}"


def _compatible(key, old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return not any(breaks({key: old}, {key: new}))
    if key == "required":
        return set(new) <= set(old or ()) if isinstance(new, list) else old or not new
    if old is None:
        needed = isinstance(new, dict) and (new.get("required") is True or new.get("default") == "required")
        return not needed and key not in _CONSTRAINTS
    if new is None:
        return key in _CONSTRAINTS
    if key == "jsonPath" and (fields := re.fullmatch(r"(.*)\['.*','(.*)'\]", new)):
        # A column may prefer a rounded copy of its field.
        return old in (new, ".".join(fields.groups()))
    if key == "enum":
        return set(old) <= set(new)
    return new <= old if key in _LOWER_BOUNDS else new >= old if key in _UPPER_BOUNDS else new == old


@pytest.mark.parametrize("part", ["sdk", "cli", "crds", "chart"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_interface_only_grows(release, part):
    released = json.loads((release / "interface.json").read_text())[part]
    assert list(breaks(released, getattr(release_record, part)())) == []


@pytest.mark.parametrize(
    ("then", "now", "broken"),
    [
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, False),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, True),
        ({"maximum": 5}, {"maximum": 9}, False),
        ({"maximum": 5}, {"maximum": 4}, True),
        ({}, {"pattern": "^a"}, True),
        ({"default": 1}, {"default": 2}, True),
        ({"required": ["a"]}, {}, False),
        ({"required": ["a"]}, {"required": ["a", "b"]}, True),
        ({}, {"--new": {"required": False}}, False),
        ({}, {"--new": {"required": True}}, True),
        ({"--old": {"required": False}}, {}, True),
        ({"out": {"position": 1}}, {"out": {"position": 2}}, True),
        ({}, {"extra": {"default": "required"}}, True),
    ],
)
def test_the_comparison_tells_growth_from_a_break(then, now, broken):
    assert any(breaks({"x": then}, {"x": now})) == broken


def test_the_released_modules_still_run(tmp_path):
    def run(module, **variables):
        command = [sys.executable, "-m", module]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    setup = json.dumps({"version": 1, "owner": "uid", "params": {"lr": 0.1}})
    assert run("rlsweep.launch.prepare", RLSWEEP_SETUP=setup, RLSWEEP_TRIAL_DIR=str(tmp_path)).returncode == 0
    assert json.loads((tmp_path / "params.json").read_text()) == {"lr": 0.1}
    assert "rlsweep run FILE" in run("rlsweep_trainer").stderr
    assert "operatorImage" in run("rlsweep.cluster", RLSWEEP_OPERATOR="{}").stderr
