"""One shuffle for many columns that lack different rows, each on its own complete ones."""

from __future__ import annotations

import math

import numpy as np

from permformula.arrays import Array
from permformula.data.column import numbers
from permformula.data.frame import Frame
from permformula.data.variables import Dot
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.shuffle import Shuffle
from permformula.records import record
from permformula.schemes.draws import Draw
from permformula.schemes.gaps import SampleWithGaps
from permformula.schemes.samplers import Permute


@record
class ShuffleWithGaps(Shuffle):
    """It gives what an analysis for each pattern of gaps would, in one product."""

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        statistic = self.statistic
        order, _, units = self.units(frame, *statistic.grouping(frame), by_group=True)
        ordered = frame.take(order)
        present = ~np.isnan(ordered.matrix(statistic.responses[0]))
        sampler = Permute(units, stream)
        sample = SampleWithGaps(sampler, units.labels, units.groups, True, present=present)
        return Arrangement(frame, ordered, sample, order)

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        data, y = arrangement.data, self.statistic.responses[0]
        places, values = arrangement.rows, data.matrix(y).copy()
        drawn = arrangement.taken(draws[0])[0][places]
        for own in values:
            own[places[~np.isnan(own[places])]] = own[drawn[~np.isnan(own[drawn])]]
        columns = zip(data[y].names, map(numbers, values), strict=True)
        return data.changed(dict(columns), stale=[y])


def across_gaps(
    scheme: Scheme, frame: Frame, present: Array, most_listed: int
) -> tuple[Scheme, Array] | None:
    """The scheme, and the columns that it can take; None where it does not apply."""
    from scipy.special import gammaln

    statistic = scheme.statistic
    is_plain = type(scheme) is Shuffle and scheme.permutes and not scheme.is_restricted
    if not is_plain or scheme.given is not None or scheme.exact == "always":
        return None
    if not statistic.is_just("mean", "t", "F") or not isinstance(statistic.responses[0], Dot):
        return None
    if len(statistic.variables) != 2 or frame.counts is not None:
        return None
    labels, groups = statistic.grouping(frame)
    sizes = np.array([present[:, labels == group].sum(axis=1) for group in range(groups)])
    fits = sizes.min(axis=0) > 1
    if scheme.exact == "if few":  # those with few arrangements are listed
        log_arrangements = gammaln(sizes.sum(axis=0) + 1) - gammaln(sizes + 1).sum(axis=0)
        fits &= log_arrangements > math.log(most_listed + 0.5)
    if groups < 2 or not fits.any():
        return None
    return ShuffleWithGaps(scheme.step, statistic, scheme.resamples, "never"), np.flatnonzero(fits)
