"""All that a linear model can fit, and projections on it."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import summing_kernel
from permformula.engine.threads import one_blas_thread
from permformula.records import cached_property, record
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.clusters import Clusters


def times(values: Array, matrix: Array) -> Array:
    """`values @ matrix` as one product, however many leading axes there are."""
    flat = values.reshape(prod(values.shape[:-1]), values.shape[-1])
    with one_blas_thread:
        return (flat @ matrix).reshape(*values.shape[:-1], matrix.shape[1])


@summing_kernel
def _fill_inner(left: Array, right: Array, out: Array) -> None:
    """Two rows by four at a time, as loads are what limits it. The last may be repeated."""
    last = len(right) - 1
    for i in range(0, len(left), 2):
        ii = i + (i + 1 < len(left))
        for j in range(0, len(right), 4):
            k, m, n = j + (j < last), j + 2 * (j + 1 < last), j + 3 * (j + 2 < last)
            s, t, u, v, w, x = left[i], left[ii], right[j], right[k], right[m], right[n]
            a = b = c = d = e = f = g = h = 0.0
            for at in range(len(s)):
                a, b, c, d = (
                    a + s[at] * u[at],
                    b + s[at] * v[at],
                    c + s[at] * w[at],
                    d + s[at] * x[at],
                )
                e, f, g, h = (
                    e + t[at] * u[at],
                    f + t[at] * v[at],
                    g + t[at] * w[at],
                    h + t[at] * x[at],
                )
            out[i, j], out[i, k], out[i, m], out[i, n] = a, b, c, d
            out[ii, j], out[ii, k], out[ii, m], out[ii, n] = e, f, g, h


def inner(values: Array, rows: Array) -> Array:
    """`values @ rows.T`. With few rows, BLAS spends longer copying the values than using them."""
    if not (1 < len(rows) <= 16 and values.size > 10_000 and values.flags.c_contiguous):
        return times(values, rows.T)
    out = np.empty((*values.shape[:-1], len(rows)))
    flat = values.reshape(-1, values.shape[-1])
    _fill_inner(flat, np.ascontiguousarray(rows), out.reshape(-1, len(rows)))
    return out


@record
class Span:
    """Arrays of values have their cases last."""

    rows: Array  # orthonormal, and orthogonal to what is absorbed
    absorbed: Absorbed | None = None

    def coordinates(self, values: Array) -> list[Array]:
        """In an orthonormal basis, a block of it at a time."""
        absorbed = self.absorbed.coordinates(values) if self.absorbed else []
        return [inner(values, self.rows), *absorbed]

    def residuals(self, values: Array, along: Array | None = None) -> Array:
        """`along` is the values' coordinates in the rows, if they are known."""
        fitted = times(inner(values, self.rows) if along is None else along, self.rows)
        left = self.absorbed.residuals(values) if self.absorbed else values
        return np.subtract(left, fitted, out=fitted)

    @cached_property
    def leverage(self) -> Array:
        own = np.einsum("ij,ij->j", self.rows, self.rows)
        return own + self.absorbed.leverage if self.absorbed else own

    def by_cluster(self, values: Array, clusters: Clusters) -> list[Any]:
        """The coordinates of each cluster's values alone: blocks of coordinates by clusters."""
        absorbed = self.absorbed.by_cluster(values, clusters) if self.absorbed else []
        return [clusters.sums(self.rows * values), *absorbed]

    def inside(self, values: Array, clusters: Clusters) -> Array:
        """The hat matrix's block for each cluster, times that cluster's values."""
        own = clusters.sums(self.rows * values).take(clusters.codes, axis=1)
        fitted = np.einsum("ij,ij->j", self.rows, own)
        return fitted + self.absorbed.inside(values, clusters) if self.absorbed else fitted
