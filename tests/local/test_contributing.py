"""Follows CONTRIBUTING.md, in a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys

from sweeps import ROOT, manifest


def test_one_file_one_registry_line_and_a_name_add_a_sampler(laptop, tmp_path):
    module, entry, names, adaptive = re.findall(
        r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.S
    )
    package = shutil.copytree(ROOT / "operator/rlsweep", tmp_path / "source/rlsweep")
    (package / "planning/samplers/corners.py").write_text(module + adaptive)
    entry += entry.replace("Corners", "Mutation")
    names = names.replace("]", ', "Mutation"]')
    registry, api = package / "planning/samplers/__init__.py", package / "api/search.py"
    registry.write_text(registry.read_text().replace("SAMPLERS = {\n", "SAMPLERS = {\n" + entry))
    api.write_text(
        re.sub(r"(?m)^Algorithm = .*\n", names, api.read_text()).replace(
            "ADAPTIVE = (", 'ADAPTIVE = ("Mutation", '
        )
    )
    env = os.environ | {"PYTHONPATH": str(package.parent)}

    suite = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "tests/planning/test_samplers.py",
        "-k",
        "Corners or Mutation or registry",
    ]
    done = subprocess.run(suite, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

    parameters = [{"name": "x", "float": {"min": 1, "max": 2}}, {"name": "y", "int": {"min": 3, "max": 9}}]
    laptop.run(manifest(parameters=parameters, search={"algorithm": "Corners"}, maxTrials=4), env=env)
    trials = [json.loads(file.read_text()) for file in laptop.runs.glob("test/trials/*.json")]
    assert {tuple(t["spec"]["parameters"].values()) for t in trials} == {(1, 3), (1, 9), (2, 3), (2, 9)}
