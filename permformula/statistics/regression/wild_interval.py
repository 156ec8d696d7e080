"""The interval that inverts the restricted wild cluster test, with no search over null values."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.confidence.method import Estimate, Limits, Method
from permformula.confidence.resampling import Resampling
from permformula.engine.graph import Node
from permformula.records import record

_GRID = np.append(0, np.geomspace(0.25, 1e4, 48))  # distances from the estimate, in errors


@record
class InvertedWild(Method):
    numbers: Node  # `WildClusters.against_any_value`: resamples by 5 by responses
    error: Array  # on the data, for each response

    is_linear = True

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return [self.numbers]

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        from scipy.special import ndtr

        centre, numbers = run.observe(estimate.node)[0], run.values(self.numbers)
        reaches = np.array([[_reaches(own, side) for own in numbers.T] for side in (1, -1)])
        responses, error = np.arange(reaches.shape[1]), np.where(self.error > 0, self.error, np.inf)

        def at(z: Array) -> tuple[Array, Array]:
            # A value is kept while its p-value, which counts the data too, is at least the rate.
            needed = np.ceil(2 * ndtr(-z) * (run.count + 1) * (1 - 1e-12)).astype(int) - 1
            below, above = reaches[:, responses, np.clip(needed, 0, run.count)] * error
            return centre - below, centre + above

        return Limits("the restricted wild cluster test, inverted", at)


def _reaches(numbers: Array, side: int) -> Array:
    """For each count from 0, how far a null value can lie with so many resamples as extreme.

    At a distance d the data's t is d, so a resample is as extreme where a quartic in d is positive.
    """
    a, b, aa, ab, bb = numbers
    top = 1 + 1e-9  # equal multipliers give the data's own t
    quartic = np.array([top * a * a, side * top * 2 * a * b, top * b * b - aa, -side * 2 * ab, -bb])
    extreme = np.vander(_GRID, 5, increasing=True) @ quartic >= 0
    steps, resamples = np.nonzero(extreme[1:] != extreme[:-1])
    leaves = extreme[steps, resamples]
    roots = _root(quartic[:, resamples], _GRID[steps], _GRID[steps + 1])
    order, lasting = np.argsort(-roots), np.count_nonzero(extreme[-1])
    counts = np.maximum.accumulate(np.append(lasting, lasting + np.cumsum(2 * leaves[order] - 1)))
    inwards = np.concatenate([[np.inf], roots[order], [0]])
    return inwards[counts.searchsorted(np.arange(len(a) + 1))]


def _root(coefficients: Array, low: Array, high: Array) -> Array:
    """Of polynomials that change sign between these: by halving, and then on a straight line."""

    def value(at: Array) -> Array:
        return np.polynomial.polynomial.polyval(at, coefficients, tensor=False)

    starts_above, width = value(low) >= 0, high - low
    for _ in range(8):
        width = width / 2
        low = low + width * ((value(low + width) >= 0) == starts_above)
    first, last = value(low), value(low + width)
    return low + width * np.nan_to_num(first / (first - last)).clip(0, 1)
