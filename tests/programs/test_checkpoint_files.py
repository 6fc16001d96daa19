"""checkpoints.files, resumeArgs and workingDir, with scripts that know nothing of rlsweep."""

import signal
from pathlib import Path

import pytest

from command_line import until
from sweeps import condition, grid, manifest

SCRIPT = """
import argparse, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--path")
parser.add_argument("--save_first", action="store_true")
parser.add_argument("--hang_at", type=int)
parser.add_argument("--resume")
args = parser.parse_args()
scores = [int(word) for word in open("data/scores.txt").read().split()]
first = int(open(args.resume).read().split()[1]) + 1 if args.resume else 1
open("starts.txt", "a").write(f"{first} ")

def save(epoch):
    path = args.path.format(epoch)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write("epoch ")
        if epoch == args.hang_at and not args.resume:
            file.flush()
            time.sleep(2)
            open("hanging", "w").close()
            time.sleep(600)
        file.write(str(epoch))

for epoch in range(first, len(scores) + 1):
    time.sleep(0.9)
    print("train/score=0")
    if args.save_first:
        save(epoch)
        time.sleep(0.2)
    print(f"val/score={scores[epoch - 1]}")
    if not args.save_first:
        save(epoch)
"""

SCORE = {"metric": "val/score", "mode": "Max"}


@pytest.fixture
def script(laptop):
    (laptop.path / "train.py").write_text(SCRIPT)
    (laptop.path / "data").mkdir()
    (laptop.path / "data/scores.txt").write_text("1 9 2 3")

    def sweep(files, **spec):
        trainer = {
            "command": ["python", "train.py"],
            "args": "Flags",
            "reports": "KeyValue",
            "workingDir": "Trial",
        }
        trainer["resumeArgs"] = ["--resume", "${trial.checkpoint}"]
        return manifest(trainer=trainer, checkpoints={"files": files}, **{"objective": SCORE} | spec)

    return sweep


def content(uri, name=""):
    return Path(uri.removeprefix("file://"), name).read_text()


@pytest.mark.parametrize(
    ("files", "path", "inner"),
    [("ckpt/*.pt", "ckpt/{}.pt", ""), ("*.pt", "a2c.pt", ""), ("step-*", "step-{}/w", "w")],
)
def test_the_best_step_gets_its_own_weights_whether_saved_before_or_after_its_score(
    laptop, script, files, path, inner
):
    spec = {"config": {"path": path}, "parameters": grid(save_first=[False, True]), "parallelism": 2}
    sweep = laptop.run(script(files, objective=SCORE | {"scope": "Best"}, **spec))
    assert (content(sweep["status"]["best"]["checkpoint"], inner), condition(sweep, "Degraded")) == (
        "epoch 2",
        None,
    )
    for trial in laptop.trials():
        best = trial["status"]["scores"]["objective"]["checkpoint"]
        assert ((laptop.folder(trial) / best["path"] / inner).read_text(), best["step"]) == ("epoch 2", 2)
        assert trial["status"]["checkpoint"].endswith(
            f"{trial['metadata']['name']}/{path.format(4)}".removesuffix("/w")
        )


@pytest.mark.parametrize("path", ["ckpt/{}.pt", "ckpt/last.pt"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_trial_that_is_ended_in_the_middle_of_a_write_resumes_from_the_last_whole_file(
    laptop, script, path, number
):
    with laptop.start(
        script("ckpt/*", config={"path": path, "hang_at": 3}, objective=SCORE | {"scope": "Average"})
    ) as run:
        [hanging] = until(lambda: list(laptop.runs.glob("test/*/hanging")))
        run.send_signal(number)
    best = laptop.run()["status"]["best"]
    assert (best["value"], best["step"], content(best["checkpoint"])) == (3.75, 4, "epoch 4")
    assert hanging.with_name("starts.txt").read_text() == "1 3 "


def test_the_best_outlives_a_script_that_deletes_its_old_checkpoints(laptop, script):
    (laptop.path / "train.py").write_text(
        SCRIPT + "    epoch > 1 and os.remove(args.path.format(epoch - 1))\n"
    )
    sweep = laptop.run(script("*.pt", config={"path": "{}.pt"}, objective=SCORE | {"scope": "Best"}))
    assert content(sweep["status"]["best"]["checkpoint"]) == "epoch 2"
    kept = laptop.folder(laptop.trials()[0]).glob(".rlsweep-checkpoints/deleted/*")
    assert sorted(file.name for file in kept) == ["1.pt", "2.pt", "3.pt"]


def test_a_script_that_cannot_resume_is_scored_afresh_however_high_its_first_score(laptop, script):
    sweep = script("*.pt", config={"path": "{}.pt", "hang_at": 3}, objective=SCORE | {"scope": "Best"})
    del sweep["spec"]["trainer"]["resumeArgs"]
    with laptop.start(sweep) as run:
        [hanging] = until(lambda: list(laptop.runs.glob("test/*/hanging")))
        run.send_signal(signal.SIGINT)
    (hanging.parent / "data").mkdir()
    (hanging.parent / "data/scores.txt").write_text("7 6")
    sweep = laptop.run()
    assert (sweep["status"]["best"]["value"], sweep["status"]["best"]["step"]) == (7, 1)
    assert condition(sweep, "Degraded")["reason"] == "StepsRenumbered"


def test_a_numbered_file_that_is_overwritten_is_warned_of(laptop, script):
    sweep = laptop.run(script("*.pt", config={"path": "run_1.pt"}, stop={"step": 2}))
    assert condition(sweep, "Degraded")["reason"] == "CheckpointOverwritten"


def test_the_step_that_meets_stop_gets_its_checkpoint(laptop, script):
    best = laptop.run(script("*.pt", config={"path": "{}.pt"}, stop={"step": 2}))["status"]["best"]
    assert (best["value"], content(best["checkpoint"])) == (9, "epoch 2")


def test_a_trials_folder_keeps_only_what_it_wrote_and_the_users_files_are_untouched(laptop, script):
    (laptop.path / "model.pt").write_text("mine")
    (laptop.path / "data/scores.txt").write_text("1")
    sweep = laptop.run(script("wrong/*", parameters=grid(path=["model.pt", "data/new.pt"])))
    assert condition(sweep, "Degraded")["reason"] == "NoCheckpointFiles"
    folders = list(map(laptop.folder, laptop.trials()))
    ours = {"params.json", "packages.txt", ".rlsweep-owner", "starts.txt"}
    assert [{str(p.relative_to(f)) for p in f.rglob("*")} - ours for f in folders] == [
        {"model.pt"},
        {"data", "data/new.pt"},
    ]
    assert (laptop.path / "model.pt").read_text() == "mine" and not (laptop.path / "data/new.pt").exists()


def test_a_checkpoint_that_is_gone_gives_way_to_another_with_a_warning(laptop, script):
    with laptop.start(script("*.pt", config={"path": "{}.pt", "hang_at": 3})) as run:
        [hanging] = until(lambda: list(laptop.runs.glob("test/*/hanging")))
        run.send_signal(signal.SIGINT)
    hanging.with_name("2.pt").unlink()
    # The start of a zip file, with no end.
    hanging.with_name("3.pt").write_bytes(b"PK\x03\x04")
    assert condition(laptop.run(), "Degraded")["reason"] == "CheckpointMissing"
    assert hanging.with_name("starts.txt").read_text() == "1 2 "
