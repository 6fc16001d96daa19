"""A Job that outlives its attempt, so that it keeps its place with a queue such as Kueue.

A queue stops a workload by suspending its Job, and the Job makes a new pod once it is admitted again. Its
template cannot change in between. So each pod waits at a scheduling gate until we have written what differs
between attempts into a ConfigMap. Annotations would not do, because they cannot leave a variable unset.
"""

from rlsweep.api.base import GROUP
from rlsweep.api.placeholders import CHECKPOINT
from rlsweep.api.pod_parts import as_maps, trainer_in
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Attempt
from rlsweep.api.values import to_json
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.resources import CONFIG_MAPS, PREPARE, ApiError, Object
from rlsweep.cluster.workloads.launcher_command import launcher_length
from rlsweep.runtime.setup import SETUP_VARIABLE
from rlsweep.runtime.standalone.protocol import CHECKPOINT_VARIABLE

GATE = f"{GROUP}/attempt"
# On the Job: the template hash of the attempts that it can run, and the name of its ConfigMap.
TEMPLATE_ANNOTATION, VALUES_ANNOTATION = f"{GROUP}/template", f"{GROUP}/attempt-values"


def make_resumable(job: Object, spec: SweepSpec, attempt: Attempt) -> dict[str, str]:
    """Change the manifest so that it suits any attempt. Returns this attempt's values, for the ConfigMap."""
    name = f"rlsweep-{job['metadata']['ownerReferences'][0]['uid']}-{attempt.number}"
    job["metadata"]["annotations"] = {TEMPLATE_ANNOTATION: attempt.template, VALUES_ANNOTATION: name}
    pod, trainer = job["spec"]["template"]["spec"], trainer_in(job["spec"]["template"])
    pod["schedulingGates"] = [*as_maps(pod.get("schedulingGates")), {"name": GATE}]
    values = {}

    def look_up(container: Object, variable: str, escaped: str | None) -> Object:
        key = f"{container['name']}.{variable}"
        if escaped is not None:
            values[key] = escaped.replace("$$", "$")
        reference = {"name": name, "key": key, "optional": variable == CHECKPOINT_VARIABLE}
        return {"name": variable, "valueFrom": {"configMapKeyRef": reference}}

    if all(variable["name"] != CHECKPOINT_VARIABLE for variable in trainer["env"]):
        trainer["env"].insert(0, look_up(trainer, CHECKPOINT_VARIABLE, None))
    for container in (trainer, *(c for c in as_maps(pod.get("initContainers")) if c["name"] == PREPARE)):
        for at, variable in enumerate(container.get("env", [])):
            if variable["name"] in (CHECKPOINT_VARIABLE, SETUP_VARIABLE) and "value" in variable:
                container["env"][at] = look_up(container, variable["name"], str(variable["value"]))
    # If podTemplate has a command of its own, it holds no placeholders.
    given = [] if "command" in trainer_in(spec.pod_template) else spec.trainer.command or []
    through_config = CHECKPOINT in to_json([spec.config, *(task.config for task in spec.tasks)])
    start = launcher_length(trainer["command"]) if given else 0
    for at, argument in enumerate(trainer["command"][start:] if given else []):
        if spec.trainer.args:
            varies = through_config or CHECKPOINT in to_json(given)
        else:
            varies = CHECKPOINT in given[at] or (through_config and "${params." in given[at])
        if varies:
            trainer["env"].append(look_up(trainer, f"RLSWEEP_ARGUMENT_{at}", argument))
            trainer["command"][start + at] = f"$(RLSWEEP_ARGUMENT_{at})"
    return values


async def store_values(kube: Kube, metadata: Object, values: dict[str, str]) -> None:
    """The operator may write ConfigMaps, but never read one."""
    body = {"metadata": metadata, "data": values}
    try:
        await kube.replace(CONFIG_MAPS, body)
    except ApiError as error:
        if error.status != 404:
            raise
        await kube.create(CONFIG_MAPS, body)
