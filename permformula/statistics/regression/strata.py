"""The error strata of `aov`, where every unit is laid out alike (Nelder, 1965).

A unit's part in a stratum depends on no other unit. So whole units can get random signs, however
their measurements are correlated, and the test needs no sphericity.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from permformula.arrays import Array
from permformula.records import record
from permformula.statistics.centring import centred
from permformula.statistics.regression.basis import Basis, orthonormal
from permformula.statistics.regression.model import Regression


@record
class Stratum:
    units: int
    contrasts: Array  # orthonormal, by the cases of one unit
    is_rest: bool = False  # it is all that those contrasts leave
    has_mean: bool = False  # it would hold the grand mean, which is taken out

    @property
    def dimensions(self) -> int:
        count, cases = self.contrasts.shape
        return self.units * (cases - count if self.is_rest else count) - self.has_mean

    def part(self, columns: Array) -> Array:
        """Of columns by cases, with each unit's cases together."""
        data = centred(columns)
        whole = data.values - data.values.mean(axis=1, keepdims=True)
        by_unit = whole.reshape(-1, self.contrasts.shape[1])
        part = (by_unit @ self.contrasts.T @ self.contrasts).reshape(whole.shape)
        part = whole - part if self.is_rest else part
        is_rounding = np.linalg.norm(part, axis=1) <= 1e-11 * np.linalg.norm(whole, axis=1)
        return np.where(is_rounding[:, None], 0, part / data.scale[:, None])

    def regression(self, matrix: Array, y: Array) -> Regression:
        basis, cases = Basis(self.part(matrix), intercept=False), y.shape[1]
        return Regression(
            basis, self.part(y), "gaussian", np.zeros(cases), np.ones(cases), self.dimensions
        )


def strata(units: int, layouts: Sequence[Array]) -> list[Stratum]:
    """Between the units; what each error term adds, from its columns in one unit; and the rest."""
    known = orthonormal(layouts[0])[0]
    found = [Stratum(units, known, has_mean=True)]
    for layout in layouts[1:]:
        found.append(Stratum(units, orthonormal(layout, after=known)[0]))
        known = np.vstack([known, found[-1].contrasts])
    return [*found, Stratum(units, known, is_rest=True)]
