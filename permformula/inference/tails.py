"""Which resamples count as extreme, and counting them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.jit import summing_kernel
from permformula.inference.options import TestOptions
from permformula.inference.trial import Trial
from permformula.records import record


@summing_kernel
def _fill_counts(values: Array, weights: Array, upper: Array, lower: Array, out: Array) -> None:
    for j in range(len(upper)):
        above, below, undefined = 0.0, 0.0, 0.0
        for b in range(values.shape[1]):
            above += weights[b] * (values[j, b] >= upper[j])
            below += weights[b] * (values[j, b] <= lower[j])
            undefined += weights[b] * (values[j, b] != values[j, b])
        out[0, j], out[1, j], out[2, j] = above, below, undefined


@record
class Tails:
    """For each row: at or above `upper` is in one tail, at or below `lower` in the other.

    NaN stands for a tail that is not looked at. Ties in exact arithmetic are inside the tails.
    """

    upper: Array
    lower: Array
    doubled: Array  # the smaller tail is doubled; otherwise the two are added
    centre: Array
    on_log: bool
    side: str  # "greater", "less" or "two-sided"

    def count(self, values: Array, weights: Array | None = None) -> Array:
        """Upper tail, lower tail and undefined, by rows."""
        counts = np.empty((3, len(self.upper)))
        weights = np.ones(len(values)) if weights is None else weights
        _fill_counts(np.ascontiguousarray(values.T), weights, self.upper, self.lower, counts)
        return counts

    def of_rows(self, rows: Array) -> Tails:
        own = self.upper[rows], self.lower[rows], self.doubled[rows], self.centre[rows]
        return Tails(*own, self.on_log, self.side)

    def extreme(self, counts: Array) -> Array:
        return np.where(self.doubled, np.minimum(counts[0], counts[1]), counts[0] + counts[1])


def merge(cuts: Sequence[Tails]) -> Tails:
    if len(cuts) == 1:
        return cuts[0]
    fields = (
        np.concatenate([getattr(c, name) for c in cuts])
        for name in ("upper", "lower", "doubled", "centre")
    )
    upper, lower, doubled, centre = fields
    return Tails(upper, lower, doubled, centre, cuts[0].on_log, cuts[0].side)


def side_of(trial: Trial, options: TestOptions) -> str:
    two_sided = options.alternative == "two-sided"
    return "greater" if two_sided and trial.quantity.is_size else options.alternative


def tails(trial: Trial, options: TestOptions) -> Tails:
    observed, side = trial.observed, side_of(trial, options)
    room = np.where(np.isfinite(observed), trial.tolerance, 0)
    never = np.full(len(observed), np.nan)
    upper, lower, on_log = observed - room, observed + room, trial.quantity.is_ratio
    centre = never if trial.quantity.is_size else trial.centre
    if side != "two-sided":
        upper, lower = (upper, never) if side == "greater" else (never, lower)
        return Tails(upper, lower, never > 0, centre, on_log, side)
    doubled = np.isnan(centre) | (options.two_sided == "double")
    if on_log:
        doubled |= ~(observed / centre >= 0)
        reach = np.maximum(upper / centre, centre / lower) * (1 - 4 * EPS)
        far_up, far_down = centre * reach, centre / reach
    else:
        room = (room + 4 * EPS * np.abs(centre)) * (1 + (centre != 0))
        reach = np.abs(observed - centre) - room
        far_up, far_down = centre + reach, centre - reach
    far_down = np.minimum(far_down, np.nextafter(far_up, -np.inf))  # count nothing twice
    return Tails(
        np.where(doubled, upper, far_up),
        np.where(doubled, lower, far_down),
        doubled,
        centre,
        on_log,
        side,
    )
