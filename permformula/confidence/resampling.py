"""The resamples that the intervals of one analysis share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from permformula.arrays import Array
from permformula.confidence.influence import Influence, left_out
from permformula.confidence.method import Estimate
from permformula.engine.graph import Node, observe
from permformula.engine.runner import Engine
from permformula.records import record
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.samplers import Sampler

BUNDLES = 500  # in place of more units; their skew moves a limit by about 0.003 standard errors


@record
class Resampling:
    sampler: Sampler
    count: int  # 0 for the jackknife, which draws nothing
    engine: Engine
    observations: dict[Node, tuple[Array, Array]] = field(default_factory=dict)
    influences: dict[Node, Influence] = field(default_factory=dict)
    pivots: dict[Node, Node | None] = field(default_factory=dict)
    _values: dict[Node, Array] = field(default_factory=dict)

    def observe(self, node: Node) -> tuple[Array, Array]:
        """The observed value, and the bound on its rounding error."""
        if node not in self.observations:
            self.observations[node] = observe(node)
        return self.observations[node]

    def collect(self, nodes: Sequence[Node]) -> None:
        """Works these out in one pass."""
        nodes = [node for node in dict.fromkeys(nodes) if node not in self._values]
        if len(nodes) == 1:
            self._values[nodes[0]] = self.engine.collect(nodes[0], self.count)
        elif nodes:
            whole = Node(_stacked, *nodes, roundings=0)
            values, start = self.engine.collect(whole, self.count).T, 0
            for node in nodes:
                items, columns = self.observe(node)[0].shape
                own, start = values[start : start + items * columns], start + items * columns
                self._values[node] = own.reshape(columns, items, -1).T

    def values(self, node: Node) -> Array:
        """Resamples by items by columns."""
        self.collect([node])
        return self._values[node]

    def gaps(self, node: Node) -> Array:
        """The resamples' distances from the observed value; 0 where they tie with it."""
        values, (observed, tolerance) = self.values(node), self.observe(node)
        gaps = values - observed
        np.copyto(gaps, 0, where=(np.abs(gaps) <= tolerance) | (values == observed))
        return gaps

    def influence(self, estimate: Estimate) -> Influence:
        node = estimate.node
        if node not in self.influences:
            # Leaving out each row is quadratic for some statistics; bundles tell nearly as much.
            most = np.clip(self.count // 4, 100, BUNDLES) if self.count else np.inf
            source = LeaveOneOut(self.sampler, most, estimate.separate, self.sampler.run)
            values = left_out(node, source, self.engine)
            self.influences[node] = Influence(source, values, *self.observe(node))
        return self.influences[node]


def _stacked(*parts: Array) -> Array:
    size = max(map(len, parts))
    rows = [part.T.reshape(-1, len(part)) for part in parts]
    return np.concatenate([r if r.shape[1] == size else r.repeat(size, 1) for r in rows]).T


def deviation(gaps: Array) -> Array:
    """The standard deviation over the first axis, of the finite values."""
    count, total = len(gaps), gaps.sum(axis=0)
    if np.isfinite(total).all():
        gaps = gaps - total / count
    else:
        known = np.isfinite(gaps)
        count = known.sum(axis=0)
        gaps = np.where(known, gaps - gaps.sum(axis=0, where=known) / count, 0)
    return np.sqrt(np.einsum("b...,b...->...", gaps, gaps) / (count - 1))


class Quantiles:
    """Of resamples, over the first axis. The kth of n stands at the share k / (n + 1)."""

    def __init__(self, values: Array) -> None:
        """Sorts `values` in place."""
        values.sort(axis=0)
        self.count, self.ordered = len(values), values.T.reshape(-1)
        self.firsts = (np.arange(values[0].size) * len(values)).reshape(values.shape[:0:-1]).T
        self.defined = np.full(values.shape[1:], len(values))
        if np.isnan(values[-1]).any():
            self.defined = np.count_nonzero(values == values, axis=0)

    def __call__(self, shares: Array | float) -> Array:
        last = np.maximum(self.defined - 1, 0)
        at = np.fmin(np.fmax(shares * (self.defined + 1) - 1, 0), last)
        below = self.ordered[self.firsts + at.astype(int)]
        above = self.ordered[self.firsts + np.ceil(at).astype(int)]
        return np.where(np.isinf(below), below, below + (at % 1) * (above - below) * (at % 1 > 0))
