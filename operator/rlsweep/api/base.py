"""What the API's types share: naming, validation rules and object metadata."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from rlsweep.api.values import normalise

GROUP = "rlsweep.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
SWEEP_LABEL = f"{GROUP}/sweep"
TRIAL_LABEL = f"{GROUP}/trial"

# Contexts for validating an Input: accept only the API's camelCase names, or ignore unknown fields.
AS_WRITTEN, FROM_ANY_RELEASE = "as written", "from any release"

ANY_JSON = {"x-kubernetes-preserve-unknown-fields": True}
JsonValue = Annotated[Any, BeforeValidator(normalise), WithJsonSchema({**ANY_JSON, "nullable": True})]
JsonObject = Annotated[
    dict[str, Any], BeforeValidator(normalise), WithJsonSchema({**ANY_JSON, "type": "object"})
]


def or_lower_case(literal: Any) -> BeforeValidator:
    """The annotation that lets a `Literal` of CamelCase names be spelled in lower case too."""
    spellings = {name.lower(): name for name in literal.__args__}
    return BeforeValidator(lambda given: spellings.get(given, given) if isinstance(given, str) else given)


@dataclass(frozen=True)
class Rule:
    """One check, written twice: in CEL for the API server (`cel`), and in Python (`holds`)."""

    field: str
    message: str
    cel: str
    holds: Callable[[Any], object]


def field_error(field: str, message: str) -> PydanticCustomError:
    """An error about `field`, a dotted path below the object that is being checked."""
    return PydanticCustomError("rule", "{message}", {"message": message, "field": field})


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    names = sorted(known)
    near = difflib.get_close_matches(word, names, n=1)
    return (
        f"did you mean {near[0]}?"
        if near
        else f"use one of {', '.join(names)}"
        if otherwise is None
        else otherwise
    )


class Model(BaseModel):
    """An object that rlsweep writes. Fields added by a later release are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Input(Model):
    """An object that users write. It accepts what the API server accepts, and nothing else."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_fields(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        aliases = {field.alias or name for name, field in cls.model_fields.items()}
        for key in () if info.context == FROM_ANY_RELEASE else given:
            if key not in aliases and (info.context == AS_WRITTEN or key not in cls.model_fields):
                # In {...}, YAML cuts max(a, b) at its comma, and takes the rest for a field.
                cut = ")" in str(key) and "(" not in str(key)
                cure = (
                    "put the value before it in quotes, as it has a comma"
                    if cut
                    else suggest(str(key), aliases)
                )
                raise field_error(str(key), f"unknown field; {cure}")
        # As on the API server, a field that is null counts as absent.
        return {key: value for key, value in given.items() if value is not None}

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise field_error(rule.field, rule.message)
        return self


class Metadata(Model):
    name: str
    namespace: str | None = None
    uid: str = ""
    generation: int = 1
    creation_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Condition(Model):
    type: str = Field(description="Complete, Failed, Suspended, Stalled or Degraded.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether the condition applies.")
    reason: str = Field(description="The cause, as one CamelCase word.")
    message: str = Field("", description="The cause, and what to do about it.")
    last_transition_time: datetime = Field(description="When the status last changed.")
    observed_generation: int | None = Field(None, description="The generation that this condition describes.")


class Cause(Model):
    reason: str = Field(description="The cause, as one CamelCase word.")
    message: str = Field("", description="What happened, and what to do about it.")
