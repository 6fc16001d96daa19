"""Tells which failed trials share a cause."""

import re

from rlsweep.api.trial import Trial
from rlsweep.metrics.lines import printable

_EXIT = re.compile(r"exited with code \d+")
# Sizes, addresses and steps differ between trials that fail alike. A digit in a name, as in fc2, stays.
_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)", re.IGNORECASE)


def cause_of(trial: Trial) -> str:
    """Its message, without what is particular to this trial."""
    message = printable(trial.status.message or "").replace(trial.name, "TRIAL")
    kept = exited.end() if (exited := _EXIT.match(message)) else 0
    return message[:kept] + _NUMBER.sub("N", message[kept:])
