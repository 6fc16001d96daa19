"""Requests to steer a sweep or its single trials, and how they are recorded in a Sweep's spec."""

from typing import Any, Literal

from rlsweep.api.base import Model

_STOP, _RETRY = "stopTrials", "retryTrials"


class Steering(Model):
    """Applying it twice does no more than applying it once."""

    version: Literal[1] = 1
    stop: list[int] = []
    # By a trial's index, how often it has now been asked to run again.
    retry: dict[int, int] = {}
    suspend: bool | None = None
    max_trials: int | None = None

    def fields(self, spec: dict[str, Any]) -> dict[str, Any]:
        """The new values of the fields of `spec`. None removes a field."""
        stopped = sorted({*(spec.get(_STOP) or ()), *self.stop} - self.retry.keys())
        retried = (spec.get(_RETRY) or {}) | {str(index): count for index, count in self.retry.items()}
        given = {"suspend": self.suspend, "maxTrials": self.max_trials}
        fields = {name: value for name, value in given.items() if value is not None}
        return fields | ({_STOP: stopped or None, _RETRY: retried or None} if self.stop or self.retry else {})


def with_steering_of(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A Sweep's file knows nothing of the trials that were stopped or retried, and must not undo that."""
    return {key: old[key] for key in (_STOP, _RETRY) if key in old} | new
