"""The report, as Chromium shows it."""

import math
import os
import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import sync_playwright

import rlsweep
from in_process import cli
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.local.run_folder import RunFolder
from rlsweep.planning.best import best_results
from rlsweep.planning.history import History
from rlsweep.web.page_data import page_data
from sweeps import SCORE, grid

NASTY = '</script><img src=x onerror="alert(1)"><a href="x">%{x}$title'
START = datetime(2030, 1, 1, tzinfo=UTC)


def trial(index, parameters, value, steps=64, **status):
    """Six minutes each, eight at a time."""
    start = START + timedelta(minutes=6 * (index // 8))
    status = {
        "phase": "Succeeded",
        "value": value,
        "step": steps,
        "scores": {"objective": {"value": value, "step": steps}},
        "curve": [{"step": step, "value": value * (step / steps) ** 0.5} for step in range(1, steps + 1)],
        "startTime": start,
        "completionTime": start + timedelta(minutes=6),
        "runningSeconds": 360,
    } | status
    spec = {"index": index, "parameters": parameters, "seed": index}
    return Trial.model_validate({"metadata": {"name": f"test-{index}"}, "spec": spec, "status": status})


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium")
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    page, complaints = browser.new_page(offline=True), []
    page.set_default_timeout(180_000)
    page.on("pageerror", complaints.append)
    page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and complaints.append(request.url))

    def shown(trials, webgl=False, **spec):
        sweep = rlsweep.define("test", trainer={"command": ["true"]}, **spec)
        sweep.status.best, _ = best_results(sweep.spec, History(sweep.spec.scoring, trials), [])
        folder = RunFolder(tmp_path, "test")
        with folder.locked():
            folder.write_sweep(sweep)
            for each in trials:
                folder.write_trial(each)
        cli("report", "test", "--dir", tmp_path, "--out", tmp_path / "report.html")
        if not webgl:
            page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield shown
    page.close()
    assert not complaints


def column(page, number):
    return page.locator(f"#trials tbody td:nth-child({number})").all_text_contents()


def test_gpu_hours_count_a_shared_gpu_once():
    def gpu_hours(trials, **spec):
        sweep = rlsweep.define("test", trainer={"command": ["a"]}, resources={"limits": {GPU: 1}}, **spec)
        for each in trials:
            each.metadata.uid = "on-a-cluster"
        rows = page_data(sweep, trials, START + timedelta(hours=1))["trials"]
        return sum(row["gpus"] * row["seconds"] for row in rows) / 3600

    attempt = {"number": 1, "template": "", "creationTime": START, "startTime": START, "pod": "p"}
    attempt |= {"gpus": 1, "gpuShare": 1 / 3}
    running = [trial(at, {}, 1, phase="Running", attempt=attempt, runningSeconds=0) for at in range(3)]
    assert gpu_hours(running, trials_per_pod=4) == pytest.approx(1)
    assert gpu_hours(
        [trial(at, {}, 1, podSeconds=120) for at in range(3)], trials_per_pod=4
    ) == pytest.approx(0.1)
    assert gpu_hours([trial(0, {}, 1)], pods_per_trial=3) == pytest.approx(0.3)


def test_two_thousand_trials_can_be_sorted_filtered_and_brushed(show):
    rng = random.Random(0)
    points = [{"lr": 10 ** rng.uniform(-5, -1), "noise": rng.random()} for _ in range(2000)]
    trials = [
        trial(at, p, 100 - 20 * (math.log10(p["lr"]) + 3) ** 2 + rng.random()) for at, p in enumerate(points)
    ]
    parameters = [
        {"name": "lr", "float": {"min": 1e-5, "max": 0.1, "log": True}},
        {"name": "noise", "float": {"min": 0, "max": 1}},
    ]
    resources = {"limits": {"nvidia.com/gpu": 2}}
    page = show(
        trials, webgl=True, parameters=parameters, objective=SCORE, max_trials=2000, resources=resources
    )
    best = max(trials, key=lambda each: each.status.value)
    assert column(page, 1)[0] == str(best.spec.index) and best.name in page.inner_text("#winner")
    assert "400 GPU-hours and 200 trial-hours used, in 25 h" in page.inner_text("#timeline")
    names, shares = page.eval_on_selector("#importance .plot", "p => [p.data[0].hovertext, p.data[0].x]")
    assert names == ["noise", "lr"] and shares[1] > 0.95

    page.locator("#trials").get_by_role("button", name="lr").dispatch_event("click")
    assert column(page, 1)[0] == str(min(trials, key=lambda each: each.spec.parameters["lr"]).spec.index)
    page.eval_on_selector(
        "#coordinates .plot", "p => { Plotly.restyle(p, 'dimensions[2].constraintrange', [[99, 200]]) }"
    )
    assert f"of {sum(each.status.value >= 99 for each in trials)} trials" in page.inner_text(
        "#trials .controls"
    )
    page.fill("#trials input", f"{best.name} succeeded")
    assert str(best.spec.index) in column(page, 1) and len(column(page, 1)) < 50


def test_seeds_are_grouped_failures_explained_and_text_stays_text(show):
    values = [10, 12, 14, 1, 2, 3]
    trials = [trial(at, {"x": NASTY if at < 3 else "b"}, value, steps=4) for at, value in enumerate(values)]
    failure = {"phase": "Failed", "reason": "Error", "message": NASTY, "logTail": [NASTY], "scores": {}}
    trials.append(trial(6, {"x": "c"}, 0, **failure))
    objective = {"metric": NASTY, "mode": "Max"}
    page = show(trials, parameters=grid(x=[NASTY, "b", "c"]), objective=objective, repeats=3)
    assert "Mean of 3 seeds; 95% interval 7.032 to 16.97" in page.inner_text("#winner")
    assert page.eval_on_selector("#curves .plot", "p => p.data.slice(-3).map(t => t.y.at(-1))") == [
        10,
        14,
        12,
    ]
    assert "(3 seeds)" in page.text_content("#curves .legend")
    assert page.inner_text("#failures").count(NASTY) == 2 and "Error in 1 trial" in page.inner_text(
        "#failures"
    )
    assert NASTY in column(page, 5) and NASTY[:30] in page.text_content("#curves .ytitle")
    assert (
        page.locator("img, main a[href]").count() == 0 and page.locator("#coordinates .js-line").count() > 0
    )


def test_tasks_and_failed_seeds_are_shown_with_the_winner(show):
    trials = [trial(at, {"x": "a"}, value, steps=4) for at, value in enumerate([500, 1, 700])]
    trials.append(trial(3, {"x": "a"}, 0, phase="Failed", scores={}))
    for each, task in zip(trials, ["big", NASTY[:63]] * 2, strict=True):
        each.spec.task = task
    tasks = [{"name": "big", "range": {"low": 0, "high": 1000}}, {"name": NASTY[:63]}]
    page = show(trials, parameters=grid(x="a"), objective=SCORE, repeats=2, tasks=tasks)
    assert "Mean of 2 seeds on each of 2 tasks, 1 of them failed" in page.inner_text("#winner")
    cells = page.locator("#winner td").all_text_contents()
    assert cells[:6] == ["big", "600", "test-2", NASTY[:63], "1", "test-1"]
    assert "big (2 seeds)" in page.text_content("#curves .legend") and page.locator("img").count() == 0


def test_a_schedule_is_shown_for_pbt(show):
    trials = [trial(0, {"x": 1}, 5, steps=4), trial(1, {"x": 2}, 9, steps=4)]
    parent = {"trial": "test-0", "checkpoint": {"path": "c", "step": 2}, "round": 1, "replaces": "test-9"}
    trials[1].spec = trials[1].spec.model_validate(trials[1].spec.to_dict() | {"parent": parent})
    search = {"algorithm": "PBT", "pbt": {"interval": 2}}
    page = show(trials, parameters=grid(x=[1, 2]), objective=SCORE, search=search, max_trials=2)
    assert page.locator("#schedule td").all_text_contents() == ["0", "test-0", "1", "2", "test-1", "2"]


def test_a_sweep_with_nothing_to_show_says_so(show):
    text = show([]).inner_text("main")
    assert "has no objective" in text and "No trial has started" in text
