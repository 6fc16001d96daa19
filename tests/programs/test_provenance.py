"""Which code each trial ran, and the marks on a sweep whose trials ran different code."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from command_line import until
from in_process import cli
from playground import Playground
from rlsweep.api.trial import Provenance
from rlsweep.client.artifacts.packing import CodeFolder
from rlsweep.local.code_record import CodeRecord
from rlsweep.runtime.standalone.code_copy import copy_of_code
from sweeps import SCORE, STEPPER, condition, grid, manifest, python

SCRIPT = """import os
for name in ("results.json", f"copy{os.getpid()}.py"):
    open(name, "a").write("1")
print("score=1")
"""
SWEEP = manifest(
    trainer={"command": ["python", "train.py"], "reports": "KeyValue", "args": "Flags"},
    parameters=grid(x=[1, 2, 3, 4]),
    objective=SCORE,
)


@pytest.fixture
def git(laptop):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.run(
            command, cwd=laptop.path, check=True, capture_output=True, text=True
        ).stdout.strip()

    for name, text in {"train.py": SCRIPT, "results.json": "0", "level.txt": "easy"}.items():
        (laptop.path / name).write_text(text)
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    return git


def run_to(laptop, trials):
    SWEEP["spec"]["maxTrials"] = trials
    return laptop.run(SWEEP)


def test_output_and_edits_of_the_sweep_are_not_new_code(laptop, git):
    sent = CodeFolder(laptop.path).fields
    run_to(laptop, 2)
    (laptop.path / "notes.py").write_text("pass")
    sweep = run_to(laptop, 4)
    assert condition(sweep, "Degraded") is None and "mixedCode" not in sweep["status"]["best"]
    assert sent == {"hash": sent["hash"], "gitCommit": git("rev-parse", "HEAD"), "gitDirty": False}
    for ran in (trial["status"]["provenance"] for trial in laptop.trials()[:2]):
        assert (ran["codeHash"], ran["gitCommit"], ran["gitDirty"]) == tuple(sent.values())


@pytest.mark.parametrize("file", ["train.py", "level.txt"])
def test_an_edit_between_trials_is_marked_everywhere(laptop, git, file):
    run_to(laptop, 1)
    (laptop.path / file).write_text(SCRIPT + " # edited")
    sweep = run_to(laptop, 3)
    degraded = condition(sweep, "Degraded")
    assert (
        degraded["reason"] == "MixedCode"
        and "in trial 0; " in degraded["message"]
        and "in trials 1, 2" in degraded["message"]
    )
    assert sweep["status"]["best"]["mixedCode"] is True
    assert [trial["status"]["provenance"]["gitDirty"] for trial in laptop.trials()] == [False, True, True]
    assert "ran different code" in cli("best", laptop.runs / "test").stdout
    cli("report", laptop.runs / "test", "--out", laptop.path / "report.html")
    assert "the trials ran different code" in (laptop.path / "report.html").read_text()


def test_a_trial_that_resumes_under_other_code_counts_as_both(laptop, git):
    with laptop.start(
        manifest(trainer=python(STEPPER), config={"steps": 3, "hold": 2}, objective=SCORE)
    ) as run:
        until(lambda: [trial for trial in laptop.trials() if trial["status"].get("checkpoint")])
        run.send_signal(signal.SIGINT)
    (laptop.runs / "test/go").touch()
    (laptop.path / "train.py").write_text("")
    assert condition(laptop.run(), "Degraded")["reason"] == "MixedCode"
    assert len(laptop.trials()[0]["status"]["earlierProvenance"]) == 1


def test_an_edited_command_counts_but_not_one_that_only_failed():
    play = Playground(trainer={"command": ["broken"]}, parameters=grid(x=[1, 2, 3, 4]), objective=SCORE)
    play.report(0, score=1)
    play.start(0)
    play.edit(trainer={"command": ["fixed"]})
    play.exit(0, code=1)
    play.finish(1, 1)
    assert play.status.condition("Degraded") is None
    play.edit(trainer={"command": ["better"]})
    play.exit(2, interrupted=True)
    play.finish(2, 2)
    outcome = play.outcome
    play.restart()
    assert (
        play.outcome == outcome
        and "2 versions of the trainer.command" in play.status.condition("Degraded").message
    )


def test_version_1_of_the_stored_formats_still_opens(tmp_path):
    """A change to how code is hashed would mark every sweep that is resumed after an upgrade as mixed."""
    stored, code, trial = Path(__file__).with_name("stored"), tmp_path / "code", tmp_path / "trial"
    for folder in (code, trial):
        folder.mkdir()
        (folder / "train.py").write_text("pass\n")
    wanted = "sha256:df2215d5294df420619a7ca13017ea9e96f3dff8f9572fc5238537ee5bc7ca85"
    assert CodeFolder(code).hash == wanted
    (code / "output.csv").write_text("1")
    record = CodeRecord(code, Path(shutil.copy(stored / "code-1.json", tmp_path)))
    assert record.describe(Provenance()).code_hash == wanted

    shutil.copy(stored / "copies-1.json", trial / ".rlsweep-code.json")
    (code / "train.py").write_text("newer")
    with copy_of_code(str(code), str(trial)):
        assert (trial / "train.py").read_text() == "newer"
