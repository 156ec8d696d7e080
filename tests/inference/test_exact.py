"""Exact p-values against brute force in rational arithmetic, and against closed forms."""

import math
import statistics as exactly
from fractions import Fraction
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy import stats

import permformula as pf

UNITS = [(0, 0), (98, 0), (10**9, 0), (0, -12), (0, 12), (10**9, -12), (1000, 7)]


def quantile(v, share):
    v, at = sorted(v), (len(v) - 1) * Fraction(share)
    low = math.floor(at)
    return v[low] + (at - low) * (v[min(low + 1, len(v) - 1)] - v[low])


def signed_square(top, bottom):
    """Orders as top / sqrt(bottom) does."""
    if not bottom:
        return math.copysign(math.inf, top) if top else None
    return top * abs(top) / bottom


def root_gap(a, b):
    """sqrt(b) - sqrt(a), to 50 digits; equal gaps of roots of fractions stay within 1e-45."""
    return sum(
        sign * Fraction(math.isqrt(int(v * 10**100)), 10**50) for sign, v in ((1, b), (-1, a))
    )


def gap(summary):
    return lambda a, b: summary(b) - summary(a)


def ranks(v):
    return [Fraction(2 * sum(u < w for u in v) + sum(u == w for u in v) + 1, 2) for w in v]


def pooled_t(a, b):
    squares = sum(exactly.pvariance(v) * len(v) for v in (a, b))
    return signed_square(exactly.mean(b) - exactly.mean(a), squares)


def chi_square(a, b):
    n = len(a) + len(b)
    return sum(
        Fraction(v.count(u) ** 2 * n, len(v) * (a + b).count(u)) for v in (a, b) for u in set(v)
    )


TWO_GROUPS = {
    "mean(y)": gap(exactly.mean),
    "mean(y, trim=0.25)": gap(lambda v: exactly.mean(sorted(v)[1:-1])),
    "median(y)": gap(exactly.median),
    "var(y)": gap(exactly.variance),
    "sd(y)": lambda a, b: root_gap(exactly.variance(a), exactly.variance(b)),
    "IQR(y)": gap(lambda v: quantile(v, "0.75") - quantile(v, "0.25")),
    "min(y)": gap(min),
    "max(y)": gap(max),
    "quantile(y, 0.9)": gap(lambda v: quantile(v, "0.9")),
    "spread(y)": gap(lambda v: max(v) - min(v)),
    "own_mean(y)": gap(exactly.mean),
    "mean(rank(y))": lambda a, b: gap(exactly.mean)(ranks(a + b)[: len(a)], ranks(a + b)[len(a) :]),
    "t(y)": lambda a, b: signed_square(
        exactly.mean(b) - exactly.mean(a), sum(exactly.variance(v) / len(v) for v in (a, b))
    ),
    "t(y, var.equal=TRUE)": pooled_t,
    "F(y)": lambda a, b: abs(pooled_t(a, b)),
    "ks(y)": lambda a, b: max(
        abs(Fraction(sum(u <= w for u in a), len(a)) - Fraction(sum(u <= w for u in b), len(b)))
        for w in a + b
    ),
    "chisq(y)": chi_square,
}
ENV = {"spread": np.ptp, "own_mean": np.mean}


def tenths(seed, size):
    return [Fraction(int(v), 10) for v in np.random.default_rng(seed).integers(0, 7, size)]


def in_units(values, offset, power):
    return [float((v + offset) * Fraction(10) ** power) for v in values]


def splits(values, size):
    for chosen in combinations(range(len(values)), size):
        yield [values[i] for i in chosen], [v for i, v in enumerate(values) if i not in chosen]


def share(null, observed, side):
    null, slack = [v for v in null if v is not None], Fraction(1, 10**40)
    turn = {"greater": lambda v: v, "less": lambda v: -v, "two-sided": abs}[side]
    return sum(turn(v) >= turn(observed) - slack for v in null) / len(null)


@pytest.mark.parametrize("statistic", TWO_GROUPS)
@pytest.mark.parametrize("seed", range(3))
def test_two_groups_in_any_unit(statistic, seed):
    y, slow, g = tenths(seed, 9), TWO_GROUPS[statistic], ["a"] * 4 + ["b"] * 5
    null = [slow(a, b) for a, b in splits(y, 4)]
    for side in ("greater", "less", "two-sided"):
        wanted, formula = share(null, null[0], side), f'{statistic} ~ g | test("{side}")'
        columns = [in_units(y, *unit) for unit in UNITS]
        columns += [np.array(columns[1]) / 3, np.array(columns[0]) * math.pi + 1e6]  # off any grid
        assert [pf.run(formula, {"y": c, "g": g}, env=ENV).pvalue for c in columns] == [
            wanted
        ] * len(columns)


@pytest.mark.parametrize("seed", range(4))
def test_ratios_sums_and_odds(seed):
    y, g = [v + 1 for v in tenths(seed, 9)], ["a"] * 4 + ["b"] * 5
    ratios = [exactly.mean(b) / exactly.mean(a) for a, b in splits(y, 4)]
    sums = [sum(b) - sum(a) for a, b in splits(y, 4)]
    wanted = {
        "ratio(mean(y))": share(
            [max(r, 1 / r) for r in ratios], max(ratios[0], 1 / ratios[0]), "greater"
        ),
        "sum(y)": share(
            [s - exactly.mean(sums) for s in sums], sums[0] - exactly.mean(sums), "two-sided"
        ),
    }
    for (statistic, pvalue), power in product(wanted.items(), (-12, 0, 12)):
        assert pf.run(f"{statistic} ~ g", {"y": in_units(y, 0, power), "g": g}).pvalue == pvalue


def covariance(x, y):
    return sum((u - exactly.mean(x)) * v for u, v in zip(x, y, strict=True))


PAIRED = {
    "cor(y) ~ x": covariance,
    "slope(y) ~ x": covariance,
    "t(x) ~ lm(y ~ x)": covariance,
    'coef(x) ~ lm(y ~ x) | shuffle(all, method="freedman_lane")': covariance,
    'cor(y, method="spearman") ~ x': lambda x, y: covariance(ranks(x), ranks(y)),
    'cor(y, method="kendall") ~ x': lambda x, y: sum(
        np.sign((x[i] - x[j]) * (y[i] - y[j])) for i, j in combinations(range(len(x)), 2)
    ),
}


@pytest.mark.parametrize("formula", PAIRED)
@pytest.mark.parametrize("seed", range(2))
def test_pairs_in_any_unit(formula, seed):
    x, y = tenths(seed, 6), tenths(seed + 10, 6)
    null = [PAIRED[formula](x, list(order)) for order in permutations(y)]
    for unit in UNITS:
        data = {"x": in_units(x, *unit), "y": in_units(y, *unit)}
        assert pf.run(formula, data).pvalue == share(null, null[0], "two-sided")


@pytest.mark.parametrize("summary", [exactly.mean, exactly.median, sum])
@pytest.mark.parametrize("seed", range(3))
def test_flips_of_differences_in_any_unit(summary, seed):
    before, after = tenths(seed, 8), tenths(seed + 10, 8)
    gaps = [a - b for a, b in zip(after, before, strict=True)]
    null = [
        summary([s * d for s, d in zip(signs, gaps, strict=True)])
        for signs in product((1, -1), repeat=8)
    ]
    for unit in UNITS:
        data = {"before": in_units(before, *unit), "after": in_units(after, *unit)}
        found = pf.run(f"{summary.__name__}(after - before) | flip(all)", data).pvalue
        assert found == share(null, null[0], "two-sided")


@pytest.mark.parametrize("seed", range(6))
def test_uneven_blocks_mirror_in_the_exact_mean(seed):
    first, second = tenths(seed, 7), [v + 1000 for v in tenths(seed + 10, 6)]
    null = [
        exactly.mean(b + d) - exactly.mean(a + c)
        for a, b in splits(first, 2)
        for c, d in splits(second, 4)
    ]
    centred = [v - exactly.mean(null) for v in null]
    data = {
        "y": in_units(first + second, 0, 0),
        "g": list("aabbbbbaaaabb"),
        "block": [1] * 7 + [2] * 6,
    }
    assert pf.run("mean(y) ~ g | shuffle(all, within=block)", data).pvalue == share(
        centred, centred[0], "two-sided"
    )


@pytest.mark.parametrize("nudge", [1e-6, 1e-9, 1e-11])
def test_values_that_really_differ_are_not_merged(nudge):
    data = {"y": [1, 2, 3, 3 + nudge, 4, 5], "g": list("aaabbb")}
    for statistic in ("mean(y)", "t(y)", "mean(rank(y))", "ks(y)"):
        assert pf.run(f'{statistic} ~ g | test("greater")', data).tidy().extreme[0] == 1 + (
            statistic == "ks(y)"
        )


def test_an_outlier_does_not_blur_the_rest():
    data = {"y": [1.1, 1.2, 1.3, 1.4, 1.5, 1e11], "g": list("aaabbb")}
    assert pf.run('mean(y) ~ g | test("greater")', data).pvalue == 1 / 20


@pytest.mark.parametrize("grid", [True, False])
@pytest.mark.parametrize(
    "scheme", ["~ g | shuffle(all)", "~ g | shuffle(all, within=b)", "| flip(all)"]
)
@pytest.mark.parametrize("side", ["two-sided", "greater", "less"])
def test_shortcuts_agree_with_listing(grid, scheme, side):
    rng = np.random.default_rng(3)
    y = rng.normal(0.3, 1, 18)
    data = {"y": y.round(1) if grid else y, "g": list("aab" * 6), "b": [0] * 13 + [1] * 5}
    short = pf.run(f'mean(y) {scheme} | test("{side}")', data)
    null = short.null_distribution - (short.null_distribution.mean() if side == "two-sided" else 0)
    observed = short.statistic - (short.null_distribution.mean() if side == "two-sided" else 0)
    turn = {"greater": np.positive, "less": np.negative, "two-sided": np.abs}[side]
    assert len(null) == short.tidy().resamples[0]
    assert short.pvalue == np.mean(turn(null) >= turn(observed) - 1e-12)


def test_forty_reals_and_two_hundred_ranks():
    y, g = np.random.default_rng(0).normal(size=200), np.array(["a", "b"] * 100)
    wilcoxon = pf.run("mean(rank(y)) ~ g | shuffle(all)", {"y": y, "g": g})
    assert wilcoxon.pvalue == pytest.approx(stats.mannwhitneyu(y[::2], y[1::2], method="exact")[1])
    assert wilcoxon.tidy().resamples[0] == math.comb(200, 100)
    signed = pf.run("sum(sign(y) * rank(abs(y))) | flip(all)", {"y": y})
    assert signed.pvalue == pytest.approx(stats.wilcoxon(y, method="exact")[1])
    forty = {"y": y[:40], "g": g[:40]}
    sampled = pf.run("mean(y) ~ g | shuffle(400000)", forty, rng=1).pvalue
    assert pf.run("mean(y) ~ g | shuffle(all)", forty).pvalue == pytest.approx(sampled, abs=0.003)


@pytest.mark.parametrize(
    "k",
    [[3, 12, 10, 5], [300, 1200, 350, 1150], [250_010_000, 250_000_000, 249_990_000, 250_000_000]],
)
def test_tables_of_any_size_are_fishers(k):
    data = {"g": list("aabb"), "won": [True, False] * 2, "k": k}
    wanted = (
        stats.hypergeom.sf(k[2] - 1, sum(k), k[0] + k[2], k[2] + k[3])
        if sum(k) < 1e6
        else stats.norm.sf(-10_000 / (1e9 / 16) ** 0.5 / 2)
    )
    assert pf.run(
        'prop(won) ~ g | counts(k) | shuffle(all) | test("greater")', data
    ).pvalue == pytest.approx(wanted, rel=1e-9 if sum(k) < 1e6 else 1e-3)
    sampled = pf.run('prop(won) ~ g | counts(k) | shuffle(20000) | test("greater")', data, rng=1)
    assert sampled.pvalue == pytest.approx(wanted, abs=0.012)
    assert sampled.tidy().n[0] == sum(k)


def test_binomial_and_multinomial():
    two_sided = stats.binom.sf(44, 100, 0.35) + stats.binom.cdf(25, 100, 0.35)
    assert pf.run("prop(45, n=100) | simulate(all, p=0.35)").pvalue == pytest.approx(two_sided)
    p, seen = np.array([0.5, 0.3, 0.2]), [2, 3, 5]
    tables = [c for c in product(range(11), repeat=3) if sum(c) == 10]
    far = [
        c
        for c in tables
        if stats.chisquare(c, 10 * p)[0] >= stats.chisquare(seen, 10 * p)[0] - 1e-9
    ]
    found = pf.run("chisq(c(2, 3, 5)) | simulate(all, p=c(0.5, 0.3, 0.2))").pvalue
    assert found == pytest.approx(stats.multinomial.pmf(far, 10, p).sum())


def test_tables_of_several_rows_and_columns_agree_with_sampling():
    cars = pf.dataset("mtcars")
    exact = pf.run("chisq(gear) ~ vs | shuffle(all)", cars).pvalue
    assert exact == pytest.approx(
        pf.run("chisq(gear) ~ vs | shuffle(400000)", cars, rng=1).pvalue, abs=3e-4
    )
