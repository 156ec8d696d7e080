"""The bootstrap t of a coefficient, at the cost of four sums in each resample.

A resample's own robust error would cost several times its fit. So the other terms stay as the data
has them, and the coefficient is taken for the one slope on what they leave (Frisch, Waugh and
Lovell). Each unit, a case or a cluster, then brings just two numbers to a resample's error.
"""

from __future__ import annotations

from dataclasses import field

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT, by_errors
from permformula.confidence.method import Estimate, Limits
from permformula.confidence.resampling import Resampling
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.schemes.samplers import Sampler
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.model import Regression
from permformula.statistics.regression.robust import Sandwich
from permformula.statistics.regression.span import inner


@record
class Pulls:
    """What each unit does to one combination of the coefficients. Arrays are responses by units."""

    changes: Array  # as it is left out; NaN if one unit alone decides the value
    shares: Array  # of the information: its partial leverage
    factors: Array  # by which each response was scaled, so that no square overflows

    @classmethod
    def of(cls, model: Regression, row: Array, clusters: Clusters | None) -> Pulls:
        changes, shares = [], []
        for span, to_cases, residuals in model.linearised:
            direction = row[None] @ to_cases
            changes.append(Sandwich(clusters).weights(direction, span, model.freedom) * residuals)
            shares.append(np.broadcast_to(direction**2 / (direction**2).sum(), residuals.shape))
        both = np.array([np.vstack(changes), np.vstack(shares)])
        both = clusters.sums(both) if clusters else both
        return cls(both[0], both[1], model.units)

    @cached_property
    def error(self) -> Array:
        """HC3, or CR3."""
        return np.linalg.norm(self.changes, axis=1) / self.factors

    @cached_property
    def scaled(self) -> Array:
        """The changes, in errors."""
        sizes = np.linalg.norm(self.changes, axis=1, keepdims=True)
        return self.changes / np.where(sizes > 0, sizes, np.inf)

    @property
    def effective_units(self) -> Array:
        """Carter, Schnepel and Steigerwald's (2017), were the cases independent."""
        return 1 / (self.shares**2).sum(axis=1)

    @property
    def freedom(self) -> Array:
        """Few where a few units carry the information, or the variance (Satterthwaite)."""
        return np.fmin(
            self.effective_units, 2 / (len(self.scaled.T) * (self.scaled**2).var(axis=1))
        )


@record
class CoefficientT(BootstrapT):
    """With no `weights`, as where the design is made anew, the whole statistic is jackknifed."""

    model: Regression = field(kw_only=True)
    row: Array = field(kw_only=True)
    clusters: Clusters | None = field(kw_only=True)
    weights: Node | None = field(kw_only=True)  # resamples by units
    signs: Sampler | None = None  # where the weights multiply the residuals, and are no counts
    usual_error: Node | None = field(kw_only=True)  # a glm's, whose information moves with its fit

    @property
    def leaves_out(self) -> bool:
        return not self.weights

    @cached_property
    def _pulls(self) -> Pulls:
        return Pulls.of(self.model, self.row, self.clusters)

    @cached_property
    def _sums(self) -> Node:
        """Of change^2, change * share, share^2 and share: resamples by 4 by responses."""
        changes, shares = self._pulls.scaled, self._pulls.shares
        features = np.array([changes**2, changes * shares, shares**2, shares])
        flat, whole = features.reshape(-1, features.shape[2]), features.sum(axis=2)

        def counted(counts: Array) -> Array:
            return inner(counts, flat).reshape(len(counts), 4, -1)

        def multiplied(multipliers: Array) -> Array:
            sums = np.tile(whole, (len(multipliers), 1, 1))
            sums[:, 1] = inner(multipliers, features[1])
            if self.signs and not self.signs.permutes:  # they have sizes too
                sums[:, 0] = inner(multipliers**2, features[0])
            return sums

        function = multiplied if self.signs else counted
        return Node(function, self.weights, roundings=0, width=whole.size, cost=0.1 * flat.size)

    def _fallback(self, run: Resampling) -> BootstrapT | None:
        if not (run.count and run.sampler.draws_alone):
            return BootstrapT(freedom=self.freedom)
        if not self.weights:
            return BootstrapT(freedom=np.fmin(self.freedom, self._pulls.effective_units))
        return None

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        other = self._fallback(run)
        own = [estimate.node, self._sums, *filter(None, [self.usual_error])]
        return other.needs(estimate, run) if other else own

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        if other := self._fallback(run):
            return other.limits(estimate, run)
        pulls, gaps = self._pulls, run.gaps(estimate.node)
        own, shared, rest, information = np.split(run.values(self._sums), 4, axis=1)
        # The sum of (change - share * gap)^2: the refit takes that much from each residual.
        shifts = gaps / np.where(pulls.error > 0, pulls.error, np.inf)
        squares = np.maximum(own + shifts * (shifts * rest - 2 * shared), 0)
        growth = 1 / np.sqrt(information)
        if self.usual_error:
            growth = run.values(self.usual_error) / run.observe(self.usual_error)[0]
        errors = np.sqrt(squares / information) * growth * pulls.error
        freedom = np.fmin(self.freedom, pulls.freedom)
        return by_errors(estimate, run, gaps, errors, pulls.error[None], freedom)
