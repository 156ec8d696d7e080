"""Kernels that read the data through a draw."""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import kernel, summing_kernel

U = np.uint64
FEW = 8  # up to this many features, a kernel beats building a matrix for BLAS


@kernel
def add_masked(masks: Array, groups: int, features: Array, out: Array) -> None:
    """`out[b, g, k] +=` feature k over the set bits of `masks[b, g]`, for the first `groups`.

    The 16 possible sums of every 4 rows are tabled once, and then looked up for each resample.
    """
    table = np.zeros(256)
    for first in range(0, masks.shape[0], 512):  # so many resamples' masks stay in cache
        for k in range(features.shape[0]):
            for w in range(masks.shape[2]):
                for i in range(64):
                    value = features[k, 64 * w + i] if 64 * w + i < features.shape[1] else 0.0
                    base, step = 16 * (i // 4), 1 << (i % 4)
                    for j in range(step):
                        table[U(base + step + j)] = table[U(base + j)] + value
                for g in range(groups):
                    for b in range(U(first), U(min(first + 512, masks.shape[0]))):
                        word, even, odd = masks[b, g, w], 0.0, 0.0
                        for j in range(8):
                            even += table[U(32 * j) + ((word >> U(8 * j)) & U(15))]
                            odd += table[U(32 * j + 16) + ((word >> U(8 * j + 4)) & U(15))]
                        out[b, g, k] += even + odd


@summing_kernel
def add_indexed(indices: Array, ends: Array, groups: Array, features: Array, out: Array) -> None:
    """`out[b, g, k] +=` feature k over the rows drawn for each run of positions in group g."""
    for k in range(features.shape[0]):
        for b in range(indices.shape[0]):
            first = U(0)
            for run in range(len(ends)):
                total = 0.0
                for i in range(first, U(ends[run])):
                    total += features[k, indices[b, i]]
                out[b, groups[run], k] += total
                first = U(ends[run])


@kernel
def add_counts(indices: Array, positions: Array, out: Array) -> None:
    for b in range(indices.shape[0]):
        for position in positions:
            out[b, indices[b, position]] += 1


@kernel
def fill_moved(indices: Array, values: Array, out: Array) -> None:
    for k in range(values.shape[0]):
        for b in range(indices.shape[0]):
            for i in range(indices.shape[1]):
                out[b, k, i] = values[k, indices[b, i]]


@kernel
def add_received(indices: Array, values: Array, out: Array) -> None:
    for k in range(values.shape[0]):
        for b in range(indices.shape[0]):
            for i in range(indices.shape[1]):
                out[b, k, indices[b, i]] += values[k, i]


@summing_kernel
def _fill_dots(left: Array, right: Array, out: Array) -> None:
    for b in range(left.shape[0]):
        for k in range(right.shape[0]):
            total = 0.0
            for i in range(left.shape[1]):
                total += left[b, i] * right[k, i]
            out[b, k] = total


def dots(left: Array, right: Array) -> Array:
    """`left @ right.T`, over the last axis of each."""
    flat = np.ascontiguousarray(left, float).reshape(-1, left.shape[-1])
    if len(right) > FEW:
        out = flat @ right.T
    else:
        out = np.empty((len(flat), len(right)))
        _fill_dots(flat, np.ascontiguousarray(right), out)
    return out.reshape(*left.shape[:-1], len(right))
