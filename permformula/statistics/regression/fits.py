"""A model fitted again to each resample, where its design or its weights change."""

from __future__ import annotations

from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.engine.graph import Node, as_observed
from permformula.engine.threads import one_blas_thread
from permformula.records import cached_property, record
from permformula.statistics.quantity import UnfitError
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.clusters import Copies
from permformula.statistics.regression.designs import Designs, stacked
from permformula.statistics.regression.fitted import LONE, Fitted
from permformula.statistics.regression.least_squares import (
    least_squares,
    make_residuals,
    reweighted,
)
from permformula.statistics.regression.newton import Predictors, fit_glm
from permformula.statistics.regression.resampled_errors import Residuals
from permformula.statistics.regression.robust import Sandwich

if TYPE_CHECKING:
    from permformula.statistics.regression.model import Regression


@record
class _Tables:
    """A batch of resamples. In each array, one entry may serve them all."""

    designs: Designs
    y: Array  # resamples by responses by cases
    counts: Array
    leverage: Array  # in the levels whose means were taken out
    freedom: Array  # the cases, less any rank that the designs do not show

    def response(self, number: int) -> Array:
        return np.ascontiguousarray(self.y[:, number])


@record
class Fit:
    """Any of its inputs may be a node, and then of any length."""

    model: Regression
    fixed: Array  # the design's rows that stay as they are
    y: Any  # responses by cases
    start: Array  # responses by coefficients
    moving: Any = None  # further rows of the design
    counts: Copies | None = None
    extras: Any = None  # the offset and prior weights, where they move with the response
    labels: Any = None  # of the clusters, where the cases are not the data's own
    copies: Any = 0  # of clusters, where each has an effect of its own
    has_means: bool = True  # the largest absorbed factor has its means taken out, and no columns
    _covariances: dict[str, Node] = field(default_factory=dict)

    @cached_property
    def _factor(self) -> Absorbed | None:
        return self.model.basis.absorbed if self.has_means else None

    @cached_property
    def _effects(self) -> Array:
        """The columns of the other absorbed effects, which come last."""
        absorbed = self.model.basis.absorbed
        if not absorbed:
            return self.fixed[:0]
        size = absorbed.rank - (absorbed.size if self.has_means else 0)
        if size > limits.TERMS or size * len(absorbed.levels) > limits.DESIGN_CELLS:
            raise UnfitError(
                f"Each resample would be fitted with {size:,} columns for the absorbed effects, "
                "which is past the limits of a design.",
                "For lm(), write flip() or flip(cluster=), with | confint() for an interval.",
            )
        if self.has_means:
            return absorbed.other_rows
        return np.vstack([absorbed.first_rows, absorbed.other_rows])

    @cached_property
    def _size(self) -> int:
        return self.start.shape[1] + len(self._effects)

    @cached_property
    def _shared(self) -> Designs:
        """The columns before any that move."""
        stays = self.moving is None and len(self._effects)
        return Designs.sharing(np.vstack([self.fixed, self._effects]) if stays else self.fixed)

    @cached_property
    def _tables(self) -> Node:
        model, factor = self.model, self._factor

        def tables(y: Array, moving: Any, counts: Any, copies: Any) -> _Tables:
            y, n = stacked(y), y.shape[-1]
            counts = np.ones((1, n)) if counts is None else counts
            designs = self._shared if moving is None else self._shared.beside(moving, self._effects)
            freedom = np.einsum("bi->b", counts) - copies
            if not (factor and model.is_linear):
                return _Tables(designs, y, counts, np.zeros((1, n)), freedom)
            totals = factor.totals(counts)
            x, y = (factor.demeaned(own, counts, totals) for own in (designs.whole, y))
            leverage = factor.root**2 / np.where(totals > 0, totals, np.inf).take(factor.levels, 1)
            return _Tables(Designs.apart(x), y, counts, leverage, freedom - (totals > 0).sum(1))

        rows = 3.0
        if factor or (self.moving is not None and not len(self.fixed)):
            rows = max(3, self._size / 4)
        inputs = (self.y, self.moving, self.counts and self.counts.of_cases, self.copies)
        return Node(tables, *inputs, roundings=0, width=rows * model.cases, batch=16)

    def _node(self, function: Any, *inputs: Any, steps: float) -> Node:
        responses, p, cases = len(self.start), self._size, self.model.cases
        cost = responses * steps * (cases * (1 + p * p / 16) + p**3)
        width = responses * max(p * p, cases)
        return Node(function, self._tables, *inputs, roundings=0, width=width, cost=cost)

    @cached_property
    def _fitted(self) -> Node:
        if not self.model.is_linear:
            return Node(lambda fits: Fitted.side_by_side(fits[0]), self._glm_fits, roundings=0)
        return self._from_sums() or self._node(self._from_tables, steps=1)

    def _from_tables(self, tables: _Tables) -> Fitted:
        designs, counts = tables.designs, tables.counts
        scores = [designs.dots(counts * y) for y in tables.y.swapaxes(0, 1)]
        means = np.einsum("bi->b", counts) / counts.shape[1]
        return least_squares(designs.gram(counts), np.stack(scores, 1), means, tables.freedom)

    def _from_sums(self) -> Node | None:
        """The shortcut, where only the counts change. They leave a cluster's own means alone."""
        counts, factor = self.counts, self._factor
        if not counts or self.moving is not None or isinstance(self.y, Node):
            return None
        if factor and not (counts.clusters and counts.clusters.contain(factor.levels)):
            return None
        x, y = np.vstack([self.fixed, self._effects]), self.y.reshape(-1, self.model.cases)
        return reweighted(x, y, counts, factor.levels if factor else None, self.copies)

    @cached_property
    def _glm_fits(self) -> Node:
        """For each response, its fits; and where they stand."""
        model, is_binomial = self.model, self.model.family == "binomial"
        starts = np.hstack([self.start, np.zeros((len(self.start), len(self._effects)))])
        extras = self.extras
        if extras is None:
            extras = np.array([[model.offset, model.prior]])

        def fit(tables: _Tables, extras: Array) -> tuple[list[Fitted], list[Predictors]]:
            designs, fits, ends = tables.designs, [], []
            size = max(len(designs), len(tables.y), len(tables.counts), len(extras))
            for c, start in enumerate(starts):
                eta, weights = np.empty((2, size, tables.y.shape[2]))
                np.add(designs.fitted(np.tile(start, (len(designs), 1))), extras[:, 0], out=eta)
                np.multiply(tables.counts, extras[:, 1], out=weights)
                ends.append(Predictors(is_binomial, tables.response(c), eta, weights))
                with one_blas_thread:
                    fits.append(fit_glm(designs, ends[-1], start, self._factor, tables.freedom))
            return fits, ends

        return self._node(fit, extras, steps=12)

    def working(self) -> list[tuple[Array, Array, Array]]:
        """A glm's fit to the data: for each response, the design, residuals and variances."""
        x = self._shared.whole[0]
        return [(x, *own.working()[0][:, 0]) for own in as_observed(self._glm_fits)[1]]

    @cached_property
    def _left(self) -> Node:
        """What a linear model leaves, for each response: see `Predictors.working`; the deviance."""

        def left(tables: _Tables, fits: Fitted) -> tuple[list[tuple[Array, Array]], Array]:
            working, deviances = [], np.empty(fits.freedom.shape[::-1])
            for c, deviance in enumerate(deviances):
                values = tables.designs.fitted(fits.coefficients[:, c])
                make_residuals(tables.response(c), tables.counts, values, deviance)
                working.append((values, tables.counts))
            return working, deviances.T

        return self._node(left, self._fitted, steps=1)

    @cached_property
    def _deviance(self) -> Node:
        """Resamples by responses."""
        if self.model.is_linear:
            return Node(lambda left: left[1], self._left, roundings=0)
        return Node(
            lambda fits: np.column_stack([own.deviance for own in fits[1]]),
            self._glm_fits,
            roundings=0,
            cost=10 * self.model.y.size,
        )

    def _needs_columns(self, sandwich: Sandwich) -> bool:
        """For the absorbed factor too, whose means the sandwich would change."""
        absorbed, clusters = self.model.basis.absorbed, sandwich.clusters
        if not (absorbed and self.has_means):
            return False
        if not self.model.is_linear:
            return True
        return bool(clusters and sandwich.is_jackknife and not clusters.contain(absorbed.levels))

    def _with_covariance(self, sandwich: Sandwich | None) -> Node:
        name, is_linear = sandwich.name if sandwich else "", self.model.is_linear
        if name in self._covariances:
            return self._covariances[name]
        if sandwich is None and is_linear:
            node = Node(self._classical, self._fitted, self._deviance, roundings=0)
        elif sandwich is None:
            node = self._fitted
        elif self._needs_columns(sandwich):
            node = replace(self, has_means=False, _covariances={})._with_covariance(sandwich)
        elif is_linear:
            working = Node(lambda left: left[0], self._left, roundings=0)
            inputs = (self._fitted, working, sandwich, self.labels, self._deviance)
            node = self._node(self._robust, *inputs, steps=2)
        else:
            working = Node(
                lambda fits: [at.working()[0] for at in fits[1]], self._glm_fits, roundings=0
            )
            node = self._node(self._robust, self._fitted, working, sandwich, self.labels, steps=2)
        return self._covariances.setdefault(name, node)

    @staticmethod
    def _classical(fits: Fitted, deviance: Array) -> Fitted:
        variance = deviance / np.where(fits.freedom > 0, fits.freedom, np.nan)
        return replace(fits, scale=variance[..., None])

    @staticmethod
    def _robust(
        tables: _Tables,
        fits: Fitted,
        working: list[Any],
        sandwich: Sandwich,
        labels: Any,
        deviance: Array | None = None,
    ) -> Fitted:
        """A linear model gives its `deviance`."""
        matrices, unknown = np.empty(fits.matrices.shape), fits.unknown.copy()
        scale, clusters = np.ones(fits.freedom.shape), sandwich.clusters
        for c, (residuals, variances) in enumerate(working):
            own = Residuals(
                tables.designs, fits.matrices[:, c], residuals, variances, tables.counts
            )
            if clusters is None:
                matrices[:, c], unknown[:, c, LONE] = own.hc3(tables.leverage)
                continue
            found = own.by_cluster(clusters, labels, sandwich.is_jackknife)
            matrices[:, c], unknown[:, c, LONE], count = found
            if not sandwich.is_jackknife:
                scale[:, c] = count / (count - 1)
        if deviance is not None:
            scale *= deviance > 0  # a perfect fit has no error, whatever rounding leaves
            if not sandwich.is_jackknife:
                scale *= (tables.counts.sum(axis=1, keepdims=True) - 1) / fits.freedom
        is_partial = fits.is_partial | (np.einsum("bcjj->bc", unknown[:, :, LONE]) > 0)
        return replace(
            fits, matrices=matrices, unknown=unknown, is_partial=is_partial, scale=scale[..., None]
        )

    @cached_property
    def coefficients(self) -> Node:
        """Resamples by coordinates by responses: one best fit, or the last step on the way."""
        p = self.start.shape[1]
        return Node(
            lambda fits: fits.coefficients[:, :, :p].swapaxes(1, 2),
            self._fitted,
            noise=self.model.noise,
        )

    @cached_property
    def deviance(self) -> Node:
        model = self.model
        noise = 2 * model.noise * model.unexplained**0.5 if model.is_linear else model.noise
        return Node(
            lambda deviance: deviance[:, None],
            self._deviance,
            noise=noise,
            roundings=4 * model.cases**0.5,
        )

    @cached_property
    def freedom(self) -> Node:
        """Of the residuals: each resample's cases, less its rank."""
        return Node(lambda fits: fits.freedom[:, None], self._fitted, roundings=0)

    @cached_property
    def is_partial(self) -> Node:
        return Node(lambda fits: fits.is_partial[:, None], self._fitted, roundings=0)

    def along(self, rows: Array) -> Node:
        """These combinations of the coefficients: resamples by rows by responses."""
        noise = np.linalg.norm(rows, axis=1)[:, None] * self.model.noise
        return Node(Fitted.values, self._fitted, rows, noise=noise, roundings=2)

    def errors(self, rows: Array, sandwich: Sandwich | None = None) -> Node:
        fits = self._with_covariance(sandwich)
        return Node(Fitted.errors, fits, rows, roundings=self.model.error_roundings)

    def wald(
        self, rows: Array, sandwich: Sandwich | None = None, centre: Array | None = None
    ) -> Node:
        """The F for these orthonormal rows jointly, against the coordinates `centre`."""
        gaps = Node(np.subtract, self.coefficients, 0 if centre is None else centre)
        fits = self._with_covariance(sandwich)
        return Node(Fitted.wald, fits, rows, gaps, roundings=2 * self.model.error_roundings)
