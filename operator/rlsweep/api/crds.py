"""Generates the CustomResourceDefinitions from the types. Run `make generate` after changing a type."""

import sys
from pathlib import Path
from typing import Any

import yaml
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from rlsweep.api import limits
from rlsweep.api.base import GROUP, SWEEP_LABEL, VERSION, Input, Model
from rlsweep.api.edits import FIXED_FIELDS, WORKLOAD_FIELDS, fixed_message
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial

Schema = dict[str, Any]
# Tracking who owns each field would only cost the API server time and etcd space.
_ATOMIC = {"x-kubernetes-map-type": "atomic"}
_RULES = "x-kubernetes-validations"


class _KubernetesSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        return {"type": "string", "enum": list(schema["expected"])}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        result = super().function_before_schema(schema)
        if "enum" in result:
            result["enum"] += [name.lower() for name in result["enum"]]
        return result

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        model: Any = schema["cls"]
        if not issubclass(model, Input):
            # Defaults would only make the stored objects larger.
            for child in result["properties"].values():
                child.pop("default", None)
            return result
        for name, field in model.model_fields.items():
            if field.default_factory is not None:
                result["properties"][field.alias or name]["default"] = {}
        if model.rules:
            result[_RULES] = [_validation(rule.cel, rule.message, rule.field) for rule in model.rules]
        return result


def schema_of(model: type[Model]) -> Schema:
    """The type's structural schema: no references, and no keyword that the API server refuses."""
    schema = model.model_json_schema(schema_generator=_KubernetesSchema)
    result: Schema = _inline(schema, schema.pop("$defs"))
    result["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    result["properties"]["status"] |= _ATOMIC
    result["required"] = ["spec"]
    return result


def sweep_crd() -> Schema:
    schema = schema_of(Sweep)
    name = {"type": "string", "maxLength": limits.NAME_LENGTH}
    schema["properties"]["metadata"]["properties"] = {"name": name}
    schema["properties"]["spec"][_RULES] += map(_immutability_rule, FIXED_FIELDS)
    schema["properties"]["spec"][_RULES] += map(_presence_rule, WORKLOAD_FIELDS)
    columns = [
        _column("Phase", "string", ".status.phase"),
        _column("Running", "integer", ".status.trials.running"),
        _column("Done", "string", ".status.done"),
        # A column shows the first of these fields that is there.
        _column("Best", "number", ".status['roundedBest','best.value']"),
        _column("Age", "date", ".metadata.creationTimestamp"),
        _column("Trial", "string", ".status.best.trial", hidden=True),
        _column("Checkpoint", "string", ".status.best.checkpoint", hidden=True),
        _column("Failed-seeds", "integer", ".status.best.failedSeeds"),
        _column("GPU-hours", "number", ".status.gpuHours", hidden=True),
    ]
    return _crd("Sweep", schema, columns)


def trial_crd() -> Schema:
    schema = schema_of(Trial)
    message = "a Trial's spec cannot change, because it records what ran; edit the Sweep instead"
    schema["properties"]["spec"][_RULES] = [_validation("self == oldSelf", message)]
    schema["properties"]["spec"] |= _ATOMIC
    label = SWEEP_LABEL.replace(".", r"\.")
    columns = [
        _column("Phase", "string", ".status.phase"),
        _column("Step", "integer", ".status.step"),
        _column("Value", "number", ".status['roundedValue','value']"),
        _column("Parameters", "string", ".spec.parameters"),
        _column("Reason", "string", ".status.reason"),
        _column("Age", "date", ".metadata.creationTimestamp"),
        _column("Sweep", "string", f".metadata.labels.{label}", hidden=True),
        _column("Display name", "string", ".spec.displayName", hidden=True),
        _column("Attempts", "integer", ".status.attempts", hidden=True),
        _column("Device", "string", ".status.device", hidden=True),
        _column("Checkpoint", "string", ".status.checkpoint", hidden=True),
        _column("Task", "string", ".spec.task", hidden=True),
        _column("Index", "integer", ".spec.index", hidden=True),
    ]
    return _crd("Trial", schema, columns)


def generated_files() -> dict[str, str]:
    """The text of each generated file, by its path in the repository."""
    files = {}
    for crd in (sweep_crd(), trial_crd()):
        text = "# Generated by `make generate`. Do not edit.\n" + yaml.safe_dump(
            crd, sort_keys=False, width=110
        )
        for folder in ("crds", "charts/rlsweep/files"):
            files[f"{folder}/{crd['metadata']['name']}.yaml"] = text
    return files


def _inline(node: Schema, definitions: Schema) -> Schema:
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    result = {key: value for key, value in node.items() if key not in ("$ref", "title") and value is not None}
    if "exclusiveMinimum" in result:
        result |= {"minimum": result["exclusiveMinimum"], "exclusiveMinimum": True}
    if "properties" in result:
        result["properties"] = {key: _inline(child, definitions) for key, child in node["properties"].items()}
    for key in ("items", "additionalProperties"):
        if key in result:
            result[key] = _inline(node[key], definitions)
    # Copy the lists, because YAML writes a shared list as an alias.
    return {key: yaml.safe_load(yaml.safe_dump(v)) if isinstance(v, list) else v for key, v in result.items()}


def _validation(cel: str, message: str, field: str = "") -> Schema:
    return {"rule": cel, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def _presence_rule(field: str) -> Schema:
    message = f"{field} can change, but cannot be added or removed, because it chooses the kind of Job"
    return _validation(f"has(self.{field}) == has(oldSelf.{field})", f"{message}; use a new Sweep name")


def _immutability_rule(field: str) -> Schema:
    # Constants are compared in lower case, because the API server stores Max and max as they were written.
    if field == "rankings":
        parts = "r.name, r.metric, r.mode.lowerAscii(), r.scope.lowerAscii(), string(r.window)"
        value = f"SPEC.rankings.map(r, [{parts}])"
    elif field.endswith((".mode", ".scope", ".algorithm")):
        given = f"has(SPEC.{field.partition('.')[0]}) && has(SPEC.{field})"
        value = f"({given} ? SPEC.{field}.lowerAscii() : '')"
    else:
        # dyn() can read fields that have no CEL type, and the list gives their comparison a bounded cost.
        path = "".join(f".?{key}" for key in field.split("."))
        value = f"[dyn(SPEC){path}.orValue(null)]"
    cel = " == ".join(value.replace("SPEC", spec) for spec in ("self", "oldSelf"))
    return _validation(cel, fixed_message(field), field)


def _column(name: str, kind: str, path: str, hidden: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if hidden else {})


def _crd(kind: str, schema: Schema, columns: list[Schema]) -> Schema:
    plural = f"{kind.lower()}s"
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural, "singular": kind.lower(), "categories": ["rlsweep"]},
            "scope": "Namespaced",
            "versions": [version],
        },
    }


if __name__ == "__main__":
    for relative, content in generated_files().items():
        target = Path(sys.argv[1], relative)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(content)
