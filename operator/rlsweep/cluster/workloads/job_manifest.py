"""The Job of one attempt."""

import copy

from rlsweep.api.base import SWEEP_LABEL, TRIAL_LABEL
from rlsweep.api.gpus import count_gpus
from rlsweep.api.names import job_name
from rlsweep.api.pod_parts import amounts_in, as_map, trainer_in
from rlsweep.api.sweep import Sweep
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.cluster.kube.resources import (
    ATTEMPT_LABEL,
    SWEEP_UID_LABEL,
    TRAINER,
    TRIAL_UID_LABEL,
    Object,
    owned_by,
)
from rlsweep.cluster.settings import Settings
from rlsweep.cluster.workloads.init_containers import (
    add_folder_container,
    fit_prepare_container,
    prepare_container,
    user_of,
)
from rlsweep.cluster.workloads.launcher_command import LAUNCHER_DIR, add_launcher
from rlsweep.cluster.workloads.pod_template import BadTemplate, literal, literal_env, merge_template
from rlsweep.cluster.workloads.volumes import (
    CODE_DIR,
    HOME_DIR,
    SWEEP_DIR,
    WORK_DIR,
    mounted_start,
    one_volume_per_claim,
    volumes_and_mounts,
)
from rlsweep.runtime.contract import Launch, Site, launch_for
from rlsweep.runtime.setup import SETUP_VARIABLE

_KUEUE_PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL = f"{_KUEUE_PREFIX}queue-name"

# The user of the trainer image, and the first user of most others.
_USER = 1000
_RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def job_for(sweep: Sweep, trial: Trial, settings: Settings, folder_exists: bool = False) -> Object:
    """Raises CannotLaunch for a fault of this trial, and BadTemplate for one of the podTemplate."""
    assert trial.status.attempt
    number = trial.status.attempt.number
    labels = {
        SWEEP_LABEL: sweep.metadata.name,
        SWEEP_UID_LABEL: sweep.metadata.uid,
        TRIAL_LABEL: trial.name,
        TRIAL_UID_LABEL: trial.metadata.uid,
        ATTEMPT_LABEL: str(number),
    }
    launch = launch_in_pod(sweep, trial, settings)
    template = pod_for(sweep, trial, launch, settings, labels, folder_exists)
    if launch.program:
        container = trainer_in(template)
        has_python = container.get("image") == settings.trainer_image
        add_env(container, add_launcher(container, launch.program, has_python))
    owner = owned_by("Trial", trial.name, trial.metadata.uid)
    return job_around(template, sweep, job_name(trial.name, number), labels, owner)


def launch_in_pod(sweep: Sweep, trial: Trial, settings: Settings) -> Launch:
    site = Site(
        f"{SWEEP_DIR}/{trial.name}",
        "python",
        "/dev/termination-log",
        default_cpus=1,
        code=CODE_DIR if sweep.spec.trainer.code else None,
        require_gpu=settings.require_gpu,
        start=mounted_start(trial),
    )
    launch = launch_for(sweep, trial, site)
    launch.setup.launcher_dir = LAUNCHER_DIR if launch.program else None
    return launch


def pod_for(
    sweep: Sweep, trial: Trial, launch: Launch, settings: Settings, labels: Object, folder_exists: bool
) -> Object:
    """The pod's template, but for a command's launcher. It also sets the resources in `launch.setup`."""
    template = _template(sweep, trial, launch, settings)
    for top in (settings.pod_template, sweep.spec.pod_template):
        template = merge_template(template, top or {})
    # We find a pod by its labels, and count on one run of its container.
    template = merge_template(template, {"metadata": {"labels": labels}, "spec": {"restartPolicy": "Never"}})
    spec, container = template["spec"], trainer_in(template)
    _check_containers(spec)
    _allow_chosen_root(spec)
    _grant_resources(container, launch)
    if launch.program:
        _give_home(spec, container)
        fit_prepare_container(spec, container)
    elif not folder_exists:
        add_folder_container(spec, container, settings)
    one_volume_per_claim(spec)
    pod: Object = template
    return pod


def job_around(template: Object, sweep: Sweep, name: str, labels: Object, owner: list[Object]) -> Object:
    wanted = (sweep.metadata.labels or {}) | template["metadata"]["labels"]
    queue = {key: value for key, value in wanted.items() if key.startswith(_KUEUE_PREFIX)}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "namespace": sweep.metadata.namespace,
            "labels": queue | labels,
            "ownerReferences": owner,
        },
        # A second pod would start from a stale checkpoint, so every retry is a new Job.
        "spec": {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template},
    }


def _template(sweep: Sweep, trial: Trial, launch: Launch, settings: Settings) -> Object:
    trainer = sweep.spec.trainer
    volumes, mounts = volumes_and_mounts(sweep, trial)
    shared = {"volumeMounts": mounts, "securityContext": _RESTRICTED} | (
        {"workingDir": WORK_DIR} if trainer.code else {}
    )

    container = {
        "name": TRAINER,
        "image": trainer.image or settings.trainer_image,
        "command": [literal(argument) for argument in launch.command],
        "env": literal_env(launch.env),
        "resources": {"limits": launch.limits, "requests": launch.requests},
        **shared,
    }
    return {
        "metadata": {"labels": {}, "annotations": {"kubectl.kubernetes.io/default-container": TRAINER}},
        "spec": {
            "containers": [container],
            "initContainers": []
            if trainer.bundled
            else [prepare_container(launch, settings) | copy.deepcopy(shared)],
            "volumes": volumes,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            # Otherwise the program is PID 1, which ignores SIGTERM unless it has a handler.
            "shareProcessNamespace": True,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "runAsGroup": _USER,
                "fsGroup": _USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    }


def _grant_resources(container: Object, launch: Launch) -> None:
    """Tell the program what its container has, now that podTemplate may have changed that."""
    resources = as_map(container.get("resources"))
    gpus, added = count_gpus(resources), {}
    if not gpus:
        # CUDA images ask the runtime for every GPU of the node, unless told otherwise.
        added["NVIDIA_VISIBLE_DEVICES"] = "void"
    if training := launch.setup.training:
        training.resources = amounts_in(resources) | {GPU: gpus}
        # Beside a named GPU, a claim is likely to be for something else, such as a network card.
        named = count_gpus(resources | {"claims": None})
        training.gpus_by_claim = bool(gpus and not named) or None
        added[SETUP_VARIABLE] = launch.setup_json
    add_env(container, added)


def _check_containers(spec: Object) -> None:
    containers = spec.get("containers") or []
    if TRAINER not in [container["name"] for container in containers]:
        raise BadTemplate(f"podTemplate.spec.containers must not remove the container {TRAINER}")
    for container in containers:
        if "image" not in container:
            raise BadTemplate(
                f"podTemplate's container {container['name']} has no image; "
                f"to change the trial's own container, name it {TRAINER}"
            )


def _allow_chosen_root(spec: Object) -> None:
    """Whoever asks for user 0 means it; our runAsNonRoot would only keep the pod from starting."""
    for holder in (spec, *spec["containers"], *spec.get("initContainers", [])):
        context = holder.get("securityContext")
        if isinstance(context, dict) and context.get("runAsUser") == 0:
            context["runAsNonRoot"] = False


def _give_home(spec: Object, container: Object) -> None:
    """Most images have no user 1000, so it has no name and no home, and many libraries need both."""
    if user_of(spec, container) == _USER:
        add_env(container, {"HOME": HOME_DIR, "USER": "trial"})


def add_env(container: Object, variables: dict[str, str]) -> None:
    """A variable that podTemplate sets keeps its value."""
    env = container.setdefault("env", [])
    named = {variable["name"] for variable in env}
    env += [variable for variable in literal_env(variables) if variable["name"] not in named]
