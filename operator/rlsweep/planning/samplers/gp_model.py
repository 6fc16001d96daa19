"""Gaussian process regression on the unit cube, with a learned noise level and relevance of each axis.

The kernel is amplitude * exp(-sum of relevance * dissimilarity over the axes). An axis's dissimilarity rises
from 0 to 1 and then levels off, so that distant values still share what the other axes say about them.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize

Array = NDArray[np.floating]

# The mean and the deviation of the normal prior on the logarithm of each hyperparameter. Targets have a
# variance of 1, and at first about half of that is put down to the seed.
_AMPLITUDE, _NOISE, _RELEVANCE = (0.0, 1.0), (-0.7, 1.0), (-1.5, 1.5)
_LOG_BOUNDS = (-9.0, 4.0)
# The prior variance of the targets' common mean.
_OFFSET = 1.0
_LEAST_NOISE = 1e-3
_ITERATIONS = 15


class GaussianProcess:
    def __init__(self, points: Array, targets: Array, lengths: Array) -> None:
        """`lengths` holds, for each axis, the distance at which two values become dissimilar."""
        self._points, self._lengths = points, lengths
        apart = self._dissimilarities(points, points)
        fitted = np.exp(_most_probable(apart, targets))
        self._amplitude, self.noise, self.relevance = fitted[0], fitted[1] + _LEAST_NOISE, fitted[2:]
        self._factor = self._factor_of(apart)
        self._weights = cho_solve((self._factor, True), targets)

    def expect(self, pending: Array) -> None:
        """Count these points as explored, as if their results had been just what the model predicts."""
        self._points = np.concatenate([self._points, pending])
        self._weights = np.concatenate([self._weights, np.zeros(len(pending))])
        self._factor = self._factor_of(self._dissimilarities(self._points, self._points))

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of the true value at each point, without the seed's noise."""
        covariance = self._kernel(self._dissimilarities(self._points, points))
        explained = solve_triangular(self._factor, covariance, lower=True, check_finite=False)
        variance = self._amplitude + _OFFSET - (explained**2).sum(axis=0)
        return self._weights @ covariance, np.sqrt(np.maximum(variance, 0))

    def _dissimilarities(self, these: Array, those: Array) -> Array:
        """Indexed by axis, then by one of these, then by one of those."""
        result = np.empty((len(self._lengths), len(these), len(those)))
        for axis, length in enumerate(self._lengths):
            result[axis] = np.minimum(np.abs(these[:, axis, None] - those[:, axis]) / length, 8)
        result *= result
        result *= -0.5
        np.exp(result, out=result)
        return np.subtract(1, result, out=result)

    def _kernel(self, apart: Array) -> Array:
        return _signal(apart, self._amplitude, self.relevance) + _OFFSET

    def _factor_of(self, apart: Array) -> Array:
        return cholesky(self._kernel(apart) + self.noise * np.eye(apart.shape[1]), lower=True)


def _signal(apart: Array, amplitude: float, relevance: Array) -> Array:
    return amplitude * np.exp(-np.tensordot(relevance, apart, 1))


def negative_log_posterior(logs: Array, apart: Array, targets: Array) -> tuple[float, Array]:
    """And its gradient. `logs` holds the logarithms of the amplitude, the noise and each relevance."""
    amplitude, noise, relevance = math.exp(logs[0]), math.exp(logs[1]), np.exp(logs[2:])
    signal, identity = _signal(apart, amplitude, relevance), np.eye(len(targets))
    factor = cholesky(signal + _OFFSET + (noise + _LEAST_NOISE) * identity, lower=True, check_finite=False)
    inverse = cho_solve((factor, True), identity, check_finite=False)
    weights = inverse @ targets
    # The derivative of the result by each entry of the covariance matrix.
    slopes = (inverse - np.outer(weights, weights)) / 2
    by_signal = (slopes * signal).ravel()
    by_relevance = -relevance * (apart.reshape(len(apart), -1) @ by_signal)
    gradient = np.concatenate([[by_signal.sum(), noise * np.trace(slopes)], by_relevance])
    means, deviations = _priors(len(apart))
    surprise = (logs - means) / deviations
    value = targets @ weights / 2 + np.log(np.diag(factor)).sum() + surprise @ surprise / 2
    return value, gradient + surprise / deviations


def _priors(axes: int) -> Array:
    return np.array([_AMPLITUDE, _NOISE, *[_RELEVANCE] * axes]).T


def _most_probable(apart: Array, targets: Array) -> Array:
    start = _priors(len(apart))[0]
    bounds, options = [_LOG_BOUNDS] * len(start), {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS}
    return minimize(
        negative_log_posterior, start, (apart, targets), "L-BFGS-B", True, bounds=bounds, options=options
    ).x
