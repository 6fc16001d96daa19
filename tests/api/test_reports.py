import contextlib
import json
import math
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlsweep.metrics.reports import BadReport, Report, parse_report, parse_summary

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def test_the_marker_may_stand_anywhere():
    line = '\x1b[36m(pid=3)\x1b[0m 40%|██ RLSWEEP {"step": 3.0, "metrics": {"a": {"b": 1}, "c": "x"}} done\r'
    assert parse_report(line) == Report(3, {"a/b": 1.0})


def test_other_output_is_no_report():
    assert parse_report("RLSWEEP_SEED=3 and RLSWEEP is the marker") is None


def test_bare_nan_and_quoted_numbers_are_read():
    metrics = parse_report('RLSWEEP {"metrics": {"a": NaN, "b": -Infinity, "c": "1e-4", "d": 1e999}}').metrics
    assert math.isnan(metrics.pop("a"))
    assert metrics == {"b": -math.inf, "c": 1e-4, "d": math.inf}


@pytest.mark.parametrize(
    "text",
    [
        '{"metrics": {"a": 1}',
        "{'metrics': {}}",
        '{"loss": 1}',
        '{"metrics": [1]}',
        '{"step": -1}',
        '{"step": 1.5}',
        '{"step": NaN}',
        '{"a":' * 3000,
        json.dumps({"metrics": {"a": 1}, "pad": "x" * 17000}),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_report_is_told_from_other_output(text):
    with pytest.raises(BadReport):
        parse_report("RLSWEEP " + text)


@given(st.text() | st.lists(st.sampled_from(["..", ".", "", "a", "s3:", "\0"])).map("/".join))
def test_a_checkpoint_never_leaves_its_folder(path):
    report = parse_report("RLSWEEP " + json.dumps({"checkpoint": path}))
    if report.checkpoint is None:
        assert report.flaw
    else:
        assert (posixpath.normpath(posixpath.join("/trial", report.checkpoint)) + "/").startswith("/trial/")


def test_nor_does_a_summarys():
    assert parse_summary('{"checkpoint": {"path": "a", "step": 1}}')
    assert parse_summary('{"checkpoint": {"path": "../a", "step": 1}}') is None


@given(st.fixed_dictionaries({}, optional={"step": JSON, "metrics": JSON, "checkpoint": JSON}), st.data())
def test_any_line_gives_a_storable_report_or_a_refusal(fields, data):
    text = json.dumps(fields)
    cut = data.draw(st.integers(0, len(text)))
    for line in (text, text[:cut], text[:cut] + data.draw(st.text(max_size=5)) + text[cut:]):
        with contextlib.suppress(BadReport):
            if report := parse_report("RLSWEEP " + line):
                assert report.step is None or 0 <= report.step < 2**53
                assert all(
                    name.encode() is not None and type(v) is float for name, v in report.metrics.items()
                )


def test_nested_metrics_keep_their_order_and_any_depth_is_safe():
    deep = '{"a": ' * 800 + "1" + "}" * 800
    report = parse_report('RLSWEEP {"metrics": {"b": {"x": 1, "y": {"z": 2}}, "deep": ' + deep + ', "a": 3}}')
    assert list(report.metrics.items()) == [("b/x", 1), ("b/y/z", 2), ("a", 3)]
