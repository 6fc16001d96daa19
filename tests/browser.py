"""Headless Chromium, used as a person would use it, and `rlsweep ui` as a process."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps import SCORE, grid, python

NASTY = '</script><img src=x onerror="alert(1)"><a href="x">%{x}$title'
HIDDENS = "model_config.fcnet_hiddens"
expect.set_options(timeout=60_000)

# Trial 1 fails until the file `mended` exists, and every trial waits in its third step for the file `go`.
WIDE_SWEEP = {
    "trainer": python(f"""
        stop = []
        signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
        print({NASTY!r}, flush=True)
        if params["lr"] == 0.01 and not os.path.exists(folder + "/../mended"):
            raise KeyError("obs")
        for step in range(int(open(resume).read()) + 1 if resume else 1, 5):
            while step == 3 and not stop and not os.path.exists(folder + "/../go"):
                time.sleep(0.1)
            if stop:
                sys.exit(0)
            with open(f"{{folder}}/ckpt-{{step}}", "w") as file:
                file.write(str(step))
            report(step, f"ckpt-{{step}}", score=step * params["gain"], loss=12 / step, env_steps=1000 * step)
    """),
    "parameters": [
        *grid(lr=[0.001, 0.01, 0.1], gain=[1, 2, 3, 4], gamma=[0.9995, 0.9999], note=[NASTY, "plain"]),
        *grid(**{HIDDENS: [[64, 64], [256, 256]], "model_config.fcnet_activation": ["tanh", "relu"]}),
        {"name": "training.optimizer.weight_decay", "float": {"min": 1e-6, "max": 1e-2, "log": True}},
        {"name": "exploration_config.final_epsilon", "float": {"min": 0.01, "max": 0.2}},
        {"name": "train_batch_size_per_learner", "int": {"min": 256, "max": 4096, "log": True}},
        {"name": "num_epochs", "int": {"min": 1, "max": 30}},
    ],
    "search": {
        "algorithm": "Random",
        "seed": 1,
        "first": [
            {"lr": 0.001, "gain": 1, HIDDENS: [64, 64]},
            {"lr": 0.01, "gain": 2, HIDDENS: [256, 256]},
            {"lr": 0.1, "gain": 3, HIDDENS: [256, 256]},
            {"lr": 0.1, "gain": 4, HIDDENS: [64, 64]},
        ],
    },
    "objective": SCORE,
    "maxTrials": 3,
    "parallelism": 3,
    "retries": 0,
}


@contextlib.contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium")
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextlib.contextmanager
def watched_page(browser, **options):
    """It fails the test after a script's error, a dialog, a breach of its policy or an outside request."""
    page, complaints = browser.new_page(**{"viewport": {"width": 1400, "height": 900}} | options), []
    page.set_default_timeout(60_000)
    page.on("pageerror", complaints.append)
    page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
    page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text))
    own = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
    try:
        yield page
        assert page.locator("#page img, #page a[href='x']").count() == 0
    finally:
        page.close()
        assert not complaints


@contextlib.contextmanager
def ui_process(*command):
    """Yields the URL that it prints."""
    with subprocess.Popen([*map(str, command), "--no-browser"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGTERM)


def drawn(page, section):
    """Scroll to a section, and wait until its plot is up to date."""
    page.locator(section).evaluate("node => node.scrollIntoView({block: 'center'})")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("main[aria-busy=false]")
    return page.locator(section)


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def drag_in(page, area, start, end):
    """Between two points, given as shares of the area's width and height."""
    box = area.bounding_box()
    drag(page, *((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)))


def track(page, field):
    return drawn(page, "#coordinates").locator(f'.track[data-field="{field}"]')


def drag_over(page, field, first, last=None):
    """Along an axis of the parallel coordinates, from just above one label to just below another."""
    labels = track(page, field)
    top, bottom = (labels.get_by_text(text, exact=True).bounding_box() for text in (first, last or first))
    drag(page, (top["x"], top["y"] - 2), (top["x"], bottom["y"] + bottom["height"] + 2))


def column(page, title, table="#trials"):
    at = page.locator(f"{table} th").all_text_contents().index(title)
    return page.locator(f"{table} tbody td:nth-child({at + 1})").all_text_contents()


def listed(page):
    return sorted(map(int, column(page, "Trial")))


def lines(page):
    """The x and y of each coloured curve, by the start of its hover text."""
    traces = drawn(page, "#curves").locator(".plot").evaluate("plot => plot.data")
    return {trace["text"]: (trace["x"], trace["y"]) for trace in traces if "meta" in trace}


def press(page, name):
    # Playwright would wait for a button with aria-disabled, which a person can still press.
    page.get_by_role("button", name=name, exact=True).last.click(force=True)
