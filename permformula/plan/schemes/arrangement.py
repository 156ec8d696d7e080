"""A frame's rows, in the order that its sampler draws them."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.frame import Frame
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units


@record
class Arrangement:
    """A frame, set out for its sampler."""

    data: Frame  # in the table's order
    frame: Frame  # a row for each of the sample's
    sample: Sample
    order: Array | None = None  # which row of the data stands at each place; None if its own
    clusters: Array | None = None  # at each place, from 0 and in order
    others: tuple[Sampler, ...] = ()  # where a resample takes several independent draws

    @property
    def sampler(self) -> Sampler:
        return self.sample.sampler

    @property
    def units(self) -> Units:
        return self.sampler.units

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        return (self.sampler, *self.others)

    @property
    def rows(self) -> Array:
        return np.arange(self.data.length) if self.order is None else self.order

    def in_table_order(self, values: Array) -> Array:
        """From places, on the last axis."""
        return values if self.order is None else values[..., self.order.argsort()]

    def taken(self, draw: Draw) -> Array:
        """Of a draw that moves values: the row that each row of the data takes, by resamples."""
        return self.in_table_order(draw.moved(self.rows[None] * 1.0)[:, 0].astype(np.int64))


def varies_inside(values: Array, sets: Column) -> str | None:
    """The name of a set of rows in which the values are not all equal."""
    some = np.zeros(len(sets.levels), values.dtype)
    some[sets.values] = values
    differs = np.flatnonzero(some[sets.values] != values)
    return sets.levels[sets.values[differs[0]]] if len(differs) else None


def by_rows(sampler: Sampler, clusters: Array | None) -> Sampler:
    """Clusters of one size move row for row. Others can only pass on a value that is constant."""
    if clusters is None:
        return sampler
    sizes = np.bincount(clusters)
    offsets = np.arange(len(clusters)) % sizes[0] * (sizes.min() == sizes.max())
    return samplers.RowsOf(sampler, clusters, offsets)
