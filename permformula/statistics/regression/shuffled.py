"""Tests of one hypothesis by shuffling or flipping. A plain `lm` is never refitted.

The methods differ in what moves (Winkler and others, 2014, table 2):

    smith            the tested columns, after the others are regressed out
    draper_stoneman  the tested columns as they are
    freedman_lane    the residuals of the model without them (and so does a flip)
    ter_braak        the residuals of the full model
    manly            the response as it is
"""

from __future__ import annotations

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.engine.jit import kernel
from permformula.records import cached_property, record
from permformula.schemes.products import products
from permformula.schemes.sample import moved
from permformula.schemes.samplers import Sampler
from permformula.statistics.regression.basis import Hypothesis, orthonormal
from permformula.statistics.regression.model import Fit, Refits, Regression, inverted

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

    @cached_property
    def term(self) -> Array:
        """The tested columns as they move, orthonormal."""
        basis, hypothesis = self.model.basis, self.hypothesis
        if self.method == "smith" and self.between is None:
            return hypothesis.tested @ basis.rows
        columns = basis.columns[hypothesis.columns]
        known = basis.rows[: int(basis.intercept and hypothesis.columns != [0])]
        if self.method == "smith" and self.between is not None:
            given = self.between - self.between @ hypothesis.given.T @ hypothesis.given
            inside = np.linalg.norm(given, axis=1) < 1e-7 * np.linalg.norm(self.between, axis=1)
            known = orthonormal(self.between[inside])[0] @ basis.rows
        return orthonormal(columns, after=known)[0]

    @cached_property
    def response(self) -> Array:
        """What moves, or what stays if the term moves."""
        model, nuisance = self.model, self.hypothesis.nuisance
        if self.method == "ter_braak":
            return model.residuals
        if self.method == "manly":  # only its mean is taken out, which changes no fit
            nuisance = np.eye(int(model.basis.intercept), model.basis.rank)
        return model.outside(model.coordinates @ nuisance.T @ nuisance)

    def _explained(self) -> tuple[Node, Node | Array, Array]:
        """The response along the tested directions, and its squares outside the nuisance.

        The response has length 1. Also gives each response's rounding error on that scale.
        """
        model, sampler, q = self.model, self.sampler, len(self.hypothesis.tested)
        nuisance = self.hypothesis.nuisance @ model.basis.rows
        size = np.sqrt(np.einsum("ij,ij->i", self.response, self.response))
        size = np.where(size > 4 * model.noise, size, np.inf)
        stacked, noise = (
            np.empty((len(size) + len(nuisance), model.cases)),
            model.noise / size + EPS,
        )
        response = np.multiply(self.response, 1 / size[:, None], out=stacked[: len(size)])
        stacked[len(size) :] = nuisance
        if self.method in MOVE_TERM:
            return (
                self._term_moved(stacked, noise),
                np.ones((1, 1, len(size))) * (size < np.inf),
                noise,
            )
        rows = np.vstack([self.hypothesis.tested @ model.basis.rows, nuisance])
        sums = products(sampler, rows, response, noise)
        squares: Node | Array = np.ones((1, 1, len(size))) * (size < np.inf)
        if not sampler.permutes:
            squares = products(sampler, np.ones((1, model.cases)), response**2, noise)
        total = Node(
            lambda s, all_: all_ - np.einsum("bjc,bjc->bc", s[:, q:], s[:, q:])[:, None],
            sums,
            squares,
        )
        return Node(lambda sums: sums[:, :q], sums), total, noise

    def _term_moved(self, stacked: Array, noise: Array) -> Node:
        """`stacked` is the responses above the nuisance."""
        term, q, c = self.term, len(self.term), len(noise)
        sums = products(self.sampler, stacked, term, 0.0)
        squares: Node | Array = np.eye(q)
        if not self.sampler.permutes:
            squares = Node(lambda v: v @ v.transpose(0, 2, 1), moved(self.sampler, term))

        def along(sums: Array, squares: Array) -> Array:
            inner, shared = sums[:, :c].transpose(0, 2, 1), sums[:, c:]
            inverse = inverted(squares - np.einsum("bji,bjk->bik", shared, shared), 1e-11)
            if q == 1:
                return inner * np.sqrt(inverse)
            return np.sqrt(np.abs(np.einsum("bic,bic->bc", inner, inverse @ inner)))[:, None]

        return Node(
            along, sums, squares, noise=4 * noise, roundings=4 * (1 + self.model.basis.noise / EPS)
        )

    def t_or_f(self, signed: bool) -> Node:
        q, freedom = len(self.hypothesis.tested), float(self.model.freedom)
        along, total, noise = self._explained()
        floor = min(1e-9, 64 * float(noise.max()))

        def statistic(along: Array, total: Array) -> Array:
            along = along[:, 0] if along.shape[1] == 1 else np.sqrt((along**2).sum(axis=1))
            along, total = np.ascontiguousarray(along.T), np.ascontiguousarray(total[:, 0].T)
            out = np.empty(along.shape)
            _fill_t(along, total, freedom, floor, out)
            return (out if signed else out * out / q).T[:, None]

        return Node(statistic, along, total)

    def refit(self, others: Array, robust: bool = False) -> Fit:
        """A fit to each resample of `others` and then the tested term."""
        model, tested = self.model, self.hypothesis.tested
        if self.method not in MOVE_TERM:
            return self.refits.fit(np.vstack([others, tested]), robust)
        start = np.hstack([model.coordinates @ others.T, np.zeros((len(model.y), len(tested)))])
        moving = moved(self.sampler, self.term)
        return Fit(model, others @ model.basis.rows, model.y, start, moving, robust=robust)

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
        fixed = self.hypothesis.tested @ self.model.basis.rows
        sides = (
            (self.term, self.response)
            if self.method in MOVE_TERM and self.model.is_linear
            else (fixed,)
        )
        return any(
            all(np.abs(np.bincount(strata, row)).max() <= 1e-8 * np.abs(row).sum() for row in side)
            for side in sides
        )


def response_moved(model: Regression, sampler: Sampler) -> Refits:
    """An exposure or a number of trials belongs to its response, and moves with it."""
    extras = moved(sampler, np.array([model.offset, model.prior]))
    return Refits(model, y=moved(sampler, model.y), extras=extras)
