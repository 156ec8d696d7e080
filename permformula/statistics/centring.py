"""Columns made safe to sum: whole numbers where they are decimals, and near zero."""

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.records import record
from permformula.rounding import fill_centred, frozen

_SPREAD_OUT = np.array([[0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95]])
_NO_LABELS = np.empty(0, np.int64)


@record
class Centred:
    """The columns are `(values + centre) / scale`."""

    values: Array  # columns by rows
    centre: Array  # groups (or 1) by columns
    scale: Array
    noise: Array  # rounding error in each value: none for decimals
    squares: Array  # of the values, summed
    spread: Array  # their standard deviation, in the columns' own units

    @property
    def on_grid(self) -> Array:
        return self.noise == 0


def centred(columns: Array, noise: float = 0.0, groups: tuple[Array, int] | None = None) -> Centred:
    """Each group has its own centre if `groups` (labels, and how many) is given."""
    # The centre is a middling value of the data itself, which no outlier can drag away.
    if groups is None or groups[1] == 1:
        labels, picks = _NO_LABELS, (_SPREAD_OUT * columns.shape[1]).astype(np.int64)
    else:
        labels = groups[0].astype(np.int64)
        sizes = np.bincount(labels, minlength=groups[1])[:, None]
        starts = sizes.cumsum(axis=0) - sizes
        picks = np.argsort(groups[0], kind="stable")[starts + (_SPREAD_OUT * sizes).astype(int)]
    values, facts = np.empty(columns.shape), np.zeros((4 + len(picks), len(columns)))
    fill_centred(frozen(columns), float(noise), picks, labels, values, facts)
    return Centred(values, facts[4:], facts[0], facts[1], facts[2], facts[3])


def centred_with_gaps(columns: Array, noise: float, present: Array) -> Centred:
    """A gap takes its column's middle value, which leaves the grid as it is; and is then 0."""
    middles = np.sort(columns)[np.arange(len(columns)), present.sum(axis=1) // 2]
    found = centred(np.where(present, columns, middles[:, None]), noise)
    return replace(found, values=found.values * present)
