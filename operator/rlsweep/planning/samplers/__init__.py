"""Samplers choose the configuration of each new trial. CONTRIBUTING.md shows how to add one."""

import functools
import pkgutil

from rlsweep.planning.samplers.base import Sampler

# By the name that search.algorithm gives.
SAMPLERS = {
    "Grid": "rlsweep.planning.samplers.grid:GridSampler",
    "Random": "rlsweep.planning.samplers.random:RandomSampler",
    "Sobol": "rlsweep.planning.samplers.sobol:SobolSampler",
    "TPE": "rlsweep.planning.samplers.tpe:TpeSampler",
    "GP": "rlsweep.planning.samplers.gp:GpSampler",
    # This draws the first population. The clones come from planning/pbt.py.
    "PBT": "rlsweep.planning.samplers.random:RandomSampler",
}


@functools.cache
def sampler_named(name: str) -> Sampler:
    return pkgutil.resolve_name(SAMPLERS[name])()
