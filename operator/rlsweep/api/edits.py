"""The fields that affect how trials are scored, and so cannot change once a Sweep exists."""

from typing import Any

from rlsweep.api.sweep import SweepSpec
from rlsweep.api.values import to_json

# Since a trainer has exactly one kind, fixing rllib and trainable fixes the kind as well.
FIXED_FIELDS = (
    "trainer.rllib",
    "trainer.trainable",
    "config",
    "tasks",
    "objective.metric",
    "objective.mode",
    "objective.scope",
    "objective.window",
    "rankings",
    "stop",
    "pruning.algorithm",
    "pruning.time",
    "pruning.grace",
    "pruning.reductionFactor",
    "repeats",
    "startFrom",
    "startStep",
    "startPoints",
    "search.algorithm",
    "search.seed",
    "search.pbt",
    "storage",
)
# They choose how attempts are run on a cluster, and one workload cannot find the attempts of another.
WORKLOAD_FIELDS = ("trialsPerPod", "podsPerTrial")


def fixed_message(field: str) -> str:
    return f"{field} cannot change, because old and new scores would not be comparable; use a new Sweep name"


def forbidden_edit(old: SweepSpec, new: SweepSpec) -> str | None:
    """The first fixed field in which the two specs differ, if any."""
    before, after = old.to_dict(), new.to_dict()
    return next(
        (f for f in FIXED_FIELDS if to_json(_value_at(before, f)) != to_json(_value_at(after, f))), None
    )


def _value_at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = (document or {}).get(key)
    return document
