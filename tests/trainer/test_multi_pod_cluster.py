import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rlsweep_trainer.failures import Failure
from rlsweep_trainer.multi_pod import group as groups
from trainer.pod_group import PodGroup

TRAINABLE = """
    import os, time
    import ray

    class Where:
        def rank(self):
            return int(os.environ["NODE_RANK"])

    def train(config):
        ray.put("joins the cluster")
        assert ray.get_runtime_context().gcs_address.split(":")[-1] != os.environ["MASTER_PORT"]
        cpus = ray.cluster_resources()["CPU"]
        for options in ({"address": "auto"}, {"num_cpus": 64}):
            ray.shutdown()
            ray.init(**options)
        actors = [ray.remote(num_cpus=1)(Where).remote() for _ in range(2)]
        ranks = ray.get([actor.rank.remote() for actor in actors])
        logs = ray._private.worker._global_node.get_session_dir_path()
        open("logs", "w").write(logs)
        yield {"cpus": cpus, "pods": len(set(ranks))}
        time.sleep(600)
"""
CLIENT = "import ray, sys; ray._raylet.GcsClient(address=sys.argv[1]).get_all_node_info(timeout=30)"


def connect(pods, home, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
    return subprocess.Popen(
        [sys.executable, "-c", CLIENT, f"127.0.0.1:{pods.port}"],
        env=env | {"HOME": str(home)} | variables,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_a_trainable_uses_both_pods_behind_a_token_and_ends_with_the_loss_of_one(tmp_path):
    with PodGroup(tmp_path, 2, TRAINABLE, trainable="user:train") as pods:
        pods.start(1)
        pods.start(0)
        metrics = pods.first_report().metrics
        assert (metrics["cpus"], metrics["pods"]) == (2, 2)
        assert "ignores num_cpus" in pods.log(0)
        assert not pods.folder(1).exists()

        for variables in (
            {"RAY_AUTH_MODE": "disabled"},
            {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "another"},
        ):
            assert "AuthenticationError" in connect(pods, tmp_path, **variables).communicate(timeout=90)[1]
        started = [each for pod in pods.processes.values() for each in psutil.Process(pod.pid).children(True)]
        texts = [pods.log(0), pods.log(1)]
        for process in started:
            with suppress(psutil.Error):
                texts.append(" ".join(process.cmdline()))
        files = Path((tmp_path / "pod-0/work/logs").read_text()).rglob("*")
        texts += [file.read_text(errors="replace") for file in files if file.is_file()]
        assert not any(pods.token in text for text in texts)
        assert not any("dashboard.py" in text for text in texts)

        pods.kill(1)
        assert pods.exit_code(0) == 1
        assert [failure.reason for failure in pods.failures(0)] == ["PodLost"]
        assert "pod 1 is gone" in pods.failures(0)[0].message
        assert not psutil.wait_procs(started, timeout=30)[1]


def test_a_pod_refuses_to_open_a_cluster_without_a_token(tmp_path):
    with PodGroup(tmp_path, 2, "", trainable="user:train") as pods:
        for rank in (0, 1):
            pods.start(rank, RAY_AUTH_MODE="disabled")
        for rank in (0, 1):
            assert pods.exit_code(rank) == 1
            assert "RAY_AUTH_MODE" in pods.failures(rank)[0].message


@pytest.mark.parametrize("module", [None, SimpleNamespace(is_token_auth_enabled=lambda: False)])
def test_a_ray_that_ignores_the_token_is_refused(monkeypatch, module):
    monkeypatch.setitem(sys.modules, "ray._private.authentication.authentication_utils", module)
    with pytest.raises(Failure, match="token authentication"):
        groups.require_authentication()


def test_pods_that_never_meet_say_so_and_then_fail(monkeypatch, capfd):
    now = [0]
    monkeypatch.setattr(groups.time, "monotonic", lambda: now[0])
    meeting = groups.Meeting()
    for now[0] in (5, 61, 62):
        meeting.still_waiting("pod 1 is missing")
    out, err = capfd.readouterr()
    assert (out, err.count("pod 1 is missing")) == ("", 1)
    for now[0] in range(120, 600, 60):
        meeting.still_waiting("pod 1 is missing")
    assert capfd.readouterr().out.count("PodsNotConnected") == 1
    now[0] = 3600
    with pytest.raises(Failure, match=r"pod 1 is missing.*NetworkPolicy") as raised:
        meeting.still_waiting("pod 1 is missing")
    assert raised.value.reason == "PodsNotConnected"
