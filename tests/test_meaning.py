"""The two rules of what a formula means."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf
from tests.studies.differential import TABLES, fuzz, lag

DATA = TABLES[0]
PERCENTILE = ' | confint(method="percentile")'


def test_a_slice_of_the_differential_fuzzer():
    outcomes, disagreements = fuzz(600, seed=7)
    assert not disagreements
    assert outcomes["ran"] > outcomes["refused"]


def test_adding_nothing_changes_nothing():
    one, other = (
        pf.run(f"pairwise(mean(scale(y){more})) ~ h | shuffle(9)", DATA).statistic
        for more in ("", " + 0 * rank(y)")
    )
    assert one.tolist() == pytest.approx(other.tolist())


def test_a_standardised_slope_is_a_correlation_in_every_resample():
    slope, r = (
        pf.run(f"{statistic} | resample(200){PERCENTILE}", DATA, rng=1).bootstrap_distribution
        for statistic in ("coef(scale(x)) ~ lm(scale(y) ~ scale(x))", "cor(y) ~ x")
    )
    assert slope == pytest.approx(r)


def test_fixed_holds_a_value_of_the_data():
    held, plain = (
        pf.run(f"{statistic} | resample(50){PERCENTILE}", DATA, rng=1).bootstrap_distribution
        for statistic in ("mean(y - fixed(mean(y)))", "mean(y)")
    )
    assert held == pytest.approx(plain - DATA.y.mean())


def test_rows_that_an_expression_leaves_out_are_drawn_too():
    found = pf.run(f"mean(ifelse(z > median(z), y, NA)) | resample(5){PERCENTILE}", DATA, rng=1)
    each = [own.y[own.z > own.z.median()].mean() for own in map(found.sample, range(5))]
    assert len(found.sample(0)) == len(DATA)
    assert found.bootstrap_distribution == pytest.approx(each)


def test_a_function_of_counted_rows_sees_each_case():
    cases = DATA.y.repeat(DATA.k).to_numpy()
    found = pf.run("cor(y) ~ lag(y) | counts(k) | shuffle(9)", DATA, env={"lag": lag})
    assert found.statistic == pytest.approx(stats.pearsonr(cases, lag(cases))[0])


def test_a_users_function_sees_only_the_data_and_its_resamples():
    seen = []
    env = {"f": lambda values: seen.append(values) or values}
    found = pf.run(f"mean(f(x)) | resample(3){PERCENTILE}", DATA, env=env, rng=1)
    tables = {tuple(own.x) for own in (DATA, *map(found.sample, range(3)))}
    assert set(map(tuple, seen)) == tables


def test_a_term_comes_before_a_level_of_the_same_name():
    data = DATA.assign(q=pd.Categorical(DATA.block + 1), q2=DATA.x)
    one, other = (pf.run(f"t({x}) ~ lm(y ~ q + {x}) | shuffle(9)", data) for x in ("q2", "x"))
    assert one.statistic == pytest.approx(other.statistic)


def test_a_cluster_drawn_twice_is_two_clusters():
    model = f"lm(y ~ x + factor(school)) | resample(99, cluster=school){PERCENTILE}"
    found = pf.run(f"coef(x) ~ {model}", DATA, rng=1)
    sample = found.sample(0)
    x, y = (sample[c] - sample.groupby("school", observed=True)[c].transform("mean") for c in "xy")
    assert sample.school.nunique() == 12
    assert found.bootstrap_distribution[0] == pytest.approx(x @ y / (x @ x))
    assert found.tidy().undefined[0] == 0
    with pytest.raises(pf.FormulaError, match="belongs to one level"):
        pf.run(f"coef(.) ~ {model}", DATA)


@pytest.mark.parametrize("cluster", ["school", "factor(school)", "interaction(school, g)"])
def test_a_function_inside_clusters_tells_their_copies_apart(cluster):
    found, plain = (
        pf.run(
            f"{y} | resample(20, cluster={cluster}){PERCENTILE}", DATA, rng=1
        ).bootstrap_distribution
        for y in ("mean(sum(y, within = school))", "4 * mean(y)")
    )
    assert found == pytest.approx(plain)


def test_a_users_statistic_tells_the_copies_apart():
    env = {"total": lambda y, id: pd.Series(y).groupby(id).sum().mean()}
    found, plain = (
        pf.run(
            f"{y} | resample(20, cluster=school){PERCENTILE}", DATA, env=env, rng=1
        ).bootstrap_distribution
        for y in ("total(y, school)", "4 * mean(y)")
    )
    assert found == pytest.approx(plain)


def test_what_is_drawn_is_worked_out_first():
    shifted, plain = (
        pf.run(f"do(20) * mean(resample({y}))", DATA, rng=1).bootstrap_distribution
        for y in ("y - mean(y) + 40", "y")
    )
    assert shifted == pytest.approx(plain - DATA.y.mean() + 40)


@pytest.mark.parametrize(
    "design",
    ["~ g | resample(400)", "| resample(400, cluster=school)", "| resample(400, within=g)"],
)
def test_rows_that_lack_a_label_still_count_in_each_resamples_mean(design):
    data = DATA.assign(g=DATA.g.where(DATA.y < 6.5), school=DATA.school.where(DATA.y < 6.5))
    found = pf.run(f"each(mean(y - mean(y))) {design}{PERCENTILE}", data, rng=1).tidy()
    assert (found.bias.abs() < found.standard_error / 3).all()


def test_a_shift_keeps_ranks_inside_their_levels():
    data, formula = (
        DATA.assign(x=DATA.x + 20 * DATA.block),
        "mean(rank(x, within = block)) ~ g | shuffle(99)",
    )
    assert (
        pf.run(f"{formula} | test(null=1e-9)", data, rng=1).pvalue
        == pf.run(formula, data, rng=1).pvalue
    )


def test_every_call_of_a_line_follows_where():
    assert pf.run('mean(~ y) - mean(~ y) | where(g == "a")', DATA) == 0


def test_a_summary_of_an_outside_vector_is_taken_whole():
    wanted = DATA.y[DATA.g == "a"].mean() - DATA.y.mean()
    for y in ("v - mean(v)", "v - mean(v) + 0 * x", "y - mean(D$y)"):
        found = pf.run(f'mean({y}) | where(g == "a") | resample(99)', DATA, env={"v": DATA.y})
        assert found.statistic == pytest.approx(wanted)


def test_models_cannot_keep_different_rows():
    with pytest.raises(pf.FormulaError, match="share their rows"):
        pf.run("coef(lm(y ~ x, subset = won))[2] - coef(lm(y ~ x))[2] | resample()", DATA)


def test_a_resample_that_lacks_a_level_has_fewer_degrees_of_freedom():
    found = pf.run("do(40) * lm(y ~ kind, data = sample(D, 6))", DATA, rng=1)
    levels = [found.sample(i).kind.nunique() for i in range(40)]
    assert min(levels) < 3
    assert (found.replicates.numdf + 1).tolist() == levels


def test_only_the_shuffled_column_moves():
    moved, plain = (
        pf.run(f"do(20) * lm(shuffle(y) ~ x{more})", DATA, rng=1).replicates.x
        for more in (" + offset(2 * x)", "")
    )
    assert moved.tolist() == pytest.approx((plain - 2).tolist())


def test_a_smaller_sample_has_its_own_degrees_of_freedom():
    assert set(pf.run("do(5) * lm(y ~ x, data = sample(D, 10))", DATA).replicates.dendf) == {8}


def test_several_models_share_the_rows_that_are_complete_for_all():
    data = TABLES[4]
    formula = f'coef(lm(z ~ x))["x"] * coef(lm(y ~ x + z))["z"] | resample(9){PERCENTILE}'
    found = pf.run(formula, data, rng=1)

    def product(own):
        design = np.column_stack([np.ones(len(own)), own.x, own.z])
        return np.polyfit(own.x, own.z, 1)[0] * np.linalg.lstsq(design, own.y, rcond=None)[0][2]

    assert found.statistic == pytest.approx(product(data.dropna(subset=["x", "y", "z"])))
    assert found.bootstrap_distribution[4] == pytest.approx(product(found.sample(4)))


def test_each_level_against_one():
    means = DATA.groupby("h", observed=True).y.mean()
    found = pf.run('pairwise(mean(y), ref="p") ~ h | shuffle(9)', DATA).statistic
    assert found.to_dict() == pytest.approx(
        {"r - p": means.r - means.p, "q - p": means.q - means.p}
    )


@pytest.mark.parametrize("name", ["mean", "median", "sum", "min", "max", "rank"])
def test_functions_inside_each_level(name):
    data = TABLES[4]
    wanted = (data.groupby("block").y.transform(name) * data.w).mean()
    assert pf.run(f"mean(~ w * {name}(y, within = block), na.rm = TRUE)", data) == pytest.approx(
        wanted
    )


def test_a_plan_is_plain_data():
    plan = pf.compile("t(x) ~ lm(y ~ x + h) | by(site)", DATA)
    assert pickle.loads(pickle.dumps(plan)).run(rng=1).tidy().equals(plan.run(rng=1).tidy())


@pytest.mark.parametrize(
    "formula",
    [
        "tally(~ factor(1:1e5) + factor(1:1e5))",
        "tally(factor(1:9e3) ~ factor(1:9e3))",
        "sum(~ c(1:2e7, 1:9))",
    ],
)
def test_too_much_is_refused_before_it_is_made(formula):
    with pytest.raises(pf.FormulaError, match="limit"):
        pf.run(formula)


def test_control_characters_reach_no_message():
    with pytest.raises(pf.FormulaError) as caught:
        pf.run("mean(g)", {"g": ["\x1b[2J", "b"]})
    assert "\x1b" not in str(caught.value)


def test_only_the_schemes_know_their_names():
    for path in Path(pf.__file__).parent.rglob("*.py"):
        if path.parts[-3:-1] != ("plan", "schemes"):
            assert not re.search(
                r"scheme\.(step\.name|name|verb) *(==|!=|in |not in )", path.read_text("utf-8")
            )


@pytest.mark.parametrize("scheme", ["flip()", "resample()"])
def test_two_null_values_are_refused(scheme):
    with pytest.raises(pf.FormulaError, match="two null values"):
        pf.run(f"t(extra, mu=1) | {scheme} | test(null=0)", "sleep")


@pytest.mark.parametrize(
    "formula",
    [
        "do(20) * rsquared(lm(y ~ resample(x) + resample(twice)))",
        "coef(z) ~ lm(y ~ x + rank(x) + z) | resample(50)",
    ],
)
def test_a_column_that_only_the_data_makes_redundant_is_refused(formula):
    y, z = np.random.default_rng(0).normal(size=(2, 20))
    table = {"y": y, "z": z, "x": np.arange(20), "twice": 2 * np.arange(20)}
    with pytest.raises(pf.FormulaError, match="not in every resample"):
        pf.run(formula, table, rng=1).tidy()
    harmless = "coef(z) ~ lm(y ~ {} + z) | resample(50)"
    with_it, without = (pf.run(harmless.format(t), table, rng=1) for t in ("x + scale(x)", "x"))
    assert with_it.standard_error == pytest.approx(without.standard_error, rel=0.3)


def test_a_swapped_table_keeps_the_rows_that_its_expressions_read():
    table = {"y": [1, 2, np.nan, 4, 7, 3], "z": [2, 5, 1, 1, 3, 8]}
    statistic = "mean(y / length(y)) - mean(z)"
    result = pf.run(f"{statistic} | swap(y, z, n=5)", table, rng=1)
    again = pf.run(f"{statistic} | swap(y, z, n=5)", result.sample(0))
    assert again.statistic == pytest.approx(result.null_distribution[0])


def pairs(size=2, sets=30):
    rng, at = np.random.default_rng(3), np.arange(size * sets)
    y = 3 * rng.normal(size=sets).repeat(size) + rng.normal(size=len(at))
    return pd.DataFrame({"id": at // size, "case": at % size == 0, "x": np.sin(at), "y": y})


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("statistic", ["coef(case) ~ lm(y ~ case + x)", "slope(y) ~ 1 * case"])
def test_matched_sets_are_not_drawn_apart(statistic, size):
    with pytest.raises(pf.FormulaError, match=r"matched set(?s:.*)cluster=id"):
        pf.run(f"{statistic} | resample(within=id)", pairs(size))


def test_small_strata_that_match_nothing_are_drawn_inside():
    low, high = pf.run(
        "coef(x) ~ lm(y ~ x) | resample(999, within=id)", pairs()
    ).confidence_interval
    assert low < high


def test_too_few_residuals_in_a_block_are_refused():
    formula = 'coef(x) ~ lm(y ~ x) | resample(999, within=id, method="residuals")'
    with pytest.raises(pf.FormulaError, match="too few residuals"):
        pf.run(formula, pairs(5, 12))
    assert pf.run(formula, pairs(20, 3)).standard_error > 0


def test_a_coefficient_that_one_level_of_by_lacks_spoils_only_that():
    data = TABLES[0].query('site == "west" or h != "q"')
    found = pf.run("coef(hq) ~ lm(y ~ h) | shuffle(99) | by(site)", data).tidy().statistic
    west = data.query('site == "west"').groupby("h", observed=True).y.mean()
    assert np.isnan(found.iloc[0]) and found.iloc[1] == pytest.approx(west["q"] - west["r"])


def test_a_prediction_reads_an_outside_vector():
    data, outside = TABLES[0], np.cos(np.arange(48))
    found = pf.run("predict(v=0.5) ~ lm(y ~ v) | where(x > -1)", data, env={"v": outside})
    kept = (data.x > -1).to_numpy()
    assert found.statistic == pytest.approx(
        np.polyval(np.polyfit(outside[kept], data.y[kept], 1), 0.5)
    )


def test_a_difference_of_one_group_names_it():
    with pytest.raises(pf.FormulaError, match="only one group, a"):
        pf.run('diffmean(y ~ g) | where(g == "a")', TABLES[0])


@pytest.mark.parametrize(
    "formula",
    [
        't(x) ~ lm(y ~ x) | resample(999, method="wild")',
        't(x) ~ lm(y ~ x) | resample(999, method="wild", cluster=school)',
        'coef(x) ~ lm(y ~ x) | resample(999, method="residuals", block=4)',
    ],
)
def test_redrawn_residuals_have_a_default_interval(formula):
    found = pf.run(formula, TABLES[1], rng=1)
    low, high = found.confidence_interval
    assert 3.5 < (high - low) / found.standard_error < 9


def test_a_level_of_by_with_another_reference_says_so():
    data = TABLES[0].query('site == "east" or h != "r"')
    shown = str(pf.run("coef(hq) ~ lm(y ~ h) | shuffle(99) | by(site)", data))
    assert "level of h is r." in shown and "In west, the reference level of h is p." in shown


def test_a_cluster_with_an_effect_but_no_complete_row_is_refused():
    data = TABLES[0].assign(x=TABLES[0].x.mask(TABLES[0].school == 2))
    formula = "coef(x) ~ lm(scale(y) ~ x + factor(school)) | resample(99, cluster=school)"
    with pytest.raises(pf.FormulaError, match="2 has no complete row"):
        pf.run(formula, data)
    assert pf.run(f"{formula} | where(!is.na(x))", data).tidy().undefined.tolist() == [0]


def test_an_odd_value_in_a_row_that_is_left_out_spoils_no_resample():
    data = TABLES[0].copy()
    data.loc[0, ["y", "x"]] = 0, np.nan
    found = pf.run("cor(log(y / max(y))) ~ x | resample(99) | confint(method='se')", data, rng=1)
    assert found.tidy().undefined.tolist() == [0]


def test_webbs_weights_have_a_nested_error():
    scheme = 'resample(99, cluster=school, method="wild", weights="webb")'
    found = pf.run(f'rsquared(.) ~ lm(y ~ x) | {scheme} | confint(method="studentized")', TABLES[1])
    assert found.confidence_interval[0] < found.confidence_interval[1]


def test_a_level_that_only_a_resample_has_makes_it_undefined():
    """Its rows are not just dropped. The lag of the first row, alone in its level, is missing."""
    y = np.append(np.sin(np.arange(19)), np.nan)
    data = {"y": y, "x": np.cos(np.arange(20)), "h": ["lone", *"ab" * 9, "a"]}
    formula = "coef(x) ~ lm(lag(y) ~ x + h) | resample(40) | confint(method='se')"
    found = pf.run(formula, data, env={"lag": lag}, rng=1)
    for i, value in enumerate(found.replicates.iloc[:, 0]):
        table = found.sample(i)
        assert np.isnan(value) == ("lone" in set(table.h[~np.isnan(lag(table.y))]))
