import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bucket_proxy import proxy
from gcs_server import gcs_server
from rlsweep.client.artifacts.bucket import from_bucket
from rlsweep.runtime import bucket_watchdog, buckets
from rlsweep.runtime.trial_files import MANIFEST
from rlsweep_trainer.storage.bucket_folder import Bucket
from s3_server import s3_server
from trainer.launcher import ForkingLauncher, Launcher

COUNTER = """
    import os, time
    from pathlib import Path
    from ray import tune

    class Counter(tune.Trainable):
        total = 0

        def step(self):
            if self.iteration == int(os.environ.get("HANG_AT", -1)):
                print("hanging")
                time.sleep(600)
            self.total += 1
            return {"total": self.total}

        def save_checkpoint(self, folder):
            Path(folder, "deep").mkdir()
            Path(folder, "deep/total.gz").write_text(str(self.total))

        def load_checkpoint(self, folder):
            self.total = int(Path(folder, "deep/total.gz").read_text())

        def _export_model(self, formats, folder):
            Path(folder, "model").write_text(str(self.total))
            return {"model": folder}
"""


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture(scope="module")
def gs():
    with gcs_server() as server:
        yield server


@pytest.fixture(params=["s3", "gs"])
def scheme(request):
    return request.param


@pytest.fixture
def server(request, scheme):
    return request.getfixturevalue(scheme)


def test_a_trial_lives_in_the_bucket_and_survives_the_loss_of_its_scratch_space(server, scheme, tmp_path):
    trial = ForkingLauncher(tmp_path, COUNTER)
    orders = {
        "trainable": "user:Counter",
        "uri": f"{scheme}://sweeps/resumed",
        "loggers": ["JSON", "CSV", "TensorBoard"],
        "export": ["model"],
        "scoring": {
            "stop": {"step": 5},
            "questions": {"low": {"metric": "total", "mode": "Min", "scope": "Best"}},
        },
    }
    trial.run(
        env={**server.environment, "HANG_AT": "3"}, signal_when="hanging", sending=signal.SIGKILL, **orders
    )
    shutil.rmtree(trial.folder)
    server.write("resumed/checkpoint_000004/half", b"of an upload that was cut")

    outcome = trial.run(env=server.environment, **orders).succeeded()

    assert outcome.values("total") == [1, 2, 3, 4, 5]
    assert outcome.values("iterations_since_restore") == [1, 2, 3, 1, 2]
    files = server.files("resumed")
    assert [name for name in files if name.startswith("checkpoint_")] == [
        f"checkpoint_00000{step}/{name}" for step in (1, 5) for name in (MANIFEST, "deep/total.gz")
    ]
    assert {"params.json", "progress.csv"} <= set(files)
    assert any(name.startswith("events.out.tfevents") for name in files)
    assert (
        server.read("resumed/export/model") == server.read("resumed/checkpoint_000005/deep/total.gz") == b"5"
    )
    assert [json.loads(line)["total"] for line in server.read("resumed/result.json").splitlines()] == [
        1,
        2,
        3,
        4,
        5,
    ]

    heir = ForkingLauncher(tmp_path, name="heir").run(
        env={**server.environment, "RLSWEEP_CHECKPOINT": f"{scheme}://sweeps/resumed/checkpoint_000001"},
        **{**orders, "uri": f"{scheme}://sweeps/heir"},
    )
    assert heir.succeeded().values("total") == [2, 3, 4, 5]


def test_a_checkpoint_whose_upload_fails_is_not_whole(server, scheme, tmp_path, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    bucket = Bucket(tmp_path, f"{scheme}://sweeps/cut")
    upload = bucket._upload

    def fail_on_second(file, name):
        if file.name == "second":
            raise OSError("cut off")
        upload(file, name)

    monkeypatch.setattr(bucket, "_upload", fail_on_second)
    with pytest.raises(OSError, match="cut off"):
        bucket.publish(
            "checkpoint_000001", lambda to: [(to / n).write_text(n) for n in ("first", "second")], {}
        )

    assert server.files("cut") == ["checkpoint_000001/first"]
    assert Bucket(tmp_path, f"{scheme}://sweeps/cut").whole_checkpoints() == set()


@pytest.mark.parametrize(
    ("env", "cure"),
    [({"AWS_SECRET_ACCESS_KEY": "wrong"}, "podTemplate"), ({"AWS_ACCESS_KEY_ID": "stranger"}, "podTemplate")],
)
def test_wrong_credentials_fail_before_any_training(s3, tmp_path, env, cure):
    trial = Launcher(tmp_path, "train = lambda config: 1")
    outcome = trial.run(env={**s3.environment, **env}, trainable="user:train", uri="s3://sweeps/denied")

    assert (outcome.code, outcome.failure.reason, outcome.reports) == (1, "StorageNotWritable", [])
    assert cure in outcome.failure.message


def test_a_google_bucket_that_is_read_only_or_absent_is_named(tmp_path):
    trial = Launcher(tmp_path, "train = lambda config: 1")
    with gcs_server() as server:
        absent = trial.run(env=server.environment, trainable="user:train", uri="gs://absent/trial")
        server.read_only = True
        denied = trial.run(env=server.environment, trainable="user:train", uri="gs://sweeps/trial")

    assert absent.failure.reason == denied.failure.reason == "StorageNotWritable"
    assert "create the bucket" in absent.failure.message
    assert "podTemplate" in denied.failure.message


@pytest.mark.parametrize(
    ("variable", "prefix"), [("STORAGE_EMULATOR_HOST", ""), ("CLOUD_STORAGE_EMULATOR_ENDPOINT", "http://")]
)
def test_a_large_archive_goes_to_an_emulator_and_back(gs, tmp_path, monkeypatch, variable, prefix):
    monkeypatch.setenv(variable, f"{prefix}127.0.0.1:{gs.server_port}")
    (tmp_path / "archive").write_bytes(data := random.randbytes(buckets.BUFFER_BYTES + 1))
    store = buckets.connect("gs://sweeps")

    assert not buckets.exists(store, f"sweeps/{variable}/code.tar.gz")
    buckets.upload_whole(store, tmp_path / "archive", f"sweeps/{variable}/code.tar.gz")

    assert gs.files(variable) == ["code.tar.gz"]
    with from_bucket(f"gs://sweeps/{variable}", ["*.gz"]) as folder:
        assert (folder / "code.tar.gz").read_bytes() == data


def test_a_bucket_in_another_region_than_the_pods_is_found(s3, tmp_path, monkeypatch):
    with proxy(s3, region="eu-north-1") as front:
        for name, value in {**front.environment, "AWS_REGION": "us-west-2"}.items():
            monkeypatch.setenv(name, value)
        orders = {"trainable": "user:Counter", "scoring": {"stop": {"step": 2}}}

        Launcher(tmp_path, COUNTER).run(uri="s3://sweeps/abroad", **orders).succeeded()

        assert front.redirects == 1
        with from_bucket("s3://sweeps/abroad", ["checkpoint_*"]) as folder:
            assert [path.read_text() for path in folder.rglob("total.gz")] == ["2"]


def test_damaged_checkpoints_in_a_bucket_give_way_to_an_older_one(server, scheme, tmp_path):
    trial, uri = ForkingLauncher(tmp_path, COUNTER), f"{scheme}://sweeps/damaged"
    orders = {"trainable": "user:Counter", "uri": uri, "scoring": {"stop": {"step": 6}}}
    trial.run(env={**server.environment, "HANG_AT": "5"}, signal_when="hanging", **orders)
    shutil.rmtree(trial.folder)
    server.delete(f"damaged/checkpoint_000005/{MANIFEST}")
    server.write("damaged/checkpoint_000004/deep/total.gz", b"9")
    server.write(f"damaged/checkpoint_000003/{MANIFEST}", b'{"vers')

    env = {**server.environment, "RLSWEEP_CHECKPOINT": f"{uri}/checkpoint_000005"}
    outcome = trial.run(env=env, **orders).succeeded()

    assert outcome.values("total") == [1, 2, 3, 4, 5, 6]
    assert outcome.values("iterations_since_restore") == [1, 2, 1, 2, 3, 4]
    (warning,) = outcome.warnings
    assert warning.reason == "CheckpointDamaged"
    assert "went back to checkpoint_000002" in warning.message


# Its checkpoints have more files than are uploaded at once.
REPORTER = """
    import os
    from ray import tune

    class Saved:
        def to_directory(self, folder):
            for number in range(20):
                open(f"{folder}/{number}", "w").close()

    def train(config):
        for step in range(1, 4):
            open(os.environ["RLSWEEP_TRIAL_DIR"] + "/notes", "w").write(str(step))
            tune.report({"x": step}, checkpoint=Saved())
"""
PULL = "from rlsweep.client.artifacts.bucket import from_bucket; from_bucket('{}', ['*']).__enter__()"


def test_an_unreachable_server_is_told_within_a_minute(s3, gs, tmp_path):
    """The cases run side by side, since each waits for half a minute."""
    servers, cures = {"s3": s3, "gs": gs}, {"s3": "AWS_ENDPOINT_URL", "gs": "STORAGE_EMULATOR_HOST"}

    def run(scheme, outage, when):
        name = f"{scheme}-{outage}-{when}"
        uri, at = f"{scheme}://sweeps/{name}", "checkpoint_000002" if when == "training" else ""
        with proxy(servers[scheme], outage=outage, outage_at=at) as front:
            if when == "reading":
                command, env = [sys.executable, "-c", PULL.format(uri)], os.environ | front.environment
                done = subprocess.run(command, env=env, capture_output=True, text=True)
                assert (done.returncode, f"BadInput: cannot reach {uri}" in done.stderr) == (1, True), name
                message = done.stderr
            else:
                (tmp_path / name).mkdir()
                trial = Launcher(tmp_path / name, REPORTER)
                outcome = trial.run(env=front.environment, trainable="user:train", uri=uri, loggers=["CSV"])
                assert (outcome.code, outcome.failure.reason) == (1, "StorageUnreachable"), outcome.output
                assert outcome.values("x") == ([1] if at else []), name
                message = outcome.failure.message
            assert cures[scheme] in message
            return name, round(time.monotonic() - front.down_since)

    cases = list(itertools.product(servers, ("refusing", "silent"), ("starting", "training", "reading")))
    with ThreadPoolExecutor(len(cases)) as pool:
        seconds = dict(pool.map(run, *zip(*cases, strict=True)))

    print(seconds)
    assert max(seconds.values()) < 60, seconds


def test_a_slow_transfer_is_not_taken_for_an_outage(server, scheme, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket_watchdog, "PATIENCE_SECONDS", 3)
    (tmp_path / "file").write_text("slow")
    with proxy(server, delay=5) as front:
        for name, value in front.environment.items():
            monkeypatch.setenv(name, value)
        buckets.upload(buckets.connect(f"{scheme}://sweeps"), tmp_path / "file", "sweeps/slow/file")

    assert server.read("slow/file") == b"slow"
