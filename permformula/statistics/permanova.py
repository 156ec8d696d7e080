"""PERMANOVA (Anderson, 2001; McArdle and Anderson, 2001): a linear model of distances.

Gower's matrix G holds the inner products of points that have the distances. What a direction v of
the design explains is v'Gv, so a batch of shuffles is one matrix product. A lone factor needs
only the sum of G inside each group.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node, as_observed
from permformula.engine.threads import one_blas_thread
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.indices import Indices
from permformula.schemes.reading import BLAS_BATCH, dots, sums_inside_groups
from permformula.schemes.samplers import MASKED_BATCH, Sampler
from permformula.statistics.distances import Distances
from permformula.statistics.moments import settled
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.basis import Hypothesis, orthonormal
from permformula.statistics.regression.measures import Measures
from permformula.statistics.regression.shuffled import MOVE_TERM
from permformula.statistics.regression.solving import inverted

STRIP = 48  # rows of G in one product; narrower strips skip more of its upper half
TABLED_ROWS = 3000  # past this, a batch is too small to pay for tabling the sums of G


class Gower:
    total: float  # the sum of squares: G's trace
    cost: float  # of one direction, in rough nanoseconds

    def without(self, rows: Array) -> Gower:
        """Of the residuals, after these orthonormal rows are regressed out."""
        raise NotImplementedError

    def halves(self, directions: Array) -> tuple[Array, Array]:
        """Rows l and r for each direction, such that u'Gv is the mean of l(u)r(v) and l(v)r(u)."""
        raise NotImplementedError


class _Points(Gower):
    """G is `points @ points.T`, and is never formed."""

    def __init__(self, points: Array) -> None:
        self.points, self.cost = points, 0.05 * points.size
        self.total = float(np.einsum("ij,ij", points, points))

    def without(self, rows: Array) -> Gower:
        return _Points(self.points - rows.T @ (rows @ self.points))

    def halves(self, directions: Array) -> tuple[Array, Array]:
        along = directions @ self.points
        return along, along


class _Matrix(Gower):
    def __init__(self, matrix: Array) -> None:
        self.matrix, self.total, self.cost = matrix, float(matrix.trace()), 0.03 * matrix.size

    def without(self, rows: Array) -> Gower:
        along = rows @ self.matrix
        along -= (along @ rows.T) @ rows / 2
        change = np.vstack([rows, along]).T @ np.vstack([along, rows])
        return _Matrix(np.subtract(self.matrix, change, out=change))

    @cached_property
    def _strips(self) -> list[tuple[int, Array]]:
        """G's lower half, doubled, but for the squares on its diagonal."""
        size = max(STRIP, len(self.matrix) // 16)
        strips = []
        for first in range(0, len(self.matrix), size):
            strip = self.matrix[first : first + size, : first + size].copy()
            strip[:, :first] *= 2
            strips.append((first, strip))
        return strips

    def halves(self, directions: Array) -> tuple[Array, Array]:
        out = np.empty(directions.shape)
        for first, strip in self._strips:
            last = strip.shape[1]
            np.matmul(directions[:, :last], strip.T, out=out[:, first:last])
        return out, directions


def gower(distances: Distances) -> Gower:
    """Centred. Its units do not matter to an F, so they are made near 1."""
    from scipy.spatial.distance import squareform

    points = distances.points
    if points is not None:
        points = points - points[0]
        points = (points - points.mean(axis=0)) / (np.abs(points).max() or 1)
        return _Points(points) if 2 * points.shape[1] < len(points) else _Matrix(points @ points.T)
    pairs, count = distances.pairs(), len(distances)
    squares = squareform((pairs / (pairs.max() or 1)) ** 2 / -2)
    return _Matrix(squares).without(np.full((1, count), count**-0.5))


def _groups(term: Array) -> Array:
    """Numbers the distinct cases. If they are one more than the columns, the term is a factor."""
    mixed = np.einsum("i,ij", np.sin(np.arange(len(term)) + 1), term)
    return np.unique(mixed.round(13), return_inverse=True)[1]


@record
class PseudoF:
    """Of one hypothesis. All rows are orthonormal, and are orthogonal to the intercept."""

    gower: Gower
    sampler: Sampler
    tested: Array
    nuisance: Array  # the rest of the model, but for the intercept
    freedom: int

    @cached_property
    def _reduced(self) -> Gower:
        return self.gower.without(self.nuisance) if len(self.nuisance) else self.gower

    def _explained(self, gower: Gower, directions: Array, inverse: Array | None = None) -> Array:
        """By each direction: resamples by directions. `inverse` undoes their overlap."""
        count, size, rows = directions.shape
        flat = directions.transpose(1, 0, 2).reshape(-1, rows)
        with one_blas_thread:
            left, right = (
                half.reshape(size, count, -1).transpose(1, 0, 2) for half in gower.halves(flat)
            )
            if inverse is None:
                return np.einsum("bik,bik->bi", left, right)
            return np.einsum("bij,bij->bi", np.einsum("bik,bjk->bij", left, right), inverse)

    def _node(self, gower: Gower, explained: Node) -> Node:
        size, rows = self.tested.shape
        scale = self.gower.total * rows**0.5

        def ratio(parts: Array) -> Array:
            between = settled(parts[:, :size].sum(axis=1), scale)
            within = settled(gower.total - parts.sum(axis=1), scale)
            return (between / within * (self.freedom / size)).reshape(-1, 1, 1)

        return Node(ratio, explained)

    def _reading(self, read: Callable[[Draw], Array], gower: Gower, directions: Array) -> Node:
        return Node(
            read,
            self.sampler,
            noise=EPS * self.gower.total * directions.shape[1] ** 0.5,
            width=4 * directions.size,
            cost=len(directions) * gower.cost + 2 * directions.size,
            batch=BLAS_BATCH,
        )

    def _groups_moved(self, gower: _Matrix, term: Array, labels: Array) -> Node:
        sizes, rows = np.bincount(labels)[:, None], len(labels)

        def read(draw: Draw) -> Array:
            if not isinstance(draw, Indices):
                return self._explained(gower, draw.moved(term)).sum(axis=1, keepdims=True)
            sums = sums_inside_groups(draw.moved(labels[None])[:, 0], len(sizes), gower.matrix)
            return (sums / sizes).sum(axis=0)[:, None]

        return Node(
            read,
            self.sampler,
            noise=EPS * gower.total * rows**0.5,
            width=rows * (1 + len(sizes) / 64),
            cost=rows * (0.025 * rows + 2),
            batch=2 * MASKED_BATCH,
        )

    def term_moved(self, term: Array) -> Node:
        """`term` is the tested columns as they move. The nuisance is taken out of them again."""
        gower = self._reduced
        if isinstance(gower, _Matrix) and self.sampler.permutes and not len(self.nuisance):
            labels = _groups(term)
            if labels.max() == len(term) and len(labels) <= TABLED_ROWS:
                return self._node(gower, self._groups_moved(gower, term, labels))

        term = term - term.mean(axis=1, keepdims=True)
        own_overlap = np.einsum("ik,jk->ij", term, term)

        def read(draw: Draw) -> Array:
            moved = draw.moved(term)
            if not len(self.nuisance) and self.sampler.permutes:
                return self._explained(gower, moved)
            overlap = own_overlap  # a permutation keeps it, as it does the mean
            if not self.sampler.permutes:
                moved = moved - moved.mean(axis=2, keepdims=True)
                overlap = np.einsum("bik,bjk->bij", moved, moved)
            shared = dots(moved, self.nuisance)
            overlap = overlap - np.einsum("bik,bjk->bij", shared, shared)
            return self._explained(gower, moved, inverted(overlap, 1e-11))

        return self._node(gower, self._reading(read, gower, term))

    def residuals_moved(self, removed: Array) -> Node:
        """The points move, after the rows `removed` are regressed out of them."""
        gower = self.gower.without(removed) if len(removed) else self.gower
        design = np.vstack([self.tested, self.nuisance])
        read = lambda draw: self._explained(gower, draw.received(design))  # noqa: E731
        return self._node(gower, self._reading(read, gower, design))


def permanova(
    gower: Gower, measures: Measures, hypothesis: Hypothesis, sampler: Sampler, as_share: bool
) -> Quantity:
    """The pseudo-F; or the share that the tested terms explain of what the others leave."""
    model, shuffled = measures.model, measures.shuffled
    rows, size = model.basis.rows, len(hypothesis.tested)
    # The intercept is the first axis of the basis, and centring has taken it out of G.
    others = orthonormal(hypothesis.nuisance, after=np.eye(1, len(rows)))[0]
    pseudo = PseudoF(gower, sampler, hypothesis.tested @ rows, others @ rows, model.freedom)
    if not shuffled or shuffled.method in MOVE_TERM:
        node = pseudo.term_moved(shuffled.term if shuffled else pseudo.tested)
    else:
        removed = {"freedman_lane": pseudo.nuisance, "ter_braak": rows[1:], "manly": rows[:0]}
        node = pseudo.residuals_moved(removed[shuffled.method])
    value = as_observed(pseudo.term_moved(pseudo.tested))[0]

    def share(f: Array) -> Array:
        return 1 / (1 + model.freedom / (size * f))

    if as_share:
        node, value = Node(share, node), share(value)
    return Quantity(node, is_size=True, value=value)
