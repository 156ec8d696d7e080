"""Linear models, fitted to a batch of resamples at once by their normal equations."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.engine.jit import summing_kernel
from permformula.statistics.regression.clusters import Copies
from permformula.statistics.regression.designs import MOST_PRODUCTS, symmetric
from permformula.statistics.regression.fitted import LOST, Fitted
from permformula.statistics.regression.solving import Inverses
from permformula.statistics.regression.span import inner


@summing_kernel
def make_residuals(ys: Array, counts: Array, values: Array, deviances: Array) -> None:
    """`values` come as the fitted ones, and leave as the residuals times their counts."""
    for b in range(len(values)):
        y, drawn, own, left, whole = ys[b % len(ys)], counts[b % len(counts)], values[b], 0.0, 0.0
        for i in range(len(y)):
            residual = y[i] - own[i]
            own[i] = weighted = drawn[i] * residual
            left, whole = left + weighted * residual, whole + drawn[i] * y[i] * y[i]
        deviances[b] = left * (left > 1e-27 * whole)  # a perfect fit, but for rounding


def least_squares(grams: Array, scores: Array, mean_weights: Array, freedom: Array) -> Fitted:
    """From the normal equations. `scores` is resamples by responses by columns."""
    inverses = Inverses.of_information(grams, mean_weights)
    coefficients = np.einsum("...jk,...ck->...cj", inverses.matrices, scores)
    coefficients[np.broadcast_to(inverses.ranks < 0, len(scores))] = np.nan
    unknown = np.zeros((len(grams), 3, *grams.shape[1:]))
    is_partial = inverses.ranks < grams.shape[1]
    unknown[is_partial, LOST] = inverses.unknown[is_partial]
    parts = [inverses.matrices, unknown, is_partial, freedom - inverses.ranks]
    parts = [np.broadcast_to(own[:, None], scores.shape[:2] + own.shape[1:]) for own in parts]
    return Fitted(coefficients, np.zeros(scores.shape), *parts)


def reweighted(
    x: Array, y: Array, counts: Copies, levels: Array | None, copies: Any
) -> Node | None:
    """Each case or cluster has normal equations of its own, and a resample adds them up.

    `levels` are of an absorbed factor, and `copies` is as in a `Fit`. None if they are too many.
    """
    (p, cases), split = x.shape, 1 + len(y) * len(x)
    sizes = counts.by_unit(np.ones((1, cases)))
    if sizes.size * (split + p * (p + 1) / 2) > MOST_PRODUCTS:
        return None
    scores, pairs = (own * x for own in y), (x[j] * x[j:] for j in range(p))
    features = np.vstack([sizes, *map(counts.by_unit, chain(scores, pairs))])
    effects = None if levels is None else counts.by_unit(1 / np.bincount(levels)[levels]).round()

    def fit(drawn: Array, copies: Any) -> Fitted:
        sums = inner(drawn, features)
        freedom = sums[:, 0] - copies
        if effects is not None:
            freedom -= np.einsum("bu,u->b", drawn > 0, effects)
        scores = sums[:, 1:split].reshape(len(sums), len(y), p)
        return least_squares(symmetric(sums[:, split:], p), scores, sums[:, 0] / cases, freedom)

    width, cost = max(len(features), sizes.size, 4 * p * p), 0.07 * features.size + 2 * p**3
    return Node(fit, counts.of_units, copies, roundings=0, width=width, cost=cost, batch=64)
