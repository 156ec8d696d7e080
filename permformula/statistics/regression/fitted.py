"""Reading a batch of fits, some of which may leave a quantity unknown or infinite."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.statistics.regression import fitting
from permformula.statistics.regression.robust import wald

UNKNOWN = 1e-13  # the squared share in unknown directions that is more than rounding


@record
class Fitted:
    """A batch of fits, as the kernels leave them: resamples by responses by the rest."""

    vectors: Array
    matrices: Array
    facts: Array  # with the residual degrees of freedom in place of the rank
    scale: Array | float = 1.0  # makes the covariance from its matrix: resamples by responses by 1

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
        variances = np.einsum(
            "bcjk,ijk->bci", self.matrices[:, :, 3], rows[:, None] * rows[..., None]
        )
        variances *= self.scale
        if len(self.partial[0]):
            own = np.where(self._needs(rows, fitting.DIVERGING), np.inf, variances[self.partial])
            own[self._needs(rows, fitting.LOST) | self._needs(rows, fitting.LONE)] = np.nan
            variances[self.partial] = own
        return np.sqrt(np.maximum(variances, 0)).transpose(0, 2, 1)

    def wald(self, rows: Array, gaps: Array) -> Array:
        """The F of as much of these rows as each fit can estimate. `gaps` are its coefficients'."""
        values, rows = gaps.transpose(0, 2, 1) @ rows.T, self._padded(rows)
        covariance = rows @ self.matrices[:, :, 3] @ rows.T * np.expand_dims(self.scale, -1)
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
