import json

import yaml

from command_line import RLSWEEP
from sweeps import ROOT, SCORE, STEPPER, condition, grid, python
from tenant import PLAIN_IMAGE, run

QUICK = python("report(score=params.get('x', 1))")
SHELL_REPORT = """echo 'RLSWEEP {"metrics": {"score": 7}}'"""


def test_a_sweep_from_apply_to_deletion(tenant):
    tenant.submit(
        trainer=python(STEPPER),
        config={"steps": 2},
        parameters=grid(x=[1, 3, 2]),
        objective=SCORE,
        parallelism=2,
    )
    tenant.kubectl("wait", "--for=condition=Complete", "sweep/test", "--timeout=180s")
    status, trials = tenant.result(), tenant.trials()
    name = trials[1]["metadata"]["name"]
    uri = f"{status['folder']}/{name}/ckpt-2"
    best = {
        "trial": name,
        "parameters": {"x": 3},
        "value": 6,
        "step": 2,
        "checkpoint": uri,
        "checkpointStep": 2,
        "provenance": trials[1]["status"]["provenance"],
    }
    assert (status["best"], tenant.file(uri).read_text()) == (best, "2")
    assert (tenant.job_outcomes(), len(tenant.children("pods"))) == (["Complete"] * 3, 3)

    header, row = (line.split() for line in tenant.kubectl("get", "sweeps", "-o", "wide").stdout.splitlines())
    # They are empty unless trials have used GPUs, and unless seeds of the best have failed.
    assert (header.pop(), header.pop()) == ("GPU-HOURS", "FAILED-SEEDS")
    shown = dict(zip(header, row, strict=True))
    del shown["AGE"]
    assert list(shown.values()) == ["test", "Succeeded", "0", "3/3", "6", name, uri]
    assert tenant.kubectl("get", "trials").stdout.splitlines()[2].split()[:5] == [
        name,
        "Succeeded",
        "2",
        "6",
        '{"x":3}',
    ]
    listed = json.loads(run(RLSWEEP, "trials", "test", "-n", tenant.name, "-o", "json").stdout)
    assert [trial["status"]["value"] for trial in listed] == [2, 6, 4]
    tenant.wait(lambda: {"Started", "TrialsEnded"} <= {event["reason"] for event in tenant.events()})

    tenant.kubectl("delete", "sweep", "test")
    tenant.submit(trainer=python("report(score=len(os.listdir(folder + '/..')))"), objective=SCORE)
    again = tenant.result()
    assert (again["best"]["value"], again["folder"] != status["folder"]) == (1, True)
    tenant.wait(lambda: [len(tenant.children(plural)) for plural in ("trials", "jobs", "pods")] == [1, 1, 1])
    assert tenant.file(uri).exists()


def test_the_pod_honours_the_contract_and_the_template(tenant):
    code = """
        open(folder + "/params.json", "a").close()
        token = os.path.exists("/var/run/secrets/kubernetes.io")
        seen = [sys.argv[1:], params, os.environ["EXTRA"], os.getuid(), token]
        json.dump(seen, open(folder + "/seen", "w"))
        report(checkpoint="../../elsewhere", score=1)
    """
    nasty = "$(RLSWEEP_SEED) $$ ${trial.name} '\"; ü"
    trainer = python(code)
    trainer["command"].append("${params.a}")
    container = {"name": "trainer", "env": [{"name": "EXTRA", "value": "given"}]}
    template = {
        "metadata": {"labels": {"team": "rl"}},
        "spec": {"containers": [container], "securityContext": {"runAsUser": 4321}},
    }
    tenant.submit(trainer=trainer, parameters=grid(a=[nasty]), objective=SCORE, podTemplate=template)
    assert "checkpoint" not in tenant.result()["best"]
    seen = json.loads((tenant.folder(tenant.trials()[0]) / "seen").read_text())
    assert seen == [[nasty], {"a": nasty}, "given", 4321, False]
    assert tenant.children("pods")[0]["metadata"]["labels"]["team"] == "rl"


def test_the_plain_script_example(tenant):
    tenant.kubectl("create", "configmap", "plain-script", "--from-file", ROOT / "examples/plain_script.py")
    sweep = yaml.safe_load((ROOT / "examples/plain-script.yaml").read_text())
    tenant.submit(**sweep["spec"])
    assert tenant.result()["best"]["parameters"] == {"optimizer.lr": 0.4, "memory": "128Mi"}
    limits = [
        pod["spec"]["containers"][0]["resources"]["limits"]["memory"] for pod in tenant.children("pods")
    ]
    assert limits == ["128Mi", "256Mi"] * 2


def test_the_longest_names_stay_apart_and_the_shortest_trials_are_seen(tenant):
    names = ["a" * 62 + end for end in "12"]
    for name in names:
        tenant.submit(name, trainer={"command": ["sh", "-c", SHELL_REPORT]}, objective=SCORE)
    results = [tenant.result(name)["best"] for name in names]
    assert [best["value"] for best in results] == [7, 7]
    assert results[0]["trial"] != results[1]["trial"]


def test_without_storage_no_checkpoint_is_named_and_a_condition_says_why(tenant):
    at_home = "import getpass; open(os.path.expanduser('~/' + getpass.getuser()), 'w')"
    tenant.submit(trainer=python(at_home + STEPPER), config={"steps": 1}, objective=SCORE, storage=None)
    assert "checkpoint" not in tenant.result()["best"]
    assert condition(tenant.sweep(), "Degraded")["reason"] == "NoStorage"


def test_a_stop_ends_a_program_and_takes_the_checkpoint_that_it_saves(tenant):
    code = """
        signal.signal(signal.SIGTERM, lambda *_: (report(3, "saved"), sys.exit(9)))
        while True:
            report(score=1)
            time.sleep(0.05)
    """
    tenant.submit(trainer=python(code), objective=SCORE, stop={"step": 3})
    best = tenant.result()["best"]
    assert (best["step"], best["checkpointStep"]) == (3, 3)


def test_a_sidecar_does_not_hold_a_trial_open(tenant):
    context = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    sidecar = {
        "name": "sidecar",
        "image": PLAIN_IMAGE,
        "command": ["sleep", "9999"],
        "securityContext": context,
    }
    tenant.submit(trainer=QUICK, objective=SCORE, podTemplate={"spec": {"containers": [sidecar]}})
    tenant.result()
    tenant.wait(lambda: tenant.children("pods")[0]["status"]["phase"] != "Running")


def test_a_malformed_sweep_fails_alone_and_can_be_mended(tenant):
    tenant.submit("huge", trainer=QUICK, parameters=grid(**{f"p{n}": range(10) for n in range(12)}))
    tenant.submit("deep", config=json.loads('{"a":' * 200 + "1" + "}" * 200))
    tenant.submit("odd", podTemplate={"spec": {"containers": "trainer"}})
    assert "set maxTrials" in tenant.until_condition("Failed", "huge")["message"]
    assert "spec.config: is nested" in tenant.until_condition("Failed", "deep")["message"]
    assert "podTemplate.spec.containers" in tenant.until_condition("Stalled", "odd")["message"]
    tenant.edit("huge", maxTrials=1)
    assert tenant.result("huge")["trials"]["succeeded"] == 1


def test_a_job_that_only_has_the_right_name_is_not_adopted(tenant):
    tenant.submit(trainer=QUICK, objective=SCORE, suspend=True)
    tenant.until_condition("Suspended")
    name = tenant.sweep()["status"]["folder"].rpartition("/")[2] + "-0"
    pod = {"restartPolicy": "Never", "containers": [{"name": "trainer", "image": PLAIN_IMAGE}]}
    tenant.create("Job", name, "batch/v1", spec={"suspend": True, "template": {"spec": pod}})
    tenant.edit(suspend=False)
    assert tenant.until_condition("Stalled")["reason"] == "NameTaken"
    tenant.kubectl("delete", "job", name)
    tenant.result()
