"""Errors that allow for unequal spreads and for clusters.

Each is a sum over clusters of squared scores, and a score is a weighted sum of residuals. CR1 is
Stata's. CR3 is the jackknife's, and is HC3 where each case is its own cluster (MacKinnon, Nielsen
and Webb, 2023).
"""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.records import record
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.solving import inverted
from permformula.statistics.regression.span import Span


@record
class Sandwich:
    clusters: Clusters | None = None
    is_jackknife: bool = True

    @property
    def name(self) -> str:
        return ("CR" if self.clusters else "HC") + ("3" if self.is_jackknife else "1")

    def weights(self, directions: Array, span: Span, freedom: int) -> Array:
        """For the scores of `directions @ y`. NaN if one case or cluster alone decides any."""
        if self.is_jackknife and self.clusters:
            return np.array([_left_out(row, span, self.clusters) for row in directions])
        return self.case_weights(directions, span.leverage if self.is_jackknife else 0, freedom)

    def case_weights(self, directions: Array, leverage: Array | float, freedom: int) -> Array:
        """All but CR3's, which need more of the hat matrix than its diagonal."""
        cases = directions.shape[-1]
        if not self.is_jackknife:
            count = self.clusters.count if self.clusters else cases
            return directions * (count / (count - 1) * (cases - 1) / freedom) ** 0.5
        left = 1 - np.asarray(leverage)
        if left.min() > 1e-10:
            return directions / left
        matters = np.abs(directions) > 1e-7 * np.abs(directions).max(axis=-1, keepdims=True)
        return directions / np.where(left > 1e-10, left, np.where(matters, np.nan, np.inf))

    def covariance(self, weights: Array, residuals: Array) -> Array:
        """From resamples by directions (or responses) by cases, to a matrix for each response."""
        scores = weights[..., None, :, :] * residuals[:, :, None]
        return gram(self.clusters.sums(scores) if self.clusters else scores)


def _left_out(direction: Array, span: Span, clusters: Clusters) -> Array:
    """Solves (I - H) w = direction in every cluster at once, by conjugate gradients.

    The leverages add up to the rank, so all but a few eigenvalues are near 1, and few steps do.
    """
    scale, codes = np.linalg.norm(direction), clusters.codes
    weights, left = np.zeros(len(direction)), direction / scale
    step, squares = left, clusters.sums(left * left)
    going = squares > 1e-24
    for _ in range(200):
        if not going.any():
            break
        image = step - span.inside(step, clusters)
        curvature = clusters.sums(step * image)
        going &= curvature > 1e-9 * clusters.sums(step * step)
        length = np.divide(squares, curvature, out=np.zeros(len(going)), where=going)[codes]
        weights, left = weights + length * step, left - length * image
        before, squares = squares, clusters.sums(left * left)
        going &= squares > 1e-24
        step = (
            left + np.divide(squares, before, out=np.zeros(len(going)), where=going)[codes] * step
        )
    return weights * (scale if squares.max() < 1e-14 else np.nan)


def gram(rows: Array) -> Array:
    """Over the last two axes."""
    if rows.shape[-2] == 1 or rows.strides[-1] > rows.itemsize:  # where BLAS is slow
        return np.einsum("...ik,...jk->...ij", rows, rows)
    return rows @ rows.swapaxes(-1, -2)


def wald(values: Array, covariance: Array, signed: bool = False) -> Array:
    """From resamples by responses by directions, to t or F: resamples by 1 by responses."""
    if signed:
        return (values[..., 0] / np.sqrt(covariance[..., 0, 0]))[:, None]
    size = np.sqrt(np.einsum("...ii->...i", covariance))
    inverse = inverted(covariance / (size[..., None] * size[..., None, :]), 1e-11)
    squares = np.einsum("bci,bcij,bcj->bc", values / size, inverse, values / size)
    return squares[:, None] / values.shape[-1]
