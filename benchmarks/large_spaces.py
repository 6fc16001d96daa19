"""The search spaces that cost a sampler the most, at the limits of what a Sweep may hold."""

import random
from typing import Any

from rlsweep.api.values import to_json
from rlsweep.client.definition import define
from rlsweep.planning.samplers import sampler_named
from rlsweep.planning.samplers.observations import Observation
from rlsweep.planning.samplers.space import Space
from rlsweep.planning.samplers.suggestions import SuggestionRequest


def _parameters(count: int, **kind: Any) -> list[dict[str, Any]]:
    return [{"name": f"p{at}", **kind} for at in range(count)]


_UNIT = {"min": 0, "max": 1}
SPACES: dict[str, dict[str, Any]] = {
    "10 ranges": {"parameters": _parameters(10, float=_UNIT)},
    "5 lists of 10,000": {"parameters": _parameters(5, values=list(range(10_000)))},
    "10 lists of 200": {"parameters": _parameters(10, values=[f"v{at}" for at in range(200)])},
    "64 lists of 200": {"parameters": _parameters(64, values=[f"v{at}" for at in range(200)])},
    "64 ranges of 2^53 integers": {"parameters": _parameters(64, int={"min": 1, "max": 2**53 - 1})},
    "64 conditional ranges": {
        "parameters": [
            {"name": "kind", "values": [0, 1, 2, 3]},
            *_parameters(63, float=_UNIT, when={"parameter": "kind", "values": [1, 2, 3]}),
        ]
    },
    "values of 80 KiB": {
        "parameters": [
            {"name": "table", "values": [[digit] * 40_000 for digit in range(3)]},
            *_parameters(2, float=_UNIT),
        ]
    },
    "32 long constraints": {
        "parameters": _parameters(8, float=_UNIT),
        "constraints": ["+".join(["p0"] * 70) + " > -1"] * 31 + ["p1 < 0.1"],
    },
    "a constraint that 1 in 1,000 meets": {
        "parameters": _parameters(8, float=_UNIT),
        "constraints": ["p0 < 0.001"],
    },
}


def request_after(trials: int, algorithm: str, fields: dict[str, Any]) -> SuggestionRequest:
    """For one configuration, after that many random ones with random scores."""
    objective = {"metric": "score", "mode": "Max"}
    spec = define("large", trainer={"command": ["true"]}, objective=objective, max_trials=1, **fields).spec
    space, rng = Space.of(spec), random.Random(0)
    seen = tuple(Observation(space.sample(rng), "Complete", rng.random()) for _ in range(trials))
    tried = {to_json(each.parameters) for each in seen}
    return SuggestionRequest((1, trials), 1, sampler_named(algorithm), 0, space, tried, None, seen)
