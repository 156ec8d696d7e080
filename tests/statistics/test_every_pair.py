"""Every statistic under every scheme, against a slow and obvious version on the same resamples."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import permformula as pf
from permformula.statistics import STATISTICS

ENV = {
    "spread": lambda v: v.max() - v.min(),
    "batched": lambda v, axis: np.mean(v**2, axis=axis),
    "both": lambda a, b: np.sum(a * b),
}


def table(groups, rows, distinct=None):
    rng = np.random.default_rng(rows + groups)
    school = np.sort(np.arange(rows) % 12)[rng.permutation(rows)]
    school[:3] = 0
    y = rng.integers(1, distinct + 1, rows) if distinct else rng.gamma(2, 2, rows).round(1)
    return pd.DataFrame({
        "y": y, "x": school % 5 + 0.5, "g": np.array(list("abcdefgh"))[school % groups],
        "school": school, "district": school // 6, "block": rng.integers(0, 3, rows),
        "won": y > np.median(y), "kind": np.array(["p", "q", "r"])[y.astype(int) % 3],
        "k": rng.integers(50_000, 60_000, rows), "guess": rng.choice(["q", "r", "s"], rows),
    })  # fmt: skip


SUMMARIES = {
    "mean(y)": lambda d: d.y.mean(),
    "mean(y, trim=0.2)": lambda d: stats.trim_mean(d.y, 0.2),
    "median(y)": lambda d: d.y.median(),
    "sd(y)": lambda d: d.y.std(),
    "var(y)": lambda d: d.y.var(),
    "IQR(y)": lambda d: stats.iqr(d.y),
    "sum(y)": lambda d: d.y.sum(),
    "min(y)": lambda d: d.y.min(),
    "max(y)": lambda d: d.y.max(),
    "quantile(y, 0.3)": lambda d: d.y.quantile(0.3),
    "sd(y) / mean(y)": lambda d: d.y.std() / d.y.mean(),
    "sum(y) / length(y)": lambda d: d.y.mean(),
    "prop(won)": lambda d: d.won.mean(),
    "count(won)": lambda d: d.won.sum(),
    "odds(won)": lambda d: d.won.sum() / np.float64((~d.won.astype(bool)).sum()),
    "spread(y)": lambda d: np.ptp(d.y),
    "batched(y)": lambda d: (d.y**2).mean(),
    "both(y, y + 1)": lambda d: (d.y * (d.y + 1)).sum(),
}


def groups_of(d):
    return [own for _, own in d.groupby("g")]


def ys(d):
    return [own.y.to_numpy(float) for own in groups_of(d)]


def compared(summary):
    def slow(d):
        gaps = [b - a for a, b in combinations(map(summary, groups_of(d)), 2)]
        return gaps[0] if len(gaps) == 1 else np.mean(np.abs(gaps))

    return slow


def welch_f(d):
    n, m, v = np.array([(len(y), y.mean(), y.var(ddof=1)) for y in ys(d)]).T
    w, k = n / v, len(n)
    lam = ((1 - w / w.sum()) ** 2 / (n - 1)).sum()
    between = (w * (m - np.average(m, weights=w)) ** 2).sum() / (k - 1)
    return between / (1 + 2 * (k - 2) / (k**2 - 1) * lam)


def cohens_d(a, b):
    squares = ((a - a.mean()) ** 2).sum() + ((b - b.mean()) ** 2).sum()
    return (b.mean() - a.mean()) / np.sqrt(squares / (len(a) + len(b) - 2))


def hedges_g(a, b):
    half = (len(a) + len(b) - 2) / 2
    return cohens_d(a, b) * np.exp(special.gammaln(half) - special.gammaln(half - 0.5)) / half**0.5


def auc(d):
    won = d.won.astype(bool)
    return (
        np.sign(np.subtract.outer(*(d.x[own].to_numpy() for own in (won, ~won)))).mean() + 1
    ) / 2


def kappa(d):
    chance = (d.kind.value_counts(normalize=True) * d.guess.value_counts(normalize=True)).sum()
    return ((d.kind == d.guess).mean() - chance) / (1 - chance)


def logrank(d):
    hazards = d.groupby("y").won.sum() / d.groupby("y").size()[::-1].cumsum()
    scores = d.won.astype(float) - d.y.map(hazards.sort_index().cumsum())
    sums = scores.groupby(d.g).agg(["sum", "size"])
    value = (sums["sum"] ** 2 / sums["size"]).sum() / scores.var()
    return value if len(sums) > 2 else np.sign(sums["sum"].iloc[1]) * np.sqrt(value)


TWO_COLUMNS = {"auc(won, x)": auc, "kappa(kind, guess)": kappa}
ANY_GROUPS = {text: compared(summary) for text, summary in (SUMMARIES | TWO_COLUMNS).items()} | {
    "levene(y)": lambda d: stats.levene(*ys(d))[0],
    "logrank(y, won)": logrank,
    "F(y)": lambda d: stats.f_oneway(*ys(d))[0],
    "F(y, var.equal=FALSE)": welch_f,
    "chisq(kind)": lambda d: stats.chi2_contingency(pd.crosstab(d.g, d.kind), correction=False)[0],
    "max(abs(pairwise(t(y))))": lambda d: max(
        abs(stats.ttest_ind(a, b, equal_var=False)[0]) for a, b in combinations(ys(d), 2)
    ),
}
TWO_GROUPS = {
    "t(y)": lambda d: stats.ttest_ind(*ys(d)[::-1], equal_var=False)[0],
    "t(y, var.equal=TRUE)": lambda d: stats.ttest_ind(*ys(d)[::-1])[0],
    "ks(y)": lambda d: stats.ks_2samp(*ys(d), method="asymp")[0],
    "cohens_d(y)": lambda d: cohens_d(*ys(d)),
    "hedges_g(y)": lambda d: hedges_g(*ys(d)),
    "cliffs_delta(y)": lambda d: np.sign(np.subtract.outer(*ys(d)[::-1])).mean(),
    "ratio(mean(y))": lambda d: ys(d)[1].mean() / ys(d)[0].mean(),
}
PAIRS = {
    "cor(y)": lambda d: stats.pearsonr(d.x, d.y)[0],
    'cor(y, method="spearman")': lambda d: stats.spearmanr(d.x, d.y)[0],
    'cor(y, method="kendall")': lambda d: stats.kendalltau(d.x, d.y)[0],
    "slope(y)": lambda d: stats.linregress(d.x, d.y)[0],
}
ONE_GROUP = SUMMARIES | {
    "t(y)": lambda d: stats.ttest_1samp(d.y, 0)[0],
    "cohens_d(y)": lambda d: d.y.mean() / d.y.std(),
}

SHUFFLES = [
    "shuffle(4)", "shuffle(4, replace=TRUE)", "shuffle(4, cluster=school)",
    "shuffle(4, replace=TRUE, cluster=school)",
]  # fmt: skip
BOOTSTRAPS = [
    "resample(4)", "resample(4, within=block)", "resample(4, cluster=school)",
    "resample(4, cluster=block)", "resample(4, block=3)", "jackknife()",
]  # fmt: skip


def plainly(formula):
    """With an interval that every statistic has."""
    if "jackknife(" in formula:
        return formula + ' | confint(method="se")'
    return formula + ' | confint(method="percentile")' if "resample(" in formula else formula


def check(formula, slow, data):
    result = pf.run(plainly(formula), data, rng=5, env=ENV)
    with np.errstate(all="ignore"):
        assert result.statistic == pytest.approx(slow(data), rel=1e-9, abs=1e-12)
        for i in range(3):
            wanted = slow(result.sample(i))
            found = result.replicates.iloc[i, 0]
            assert found == pytest.approx(wanted, rel=1e-9, abs=1e-12, nan_ok=True)


def every(statistics, right, schemes, groups):
    return [
        (f"{s}{right} | {scheme}", statistics[s], groups) for s in statistics for scheme in schemes
    ]


FORMULAS = [
    *every(ANY_GROUPS | TWO_GROUPS, " ~ g", SHUFFLES + BOOTSTRAPS, 2),
    *every(ANY_GROUPS, " ~ g", SHUFFLES[:4] + BOOTSTRAPS[:1], 3),
    *every(ANY_GROUPS, " ~ g", SHUFFLES[:1], 8),
    *every(PAIRS, " ~ x", SHUFFLES + BOOTSTRAPS, 2),
    *every(ONE_GROUP | TWO_COLUMNS, "", BOOTSTRAPS, 2),
    *every(TWO_COLUMNS, "", SHUFFLES[:2], 2),
    *every(
        {s: f for s, f in ONE_GROUP.items() if "y + 1" not in s},
        "",
        ["flip(4)", "flip(4, cluster=school)"],
        2,
    ),
]


@pytest.mark.parametrize(
    ("formula", "slow", "groups"), FORMULAS, ids=[f"{f[0]}/{f[2]}" for f in FORMULAS]
)
def test_replicates_are_the_statistic_of_the_resampled_table(formula, slow, groups):
    check(formula, slow, table(groups, 150))


LONG = [
    *every(
        {s: ANY_GROUPS[s] for s in ("mean(y)", "median(y)", "mean(y, trim=0.2)", "spread(y)")},
        " ~ g",
        [*SHUFFLES[:2], *BOOTSTRAPS[:2]],
        2,
    ),
    *every(PAIRS, " ~ x", [SHUFFLES[0], BOOTSTRAPS[0]], 2),
]


@pytest.mark.parametrize(("formula", "slow", "groups"), LONG, ids=[f[0] for f in LONG])
def test_the_same_on_a_long_table(formula, slow, groups):
    data = table(groups, 14_000)
    check(formula, slow, data.assign(y=(data.y + data.index % 997 / 1000).round(3)))


@pytest.mark.parametrize(
    "statistic",
    [
        s
        for s in ANY_GROUPS | TWO_GROUPS
        if not re.search(r"\b(t|F|chisq|logrank|cliffs_delta)\(", s)
    ],
)
def test_matched_pairs(statistic):
    data = table(2, 150).assign(g=["a", "b"] * 75, pair=np.arange(150) // 2)
    check(f"{statistic} ~ g | shuffle(4, within=pair)", (ANY_GROUPS | TWO_GROUPS)[statistic], data)


@pytest.mark.parametrize("statistic", ["median(y)", "mean(y, trim=0.2)", "max(y)"])
@pytest.mark.parametrize("scheme", ["shuffle(4)", "resample(4)"])
def test_order_statistics_of_long_columns(statistic, scheme):
    check(f"{statistic} ~ g | {scheme}", ANY_GROUPS[statistic], table(2, 2345))


def test_no_statistic_is_left_out():
    covered = {formula.split("(")[0] for formula, _, _ in FORMULAS}
    assert set(STATISTICS) - covered == {"length", "tally"}  # used inside others, and by courses


@pytest.mark.parametrize(
    "statistic", [s for s in ANY_GROUPS | TWO_GROUPS if s.split("(")[0] not in ENV]
)
@pytest.mark.parametrize("scheme", ["shuffle(4)", "shuffle(4, replace=TRUE)", "resample(4)"])
def test_few_values_in_many_rows(statistic, scheme):
    check(
        f"{statistic} ~ g | {scheme}",
        (ANY_GROUPS | TWO_GROUPS)[statistic],
        table(2, 21_000, distinct=4),
    )


@pytest.mark.parametrize("statistic", ["mean(y)", "median(y)", "t(y)", "ks(y)", "chisq(kind)"])
@pytest.mark.parametrize("scheme", ["shuffle(4)", "resample(4)", "jackknife()"])
def test_counts_stand_for_their_cases(statistic, scheme):
    data, slow = (
        table(2, 14, distinct=4).assign(k=lambda d: d.k // 6),
        (ANY_GROUPS | TWO_GROUPS)[statistic],
    )
    check(
        f"{statistic} ~ g | counts(k) | {scheme}",
        lambda d: slow(d.iloc[np.arange(len(d)).repeat(d.k)]),
        data,
    )


@pytest.mark.parametrize(
    ("formula", "slow"),
    [
        ("prop(won) | simulate(4, p=0.3)", lambda d: d["count"][d.won].sum() / 150),
        ("chisq(kind) | simulate(4)", lambda d: stats.chisquare(d["count"])[0]),
    ],
)
def test_simulation(formula, slow):
    result = pf.run(formula, table(2, 150), rng=1)
    assert result.null_distribution == pytest.approx([slow(result.sample(i)) for i in range(4)])


def test_many_columns_equal_a_plain_loop_on_given_draws():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(24, 12))).add_prefix("v").assign(g=["a", "b"] * 12)
    draws = np.array([rng.permutation(24) for _ in range(50)])
    y = data.iloc[:, :12].to_numpy()[draws]
    result = pf.run("mean(.) ~ g | shuffle(50)", data, draws=draws)
    np.testing.assert_allclose(result.null_distribution, y[:, 1::2].mean(1) - y[:, ::2].mean(1))
