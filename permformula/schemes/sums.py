"""The exact law of one sum under a shuffle or a flip, without listing the arrangements.

Both schemes choose `k` of some values in each of several independent strata. On a grid of whole
numbers the law comes by convolution. Otherwise the halves of the data meet in the middle.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, kernel
from permformula.schemes.samplers import Flip, Sampler
from permformula.schemes.table_laws import hypergeometric_law

Choice = tuple[Array, int]  # sorted values, and how many of them are taken
Halves = list[tuple[Array, Array]]  # every sum is one from the left plus one from the right
Walk = tuple[int, int, int]  # pairs counted, and the places reached in the left and the right
MOST_STEPS = 3e9
MOST_STRATA = 10_000
MOST_VALUES = 4e7


def choices(sampler: Sampler, feature: Array) -> list[Choice]:
    """For the sum over the first group."""
    if isinstance(sampler, Flip):
        return [(pair, 1) for pair in np.sort(feature.reshape(2, -1).T)]
    table = sampler.units.table.tolist()
    strata = pairwise(accumulate(map(sum, table), initial=0))
    return [(np.sort(feature[a:b]), own[0]) for (a, b), own in zip(strata, table, strict=True)]


def _at_most_half(parts: list[Choice]) -> tuple[float, list[Choice]]:
    """Taking most values is taking them all, and then giving a few back."""
    base = sum(values.sum() for values, k in parts if 2 * k > len(values))
    return base, [(-v[::-1], len(v) - k) if 2 * k > len(v) else (v, k) for v, k in parts]


@helper
def _add_multiple(row: Array, other: Array, factor: float) -> None:
    for s in range(len(other)):
        row[s] += other[s] * factor


@kernel
def _subset_sum_law(values: Array, k: int, starts: Array, law: Array) -> None:
    """Row j of `law`, from `starts[j]`, is the law of a sum of j of the values met so far.

    It counts from the least such sum. The values are sorted, which keeps the rows short.
    """
    law[0], n = 1.0, len(values)
    lengths, scales = np.zeros(k + 1, np.int64), np.ones(k + 1)
    lengths[0] = 1
    for i in range(n):
        for j in range(min(i + 1, k), max(0, k - n + i), -1):
            # Rows hold counts, each row on its own scale, so that a step is a single pass.
            scales[j] *= 1 - j / (i + 1) if j <= i else 1.0
            if scales[j] < 1e-200:
                for s in range(starts[j], starts[j] + lengths[j]):
                    law[s] *= scales[j]
                scales[j] = 1.0
            factor, shift = j / (i + 1) * scales[j - 1] / scales[j], values[i] - values[j - 1]
            _add_multiple(
                law[starts[j] + shift :],
                law[starts[j - 1] : starts[j - 1] + lengths[j - 1]],
                factor,
            )
            lengths[j] = shift + lengths[j - 1]
    for s in range(starts[k], len(law)):
        law[s] *= scales[k]


def _row_lengths(values: Array, k: int) -> Array:
    """The widest that the law of a sum of j values gets while k can still be reached."""
    running, j = np.append(0, values.cumsum()), np.arange(k + 1)
    return running[len(values) - k + j] - running[len(values) - k] - running[j] + 1


def _stratum_law(values: Array, k: int) -> Array:
    """From the least sum, for whole values that start at 0."""
    high = int(np.count_nonzero(values))
    if not high or not k:
        return np.ones(1)
    if values[-high] == values[-1]:  # two distinct values
        chances = hypergeometric_law(high, len(values) - high, k, whole=True)[1]
        law = np.zeros((len(chances) - 1) * values[-1] + 1)
        law[:: values[-1]] = chances
        return law
    ends = _row_lengths(values, k).cumsum()
    law = np.zeros(ends[-1])
    _subset_sum_law(values, k, np.append(0, ends[:-1]), law)
    return law[ends[-2] :]


def _convolved(law: Array, other: Array) -> Array:
    if len(steps := np.flatnonzero(other)) > 8:
        return np.convolve(law, other)
    out = np.zeros(len(law) + len(other) - 1)
    for step in steps:
        out[step : step + len(law)] += other[step] * law
    return out


def on_grid(parts: list[Choice]) -> tuple[float, Callable[[], tuple[Array, Array]]] | None:
    """The work it takes, and a function for the sums and their chances; None if out of reach."""
    every = np.concatenate([values for values, _ in parts])
    if np.count_nonzero(every % 1) or np.abs(every).sum() > 2**53:
        return None
    base, parts = _at_most_half(parts)
    base += sum(values[:k].sum() for values, k in parts)
    step = max(1, int(np.gcd.reduce(np.concatenate([v - v[0] for v, _ in parts]).astype(np.int64))))
    whole = [(((values - values[0]) // step).astype(np.int64), k) for values, k in parts]
    work, width = 0.0, 1.0
    for values, k in whole:
        lengths = _row_lengths(values, k).astype(float)
        varied = np.count_nonzero(np.diff(values)) > 1
        terms = min(lengths[-1], math.comb(len(values), min(k, 5)))
        work += varied * lengths.sum() * (len(values) - k) / 2 + width * (
            terms if terms <= 8 else lengths[-1]
        )
        width += lengths[-1]
        if work > MOST_STEPS or max(width, varied * lengths.sum()) > MOST_VALUES:
            return None

    def law() -> tuple[Array, Array]:
        chances = np.ones(1)
        for values, k in whole:
            chances = _convolved(chances, _stratum_law(values, k))
        possible = np.flatnonzero(chances)
        return base + step * possible, chances[possible]

    return work, law


@kernel
def _fill_subset_sums(values: Array, starts: Array, sums: Array) -> None:
    """From `starts[j]`, the sums of all subsets of j values, kept sorted by merging."""
    lengths = np.zeros(len(starts), np.int64)
    sums[0], lengths[0] = 0.0, 1
    for value in values:
        for j in range(len(starts) - 1, 0, -1):
            own, below = starts[j] + lengths[j] - 1, starts[j - 1] + lengths[j - 1] - 1
            lengths[j] += lengths[j - 1]
            at = starts[j] + lengths[j] - 1
            while below >= starts[j - 1]:
                old = sums[np.uint64(own)] if own >= starts[j] else -np.inf
                new = sums[np.uint64(below)] + value
                sums[np.uint64(at)], keep = max(old, new), np.int64(old > new)
                own, below, at = own - keep, below - 1 + keep, at - 1


def _subset_sums(values: Array, k: int) -> list[Array]:
    *starts, end = accumulate((math.comb(len(values), j) for j in range(k + 1)), initial=0)
    sums = np.empty(end)
    _fill_subset_sums(np.ascontiguousarray(values), np.array(starts), sums)
    return [sums[first:last] for first, last in pairwise((*starts, end))]


def _subsets(n: int, k: int) -> float:
    return math.inf if k > 30 else sum(math.comb(n, j) for j in range(k + 1))


def in_halves(parts: list[Choice]) -> tuple[float, Callable[[], Halves]] | None:
    """The work it takes, and a function for the sorted half-sums; None if out of reach."""
    base, parts = _at_most_half(parts)
    parts.sort(key=lambda part: -_subsets(len(part[0]), part[1]))
    (largest, k), sides = parts[0], (list[Choice](), list[Choice]())
    cut = len(largest) // 2
    sizes = [_subsets(cut, k), _subsets(len(largest) - cut, k)]
    for values, taken in parts[1:]:
        if max(sizes) > MOST_VALUES:
            break
        side = int(sizes[1] < sizes[0])
        sides[side].append((values, taken))
        sizes[side] *= math.comb(len(values), min(taken, 30))
    if sum(sizes) > MOST_VALUES:
        return None

    def side_sums(own: Array, others: list[Choice]) -> list[Array]:
        rest, by_size = np.zeros(1), _subset_sums(own, k)
        for values, taken in others:
            rest = np.add.outer(_subset_sums(values, taken)[-1], rest).ravel()
        return [np.sort(np.add.outer(rest, sums), None) for sums in by_size] if others else by_size

    def halves() -> Halves:
        left, right = side_sums(largest[:cut], sides[0]), side_sums(largest[cut:], sides[1])
        return list(zip([sums + base for sums in left] if base else left, right[::-1], strict=True))

    return 100.0 * sum(sizes), halves


@helper
def _stepped(left: Array, right: Array, limit: float, walk: Walk) -> Walk:
    count, i, j = walk
    if i == len(left) or j == 0:
        return walk
    below = left[np.uint64(i)] + right[np.uint64(j - 1)] < limit
    return count + j * below, i + below, j - 1 + below


@kernel
def pairs_below(left: Array, right: Array, one: float, other: float) -> tuple[int, int]:
    """For each of two limits, how many sums of one from each sorted list are less than it."""
    first = second = (0, 0, len(right))
    for _ in range(len(left) + len(right)):  # each step waits on the last, so two cost as one
        first, second = _stepped(left, right, one, first), _stepped(left, right, other, second)
    return first[0], second[0]
