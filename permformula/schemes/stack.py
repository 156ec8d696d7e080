"""Resampled tables laid end to end, which a statistic reads as one batch of resamples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from permformula.arrays import Array, run_starts
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw, Observed
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler, Units


@dataclass(eq=False)
class Stacked(Observed):
    """Each resample is its own rows, once each."""

    resamples: Array = None  # type: ignore[assignment]
    size: int = 1

    @cached_property
    def _cells(self) -> Array:
        return self.resamples * self.groups + self.labels

    @cached_property
    def _starts(self) -> Array | None:
        return run_starts(self.resamples, self.size) if self.groups == 1 else None

    def _added(self, values: Array | None) -> Array:
        if self._starts is not None:
            if values is None:
                return np.diff(self._starts, append=len(self.labels))[:, None]
            return np.add.reduceat(values, self._starts, dtype=float)[:, None]
        return np.bincount(self._cells, values, self.size * self.groups).reshape(self.size, -1)

    def weights(self, group: int) -> Array:
        weights = np.zeros((self.size, len(self.labels)), np.uint8)
        weights[self.resamples, np.arange(len(self.labels))] = self.labels == group
        return weights

    def sums(self, features: Array) -> Array:
        return np.stack([self._added(feature) for feature in features], axis=2)

    def sizes(self, usual: Array) -> Array:
        return self._added(None)

    def members(self, group: int) -> Sequence[Array] | Array:
        rows, sizes = np.flatnonzero(self.labels == group), self._added(None)[:, group]
        if (sizes == sizes[0]).all():
            return rows.reshape(self.size, sizes[0])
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
    def of(cls, labels: Array, groups: int, resamples: Array, size: int) -> StackSample:
        # As if the groups mixed, so that they share one centre: a resample may lack some.
        return cls(_Whole(Stacked(labels, groups, None, resamples, size)), labels, groups, True)

    @cached_property
    def sizes(self) -> Array | Node:
        def counted(draw: Draw) -> Array:
            return draw.sizes(np.empty(0))[:, :, None] * 1.0

        return Node(counted, self.sampler, roundings=0)

    @property
    def is_quadratic(self) -> bool:
        """Whether a statistic has asked how often each row is in each resample."""
        return bool(self._weights)
