"""Samplers for units that stand for many equal cases: their time does not grow with the cases."""

import numpy as np

from permformula.arrays import Array
from permformula.schemes.draws import Counts, Draw
from permformula.schemes.samplers import Sampler, Units


class _Counted(Sampler):
    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.width = units.groups * len(units)
        self.cost = 60.0 * self.width
        self.chunk = int(np.clip(100_000 // self.width, 1, 2500))  # resamples from one generator

    def random(self, key: int, start: int, size: int) -> Counts:
        first, last = start // self.chunk, (start + size - 1) // self.chunk
        chunks = [self._tables(np.random.default_rng([key, i])) for i in range(first, last + 1)]
        return Counts(np.concatenate(chunks)[start - first * self.chunk :][:size])

    def _tables(self, rng: np.random.Generator) -> Array:
        raise NotImplementedError


class Hypergeometric(_Counted):
    """A shuffle: the cases are dealt into groups of the same sizes."""

    permutes = True

    def __init__(self, units: Units, stream: int, kinds: Array) -> None:
        """Units of one kind have equal values, so the first of them can stand for all."""
        super().__init__(units, stream)
        _, self.firsts, kinds = np.unique(kinds, return_index=True, return_inverse=True)
        self.totals = np.bincount(kinds, units.cases).astype(np.int64)

    def by_unit(self, tables: Array) -> Array:
        spread = np.zeros((*tables.shape[:2], len(self.units)), tables.dtype)
        spread[:, :, self.firsts] = tables
        return spread

    def _tables(self, rng: np.random.Generator) -> Array:
        free, tables = np.tile(self.totals, (self.chunk, 1)), []
        for size in self.sizes[:-1]:
            tables.append(_subset(rng, free, size))
            free = free - tables[-1]
        return self.by_unit(np.stack([*tables, free], axis=1))


def _subset(rng: np.random.Generator, free: Array, size: int) -> Array:
    """How many of each kind are among `size` of the free cases: resamples by kinds."""
    taken, others = np.zeros_like(free), free.sum(axis=1)
    if others[0] < 10**9:  # as far as NumPy's sampler goes
        left = np.full(len(free), size)
        for kind in range(free.shape[1] - 1):
            others -= free[:, kind]
            taken[:, kind] = rng.hypergeometric(free[:, kind], others, left)
            left -= taken[:, kind]
        taken[:, -1] = left
        return taken
    # Toss a coin for every case, and mend the total the same way. No step prefers any case.
    while len(wrong := np.flatnonzero(short := size - taken.sum(axis=1))):
        short = short[wrong, None]
        pool = np.where(short > 0, free[wrong] - taken[wrong], taken[wrong])
        chance = np.abs(short) / pool.sum(axis=1, keepdims=True)
        taken[wrong] += np.sign(short) * rng.binomial(pool, chance)
    return taken


class Multinomial(_Counted):
    """Each group draws its cases with replacement, by these shares: groups by units."""

    def __init__(self, units: Units, stream: int, shares: Array, size: int | None = None) -> None:
        super().__init__(units, stream)
        self.shares = shares / shares.sum(axis=1, keepdims=True)
        self._sizes = units.sizes if size is None else np.array([size])

    @property
    def sizes(self) -> Array:
        return self._sizes

    def _tables(self, rng: np.random.Generator) -> Array:
        return multinomial(rng, self.sizes, self.shares[None], self.chunk)

    def averaged(self) -> Draw:
        return Counts((self.sizes[:, None] * self.shares)[None])


def multinomial(rng: np.random.Generator, sizes: Array, shares: Array, count: int) -> Array:
    """Only units with a share are offered: NumPy gives what rounding leaves over to the last."""
    tables = np.zeros((count, *shares.shape[1:]), np.int64)
    for g, size in enumerate(sizes):
        offered = shares[:, g].any(axis=0)
        tables[:, g, offered] = rng.multinomial(size, shares[:, g, offered], count)
    return tables
