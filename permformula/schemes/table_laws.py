"""Every table of counts that a scheme can produce, with its chance."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from permformula.arrays import Array
from permformula.schemes.draws import Counts, Draw
from permformula.schemes.samplers import Sampler
from permformula.schemes.tables import Hypergeometric, Multinomial

Law = Callable[..., tuple[Array, Array]]  # values, and their chances
MOST_CELLS = 3e7
REACH = 40  # standard deviations; beyond this, a chance is too small for a float


def _from_ratios(ratios: Array) -> Array:
    """Chances from each one's ratio to the last. Working outwards from the mode loses nothing."""
    mode = np.count_nonzero(ratios > 1)
    chances = np.concatenate(
        [np.cumprod(1 / ratios[:mode][::-1])[::-1], [1], np.cumprod(ratios[mode:])]
    )
    return chances / chances.sum()


def _window(low: int, high: int, mean: float, spread: float) -> Array:
    reach = REACH * spread + 500
    return np.arange(max(low, int(mean - reach)), min(high, int(mean + reach)) + 1, dtype=float)


def hypergeometric_law(good: int, bad: int, taken: int, whole: bool = False) -> tuple[Array, Array]:
    mean = taken * good / max(good + bad, 1)
    spread = good + bad if whole else math.sqrt(min(mean, taken - mean))
    x = _window(max(0, taken - bad), min(good, taken), mean, spread)
    return x, _from_ratios((good - x[:-1]) * (taken - x[:-1]) / (x[1:] * (bad - taken + x[1:])))


def binomial_law(trials: int, chance: float) -> tuple[Array, Array]:
    if chance <= 0 or chance >= 1:
        return np.array([trials * (chance >= 1)], float), np.ones(1)
    x = _window(0, trials, trials * chance, math.sqrt(trials * chance * (1 - chance)))
    return x, _from_ratios((trials - x[:-1]) / x[1:] * (chance / (1 - chance)))


def _tables_at_most(totals: Array, sizes: Array) -> float:
    """A bound on the tables with these margins: each free cell's range, multiplied."""
    rows, columns = np.sort(sizes)[:-1], np.sort(totals)[:-1]
    ranges = np.minimum(np.minimum.outer(rows, columns), 2 * REACH * math.sqrt(sizes.sum()) + 1000)
    spread_out = sum(_log_shares(size, len(totals)) for size in rows.tolist())
    return math.exp(min(np.log(ranges + 1.0).sum(), spread_out, 700))


def _log_shares(size: int, parts: int) -> float:
    return math.lgamma(size + parts) - math.lgamma(size + 1) - math.lgamma(parts)


def are_few(totals: Array, sizes: Array) -> bool:
    return _tables_at_most(totals, sizes) * len(sizes) * len(totals) <= MOST_CELLS


def all_tables(sampler: Sampler) -> tuple[Draw, Array] | None:
    """The tables and their chances, or None if there are too many."""
    sizes, kinds = sampler.sizes, len(sampler.units)
    if isinstance(sampler, Multinomial) and are_few(np.full(kinds, sizes[0]), sizes.repeat(2)):
        cells, chances = _multinomial_tables(int(sizes[0]), sampler.shares[0])
        return Counts(cells[:, None]), chances
    if isinstance(sampler, Hypergeometric) and are_few(sampler.totals, sizes):
        cells, chances = _shuffled_tables(sampler.totals, sizes)
        return sampler.as_draw(cells.T.reshape(len(sizes), -1, len(chances))), chances
    return None


def _extended(cells: Array, chances: Array, keys: Array, law: Law) -> tuple[Array, Array]:
    """Add one cell to every partial table; tables with equal keys share its law."""
    distinct, which = np.unique(keys, axis=0, return_inverse=True)
    laws, which = [law(*key) for key in distinct.astype(int).tolist()], which.ravel()
    lengths = np.array([len(values) for values, _ in laws])
    parent = np.repeat(np.arange(len(cells)), lengths[which])
    step = np.arange(len(parent)) - (lengths[which].cumsum() - lengths[which])[parent]
    at = (lengths.cumsum() - lengths)[which][parent] + step
    values, added = (np.concatenate(column)[at] for column in zip(*laws, strict=True))
    return np.column_stack([cells[parent], values]), chances[parent] * added


def _multinomial_tables(size: int, shares: Array) -> tuple[Array, Array]:
    cells, chances = np.zeros((1, 0)), np.ones(1)
    for j in range(len(shares) - 1):
        chance = shares[j] / shares[j:].sum() if shares[j] else 0.0
        left = size - cells.sum(axis=1, keepdims=True)
        cells, chances = _extended(cells, chances, left, partial(binomial_law, chance=chance))
    return np.column_stack([cells, size - cells.sum(axis=1)]), chances


def _shuffled_tables(totals: Array, sizes: Array) -> tuple[Array, Array]:
    cells, chances, kinds = np.zeros((1, 0)), np.ones(1), len(totals)

    def free(group: int) -> Array:
        return totals - cells[:, : group * kinds].reshape(len(cells), group, kinds).sum(axis=1)

    for g, size in enumerate(sizes[:-1]):
        for j in range(kinds - 1):
            pool, left = free(g), size - cells[:, g * kinds :].sum(axis=1)
            keys = np.column_stack([pool[:, j], pool[:, j + 1 :].sum(axis=1), left])
            cells, chances = _extended(cells, chances, keys, hypergeometric_law)
        cells = np.column_stack([cells, size - cells[:, g * kinds :].sum(axis=1)])
    return np.column_stack([cells, free(len(sizes) - 1)]), chances
