"""Tests of one hypothesis by shuffling or flipping. A plain `lm` is never refitted.

The methods differ in what moves (Winkler and others, 2014, table 2):

    smith            the tested columns, after the others are regressed out
    draper_stoneman  the tested columns as they are
    freedman_lane    the residuals of the model without them (and so does a flip)
    ter_braak        the residuals of the full model
    manly            the response as it is
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.engine.jit import kernel
from permformula.records import cached_property, record
from permformula.schemes.products import products
from permformula.schemes.reading import FEW, dots
from permformula.schemes.sample import moved
from permformula.schemes.samplers import Flip, Sampler
from permformula.statistics.combine import side_by_side
from permformula.statistics.regression.basis import MANY_LEVELS, Hypothesis, orthonormal
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.fits import Fit
from permformula.statistics.regression.model import Refits, Regression
from permformula.statistics.regression.projection import Projection
from permformula.statistics.regression.robust import Sandwich, gram, wald
from permformula.statistics.regression.solving import inverted
from permformula.statistics.regression.span import times
from permformula.statistics.regression.wild import WildClusters

METHODS = ("smith", "freedman_lane", "ter_braak", "manly", "draper_stoneman")
MOVE_TERM = ("smith", "draper_stoneman")


@kernel
def _fill_t(along: Array, total: Array, freedom: float, floor: float, out: Array) -> None:
    """From the response's part along the tested direction, and its squares outside the nuisance."""
    varies = total.shape[1] > 1
    for c in range(out.shape[0]):
        for b in range(out.shape[1]):
            left = (total[c, b] if varies else total[c, 0]) - along[c, b] * along[c, b]
            value = along[c, b] if abs(along[c, b]) > floor else 0.0
            out[c, b] = value * np.sqrt(freedom / (left if left > floor else 0.0))


@record
class Shuffled:
    model: Regression
    hypothesis: Hypothesis
    sampler: Sampler
    method: str
    between: Array | None = None  # columns constant in clusters, where one value moves per cluster
    weights_stay: bool = False  # the term moves without its rows' weights

    @cached_property
    def tested(self) -> Array:
        """The tested directions, by cases."""
        return self.hypothesis.tested @ self.model.basis.rows

    @property
    def _roots(self) -> Array | None:
        """Of the weights, if they stay where they are."""
        return self.model.basis.root_weights if self.weights_stay else None

    def _moved(self, values: Array) -> Node:
        drawn = moved(self.sampler, values)
        return drawn if self._roots is None else Node(np.multiply, drawn, self._roots, roundings=0)

    @cached_property
    def term(self) -> Array:
        """The tested columns as they move, orthonormal."""
        basis, hypothesis = self.model.basis, self.hypothesis
        if self.method == "smith" and self.between is None:
            return self.tested
        columns = basis.columns[hypothesis.columns]
        known = basis.rows[: int(basis.intercept and hypothesis.columns != [0])]
        if self._roots is not None:
            columns = columns / self._roots
            known = orthonormal(np.ones((int(basis.centres), self.model.cases)))[0]
        elif basis.absorbed:
            known = orthonormal(basis.absorbed.root[None])[0]
        elif self.method == "smith" and self.between is not None:
            given = self.between - self.between @ hypothesis.given.T @ hypothesis.given
            inside = np.linalg.norm(given, axis=1) < 1e-7 * np.linalg.norm(self.between, axis=1)
            known = orthonormal(self.between[inside])[0] @ basis.rows
        return orthonormal(columns, after=known)[0]

    @cached_property
    def response(self) -> Array:
        """What moves, or what stays if the term moves."""
        model, basis = self.model, self.model.basis
        if self.method == "ter_braak":
            return model.residuals
        if self.method == "manly":  # only its mean is taken out, which changes no fit
            root = np.ones(model.cases) if basis.root_weights is None else basis.root_weights
            return model.y - np.outer(model.y @ root * basis.centres, root / (root @ root))
        tested, whole = self.hypothesis.tested, model.coordinates
        if basis.intercept and 0 in self.hypothesis.columns:  # give back what centring took
            whole = whole + np.outer(model.level * model.units, basis.coordinates[0])
        return model.outside(model.coordinates - whole @ tested.T @ tested)

    @cached_property
    def _scaled(self) -> tuple[Array, Array, Array]:
        """The responses with length 1 (or 0, if nothing is left), that length, and their noise."""
        size = np.sqrt(np.einsum("ij,ij->i", self.response, self.response))
        size = np.where(size > 4 * self.model.noise, size, np.inf)
        noise = self.model.noise / size + EPS
        return self.response * (1 / size[:, None]), 1.0 * (size < np.inf), noise

    def _products(
        self, fixed: Array, moving: Array, noise: Array | float, squares: Callable[[Array], Array]
    ) -> tuple[Node, Node]:
        """Of the moved columns with `fixed`; and `squares` of their coordinates in the nuisance."""
        basis, count, tested = self.model.basis, len(fixed), self.tested
        if not basis.absorbed and basis.rank <= MANY_LEVELS and self._roots is None:
            stacked = np.vstack([fixed, self.hypothesis.nuisance @ basis.rows])
            sums = products(self.sampler, stacked, moving, noise)
            inner = Node(lambda sums: sums[:, :count], sums)
            return inner, Node(lambda sums: squares(sums[:, count:].swapaxes(1, 2)), sums)
        drawn, span = self._moved(moving), basis.span

        def in_nuisance(drawn: Array) -> Array:
            return sum(map(squares, span.coordinates(drawn))) - squares(dots(drawn, tested))

        cost = moving.size * (0.1 * len(span.rows) + 2)
        return (
            Node(lambda v: dots(v, fixed).swapaxes(1, 2), drawn, noise=noise, cost=moving.size),
            Node(in_nuisance, drawn, noise=8 * EPS * self.model.cases**0.5, cost=cost, batch=32),
        )

    def _response_moved(self) -> tuple[Node, Node]:
        """The response along the tested directions, and its squares outside the nuisance."""
        (response, length, noise), sampler = self._scaled, self.sampler

        def squares(values: Array) -> Array:
            return np.einsum("bcj,bcj->bc", values, values)[:, None]

        along, inside = self._products(self.tested, response, noise, squares)
        whole = length if sampler.permutes else Node(squares, moved(sampler, response), noise=noise)
        return along, Node(np.subtract, whole, inside)

    def _term_moved(self) -> tuple[Node, Array]:
        """The same two."""
        (response, length, noise), term, q = self._scaled, self.term, len(self.term)
        inner, inside = self._products(response, term, 0.0, gram)
        keeps_size = self.sampler.permutes and self._roots is None
        whole = np.eye(q) if keeps_size else Node(gram, self._moved(term))

        def along(inner: Array, inside: Array, whole: Array) -> Array:
            inner, inverse = inner.transpose(0, 2, 1), inverted(whole - inside, 1e-11)
            if q == 1:
                return inner * np.sqrt(inverse)
            return np.sqrt(np.abs(np.einsum("bic,bic->bc", inner, inverse @ inner)))[:, None]

        roundings = 4 * (1 + self.model.basis.noise / EPS)
        node = Node(along, inner, inside, whole, noise=4 * noise, roundings=roundings)
        return node, length[None, None]

    def wild(self, sandwich: Sandwich | None) -> WildClusters | None:
        """The shortcut, if it is clusters that get random signs."""
        model, sampler = self.model, self.sampler
        if not isinstance(sampler, Flip) or sampler.unit_of_row is None or len(model.y) > FEW:
            return None
        clusters = sandwich.clusters if sandwich else Clusters(sampler.unit_of_row)
        if clusters is None:
            return None
        return WildClusters(
            model.basis.span, model.freedom, self.tested, clusters, sampler, sandwich
        )

    def statistic(
        self,
        signed: bool,
        sandwich: Sandwich | None = None,
        divide: Callable[[Array, Array], Array] = np.divide,
    ) -> Node:
        """t, or else F. `divide` makes a glm's t from a coefficient and its error."""
        is_linear, q = self.model.is_linear, len(self.hypothesis.tested)
        if is_linear and (wild := self.wild(sandwich)):
            response, _, noise = self._scaled
            pairs = zip(response, noise.tolist(), strict=True)
            return side_by_side([wild.statistic(*pair, signed) for pair in pairs])
        if is_linear and sandwich is None:
            return self.t_or_f(signed)
        if is_linear and sandwich and self.method in MOVE_TERM and sandwich.name != "CR3":
            return self._robust_with_term_moved(sandwich, signed)
        fit = self.refit(self.hypothesis.nuisance)
        last = np.eye(self.model.basis.rank)[-q:]
        if signed:
            return Node(divide, fit.along(last), fit.errors(last, sandwich))
        return fit.wald(last, sandwich)

    def _robust_with_term_moved(self, sandwich: Sandwich, signed: bool) -> Node:
        """Only the tested columns are fitted again (Frisch, Waugh and Lovell)."""
        model, tested, (response, _, noise) = self.model, self.tested, self._scaled
        span, leverage = model.basis.span, np.zeros(1)
        if sandwich.is_jackknife:
            leverage = span.leverage - np.einsum("ij,ij->j", tested, tested)

        def statistic(drawn: Array) -> Array:
            term = span.residuals(drawn)
            term += times(times(drawn, tested.T), tested)
            pulls = _combined(inverted(gram(term), 1e-11), term)
            values = times(pulls, response.T).swapaxes(1, 2)
            own = leverage
            if sandwich.is_jackknife:
                own = np.einsum("bij,bij->bj", pulls, term)[:, None] + leverage
            weights = sandwich.case_weights(pulls, own, model.freedom)
            covariance = sandwich.covariance(weights, response - _combined(values, term))
            return wald(values, covariance, signed)

        size = tested.size * len(response)
        return Node(
            statistic,
            self._moved(self.term),
            noise=16 * noise * model.cases**0.5,
            roundings=4 * model.error_roundings,
            width=4 * size,
            cost=size * (8 + 0.2 * len(span.rows)),
            batch=16,
        )

    def t_or_f(self, signed: bool) -> Node:
        q, freedom = len(self.hypothesis.tested), float(self.model.freedom)
        along, total = self._term_moved() if self.method in MOVE_TERM else self._response_moved()
        floor = min(1e-9, 64 * float(self._scaled[2].max()))

        def statistic(along: Array, total: Array) -> Array:
            along = along[:, 0] if along.shape[1] == 1 else np.sqrt((along**2).sum(axis=1))
            along, total = np.ascontiguousarray(along.T), np.ascontiguousarray(total[:, 0].T)
            out = np.empty(along.shape)
            _fill_t(along, total, freedom, floor, out)
            return (out if signed else out * out / q).T[:, None]

        return Node(statistic, along, total)

    def refit(self, others: Array) -> Fit | Projection:
        """A fit to each resample of `others` and then the tested term."""
        model, tested = self.model, self.hypothesis.tested
        if self.method not in MOVE_TERM:
            return self.refits.fit(np.vstack([others, tested]))
        start = np.hstack([model.start @ others.T, np.zeros((len(model.y), len(tested)))])
        moving = self._moved(self.term)
        return Fit(model, others @ model.basis.rows, model.y, start, moving)

    @cached_property
    def refits(self) -> Refits:
        """With the response redrawn, or as observed if it is the term that moves."""
        model = self.model
        if self.method in MOVE_TERM:
            return Refits(model)
        if model.is_linear:
            return Refits(model, y=moved(self.sampler, self.response))
        return response_moved(model, self.sampler)

    def is_centred(self, strata: Array) -> bool:
        """Whether shuffling inside these strata leaves the null distribution of t around 0."""
        sides = (
            (self.term, self.response)
            if self.method in MOVE_TERM and self.model.is_linear
            else (self.tested,)
        )
        return any(
            all(np.abs(np.bincount(strata, row)).max() <= 1e-8 * np.abs(row).sum() for row in side)
            for side in sides
        )


def _combined(amounts: Array, columns: Array) -> Array:
    """`amounts @ columns` for each resample; NumPy's own is slow for a single column."""
    return amounts * columns if columns.shape[1] == 1 else amounts @ columns


def response_moved(model: Regression, sampler: Sampler) -> Refits:
    """An exposure or a number of trials belongs to its response, and moves with it."""
    extras = moved(sampler, np.array([model.offset, model.prior]))
    return Refits(model, y=moved(sampler, model.y), extras=extras)
