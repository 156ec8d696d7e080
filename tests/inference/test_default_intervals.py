"""The default intervals, against closed forms and plain calculations on the same resamples."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import permformula as pf

CARS = pf.dataset("mtcars")
RNG = np.random.default_rng(5)
SKEWED = pd.DataFrame({"y": RNG.gamma(2, size=30), "x": RNG.normal(size=30)})
SKEWED["g"] = np.arange(30) >= 12


def limits(formula, data=None, **more):
    return pf.run(formula, data, rng=1, **more).confidence_interval


def tables(formula, data, count):
    result = pf.run(formula, data, rng=1)
    return result, [result.sample(i) for i in range(count)]


def events(*counts):
    """Successes and trials of each group."""
    won = np.concatenate([np.arange(n) < k for k, n in counts])
    return {"won": won, "g": np.arange(len(counts)).repeat([n for _, n in counts])}


def test_a_difference_of_means_has_the_bootstrap_t_but_no_less_than_welchs():
    def parts(table):
        groups = table.groupby("g").y
        return groups.mean().diff().iloc[1], np.hypot(*groups.sem())

    result, resamples = tables("mean(y) ~ g | resample(199)", SKEWED, 199)
    gap, error = parts(SKEWED)
    pivots = np.sort([(own - gap) / size for own, size in map(parts, resamples)])
    welch = stats.ttest_ind(SKEWED.y[SKEWED.g], SKEWED.y[~SKEWED.g], equal_var=False)
    low, high = welch.confidence_interval()
    expected = min(gap - pivots[194] * error, low), max(gap - pivots[4] * error, high)
    assert result.confidence_interval == pytest.approx(expected)


def test_even_clusters_are_their_means():
    data = SKEWED.assign(id=np.arange(30) // 3)
    whole = limits("mean(y) | resample(999, cluster=id)", data)
    means = limits("mean(y) | resample(999)", data.groupby("id").mean())
    assert whole.high == pytest.approx(means.high, rel=0.01)
    assert whole.low <= means.low  # its t allows for long tails too


@pytest.mark.parametrize("y", [[1.0, 4.0], [1.0, 2.0, 6.0]])
def test_a_tiny_sample_has_finite_limits_that_hold_students(y):
    low, high = limits("mean(y) | resample()", {"y": y})
    student = stats.ttest_1samp(y, 0).confidence_interval()
    assert -50 < low <= student.low + 1e-9 and student.high - 1e-9 <= high < 50


@pytest.mark.parametrize(("k", "n"), [(0, 20), (1, 30), (7, 12), (20, 20), (4000, 100_000)])
@pytest.mark.parametrize("statistic", ["prop(won)", "mean(won * 1)"])
def test_a_proportion_has_the_exact_interval(statistic, k, n):
    expected = stats.binomtest(k, n).proportion_ci()
    assert limits(f"{statistic} | resample(99)", events((k, n))) == pytest.approx(expected)


def test_functions_of_a_proportion_have_its_limits():
    data, (low, high) = events((3, 25)), stats.binomtest(3, 25).proportion_ci()
    for statistic, expected in {
        "count(won)": (25 * low, 25 * high),
        "100 * prop(won)": (100 * low, 100 * high),
        "1 / prop(won)": (1 / high, 1 / low),
        "log(odds(won))": (np.log(low / (1 - low)), np.log(high / (1 - high))),
        "abs(prop(won) - 0.1)": (0, high - 0.1),
    }.items():
        assert limits(f"{statistic} | resample(99)", data) == pytest.approx(expected)


CONTRASTS = {
    "prop(won)": lambda p, effect: p + effect,
    "ratio(prop(won))": lambda p, effect: p * effect,
    "ratio(odds(won))": lambda p, effect: p * effect / (1 - p + p * effect),
}


@pytest.mark.parametrize("statistic", CONTRASTS)
@pytest.mark.parametrize("counts", [((5, 20), (12, 25)), ((30, 400), (2, 50))])
def test_two_proportions_have_the_limits_where_chi_square_reaches_its_point(statistic, counts):
    def least_chi_square(effect):
        p = np.linspace(0, 1, 20_001)
        shares = np.array([p, CONTRASTS[statistic](p, effect)])
        shares = shares[:, ((shares > 0) & (shares < 1)).all(axis=0)]
        k, n = np.transpose(counts)[:, :, None]
        squares = (k - n * shares) ** 2 / (n * shares * (1 - shares))
        exact = stats.chi2.isf(stats.binom.sf(k - 1, n, shares), 1)  # for a few events, from below
        return np.where((k <= 3) & (k > n * shares), np.fmin(squares, exact), squares).sum(0).min()

    for limit in limits(f"{statistic} ~ g | resample(99)", events(*counts)):
        assert least_chi_square(limit) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=0.005)


def test_no_events_leave_room_for_some():
    z = stats.norm.ppf(0.975)
    assert limits("prop(won) ~ g | resample()", events((0, 20), (0, 80))) == pytest.approx(
        (-z * z / (20 + z * z), z * z / (80 + z * z))
    )
    low, high = limits("ratio(prop(won)) ~ g | resample()", events((4, 20), (0, 30)))
    assert low == 0 and 0.5 < high < 1
    same = events((12, 30)) | {"again": np.arange(30) < 12}
    low, high = limits("prop(again) - prop(won) | resample()", same)
    assert low < -0.05 and high > 0.05
    in_clusters = events((0, 100)) | {"id": np.arange(100) // 10}
    assert limits("prop(won) | resample(cluster=id)", in_clusters) == pytest.approx(
        stats.binomtest(0, 10).proportion_ci()
    )


@pytest.mark.parametrize("n", [3, 6, 11, 40, 300])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_quantile_has_order_statistics(n, share):
    y = np.random.default_rng(n).normal(size=n)
    expected = np.array(stats.quantile_test(y, p=share).confidence_interval())
    expected = np.where(np.isnan(expected), [-np.inf, np.inf], expected)
    assert limits(f"quantile(y, {share}) | resample(99)", {"y": y}) == pytest.approx(expected)


def test_widened_bca_is_bca_at_a_further_tail():
    y = SKEWED.y.to_numpy()
    result = pf.run("f(y)", SKEWED, rng=1, env={"f": stats.gmean})
    values, scores = (
        result.bootstrap_distribution,
        [stats.gmean(np.delete(y, i)) for i in range(30)],
    )
    scores = np.mean(scores) - scores
    freedom = min(29, 2 * 30 / (stats.kurtosis(scores, fisher=False) - 1))
    factor = max(np.sqrt(29 * scores.var()) / values.std(ddof=1), np.sqrt(30 / 29))
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, freedom) * factor) - 1
    theirs = stats.bootstrap(
        (y,), stats.gmean, n_resamples=0, bootstrap_result=result, confidence_level=level
    )
    assert result.confidence_interval == pytest.approx(theirs.confidence_interval, rel=1e-3)


@pytest.mark.parametrize(
    ("statistic", "y", "expected"),
    [
        ("mean(y)", [5.0] * 9, (-np.inf, np.inf)),
        ("sd(y)", [5.0] * 9, (0, np.inf)),
        ("median(y)", [5.0] * 9, (5, 5)),
        ("mean(y, trim=0.2)", [1.0, 2.0, 7.0], (-np.inf, np.inf)),
        ("cor(y) ~ sqrt(y)", [1.0, 2.0, 7.0, 9.0], (-1, 1)),
    ],
)
def test_what_the_data_cannot_bound_is_left_open(statistic, y, expected):
    assert limits(f"{statistic} | resample(999)", {"y": y}) == expected


def test_a_users_maximum_has_no_upper_limit():
    assert limits("f(y) | resample(999)", SKEWED, env={"f": np.max}).high == np.inf


@pytest.mark.parametrize("summary", ["mean", "median", "sd", "IQR"])
def test_each_group_and_column_has_the_interval_that_it_has_alone(summary):
    together = limits(f"each({summary}(y, x)) ~ g | resample(20000)", SKEWED)
    for column in "yx":
        for g in (False, True):
            alone = limits(f"{summary}({column}) | resample(20000)", SKEWED[SKEWED.g == g])
            own = [end[f"{column}: {str(g).upper()}"] for end in together]
            assert own == pytest.approx(alone, rel=0.1, abs=0.05)


def test_joined_statistics_keep_their_own_intervals():
    parts = ["mean(mpg)", "prop(am == 1)", "median(hp)", "sd(wt)"]
    low, high = limits(f"c({', '.join(parts)}) | resample(20000)", CARS)
    alone = [limits(f"{part} | resample(20000)", CARS) for part in parts]
    np.testing.assert_allclose(np.transpose([low, high]), alone, rtol=0.02)


@pytest.mark.parametrize("statistic", ["mean(y)", "sd(y)", "median(y) ~ g", "prop(y > 2) ~ g"])
def test_counts_are_repeated_rows(statistic):
    table = SKEWED.assign(k=np.arange(30) % 4 + 1)
    repeated = table.loc[table.index.repeat(table.k)]
    assert limits(f"{statistic} | counts(k) | resample(20000)", table) == pytest.approx(
        limits(f"{statistic} | resample(20000)", repeated), rel=0.02
    )


@pytest.mark.parametrize("n", [2, 3, 8, 21])
@pytest.mark.parametrize(
    ("statistic", "slow"),
    [
        ("median(y)", np.median),
        ("quantile(y, 0.3)", lambda y: np.quantile(y, 0.3)),
        ("IQR(y)", stats.iqr),
        ("mean(y, trim=0.2)", lambda y: stats.trim_mean(y, 0.2)),
    ],
)
def test_the_jackknife_of_order_statistics_leaves_each_row_out(statistic, slow, n):
    y = np.sort(np.random.default_rng(n).normal(size=n).round(1))
    formula = f'{statistic} | jackknife() | confint(method="se")'
    found = pf.run(formula, {"y": y}).bootstrap_distribution
    np.testing.assert_allclose(found, [slow(np.delete(y, i)) for i in range(n)], atol=1e-12)


def test_bca_of_each_of_many_groups_has_each_groups_own_skew():
    y, h = np.random.default_rng(1).lognormal(size=(300, 40)), np.arange(300).repeat(40)
    formula = 'each(mean(y)) ~ factor(h) | resample(999) | confint(method="bca")'
    result = pf.run(formula, {"y": y.ravel(), "h": h}, rng=1)
    for group in (0, 299):
        values = result.bootstrap_distribution.iloc[:, group].to_numpy()
        earlier = optimize.OptimizeResult(bootstrap_distribution=values)
        theirs = stats.bootstrap((y[group],), np.mean, n_resamples=0, bootstrap_result=earlier)
        ours = [end.iloc[group] for end in result.confidence_interval]
        assert ours == pytest.approx(theirs.confidence_interval, rel=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "mean(mpg) | resample(999)",
        "mean(mpg) ~ am | resample(999, within=cyl)",
        "mean(mpg) | resample(999, cluster=carb)",
        "mean(mpg) | resample(999, block=3)",
        'mean(mpg) | resample(999, method="bayesian")',
        "mean(mpg, weights=wt) | resample(999)",
        "mean(mpg / mean(hp)) | resample(999)",
        "median(mpg) | resample(999)",
        "median(mpg) ~ am | resample(999)",
        "prop(vs == 1) | resample(999)",
        "ratio(odds(vs == 1)) ~ am | resample(999)",
        "ratio(sd(mpg)) ~ am | resample(999)",
        "cor(mpg) ~ qsec | resample(999)",
        "coef(wt) ~ lm(mpg ~ wt + hp) | resample(999)",
        'coef(wt) - coef(hp) ~ lm(mpg ~ wt + hp) | resample(999, method="wild")',
    ],
)
def test_the_test_rejects_just_what_the_interval_leaves_out(formula):
    low, high = limits(f"{formula} | confint(0.9)", CARS)
    step = (high - low) * 1e-6

    def rejects(value, how="alpha=0.1"):
        return pf.run(f"{formula} | test(null=v, {how})", CARS, rng=1, env={"v": value}).reject

    values = (low - step, low + step, high - step, high + step)
    assert list(map(rejects, values)) == [True, False, False, True]
    assert [rejects(v, 'alternative="greater"') for v in values] == [True, False, False, False]
    assert [rejects(v, 'alternative="less"') for v in values] == [False, False, False, True]


@pytest.mark.parametrize(
    ("t", "effect"),
    [
        ("t(mpg) | resample(999) | test(null=18)", "mean(mpg) | resample(999) | test(null=18)"),
        ("t(mpg, mu=18) | resample(999) | test()", "mean(mpg) | resample(999) | test(null=18)"),
        ("t(qsec) ~ am | resample(999) | test()", "mean(qsec) ~ am | resample(999) | test()"),
        (
            "t(wt) ~ lm(mpg ~ wt) | resample(999) | test(null=-4)",
            "coef(wt) ~ lm(mpg ~ wt) | resample(999) | test(null=-4)",
        ),
    ],
)
def test_a_t_is_tested_by_the_interval_of_its_effect(t, effect):
    assert pf.run(t, CARS, rng=1).pvalue == pytest.approx(pf.run(effect, CARS, rng=1).pvalue)


@pytest.mark.parametrize("side", ["greater", "less"])
def test_a_proportion_has_the_exact_binomial_test(side):
    found = pf.run(f'prop(3, n=25) | resample() | test("{side}", null=0.3)').pvalue
    assert found == pytest.approx(stats.binomtest(3, 25, 0.3, side).pvalue)


def test_an_adjustment_sees_how_the_columns_go_together():
    y = np.random.default_rng(4).normal(size=(40, 6))
    y = y - y.mean(axis=0) + 0.35
    apart, alike = (
        pf.run("mean(.) | resample(4000) | test(null=0)", pd.DataFrame(v).add_prefix("v"), rng=1)
        for v in (y, y[:, [0] * 6])
    )
    assert apart.pvalue_adjusted.min() == pytest.approx(1 - (1 - apart.pvalue.min()) ** 6, rel=0.25)
    assert alike.pvalue_adjusted.tolist() == pytest.approx(alike.pvalue.tolist(), abs=1e-3)


def test_a_column_of_0s_and_1s_is_a_proportion_among_others_too():
    low, high = limits("mean(mpg, vs, hp) | resample(999)", CARS)
    assert list(low.index) == ["mpg", "vs", "hp"]
    assert (low["vs"], high["vs"]) == pytest.approx(stats.binomtest(14, 32).proportion_ci())


def test_an_infinite_ratio_has_a_lower_limit():
    low, high = limits("ratio(odds(won)) ~ g | resample()", events((0, 30), (6, 30)))
    assert 1 < low < 3 and high == np.inf


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("max(mpg) | resample()", "goes past the data"),
        ("2 * min(mpg) ~ am | jackknife()", "goes past the data"),
        ("IQR(mpg) | jackknife()", "too unreliable"),
        ("max(scale(mpg)) | resample()", "goes past the data"),
        ("c(mean(mpg), quantile(mpg, 1)) | resample()", "goes past the data"),
        ("mean(mpg) ~ cyl | resample()", "pairwise"),
        ("mean(mpg) ~ hp > 300 | resample()", "very few rows"),
        ("mean(mpg) ~ am | resample(within=carb)", "cluster=carb"),
    ],
)
def test_what_no_interval_serves_is_refused_unless_a_method_is_named(formula, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.run(formula, CARS, rng=1)
    assert np.isfinite(limits(formula + ' | confint(method="se")', CARS)).all()


def test_the_jackknife_has_students_and_welchs_t():
    assert limits("mean(y) | jackknife()", SKEWED) == pytest.approx(
        stats.ttest_1samp(SKEWED.y, 0).confidence_interval()
    )
    welch = stats.ttest_ind(SKEWED.y[SKEWED.g], SKEWED.y[~SKEWED.g], equal_var=False)
    assert limits("mean(y) ~ g | jackknife()", SKEWED) == pytest.approx(welch.confidence_interval())
    assert limits("median(y) | jackknife()", SKEWED) == limits("median(y) | resample()", SKEWED)


def test_the_display_names_the_method_and_gives_the_middle():
    text = str(pf.run("mean(y)", SKEWED, rng=1))
    low, high = limits('mean(y) | confint(method="percentile")', SKEWED)
    assert "(bootstrap t)" in text and f"{low:.3f} to {high:.3f} (of 10,000 resamples)" in text
    assert "needs 39 resamples" in str(pf.run("mean(y) | resample(20)", SKEWED, rng=1))
    assert "least p-value" in str(pf.run("mean(y) | resample(20) | test(null=0)", SKEWED, rng=1))


def test_a_forest_draws_an_infinite_limit_past_all_the_rest():
    ax = pf.run("each(median(mpg)) ~ carb", CARS, rng=1).plot(kind="forest")
    lines = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert lines[2, 0] < lines[[0, 1, 3]].min() and lines[2, 1] > lines[[0, 1, 3]].max()


def test_r_squared_of_mere_noise_may_be_0():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 9))).add_prefix("x")
    result = pf.run("rsquared(.) ~ lm(x0 ~ .) | resample(999)", data, rng=1)
    assert result.confidence_interval.low == 0 < result.bootstrap_distribution.min()
    low, high = limits("rsquared(.) ~ lm(mpg ~ wt) | resample(999)", CARS)
    assert 0.55 < low < CARS.mpg.corr(CARS.wt) ** 2 < high < 0.9


def test_matched_sets_are_drawn_whole():
    data = SKEWED.assign(set=np.arange(30) // 3, g=np.arange(30) % 3 == 1)
    inside, whole = (
        pf.run(f"mean(y) ~ g | resample(999, {how}=set)", data, rng=1)
        for how in ("within", "cluster")
    )
    assert inside.confidence_interval == whole.confidence_interval
    assert "each set is drawn whole" in str(inside)
    assert inside.sample(0).equals(whole.sample(0))


@pytest.mark.parametrize("design", ["", ", cluster=id"])
def test_rows_with_no_weight_do_not_narrow_an_interval(design):
    data = {"y": np.arange(60.0) % 7, "w": np.arange(60) < 5, "id": np.arange(60) // 2}
    data["w"] = data["w"] * 1.0
    median = pf.run(f"median(y, weights=w) | resample(999{design})", data, rng=1)
    assert tuple(median.confidence_interval) == (-np.inf, np.inf)  # five values cannot bound it
    share = pf.run(f"prop(y > 0, weights=w) | resample(999{design})", data, rng=1)
    assert share.confidence_interval.low <= stats.binomtest(4, 5).proportion_ci().low + 1e-9


def test_weighted_groups_get_the_bootstrap_test_unless_a_scheme_is_named():
    data = SKEWED.assign(w=np.exp(SKEWED.x * SKEWED.g))
    found = pf.run("mean(y, weights=w) ~ g", data, rng=1)
    named = pf.run("mean(y, weights=w) ~ g | resample() | test()", data, rng=1)
    assert found.pvalue == named.pvalue
    assert str(found).startswith("Bootstrap test")


@pytest.mark.parametrize("formula", ["prop(won) ~ g", "ratio(prop(won)) ~ g"])
def test_two_proportions_keep_their_level_at_extreme_shares(formula):
    """Over every table that is likely enough to matter. Wilson's scores alone miss 14%."""
    sizes, shares, covered = np.array([8, 8]), np.array([0.02, 0.998]), 0.0
    truth = shares[1] / shares[0] if "ratio" in formula else shares[1] - shares[0]
    for wins in [(first, second) for first in range(3) for second in (7, 8)]:
        data = {"g": np.repeat([0, 1], 8), "won": (np.arange(8) < np.c_[list(wins)]).ravel()}
        low, high = pf.run(f"{formula} | resample(99)", data, rng=1).confidence_interval
        covered += stats.binom.pmf(wins, sizes, shares).prod() * (low <= truth <= high)
    assert covered > 0.95


def test_a_users_spread_reaches_as_far_as_the_built_in_one():
    data, env = {"y": np.random.default_rng(4).exponential(size=24)}, {"s": np.std, "m": np.mean}
    spread, centre, usual = (
        pf.run(f"{f}(y) | resample()", data, env=env, rng=1) for f in ("s", "m", "sd")
    )
    upper = usual.confidence_interval.high * (23 / 24) ** 0.5
    assert spread.confidence_interval.high == pytest.approx(upper)
    assert upper > spread.bootstrap_distribution.max()
    assert centre.confidence_interval.high < centre.bootstrap_distribution.max()


@pytest.mark.parametrize("share", [lambda v: np.mean(v > 1.5), lambda v: np.mean(v < 0.2)])
def test_a_users_share_is_no_spread(share):
    data = {"y": np.random.default_rng(0).exponential(size=10)}
    assert pf.run("f(y) | resample(999)", data, env={"f": share}, rng=1).confidence_interval[1] <= 1
