import numpy as np
import pytest
from scipy import stats

import permformula as pf
from permformula.inference import intervals, inversion
from permformula.statistics import order

CARS = pf.dataset("mtcars")


@pytest.mark.parametrize(
    "formula",
    [
        "mean(mpg) ~ am | shuffle(999)",
        "median(mpg) ~ am | shuffle(999)",
        "t(mpg) ~ am | shuffle(999)",
        "mean(mpg) ~ am | shuffle(999, within=vs)",
        "mean(mpg) ~ am | shuffle(999, within=cyl)",
        "median(mpg) ~ am | shuffle(999, within=cyl)",
        "coef(wt) ~ lm(mpg ~ wt) | shuffle(999, within=cyl)",
        "mean(mpg) | flip(999)",
        "t(mpg) | flip(999)",
        "slope(mpg) ~ wt | shuffle(999)",
        "coef(wt) ~ lm(mpg ~ wt + hp) | shuffle(999)",
        't(wt) ~ lm(mpg ~ wt + hp) | shuffle(999, method="freedman_lane")',
        "coef(wt) ~ lm(mpg ~ wt + hp) | flip(999)",
        "coef(hp) ~ glm(carb ~ hp, family=poisson) | shuffle(199)",
    ],
)
def test_an_inverted_interval_holds_exactly_what_the_test_keeps(formula):
    low, high = pf.run(f"{formula} | confint(0.9)", CARS, rng=3).confidence_interval
    step = (high - low) * 1e-6
    tested = (
        pf.run(f"{formula} | test(null=v, alpha=0.1)", CARS, rng=3, env={"v": value}).reject
        for value in (low - step, low + step, high - step, high + step)
    )
    assert list(tested) == [True, False, False, True]


@pytest.mark.parametrize("statistic", ["mean(y) ~ g", "t(y) ~ g", "coef(g) ~ lm(y ~ g)"])
def test_uneven_blocks_give_the_effect_inside_them(statistic):
    block, g = np.repeat([0, 1], 20), np.repeat([0, 1, 0, 1], [15, 5, 5, 15])
    data = {"block": block, "g": g, "y": 20 * block + g + np.random.default_rng(0).normal(size=40)}
    found = pf.run(f"{statistic} | shuffle(within=block) | confint()", data, rng=1)
    adjusted = pf.run("coef(g) ~ lm(y ~ g + block) | shuffle() | confint()", data, rng=1)
    assert [found.statistic, *found.confidence_interval] == pytest.approx(
        [adjusted.statistic, *adjusted.confidence_interval], abs=0.05
    )


def test_too_few_arrangements_bound_nothing():
    result = pf.run(
        "mean(y) ~ g | shuffle(all) | confint()", {"y": [1, 2, 4, 8], "g": list("aabb")}
    )
    assert result.confidence_interval == (-np.inf, np.inf)


@pytest.mark.parametrize("summary", [np.mean, np.median, np.std])
def test_bca_of_two_groups_is_scipys_on_the_same_resamples(summary):
    y, g = np.random.default_rng(1).gamma(2, size=45), np.arange(45) >= 20
    ours = pf.run(
        'f(y) ~ g | resample(2000) | confint(method="bca")',
        {"y": y, "g": g},
        rng=1,
        env={"f": summary},
    )
    theirs = stats.bootstrap(
        (y[~g], y[g]),
        lambda a, b, axis: summary(b, axis) - summary(a, axis),
        n_resamples=0,
        bootstrap_result=ours,
    )
    assert ours.confidence_interval == pytest.approx(theirs.confidence_interval, rel=1e-3)


@pytest.mark.parametrize("method", ["percentile", "basic", "se", "bca", "studentized"])
@pytest.mark.parametrize("statistic", ["mean(y)", "median(y)", "max(y)"])
def test_ties_and_constants_give_sensible_limits(method, statistic):
    formula = f'{statistic} | resample(500) | confint(method="{method}")'
    assert pf.run(formula, {"y": [0.1] * 9}, rng=1).confidence_interval == (0.1, 0.1)
    tied = pf.run(formula, {"y": [1, 2, 2, 2, 2, 2, 3, 3, 5]}, rng=1)
    assert tied.confidence_interval.low <= tied.statistic <= tied.confidence_interval.high


def test_bca_from_bundles_matches_bca_from_single_rows(monkeypatch):
    data = {"y": np.random.default_rng(2).lognormal(0, 2, 12_000), "g": np.arange(12_000) % 3 == 0}
    bundled = pf.run('mean(y) ~ g | confint(method="bca")', data, rng=1)
    monkeypatch.setattr(intervals, "MOST_LEFT_OUT", 10**6)
    single = pf.run('mean(y) ~ g | confint(method="bca")', data, rng=1)
    assert bundled.confidence_interval == pytest.approx(
        single.confidence_interval, abs=0.02 * single.standard_error
    )


def test_nested_errors_stand_in_for_a_formula():
    limits = [
        pf.run(f'{s} | confint(method="studentized")', CARS, rng=1).confidence_interval
        for s in ("mean(mpg)", "mean(mpg) + 0")
    ]
    assert limits[1] == pytest.approx(limits[0], abs=0.2)


@pytest.mark.parametrize("seed", range(6))
def test_nested_errors_give_the_same_width_on_any_sample(seed):
    data = {"y": np.random.default_rng(seed).normal(size=40)}
    by_formula, nested = (
        np.ptp(pf.run(f'{s} | confint(method="studentized")', data, rng=1).confidence_interval)
        for s in ("mean(y)", "mean(y) + 0")
    )
    assert nested == pytest.approx(by_formula, rel=0.06)


def test_jackknife_closed_forms():
    groups = CARS.groupby("am").mpg
    assert pf.run("mean(mpg) ~ am | jackknife()", CARS).standard_error == pytest.approx(
        np.hypot(*groups.sem())
    )
    biased = pf.run("f(mpg) | jackknife()", CARS, env={"f": np.var}).tidy()
    assert biased.statistic[0] - biased.bias[0] == pytest.approx(CARS.mpg.var())


def test_a_trimmed_mean_of_a_loaded_die():
    """Of five throws, each of 1 to 5 expects a half; a whole throw is cut from each end."""
    line = "do(4000) * mean(sample(1:6, 5, replace=TRUE, prob=c(1, 1, 1, 1, 1, 5)), trim=0.2)"
    result = pf.run(line, rng=1)
    assert result.statistic == pytest.approx((0.5 * (3 + 4 + 5) + 1.5 * 6) / 3)
    throws = np.indices([6] * 5).reshape(5, -1).T + 1
    chances = np.where(throws == 6, 0.5, 0.1).prod(axis=1)
    exact = chances @ np.sort(throws)[:, 1:4].mean(axis=1)
    assert result.replicates.iloc[:, 0].mean() == pytest.approx(exact, abs=4 / 4000**0.5)


@pytest.mark.parametrize("statistic", ["median(y)", "quantile(y, 0.9)", "median(y) ~ g"])
def test_a_long_quantiles_formula_stands_in_for_nested_errors(statistic, monkeypatch):
    data = {"y": np.random.default_rng(3).gamma(2, size=1000), "g": np.arange(1000) % 2}
    formula = f'{statistic} | resample(1000) | confint(method="studentized")'
    quick = pf.run(formula, data, rng=1)
    monkeypatch.setattr(order, "LONG", 10**6)
    assert list(quick.confidence_interval) == pytest.approx(
        list(pf.run(formula, data, rng=1).confidence_interval), abs=0.25 * quick.standard_error
    )


@pytest.mark.parametrize("rows", [8, 40])
@pytest.mark.parametrize(
    "formula",
    [
        "mean(y) ~ g | shuffle(299)",
        "mean(y) ~ g | shuffle(15)",
        'mean(y) | flip(299) | test(alternative="less")',
        'slope(y) ~ x | shuffle(299) | test(two_sided="double")',
        "t(y) ~ g | shuffle(299)",
        "coef(x) ~ lm(y ~ x + g) | shuffle(299)",
        "median(y) ~ g | shuffle(99)",
    ],
)
def test_secants_find_the_limits_that_a_search_does(formula, rows, monkeypatch):
    y, x = np.random.default_rng(rows).normal(size=(2, rows)).round(1)
    data = {"y": y, "x": x, "g": np.arange(rows) % 2}
    quick = pf.run(formula + " | confint()", data, rng=1).confidence_interval
    monkeypatch.setattr(inversion, "MOST_SECANTS", 0)
    searched = pf.run(formula + " | confint()", data, rng=1).confidence_interval
    assert list(quick) == pytest.approx(list(searched), abs=1e-7)


@pytest.mark.parametrize("statistic", ["median", "mean", "t"])
def test_a_test_rejects_just_past_the_limits_of_tied_data(statistic):
    for seed in range(6):
        y = np.random.default_rng(seed).normal(size=16).round(1) * (np.arange(16) % 5 > 1)
        data, formula = {"y": y, "g": np.arange(16) % 2}, f"{statistic}(y) ~ g | shuffle(99)"
        low, high = pf.run(f"{formula} | confint()", data, rng=1).confidence_interval
        for null in filter(np.isfinite, (low - 1e-6, high + 1e-6)):
            assert pf.run(f"{formula} | test(null={float(null)})", data, rng=1).reject


def test_the_limits_of_a_rank_sum_are_those_of_wilcox_test():
    y = [-0.15, 0.14, 0.33, -1.22, -1.07, 1.4, 0.29, 0.11, -0.04, 0.36, -1.16]
    found = pf.run("mean(rank(y)) ~ g | shuffle(all) | confint()", {"y": y, "g": [*"abababababa"]})
    assert found.confidence_interval == pytest.approx((-1.07, 1.52))


@pytest.mark.parametrize("spread", [1, 100, 1000])
@pytest.mark.parametrize("statistic", ["coef(x)", "t(x)"])
def test_five_clusters_reject_no_value(statistic, spread):
    """The data and its mirror image are 2 of the 32 patterns of signs."""
    rng, cluster = np.random.default_rng(23), np.arange(30) // 6
    x = rng.normal(size=30) * np.where(cluster == 0, spread, 1)
    data = {"id": cluster, "x": x, "z": rng.normal(size=30), "y": x + rng.normal(size=30)}
    found = pf.run(f"{statistic} ~ lm(y ~ x + z) | flip(all, cluster=id) | confint()", data)
    assert found.pvalue >= 2 / 32 and found.confidence_interval == (-np.inf, np.inf)


def test_five_signs_reject_no_value():
    found = pf.run("t(y) | flip(all) | confint()", {"y": [1, 2, 4, 7, 8]})
    assert found.confidence_interval == (-np.inf, np.inf)
