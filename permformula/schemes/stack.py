"""Resampled tables laid end to end, which a statistic reads as one batch of resamples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.partition import Partition, Runs
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw, Observed
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units


@dataclass(eq=False)
class Stacked(Observed):
    """Each resample is its own rows, once each."""

    resamples: Runs = field(kw_only=True)

    @cached_property
    def _cells(self) -> Partition:
        rows = self.resamples
        if self.groups == 1:
            return rows
        return Partition(rows.codes * self.groups + self.labels, rows.size * self.groups)

    def weights(self, group: int) -> Array:
        weights = np.zeros((self.resamples.size, len(self.labels)), np.uint8)
        weights[self.resamples.codes, np.arange(len(self.labels))] = self.labels == group
        return weights

    def sums(self, features: Array) -> Array:
        sums = np.array([self._cells.sums(feature) for feature in features])
        return sums.T.reshape(-1, self.groups, len(features))

    def sizes(self, usual: Array) -> Array:
        return self._cells.sizes.reshape(-1, self.groups)

    def members(self, group: int) -> Sequence[Array] | Array:
        rows, sizes = np.flatnonzero(self.labels == group), self._cells.sizes[group :: self.groups]
        if (sizes == sizes[0]).all():
            return rows.reshape(len(sizes), sizes[0])
        return np.split(rows, sizes.cumsum()[:-1])


class _Whole(Sampler):
    def __init__(self, draw: Stacked) -> None:
        super().__init__(Units(draw.labels, draw.groups))
        self.stacked = draw

    def observed(self) -> Observed:
        return self.stacked


@record
class StackSample(Sample):
    """What it observes is the whole batch."""

    @classmethod
    def of(cls, labels: Array, groups: int, resamples: Runs) -> StackSample:
        # As if the groups mixed, so that they share one centre: a resample may lack some.
        return cls(_Whole(Stacked(labels, groups, resamples=resamples)), labels, groups, True)

    @cached_property
    def sizes(self) -> Array | Node:
        def counted(draw: Draw) -> Array:
            return draw.sizes(np.empty(0))[:, :, None] * 1.0

        return Node(counted, self.sampler, roundings=0)

    @cached_property
    def cases(self) -> float:
        return float(len(self.labels))

    def sorted(self, group: int, values: Array) -> tuple[Array, Array]:
        """A group's weights, and its values in order for each column: resamples by places."""
        assert isinstance(self.sampler, _Whole)
        runs = self.sampler.stacked.resamples
        if self.groups > 1:
            rows = np.flatnonzero(self.labels == group)
            runs, values = Runs(runs.codes[rows], runs.size), values[:, rows]
        ordered = np.array(runs.padded(values, np.inf).transpose(1, 0, 2), order="C")
        ordered.sort()
        return (np.arange(ordered.shape[2]) < runs.sizes[:, None]).view(np.uint8), ordered

    @property
    def is_quadratic(self) -> bool:
        """Whether a statistic has asked how often each row is in each resample."""
        return bool(self._weights)
