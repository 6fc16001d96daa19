"""reports: TensorBoard and WandB, with the real libraries."""

import json
import os
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from in_process import cli
from rlsweep.runtime.standalone import start
from sweeps import SCORE, condition, grid, manifest, python

WRITERS = ["torch.utils.tensorboard", "tensorboardX"]
AVERAGE = SCORE | {"scope": "Average"}


def ranked(*metrics):
    return [{"name": metric, "metric": metric, "mode": "Max"} for metric in metrics]


def rankings(sweep):
    return {each["name"]: each["value"] for each in sweep["status"]["rankings"]}


@pytest.mark.parametrize("library", WRITERS)
def test_thousands_of_scalars_all_count_and_the_event_file_is_still_written(laptop, library):
    code = f"""
    import numpy, torch
    from {library} import SummaryWriter
    writer = SummaryWriter(folder + "/train", flush_secs=1000)
    for step in range(5000):
        writer.add_scalar("loss", 1 / (step + 1), step * 100)
        writer.add_scalar("score", numpy.array([step]), step // 2)
    writer.add_scalar(tag="Mean reward (x)", scalar_value=torch.tensor(7.0), global_step=1)
    writer.add_scalar("acc", 0.31)
    writer.add_scalars("both", {{"a": 1, "b": 2}}, 3)
    writer.add_hparams({{"lr": 1}}, {{"score": 4999}})
    writer.close()
    """
    named = ranked("Mean reward (x)", "train/acc", "both/b")
    sweep = laptop.run(
        manifest(trainer=python(code) | {"reports": "TensorBoard"}, objective=AVERAGE, rankings=named)
    )
    assert (sweep["status"]["best"]["value"], sweep["status"]["best"]["step"]) == (2499.5, 2499)
    assert rankings(sweep) == {"Mean reward (x)": 7, "train/acc": 0.31, "both/b": 2}
    assert condition(sweep, "Degraded") is None
    events = EventAccumulator(str(laptop.folder(laptop.trials()[0]) / "train")).Reload()
    assert len(events.Scalars("score")) == 5000


def test_a_report_arrives_before_any_flush(laptop):
    code = """
    from tensorboardX import SummaryWriter
    SummaryWriter(folder, flush_secs=1000, max_queue=1000).add_scalar("score", 1, 5)
    time.sleep(300)
    """
    sweep = laptop.run(
        manifest(trainer=python(code) | {"reports": "TensorBoard"}, objective=SCORE, stop={"step": 5}),
        timeout=120,
    )
    assert sweep["status"]["best"]["value"] == 1


def test_two_writers_of_one_tag_are_warned_of(laptop):
    code = """
    from tensorboardX import SummaryWriter
    for writer in [SummaryWriter("train"), SummaryWriter("val")] * 2:
        writer.add_scalar("score", 1, 1)
    """
    sweep = laptop.run(manifest(trainer=python(code) | {"reports": "TensorBoard"}, objective=SCORE))
    assert "as in val/score" in condition(sweep, "Degraded")["message"]


def oldest_python():
    """Python 3.9 with tensorboardX, from RLSWEEP_TEST_PYTHON39 or the PATH."""
    found = os.environ.get("RLSWEEP_TEST_PYTHON39") or shutil.which("python3.9")
    if found is None or os.spawnl(os.P_WAIT, found, found, "-c", "import tensorboardX"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Python 3.9 with tensorboardX")
    return found


CHILDREN = """
import multiprocessing, os, subprocess, sys
def log(name):
    from tensorboardX import SummaryWriter
    SummaryWriter("logs").add_scalar(name, sys.modules["sitecustomize"].VALUE, 1)
if __name__ == "__main__" and sys.argv[1:]:
    log(sys.argv[1])
elif __name__ == "__main__":
    for method in ("spawn", "fork"):
        child = multiprocessing.get_context(method).Process(target=log, args=[method])
        child.start()
        child.join()
    assert subprocess.run([sys.executable, __file__, "captured"], stdout=subprocess.PIPE).stdout == b""
    log("score")
    open("model.pt", "w").write("weights")
"""


def test_python_3_9_and_its_children_are_captured_beside_the_users_sitecustomize(laptop, tmp_path_factory):
    own, old = tmp_path_factory.mktemp("own"), oldest_python()
    (own / "sitecustomize.py").write_text("VALUE = 42")
    (laptop.path / "train.py").write_text(CHILDREN)
    # The launcher runs in that Python too, as it would in an image that has no other.
    program = {
        "reports": "TensorBoard",
        "metrics": [],
        "forwardSignals": False,
        "inTrialDir": True,
        "checkpointFiles": "*.pt",
    }
    command = ["env", f"RLSWEEP_PROGRAM={json.dumps(program)}", old, "-S", start.__file__, old, "train.py"]
    sweep = manifest(
        trainer={"command": command}, objective=SCORE, rankings=ranked("spawn", "fork", "captured")
    )
    sweep = laptop.run(sweep, env=os.environ | {"PYTHONPATH": str(own)})
    assert sweep["status"]["best"]["value"] == 42 and sweep["status"]["best"]["checkpoint"].endswith(
        "model.pt"
    )
    assert list(rankings(sweep).values()) == [42, 42, 42]


def test_all_of_the_launcher_imports_in_python_3_9():
    folder = Path(start.__file__).parent
    names = ", ".join(f"standalone.{file.stem}" for file in folder.glob("[a-z]*.py"))
    code = f"import sys; sys.path.append({str(folder.parent)!r}); import {names}"
    assert os.spawnl(os.P_WAIT, old := oldest_python(), old, "-I", "-S", "-B", "-c", code) == 0


WANDB = """
import wandb
wandb.login()
run = wandb.init(project="x", config={"lr": 0.5, "opt": {"name": "sgd", "decay": 9}}, mode=params["mode"])
wandb.config.update({"lr": 0.5}, allow_val_change=True)
assert (wandb.config["opt.decay"], run.config.opt) == (2, {"name": "sgd", "decay": 2})
assert type(run.config.seed) is int
for epoch in range(3):
    wandb.log({"batch": 1})
    run.log({"score": wandb.config.lr * epoch, "val": {"acc": epoch}, "table": wandb.Table(["a"])})
run.summary["final"] = 4
run.summary["score"] = wandb.config.lr * 2
wandb.finish()
"""


@pytest.mark.parametrize("mode", ["offline", "disabled", None])
def test_wandb_gets_its_config_and_is_captured_with_no_account(laptop, mode):
    env = {name: value for name, value in os.environ.items() if name not in ("WANDB_MODE", "WANDB_API_KEY")}
    # Should it try to go online after all, nothing answers there.
    env |= {"HOME": str(laptop.path), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    sweep = manifest(
        trainer=python(WANDB) | {"reports": "WandB"},
        config={"mode": mode, "seed": "${trial.seed}"},
        parameters=grid(lr=[1e-05], **{"opt.decay": [2]}),
        objective=AVERAGE,
        rankings=ranked("val.acc", "final"),
    )
    sweep = laptop.run(sweep, env=env)
    assert (sweep["status"]["best"]["value"], sweep["status"]["best"]["step"]) == (pytest.approx(1e-05), 3)
    assert rankings(sweep) == {"val.acc": 2, "final": 4}
    assert any(laptop.folder(laptop.trials()[0]).glob("wandb/offline-run-*")) == (mode != "disabled")


@pytest.mark.parametrize("where", ["variable", "netrc"])
def test_with_an_account_wandb_is_left_to_go_online(laptop, where):
    """The program's stand-in for wandb.init notes its arguments, since there is no W&B server here."""
    code = """
    import wandb
    def init(**given):
        assert "mode" not in given
        return real(mode="offline")
    cell = wandb.init.__closure__[wandb.init.__code__.co_freevars.index("init")]
    real, cell.cell_contents = cell.cell_contents, init
    wandb.init().log({"score": 1}, step=7)
    """
    env = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    env |= {"HOME": str(laptop.path), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    if where == "netrc":
        (laptop.path / ".netrc").write_text(f"machine 127.0.0.1:9 login user password {'a' * 40}")
    else:
        env["WANDB_API_KEY"] = "a" * 40
    sweep = laptop.run(manifest(trainer=python(code) | {"reports": "WandB"}, objective=SCORE), env=env)
    assert sweep["status"]["best"]["step"] == 7


BAR = """
from tqdm import tqdm
bar = tqdm(range(params["n"]))
for i in bar:
    bar.set_postfix(loss=0.01 if i == params["n"] // 2 else 1.0)
    time.sleep(params["pause"])
print("RAN TO THE END")
"""


def test_a_progress_bar_is_read_whole_and_as_it_is_drawn(laptop):
    trainer, loss = python(BAR) | {"reports": "KeyValue"}, {"metric": "loss", "mode": "Min", "scope": "Best"}
    sweep = laptop.run(manifest(trainer=trainer, config={"n": 2000, "pause": 0}, objective=loss))
    assert sweep["status"]["best"]["value"] == 0.01
    # Its first redraw is its last for a long time.
    slow = manifest("slow", trainer=trainer, config={"n": 9, "pause": 300}, objective=loss, stop={"step": 1})
    assert laptop.run(slow, timeout=120)["status"]["best"]["step"] == 1
    assert "RAN TO THE END" not in cli("logs", laptop.runs / "slow").stdout


@pytest.mark.parametrize("name", ["python", "python3"])
def test_a_shell_script_that_replaces_pythonpath_is_captured_too(laptop, name):
    (laptop.path / "lib").mkdir()
    (laptop.path / "lib/sitecustomize.py").write_text("VALUE = 42")
    (laptop.path / "train.py").write_text(CHILDREN)
    trainer = {"command": ["sh", "-c", f"PYTHONPATH=lib {name} train.py score"], "reports": "TensorBoard"}
    assert laptop.run(manifest(trainer=trainer, objective=SCORE))["status"]["best"]["value"] == 42
