"""Converts a Katib trial template into a command, its resources and a podTemplate."""

import re
from typing import Any

from rlsweep.convert.fields import Fields, as_text

_REFERENCE = re.compile(r"\$\{trialParameters\.([^{}]+)\}")
_VARIABLE = re.compile(r"\$\((\w+)\)")
_TRIAL_PLACEHOLDERS = {"${trialSpec.Name}": "${trial.name}"}


def trial_fields(template: Fields, parameters: set[str]) -> dict[str, Any]:
    if "configMap" in template:
        raise template.error("configMap", "cannot be read offline; paste its template in as trialSpec")
    fill = _PlaceholderRewriter(template, parameters)
    job = template.child("trialSpec")
    job.take("apiVersion")
    spec = job.child("spec")
    pod = _pod(job, spec)
    pod_spec = pod.child("spec")
    pod_spec.take("restartPolicy")
    containers = pod_spec.children("containers")
    names = [container.take("name", str) for container in containers]
    primary = template.take("primaryContainerName", str, next(iter(names), None))
    if primary not in names:
        raise template.error("primaryContainerName", "matches no container in the trialSpec; correct it")
    container = containers[names.index(primary)]
    if "command" not in container:
        raise container.error("command", "is required, because the image's entrypoint is not known; add it")
    words = [as_text(word) for word in container.take("command", list) + container.take("args", list, [])]
    command = _with_variables(container, words, fill)
    trainer = {"command": command, "image": fill.unfilled(container, container.need("image", str))}
    resources = container.child("resources")
    amounts = {
        kind: {name: fill(amount) if isinstance(amount, str) else amount for name, amount in given.items()}
        for kind in ("limits", "requests")
        if (given := resources.take(kind, dict))
    }
    own = container.rest() | ({"env": fill.env} if fill.env else {})
    kept = [{"name": "trainer", **own}] if own else []
    kept += [{"name": n, **each.rest()} for n, each in zip(names, containers, strict=True) if n != primary]
    if len(containers) > 1:
        pod_spec.note("containers", "a trial's pod ends only when all its containers do; check the others")
    rest = pod_spec.rest() | ({"containers": kept} if kept else {})
    overlay = {
        key: value for key, value in (("metadata", pod.take("metadata", dict)), ("spec", rest)) if value
    }
    if "securityContext" not in rest and "securityContext" not in own:
        container.note(
            "", "trials run as user 1000; if the image needs root, set runAsUser: 0 in podTemplate"
        )
    template.drop("retain", "the chart's keepFinishedJobs sets how many of the latest Jobs are kept")
    for key in ("successCondition", "failureCondition"):
        template.drop(key, "the command's exit code decides whether a trial succeeded")
    return {
        "trainer": trainer | {"reports": "KeyValue"},
        "retries": spec.take("backoffLimit", int),
        "trialTimeoutSeconds": spec.take("activeDeadlineSeconds", int),
        "resources": amounts,
        "podTemplate": fill.unfilled(pod, overlay),
    }


def _pod(job: Fields, spec: Fields) -> Fields:
    kind = job.need("kind", str)
    if kind == "Job":
        return spec.child("template")
    key = next((name for name in spec.names() if name.endswith("ReplicaSpecs")), None)
    roles = spec.child(key) if key else None
    if not roles or not roles.names():
        raise job.error("kind", f"a {kind} is not supported; write it as a batch Job")
    role = next((name for name in ("Master", "Chief", "Worker") if name in roles), roles.names()[0])
    job.note("kind", f"the {kind} becomes one {role}; to train on several pods, set podsPerTrial")
    chosen = roles.child(role)
    chosen.take("restartPolicy")
    if (replicas := chosen.take("replicas", int, 1)) != 1:
        chosen.note("replicas", f"becomes 1, not {replicas}")
    return chosen.child("template")


def _with_variables(container: Fields, words: list[str], fill: "_PlaceholderRewriter") -> list[str]:
    """The command, with `env` in front to set variables that hold a parameter, as a podTemplate cannot."""
    assignments, literal = [], {}
    for variable in container.take("env", list, []):
        if not isinstance(variable, dict) or "name" not in variable:
            raise container.error("env", "must list maps with a name each")
        value = as_text(variable.get("value", ""))
        if "value" in variable:
            literal[variable["name"]] = value
        if _REFERENCE.search(value):
            assignments.append(f"{variable['name']}={fill(value)}")
        else:
            fill.env.append(variable)
    # The kubelet expands $(NAME) in a Job's command, but never in a trial's.
    words = [_VARIABLE.sub(lambda match: literal.get(match[1], match[0]), word) for word in words]
    for name in {name for word in words for name in _VARIABLE.findall(word)} & {v["name"] for v in fill.env}:
        container.note("command", f"$({name}) is not expanded; read the variable in your program")
    return (["env", *assignments] if assignments else []) + [fill(word) for word in words]


class _PlaceholderRewriter:
    """Rewrites ${trialParameters.NAME} as the placeholder for what it refers to."""

    def __init__(self, template: Fields, parameters: set[str]) -> None:
        self._template = template
        self._placeholders = {}
        # The container's variables that hold no parameter.
        self.env: list[dict[str, Any]] = []
        for entry in template.children("trialParameters"):
            name, reference = entry.need("name", str), entry.need("reference", str)
            entry.take("description")
            if reference in parameters:
                self._placeholders[name] = f"${{params.{reference}}}"
            elif reference in _TRIAL_PLACEHOLDERS:
                self._placeholders[name] = _TRIAL_PLACEHOLDERS[reference]
            elif reference.startswith("${trialSpec."):
                self._placeholders[name] = reference
                entry.note("reference", f"{reference} is not supported and is not filled in; write its value")
            else:
                raise entry.error("reference", f"{reference} is not in spec.parameters; correct it")

    def __call__(self, text: str) -> str:
        if unknown := set(_REFERENCE.findall(text)) - set(self._placeholders):
            raise self._template.error(
                "trialParameters", f"is missing {min(unknown)}, which the trialSpec uses; add it"
            )
        return _REFERENCE.sub(lambda match: self._placeholders[match[1]], text)

    def unfilled(self, holder: Fields, value: Any) -> Any:
        for name in dict.fromkeys(_REFERENCE.findall(str(value))):
            holder.note(
                "", f"trialParameters.{name} is not filled in here, only in the command and resources"
            )
        return value
