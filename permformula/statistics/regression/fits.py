"""A model fitted again to each resample, where its design or its weights change."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.statistics.quantity import UnfitError
from permformula.statistics.regression import fitting
from permformula.statistics.regression.absorbed import Absorbed, fill_demeaned
from permformula.statistics.regression.robust import Sandwich, wald
from permformula.statistics.regression.span import times

if TYPE_CHECKING:
    from permformula.statistics.regression.model import Regression

FAMILIES = {"gaussian": fitting.GAUSSIAN, "binomial": fitting.BINOMIAL, "poisson": fitting.POISSON}
UNKNOWN = 1e-13  # the squared share in unknown directions that is more than rounding


@record
class Fitted:
    """A batch of fits, as `fitting.fill_fits` leaves them: resamples by responses by the rest."""

    vectors: Array
    matrices: Array
    facts: Array  # and last, the factor that makes the covariance of its matrix

    def _padded(self, rows: Array) -> Array:
        """Any absorbed effects that needed columns come last."""
        lacking = self.vectors.shape[-1] - rows.shape[1]
        return np.pad(rows, [(0, 0), (0, lacking)]) if lacking else rows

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
        rows = self._padded(rows)
        values = np.einsum("bcj,ij->bci", self.vectors[:, :, 0], rows)
        if len(self.partial[0]):
            heading = self.vectors[:, :, 1][self.partial]
            slopes = heading @ rows.T
            sizes = np.outer(np.linalg.norm(heading, axis=1), np.linalg.norm(rows, axis=1))
            limits = np.where(np.abs(slopes) > 1e-4 * sizes, np.copysign(np.inf, slopes), np.nan)
            own = np.where(self._needs(rows, fitting.DIVERGING), limits, values[self.partial])
            values[self.partial] = np.where(self._needs(rows, fitting.LOST), np.nan, own)
        return values.transpose(0, 2, 1)

    def errors(self, rows: Array) -> Array:
        rows = self._padded(rows)
        variances = np.empty((*self.facts.shape[:2], len(rows)))
        flat = self.matrices[:, :, 3].reshape(*variances.shape[:2], -1)
        for i, row in enumerate(rows):
            variances[..., i] = times(flat, np.outer(row, row).reshape(-1, 1))[..., 0]
        variances *= self.facts[..., 3:]
        if len(self.partial[0]):
            own = np.where(self._needs(rows, fitting.DIVERGING), np.inf, variances[self.partial])
            own[self._needs(rows, fitting.LOST) | self._needs(rows, fitting.LONE)] = np.nan
            variances[self.partial] = own
        return np.sqrt(np.maximum(variances, 0)).transpose(0, 2, 1)

    def wald(self, rows: Array, gaps: Array) -> Array:
        """The F of as much of these rows as each fit can estimate. `gaps` are its coefficients'."""
        values, rows = gaps.transpose(0, 2, 1) @ rows.T, self._padded(rows)
        covariance = rows @ self.matrices[:, :, 3] @ rows.T * self.facts[..., 3:, None]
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
        return wald(values, covariance) * len(rows) / tested[:, None]


def _stacked(parts: list[Array]) -> Array:
    """Columns by cases, some of them for each resample, as one design for each."""
    parts = [part if part.ndim == 3 else part[None] for part in parts]
    parts = [part for part in parts if part.size] or parts[-1:]
    if len(parts) == 1:
        return np.require(parts[0], float, ["C", "W"])
    size = max(map(len, parts))
    whole = np.empty((size, sum(part.shape[1] for part in parts), parts[0].shape[2]))
    parts = [np.broadcast_to(part, (size, *part.shape[1:])) for part in parts]
    return np.concatenate(parts, axis=1, out=whole)


@record
class _Effects:
    """Absorbed effects in a refit. One factor has its means taken out, and the rest get columns."""

    absorbed: Absorbed
    has_means: bool

    @classmethod
    def of(cls, absorbed: Absorbed, sandwich: Sandwich | None) -> _Effects:
        clusters = sandwich.clusters if sandwich else None
        is_nested = bool(clusters and clusters.contain(absorbed.levels))
        # CR3 leaves a cluster out, which would change the means of levels that reach beyond it.
        has_means = is_nested or not (sandwich and clusters and sandwich.is_jackknife)
        size = absorbed.rank - (absorbed.size if has_means else 0)
        if size > limits.TERMS or size * len(absorbed.levels) > limits.DESIGN_CELLS:
            raise UnfitError(
                f"Each resample would be fitted with {size:,} columns for the absorbed effects, "
                "which is past the limits of a design.",
                "Write flip(cluster=) or flip(), with | confint() for an interval.",
            )
        return cls(absorbed, has_means)

    @cached_property
    def columns(self) -> Array:
        absorbed = self.absorbed
        if self.has_means:
            return absorbed.other_rows
        return np.vstack([absorbed.first_rows.toarray(), absorbed.other_rows])

    def demeaned(self, counts: Array, *parts: Array) -> tuple[list[Array], Array, Array]:
        """Also gives each case's leverage in its level, and how many levels each resample has."""
        root, levels, size = (
            self.absorbed.root[None],
            self.absorbed.levels[None],
            self.absorbed.size,
        )
        cells = levels + size * np.arange(len(counts))[:, None]
        totals = np.bincount(cells.ravel(), (counts * root**2).ravel(), len(cells) * size)
        outs = [np.empty((max(len(part), len(counts)), *part.shape[1:])) for part in parts]
        for part, out in zip(parts, outs, strict=True):
            fill_demeaned(part, counts, root, levels, totals.reshape(-1, size), out)
        leverage = root**2 / np.where(totals > 0, totals, np.inf)[cells]
        return outs, leverage, np.count_nonzero(totals.reshape(-1, size), axis=1)


@record
class Fit:
    """Any of its inputs may be a node, and then of any length."""

    model: Regression
    fixed: Array  # the design's rows that stay as they are
    y: Any  # responses by cases
    start: Array  # responses by coefficients
    moving: Any = None  # further rows of the design
    counts: Any = None
    extras: Any = None  # the offset and prior weights, where they move with the response
    sandwich: Sandwich | None = None

    @cached_property
    def _effects(self) -> _Effects | None:
        absorbed = self.model.basis.absorbed
        return _Effects.of(absorbed, self.sandwich) if absorbed else None

    @cached_property
    def _fitted(self) -> Node:
        model, extras, n = self.model, self.extras, self.model.cases
        if extras is None:
            is_plain = model.is_linear or not (model.offset.any() or (model.prior != 1).any())
            extras = np.array([[0.0], [1.0]] if is_plain else [model.offset, model.prior])
        responses, p = self.start.shape
        p += len(self._effects.columns) if self._effects else 0
        steps = (1 if model.is_linear else 12) + (3 if self.sandwich else 0)
        is_moving = self.moving is not None or self._effects is not None
        is_wide = is_moving or self.sandwich is not None or isinstance(self.y, Node)
        return Node(
            self._fit,
            *(self.y, self.moving, self.counts, extras),
            roundings=0,
            width=max(n * (1 + 2 * is_wide), n * p * is_moving / 4, responses * p * p),
            cost=responses * steps * (n * (1 + p * p / 8) + p**3),
            batch=16,
        )

    def _fit(self, y: Array, moving: Array | None, counts: Array | None, extras: Array) -> Fitted:
        model, effects, y = self.model, self._effects, _stacked([y])
        _, responses, n = y.shape
        counts = np.ones((1, n)) if counts is None else np.require(counts, float, ["C", "W"])
        parts = [self.fixed, moving, effects.columns if effects else None]
        x = _stacked([part for part in parts if part is not None])
        leverage, levels = np.zeros((1, n)), np.zeros(1)
        if effects and effects.has_means:
            (x, y), leverage, levels = effects.demeaned(counts, x, y)
        extras, p = _stacked([extras]), x.shape[1]
        cases = np.empty((max(len(y), len(extras)), 3, n))
        cases[:, 1:] = extras
        size = max(len(cases), len(x), len(counts))
        out = [np.zeros((responses, size, *shape)) for shape in ((2, p), (4, p, p), (4,))]
        working, family = np.empty((size if self.sandwich else 1, 2, n)), FAMILIES[model.family]
        for c, (vectors, matrices, facts) in enumerate(zip(*out, strict=True)):
            cases[:, 0] = y[:, c]
            start = np.zeros(p) if model.is_linear else np.array(self.start[c])
            fitting.fill_fits(x, cases, counts, start, family, vectors, matrices, facts, working)
            facts[:, 1] -= levels
            self._to_covariance(x, counts, working, leverage, matrices, facts)
        return Fitted(*(part.swapaxes(0, 1) for part in out))

    def _to_covariance(
        self,
        x: Array,
        counts: Array,
        working: Array,
        absorbed: Array,
        matrices: Array,
        facts: Array,
    ) -> None:
        sandwich, is_linear = self.sandwich, self.model.is_linear
        freedom = np.where(facts[:, 1] > 0, facts[:, 1], np.nan)
        if sandwich is None:
            scale = facts[:, 0] / freedom if is_linear else np.ones(1)
        elif sandwich.clusters is None:
            fitting.make_hc3(x, counts, working, absorbed, matrices, facts)
            scale = np.sign(facts[:, 0]) if is_linear else np.ones(1)
        else:
            labels, found = sandwich.clusters.codes[None], np.zeros(len(facts))
            fitting.make_cluster_robust(
                x, counts, working, labels, sandwich.is_jackknife, matrices, facts, found
            )
            scale = np.ones(1) if sandwich.is_jackknife else found / (found - 1)
            if is_linear and not sandwich.is_jackknife:
                scale = scale * (counts.sum(axis=1) - 1) / freedom
        facts[:, 3] = scale

    @cached_property
    def coefficients(self) -> Node:
        """Resamples by coordinates by responses: one best fit, or the last step on the way."""
        p = self.start.shape[1]
        return Node(
            lambda fits: fits.vectors[:, :, 0, :p].swapaxes(1, 2),
            self._fitted,
            noise=self.model.noise,
        )

    @cached_property
    def deviance(self) -> Node:
        model = self.model
        noise = 2 * model.noise * model.unexplained**0.5 if model.is_linear else model.noise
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
        noise = np.linalg.norm(rows, axis=1)[:, None] * self.model.noise
        return Node(Fitted.values, self._fitted, rows, noise=noise, roundings=2)

    def errors(self, rows: Array) -> Node:
        return Node(Fitted.errors, self._fitted, rows, roundings=self.model.error_roundings)

    def wald(self, rows: Array, centre: Array | None = None) -> Node:
        """The F for these orthonormal rows jointly, against the coordinates `centre`."""
        gaps = Node(np.subtract, self.coefficients, 0 if centre is None else centre)
        return Node(Fitted.wald, self._fitted, rows, gaps, roundings=2 * self.model.error_roundings)
