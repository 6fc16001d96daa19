import json
import shutil
import signal
import socket

import pytest

from rlsweep.runtime.trial_files import MANIFEST
from rlsweep_trainer.storage.bucket_folder import Bucket
from s3_server import s3_server
from trainer.launcher import Launcher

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


def test_a_trial_lives_in_the_bucket_and_survives_the_loss_of_its_scratch_space(s3, tmp_path):
    trial = Launcher(tmp_path, COUNTER)
    orders = {
        "trainable": "user:Counter",
        "uri": "s3://sweeps/resumed",
        "loggers": ["JSON", "CSV", "TensorBoard"],
        "export": ["model"],
        "scoring": {
            "stop": {"step": 5},
            "questions": {"low": {"metric": "total", "mode": "Min", "scope": "Best"}},
        },
    }
    trial.run(env={**s3.environment, "HANG_AT": "3"}, signal_when="hanging", sending=signal.SIGKILL, **orders)
    shutil.rmtree(trial.folder)
    with s3.filesystem().open_output_stream("sweeps/resumed/checkpoint_000004/half") as stream:
        stream.write(b"of an upload that was cut")

    outcome = trial.run(env=s3.environment, **orders).succeeded()

    assert outcome.values("total") == [1, 2, 3, 4, 5]
    assert outcome.values("iterations_since_restore") == [1, 2, 3, 1, 2]
    files = s3.files("resumed")
    assert [name for name in files if name.startswith("checkpoint_")] == [
        f"checkpoint_00000{step}/{name}" for step in (1, 5) for name in (MANIFEST, "deep/total.gz")
    ]
    assert {"params.json", "progress.csv"} <= set(files)
    assert any(name.startswith("events.out.tfevents") for name in files)
    assert s3.read("resumed/export/model") == s3.read("resumed/checkpoint_000005/deep/total.gz") == b"5"
    assert [json.loads(line)["total"] for line in s3.read("resumed/result.json").splitlines()] == [
        1,
        2,
        3,
        4,
        5,
    ]

    heir = Launcher(tmp_path, name="heir").run(
        env={**s3.environment, "RLSWEEP_CHECKPOINT": "s3://sweeps/resumed/checkpoint_000001"},
        **{**orders, "uri": "s3://sweeps/heir"},
    )
    assert heir.succeeded().values("total") == [2, 3, 4, 5]


def test_a_checkpoint_whose_upload_fails_is_not_whole(s3, tmp_path, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    bucket = Bucket(tmp_path, "s3://sweeps/cut")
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

    assert s3.files("cut") == ["checkpoint_000001/first"]
    assert Bucket(tmp_path, "s3://sweeps/cut").whole_checkpoints() == set()


@pytest.mark.parametrize(
    ("env", "cure"),
    [({"AWS_SECRET_ACCESS_KEY": "wrong"}, "podTemplate"), ({"AWS_ACCESS_KEY_ID": "stranger"}, "podTemplate")],
)
def test_wrong_credentials_fail_before_any_training(s3, tmp_path, env, cure):
    trial = Launcher(tmp_path, "train = lambda config: 1")
    outcome = trial.run(env={**s3.environment, **env}, trainable="user:train", uri="s3://sweeps/denied")

    assert (outcome.code, outcome.failure.reason, outcome.reports) == (1, "StorageNotWritable", [])
    assert cure in outcome.failure.message


def test_a_server_that_does_not_answer_is_named(s3, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {**s3.environment, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        trial = Launcher(tmp_path, "train = lambda config: 1")
        outcome = trial.run(env=env, trainable="user:train", uri="s3://sweeps/unreachable")

    assert outcome.failure.reason == "StorageUnreachable"
