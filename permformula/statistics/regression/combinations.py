"""A coefficient, or any sum of them such as a prediction: its resamples, errors and interval."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.method import Method, Refused
from permformula.engine.graph import Node, as_observed
from permformula.records import cached_property, record
from permformula.schemes.samplers import Flip
from permformula.statistics.combine import side_by_side
from permformula.statistics.quantity import UnfitError
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.model import Refits
from permformula.statistics.regression.robust import Sandwich
from permformula.statistics.regression.span import times
from permformula.statistics.regression.wild import WildClusters, multipliers
from permformula.statistics.regression.wild_interval import InvertedWild

_ONE_CLUSTER = Refused(
    "A coefficient rests on a single cluster, as when only one is treated, so the spread between "
    "the clusters cannot measure its error.",
    "If that one was chosen by chance, write shuffle(cluster=) | confint(); in a panel, add along= "
    "with the column of times.",
)


@record
class Combination:
    refits: Refits
    row: Array  # from a fit's coordinates to its value
    has_intercept: bool  # so it gets back what centring took from the response

    @cached_property
    def value(self) -> Node:
        model, signs = self.refits.model, self.refits.signs
        units, level = model.units, model.level * self.has_intercept
        if not isinstance(signs, Flip) or signs.unit_of_row is None:
            return Node(lambda v: v / units + level, self.refits.fit().along(self.row[None]))
        clusters, estimate = Clusters(signs.unit_of_row), model.coordinates @ self.row
        sums = clusters.sums(self.row @ model.basis.rows * model.residuals).T
        return Node(
            lambda v: (estimate + times(v, sums)[:, None]) / units + level,
            multipliers(signs, clusters.count),
            noise=model.noise * np.linalg.norm(self.row) / units,
        )

    def error(self, sandwich: Sandwich | None) -> Node:
        errors = self.refits.fit().errors(self.row[None], sandwich)
        return Node(np.divide, errors, self.refits.model.units)

    def interval(self, clusters: Clusters | None) -> Method:
        """By errors that allow for unequal spreads, and for any clusters."""
        model, signs, sandwich = self.refits.model, self.refits.signs, Sandwich(clusters)
        if not (clusters and signs):
            freedom = clusters.count - 1 if clusters else model.freedom
            try:
                errors = self.error(sandwich)
            except UnfitError as unfit:
                return Refused(*unfit.args)
            return BootstrapT(errors, freedom if model.is_linear or clusters else np.inf)
        observed = Combination(Refits(model), self.row, self.has_intercept)
        if np.isnan(error := as_observed(observed.error(sandwich))[0]).all():
            return _ONE_CLUSTER
        tested = self.row[None] / np.linalg.norm(self.row) @ model.basis.rows
        wild = WildClusters(model.basis.span, model.freedom, tested, clusters, signs, sandwich)
        numbers = side_by_side([wild.against_any_value(own) for own in model.residuals])
        return InvertedWild(numbers, error)
