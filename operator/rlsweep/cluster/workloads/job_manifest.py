"""The Job of one attempt."""

from rlsweep.api.base import SWEEP_LABEL, TRIAL_LABEL
from rlsweep.api.names import job_name
from rlsweep.api.sweep import Sweep
from rlsweep.api.trainer import GPU
from rlsweep.api.trial import Trial
from rlsweep.cluster.kube.resources import (
    ATTEMPT_LABEL,
    PREPARE,
    SWEEP_UID_LABEL,
    TRAINER,
    TRIAL_UID_LABEL,
    Object,
    owned_by,
)
from rlsweep.cluster.settings import Settings
from rlsweep.cluster.workloads.pod_template import BadTemplate, merge_template
from rlsweep.runtime.contract import Launch, Site, launch_for
from rlsweep.runtime.setup import SETUP_VARIABLE

KUEUE_PREFIX = "kueue.x-k8s.io/"

_SWEEP_DIR, _CODE_DIR, _WORK_DIR = "/rlsweep/sweep", "/rlsweep/code", "/rlsweep/work"
_HOME_DIR = "/rlsweep/home"
# The user of the trainer image, and the first user of most others.
_USER = 1000
_RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def claim_of(folder: str | None) -> str | None:
    return folder.split("/")[2] if folder and folder.startswith("pvc://") else None


def job_for(sweep: Sweep, trial: Trial, settings: Settings) -> Object:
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
    template = _template(sweep, trial, settings)
    for top in (settings.pod_template, sweep.spec.pod_template):
        template = merge_template(template, top or {})
    # We find a pod by its labels, and count on one run of its container.
    template = merge_template(template, {"metadata": {"labels": labels}, "spec": {"restartPolicy": "Never"}})
    _check_containers(template["spec"])
    _allow_chosen_root(template["spec"])
    if not sweep.spec.trainer.bundled:
        _give_home(template["spec"])
    wanted = (sweep.metadata.labels or {}) | template["metadata"]["labels"]
    queue = {key: value for key, value in wanted.items() if key.startswith(KUEUE_PREFIX)}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": job_name(trial.name, number),
            "namespace": sweep.metadata.namespace,
            "labels": queue | labels,
            "ownerReferences": owned_by("Trial", trial.name, trial.metadata.uid),
        },
        # A second pod would start from a stale checkpoint, so every retry is a new Job.
        "spec": {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template},
    }


def _template(sweep: Sweep, trial: Trial, settings: Settings) -> Object:
    trainer = sweep.spec.trainer
    code = _CODE_DIR if trainer.code else None
    site = Site(f"{_SWEEP_DIR}/{trial.name}", "python", "/dev/termination-log", default_cpus=1, code=code)
    launch = launch_for(sweep, trial, site)
    volumes, mounts = _volumes(sweep, trial)
    shared = {"volumeMounts": mounts, "securityContext": _RESTRICTED} | (
        {"workingDir": _WORK_DIR} if code else {}
    )

    env = dict(launch.env)
    gpus = launch.gpus
    if not gpus:
        # CUDA images ask the runtime for every GPU of the node, unless told otherwise.
        env["NVIDIA_VISIBLE_DEVICES"] = "void"
    if launch.setup.training:
        launch.setup.training.resources[GPU] = gpus
        env[SETUP_VARIABLE] = launch.setup_json
    container = {
        "name": TRAINER,
        "image": trainer.image or settings.trainer_image,
        "command": [_literal(argument) for argument in launch.command],
        "env": _env(env),
        "resources": {"limits": launch.limits, "requests": launch.requests},
        **shared,
    }
    return {
        "metadata": {"labels": {}, "annotations": {"kubectl.kubernetes.io/default-container": TRAINER}},
        "spec": {
            "containers": [container],
            "initContainers": [] if trainer.bundled else [_prepare(launch, settings) | shared],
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


def _prepare(launch: Launch, settings: Settings) -> Object:
    """The init container that makes the trial's folder for an image that holds nothing of ours."""
    # A quota may insist on both. An init container's share overlaps the trainer's, so it adds none.
    resources = {
        kind: {"memory": "96Mi"} | ({"cpu": given["cpu"]} if "cpu" in given else {})
        for kind, given in (("limits", launch.limits), ("requests", launch.requests))
    }
    return {
        "name": PREPARE,
        "image": settings.operator_image,
        "imagePullPolicy": settings.operator_image_pull_policy,
        "command": ["python", "-m", "rlsweep.launch.prepare"],
        "env": _env(
            {"RLSWEEP_TRIAL_DIR": launch.env["RLSWEEP_TRIAL_DIR"], SETUP_VARIABLE: launch.setup_json}
        ),
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _volumes(sweep: Sweep, trial: Trial) -> tuple[list[Object], list[Object]]:
    volumes: list[Object] = []
    mounts: list[Object] = []

    def mount(name: str, path: str, source: Object, **options: str) -> None:
        volumes.append({"name": f"rlsweep-{name}", **source})
        mounts.append({"name": f"rlsweep-{name}", "mountPath": path, **options})

    if claim := claim_of(trial.spec.folder):
        folder = (trial.spec.folder or "").split("/")[3]
        mount("files", _SWEEP_DIR, {"persistentVolumeClaim": {"claimName": claim}}, subPath=folder)
    else:
        mount("files", _SWEEP_DIR, {"emptyDir": {}})
    # Ray and torch's data loaders need more than a container's 64 MB.
    mount("shm", "/dev/shm", {"emptyDir": {"medium": "Memory"}})
    if not sweep.spec.trainer.bundled:
        mount("home", _HOME_DIR, {"emptyDir": {}})
    if code := sweep.spec.trainer.code:
        mount("code", _CODE_DIR, {"configMap": {"name": code.config_map_name}})
        mount("work", _WORK_DIR, {"emptyDir": {}})
    return volumes, mounts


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


def _give_home(spec: Object) -> None:
    """Most images have no user 1000, so it has no name and no home, and many libraries need both."""
    container = next(container for container in spec["containers"] if container["name"] == TRAINER)
    contexts = [holder.get("securityContext") for holder in (container, spec)]
    users = [c["runAsUser"] for c in contexts if isinstance(c, dict) and "runAsUser" in c]
    if users[:1] == [_USER]:
        env = container.setdefault("env", [])
        named = {variable["name"] for variable in env}
        env += [v for v in _env({"HOME": _HOME_DIR, "USER": "trial"}) if v["name"] not in named]


def _env(variables: dict[str, str]) -> list[Object]:
    return [{"name": name, "value": _literal(value)} for name, value in variables.items()]


def _literal(text: str) -> str:
    """The kubelet expands $(NAME), and turns $$ into $."""
    return text.replace("$", "$$")
