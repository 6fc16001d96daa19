"""The supervisor of a pod that trials share, with the bundled trainer."""

import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

from rlsweep.metrics.reports import parse_report, parse_summary
from rlsweep.runtime.setup import Setup, Training
from rlsweep.runtime.standalone.pod_protocol import SUMMARY_FILE, attempt_folder
from supervised_pod import SupervisedPod, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a pod runs Linux")

TRAINER = [sys.executable, "-m", "rlsweep_trainer"]
PPO = {"train_batch_size_per_learner": 64, "minibatch_size": 32, "num_epochs": 1}
CARTPOLE = {"algorithm": "PPO", "env": "CartPole-v1"}

# To the process that forks, torch says that there is a GPU, and tells of each call that would start CUDA.
TRACED = """
import os, runpy, sys
from rlsweep.runtime.standalone.hooks import when_imported

def trace(cuda, supervisor=os.getpid()):
    def replace(name, answer):
        real = getattr(cuda, name)
        def traced(*args, **kwargs):
            if os.getpid() != supervisor:
                return real(*args, **kwargs)
            safe = name != "_lazy_init" and os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") == "1"
            os.write(1, b"asked NVML\\n" if safe else b"started CUDA\\n")
            return answer
        setattr(cuda, name, traced)
    replace("is_available", True), replace("_lazy_init", None)
    os.write(1, b"tracing\\n")

when_imported("torch.cuda", trace)
runpy.run_module("rlsweep_trainer", run_name="__main__")
"""


def entry(pod, tag, params=None, code=None, pip_code=None, **training):
    summary = f"{attempt_folder(str(pod.scratch), tag)}/{SUMMARY_FILE}"
    training = Training.model_validate({"summary_file": summary, **training})
    env = {
        "RLSWEEP_SETUP": Setup(
            owner="o", params=params or {}, code=code, pip_code=pip_code, training=training
        ).model_dump_json(),
        "RLSWEEP_TRIAL_DIR": str(pod.root / "sweep" / tag.partition(".")[0]),
        "RLSWEEP_SEED": "7",
        "PYTHONUNBUFFERED": "1",
    }
    return {"tag": tag, "launch": {"env": env}}


def reports(pod, tag):
    return list(filter(None, map(parse_report, pod.output(tag))))


def test_ppo_trials_train_side_by_side_and_cuda_is_not_started_before_the_fork(tmp_path):
    with SupervisedPod(tmp_path, [sys.executable, "-c", TRACED], preload="rllib") as pod:
        pod.add(*(entry(pod, tag, PPO, rllib=CARTPOLE) for tag in ("0.1.a", "1.1.a")))
        for tag in ("0.1.a", "1.1.a"):
            pod.wait_for_line(tag, "RLSWEEP {")
            pod.add({"tag": tag, "stop": True})
            ended = pod.exit_of(tag)
            assert (ended["code"], ended["stopped"]) == (143, "asked")
            assert parse_summary(ended["summary"]).step == reports(pod, tag)[-1].step
        pod.add(close=True)
        assert pod.end() == 0
    assert set(pod.untagged) - {"asked NVML\n"} == {"tracing\n"}


USER = """
import json, os, sys, tempfile
ahead = [name for name in ("ray.tune", "torch") if name in sys.modules]

def train(config):
    if config["torch"]:
        import torch
    print(json.dumps({"ahead": ahead, "cwd": os.getcwd(), "temp": tempfile.gettempdir(),
                      "home": os.environ["HOME"], "check": os.getenv("PYTORCH_NVML_BASED_CUDA_CHECK")}))
    return {"score": 1}
"""


def test_function_trials_find_the_imports_done_and_share_nothing_else(tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "user.py").write_text(USER)
    settings = {"preload": "trainable", "ownWorkDir": True, "slots": 1, "env": {"HOME": "/no/such/home"}}
    with SupervisedPod(tmp_path, TRAINER, **settings) as pod:
        tags = ["0.1.a", "1.1.a", "2.1.a"]
        for tag in tags:
            pod.add(entry(pod, tag, {"torch": tag == "1.1.a"}, str(code), trainable="user:train"))
        seen = [json.loads(next(line for line in pod.output(tag) if '"ahead"' in line)) for tag in tags]
        pod.add(close=True)
        assert pod.end() == 0
    assert [(pod.exit_of(tag)["code"], reports(pod, tag)[0].metrics["score"]) for tag in tags] == [(0, 1)] * 3
    assert [each["ahead"] for each in seen] == [["ray.tune"], ["ray.tune"], ["ray.tune", "torch"]]
    for name in ("cwd", "temp", "home"):
        assert len({each[name] for each in seen}) == 3 and not any(
            os.path.exists(each[name]) for each in seen
        )
    assert {each["check"] for each in seen} == {None} and not pod.untagged


EDITABLE = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    "backend.py": """
import os, zipfile
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.pth", os.path.abspath("src"))
        wheel.writestr("mine-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: mine\\nVersion: 1")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    return "mine-1-py3-none-any.whl"
""",
    "src/mine.py": "def train(config): return {'score': 1}",
}


def test_an_editable_package_outlives_the_attempt_that_installed_it(tmp_path):
    (code := tmp_path / "code").mkdir()
    with tarfile.open(code / "code.tar.gz", "w:gz") as archive:
        for name, text in EDITABLE.items():
            (tmp_path / "file").write_text(text)
            archive.add(tmp_path / "file", name)
    with SupervisedPod(tmp_path, TRAINER, ownWorkDir=True, slots=1, env={"PIP_NO_INDEX": "1"}) as pod:
        for tag in ("0.1.a", "1.1.a"):
            pod.add(
                entry(pod, tag, {}, str(code), f"{pod.scratch}/code", trainable="mine:train", pip=["-e ."])
            )
            assert pod.exit_of(tag)["code"] == 0, "\n".join(pod.output(tag))
    assert sum(b"installing trainer.pip" in line for line in pod.log) == 1


def test_sigterm_during_the_imports_ends_the_pod_cleanly(tmp_path):
    with SupervisedPod(tmp_path, TRAINER, preload="rllib") as pod:
        pod.add(entry(pod, "0.1.a", PPO, rllib=CARTPOLE))
        until(lambda: "pydantic" in Path(f"/proc/{pod.process.pid}/maps").read_text())
        pod.process.terminate()
        assert pod.end() == 0
    assert pod.exit_of("0.1.a")["stopped"] == "pod" and not pod.starts and not pod.untagged
