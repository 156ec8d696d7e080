"""All that a linear model can fit, and projections on it."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.threads import one_blas_thread
from permformula.records import cached_property, record
from permformula.schemes.reading import fill_dots
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.clusters import Clusters


def times(values: Array, matrix: Array) -> Array:
    """`values @ matrix` as one product, however many leading axes there are."""
    flat = values.reshape(prod(values.shape[:-1]), values.shape[-1])
    with one_blas_thread:
        return (flat @ matrix).reshape(*values.shape[:-1], matrix.shape[1])


def inner(values: Array, rows: Array) -> Array:
    """`values @ rows.T`. With few rows, BLAS spends longer copying the values than using them."""
    if not (1 < len(rows) <= 16 and values.size > 10_000 and values.flags.c_contiguous):
        return times(values, rows.T)
    out = np.empty((*values.shape[:-1], len(rows)))
    flat = values.reshape(-1, values.shape[-1])
    fill_dots(flat, np.ascontiguousarray(rows), out.reshape(-1, len(rows)))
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
