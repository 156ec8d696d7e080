"""The blocks of a shuffle, as a statistic that compares inside them sees them."""

from __future__ import annotations

from dataclasses import field

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, as_observed
from permformula.records import cached_property, record
from permformula.schemes.draws import Layout
from permformula.schemes.sample import Sample
from permformula.schemes.units import Units


@record
class Blocks:
    sample: Sample
    codes: Array  # the block of each row, from 0 and with no gaps

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes)

    @cached_property
    def table(self) -> Array:
        """Rows in the data: groups by blocks."""
        cells = self.sample.labels.astype(np.int64) * len(self.sizes) + self.codes
        return np.bincount(cells, minlength=self.sample.groups * len(self.sizes)).reshape(
            self.sample.groups, -1
        )

    @cached_property
    def tables(self) -> Array | Node:
        """The same for each resample. Only clusters of different sizes change it."""
        if self.sample.has_even_units:
            return self.table[None] * 1.0
        inside = self.codes == np.arange(len(self.sizes))[:, None, None]
        return Node(lambda sums: sums[..., 0], self.sample.sums(inside, roundings=0), roundings=0)

    @property
    def is_balanced(self) -> bool:
        """Whether the groups have one mix of blocks, by their units and by their rows."""
        rows = Units(self.sample.labels, self.sample.groups, self.codes)
        return self.sample.sampler.units.is_balanced and rows.is_balanced

    @property
    def stays_balanced(self) -> bool:
        """Whether the groups have one mix of blocks in every resample."""
        return bool(self.sample.sampler.units.is_balanced and self.sample.has_even_units)

    def means(self, values: Array) -> Array:
        """Of each block, along the last axis."""
        flat = values.reshape(-1, values.shape[-1])
        sums = np.array([np.bincount(self.codes, own) for own in flat])
        return sums.reshape(*values.shape[:-1], -1) / self.sizes

    def centred(self, values: Array) -> Array:
        return values - self.means(values)[..., self.codes]

    @cached_property
    def same_mix(self) -> Sample | None:
        """Rows weighted so that every group has one mix of blocks; None if no block has them all.

        A block counts by the harmonic mean of its groups' sizes, as in Cochran's (1954) test.
        """
        sample, tables = self.sample, self.tables
        if not self.table.all(axis=0).any():
            return None
        same = sample.sampler, sample.labels, sample.groups, True, sample.unit_of_row
        if isinstance(tables, Node):
            by_block = Node(_mixing_weights, tables, roundings=0)
            return _ReweightedAnew(*same, plain=sample, by_block=by_block, codes=self.codes)
        return _Reweighted(*same, by_group=_mixing_weights(tables)[0][:, self.codes])


def _mixing_weights(tables: Array) -> Array:
    """Of a row in each cell: resamples by groups by blocks."""
    rows = np.maximum(tables, 1)
    shares = tables.all(axis=1, keepdims=True) / (1 / rows).sum(axis=1, keepdims=True)
    return shares / shares.sum(axis=2, keepdims=True) * tables.sum(axis=2, keepdims=True) / rows


@record
class _Reweighted(Sample):
    by_group: Array = field(kw_only=True)  # each row's weight, in each group that it may join

    def sums(self, features: Array, noise: Array | float = 0.0, roundings: float = 1) -> Node:
        every = super().sums(
            (self.by_group[:, None, None] * features).reshape(-1, *features.shape[1:])
        )
        own, shape = np.arange(self.groups), (self.groups, self.groups, *features.shape[:2])
        return Node(
            lambda sums: sums.reshape(-1, *shape)[:, own, own],
            every,
            noise=noise * self.by_group.max() + 1e-15 * np.abs(features).sum(axis=2),
            roundings=roundings,
        )

    def weights(self, group: int, rows: Array, layout: Layout = "C") -> Node:
        return Node(
            np.multiply,
            super().weights(group, rows, layout),
            self.by_group[group, rows],
            roundings=0,
        )


@record
class _ReweightedAnew(Sample):
    """Clusters of different sizes change the mix, so each resample has its own weights."""

    plain: Sample = field(kw_only=True)
    by_block: Node = field(kw_only=True)
    codes: Array = field(kw_only=True)

    @cached_property
    def sizes(self) -> Array | Node:
        return self.plain.sizes

    def sums(self, features: Array, noise: Array | float = 0.0, roundings: float = 1) -> Node:
        flat, rows = features.reshape(-1, len(self.codes)), np.arange(len(self.codes))
        shape = (-1, self.groups, *features.shape[:2])
        return Node(
            lambda *each: np.stack([own @ flat.T for own in each], axis=1).reshape(shape),
            *(self.weights(group, rows) for group in range(self.groups)),
            noise=noise * as_observed(self.by_block).max() + 1e-15 * np.abs(features).sum(axis=2),
            roundings=roundings,
            cost=self.groups * 0.1 * flat.size,
        )

    def weights(self, group: int, rows: Array, layout: Layout = "C") -> Node:
        codes = self.codes[rows]
        return Node(
            lambda counts, weights: counts * weights[:, group].take(codes, axis=1),
            self.plain.weights(group, rows, layout),
            self.by_block,
            roundings=0,
            width=len(rows),
            cost=2 * len(rows),
        )
