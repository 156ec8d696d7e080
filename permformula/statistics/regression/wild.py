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
from permformula.statistics.regression.span import Span, inner, times

FEW_CLUSTERS = 24  # for so many, one product costs no more than the passes that it saves
_PAIRS = ((0, 0), (0, 1), (1, 1))


def multipliers(sampler: Sampler, count: int) -> Node:
    """Resamples by clusters."""

    def drawn(draw: Draw) -> Array:
        return np.asarray(draw.multipliers(count), float)

    return Node(drawn, sampler, roundings=0, width=count, cost=count)


@record
class _Scores:
    """From the multipliers, to each cluster's weighted sum of the refitted residuals."""

    own: Array  # before the refit
    pairs: list[tuple[Any, Any]]  # the refit takes `multipliers @ first.T @ second` off, for each

    @cached_property
    def _coordinates(self) -> float:
        """Of the refit, that one cluster has a part in."""
        return sum(first.size for first, _ in self.pairs) / len(self.own)

    @cached_property
    def _whole(self) -> Array | None:
        """As one matrix, where the clusters are few."""
        if len(self.own) > FEW_CLUSTERS + 2 * self._coordinates:
            return None
        return np.diag(self.own) - sum(first.T @ second for first, second in self.pairs)

    @property
    def is_thin(self) -> bool:
        """The refit has far fewer coordinates than there are clusters."""
        is_dense = all(isinstance(first, np.ndarray) for first, _ in self.pairs)
        return is_dense and self._whole is None

    @property
    def cost(self) -> float:
        return len(self.own) * (2 + 0.2 * self._coordinates)

    def __call__(self, multipliers: Array) -> Array:
        if self._whole is not None:
            return times(multipliers, self._whole)
        scores = multipliers * self.own
        with one_blas_thread:
            for first, second in self.pairs:
                scores -= multipliers @ first.T @ second
        return scores

    def total(self, multipliers: Array, has_sizes: bool) -> Array:
        """Where the residuals are their own weights: the sum of their squares after the refit."""
        if self._coordinates > len(self.own):
            return np.einsum("bg,bg->b", self(multipliers), multipliers)
        left = np.full(len(multipliers), self.own.sum())
        with one_blas_thread:
            if has_sizes:
                left = multipliers**2 @ self.own
            for first, _ in self.pairs:
                taken = first @ multipliers.T
                left -= np.einsum("rb,rb->b", taken, taken)
        return left


def _products(one: _Scores, other: _Scores, has_sizes: bool) -> Callable[[Array], list[Array]]:
    """From the multipliers, to the sums over clusters of one^2, one * other and other^2.

    The two have the same weights. Where they are thin, the squares are multiplied out.
    """

    def directly(multipliers: Array) -> list[Array]:
        u, v = one(multipliers), other(multipliers)
        return [np.einsum("bg,bg->b", *pair) for pair in ((u, u), (u, v), (v, v))]

    if not (one.is_thin and one.pairs):
        return directly
    weights = np.vstack([second for _, second in one.pairs])
    firsts = [first for own in (one, other) for first, _ in own.pairs]
    features = np.vstack([*firsts, weights * one.own, weights * other.own])
    squares, half = (
        np.array([one.own**2, one.own * other.own, other.own**2]),
        weights @ weights.T / 2,
    )

    def multiplied_out(multipliers: Array) -> list[Array]:
        sums = np.ascontiguousarray(inner(multipliers, features).T).reshape(2, 2, len(weights), -1)
        with one_blas_thread:
            taken = np.einsum("irb,jrb->ijb", sums[0], sums[1] - half @ sums[0])
        before = inner(multipliers**2, squares).T if has_sizes else squares.sum(axis=1)
        uu, uv, vv = (
            own - taken[at] - taken[at[::-1]] for own, at in zip(before, _PAIRS, strict=True)
        )
        remains = vv > 1e-13 * squares[2].sum()  # or else the refit takes it all
        return [uu, uv * remains, vv * remains]

    return multiplied_out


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

    def _scores(self, residuals: Array) -> list[_Scores]:
        """For each tested direction; with no sandwich, the residuals are their own weights."""
        coordinates = self._by_cluster(residuals)
        weights = self._weights if self.sandwich else [(residuals, coordinates)]
        return [
            _Scores(self.clusters.sums(row * residuals), list(zip(coordinates, own, strict=True)))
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

    def _node(self, function: Callable[..., Array], scores: list[_Scores], noise: float) -> Node:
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
            return Node(plain, estimates, self._node(variance, scores, 0.0))
        return Node(wald, estimates, self._node(covariance, scores, 0.0), signed)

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

        products = _products(scores[0], scores[1], has_sizes=not self.sampler.permutes)

        def numbers(multipliers: Array) -> Array:
            sums = np.array([*inner(multipliers, along).T, *products(multipliers)])
            return (sums * units[:, None]).T[:, :, None]

        return self._node(numbers, scores, 0.0)
