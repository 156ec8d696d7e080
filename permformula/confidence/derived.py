"""The default intervals of statistics that are made of others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.method import Estimate, Limits, Method
from permformula.confidence.resampling import Resampling
from permformula.engine.graph import Node
from permformula.errors import listing
from permformula.records import record

_TURNS = (-1.0, -0.0, 0.0, 1.0)  # where a function of one number may turn, jump or end
_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)


class _OfOne(Method):
    base: Estimate

    @property
    def leaves_out(self) -> bool:
        return self.base.method.leaves_out

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return self.base.needs(run)

    def score(self) -> Method | None:
        own = self.base.method.score()
        return own and replace(self, base=replace(self.base, method=own))  # type: ignore[type-var]


@record
class Transformed(_OfOne):
    """All that `function` makes of another statistic's interval."""

    base: Estimate
    function: Callable[[Array], Array]
    is_linear: bool = False

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        inner = self.base.limits(run)

        def at(z: Array) -> tuple[Array, Array]:
            low, high = inner.at(z)
            turns = (np.where((low <= turn) & (turn <= high), turn, np.nan) for turn in _TURNS)
            points = np.array(np.broadcast_arrays(low, high, *turns))
            points[3] = np.where(low < 0, points[3], np.nan)  # 0 is not met from below
            images = self.function(points)
            return np.fmin.reduce(images), np.fmax.reduce(images)

        return Limits(inner.name, at, inner.grain)


@record
class Higher(Method):
    """The limits of one method, with the upper one no lower than that of another."""

    first: Method
    second: Method

    leaves_out = True

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return self.first.needs(estimate, run) + self.second.needs(estimate, run)

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        first, second = self.first.limits(estimate, run), self.second.limits(estimate, run)

        def at(z: Array) -> tuple[Array, Array]:
            (low, high), other = first.at(z), second.at(z)[1]
            return low, np.where(other > high, other, high)

        return Limits(first.name, at)


@record
class Picked(_OfOne):
    """Some of another statistic's items, none of them twice."""

    base: Estimate
    items: slice

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.base.method.is_linear

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        inner, shape = self.base.limits(run), run.observe(self.base.node)[0].shape

        def at(z: Array) -> tuple[Array, Array]:
            whole = np.ones((len(z), shape[0], z.shape[2]))
            whole[:, self.items] = z
            low, high = inner.at(whole)
            return low[:, self.items], high[:, self.items]

        return Limits(inner.name, at, np.broadcast_to(inner.grain, shape)[self.items])


@record
class Joined(Method):
    """Each part keeps its own interval."""

    parts: list[Estimate]

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return all(part.method.is_linear for part in self.parts)

    @property
    def leaves_out(self) -> bool:
        return any(part.method.leaves_out for part in self.parts)

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return [node for part in self.parts for node in part.needs(run)]

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        each = [part.limits(run) for part in self.parts]
        ends = np.cumsum([len(run.observe(part.node)[0]) for part in self.parts])
        shape = run.observe(estimate.node)[0].shape

        def at(z: Array) -> tuple[Array, Array]:
            levels = np.split(np.broadcast_to(z, (len(z), *shape)), ends[:-1], axis=1)
            low, high = zip(*(own.at(z) for own, z in zip(each, levels, strict=True)), strict=True)
            return np.concatenate(low, axis=1), np.concatenate(high, axis=1)

        return Limits("; ".join(dict.fromkeys(own.name for own in each)), at)


@record
class Ranked(_OfOne):
    """The largest, least or middle item: from intervals that hold for all at once (Bonferroni)."""

    base: Estimate
    pick: Callable[..., Array]

    def score(self) -> None:
        return None

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        from scipy.special import ndtr, ndtri

        inner, items = self.base.limits(run), len(run.observe(self.base.node)[0])

        def at(z: Array) -> tuple[Array, Array]:
            low, high = inner.at(-ndtri(ndtr(-z) / items))
            return self.pick(low, axis=1, keepdims=True), self.pick(high, axis=1, keepdims=True)

        return Limits(f"{inner.name}, for all {items:,} values at once", at)


@record
class Combined(Method):
    """All that `function` makes of two statistics where their scores are jointly within z.

    For two proportions these are the pairs that Pearson's chi-square accepts. The idea is that of
    Newcombe (1998) and of Zou and Donner (2008), but the limits are the same on any scale.
    """

    first: Estimate
    second: Estimate
    function: Callable[[Array, Array], Array]
    are_groups: bool = False

    def _are_apart(self, run: Resampling) -> bool:
        return self.are_groups and run.sampler.units.groups > 1

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return [self.first.node, self.second.node] if run.count and not self._are_apart(run) else []

    def _correlation(self, run: Resampling) -> Array:
        if run.count:
            a, b, weights = run.gaps(self.first.node), run.gaps(self.second.node), np.ones(1)
        else:
            first, second = (
                run.influence(replace(part, separate=False)) for part in (self.first, self.second)
            )
            a, b, weights = first.scores, second.scores, first.weights
        weights = weights * (np.isfinite(a) & np.isfinite(b))
        a, b = (np.where(weights > 0, v, 0) for v in (a, b))
        a, b = (v - (weights * v).sum(axis=0) / weights.sum(axis=0) for v in (a, b))
        aa, ab, bb = ((weights * v).sum(axis=0) for v in (a * a, a * b, b * b))
        return np.where(aa * bb > 0, ab / np.sqrt(aa * bb), 0).clip(-1, 1)

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        first, second = self.first.limits(run), self.second.limits(run)
        r = np.zeros(1)
        if not self._are_apart(run):
            r = self._correlation(run)  # less a step, as pairs that all agree prove little
            r = np.sign(r) * np.fmax(np.abs(r) - first.grain * second.grain, 0)
        angles = _ANGLES[:, None, None, None]
        across, along = np.cos(angles), r * np.cos(angles) + np.sqrt(1 - r * r) * np.sin(angles)

        def at(z: Array) -> tuple[Array, Array]:
            a, b = _scored(first, across * z), _scored(second, along * z)
            images = self.function(a, b)
            low, high = np.fmin.reduce(images), np.fmax.reduce(images)
            if self.function is np.divide:  # the limits pass through infinity
                open_ended = (b.min(axis=0) < 0) & (b.max(axis=0) > 0)
                return np.where(open_ended, -np.inf, low), np.where(open_ended, np.inf, high)
            return low, high

        return Limits(listing(dict.fromkeys([first.name, second.name])), at)


def _scored(limits: Limits, z: Array) -> Array:
    """The value that stands at each signed z."""
    levels = z.reshape(-1, *z.shape[2:])
    low, high = limits.at(np.abs(levels))
    values = np.where(levels > 0, high, low)
    return values.reshape(*z.shape[:2], *values.shape[1:])
