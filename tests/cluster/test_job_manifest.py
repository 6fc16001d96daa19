"""A trial's Job, once the admin's and the Sweep's podTemplate are merged into it."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import Playground
from rlsweep.cluster.workloads.job_manifest import job_for
from rlsweep.cluster.workloads.pod_template import BadTemplate
from rlsweep.runtime.contract import Site, launch_for
from simulated_cluster import SETTINGS

COMMAND, BUNDLED = {"command": ["run", "${trial.checkpoint}"]}, {"trainable": "user:train"}
either_trainer = pytest.mark.parametrize("trainer", [COMMAND, BUNDLED], ids=["command", "bundled"])


def pod_of(admin=None, folder_exists=False, **spec):
    play = Playground(**spec)
    chosen = SETTINGS.model_copy(update={"pod_template": admin or {}})
    return job_for(play.sweep, play[0], chosen, folder_exists)["spec"]["template"]["spec"]


def template(pod=None, **container):
    return {"spec": {"containers": [{"name": "trainer", **container}], **(pod or {})}}


def env_of(container):
    return {variable["name"]: variable.get("value") for variable in container["env"]}


def mounts_of(container):
    return {mount["mountPath"]: mount for mount in container["volumeMounts"]}


def claim_volume(name, claim="claim", **more):
    return {"name": name, "persistentVolumeClaim": {"claimName": claim, **more}}


@pytest.mark.parametrize("by_admin", [False, True])
@pytest.mark.parametrize(
    ("limits", "merged", "gpus"),
    [
        ({}, {}, 0),
        ({}, {"limits": {"nvidia.com/gpu": 2}}, 2),
        ({}, {"limits": {"amd.com/gpu": 1}}, 1),
        ({}, {"limits": {"nvidia.com/mig-1g.5gb": 1}}, 1),
        ({}, {"claims": [{"name": "gpu"}]}, 1),
        ({"nvidia.com/gpu": 2}, {"claims": [{"name": "network"}]}, 2),
        ({"nvidia.com/gpu": 1}, {"limits": {"nvidia.com/gpumem": 3000}}, 1),
        ({"nvidia.com/gpu": 1}, {"limits": {"nvidia.com/gpu": 4}}, 4),
        ({"nvidia.com/gpu": 1}, {"limits": {"nvidia.com/gpu": None}}, 0),
    ],
)
def test_gpus_are_counted_after_the_merge(limits, merged, gpus, by_admin):
    spec = {
        "resources": {"limits": limits},
        "admin" if by_admin else "podTemplate": template(resources=merged),
    }
    command, bundled = (env_of(pod_of(trainer=t, **spec)["containers"][0]) for t in (COMMAND, BUNDLED))
    training = json.loads(bundled["RLSWEEP_SETUP"])["training"]
    assert training["resources"]["nvidia.com/gpu"] == gpus
    assert training.get("gpusByClaim", False) == ("claims" in merged and not limits)
    assert (
        command.get("NVIDIA_VISIBLE_DEVICES")
        == bundled.get("NVIDIA_VISIBLE_DEVICES")
        == (None if gpus else "void")
    )
    if not by_admin:
        play = Playground(**spec)
        assert launch_for(play.sweep, play[0], Site("", "python", "", 1)).gpus == gpus


@pytest.mark.parametrize(
    ("chosen", "plain"),
    [
        ({}, True),
        ({"command": ["/opt/env/bin/python", "-m", "rlsweep_trainer"]}, False),
        ({"env": [{"name": "PATH", "value": "/opt/env/bin"}]}, False),
    ],
)
def test_the_sweeps_folder_is_made_in_an_image_that_has_python(chosen, plain):
    pod = pod_of(trainer=BUNDLED | {"image": "own"}, podTemplate=template(**chosen))
    assert pod["initContainers"][0]["image"] == ("own" if plain else SETTINGS.operator_image)


def test_a_variable_that_the_template_sets_keeps_its_value():
    own = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}
    env = pod_of(podTemplate=template(env=[own]))["containers"][0]["env"]
    assert [variable for variable in env if variable["name"] == own["name"]] == [own]


@either_trainer
def test_a_claim_that_is_named_twice_becomes_one_volume(trainer):
    volumes = [claim_volume("data", readOnly=True), claim_volume("a", "other"), claim_volume("b", "other")]
    mounts = [{"name": name, "mountPath": f"/{name}", "subPath": name} for name in ("data", "a", "b")]
    fetch = {"name": "fetch", "image": "i", "volumeMounts": mounts}
    pod = pod_of(
        trainer=trainer,
        podTemplate=template({"volumes": volumes, "initContainers": [fetch]}, volumeMounts=mounts),
    )
    claims = [volume for volume in pod["volumes"] if "persistentVolumeClaim" in volume]
    assert claims == [claim_volume("rlsweep-files"), claim_volume("a", "other")]
    for container in (pod["containers"][0], pod["initContainers"][-1]):
        assert [mounts_of(container)[path] for path in ("/data", "/a", "/b")] == [
            mounts[0] | {"name": "rlsweep-files", "readOnly": True},
            mounts[1],
            mounts[2] | {"name": "a"},
        ]
    assert "readOnly" not in mounts_of(pod["containers"][0])["/rlsweep/sweep"]


@either_trainer
def test_only_our_init_container_sees_the_whole_claim_and_nothing_runs_as_root(trainer):
    pod = pod_of(trainer=trainer)
    [init], [container] = pod["initContainers"], pod["containers"]
    files = [[m for m in c["volumeMounts"] if m["name"] == "rlsweep-files"] for c in (init, container)]
    assert files == [
        [{"name": "rlsweep-files", "mountPath": "/rlsweep/claim"}],
        [{"name": "rlsweep-files", "mountPath": "/rlsweep/sweep", "subPath": "test"}],
    ]
    assert env_of(init).get("RLSWEEP_TRIAL_DIR", init["command"][-1]).startswith("/rlsweep/claim/test")
    assert pod["securityContext"]["runAsNonRoot"] and init["securityContext"] == container["securityContext"]
    assert len(pod_of(trainer=trainer, folder_exists=True)["initContainers"]) == (trainer is COMMAND)


@pytest.mark.parametrize("mode", [0o755, 0o775])
def test_the_sweeps_folder_gets_the_mode_of_the_claim_and_is_made_once(tmp_path, mode):
    _, *arguments, _ = pod_of(trainer=BUNDLED)["initContainers"][0]["command"]
    tmp_path.chmod(mode)
    for name in "ab":
        subprocess.run([sys.executable, "-S", *arguments, tmp_path / "test"], check=True)
        (tmp_path / "test" / name).touch()
    assert ((tmp_path / "test").stat().st_mode & 0o777, sorted(os.listdir(tmp_path / "test"))) == (
        mode,
        ["a", "b"],
    )


@either_trainer
def test_an_init_container_passes_any_limit_range_that_the_trainer_does(trainer):
    def resources(given):
        return pod_of(trainer=trainer, podTemplate=template(resources=given))["initContainers"][0][
            "resources"
        ]

    amounts = {"limits": {"memory": "256Mi"}, "requests": {"cpu": "50m", "memory": "128Mi"}}
    assert resources(amounts | {"limits": {"memory": "256Mi", "nvidia.com/gpu": 1}}) == amounts
    assert resources({}) == {"limits": {}, "requests": {}}
    assert resources({"limits": {"memory": "16Mi"}})["limits"] == {"memory": str(96 * 2**20)}


def shaped(shape):
    """Values with some of that shape's parts, any of which may be of the wrong type."""
    junk = st.sampled_from([None, 0, True, "text", [], {}, [1], [{}], {"a": None}])
    if isinstance(shape, dict):
        named = {key: st.sampled_from(shape[key]) for key in shape.keys() & {"name", "mountPath"}}
        others = {key: shaped(part) for key, part in shape.items() if key not in named}
        fitting = st.fixed_dictionaries(named, optional=others)
    else:
        fitting = st.lists(shaped(shape[0]), max_size=2) if isinstance(shape, list) else st.just(shape)
    return st.integers(0, 7).flatmap(lambda draw: junk if draw == 7 else fitting)


CONTAINER = {
    "name": ("trainer", "prepare"),
    "image": "i",
    "command": ["run"],
    "env": [{"name": ("RLSWEEP_TRIAL_DIR", "RLSWEEP_CHECKPOINT", "RLSWEEP_SETUP"), "value": "v"}],
    "resources": {
        "limits": {"memory": "1Mi", "amd.com/gpu": 1},
        "requests": {"cpu": 1},
        "claims": [{"name": ("gpu",)}],
    },
    "volumeMounts": [
        {"name": ("data", "rlsweep-files"), "mountPath": ("/rlsweep/sweep", "/data"), "subPath": "s"}
    ],
    "securityContext": {"runAsUser": 0},
}
POD = {
    "containers": [CONTAINER],
    "initContainers": [CONTAINER],
    "volumes": [claim_volume(("data", "rlsweep-files"), readOnly=True)],
    "securityContext": {"runAsUser": 0},
    "schedulingGates": [{"name": ("own",)}],
}


@either_trainer
@settings(max_examples=200)
@given(pod=shaped(POD), metadata=shaped({"labels": {"a": "b"}}))
def test_any_template_gives_a_job_or_is_refused_by_name(trainer, pod, metadata):
    play = Playground(trainer=trainer, podTemplate={"spec": pod, "metadata": metadata})
    before = play.sweep.to_dict()
    with contextlib.suppress(BadTemplate):
        job = job_for(play.sweep, play[0], SETTINGS)
        volumes = job["spec"]["template"]["spec"].get("volumes", [])
        claims = [volume.get("persistentVolumeClaim") for volume in volumes]
        assert sum(isinstance(claim, dict) and claim.get("claimName") == "claim" for claim in claims) <= 1
    assert play.sweep.to_dict() == before


@pytest.mark.parametrize(
    ("trainer", "memory", "first"),
    [
        ({"command": ["/opt/conda/bin/python3.9", "a.py"]}, "1Gi", ["/opt/conda/bin/python3.9", "-S"]),
        ({"command": ["bash", "a.sh"]}, "1Gi", ["bash", "-c"]),
        ({"command": ["train", "a"], "reports": "TensorBoard"}, "32Mi", ["/bin/sh", "-c"]),
        # The image may have no shell, or no memory to spare.
        ({"command": ["train", "a"], "reports": "KeyValue"}, "1Gi", ["train", "a"]),
        ({"command": ["python", "a.py"]}, "32Mi", ["python", "a.py"]),
    ],
)
def test_the_launcher_is_used_only_where_it_is_safe_or_needed(trainer, memory, first):
    pod = pod_of(trainer=trainer | {"image": "theirs"}, resources={"limits": {"memory": memory}})
    command = pod["containers"][0]["command"]
    assert (command[:2], command[-2:]) == (first, trainer["command"])


@pytest.mark.parametrize(
    "start", [[sys.executable, "-c", "import sys; print(sys.argv[1])"], ["sh", "-c", 'echo "$0"']]
)
def test_a_command_still_runs_if_an_older_init_container_brings_no_launcher(start):
    command = pod_of(trainer={"command": [*start, "$(a) $$ 'b"]})["containers"][0]["command"]
    as_the_kubelet_runs_it = [word.replace("$$", "$") for word in command]
    assert subprocess.run(as_the_kubelet_runs_it, capture_output=True, text=True).stdout == "$(a) $$ 'b\n"
