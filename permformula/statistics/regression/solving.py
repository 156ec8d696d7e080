"""Inverting many small matrices, whose rank may fall short."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, summing_kernel


@helper
def _sweep(matrix: Array, floor: float, swept: Array) -> int:
    """Inverts in place as much as has full rank, largest pivot first (Goodnight, 1979)."""
    size = len(matrix)
    for k in range(size):
        swept[k] = 0
    for rank in range(size):
        k, pivot = -1, floor
        for j in range(size):
            if not swept[j] and matrix[j, j] > pivot:
                k, pivot = j, matrix[j, j]
        if k < 0:
            return rank
        at, share = np.uint64(k), 1 / pivot
        matrix[at, at], swept[at] = 1.0, 1
        for j in range(size):
            matrix[at, j] *= share
        for i in range(size):
            if i != k:
                factor, matrix[i, at] = matrix[i, at], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[at, j]
    return size


@helper
def _set_aside(matrix: Array, swept: Array, unknown: Array) -> None:
    """Leaves a generalised inverse. `unknown` gets the outer products of the null vectors."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            unknown[i, j] = 0.0
    for k in range(size):
        if not swept[k]:
            for i in range(size):
                matrix[i, k] = matrix[i, k] if swept[i] else -1.0 * (i == k)
            for i in range(size):
                for j in range(size):
                    unknown[i, j] += matrix[i, k] * matrix[j, k]
            for i in range(size):
                matrix[i, k] = matrix[k, i] = 0.0


@summing_kernel
def _sweep_each(matrices: Array, floors: Array, swept: Array, ranks: Array) -> None:
    for b in range(len(matrices)):
        ranks[b] = _sweep(matrices[b], floors[b], swept[b])


@summing_kernel
def _set_each_aside(which: Array, matrices: Array, swept: Array, unknown: Array) -> None:
    """Apart from the sweep, since most runs never need to compile it."""
    for b in which:
        _set_aside(matrices[b], swept[b], unknown[b])


class Inverses(NamedTuple):
    matrices: Array  # generalised, where the rank falls short
    ranks: Array  # -1 where a matrix is not finite
    unknown: Array  # the outer products of the null vectors

    @classmethod
    def of(cls, matrices: Array, floors: Array) -> Inverses:
        """In place. No pivot is as small as its matrix's floor."""
        ranks, unknown = np.empty(len(matrices), np.int64), np.zeros(matrices.shape)
        _sweep_each(matrices, floors, swept := np.empty(matrices.shape[:2]), ranks)
        if len(short := np.flatnonzero(ranks < matrices.shape[1])):
            _set_each_aside(short, matrices, swept, unknown)
        return cls(matrices, ranks, unknown)

    @classmethod
    def of_information(cls, matrices: Array, mean_weights: Array) -> Inverses:
        """Of weighted products of orthonormal columns. In place."""
        sizes = mean_weights + np.einsum("bjj->b", matrices) / max(matrices.shape[1], 1)
        found = cls.of(matrices, 1e-11 * sizes)
        found.ranks[~np.isfinite(sizes)] = -1
        return found


def inverted(matrices: Array, floor: float) -> Array:
    """Over the last two axes; NaN where a pivot is no more than the floor."""
    size = matrices.shape[-1]
    if size == 1:
        return 1 / np.where(matrices > floor, matrices, np.nan)
    flat = np.array(matrices, order="C").reshape(-1, size, size)
    flat[Inverses.of(flat, np.full(len(flat), floor)).ranks < size] = np.nan
    return flat.reshape(matrices.shape)


@summing_kernel
def add_cluster_changes(
    designs: Array,
    residuals: Array,
    variances: Array,
    counts: Array,
    clusters: Array,
    matrices: Array,
    is_jackknife: bool,
    covariances: Array,
    lone: Array,
    found: Array,
) -> None:
    """The outer products of the changes to the coefficients as each cluster is left out.

    For the jackknife, `matrices` is the information, which loses each cluster's part; otherwise it
    is the inverse. A cluster is a run of one label in `clusters[b]`, and is as many clusters as its
    first case has copies. `found` counts them, and `lone` gets the directions that one alone
    decides. In the inputs, one entry may serve every resample.
    """
    p, n = designs.shape[1:]
    inverse, unknown, small = np.empty((p, p)), np.empty((p, p)), np.empty((3, p))
    swept, score, change = small[0], small[1], small[2]
    for b in range(len(found)):
        x, drawn = designs[b % len(designs)], counts[b % len(counts)]
        residual, variance = residuals[b], variances[b % len(variances)]
        labels, whole = clusters[b % len(clusters)], matrices[b % len(matrices)]
        end, floor = 0, 0.0
        for j in range(p):
            floor += 1e-10 * whole[j, j] / p
            for k in range(p):
                inverse[j, k] = whole[j, k]
        while end < n:
            first, copies = end, drawn[end]
            while end < n and labels[end] == labels[first]:
                end += 1
            if not copies:
                continue
            found[b], share = found[b] + copies, 1 / copies
            if is_jackknife:
                for j in range(p):
                    for k in range(j + 1):
                        dot = 0.0
                        for i in range(np.uint64(first), np.uint64(end)):
                            dot += variance[i] * x[j, i] * x[k, i]
                        inverse[j, k] = inverse[k, j] = whole[j, k] - dot * share
                if _sweep(inverse, floor, swept) < p:
                    _set_aside(inverse, swept, unknown)
                    for j in range(p):
                        for k in range(p):
                            lone[b, j, k] += unknown[j, k]
            for j in range(p):
                dot = 0.0
                for i in range(np.uint64(first), np.uint64(end)):
                    dot += residual[i] * x[j, i]
                score[j] = dot
            for j in range(p):
                dot = 0.0
                for k in range(p):
                    dot += inverse[j, k] * score[k]
                change[j] = dot
            for j in range(p):
                for k in range(p):
                    covariances[b, j, k] += change[j] * change[k] * share
