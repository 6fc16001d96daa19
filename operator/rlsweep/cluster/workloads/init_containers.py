"""Our init containers: one prepares a command's folder, and one makes a sweep's folder on its claim."""

import copy
import inspect

from rlsweep.api.pod_parts import amounts_in, as_map, as_maps, sets_path
from rlsweep.cluster.kube.resources import PREPARE, Object
from rlsweep.cluster.settings import Settings
from rlsweep.cluster.workloads.pod_template import literal, literal_env
from rlsweep.cluster.workloads.volumes import SWEEP_DIR
from rlsweep.runtime import sweep_folder
from rlsweep.runtime.contract import Launch
from rlsweep.runtime.setup import SETUP_VARIABLE

_CLAIM_DIR = "/rlsweep/claim"
_LEAST_MEMORY = 96 * 1024**2
_MAKE_FOLDER = inspect.getsource(sweep_folder)


def prepare_container(launch: Launch, settings: Settings) -> Object:
    """It makes the trial's folder for an image that holds nothing of ours."""
    env = {"RLSWEEP_TRIAL_DIR": launch.env["RLSWEEP_TRIAL_DIR"], SETUP_VARIABLE: launch.setup_json}
    return {
        "name": PREPARE,
        "image": settings.operator_image,
        "imagePullPolicy": settings.operator_image_pull_policy,
        "command": ["python", "-m", "rlsweep.launch.prepare"],
        "env": literal_env(env),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def fit_prepare_container(spec: Object, trainer: Object) -> None:
    """Once podTemplate is merged, give it resources, and let it make the sweep's folder too."""
    for container in as_maps(spec.get("initContainers")):
        if container.get("name") != PREPARE:
            continue
        _copy_resources(trainer, container)
        # Root can write in a folder that the kubelet makes, but not in another user's claim.
        if (mount := _folder_mount(container)) and user_of(spec, container) != 0:
            folder, mount["mountPath"] = f"{_CLAIM_DIR}/{mount.pop('subPath')}", _CLAIM_DIR
            for variable in as_maps(container.get("env")):
                if variable.get("name") == "RLSWEEP_TRIAL_DIR" and "value" in variable:
                    variable["value"] = str(variable["value"]).replace(SWEEP_DIR, folder, 1)


def add_folder_container(spec: Object, trainer: Object, settings: Settings) -> None:
    """For the bundled trainer. It uses the trainer's image if it can, so that no other has to be pulled."""
    if (mount := _folder_mount(trainer)) is None:
        return
    container: Object = {
        "name": "rlsweep-folder",
        **{key: trainer[key] for key in ("image", "imagePullPolicy", "securityContext") if key in trainer},
        "command": ["python", "-I", "-c", literal(_MAKE_FOLDER), f"{_CLAIM_DIR}/{mount['subPath']}"],
        "env": literal_env({"NVIDIA_VISIBLE_DEVICES": "void"}),
        "volumeMounts": [{"name": mount.get("name"), "mountPath": _CLAIM_DIR}],
    }
    if not _runs_plain_python(trainer):
        container |= {
            "image": settings.operator_image,
            "imagePullPolicy": settings.operator_image_pull_policy,
        }
    _copy_resources(trainer, container)
    spec["initContainers"] = [copy.deepcopy(container), *as_maps(spec.get("initContainers"))]


def user_of(spec: Object, container: Object) -> object:
    contexts = [as_map(holder.get("securityContext")) for holder in (spec, container)]
    return (contexts[0] | contexts[1]).get("runAsUser")


def _runs_plain_python(trainer: Object) -> bool:
    """If podTemplate chooses another command or PATH, the image's own PATH may have no `python`."""
    command = trainer.get("command")
    return isinstance(command, list) and command[:1] == ["python"] and not sets_path(trainer)


def _folder_mount(container: Object) -> Object | None:
    mounts = as_maps(container.get("volumeMounts"))
    return next((m for m in mounts if m.get("mountPath") == SWEEP_DIR and m.get("subPath")), None)


def _copy_resources(trainer: Object, container: Object) -> None:
    """These pass any LimitRange or quota that the trainer's do, and add nothing to the pod's total."""
    given, own = as_map(trainer.get("resources")), as_map(container.get("resources"))
    names = {"cpu", "memory", "ephemeral-storage"} - amounts_in(own).keys()
    too_little = amounts_in({"limits": given.get("limits")}).get("memory", _LEAST_MEMORY) < _LEAST_MEMORY
    for kind in ("limits", "requests"):
        amounts = {name: amount for name, amount in as_map(given.get(kind)).items() if name in names}
        if too_little and "memory" in names:
            amounts["memory"] = str(_LEAST_MEMORY)
        own[kind] = amounts | as_map(own.get(kind))
    container["resources"] = own
