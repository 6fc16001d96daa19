"""The views that the report and the live UI share, as Chromium shows them in the report."""

import itertools
import math
import os
import random
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import rlsweep
from browser import HIDDENS, NASTY, column, drag_in, drag_over, drawn, lines, listed, press, track
from in_process import cli
from playground import Playground
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.local.run_folder import RunFolder
from rlsweep.planning.best import best_results
from rlsweep.planning.history import History
from rlsweep.web.importance import importance
from rlsweep.web.page_data import overview
from sweeps import SCORE, grid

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


def failed(index, parameters, message, reason="Error"):
    return trial(
        index,
        parameters,
        0,
        0,
        phase="Failed",
        reason=reason,
        message=message,
        logTail=[f"log {index}"],
        scores={},
    )


@pytest.fixture
def show(page, tmp_path):
    def shown(trials, **spec):
        sweep = rlsweep.define("test", trainer={"command": ["true"]}, **spec)
        sweep.status.best, _ = best_results(sweep.spec, History(sweep.spec.scoring, trials), [])
        folder = RunFolder(tmp_path, "test")
        with folder.locked():
            folder.write_sweep(sweep)
            for each in trials:
                folder.write_trial(each)
        cli("report", "test", "--dir", tmp_path, "--out", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        return page

    return shown


def test_gpu_hours_count_a_shared_gpu_once():
    def gpu_hours(trials, **spec):
        sweep = rlsweep.define("test", trainer={"command": ["a"]}, resources={"limits": {GPU: 1}}, **spec)
        for each in trials:
            each.metadata.uid = "on-a-cluster"
        return overview(sweep, trials, START + timedelta(hours=1))["gpuHours"]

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
    page = show(trials, parameters=parameters, objective=SCORE, max_trials=2000, resources=resources)
    best = max(trials, key=lambda each: each.status.value)
    assert column(page, "Trial")[0] == str(best.spec.index) and best.name in page.inner_text("#winner")
    assert "400 GPU-hours and 200 trial-hours used, in 25 h" in page.inner_text("#timeline")
    assert page.locator("#importance .bars span").all_text_contents() == ["lr", "noise"]
    assert int(page.locator("#importance .bars b").first.inner_text()[:-1]) > 95

    page.locator("#trials th", has_text="lr").click()
    assert column(page, "Trial")[0] == str(
        min(trials, key=lambda each: each.spec.parameters["lr"]).spec.index
    )
    drag_in(page, track(page, "@score"), (0.1, 0.01), (0.1, 0.2))
    low = float(page.inner_text(".chip").split()[1])
    assert (
        80 < low < 90
        and f"of {sum(each.status.value >= low for each in trials)} trials" in page.inner_text("#trials")
    )
    page.fill("#filter", f"{best.name} succeeded")
    assert listed(page) == [best.spec.index]


def test_a_drag_selects_exactly_its_trials_in_every_view(show):
    nets = [[64, 64], [256, 256], [64] * 9 + [1] + [64] * 9, [64] * 9 + [2] + [64] * 9]
    points = [
        {HIDDENS: nets[at % 4], "gamma": [0.9995, 0.9999][at // 4], "epochs": 1 + 4 * at} for at in range(8)
    ]
    trials = [trial(at, point, at, steps=4) for at, point in enumerate(points)]
    trials += [
        failed(8, points[0] | {"epochs": 2}, "no"),
        trial(9, points[4], 50, 4),
        trial(10, points[4], 52, 4),
    ]
    trials[9].spec.confirmation = trials[10].spec.confirmation = True
    parameters = [
        *grid(**{HIDDENS: nets}, gamma=[0.9995, 0.9999]),
        {"name": "epochs", "int": {"min": 1, "max": 30}},
    ]
    page = show(trials, parameters=parameters, objective=SCORE, confirm={"top": 1, "seeds": 2}, max_trials=9)
    assert "Mean of 2 fresh seeds" in page.inner_text("#winner")
    assert track(page, "gamma").locator("span").all_text_contents() == ["0.9995", "0.9999"]
    assert track(page, "epochs").locator("span").all_text_contents() == ["5", "10", "15", "20", "25"]

    drag_over(page, HIDDENS, "[64,64]")
    assert (
        listed(page) == [0, 4, 8, 9, 10] and column(page, "fcnet_hiddens", "#leaderboard") == ["[64,64]"] * 3
    )
    assert track(page, HIDDENS).locator(".brush").count() == 1
    assert page.inner_text(".chip") == "fcnet_hiddens: [64,64]"
    assert [y[-1] for _, y in lines(page).values()] == [0, 51]
    bars = (
        drawn(page, "#timeline")
        .locator(".plot")
        .evaluate("plot => plot.data.filter(each => each.type === 'bar')")
    )
    lit = [
        index
        for bar in bars
        for index, o in zip(bar["customdata"], bar["marker"]["opacity"], strict=True)
        if o == 1
    ]
    assert sorted(lit) == [0, 4, 8, 9, 10]
    drag_over(page, "@score", "no score")
    assert listed(page) == [8]
    page.reload()
    page.wait_for_selector("main[aria-busy=false]")
    press(page, "Clear the range of score")
    assert listed(page) == [0, 4, 8, 9, 10]
    press(page, "Clear selection")

    # These two differ only in the part that their labels leave out.
    for label in track(page, HIDDENS).locator("span").all():
        if "1,64" in (title := label.get_attribute("title")) or "2,64" in title:
            drag_over(page, HIDDENS, label.inner_text())
            assert listed(page) == ([2, 6] if "1,64" in title else [3, 7])
    page.keyboard.press("Escape")
    # From 6 to 19, which are between the ticks.
    drag_in(page, track(page, "epochs").locator("> div"), (0.1, 10 / 28 / 1.16), (0.1, 23 / 28 / 1.16))
    assert listed(page) == [2, 3, 4, 9, 10]
    page.keyboard.press("Escape")
    drag_in(page, drawn(page, "#scatter").locator("[data-field=gamma] .nsewdrag"), (0.55, 0.02), (0.98, 0.4))
    expect(page.locator("#selected")).to_have_text("2 of 11 trials selected")
    assert listed(page) == [9, 10] and track(page, "gamma").locator(".brush").count() == 1
    page.keyboard.press("Escape")
    page.get_by_label("Select the configuration of trial 9").check()
    assert listed(page) == [4, 9, 10]
    page.keyboard.press("Escape")
    for section, mark, picked in (("#timeline", ".bars .point", 0), ("#scatter", ".points .point", 10)):
        # The plot's own layer for the pointer lies over its marks.
        drawn(page, section).locator(mark).first.hover(force=True)
        expect(page.locator(f"{section} .hovertext")).to_contain_text(f"trial {picked}")
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#selected")).to_have_text("1 of 11 trials selected")
        assert listed(page) == [picked]
        page.keyboard.press("Escape")


def test_failures_are_grouped_by_cause_and_each_trial_shows_its_own(show):
    full = "exited with code 1: OutOfMemoryError: tried to allocate {0}.{0}0 MiB at 0x7f{0}a"
    trials = [failed(at, {"x": at}, full.format(at)) for at in range(13)]
    others = ["1: KeyError: 'fc1'", "1: KeyError: 'fc2'", "3", "4"]
    trials += [failed(at, {"x": at}, f"exited with code {end}") for at, end in enumerate(others, 13)]
    page = show(trials, parameters=grid(x=range(17)), objective=SCORE)
    causes = page.locator("#failures summary").all_text_contents()
    assert causes == [
        f"Error in 13 trials, such as: {full.format(0)}",
        *(f"Error in 1 trial: exited with code {end}" for end in others),
    ]
    page.locator("#failures summary").first.press("Enter")
    page.get_by_text(full.format(12)).press("Enter")
    expect(page.locator("#failures pre")).to_have_text("log 12")


def test_the_winners_card_follows_the_planner(show):
    trials = [trial(at, {"x": "ab"[at // 3]}, value, steps=12) for at, value in enumerate([1, 2, 3, 4, 5, 6])]
    trials += [trial(6, {"x": "c"}, 90, 12), trial(7, {"x": "c"}, 99, 12), failed(8, {"x": "c"}, "no")]
    trials[5].spec.folder = "s3://bucket/test-5"
    trials[5].status = trial(
        5, {}, 6, 12, scores={"objective": {"value": 6, "step": 12, "checkpoint": {"path": "c", "step": 10}}}
    ).status
    config = {"x": "replaced", "model": {"depth": 3}, "gamma": 0.99999999}
    page = show(trials, parameters=grid(x="abc"), objective=SCORE, repeats=3, config=config)
    assert page.locator("#winner .strips > div").all_text_contents() == ["#15", "#22", "#363.33 1 failed"]
    assert column(page, "x", "#leaderboard") == ["b", "a", "c"]
    assert "scored at step 12. Its checkpoint is from step 10: s3://bucket/test-5/c" in page.inner_text(
        "#winner"
    )
    assert page.locator("#config .pairs > div").all_text_contents() == ["gamma0.99999999", "model.depth3"]


def test_importance_is_not_fooled_by_the_seeds_of_one_configuration():
    rng = random.Random(0)
    noise = [({name: rng.random() for name in "abc"}, rng.random()) for _ in range(20)]
    trials = [
        trial(at, point, score + rng.random() / 100, steps=1) for at, (point, score) in enumerate(noise * 4)
    ]
    spec = rlsweep.define("test", trainer={"command": ["true"]}, objective=SCORE, repeats=4).spec
    assert importance(spec, trials)["explained"] < 0.3


def test_a_killed_run_stops_using_time(show, page, tmp_path):
    attempt = {"number": 1, "template": "", "creationTime": START, "startTime": START, "gpus": 2}
    show([trial(0, {}, 1, phase="Running", attempt=attempt, attempts=1, runningSeconds=0)], objective=SCORE)
    os.utime(tmp_path / "test/sweep.json", (killed := START.timestamp() + 1800, killed))
    page.goto(rlsweep.attach(tmp_path / "test").report(tmp_path / "later.html").as_uri())
    expect(page.locator("#timeline p")).to_have_text("1 GPU-hours and 0.5 trial-hours used, in 30 min.")
    assert page.inner_text("h1 .badge") == "Interrupted"


def test_the_timeline_leaves_out_the_wait_between_attempts(show):
    sweep = Playground(objective=SCORE, retries=1)
    for code, seconds in ((1, 10), (0, 20)):
        sweep.report(0, score=1)
        sweep.wait(seconds)
        sweep.exit(0, code)
        sweep.wait(60)
    # As release 0.1 stored it, with no record of its attempts.
    old = trial(1, {}, 1, attempts=2, runningSeconds=30, completionTime=START + timedelta(seconds=100))
    page = show([sweep[0], old], objective=SCORE, repeats=2)
    bars = (
        drawn(page, "#timeline")
        .locator(".plot")
        .evaluate("plot => plot.data.filter(each => each.type === 'bar')")
    )
    spans = {bar["name"]: (bar["base"], bar["x"]) for bar in bars}
    assert spans == {
        "Retried or paused": ([0], [10]),
        "Succeeded": ([70], [20]),
        "Ran for part of this time": ([0], [100]),
    }
    page.locator("#trials").get_by_role("link", name="0", exact=True).click()
    expect(page.locator("#attempts td:last-child")).to_have_text(["Error: exited with code 1", "Completed"])


@pytest.mark.parametrize(("width", "scheme"), [(700, "dark"), (1400, "light")])
def test_long_names_neither_overlap_nor_widen_the_page(show, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    rng, names = random.Random(0), [f"model_config.a_rather_long_setting_number_{at}" for at in range(10)]
    trials = [trial(at, {name: rng.random() for name in names}, at, steps=4) for at in range(12)]
    parameters = [{"name": name, "float": {"min": 0, "max": 1}} for name in names]
    show(trials, parameters=parameters, objective=SCORE, max_trials=12)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    boxes = [name.bounding_box() for name in page.locator("#coordinates .names span").all()]
    assert len(boxes) == 11 and all(a["x"] + a["width"] <= b["x"] for a, b in itertools.pairwise(boxes))
    assert all(name.partition(".")[2] in page.locator("#curves .entry").first.inner_text() for name in names)
    brightness = page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")
    assert (brightness < 50) == (scheme == "dark")


def test_seeds_are_grouped_failures_explained_and_text_stays_text(show):
    values = [10, 12, 14, 1, 2, 3]
    trials = [trial(at, {"x": NASTY if at < 3 else "b"}, value, steps=4) for at, value in enumerate(values)]
    failure = {"phase": "Failed", "reason": "Error", "message": NASTY, "logTail": [NASTY], "scores": {}}
    trials.append(trial(6, {"x": "c"}, 0, **failure))
    objective = {"metric": NASTY, "mode": "Max"}
    page = show(trials, parameters=grid(x=[NASTY, "b", "c"]), objective=objective, repeats=3)
    assert "Mean of 3 seeds; 95% interval 7.032 to 16.97" in page.inner_text("#winner")
    assert lines(page)["#1, mean of 3 seeds"][1][-1] == 12 and "(mean of 3 seeds)" in page.text_content(
        "#curves .legend"
    )
    page.get_by_label("Group seeds").uncheck()
    page.get_by_label("Smoothing").fill("0.5")
    assert lines(page)["#1, trial 0"][1][:2] == pytest.approx([5, (5 / 2 + 10 * 0.5**0.5) / 1.5])
    assert NASTY in column(page, "x") and NASTY[:20] in page.text_content("#curves .ytitle")
    assert f"Error in 1 trial: {NASTY}" in page.inner_text("#failures")
    page.locator("#trials").get_by_role("link", name="6", exact=True).click()
    expect(page.locator("#failure pre")).to_have_text(NASTY)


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
    assert column(page, "big", "#leaderboard") == ["600"]
    assert column(page, "Seeds per task", "#leaderboard") == ["2 (1 of 4 failed)"]
    assert [y[-1] for _, y in lines(page).values()] == [600]
    page.select_option("#curves-task", NASTY[:63])
    assert lines(page)["#1, trial 1"][1][-1] == 1


def test_a_schedule_is_shown_for_pbt(show):
    trials = [trial(0, {"x": 1}, 5, steps=4), trial(1, {"x": 2}, 9, steps=4)]
    parent = {"trial": "test-0", "checkpoint": {"path": "c", "step": 2}, "round": 1, "replaces": "test-9"}
    trials[1].spec = trials[1].spec.model_validate(trials[1].spec.to_dict() | {"parent": parent})
    search = {"algorithm": "PBT", "pbt": {"interval": 2}}
    page = show(trials, parameters=grid(x=[1, 2]), objective=SCORE, search=search, max_trials=2)
    assert page.locator("#schedule td").all_text_contents() == ["0", "test-0", "1", "2", "test-1", "2"]


def test_a_sweep_with_nothing_to_show_says_so(show):
    text = show([]).inner_text("main")
    assert "has no objective" in text and "No trial has reported" in text
