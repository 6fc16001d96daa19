"""Notices a program that ignores its seed, by the curves of the trials that share a configuration."""

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.seeds.curve_summary import summarise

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
        if trial.status.phase != "Succeeded" or not (curve := summarise(trial.status)).extremes:
            return
        self._extremes = {extreme([*curve.extremes, *self._extremes]) for extreme in (min, max)}
        self._several_reports |= curve.points > 1
        curves = self._curves.setdefault((trial.spec.group_key, trial.spec.task), {})
        holders = curves.setdefault(curve.digest, set())
        holders.add((trial.spec.index, trial.name))
        self._seeds_differ |= len(curves) > 1
        if len(holders) > 1:
            self._with_twins.add(trial.spec.group_key)
            pair = sorted(holders)[:2]
            self._twins[curve.simple] = min(self._twins.get(curve.simple, pair), pair)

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
