"""A coefficient, or any sum of them such as a prediction: its resamples, errors and interval."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.method import Method, Refused
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.schemes.samplers import Flip, Sampler
from permformula.statistics.combine import side_by_side
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.model import Refits
from permformula.statistics.regression.pivot import CoefficientT
from permformula.statistics.regression.robust import Sandwich
from permformula.statistics.regression.span import times
from permformula.statistics.regression.wild import WildClusters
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
        refits, model, signs = self.refits, self.refits.model, self.refits.signs
        units, level = model.units, model.level * self.has_intercept
        if not isinstance(signs, Flip):
            return Node(lambda v: v / units + level, refits.fit().along(self.row[None]))
        estimate, sums = model.coordinates @ self.row, self.row @ model.basis.rows * model.residuals
        if signs.unit_of_row is not None:
            sums = Clusters(signs.unit_of_row).sums(sums)
        return Node(
            lambda v: (estimate + times(v, sums.T)[:, None]) / units + level,
            refits.multipliers,
            noise=model.noise * np.linalg.norm(self.row) / units,
            width=len(sums),
            cost=0.1 * sums.size,
        )

    def error(self, sandwich: Sandwich | None) -> Node:
        errors = self.refits.fit().errors(self.row[None], sandwich)
        return Node(np.divide, errors, self.refits.model.units)

    def interval(self, clusters: Clusters | None) -> Method:
        """By errors that allow for unequal spreads, and for any clusters."""
        refits, model = self.refits, self.refits.model
        if clusters and refits.signs:
            return self._inverted_wild(clusters, refits.signs)
        freedom: float = model.freedom if model.is_linear else np.inf
        freedom = clusters.count - 1 if clusters else freedom
        if self._needs_own_errors(clusters):
            return BootstrapT(self.error(Sandwich(clusters)), freedom)
        weights = refits.multipliers
        if refits.drawn and refits.basis is None:
            weights, clusters = refits.drawn.of_units, refits.drawn.clusters
        return CoefficientT(
            freedom=freedom,
            signs=refits.signs,
            model=model,
            row=self.row,
            clusters=clusters,
            weights=weights,
            usual_error=None if model.is_linear else self.error(None),
        )

    def _needs_own_errors(self, clusters: Clusters | None) -> bool:
        """Whether each resample works out its whole sandwich."""
        refits, model = self.refits, self.refits.model
        if not (model.is_linear or clusters or model.basis.absorbed):
            return True  # which costs little beside a glm's fit, and gives shorter intervals
        if refits.basis is not None or refits.signs:
            return False
        # Residuals are drawn; or the user's own draws are of cases, though these are in clusters.
        return not refits.drawn or bool(clusters and not refits.drawn.clusters)

    def _inverted_wild(self, clusters: Clusters, signs: Sampler) -> Method:
        model, size = self.refits.model, np.linalg.norm(self.row)
        (span, rows, residuals), drawn = model.linearised[0], self.refits.multipliers
        tested, sandwich = self.row[None] / size @ rows, Sandwich(clusters)
        wild = WildClusters(span, model.freedom, tested, clusters, signs, sandwich, drawn)
        if np.isnan(error := wild.error(residuals) * size / model.units).all():
            return _ONE_CLUSTER
        numbers = side_by_side([wild.against_any_value(own) for own in model.residuals])
        return InvertedWild(numbers, error[None])
