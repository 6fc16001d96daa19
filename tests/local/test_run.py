import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from command_line import RLSWEEP, until
from rlsweep.metrics.lines import LineSplitter
from sweeps import ROOT, SCORE, STEPPER, grid, manifest, python

AVERAGE = SCORE | {"scope": "Average"}


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_a_trial_gets_the_contract_and_text_stays_text(laptop):
    code = """
        json.dump([sys.argv[1:], params, os.environ["RLSWEEP_SEED"], resume], open(folder + "/seen", "w"))
        sys.stdout.write('RLSWEEP {"metrics": {"score": 1}, "checkpoint": "seen"}')
    """
    nasty = "$(touch x); `id` ${trial.name} [bold]"
    trainer = python(code)
    trainer["command"] += ["${params.a.b}", "${HOME}"]
    parameters = [{"name": "a.b", "values": [nasty]}]
    sweep = laptop.run(
        manifest(trainer=trainer, config={"a": {"c": 1}}, parameters=parameters, objective=SCORE)
    )
    [trial] = laptop.trials()
    seen = json.loads(Path(sweep["status"]["best"]["checkpoint"].removeprefix("file://")).read_text())
    assert seen == [[nasty, "${HOME}"], {"a": {"b": nasty, "c": 1}}, str(trial["spec"]["seed"]), None]
    table = subprocess.check_output([RLSWEEP, "trials", "test", "--dir", laptop.runs], text=True)
    assert f"a.b={nasty}" in table


def test_the_plain_script_example(laptop):
    laptop.file = ROOT / "examples/plain-script.yaml"
    best = laptop.run()["status"]["best"]
    assert best["parameters"] == {"optimizer.lr": 0.4, "memory": "128Mi"}
    assert (best["value"], best["step"]) == (pytest.approx((3 * 0.2**5) ** 2, rel=1e-4), 5)
    assert laptop.trials("plain-script")[0]["spec"]["displayName"] == "lr-0.1"


def test_several_sweeps_give_a_line_each_and_one_failure_gives_exit_1(laptop):
    done = laptop.attempt(manifest("bad", trainer=python("raise KeyError('lr')")), manifest("good"))
    phases = [json.loads(line)["status"]["phase"] for line in done.stdout.splitlines()]
    assert (done.returncode, phases) == (1, ["Failed", "Succeeded"])
    assert "KeyError: 'lr'" in done.stderr
    assert laptop.trials("bad")[0]["status"]["logTail"][-1] == "KeyError: 'lr'"


def test_a_missing_program_is_named(laptop):
    laptop.run(manifest(trainer={"command": ["no-such-program"]}), code=1)
    assert laptop.trials()[0]["status"]["reason"] == "CannotLaunch"
    assert "cannot start 'no-such-program'" in laptop.trials()[0]["status"]["message"]


def test_bad_input_exits_2_before_anything_runs(laptop):
    done = laptop.attempt(manifest("good"), manifest("bad", parallelism=0))
    assert (done.returncode, laptop.runs.exists()) == (2, False)
    assert "spec.parallelism" in done.stderr


def test_running_again_goes_on_unless_the_scores_would_change_meaning(laptop):
    sweep = manifest(trainer=python("report(score=params['x'])"), parameters=grid(x=[1]), objective=SCORE)
    laptop.run(sweep)
    sweep["spec"]["parameters"] = grid(x=[2, 1])
    assert laptop.run(sweep)["status"]["best"]["value"] == 2
    assert [trial["status"]["attempts"] for trial in laptop.trials()] == [1, 1]
    sweep["spec"]["config"] = {"a": 1}
    refused = laptop.attempt(sweep)
    assert (refused.returncode, "spec.config cannot change" in refused.stderr) == (2, True)
    laptop.run(sweep, flags=["--fresh"])
    assert len(list(laptop.runs.iterdir())) == 2


def test_a_moved_folder_names_its_checkpoints_where_they_are(laptop):
    laptop.run(manifest(trainer=python(STEPPER), config={"steps": 1}, objective=SCORE))
    laptop.runs = laptop.runs.rename(laptop.path / "moved")
    for uri in (laptop.run()["status"]["best"]["checkpoint"], laptop.trials()[0]["status"]["checkpoint"]):
        assert Path(uri.removeprefix("file://")).read_text() == "1"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_from_its_checkpoints_and_leaves_no_process(laptop, number):
    daemon = """
import subprocess
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(os.getpid(), child.pid, file=open(folder + "/../pids", "a"), flush=True)
"""
    config = {"steps": 5, "hold": 4, "pause": 0, "linger": 1}
    spec = {"config": config, "parameters": grid(x=[1, 2, 3]), "parallelism": 2, "objective": AVERAGE}
    first = laptop.start(manifest(trainer=python(daemon + STEPPER), **spec))
    until(lambda: [trial["status"].get("step") for trial in laptop.trials()] == [3, 3])
    second = laptop.attempt()
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    pids = (laptop.runs / "test/pids").read_text().split()

    first.send_signal(number)
    assert first.wait() == (130 if number == signal.SIGINT else -9)
    again = laptop.start()
    until(lambda: not any(map(alive, pids)), 10)
    (laptop.runs / "test/go").touch()
    assert json.loads(again.communicate()[0])["status"]["best"]["value"] == 9
    trials = laptop.trials()
    assert [(t["status"]["value"], t["status"]["failures"]) for t in trials] == [(3, 0), (6, 0), (9, 0)]
    assert [(laptop.folder(t) / "starts").read_text().split() for t in trials] == [
        ["1", "4"],
        ["1", "4"],
        ["1"],
    ]


def test_a_verdict_stops_the_process(laptop):
    endless = python("while True: report(score=1); time.sleep(0.01)")
    assert (
        laptop.run(manifest(trainer=endless, objective=SCORE, stop={"step": 3}))["status"]["best"]["step"]
        == 3
    )
    laptop.run(manifest("slow", trainer=endless, trialTimeoutSeconds=1), code=1)
    assert laptop.trials("slow")[0]["status"]["reason"] == "TimedOut"


def test_gpus_are_shared_out_by_the_limit(laptop):
    code = """
        import fcntl
        fcntl.flock(lock := open(f"{folder}/../gpu{os.environ['CUDA_VISIBLE_DEVICES']}", "w"), 6)
        time.sleep(0.3)
    """
    resources = {"limits": {"nvidia.com/gpu": 1}}
    sweep = manifest(trainer=python(code), parameters=grid(x=range(4)), parallelism=4, resources=resources)
    result = laptop.run(sweep, env=os.environ | {"CUDA_VISIBLE_DEVICES": "3,5"})
    assert result["status"]["trials"]["succeeded"] == 4
    assert sorted(path.name for path in laptop.runs.glob("test/gpu*")) == ["gpu3", "gpu5"]
    done = laptop.attempt(flags=["--fresh"], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.stderr.count("has no GPU") == 1


def test_debug_reaches_a_breakpoint(laptop):
    sweep = manifest(trainer=python("breakpoint(); print('done')"), parameters=grid(x=[21]))
    sweep["spec"] |= {"search": {"algorithm": "Sobol"}, "maxTrials": 1}
    done = laptop.attempt(sweep, flags=["--debug"], input="p params['x'] * 2\nc\n")
    assert (done.returncode, "(Pdb) 42" in done.stdout, "done" in done.stdout) == (0, True, True)


def test_an_endless_line_takes_bounded_memory_and_keeps_its_end():
    splitter = LineSplitter()
    for _ in range(100):
        assert splitter.split(b"x" * 100_000) == []
    [line] = splitter.split(b"end\nrest")
    assert (len(line), line[-4:], splitter.rest()) == (65536, b"xend", [b"rest"])


def test_the_trial_that_reaches_the_goal_saves_that_step(laptop):
    [sweep, _] = yaml.safe_load_all((ROOT / "examples/tune-class.yaml").read_text())
    sweep["spec"] |= {
        "objective": {"metric": "training_iteration", "mode": "Max", "goal": 2},
        "parallelism": 1,
    }
    best = laptop.run(sweep, flags=["--code", str(ROOT / "examples")])["status"]["best"]
    assert (best["step"], best["checkpointStep"]) == (2, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="trials are forked on Linux only")
def test_each_forked_trial_is_a_new_process_and_torch_is_imported_ahead_once_needed(laptop):
    (laptop.path / "work.py").write_text(
        "import os, sys\nfrom ray import tune\n"
        "def train(config):\n"
        "    ahead = 'torch' in sys.modules\n"
        "    import torch\n"
        "    tune.report({'ahead': int(ahead), 'process': os.getpid(), 'sum': torch.ones(2).sum().item()})\n"
    )
    laptop.run(manifest(trainer={"trainable": "work:train"}, parameters=grid(x=[1, 2])))
    first, second = (trial["status"]["metrics"] for trial in laptop.trials())
    assert (first["ahead"], second["ahead"], second["sum"]) == (0, 1, 2)
    assert first["process"] != second["process"]
