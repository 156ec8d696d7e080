"""The designs of a batch of resamples, and the sums over cases that a refit needs."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import summing_kernel
from permformula.engine.threads import one_blas_thread
from permformula.records import record
from permformula.statistics.regression.span import inner, times

MOST_PRODUCTS = 4_000_000  # of two columns at a case, that are worth keeping

# These two take several columns in each pass over the cases, since memory is what limits them.
# Past the last column they repeat it.


@summing_kernel
def _add_fitted(designs: Array, coefficients: Array, out: Array) -> None:
    last = designs.shape[1] - 1
    for r in range(len(out)):
        x, coef = designs[r % len(designs)], coefficients[r]
        for j in range(0, len(x), 3):
            u, v, w = x[j], x[j + (j < last)], x[j + 2 * (j + 1 < last)]
            b, c = coef[j + 1] if j < last else 0.0, coef[j + 2] if j + 1 < last else 0.0
            a = coef[j]
            for i in range(out.shape[1]):
                out[r, i] += a * u[i] + b * v[i] + c * w[i]


@summing_kernel
def _fill_grams(designs: Array, weights: Array, out: Array) -> None:
    for r in range(len(out)):
        x, own = designs[r % len(designs)], weights[r % len(weights)]
        for j in range(0, len(x), 2):
            for k in range(0, j + 1, 2):
                jj, kk = j + (j + 1 < len(x)), k + (k + 1 < len(x))
                s, t, u, v, a, b, c, d = x[j], x[jj], x[k], x[kk], 0.0, 0.0, 0.0, 0.0
                for i in range(len(own)):
                    first, second = own[i] * s[i], own[i] * t[i]
                    a, b = a + first * u[i], b + first * v[i]
                    c, d = c + second * u[i], d + second * v[i]
                out[r, j, k] = out[r, k, j] = a
                out[r, j, kk] = out[r, kk, j] = b
                out[r, jj, k] = out[r, k, jj] = c
                out[r, jj, kk] = out[r, kk, jj] = d


@lru_cache(maxsize=16)
def _triangle(size: int) -> tuple[Array, Array, Array]:
    """The two columns of each pair, and the pair at each place in a symmetric matrix."""
    first, second = np.triu_indices(size)
    places = np.empty((size, size), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places


def symmetric(triangles: Array, size: int) -> Array:
    """From each matrix's upper triangle, row by row."""
    return triangles.take(_triangle(size)[2], axis=1)


def stacked(*parts: Array) -> Array:
    """Columns by cases, some of them for each resample, as one design for each."""
    each = [part if part.ndim == 3 else part[None] for part in parts]
    each = [part for part in each if part.size] or each[-1:]
    if len(each) == 1:
        return np.require(each[0], float, ["C", "W"])
    size = max(map(len, each))
    whole = np.empty((size, sum(part.shape[1] for part in each), each[0].shape[2]))
    each = [np.broadcast_to(part, (size, *part.shape[1:])) for part in each]
    return np.concatenate(each, axis=1, out=whole)


@record
class Designs:
    """Where resamples share columns, a batch of weighted sums of them is one matrix product.

    Arrays have resamples first, and one entry there may serve them all.
    """

    shared: Array  # columns by cases
    pairs: Array  # their products
    own: Array | None = None  # further columns: resamples by columns by cases

    @classmethod
    def sharing(cls, columns: Array) -> Designs:
        if columns.size * (len(columns) + 1) / 2 > MOST_PRODUCTS:
            return cls.apart(columns)
        first, second, _ = _triangle(len(columns))
        return cls(columns, columns[first] * columns[second])

    @classmethod
    def apart(cls, columns: Array) -> Designs:
        none = np.empty((0, columns.shape[-1]))
        return cls(none, none, stacked(columns))

    def beside(self, *columns: Array) -> Designs:
        if not len(self.shared) and self.own is None:
            return self.apart(stacked(*columns))  # they may have other cases
        own = () if self.own is None else (self.own,)
        return replace(self, own=stacked(*own, *columns))

    def __len__(self) -> int:
        return 1 if self.own is None else len(self.own)

    def of(self, resamples: Array) -> Designs:
        """Some of them, in order."""
        if self.own is None or len(self) in (1, len(resamples)):
            return self
        return replace(self, own=self.own[resamples])

    @property
    def whole(self) -> Array:
        """Resamples by columns by cases."""
        return stacked(self.shared) if self.own is None else stacked(self.shared, self.own)

    def gram(self, weights: Array) -> Array:
        """X' W X."""
        own, k = self.own, len(self.shared)
        shared = symmetric(inner(weights, self.pairs), k)
        if own is None:
            return shared
        size, q = max(len(own), len(weights)), own.shape[1]
        among = np.empty((size, q, q))
        _fill_grams(own, weights, among)
        if not k:
            return among
        grams, across = np.empty((size, k + q, k + q)), inner(own * weights[:, None], self.shared)
        grams[:, :k, :k], grams[:, k:, k:] = shared, among
        grams[:, k:, :k], grams[:, :k, k:] = across, across.swapaxes(1, 2)
        return grams

    def dots(self, values: Array) -> Array:
        """X' v, for each resample's own v."""
        shared = inner(values, self.shared)
        if self.own is None:
            return shared
        own = np.einsum("...ji,...i->...j", self.own, values)
        return np.hstack([np.broadcast_to(shared, (len(own), shared.shape[1])), own])

    def fitted(self, coefficients: Array) -> Array:
        """X b, for each resample's own b."""
        k = len(self.shared)
        if k > 1:
            fitted = times(coefficients[:, :k], self.shared)
        else:  # where NumPy's product is slow
            fitted = np.zeros((len(coefficients), self.shared.shape[1]))
            _add_fitted(self.shared[None], np.ascontiguousarray(coefficients[:, :k]), fitted)
        if self.own is not None:
            _add_fitted(self.own, np.ascontiguousarray(coefficients[:, k:]), fitted)
        return fitted

    def forms(self, matrices: Array) -> Array:
        """x' A x at each case, for each resample's own symmetric A."""
        if self.own is None:
            first, second, _ = _triangle(len(self.shared))
            return times(matrices[:, first, second] * (1 + (first != second)), self.pairs)
        whole = self.whole
        with one_blas_thread:
            return np.einsum("...ji,...ji->...i", matrices @ whole, whole)
