"""The Bayesian bootstrap, against its closed forms and against weighting by hand."""

import numpy as np
import pytest
from scipy import stats

import permformula as pf

CARS = pf.dataset("mtcars")
BAYES = ' | resample(N, method="bayesian"'


def test_a_mean_has_the_dirichlet_variance_and_a_proportion_a_beta_law():
    scheme = BAYES.replace("N", "40000") + ")"
    assert pf.run("mean(mpg)" + scheme, CARS, rng=1).standard_error == pytest.approx(
        np.sqrt(CARS.mpg.var(ddof=0) / 33), rel=0.015
    )
    shares = pf.run("prop(vs == 1)" + scheme, CARS, rng=1).bootstrap_distribution
    assert stats.kstest(shares, stats.beta(14, 18).cdf).pvalue > 1e-3


def mean(values, table):
    return np.average(values, weights=table[".weight"])


def gap(table):
    return np.diff([mean(own.mpg, own) for _, own in table.groupby("am")])[0]


def slope(table):
    return np.polyfit(table.wt, table.mpg, 1, w=np.sqrt(table[".weight"]))[0]


def correlation(table):
    c = np.cov(table.wt, table.mpg, aweights=table[".weight"])
    return c[0, 1] / np.sqrt(c[0, 0] * c[1, 1])


SLOW = {
    "mean(mpg) ~ am": gap,
    "sum(mpg)": lambda t: t.mpg @ t[".weight"],
    "mean(mpg, weights=wt)": lambda t: mean(t.mpg * t.wt, t) / mean(t.wt, t),
    "odds(vs == 1)": lambda t: mean(t.vs, t) / mean(1 - t.vs, t),
    "cor(mpg) ~ wt": correlation,
    "slope(mpg) ~ wt": slope,
    "coef(wt) ~ lm(mpg ~ wt)": slope,
}


@pytest.mark.parametrize("design", [")", ", cluster=carb)", ", within=cyl)"])
@pytest.mark.parametrize("statistic", SLOW)
def test_a_replicate_is_the_weighted_statistic_of_its_table(statistic, design):
    result = pf.run(statistic + BAYES.replace("N", "99") + design, CARS, rng=1)
    assert result.bootstrap_distribution[:3] == pytest.approx(
        [SLOW[statistic](result.sample(i)) for i in range(3)]
    )
    assert result.confidence_interval.low < result.statistic < result.confidence_interval.high


def test_a_median_is_the_weighted_one_smoothed_over_one_case():
    result = pf.run("median(mpg)" + BAYES.replace("N", "99") + ")", CARS, rng=1)
    for i in range(5):
        table = result.sample(i).sort_values("mpg")
        places = table[".weight"].cumsum().searchsorted(np.linspace(15.5, 16.5, 5001))
        expected = table.mpg.to_numpy()[places].mean()
        assert result.bootstrap_distribution[i] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    "statistic", ["f(mpg)", "mean(scale(mpg))", 'cor(mpg, method="kendall") ~ wt', "ks(mpg) ~ am"]
)
def test_what_needs_whole_rows_is_refused(statistic):
    with pytest.raises(pf.FormulaError, match='Remove method="bayesian"'):
        pf.run(statistic + BAYES.replace("N", "99") + ")", CARS, env={"f": np.ptp})
