"""Samplers for units that stand for many equal cases: their time does not grow with the cases."""

import numpy as np

from permformula.arrays import Array
from permformula.schemes import randomness
from permformula.schemes.draws import Counts, Draw, Tables
from permformula.schemes.randomness import LANES, TABLE_ROWS
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units


class Hypergeometric(Sampler):
    """A shuffle: the cases are dealt into groups of the same sizes."""

    permutes = True

    def __init__(self, units: Units, stream: int, kinds: Array) -> None:
        """`kinds` numbers, from 0, the sets of units that have equal values."""
        super().__init__(units, stream)
        self.totals = np.bincount(kinds, units.cases).astype(np.int64)
        self.examples = np.empty(len(self.totals), np.int64)
        self.examples[kinds] = np.arange(len(kinds))
        self.width = units.groups * len(self.totals)
        self.cost = 25.0 * self.width

    def random(self, key: int, start: int, size: int) -> Tables:
        cells = np.empty((self.units.groups, len(self.totals), size))
        cells[-1] = self.totals[:, None]
        state, work = np.empty((2, LANES), np.uint64), np.empty((TABLE_ROWS, LANES))
        randomness.fill_tables(key, start, self.sizes, state, work, cells)
        return self.as_draw(cells)

    def as_draw(self, cells: Array) -> Tables:
        return Tables(cells, self.examples, len(self.units))


class Multinomial(Sampler):
    """Each group draws its cases with replacement, by these shares: groups by units."""

    def __init__(self, units: Units, stream: int, shares: Array, size: int | None = None) -> None:
        super().__init__(units, stream)
        self.shares = shares / shares.sum(axis=1, keepdims=True)
        self._sizes = units.sizes if size is None else np.array([size])
        self.width = units.groups * len(units)
        self.cost = 60.0 * self.width
        self.chunk = int(np.clip(100_000 // self.width, 1, 2500))  # resamples from one generator

    @property
    def sizes(self) -> Array:
        return self._sizes

    def random(self, key: int, start: int, size: int) -> Counts:
        first, last = start // self.chunk, (start + size - 1) // self.chunk
        chunks = [
            multinomial(np.random.default_rng([key, i]), self.sizes, self.shares[None], self.chunk)
            for i in range(first, last + 1)
        ]
        return Counts(np.concatenate(chunks)[start - first * self.chunk :][:size])

    def averaged(self) -> Draw:
        return Counts((self.sizes[:, None] * self.shares)[None])


def multinomial(rng: np.random.Generator, sizes: Array, shares: Array, count: int) -> Array:
    """Only units with a share are offered: NumPy gives what rounding leaves over to the last."""
    tables = np.zeros((count, *shares.shape[1:]), np.int64)
    for g, size in enumerate(sizes):
        offered = shares[:, g].any(axis=0)
        tables[:, g, offered] = rng.multinomial(size, shares[:, g, offered], count)
    return tables
