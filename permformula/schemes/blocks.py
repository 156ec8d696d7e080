"""The blocks of a shuffle, as a statistic that compares inside them sees them."""

from __future__ import annotations

from dataclasses import field

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.schemes.sample import Sample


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
        sample, table = self.sample, self.table
        if not sample.has_even_units or not table.all(axis=0).any():
            return None
        shares = table.all(axis=0) / (1 / np.maximum(table, 1)).sum(axis=0)
        weights = shares / shares.sum() * table.sum(axis=1, keepdims=True) / np.maximum(table, 1)
        return _Reweighted(
            sample.sampler,
            sample.labels,
            sample.groups,
            True,
            sample.unit_of_row,
            by_group=weights[:, self.codes],
        )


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

    def weights(self, group: int, rows: Array) -> Node:
        return Node(
            np.multiply, super().weights(group, rows), self.by_group[group, rows], roundings=0
        )
