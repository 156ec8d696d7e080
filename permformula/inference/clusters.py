"""Tests on a signal, whose columns borrow strength from their neighbours.

Each column gets a score, which is held against the largest score of each resample. So the chance of
any false finding along the signal is the test's level.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, kernel
from permformula.records import cached_property, record

HIGHEST = 1e30  # stands for an infinite statistic, so that masses and cubes stay finite


def chain(columns: int) -> Any:
    """The adjacency of columns in a row."""
    from scipy import sparse

    return sparse.eye(columns, k=1, format="csr")


@record
class Signal:
    observed: Array
    tolerance: Array  # of each observed value
    centre: Array | float
    side: str  # "greater", "less" or "two-sided"
    adjacency: Any  # sparse; an entry on either side of the diagonal joins two columns

    def heights(self, values: Array) -> Array:
        """Distances from the centre. Those on a side that is not tested are 0, as is NaN."""
        heights = np.subtract(values, self.centre, order="C")
        np.copyto(heights, 0, where=heights != heights)
        low, high = -HIGHEST * (self.side != "greater"), HIGHEST * (self.side != "less")
        return heights.clip(low, high, out=heights)

    @cached_property
    def room(self) -> Array:
        """How far rounding may have moved each height."""
        return np.where(np.isfinite(self.observed + self.tolerance), self.tolerance, 0)

    @cached_property
    def _neighbours(self) -> tuple[Array, Array]:
        both = (self.adjacency + self.adjacency.T).tocsr()
        return both.indptr.astype(np.int64), both.indices.astype(np.int64)

    def scores(self, heights: Array) -> Array:
        """From resamples by columns, to the same."""
        raise NotImplementedError

    def largest(self, heights: Array) -> Array:
        return self.scores(heights).max(axis=1)

    @cached_property
    def own(self) -> Array:
        """The score of each observed column."""
        return self.scores(self.heights(self.observed[None]))[0]

    @cached_property
    def _cuts(self) -> Array:
        """The least score that ties with each column's own in exact arithmetic."""
        heights = self.heights(self.observed[None])
        lowered = np.sign(heights) * np.maximum(np.abs(heights) - self.room / 2, 0)
        return self.scores(lowered)[0] * (1 - 1e-11)

    def count(self, values: Array) -> Array:
        """For each column, the resamples whose largest score reaches that column's own."""
        largest = np.sort(self.largest(self.heights(values))[(values == values).any(axis=1)])
        return len(largest) - largest.searchsorted(self._cuts)


@record
class ClusterMass(Signal):
    """Maris and Oostenveld (2007): a score is the size of the sum over the column's cluster."""

    threshold: float

    def _clusters(self, heights: Array) -> tuple[Array, Array]:
        """Each column's head, or -1 if it is in no cluster; and at each head, the cluster's sum."""
        heads, masses = np.empty(heights.shape, np.int32), np.zeros(heights.shape)
        _fill_clusters(heights, self.threshold + self.room, *self._neighbours, heads, masses)
        return heads, masses

    def scores(self, heights: Array) -> Array:
        heads, masses = self._clusters(heights)
        return np.abs(np.take_along_axis(masses, heads, axis=1)) * (heads >= 0)

    def largest(self, heights: Array) -> Array:
        masses = self._clusters(heights)[1]
        return np.abs(masses, out=masses).max(axis=1)

    @cached_property
    def _cuts(self) -> Array:
        slots = self._observed_clusters[0] + 1
        return self.own * (1 - 1e-11) - np.bincount(slots, self.room)[slots] * (slots > 0)

    @cached_property
    def _observed_clusters(self) -> tuple[Array, Array]:
        heads, masses = self._clusters(self.heights(self.observed[None]))
        return heads[0], masses[0]

    def clusters(self) -> list[tuple[Array, float]]:
        """The columns and the mass of each observed cluster, in the order of the columns."""
        heads, masses = self._observed_clusters
        order = np.argsort(heads, kind="stable")[np.count_nonzero(heads < 0) :]
        firsts, starts = np.unique(heads[order], return_index=True)
        masses = np.where(np.abs(masses) < HIGHEST, masses, np.copysign(np.inf, masses))
        return list(zip(np.split(order, starts[1:]), masses[firsts].tolist(), strict=False))


@helper
def _root(links: Array, column: int) -> int:
    while links[column] != column:
        links[column] = links[links[column]]
        column = links[column]
    return column


@kernel
def _fill_clusters(
    heights: Array, cuts: Array, starts: Array, neighbours: Array, heads: Array, masses: Array
) -> None:
    """Join neighbours that pass their cuts on one side. A cluster's head is its first column."""
    passed = np.empty(len(cuts), np.int32)
    for b in range(len(heights)):
        links, count = heads[b], 0
        for column in range(len(cuts)):
            links[column], passed[np.uint64(count)] = -1, column
            count += abs(heights[b, column]) > cuts[column]
        for i in range(count):
            links[passed[i]] = column = passed[i]
            for at in range(starts[column], starts[column + 1]):
                other = neighbours[at]
                if links[other] >= 0 and (heights[b, other] > 0) == (heights[b, column] > 0):
                    own, head = _root(links, column), _root(links, other)
                    links[max(own, head)] = min(own, head)
        for i in range(count):
            links[passed[i]] = head = links[links[passed[i]]]
            masses[b, head] += heights[b, passed[i]]


@kernel
def _fill_enhanced(
    heights: Array, orders: Array, starts: Array, neighbours: Array, work: Array, out: Array
) -> None:
    """Lower a level from the top. Each column that it meets heads the cluster that it is in.

    A head's score is what its cluster gathers until a lower column takes over, plus that one's.
    """
    columns, links, heirs, sizes = heights.shape[1], work[0], work[1], work[2]
    for b in range(len(heights)):
        for column in range(columns):
            links[column] = -1
        for rank in range(columns - 1, -1, -1):
            column = orders[b, rank]
            height = heights[b, column]
            links[column], heirs[column], sizes[column] = column, -1, 1
            for at in range(starts[column], starts[column + 1]):
                other = neighbours[at]
                if (links[other] >= 0) & (heights[b, other] * height > 0):
                    head = _root(links, other)
                    if head != column:
                        links[head], heirs[head] = column, column
                        sizes[column] += sizes[head]
        for rank in range(columns):
            column = orders[b, rank]
            top, bottom, below = abs(heights[b, column]), 0.0, 0.0
            if heirs[column] >= 0:
                bottom, below = abs(heights[b, heirs[column]]), out[b, heirs[column]]
            out[b, column] = below + np.sqrt(sizes[column]) * (top**3 - bottom**3) / 3


@record
class Enhanced(Signal):
    """Threshold-free cluster enhancement (Smith and Nichols, 2009), with E = 0.5 and H = 2.

    A score is the integral, from 0 to the column's height, of the level squared times the root of
    the size of the column's cluster at that level. It is worked out exactly, not in steps.
    """

    def scores(self, heights: Array) -> Array:
        out, work = np.empty(heights.shape), np.empty((3, heights.shape[1]), np.int64)
        _fill_enhanced(heights, np.abs(heights).argsort(axis=1), *self._neighbours, work, out)
        return out
