"""Sources that go through all the possibilities in order, in place of a sampler's random draws."""

from __future__ import annotations

import math
from decimal import MAX_EMAX, Context, Decimal

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Source
from permformula.engine.jit import kernel
from permformula.records import cached_property
from permformula.schemes.draws import Draw, LeftOut, Signs, Whole
from permformula.schemes.indices import Permutation
from permformula.schemes.samplers import Flip, RowsOf, Sampler, WebbFlip

Count = int | Decimal  # a Decimal stands for a whole number too long to write out
LONG = Context(prec=6, Emax=MAX_EMAX)
_MOST_DIGITS = 4000
FEWEST_BUNDLES, FEWEST_RUNS = 20, 8  # that a cell is cut into, if it is long enough


def log_arrangements(sampler: Sampler) -> float:
    """To base 10."""
    if isinstance(sampler, RowsOf):
        return log_arrangements(sampler.clusters)
    if isinstance(sampler, Flip):
        return len(sampler.units) * math.log10(len(sampler.POINTS))
    return sampler.units.log_orders


def arrangements(sampler: Sampler) -> Count:
    if (digits := log_arrangements(sampler)) > _MOST_DIGITS:
        return from_log(digits)
    if isinstance(sampler, RowsOf):
        return arrangements(sampler.clusters)
    if isinstance(sampler, Flip):
        return len(sampler.POINTS) ** len(sampler.units)
    return math.prod(_orders(sizes) for sizes in _kinds(sampler))


def from_log(digits: float) -> Decimal:
    return LONG.scaleb(LONG.create_decimal(10 ** (digits % 1)), int(digits))


def _kinds(sampler: Sampler) -> list[list[int]]:
    """For each stratum, how many positions there are of each kind."""
    table = sampler.units.table.tolist()
    return table if sampler.units.groups > 1 else [[1] * size for (size,) in table]


def _orders(sizes: list[int]) -> int:
    count, filled = 1, 0
    for size in sizes:
        filled += size
        count *= math.comb(filled, size)
    return count


@kernel
def _fill_listed(kinds: Array, ends: Array, firsts: Array, places: Array, out: Array) -> None:
    """Write the arrangement `kinds` and those after it; strata turn over as an odometer does."""
    filled = np.empty_like(firsts)
    for b in range(out.shape[0]):
        for kind in range(len(firsts)):
            filled[kind] = firsts[kind]
        for unit in range(len(kinds)):
            out[b, places[filled[kinds[unit]]]] = unit
            filled[kinds[unit]] += 1
        start = 0
        for end in ends:
            i = end - 2
            while i >= start and kinds[i] >= kinds[i + 1]:
                i -= 1
            if i >= start:
                j = end - 1
                while kinds[j] <= kinds[i]:
                    j -= 1
                kinds[i], kinds[j] = kinds[j], kinds[i]
            for j in range((end - i - 1) // 2):
                kinds[i + 1 + j], kinds[end - 1 - j] = kinds[end - 1 - j], kinds[i + 1 + j]
            if i >= start:
                break
            start = end


class Listing(Source):
    """Every arrangement of a shuffle or a flip, once each."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.width, self.cost = len(sampler.units) / 2, 2.0 * len(sampler.units)

    @cached_property
    def count(self) -> int:
        return int(arrangements(self.sampler))

    def draw(self, key: int, start: int, size: int) -> Draw:
        sampler = self.sampler
        if isinstance(sampler, RowsOf):
            return sampler.spelled_out(Listing(sampler.clusters).draw(key, start, size))
        if isinstance(sampler, WebbFlip):
            return sampler.listed(start, size)
        if isinstance(sampler, Flip):
            words = ~np.arange(start, start + size, dtype=np.uint64).reshape(1, size)
            return Signs(words, len(sampler.units), sampler.unit_of_row)
        units, strata = sampler.units, _kinds(sampler)
        sizes = np.concatenate(strata)
        places = np.argsort(units.stratum * units.groups + units.labels, kind="stable")
        out = np.empty((size, len(units)), np.uint32)
        ends = units.table.sum(axis=1).cumsum()
        _fill_listed(_unranked(strata, start), ends, sizes.cumsum() - sizes, places, out)
        return Permutation(out, units.slots)


def _unranked(strata: list[list[int]], rank: int) -> Array:
    """The kind of position that each unit takes in the arrangement with this rank."""
    kinds, offset = [], 0
    for sizes in strata:
        left, count = list(sizes), _orders(sizes)
        rank, own = divmod(rank, count)
        for remaining in range(sum(sizes), 0, -1):
            kind = 0
            while own >= (beginning := count * left[kind] // remaining):
                own, kind = own - beginning, kind + 1
            kinds.append(offset + kind)
            count, left[kind] = beginning, left[kind] - 1
        offset += len(sizes)
    return np.array(kinds, np.int64)


class LeaveOneOut(Source):
    """Each unit in turn; or, to make about `most` resamples, random bundles from one cell each.

    `together`, each resample leaves a unit out of every group: enough where each group has a value
    of its own. Where `run` neighbours may be dependent, bundles are longer runs of neighbours.
    `cells`, `cases` and `in_group` are resamples by groups (or by 1, unless `together`) by 1.
    """

    def __init__(
        self, sampler: Sampler, most: float = math.inf, together: bool = False, run: int = 1
    ) -> None:
        units = sampler.units
        self.whole = Whole(units.labels, units.groups, units.counts)
        self.together = together and units.groups > 1
        cells = units.stratum * units.groups + units.labels
        cells = (np.bincount(cells) > 0).cumsum()[cells] - 1
        most *= units.groups if self.together else 1
        self.is_one_by_one = run == 1 and (len(units) <= most or units.counts is not None)
        if self.is_one_by_one:
            self.order = self.turns = firsts = np.arange(len(units))
        else:
            self.order, self.turns = _bundled(cells, most, run)
            firsts = self.order[np.flatnonzero(np.diff(self.turns, prepend=-1))]
        self.is_bundled = len(firsts) < len(units)
        groups, cases = units.labels[firsts], units.cases[firsts]
        tables = [cells[firsts], cases, np.bincount(groups, cases)[groups]]
        tables = self._in_lanes(groups, tables) if self.together else [t[:, None] for t in tables]
        self.cells, self.cases, self.in_group = (table[:, :, None] for table in tables)
        self.count = len(self.cases)
        self.width = len(units) / self.count

    def _in_lanes(self, groups: Array, tables: list[Array]) -> list[Array]:
        """Gives the first bundle of every group the first turn, and so on."""
        turns, by_group = np.empty(len(groups), np.int64), np.argsort(groups, kind="stable")
        turns[by_group] = _places(groups[by_group])
        by_turn = np.argsort(turns[self.turns], kind="stable")
        self.order, self.turns = self.order[by_turn], turns[self.turns][by_turn]
        self.is_one_by_one = False
        # Cells are numbered from 0 in each lane.
        span = tables[0].max() + 1
        cells, cell = np.unique(groups.astype(np.int64) * span + tables[0], return_inverse=True)
        tables[0] = _places(cells // span)[cell]
        laid_out = [np.full((turns.max() + 1, self.whole.groups), absent) for absent in (0, 0, 1.0)]
        for table, values in zip(laid_out, tables, strict=True):
            table[turns, groups] = values
        return laid_out

    def draw(self, key: int, start: int, size: int) -> Draw:
        own = slice(*np.searchsorted(self.turns, [start, start + size]))
        return LeftOut(self.whole, self.order[own], self.turns[own] - start)

    def by_unit(self, values: Array) -> Array:
        """From resamples by items by columns, to the values that belong to each unit."""
        turns = np.empty(len(self.order), np.int64)
        turns[self.order] = self.turns
        return values[turns, self.whole.labels, None] if self.together else values[turns]


def _places(ordered: Array) -> Array:
    """Of each value among its equals."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def _bundled(cells: Array, most: float, run: int) -> tuple[Array, Array]:
    """An order of the units, and the bundle of each in that order."""
    inside = np.arange(len(cells)) if run > 1 else np.random.default_rng(0).random(len(cells))
    order = np.lexsort((inside, cells))
    sizes = np.bincount(cells)[cells[order]]
    lengths = np.minimum(math.ceil(len(cells) / most), sizes // FEWEST_BUNDLES)
    if run > 1:
        lengths = np.maximum(lengths, np.minimum(3 * run, sizes // FEWEST_RUNS))
    return order, np.cumsum(_places(cells[order]) % np.maximum(lengths, run) == 0) - 1
