"""SciPy's scrambled Sobol sequence. Optuna's QMCSampler wraps it, but takes no conditional parameters."""

from collections.abc import Iterator

from rlsweep.planning.samplers.base import Sampler, SearchState, library_seed
from rlsweep.planning.samplers.space import Configuration


class SobolSampler(Sampler):
    slow = True

    def suggest(self, search: SearchState) -> Iterator[Configuration]:
        # Imported late: it costs tens of MiB, and most sweeps do not need it.
        from scipy.stats.qmc import Sobol

        space = search.space
        if not space.axes:
            return
        sequence = Sobol(len(space.axes), rng=library_seed(search.seed))
        if search.number:
            sequence.fast_forward(search.number)
        yield space.quantiles(sequence.random(1)[0].tolist())
        # Where points were invalid, the earlier configurations have used up more of the sequence.
        while space.constrained:
            yield space.quantiles(sequence.random(1)[0].tolist())
