"""All that the planner needs of a finished trial's curve, so that the operator need not keep the curve."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import Field

from rlsweep.api.trial import CurvePoint, Provenance, TrialStatus


class CurveSummary(NamedTuple):
    points: int
    # The lowest and the highest value, if there is any.
    extremes: tuple[float, ...]
    # Curves with the same values have the same digest.
    digest: int
    # Whether two seeds could well share it. A counter, for one, rises alike whatever the seed.
    simple: bool
    # How many jumps its second half has, and the root of the sum of their squares.
    jumps: int
    jump_size: float


class SlimStatus(TrialStatus):
    """A finished trial's status without its bulk. It gives the same plans, but must never be stored."""

    curve_summary: CurveSummary = Field(exclude=True)


def slim(status: TrialStatus) -> SlimStatus:
    fields: dict[str, Any] = dict(status)
    fields |= {"curve": [], "metrics": {}, "resume": None, "curve_summary": summarise(status)}
    fields["progress"] = status.progress.model_copy(update={"tallies": {}})
    fields["provenance"] = _shared(status.provenance)
    return SlimStatus.model_construct(status.model_fields_set, **fields)


@functools.lru_cache(maxsize=256)
def _shared(provenance: Provenance | None) -> Provenance | None:
    """One object for all the trials that ran the same code."""
    return provenance


def summarise(status: TrialStatus) -> CurveSummary:
    """Without an objective there is no curve, and the rankings' scores stand in for its values."""
    if isinstance(status, SlimStatus):
        return status.curve_summary
    # Should a restart have repeated a step, the later report counts.
    curve = list({point.step: point for point in status.curve}.values())
    values = [point.value for point in curve]
    values = values or [each.value for _, each in sorted(status.scores.items()) if each.value is not None]
    rates = {(b.value - a.value) / (b.step - a.step) for a, b in itertools.pairwise(curve)}
    jumps = _jumps(curve[len(curve) // 2 :])
    return CurveSummary(
        points=len(curve),
        extremes=(min(values), max(values)) if values else (),
        digest=hash(tuple(map(repr, values))),
        simple=len(set(values)) < 3 or len(rates) < 2,
        jumps=len(jumps),
        jump_size=math.hypot(*jumps),
    )


def _jumps(curve: Sequence[CurvePoint]) -> list[float]:
    """Each point's distance from the line through its neighbours, scaled to the noise of a single point."""
    jumps = []
    for before, point, after in zip(curve, curve[1:], curve[2:], strict=False):
        share = (point.step - before.step) / (after.step - before.step)
        distance = point.value - before.value - share * (after.value - before.value)
        jumps.append(distance / math.hypot(1, share, 1 - share))
    return jumps
