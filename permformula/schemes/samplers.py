"""The ways of redrawing units at random. Each makes one of the kinds of draw."""

from __future__ import annotations

import math

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Source
from permformula.records import cached_property
from permformula.schemes import randomness, reading
from permformula.schemes.draws import Averaged, Counts, Draw, Multipliers, Observed, Signs
from permformula.schemes.indices import Fractions, Indices, Shuffle, Slots, Tiled
from permformula.schemes.randomness import MOST_SHARED, TILE
from permformula.schemes.units import Units

MASKED_BATCH = 512  # resamples, to spread the cost of tabling sums
FEW_UNITS = 12  # under this many, signs alone have too few patterns
TILED_ROWS = 2000  # in a stratum, from which tiles are quicker


class Sampler(Source):
    permutes = False  # every unit is used exactly once
    draws_alone = True  # a bootstrap draws each unit on its own, as the sample was drawn
    is_unbiased = False  # a mean varies as much as it would in new samples, not (n - 1) / n of that
    is_fractional = False  # it weighs the units, and a resample is no list of them
    has_stretches = False  # its draws can weigh a stretch of units without the others
    run = 1  # neighbours that stay together
    batch_for_sums = 1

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


class Dice:
    """Independent uniform integers: the ith is one of `span[i]` values, from `low[i]`."""

    def __init__(self, low: Array, span: Array) -> None:
        # Short resamples share a stream with their neighbours, to make long loops.
        self.count, self.together = len(span), 1 + 1000 // len(span)
        sharing = max(1, int(math.log(MOST_SHARED, max(span.max(), 2))))
        total = self.count * self.together
        draws = -(-total // (8 * sharing)) * 8  # whole vectors
        self.table = np.ones((3, sharing * draws), np.uint32)
        self.table[0, :total].reshape(-1, self.count)[:] = low
        self.table[1, :total].reshape(-1, self.count)[:] = span
        products = self.table[1].reshape(sharing, draws).cumprod(axis=0, dtype=np.uint32)
        self.table[2, draws:], shared = products[:-1].ravel(), products[-1]
        self.shared = np.array([shared, -shared % shared])

    def thrown(self, key: int, start: int, size: int) -> Array:
        first, skipped = divmod(start, self.together)
        streams = -(-(skipped + size) // self.together)
        out = np.empty((streams, self.together * self.count), np.uint32)
        randomness.fill_integers(key, first, self.table, self.shared, out)
        return out.reshape(-1, self.count)[skipped : skipped + size]


class Permute(Sampler):
    """Any order of the units inside each stratum."""

    permutes = True

    @cached_property
    def _dice(self) -> Dice:
        low = self.units.pools[0]
        return Dice(low, np.arange(1, len(low) + 1, dtype=np.uint32) - low)

    def random(self, key: int, start: int, size: int) -> Indices:
        return Shuffle(self._dice.thrown(key, start, size), self.units.slots)


class Replace(Sampler):
    """With replacement: each position draws from its stratum. `size` asks for another length."""

    def __init__(self, units: Units, stream: int = 0, size: int | None = None) -> None:
        super().__init__(units, stream)
        self.pools, self.slots = units.pools, units.slots
        if size is not None:
            self.pools = np.zeros(size, np.uint32), np.full(size, len(units), np.uint32)
            self.slots = Slots(np.zeros(size, np.int8), 1, len(units))
            self.width, self.cost = size / 2, 0.8 * size

    @cached_property
    def _dice(self) -> Dice:
        return Dice(*self.pools)

    def random(self, key: int, start: int, size: int) -> Indices:
        return Indices(self._dice.thrown(key, start, size), self.slots)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.slots.labels, minlength=self.slots.groups)


class ReplaceInTiles(Replace):
    """The same law, where only the groups matter and the strata are long: quicker, in cache."""

    def __init__(self, units: Units, stream: int = 0, size: int | None = None) -> None:
        super().__init__(units, stream, size)
        (low, span), labels = self.pools, self.slots.labels
        starts = np.append(True, (low[1:] != low[:-1]) | (labels[1:] != labels[:-1]))
        firsts = np.flatnonzero(starts)
        self.runs = np.column_stack([firsts, low[firsts], span[firsts], labels[firsts]])
        self.has_stretches, self.cost = len(firsts) == self.slots.groups, 0.4 * len(low)

    @cached_property
    def _tiling(self) -> tuple[Array, Array, Array]:
        """The tiles; the position at which each one's run starts; and the cuts between tiles."""
        tiles, starts, cuts = list[tuple[int, int, int]](), list[int](), list[tuple[int, ...]]()

        def cut(low: int, span: int, group: int) -> None:
            if span <= TILE and span.bit_count() == 1:
                return tiles.append((low, span, group))
            lower, first = 1 << (span - 1).bit_length() - 1, len(tiles)
            cut(low, lower, group)
            middle = len(tiles)
            cut(low + lower, span - lower, group)
            cuts.append((first, middle, len(tiles), lower, span))

        for position, *run in self.runs.tolist():
            cut(*run)
            starts += [position] * (len(tiles) - len(starts))
        ends = np.array([*starts, len(self.slots.labels)])
        return np.array(tiles, np.uint32), ends, np.array(cuts[::-1], np.int64).reshape(-1, 5)

    @cached_property
    def _inside_runs(self) -> Permute:
        lengths = np.diff(self.runs[:, 0], append=len(self.slots.labels))
        runs = np.arange(len(lengths)).repeat(lengths)
        return Permute(Units(self.slots.labels, self.slots.groups, runs), stream=2**40)

    def random(self, key: int, start: int, size: int) -> Tiled:
        tiles, starts, cuts = self._tiling
        ends = starts[None].repeat(size, axis=0)
        randomness.share_among_tiles(key, start, cuts, ends)
        reordering = lambda: self._inside_runs.draw(key, start, size)  # noqa: E731
        return Tiled(tiles, ends, (key, start), self.slots, reordering)


class Bootknife(Sampler):
    """Each stratum of m units sets one aside, and draws m from the rest (Hesterberg, 2004).

    A mean then has the survey variance, as under Rao and Wu's (1988) bootstrap, which this is where
    m is 2. But no row needs a weight, so a resample is still a table.
    """

    is_unbiased = True

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        low, span = units.pools
        firsts = np.flatnonzero(low == np.arange(len(units)))
        others = np.maximum(span - 1, 1)
        self.dice = Dice(np.append(low, low[firsts]), np.append(others, span[firsts]))
        self.ends = low[firsts] + span[firsts]

    def random(self, key: int, start: int, size: int) -> Indices:
        indices = np.empty((size, len(self.units)), np.uint32)
        reading.fill_skipping(self.dice.thrown(key, start, size), self.ends, indices)
        return Indices(indices, self.units.slots)


class Dirichlet(Sampler):
    """Rubin's (1981) Bayesian bootstrap. The weights of a stratum add up to its size."""

    draws_alone, is_fractional = False, True

    def __init__(self, units: Units, stream: int = 0) -> None:
        super().__init__(units, stream)
        self.ends = np.bincount(units.stratum).cumsum()
        self.width, self.cost = len(units), 8.0 * len(units)

    def random(self, key: int, start: int, size: int) -> Fractions:
        shares = np.empty((size, len(self.units)))
        randomness.fill_dirichlet(key, start, self.ends, shares)
        return Fractions(shares, self.units.slots)


def replacing(units: Units, stream: int, in_order: bool, size: int | None = None) -> Sampler:
    """`in_order` where it matters which position receives a unit, and not just which group."""
    long = (size or len(units)) >= TILED_ROWS * np.count_nonzero(units.table)
    return (ReplaceInTiles if long and not in_order else Replace)(units, stream, size)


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

    draws_alone = False

    def __init__(self, units: Units, stream: int, length: int) -> None:
        super().__init__(units, stream)
        self.run = length
        low, span = units.pools
        step = np.arange(len(units)) - low
        firsts = step % length == 0
        self.starts = Dice(low[firsts], span[firsts])
        self.block_of, self.step = firsts.cumsum() - 1, (step % length).astype(np.uint32)

    def random(self, key: int, start: int, size: int) -> Indices:
        low, span = self.units.pools
        indices = self.starts.thrown(key, start, size).take(self.block_of, axis=1)
        indices += self.step
        indices -= (indices >= low + span) * span
        return Indices(indices, self.units.slots)


def coins(key: int, start: int, size: int, count: int) -> Array:
    words = np.empty((-(-count // 64), size), np.uint64)
    randomness.fill_bits(key, start, words)
    return words


class Flip(Sampler):
    """Each unit or its mirror image, by a fair coin."""

    permutes = True  # as far as a model's sums of squares can tell
    batch_for_sums = MASKED_BATCH
    POINTS = np.array([1.0, -1.0])

    def __init__(self, units: Units, stream: int = 0, unit_of_row: Array | None = None) -> None:
        super().__init__(units, stream)
        self.unit_of_row = unit_of_row
        self.width, self.cost = len(units) / 64 + 1, 5 + 0.1 * len(units)

    def random(self, key: int, start: int, size: int) -> Signs:
        return Signs(coins(key, start, size, len(self.units)), len(self.units), self.unit_of_row)

    def observed(self) -> Observed:
        count = len(self.units)
        return Observed(np.zeros(2 * count, np.int8), 1, np.repeat([1, 0], count))

    def averaged(self) -> Draw:
        return Counts(np.full((1, 1, 2 * len(self.units)), 0.5))


class WebbFlip(Flip):
    """Six multipliers in place of two, for few clusters (Webb, 2023)."""

    permutes = False
    POINTS = np.sqrt([1.0, 1.0, 0.5, 0.5, 1.5, 1.5]) * [1, -1, 1, -1, 1, -1]

    @cached_property
    def _dice(self) -> Dice:
        return Dice(np.zeros(len(self.units)), np.full(len(self.units), len(self.POINTS)))

    def random(self, key: int, start: int, size: int) -> Multipliers:  # type: ignore[override]
        return Multipliers(self.POINTS[self._dice.thrown(key, start, size)], self.unit_of_row)

    def listed(self, start: int, size: int) -> Multipliers:
        places = len(self.POINTS) ** np.arange(len(self.units))
        digits = np.arange(start, start + size)[:, None] // places % len(self.POINTS)
        return Multipliers(self.POINTS[digits], self.unit_of_row)


class Choose(Sampler):
    """One of several versions of each unit. Features list every unit's first version first."""

    def __init__(self, units: Units, stream: int, versions: int) -> None:
        super().__init__(units, stream)
        self.versions, self.slots = versions, Slots(units.labels, 1, versions * len(units))
        self.dice = Dice(np.zeros(len(units)), np.full(len(units), versions))

    def random(self, key: int, start: int, size: int) -> Indices:
        count, chosen = len(self.units), self.dice.thrown(key, start, size)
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
        words = np.ascontiguousarray(bits).view(np.uint64)
        return Signs(np.ascontiguousarray(words.T), draws.shape[1])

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
        self.clusters = clusters
        self.unit_of_row = unit_of_row
        self.offset = offset.astype(np.uint32)
        lengths = np.bincount(unit_of_row)
        self.firsts = (lengths.cumsum() - lengths).astype(np.uint32)
        self.permutes = clusters.permutes and lengths.min() == lengths.max()

    def random(self, key: int, start: int, size: int) -> Indices:
        return self.spelled_out(self.clusters.draw(key, start, size))

    def spelled_out(self, draw: Draw) -> Indices:
        assert isinstance(draw, Indices)
        indices = self.firsts[draw.indices].take(self.unit_of_row, axis=1) + self.offset
        return Indices(indices, self.units.slots)
