"""The checkpoints of earlier training that a sweep's trials start from."""

from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from rlsweep.api import limits
from rlsweep.api.base import Input

_SCHEMES = ("pvc", "s3", "gs", "file")
_LENGTH = 1024


def _check_uri(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    place, _, path = rest.rstrip("/").partition("/")
    if scheme not in _SCHEMES or not path or bool(place) == (scheme == "file") or len(uri) > _LENGTH:
        raise ValueError(
            "must be a checkpoint's URI, as rlsweep best prints it: pvc://CLAIM/PATH, s3://BUCKET/PATH, "
            "gs://BUCKET/PATH or file:///ABSOLUTE/PATH"
        )
    if {"", ".", ".."} & set(path.split("/")) or not uri.isprintable():
        raise ValueError("must be a plain path; remove any .., ., doubled slash or control character")
    return uri.rstrip("/")


CheckpointUri = Annotated[
    str,
    AfterValidator(_check_uri),
    WithJsonSchema({"type": "string", "maxLength": _LENGTH, "pattern": f"^({'|'.join(_SCHEMES)})://.+"}),
]
Step = Annotated[int, Field(ge=0, le=limits.EXACT_INTEGER)]
STEP_MEANING = (
    "The checkpoint's step, from which a command's steps go on. The bundled trainer finds it itself."
)


class StartPoint(Input):
    checkpoint: CheckpointUri = Field(description="The URI of the checkpoint.")
    step: Step | None = Field(None, description=STEP_MEANING)
    task: str | None = Field(None, max_length=63, description="Its task, if the Sweep has tasks.")
