"""The page's pure JavaScript modules, called in Chromium."""

import json
import random
from datetime import UTC, datetime

import numpy
import pytest

import rlsweep
from browser import watched_page
from rlsweep.web.page import report_page

FILTERED = [
    {"gamma": 0.9, "num_epochs": 1, "lr": 1e-5, "net.hiddens": [64, 64], "act": "relu", "norm": True},
    {"gamma": 0.99, "num_epochs": 10, "lr": 1.23456789e-4, "net.hiddens": [64, 64, 64], "act": "leaky relu"},
    {
        "gamma": 0.900004321,
        "num_epochs": 11,
        "lr": 0.1 + 0.2,
        "net.hiddens": ["a", "b"],
        "act": "1",
        "norm": False,
    },
]
MATCHES = """([parameters, texts]) => {
  const trials = parameters.map((parameters, index) =>
    ({ index, parameters, name: `t-${index}`, phase: index ? "Succeeded" : "Failed", value: 10 * index }));
  const named = Object.keys(parameters[0]).map((name) => ({ name }));
  const { fields } = modelOf({ parameters: named, tasks: [], leaderboard: [] }, trials, 0);
  return texts.map((text) => {
    try {
      return trials.filter(parseFilter(text, fields) ?? Boolean).map((t) => t.index);
    } catch (error) {
      if (error instanceof FilterError) return error.message;
      throw error;
    }
  });
}"""


@pytest.fixture(scope="module")
def call(browser, tmp_path_factory):
    file = tmp_path_factory.mktemp("page") / "report.html"
    file.write_text(
        report_page(rlsweep.define("test", trainer={"command": ["true"]}), [], datetime.now(UTC)), "utf-8"
    )
    with watched_page(browser) as page:
        page.goto(file.as_uri())
        for name in ("filter", "format", "axis", "lines", "model"):
            page.evaluate("async (name) => { Object.assign(globalThis, await import(name)) }", f"core/{name}")
        yield page.evaluate


def test_the_filter_compares_values(call):
    expected = {
        "gamma=0.9": [0],
        "gamma=.90": [0],
        "num_epochs=1": [0],
        "num_epochs != 1": [1, 2],
        "lr=1e-5": [0],
        "lr=0.00001": [0],
        "lr=1.235e-4": [1],
        "lr=0.3": [2],
        "lr<1e-3": [0, 1],
        "lr > 1E-5, gamma<=0.99 num_epochs>=11": [2],
        "lr>0.3": [],
        "hiddens=[64, 64]": [0],
        "net.hiddens=[a,b]": [2],
        "act=relu": [0],
        "act='leaky relu'": [1],
        "act=1": [2],
        "act>0": [],
        "norm=False": [2],
        "norm='not set'": [1],
        "norm=None": [],
        "num_epochs=1,11": [0, 2],
        "num_epochs!=1,11,gamma>0": [1],
        "score>=0": [1, 2],
        "phase=failed": [0],
        "failed": [0],
        "relu": [0],
        "t-1": [1],
        "2": [2],
        " ": [0, 1, 2],
    }
    assert dict(zip(expected, call(MATCHES, [FILTERED, list(expected)]), strict=True)) == expected
    errors = {
        "gama=1": "There is no gama",
        "lr<abc": "needs a number",
        "lr=": "Give a value",
        "x=[1": "bracket",
    }
    for message, words in zip(call(MATCHES, [FILTERED, list(errors)]), errors.values(), strict=True):
        assert words in message


def test_any_filter_gives_trials_or_a_message(call):
    rng = random.Random(0)
    parts = [*"=<>!\"'[]{}(), \t\n\\.-1eé😀", "lr", "act", "score", "@score", "1e-5", "__proto__", "null"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(5000)] + ["lr=" + "[" * 5000]
    kinds = {type(result) for result in call(MATCHES, [FILTERED, texts])}
    assert kinds == {list, str}


def test_numbers_keep_the_digits_that_matter(call):
    values = [
        0.9995,
        0.9999,
        0.999512345,
        0.99999949,
        0.900004321,
        1e-5,
        2.34567891e-4,
        12345.6789,
        0.1 + 0.2,
        0,
    ]
    assert call("values => values.map(value => shown(value))", values) == [
        *("0.9995", "0.9999", "0.9995123", "0.9999994900", "0.90000", "1e-5", "2.346e-4", "12346", "0.3", "0")
    ]


def test_different_values_get_different_labels_and_places(call):
    rng = random.Random(0)
    pool = [1, "1", True, "true", None, "null", 0.99991, 0.9999100001, [64] * 9, [64] * 4 + [65] + [64] * 4]
    pool += [f"{'a' * 20}{middle}{'z' * 20}" for middle in "123"] + [
        {"a": [1] * 20, "b": at} for at in (1, 2)
    ]
    for _ in range(100):
        values = rng.sample(pool, rng.randrange(2, 12))
        ticks = call("values => axisOf({ read: (value) => value }, values).ticks", values)
        assert len({tick["text"] for tick in ticks}) == len({tick["place"] for tick in ticks}) == len(values)


def test_a_drag_takes_the_values_that_lie_under_it_and_ticks_are_round(call):
    rng = random.Random(0)
    draws = {
        "linear": [lambda: rng.uniform(-3, 1e4), lambda: rng.randint(1, 30), lambda: 1e6 + rng.random()],
        "log": [
            lambda: 10 ** rng.uniform(-7, -1),
            lambda: round(2 ** rng.uniform(0, 12)),
            lambda: rng.uniform(3, 4),
        ],
        "logit": [lambda: 1 - 10 ** rng.uniform(-5, -1), lambda: rng.uniform(0.9995, 0.9999), rng.random],
    }
    script = """([scale, values, low, high]) => {
      const axis = axisOf({ scale, read: (value) => value, text: shown }, values);
      const range = axis.between(low, high);
      const placed = values.map((value) => [axis.place(value), inRange(range, value)]);
      return [placed, axis.ticks.map((tick) => tick.text)];
    }"""
    for scale, draw in [(scale, draw) for scale, listed in draws.items() for draw in listed] * 10:
        values, (low, high) = [draw() for _ in range(40)], sorted(rng.uniform(-0.1, 1.1) for _ in range(2))
        placed, ticks = call(script, [scale, values, low, high])
        for place, taken in placed:
            assert taken == (low <= place <= high) or min(abs(place - low), abs(place - high)) < 0.002
        assert 2 <= len(set(ticks)) == len(ticks) <= 7 and max(map(len, ticks)) <= 10
        assert type(values[0]) is float or all(type(json.loads(tick)) is int for tick in ticks)


def test_a_band_is_the_mean_of_the_seeds_where_all_have_trained(call):
    rng = random.Random(0)
    for _ in range(30):
        steps = [sorted(rng.sample(range(60), 20)) for _ in range(3)]
        lines = [[xs, [rng.random() for _ in xs]] for xs in steps]
        band = call("lines => band(lines)", lines)
        assert (band["x"][0], band["x"][-1]) == (max(xs[0] for xs in steps), min(xs[-1] for xs in steps))
        values = numpy.array([numpy.interp(band["x"], *line) for line in lines])
        for name, reduce in {"mean": numpy.mean, "low": numpy.min, "high": numpy.max}.items():
            assert band[name] == pytest.approx(reduce(values, axis=0))
        drawn = {*band["x"], *(x for xs, _ in band["rest"] for x in xs)}
        assert drawn == {x for xs in steps for x in xs}
    assert call("smoothed([[1, 2, 3], [4, 4, 11]], 0.5)[1]") == [4, 4, 8]
