"""Each cluster's score in a wild bootstrap, as a linear function of the multipliers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.threads import one_blas_thread
from permformula.records import cached_property, record
from permformula.statistics.regression.span import inner, times

FEW_CLUSTERS = 24  # for so many, one product costs no more than the passes that it saves
_PAIRS = ((0, 0), (0, 1), (1, 1))


@record
class Scores:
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


def products_of(
    one: Scores, other: Scores, along: Array, has_sizes: bool
) -> Callable[[Array], list[Array]]:
    """From the multipliers, to two estimates, and the sums of one^2, one * other and other^2.

    The two have the same weights, and `other` has the tested direction for its residuals. `along`
    is each cluster's part in the estimates. Where they are thin, the squares are multiplied out.
    """

    def directly(multipliers: Array) -> list[Array]:
        u, v = one(multipliers), other(multipliers)
        sums = (np.einsum("bg,bg->b", *pair) for pair in ((u, u), (u, v), (v, v)))
        return [*inner(multipliers, along).T, *sums]

    if not (one.is_thin and one.pairs):
        return directly
    weights = np.vstack([second for _, second in one.pairs])
    firsts = [first for own in (one, other) for first, _ in own.pairs]
    features = np.vstack([*firsts, weights * one.own, weights * other.own])
    tested = np.vstack([first for first, _ in other.pairs]).sum(axis=1)
    squares = np.array([one.own**2, one.own * other.own, other.own**2])
    half = weights @ weights.T / 2

    def multiplied_out(multipliers: Array) -> list[Array]:
        sums = np.ascontiguousarray(inner(multipliers, features).T).reshape(2, 2, len(weights), -1)
        with one_blas_thread:
            taken = np.einsum("irb,jrb->ijb", sums[0], sums[1] - half @ sums[0])
            estimates = tested @ sums[0]
        before = inner(multipliers**2, squares).T if has_sizes else squares.sum(axis=1)
        uu, uv, vv = (
            own - taken[at] - taken[at[::-1]] for own, at in zip(before, _PAIRS, strict=True)
        )
        remains = vv > 1e-13 * squares[2].sum()  # or else the refit takes it all
        return [*estimates, uu, uv * remains, vv * remains]

    return multiplied_out
