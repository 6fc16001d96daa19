"""What podsPerTrial changes in a Job, and how its pods share a command's folder."""

import concurrent.futures
import json
import os
import re
import subprocess
import sys
import time

import pytest

from rlsweep.api.loading import BadInput, parse_sweep
from rlsweep.cluster.kube.resources import TRIAL_UID_LABEL
from rlsweep.cluster.workloads.multi_pod_manifest import MODULE, spread_over_pods
from rlsweep.cluster.workloads.pod_template import BadTemplate
from rlsweep.metrics.log_clues import Clues
from rlsweep.metrics.trial_warnings import how_to_report
from rlsweep.runtime import standalone
from rlsweep.runtime.setup import Program
from rlsweep.runtime.standalone import checkpoint_files
from rlsweep.runtime.standalone.trial_folder import make_trial_folder
from sweeps import manifest


def spread(name="a-0", **trainer):
    container = {"name": "trainer", "env": [], "command": ["python", "-m", "rlsweep_trainer"]} | trainer
    template = {"metadata": {"labels": {}}, "spec": {"containers": [container]}}
    job = {
        "metadata": {"name": name, "labels": {TRIAL_UID_LABEL: "uid"}},
        "spec": {"backoffLimit": 0, "template": template},
    }
    spread_over_pods(job, 64, bundled=True)
    return job["metadata"]["name"], container


def test_every_job_has_a_name_of_its_own_that_suits_a_service_and_a_hostname():
    given = ["a-b-0", "a.b-0", "1-0", "x" * 50 + "-999999-a9999", "y" + "x" * 49 + "-999999-a9999"]
    names = [spread(name)[0] for name in given]
    assert len(set(names)) == len(given) and names[0] == given[0]
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{0,62}", f"{name}-63") for name in names)


def test_a_command_from_the_pod_template_cannot_train_in_every_pod():
    assert spread()[1]["command"] == ["python", "-m", MODULE]
    _, trainer = spread(command=["sh", "-c"], args=["setup && exec python -m rlsweep_trainer"])
    assert trainer["args"] == [f"setup && exec python -m {MODULE}"]
    with pytest.raises(BadTemplate, match=MODULE):
        spread(command=["/start.sh"])


def test_a_variable_from_the_pod_template_keeps_its_value():
    own = {"name": "PET_MASTER_PORT", "value": "1234"}
    assert [each for each in spread(env=[own])[1]["env"] if each["name"] == own["name"]] == [own]


def test_many_pods_may_prepare_one_folder_at_once(tmp_path):
    def prepare(number):
        make_trial_folder(tmp_path / str(number // 8), "owner", {"params.json": "{}"})

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(prepare, range(200)))
    assert {file.name for file in tmp_path.glob("*/*")} == {"params.json", ".rlsweep-owner"}


def test_only_the_first_pod_copies_code_and_reports_checkpoints(tmp_path):
    code, folder = tmp_path / "code", tmp_path / "trial"
    code.mkdir(), folder.mkdir()
    (code / "train.sh").write_text(
        "echo 1 > model-$NODE_RANK.pt; until [ -e model-0.pt -a -e model-1.pt ]; do sleep 0.1; done\n"
        "sleep 0.$((5 * NODE_RANK)); test -e train.sh"
    )
    program = Program(reports="JSON", metrics=[], in_trial_dir=True, checkpoint_files="*.pt")
    env = os.environ | {"RLSWEEP_TRIAL_DIR": str(folder), "RLSWEEP_POD_GROUP": "1", "NNODES": "2"}
    env["RLSWEEP_PROGRAM"] = json.dumps(program.to_dict())
    command = [sys.executable, "-S", f"{standalone.__path__[0]}/start.py", "sh", "train.sh"]
    pods = [
        subprocess.Popen(command, cwd=code, env=env | {"NODE_RANK": rank}, stdout=subprocess.PIPE)
        for rank in "10"
    ]
    second, first = (pod.communicate(timeout=60)[0] for pod in pods)
    assert [pod.returncode for pod in pods] == [0, 0] and b"checkpoint" in first and second == b""
    assert not (folder / "train.sh").exists() and not list(folder.glob(".rlsweep-left*"))


def test_a_checkpoint_of_several_pods_counts_only_once_the_program_has_moved_on(tmp_path, monkeypatch):
    monkeypatch.setenv("RLSWEEP_POD_GROUP", "1")
    monkeypatch.setenv("NNODES", "2")
    monkeypatch.setattr(checkpoint_files, "_QUIET_FOLDER", 0)
    stopped, quiet = (checkpoint_files.Watcher(str(tmp_path), "ckpt-*", 2) for _ in range(2))
    (tmp_path / "ckpt-1").mkdir()
    (tmp_path / "ckpt-1/rank0.distcp").write_text("weights")
    time.sleep(0.06)
    stopped.stopping = True
    assert stopped.at_exit(0) == stopped.at_exit(1) == quiet.poll() == quiet.at_exit(1) == b""
    assert b"ckpt-1" in b"".join(quiet.around_report())


def test_messages_fit_a_trial_of_several_pods():
    several = parse_sweep(manifest(podsPerTrial=2)).spec
    assert "only pod 0's output" in how_to_report(several, Clues(), has_metrics=False)
    assert "pod 0" not in how_to_report(parse_sweep(manifest()).spec, Clues(), has_metrics=False)
    with pytest.raises(BadInput, match=r"podsPerTrial.*takes no placeholder"):
        parse_sweep(manifest(podsPerTrial="${params.x}"))
