"""Shuffles where only the groups matter, and there are few: the law of `Permute`, as bit masks."""

from functools import lru_cache

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property
from permformula.schemes import randomness
from permformula.schemes.draws import Masks
from permformula.schemes.randomness import LANES, SCRATCH
from permformula.schemes.samplers import MASKED_BATCH, Sampler, coins
from permformula.schemes.units import Units

MASKED_GROUPS = 6  # each mask reads every row, so more groups are better served by indices
DEALT_ROWS = 10  # in a stratum, times the square of the groups: from here, dealing is quicker

# The densities that a mask can start from. Each binary digit costs a word for every 64 rows.
_SHARES = np.arange(256) / 256
_DIGITS = np.array([len(f"{density:08b}".rstrip("0")) for density in range(256)])


class _Masked(Sampler):
    permutes, has_stretches, batch_for_sums = True, True, MASKED_BATCH

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.width = units.groups * (len(units) // 64 + 1)

    def _all_in(self, group: int, size: int) -> Array:
        """Masks with every unit in this group, and a bit to spare."""
        words = np.zeros((self.units.groups, len(self.units) // 64 + 1, size), np.uint64)
        words[group, :-1], words[group, -1] = 2**64 - 1, 2 ** (len(self.units) % 64) - 1
        return words


class Select(_Masked):
    """Row by row, in any strata."""

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.cost = 0.25 * units.groups * len(units)

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        quotas = self.units.table.cumsum(axis=1)
        lengths = quotas[:, -1]
        return lengths.cumsum().repeat(lengths) - np.arange(len(self.units)), quotas

    def random(self, key: int, start: int, size: int) -> Masks:
        words = self._all_in(-1, size)
        work = np.zeros((len(words) + 1, LANES), np.uint64)
        randomness.select_groups(key, start, *self._steps, work, words[:-1])
        for group in range(len(words) - 1, 0, -1):
            words[group] ^= words[group - 1]
        return Masks(words, len(self.units), int(self.units.sizes.argmax()))


class Deal(_Masked):
    """Whole words of rows at once, in long strata. The largest group keeps what is left."""

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        rows, self.largest = len(units), int(units.sizes.argmax())
        self.cost = (units.groups - 1) * (2.5 * (rows * len(units.table)) ** 0.5 + 0.03 * rows)

    @cached_property
    def _deals(self) -> list[Array]:
        deals, first, words, last = [], 0, len(self.units) // 64 + 1, self.largest
        for sizes in self.units.table.tolist():
            rows = free = sum(sizes)
            for size, g in sorted((size, g) for g, size in enumerate(sizes) if size and g != last):
                masks, density = (g * words, last * words), _density(rows, free, size)
                deals.append(
                    np.array([*masks, first, rows, size, density, len(self.units)], np.int64)
                )
                free -= size
            first += rows
        return deals

    def random(self, key: int, start: int, size: int) -> Masks:
        words, work = self._all_in(self.largest, size), np.zeros(SCRATCH, np.uint64)
        for deal in self._deals:
            randomness.deal_group(key, start, size, deal, work, words.reshape(-1))
        return Masks(words, len(self.units), self.largest)


@lru_cache(maxsize=1024)
def _density(rows: int, free: int, size: int) -> int:
    """The one from which `deal_group` has the least to do."""
    moves = np.hypot(free * _SHARES - size, 0.8 * np.sqrt(free * _SHARES * (1 - _SHARES)))
    givers = np.where(free * _SHARES >= size - moves / 2, size, free - size)
    return int((_DIGITS * (rows / 64 + 1) + 3 * moves * rows / np.maximum(givers, 1)).argmin())


class SwapPairs(_Masked):
    """A coin for each stratum, where it is one unit of each of two groups."""

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.cost = 5 + 0.02 * len(units)

    def random(self, key: int, start: int, size: int) -> Masks:
        heads, even = coins(key, start, size, len(self.units)), np.uint64(0x5555555555555555)
        first = heads & even | (~heads & even) << np.uint64(1)
        return Masks(np.stack([first, ~first]), len(self.units), 1)


def masked(units: Units, stream: int) -> Sampler:
    """The quickest way to shuffle these few groups."""
    if units.groups == 2 and units.strata is not None and (units.table == 1).all():
        return SwapPairs(units, stream)
    long = len(units) > DEALT_ROWS * units.groups**2 * len(units.table)
    return (Deal if long else Select)(units, stream)
