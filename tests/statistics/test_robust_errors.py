"""Absorbed effects and robust errors in every kernel, against dense algebra with dummies."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import permformula as pf
from permformula.confidence.resampling import Resampling
from permformula.engine.graph import Node, as_observed, evaluate
from permformula.engine.runner import Engine
from permformula.schemes.sample import moved
from permformula.schemes.samplers import Flip, Permute, Replace, WebbFlip
from permformula.schemes.units import Units
from permformula.statistics.regression import absorbed
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.basis import Basis
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.measures import Measures
from permformula.statistics.regression.model import Refits, Regression
from permformula.statistics.regression.pivot import Pulls
from permformula.statistics.regression.shuffled import Shuffled

RNG, N = np.random.default_rng(5), 130
CLUSTER = np.repeat(np.arange(9), [5, 9, 30, 12, 8, 16, 20, 11, 19])
FACTORS = {
    "nested": 2 * CLUSTER + np.arange(N) % 2,
    "crossed": RNG.permutation(N) % 7,
    "coarse": CLUSTER // 3,
    "many": RNG.permutation(N) % 43,
}
X, Y, WEIGHTS = RNG.normal(size=(3, N)), RNG.normal(size=(2, N)), RNG.uniform(0.5, 2, N)
ERRORS = [(False, None), (True, None), (True, CLUSTER), ("CR1", CLUSTER)]
EFFECTS = ["", "nested", "nested crossed coarse", "many crossed"]
each_error = pytest.mark.parametrize(
    ("robust", "clusters"), ERRORS, ids=["OLS", "HC3", "CR3", "CR1"]
)
each_effect = pytest.mark.parametrize("effects", EFFECTS)


def dummies(effects):
    each = [FACTORS[name] == np.unique(FACTORS[name])[:, None] for name in effects.split()]
    return np.vstack([np.ones(N), *each])


def model_of(effects, y=Y):
    root, factors = WEIGHTS**0.5, [FACTORS[name] for name in effects.split()]
    if factors:
        basis = Basis(X, False, root, Absorbed(factors, root))
    else:
        basis = Basis(np.vstack([np.ones(N), X]), True, root)
    return Regression(basis, y, "gaussian", np.zeros(N), WEIGHTS)


def hypothesis_of(model, q):
    columns = list(range(model.basis.rank))
    return (
        model.basis.coefficient(columns[-1])
        if q == 1
        else model.basis.hypothesis(columns[-q:], columns[:-q])
    )


def slow(design, y, q, robust, clusters):
    """The t of the last column, or the F of the last q."""
    pulls, n = np.linalg.pinv(design.T, 1e-10), len(y)
    hat, freedom = design.T @ pulls, n - np.linalg.matrix_rank(design, 1e-8)
    left, pulls = y - hat @ y, pulls[-q:]
    covariance = pulls @ pulls.T * (left @ left) / freedom
    if robust:
        codes, scores = np.arange(n) if clusters is None else clusters, []
        for own in (codes == code for code in np.unique(codes)):
            values, vectors = np.linalg.eigh(np.eye(own.sum()) - hat[own][:, own])
            vectors, values = vectors[:, values > 1e-9], values[values > 1e-9]
            adjusted = left[own] if robust == "CR1" else vectors / values @ vectors.T @ left[own]
            scores.append(pulls[:, own] @ adjusted)
        covariance = np.transpose(scores) @ scores
        covariance *= len(scores) / (len(scores) - 1) * (n - 1) / freedom if robust == "CR1" else 1
    b = pulls @ y
    return b[0] / covariance[0, 0] ** 0.5 if q == 1 else b @ np.linalg.solve(covariance, b) / q


def quantity_of(measures, hypothesis, robust):
    return (measures.t if len(hypothesis.tested) == 1 else measures.f)(hypothesis, robust)


def drawn(node):
    return evaluate(node, lambda sampler: sampler.draw(1, 0, 2))


ROWS, WHOLE = Units(np.zeros(N, np.int8)), Units(np.zeros(9, np.int8))
SCHEMES = {
    "smith": (Permute(ROWS), "smith"),
    "freedman_lane": (Permute(ROWS), "freedman_lane"),
    "signs": (Flip(WHOLE, 0, CLUSTER), "freedman_lane"),
    "webb": (WebbFlip(WHOLE, 0, CLUSTER), "freedman_lane"),
    "webb by row": (WebbFlip(ROWS), "freedman_lane"),
}


@each_error
@each_effect
@pytest.mark.parametrize("q", [1, 2])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_shuffles_and_flips(scheme, q, effects, robust, clusters):
    model, (sampler, method) = model_of(effects), SCHEMES[scheme]
    hypothesis, root = hypothesis_of(model, q), WEIGHTS**0.5
    shuffled = Shuffled(model, hypothesis, sampler, method)
    measures = Measures(
        model, Refits(model), shuffled, clusters if clusters is None else Clusters(clusters)
    )
    quantity, design = (
        quantity_of(measures, hypothesis, robust),
        np.vstack([dummies(effects), X]) * root,
    )
    outside = np.eye(N) - np.linalg.pinv(design[:-q], 1e-10) @ design[:-q]
    wanted = [slow(design, y * root, q, robust, clusters) for y in Y]
    assert quantity.value[0] == pytest.approx(wanted)
    assert as_observed(quantity.node)[0, 0] == pytest.approx(wanted)
    if method == "smith":
        terms = drawn(moved(sampler, design[-q:] @ outside))
        tables = [(np.vstack([design[:-q], term]), Y * root) for term in terms]
    else:
        tables = [(design, ys) for ys in drawn(moved(sampler, Y * root @ outside))]
    wanted = [[slow(x, y, q, robust, clusters) for y in ys] for x, ys in tables]
    assert drawn(quantity.node)[:, 0] == pytest.approx(np.array(wanted))


@each_error
@each_effect
@pytest.mark.parametrize("q", [1, 2])
def test_resampled_clusters(q, effects, robust, clusters):
    model, copies = model_of(effects), np.array([2, 0, 1, 3, 0, 1, 1, 0, 1])
    refits = Refits(model, counts=Node(lambda: copies[CLUSTER][None]))
    measures = Measures(model, refits, None, clusters if clusters is None else Clusters(clusters))
    members = [np.flatnonzero(code == CLUSTER) for code in np.arange(9).repeat(copies)]
    rows, labels = np.concatenate(members), np.arange(9).repeat([len(m) for m in members])
    design, ys = (v[:, rows] * WEIGHTS[rows] ** 0.5 for v in (np.vstack([dummies(effects), X]), Y))
    wanted = [slow(design, y, q, robust, None if clusters is None else labels) for y in ys]
    found = as_observed(quantity_of(measures, hypothesis_of(model, q), robust).node)
    assert found[0, 0] == pytest.approx(wanted)


@pytest.mark.parametrize("method", ["smith", "freedman_lane"])
def test_a_factor_with_many_levels_is_taken_by_its_means(method):
    matrix, found = np.vstack([np.delete(dummies("many"), 1, axis=0), X]), []
    for factor in (None, FACTORS["many"]):
        model = Regression(
            Basis(matrix, True, factor=factor), Y, "gaussian", np.zeros(N), np.ones(N)
        )
        shuffled = Shuffled(model, model.basis.coefficient(5), Permute(ROWS), method)
        found.append(drawn(shuffled.statistic(signed=True)))
    assert model.basis.span.absorbed
    assert found[1] == pytest.approx(found[0])


def test_one_treated_cluster_has_no_jackknife_error():
    basis = Basis(np.vstack([np.ones(N), X[0], CLUSTER == 2]), True)
    model = Regression(basis, Y, "gaussian", np.zeros(N), np.ones(N))
    measures = Measures(model, Refits(model), None, Clusters(CLUSTER))
    assert np.isnan(measures.observed(basis.coefficient(2), True)[1]).all()
    assert np.isfinite(measures.observed(basis.coefficient(1), True)[1]).all()


@each_effect
@pytest.mark.parametrize("codes", [CLUSTER, np.arange(N) // 2], ids=["few", "many"])
@pytest.mark.parametrize("kind", [Flip, WebbFlip])
def test_the_wild_cluster_interval_ends_where_the_test_rejects(kind, codes, effects):
    model, clusters = model_of(effects), Clusters(codes)
    sampler = kind(Units(np.zeros(clusters.count, np.int8)), 0, codes)
    measures = Measures(model, Refits(model, signs=sampler), None, clusters)
    estimate = measures.coefficient(hypothesis_of(model, 1), False).estimate()
    run = Resampling(sampler, 299, Engine(key=1))
    low, high = estimate.limits(run).at(special.ndtri([[[0.95]]]))

    def pvalues(null):
        moved = model_of(effects, Y - null.reshape(2, 1) * X[-1])
        shuffled = Shuffled(moved, hypothesis_of(moved, 1), sampler, "freedman_lane")
        t = Measures(moved, Refits(moved), shuffled, clusters).t(shuffled.hypothesis, True)
        return (1 + (np.abs(run.values(t.node)) >= np.abs(t.value) - 1e-9).sum(axis=0)) / 300

    for limit, outwards in ((low, -1e-6), (high, 1e-6)):
        assert (pvalues(limit + outwards) < 0.1).all()
        assert (pvalues(limit - outwards) >= 0.1).all()


@each_effect
def test_tables_of_absorbed_effects_give_the_same_when_sparse(effects, monkeypatch):
    def errors():
        model = model_of(effects)
        shuffled = Shuffled(model, hypothesis_of(model, 1), *SCHEMES["signs"])
        measures = Measures(model, Refits(model), shuffled, Clusters(CLUSTER))
        return drawn(measures.t(shuffled.hypothesis, True).node)

    dense = errors()
    monkeypatch.setattr(absorbed, "SMALL_TABLE", 0)
    assert errors() == pytest.approx(dense)


@each_effect
@pytest.mark.parametrize("scheme", ["cases", "clusters", "signs", "webb"])
def test_the_default_interval_of_a_coefficient(scheme, effects):
    """From refits without each unit, and the bootstrap t of the one slope that they stand for."""
    model, codes = model_of(effects), CLUSTER if scheme == "clusters" else np.arange(N)
    units, is_wild = Units(np.zeros(codes[-1] + 1, np.int8)), scheme in ("signs", "webb")
    sampler = {"signs": Flip, "webb": WebbFlip}.get(scheme, Replace)(units)
    weights = Node(lambda v: v.multipliers(N) if is_wild else v.weights(0), sampler, roundings=0)
    refits, clusters = Refits(model, counts=weights), None
    if scheme == "clusters":
        refits, clusters = replace(refits, cluster_of_case=codes), Clusters(codes)
    if is_wild:
        refits = Refits(model, signs=sampler)
    quantity = Measures(model, refits, None, clusters).coefficient(hypothesis_of(model, 1), False)
    run = Resampling(sampler, 199, Engine(key=1))
    limits = np.ravel(quantity.estimate().limits(run).at(special.ndtri([[[0.95]]])))[::2]

    design, y = (v * WEIGHTS**0.5 for v in (np.vstack([dummies(effects), X]), Y[0]))
    pulls = np.linalg.pinv(design.T, 1e-10)[-1]
    estimate, shares = pulls @ y, np.bincount(codes, pulls**2) / (pulls @ pulls)
    rests = (codes != code for code in range(len(units)))
    changes = estimate - [np.linalg.lstsq(design.T[own], y[own], 1e-10)[0][-1] for own in rests]
    gaps, copies = run.values(quantity.node)[:, 0, :1] - estimate, run.engine.collect(weights, 199)
    if is_wild:
        errors = np.linalg.norm(copies * changes - shares * gaps, axis=1)
    else:
        errors = np.sqrt((copies * (changes - shares * gaps) ** 2).sum(axis=1)) / (copies @ shares)
    error = np.linalg.norm(changes)
    pivots = np.sort(gaps[:, 0] / np.maximum(errors, error / 4))
    kurtosis = 2 * error**4 / (len(units) * np.var(changes**2))
    most = len(units) - 1 if clusters else model.freedom
    least = special.stdtrit(min(most, 1 / (shares @ shares), kurtosis), 0.95)
    wanted = estimate + error * np.array([-max(pivots[189], least), max(-pivots[9], least)])
    assert limits == pytest.approx(wanted)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("effects", ["", "coarse crossed"])
def test_what_each_cluster_does_to_a_glm_adds_up_to_its_sandwich(effects, family):
    factors = [FACTORS[name] for name in effects.split()]
    basis = Basis(X, False, None, Absorbed(factors)) if factors else Basis(X, False)
    model = Regression(basis, 1.0 * (Y > 0.3), family, X[0] ** 2 / 4, WEIGHTS)
    hypothesis, clusters = hypothesis_of(model, 1), Clusters(CLUSTER)
    wanted = Measures(model, Refits(model), None, clusters).observed(hypothesis, True)[1]
    assert Pulls.of(model, hypothesis.coefficient, clusters).error == pytest.approx(wanted[0])


def test_flipping_clusters_tests_a_factor_with_many_levels_inside_them():
    levels, found = np.unique(CLUSTER * 5 + np.arange(N) % 5, return_inverse=True)[1], []
    matrix = np.vstack([np.ones(N), levels == np.arange(1, 45)[:, None]])
    for factor in (None, levels):
        model = Regression(Basis(matrix, True, factor=factor), Y, "gaussian", 0 * X[0], WEIGHTS)
        shuffled = Shuffled(model, model.basis.hypothesis(range(1, 45), [0]), *SCHEMES["signs"])
        found.append(drawn(shuffled.statistic(signed=False)))
    assert model.basis.span.absorbed
    assert found[1] == pytest.approx(found[0])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_default_interval_follows_the_unit_of_the_response(unit):
    usual, other = (
        pf.run("coef(x) ~ lm(y ~ x) | resample(99)", {"x": X[0], "y": y}, rng=1).confidence_interval
        for y in (Y[0], Y[0] * unit)
    )
    assert np.divide(other, unit) == pytest.approx(np.array(usual))
