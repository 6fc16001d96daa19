import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlsweep.api.expressions import BadExpression, Expression, NotSet
from rlsweep.api.loading import InvalidSweep, parse_sweep
from sweeps import grid, manifest

VALUES = {"a": 7, "b": -2.5, "zero": 0, "lambda": 0.5, "net.sizes.0": 64, "batch-size": 8, "name": "PPO"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a // 2 + a % 2 * 10", 13),
        ("-2 ** 2", -4),
        ("2 ** 62", 2**62),
        ("1e-4 * 1_000", 0.1),
        ("lambda * net.sizes.0", 32),
        ("`batch-size` - 1", 7),
        ("max(1, min(a, 3), b)", 3),
        ("0 < lambda <= 0.5 != a", True),
        ("name == 'PPO' and not name == \"DQN\"", True),
        ("zero or a", 7),
        ("zero and 1 / zero", 0),
        ("name != 'DQN' or missing > 1", True),
        ("true and null == None", True),
        (" a\r\n + 1 \n", 8),
    ],
)
def test_values(text, expected):
    assert Expression(text).evaluate(VALUES) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = 1", "write =="),
        ("a > 1 && a < 3", "write and"),
        ("2 ^ 3", r"write \*\*"),
        ("(a + 1", "not a whole expression"),
        ("a if zero else b", "not a whole expression"),
        ("__import__('os')", "call"),
        ("min(a)", "fewer than two"),
        ("a, b", "list"),
        ("[1]", "cannot contain"),
        ("1e999", "too large"),
        ("a / zero", "divides by zero"),
        ("9 ** 9 ** 9 ** 9", "too large"),
        ("b ** 0.5", "not a real number"),
        ("name * 1000000000", "the text 'PPO'"),
        ("-" * 999 + "1", "over 150"),
    ],
)
def test_errors_name_the_cause(text, words):
    with pytest.raises(BadExpression, match=words):
        Expression(text).evaluate(VALUES)


def _combine(inner):
    signs = st.sampled_from(["+", "-", "*", "/", "//", "%", "<", ">=", "==", "and", "or"])
    binary = st.tuples(inner, signs, inner).map(" ".join)
    forms = st.sampled_from(["({})", "(-{})", "(not {})", "min({}, a)", "max(b, {})"])
    return binary | st.tuples(forms, inner).map(lambda pair: pair[0].format(pair[1]))


@settings(derandomize=True, max_examples=300)
@given(st.recursive(st.sampled_from(["a", "b", "zero", "3", "0.25"]), _combine, max_leaves=8))
def test_it_computes_what_python_does(text):
    try:
        expected = eval(text, dict(VALUES))
    except ZeroDivisionError:
        with pytest.raises(BadExpression):
            Expression(text).evaluate(VALUES)
    else:
        assert Expression(text).evaluate(VALUES) == expected


_PIECES = [
    *VALUES,
    "(",
    ")",
    "**",
    "*",
    "-",
    "<",
    ",",
    "min",
    "not",
    "or",
    "9e307",
    "9" * 30,
    "'",
    "`",
    ".",
    " ",
]


@settings(derandomize=True, max_examples=1000)
@given(st.text(max_size=30) | st.lists(st.sampled_from(_PIECES), max_size=12).map(" ".join))
def test_any_text_gives_a_finite_value_or_a_clear_error(text):
    try:
        value = Expression(text).evaluate(VALUES)
    except (BadExpression, NotSet) as error:
        assert str(error)
    else:
        assert value is None or isinstance(value, str) or math.isfinite(value)


def test_the_longest_and_deepest_expressions_are_quick():
    start = time.process_time()
    assert Expression("(" * 74 + "a" + ")" * 74).evaluate(VALUES) == 7
    assert Expression("-" * 148 + "a").evaluate(VALUES) == 7
    with pytest.raises(BadExpression, match="too large"):
        Expression("*".join(["9" * 12] * 75)).evaluate(VALUES)
    assert time.process_time() - start < 1


def _when(name, parent, *values):
    return {"name": name, "values": [1, 2], "when": {"parameter": parent, "values": list(values)}}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"constraints": ["bach > 1"]}, r"constraints\[0\]: bach .* did you mean batch\?"),
        ({"constraints": ["kind == PPO"]}, "put it in quotes"),
        ({"constraints": ["batch + 1"]}, "compares nothing"),
        ({"constraints": ["batch <"]}, r"constraints\[0\]: is not a whole"),
        (
            {"parameters": [{"name": "y", "expression": "x"}, *grid(x=[1])]},
            r"\[0\].expression: x is listed later",
        ),
        ({"parameters": [{"name": "y", "expression": "y + 1"}]}, "y is neither"),
        (
            {
                "parameters": [{"name": "y", "expression": "n"}],
                "tasks": [{"name": "a", "config": {"n": 1}}, {"name": "b", "config": {"n": 2}}],
            },
            "n differs between tasks",
        ),
        (
            {"parameters": [*grid(kind="ab"), _when("x", "kind", "a", "b"), _when("x", "kind", "b")]},
            r"parameters\[2\].when: .* both could be set",
        ),
        (
            {"parameters": [*grid(p="ab", q="ab"), _when("x", "p", "a"), _when("x", "q", "b")]},
            "both could be set",
        ),
        (
            {"parameters": [*grid(p="ab"), _when("x", "p", "a"), _when("y", "x", 1), _when("x", "p", "b")]},
            "every parameter named x must be listed earlier",
        ),
    ],
)
def test_a_sweep_is_refused_with_the_field_and_the_cure(spec, words):
    with pytest.raises(InvalidSweep, match=words):
        parse_sweep(manifest(**{"parameters": grid(batch=[1], kind="a")} | spec))
