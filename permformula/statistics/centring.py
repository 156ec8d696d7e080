"""Columns made safe to sum: whole numbers where they are decimals, and near zero."""

from dataclasses import dataclass

import numpy as np

from permformula.arrays import EPS, Array
from permformula.rounding import OFF_GRID, decimal_places

_SPREAD_OUT = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])


@dataclass(frozen=True, eq=False)
class Centred:
    """The columns are `(values + centre) / scale`."""

    values: Array  # columns by rows
    centre: Array  # groups (or 1) by columns
    scale: Array
    noise: Array  # rounding error in each value: none for decimals
    on_grid: Array


def centred(columns: Array, noise: float = 0.0, groups: tuple[Array, int] | None = None) -> Centred:
    """Each group has its own centre if `groups` (labels, and how many) is given."""
    places = decimal_places(columns)
    on_grid = places != OFF_GRID
    scale, own_noise = 10.0 ** (places * on_grid), np.zeros(len(columns))
    if on_grid.all():
        values = columns * scale[:, None]
        np.rint(values, out=values)
    else:
        largest = np.maximum(columns.max(axis=1), -columns.min(axis=1))
        scale = np.where(on_grid, scale, np.ldexp(1.0, np.clip(-np.frexp(largest)[1], -1000, 1000)))
        values = columns * scale[:, None]
        if on_grid.any():
            values[on_grid] = np.rint(values[on_grid])
        own_noise = ~on_grid * (EPS * largest + noise) * scale
    # The centre is a middling value of the data itself, which no outlier can drag away.
    if groups is None or groups[1] == 1:
        picks = (_SPREAD_OUT * columns.shape[1]).astype(int)[None]
    else:
        sizes = np.bincount(groups[0], minlength=groups[1])[:, None]
        starts = sizes.cumsum(axis=0) - sizes
        picks = np.argsort(groups[0], kind="stable")[starts + (_SPREAD_OUT * sizes).astype(int)]
    centre = np.sort(values[:, picks])[..., len(_SPREAD_OUT) // 2]
    values -= centre if groups is None or groups[1] == 1 else centre[:, groups[0]]
    return Centred(values, centre.T, scale, own_noise, on_grid)
