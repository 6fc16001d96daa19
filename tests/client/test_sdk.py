import importlib.util
import io
import json
import os
import random
import signal
import subprocess
import tarfile

import pytest

import rlsweep
from in_process import cli
from rlsweep.client.artifacts.archive import unpack
from rlsweep.client.artifacts.packing import CodeFolder
from rlsweep.client.definition import manifest_of
from sweeps import SCORE, grid, python

TRUE = {"command": ["true"]}


def test_define_run_wait_best_and_dataframe(tmp_path, monkeypatch):
    trainer = python("report(score=params['net']['x'], cost=params['net']['x'] + int(folder[-1]))")
    space = {"net": {"x": {"grid_search": [1, 2]}, "fixed": (1, 2)}}
    sweep = rlsweep.define(
        "a", trainer=trainer, param_space=space, num_samples=2, objective=SCORE, parallelism=4
    )
    assert sweep.spec.config == {"net": {"fixed": [1, 2]}}
    handler = signal.getsignal(signal.SIGINT)
    done = rlsweep.run(sweep, dir=tmp_path)
    assert (done.wait().status.phase, signal.getsignal(signal.SIGINT)) == ("Succeeded", handler)
    assert (done.best().parameters, done.best().seeds) == ({"net.x": 2}, 2)
    frame = rlsweep.attach("a", dir=tmp_path).dataframe()
    assert frame.groupby("params/net.x")["value"].mean().to_dict() == {1: 1, 2: 2}
    cheapest = done.best("cost", "min", scope="average")
    assert (cheapest.value, cheapest.seeds) == (frame.groupby("params/net.x")["metrics/cost"].mean().min(), 2)
    with pytest.raises(rlsweep.BadInput, match="already covers every configuration"):
        done.extend(2)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(rlsweep.BadInput, match=r"pip install '.\[analysis\]'"):
        done.dataframe()


def test_tunes_own_objects_make_a_space():
    from ray import tune

    space = {
        "a": tune.choice(["x", [1]]),
        "b": tune.uniform(0, 1),
        "c": tune.loguniform(1e-4, 0.1),
        "d": {"e": tune.randint(1, 5)},
        "f": tune.qrandint(0, 100, 20),
        "g": tune.lograndint(1, 100),
        "h": tune.quniform(0.1, 0.5, 0.1),
        "i": tune.grid_search([1, 2]),
    }
    with pytest.warns(UserWarning, match="sampled like choice"):
        spec = manifest_of(rlsweep.define("a", trainer=TRUE, param_space=space, num_samples=5))["spec"]
    assert (spec["maxTrials"], spec["search"]) == (10, {"algorithm": "Random"})
    assert {parameter.pop("name"): parameter for parameter in spec["parameters"]} == {
        "a": {"values": ["x", [1]]},
        "b": {"float": {"min": 0, "max": 1}},
        "c": {"float": {"min": 1e-4, "max": 0.1, "log": True}},
        "d.e": {"int": {"min": 1, "max": 4}},
        "f": {"int": {"min": 0, "max": 100, "step": 20}},
        "g": {"int": {"min": 1, "max": 99, "log": True}},
        "h": {"float": {"min": 0.1, "max": 0.5, "step": 0.1}},
        "i": {"values": [1, 2]},
    }
    with pytest.raises(rlsweep.BadInput, match="x: sample_from has no equal"):
        rlsweep.define("a", trainer=TRUE, param_space={"x": tune.sample_from(lambda _: 1)})


def test_a_typo_is_named_and_a_manifest_loses_nothing():
    with pytest.raises(rlsweep.BadInput, match="did you mean maxTrials"):
        rlsweep.define("a", trainer=TRUE, max_trails=3)
    sweep = rlsweep.define("a", trainer=TRUE, parameters=grid(x=[None]))
    assert manifest_of(sweep)["spec"] == {"trainer": TRUE, "parameters": [{"name": "x", "values": [None]}]}
    sweep.spec.config["clip"] = None
    assert manifest_of(sweep)["spec"]["config"] == {"clip": None}


def names_in(packed):
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return archive.getnames()


def test_packed_code_leaves_out_what_is_not_code(tmp_path):
    left_out = [
        ".env",
        "venv/pyvenv.cfg",
        "runs/a/.run.lock",
        "runs/a/big",
        "pkg/__pycache__/a.pyc",
        "data/a",
    ]
    for name in ["env.py", "pkg/a.py", *left_out]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / ".gitignore").write_text("data/\n")
    (tmp_path / "a.html").write_text('<meta name="generator" content="rlsweep">')
    subprocess.run(
        ["git", "init", "-q"], cwd=tmp_path, check=True, env={"PATH": "/usr/bin:/bin:/usr/local/bin"}
    )
    packed = CodeFolder(tmp_path).small_archive
    assert names_in(packed) == ["env.py", "pkg/a.py"]
    assert names_in(CodeFolder(tmp_path / "data").small_archive) == ["a"]
    (tmp_path / "env.py").touch()
    assert CodeFolder(tmp_path).small_archive == packed
    (tmp_path / "weights.bin").write_bytes(random.Random(0).randbytes(2**20))
    assert CodeFolder(tmp_path).small_archive is None
    os.truncate(tmp_path / "weights.bin", 2**30)
    with pytest.raises(
        rlsweep.BadInput, match=r"over 1 GiB; the largest files are weights.bin \(1,048,576 KiB"
    ):
        CodeFolder(tmp_path)


def test_nothing_is_unpacked_outside_the_target(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        for name in ("../up", f"{tmp_path}/absolute", "link/through", "fine"):
            archive.addfile(tarfile.TarInfo(name))
    unpack(tmp_path / "a.tar", tmp_path / "out")
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"a.tar", "out/fine", "out/link/through"}


def test_a_pbt_sweep_is_scored_anew_through_its_pauses_and_clones(tmp_path):
    code = """
        step, total = json.load(open(resume)) if resume else (0, 0)
        for step in range(step + 1, 5):
            total += params["x"]
            json.dump([step, total], open(f"{folder}/c{step}", "w"))
            report(checkpoint=f"c{step}", score=total, double=2 * total)
    """
    search = {"algorithm": "PBT", "pbt": {"interval": 2, "quantile": 0.5}}
    spec = {"parameters": [{"name": "x", "float": {"min": 1, "max": 9}}], "max_trials": 2, "parallelism": 2}
    done = rlsweep.run(
        rlsweep.define("a", trainer=python(code), objective=SCORE, search=search, **spec), dir=tmp_path
    )
    best, again = done.best(), done.best("double", "max", scope="best")
    assert done.trials()[2].spec.parent
    assert (again.value, again.step, again.schedule) == (2 * best.value, 4, best.schedule)
    assert "schedule:     from step 0: x=" in cli("best", tmp_path / "a").stdout


@pytest.mark.parametrize("field", [{"search": "TPE"}, {"repeats": "2"}])
def test_a_field_of_the_wrong_kind_beside_a_space_is_named(field):
    with pytest.raises(rlsweep.BadInput, match=f"spec.{min(field)}: must be"):
        rlsweep.define("a", trainer={"command": ["true"]}, param_space={"x": 1}, **field)


def test_run_takes_a_file(tmp_path):
    file = tmp_path / "sweep.json"
    file.write_text(json.dumps(manifest_of(rlsweep.define("a", trainer={"command": ["true"]}))))
    assert rlsweep.run(str(file), dir=tmp_path).get().status.phase == "Succeeded"


def test_an_edit_in_place_is_in_force_and_checked(tmp_path):
    program = python('[print(\'RLSWEEP {"metrics": {"a": 1}}\') for _ in range(5)]')
    sweep = rlsweep.define("a", trainer=program, stop={"step": 1})
    assert rlsweep.run(sweep, dir=tmp_path).trial(0).status.step == 1
    sweep.metadata.name, sweep.spec.stop["step"] = "b", 3
    assert rlsweep.run(sweep, dir=tmp_path).trial(0).status.step == 3
    sweep.spec.parallelism = 0
    with pytest.raises(rlsweep.BadInput, match=r"spec\.parallelism"):
        rlsweep.run(sweep, dir=tmp_path)
