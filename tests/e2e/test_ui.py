"""`rlsweep ui` on the cluster, in Chromium, with the rights of an ordinary user."""

import contextlib
import json

import pytest
from playwright.sync_api import expect

from browser import WIDE_SWEEP, chromium, lines, press, ui_process, watched_page
from command_line import RLSWEEP, until
from live_story import watch_and_steer
from sweeps import SCORE, grid, python
from tenant import kubectl_proxy

COUNTER = """
from ray.tune import Trainable

class Counter(Trainable):
    def step(self):
        return {"score": self.iteration, "loss": 10 - self.iteration}
    def save_checkpoint(self, folder):
        pass
"""


@pytest.fixture
def page():
    with chromium() as browser, watched_page(browser) as opened:
        yield opened


def test_a_sweep_is_watched_and_steered(tenant, user, page):
    tenant.submit(**WIDE_SWEEP)
    with ui_process(*user, "ui") as url:
        watch_and_steer(
            page, url, lambda name: tenant.file(f"{tenant.sweep()['status']['folder']}/{name}").touch()
        )
        page.locator("#trials").get_by_role("link", name="1", exact=True).click()
        expect(page.locator("#attempts tbody tr").first).to_contain_text("rlsweep-test-worker")
        tenant.kubectl("delete", "sweep", "test")
        expect(page.locator("#banner")).to_contain_text("There is no Sweep test")


def test_a_viewer_sees_why_a_sweep_stalls_and_why_they_cannot_steer_it(tenant, user, page):
    tenant.kubectl("delete", "rolebinding", "user")
    tenant.kubectl(
        "create", "rolebinding", "viewer", "--clusterrole=view", f"--serviceaccount={tenant.name}:user"
    )
    tenant.submit("stuck", trainer=python(""), resources={"limits": {"nvidia.com/gpu": 64}})
    tenant.submit(
        trainer=python("report(1, score=params['x'], loss=7)"), parameters=grid(x=[1]), objective=SCORE
    )
    stalled = tenant.until_condition("Stalled", "stuck")
    with ui_process(*user, "ui") as url:
        page.goto(url)
        expect(page.locator("#sweeps")).to_contain_text(f"Stalled ({stalled['reason']})")
        page.get_by_role("link", name="stuck").click()
        expect(page.get_by_role("button", name="Suspend")).to_be_disabled()
        press(page, "Suspend")
        expect(page.locator("#toast")).to_contain_text(f"You may not patch Sweeps in namespace {tenant.name}")
        uid = tenant.sweep("stuck")["metadata"]["uid"]
        forced = page.request.post(
            f"{url.replace('?', 'api/action?')}&sweep=stuck", data={"name": "suspend", "uid": uid}
        )
        assert "forbidden" in forced.json()["refusal"] and not tenant.sweep("stuck")["spec"]["suspend"]
        page.goto(f"{url}#sweep=test&y=loss")
        page.wait_for_selector("#curves .js-plotly-plot")
        until(lambda: list(lines(page).values()) == [([1], [7])], 120)
    with ui_process(*user, "ui", "-A") as url:
        page.goto(url)
        expect(page.locator("#banner")).to_contain_text("cannot list resource")


def test_the_bundled_trainers_curves_come_from_its_claim_once_its_pods_are_gone(tenant, user, page, tmp_path):
    (tmp_path / "counter.py").write_text(COUNTER)
    tenant.kubectl("create", "configmap", "counter", "--from-file", tmp_path / "counter.py")
    trainer = {"trainable": "counter:Counter", "code": {"configMapName": "counter"}}
    tenant.submit(trainer=trainer, objective=SCORE, stop={"training_iteration": 3})
    tenant.result(seconds=300)
    for pods in (1, 0):
        tenant.wait(lambda pods=pods: len(tenant.children("pods")) == pods)
        with ui_process(*user, "ui") as url:
            page.goto(f"{url}#sweep=test&y=loss")
            page.wait_for_selector("#curves .js-plotly-plot")
            until(lambda: list(lines(page).values()) == [([1, 2, 3], [10, 9, 8])], 120)
        readers = [each for each in tenant.events() if "rlsweep-reader" in each["involvedObject"]["name"]]
        assert bool(readers) == (not pods)
        tenant.kubectl("delete", "jobs", "--all")


def test_a_lost_cluster_is_shown_and_what_happened_meanwhile_too(tenant, page, tmp_path):
    tenant.submit(trainer=python("report(1, score=5)"), objective=SCORE, suspend=True, trialsPerPod=2)
    with contextlib.ExitStack() as stack:
        with kubectl_proxy() as address:
            config = {
                "clusters": [{"name": "c", "cluster": {"server": address}}],
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
                "current-context": "c",
            }
            (tmp_path / "config").write_text(json.dumps(config))
            url = stack.enter_context(ui_process(RLSWEEP, "ui", "-A", "--kubeconfig", tmp_path / "config"))
            page.goto(url)
            page.get_by_label("Find").fill(tenant.name)
            page.get_by_role("link", name=f"{tenant.name}/test").click()
            expect(page.locator("h1 .badge")).to_have_text("Suspended")
        expect(page.locator("#banner")).to_contain_text("The cluster is not responding")
        tenant.edit(suspend=False)
        tenant.result()
        with kubectl_proxy(int(address.rpartition(":")[2])):
            expect(page.locator("#winner .score")).to_have_text("5")
            expect(page.locator("#banner")).to_be_empty()
            page.locator("#trials").get_by_role("link", name="0", exact=True).click()
            expect(page.locator("#log pre")).to_contain_text("step 1  score=5")
