"""Power, against the noncentral t and F on normal pilots, and against a plain loop."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf

SCORES = stats.norm.ppf((np.arange(60) + 0.5) / 60)
SCORES /= SCORES.std(ddof=1)
RNG = np.random.default_rng(0)
PILOT = pd.DataFrame({"y": 2 * np.tile(SCORES, 2), "g": np.repeat(["a", "b"], 60)})
PILOT = PILOT.assign(
    x=RNG.permutation(PILOT.y) / 2, z=RNG.normal(size=120), won=np.arange(120) % 5 < 2
)
PILOT = PILOT.assign(y=PILOT.y + 7 * (PILOT.g == "b"), h=list("pqr") * 40)


def by_t(shift, freedom, alpha=0.05):
    return stats.ncf.sf(stats.f.isf(alpha, 1, freedom), 1, freedom, np.square(shift) + 1e-12)


def power(test, effect, n, data=PILOT, runs=2000):
    return pf.run(f"{test} | power(effect={effect}, n={n}, runs={runs})", data, rng=1)


@pytest.mark.parametrize("test", ["mean(y) ~ g", "t(y) ~ g", "F(y) ~ g", "coef(g) ~ lm(y ~ g + z)"])
def test_two_groups_as_the_t_test(test):
    table = power(f"{test} | shuffle(399)", "c(0, 1.5)", "c(30, 60)").tidy()
    assert list(table) == ["effect", "n", "power", "standard_error"]
    assert table[["effect", "n"]].to_numpy().tolist() == [[0, 30], [0, 60], [1.5, 30], [1.5, 60]]
    wanted = by_t(table.effect / 2 * np.sqrt(table.n / 4), table.n - 2)
    assert (np.abs(table.power - wanted) < 3 * table.standard_error + 0.02).all()


@pytest.mark.parametrize(
    ("test", "effect", "wanted"),
    [
        ('mean(y) | where(g == "a") | flip(399)', 0.8, by_t(0.4 * 40**0.5, 39)),
        ('t(y) | where(g == "a") | flip(399) | test(null=3)', 0.8, by_t(0.4 * 40**0.5, 39)),
        ('mean(y) ~ g | shuffle(399) | test("greater")', 1.2, by_t(0.6 * 10**0.5, 38, 0.1)),
        ("mean(y) ~ g | shuffle(999) | test(alpha=0.01)", 2, by_t(10**0.5, 38, 0.01)),
        ("mean(rank(y)) ~ g | shuffle(399)", 1.2, by_t(0.6 * (30 / np.pi) ** 0.5, 38)),
        ('slope(y) ~ x | where(g == "a") | shuffle(399)', 0.8, None),
        ("cor(y) ~ x | shuffle(399)", 0.4, stats.norm.sf(1.96 - np.arctanh(0.4) * 37**0.5) + 0.01),
    ],
)
def test_other_designs(test, effect, wanted):
    first = PILOT[:60]
    wanted = wanted or by_t(0.4 * 40**0.5 * first.x.std(ddof=0), 38)
    assert power(test, effect, 40).power == pytest.approx(wanted, abs=0.05)


def test_each_group_keeps_its_share_and_its_spread():
    data = pd.DataFrame(
        {"y": np.append(np.tile(SCORES, 3), 3 * SCORES), "g": np.arange(240) >= 180}
    )
    wanted = by_t(1.5 / np.sqrt(1 / 120 + 9 / 40), 42)
    assert power("t(y) ~ g | shuffle(399)", 1.5, 160, data).power == pytest.approx(wanted, abs=0.04)


def test_shares_and_a_logistic_model_as_a_plain_loop():
    heads = RNG.binomial(100, [[0.4], [0.6]], (2, 3000))
    null = stats.hypergeom(200, heads.sum(axis=0), 100)
    wanted = stats.binom.cdf(18, 399, np.minimum(2 * null.sf(heads[1] - 1), 1)).mean()
    found = power("prop(won) ~ g | shuffle(399)", 0.2, 200).power
    assert found == pytest.approx(wanted, abs=0.04)
    model = "deviance(g) ~ glm(won ~ g, family=binomial) | shuffle(99)"
    assert power(model, "2 * log(1.5)", 200, runs=300).power == pytest.approx(wanted, abs=0.1)


def test_levels_and_responses_are_pilots_of_their_own():
    result = power("mean(y, z) ~ g | by(h) | shuffle(99)", "c(0, 1)", 40, runs=200)
    table = result.tidy()
    assert table.term[::2].tolist() == ["p: y", "p: z", "q: y", "q: z", "r: y", "r: z"]
    assert (table.power[3::4].to_numpy() > table.power[1::4].to_numpy() + 0.2).all()
    assert len(result.plot().get_legend().texts) == 6


def test_a_correlation_is_counted_from_its_null_value():
    result = power("cor(z) ~ x | resample(199) | test(null=0.7)", "c(0, 0.15)", 60, runs=200)
    shift = (np.arctanh(0.85) - np.arctanh(0.7)) * 57**0.5
    assert result.power[0.0].item() < 0.12
    assert result.power[0.15].item() == pytest.approx(stats.norm.sf(1.96 - shift), abs=0.15)
    assert "less the null value of 0.7" in str(result)


@pytest.mark.parametrize("scheme", ["flip(99)", "resample(99) | test()"])
def test_an_effect_is_counted_from_mu(scheme):
    found = power(f"t(z, mu=3) | {scheme}", "c(0, 0.5)", 40, runs=300).power
    np.testing.assert_allclose(
        found, by_t(np.array([0, 0.5]) * 40**0.5 / PILOT.z.std(), 39), atol=0.08
    )


def test_each_response_is_a_pilot_on_the_rows_that_it_has():
    data = PILOT[["y", "z", "g"]].assign(y=PILOT.y.mask(PILOT.index % 7 == 0))
    data = data.assign(z=data.z.mask(data.index % 9 == 1))
    dot, named = (power(f"mean({y}) ~ g | shuffle(99)", 1, 30, data, 1000) for y in (".", "y, z"))
    np.testing.assert_allclose(dot.power, named.power, atol=0.06)


def test_one_seed_gives_one_answer():
    plan = pf.compile("median(y) ~ g | shuffle(199) | power(c(1, 2), c(9, 30), 100)", PILOT)
    one, three = plan.run(rng=1, workers=1), pickle.loads(pickle.dumps(plan)).run(rng=1, workers=3)
    assert str(one) == str(pickle.loads(pickle.dumps(three))) != str(plan.run(rng=2))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("mean(y) ~ g | power(n=20)", "needs the effect"),
        ("mean(y) | power(1)", "for a test"),
        ("mean(y - x) | swap(y, x) | power(1)", "one response"),
        ("t(x) ~ lm(y ~ x | h) | power(1)", "independent"),
        ("mean(rank(y, within=h)) ~ g | power(1)", "cannot tell"),
        ("mean(y, weights=z^2) ~ g | power(1)", "cannot tell"),
        ("sd(y) ~ g | power(1)", "cannot tell"),
        ("mean(scale(y)) ~ g | power(1)", "cannot tell"),
        ("mean(y) ~ g | shuffle(within=h) | power(1)", "independent"),
        ("mean(y) ~ g | power(1, n=3)", "fewer than two"),
        ("mean(y) ~ g | power(1, n=2.5)", "whole number"),
        ("mean(y) ~ g | power(1, n=1e9)", "limit"),
        ("prop(won) ~ g | power(0.7)", "outside 0 to 1"),
        ("F(h) ~ lm(y ~ h) | power(1)", "one coefficient"),
        ("F(g) ~ lm(y ~ g * x) | power(1)", "also responds"),
        ("F(g, type=1) ~ lm(y ~ g + z) | power(1)", "also responds"),
        ("cor(z) ~ x | resample() | test(null=0.7) | power(0.4)", "outside -1 to 1"),
        ('cor(z, method="kendall") ~ x | resample() | test(null=0.5) | power(0)', "Pearson"),
        ("t(y, mu=1) ~ g", r"test\(null=1\)"),
        ("t(.) ~ lm(y ~ x + z) | power(1)", "one test"),
        ("t(x) ~ lm(y ~ x + z) | power(1, n=3)", "too small"),
        ("mean(0 * y + 2) ~ g | power(1)", "no variation"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.compile(formula, PILOT)
