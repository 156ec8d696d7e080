"""A linear model fitted to new responses. Its design stays, so a fit is a projection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.engine.jit import summing_kernel
from permformula.records import cached_property, record
from permformula.statistics.regression.robust import Sandwich, wald
from permformula.statistics.regression.span import inner, times

if TYPE_CHECKING:
    from permformula.statistics.regression.model import Regression


@summing_kernel
def _fill_squares(residuals: Array, weights: Array, out: Array) -> None:
    """The sums of squares of the residuals, and of their scores."""
    for b in range(len(residuals)):
        plain, scores = 0.0, 0.0
        for i in range(len(weights)):
            plain = plain + residuals[b, i] ** 2
            scores = scores + (weights[i] * residuals[b, i]) ** 2
        out[0, b], out[1, b] = plain, scores


@record
class Projection:
    """Has the nodes of a `Fit`."""

    model: Regression
    y: Any  # resamples by responses by cases
    subspace: Array  # what is fitted, in the basis's coordinates

    @cached_property
    def _coordinates(self) -> Node:
        """In the whole basis: resamples by responses by coordinates."""
        rows, size = self.model.basis.rows, self.model.y.size
        cost = size * (0.3 + 0.1 * len(rows))
        return Node(inner, self.y, rows, roundings=0, width=size, cost=cost, batch=32)

    @cached_property
    def _residuals(self) -> Node:
        """Of the whole model."""
        basis, size = self.model.basis, self.model.y.size
        span = basis.span
        cost = size * (1 + 0.2 * len(span.rows) + 4 * (span.absorbed is not None))
        known = self._coordinates if span.rows is basis.rows else None
        return Node(span.residuals, self.y, known, roundings=0, width=size, cost=cost, batch=32)

    @cached_property
    def _perfect(self) -> Array:
        """The squares that rounding alone may leave."""
        return (4 * self.model.noise) ** 2

    @cached_property
    def _squares(self) -> Node:
        model = self.model

        def squares(residuals: Array) -> Array:
            total = np.einsum("bci,bci->bc", residuals, residuals)
            return (total * (total > self._perfect))[:, None]

        noise = 2 * model.noise * model.unexplained**0.5
        return Node(squares, self._residuals, noise=noise, roundings=4 * model.cases**0.5)

    @cached_property
    def deviance(self) -> Node:
        rank = self.model.basis.rank
        if len(self.subspace) == rank:
            return self._squares
        rest = self._along(np.eye(rank) - self.subspace.T @ self.subspace)
        return Node(lambda left, v: left + (v * v).sum(1, keepdims=True), self._squares, rest)

    @property
    def freedom(self) -> int:
        return self.model.freedom + self.model.basis.rank - len(self.subspace)

    def _along(self, rows: Array) -> Node:
        noise = np.linalg.norm(rows, axis=1)[:, None] * self.model.noise
        return Node(
            lambda v: times(v, rows.T).swapaxes(1, 2), self._coordinates, noise=noise, roundings=2
        )

    def along(self, rows: Array) -> Node:
        return self._along(rows @ self.subspace)

    def _covariance(self, rows: Array, sandwich: Sandwich | None) -> Node:
        """A sandwich is for the whole model only."""
        model = self.model
        if sandwich is None:
            shape = rows @ rows.T / self.freedom
            return Node(lambda left: left[:, 0, :, None, None] * shape, self.deviance, roundings=0)
        directions = rows @ self.subspace @ model.basis.rows
        weights = sandwich.weights(directions, model.basis.span, model.freedom)

        def covariance(residuals: Array, squares: Array) -> Array:
            return sandwich.covariance(weights, residuals) * (squares[:, 0, :, None, None] > 0)

        def variance(residuals: Array) -> Array:
            sums = np.empty((2, *residuals.shape[:2]))
            _fill_squares(residuals.reshape(-1, model.cases), weights[0], sums.reshape(2, -1))
            return (sums[1] * (sums[0] > self._perfect))[..., None, None]

        size = len(rows) * model.y.size
        if len(rows) == 1 and not sandwich.clusters:
            return Node(variance, self._residuals, roundings=0, cost=size / 4)
        return Node(covariance, self._residuals, self._squares, roundings=0, width=size, cost=size)

    def errors(self, rows: Array, sandwich: Sandwich | None = None) -> Node:
        return Node(
            lambda v: np.sqrt(np.einsum("bcii->bic", v)),
            self._covariance(rows, sandwich),
            roundings=self.model.error_roundings,
        )

    def wald(
        self, rows: Array, sandwich: Sandwich | None = None, centre: Array | None = None
    ) -> Node:
        middle = 0 if centre is None else rows @ centre
        return Node(
            lambda values, covariance: wald((values - middle).swapaxes(1, 2), covariance),
            self.along(rows),
            self._covariance(rows, sandwich),
            roundings=2 * self.model.error_roundings,
        )
