import csv
import json
import math
import os
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from trainer.launcher import Launcher

ALL_LOGGERS = ["JSON", "CSV", "TensorBoard"]

COUNTER = """
    import os, tempfile, time
    from pathlib import Path
    from ray import tune

    def train(config):
        checkpoint = tune.get_checkpoint()
        first = int(Path(checkpoint.path, "count").read_text()) if checkpoint else 0
        print("starting after", first)
        for count in range(first + 1, 9):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "count").write_text(str(count))
                saved = tune.Checkpoint.from_directory(folder) if count % 3 == 0 else None
                tune.report({"count": count, "timesteps_this_iter": 10}, checkpoint=saved)
            if count == int(os.environ.get("HANG_AT", 0)):
                print("hanging")
                time.sleep(600)
"""


def test_a_function_that_needs_no_ray_runs_without_it(tmp_path):
    code = """
        import sys
        def train(config):
            yield {"nested": {"x": config["x"]}, "ray": "ray" in sys.modules, "text": "no number"}
            yield {"late": float("nan"), "done": True}
            yield {"never": 1}
    """
    trial = Launcher(tmp_path, code)
    outcome = trial.run({"x": 2}, trainable="user:train", loggers=ALL_LOGGERS).succeeded()

    first, second = outcome.reports
    assert (first.step, first.metrics["nested/x"], first.metrics["ray"]) == (1, 2, 0)
    assert math.isnan(second.metrics["late"])
    with (trial.folder / "progress.csv").open() as file:
        assert [(row["nested/x"], row["late"]) for row in csv.DictReader(file)] == [("2", ""), ("", "nan")]
    assert json.loads((trial.folder / "params.json").read_text()) == {"x": 2}
    assert (outcome.summary.step, outcome.summary.device) == (2, "cpu")


def test_tune_may_be_imported_late_and_answers_for_the_trial(tmp_path):
    code = """
        def train(config):
            from ray import train, tune
            context = tune.get_context()
            print("context:", context.get_trial_name(), context.get_trial_id(), context.get_experiment_name(),
                  context.get_trial_dir(), context.get_trial_resources().required_resources)
            try:
                while True:
                    train.report({"a": 1})
                    tune.report(a=2)
            except Exception:
                print("swallowed")
    """
    trial = Launcher(tmp_path, code)
    outcome = trial.run(
        trainable="user:train",
        display_name="shown",
        resources={"cpu": 1, "example.com/fpga": 2},
        scoring={"stop": {"step": 3}},
    ).succeeded()

    assert (
        f"context: shown trial sweep {trial.folder} {{'example.com/fpga': 2.0, 'CPU': 1.0}}" in outcome.output
    )
    assert outcome.values("a") == [1, 2, 1]
    assert "swallowed" not in outcome.output
    assert outcome.summary.verdict.reason == "StopCriterionMet"
    assert sorted(path.name for path in trial.folder.glob("[!.]*")) == ["packages.txt", "params.json"]


def test_a_killed_trial_goes_on_from_its_checkpoint_and_logs_each_step_once(tmp_path):
    trial = Launcher(tmp_path, COUNTER)
    orders = {"trainable": "user:train", "loggers": ALL_LOGGERS}
    trial.run(env={"HANG_AT": "5"}, signal_when="hanging", sending=signal.SIGKILL, **orders)

    resumed = trial.run(env={"RLSWEEP_CHECKPOINT": "/no/such/checkpoint"}, **orders).succeeded()

    steps = list(range(1, 9))
    assert "starting after 3" in resumed.output
    assert [report.step for report in resumed.reports] == resumed.values("count") == steps
    assert resumed.values("timesteps_total") == [10 * step for step in steps]
    assert resumed.values("time_total_s") == sorted(resumed.values("time_total_s"))
    assert [row["count"] for row in trial.results()] == steps
    with (trial.folder / "progress.csv").open() as file:
        assert [int(row["count"]) for row in csv.DictReader(file)] == steps
    events = EventAccumulator(str(trial.folder)).Reload().Scalars("ray/tune/count")
    assert [event.value for event in events] == steps
    assert trial.checkpoints() == ["checkpoint_000006"]

    again = trial.run(**orders).succeeded()
    assert "starting" not in again.output
    assert again.values("count") == steps
    assert again.summary == resumed.summary


def test_a_kill_straight_after_a_checkpoint_leaves_no_gap_in_tensorboard(tmp_path):
    trial = Launcher(tmp_path, COUNTER.replace('print("hanging")', "os.kill(os.getpid(), 9)"))
    orders = {"trainable": "user:train", "loggers": ["TensorBoard"]}
    trial.run(env={"HANG_AT": "3"}, **orders)

    assert "starting after 3" in trial.run(**orders).succeeded().output
    events = EventAccumulator(str(trial.folder)).Reload().Scalars("ray/tune/count")
    assert [event.value for event in events] == list(range(1, 9))


def test_sigterm_ends_a_function_that_never_reports_again(tmp_path):
    code = """
        import time
        def train(config):
            yield {"a": 1}
            try:
                print("hanging")
                time.sleep(600)
            finally:
                print("cleaned up")
    """
    outcome = Launcher(tmp_path, code).run(trainable="user:train", signal_when="hanging")

    assert (outcome.code, outcome.failure, outcome.summary.step) == (143, None, 1)
    assert outcome.seconds_after_signal < 15
    assert "cleaned up" in outcome.output


def test_an_exception_is_announced_after_its_traceback(tmp_path):
    code = """
        def train(config):
            yield {"a": 1}
            raise PermissionError(13, "not the trial's storage", "/etc/other")
    """
    outcome = Launcher(tmp_path, code).run(trainable="user:train")

    assert (outcome.code, outcome.failure.reason, outcome.summary.step) == (1, "Exception", 1)
    assert outcome.failure.message.startswith("PermissionError: [Errno 13] not the trial's storage")
    assert outcome.output.index("Traceback") < outcome.output.index('"failure"')


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ({"trainable": "absent:train"}, "there is no module absent; put absent.py beside"),
        ({"trainable": "user:trian"}, "did you mean train?"),
        ({"trainable": "user:two"}, "a function of one argument"),
        ({"trainable": "user:train", "export": ["ONNX"]}, "nothing to export"),
    ],
)
def test_a_wrong_trainable_is_invalid_config(tmp_path, orders, message):
    outcome = Launcher(tmp_path, "train = lambda config: 1\ntwo = lambda a, b: 1").run(**orders)

    assert (outcome.code, outcome.failure.reason, outcome.reports) == (1, "InvalidConfig", [])
    assert message in outcome.failure.message


def test_a_metric_that_is_not_reported_is_named_once_after_the_first_step(tmp_path):
    code = "def train(config):\n    yield from [{'mean_accuracy': 1}] * 3"
    outcome = Launcher(tmp_path, code).run(trainable="user:train", scoring={"stop": {"mean_acuracy": 2}})

    (warning,) = outcome.warnings
    assert warning.reason == "MetricNotReported"
    assert "mean_acuracy has not been reported" in warning.message
    assert "Nearest: mean_accuracy" in warning.message
    assert outcome.output.index("MetricNotReported") < outcome.output.index('"step": 2')


def test_the_seed_decides_the_draws_and_a_seed_parameter_wins(tmp_path):
    code = """
        import random
        import numpy as np
        def train(config):
            return {"draw": random.random() + np.random.rand()}
    """

    def draw(name, seed, params):
        trial = Launcher(tmp_path, code, name)
        return trial.run(params, env={"RLSWEEP_SEED": seed}, trainable="user:train").values("draw")

    assert draw("a", "1", {}) == draw("b", "2", {"seed": 1}) != draw("c", "2", {})


@pytest.mark.parametrize(
    ("granted", "env", "visible"),
    [
        (0, {"CUDA_VISIBLE_DEVICES": "0,1"}, ""),
        (1, {"CUDA_VISIBLE_DEVICES": "3,4"}, "3"),
    ],
)
def test_only_granted_gpus_are_visible(tmp_path, granted, env, visible):
    code = """
        import os
        def train(config):
            print(f"visible=[{os.environ['CUDA_VISIBLE_DEVICES']}]")
    """
    trial = Launcher(tmp_path, code)
    outcome = trial.run(env=env, trainable="user:train", resources={"nvidia.com/gpu": granted}).succeeded()

    assert f"visible=[{visible}]" in outcome.output


def test_breakpoint_works(tmp_path):
    code = "def train(config):\n    secret = 41\n    breakpoint()\n    return secret"
    outcome = Launcher(tmp_path, code).run(trainable="user:train", stdin="p secret + 1\nc\n").succeeded()

    assert "(Pdb) 42" in outcome.output
    assert outcome.values("_metric") == [41]


@pytest.mark.skipif(os.getuid() == 0, reason="root may write anywhere")
def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    trial = Launcher(tmp_path, "train = lambda config: 1")
    trial.folder.mkdir(mode=0o555)

    assert trial.run(trainable="user:train").failure.reason == "StorageNotWritable"


def test_a_full_disk_is_named(tmp_path):
    trial = Launcher(tmp_path, "train = lambda config: 1")
    trial.folder.mkdir()
    (trial.folder / ".progress.csv.draft").symlink_to("/dev/full")

    assert trial.run(trainable="user:train", loggers=["CSV"]).failure.reason == "StorageFull"
