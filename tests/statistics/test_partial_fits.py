"""Resamples that lack a level, or whose outcomes are separated."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import permformula as pf
from permformula.engine.graph import Node, as_observed
from permformula.statistics.regression import designs, least_squares
from permformula.statistics.regression.basis import Basis
from permformula.statistics.regression.model import Refits, Regression
from permformula.statistics.regression.newton import Predictors

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(RNG.normal(size=(20, 2)), columns=["x", "y"]).assign(
    site=[*"a" * 8, *"b" * 9, "c", "c", "d"]
)
DRAWS = RNG.integers(20, size=(60, 20))


def fit(d, *terms):
    """The coefficients, the residuals and the design, with only the levels that are there."""
    parts = [np.ones(len(d)), *(pd.get_dummies(d[[term]], drop_first=True) for term in terms)]
    x = np.column_stack(parts).astype(float)
    coef = np.linalg.lstsq(x, d.y, rcond=None)[0]
    return coef, d.y.to_numpy() - x @ coef, x


def squares(d, *terms):
    return (fit(d, *terms)[1] ** 2).sum()


def t(d, robust=False):
    coef, left, x = fit(d, "x", "site")
    pulls, leverage = np.linalg.pinv(x)[1], np.diag(x @ np.linalg.pinv(x))
    if robust:
        return coef[1] / np.linalg.norm(
            (pulls * left)[leverage < 0.999] / (1 - leverage[leverage < 0.999])
        )
    return coef[1] / (pulls @ pulls * (left @ left) / (len(d) - x.shape[1])) ** 0.5


def f(d):
    full, levels = squares(d, "x", "site"), d.site.nunique()
    return (squares(d, "x") - full) / (levels - 1) / (full / (len(d) - levels - 1))


def of_site_d(d):
    return fit(d, "x", "site")[0][-1] if "d" in set(d.site) else np.nan


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        ("coef(x)", lambda d: fit(d, "x", "site")[0][1]),
        ("coef(sited)", of_site_d),
        ("t(x)", t),
        ("t(x, robust=TRUE)", lambda d: t(d, robust=True)),
        ("F(site)", f),
        ("rsquared(.)", lambda d: 1 - squares(d, "x", "site") / squares(d)),
        ('predict(x=0, site="a")', lambda d: fit(d, "x", "site")[0][0]),
    ],
)
def test_a_lacking_level_spoils_only_what_needs_it(statistic, expected):
    formula = f'{statistic} ~ lm(y ~ x + site) | resample() | confint(method="percentile")'
    result = pf.run(formula, DATA, draws=DRAWS)
    wanted = [expected(DATA.iloc[rows]) for rows in DRAWS]
    assert result.bootstrap_distribution == pytest.approx(wanted, nan_ok=True)


def regression(x, y, family):
    basis = Basis(np.array(x, float), intercept=True)
    return Regression(basis, np.array([y], float), family, np.zeros(len(y)), np.ones(len(y)))


def given(values):
    return Node(lambda: np.array(values, float), roundings=0)


def test_a_wald_test_is_of_the_levels_that_are_there():
    model = regression([np.ones(20), DATA.x, *(DATA.site == s for s in "bcd")], DATA.y, "gaussian")
    refitted = Refits(
        model, counts=given([np.bincount(rows, minlength=20) for rows in DRAWS])
    ).fit()
    wald = as_observed(refitted.wald(model.basis.hypothesis([2, 3, 4], [0, 1]).tested))
    assert wald.ravel() == pytest.approx([f(DATA.iloc[rows]) for rows in DRAWS])


def test_tables_of_another_length():
    model, rows = regression([np.ones(20), DATA.x], DATA.y, "gaussian"), DRAWS[:, :9]
    refits = Refits(
        model,
        y=given(model.y[:, rows].swapaxes(0, 1)),
        counts=given([[1] * 7 + [0, 0]]),
        basis=given(model.basis.rows[:, rows].swapaxes(0, 1)),
    )
    slopes = as_observed(refits.fit().along(model.basis.coefficients[1:])) / model.units
    assert slopes.ravel() == pytest.approx([fit(DATA.iloc[own[:7]], "x")[0][1] for own in rows])
    assert (as_observed(refits.freedom) == 5).all()


def test_separated_groups_have_their_limits():
    g, won = np.repeat([0, 1], [8, 4]), np.array([1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1])
    counts = np.array(
        [np.bincount(rows, minlength=12) for rows in RNG.integers(12, size=(500, 12))]
    )
    model = regression([np.ones(12), g], won, "binomial")
    refitted = Refits(model, counts=given(counts)).fit()
    with np.errstate(all="ignore"):
        a, b = (
            np.log(counts @ (won * (g == k)) / (counts @ ((1 - won) * (g == k)))) for k in (0, 1)
        )
        wanted = np.column_stack([a, b - a])
    assert np.isinf(wanted).sum() > 100
    found = as_observed(refitted.along(model.basis.coefficients))[:, :, 0]
    assert found == pytest.approx(wanted, nan_ok=True, abs=1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_fit_diverges_just_where_a_linear_program_finds_a_direction(family):
    x = np.column_stack([np.ones(14), RNG.normal(size=14), RNG.integers(2, size=14)])
    y, draws = np.arange(14) % 3 == 0, RNG.integers(14, size=(150, 14))
    model = regression(x.T, y, family)
    refitted = Refits(
        model, counts=given([np.bincount(rows, minlength=14) for rows in draws])
    ).fit()
    found = as_observed(refitted.along(model.basis.coefficients))[:, :, 0]
    assert np.isfinite(as_observed(refitted.deviance)).all()
    assert np.isinf(found).any(axis=1).sum() > 10
    for rows, coefficients in zip(draws, found, strict=True):
        signed = x[rows] * (2 * y[rows, None] - 1)
        held = signed[y[rows]] if family == "poisson" else signed[:0]
        best = optimize.linprog(
            -signed.sum(axis=0), -signed, np.zeros(14), held, np.zeros(len(held)), (-1, 1)
        )
        assert np.isinf(coefficients).any() == (best.fun < -1e-7)


SEPARATED = {"g": [0] * 8 + [1] * 8, "won": [0] * 8 + [1, 0] * 4, "x": np.cos(np.arange(16))}


@pytest.mark.parametrize("scheme", ["shuffle(99)", 'resample(99) | test(method="shift")'])
def test_a_diverging_coefficient_has_no_t_and_no_verdict(scheme):
    result = pf.run(f"t(.) ~ glm(won ~ g + x, family=binomial) | {scheme}", SEPARATED, rng=1)
    rows = result.tidy().set_index("term")
    assert rows.loc["g", ["statistic", "pvalue"]].isna().all()
    assert rows.loc["x", ["statistic", "pvalue"]].notna().all()


def test_a_t_test_is_exact_among_the_tables_that_are_not_separated():
    """Separated data gets no t test, so such shuffles must not count as unremarkable."""
    data = {"g": [0] * 5 + [1] * 7, "won": [1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]}
    result = pf.run("t(g) ~ glm(won ~ g, family=binomial) | shuffle(5000)", data, rng=1)
    two_wins, one_win = math.comb(5, 2) * 7, 5 * math.comb(7, 2)  # in the first group
    assert result.pvalue == pytest.approx(two_wins / (two_wins + one_win), abs=0.025)


def test_the_kernels_own_exp_and_log_keep_their_digits():
    eta = np.append(np.linspace(-40, 40, 2001), [-250, 250])[:, None]
    counts, shares = (Predictors(kind, 0 * eta, eta, 1 + 0 * eta) for kind in (False, True))
    assert (np.abs(counts.loss / np.exp(eta[:, 0]) - 1) < 4e-16 * (2 + np.abs(eta[:, 0]))).all()
    assert shares.loss == pytest.approx(np.logaddexp(0, eta[:, 0]), rel=1e-13, abs=0)


@pytest.mark.parametrize("model", ["lm(y ~ x + site)", "glm(y > 0 ~ x, family=binomial)"])
def test_a_design_too_large_to_keep_its_products_gives_the_same(model, monkeypatch):
    formula = f't(x, robust=TRUE) ~ {model} | resample(40) | confint(method="percentile")'
    usual = pf.run(formula, DATA, rng=1).bootstrap_distribution
    for module in (designs, least_squares):
        monkeypatch.setattr(module, "MOST_PRODUCTS", 0)
    assert pf.run(formula, DATA, rng=1).bootstrap_distribution == pytest.approx(usual, nan_ok=True)
