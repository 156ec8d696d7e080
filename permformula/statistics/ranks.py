"""Kernels for rank correlations, where a resample changes the ranks or pairs must be counted.

Both take x's codes in order, y's codes and the rows' weights. Either of the last two may have one
row, which then serves every resample.
"""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import kernel

U = np.uint64


@kernel
def fill_spearman(x: Array, y: Array, weights: Array, levels: int, out: Array) -> None:
    for b in range(len(out)):
        codes, w = y[b % len(y)], weights[b % len(weights)]
        x_ranks, y_ranks, n = np.zeros(x[-1] + 1), np.zeros(levels), 0.0
        for i in range(len(x)):
            x_ranks[U(x[i])] += w[i]
            y_ranks[U(codes[i])] += w[i]
            n += w[i]
        for ranks in (x_ranks, y_ranks):  # from counts to midranks about their mean
            below = 0.0
            for level in range(len(ranks)):
                below, ranks[level] = below + ranks[level], below + (ranks[level] - n) / 2
        sxx, sxy, syy = 0.0, 0.0, 0.0
        for i in range(len(x)):
            u, v = x_ranks[U(x[i])], y_ranks[U(codes[i])]
            sxx, sxy, syy = sxx + w[i] * u * u, sxy + w[i] * u * v, syy + w[i] * v * v
        out[b] = sxy / np.sqrt(sxx * syy)


@kernel
def fill_kendall(x: Array, y: Array, weights: Array, levels: int, out: Array) -> None:
    """Tau-b. In the binary heap `tree`, a right child counts the cases met under its sibling."""
    depth = 0
    while 1 << depth < levels:
        depth += 1
    leaves = U(1 << depth)
    for b in range(len(out)):
        codes, w = y[b % len(y)], weights[b % len(weights)]
        tree, seen = np.zeros(2 << depth, np.int32), np.zeros(levels, np.int32)
        score, n, untied_x, untied_y, first = 0, 0, 0, 0, 0
        for i in range(len(x)):
            at, lower = leaves + U(codes[i]), 0
            for _ in range(depth):
                lower += tree[at]
                at >>= U(1)
            score += w[i] * (2 * lower + seen[U(codes[i])] - n)
            untied_x += w[i] * n
            if i + 1 < len(x) and x[i + 1] == x[i]:
                continue
            for j in range(first, i + 1):  # rows tied in x join together
                code, weight = U(codes[j]), w[j]
                untied_y += weight * (n - seen[code])
                seen[code] += weight
                n, at = n + weight, leaves + code
                for _ in range(depth):
                    tree[at ^ U(1)] += weight * np.int64(~at & U(1))
                    at >>= U(1)
            first = i + 1
        out[b] = score / np.sqrt(float(untied_x) * untied_y)
