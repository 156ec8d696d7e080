"""A model's data in its basis, and its fits to resamples."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node, as_observed
from permformula.records import cached_property, record
from permformula.schemes.samplers import Sampler
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.basis import Basis, prepared
from permformula.statistics.regression.clusters import Clusters, Copies
from permformula.statistics.regression.fits import Fit
from permformula.statistics.regression.newton import CONVERGED
from permformula.statistics.regression.projection import Projection
from permformula.statistics.regression.span import Span
from permformula.statistics.regression.wild import multipliers


class Regression:
    """For `lm`, the responses are centred, scaled and weighted; `units` and `level` undo that."""

    def __init__(
        self,
        basis: Basis,
        y: Array,
        family: str,
        offset: Array,
        prior: Array,
        dimensions: int | None = None,
    ) -> None:
        """`dimensions` is how many the responses can vary in, if they lie in one stratum."""
        self.basis, self.family, self.is_linear = basis, family, family == "gaussian"
        self.cases, self.freedom = y.shape[1], (dimensions or y.shape[1]) - basis.rank
        self.freedom -= basis.absorbed.rank if basis.absorbed else 0
        if self.is_linear:
            y = y - offset if offset.any() else y
            self.y, self.level, self.units, noise = prepared(y, basis.centres, basis.root_weights)
            self.offset, self.prior = np.zeros(self.cases), np.ones(self.cases)
            size = np.sqrt(np.einsum("ij,ij->i", self.y, self.y))
            self.noise = noise * self.cases**0.5 + (basis.noise + EPS * self.cases**0.5) * size
        else:
            self.y, self.level, self.units = y, np.zeros(len(y)), np.ones(len(y))
            self.offset, self.prior = offset, prior
            self.noise = np.full(len(y), 1e-11 * self.cases**0.5)

    @cached_property
    def coordinates(self) -> Array:
        """Of the fit to the observed data: responses by rank."""
        if self.is_linear:
            return self.y @ self.basis.rows.T
        return as_observed(self._first_fit.coefficients)[0].T

    @cached_property
    def _first_fit(self) -> Fit:
        eased = (self.y * self.prior + 0.5) / (self.prior + (self.family == "binomial"))
        guess = np.log(eased / (1 - eased) if self.family == "binomial" else eased) - self.offset
        return Fit(self, self.basis.rows, self.y, guess @ self.basis.rows.T)

    @cached_property
    def is_separated(self) -> bool:
        """Whether a glm runs off to infinity. Its coordinates are then a point on the way."""
        return not self.is_linear and bool(as_observed(self._first_fit.is_partial).any())

    @cached_property
    def start(self) -> Array:
        """For the fits to resamples."""
        return self._first_fit.start if self.is_separated else self.coordinates

    @cached_property
    def residuals(self) -> Array:
        return self.outside(self.coordinates)

    def outside(self, coordinates: Array) -> Array:
        """What a fit with these coordinates leaves of the responses."""
        fitted = coordinates @ self.basis.rows
        return np.subtract(self._beyond_effects, fitted, out=fitted)

    @cached_property
    def _beyond_effects(self) -> Array:
        return self.basis.unabsorbed(self.y)

    @cached_property
    def unexplained(self) -> Array:
        squares = np.einsum("ij,ij->i", self.residuals, self.residuals)
        return squares * (squares > (4 * self.noise) ** 2)

    @cached_property
    def linearised(self) -> list[tuple[Span, Array, Array]]:
        """As least squares: the span; from coordinates to the cases' weights; and the residuals.

        A glm has one for each response: that of the last step of its fit.
        """
        if self.is_linear:
            residuals = self.residuals * (self.unexplained > 0)[:, None]
            return [(self.basis.span, self.basis.rows, residuals)]
        return [self._weighted(*own) for own in self._first_fit.working()]

    def _weighted(self, x: Array, residuals: Array, variances: Array) -> tuple[Span, Array, Array]:
        roots, effects = np.sqrt(np.nan_to_num(variances) + 1e-100), self.basis.absorbed
        effects = effects and Absorbed([effects.levels], roots)
        x = effects.residuals(x * roots) if effects else x * roots
        left, sizes, rows = np.linalg.svd(x, full_matrices=False)
        known = sizes > 1e-6 * np.sqrt(variances.mean())
        to_cases = left[: self.basis.rank, known] / sizes[known] @ rows[known]
        return Span(rows[known], effects), to_cases, residuals[None] / roots

    @cached_property
    def error_roundings(self) -> float:
        """The rounding error of a standard error, in units of its last place."""
        if not self.is_linear:
            return CONVERGED / EPS
        sizes = np.where(self.unexplained > 0, self.unexplained**0.5, np.inf)
        return 4 + float(np.max(self.noise / sizes)) / EPS


@record
class Refits:
    """Fits of the model, or of parts of it, to resamples that treat all its terms alike."""

    model: Regression
    y: Any = None
    counts: Any = None
    extras: Any = None
    basis: Node | None = None  # where the design itself is redrawn
    labels: Node | None = None  # of the clusters, where the cases are not the data's own
    copies: Node | int = 0  # of clusters, where each has an absorbed effect of its own
    signs: Sampler | None = None  # in a wild bootstrap, what multiplies the residuals
    cluster_of_case: Array | None = None  # where the `counts` are of clusters
    _fits: dict[bytes | None, Fit | Projection] = field(default_factory=dict)

    @cached_property
    def freedom(self) -> Node | int:
        """Of the residuals. A resample may have other cases than the data, and a lower rank."""
        if self.counts is None and self.basis is None:
            return self.model.freedom
        return self.fit().freedom

    @cached_property
    def drawn(self) -> Copies | None:
        if self.counts is None:
            return None
        codes = self.cluster_of_case
        return Copies(self.counts, None if codes is None else Clusters(codes))

    @cached_property
    def multipliers(self) -> Node | None:
        """Of a wild bootstrap: resamples by units."""
        return multipliers(self.signs, len(self.signs.units)) if self.signs else None

    def fit(self, subspace: Array | None = None) -> Fit | Projection:
        key = None if subspace is None else subspace.tobytes()
        if key not in self._fits:
            rows = np.eye(self.model.basis.rank) if subspace is None else subspace
            self._fits[key] = self._fitted(rows)
        return self._fits[key]

    def _fitted(self, rows: Array) -> Fit | Projection:
        model = self.model
        y = model.y[None] if self.y is None else self.y
        if model.is_linear and self.counts is None and self.basis is None:
            return Projection(model, y, rows)
        fixed, moving = rows @ model.basis.rows, None
        if self.basis is not None:
            fixed, moving = fixed[:0], self.basis
            if not np.array_equal(rows, np.eye(model.basis.rank)):
                moving = Node(np.matmul, rows, self.basis, roundings=0)
        start = model.start @ rows.T
        return Fit(
            model, fixed, y, start, moving, self.drawn, self.extras, self.labels, self.copies
        )
