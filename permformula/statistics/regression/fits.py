"""A model fitted again to each resample, where its design or its weights change."""

from __future__ import annotations

from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.records import cached_property, record
from permformula.statistics.quantity import UnfitError
from permformula.statistics.regression import fitting
from permformula.statistics.regression.absorbed import Absorbed, fill_demeaned
from permformula.statistics.regression.fitted import Fitted
from permformula.statistics.regression.robust import Sandwich

if TYPE_CHECKING:
    from permformula.statistics.regression.model import Regression

FAMILIES = {"gaussian": fitting.GAUSSIAN, "binomial": fitting.BINOMIAL, "poisson": fitting.POISSON}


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
    def of(cls, absorbed: Absorbed, has_means: bool) -> _Effects:
        size = absorbed.rank - (absorbed.size if has_means else 0)
        if size > limits.TERMS or size * len(absorbed.levels) > limits.DESIGN_CELLS:
            raise UnfitError(
                f"Each resample would be fitted with {size:,} columns for the absorbed effects, "
                "which is past the limits of a design.",
                "For lm(), write flip() or flip(cluster=), with | confint() for an interval.",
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
        root, levels, size = self.absorbed.root, self.absorbed.levels, self.absorbed.size
        cells = levels + size * np.arange(len(counts))[:, None]
        totals = np.bincount(cells.ravel(), (counts * root**2).ravel(), len(cells) * size)
        outs = [np.empty((max(len(part), len(counts)), *part.shape[1:])) for part in parts]
        for part, out in zip(parts, outs, strict=True):
            fill_demeaned(part, counts, root, levels, totals.reshape(-1, size), out)
        leverage = root**2 / np.where(totals > 0, totals, np.inf)[cells]
        return outs, leverage, np.count_nonzero(totals.reshape(-1, size), axis=1)


@record
class _Tables:
    """A batch of resamples, as the kernels take it."""

    x: Array
    y: Array
    extras: Array
    counts: Array
    leverage: Array  # in the levels whose means were taken out
    absorbed: Array | int  # the rank that x does not show

    def __len__(self) -> int:
        return max(map(len, (self.x, self.y, self.extras, self.counts)))

    def of(self, response: int) -> tuple[Array, Array, Array]:
        cases = np.empty((max(len(self.y), len(self.extras)), 3, self.y.shape[2]))
        cases[:, 0], cases[:, 1:] = self.y[:, response], self.extras
        return self.x, cases, self.counts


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
    labels: Any = None  # of the clusters, where the cases are not the data's own
    copies: Any = 0  # of clusters, where each has an effect of its own
    has_means: bool = True  # see `_Effects`
    _covariances: dict[str, Node] = field(default_factory=dict)

    @cached_property
    def _effects(self) -> _Effects | None:
        absorbed = self.model.basis.absorbed
        return _Effects.of(absorbed, self.has_means) if absorbed else None

    @cached_property
    def _size(self) -> int:
        return self.start.shape[1] + (len(self._effects.columns) if self._effects else 0)

    @cached_property
    def _tables(self) -> Node:
        model, extras, effects = self.model, self.extras, self._effects
        if extras is None:
            is_plain = model.is_linear or not (model.offset.any() or (model.prior != 1).any())
            extras = np.array([[0.0], [1.0]] if is_plain else [model.offset, model.prior])

        def tables(y: Array, moving: Any, counts: Any, extras: Array, copies: Any) -> _Tables:
            y, n = _stacked([y]), y.shape[-1]
            counts = np.ones((1, n)) if counts is None else np.require(counts, float, ["C", "W"])
            parts = [self.fixed, moving, effects.columns if effects else None]
            x = _stacked([part for part in parts if part is not None])
            if not (effects and effects.has_means and model.is_linear):
                return _Tables(x, y, _stacked([extras]), counts, np.zeros((1, n)), copies)
            (x, y), leverage, levels = effects.demeaned(counts, x, y)
            return _Tables(x, y, _stacked([extras]), counts, leverage, levels + copies)

        rows = 3.0 if isinstance(self.y, Node) else 1.0
        if self.moving is not None or effects:
            rows = max(3, self._size / 4)
        inputs = (self.y, self.moving, self.counts, extras, self.copies)
        return Node(tables, *inputs, roundings=0, width=rows * model.cases, batch=16)

    def _node(self, function: Any, *inputs: Any, steps: float) -> Node:
        responses, p = len(self.start), self._size
        cost = responses * steps * (self.model.cases * (1 + p * p / 8) + p**3)
        return Node(
            function, self._tables, *inputs, roundings=0, width=responses * p * p, cost=cost
        )

    @cached_property
    def _fitted(self) -> Node:
        is_linear, family, p = self.model.is_linear, FAMILIES[self.model.family], self._size
        absorbed = self._effects.absorbed if self._effects and self.has_means else None

        def fit(tables: _Tables) -> Fitted:
            shape = (len(self.start), len(tables))
            vectors, matrices, facts = (np.zeros(shape + own) for own in ((2, p), (4, p, p), (3,)))
            n, effects = tables.y.shape[2], None
            work = np.empty((5, n)), np.empty((3, p))
            if not is_linear:
                vectors[:, :, 0, : self.start.shape[1]] = self.start[:, None]
                effects = absorbed and (
                    absorbed.levels,
                    np.empty((3, absorbed.size)),
                    np.empty((p, n)),
                )
            for c, out in enumerate(zip(vectors, matrices, facts, strict=True)):
                if is_linear:
                    fitting.fill_linear_fits(*tables.of(c), *out, *work)
                else:
                    fitting.fill_glm_fits(*tables.of(c), family, *out, *work, effects)
            facts[:, :, 1] = tables.counts.sum(axis=1) - tables.absorbed - facts[:, :, 1]
            return Fitted(*(part.swapaxes(0, 1) for part in (vectors, matrices, facts)))

        return self._node(fit, steps=1 if is_linear else 12)

    def _needs_columns(self, sandwich: Sandwich) -> bool:
        """For the absorbed factor too, whose means the sandwich would change."""
        absorbed, clusters = self.model.basis.absorbed, sandwich.clusters
        if not (absorbed and self.has_means):
            return False
        if not self.model.is_linear:
            return True
        return bool(clusters and sandwich.is_jackknife and not clusters.contain(absorbed.levels))

    def _with_covariance(self, sandwich: Sandwich | None) -> Node:
        name = sandwich.name if sandwich else ""
        if name in self._covariances:
            return self._covariances[name]
        if sandwich is None:
            node = Node(self._classical, self._fitted, roundings=0)
        elif self._needs_columns(sandwich):
            node = replace(self, has_means=False, _covariances={})._with_covariance(sandwich)
        else:
            node = self._node(self._robust, self._fitted, sandwich, self.labels, steps=2)
        return self._covariances.setdefault(name, node)

    def _classical(self, fits: Fitted) -> Fitted:
        if not self.model.is_linear:
            return fits
        freedom = fits.facts[..., 1:2]
        return replace(fits, scale=fits.facts[..., :1] / np.where(freedom > 0, freedom, np.nan))

    def _robust(self, tables: _Tables, fits: Fitted, sandwich: Sandwich, labels: Any) -> Fitted:
        family, clusters = FAMILIES[self.model.family], sandwich.clusters
        out = [part.swapaxes(0, 1).copy() for part in (fits.vectors, fits.matrices, fits.facts)]
        found = np.zeros(out[2].shape[:2])
        for c, count in enumerate(found):
            inputs, outputs = tables.of(c), [part[c] for part in out]
            if clusters is None:
                fitting.make_hc3(*inputs, family, *outputs, tables.leverage)
                continue
            x, cases, counts, own = *inputs, labels
            if labels is None:
                x, cases, counts, own = map(clusters.together, (*inputs, clusters.codes[None]))
            own = np.require(own, np.int64, ["C", "W"])
            fitting.make_cluster_robust(
                x, cases, counts, family, *outputs, own, sandwich.is_jackknife, count
            )
        scale = np.ones(found.T.shape) if sandwich.is_jackknife else found.T / (found.T - 1)
        if self.model.is_linear:
            scale *= fits.facts[..., 0] > 0  # a perfect fit has no error, whatever rounding leaves
        if self.model.is_linear and not sandwich.is_jackknife:
            scale *= (tables.counts.sum(axis=1, keepdims=True) - 1) / fits.facts[..., 1]
        vectors, matrices, facts = (part.swapaxes(0, 1) for part in out)
        return Fitted(vectors, matrices, facts, scale[..., None])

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
