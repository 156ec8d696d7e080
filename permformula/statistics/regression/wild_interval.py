"""The interval that inverts the restricted wild cluster test, with no search over null values."""

from __future__ import annotations

from math import comb

import numpy as np

from permformula.arrays import Array
from permformula.confidence.method import Estimate, Limits, Method
from permformula.confidence.resampling import Resampling
from permformula.engine.graph import Node
from permformula.records import record

_GRID = np.append(0, np.geomspace(0.25, 1e4, 48))  # distances from the estimate, in errors
_POWERS = np.vander(_GRID, 5, increasing=True)
_NEAR = 10  # a point of the grid just inside the usual limits


@record
class InvertedWild(Method):
    numbers: Node  # `WildClusters.against_any_value`: resamples by 5 by responses
    error: Array  # on the data, for each response

    is_linear = True

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return [self.numbers]

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        from scipy.special import ndtr

        centre, numbers = run.observe(estimate.node)[0], run.values(self.numbers).T
        responses, error = np.arange(len(numbers)), np.where(self.error > 0, self.error, np.inf)
        known: list[Array] = []

        def at(z: Array) -> tuple[Array, Array]:
            # A value is kept while its p-value, which counts the data too, is at least the rate.
            needed = np.ceil(2 * ndtr(-z) * (run.count + 1) * (1 - 1e-12)).astype(int) - 1
            needed = np.clip(needed, 0, run.count)
            if not known or needed.max() >= known[-1].shape[2]:
                each = [[_reaches(own, side, needed.max()) for own in numbers] for side in (1, -1)]
                known.append(np.array(each))
            below, above = known[-1][:, responses, needed] * error
            return centre - below, centre + above

        return Limits("the restricted wild cluster test, inverted", at)


def _reaches(numbers: Array, side: int, most: int) -> Array:
    """For each count up to `most`, how far a null value can lie with so many resamples as extreme.

    At a distance d the data's t is d, so a resample is as extreme where a quartic in d is positive.
    """
    a, b, aa, ab, bb = numbers
    top = 1 + 1e-9  # equal multipliers give the data's own t
    quartics = np.array(
        [top * a * a, side * top * 2 * a * b, top * b * b - aa, -side * 2 * ab, -bb]
    )
    first = _NEAR
    while first and np.count_nonzero(_POWERS[first] @ quartics >= 0) < most:
        first -= 1
    # No limit is nearer than that, and most resamples are never extreme beyond it (Descartes).
    quartics = quartics.compress((_about(_GRID[first]) @ quartics >= 0).any(axis=0), axis=1)
    extreme = _POWERS[first:] @ quartics >= 0
    steps, resamples = np.divmod(np.flatnonzero(extreme[1:] != extreme[:-1]), extreme.shape[1])
    leaves = extreme[steps, resamples]
    roots = _root(quartics.take(resamples, axis=1), _GRID[first + steps], _GRID[first + steps + 1])
    order, lasting = np.argsort(-roots), np.count_nonzero(extreme[-1])
    counts = np.maximum.accumulate(np.append(lasting, lasting + np.cumsum(2 * leaves[order] - 1)))
    inwards = np.concatenate([[np.inf], roots[order], [0]])
    return inwards[counts.searchsorted(np.arange(most + 1))]


def _about(point: float) -> Array:
    """From a quartic's coefficients, to those in the distance beyond this point."""
    return np.array([[comb(j, k) * point ** max(j - k, 0) for j in range(5)] for k in range(5)])


def _root(coefficients: Array, low: Array, high: Array) -> Array:
    """Of polynomials that change sign between these: by halving, and then on a straight line."""

    def value(at: Array) -> Array:
        a, b, c, d, e = coefficients
        return a + at * (b + at * (c + at * (d + at * e)))

    starts_above, width = value(low) >= 0, high - low
    for _ in range(8):
        width = width / 2
        low = low + width * ((value(low + width) >= 0) == starts_above)
    first, last = value(low), value(low + width)
    return low + width * np.nan_to_num(first / (first - last)).clip(0, 1)
