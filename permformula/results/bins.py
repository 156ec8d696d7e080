"""Histogram bars that never straddle a cut, so each is wholly counted or not at all."""

from typing import NamedTuple

import numpy as np

from permformula.arrays import Array


class Bars(NamedTuple):
    lefts: Array
    widths: Array
    heights: Array
    lowest: Array  # the least and the greatest value in each
    highest: Array
    beyond: Array  # whether each lies in a tail

    @property
    def middles(self) -> Array:
        return (self.lowest + self.highest) / 2


def bars(
    values: Array, weights: Array, lower: float, upper: float, count: float, is_asked: bool = False
) -> Bars:
    """About `count` bars, or as nearly as can be if it `is_asked`.

    The tails include `lower` and `upper`; NaN stands for no tail.
    """
    span = np.ptp(values) or max(abs(values[0]), 1)
    step = grid_step(values, span)
    width = step * np.ceil(span / count / step - 1e-9) if step else span / count
    high = values >= upper
    low = (values <= lower) & ~high
    if step and not is_asked and (middle := values[~high & ~low]).size:
        width = step * _points_in_a_bar(round(np.ptp(middle) / step) + 1, round(width / step))
    pieces = []
    for chosen, side in ((high, 1), (low, -1), (~high & ~low, 0)):
        if not chosen.any():
            continue
        own = values[chosen]
        if step:  # centre the bars on the grid, so that each holds as many of its points
            edges = _edges(own.min() - step / 2, own.max() + step / 2, width, side)
        elif side:
            first, last = (upper, own.max()) if side > 0 else (own.min(), lower)
            edges = _edges(first, last, width, side)
        else:
            first, last = lower if low.any() else own.min(), upper if high.any() else own.max()
            edges = np.linspace(first, last, max(1, round((last - first) / width)) + 1)
        pieces.append(_filled(own, weights[chosen], edges, bool(side)))
    return Bars(*map(np.concatenate, zip(*pieces, strict=True)))


def _points_in_a_bar(points: int, wanted: int) -> int:
    """Near what is wanted, but so that the last bar between the cuts is no sliver."""
    choices = range((wanted + 1) // 2, 3 * wanted // 2 + 1)
    return min(choices, key=lambda own: (round(4 * (-points % own) / own), abs(own - wanted)))


def abreast(places: Array, tallest: float, stacks: float) -> tuple[Array, Array, int]:
    """A tall stack of dots is several wide, so that they stay large enough to see.

    From the place of each in its stack, from 0: how far aside it stands, in bins, its height, and
    how many stand side by side.
    """
    count = max(int(np.sqrt(1.4 * tallest / max(stacks, 10))), 1)
    rows, seats = np.divmod(places, count)
    return 0.8 * (seats - (count - 1) / 2) / count, rows * count + (count + 1) / 2, count


def grid_step(values: Array, span: float) -> float:
    """The spacing of values that lie on a coarse grid, or 0."""
    distinct = np.unique(values)
    gaps = np.diff(distinct)
    step = gaps[gaps > 1e-9 * span].min(initial=span)
    places = (distinct - distinct[0]) / step
    return step if step > span / 1000 and np.allclose(places, np.rint(places), atol=1e-3) else 0.0


def _edges(first: float, last: float, width: float, side: int) -> Array:
    """A tail's bars run outwards from its cut; those in the middle stop short of the next."""
    steps = width * np.arange(max(1, np.ceil((last - first) / width - 1e-9)) + 1)
    if side < 0:
        return (last - steps)[::-1]
    if side:
        return first + steps
    return np.minimum(first + steps, last)


def _filled(values: Array, weights: Array, edges: Array, beyond: bool) -> Bars:
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    slots = np.searchsorted(edges[1:-1], values, "right")
    used, starts, lengths = np.unique(slots, return_index=True, return_counts=True)
    heights, highest = np.add.reduceat(weights, starts), values[starts + lengths - 1]
    return Bars(
        edges[used],
        np.diff(edges)[used],
        heights,
        values[starts],
        highest,
        np.full(len(used), beyond),
    )
