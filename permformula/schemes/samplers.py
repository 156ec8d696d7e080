"""The ways of redrawing units at random. Each makes one of the kinds of draw."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from permformula.arrays import Array
from permformula.caching import cached_property
from permformula.engine.graph import Source
from permformula.schemes import randomness
from permformula.schemes.draws import (
    Averaged,
    Counts,
    Draw,
    Indices,
    Masks,
    Observed,
    Signs,
    Slots,
)

MASKED_GROUPS = 6  # each mask reads every row, so more groups are better served by indices


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn. To be drawn at random, they must be in the order of their strata."""

    labels: Array  # the group of each
    groups: int = 1
    strata: Array | None = None
    counts: Array | None = None  # how many equal cases each stands for

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels, self.counts, self.groups).astype(np.int64)

    @cached_property
    def stratum(self) -> Array:
        """Numbered from 0, in order."""
        if self.strata is None:
            return np.zeros(len(self), np.int64)
        return (np.bincount(self.strata) > 0).cumsum()[self.strata] - 1

    @cached_property
    def cases(self) -> Array:
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    @cached_property
    def table(self) -> Array:
        """Cases in each stratum and group."""
        if self.strata is None:
            return self.sizes[None]
        cells, size = (
            self.stratum * self.groups + self.labels,
            (self.stratum.max() + 1) * self.groups,
        )
        return np.bincount(cells, self.counts, size).astype(np.int64).reshape(-1, self.groups)

    @cached_property
    def pools(self) -> tuple[Array, Array]:
        """For each unit, where its stratum starts and how long that is."""
        lengths = np.bincount(self.stratum).astype(np.uint32)
        return (lengths.cumsum(dtype=np.uint32) - lengths)[self.stratum], lengths[self.stratum]

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.labels, self.groups, len(self))

    @property
    def is_balanced(self) -> bool:
        """Whether every stratum has the groups in the same shares."""
        table = self.table
        return bool((table * self.sizes.sum() == np.outer(table.sum(axis=1), self.sizes)).all())


class Sampler(Source):
    permutes = False  # every unit is used exactly once

    def __init__(self, units: Units, stream: int = 0) -> None:
        """Samplers on one stream share their random numbers; others are independent."""
        self.units, self.stream = units, stream
        self.width, self.cost = len(units) / 2, 1.2 * len(units)

    def draw(self, key: int, start: int, size: int) -> Draw:
        return self.random((key + self.stream * 0x2545F4914F6CDD1D) % 2**63, start, size)

    def random(self, key: int, start: int, size: int) -> Draw:
        raise NotImplementedError

    def observed(self) -> Observed:
        return Observed(self.units.labels, self.units.groups, self.units.counts)

    def averaged(self) -> Draw:
        return Averaged(self.units.labels, self.units.groups, self.units.stratum, self.units.cases)

    @property
    def sizes(self) -> Array:
        """Cases in each group of a resample."""
        return self.units.sizes


def _integers(
    key: int, start: int, size: int, low: Array, span: Array, swap: bool = False
) -> Array:
    out = np.empty((size, len(low)), np.uint32)
    randomness.fill_integers(key, start, low, span, swap, out)
    return out


class Permute(Sampler):
    """Any order of the units inside each stratum."""

    permutes = True

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        low = self.units.pools[0]
        return low, np.arange(1, len(low) + 1, dtype=np.uint32) - low

    def random(self, key: int, start: int, size: int) -> Indices:
        return Indices(_integers(key, start, size, *self._steps, swap=True), self.units.slots)


class Deal(Sampler):
    """The same law as `Permute`, where only the groups matter and there are few: as bit masks."""

    permutes = True

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.order = units.sizes.argsort(kind="stable")  # the largest is never drawn
        self.dealt = units.sizes[self.order]
        self.densities = _densities(tuple(self.dealt.tolist()))
        self.width = units.groups * (len(units) / 64 + 1)
        self.cost = (units.groups - 1) * (20 + 3 * len(units) ** 0.5 + 0.03 * len(units))

    def random(self, key: int, start: int, size: int) -> Masks:
        words = np.empty((size, self.units.groups, -(-len(self.units) // 64)), np.uint64)
        randomness.fill_masks(key, start, self.dealt, self.densities, words)
        return Masks(words, len(self.units), self.order)


@lru_cache(maxsize=256)
def _densities(sizes: tuple[int, ...]) -> Array:
    """In 256ths. Each binary digit costs a word for every 64 rows, and saves on mending."""
    rows, candidates = sum(sizes), np.arange(256)
    digits = np.where(candidates, 8 - np.log2(np.maximum(candidates & -candidates, 1)), 0)
    chosen = []
    for g, size in enumerate(sizes[:-1]):
        free, share = sum(sizes[g:]), candidates / 256
        moves = np.hypot(free * share - size, 0.8 * np.sqrt(free * share * (1 - share)))
        tries = rows / np.maximum(np.where(free * share >= size - moves / 2, size, free - size), 1)
        chosen.append(np.argmin(digits * (rows / 64 + 1) + 2 * moves * tries))
    return np.array(chosen, np.int64)


class SwapPairs(Sampler):
    """The same law again, where each stratum is one unit of each of two groups: a coin for each."""

    permutes = True

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.width, self.cost = len(units) / 32 + 2, 5 + 0.02 * len(units)

    def random(self, key: int, start: int, size: int) -> Masks:
        coins = np.empty((size, -(-len(self.units) // 64)), np.uint64)
        randomness.fill_bits(key, start, coins)
        even = np.uint64(0x5555555555555555)
        first = coins & even | (~coins & even) << np.uint64(1)
        return Masks(np.stack([first, ~first], axis=1), len(self.units), np.arange(2))


class Replace(Sampler):
    """With replacement: each position draws from its stratum. `size` asks for another length."""

    def __init__(self, units: Units, stream: int = 0, size: int | None = None) -> None:
        super().__init__(units, stream)
        self.pools, self.slots = units.pools, units.slots
        if size is not None:
            self.pools = np.zeros(size, np.uint32), np.full(size, len(units), np.uint32)
            self.slots = Slots(np.zeros(size, np.int8), 1, len(units))
            self.width, self.cost = size / 2, 0.8 * size

    def random(self, key: int, start: int, size: int) -> Indices:
        return Indices(_integers(key, start, size, *self.pools), self.slots)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.slots.labels, minlength=self.slots.groups)


class Subsample(Permute):
    """Some of the units, without replacement."""

    permutes = False

    def __init__(self, units: Units, stream: int, size: int) -> None:
        super().__init__(units, stream)
        self.slots = Slots(np.zeros(size, np.int8), 1, len(units))

    def random(self, key: int, start: int, size: int) -> Indices:
        return Indices(super().random(key, start, size).indices[:, : self.sizes[0]], self.slots)

    @property
    def sizes(self) -> Array:
        return np.array([len(self.slots.labels)])


class Blocks(Sampler):
    """Runs of neighbours, from each stratum joined into a circle."""

    def __init__(self, units: Units, stream: int, length: int) -> None:
        super().__init__(units, stream)
        low, span = units.pools
        step = np.arange(len(units)) - low
        firsts = step % length == 0
        self.starts = low[firsts], span[firsts]
        self.block_of, self.step = firsts.cumsum() - 1, (step % length).astype(np.uint32)

    def random(self, key: int, start: int, size: int) -> Indices:
        low, span = self.units.pools
        indices = _integers(key, start, size, *self.starts).take(self.block_of, axis=1)
        indices += self.step
        indices -= (indices >= low + span) * span
        return Indices(indices, self.units.slots)


class Flip(Sampler):
    """Each unit or its mirror image, by a fair coin."""

    permutes = True  # as far as a model's sums of squares can tell

    def __init__(self, units: Units, stream: int = 0, unit_of_row: Array | None = None) -> None:
        super().__init__(units, stream)
        self.unit_of_row = unit_of_row
        self.width, self.cost = len(units) / 64 + 1, 5 + 0.1 * len(units)

    def random(self, key: int, start: int, size: int) -> Signs:
        words = np.empty((size, -(-len(self.units) // 64)), np.uint64)
        randomness.fill_bits(key, start, words)
        return Signs(words, len(self.units), self.unit_of_row)

    def observed(self) -> Observed:
        count = len(self.units)
        return Observed(np.zeros(2 * count, np.int8), 1, np.repeat([1, 0], count))

    def averaged(self) -> Draw:
        return Counts(np.full((1, 1, 2 * len(self.units)), 0.5))


class Choose(Sampler):
    """One of several versions of each unit. Features list every unit's first version first."""

    def __init__(self, units: Units, stream: int, versions: int) -> None:
        super().__init__(units, stream)
        self.versions, self.slots = versions, Slots(units.labels, 1, versions * len(units))

    def random(self, key: int, start: int, size: int) -> Indices:
        count = len(self.units)
        spans = np.full(count, self.versions, np.uint32)
        chosen = _integers(key, start, size, np.zeros(count, np.uint32), spans)
        return Indices(chosen * np.uint32(count) + np.arange(count, dtype=np.uint32), self.slots)

    def observed(self) -> Observed:
        first = np.arange(self.slots.units) < len(self.units)
        return Observed(np.zeros(len(first), np.int8), 1, first.astype(np.int64))

    def averaged(self) -> Draw:
        return Counts(np.full((1, 1, self.slots.units), 1 / self.versions))


class Given(Sampler):
    """The user's own draws: indices, or signs."""

    def __init__(self, like: Sampler, draws: Array) -> None:
        super().__init__(like.units)
        self.like, self.draws, self.permutes = like, draws, like.permutes

    def random(self, key: int, start: int, size: int) -> Draw:
        draws = self.draws[start : start + size]
        if not isinstance(self.like, Flip):
            return Indices(draws, self.units.slots)
        bits = np.packbits(np.pad(draws > 0, [(0, 0), (0, -draws.shape[1] % 64)]), 1, "little")
        return Signs(bits.view(np.uint64), draws.shape[1])

    def observed(self) -> Observed:
        return self.like.observed()

    def averaged(self) -> Draw:
        return self.like.averaged()


class Restricted(Sampler):
    """A permutation of more rows, with the rest skipped: uniform still, and in step with it."""

    permutes = True

    def __init__(self, units: Units, whole: Sampler, rows: Array) -> None:
        super().__init__(units)
        self.whole, self.width, self.cost = whole, whole.width, 4 * whole.cost
        self.own = np.full(len(whole.units), -1, np.int32)
        self.own[rows] = np.arange(len(rows))

    def random(self, key: int, start: int, size: int) -> Indices:
        draw = self.whole.draw(key, start, size)
        assert isinstance(draw, Indices)
        indices = self.own[draw.indices]
        return Indices(indices[indices >= 0].reshape(size, -1), self.units.slots)


class RowsOf(Sampler):
    """A draw of clusters, spelled out: each row takes the row at `offset` in its new cluster."""

    def __init__(self, clusters: Sampler, unit_of_row: Array, offset: Array) -> None:
        super().__init__(Units(np.zeros(len(offset), np.int8)))
        self.clusters, self.unit_of_row, self.offset = (
            clusters,
            unit_of_row,
            offset.astype(np.uint32),
        )
        lengths = np.bincount(unit_of_row)
        self.firsts = (lengths.cumsum() - lengths).astype(np.uint32)
        self.permutes = clusters.permutes and lengths.min() == lengths.max()

    def random(self, key: int, start: int, size: int) -> Indices:
        return self.spelled_out(self.clusters.draw(key, start, size))

    def spelled_out(self, draw: Draw) -> Indices:
        assert isinstance(draw, Indices)
        indices = self.firsts[draw.indices].take(self.unit_of_row, axis=1) + self.offset
        return Indices(indices, self.units.slots)
