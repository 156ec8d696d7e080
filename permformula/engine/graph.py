"""A statistic as a graph: sources make draws, and nodes turn them into arrays, resamples first."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import lru_cache
from math import prod
from operator import is_not
from typing import Any

import numpy as np

from permformula.arrays import EPS, Array


class Vertex:
    """What it takes to make one resample's value, from which a job sizes its blocks."""

    width = 1.0  # values held in memory
    cost = 0.0  # rough nanoseconds
    batch = 1  # resamples that it needs at once, to spread the cost of reading its data
    serial = False  # runs a user's Python, which threads would not speed up
    inputs: tuple[Any, ...] = ()


class Source(Vertex):
    """Where resamples come from."""

    def draw(self, key: int, start: int, size: int) -> Any:
        """Resamples `start` to `start + size`, whichever others are asked for with them."""
        raise NotImplementedError

    def observed(self) -> Any:
        """The data as it is, as one resample."""
        raise NotImplementedError


class Node(Vertex):
    """`function(*inputs)`. An input is a node, a source, or a constant."""

    without_one: Callable[[], Node] | None = None  # a quicker twin, for the plain jackknife

    def __init__(
        self,
        function: Callable[..., Any],
        *inputs: Any,
        noise: Array | float = 0.0,  # bound on the rounding error that this step brings in
        roundings: float = 1.0,  # the same, in units of its last place; 0 where it is no number
        width: float = 1.0,
        cost: float = 0.0,
        batch: int = 1,
        serial: bool = False,
    ) -> None:
        self.function, self.inputs = function, inputs
        self.noise, self.roundings = noise, roundings
        self.width, self.cost, self.batch, self.serial = width, cost, batch, serial


def parts(root: Node) -> list[Vertex]:
    """Every node and source under `root`, once each."""
    found: list[Vertex] = [root]
    seen = set(found)
    for part in found:
        for child in part.inputs:
            if isinstance(child, Vertex) and child not in seen:
                seen.add(child)
                found.append(child)
    return found


def for_jackknife(root: Node) -> Node:
    """The same graph, with each node that has a quicker twin giving way to it."""
    known: dict[Node, Node] = {}

    def visit(part: Any) -> Any:
        if not isinstance(part, Node):
            return part
        if part in known:
            return known[part]
        if part.without_one:
            return known.setdefault(part, part.without_one())
        known[part], inputs = part, tuple(map(visit, part.inputs))
        if any(map(is_not, inputs, part.inputs)):
            known[part] = copy(part)
            known[part].inputs = inputs
        return known[part]

    return visit(root)


class Block:
    """The values of a graph on one batch of resamples."""

    def __init__(self, draw: Callable[[Any], Any]) -> None:
        self._draw = draw
        self._known: dict[Vertex, Any] = {}

    def __getitem__(self, part: Any) -> Any:
        if not isinstance(part, Vertex):
            return part
        if part not in self._known:
            if isinstance(part, Node):
                value = part.function(*map(self.__getitem__, part.inputs))
                self._known[part] = self._finish(part, value)
            else:
                self._known[part] = self._draw(part)
        return self._known[part]

    def _finish(self, node: Node, value: Any) -> Any:
        return value


_NUDGES = np.random.default_rng(0).uniform(-2, 2, (8, 1009))
_NUDGES[0] = 0


@lru_cache(maxsize=256)
def _nudges(step: int, shape: tuple[int, ...]) -> Array:
    return _NUDGES.take(np.arange(prod(shape)) + 37 * step, 1, mode="wrap").reshape(-1, *shape, 1)


class _Probe(Block):
    """The observed data eight times; in all but the first, each step errs as rounding might."""

    def _finish(self, node: Node, value: Any) -> Any:
        if not node.roundings:
            return value
        error = np.abs(value) * (node.roundings * EPS) + node.noise
        return value + _nudges(len(self._known), value.shape[1:-1]) * np.fmin(error, 1e300)


def observe(node: Node) -> tuple[Array, Array]:
    """The observed value, and how near a resample's must be to tie with it in exact arithmetic."""
    with np.errstate(all="ignore"):
        values = _Probe(lambda source: source.observed())[node]
        shifts = np.abs(values - values[0])
    return values[0], 4 * shifts.max(axis=0, initial=0, where=shifts < np.inf)


def evaluate(node: Node, draw: Callable[[Any], Any]) -> Array:
    with np.errstate(all="ignore"):
        return Block(draw)[node]


def as_observed(node: Node) -> Array:
    """The observed value, keeping the axis of resamples."""
    return evaluate(node, lambda source: source.observed())
