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
from permformula.engine.threads import one_blas_thread
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.samplers import Sampler
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.robust import Sandwich, gram, wald
from permformula.statistics.regression.span import Span


def multipliers(sampler: Sampler, count: int) -> Node:
    """Resamples by clusters."""

    def drawn(draw: Draw) -> Array:
        return np.asarray(draw.multipliers(count), float)

    return Node(drawn, sampler, roundings=0, width=count, cost=count)


@record
class _Scores:
    """From the multipliers, to each cluster's weighted sum of the refitted residuals."""

    own: Array  # before the refit
    pairs: list[tuple[Any, Any]]  # the refit takes `multipliers @ first @ second` off, for each

    @classmethod
    def of(cls, own: Array, residuals: list[Any], weights: list[Any]) -> _Scores:
        """From the coordinates of each cluster's residuals, and of its weights."""
        pairs = [
            (first.T, second)
            for first, second in zip(residuals, weights, strict=True)
            # An effect that is absorbed inside the clusters stays out whatever their signs.
            if first.size and abs(first).max() > 1e-13
        ]
        if len(own) ** 2 < sum(first.size + second.size for first, second in pairs):
            whole = np.zeros((len(own), len(own)))
            for first, second in pairs:
                whole = whole + first @ second
            pairs = [(whole, None)]
        return cls(own, pairs)

    @property
    def cost(self) -> float:
        return 2 * len(self.own) + 0.2 * sum(first.size for first, _ in self.pairs)

    def __call__(self, multipliers: Array) -> Array:
        scores = multipliers * self.own
        with one_blas_thread:
            for first, second in self.pairs:
                scores -= multipliers @ first if second is None else multipliers @ first @ second
        return scores


@record
class WildClusters:
    span: Span
    freedom: int
    tested: Array  # orthonormal directions, by cases
    clusters: Clusters
    sampler: Sampler
    sandwich: Sandwich | None

    @cached_property
    def _multipliers(self) -> Node:
        return multipliers(self.sampler, self.clusters.count)

    @cached_property
    def _weights(self) -> list[tuple[Array, list[Any]]]:
        assert self.sandwich
        weights = self.sandwich.weights(self.tested, self.span, self.freedom)
        return [(row, self.span.by_cluster(row, self.clusters)) for row in weights]

    def _scores(self, residuals: Array) -> list[_Scores]:
        """For each tested direction; with no sandwich, the residuals are their own weights."""
        coordinates = self.span.by_cluster(residuals, self.clusters)
        weights = self._weights if self.sandwich else [(residuals, coordinates)]
        return [
            _Scores.of(self.clusters.sums(row * residuals), coordinates, blocks)
            for row, blocks in weights
        ]

    def _node(self, function: Callable[..., Array], scores: list[_Scores], noise: float) -> Node:
        return Node(
            function,
            self._multipliers,
            noise=noise,
            roundings=4096,
            width=self.clusters.count * len(scores),
            cost=sum(one.cost for one in scores),
            batch=16,
        )

    def statistic(self, residuals: Array, noise: float, signed: bool) -> Node:
        """t or F. `residuals` are the null model's, and have length 1."""
        along, scores = self.clusters.sums(self.tested * residuals).T, self._scores(residuals)
        floor = 64 * (noise + EPS)

        def values(multipliers: Array) -> Array:
            with one_blas_thread:
                sums = multipliers @ along
            return (sums * (np.abs(sums) > floor))[:, None]

        def covariance(multipliers: Array) -> Array:
            if self.sandwich:
                each = [one(multipliers)[:, None] for one in scores]
                return gram(np.concatenate(each, axis=1) if each[1:] else each[0])[:, None]
            left = np.einsum("bg,bg->b", scores[0](multipliers), multipliers)
            variance = np.where(left > floor, left, 0) / self.freedom
            return variance[:, None, None, None] * np.eye(len(self.tested))

        spread = self._node(covariance, scores, 0.0)
        return Node(wald, self._node(values, scores[:1], 4 * noise), spread, signed)

    def against_any_value(self, residuals: Array) -> Node:
        """Five numbers a resample, which give its t for any null value of one coefficient.

        `residuals` are the full model's. If the null lies d standard errors below the estimate,
        then t is (a + d b) / sqrt(A + 2 d B + d^2 C). These are a, b, A, B and C.
        """
        size = np.linalg.norm(residuals) or 1.0
        parts = np.array([residuals / size, self.tested[0]])
        along = self.clusters.sums(self.tested * parts).T
        scores = [self._scores(part)[0] for part in parts]
        error = np.linalg.norm(scores[0].own) or 1.0
        units = np.array([1 / error, 1, 1 / error**2, 1 / error, 1])

        def numbers(multipliers: Array) -> Array:
            first, second = (one(multipliers) for one in scores)
            pairs = ((first, first), (first, second), (second, second))
            with one_blas_thread:
                sums = [multipliers @ along, *(np.einsum("bg,bg->b", *pair) for pair in pairs)]
            return (np.column_stack(sums) * units)[:, :, None]

        return self._node(numbers, scores, 0.0)
