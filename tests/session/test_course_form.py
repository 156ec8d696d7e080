"""Where mosaic has a rule of its own, the course form follows it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf

D = pd.DataFrame(
    {
        "b": [1, 1, 1, 0, 1, 0, 1, 0, 1, 1],
        "ans": list("nynnyyynyy"),
        "h": list("abcabcabab"),
        "y": [0.15, 2.5, 3.1, 4.7, 1.2, 6.0, 2.2, 9.4, 5.5, 0.35],
        "x": np.arange(10.0),
    }
)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("diffprop(ans ~ (b == 1))", 2 / 3 - 2 / 7),
        ("count(ans ~ (b == 1))", [2, 2]),
        ("prop(ans ~ (b == 1))", [2 / 7, 2 / 3]),
        ("diffmean(x ~ (b == 1))", 30 / 7 - 5),
        ("prop(~ factor(b))", 0.7),
        ("prop(~ factor(b == 0))", 0.3),
        ("chisq(~ (b == 1), p = c(0.3, 0.7))", stats.chisquare([7, 3], [3, 7])[0]),
        ("chisq(~ h, data = filter(D, h != 'c'))", 0),
        ("min(~ round(y, 1))", 0.1),
        ("count(~ h == '\\u0061')", 4),
        ("tally(~ cut(x, quantile(x)))", [2, 2, 2, 3, 1]),
        ("sum(~ cut(x, c(-1, 2, 9), labels = FALSE))", 17),
        ("prop(~ factor(ans, levels = c('y', 'n', 'maybe'), ordered = TRUE))", 0.6),
        ("mean(~ (x + y), data = swap(D, ~ x + y))", (D.x + D.y).mean()),
        ("cdata(0.5, x)", [2.25, 6.75, 0.5]),
        ("chisq(rbind(c(9, 3), c(4, 8)))", stats.chi2_contingency([[9, 3], [4, 8]], False)[0]),
    ],
)
def test_values(line, value):
    assert np.ravel(pf.run(line, D)) == pytest.approx(np.ravel(value))


def test_a_misspelt_level_is_still_refused():
    with pytest.raises(pf.FormulaError, match='no level "N"'):
        pf.run("prop(~ factor(ans, levels = c('y', 'N')))", D)


def test_intervals_by_mosaics_names():
    boot = pf.run("do(500) * mean(~ y, data = resample(D))", D, rng=1)
    values, mean = boot.replicates["mean"], D.y.mean()
    assert pf.run("confint(boot, method = 'se')", boot).upper[0] == pytest.approx(
        mean + stats.t.ppf(0.975, 9) * values.std()
    )
    assert pf.run("confint(boot, method = 'reverse')", boot).upper[0] == pytest.approx(
        2 * mean - values.quantile(0.025)
    )


def test_two_typed_samples():
    result = pf.run("prop(c(21, 14), n=c(24, 24)) | shuffle(all)")
    assert result.statistic == pytest.approx(-7 / 24)
    assert result.pvalue == pytest.approx(stats.fisher_exact([[21, 3], [14, 10]])[1])


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("rflip(10, prob = 1) / 10", 1),
        ("rflip(10, prob = 1) + rflip(20, prob = 1)", 30),
        ("abs(rflip(10, prob = 1) - 3)", 7),
    ],
)
@pytest.mark.parametrize("run", [pf.run, pf.Session().run])
def test_in_arithmetic_rflip_is_the_number_of_heads(run, body, value):
    assert run(body) == value
    assert run(f"do(5) * {body}").replicates.iloc[:, 0].tolist() == [value] * 5


def test_a_difference_needs_two_groups():
    with pytest.raises(pf.FormulaError, match="only one group"):
        pf.run("diffmean(y ~ h, data = filter(D, h == 'a'))", D)
