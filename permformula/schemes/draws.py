"""The few kinds of draw through which every scheme meets every statistic.

A draw is a batch of resamples of *units*: rows, clusters, or sets of equal rows. It says which
units are in each group (`sums`, `weights`, `members`). `Indices` and `Signs` also say what each
position receives (`moved`, `received`), which correlations and models need.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.schemes import randomness, reading
from permformula.schemes.reading import FEW, dots

Layout = Literal["C", "F"]
Band = tuple[int, Array | int, Array]  # the units passed over, their cases, and the next weights


class Draw:
    groups: int

    def weights(self, group: int) -> Array:
        """How often each unit is in this group: resamples by units."""
        raise NotImplementedError

    def weights_by_unit(self, group: int) -> Array:
        """The same, laid out as units by resamples."""
        return np.ascontiguousarray(self.weights(group).T)

    def taken(self) -> Array:
        """As `weights`, in any group."""
        return sum(map(self.weights, range(1, self.groups)), self.weights(0))

    def labels_of(self, units: Array) -> Array:
        """The group of each of these units, in a draw that takes every unit once."""
        return np.argmax([self.weights(g)[:, units] for g in range(self.groups)], axis=0)

    def weights_around(self, group: int, units: slice, low: Array, high: Array) -> Band:
        """Enough of these units' weights to hold each resample's cases `low` to `high`."""
        return 0, 0, np.ascontiguousarray(self.weights(group)[:, units])

    def sums(self, features: Array) -> Array:
        """From features by units, to resamples by groups by features."""
        return self._few_sums(features) if len(features) <= FEW else self._many_sums(features)

    def squares(self, features: Array, squared: Array) -> Array:
        """The sums of `squared`, which some draws have from summing `features`."""
        return self.sums(squared)

    def _many_sums(self, features: Array) -> Array:
        weights = np.stack([self.weights(g) for g in range(self.groups)], dtype=float)
        return dots(weights.transpose(1, 0, 2), features)

    def _few_sums(self, features: Array) -> Array:
        return self._many_sums(features)

    def sizes(self, usual: Array) -> Array:
        """Units in each group, given what the sampler usually draws: resamples by groups."""
        return usual[None]

    def members(self, group: int) -> Sequence[Array] | Array:
        """For each resample, the units in this group, repeated as often as they are drawn."""
        return repeated(self.weights(group))

    def moved(self, values: Array) -> Array:
        """From columns by units, to resamples by columns by positions."""
        raise NotImplementedError

    def multipliers(self, units: int) -> Array:
        """What a flip multiplies each unit by: resamples by units."""
        raise NotImplementedError


def repeated(weights: Array) -> Sequence[Array] | Array:
    """From how often each is drawn to a list of them; a matrix if all lists have one length."""
    flat, rows = weights.ravel(), np.arange(len(weights) + 1) * weights.shape[1]
    units = np.flatnonzero(flat != 0)
    units = units if flat.max() <= 1 else units.repeat(flat[units].astype(int))
    ends = units.searchsorted(rows)
    sizes = np.diff(ends)
    if (sizes == sizes[0]).all():
        return units.reshape(len(weights), sizes[0]) - rows[:-1, None]
    return np.split(units - rows[:-1].repeat(sizes), ends[1:-1])


@dataclass(eq=False)
class Observed(Draw):
    """Every unit where it is, once or as often as `counts` says."""

    labels: Array
    groups: int
    counts: Array | None = None

    def weights(self, group: int) -> Array:
        inside = (self.labels == group)[None].view(np.uint8)
        return inside if self.counts is None else inside * self.counts

    def taken(self) -> Array:
        if self.counts is None:
            return np.ones((1, len(self.labels)), np.uint8)
        return self.counts[None]

    def labels_of(self, units: Array) -> Array:
        return self.labels[None, units]

    def _few_sums(self, features: Array) -> Array:
        counted = features if self.counts is None else features * self.counts
        return np.array([np.bincount(self.labels, f, self.groups) for f in counted]).T[None]

    def sizes(self, usual: Array) -> Array:
        return np.bincount(self.labels, self.counts, self.groups)[None]

    def moved(self, values: Array) -> Array:
        return values[None]

    received = moved

    def multipliers(self, units: int) -> Array:
        return np.ones((1, units))


@dataclass(eq=False)
class Whole(Observed):
    """Remembers its totals, which every batch of a jackknife starts from."""

    _known: list[tuple[Array, Array]] = field(default_factory=list)

    def sums(self, features: Array) -> Array:
        for known, sums in self._known:
            if known is features:
                return sums
        self._known.append((features, sums := super().sums(features)))
        return sums

    @cached_property
    def cases(self) -> Array:
        return self.sizes(np.empty(0))


@dataclass(eq=False)
class LeftOut(Draw):
    """The observed data without one case of each of `units`, in the resample that `at` gives."""

    whole: Whole
    units: Array
    at: Array

    def __post_init__(self) -> None:
        self.groups, self.size = self.whole.groups, self.at[-1] + 1

    def weights(self, group: int) -> Array:
        weights = np.repeat(self.whole.weights(group), self.size, axis=0)
        weights[self.at, self.units] -= self.whole.labels[self.units] == group
        return weights

    def taken(self) -> Array:
        weights = np.repeat(self.whole.taken(), self.size, axis=0)
        weights[self.at, self.units] -= 1
        return weights

    def _gone(self, features: Array) -> Array:
        cells = self.at * self.groups + self.whole.labels[self.units]
        sums = [np.bincount(cells, feature, self.size * self.groups) for feature in features]
        return np.transpose(sums).reshape(self.size, self.groups, -1)

    def sums(self, features: Array) -> Array:
        return self.whole.sums(features) - self._gone(features[:, self.units])

    def sizes(self, usual: Array) -> Array:
        return self.whole.cases - self._gone(np.ones((1, len(self.units))))[:, :, 0]


@dataclass(eq=False)
class Counts(Draw):
    counts: Array  # resamples by groups by units

    def __post_init__(self) -> None:
        self.groups = self.counts.shape[1]

    def weights(self, group: int) -> Array:
        return self.counts[:, group]

    def sums(self, features: Array) -> Array:
        return dots(self.counts, features)


@dataclass(eq=False)
class Tables(Draw):
    """Counts of kinds of unit. Units of one kind have equal values, so one stands for all."""

    cells: Array  # groups by kinds by resamples
    examples: Array  # a unit of each kind
    units: int

    def __post_init__(self) -> None:
        self.groups = len(self.cells)

    def weights(self, group: int) -> Array:
        counts = np.zeros((self.cells.shape[2], self.units), np.int64)
        counts[:, self.examples] = self.cells[group].T
        return counts

    def sums(self, features: Array) -> Array:
        return np.einsum("fk,gkb->gfb", features[:, self.examples], self.cells).transpose(2, 0, 1)


def _stretches(before: Array, low: Array, high: Array) -> tuple[int, int]:
    """The range that holds these cases. `before` is each stretch's earlier cases, by resamples."""
    first = np.count_nonzero((before[1:-1] <= low).all(axis=1))
    return int(first), int(np.count_nonzero((before[:-1] <= high).any(axis=1)))


def _unpacked(words: Array, count: int) -> Array:
    """From words by resamples, to resamples by bits."""
    as_bytes = np.ascontiguousarray(words.T).view(np.uint8)
    return np.unpackbits(as_bytes, axis=1, count=count, bitorder="little")


def _unpacked_by_bit(words: Array, count: int) -> Array:
    """From words by resamples, to bits by resamples."""
    octets = words.view(np.uint8).reshape(len(words), -1, 8, 1).transpose(0, 2, 3, 1).copy()
    bits = octets & (1 << np.arange(8, dtype=np.uint8)[:, None]) != 0
    return bits.reshape(-1, words.shape[1])[:count].view(np.uint8)


@dataclass(eq=False)
class Masks(Draw):
    """One bit for each unit in each group."""

    words: Array  # groups by words by resamples
    units: int
    largest: int

    def __post_init__(self) -> None:
        self.groups = len(self.words)

    def weights(self, group: int) -> Array:
        return _unpacked(self.words[group], self.units)

    def weights_by_unit(self, group: int) -> Array:
        return _unpacked_by_bit(self.words[group], self.units)

    def weights_around(self, group: int, units: slice, low: Array, high: Array) -> Band:
        words = self.words[group, : (self.units + 63) // 64]
        before = np.zeros((len(words) + 1, words.shape[1]))
        randomness.fill_bit_counts(words, before)
        first, end = _stretches(before, low, high)
        weights = _unpacked(words[first:end], min(64 * end, self.units) - 64 * first)
        return 64 * first, before[first], weights

    def _few_sums(self, features: Array) -> Array:
        # One group can be had by subtraction; but squares would lose their precision.
        rest = self.largest if len(features) == 1 else -1
        sums = reading.masked_sums(self.words, features, rest)
        if rest >= 0:
            np.subtract(features.sum(), sums.sum(axis=0), out=sums[rest])
        return sums.transpose(2, 0, 1)


@dataclass(eq=False)
class Signs(Draw):
    """A set bit keeps a unit, and a clear one mirrors it. Features list the mirror images last."""

    words: Array  # words by resamples
    units: int
    unit_of_row: Array | None = None
    groups = 1

    def weights(self, group: int) -> Array:
        kept = _unpacked(self.words, self.units)
        return np.hstack([kept, 1 - kept])

    def weights_by_unit(self, group: int) -> Array:
        kept = _unpacked_by_bit(self.words, self.units)
        return np.vstack([kept, 1 - kept])

    def _few_sums(self, features: Array) -> Array:
        sums = reading.masked_sums(self.words[None], features[:, : self.units])
        sums += reading.masked_sums(~self.words[None], features[:, self.units :])
        return sums.transpose(2, 0, 1)

    def multipliers(self, units: int) -> Array:
        return 2 * _unpacked(self.words, units).view(np.int8) - 1

    def moved(self, values: Array) -> Array:
        return _multiplied(self.multipliers(self.units), self.unit_of_row, values)

    received = moved


@dataclass(eq=False)
class Multipliers(Draw):
    """As `Signs`, but of any size. Only models read these."""

    values: Array  # resamples by units
    unit_of_row: Array | None = None
    groups = 1

    def multipliers(self, units: int) -> Array:
        return self.values

    def moved(self, values: Array) -> Array:
        return _multiplied(self.values, self.unit_of_row, values)

    received = moved


def _multiplied(multipliers: Array, unit_of_row: Array | None, values: Array) -> Array:
    by_row = multipliers if unit_of_row is None else multipliers.take(unit_of_row, axis=1)
    return by_row[:, None] * values


@record
class Slots:
    """The positions that `Indices` fills: the group of each, and how many units they draw on."""

    labels: Array
    groups: int
    units: int

    @cached_property
    def runs(self) -> tuple[Array, Array]:
        ends = np.append(np.flatnonzero(self.labels[1:] != self.labels[:-1]) + 1, len(self.labels))
        return ends, self.labels[ends - 1].astype(np.uint32)

    @cached_property
    def positions(self) -> list[Array]:
        order = np.argsort(self.labels, kind="stable").astype(np.uint32)
        return np.split(order, np.bincount(self.labels, minlength=self.groups).cumsum()[:-1])


@dataclass(eq=False)
class Fractions(Draw):
    """Every unit where it is, counted by a weight that is no whole number."""

    shares: Array  # resamples by units
    slots: Slots

    def __post_init__(self) -> None:
        self.groups = self.slots.groups

    def weights(self, group: int) -> Array:
        return self.shares * (self.slots.labels == group)

    def taken(self) -> Array:
        return self.shares

    def sums(self, features: Array) -> Array:
        if self.groups == 1:
            return dots(self.shares[:, None], features)
        own = (dots(self.shares[:, None, at], features[:, at]) for at in self.slots.positions)
        return np.hstack(list(own))


@dataclass(eq=False)
class Indices(Draw):
    """Position i of resample b takes unit `indices[b, i]`."""

    indices: Array
    slots: Slots
    _squares: tuple[Array, ...] = field(default=(), init=False)  # the last features, and theirs

    def __post_init__(self) -> None:
        self.indices = np.ascontiguousarray(self.indices, np.uint32)
        self.groups = self.slots.groups

    def taking(self, indices: Array) -> Indices:
        """A draw of the same kind, with other units in its positions."""
        other = copy(self)
        other.indices, other._squares = indices, ()
        return other

    def _counted(self, group: int | None, layout: Layout = "C") -> Array:
        ends, groups = self.slots.runs
        own = slice(None) if group is None else groups == group
        starts, ends = np.append(0, ends[:-1])[own], np.tile(ends[own], (len(self.indices), 1))
        counts = np.zeros((len(self.indices), self.slots.units), np.int32, layout)
        reading.add_counts(self.indices, starts, ends, 0, counts)
        return counts

    def weights(self, group: int) -> Array:
        return self._counted(group)

    def weights_by_unit(self, group: int) -> Array:
        return self._counted(group, "F").T

    def taken(self) -> Array:
        return self._counted(None)

    def _few_sums(self, features: Array) -> Array:
        sums = np.zeros((2, self.groups, len(features), len(self.indices)))
        reading.add_indexed(self.indices, *self.slots.runs, features, sums)
        self._squares = features, sums[1].transpose(2, 0, 1)
        return sums[0].transpose(2, 0, 1)

    def squares(self, features: Array, squared: Array) -> Array:
        is_known = self._squares and self._squares[0] is features
        return self._squares[1] if is_known else self.sums(squared)

    def members(self, group: int) -> Array:
        return (
            self.indices.take(self.slots.positions[group], 1) if self.groups > 1 else self.indices
        )

    def moved(self, values: Array) -> Array:
        out = np.empty((len(values), *self.indices.shape))
        reading.fill_moved(self.indices, np.ascontiguousarray(values, float), out)
        return out.transpose(1, 0, 2)

    def received(self, values: Array) -> Array:
        """The transpose of `moved`: `received(a) @ b` is `a @ moved(b)`, for the cost of a."""
        out = np.zeros((len(values), len(self.indices), self.slots.units))
        reading.add_received(self.indices, np.ascontiguousarray(values, float), out)
        return out.transpose(1, 0, 2)


class Permutation(Indices):
    """Every unit is taken once, so one pass finds the groups of all."""

    @cached_property
    def _labels(self) -> Array:
        labels = self.slots.labels.astype(np.min_scalar_type(self.groups))
        out = np.empty(self.indices.shape, labels.dtype)
        reading.fill_labels(self.indices, labels, out)
        return out

    def weights(self, group: int) -> Array:
        return (self._labels == group).view(np.uint8)

    def labels_of(self, units: Array) -> Array:
        return self._labels.take(units, axis=1)


class Shuffle(Permutation):
    """A permutation as the steps that make it, so that a lone column needs no indices."""

    def __init__(self, steps: Array, slots: Slots) -> None:
        self.steps, self.slots, self.groups = steps, slots, slots.groups

    def _shuffled(self, values: Array) -> Array:
        out = np.empty(self.steps.shape, values.dtype)
        reading.fill_shuffled(self.steps, values, out)
        return out

    @cached_property
    def indices(self) -> Array:  # type: ignore[override]
        return self._shuffled(np.arange(self.slots.units, dtype=np.uint32))

    def moved(self, values: Array) -> Array:
        if len(values) > 1 or "indices" in vars(self):
            return super().moved(values)
        return self._shuffled(np.array(values[0], float))[:, None]


class Tiled(Indices):
    """The right units for each group, but with neighbours together. Tiles are drawn when read."""

    def __init__(
        self,
        tiles: Array,  # the lowest unit, the span and the group of each
        ends: Array,  # resamples by the positions before each tile, and in all
        stream: tuple[int, int],  # the key, and the first resample
        slots: Slots,
        reordering: Callable[[], Draw],  # a shuffle inside each group, for those who see the order
    ) -> None:
        self.tiles, self.ends, self.stream = tiles, ends, stream
        self.slots, self.groups, self.reordering = slots, slots.groups, reordering

    def _drawn(self, first: int, end: int) -> Array:
        ends = np.ascontiguousarray(self.ends[:, first : end + 1])
        indices = np.empty((len(ends), (ends[:, -1] - ends[:, 0]).max()), np.uint32)
        randomness.fill_in_tiles(*self.stream, self.tiles[first:end], ends, indices)
        return indices

    @cached_property
    def indices(self) -> Array:  # type: ignore[override]
        return self._drawn(0, len(self.tiles))

    def weights_around(self, group: int, units: slice, low: Array, high: Array) -> Band:
        if "indices" in vars(self):
            return super().weights_around(group, units, low, high)
        own = np.flatnonzero(self.tiles[:, 2] == group)
        ends = self.ends[:, own[0] : own[-1] + 2]
        before = (ends - ends[:, :1]).T
        first, end = _stretches(before, low, high)
        lowest, spans, _ = self.tiles[own[first:end]].T.astype(np.int64)
        counts = np.zeros((len(ends), spans.sum()), np.int32)
        indices, lengths = self._drawn(own[0] + first, own[0] + end), before[end] - before[first]
        reading.add_counts(indices, np.array([0]), lengths[:, None], lowest[0], counts)
        return lowest[0] - units.start, before[first], counts

    @cached_property
    def _order(self) -> Draw:
        return self.reordering()

    def members(self, group: int) -> Array:
        starts = np.arange(0, self.indices.size, self.indices.shape[1])[:, None]
        return self.indices.take(starts + np.asarray(self._order.members(group)))


@dataclass(eq=False)
class Averaged(Draw):
    """The mean of all the permutations inside strata. A linear statistic of it is its null mean."""

    labels: Array
    groups: int
    strata: Array
    counts: Array

    def weights(self, group: int) -> Array:
        inside = np.bincount(self.strata, self.counts * (self.labels == group))
        return (self.counts * (inside / np.bincount(self.strata, self.counts))[self.strata])[None]

    def moved(self, values: Array) -> Array:
        means = np.array([np.bincount(self.strata, row) for row in values]) / np.bincount(
            self.strata
        )
        return means[None, :, self.strata]

    received = moved
