"""The few kinds of draw through which every scheme meets every statistic.

A draw is a batch of resamples of *units*: rows, clusters, or sets of equal rows. It says which
units are in each group (`sums`, `weights`, `members`). `Indices` and `Signs` also say what each
position receives (`moved`, `received`), which correlations and models need.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property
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


def stretches(before: Array, low: Array, high: Array) -> tuple[int, int]:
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
        first, end = stretches(before, low, high)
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
