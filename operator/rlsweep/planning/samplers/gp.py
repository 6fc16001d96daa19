"""Bayesian optimisation with a Gaussian process that expects seeds to be noisy.

The model is fitted anew for each suggestion, so there is none to store. It is imported inside functions,
because NumPy and SciPy cost tens of MiB, and most sweeps do not need them.
"""

from collections.abc import Iterable

from rlsweep.planning.samplers.base import Sampler, SearchState
from rlsweep.planning.samplers.space import Configuration

# Until this many configurations have a result, the next one is random.
_STARTUP = 8


class GpSampler(Sampler):
    adaptive = slow = ranks_groups = True

    def suggest(self, search: SearchState) -> Iterable[Configuration]:
        if sum(each.state != "Running" for each in search.observations) < _STARTUP:
            return ()
        from rlsweep.planning.samplers.gp_search import promising

        return promising(search)

    def best_groups(self, search: SearchState) -> Iterable[Configuration]:
        from rlsweep.planning.samplers.gp_search import by_estimate

        return by_estimate(search)
