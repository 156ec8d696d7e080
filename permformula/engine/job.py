"""A graph on many resamples, cut into blocks whose size depends on nothing but the job."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, Source, Vertex, evaluate, parts
from permformula.records import cached_property, record

CACHED_VALUES = 300_000  # what a block should hold, to stay in cache
WIDE = 20_000  # values in one resample; past this, a block is smaller than the batch asked for
LONGEST = 4e7  # nanoseconds; keeps Ctrl-C prompt
WORTH_A_THREAD = 4e5
VECTOR = 16  # resamples that a kernel takes in one step; any left over go one by one

# Once it has freed one array this large, glibc keeps smaller ones for reuse. Otherwise it returns
# each block's memory to the system, and faulting it in again can double the time of a run.
np.empty(30_000_000, np.uint8)


@record
class Job:
    node: Node
    count: int
    key: int
    source: Source | None = None  # stands in for the graph's own: a full listing, or a jackknife
    reduce: Callable[[Array], Array] | None = None  # to counts, which are added over blocks
    first: int = 0  # the number of its first resample

    @cached_property
    def _parts(self) -> list[Vertex]:
        found = parts(self.node)
        return [*(p for p in found if isinstance(p, Node)), self.source] if self.source else found

    @cached_property
    def cost(self) -> float:
        return sum(part.cost for part in self._parts) + 10

    @property
    def is_serial(self) -> bool:
        return any(part.serial for part in self._parts)

    @cached_property
    def block(self) -> int:
        width = max(part.width for part in self._parts)
        batch = max(part.batch for part in self._parts)
        size = max(CACHED_VALUES, batch * min(width, WIDE)) / width
        size = max(1, int(min(size, LONGEST / self.cost, 16_384)))
        blocks = -(-self.count // size)
        blocks += blocks % 2 * (self.count * self.cost > WORTH_A_THREAD)
        size = -(-self.count // blocks)
        return size + -size % VECTOR if size > 2 * VECTOR else size

    @property
    def blocks(self) -> int:
        return -(-self.count // self.block)

    def run_block(self, number: int) -> Array:
        start = self.first + number * self.block
        size = min(self.block, self.first + self.count - start)
        values = evaluate(self.node, lambda own: (self.source or own).draw(self.key, start, size))
        if len(values) != size:  # nothing in it is random
            values = np.repeat(values, size, axis=0)
        return self.reduce(values) if self.reduce else values
