"""Other people's programs on a cluster: their libraries, packages, files and checkpoints."""

import json
import os
import random
import re

import pytest

from package_index import package_index
from recipes import RECIPES, check_recipe, copy_recipe
from s3_server import s3_server
from sweeps import SCORE, condition, grid, manifest, python
from tenant import PLAIN_IMAGE, run

IN_THE_IMAGE = ("torch", "numpy", "gymnasium", "pandas", "pillow")


@pytest.fixture
def index(tmp_path_factory):
    with package_index(tmp_path_factory.mktemp("index"), os.environ["RLSWEEP_TEST_HOST"]) as index:
        yield index


def with_env(variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return {"spec": {"containers": [{"name": "trainer", "env": env}]}}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_runs_with_pruning(tenant, user, index, tmp_path, name):
    packages = {"cleanrl": ["tyro", "tensorboard"], "sb3": ["stable-baselines3", "tensorboard"]}
    index.add_installed(*packages.get(name, [name.replace("hydra", "hydra-core")]), without=IN_THE_IMAGE)
    file = copy_recipe(name, tmp_path / "code")
    pod = with_env(index.variables | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"})
    changes = [f"podTemplate={json.dumps(pod)}"]
    changes += ["trainer.pip=[wandb]", "storage.claimName=sweeps"] if name == "wandb" else []
    run(*user, "submit", file, "--code", file.parent, *(f"--set={change}" for change in changes))
    check_recipe(name, tenant.result(name, seconds=500))


ENV = """
import gymnasium, maze
from gymnasium.envs.classic_control import CartPoleEnv

class Maze(CartPoleEnv):
    def __init__(self, config=None):
        super().__init__()
        self.size = len(open("levels.bin", "rb").read())

    def step(self, action):
        observation, _, *_ = super().step(action)
        return observation, self.size + maze.BONUS, True, False, {}
"""


@pytest.mark.parametrize("storage", ["claim", "bucket"])
def test_an_env_with_an_extra_package_and_a_large_file_takes_one_submit(
    tenant, user, index, tmp_path, storage
):
    (code := tmp_path / "code").mkdir()
    (code / "my_env.py").write_text(ENV)
    (code / "levels.bin").write_bytes(random.Random(0).randbytes(5_000_000))
    index.add("maze", "BONUS = 7", requires=["numpy"])
    with s3_server(os.environ["RLSWEEP_TEST_HOST"]) as server:
        sweep = manifest(
            trainer={"rllib": {"algorithm": "PPO", "env": "my_env:Maze"}, "pip": ["maze"]},
            config={"train_batch_size_per_learner": 128, "num_epochs": 1},
            objective={"metric": "env_runners/episode_return_mean", "mode": "Max"},
            stop={"training_iteration": 1},
            storage={"claimName": "sweeps"} if storage == "claim" else {"uri": f"s3://{server.bucket}/team"},
            podTemplate=with_env(index.variables | server.environment),
        )
        (file := code / "sweep.yaml").write_text(json.dumps(sweep))
        submit = [
            "env",
            *(f"{name}={value}" for name, value in server.environment.items()),
            *user,
            "submit",
            file,
            "--code",
            code,
        ]
        assert "uploading the code: 100% of 4.8 MiB" in run(*submit).stderr
        best = tenant.result(seconds=400)["best"]
        assert (best["value"], index.downloads("maze")) == (5_000_007, 1)
        assert best["provenance"]["codeHash"] == tenant.sweep()["spec"]["trainer"]["code"]["hash"]
        again = run(*submit)
        assert (again.stdout, again.stderr) == (
            "sweep/test unchanged\n",
            "the code is unchanged, so it is not sent again\n",
        )
        file.write_text(json.dumps(sweep | {"metadata": {"name": "other"}}))
        assert "not sent again" in run(*submit, "--set", "suspend=true").stderr


def test_large_code_with_nowhere_to_go_leaves_nothing_behind(tenant, user, tmp_path):
    (tmp_path / "data").write_bytes(random.Random(0).randbytes(2**21))
    (tmp_path / "sweep.yaml").write_text(json.dumps(manifest()))
    done = run(*user, "submit", tmp_path / "sweep.yaml", "--code", tmp_path, check=False)
    assert done.returncode == 2 and "data (2,048 KiB)" in done.stderr and "storage.claimName" in done.stderr
    assert tenant.sweep() is None


def test_pips_error_ends_the_sweep_until_it_is_fixed_even_in_an_image_without_pip(tenant, index):
    index.add("maze", "VALUE = 7")
    trainer = python("import maze; report(score=maze.VALUE)") | {"pip": ["mazze"]}
    tenant.submit(
        trainer=trainer,
        parameters=grid(x=[1, 2, 3]),
        parallelism=2,
        objective=SCORE,
        podTemplate=with_env(index.variables),
    )
    tenant.result(phase="Failed", seconds=300)
    assert (
        condition(tenant.sweep(), "Failed")["message"].count("No matching distribution found for mazze") == 1
    )
    tenant.edit(trainer={"pip": ["maze"]})
    assert tenant.result(seconds=300)["trials"]["succeeded"] == 3 and index.downloads("maze") == 1
    assert "maze==1.0" in (tenant.folder(tenant.trials()[0]) / "packages.txt").read_text()


SAVER = """
import os, sys, time
first = int(open(sys.argv[1]).read()) + 1 if sys.argv[1:] else 1
open("starts", "a").write(f"{first} ")
for epoch in range(first, 5):
    time.sleep(1)
    sys.stderr.write(f"\\r{epoch}/4 score={epoch}")
    time.sleep(0.4)
    with open("model.pt", "w") as file:
        time.sleep(600 if (epoch, first) == (3, 1) else 0)
        file.write(str(epoch))
"""


def test_a_shell_script_with_a_bar_resumes_from_its_file_and_edited_code_is_marked(tenant):
    tenant.create("ConfigMap", "code", data={"train.py": SAVER})
    trainer = {"command": ["sh", "-c", 'exec python train.py "$@"', "sh"], "code": {"configMapName": "code"}}
    trainer |= {"reports": "KeyValue", "workingDir": "Trial", "resumeArgs": ["${trial.checkpoint}"]}
    tenant.submit(trainer=trainer, checkpoints={"files": "model.pt"}, objective=SCORE | {"scope": "Average"})
    tenant.wait(
        lambda: (
            tenant.statuses("step") == [3]
            and not (tenant.folder(tenant.trials()[0]) / "model.pt").read_text()
        )
    )
    tenant.create("ConfigMap", "code", data={"train.py": SAVER + "# edited"})
    tenant.kubectl("delete", "pods", "--all", "--wait=false")
    best = tenant.result()["best"]
    assert (best["value"], tenant.file(best["checkpoint"]).read_text(), tenant.starts()) == (2.5, "4", [1, 3])
    assert best["mixedCode"] and "2 versions of the code" in condition(tenant.sweep(), "Degraded")["message"]
    assert re.fullmatch(r"sha256:[0-9a-f]{64}", best["provenance"]["imageDigest"])


def test_the_pods_own_pythonpath_and_sitecustomize_still_apply(tenant):
    tenant.create("ConfigMap", "code", data={"sitecustomize.py": "VALUE = 42"})
    code = """
    from tensorboardX import SummaryWriter
    writer = SummaryWriter(folder)
    for step in range(20_000):
        writer.add_scalar("score", sys.modules["sitecustomize"].VALUE + step % 2, step // 2)
    """
    sweep = manifest(
        trainer=python(code) | {"reports": "TensorBoard", "code": {"configMapName": "code"}},
        objective=SCORE | {"scope": "Average"},
        storage={"claimName": "sweeps"},
        podTemplate=with_env({"PYTHONPATH": "/rlsweep/work"}),
    )
    tenant.apply(sweep)
    best = tenant.result()["best"]
    assert (best["value"], best["step"], condition(tenant.sweep(), "Degraded")) == (42.5, 9999, None)


def test_an_image_with_no_python_is_told_what_needs_one(tenant):
    trainer = {"command": ["/bin/true"], "image": PLAIN_IMAGE, "workingDir": "Trial"}
    tenant.submit(trainer=trainer, podTemplate=with_env({"PATH": "/nowhere"}))
    tenant.result(phase="Failed")
    assert "need Python 3.9 or later in the image" in tenant.statuses("message")[0]
