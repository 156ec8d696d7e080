"""The draws that say which unit fills each position: the bootstrap's, and most shuffles'."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.schemes import randomness, reading
from permformula.schemes.draws import (
    Band,
    Draw,
    Layout,
    stretches,
)
from permformula.schemes.reading import dots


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
        first, end = stretches(before, low, high)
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
