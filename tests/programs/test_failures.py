"""What a failed trial's message says, for what real programs print."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlsweep.metrics.log_clues import closest_line, error_line
from sweeps import SCORE, grid, manifest, python

FAILURES = {
    "import tyro\ndef f(lr: float = 1): pass\ntyro.cli(f, args=['--x'])": "Unrecognized options: --x",
    "import tyro\ndef f(lr: float = 1): pass\ntyro.cli(f, args=['--lr'])": "Missing value",
    "import argparse; argparse.ArgumentParser().parse_args(['--x'])": "error: unrecognized arguments: --x",
    "import click\nclick.command()(lambda: 0)(['--x'])": "Error: No such option",
    "import hydra; sys.argv += ['x=1']; hydra.main(version_base=None)(lambda _: 0)()": "Could not override",
    "import atexit; atexit.register(print, 'closing\\n' * 60); 1 / 0": "ZeroDivisionError: division by zero",
    "class Oops(Exception): pass\nraise Oops('no env\\nSee the docs.')": "Oops: no env",
    "from rich.traceback import install; install(); raise ValueError('bad lr')": "ValueError: bad lr",
    "print('[ERROR] no such level', '-' * 30, 'bye', sep='\\n'); sys.exit(3)": "[ERROR] no such level",
    "print('gave up', '=' * 30, sep='\\n'); sys.exit(3)": "code 3: gave up",
}


def test_a_failures_message_is_the_line_that_states_the_error(laptop):
    trainer = python("exec(params['code'])")
    laptop.run(manifest(trainer=trainer, parameters=grid(code=FAILURES), maxFailedTrials=99), code=1)
    for trial in laptop.trials():
        assert FAILURES[trial["spec"]["parameters"]["code"]] in trial["status"]["message"]


def test_an_errors_aftermath_is_not_the_error():
    lines = [
        "[rank0]: Traceback (most recent call last):",
        '[rank0]:   File "train.py", line 1, in <module>',
        "[rank0]: torch.OutOfMemoryError: CUDA out of memory.",
        "Exception ignored in: <function Env.__del__ at 0x7f>",
        "Traceback (most recent call last):",
        "AttributeError: 'NoneType' object has no attribute 'close'",
        "Traceback (most recent call last):",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        "  error_file: <N/A>",
        "=" * 60,
    ]
    assert error_line(lines) == "torch.OutOfMemoryError: CUDA out of memory."


@pytest.mark.parametrize(
    ("reports", "code", "words"),
    [
        ("KeyValue", "print('Score -> 0.5'); print('x 1\\n' * 50)", 'The closest line was "Score -> 0.5"'),
        ("KeyValue", "print('score is 0.5'); print('x 1\\n' * 500)", 'The closest line was "score is 0.5"'),
        ("KeyValue", "os.system('python -c \"import maze\" | cat')", "No module named 'maze'"),
        ("KeyValue", "print('done')", "No line came close"),
        ("JSON", "print('score=0.5')", '"score=0.5"; to read text, set trainer.reports: KeyValue'),
        ("TensorBoard", "print('hello')", "Nothing was logged through TensorBoard"),
        (
            "KeyValue",
            "import tensorboardX; tensorboardX.SummaryWriter().add_scalar('score', 1)",
            "logs score through TensorBoard; set trainer.reports: TensorBoard",
        ),
        ("JSON", "import wandb; wandb.init().log({'score': 1})", "set trainer.reports: WandB"),
    ],
)
def test_a_missing_metric_is_told_with_what_came_closest(laptop, reports, code, words):
    laptop.run(manifest(trainer=python(code) | {"reports": reports}, objective=SCORE), code=1)
    [trial] = laptop.trials()
    assert trial["status"]["reason"] == "NoMetric" and words in trial["status"]["message"]


PIECES = ["Traceback (most recent call last):", "Error:", "\u256d error", "\u2502", " ", "\r", "\x1b[0m", "1"]


@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)))
def test_any_output_gives_a_printable_clue_or_none(lines):
    for clue in (error_line(lines), closest_line(lines, "a/error")):
        assert clue is None or (clue.isprintable() and len(clue) < 1000)
