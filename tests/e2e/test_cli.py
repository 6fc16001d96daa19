"""The commands on a cluster, as a user who has the built-in edit role in one namespace and no more."""

import json
import subprocess
from urllib.parse import urlsplit

from socks_proxy import SocksProxy
from sweeps import SCORE, STEPPER, grid, manifest, python, reports_in
from tenant import PLAIN_IMAGE, WORKERS, run

TRAIN = """
import json, os, random
from pkg import factor
folder = os.environ["RLSWEEP_TRIAL_DIR"]
x = json.load(open(folder + "/params.json"))["x"]
for step in (1, 2):
    os.mkdir(f"{folder}/c{step}")
    open(f"{folder}/c{step}/weights", "wb").write(random.Random(x + step).randbytes(5_000_000))
    metrics = {"score": x * factor, "loss": x * step}
    print("RLSWEEP", json.dumps({"checkpoint": f"c{step}", "metrics": metrics}))
"""


def write(file, trainer, *others, **spec):
    sweep = manifest(
        trainer=trainer | {"image": PLAIN_IMAGE}, objective=SCORE, storage={"claimName": "sweeps"}, **spec
    )
    file.write_text("\n---\n".join(map(json.dumps, [sweep, *others])))
    return file


def test_from_submit_with_code_to_pull_and_delete(tenant, user, tmp_path):
    code = tmp_path / "code"
    (code / "pkg").mkdir(parents=True)
    (code / "train.py").write_text(TRAIN)
    (code / "pkg/__init__.py").write_text("factor = 10")
    file = write(
        tmp_path / "s.yaml",
        {"command": ["python", "train.py"]},
        parameters=grid(x=[1, 2]),
        config={"a": None},
        stop={"step": 9, "loss": {"atMost": -1}},
    )
    submit = [*user, "submit", file, "--code", code, "--set", "parallelism=2"]
    done = json.loads(run(*submit, "--wait", "-o", "json").stdout)
    assert (done["status"]["best"]["value"], done["spec"]["config"]) == (20, {"a": None})
    assert run(*submit).stdout == "sweep/test unchanged\n"
    (code / "new.py").touch()
    refused = run(*submit, "--set", "config.a=1", check=False)
    assert (refused.returncode, "config cannot change" in refused.stderr) == (2, True)
    packed = "?labelSelector=rlsweep.dev/code-of"
    assert len(tenant.get("configmaps", packed)["items"]) == 1

    question = ["test", "--metric", "loss", "--mode", "min", "--scope", "best"]
    best = json.loads(run(*user, "best", *question, "-o", "json").stdout)
    assert (best["value"], best["step"]) == (1, 1)
    run(*user, "pull", *question, "--out", tmp_path / "pulled")
    assert (tmp_path / "pulled/weights").read_bytes() == (
        tenant.file(best["checkpoint"]) / "weights"
    ).read_bytes()
    failed = run(
        *user, "pull", "test", "--reader-image", "Not An Image", "--out", tmp_path / "no", check=False
    )
    assert (failed.returncode, "--reader-image" in failed.stderr) == (2, True)
    for kind in ("pods", "jobs"):
        assert tenant.get(kind, "?labelSelector=rlsweep.dev/reader")["items"] == []

    assert done["status"]["folder"] in run(*user, "delete", "test").stdout
    tenant.wait(lambda: not tenant.get("configmaps", packed)["items"])


def test_suspend_resume_extend_and_follow(tenant, user, tmp_path):
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "beside"}}
    spec = {"config": {"steps": 2, "hold": 2, "pause": 0}, "parameters": grid(x=[1, 2]), "maxTrials": 1}
    run(*user, "submit", write(tmp_path / "s.yaml", python(STEPPER), other, **spec))
    assert tenant.get("configmaps", "/beside")
    with subprocess.Popen([*user, "logs", "test", "-f"], stdout=subprocess.PIPE, text=True) as logs:
        try:
            lines = [logs.stdout.readline()]
            run(*user, "suspend", "test")
            tenant.wait(lambda: tenant.sweep()["status"]["phase"] == "Suspended")
            assert run(*user, "extend", "test", "--trials", 1).stdout == "sweep/test extended to 2 trials\n"
            assert (
                "already covers every configuration"
                in run(*user, "extend", "test", "--trials", 1, check=False).stderr
            )
            tenant.release()
            run(*user, "resume", "test")
            assert "best: 4 at step 2" in run(*user, "watch", "test").stdout
            lines += logs.stdout
        finally:
            logs.kill()
    names = [trial["metadata"]["name"] for trial in tenant.trials()]
    assert sorted(line.split()[0] for line in lines) == [f"[{name}]" for name in names for _ in range(2)]
    assert run(*user, "list").stdout.splitlines()[1].split()[:4] == ["test", "Succeeded", "0", "2/2"]


def test_logs_says_what_it_waits_for(tenant, user, tmp_path):
    nowhere = {"spec": {"nodeSelector": {"pool": "none"}}}
    run(*user, "submit", write(tmp_path / "s.yaml", python("print(1)"), podTemplate=nowhere))
    tenant.until_condition("Stalled", words="Unschedulable")
    assert "is Pending (Unschedulable): " in run(*user, "logs", "test").stderr
    for trial, words in (([], "Stalled (Unschedulable): "), (["0"], "is waiting (Unschedulable): ")):
        with subprocess.Popen(
            [*user, "logs", "test", *trial, "-f"], stderr=subprocess.PIPE, text=True
        ) as logs:
            try:
                assert words in logs.stderr.readline()
            finally:
                logs.terminate()
            assert (logs.stderr.read(), logs.wait()) == ("", 143)


def test_waiting_exits_1_for_a_failure_even_if_the_sweep_is_deleted_as_it_ends(user, tmp_path):
    file = write(tmp_path / "s.yaml", python("raise KeyError('lr')"), ttlSecondsAfterFinished=0)
    done = run(*user, "submit", file, "--wait", "-o", "json", check=False)
    assert (done.returncode, json.loads(done.stdout)["status"]["phase"]) == (1, "Failed")


def test_behind_a_socks_proxy_that_drops_connections_in_silence(tenant, user, tmp_path):
    config = json.loads((tmp_path / "kubeconfig").read_text())
    cluster = config["clusters"][0]["cluster"]
    with SocksProxy(("127.0.0.1", urlsplit(cluster["server"]).port)) as proxy:
        cluster |= {"server": "https://kubernetes:6443", "proxy-url": proxy.url}
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        run("kubectl", "--kubeconfig", tmp_path / "kubeconfig", "get", "sweeps")
        run(*user, "submit", write(tmp_path / "s.yaml", python(STEPPER), config={"steps": 3, "hold": 2}))
        with subprocess.Popen([*user, "logs", "test", "-f"], stdout=subprocess.PIPE, text=True) as logs:
            try:
                lines = [logs.stdout.readline()]
                proxy.drop_silently()
                tenant.release()
                lines += logs.stdout
                assert logs.wait() == 0
            finally:
                logs.kill()
        assert [report["metrics"]["score"] for report in reports_in("".join(lines))] == [1, 2, 3]
        run(*user, "pull", "test", "--out", tmp_path / "pulled")
        assert ((tmp_path / "pulled/ckpt-3").read_text(), proxy.names) == ("3", {"kubernetes"})


def test_pull_waits_for_a_node_and_for_its_image_and_says_so(tenant, user, tmp_path):
    label, late = f"example.com/{tenant.name}", f"127.0.0.1:9/{tenant.name}:1"
    term = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
    tenant.add_claim("pool", nodeAffinity={"required": {"nodeSelectorTerms": [term]}})
    run("kubectl", "label", "node", WORKERS[0], f"{label}=yes")
    tenant.submit(
        trainer=python(STEPPER), config={"steps": 1}, objective=SCORE, storage={"claimName": "pool"}
    )
    tenant.result()
    run("kubectl", "label", "node", WORKERS[0], f"{label}-")

    command = [*user, "pull", "test", "--reader-image", late, "--out", tmp_path / "pulled"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as pull:
        try:
            assert any("waiting for a node to be free or to be added" in line for line in pull.stderr)
            run("kubectl", "label", "node", WORKERS[0], f"{label}=yes")
            assert any(f"waiting for the image {late}, which cannot" in line for line in pull.stderr)
            run("docker", "exec", WORKERS[0], "ctr", "-n", "k8s.io", "images", "tag", PLAIN_IMAGE, late)
            assert pull.wait() == 0
        finally:
            pull.kill()
    assert (tmp_path / "pulled/ckpt-1").read_text() == "1"


def test_pull_turns_to_a_public_image_if_the_operators_cannot_be_pulled(tenant, user, tmp_path):
    public = "docker.io/library/python:3.11-slim"
    for node in WORKERS:
        run("docker", "exec", node, "ctr", "-n", "k8s.io", "images", "tag", "--force", PLAIN_IMAGE, public)
    tenant.submit(
        trainer=python(STEPPER), config={"steps": 1}, objective=SCORE, storage={"claimName": "sweeps"}
    )
    tenant.result()
    # A trial's Job names the operator's image too.
    tenant.kubectl("delete", "jobs", "--all")
    private = json.dumps({"status": {"readerImage": "127.0.0.1:9/private:1"}})
    tenant.kubectl("patch", "sweep", "test", "--subresource=status", "--type=merge", "-p", private)

    run(*user, "pull", "test", "--out", tmp_path / "pulled")
    assert (tmp_path / "pulled/ckpt-1").read_text() == "1"
    tenant.wait(lambda: '"python:3.11-slim" already present' in tenant.kubectl("get", "events").stdout)
