"""Steering a sweep, building on it and keeping its results, as a user who has only the edit role."""

import json

import pytest

from command_line import RLSWEEP
from sweeps import SCORE, STEPPER, condition, grid, manifest, python
from tenant import PLAIN_IMAGE, run

HELD = {"trainer": python(STEPPER), "config": {"steps": 3, "hold": 3, "pause": 0}, "objective": SCORE}
GPU = {"limits": {"nvidia.com/gpu": 1}}


def as_json(*command):
    return json.loads(run(*command, "-o", "json").stdout)


def test_stop_and_retry_with_kubectl_and_with_the_command(tenant, user):
    tenant.submit(**HELD, parameters=grid(x=[1 / 3, 2 / 3]), parallelism=2)
    tenant.wait(lambda: tenant.statuses("step") == [2, 2])
    run("kubectl", *user[1:], "patch", "sweep", "test", "--type=merge", "-p", '{"spec": {"stopTrials": [1]}}')
    tenant.wait(lambda: tenant.statuses("reason") == [None, "Stopped"])
    # The file knows nothing of the stop, and must not undo it.
    tenant.submit(**HELD, parameters=grid(x=[1 / 3, 2 / 3]), parallelism=3)
    tenant.release()
    assert tenant.result()["best"]["value"] == 1
    assert tenant.kubectl("get", "trials").stdout.splitlines()[2].split()[3] == "1.33333"
    run(*user, "retry", "test", 1)
    assert tenant.result()["best"]["value"] == 2
    assert (tenant.folder(tenant.trials()[1]) / "starts").read_text() == "1\n3\n"
    assert tenant.kubectl("get", "sweeps").stdout.splitlines()[1].split()[4] == "2"


def test_continue_export_and_delete(tenant, user, tmp_path):
    code = tmp_path / "code"
    code.mkdir()
    writable = "report(step, writable=os.access(resume or folder, os.W_OK))\n"
    (code / "train.py").write_text(python(STEPPER + writable)["command"][2])
    trainer = {"command": ["python", "train.py"], "image": PLAIN_IMAGE}
    spec = {"config": {"steps": 2, "pause": 0}, "parameters": grid(x=[1 / 3, 1 / 7]), "parallelism": 2}
    file = tmp_path / "sweep.yaml"
    file.write_text(
        json.dumps(manifest(trainer=trainer, objective=SCORE, storage={"claimName": "sweeps"}, **spec))
    )
    run(*user, "submit", file, "--code", code, "--wait")
    assert tenant.kubectl("get", "sweeps").stdout.splitlines()[1].split()[4] == "0.666667"
    # The winner did not run this code, so its continuation must not either.
    (code / "train.py").write_text("raise SystemExit(1)")
    run(*user, "submit", file, "--code", code)
    later = as_json(*user, "continue", "test", "--name", "longer", "--set", "config.steps=3", "--wait")
    assert (later["status"]["best"]["step"], later["status"]["best"]["value"]) == (3, 1)
    assert tenant.statuses("metrics", "longer")[0]["writable"] == 0

    history, folder = as_json(*user, "history", "test"), tenant.file(tenant.sweep()["status"]["folder"])
    run(*user, "export", "test", "--out", tmp_path / "saved")
    run(*user, "delete", "test", "--files", "--yes")
    assert (tenant.sweep(), folder.exists()) == (None, False)
    assert tenant.file(later["status"]["best"]["checkpoint"]).read_text() == "3"
    assert tenant.get("configmaps", "/" + later["spec"]["trainer"]["code"]["configMapName"])
    assert as_json(RLSWEEP, "history", tmp_path / "saved/test") == history
    run(RLSWEEP, "pull", tmp_path / "saved/test", "--out", tmp_path / "pulled")
    assert (tmp_path / "pulled/ckpt-2").read_text() == "2"


def test_the_budget_counts_a_pods_gpu_and_can_be_raised(tenant):
    tenant.submit(**HELD, resources=GPU, maxGPUHours=1)
    tenant.wait(lambda: tenant.statuses("step") == [2])
    tenant.edit(maxGPUHours=4 / 3600)
    status = tenant.result()
    assert (condition({"status": status}, "Complete")["reason"], status["best"]["value"]) == (
        "BudgetExhausted",
        2,
    )
    assert status["gpuHours"] * 3600 == pytest.approx(tenant.statuses("runningSeconds")[0], rel=1e-4)
    tenant.release()
    tenant.edit(maxGPUHours=1, resources=None)
    assert (tenant.result()["best"]["value"], tenant.result()["gpuHours"]) == (3, status["gpuHours"])


def test_a_restore_trains_nothing_and_a_deleted_trial_is_noticed(tenant):
    tenant.submit(
        trainer=python("report(score=params['x'])"), objective=SCORE, parameters=grid(x=[1, 2]), parallelism=2
    )
    tenant.result()
    # Generations start again from 1.
    tenant.edit(retries=1)
    before, backup = tenant.result(), [tenant.sweep(), *tenant.trials()]
    tenant.kubectl("delete", "sweep", "test", "--cascade=foreground")
    tenant.wait(lambda: not tenant.trials() and not tenant.children("jobs"))

    for body in backup:
        kept = {
            key: value for key, value in body["metadata"].items() if key in ("name", "labels", "annotations")
        }
        tenant.apply(body | {"metadata": kept}, verb="create")
        patch = json.dumps({"status": body["status"]})
        tenant.kubectl(
            "patch", body["kind"], kept["name"], "--subresource=status", "--type=merge", "-p", patch
        )
    tenant.wait(lambda: any(event["reason"] == "Restored" for event in tenant.events()))
    after = tenant.result()
    assert [after[key] for key in ("best", "trials", "folder")] == [
        before[key] for key in ("best", "trials", "folder")
    ]
    owners = {trial["metadata"]["ownerReferences"][0]["uid"] for trial in tenant.trials()}
    assert owners == {tenant.sweep()["metadata"]["uid"]}

    tenant.kubectl("delete", "trial", before["best"]["trial"])
    tenant.until_condition("Degraded", words="TrialsDeleted", seconds=30)
    tenant.edit(parallelism=3)
    assert (tenant.result()["best"], tenant.children("jobs")) == (before["best"], [])
    tenant.edit(parameters=grid(x=[1, 2, 0]))
    assert tenant.result()["best"] == before["best"]
    assert [trial["spec"]["parameters"]["x"] for trial in tenant.trials()] == [1, 0]
