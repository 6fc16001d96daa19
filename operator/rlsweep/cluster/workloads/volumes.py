"""The volumes of a trial's pod."""

from rlsweep.api.pod_parts import as_map, as_maps
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.cluster.kube.resources import Object

SWEEP_DIR, CODE_DIR, WORK_DIR, HOME_DIR = "/rlsweep/sweep", "/rlsweep/code", "/rlsweep/work", "/rlsweep/home"
# Holds a command's launcher.
RUNTIME_DIR = "/rlsweep/runtime"
_START_DIR = "/rlsweep/start"


def claim_of(folder: str | None) -> str | None:
    return folder.split("/")[2] if folder and folder.startswith("pvc://") else None


def mounted_start(trial: Trial) -> str | None:
    """Where its pod has the checkpoint that it starts from, if that is on a claim."""
    uri = trial.spec.start.checkpoint if trial.spec.start else ""
    return f"{_START_DIR}/{uri.removeprefix('pvc://')}" if claim_of(uri) else None


def volumes_and_mounts(sweep: Sweep, trial: Trial) -> tuple[list[Object], list[Object]]:
    volumes: list[Object] = []
    mounts: list[Object] = []

    def mount(name: str, path: str, source: Object, **options: str | bool) -> None:
        volumes.append({"name": f"rlsweep-{name}", **source})
        mounts.append({"name": f"rlsweep-{name}", "mountPath": path, **options})

    if claim := claim_of(trial.spec.folder):
        folder = (trial.spec.folder or "").split("/")[3]
        mount("files", SWEEP_DIR, {"persistentVolumeClaim": {"claimName": claim}}, subPath=folder)
    else:
        mount("files", SWEEP_DIR, {"emptyDir": {}})
    # Each is a whole sweep's folder, because the kubelet would create a deeper path that is missing.
    earlier = {tuple(p.checkpoint.split("/")[2:4]) for p in sweep.spec.starts if claim_of(p.checkpoint)}
    for number, (claim, folder) in enumerate(sorted(earlier)):
        source = {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
        mount(f"start-{number}", f"{_START_DIR}/{claim}/{folder}", source, subPath=folder, readOnly=True)
    # Ray and torch's data loaders need more than a container's 64 MB.
    mount("shm", "/dev/shm", {"emptyDir": {"medium": "Memory"}})
    if not sweep.spec.trainer.bundled:
        mount("home", HOME_DIR, {"emptyDir": {}})
        mount("runtime", RUNTIME_DIR, {"emptyDir": {}})
    if code := sweep.spec.trainer.code:
        if claim := claim_of(code.uri):
            path = (code.uri or "").split("/", 3)[3]
            mount(
                "code", CODE_DIR, {"persistentVolumeClaim": {"claimName": claim}}, subPath=path, readOnly=True
            )
        else:
            # The bundled trainer downloads code from a bucket itself.
            mount(
                "code",
                CODE_DIR,
                {"emptyDir": {}} if code.uri else {"configMap": {"name": code.config_map_name}},
            )
        mount("work", WORK_DIR, {"emptyDir": {}})
    return volumes, mounts


def one_volume_per_claim(spec: Object) -> None:
    """A pod never starts if two of its volumes name the same claim, so let their mounts share the first."""
    by_claim: dict[str, list[Object]] = {}
    for volume in as_maps(spec.get("volumes")):
        if isinstance(claim := as_map(volume.get("persistentVolumeClaim")).get("claimName"), str):
            by_claim.setdefault(claim, []).append(volume)
    containers = as_maps(spec.get("initContainers")) + as_maps(spec.get("containers"))
    mounts = [mount for container in containers for mount in as_maps(container.get("volumeMounts"))]
    for same in by_claim.values():
        for volume in same if same[1:] else ():
            read_only = volume["persistentVolumeClaim"].pop("readOnly", False)
            for mount in mounts:
                if mount.get("name") == volume["name"]:
                    mount |= {"name": same[0]["name"]} | ({"readOnly": True} if read_only else {})
        for volume in same[1:]:
            spec["volumes"].remove(volume)
