"""Kernels that read the data through a draw."""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, kernel, summing_kernel
from permformula.engine.threads import one_blas_thread

U = np.uint64
FEW = 8  # up to this many features, a kernel beats building a matrix for BLAS
BLAS_BATCH = 128  # resamples, to spread the cost of packing the features


@helper
def _table_sums(features: Array, k: int, first: int, end: int, table: Array) -> None:
    """The 256 possible sums of feature k over every 8 of 64 rows. From `end` on, rows add 0."""
    for j in range(8):
        table[256 * j] = 0.0
        for i in range(8):
            row, known, step = first + 8 * j + i, U(256 * j), U(1 << i)
            value = features[k, row] if row < end else 0.0
            for m in range(step):
                table[known + step + m] = table[known + m] + value


@helper
def _looked_up(table: Array, word: U) -> float:
    even, odd = table[word & U(255)], table[U(256) + ((word >> U(8)) & U(255))]
    for j in range(1, 4):
        even += table[U(512 * j) + ((word >> U(16 * j)) & U(255))]
        odd += table[U(512 * j + 256) + ((word >> U(16 * j + 8)) & U(255))]
    return even + odd


@kernel
def _add_masked(masks: Array, skipped: int, features: Array, table: Array, out: Array) -> None:
    """`out[g, k, b] +=` feature k over the set bits of `masks[g, :, b]`, unless g is `skipped`."""
    rows = features.shape[1]
    for k in range(features.shape[0]):
        for w in range((rows + 63) // 64):
            _table_sums(features, k, 64 * w, rows, table)
            for g in range(masks.shape[0]):
                for b in range(masks.shape[2] if g != skipped else 0):
                    out[g, k, b] += _looked_up(table, masks[g, w, b])


@kernel
def _add_forms(labels: Array, matrix: Array, masks: Array, table: Array, out: Array) -> None:
    """Each row meets the earlier rows of its group, which `masks` gathers as it goes."""
    halves = np.zeros(labels.shape[1])
    for row in range(len(matrix)):
        for w in range(row // 64):
            _table_sums(matrix, row, 64 * w, row, table)
            for b in range(len(halves)):
                halves[b] += _looked_up(table, masks[w, labels[row, b], b])
        w, bit, own = row // 64, U(1) << U(row % 64), matrix[row, row]
        _table_sums(matrix, row, 64 * w, row, table)
        for b in range(len(halves)):
            g = labels[row, b]
            word, half, halves[b] = masks[w, g, b], halves[b], 0.0
            masks[w, g, b] = word | bit
            out[g, b] += own + 2 * (half + _looked_up(table, word))


def sums_inside_groups(labels: Array, groups: int, matrix: Array) -> Array:
    """Of a symmetric matrix, over each group's rows and columns: groups by resamples."""
    masks = np.zeros((len(matrix) // 64 + 1, groups, len(labels)), np.uint64)
    sums = np.zeros((groups, len(labels)))
    _add_forms(labels.astype(np.uint16, order="F").T, matrix, masks, np.empty(8 * 256), sums)
    return sums


def masked_sums(masks: Array, features: Array, skipped: int = -1) -> Array:
    """Groups by features by resamples."""
    sums = np.zeros((len(masks), len(features), masks.shape[2]))
    _add_masked(masks, skipped, np.ascontiguousarray(features), np.empty(8 * 256), sums)
    return sums


@summing_kernel
def add_indexed(indices: Array, ends: Array, groups: Array, features: Array, out: Array) -> None:
    """`out[0, g, k, b] +=` feature k over the rows drawn for each run of positions in group g.

    `out[1]` gets the sums of its squares, which cost nothing beside the looking up.
    """
    for k in range(features.shape[0]):
        for b in range(indices.shape[0]):
            first = U(0)
            for run in range(len(ends)):
                total, squares = 0.0, 0.0
                for i in range(first, U(ends[run])):
                    value = features[k, indices[b, i]]
                    total, squares = total + value, squares + value * value
                out[0, groups[run], k, b] += total
                out[1, groups[run], k, b] += squares
                first = U(ends[run])


@kernel
def add_counts(indices: Array, starts: Array, ends: Array, low: int, out: Array) -> None:
    """Count units, from unit `low`, over runs of positions. `ends` has a row for each resample."""
    for b in range(indices.shape[0]):
        for run in range(len(starts)):
            for i in range(U(starts[run]), U(ends[b, run])):
                out[b, U(indices[b, i] - low)] += 1


@kernel
def fill_shuffled(steps: Array, values: Array, out: Array) -> None:
    """The inside-out Fisher-Yates shuffle: value i goes to `steps[b, i]`, which is at most i."""
    for b in range(steps.shape[0]):
        for i in range(steps.shape[1]):
            other = steps[b, i]
            out[b, i] = out[b, other]
            out[b, other] = values[i]


@kernel
def fill_skipping(throws: Array, ends: Array, out: Array) -> None:
    """Each stratum's draws pass over the unit that it sets aside. Those units come last."""
    for b in range(out.shape[0]):
        first = U(0)
        for s in range(len(ends)):
            aside, end = throws[b, out.shape[1] + s], U(ends[s])
            aside += np.uint32(end - first == U(1))  # a lone unit stays
            for i in range(first, end):
                out[b, i] = throws[b, i] + np.uint32(throws[b, i] >= aside)
            first = end


@kernel
def fill_labels(indices: Array, labels: Array, out: Array) -> None:
    for b in range(indices.shape[0]):
        for i in range(indices.shape[1]):
            out[b, indices[b, i]] = labels[i]


@kernel
def fill_moved(indices: Array, values: Array, out: Array) -> None:
    for k in range(values.shape[0]):
        for b in range(indices.shape[0]):
            for i in range(indices.shape[1]):
                out[k, b, i] = values[k, indices[b, i]]


@kernel
def add_received(indices: Array, values: Array, out: Array) -> None:
    for k in range(values.shape[0]):
        for b in range(indices.shape[0]):
            for i in range(indices.shape[1]):
                out[k, b, indices[b, i]] += values[k, i]


@summing_kernel
def fill_dots(left: Array, right: Array, out: Array) -> None:
    """`left @ right.T`, two rows by four at a time, as loads limit it. The last may be repeated."""
    last = len(right) - 1
    for i in range(0, len(left), 2):
        ii = i + (i + 1 < len(left))
        for j in range(0, len(right), 4):
            k, m, n = j + (j < last), j + 2 * (j + 1 < last), j + 3 * (j + 2 < last)
            s, t, u, v, w, x = left[i], left[ii], right[j], right[k], right[m], right[n]
            a = b = c = d = e = f = g = h = 0.0
            for at in range(len(s)):
                a, b = a + s[at] * u[at], b + s[at] * v[at]
                c, d = c + s[at] * w[at], d + s[at] * x[at]
                e, f = e + t[at] * u[at], f + t[at] * v[at]
                g, h = g + t[at] * w[at], h + t[at] * x[at]
            out[i, j], out[i, k], out[i, m], out[i, n] = a, b, c, d
            out[ii, j], out[ii, k], out[ii, m], out[ii, n] = e, f, g, h


def dots(left: Array, right: Array) -> Array:
    """`left @ right.T` for a three-way `left`. Resamples are neighbours in the result's memory."""
    flat = np.ascontiguousarray(left.transpose(1, 0, 2), float).reshape(-1, left.shape[2])
    if len(right) > FEW:
        with one_blas_thread:
            out = right @ flat.T
    else:
        out = np.empty((len(right), len(flat)))
        fill_dots(np.ascontiguousarray(right), flat, out)
    return out.reshape(len(right), left.shape[1], len(left)).T
