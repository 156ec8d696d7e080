"""Reading a batch of fits, some of which may leave a quantity unknown or infinite."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.statistics.regression.robust import wald

UNKNOWN = 1e-13  # the squared share in unknown directions that is more than rounding

# What a fit leaves unknown: a value, as a level is lacking; a finite value, as the outcomes are
# separated; a robust error, as one case alone decides the value.
LOST, DIVERGING, LONE = range(3)


@record
class Fitted:
    """A batch of fits: resamples by responses by the rest."""

    coefficients: Array
    headings: Array  # the direction in which they run off
    matrices: Array  # the inverse of the information, or a robust covariance
    unknown: Array  # for each of the three kinds, the outer products of those directions
    is_partial: Array  # it leaves something unknown
    freedom: Array  # of the residuals
    scale: Array | float = 1.0  # makes the covariance from its matrix: resamples by responses by 1

    @classmethod
    def side_by_side(cls, fits: Sequence[Fitted]) -> Fitted:
        if len(fits) == 1:
            return fits[0]
        names = ("coefficients", "headings", "matrices", "unknown", "is_partial", "freedom")
        return cls(*(np.hstack([getattr(own, name) for own in fits]) for name in names))

    def _padded(self, rows: Array) -> Array:
        """Any absorbed effects that needed columns come last."""
        lacking = self.coefficients.shape[-1] - rows.shape[1]
        return np.pad(rows, [(0, 0), (0, lacking)]) if lacking else rows

    @cached_property
    def partial(self) -> tuple[Array, ...]:
        return np.nonzero(self.is_partial)

    def _needs(self, rows: Array, kind: int) -> Array:
        """Whether each row reaches into these unknown directions: partial fits by rows."""
        unknown = self.unknown[:, :, kind][self.partial]
        size = np.einsum("fii->f", unknown)[:, None] * np.einsum("ij,ij->i", rows, rows)
        return np.einsum("fij,ij->fi", rows @ unknown, rows) > UNKNOWN * size

    def values(self, rows: Array) -> Array:
        """Resamples by rows by responses. One that diverges in no clear direction is undefined."""
        rows = self._padded(rows)
        values = np.einsum("bcj,ij->bci", self.coefficients, rows)
        if len(self.partial[0]):
            heading = self.headings[self.partial]
            slopes = heading @ rows.T
            sizes = np.outer(np.linalg.norm(heading, axis=1), np.linalg.norm(rows, axis=1))
            limits = np.where(np.abs(slopes) > 1e-4 * sizes, np.copysign(np.inf, slopes), np.nan)
            own = np.where(self._needs(rows, DIVERGING), limits, values[self.partial])
            values[self.partial] = np.where(self._needs(rows, LOST), np.nan, own)
        return values.transpose(0, 2, 1)

    def errors(self, rows: Array) -> Array:
        rows = self._padded(rows)
        variances = np.einsum("bcjk,ijk->bci", self.matrices, rows[:, None] * rows[..., None])
        variances *= self.scale
        if len(self.partial[0]):
            own = np.where(self._needs(rows, DIVERGING), np.inf, variances[self.partial])
            own[self._needs(rows, LOST) | self._needs(rows, LONE)] = np.nan
            variances[self.partial] = own
        return np.sqrt(np.maximum(variances, 0)).transpose(0, 2, 1)

    def wald(self, rows: Array, gaps: Array) -> Array:
        """The F of as much of these rows as each fit can estimate. `gaps` are its coefficients'."""
        values, rows = gaps.transpose(0, 2, 1) @ rows.T, self._padded(rows)
        covariance = rows @ self.matrices @ rows.T * np.expand_dims(self.scale, -1)
        tested = np.full(values.shape[:2], float(len(rows)))
        if len(self.partial[0]):
            lost = self.unknown[:, :, LOST][self.partial]
            shares, axes = np.linalg.eigh(rows @ lost @ rows.T)
            known = shares <= UNKNOWN * np.einsum("fii->f", lost)[:, None]
            axes = (axes * known[:, None]).transpose(0, 2, 1)
            values[self.partial] = np.einsum("fij,fj->fi", axes, values[self.partial])
            own = axes @ covariance[self.partial] @ axes.transpose(0, 2, 1)
            covariance[self.partial] = own + ~known[:, None] * np.eye(len(rows))
            lone = self.unknown[:, :, LONE][self.partial]
            reach = np.einsum("fij,fij->f", axes @ rows @ lone, axes @ rows)
            is_lone = reach > UNKNOWN * np.einsum("fii->f", lone)
            tested[self.partial] = np.where(is_lone, np.nan, known.sum(axis=1))
        return wald(values, covariance) * len(rows) / tested[:, None]
