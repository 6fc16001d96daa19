import signal

import pytest

from trainer.launcher import ForkingLauncher

CLASSES = """
    import os, time
    from pathlib import Path
    from ray import tune
    from ray.tune.logger import LoggerCallback

    class Counter(tune.Trainable):
        def setup(self, config):
            self.total, self.stride = 0, config.get("stride", 1)
            print("trial:", self.trial_name, self.logdir)

        def step(self):
            if self.iteration == int(os.environ.get("SLOW_AT", -1)):
                print("slow step")
                time.sleep(float(os.environ["SECONDS"]))
            self.total += self.stride
            return {"total": self.total, "peak": -abs(self.total - 2), "timesteps_this_iter": 5}

        def save_checkpoint(self, folder):
            Path(folder, "total").write_text(str(self.total))
            if self.iteration == int(os.environ.get("SLOW_SAVE_AT", -1)):
                print("slow save")
                time.sleep(float(os.environ["SECONDS"]))
            Path(folder, "stride").write_text(str(self.stride))

        def load_checkpoint(self, folder):
            self.total, self.stride = (int(Path(folder, name).read_text()) for name in ("total", "stride"))

        def reset_config(self, config):
            self.stride = config["stride"]
            return True

        def _export_model(self, formats, folder):
            if formats != ["model"]:
                raise ValueError("only model")
            Path(folder, "model").write_text(str(self.total))
            return {"model": folder}

    class Log(LoggerCallback):
        def log_trial_start(self, trial): print("hook: start")
        def log_trial_restore(self, trial): print("hook: restore")
        def log_trial_result(self, iteration, trial, result): print("hook: result", result["total"])
        def log_trial_save(self, trial): print("hook: save", Path(trial.checkpoint.path).name)
        def log_trial_end(self, trial, failed): print("hook: end", failed)
"""
FIVE_STEPS = {"trainable": "user:Counter", "scoring": {"stop": {"step": 5}}}


def test_sigterm_saves_the_step_in_hand_and_the_next_attempt_goes_on(tmp_path):
    trial = ForkingLauncher(tmp_path, CLASSES)
    orders = {**FIVE_STEPS, "checkpoints": {"every": 0}, "export": ["model"], "callbacks": ["user:Log"]}

    first = trial.run(env={"SLOW_AT": "2", "SECONDS": "3"}, signal_when="slow step", **orders)

    assert (first.code, first.values("total")) == (143, [1, 2, 3])
    last = first.reports[-1]
    assert (last.step, last.metrics, last.checkpoint) == (3, {}, "checkpoint_000003")
    assert f"trial: trial {trial.folder}" in first.output
    assert not (trial.folder / "export").exists()

    second = trial.run(**orders).succeeded()

    assert second.values("total") == second.values("training_iteration") == [1, 2, 3, 4, 5]
    assert second.values("timesteps_total")[-1] == 25
    assert second.values("time_total_s")[-1] > 3
    assert trial.checkpoints() == ["checkpoint_000005"]
    assert (trial.folder / "export/model").read_text() == "5"
    hooks = [line.removeprefix("hook: ") for line in second.output.splitlines() if line.startswith("hook")]
    assert hooks == ["start", "restore", "result 4", "result 5", "save checkpoint_000005", "end False"]


def test_sigterm_gives_up_a_long_step_when_all_before_it_is_saved(tmp_path):
    trial = ForkingLauncher(tmp_path, CLASSES)
    outcome = trial.run(env={"SLOW_AT": "2", "SECONDS": "600"}, signal_when="slow step", **FIVE_STEPS)

    assert (outcome.code, outcome.summary.checkpoint.path) == (143, "checkpoint_000002")
    assert outcome.seconds_after_signal < 10
    # The operator may not have heard of the second yet.
    assert trial.checkpoints() == ["checkpoint_000001", "checkpoint_000002"]


@pytest.mark.parametrize(("sending", "whole"), [(signal.SIGTERM, 3), (signal.SIGKILL, 2)])
def test_a_signal_during_a_write_leaves_only_whole_checkpoints(tmp_path, sending, whole):
    trial = ForkingLauncher(tmp_path, CLASSES)
    env = {"SLOW_SAVE_AT": "3", "SECONDS": "3"}
    first = trial.run(env=env, signal_when="slow save", sending=sending, **FIVE_STEPS)

    assert trial.checkpoints()[-1] == first.reports[-1].checkpoint == f"checkpoint_{whole:06d}"
    assert trial.run(**FIVE_STEPS).succeeded().values("total") == [1, 2, 3, 4, 5]
    assert not list(trial.folder.glob(".unfinished*"))


def test_the_best_checkpoint_is_kept_and_another_trial_can_go_on_from_it(tmp_path):
    donor = ForkingLauncher(tmp_path, CLASSES, "donor")
    scoring = {
        "stop": {"step": 6},
        "questions": {"objective": {"metric": "peak", "mode": "Max", "scope": "Best"}},
    }
    summary = (
        donor.run(trainable="user:Counter", scoring=scoring, checkpoints={"keep": 2}).succeeded().summary
    )

    assert donor.checkpoints() == [each.path for each in summary.kept]
    assert [each.step for each in summary.kept] == [2, 5, 6]

    best = donor.folder / summary.scores["objective"].checkpoint.path
    heir = ForkingLauncher(tmp_path, name="heir").run(
        {"stride": 10}, env={"RLSWEEP_CHECKPOINT": str(best)}, **FIVE_STEPS
    )

    assert [report.step for report in heir.reports] == [3, 4, 5]
    assert heir.values("total") == [12, 22, 32]


def test_a_format_that_the_class_refuses_fails_the_trial(tmp_path):
    outcome = ForkingLauncher(tmp_path, CLASSES).run(export=["pickle"], **FIVE_STEPS)

    assert (outcome.code, outcome.failure.reason, len(outcome.reports)) == (1, "InvalidConfig", 5)
    assert "only model" in outcome.failure.message


EXPORTER = """
    from pathlib import Path
    from ray.tune import Trainable

    class Model(Trainable):
        def step(self):
            return {"m": 1, "done": True}

        def _export_model(self, export_formats, export_dir):
            handled = [name for name in export_formats if name in self.config["handles"]]
            for name in handled:
                Path(export_dir, name).write_text("1")
            return {name: export_dir for name in handled}
"""


@pytest.mark.parametrize(
    ("written", "handled"),
    [(["weights", "SafeTensors", "ONNX"], ["weights", "SafeTensors", "onnx"]), (["ONNX"], ["ONNX"])],
)
def test_a_class_exports_its_own_formats(tmp_path, written, handled):
    trial = ForkingLauncher(tmp_path, EXPORTER)
    trial.run({"handles": handled}, trainable="user:Model", export=written).succeeded()

    assert {path.name for path in (trial.folder / "export").iterdir()} == set(handled)


def test_a_format_that_the_class_skips_fails_the_trial(tmp_path):
    trial = ForkingLauncher(tmp_path, EXPORTER)
    outcome = trial.run({"handles": ["weights"]}, trainable="user:Model", export=["weights", "wieghts"])

    assert "did not export wieghts" in outcome.failure.message
