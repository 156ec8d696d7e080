"""Functions of a whole column see the cases of the analysis, as if that table had been made."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf

CARS = pf.dataset("mtcars").assign(k=np.random.default_rng(0).integers(1, 9, 32))
MANUAL = CARS[CARS.am == 1]
ENV = {"centred": lambda v: v - v.mean(), "halves": lambda v: np.where(v > np.median(v), "b", "a")}
FORMULAS = [
    "cor(rank(mpg)) ~ rank(wt)",
    "slope(scale(mpg)) ~ scale(wt)",
    "mean(mpg) ~ wt > median(wt)",
    "mean(mpg) ~ cut(wt, 2)",
    "mean(mpg) ~ halves(wt)",
    "sum(mpg / length(mpg))",
    "mean(abs(centred(mpg)))",
    "prop(halves(disp) == 'b')",
    "mean(ifelse(wt > median(wt), mpg, NA))",
    "mean(sign(wt - 3) * rank(abs(wt - 3))) | flip(9)",
    "coef(.) ~ lm(rank(mpg) ~ poly(wt, 2) + centred(hp))",
    "coef(.) ~ lm(mpg ~ wt, weights = rank(hp))",
    "predict(wt = 3) ~ lm(mpg ~ poly(wt, 2))",
]


def observed(formula, data):
    return pf.run(formula, data, rng=1, env=ENV).tidy().statistic.tolist()


@pytest.mark.parametrize("formula", FORMULAS)
def test_where_is_a_smaller_table(formula):
    assert observed(f"{formula} | where(am == 1)", CARS) == pytest.approx(observed(formula, MANUAL))


@pytest.mark.parametrize("formula", FORMULAS)
def test_by_is_a_table_for_each_level(formula):
    each = [value for _, own in CARS.groupby("am") for value in observed(formula, own)]
    assert observed(f"{formula} | by(am)", CARS) == pytest.approx(each)


@pytest.mark.parametrize("formula", [*FORMULAS, "mean(mpg) | where(wt > median(wt))"])
def test_counts_are_repeated_rows(formula):
    repeated = CARS.loc[CARS.index.repeat(CARS.k)]
    assert observed(f"{formula} | counts(k)", CARS) == pytest.approx(observed(formula, repeated))


def test_counts_too_many_to_repeat_weigh_the_same():
    formula = "mean(mpg / mean(mpg)) ~ wt > mean(wt) | counts({})"
    assert observed(formula.format("k * 5000"), CARS) == pytest.approx(
        observed(formula.format("k"), CARS)
    )


def test_both_sides_of_a_pair_are_ranked_on_the_complete_rows():
    gappy = CARS.assign(mpg=CARS.mpg.mask(CARS.carb == 4))
    wanted = stats.spearmanr(gappy.mpg, gappy.wt, nan_policy="omit").statistic
    assert observed("cor(rank(mpg)) ~ rank(wt)", gappy) == pytest.approx([wanted])


def test_ranks_of_a_vector_are_among_the_rows_in_use():
    found = pf.run("sum(sqrt(rank(v))) | where(am == 1)", CARS, env={"v": CARS.mpg})
    assert found.statistic == pytest.approx(np.sqrt(MANUAL.mpg.rank()).sum())


def test_one_levels_intervals_do_not_name_those_of_all():
    shown = str(pf.run("mean(mpg) ~ cut(wt, 2) | by(am)", CARS))
    assert "the later group minus the earlier group" in shown


def test_gaps_that_an_expression_makes_do_not_change_it():
    env = {"lag": lambda v: np.append(np.nan, v[:-1])}
    found = pf.run("cor(mpg) ~ lag(mpg)", CARS, env=env).statistic
    assert found == pytest.approx(CARS.mpg.autocorr())
    wanted = CARS.mpg[CARS.wt.rank() > 16].mean()
    assert observed("mean(ifelse(rank(wt) > 16, mpg, NA))", CARS) == pytest.approx([wanted])


def test_a_filtered_tally_has_no_level_for_the_rows_left_out():
    found = pf.run("tally(~ cut(wt, 2), data = filter(D, am == 1))", CARS)
    assert found.tolist() == pd.cut(MANUAL.wt, 2).value_counts(sort=False).tolist()


def test_a_tiny_level_spoils_only_itself():
    formula = "rsquared(.) ~ lm(mpg ~ poly(wt, 2)) | resample(9) | by(carb)"
    found = pf.run(formula + ' | confint(method="percentile")', CARS).statistic
    assert found.notna().tolist() == [True, True, False, True, False, False]
    assert observed("mean(centred(mpg) + 1) | by(carb)", CARS)[:4] == pytest.approx([1] * 4)


def test_a_level_that_lacks_a_group_is_not_compared_with_the_others():
    found = observed("mean(scale(mpg)) ~ cyl | by(gear)", CARS)
    assert np.isnan(found).tolist() == [False, True, False]


def test_the_success_is_the_same_in_every_resample():
    line = "do(12) * prop(~ ifelse(hp > mean(hp) + 2 * sd(hp), 'far', 'near'), data = resample(D))"
    found = pf.run(line, CARS, rng=1)
    each = [
        (hp > hp.mean() + 2 * hp.std()).mean() for hp in (found.sample(i).hp for i in range(12))
    ]
    assert 0 in each
    assert found.bootstrap_distribution == pytest.approx(each)


def test_a_resample_with_too_little_is_undefined():
    found = pf.run("do(99) * diffmean(rank(mpg) ~ (gear > 4), data = sample(D, 10))", CARS, rng=1)
    lacking = [found.sample(i).gear.max() < 5 for i in range(99)]
    assert any(lacking)
    assert np.isnan(found.bootstrap_distribution).tolist() == lacking


def test_values_from_elsewhere_are_summarised_whole():
    env = {"Cars": CARS, "longer": np.arange(101.0), "average": np.mean, "v": CARS.mpg}
    for outside in ("mean(Cars$mpg)", "average(Cars$mpg)", "mean(v)"):
        found = pf.run(f"mean(~ mpg - {outside}, data = filter(Cars, am == 1))", env=env)
        assert found == pytest.approx(MANUAL.mpg.mean() - CARS.mpg.mean())
    found = pf.run("mean(~ mpg - mean(longer), data = filter(Cars, am == 1))", env=env)
    assert found == pytest.approx(MANUAL.mpg.mean() - 50)


@pytest.mark.parametrize(
    ("line", "median_of"),
    [
        ("data = filter(filter(D, am == 1), wt > median(wt)))", MANUAL),
        ("data = filter(D, am == 1)) | where(wt > median(wt))", MANUAL),
        ("data = filter(D, am == 1, wt > median(wt)))", CARS),
        ("data = D) | where(am == 1) | where(wt > median(wt))", CARS),
        ("data = D) | where(wt > median(wt)) | where(am == 1)", CARS),
    ],
)
def test_nested_filters_apply_in_turn_and_listed_conditions_together(line, median_of):
    wanted = MANUAL.mpg[MANUAL.wt > median_of.wt.median()].mean()
    assert pf.run(f"mean(~ mpg, {line}", CARS) == pytest.approx(wanted)


def test_a_models_subset_applies_after_its_terms_as_in_r():
    wanted = stats.linregress(MANUAL.wt, (MANUAL.mpg - CARS.mpg.mean()) / CARS.mpg.std())
    found = pf.run("lm(scale(mpg) ~ wt, subset = am == 1, data = D)", CARS)
    assert found.tolist() == pytest.approx([wanted.intercept, wanted.slope])


@pytest.mark.parametrize(
    "line",
    [
        "diffmean(mpg ~ cut(wt, 2), data = {})",
        "diffmean(mpg ~ halves(disp), data = {})",
        "mean(~ abs(centred(mpg)), data = {})",
        "sum(~ mpg / length(mpg), data = {})",
        "rsquared(lm(mpg ~ wt, weights = rank(hp), data = {}))",
        "rsquared(lm(rank(mpg) ~ . - model, data = {}))",
    ],
)
@pytest.mark.parametrize("drawn", ["resample(D)", "sample(D, 20)", "resample(D, groups = am)"])
def test_each_resample_is_a_table_of_its_own(line, drawn):
    found = pf.run(f"do(4) * {line.format(drawn)}", CARS, rng=1, env=ENV)
    each = [pf.run(line.format("D"), found.sample(i), env=ENV) for i in range(4)]
    assert found.bootstrap_distribution == pytest.approx(each)


def test_a_function_of_each_row_alone_takes_any_number_of_cases():
    formula, env = "mean(root(mpg)) | counts(k * 1e9) | resample(9)", {"root": np.sqrt}
    wanted = np.average(np.sqrt(CARS.mpg), weights=CARS.k)
    assert pf.run(formula, CARS, env=env).statistic == pytest.approx(wanted)


def test_a_mixed_line_looks_at_the_rows_kept():
    line = "do(9) * prop(~ shuffle(wt) * hp > mean(wt * hp), data = filter(D, am == 1))"
    wanted = (MANUAL.wt * MANUAL.hp).pipe(lambda v: v > v.mean()).mean()
    assert pf.run(line, CARS).statistic == pytest.approx(wanted)


def test_signed_ranks_can_be_swapped():
    pairs = pd.DataFrame({"a": CARS.wt, "b": CARS.drat})
    line = "mean(~ sign(b - a) * rank(abs(b - a)), data = {})"
    found = pf.run("do(4) * " + line.format('swap(D, c("a", "b"))'), pairs, rng=1)
    each = [pf.run(line.format("D"), found.sample(i)) for i in range(4)]
    assert found.null_distribution == pytest.approx(each)


@pytest.mark.parametrize(
    ("line", "plain"),
    [
        ('sd(~ wt - mean(drat), data = swap(D, c("wt", "drat")))', "sd(~ wt - mean(drat))"),
        (
            "rsquared(lm(mpg ~ wt, subset = wt > median(wt), data = resample(D)))",
            "rsquared(lm(mpg ~ wt, subset = wt > median(wt)))",
        ),
        ("max(centred(resample(mpg)))", "max(~ centred(mpg))"),
    ],
)
def test_whatever_reads_other_rows_is_worked_out_for_each_resample(line, plain):
    found = pf.run(f"do(4) * {line}", CARS, env=ENV, rng=1)
    each = [pf.run(plain, found.sample(i), env=ENV) for i in range(4)]
    assert found.replicates.iloc[:, 0].tolist() == pytest.approx(each)


def test_counts_are_worked_out_before_any_row_is_left_out():
    counts = (CARS.wt / CARS.wt.max() * 3).round()[CARS.am == 1]
    formula = "mean(mpg) | counts(round(wt / max(wt) * 3)) | where(am == 1)"
    assert observed(formula, CARS) == pytest.approx([np.average(MANUAL.mpg, weights=counts)])
