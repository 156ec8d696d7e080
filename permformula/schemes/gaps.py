"""Many columns that lack different rows, under one shuffle.

Each column skips its missing rows in the shared order, and fills its own groups from what is left.
So its groups are those of the whole table, but for a few rows at each boundary between them: sums
are one product with zeros in the gaps, and a correction for those rows.
"""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.engine.jit import kernel
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.indices import Indices
from permformula.schemes.reading import BLAS_BATCH
from permformula.schemes.sample import Sample


@kernel
def _move_boundary(
    indices: Array,
    before: Array,
    boundary: int,
    present: Array,
    features: Array,
    earlier: Array,
    later: Array,
) -> None:
    """Give `earlier` as many of each column's rows as lie before the boundary in the data.

    `before` is rows by resamples: whether a row is drawn before it. The sums are features by
    columns by resamples.
    """
    owed = np.empty(len(indices), np.int32)
    for c in range(len(present)):
        for b in range(len(owed)):
            owed[b] = 0
        for row in range(present.shape[1]):
            if not present[c, row]:
                for b in range(len(owed)):
                    owed[b] += np.int32(before[row, b]) - np.int32(row < boundary)
        for b in range(len(owed)):
            step = 1 if owed[b] > 0 else -1
            left, position = owed[b] * step, boundary - (step < 0)
            while left:
                row = indices[b, position]
                for k in range(len(features)):
                    earlier[k, c, b] += step * features[k, c, row]
                    later[k, c, b] -= step * features[k, c, row]
                left, position = left - present[c, row], position + step


@record
class SampleWithGaps(Sample):
    """The sampler permutes rows, which are in the order of their groups. Only sums can be had."""

    def sums(self, features: Array, noise: Array | float = 0.0, roundings: float = 1) -> Node:
        assert self.present is not None
        present, features = self.present.view(np.uint8), features * self.present
        flat, boundaries = features.reshape(-1, len(self.labels)), self.sampler.sizes.cumsum()[:-1]

        def read(draw: Draw) -> Array:
            sums = np.ascontiguousarray(draw.sums(flat).transpose(1, 2, 0))
            sums = sums.reshape(self.groups, *features.shape[:2], -1)
            if isinstance(draw, Indices):
                before = np.zeros(draw.indices.shape[::-1], np.uint8)
                for g, boundary in enumerate(boundaries):
                    before += draw.weights(g).T
                    _move_boundary(draw.indices, before, boundary, present, features, *sums[g:][:2])
            return sums.transpose(3, 0, 1, 2)

        outputs = self.groups * len(flat)
        return Node(
            read,
            self.sampler,
            noise=noise,
            roundings=roundings,
            width=max(outputs, self.groups * len(self.labels)),
            cost=0.1 * flat.size + 8 * outputs,
            batch=BLAS_BATCH,
        )

    @cached_property
    def sizes(self) -> Array:
        """1 by groups by columns."""
        assert self.present is not None
        inside = [self.present[:, self.labels == g].sum(axis=1) for g in range(self.groups)]
        return np.array([inside], float)
