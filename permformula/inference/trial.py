"""A quantity and its resamples: what tests and intervals start from."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, evaluate, observe
from permformula.records import cached_property, record
from permformula.schemes.samplers import Sampler
from permformula.statistics.quantity import Quantity


def flat(node: Node) -> Node:
    """Resamples by rows of the result; a column's items stand together."""
    return Node(lambda v: v.transpose(0, 2, 1).reshape(len(v), -1), node, roundings=0)


@record
class Trial:
    quantity: Quantity
    sampler: Sampler
    resamples: int  # how many to draw, where they are drawn at random
    null: Node | None = None  # the statistic under the null, if that is not the quantity's node

    @cached_property
    def observation(self) -> tuple[Array, Array]:
        value, tolerance = observe(self.quantity.node)
        return value if self.quantity.value is None else self.quantity.value, tolerance

    def per_row(self, values: Array | float) -> Array:
        rows = np.empty(self.observation[0].shape)
        rows[:] = values
        return rows.T.ravel()

    @cached_property
    def observed(self) -> Array:
        return self.observation[0].T.ravel()

    @cached_property
    def tolerance(self) -> Array:
        return self.per_row(self.observation[1])

    @cached_property
    def node(self) -> Node:
        return flat(self.quantity.node)

    @cached_property
    def null_node(self) -> Node:
        return self.node if self.null is None else flat(self.null)

    @cached_property
    def centre(self) -> Array:
        """The middle of the null distribution; NaN where it is not known."""
        if self.quantity.neutral is not None:
            return self.per_row(self.quantity.neutral)
        if not self.quantity.is_linear:
            return self.per_row(np.nan)
        return evaluate(self.node, lambda sampler: sampler.averaged())[0]
