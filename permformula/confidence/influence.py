"""What the jackknife tells of a statistic: each unit's influence, and from that its error."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, for_jackknife
from permformula.engine.runner import Engine
from permformula.records import cached_property, record
from permformula.schemes.listing import LeaveOneOut


def left_out(node: Node, source: LeaveOneOut, engine: Engine) -> Array:
    """The node's values without each unit or bundle, by its parts' shortcuts where they apply."""
    return engine.collect(
        for_jackknife(node) if source.is_one_by_one else node, source.count, source
    )


@record
class Influence:
    """Arrays are the jackknife's resamples by items by columns, or else items by columns."""

    source: LeaveOneOut
    values: Array  # the statistic, without each unit
    observed: Array
    tolerance: Array

    @cached_property
    def _is_one_cell(self) -> bool:
        return not self.source.cells.any()

    def _over_cells(self, values: Array) -> Array:
        """For each resample, the sum over those that leave out a unit of the same cell."""
        if self._is_one_cell:
            return values.sum(axis=0)
        rows = self.observed.size
        places = self.source.cells * rows + np.arange(rows).reshape(self.observed.shape)
        return np.bincount(places.ravel(), values.ravel())[places]

    @cached_property
    def weights(self) -> Array:
        """The cases that each resample stands for; none where the statistic is undefined."""
        return np.isfinite(self.values - self.observed) * self.source.cases

    @cached_property
    def moves(self) -> Array:
        moves = self.values - self.observed
        return np.where((self.weights > 0) & (np.abs(moves) > self.tolerance), moves, 0)

    @cached_property
    def sizes(self) -> Array:
        """Of each resample's cell."""
        return np.maximum(self._over_cells(self.weights), 1)

    @cached_property
    def means(self) -> Array:
        return self._over_cells(self.weights * self.moves) / self.sizes

    @cached_property
    def scores(self) -> Array:
        """What each unit adds to the statistic, about its cell's mean."""
        return (self.means - self.moves) * (1 - 1 / self.source.in_group)

    @cached_property
    def corrections(self) -> Array:
        return self.sizes / np.maximum(self.sizes - 1, 1)

    @cached_property
    def _scale(self) -> Array:
        largest = np.abs(self.scores).max(axis=0)
        return np.where(largest > 0, largest, 1)

    @cached_property
    def scaled(self) -> Array:
        """The scores, with no power that could overflow."""
        return self.scores / self._scale

    @cached_property
    def _squares(self) -> Array:
        return self.weights * self.scaled**2

    @cached_property
    def _variances(self) -> Array:
        return self._squares * self.corrections

    @cached_property
    def error(self) -> Array:
        """Infinite if the statistic hangs on one unit, whose variation nothing then shows."""
        alone = (self.weights < self.source.cases) | ((self.sizes == 1) & (self.moves != 0))
        error = np.sqrt(self._variances.sum(axis=0)) * self._scale
        return np.where(alone.any(axis=0), np.inf, error)

    @cached_property
    def narrowness(self) -> Array:
        """By this factor, resamples vary less than samples do."""
        return np.fmax(np.sqrt(self._variances.sum(axis=0) / self._squares.sum(axis=0)), 1)

    @cached_property
    def freedom(self) -> Array:
        """Welch and Satterthwaite's, over the cells."""
        shares = self._variances / self._variances.sum(axis=0)
        spread = shares * self._over_cells(shares) / np.maximum(self.sizes - 1, 1)
        return np.fmax(1 / spread.sum(axis=0), 1)

    @cached_property
    def robust_freedom(self) -> Array:
        """Fewer, where a few units carry the variance: Satterthwaite's, from the fourth moments."""
        own = self.scaled**2 * self.corrections
        usual = self._over_cells(self._variances) / self.sizes
        doubt = (self.weights * (own - usual) ** 2).sum(axis=0)
        return np.fmin(self.freedom, 2 * self._variances.sum(axis=0) ** 2 / doubt)


def acceleration(scores: Array, weights: Array) -> Array:
    """Efron's (1987). A flat jackknife shows no skew."""
    scores = scores / np.abs(scores).max(axis=0)
    squares = weights * scores**2
    skew = (squares * scores).sum(axis=0) / (6 * squares.sum(axis=0) ** 1.5)
    return np.where(np.isnan(skew), 0, skew)
