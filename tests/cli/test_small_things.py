import json
import os
import pty
import subprocess
from datetime import timedelta

import pytest

import rlsweep
from command_line import RLSWEEP
from playground import Playground
from rlsweep.cli.board import headline
from rlsweep.client.lint import lint_for_submit
from rlsweep.client.readable_log import ReadableLog
from sweeps import SCORE, grid, manifest, python

RETURN = "env_runners/episode_return_mean"


def test_an_rllib_step_is_one_short_line():
    sweep = rlsweep.define(
        "a", trainer={"rllib": {"algorithm": "PPO", "env": "e"}}, objective=SCORE | {"metric": RETURN}
    )
    metrics = {RETURN: 168.69230769230768, "training_iteration": 3, "num_env_steps_sampled_lifetime": 1.2e6}
    metrics |= {"time_total_s": 4.25} | {f"learners/other_{n}": n for n in range(80)}
    line = "RLSWEEP " + json.dumps({"step": 3, "metrics": metrics, "checkpoint": "c3"})
    shorten = ReadableLog(sweep.spec).line
    assert (
        shorten(line) == "step 3  episode_return_mean=168.692  env_steps=1200000  time_total_s=4.25  saved c3"
    )
    assert [shorten(each) for each in ('rlsweep-note {"device": "cpu"}', "RLSWEEP {oops", "")] == [
        None,
        "RLSWEEP {oops",
        "",
    ]


def test_the_reports_that_the_bundled_trainer_prints_again_are_shown_once():
    lines = [f'RLSWEEP {{"step": {step}, "metrics": {{"a": 1}}}}' for step in (1, 2, 1, 2, 3)]
    for trainer, count in (({"trainable": "a:B"}, 3), ({"command": ["a"]}, 5)):
        log = ReadableLog(rlsweep.define("a", trainer=trainer).spec)
        for trial in ("a-0", "a-1"):
            assert sum(log.line(line, trial) is not None for line in lines) == count


def test_a_start_that_cannot_work_gets_a_warning(tmp_path):
    def told(**spec):
        sweep = rlsweep.define("a", trainer={"command": ["a"]}, start_step=10, **spec)
        return [location[1] for location, _ in lint_for_submit(sweep)]

    assert told(start_from=f"file://{tmp_path}", stop={"step": 10}) == ["startFrom", "stop"]
    assert told(start_from="file:///only/in/the/image", stop={"step": 11}) == []


def test_text_before_a_report_is_kept():
    shorten = ReadableLog(rlsweep.define("a", trainer={"command": ["a"]}).spec).line
    assert shorten('disk nearly full RLSWEEP {"metrics": {"a": 1}}') == "disk nearly full  a=1"


def test_logs_are_readable_on_a_terminal_and_unchanged_in_a_pipe(laptop):
    laptop.run(manifest(trainer=python("report(1, score=0.5)"), objective=SCORE))
    screen, terminal = pty.openpty()
    subprocess.run(command := [RLSWEEP, "logs", laptop.runs / "test", "0"], stdout=terminal, check=True)
    assert os.read(screen, 999) == b"step 1  score=0.5\r\n"
    assert subprocess.check_output(command).startswith(b'RLSWEEP {"step": 1')


@pytest.mark.parametrize(("program", "code"), [("report(score=1)", 0), ("sys.exit(3)", 1)])
def test_the_exit_code_is_the_sweeps_even_if_nobody_reads_the_output(laptop, program, code):
    unread, pipe = os.pipe()
    os.close(unread)
    laptop.command(manifest(trainer=python(program), objective=SCORE))
    for command, expected in (
        (["run", laptop.file, "--dir", laptop.runs], code),
        (["watch", laptop.runs / "test"], code),
        (["trials", laptop.runs / "test"], 0),
    ):
        assert subprocess.run([RLSWEEP, *command], stdout=pipe, stderr=pipe).returncode == expected


def test_no_time_left_is_given_until_there_is_a_sound_one():
    play = Playground(
        parameters=grid(x=range(3)), objective=SCORE, parallelism=3, stop={"score": 150, "step": 200}
    )

    def shown(seconds, step):
        play.now += timedelta(seconds=seconds)
        for index in play.open:
            play.report(index, step, score=1)
        return headline(play.sweep, play.trials, play.now)

    shown(0, 1)
    assert "left" not in shown(10, 2)
    assert shown(50, 20).endswith("at most about 9m left")
    play.finish(0, 150)
    # The others have by now run far longer than the one that finished.
    assert shown(60, 40).endswith("at most about 8m left")
