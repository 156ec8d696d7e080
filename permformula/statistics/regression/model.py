"""A model's data in its basis, and its fits to resamples."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node, as_observed
from permformula.records import cached_property, record
from permformula.statistics.regression import fitting
from permformula.statistics.regression.basis import Basis, prepared

FAMILIES = {"gaussian": fitting.GAUSSIAN, "binomial": fitting.BINOMIAL, "poisson": fitting.POISSON}
UNKNOWN = 1e-13  # the squared share in unknown directions that is more than rounding


class Regression:
    """For `lm`, the responses are centred, scaled and weighted; `units` and `level` undo that."""

    def __init__(self, basis: Basis, y: Array, family: str, offset: Array, prior: Array) -> None:
        self.basis, self.family, self.is_linear = basis, family, family == "gaussian"
        self.cases, self.freedom = y.shape[1], y.shape[1] - basis.rank
        if self.is_linear:
            y = y - offset if offset.any() else y
            self.y, self.level, self.units, noise = prepared(y, basis.intercept, basis.root_weights)
            self.offset, self.prior = np.zeros(self.cases), np.ones(self.cases)
            size = np.sqrt(np.einsum("ij,ij->i", self.y, self.y))
            self.noise = noise * self.cases**0.5 + (basis.noise + EPS * self.cases**0.5) * size
        else:
            self.y, self.level, self.units = y, np.zeros(len(y)), np.ones(len(y))
            self.offset, self.prior = offset, prior

    @cached_property
    def coordinates(self) -> Array:
        """Of the fit to the observed data: responses by rank."""
        if self.is_linear:
            return self.y @ self.basis.rows.T
        eased = (self.y * self.prior + 0.5) / (self.prior + (self.family == "binomial"))
        guess = np.log(eased / (1 - eased) if self.family == "binomial" else eased) - self.offset
        fit = Fit(self, self.basis.rows, self.y, guess @ self.basis.rows.T)
        return np.where(
            as_observed(fit.is_partial)[0].T, np.nan, as_observed(fit.coefficients)[0].T
        )

    @cached_property
    def residuals(self) -> Array:
        return self.outside(self.coordinates)

    def outside(self, coordinates: Array) -> Array:
        """What a fit with these coordinates leaves of the responses."""
        fitted = coordinates @ self.basis.rows
        return np.subtract(self.y, fitted, out=fitted)

    @cached_property
    def unexplained(self) -> Array:
        squares = np.einsum("ij,ij->i", self.residuals, self.residuals)
        return squares * (squares > (4 * self.noise) ** 2)


@record
class Fitted:
    """A batch of fits, as `fitting.fill_fits` leaves them: resamples by responses by the rest."""

    vectors: Array
    matrices: Array
    facts: Array

    @cached_property
    def partial(self) -> tuple[Array, ...]:
        """The fits that leave something unknown."""
        return np.nonzero(self.facts[..., 2])

    def _needs(self, rows: Array, kind: int) -> Array:
        """Whether each row reaches into these unknown directions: partial fits by rows."""
        unknown = self.matrices[:, :, kind][self.partial]
        size = np.einsum("fii->f", unknown)[:, None] * np.einsum("ij,ij->i", rows, rows)
        return np.einsum("fij,ij->fi", rows @ unknown, rows) > UNKNOWN * size

    def values(self, rows: Array) -> Array:
        """Resamples by rows by responses. One that diverges in no clear direction is undefined."""
        values = self.vectors[:, :, 0] @ rows.T
        if len(self.partial[0]):
            heading = self.vectors[:, :, 1][self.partial]
            slopes = heading @ rows.T
            sizes = np.outer(np.linalg.norm(heading, axis=1), np.linalg.norm(rows, axis=1))
            limits = np.where(np.abs(slopes) > 1e-4 * sizes, np.copysign(np.inf, slopes), np.nan)
            own = np.where(self._needs(rows, fitting.DIVERGING), limits, values[self.partial])
            values[self.partial] = np.where(self._needs(rows, fitting.LOST), np.nan, own)
        return values.transpose(0, 2, 1)

    def errors(self, rows: Array) -> Array:
        variances = np.einsum("bcij,ij->bci", rows @ self.matrices[:, :, 3], rows)
        if len(self.partial[0]):
            own = np.where(self._needs(rows, fitting.DIVERGING), np.inf, variances[self.partial])
            own[self._needs(rows, fitting.LOST) | self._needs(rows, fitting.LONE)] = np.nan
            variances[self.partial] = own
        return np.sqrt(np.maximum(variances, 0)).transpose(0, 2, 1)

    def wald(self, rows: Array, gaps: Array) -> Array:
        """The F of as much of these rows as each fit can estimate. `gaps` are its coefficients'."""
        values = gaps.transpose(0, 2, 1) @ rows.T
        covariance = rows @ self.matrices[:, :, 3] @ rows.T
        tested = np.full(values.shape[:2], float(len(rows)))
        if len(self.partial[0]):
            lost = self.matrices[:, :, fitting.LOST][self.partial]
            shares, axes = np.linalg.eigh(rows @ lost @ rows.T)
            known = shares <= UNKNOWN * np.einsum("fii->f", lost)[:, None]
            axes = (axes * known[:, None]).transpose(0, 2, 1)
            values[self.partial] = np.einsum("fij,fj->fi", axes, values[self.partial])
            own = axes @ covariance[self.partial] @ axes.transpose(0, 2, 1)
            covariance[self.partial] = own + ~known[:, None] * np.eye(len(rows))
            lone = self.matrices[:, :, fitting.LONE][self.partial]
            reach = np.einsum("fij,fij->f", axes @ rows @ lone, axes @ rows)
            is_lone = reach > UNKNOWN * np.einsum("fii->f", lone)
            tested[self.partial] = np.where(is_lone, np.nan, known.sum(axis=1))
        squares = np.einsum("bci,bcij,bcj->bc", values, inverted(covariance, 0.0), values)
        return (squares / tested)[:, None]


@record
class Fit:
    """The model fitted again to each resample. Any of its inputs may be a node, of any length."""

    model: Regression
    fixed: Array  # the design's rows that stay as they are
    y: Any  # responses by cases
    start: Array  # responses by coefficients
    moving: Any = None  # further rows of the design
    counts: Any = None
    extras: Any = None  # the offset and prior weights, where they move with the response
    robust: bool = False

    @cached_property
    def _fitted(self) -> Node:
        model, start, robust = self.model, np.ascontiguousarray(self.start), self.robust
        (responses, p), family = start.shape, FAMILIES[model.family]
        fixed, start = np.ascontiguousarray(self.fixed), start * (not model.is_linear)

        def fit(y: Array, moving: Array | None, counts: Array | None, extras: Array) -> Fitted:
            y, extras = (v if v.ndim == 3 else v[None] for v in (y, extras))
            n = y.shape[2]
            moving = np.empty((1, 0, n)) if moving is None else np.ascontiguousarray(moving, float)
            counts = np.ones((1, n)) if counts is None else np.ascontiguousarray(counts, float)
            cases = np.empty((max(len(y), len(extras)), 3, n))
            cases[:, 1:] = extras
            size = max(len(cases), len(moving), len(counts))
            out = [np.zeros((responses, size, *shape)) for shape in ((2, p), (4, p, p), (3,))]
            for c in range(responses):
                cases[:, 0], own = y[:, c], [part[c] for part in out]
                fitting.fill_fits(fixed, moving, cases, counts, start[c], family, robust, *own)
            return Fitted(*(part.swapaxes(0, 1) for part in out))

        extras, n = self.extras, model.cases
        if extras is None:
            is_plain = model.is_linear or not (model.offset.any() or (model.prior != 1).any())
            extras = np.array([[0.0], [1.0]] if is_plain else [model.offset, model.prior])
        cost = responses * n * (1 + p * p / 8 * (1 + 8 * robust)) * (1 if model.is_linear else 12)
        width = max(n * (1 + 2 * isinstance(self.y, Node)), 4 * responses * p * p)
        inputs = (self.y, self.moving, self.counts, extras)
        return Node(fit, *inputs, roundings=0, width=width, cost=cost + p**3, batch=64)

    @cached_property
    def _noise(self) -> Array:
        return self.model.noise if self.model.is_linear else np.array(1e-11 * self.model.cases**0.5)

    @cached_property
    def _error_roundings(self) -> float:
        model = self.model
        if not model.is_linear:
            return fitting.CONVERGED / EPS
        sizes = np.where(model.unexplained > 0, model.unexplained**0.5, np.inf)
        return 4 + float(np.max(model.noise / sizes)) / EPS

    @cached_property
    def coefficients(self) -> Node:
        """Resamples by coordinates by responses: one best fit, or the last step on the way."""
        return Node(
            lambda fits: fits.vectors[:, :, 0].transpose(0, 2, 1), self._fitted, noise=self._noise
        )

    @cached_property
    def deviance(self) -> Node:
        model = self.model
        noise = 2 * self._noise * model.unexplained**0.5 if model.is_linear else self._noise
        return Node(
            lambda fits: fits.facts[:, None, :, 0],
            self._fitted,
            noise=noise,
            roundings=4 * model.cases**0.5,
        )

    @cached_property
    def freedom(self) -> Node:
        """Of the residuals: each resample's cases, less its rank."""
        return Node(lambda fits: fits.facts[:, None, :, 1], self._fitted, roundings=0)

    @cached_property
    def is_partial(self) -> Node:
        return Node(lambda fits: fits.facts[:, None, :, 2] > 0, self._fitted, roundings=0)

    def along(self, rows: Array) -> Node:
        """These combinations of the coefficients: resamples by rows by responses."""
        noise = np.linalg.norm(rows, axis=1)[:, None] * self._noise
        return Node(Fitted.values, self._fitted, rows, noise=noise, roundings=2)

    def errors(self, rows: Array) -> Node:
        return Node(Fitted.errors, self._fitted, rows, roundings=self._error_roundings)

    def wald(self, rows: Array, centre: Array | float = 0.0) -> Node:
        """The F for these orthonormal rows jointly, against the coordinates `centre`."""
        gaps = Node(np.subtract, self.coefficients, centre)
        return Node(Fitted.wald, self._fitted, rows, gaps, roundings=2 * self._error_roundings)


def inverted(matrices: Array, floor: float) -> Array:
    """Over the last two axes; NaN where a pivot is no more than the floor."""
    if matrices.shape[-1] == 1:
        return 1 / np.where(matrices > floor, matrices, np.nan)
    inverses = np.array(matrices, order="C")
    fitting.invert_each(inverses.reshape(-1, *inverses.shape[-2:]), floor)
    return inverses


@record
class Refits:
    """Fits of the model, or of parts of it, to resamples that treat all its terms alike."""

    model: Regression
    y: Any = None
    counts: Any = None
    extras: Any = None
    basis: Node | None = None  # where the design itself is redrawn
    _fits: dict[tuple[bytes | None, bool], Fit] = field(default_factory=dict)

    @cached_property
    def freedom(self) -> Node | int:
        """Of the residuals. A resample may have other cases than the data, and a lower rank."""
        if self.counts is None and self.basis is None:
            return self.model.freedom
        return self.fit().freedom

    def fit(self, subspace: Array | None = None, robust: bool = False) -> Fit:
        key = (None if subspace is None else subspace.tobytes(), robust)
        if key not in self._fits:
            model = self.model
            rows = np.eye(model.basis.rank) if subspace is None else subspace
            fixed, moving = rows @ model.basis.rows, None
            if self.basis is not None:
                fixed, moving = fixed[:0], Node(np.matmul, rows, self.basis, roundings=0)
            start = model.coordinates @ rows.T
            y = model.y if self.y is None else self.y
            self._fits[key] = Fit(model, fixed, y, start, moving, self.counts, self.extras, robust)
        return self._fits[key]
