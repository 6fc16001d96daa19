"""The Job of a pod that trials share, and what its supervisor needs to launch one attempt."""

import dataclasses
import hashlib
import json

from rlsweep.api.base import SWEEP_LABEL
from rlsweep.api.gpus import count_gpus
from rlsweep.api.pod_parts import amounts_in, as_map, trainer_in
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json
from rlsweep.cluster.attempt_list import LAUNCH_BYTES, LIST_ANNOTATION, SHARED_LABEL, size_of
from rlsweep.cluster.kube.resources import SWEEP_UID_LABEL, Object, owned_by
from rlsweep.cluster.settings import Settings
from rlsweep.cluster.workloads import job_manifest
from rlsweep.cluster.workloads.launcher_command import add_supervisor
from rlsweep.cluster.workloads.volumes import RUNTIME_DIR, SWEEP_DIR, WORK_DIR, claim_of
from rlsweep.planning.attempts import template_hash
from rlsweep.runtime.contract import CannotLaunch, Launch, divide
from rlsweep.runtime.prepare import trial_files
from rlsweep.runtime.setup import SETUP_VARIABLE, Setup
from rlsweep.runtime.standalone import pod_protocol
from rlsweep.runtime.standalone.protocol import PROGRAM_VARIABLE, SCRATCH_VARIABLE, TRIAL_DIR_VARIABLE
from rlsweep.runtime.standalone.shares import GPU_TESTS_VARIABLE

_LIST_DIR, _SCRATCH_DIR = "/rlsweep/attempts", "/rlsweep/scratch"


def pod_hash(spec: SweepSpec, settings: Settings) -> str:
    """A pod takes no more attempts once this has changed. A command's supervisor comes with the operator."""
    parts = [template_hash(spec), settings.pod_template, spec.trainer.bundled or settings.operator_image]
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:10]


def shared_job(sweep: Sweep, trial: Trial, settings: Settings, name: str, folder_exists: bool) -> Object:
    """Any trial gives the same Job. Raises BadTemplate for a fault of the podTemplate."""
    spec = sweep.spec
    labels = {
        SWEEP_LABEL: sweep.metadata.name,
        SWEEP_UID_LABEL: sweep.metadata.uid,
        SHARED_LABEL: pod_hash(spec, settings),
    }
    launch = _without_trial(job_manifest.launch_in_pod(sweep, trial, settings), spec)
    template = job_manifest.pod_for(sweep, trial, launch, settings, labels, folder_exists)
    pod, container = template["spec"], trainer_in(template)
    container["env"] = [each for each in container["env"] if each["name"] != TRIAL_DIR_VARIABLE]
    variables = {pod_protocol.POD_VARIABLE: json.dumps(_pod_settings(spec, pod, container))}
    if launch.program:
        has_python = container.get("image") == settings.trainer_image
        add_supervisor(container, has_python, keep_command=_has_own_command(spec, settings))
        variables[SCRATCH_VARIABLE] = RUNTIME_DIR
    else:
        variables[GPU_TESTS_VARIABLE] = f"{_SCRATCH_DIR}/gpu-tests"
    job_manifest.add_env(container, variables)
    field = {"path": "list", "fieldRef": {"fieldPath": f"metadata.annotations['{LIST_ANNOTATION}']"}}
    for volume, path, source in (
        ("rlsweep-attempts", _LIST_DIR, {"downwardAPI": {"items": [field]}}),
        ("rlsweep-scratch", _SCRATCH_DIR, {"emptyDir": {}}),
    ):
        pod.setdefault("volumes", []).append({"name": volume, **source})
        container.setdefault("volumeMounts", []).append({"name": volume, "mountPath": path})
    owner = owned_by("Sweep", sweep.metadata.name, sweep.metadata.uid)
    return job_manifest.job_around(template, sweep, name, labels, owner)


def launch_entry(sweep: Sweep, trial: Trial, settings: Settings, tag: str) -> Object:
    """Raises CannotLaunch for a fault of this trial, and BadTemplate for one of the podTemplate."""
    launch = job_manifest.launch_in_pod(sweep, trial, settings)
    setup, own_folder = launch.setup, pod_protocol.attempt_folder(_SCRATCH_DIR, tag)
    entry: Object = {"env": dict(launch.env), "scratch": claim_of(trial.spec.folder) is None}
    if setup.training:
        # For its effect on the resources in `setup`, which podTemplate may change.
        job_manifest.pod_for(sweep, trial, launch, settings, {}, folder_exists=True)
        divide(setup.training, sweep.spec.trials_per_pod or 1)
        setup.training.summary_file = f"{own_folder}/{pod_protocol.SUMMARY_FILE}"
        setup.pip_code = f"{_SCRATCH_DIR}/code" if setup.code and setup.training.pip else None
        if setup.code_uri:
            setup.code = f"{own_folder}/code"
        entry["env"][SETUP_VARIABLE] = launch.setup_json
    elif launch.program:
        entry["env"][PROGRAM_VARIABLE] = json.dumps(launch.program.to_dict())
        entry["command"] = [] if _has_own_command(sweep.spec, settings) else launch.command
        entry["folder"] = {"owner": setup.owner, "files": trial_files(setup)}
    if size_of(entry) > LAUNCH_BYTES:
        raise CannotLaunch(
            f"its command and parameters are over the {LAUNCH_BYTES // 1024} KiB that a shared pod can be "
            "sent; move data from config into trainer.code"
        )
    return entry


def _without_trial(launch: Launch, spec: SweepSpec) -> Launch:
    setup = launch.setup
    env = {name: value for name, value in launch.env.items() if not name.startswith("RLSWEEP_")}
    # It only shows which Python to look for.
    first = [word if "${" not in word else "sh" for word in (spec.trainer.command or [])[:1]]
    return dataclasses.replace(
        launch,
        command=first or launch.command,
        env=env | {TRIAL_DIR_VARIABLE: f"{SWEEP_DIR}/pod"},
        setup=Setup(
            owner=setup.owner, params={}, code=setup.code, launcher_dir=setup.launcher_dir, shared=True
        ),
    )


def _has_own_command(spec: SweepSpec, settings: Settings) -> bool:
    return any(trainer_in(top).get("command") for top in (settings.pod_template, spec.pod_template))


def _pod_settings(spec: SweepSpec, pod: Object, container: Object) -> Object:
    trainer, resources = spec.trainer, as_map(container.get("resources"))
    kind = "rllib" if trainer.rllib else "trainable"
    settings = {
        "version": pod_protocol.VERSION,
        "slots": spec.trials_per_pod,
        "list": f"{_LIST_DIR}/list",
        "scratch": _SCRATCH_DIR,
        "exits": container.get("terminationMessagePath", "/dev/termination-log"),
        "cpus": amounts_in(resources).get("cpu"),
        "gpus": int(count_gpus(resources)),
        "grace": pod.get("terminationGracePeriodSeconds"),
        "ownWorkDir": trainer.code is not None,
        "code": WORK_DIR if trainer.code and not trainer.bundled else None,
        # The supervisor would import the versions that trainer.pip is to replace.
        "preload": kind if trainer.bundled and not trainer.pip else None,
    }
    return {name: value for name, value in settings.items() if value is not None}
