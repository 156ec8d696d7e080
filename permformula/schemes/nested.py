"""Resamples of resamples: the standard error of a statistic that has no formula for one."""

from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Block, Node, parts
from permformula.engine.jit import kernel
from permformula.schemes.draws import Counts, Draw, Multipliers, Signs
from permformula.schemes.indices import Indices
from permformula.schemes.samplers import Sampler
from permformula.schemes.tables import multinomial

INNER = 50


class _Inner(Sampler):
    """Yields a function from a number to a batch of inner resamples, one of each outer resample."""

    def __init__(self, outer: Sampler) -> None:
        super().__init__(outer.units)
        self.outer = outer

    def draw(self, key: int, start: int, size: int) -> Any:
        drawn = self.outer.draw(key, start, size)
        return lambda number: _redrawn(drawn, self.outer, (key + 1 + number) % 2**63, start, size)


@kernel
def _fill_taken(outer: Array, positions: Array, out: Array) -> None:
    length = np.uint32(outer.shape[1])
    for b in range(out.shape[0]):
        for i in range(out.shape[1]):
            at = positions[b, i]
            out[b, i] = outer[b, at if at < length else at % length]


def _redrawn(drawn: Draw, sampler: Sampler, key: int, start: int, size: int) -> Draw:
    if isinstance(drawn, Counts):
        shares = drawn.counts / drawn.counts.sum(axis=2, keepdims=True)
        return Counts(
            multinomial(np.random.default_rng([key, start]), sampler.sizes, shares, len(shares))
        )
    again = sampler.draw(key, start, size)
    if isinstance(again, Signs | Multipliers):
        return again
    assert isinstance(drawn, Indices) and isinstance(again, Indices)
    taken = np.empty_like(again.indices)
    _fill_taken(drawn.indices, again.indices, taken)
    return again.taking(taken)


def nested_error(node: Node) -> Node:
    found = parts(node)
    samplers = [part for part in found if isinstance(part, Sampler)]

    def spread(*redraws: Any) -> Array:
        inner = dict(zip(samplers, redraws, strict=True))
        values = np.array([Block(lambda s, i=i: inner[s](i))[node] for i in range(INNER)])  # type: ignore[misc]
        known = np.isfinite(values)
        gaps = np.where(known, values - values.max(axis=0, where=known, initial=-np.inf), 0)
        count = known.sum(axis=0)
        return np.sqrt(
            np.maximum((gaps**2).sum(axis=0) - gaps.sum(axis=0) ** 2 / count, 0) / (count - 1)
        )

    return Node(
        spread,
        *map(_Inner, samplers),
        roundings=0,
        width=max(part.width for part in found),
        cost=INNER * sum(part.cost for part in found),
        serial=any(part.serial for part in found),
    )
