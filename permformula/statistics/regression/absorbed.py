"""Fixed effects that are projected out, with no column for each level.

The factor with most levels takes only its means. What the others add to it is solved exactly, from
the Schur complement of the normal equations (Abowd, Creecy and Kramarz, 2002).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import kernel, summing_kernel
from permformula.records import cached_property
from permformula.statistics.regression.clusters import Clusters

SMALL_TABLE = 20_000  # cells


@kernel
def _add_by_level(values: Array, weights: Array, levels: Array, out: Array) -> None:
    """`out[b, level] +=` the weighted values of that level."""
    for b in range(len(values)):
        for i in range(len(levels)):
            out[b, levels[i]] += values[b, i] * weights[i]


@kernel
def _subtract_by_level(effects: Array, weights: Array, levels: Array, out: Array) -> None:
    for b in range(len(out)):
        for i in range(len(levels)):
            out[b, i] -= effects[b, levels[i]] * weights[i]


@summing_kernel
def _fill_picked(
    ends: Array, places: Array, data: Array, dense: Array, rows: Array, columns: Array, out: Array
) -> None:
    """`(sparse @ dense.T)[rows, columns]`, without the whole product."""
    total = 0.0
    for i in range(len(out)):
        if i == 0 or rows[i] != rows[i - 1] or columns[i] != columns[i - 1]:
            total = 0.0
            for k in range(ends[rows[i]], ends[rows[i] + 1]):
                total += data[k] * dense[columns[i], places[k]]
        out[i] = total


@kernel
def _fill_demeaned(
    values: Array, counts: Array, root: Array, levels: Array, totals: Array, out: Array
) -> None:
    means = np.empty(totals.shape[1])
    for b in range(len(out)):
        drawn = counts[b % len(counts)]
        for j in range(out.shape[1]):
            column = values[b % len(values), j]
            for level in range(len(means)):
                means[level] = 0.0
            for i in range(len(levels)):
                means[levels[i]] += drawn[i] * root[i] * column[i]
            for level in range(len(means)):
                means[level] /= max(totals[b % len(totals), level], 1e-300)
            for i in range(len(levels)):
                out[b, j, i] = column[i] - root[i] * means[levels[i]]


def _crossed(values: Array, rows: Array, height: int, columns: Array, width: int) -> Any:
    """A table of sums; sparse, unless it is so small that SciPy's checks would take longer."""
    if height * width <= SMALL_TABLE:
        cells = rows.astype(np.intp) * width + columns
        return np.bincount(cells, values, height * width).reshape(height, width)
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), (height, width))


def _dense(table: Any) -> Array:
    return table if isinstance(table, np.ndarray) else table.toarray()


class Absorbed:
    """Each factor is codes from 0 with no gaps. Arrays of values have their cases last."""

    def __init__(self, factors: Sequence[Array], root_weights: Array | None = None) -> None:
        first, *others = sorted(factors, key=lambda codes: -int(codes.max()))
        self.levels = first.astype(np.uint32)
        self.root = np.ones(len(first)) if root_weights is None else root_weights
        weights = np.bincount(first, self.root**2)
        self.size, self.unit = len(weights), self.root / np.sqrt(weights)[first]
        self.others: list[Array] = []  # their levels, numbered on from one factor to the next
        self.other_size = 0
        for codes in others:
            self.others.append(codes.astype(np.uint32) + np.uint32(self.other_size))
            self.other_size += int(codes.max()) + 1

    @property
    def rank(self) -> int:
        return self.size + (len(self._whitening) if self.others else 0)

    def totals(self, weights: Array) -> Array:
        """From resamples by cases, to the weight of each level of the largest factor."""
        totals = np.zeros((len(weights), self.size))
        _add_by_level(weights, self.root**2, self.levels, totals)
        return totals

    def demeaned(self, columns: Array, weights: Array, totals: Array) -> Array:
        """Each resample's columns, less their means in that factor. `totals` is of `weights`."""
        out = np.empty((max(len(columns), len(weights)), *columns.shape[1:]))
        _fill_demeaned(columns, weights, self.root, self.levels, totals, out)
        return out

    @property
    def first_rows(self) -> Array:
        """An orthonormal basis for the largest factor: levels by cases."""
        return (self.levels == np.arange(self.size)[:, None]) * self.unit

    def _with_others(self, values: Array, codes: Array, size: int) -> Any:
        """The sums of values by these codes, and by the other factors' levels."""
        each = len(self.others)
        rows, columns = np.tile(codes, each), np.concatenate(self.others)
        return _crossed(np.tile(values * self.root, each), rows, size, columns, self.other_size)

    @cached_property
    def _overlap(self) -> Any:
        """The coordinates of the others' dummies in the largest factor: its levels by theirs."""
        return self._with_others(self.unit, self.levels, self.size)

    @cached_property
    def _whitening(self) -> Array:
        """Makes an orthonormal basis of what the other factors add, by pivoted Cholesky."""
        from scipy.linalg import lapack

        squares = _dense(
            sum(self._with_others(self.root, own, self.other_size) for own in self.others)
        )
        overlap = self._overlap
        scale = 1 / np.sqrt(squares.diagonal())
        if overlap.size > self.size * self.other_size / 8:
            overlap = _dense(overlap)
        squares -= overlap.T @ overlap
        squares *= np.outer(scale, scale)
        if squares.diagonal().max() <= 1e-10:  # the largest factor is nested in them all
            return np.zeros((0, self.other_size))
        factor, pivots, rank, _ = lapack.dpstrf(squares, tol=1e-10, lower=1)
        whitening = np.zeros((rank, self.other_size))
        whitening[:, pivots[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0])
        return whitening * scale

    def _parts(self, values: Array) -> list[Array]:
        """Orthonormal coordinates in the largest factor, and in what any others add."""
        first = np.zeros((len(values), self.size))
        _add_by_level(values, self.unit, self.levels, first)
        if not self.others:
            return [first]
        sums = np.zeros((len(values), self.other_size))
        for levels in self.others:
            _add_by_level(values, self.root, levels, sums)
        return [first, (sums - first @ self._overlap) @ self._whitening.T]

    def coordinates(self, values: Array) -> list[Array]:
        flat = np.require(values.reshape(-1, values.shape[-1]), float, ["C", "W"])
        return [part.reshape(*values.shape[:-1], part.shape[1]) for part in self._parts(flat)]

    def residuals(self, values: Array) -> Array:
        left = np.array(values, float, order="C").reshape(-1, values.shape[-1])
        first, *added = self._parts(left)
        if added:
            self._subtract_added(added[0], left)
        _subtract_by_level(first, self.unit, self.levels, left)
        return left.reshape(values.shape)

    def _subtract_added(self, coordinates: Array, out: Array) -> None:
        effects = coordinates @ self._whitening
        for levels in self.others:
            _subtract_by_level(effects, self.root, levels, out)
        shared = np.ascontiguousarray(-(effects @ self._overlap.T))
        _subtract_by_level(shared, self.unit, self.levels, out)

    @cached_property
    def other_rows(self) -> Array:
        """What the other factors add, as orthonormal columns, for a refit to each resample."""
        rows = np.zeros((self.rank - self.size, len(self.root)))
        if len(rows):
            self._subtract_added(-np.eye(len(rows)), rows)
        return rows

    def _shared(self, effects: Array, which: Array) -> Array:
        """For each case, the largest factor's coordinate of the effects `which` picks for it."""
        overlap, out = self._overlap, np.empty(len(which))
        if isinstance(overlap, np.ndarray) and self.size * len(effects) <= SMALL_TABLE:
            return (overlap @ effects.T)[self.levels, which]
        from scipy.sparse import csr_array

        overlap = csr_array(overlap)
        dense, which = np.ascontiguousarray(effects), which.astype(np.uint32)
        _fill_picked(overlap.indptr, overlap.indices, overlap.data, dense, self.levels, which, out)
        return out

    @cached_property
    def leverage(self) -> Array:
        leverage = self.unit**2
        if not self.others:
            return leverage
        inverse = self._whitening.T @ self._whitening
        own = sum(inverse[a, b] for a in self.others for b in self.others) * self.root**2
        shared = sum(self._shared(inverse, a) for a in self.others) * self.root * self.unit
        return leverage * (1 + np.bincount(self.levels, shared)[self.levels]) + own - 2 * shared

    def by_cluster(self, values: Array, clusters: Clusters) -> list[Any]:
        """The coordinates of each cluster's values alone: blocks of coordinates by clusters."""
        first = _crossed(values * self.unit, self.levels, self.size, clusters.codes, clusters.count)
        if not self.others:
            return [first]
        sums = self._with_others(values, clusters.codes, clusters.count).T
        return [first, self._whitening @ (_dense(sums) - _dense(self._overlap.T @ first))]

    def inside(self, values: Array, clusters: Clusters) -> Array:
        """The fit to each cluster's values alone, at that cluster's own cases."""
        first, *added = self.by_cluster(values, clusters)
        fitted = self.unit * first[self.levels, clusters.codes]
        if added:
            effects = added[0].T @ self._whitening
            fitted += self.root * sum(effects[clusters.codes, levels] for levels in self.others)
            fitted -= self.unit * self._shared(effects, clusters.codes)
        return fitted
