"""Every sentence of a display is true of the test that was run."""

import pytest

import permformula as pf
from tests.studies.differential import TABLES

DATA = TABLES[0].assign(y=lambda d: d.y + 6 * (d.g == "b") + 3 * d.x, row=range(48))


def shown(formula):
    return " ".join(str(pf.run(formula, DATA, rng=1)).split())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ('prop(15, n=16) | simulate(all) | test("greater")', "the chance is greater than 0.5"),
        ('mean(y) | resample(999) | test("less", null=20)', "it is less than 20"),
        ('mean(y) ~ g | test("greater")', "the statistic is greater than chance would make it"),
        ('mean(y) | flip(999) | test("greater")', "the statistic is greater than chance"),
        ('coef(x) ~ lm(y ~ x + g) | flip(999) | test("greater", null=1)', "it is greater than 1"),
        ("coef(x) ~ lm(y ~ x + g) | test(null=1)", "x has a bearing on y, once an effect of 1"),
        ("mean(y, weights=k) ~ g | shuffle(99)", "no bearing on y and k Data"),
        ("mean(y, weights=k) ~ g | shuffle(99)", "y and k, kept together, are shuffled"),
        ("coef(x) ~ lm(y ~ x, weights=k) | shuffle(99)", "of x in lm(y ~ x, weights = k)"),
        ("coef(x) ~ lm(y ~ x) | shuffle(99, within=block)", "in lm(y ~ x), inside each block"),
        ("coef(x) ~ glm(k ~ x, family=poisson) | shuffle(99)", "glm(k ~ x, family = poisson)"),
        ("cohens_d(y) ~ g | resample(99) | test()", "in the population, Cohen's d"),
        ("cohens_d(y) ~ row %% 2 | shuffle(99, within=row %/% 2)", "row %% 2 = 0 Observed"),
        ('mean(y) ~ row %% 2 | resample(99, within=row %/% 2, method="bayesian")', "one random"),
        (
            "coef(x) ~ glm(cbind(k, row) ~ x, family=binomial) | shuffle(9)",
            "of x in glm(cbind(k, row)",
        ),
        ("F(g, type=1) ~ lm(y ~ x + g + z)", "no bearing on y, given x Data"),
        ("mean(y) ~ g | shuffle(99, within=district, cluster=school)", "12 clusters, 2 blocks"),
        ("mean(y) ~ g | where(row < 48) | by(row < 24)", "24 rows for each row < 24, where row <"),
        ("mean(y, y + NA) ~ g | shuffle(99)", "Data 48 rows Resampling"),
    ],
)
def test_it_says(formula, words):
    assert words in shown(formula)


@pytest.mark.parametrize("gap", ["g", "block"])
@pytest.mark.parametrize("scheme", ["resample(999)", "resample(999, within=block)", "jackknife()"])
def test_one_missing_label_is_no_group_of_one(gap, scheme):
    data = DATA.assign(**{gap: DATA[gap].where(DATA.row > 0)})
    formula = f"mean(scale(y)) ~ g | {scheme}"
    found, without = (pf.run(formula, own, rng=1) for own in (data, data[1:]))
    assert found.confidence_interval == pytest.approx(without.confidence_interval, abs=0.1)
    assert "group of one" not in str(found)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("mean(y) | resample(cluster=row)", "just one row"),
        ("mean(y) | flip(cluster=school + block)", "two-way"),
        ("mean(y) / mean(z) | flip()", r"swap\(y, z\)"),
        ("quantile(y, 0.8) | flip(99) | confint()", "about a centre"),
        ("mean(x) | swap(y, z)", "reads none"),
    ],
)
def test_a_design_that_cannot_hold_is_refused(formula, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.run(formula, DATA)


def test_a_sampling_distribution_has_no_observed_value_and_no_bias():
    dice = pf.run('do(4000) * sum(resample(1:6, 2)) | confint(method="se")', rng=1)
    assert dice.statistic == pytest.approx(7, abs=0.15)
    assert sum(dice.confidence_interval) / 2 == pytest.approx(dice.statistic)
    assert "Observed" not in str(dice) and "bias" not in str(dice)


def test_a_swap_is_a_flip_of_the_differences():
    swapped, flipped = (
        pf.run(formula, DATA[:12]).pvalue
        for formula in ("mean(w) - mean(z) | swap(z, w)", "mean(w - z) | flip()")
    )
    assert swapped == flipped


def test_a_difference_is_named_as_users_write_it():
    assert ".gap" not in shown("do(20) * abs(diffmean(y ~ shuffle(g)))")
