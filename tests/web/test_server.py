"""The UI's server, over HTTP: its guards, and the changes that it sends."""

import random
import socket
from urllib.parse import urlsplit

import numpy
import pytest
import urllib3

import rlsweep
from command_line import until
from in_process import refusal
from rlsweep.local.run_folder import RunFolder
from rlsweep.server.curve_feed import _thinned
from rlsweep.server.serving import webbrowser
from sweeps import SCORE, grid, python


@pytest.fixture
def ui(tmp_path):
    code = "[print('line', at) for at in range(2500)]; report(1, score=params['x'])"
    sweep = rlsweep.define(
        "test", trainer=python(code), parameters=grid(x=[1, 2]), objective=SCORE, max_trials=1
    )
    rlsweep.run(sweep, dir=tmp_path / "runs", code=tmp_path)
    with rlsweep.ui(dir=tmp_path / "runs", browser=False) as served:
        yield served


def ask(ui, path, method="GET", **options):
    address, _, token = ui.url.partition("/?")
    url = f"{address}/{path}{'&' if '?' in path else '?'}{token}"
    return urllib3.request(method, url, redirect=False, **options)


def test_only_a_request_with_the_token_from_its_own_page_is_answered(ui):
    address = urlsplit(ui.url)
    assert address.hostname == "127.0.0.1" and len(address.query) > 32
    for path in ("", "scripts/plotly.js", "api/sweeps", "api/sweep?sweep=test", "api/log?sweep=test&trial=0"):
        assert ask(ui, path).status == 200
        for query in ("", "token=", "token=wrong", "token=%C3%A9", "ticket="):
            url = f"http://{address.netloc}/{path}{'&' if '?' in path else '?'}{query}"
            assert urllib3.request("GET", url).status == 403
        for host in ("example.com", f"127.0.0.1.example.com:{address.port}", "example.com@localhost", "["):
            assert ask(ui, path, headers={"Host": host}).status in (400, 403)
        for origin in ("http://example.com", "null", "http://127.0.0.1:1"):
            assert ask(ui, path, headers={"Origin": origin}).status == 403
    # As through an SSH tunnel.
    assert ask(ui, "", headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).status == 200
    assert ask(ui, "api/action?sweep=test").status == 405
    assert ask(ui, "scripts/../page.py.js").status == 404


def test_the_browser_is_opened_with_a_ticket_that_works_once(tmp_path, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (opened := []).append)
    with rlsweep.ui(dir=tmp_path) as ui:
        [url] = until(lambda: opened)
        assert ui.url.partition("token=")[2] not in url
        assert ui.url.endswith(urllib3.request("GET", url, redirect=False).headers["Location"])
        assert urllib3.request("GET", url, redirect=False).status == 403


def test_bad_requests_are_refused_and_change_nothing(ui, tmp_path):
    stored = (tmp_path / "runs/test/sweep.json").read_bytes()
    uid = ask(ui, "api/sweep?sweep=test").json()["sweep"]["uid"]
    bodies = {
        "replaced by a new sweep": {"name": "extend", "uid": "other", "count": 1},
        "name: Input should be": {"name": "delete", "uid": uid},
        "add a multiple": {"name": "extend", "uid": uid, "count": -1},
        "may have 100,000 trials": {"name": "extend", "uid": uid, "count": 10**9},
        "has no trial 7": {"name": "stop", "uid": uid, "trials": [7]},
        "nothing to stop": {"name": "stop", "uid": uid, "trials": [0]},
    }
    for words, body in bodies.items():
        assert words in ask(ui, "api/action?sweep=test", "POST", json=body).json()["refusal"]
    for name in ("..", "../runs/test", str(tmp_path / "runs/test")):
        assert "there is no sweep" in ask(ui, f"api/sweep?sweep={name}").json()["refusal"]
    assert ask(ui, "api/checkpoint?sweep=test&trial=0&id=1&path=../sweep.json", "POST").status == 400
    assert (tmp_path / "runs/test/sweep.json").read_bytes() == stored


def test_the_changes_add_up_to_the_whole_sweep(ui, tmp_path):
    rng, folder = random.Random(0), RunFolder(tmp_path / "runs", "test")
    [model], values, shown, since = folder.read_trials(), {0: 1}, {}, ""
    prefix = model.name.rpartition("-")[0]

    def caught_up():
        nonlocal since, shown
        answer = ask(ui, f"api/sweep?sweep=test&since={since}").json()
        since, sent = answer["version"], {row["index"]: row["value"] for row in answer.get("trials", ())}
        assert len(sent) <= 2
        shown = {index: (shown | sent)[index] for index in answer.get("indexes", shown)}
        return shown == values

    for _ in range(10):
        until(caught_up)
        model.spec.index = index = rng.randrange(4)
        model.metadata.name, model.status.value = f"{prefix}-{index}", rng.random()
        if index in values and rng.random() < 0.4:
            (folder.path / f"trials/{model.name}.json").unlink()
            del values[index]
        else:
            folder.write_trial(model)
            values[index] = model.status.value
        folder.write_sweep(folder.read_sweep())
    until(caught_up)


def test_a_long_log_is_cut_to_its_end_and_sent_once(ui):
    answer = until(lambda: (got := ask(ui, "api/log?sweep=test&trial=0").json())["count"] == 2501 and got)
    assert answer["lines"] == [*(f"line {at}" for at in range(501, 2500)), "step 1  score=1"]
    assert ask(ui, f"api/log?sweep=test&trial=0&since={answer['version']}").json()["lines"] == []


@pytest.mark.parametrize("count", [1, 500, 501, 777, 100_000])
def test_a_thinned_curve_keeps_its_ends_and_its_shape(count):
    steps, values = _thinned((numpy.arange(count, dtype=float), 3.0 * numpy.arange(count)))
    assert len(steps) == min(count, 500) and (steps[0], steps[-1]) == (0, count - 1)
    assert (numpy.diff(steps) > 0).all() and values == pytest.approx(3 * steps)


def test_the_command_says_what_keeps_it_from_starting(tmp_path):
    assert "is not a folder" in refusal("ui", "--dir", tmp_path / "none")
    assert "no cluster is set up" in refusal("ui")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another" in refusal("ui", "--dir", tmp_path, "--port", taken.getsockname()[1])
