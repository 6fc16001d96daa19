import json

import pytest

from bad_sweeps import BAD_SPECS
from rlsweep.api.loading import parse_sweep
from rlsweep.client.definition import load
from sweeps import ROOT, SCORE, grid, manifest
from tenant import SYSTEM, Tenant, run


def try_to_create(text):
    return run("kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-", input=text, check=False)


@pytest.mark.parametrize("case", BAD_SPECS)
def test_a_bad_sweep_is_refused_at_apply_time(case):
    spec, field, words = BAD_SPECS[case]
    done = try_to_create(json.dumps(manifest(**spec)))
    assert done.returncode == 1
    assert field in done.stderr
    assert words in done.stderr


def test_a_name_ends_at_63_characters():
    assert "metadata.name" in try_to_create(json.dumps(manifest("a" * 64))).stderr


def test_every_example_is_accepted():
    run("kubectl", "create", "--dry-run=server", "-f", ROOT / "examples")


def test_a_file_means_the_same_to_kubectl_and_to_rlsweep(tmp_path):
    words = (
        '1e-5, "1e-5", 3e6, 1.0, 1., .5, -0.0, 1_000, 0x1F, 010, 09, 1:30, y, No, ~, 2030-01-01, 1e30, 1e999'
    )
    (tmp_path / "sweep.yaml").write_text(f"""
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata: {{name: numbers}}
spec:
  trainer: {{command: [x]}}
  config: {{base: &base {{z: 1, a: null, 3: on}}, copy: {{<<: *base, z: 2}}, big: 9007199254740993}}
  maxTrials: 1e1
  parameters:
    - {{name: a, values: [{words}, 18446744073709551616, "\\u00e9"]}}
    - {{name: b, float: {{min: 1e-5, max: 1.0, log: yes}}}}
    - {{name: c, int: {{min: 1.0, max: 3e6}}}}
""")
    stored = parse_sweep(json.loads(try_to_create((tmp_path / "sweep.yaml").read_text()).stdout))
    assert json.dumps(stored.spec.to_dict()) == json.dumps(load(tmp_path / "sweep.yaml").spec.to_dict())


def test_only_what_gives_scores_their_meaning_is_fixed(tenant):
    constants = {
        "objective": SCORE,
        "rankings": [SCORE | {"name": "a", "scope": "Best"}],
        "pruning": {"algorithm": "ASHA"},
        "search": {"algorithm": "Grid"},
    }
    task = {"name": "a", "config": {"env": {"id": "A"}}, "range": {"low": 0, "high": 1.5}}
    tenant.submit(**constants, config={"a": {"b": 1}}, tasks=[task], stop={"a": 1}, suspend=True)
    refused = {
        "config": {"config": {"a": {"b": 2}}},
        "tasks": {"tasks": [task | {"config": {"env": {"id": "B"}}}]},
        "objective.mode": {"objective": {"mode": "Min"}},
        "objective.metric": {"objective": None},
        "stop": {"stop": {"a": {"atMost": 1}}},
        "storage": {"storage": None},
        "search.seed": {"search": {"seed": 1}},
        "pruning.algorithm": {"pruning": None},
        "pruning.grace": {"pruning": {"grace": 1.5}},
        "rankings": {"rankings": [SCORE | {"name": "a"}]},
        "trainer.trainable": {"trainer": {"command": None, "trainable": "a:b"}},
    }
    for field, spec in refused.items():
        patch = ("patch", "sweep", "test", "--type=merge", "-p", json.dumps({"spec": spec}))
        assert f"{field} cannot change" in tenant.kubectl(*patch, check=False).stderr
    tenant.edit(objective={"goal": 3}, parameters=grid(x=[1]), trainer={"command": ["false"]}, retries=2)
    assert tenant.sweep()["metadata"]["generation"] == 2
    tenant.edit(tasks=[task], search={"first": [{"x": 1}]}, constraints=["x > 0"])
    tenant.edit(**json.loads(json.dumps(constants).lower()))
    assert tenant.sweep()["spec"]["objective"]["mode"] == "max"


def test_explain_is_useful():
    assert "Preemption is free" in run("kubectl", "explain", "sweep.spec.retries").stdout
    assert "latest checkpoint" in run("kubectl", "explain", "trial.status.checkpoint").stdout


def may(user, verb, resource, namespace="default"):
    resource, _, part = resource.partition("/")
    asked = ("auth", "can-i", verb, resource, f"--subresource={part}", "-n", namespace, f"--as={user}")
    return run("kubectl", *asked, check=False).stdout.strip() == "yes"


def test_the_operator_cannot_read_secrets_and_has_no_right_to_rbac_or_exec():
    operator = f"system:serviceaccount:{SYSTEM}:rlsweep"
    assert may(operator, "create", "jobs")
    forbidden = [("get", "secrets"), ("list", "secrets"), ("create", "rolebindings"), ("create", "pods/exec")]
    forbidden += [("get", "pods/exec"), ("create", "pods"), ("get", "configmaps"), ("update", "sweeps")]
    forbidden += [(verb, "secrets") for verb in ("watch", "update", "patch", "delete")]
    assert [right for right in forbidden if may(operator, *right)] == []


def test_editors_write_sweeps_and_only_read_trials(tenant):
    for role in ("view", "edit"):
        tenant.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}er")
    rights = [("list", "trials"), ("create", "sweeps"), ("delete", "trials"), ("update", "sweeps/status")]
    tenant.wait(lambda: may("editer", "list", "trials", tenant.name))
    assert [may("viewer", *right, tenant.name) for right in rights] == [True, False, False, False]
    assert [may("editer", *right, tenant.name) for right in rights] == [True, True, False, False]


def test_sweeps_in_the_operators_namespace_are_refused(proxy):
    own = Tenant(proxy, SYSTEM)
    own.submit("intruder")
    assert own.until_condition("Failed", "intruder")["reason"] == "NamespaceNotAllowed"
    assert own.trials("intruder") == []
    own.kubectl("delete", "sweep", "intruder")


def test_the_chart_refuses_unknown_values_and_can_add_a_service_monitor():
    template = ("helm", "template", "x", ROOT / "charts/rlsweep", "--kube-version=1.34.0")
    assert "storge" in run(*template, "--set=storge.claimName=a", check=False).stderr
    assert "kind: ServiceMonitor" in run(*template, "--set=metrics.serviceMonitor.enabled=true").stdout
    run("helm", "lint", "--strict", "--kube-version=1.34.0", ROOT / "charts/rlsweep")


@pytest.mark.parametrize("release", sorted(ROOT.glob("tests/fixtures/*/")), ids=lambda path: path.name)
def test_the_crds_still_take_all_that_a_release_stored(tenant, release):
    run("kubectl", "create", "--dry-run=server", "-f", release / "sweep.yaml")
    for stored in json.loads((release / "cluster-trials.json").read_text())["items"]:
        stored["metadata"] = {"name": stored["metadata"]["name"]}
        tenant.apply(stored, verb="create")
        status = json.dumps({"status": stored["status"]})
        tenant.kubectl(
            "patch", "trial", stored["metadata"]["name"], "--subresource=status", "--type=merge", "-p", status
        )
        assert tenant.get("trials", f"/{stored['metadata']['name']}")["status"] == stored["status"]
