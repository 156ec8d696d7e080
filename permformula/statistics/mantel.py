"""The correlation of two sets of distances between the same rows (Mantel, 1967)."""

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.engine.jit import summing_kernel
from permformula.rounding import midranks, tie_codes
from permformula.schemes.draws import Draw
from permformula.schemes.indices import Indices
from permformula.schemes.samplers import Sampler
from permformula.statistics.quantity import Quantity, UnfitError

U = np.uint64
CACHED_ROWS = 1000


@summing_kernel
def _fill_products(indices: Array, moving: Array, fixed: Array, out: Array) -> None:
    """Over all pairs of positions. `fixed` has the upper triangle, four rows at a time.

    Four rows share each look at the indices, and their part of `fixed` stays in cache. The rows
    of a large `moving` are first touched in order, which brings them from memory much sooner.
    """
    rows, start = indices.shape[1], U(0)
    for i in range(0, rows, 4):
        length, last = U(rows - i), rows - 1
        f0, f1, f2, f3 = start, start + length, start + U(2) * length, start + U(3) * length
        start = f3 + length
        for b in range(len(indices)):
            m0, m1 = U(indices[b, i] * rows), U(indices[b, min(i + 1, last)] * rows)
            m2, m3 = U(indices[b, min(i + 2, last)] * rows), U(indices[b, min(i + 3, last)] * rows)
            t0, t1, t2, t3 = 0.0, 0.0, 0.0, 0.0
            for j in range(U(0), U(rows if rows > CACHED_ROWS else 0), U(8)):
                t0 += 0 * (moving[m0 + j] + moving[m1 + j] + moving[m2 + j] + moving[m3 + j])
            for j in range(length):
                other = U(indices[b, U(i) + j])
                t0 += moving[m0 + other] * fixed[f0 + j]
                t1 += moving[m1 + other] * fixed[f1 + j]
                t2 += moving[m2 + other] * fixed[f2 + j]
                t3 += moving[m3 + other] * fixed[f3 + j]
            out[b] += (t0 + t1) + (t2 + t3)


def _standardised(pairs: Array, ranked: bool) -> tuple[Array, float]:
    """As a square matrix, with mean 0 and length 1 over the pairs; and the rounding error."""
    from scipy.spatial.distance import squareform

    noise = 16 * EPS * float(pairs.max())
    if np.ptp(pairs) <= noise:
        raise UnfitError("All the distances are equal, so they have no correlation.", "")
    values = midranks(tie_codes(pairs, noise)) if ranked else pairs
    values = values - values.mean()
    length = float(np.sqrt(np.einsum("i,i", values, values)))
    return squareform(values / length), noise / length


def mantel(sampler: Sampler, moving: Array, fixed: Array, ranked: bool = False) -> Quantity:
    """Each set has the distance of every pair. A shuffle moves rows and columns together."""
    (first, one), (second, other) = _standardised(moving, ranked), _standardised(fixed, ranked)
    rows = len(first)
    second = np.pad(np.triu(second), [(0, -rows % 4), (0, 0)])
    packed = np.concatenate([second[i : i + 4, i:].ravel() for i in range(0, rows, 4)])
    unmoved = np.arange(rows, dtype=np.uint32)[None]

    def correlation(draw: Draw) -> Array:
        indices = draw.indices if isinstance(draw, Indices) else unmoved
        out = np.zeros(len(indices))
        _fill_products(indices, first.ravel(), packed, out)
        return out.clip(-1, 1).reshape(-1, 1, 1)

    noise = one + other + rows * EPS
    node = Node(correlation, sampler, noise=noise, width=4 * rows, cost=0.2 * rows * rows)
    return Quantity(node, is_size=True, spread=1.0)
