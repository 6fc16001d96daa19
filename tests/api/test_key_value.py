import math
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Playground
from rlsweep.api.scoring import Scoring
from rlsweep.metrics.key_value import KeyValueParser
from sweeps import SCORE

TABLE = """\
---------------------------------
| rollout/           |          |
|    ep_len_mean     | 21.5     |
|    ep_rew_mean     | 1.2e+03  |
| time/              |          |
|    total_timesteps | 2048     |
|    a_name_that_is_far_too_long_fo... | 7 |
| plain              | 3        |
---------------------------------
"""


def values(text, *names, stop=(), redrawn=False):
    specs = {name: {"metric": name, "mode": "Max"} for name in names or ["score"]}
    parser = KeyValueParser(Scoring(metric_specs=specs, stop=dict.fromkeys(stop, 1.0)))
    return [pair.value for line in text.split("\n") for pair in parser.parse(line, redrawn)]


def after_printing(*lines, **spec):
    play = Playground(**{"trainer": {"command": ["x"], "reports": "KeyValue"}, "objective": SCORE} | spec)
    play.print(0, *lines)
    return play[0].status


@pytest.mark.parametrize(
    "line",
    [
        "score=0.31",
        "epoch 3 - score: 3.1e-1, loss = -.5",
        "{'score': 0.31}",
        "score=tensor(0.31)",
        "score=tensor(0.3100, device='cuda:0', grad_fn=<MeanBackward0>)",
        "score: tensor([[0.31]])",
        "{'score': np.float64(0.31)}",
        "score=array([0.31], dtype=float32)",
        "score=Array(0.31, dtype=float32)",
        "score: tf.Tensor(0.31, shape=(), dtype=float32)",
        "{'score': '0.31'}",
        '{"score": "0.31", "a": 1}',
        "score=[0.31]",
        "score=[ 0.31 ]",
        "|    score     | 0.31     |",
        "\u2502 score \u2502 0.31 \u2502",
        "score: 0.31 best score: 0.9",
        "best score: 0.9, score: 0.31",
        "INFO score: 0.31 best score: 0.9",
        "score=0.31 +/- 0.02",
        "score=0.31\u00b10.02",
        "score=0.31%",
        "score=0.31s",
        "score=0.31ms",
        "score=0.31m/s",
        "score: 0.31 / 200 steps",
        "score=0.31,loss=2",
        "It ended with score: 0.31.",
        "val score=0.31",
    ],
)
def test_what_tools_print_is_read(line):
    status = after_printing(line)
    assert (status.value, status.step, status.warnings) == (0.31, 1, [])


@pytest.mark.parametrize(
    "line",
    [
        "score=1.2k",
        "score=3M",
        "score=1.2k/s",
        "score=1.2Ki",
        "score: 3.2 million",
        "score: 1 000",
        "score: 98 / 100",
        "score=1.2 k",
        "score: 9812/10000 (98%)",
        "score=0:01:23",
        "score=1h23m",
        "score=1,234.5",
        "score=1_000",
        "score=0x1F",
        "score=1.2.3",
        "score=2026-01-02",
        "score=1.5D-03",
        "score=3*10^4",
        "score=[1. 2.]",
        "score=tensor([1., 2.])",
        "score=(0.3, 0.4)",
        "| score | 1.2k |",
        "train score: 1 val score: 2",
    ],
)
def test_what_is_ambiguous_is_quoted_and_never_read(line):
    status = after_printing(line)
    assert status.value is None
    assert [f'"{line}"' in warning.message for warning in status.warnings] == [True]


def test_only_whole_names_count():
    assert values("val_score=1 val/score=2 val-score=3 val.score=4 scores=5 score_x=6 score=info") == []
    assert values("score=[42.] val/acc=\u22125", "score", "val/acc") == [42, -5]
    assert math.isnan(*values("score=NaN"))


def test_a_count_of_a_total_may_stop_a_trial_but_is_no_score():
    assert values("epoch: 3/10 score=1", stop=["epoch"]) == [3, 1]


def test_a_name_with_two_meanings_is_warned_of_and_a_record_is_left_out():
    status = after_printing("score: 0.9", "score: 0.31", "best score: 0.9")
    assert (status.value, status.warnings) == (0.31, [])
    status = after_printing("score: 0.31", "best score: 0.9")
    assert status.value == 0.31 and "follows 'best'" in status.warnings[0].message
    assert values("45 sec score: 1\n2 min score: 5\nNew best score: 5\nNew best score: 9") == [1, 5, 9]
    [warning] = after_printing("train score: 1", "val score: 2", "train score: 3", "val score: 4").warnings[
        :1
    ]
    assert "both as 'train score' and as 'val score'" in warning.message
    assert values("train score: 1 val score: 2", "val score") == [2]
    assert values("best score: 1\nbest score: 2") == [1, 2]


@pytest.mark.parametrize(
    "lines",
    [
        ["[train] score: 1", "[test] score: 2"],
        ["train | score=1", "eval | score=2"],
        ["{'train': {'score': 1}, 'val': {'score': 2}}"],
        ["Train Epoch: 1 score: 1", "Test set: Average score: 2"],
        ["Value function score: 1", "Surrogate score: 2"],
    ],
)
def test_two_series_under_one_name_are_warned_of(lines):
    assert "is printed both as" in after_printing(*lines * 2).warnings[0].message
    assert (
        after_printing("INFO score: 1", "WARNING score: 1", "INFO score: 1", "Final score: 2").warnings == []
    )


def test_a_tables_rows_have_their_short_and_their_full_names():
    assert values(TABLE, "rollout/ep_rew_mean", "total_timesteps", "plain") == [1200, 2048, 3]
    assert values(TABLE, "time/a_name_that_is_far_too_long_for_the_table") == [7]
    assert values(TABLE, "eval/ep_rew_mean", "time/plain") == []
    # As after a restart of the operator, in the middle of the table.
    assert values(TABLE.split("\n", 2)[2], "rollout/ep_rew_mean") == [1200]


@pytest.mark.parametrize("scores", [[5, 6, 7, 8], [5, 5, 5, 5], [5, 5, 7, 7]])
def test_a_bar_counts_each_iteration_once_however_often_it_is_drawn(scores):
    frames = ["0/4 [00:00<?]"]
    for done, score in enumerate(scores):
        frames += [f"{count}/4 [00:01<00:02, score={score}]" for count in (done, done + 1)]
    assert values("\n".join([*frames, frames[-1]]), redrawn=True) == scores


def test_a_line_that_is_drawn_once_for_each_episode_counts_each_even_on_a_plateau():
    assert values("\n".join(f"Episode {n}/4 score=500" for n in range(1, 5)), redrawn=True) == [500] * 4


def test_a_record_is_still_left_out_after_the_operator_restarts():
    play = Playground(trainer={"command": ["x"], "reports": "KeyValue"}, objective=SCORE)
    play.print(0, "score: 2")
    play.restart()
    play.print(0, "best score: 9")
    assert play[0].status.value == 2


def test_a_line_of_many_redraws_is_read_whole_or_warned_of():
    line = "".join(f"\r{n}/9 score={n}" for n in (1, 8, 3))
    assert after_printing(line, objective=SCORE | {"scope": "Best"}).value == 8
    assert "too long" in after_printing(line * 2000).warnings[0].message


WRAPPERS = ["{}", "'{}'", "[{}]", "tensor({})", "np.float32({})", "array([{}], dtype=float32)"]


@given(
    st.floats(allow_nan=False), st.sampled_from(WRAPPERS), st.sampled_from(["", " ", ", a=1", "]", " | b: 2"])
)
def test_a_printed_number_is_read_back(number, wrapper, rest):
    assert values(f"step 1 score={wrapper.format(number)}{rest}") == [number]


PIECES = [
    "score",
    "=",
    ":",
    " ",
    "|",
    "1",
    ".",
    "e",
    "-",
    "/",
    "k",
    ",",
    "[",
    "]",
    "(",
    "tensor(",
    "'",
    "best ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join), st.booleans())
def test_any_line_gives_only_numbers_that_it_holds(line, redrawn):
    for value in values(line, redrawn=redrawn):
        written = re.findall(r"(?i)(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf", line)
        assert value is None or repr(abs(value)) in [repr(float(each)) for each in written]


@pytest.mark.parametrize("piece", ["score=", "score=[", "score=1 ", "| ", " ", "1", "a score:1,"])
def test_a_long_line_is_read_in_linear_time(piece):
    start = time.process_time()
    values("score=" + piece * (65_536 // len(piece)), redrawn=True)
    assert time.process_time() - start < 2
