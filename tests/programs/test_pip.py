"""trainer.pip, against an index that the tests serve."""

import json
import os
import subprocess
import sys

import pytest

from in_process import cli
from package_index import package_index
from s3_server import s3_server
from sweeps import SCORE, grid, manifest, python

# It needs a package that is installed here, and one that replaces an installed one.
MAZE = {"source": "import tqdm; VALUE = tqdm.VALUE", "requires": ["pyyaml", "tqdm==0.1"]}


@pytest.fixture
def index(tmp_path_factory):
    with package_index(tmp_path_factory.mktemp("index")) as index:
        index.add("maze", **MAZE)
        index.add("tqdm", "VALUE = 7", version="0.1")
        yield index


def sweep(pip, **trainer):
    trainer = (trainer or python("import maze; report(score=maze.VALUE)")) | {"pip": pip}
    return manifest(trainer=trainer, parameters=grid(x=[1, 2, 3]), parallelism=2, objective=SCORE)


def test_packages_are_installed_once_and_the_users_own_are_left_alone(laptop, index):
    (laptop.path / "requirements.txt").write_bytes(b"\xef\xbb\xbf# envs\r\nmaze\r\n")
    done = laptop.attempt(sweep(["-r requirements.txt"]), env=os.environ | index.variables)
    assert [trial["status"]["value"] for trial in laptop.trials()] == [
        7,
        7,
        7,
    ] and "warning" not in done.stderr
    assert [index.downloads(name) for name in ("maze", "tqdm", "pyyaml")] == [1, 1, 0]
    listed = (laptop.folder(laptop.trials()[0]) / "packages.txt").read_text().splitlines()
    assert {"maze==1.0", "tqdm==0.1"} <= set(listed) and any(line.startswith("torch==") for line in listed)
    subprocess.run([sys.executable, "-c", "from tqdm import tqdm"], check=True)


def test_pips_error_is_shown_once_and_the_sweep_goes_on_once_it_is_fixed(laptop, index):
    done = laptop.attempt(
        sweep(["maze", "mazze"]), flags=["--set", "maxTrials=3"], env=os.environ | index.variables
    )
    ending = json.loads(done.stdout)["status"]["conditions"][0]
    assert (done.returncode, ending["reason"]) == (1, "InstallFailed") and "mazze" not in done.stderr
    assert ending["message"].count("No matching distribution found for mazze") == 1
    assert len(laptop.trials()) == 2
    index.add("mazze", "")
    assert laptop.run(env=os.environ | index.variables)["status"]["trials"]["succeeded"] == 3


def test_the_bundled_trainer_shares_them_through_a_bucket(laptop, index):
    (laptop.path / "fn.py").write_text("import maze\ndef train(config): return {'score': maze.VALUE}")
    with s3_server() as server:
        given = sweep(["maze"], trainable="fn:train", loggers=[])
        given["spec"] |= {"storage": {"uri": f"s3://{server.bucket}/all"}, "parallelism": 1, "maxTrials": 1}
        env = os.environ | index.variables | server.environment
        laptop.run(given, env=env)
        # The next pod starts with nothing.
        (laptop.runs / "test/.rlsweep-pip").rename(laptop.path / ".gone")
        laptop.run(flags=["--set", "maxTrials=2"], env=env)
        assert sum(name.endswith("packages.txt") for name in server.files("all")) == 2
    assert [trial["status"]["value"] for trial in laptop.trials()] == [7, 7] and index.downloads("maze") == 1


@pytest.mark.parametrize(("pip", "warned"), [(None, True), (["other"], True), (["maze==1"], False)])
def test_a_requirements_file_that_is_not_used_is_pointed_out(laptop, pip, warned):
    (laptop.path / "requirements.txt").write_text("maze==1  # the env\n")
    laptop.command(sweep(pip))
    assert ("requirements.txt beside this Sweep is not used" in cli("validate", laptop.file).stderr) == warned
