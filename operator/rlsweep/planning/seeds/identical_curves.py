"""Notices a program that ignores its seed, by the curves of the trials that share a configuration."""

import itertools

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial

_ENOUGH_GROUPS = 3


class IdenticalCurves:
    """An index of the history.

    Different seeds do give the same curve if it is simple, as when none finds a sparse reward. Such curves
    count only while no two seeds of any configuration have differed.
    """

    def __init__(self, spec: SweepSpec) -> None:
        self._bundled = spec.trainer.bundled
        # For each configuration and task, the trials that have each curve.
        self._curves: dict[tuple[str, str | None], dict[int, set[tuple[int, str]]]] = {}
        self._seeds_differ = False
        self._with_twins: set[str] = set()
        # The earliest two trials with one curve, by whether chance could explain that.
        self._twins: dict[bool, list[tuple[int, str]]] = {}
        # The lowest and the highest value of all, and whether any trial has reported more than one.
        self._extremes: set[float] = set()
        self._several_reports = False

    def put(self, trial: Trial) -> None:
        status = trial.status
        values = [point.value for point in status.curve]
        values = values or [each.value for _, each in sorted(status.scores.items()) if each.value is not None]
        if status.phase != "Succeeded" or not values:
            return
        self._extremes = {extreme([*values, *self._extremes]) for extreme in (min, max)}
        self._several_reports |= len(status.curve) > 1
        curves = self._curves.setdefault((trial.spec.group_key, trial.spec.task), {})
        holders = curves.setdefault(hash(tuple(map(repr, values))), set())
        holders.add((trial.spec.index, trial.name))
        self._seeds_differ |= len(curves) > 1
        if len(holders) > 1:
            # A counter, such as the iteration, rises by the same amount whatever the seed.
            rates = {(b.value - a.value) / (b.step - a.step) for a, b in itertools.pairwise(status.curve)}
            by_chance = len(set(values)) < 3 or len(rates) < 2
            self._with_twins.add(trial.spec.group_key)
            pair = sorted(holders)[:2]
            self._twins[by_chance] = min(self._twins.get(by_chance, pair), pair)

    def warning(self, final: bool) -> Cause | None:
        """`final` says that no more curves are on their way."""
        nothing_learned = self._several_reports and len(self._extremes) == 1
        enough = final or len(self._with_twins) >= _ENOUGH_GROUPS
        simple_curves_count = enough and not (self._seeds_differ or nothing_learned)
        twins = self._twins.get(False) or (simple_curves_count and self._twins.get(True))
        if not twins:
            return None
        cure = (
            "remove any fixed seed from your code and config"
            if self._bundled
            else "pass it ${trial.seed}, or have it read RLSWEEP_SEED"
        )
        message = (
            f"{twins[0][1]} and {twins[1][1]} have different seeds but reported identical scores, so the "
            f"program seems to ignore its seed, and any interval is too narrow; {cure}"
        )
        return Cause(reason=reasons.SHARED_SEED, message=message)
