"""Histogram bars that never straddle a cut, so each is wholly counted or not at all."""

from dataclasses import dataclass

import numpy as np

from permformula.arrays import Array

BARS = 40


@dataclass(frozen=True)
class Bars:
    lefts: Array
    widths: Array
    heights: Array
    beyond: Array  # whether each lies in a tail


def bars(values: Array, weights: Array, lower: float, upper: float) -> Bars:
    """Values at or below `lower`, and at or above `upper`, are in the tails. NaN is no cut."""
    distinct = np.unique(values)
    span = distinct[-1] - distinct[0] or max(abs(distinct[0]), 1)
    gaps = np.diff(distinct)
    step = gaps[gaps > 1e-9 * span].min(initial=span)
    on_grid = step > span / 1000 and np.allclose(
        (distinct - distinct[0]) / step, np.rint((distinct - distinct[0]) / step), atol=1e-3
    )
    width = step * np.ceil(span / BARS / step - 1e-9) if on_grid else span / BARS
    pieces = []
    high, low = values >= upper, values <= lower
    for chosen, in_tail, anchor, outwards in (
        (high, True, upper, 1),
        (low & ~high, True, lower, -1),
        (~high & ~low, False, np.nan, 1),
    ):
        if not chosen.any():
            continue
        own, own_width = values[chosen], width
        if (
            on_grid
        ):  # centre the bars on the values, which also keeps each to an equal share of them
            anchor = (own.min() if outwards > 0 else own.max()) - outwards * step / 2
            room = np.ptp(own) + step
        elif not in_tail:
            anchor = (
                lower
                if lower > distinct[0]
                else upper - width * np.ceil((upper - own.min()) / width)
                if upper < distinct[-1]
                else own.min()
            )
            room = (
                upper
                if upper < distinct[-1]
                else anchor + width * (np.floor((own.max() - anchor) / width) + 1)
            ) - anchor
            own_width = room / max(1, round(room / width))
        slots = np.maximum(np.floor(outwards * (own - anchor) / own_width), 0)
        slots = slots if in_tail or on_grid else np.minimum(slots, round(room / own_width) - 1)
        used, which = np.unique(slots, return_inverse=True)
        widths = (
            np.full(len(used), own_width)
            if in_tail or not on_grid
            else np.minimum(own_width, room - used * own_width)
        )
        lefts = anchor + used * own_width if outwards > 0 else anchor - (used + 1) * own_width
        pieces.append(
            (lefts, widths, np.bincount(which, weights[chosen]), np.full(len(used), in_tail))
        )
    return Bars(*map(np.concatenate, zip(*pieces, strict=True)))
