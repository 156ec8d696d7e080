"""A design as an orthonormal basis, in which every hypothesis is a subspace."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from permformula.arrays import EPS, Array
from permformula.records import cached_property, record
from permformula.statistics.centring import centred
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.span import Span

ALIASED = 1e-7  # as in R's lm: with less than this share of its own, a column is redundant
MANY_LEVELS = 40  # from here, a factor's means are quicker than products with its columns


def orthonormal(
    rows: Array, floors: Array | None = None, after: Array | None = None
) -> tuple[Array, list[int]]:
    """A basis for what `rows` add to `after`, and which rows add anything: Gram-Schmidt, twice."""
    start = 0 if after is None else len(after)
    basis, kept = np.empty((start + len(rows), rows.shape[1])), list[int]()
    basis[:start] = 0 if after is None else after
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    least = ALIASED * sizes if floors is None else np.maximum(ALIASED * sizes, floors)
    for j in np.flatnonzero(sizes > least).tolist():
        row, known = rows[j], basis[: start + len(kept)]
        for _ in range(2 if len(known) else 0):
            row = row - (known @ row) @ known
        if (norm := (row @ row) ** 0.5) > least[j]:
            basis[len(known)] = row / norm
            kept.append(j)
            if len(known) + 1 == len(row):
                break
    return basis[start : start + len(kept)], kept


def prepared(
    columns: Array, recentre: bool, root_weights: Array | None
) -> tuple[Array, Array, Array, Array]:
    """`(columns - shift) * scale`, weighted; the shift; the scale; each column's rounding error."""
    data = centred(columns)
    values = data.values if recentre else data.values + data.centre.T
    values = values if root_weights is None else values * root_weights
    size = 1 if root_weights is None else root_weights.max()
    return values, data.centre[0] / data.scale * recentre, data.scale, data.noise * size


@record
class Hypothesis:
    """Some columns, tested after allowing for others. Subspaces are in the basis's coordinates."""

    columns: list[int]  # the tested ones that are not redundant
    tested: Array  # what they add
    allowed_for: Array | None = None  # None for all the rest of the model
    coefficient: Array | None = None  # for a single coefficient: its value from the coordinates

    @property
    def given(self) -> Array:
        return self.nuisance if self.allowed_for is None else self.allowed_for

    @property
    def nuisance(self) -> Array:
        """All the rest of the model: what is given, and any terms that contain the tested one."""
        (q, rank), given = self.tested.shape, self.allowed_for
        if given is not None and q + len(given) == rank:
            return given
        if q > 1:
            return np.linalg.svd(self.tested)[2][q:]
        # A reflection that takes the first axis to `tested` takes the other axes to the rest.
        normal = self.tested[0] + np.copysign(np.eye(1, rank)[0], self.tested[0, 0])
        return np.eye(rank)[1:] - np.outer(normal[1:], normal) * (2 / (normal @ normal))


class Basis:
    """With an intercept, which comes first, columns are centred: one near 1e9 loses nothing.

    `absorbed` effects stand in for the intercept, and the basis is of what the columns add to them.
    `factor` is the codes of a factor for whose every level the columns can fit a mean.
    """

    def __init__(
        self,
        matrix: Array,
        intercept: bool,
        root_weights: Array | None = None,
        absorbed: Absorbed | None = None,
        factor: Array | None = None,
    ) -> None:
        self.intercept, self.root_weights = intercept, root_weights
        self.absorbed, self.factor, self.centres = absorbed, factor, intercept or bool(absorbed)
        self.columns, self.shift, self.scale, noise = prepared(matrix, self.centres, root_weights)
        if intercept:
            self.columns[0], self.shift[0] = 1 if root_weights is None else root_weights, 0
        noise = noise * matrix.shape[1] ** 0.5
        beyond, floors = self.unabsorbed(self.columns), 16 * noise
        if absorbed:
            whole = np.linalg.norm(self.columns, axis=1)
            noise, floors = noise + 4 * EPS * whole, np.maximum(floors, ALIASED * whole)
            beyond[np.linalg.norm(beyond, axis=1) <= floors] = 0
        self.rows, self.kept = orthonormal(beyond, floors)
        self.coordinates = beyond @ self.rows.T  # columns by rank
        own = np.abs(self.coordinates[self.kept, np.arange(len(self.kept))])
        sizes = np.linalg.norm(self.coordinates[self.kept], axis=1)
        self.noise = float(((EPS * sizes + noise[self.kept]) / own).max(initial=EPS))

    def unabsorbed(self, values: Array) -> Array:
        """What the absorbed effects leave. The second pass mends the rounding of the first."""
        return self.absorbed.residuals(self.absorbed.residuals(values)) if self.absorbed else values

    @cached_property
    def span(self) -> Span:
        if self.absorbed or self.factor is None or self.factor.max() < MANY_LEVELS:
            return Span(self.rows, self.absorbed)
        means = Absorbed([self.factor], self.root_weights)
        shared = means.coordinates(self.rows)[0]  # the factor's levels, in the basis
        return Span(np.linalg.qr(shared, "complete")[0].T[means.size :] @ self.rows, means)

    @property
    def rank(self) -> int:
        return len(self.kept)

    @cached_property
    def from_columns(self) -> Array:
        """Makes the basis from the kept, centred columns."""
        return np.linalg.inv(np.tril(self.coordinates[self.kept]).T).T

    @cached_property
    def coefficients(self) -> Array:
        """Columns by rank: from a fit's coordinates to coefficients; 0 where redundant."""
        rows = np.zeros(self.coordinates.shape)
        rows[self.kept] = self.from_columns.T * self.scale[self.kept, None]
        if self.intercept:
            rows[0] -= self.shift @ rows
        return rows

    def at(self, point: Array) -> Array:
        """From a fit's coordinates to its prediction at this row of the design."""
        return self.from_columns @ ((point - self.shift) * self.scale)[self.kept]

    def reaches(self, point: Array) -> bool:
        """Whether a prediction at this row of the design is the same however ties are broken."""
        own = (point - self.shift) * self.scale
        sizes = np.abs(own) + np.linalg.norm(self.coordinates, axis=1)
        return bool((np.abs(self.coordinates @ self.at(point) - own) <= 1e-5 * sizes).all())

    @cached_property
    def ties(self) -> list[set[int]]:
        """For each redundant column, it and the columns that make it up."""
        sizes, ties = np.linalg.norm(self.coordinates, axis=1), []
        for j in sorted(set(range(len(sizes))) - set(self.kept)):
            amounts = np.zeros(len(sizes))
            amounts[self.kept], amounts[j] = self.coordinates[j] @ self.from_columns, -1
            shares = np.abs(amounts) * sizes / max(sizes[j], EPS)
            if self.intercept:  # centring hid how much of the intercept it takes
                hidden = amounts * self.shift * self.scale
                size = np.abs(hidden).sum() + sizes[j] / sizes[0]
                shares[0] = abs(amounts[0] - hidden.sum()) / max(size, EPS)
            ties.append({j, *np.flatnonzero(shares > 10 * ALIASED).tolist()})
        return ties

    def tied_to(self, columns: Sequence[int]) -> list[int] | None:
        """The other columns that share a redundancy with these; None if these are in none."""
        shared = [tie for tie in self.ties if tie.intersection(columns)]
        return sorted(set().union(*shared) - set(columns)) if shared else None

    def hypothesis(self, columns: Sequence[int], given: Sequence[int]) -> Hypothesis:
        known = orthonormal(self.coordinates[list(given)])[0]
        tested, kept = orthonormal(self.coordinates[list(columns)], after=known)
        return Hypothesis([columns[j] for j in kept], tested, known)

    def coefficient(self, column: int) -> Hypothesis:
        row = self.coefficients[column]
        return Hypothesis([column], row[None] / np.linalg.norm(row), coefficient=row)
