"""Kernels for rank correlations, where a resample changes the ranks or pairs must be counted.

Both take what they need of x, y's codes and the rows' weights. Either of the last two may have one
row, which then serves every resample.
"""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import kernel

U = np.uint64


@kernel
def fill_spearman(x: Array, y: Array, weights: Array, levels: int, out: Array) -> None:
    x_levels = 0
    for code in x:
        x_levels = max(x_levels, code + 1)
    for b in range(len(out)):
        codes, w = y[b % len(y)], weights[b % len(weights)]
        x_ranks, y_ranks, n = np.zeros(x_levels), np.zeros(levels), 0.0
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


def kendall_steps(x: Array) -> Array:
    """Rows in the order of x, whether each is compared with those met, and whether it joins them.

    Rows that tie in x are all compared before any of them joins.
    """
    tied = np.bincount(x)[x] > 1
    rows = np.append(np.arange(len(x)), np.flatnonzero(tied))
    is_first = np.arange(len(rows)) < len(x)
    steps = np.column_stack([rows, is_first, is_first != tied[rows]])
    return steps[np.argsort(x[rows], kind="stable")].astype(np.uint32)


@kernel
def fill_kendall(steps: Array, y: Array, weights: Array, levels: int, out: Array) -> None:
    """Tau-b. A heap over y's codes counts the cases met.

    A node's word has a field for each child, with the cases under the earlier children. So one
    addition counts a case for all the later ones.
    """
    codes, counts = np.empty(len(steps), np.uint32), np.empty(len(steps), np.uint32)
    for b in range(len(out)):
        own, w, cases, depth = y[b % len(y)], weights[b % len(weights)], 0, 0
        for step in range(len(steps)):
            codes[step], counts[step] = own[steps[step, 0]], w[steps[step, 0]]
            cases += w[steps[step, 0]] * steps[step, 1]
        bits, later = (U(2), U(0x0001000100010000)) if cases < 2**16 else (U(1), U(1 << 32))
        while U(1) << bits * U(depth) < U(levels):
            depth += 1
        leaves, width = U(1) << bits * U(depth), U(64) >> bits
        tree, seen = np.zeros(leaves * U(2) >> bits, np.uint64), np.zeros(levels, np.int32)
        score, n, untied_x, untied_y = 0, 0, 0, 0
        for step in range(len(steps)):
            code, weight = U(codes[step]), np.int64(counts[step])
            compared, joins = weight * steps[step, 1], weight * steps[step, 2]
            at, fields = leaves + code, U(0)
            for _ in range(depth):
                shift, at = at * width & U(63), at >> bits
                fields += tree[at] >> shift
                tree[at] += U(joins) * later << shift
            lower = np.int64(fields & (U(1) << width) - U(1))
            score += compared * (2 * lower + seen[code] - n)
            untied_x, untied_y = untied_x + compared * n, untied_y + joins * (n - seen[code])
            seen[code] += joins
            n += joins
        out[b] = score / np.sqrt(float(untied_x) * untied_y)
