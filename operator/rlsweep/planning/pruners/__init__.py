"""Pruners stop the trials that fall behind."""

import functools
import pkgutil

from rlsweep.planning.pruners.base import Pruner

# By the name that pruning.algorithm gives.
PRUNERS = {
    "ASHA": "rlsweep.planning.pruners.asha:AshaPruner",
    "Median": "rlsweep.planning.pruners.median:MedianPruner",
}


@functools.cache
def pruner_named(name: str) -> Pruner:
    return pkgutil.resolve_name(PRUNERS[name])()
