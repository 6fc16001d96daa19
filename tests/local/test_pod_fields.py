"""trialsPerPod and podsPerTrial under `rlsweep run`. torch's GPU build and the driver are stand-ins."""

import os
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from command_line import Laptop
from rlsweep.api.trainer import GPU
from rlsweep.local.allocator import Allocator
from rlsweep.runtime.contract import divide
from rlsweep.runtime.setup import Training
from rlsweep.runtime.standalone import shares
from sweeps import SCORE, grid, manifest, python
from trainer.launcher import Launcher
from trainer.test_hardware import TRAIN, driver, machine  # noqa: F401

SHARE = shares.GPU_SHARE_VARIABLE
ONE_GPU = {"limits": {GPU: 1}}
# A half of the stand-in's 17 GiB, less the 0.85 GiB for CUDA's context.
HALF = pytest.approx(0.45)


@pytest.fixture(autouse=True)
def no_settings_of_the_users(monkeypatch):
    for name in (*shares.THREAD_VARIABLES, "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def gpu_env(machine):  # noqa: F811
    return lambda visible, **fake: os.environ | machine(**fake) | {"CUDA_VISIBLE_DEVICES": visible}


def test_every_slot_has_a_gpu_and_no_gpu_is_idle_or_overbooked():
    rng = random.Random(0)
    for _ in range(300):
        slots, cpus = rng.randint(1, 64) // rng.choice([1, 8]) or 1, rng.choice([None, 0.25, 3, 96])
        gpus = [f"GPU-{index}" for index in range(rng.randint(1, 16))]
        training = Training(resources={GPU: len(gpus), "cpu": cpus or 0})
        divide(training, slots)
        booked = Counter()
        for slot in range(slots):
            variables = shares.share_variables(slot, slots, cpus, gpus)
            own = variables["CUDA_VISIBLE_DEVICES"].split(",")
            assert 1 <= len(own) <= training.resources[GPU]
            assert int(variables["OMP_NUM_THREADS"]) == max(1, int(training.resources["cpu"]))
            booked.update(dict.fromkeys(own, float(variables.get(SHARE, 1))))
        assert sorted(booked) == sorted(gpus)
        assert all(0.99 < total <= 1 + 1e-9 for total in booked.values())


def test_the_users_settings_a_claim_and_amd_are_respected(monkeypatch):
    assert set(shares.share_variables(1, 2, 4, [])) == set(shares.THREAD_VARIABLES)
    assert "CUDA_VISIBLE_DEVICES" not in shares.share_variables(1, 2, 4, ["0"])
    given = {"OMP_NUM_THREADS": "7", "XLA_CLIENT_MEM_FRACTION": "0.1", "HIP_VISIBLE_DEVICES": "4,5"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    variables = shares.share_variables(1, 4, 4, ["0", "1"])
    assert (variables["OMP_NUM_THREADS"], variables["HIP_VISIBLE_DEVICES"]) == ("7", "5")
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" not in variables


def test_the_fullest_pod_is_filled_first_and_each_second_is_counted_once():
    def at(seconds):
        return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)

    allocator = Allocator(["a", "b"], 3, print)
    places = [allocator.take(name, 1, at(0)) for name in "123456"]
    assert [(*place.gpus, place.slot) for place in places] == [(g, slot) for g in "ab" for slot in range(3)]
    assert allocator.take("7", 1, at(0)) is None
    assert [allocator.release(name, at(time)) for name, time in [("1", 6), ("2", 10), ("5", 12)]] == [2, 4, 4]
    assert allocator.take("7", 1, at(12)) == places[4]
    assert allocator.release("3", at(15)) == 9
    assert allocator.release("never placed", at(15)) is None


def test_commands_share_local_gpus(gpu_env, tmp_path):
    code = """
        import fcntl, glob, torch
        assert not torch.cuda.started
        if params["x"] == 0:
            torch.cuda.set_per_process_memory_fraction(0.9)
        torch.cuda.init()
        open(f"{folder}/gpu-{os.environ['CUDA_VISIBLE_DEVICES']}", "w")
        while len(glob.glob(f"{folder}/../*/gpu-*")) < 4:
            time.sleep(0.05)
        assert os.environ["OMP_NUM_THREADS"] == "1"
        report(score=torch.cuda.fractions[0])
    """
    laptop = Laptop(tmp_path)
    sweep = manifest(trainer=python(code), parameters=grid(x=range(5)), objective=SCORE, parallelism=5)
    sweep["spec"] |= {"trialsPerPod": 2, "resources": {"limits": {GPU: 1, "cpu": 2}}}
    laptop.run(sweep, env=gpu_env("3,5"), timeout=60)
    trials = laptop.trials()
    statuses = [trial["status"] for trial in trials]
    assert [status["curve"][-1]["value"] for status in statuses] == [0.9, *[HALF] * 4]
    assert [next(laptop.folder(trial).glob("gpu-*")).name[4:] for trial in trials[:4]] == list("3355")
    assert statuses[4]["startTime"] >= min(status["completionTime"] for status in statuses[:4])
    assert 0 < sum(s["podSeconds"] for s in statuses) < sum(s["runningSeconds"] for s in statuses)

    sweep["spec"]["trainer"] = python(f"print('share', os.environ['{SHARE}'])")
    assert "share 0.5" in laptop.attempt(sweep, flags=["--debug"], env=gpu_env("3"), timeout=60).stdout


def test_the_bundled_trainer_tests_a_shared_gpu_once_and_limits_its_children(gpu_env, tmp_path):
    (tmp_path / "user.py").write_text(
        """
import subprocess, sys

def train(config):
    import torch

    assert not torch.cuda.started
    torch.cuda.init()
    child = "import torch; torch.cuda.init(); print(torch.cuda.fractions[0])"
    assert float(subprocess.check_output([sys.executable, "-c", child])) == torch.cuda.fractions[0]
    return {"score": torch.cuda.fractions[0]}
"""
    )
    laptop, kernels = Laptop(tmp_path), tmp_path / "kernels"
    sweep = manifest(
        trainer={"trainable": "user:train", "loggers": []}, repeats=2, parallelism=2, objective=SCORE
    )
    sweep["spec"] |= {"trialsPerPod": 2, "resources": ONE_GPU}
    laptop.run(sweep, env=gpu_env("GPU-a", KERNEL_LOG=kernels), timeout=120)
    results = [(each["status"]["device"], each["status"]["curve"][-1]["value"]) for each in laptop.trials()]
    assert results == [("cuda", HALF)] * 2
    assert kernels.read_text() == "GPU-a\n"


def test_a_trial_that_its_neighbours_crowd_out_does_not_train_on_the_cpu(gpu_env, tmp_path):
    env = gpu_env("0", ERROR="out of memory") | {SHARE: "0.5", shares.GPU_TESTS_VARIABLE: str(tmp_path / "t")}
    outcome = Launcher(tmp_path, TRAIN).run(env=env, trainable="user:train", resources={GPU: 1})
    assert outcome.failure.reason == "GPUUnavailable" and "lower trialsPerPod" in outcome.failure.message
    assert [record.read_text() for record in (tmp_path / "t").iterdir()] == [""]


def test_two_trials_run_under_torchrun_at_once(tmp_path):
    (tmp_path / "train.py").write_text(
        """
import glob, json, os, time
import torch, torch.distributed as dist

# The real torch takes our limit, and holds it until CUDA starts.
assert any("gpu_memory" in str(call.__module__) for call, _ in torch.cuda._queued_calls)
dist.init_process_group("gloo")
folder = os.environ["RLSWEEP_TRIAL_DIR"]
open(folder + "/joined", "w")
while len(glob.glob(folder + "/../*/joined")) < 2:
    time.sleep(0.05)
assert (os.environ["NNODES"], os.environ["NODE_RANK"], dist.get_world_size()) == ("1", "0", 1)
assert os.environ["MASTER_PORT"] == os.environ["PET_MASTER_PORT"]
print("RLSWEEP", json.dumps({"metrics": {"score": int(os.environ["MASTER_PORT"])}}), flush=True)
os._exit(0)
"""
    )
    laptop, command = Laptop(tmp_path), ["sh", "-c", f"{SHARE}=0.5 exec torchrun train.py"]
    sweep = manifest(trainer={"command": command}, repeats=2, parallelism=2, objective=SCORE, podsPerTrial=3)
    done = laptop.attempt(sweep, timeout=180)
    assert (done.returncode, done.stderr.count("this one machine")) == (0, 1), done.stderr
    assert len({trial["status"]["curve"][-1]["value"] for trial in laptop.trials()}) == 2
