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
        return as_observed(fit.coefficients)[0].T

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
class Fit:
    """The model fitted again to each resample. Any of its inputs may be a node."""

    model: Regression
    fixed: Array  # the design's rows that stay as they are
    y: Any  # responses by cases
    start: Array  # responses by coefficients
    moving: Any = None  # further rows of the design
    counts: Any = None
    extras: Any = None  # the offset and prior weights, where they move with the response
    robust: bool = False

    @cached_property
    def _packed(self) -> Node:
        model, start, robust = self.model, np.ascontiguousarray(self.start), self.robust
        (responses, p), n, family = start.shape, model.cases, FAMILIES[model.family]
        fixed, start = np.ascontiguousarray(self.fixed), start * (not model.is_linear)

        def fit(y: Array, moving: Array, counts: Array, extras: Array) -> Array:
            y, extras = (v if v.ndim == 3 else v[None] for v in (y, extras))
            out = np.empty((responses, max(len(y), len(moving), len(counts)), p + p * p + 1))
            cases = np.empty((len(y), 3, n))
            cases[:, 1:] = extras
            moving, counts = np.ascontiguousarray(moving), np.ascontiguousarray(counts, float)
            for c in range(responses):
                cases[:, 0] = y[:, c]
                fitting.fill_fits(fixed, moving, cases, counts, start[c], family, robust, out[c])
            return out.transpose(1, 2, 0)

        inputs = (
            self.y,
            np.empty((1, 0, n)) if self.moving is None else self.moving,
            np.ones((1, n)) if self.counts is None else self.counts,
            np.array([model.offset, model.prior]) if self.extras is None else self.extras,
        )
        cost = responses * n * (1 + p * p / 8 * (1 + 8 * robust)) * (1 if model.is_linear else 12)
        width = max(n * (1 + 2 * isinstance(self.y, Node)), responses * p * p)
        return Node(fit, *inputs, roundings=0, width=width, cost=cost + p**3, batch=64)

    def _part(self, part: Any, noise: Array | float, roundings: float) -> Node:
        return Node(lambda packed: packed[:, part], self._packed, noise=noise, roundings=roundings)

    @cached_property
    def _noise(self) -> Array:
        return self.model.noise if self.model.is_linear else np.array(1e-11 * self.model.cases**0.5)

    @cached_property
    def coefficients(self) -> Node:
        """Resamples by coordinates by responses."""
        return self._part(slice(self.start.shape[1]), self._noise, 1)

    @cached_property
    def deviance(self) -> Node:
        model = self.model
        noise = 2 * self._noise * model.unexplained**0.5 if model.is_linear else self._noise
        return self._part(slice(-1, None), noise, 4 * model.cases**0.5)

    def along(self, rows: Array) -> Node:
        return Node(lambda coefficients: rows @ coefficients, self.coefficients)

    def covariance(self, rows: Array) -> Node:
        """Of `along(rows)`: resamples by rows by rows by responses."""
        p, model = self.start.shape[1], self.model

        def sandwiched(packed: Array) -> Array:
            whole = packed[:, p:-1].reshape(len(packed), p, p, -1)
            return (rows @ whole.transpose(0, 3, 1, 2) @ rows.T).transpose(0, 2, 3, 1)

        error = fitting.CONVERGED
        if model.is_linear:
            error = float(
                np.max(
                    model.noise / np.where(model.unexplained > 0, model.unexplained**0.5, np.inf)
                )
            )
        return Node(sandwiched, self._packed, roundings=4 + error / EPS)

    def errors(self, rows: Array) -> Node:
        return Node(lambda v: np.sqrt(np.einsum("biic->bic", v)), self.covariance(rows))

    def wald(self, rows: Array, centre: Array | float = 0.0) -> Node:
        """The F for these rows jointly."""

        def f(values: Array, covariance: Array) -> Array:
            inverses = inverted(covariance.transpose(0, 3, 1, 2), 0.0)
            gaps = values - centre
            return np.einsum("bic,bcij,bjc->bc", gaps, inverses, gaps)[:, None] / len(rows)

        return Node(f, self.along(rows), self.covariance(rows))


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
        """Of the residuals. Drawing clusters, or leaving one out, changes the number of cases."""
        if self.counts is None:
            return self.model.freedom
        rank = self.model.basis.rank
        return Node(
            lambda w: w.sum(axis=1, dtype=float)[:, None, None] - rank, self.counts, roundings=0
        )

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
