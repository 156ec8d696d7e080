"""Rows in numbered sets, and a summary of each set in one pass."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record


@record
class Partition:
    codes: Array  # the set of each row
    size: int

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=self.size)

    def sums(self, values: Array) -> Array:
        return np.bincount(self.codes, values, self.size)

    def extremes(self, values: Array, pick: np.ufunc) -> Array:
        """By `np.fmin` or `np.fmax`."""
        found = np.full(self.size, np.nan)
        pick.at(found, self.codes, values)
        return found

    def by_row(self, summaries: Array) -> Array:
        return summaries[self.codes]

    def order(self, values: Array) -> Array:
        """The rows set by set, and in each by these values."""
        rows = values.argsort()
        codes = self.codes[rows].astype(np.min_scalar_type(self.size))  # short ones sort by radix
        return rows[codes.argsort(kind="stable")]


@record
class Runs(Partition):
    """The sets follow each other, which makes all of that several times quicker."""

    @cached_property
    def edges(self) -> Array:
        return self.codes.searchsorted(np.arange(self.size + 1))

    @cached_property
    def sizes(self) -> Array:
        return self.edges[1:] - self.edges[:-1]

    def _reduced(self, values: Array, by: np.ufunc, empty: float) -> Array:
        found, has_rows = np.full(self.size, empty), self.sizes > 0
        found[has_rows] = by.reduceat(values, self.edges[:-1][has_rows], dtype=float)
        return found

    def sums(self, values: Array) -> Array:
        return self._reduced(values, np.add, 0.0)

    def extremes(self, values: Array, pick: np.ufunc) -> Array:
        return self._reduced(values, pick, np.nan)

    def by_row(self, summaries: Array) -> Array:
        return summaries.repeat(self.sizes)

    def padded(self, values: Array, gap: float = 0.0) -> Array:
        """From columns by rows, to sets by columns by rows, with `gap` after a short one."""
        if self.sizes.min() == self.sizes.max() > 0:
            return values.reshape(len(values), self.size, self.sizes[0]).transpose(1, 0, 2)
        out = np.full((self.size, len(values), max(1, self.sizes.max())), gap)
        out[self.codes, :, np.arange(len(self.codes)) - self.edges[self.codes]] = values.T
        return out

    def order(self, values: Array) -> Array:
        if np.ptp(self.sizes):
            return super().order(values)
        return (values.reshape(self.size, self.sizes[0]).argsort() + self.edges[:-1, None]).ravel()
