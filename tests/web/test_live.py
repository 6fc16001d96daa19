"""`rlsweep ui` on run folders, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

import rlsweep
from browser import WIDE_SWEEP, column, drawn, lines, press, ui_process
from command_line import RLSWEEP, until
from in_process import cli
from live_story import watch_and_steer
from rlsweep.local.run_folder import RunFolder
from sweeps import RELEASES, SCORE, grid, manifest, python

SEEDED = """
seed = int(os.environ["RLSWEEP_SEED"]) % 7
for step in (1, 2, 3):
    report(step, score=step * params["x"] + seed, cost=-step)
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, values in {"low": [1, 2], "high": [10]}.items():
        spec = {"parameters": grid(x=values), "objective": SCORE, "repeats": 3, "parallelism": 3}
        rlsweep.run(rlsweep.define(name, trainer=python(SEEDED), **spec), dir=folder, code=folder)
    return folder


def test_a_running_sweep_is_watched_and_steered(page, laptop):
    laptop.runs.mkdir()
    folder = RunFolder(laptop.runs, "test")
    with ui_process(RLSWEEP, "ui", "--dir", laptop.runs) as url:
        page.goto(url)
        expect(page.locator("#sweeps")).to_contain_text("Start one with rlsweep run")
        with laptop.start(manifest(**WIDE_SWEEP)) as run:
            try:
                watch_and_steer(page, url, lambda name: (folder.path / name).touch())
            finally:
                # This ends the run that Resume has started too.
                (folder.path / "go").touch()
                run.terminate()
                until(lambda: not folder.is_running)


def test_sweeps_are_compared_by_keyboard_with_the_figures_of_compare(page, runs):
    with rlsweep.ui(dir=runs, browser=False) as ui:
        page.goto(ui.url)
        for name in ("low", "high"):
            page.get_by_label(f"Compare {name}").focus()
            page.keyboard.press("Space")
            expect(page.get_by_label(f"Compare {name}")).to_be_focused()
        page.get_by_role("link", name="Compare 2 sweeps").press("Enter")
        page.wait_for_selector("#scores td")
        page.reload()
        page.wait_for_selector("#scores td")
        printed = cli("compare", "low", "high", "--dir", runs).stdout
        cells = page.locator("#scores td, #improvement td").all_text_contents()
        assert len(cells) >= 11 and all(cell in printed for cell in cells)

        page.select_option("#curves-y", "cost")
        means = "plot => plot.data?.filter(trace => trace.text).map(trace => trace.y)"
        until(lambda: drawn(page, "#curves").locator(".plot").evaluate(means) == [[-1, -2, -3]] * 2)
        page.get_by_label("Score by").fill("scor")
        page.keyboard.press("Enter")
        page.get_by_label("Mode").select_option("Max")
        expect(page.locator("header")).to_contain_text("did you mean score")


def test_one_sweeps_configurations_are_compared_in_the_direction_of_its_objective(page, tmp_path):
    parameters = grid(gamma=[0.9999, 0.99], x=[1, 2])
    objective = {"metric": "score", "mode": "Min"}
    sweep = rlsweep.define(
        "min", trainer=python(SEEDED), parameters=parameters, objective=objective, parallelism=4
    )
    rlsweep.run(sweep, dir=tmp_path, code=tmp_path)
    with rlsweep.ui(dir=tmp_path, browser=False) as ui:
        page.goto(f"{ui.url}#compare=min&metric=score")
        expect(page.locator("#scores")).to_contain_text("score (lower is better")
        assert "gamma=0.9999 x=1" in page.inner_text("#scores")
        page.get_by_label("Score by").fill("cost")
        page.keyboard.press("Enter")
        expect(page.locator("header")).to_contain_text("Is a higher cost better? Choose")

        # Against a metric that falls, each seed is drawn in the order of its training.
        page.goto(f"{ui.url}#sweep=min&x=cost")
        until(lambda: [x for x, _ in lines(page).values()] == [[-1, -2, -3]] * 4)
        # DataTables sorts a moment after the click, and an update may come in between.
        page.locator("#trials th", has_text="gamma").evaluate(
            "async head => { await head.click(); dispatchEvent(new Event('hashchange')) }"
        )
        until(lambda: "trialsSort=asc.gamma" in page.url, 10)


def test_a_lost_connection_is_shown_and_recovers(page, runs, tmp_path):
    shutil.copytree(runs / "low", tmp_path / "low")
    with rlsweep.ui(dir=tmp_path, browser=False) as ui:
        page.goto(f"{ui.url}#sweep=low")
        expect(page.locator("#connection")).to_have_text("Live")
        page.route("**/api/**", lambda route: route.abort())
        expect(page.locator("#banner")).to_contain_text("connection to rlsweep ui is lost")
        folder = RunFolder(tmp_path, "low")
        next((folder.path / "trials").glob("*-5.json")).unlink()
        folder.write_sweep(folder.read_sweep())
        page.unroute("**/api/**")
        expect(page.locator("#trials tbody tr")).to_have_count(5)
        expect(page.locator("#banner")).to_be_empty()

        folder.path.rename(tmp_path / "aside")
        expect(page.locator("#banner")).to_contain_text("holds no sweep")
        (tmp_path / "aside").rename(folder.path)
        expect(page.locator("#banner")).to_be_empty()
        port = int(ui.url.split(":")[2].partition("/")[0])
    with rlsweep.ui(dir=tmp_path, port=port, browser=False) as ui:
        expect(page.locator("#banner")).to_contain_text("open the URL that the new one printed")
        page.goto(f"{ui.url}#sweep=missing")
        expect(page.locator("#banner")).to_contain_text("There is no sweep missing")
        page.get_by_role("link", name="See all sweeps.").click()
        expect(page.locator("#sweeps")).to_contain_text("6 of 6 trials")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_run_folder_is_shown_beside_a_damaged_one(page, release, tmp_path):
    shutil.copytree(release / "runs", tmp_path, dirs_exist_ok=True)
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/sweep.json").write_text("{")
    with rlsweep.ui(dir=tmp_path, browser=False) as ui:
        page.goto(ui.url)
        expect(page.locator("#sweeps")).to_contain_text("sweep.json cannot be read")
        page.get_by_role("link", name="stored").click()
        page.get_by_label("Every report").check()
        until(lambda: lines(page))
        assert len(column(page, "Trial")) == len(rlsweep.attach("stored", dir=tmp_path).trials())
        assert drawn(page, "#timeline").locator(".bars .point").count() >= 3
        press(page, "Suspend")
        expect(page.locator("#toast")).to_contain_text("The sweep is not running.")
