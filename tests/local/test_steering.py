"""`stop`, `retry`, `continue`, `--first-from` and the GPU budget, on real local runs."""

import json
import os

import pytest

import rlsweep
from command_line import until
from in_process import cli, cli_json, refusal
from sweeps import SCORE, STEPPER, grid, manifest, python

QUICK = {"trainer": python(STEPPER), "objective": SCORE, "parallelism": 2}


def statuses(laptop, key, name="test"):
    return [trial["status"].get(key) for trial in laptop.trials(name)]


def files_in(folder):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()
    }


def test_stop_and_retry_during_a_run_and_after_it(laptop):
    sweep = manifest(**QUICK, config={"steps": 3, "hold": 3, "pause": 0}, parameters=grid(x=[1, 2]))
    running, run = laptop.start(sweep), laptop.runs / "test"
    until(lambda: statuses(laptop, "step") == [2, 2])
    assert "only a failed or stopped trial" in refusal("retry", run, 0)
    cli("stop", run, 0)
    until(lambda: statuses(laptop, "reason") == ["Stopped", None])
    cli("retry", run, 0)
    cli("stop", run, 1)
    until(lambda: statuses(laptop, "reason")[1] == "Stopped")
    (run / "go").touch()
    assert running.wait() == 0
    assert laptop.run(sweep)["status"]["best"]["value"] == 3
    assert statuses(laptop, "reason") == ["Completed", "Stopped"]
    assert "nothing to stop" in refusal("stop", run, 0)

    assert f"rlsweep run {run}" in cli("retry", run, 1).stderr
    assert statuses(laptop, "phase") == ["Succeeded", "Pending"]
    assert cli_json("run", run)["status"]["best"]["value"] == 6
    assert (laptop.folder(laptop.trials()[1]) / "starts").read_text() == "1\n3\n"
    assert [row["step"] for row in cli_json("history", run, "--trial", 1)] == [1, 2, 3]


def test_suspend_extend_and_resume_during_a_run_and_after_it(laptop):
    spec = QUICK | {"config": {"steps": 2, "hold": 2, "pause": 0}, "parameters": grid(x=[1, 2, 3])}
    running, run = laptop.start(manifest(**spec, maxTrials=1)), laptop.runs / "test"
    until(lambda: statuses(laptop, "step") == [1])
    assert cli("extend", run, "--trials", 1).stdout == "sweep/test extended to 2 trials\n"
    until(lambda: statuses(laptop, "step") == [1, 1])
    cli("suspend", run)
    assert running.wait() == 1 and statuses(laptop, "reason") == ["Suspended"] * 2
    (run / "go").touch()
    assert cli_json("run", run)["status"]["best"]["value"] == 4
    reasons = [[past["reason"] for past in each] for each in statuses(laptop, "pastAttempts")]
    assert reasons == [["Suspended", "Completed"]] * 2

    assert "nothing is running the sweep" in cli("extend", run, "--trials", 1).stderr
    cli("resume", run)
    assert rlsweep.attach(run).wait(60).status.best.value == 6
    until(lambda: "best: 6" in (run / "logs/run.out").read_text())


def test_resume_says_why_a_run_cannot_start(laptop):
    laptop.run(manifest(suspend=True), code=1)
    moved = (laptop.runs / "test").rename(laptop.runs / "moved")
    assert "must have that name" in refusal("resume", moved)


def test_a_stop_after_a_killed_run_does_not_count_the_time_since(laptop):
    spec = QUICK | {"config": {"steps": 2, "hold": 2, "pause": 0}, "parameters": grid(x=[1, 2])}
    running = laptop.start(manifest(**spec, trialTimeoutSeconds=600))
    until(lambda: statuses(laptop, "step") == [1, 1])
    running.kill()
    running.wait()
    cli("stop", laptop.runs / "test", 0)
    assert statuses(laptop, "verdict") == [None, None]
    (laptop.runs / "test/go").touch()
    laptop.run()
    assert statuses(laptop, "reason") == ["Stopped", "Completed"]


def test_a_stored_request_is_taken_by_the_next_run(laptop):
    sweep = manifest(trainer=python("sys.exit(1)"))
    laptop.run(sweep, code=1)
    (laptop.runs / "test/requests").mkdir()
    (laptop.runs / "test/requests/1-1.json").write_text('{"version": 1, "stop": [], "retry": {"0": 1}}')
    laptop.run(code=1)
    assert statuses(laptop, "attempts") == [2]
    stored = '{"version": 1, "stop": [], "retry": {}, "suspend": false, "maxTrials": 7}'
    (laptop.runs / "test/requests/2-1.json").write_text(stored)
    assert laptop.run(code=1)["spec"]["maxTrials"] == 7


def test_history_leaves_out_training_that_was_lost_and_done_again(laptop):
    program = """
        for step in range(3 if resume else 1, 5):
            report(step, "saved" if step == 2 else None, score=step + 10 * bool(resume))
            assert resume or step < 3
    """
    laptop.run(manifest(trainer=python(program), objective=SCORE, retries=1))
    assert [(row["step"], row["value"]) for row in cli_json("history", laptop.runs / "test")] == [
        (1, 1),
        (2, 2),
        (3, 13),
        (4, 14),
    ]


def test_history_places_an_attempt_whose_earlier_log_is_gone(laptop):
    program = """
        for score in (30, 40) if resume else (10, 20):
            report(checkpoint="saved", score=score, other=-score)
        assert resume
    """
    laptop.run(manifest(trainer=python(program), objective=SCORE, retries=1))
    next(laptop.runs.glob("test/logs/*-0.log")).unlink()
    rows = cli_json("history", laptop.runs / "test")
    assert [(row["step"], row["value"]) for row in rows] == [
        (1, 10),
        (2, 20),
        (3, 30),
        (3, -30),
        (4, 40),
        (4, -40),
    ]


def test_a_command_that_diverged_starts_over_and_so_does_its_history(laptop):
    program = """
        again = os.path.exists(folder + "/ran")
        open(folder + "/ran", "w")
        for score in (10, 20) if again else (1, "nan"):
            report(checkpoint="ran", score=score)
    """
    laptop.run(manifest(trainer=python(program), objective=SCORE), code=1)
    cli("retry", laptop.runs / "test", 0)
    laptop.run()
    assert [(row["step"], row["value"]) for row in cli_json("history", laptop.runs / "test")] == [
        (1, 10),
        (2, 20),
    ]


def test_history_keeps_the_own_steps_of_a_loggers_other_metrics(laptop):
    program = """
        def log(step, **metrics):
            print("RLSWEEP", json.dumps({"step": step, "metrics": metrics, "logger": "TensorBoard"}))
        for epoch in (3, 4) if resume else (1, 2, 3):
            log(100 * epoch, score=epoch)
            log(epoch, small=epoch + 10 * bool(resume))
            log(9000 * epoch, large=epoch)
            if epoch == 2:
                report(checkpoint="saved")
        assert resume
    """
    laptop.run(manifest(trainer=python(program) | {"reports": "TensorBoard"}, objective=SCORE, retries=1))
    frame = rlsweep.attach("test", dir=laptop.runs).history()
    assert frame.groupby("metric")["value"].agg(list).to_dict() == {
        "score": [1, 2, 3, 4],
        "small": [1, 2, 13, 14],
        "large": [1, 2, 3, 4],
    }


def test_set_replaces_a_nested_parameter_of_the_winner(laptop):
    trainer = python(
        "report(checkpoint='params.json', score=params['opt']['lr'] + params['opt'].get('b', 0))"
    )
    laptop.run(manifest(trainer=trainer, objective=SCORE, parameters=grid(**{"opt.lr": [2], "opt.b": [10]})))
    sweep = rlsweep.attach("test", dir=laptop.runs)
    for name, change, value in (("map", "config.opt={lr: 5}", 5), ("leaf", "config.opt.lr=5", 15)):
        assert sweep.continue_(name, change).best().value == value


def test_continue_trains_the_winner_on_and_only_reads_the_earlier_files(laptop):
    vandal = STEPPER + "if resume: open(resume, 'w').write('overwritten')"
    spec = QUICK | {"trainer": python(vandal), "objective": SCORE | {"goal": 99}}
    laptop.run(manifest(**spec, config={"steps": 2, "pause": 0}, parameters=grid(x=[1, 3, 2])))
    before = files_in(run := laptop.runs / "test")
    later = cli_json("continue", run, "--name", "longer", "--set", "config.steps=5")
    assert later["spec"]["startFrom"] == cli_json("best", run)["checkpoint"]
    assert [(row["step"], row["value"]) for row in cli_json("history", laptop.runs / "longer")] == [
        (3, 9),
        (4, 12),
        (5, 15),
    ]
    assert files_in(run) == before
    again = rlsweep.attach("longer", dir=laptop.runs).continue_("again", ["config.steps=6", "config.x=1"])
    assert (again.best().step, again.best().value) == (6, 6)
    [curve] = rlsweep.compare(again, say=lambda _: None).curves()
    assert (curve.x, curve.mean) == ([1, 2, 3, 4, 5, 6], [3, 6, 9, 12, 15, 6])
    assert "NothingLeft" in cli("continue", run, "--name", "idle", "--trial", 0, code=1).stdout
    assert "holds a different sweep" in refusal("continue", run, "--name", "longer", "--trial", 0)
    assert "already met" in refusal("continue", run, "--name", "short", "--set", "stop.step=2")


def test_all_seeds_go_on_each_from_its_own_checkpoint_for_twice_as_long(laptop):
    tasks = [{"name": "a"}, {"name": "b"}]
    laptop.run(
        manifest(**QUICK, config={"steps": 9, "pause": 0.05}, tasks=tasks, repeats=2, stop={"step": 1})
    )
    cli("continue", laptop.runs / "test", "--name", "longer", "--all-seeds")
    starts = [
        (trial["spec"]["task"], trial["spec"]["start"]["checkpoint"]) for trial in laptop.trials("longer")
    ]
    assert starts == [(trial["spec"]["task"], trial["status"]["checkpoint"]) for trial in laptop.trials()]
    assert statuses(laptop, "step", "longer") == [2] * 4
    assert "luckiest" in cli("continue", laptop.runs / "test", "--name", "lucky").stderr
    told = cli("compare", "longer", "lucky", "--dir", laptop.runs).stderr
    assert "the seeds of lucky are those that picked the winner" in told


def test_all_seeds_takes_a_stopped_seed_along_and_compare_tells_of_a_failed_one(laptop):
    program = python("""
        index = int(os.environ["RLSWEEP_TRIAL_NAME"].rpartition("-")[2])
        first = not os.environ.get("RLSWEEP_CHECKPOINT")
        assert index != 1 or not first
        open(folder + "/model", "w").close()
        report(checkpoint="model", score=1)
        time.sleep(60 * (first and index == 0))
    """)
    running = laptop.start(manifest(trainer=program, objective=SCORE, repeats=3, parallelism=3, retries=0))
    until(lambda: statuses(laptop, "step")[:1] == [1])
    cli("stop", laptop.runs / "test", 0)
    running.wait()
    assert "1 of its 3 trials" in cli("continue", laptop.runs / "test", "--name", "on", "--all-seeds").stderr
    starts = [trial["spec"]["start"]["checkpoint"] for trial in laptop.trials("on")]
    assert starts == statuses(laptop, "checkpoint")[::2]
    assert "continued without 1 of its" in cli("compare", laptop.runs / "on").stderr


def test_a_start_that_is_not_on_this_machine_is_refused_at_once(laptop):
    for uri, words in (("pvc://sweeps/a/b", "rlsweep pull"), ("file:///no/such/file", "does not exist")):
        done = laptop.attempt(manifest(startFrom=uri))
        assert (done.returncode, words in done.stderr) == (2, True)


def test_first_from_tries_the_leaders_that_fit_the_new_space(laptop):
    trainer = python("report(score=params['x'])")
    laptop.run(
        manifest(trainer=trainer, objective=SCORE, parameters=grid(x=[1, 7, 3, 20], old=[0]), parallelism=4)
    )
    parameters = [{"name": "x", "int": {"min": 0, "max": 9}}, {"name": "new", "float": {"min": 0, "max": 1}}]
    sweep = manifest("next", trainer=trainer, objective=SCORE, parameters=parameters, maxTrials=4)
    done = laptop.attempt(sweep, flags=["--first-from", "test"])
    assert json.loads(done.stdout)["spec"]["search"]["first"] == [{"x": 7}, {"x": 3}]
    assert statuses(laptop, "value", "next")[:2] == [7, 3] and "values of x outside" in done.stderr
    other = laptop.attempt(manifest("other", parameters=grid(y=[1])), flags=["--first-from", "test"])
    assert (other.returncode, "fits the parameters" in other.stderr) == (2, True)


@pytest.mark.parametrize("sharing", [{}, {"trialsPerPod": 2}], ids=["own", "shared"])
def test_the_budget_counts_the_gpus_that_trials_hold(laptop, sharing):
    """The GPUs are only names in CUDA_VISIBLE_DEVICES."""
    spec = QUICK | sharing | {"config": {"steps": 3, "hold": 3, "pause": 0}, "parameters": grid(x=[1, 2])}
    spec["resources"], env = {"limits": {"nvidia.com/gpu": 1}}, os.environ | {"CUDA_VISIBLE_DEVICES": "0,1"}
    budget = (2 if sharing else 4) / 3600
    status = laptop.run(manifest(**spec, maxGPUHours=budget), env=env)["status"]
    assert statuses(laptop, "reason") == ["BudgetExhausted"] * 2 and status["gpuHours"] >= budget * 0.999
    seconds = statuses(laptop, "runningSeconds")
    assert status["gpuHours"] * 3600 == pytest.approx(max(seconds) if sharing else sum(seconds), rel=0.2)
    (laptop.runs / "test/go").touch()
    assert laptop.run(manifest(**spec, maxGPUHours=1), env=env)["status"]["best"]["value"] == 6
