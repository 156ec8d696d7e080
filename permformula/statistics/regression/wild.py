"""The restricted wild cluster bootstrap, at a cost in clusters and not in cases.

Every sum that t or F needs is linear in the clusters' multipliers, so the cases are summed once
(Roodman, MacKinnon, Nielsen and Webb, 2019, "Fast and wild").
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.samplers import Sampler
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.robust import Sandwich, gram, wald
from permformula.statistics.regression.span import Span, inner
from permformula.statistics.regression.wild_scores import Scores, products_of


def multipliers(sampler: Sampler, count: int) -> Node:
    """Resamples by clusters."""

    def drawn(draw: Draw) -> Array:
        return np.asarray(draw.multipliers(count), float)

    return Node(drawn, sampler, roundings=0, width=count, cost=count)


@record
class WildClusters:
    span: Span
    freedom: int
    tested: Array  # orthonormal directions, by cases
    clusters: Clusters
    sampler: Sampler
    sandwich: Sandwich | None
    drawn: Node | None = None  # the multipliers, where something else reads them too

    @cached_property
    def _multipliers(self) -> Node:
        return self.drawn or multipliers(self.sampler, self.clusters.count)

    @cached_property
    def _weights(self) -> list[tuple[Array, list[Any]]]:
        assert self.sandwich
        weights = self.sandwich.weights(self.tested, self.span, self.freedom)
        return [(row, self._by_cluster(row)) for row in weights]

    def _scores(self, residuals: Array) -> list[Scores]:
        """For each tested direction; with no sandwich, the residuals are their own weights."""
        coordinates = self._by_cluster(residuals)
        weights = self._weights if self.sandwich else [(residuals, coordinates)]
        return [
            Scores(self.clusters.sums(row * residuals), list(zip(coordinates, own, strict=True)))
            for row, own in weights
        ]

    def _by_cluster(self, values: Array) -> list[Any]:
        rows, *absorbed = self.span.by_cluster(values, self.clusters)
        return [own for own in (rows, *absorbed[self._stays_out :]) if own.shape[0]]

    @cached_property
    def _stays_out(self) -> bool:
        """Whether the absorbed factor is inside the clusters and untested, so no signs move it."""
        factor = self.span.absorbed
        if not (factor and self.clusters.contain(factor.levels)):
            return False
        return bool(np.abs(factor.coordinates(self.tested)[0]).max() < 1e-10)

    def _node(self, function: Callable[..., Array], scores: list[Scores], noise: float) -> Node:
        return Node(
            function,
            self._multipliers,
            noise=noise,
            roundings=4096,
            width=self.clusters.count,
            cost=sum(one.cost for one in scores),
            batch=16,
        )

    def statistic(self, residuals: Array, noise: float, signed: bool) -> Node:
        """t or F. `residuals` are the null model's, and have length 1."""
        along, scores = self.clusters.sums(self.tested * residuals), self._scores(residuals)
        floor = 64 * (noise + EPS)

        def values(multipliers: Array) -> Array:
            sums = inner(multipliers, along)
            return (sums * (np.abs(sums) > floor))[:, None]

        def covariance(multipliers: Array) -> Array:
            each = [one(multipliers)[:, None] for one in scores]
            return gram(np.concatenate(each, axis=1) if each[1:] else each[0])[:, None]

        def variance(multipliers: Array) -> Array:
            left = scores[0].total(multipliers, has_sizes=not self.sampler.permutes)
            return (left * (left > floor) / self.freedom)[:, None, None]

        def plain(values: Array, variance: Array) -> Array:
            if signed:
                return values / np.sqrt(variance)
            squares = np.einsum("bci,bci->bc", values, values)[:, None] / len(along)
            return squares / np.where(variance > 0, variance, np.nan)

        estimates = self._node(values, scores[:1], 4 * noise)
        if not self.sandwich:
            return Node(plain, estimates, self._node(variance, scores, 4 * EPS))
        # The refit may cancel most of each score, but not its rounding error.
        error = 4 * EPS * max(np.linalg.norm(row) for row, _ in self._weights)
        size = np.sqrt(covariance(np.ones((1, self.clusters.count))).max())
        return Node(wald, estimates, self._node(covariance, scores, 2 * size * error), signed)

    def error(self, residuals: Array) -> Array:
        """On the data, along the one tested direction: for each response."""
        return np.linalg.norm(self.clusters.sums(self._weights[0][0] * residuals), axis=1)

    def against_any_value(self, residuals: Array) -> Node:
        """Five numbers a resample, which give its t for any null value of one coefficient.

        `residuals` are the full model's. If the null lies d standard errors below the estimate,
        then t is (a + d b) / sqrt(A + 2 d B + d^2 C). These are a, b, A, B and C.
        """
        size = np.linalg.norm(residuals) or 1.0
        parts = np.array([residuals / size, self.tested[0]])
        along = self.clusters.sums(self.tested * parts)
        scores = [self._scores(part)[0] for part in parts]
        error = np.linalg.norm(scores[0].own) or 1.0
        units = np.array([1 / error, 1, 1 / error**2, 1 / error, 1])

        products = products_of(scores[0], scores[1], along, has_sizes=not self.sampler.permutes)

        def numbers(multipliers: Array) -> Array:
            return (np.array(products(multipliers)) * units[:, None]).T[:, :, None]

        return self._node(numbers, scores, 0.0)
