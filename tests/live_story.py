"""What one user does in the live UI, which has to go alike for a run folder and on a cluster."""

import tarfile

from playwright.sync_api import expect

from browser import HIDDENS, NASTY, column, drag_in, drag_over, drawn, lines, listed, press
from command_line import until


def phases(page):
    return dict(zip(map(int, column(page, "Trial")), column(page, "Phase"), strict=True))


def until_phases(page, *wanted):
    until(lambda: phases(page) == dict(enumerate(wanted)), 120)


def act(page, name, done):
    expect(page.get_by_role("button", name=name, exact=True)).to_be_enabled()
    press(page, name)
    if name.startswith(("Stop", "Extend")):
        page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text(done)


def watch_and_steer(page, url, touch):
    """For WIDE_SWEEP, under the name test. `touch(name)` makes a file in the sweep's folder."""
    page.goto(url)
    page.get_by_role("link", name="test", exact=True).click()
    page.wait_for_selector("#trials table")
    until_phases(page, "Running", "Failed", "Running")
    until(lambda: sorted(column(page, "Score")) == ["", "2", "6"])
    expect(page.locator("#failures")).to_contain_text("KeyError: 'obs'")

    # Choices, which have to outlast the updates below and a reload.
    page.select_option("#curves-y", "loss")
    page.select_option("#curves-x", "env-steps")
    until(lambda: list(lines(page).values()) == [([1000, 2000], [12, 6])] * 2)
    drag_in(page, drawn(page, "#curves").locator(".nsewdrag"), (0.2, 0.2), (0.7, 0.8))
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    zoom = "plot => plot.layout.xaxis.range"
    zoomed = drawn(page, "#curves").locator(".plot").evaluate(zoom)
    assert 1000 < zoomed[0] < zoomed[1] < 2000
    page.locator("#trials th", has_text="gain").click()
    drag_over(page, HIDDENS, "[256,256]")
    until(lambda: listed(page) == [1, 2])

    touch("mended")
    act(page, "Retry trial 1", "is being retried")
    until(lambda: column(page, "Score") == ["4", "6"], 120)
    for _ in range(2):
        until(lambda: [line for line in lines(page).values() if line[1] == [12, 6]][1:])
        assert page.locator("#curves .plot").evaluate(zoom) == zoomed
        assert column(page, "gain") == ["2", "3"] and "2 of 3 trials selected" in page.inner_text("#selected")
        page.reload()
        page.wait_for_selector("#curves .js-plotly-plot")
    page.keyboard.press("Escape")

    press(page, "Resume")
    expect(page.locator("#toast")).to_contain_text("The sweep is not suspended.")
    act(page, "Suspend", "is being suspended")
    expect(page.locator("h1 .badge")).to_have_text("Suspended")
    until_phases(page, "Pending", "Pending", "Pending")
    press(page, "Extend…")
    page.get_by_label("Trials to add").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("extended to 4 trials")
    act(page, "Resume", "is being resumed")
    until_phases(page, "Running", "Running", "Running")

    page.locator("#trials").get_by_role("link", name="0", exact=True).click()
    expect(page.locator("#log pre")).to_contain_text(NASTY)
    expect(page.locator("#attempts tbody tr")).to_contain_text(["Suspended", "Running"])
    act(page, "Stop", "is being stopped")
    expect(page.locator("h1 .badge")).to_have_text("Pruned")

    page.go_back()
    page.locator("#trials").get_by_role("link", name="2", exact=True).click()
    expect(page.locator("#log pre")).to_contain_text(NASTY)
    touch("go")
    expect(page.locator("#log pre")).to_contain_text("step 4  score=12")
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")
    press(page, "Retry")
    expect(page.locator("#toast")).to_contain_text("only a failed or stopped trial can be retried")
    with page.expect_download(timeout=120_000) as download:
        page.get_by_role("button", name="Download ckpt-4").click()
    with tarfile.open(download.value.path()) as packed:
        assert [packed.extractfile(each).read() for each in packed if each.isfile()] == [b"4"]

    page.get_by_role("link", name="← test").click()
    until_phases(page, "Pruned", "Succeeded", "Succeeded", "Succeeded")
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")
    expect(page.locator("#winner .score")).to_have_text("16")
