"""Sets of cases that may depend on each other."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.records import cached_property, record


@record
class Clusters:
    codes: Array  # of each case, from 0 with no gaps
    order: Array | None = None  # puts the codes in order, unless they are so

    @classmethod
    def of(cls, labels: Array) -> Clusters:
        """Where each cluster's cases stand together, they are numbered as they come."""
        runs = np.cumsum(np.diff(labels.astype(np.int64), prepend=-1) != 0) - 1
        is_used = np.bincount(labels) > 0
        if runs[-1] + 1 == np.count_nonzero(is_used):
            return cls(runs)
        return cls((is_used.cumsum() - 1)[labels], np.argsort(labels, kind="stable"))

    def together(self, values: Array) -> Array:
        """In that order, on the last axis."""
        return values if self.order is None else values.take(self.order, axis=-1)

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(np.diff(self.together(self.codes), prepend=-1))

    @property
    def count(self) -> int:
        return len(self.starts)

    def sums(self, values: Array) -> Array:
        """Over the last axis."""
        return np.add.reduceat(self.together(values), self.starts, axis=-1)

    def contain(self, levels: Array) -> bool:
        """Whether each level lies inside one cluster."""
        some = np.zeros(levels.max() + 1, self.codes.dtype)
        some[levels] = self.codes
        return bool((some[levels] == self.codes).all())


@record
class Copies:
    """How often each resample has each unit: a case, or a cluster."""

    drawn: Node  # resamples by units
    clusters: Clusters | None = None

    @cached_property
    def of_units(self) -> Node:
        return Node(lambda v: np.require(v, float, ["C", "W"]), self.drawn, roundings=0)

    @cached_property
    def of_cases(self) -> Node:
        if not self.clusters:
            return self.of_units
        codes = self.clusters.codes
        return Node(lambda v: v.take(codes, axis=1), self.of_units, roundings=0, cost=len(codes))

    def by_unit(self, values: Array) -> Array:
        """Sums over the last axis, which is of cases."""
        return self.clusters.sums(values) if self.clusters else values
