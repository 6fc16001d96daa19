"""Fits the Gaussian process to a sweep's observations, and searches it for what to try or confirm."""

import bisect
import math
from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from rlsweep.planning.samplers.axis import Axis
from rlsweep.planning.samplers.base import SearchState, library_seed
from rlsweep.planning.samplers.gp_model import Array, GaussianProcess
from rlsweep.planning.samplers.observations import Observation, most_informative
from rlsweep.planning.samplers.space import Configuration, Space

# The model's time and memory grow with the square of its observations, times its axes.
_OBSERVATIONS, _ENTRIES, _RUNNING = 400, 2_000_000, 64
# As a share of its range, the distance at which two values of a parameter become dissimilar.
_LENGTH = 0.25
# Any two different choices are dissimilar, if they have no order.
_UNORDERED_LENGTH = 1e-6
# A candidate is worth its mean plus this many deviations. Suggestions take these in turn. Under RL's noise,
# the usual 1 or 2 alone settles on the first region that was lucky.
_OPTIMISM = (5.0, 5.0, 5.0, 1.0)
_NEIGHBOURS, _PARENTS = 100, 5
# The chances that a neighbour draws a parameter anew and that it shifts it, and the deviation of that shift.
_REDRAWN, _SHIFTED, _SHIFT = 0.2, 0.3, 0.15

# These matrices are too small to gain from threads, which would only spin under the pod's CPU limit.
_THREADS = ThreadpoolController()


class _Cube:
    """Places configurations in the unit cube."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._columns = {axis: (at, axis.in_order()) for at, axis in enumerate(space.axes)}
        ordered = [axis.is_ordered for axis in space.axes]
        self.lengths = np.where(ordered, _LENGTH, _UNORDERED_LENGTH)
        # A parameter that is not set lies in the middle of its range, or is one more choice.
        self._unset = np.where(ordered, 0.5, 0.0).tolist()

    def place(self, observations: Sequence[Observation]) -> tuple[list[Observation], Array]:
        """Those that no edit has put outside the space, and their points."""
        inside, points = [], []
        for each in observations:
            if (values := self._space.values_in(each.parameters)) is not None:
                point = list(self._unset)
                for axis, value in values.items():
                    at, ordered = self._columns[axis]
                    point[at] = ordered.share_of(value)
                inside.append(each)
                points.append(point)
        return inside, self._matrix(points)

    def valid_near(self, points: Array) -> tuple[list[Configuration], Array]:
        """The configurations that these points round to, if they are valid, and their own points."""
        found = [pair for pair in map(self._round, points.tolist()) if self._space.allows(pair[0])]
        return [configuration for configuration, _ in found], self._matrix([point for _, point in found])

    def _round(self, shares: list[float]) -> tuple[Configuration, list[float]]:
        point = list(self._unset)

        def choose(axis: Axis) -> object:
            at, ordered = self._columns[axis]
            point[at] = ordered.rounded(shares[at])
            return ordered.quantile(shares[at])

        return self._space.build(choose), point

    def _matrix(self, points: list[list[float]]) -> Array:
        return np.array(points).reshape(len(points), len(self._columns))


@_THREADS.wrap(limits=1, user_api="blas")
def promising(search: SearchState) -> list[Configuration]:
    """Candidates by their upper confidence bound, the highest first."""
    cube, rng = _Cube(search.space), np.random.default_rng(library_seed(search.seed, search.number))
    if (fitted := _fit(search, cube)) is None:
        return []
    model, _, parents = fitted
    running = [each for each in search.observations if each.state == "Running"]
    model.expect(cube.place(running[-_RUNNING:])[1])
    optimism = _OPTIMISM[search.number % len(_OPTIMISM)]
    # First at random and around the best that were tried, and then around the best of those candidates.
    count = max(min(_NEIGHBOURS, search.space.draws // 2), 2)
    wanted = np.concatenate([rng.random((count // 2, len(cube.lengths))), _neighbours(parents, count, rng)])
    candidates, points = cube.valid_near(wanted)
    if not candidates:
        return []
    worth = _upper_bound(model, points, optimism)
    more, points = cube.valid_near(_neighbours(points[np.argsort(-worth, kind="stable")], count, rng))
    candidates, worth = candidates + more, np.concatenate([worth, _upper_bound(model, points, optimism)])
    return [candidates[at] for at in np.argsort(-worth, kind="stable")]


@_THREADS.wrap(limits=1, user_api="blas")
def by_estimate(search: SearchState) -> list[Configuration]:
    """The tried configurations by the model's estimate of their true score, the highest first."""
    fitted = _fit(search, _Cube(search.space))
    return [each.parameters for each in fitted[1]] if fitted else []


def _fit(search: SearchState, cube: _Cube) -> tuple[GaussianProcess, list[Observation], Array] | None:
    """The model, and what it learned from, by its estimate. None while the results are all alike."""
    if not search.space.axes:
        return None
    count = min(_OBSERVATIONS, math.isqrt(_ENTRIES // search.space.width))
    finished = [each for each in search.observations if each.state != "Running"]
    seen, points = cube.place(most_informative(finished, count, best=count // 4))
    if not seen or not (targets := _targets(seen)).any():
        return None
    model = GaussianProcess(points, targets, cube.lengths)
    order = np.argsort(-model.predict(points)[0], kind="stable")
    return model, [seen[at] for at in order], points[order]


def _targets(observations: Sequence[Observation]) -> Array:
    """Half ranks and half scores. Ranks tame outliers, and scores keep a rare success far ahead.

    Pruned and failed configurations rank below all complete ones, and lower the sooner they ended.
    """
    keys = [
        (o.state == "Complete", o.progress, -math.inf if o.value is None else o.value) for o in observations
    ]
    ordered = sorted(keys)
    ranks = np.array([bisect.bisect_left(ordered, key) + bisect.bisect_right(ordered, key) for key in keys])
    # How badly a bad configuration does is of no interest, so the lowest quarter all count the same.
    complete = [value for whole, _, value in ordered if whole] or [0]
    floor = complete[len(complete) // 4]
    scores = np.array([max(value, floor) if whole else floor for whole, _, value in keys], float)
    return _standardised(_standardised(ranks) + _standardised(scores))


def _standardised(values: Array) -> Array:
    # Shrunk first, since the squares of huge scores would overflow.
    values = values / (np.abs(values).max() or 1)
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(values))


def _upper_bound(model: GaussianProcess, points: Array, optimism: float) -> Array:
    mean, deviation = model.predict(points)
    return mean + optimism * deviation


def _neighbours(ranked: Array, count: int, rng: np.random.Generator) -> Array:
    """Points near the first few of `ranked`."""
    points = ranked[rng.integers(min(len(ranked), _PARENTS), size=count)]
    luck = rng.random(points.shape)
    shifted = np.clip(points + rng.normal(0, _SHIFT, points.shape), 0, 1)
    return np.select(
        [luck < _REDRAWN, luck < _REDRAWN + _SHIFTED], [rng.random(points.shape), shifted], points
    )
