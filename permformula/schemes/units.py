"""What a sampler draws: rows, clusters or kinds of row, in their groups and strata."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.schemes.indices import Slots


@record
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
        cells = self.stratum * self.groups + self.labels
        size = (self.stratum.max() + 1) * self.groups
        return np.bincount(cells, self.counts, size).astype(np.int64).reshape(-1, self.groups)

    @cached_property
    def pools(self) -> tuple[Array, Array]:
        """For each unit, where its stratum starts and how long that is."""
        lengths = np.bincount(self.stratum).astype(np.uint32)
        return (lengths.cumsum(dtype=np.uint32) - lengths)[self.stratum], lengths[self.stratum]

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.labels, self.groups, len(self))

    @cached_property
    def log_orders(self) -> float:
        """To base 10: the regroupings inside strata; with one group, all the orders."""
        above, below = (_log_factorials(sizes) for sizes in (self.table.sum(axis=1), self.table))
        return (above - below * (self.groups > 1)) / math.log(10)

    @property
    def is_stratified(self) -> bool:
        """Beyond its groups."""
        return len(self.table) > self.groups

    @property
    def is_balanced(self) -> bool:
        """Whether every stratum has the groups in the same shares."""
        table = self.table
        return bool((table * self.sizes.sum() == np.outer(table.sum(axis=1), self.sizes)).all())


def _log_factorials(sizes: Array) -> float:
    """Their sum."""
    often = Counter(sizes.ravel().tolist())
    return sum(count * math.lgamma(size + 1) for size, count in often.items())
