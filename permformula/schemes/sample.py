"""What a statistic on columns sees of its scheme: rows in groups, however they are redrawn."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import field

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.schemes.draws import Band, Draw, Layout, repeated
from permformula.schemes.reading import BLAS_BATCH, FEW
from permformula.schemes.samplers import Permute, Sampler


class Sums(Node):
    """Keeps its features, because exact tests find the law of a single sum from them."""

    features: Array


@record
class Sample:
    sampler: Sampler
    labels: Array  # the observed group of each row
    groups: int
    mixes: bool  # whether rows change groups
    unit_of_row: Array | None = None  # where the sampler draws clusters
    riding: bool = False  # the sampler knows no groups: each row takes its own along
    moves: str = ""  # "y" or "x", where one of two columns is shuffled against the other
    present: Array | None = None  # columns by rows, where columns lack different rows
    blocks: Array | None = None  # of each row, where the statistic is to compare inside them
    _weights: dict[Hashable, Node] = field(default_factory=dict, init=False)

    def sums(self, features: Array, noise: Array | float = 0.0, roundings: float = 1) -> Node:
        """From features by columns by rows, to resamples by groups by features by columns."""
        shape = (-1, self.groups, *features.shape[:2])
        flat = features.reshape(-1, features.shape[-1])
        if self.riding:
            inside = self.labels == np.arange(self.groups)[:, None, None]
            flat = (inside * flat).reshape(-1, flat.shape[-1])
        if self.unit_of_row is not None:
            flat = np.add.reduceat(
                flat, np.flatnonzero(np.diff(self.unit_of_row, prepend=-1)), axis=1
            )
        flat, outputs = np.ascontiguousarray(flat, float), self.groups * features[..., 0].size
        node = Sums(
            lambda draw: draw.sums(flat).reshape(shape),
            self.sampler,
            noise=noise,
            roundings=roundings,
            width=max(outputs, self.groups * flat.shape[1] * (len(flat) > FEW)),
            cost=0.1 * flat.size + 4 * outputs,
            batch=BLAS_BATCH if len(flat) > FEW else self.sampler.batch_for_sums,
        )
        node.features = flat
        return node

    def squares(self, values: Array, sums: Node) -> Node:
        """The sums of the values' squares, given the node that sums them."""
        if not (self._is_plain and isinstance(sums, Sums)):
            return self.sums(values[None] ** 2)
        squared, shape = sums.features**2, (-1, self.groups, 1, len(values))
        return Node(
            lambda draw, _: draw.squares(sums.features, squared).reshape(shape), self.sampler, sums
        )

    @property
    def _is_plain(self) -> bool:
        """Whether a row counts just as the draw says that its unit does."""
        return type(self) is Sample and self.unit_of_row is None and not self.riding

    @cached_property
    def sizes(self) -> Array | Node:
        """Cases in each group: resamples by groups by 1."""
        lengths = {1} if self.unit_of_row is None else set(np.bincount(self.unit_of_row).tolist())
        if self.riding or len(lengths) > 1:
            sums = self.sums(np.ones((1, 1, len(self.labels))), roundings=0)
            return Node(lambda sums: sums[:, :, 0], sums, roundings=0)
        usual, length = self.sampler.sizes, float(lengths.pop())
        if self.mixes:
            return (usual * length)[None, :, None]
        return Node(
            lambda draw: (draw.sizes(usual) * length)[:, :, None], self.sampler, roundings=0
        )

    @property
    def has_even_units(self) -> bool:
        """Whether every resample has as many rows in each group as the data has."""
        even = self.unit_of_row is None or not np.ptp(np.bincount(self.unit_of_row))
        return even and not self.riding

    @cached_property
    def cases(self) -> float:
        """The most that one sum adds up."""
        return float(max(len(self.labels), sum(self.sampler.sizes.tolist())))

    def rows_for(self, group: int) -> Array:
        """The rows that this group may receive."""
        return np.arange(len(self.labels)) if self.mixes else np.flatnonzero(self.labels == group)

    def weights(self, group: int, rows: Array, layout: Layout = "C") -> Node:
        """How often each of these rows is in the group: resamples by rows, in NumPy's layout."""
        drawn, count = group * (not self.riding), len(self.labels)
        units = rows if self.unit_of_row is None else self.unit_of_row[rows]
        if type(self.sampler) is Permute and self.sampler.units.groups > 2:
            labels = self._labels(units)
            return Node(
                lambda own: (own == drawn).view(np.uint8), labels, roundings=0, cost=count / 16
            )
        # Rows that keep their groups need just one count each, however many groups there are.
        shared = not self.mixes and self.sampler.units.groups > 2

        def of_every_unit(draw: Draw) -> Array:
            if shared:
                return np.asarray(draw.taken(), order=layout)
            return draw.weights(drawn) if layout == "C" else draw.weights_by_unit(drawn).T

        if (key := (-1 if shared else drawn, layout)) not in self._weights:
            self._weights[key] = Node(
                of_every_unit,
                self.sampler,
                roundings=0,
                width=max(self.sampler.width, count / 8),
                cost=count / 4,
            )
        if layout == "F":
            return Node(lambda w: w.T.take(units, axis=0).T, self._weights[key], roundings=0)
        if run := _as_run(units):
            return Node(lambda w: np.ascontiguousarray(w[:, run]), self._weights[key], roundings=0)
        return Node(
            lambda w: w.take(units, axis=1), self._weights[key], roundings=0, cost=len(rows)
        )

    def _labels(self, units: Array) -> Node:
        """Picked out once, for all the groups."""
        if (key := units.tobytes()) not in self._weights:
            self._weights[key] = Node(
                lambda draw: draw.labels_of(units), self.sampler, roundings=0, cost=len(units)
            )
        return self._weights[key]

    def around(self, group: int, rows: Array, window: Node | None) -> Node:
        """A `Band` of `weights` that holds a window of the group's cases, counted along `rows`.

        `window` is the starts and the lengths, each groups by resamples; None for all the cases.
        """
        units = _as_run(rows) if self._is_plain and self.sampler.has_stretches else None
        if not (window and units):
            return Node(lambda weights: (0, 0, weights), self.weights(group, rows), roundings=0)

        def band(draw: Draw, window: Array) -> Band:
            start, length = window[:, group]
            return draw.weights_around(group, units, start, start + length)

        return Node(band, self.sampler, window, roundings=0, width=len(rows) / 32, batch=256)

    def members(self, draw: Draw, group: int) -> Sequence[Array] | Array:
        """For each resample, the rows in the group; in the order drawn, if there is one."""
        if self.unit_of_row is None and not self.riding:
            return draw.members(group)
        weights = draw.weights(group * (not self.riding))
        weights = weights if self.unit_of_row is None else weights[:, self.unit_of_row]
        return repeated(weights * (self.labels == group) if self.riding else weights)


def _as_run(units: Array) -> slice | None:
    if units[-1] - units[0] == len(units) - 1 and (np.diff(units) == 1).all():
        return slice(units[0], units[-1] + 1)
    return None


def moved(sampler: Sampler, values: Array) -> Node:
    """From columns by rows, to resamples by columns by rows."""
    size = values.size
    return Node(lambda draw: draw.moved(values), sampler, roundings=0, width=size, cost=size / 2)
