"""The jobs of the benchmark: a formula, and the same analysis by each peer at its best."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.spatial.distance import pdist

from tests.benchmarks.sweep import table

B = 10_000
PERCENTILE = ' | confint(method="percentile")'


@dataclass
class Job:
    name: str
    formula: str
    data: pd.DataFrame
    python: dict = field(default_factory=dict)  # peers: each returns a p-value or a lower limit
    r: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    within: float = 0.25  # standard errors, by which a limit may differ from the peer's
    goal: int = 0  # times the fastest peer, where it is not the usual one
    empty: str = ""  # the formula with one resample, for jobs that a peer does in a moment


def groups(rows, count=2, digits=2):
    rng = np.random.default_rng(rows)
    g = np.array(list("abcd"))[rng.permutation(rows) % count]
    return pd.DataFrame({"y": rng.gamma(4, 2, rows).round(digits), "g": g})


def regression(rows, columns, responses=1):
    rng = np.random.default_rng(rows)
    x = pd.DataFrame(rng.normal(size=(rows, columns - 1)) + rng.normal(size=(rows, 1))).add_prefix(
        "x"
    )
    y = pd.DataFrame(rng.normal(size=(rows, responses)) + x[["x1"]].to_numpy()).add_prefix("y")
    return pd.concat([x, y], axis=1), " + ".join(x.columns)


def batches(rows, count):
    size = max(1, 200_000 // rows)
    return [min(size, count - start) for start in range(0, count, size)]


def scipy_test(d, summary, count):
    def gap(a, b, axis):
        return np.abs(summary(b, axis=axis) - summary(a, axis=axis))

    samples = [own.to_numpy() for _, own in d.groupby("g").y]
    options = {"n_resamples": count, "batch": batches(len(d), B)[0], "alternative": "greater"}
    return lambda: stats.permutation_test(samples, gap, vectorized=True, **options).pvalue


def scipy_interval(d, summary, method):
    options = {"n_resamples": B, "batch": batches(len(d), B)[0], "method": method}
    return lambda: stats.bootstrap([d.y.to_numpy()], summary, **options).confidence_interval.low


def coin(count, test="oneway_test", extra=""):
    law = f"approximate(nresample = {count})" if count else '"exact"'
    return {"coin": f"pvalue({test}(y ~ g{extra}, d, distribution = {law}))"}


def two_means(rows, count=B):
    d = groups(rows)

    name = f"two means, {rows:,} rows" + f", {count} resamples" * (count != B)
    return Job(
        name,
        f"mean(y) ~ g | shuffle({count})",
        d,
        {"SciPy": scipy_test(d, np.mean, count)},
        coin(count),
        empty="mean(y) ~ g | shuffle(1)",
    )


def one_mean(rows):
    d = groups(rows)

    r = {"boot": f"quantile(boot(d$y, function(v, i) mean(v[i]), {B})$t, 0.025)"}
    python = {"SciPy": scipy_interval(d, np.mean, "percentile")}
    yield Job(f"percentiles of a mean, {rows:,} rows", f"mean(y){PERCENTILE}", d, python, r)
    python = {"SciPy": scipy_interval(d, np.mean, "BCa")}
    yield Job(f"default interval of a mean, {rows:,} rows", "mean(y)", d, python, within=0.5)


def partial_t(rows, columns):
    d, terms = regression(rows, columns)

    python = {"nilearn": nilearn(d, B)}
    return Job(
        f"partial t, {rows:,} rows, {columns} columns", f"t(x0) ~ lm(y0 ~ {terms})", d, python
    )


def nilearn(d, count):
    def call():
        from nilearn.mass_univariate import permuted_ols

        x, y = d.filter(like="x").to_numpy(), d.filter(like="y").to_numpy()
        return (
            10 ** -permuted_ols(x[:, :1], y, x[:, 1:], n_perm=count, verbose=0)["logp_max_t"].max()
        )

    return call


def case_bootstrap():
    d, terms = regression(1000, 5)

    refit = "function(m, i) .lm.fit(m[i, 1:5], m[i, 6])$coefficients"
    r = {"boot": f"quantile(boot(cbind(1, as.matrix(d)), {refit}, {B})$t[, 1], 0.025)"}
    formula, size = f"coef(.) ~ lm(y0 ~ {terms}) | resample()", "1,000 rows, 5 columns"
    yield Job(f"percentiles of lm, {size}", formula + PERCENTILE, d, r=r)
    yield Job(f"default intervals of lm, {size}", formula, d, r=r, within=0.5)


def logistic_bootstrap():
    (d, terms), rng = regression(500, 4), np.random.default_rng(0)
    d["y0"] = rng.binomial(1, special.expit(d.x1 / 2))

    def loop():
        from statsmodels.api import Logit

        x, y = np.column_stack([np.ones(500), d.iloc[:, :3]]), d.y0.to_numpy()
        start, draws = Logit(y, x).fit(disp=0).params, rng.integers(500, size=(B, 500))
        return np.quantile([Logit(y[i], x[i]).fit(start, disp=0).params[0] for i in draws], 0.025)

    formula = f"coef(.) ~ glm(y0 ~ {terms}, family=binomial) | resample(){PERCENTILE}"
    return Job("logistic bootstrap, 500 rows, 4 columns", formula, d, {"statsmodels": loop})


def core_jobs():
    yield from (two_means(rows) for rows in (30, 498, 5000))
    yield two_means(200_000, 500)
    quadratic = coin(B, "independence_test", ', teststat = "quadratic"')
    yield Job("four groups, 290 rows", "F(y) ~ g", groups(290, 4), r=quadratic)
    d = groups(1000)
    yield Job("two medians, 1,000 rows", "median(y) ~ g", d, {"SciPy": scipy_test(d, np.median, B)})
    pairs = groups(1000).assign(g=["a", "b"] * 500, id=[f"s{i // 2}" for i in range(1000)])
    yield Job(
        "two means in 500 pairs",
        "mean(y) ~ g | shuffle(within=id)",
        pairs,
        r=coin(B, extra=" | id"),
    )
    yield from (job for rows in (140, 5000) for job in one_mean(rows))
    d = groups(5000)
    python = {"SciPy": scipy_interval(d, np.median, "BCa")}
    yield Job("BCa for a median, 5,000 rows", 'median(y) | confint(method="bca")', d, python)
    yield from (partial_t(*size) for size in ((100, 3), (2000, 6)))
    yield from (*case_bootstrap(), logistic_bootstrap())
    d, terms = regression(100, 3, 5000)
    name = "maxT, 100 rows, 5,000 responses, 2,000 resamples"
    yield Job(name, f"t(x0) ~ lm(. ~ {terms}) | shuffle(2000)", d, {"nilearn": nilearn(d, 2000)})
    split = {"coin": 'pvalue(oneway_test(y ~ g, d, distribution = exact(algorithm = "split-up")))'}
    for rows in (24, 40):
        yield Job(
            f"exact two means, {rows} rows of reals",
            "mean(y) ~ g | shuffle(all)",
            groups(rows, digits=15),
            r=split,
            empty="mean(y) ~ g | shuffle(1)",
        )
    yield Job(
        "exact Wilcoxon, 200 rows",
        "mean(rank(y)) ~ g | shuffle(all)",
        groups(200, digits=15),
        r=coin(0, "wilcox_test"),
    )


def further_jobs():
    """Other kinds of analysis, on the sweep's table."""
    d = table(1130).assign(six=[f"block {i // 6}" for i in range(1130)])
    for name, formula, columns, test, extra in (
        ("twelve groups", "F(y) ~ g", {"g": d.twelve}, "oneway_test", ""),
        ("two means in 4 blocks", "mean(y) ~ g | shuffle(within=four)", {}, "oneway_test", "|four"),
        ("two means in 189 blocks", "mean(y) ~ g | shuffle(within=six)", {}, "oneway_test", "|six"),
        ("correlation", "cor(y) ~ g", {"g": d.x}, "independence_test", ""),
    ):
        yield Job(f"{name}, 1,130 rows", formula, d.assign(**columns), r=coin(B, test, extra))
    simulated = f"chisq.test(d$three, d$four, simulate.p.value = TRUE, B = {B})$p.value"
    mixed = d.assign(four=np.random.default_rng(0).permutation(d.four))
    formula, name = "chisq(three) ~ four", "3 by 4 table, 1,130 rows"
    yield Job(name, formula, mixed, r={"R": simulated}, empty=f"{formula} | shuffle(1)")

    yield from (two_aucs(2000), log_rank(600))
    yield two_means(120)
    empty = "F(y) ~ g | shuffle(1)"
    yield Job("four groups, 120 rows", "F(y) ~ g", groups(120, 4), r=coin(B), empty=empty)
    refit = "function(d, i) coef(lm(y ~ scale(x), d[i, ]))"
    yield Job(
        "lm with scale() in each resample, 120 rows",
        f"do({B}) * lm(y ~ scale(x), data = resample(D))",
        table(120)[["y", "x"]],
        r={"boot": f"quantile(boot(d, {refit}, {B})$t[, 1], 0.025)"},
    )

    def paired(statistic, kind):
        options = {"n_resamples": B, "batch": batches(1130, B)[0], "alternative": "greater"}
        return {
            "SciPy": lambda: (
                stats.permutation_test(
                    [d.x.to_numpy()], statistic, permutation_type=kind, **options
                ).pvalue
            )
        }

    flips = paired(lambda x, axis: np.abs(x.mean(axis)), "samples")
    yield Job("sign flips, 1,130 rows", "mean(x) | flip()", d, flips)
    y = d.y.to_numpy()
    kendall = paired(lambda x: abs(stats.kendalltau(x, y)[0]), "pairings")
    yield Job("Kendall's tau, 1,130 rows", 'cor(y, method="kendall") ~ x', d, kendall)


def two_aucs(rows):
    rng = np.random.default_rng(rows)
    won = rng.random(rows) < 0.4
    d = pd.DataFrame({"won": won} | {name: rng.normal(size=rows) + won for name in "ab"})

    def gap(a, b, axis):
        wins = (stats.rankdata(own, axis=axis)[..., won].sum(axis) for own in (a, b))
        return np.abs(np.subtract(*wins))

    ranks = [stats.rankdata(d[name]) for name in "ab"]
    options = {"n_resamples": B, "batch": batches(rows, B)[0], "alternative": "greater"}
    peer = partial(stats.permutation_test, ranks, gap, permutation_type="samples", **options)
    formula = "auc(won, a) - auc(won, b) | swap(a, b)"
    return Job(f"two AUCs, {rows:,} rows", formula, d, {"SciPy": lambda: peer().pvalue})


def log_rank(rows):
    d = groups(rows).assign(status=np.arange(rows) % 4 > 0).astype({"status": int})
    test = f"logrank_test(Surv(y, status) ~ g, d, distribution = approximate(nresample = {B}))"
    return Job(f"log-rank, {rows} rows", "logrank(y, status) ~ g", d, r={"coin": f"pvalue({test})"})


def general_jobs():
    """Users' functions, and columns that are worked out again in each resample."""
    d = groups(120)

    def variation(values, axis):
        return np.std(values, axis, ddof=1) / np.mean(values, axis)

    def share_of_top(values, axis):
        return np.mean(values / np.max(values, axis, keepdims=True), axis)

    for name, statistic, function, in_r in (
        ("a user's function", "cv(y)", variation, "sd(v) / mean(v)"),
        ("an inner max()", "mean(y / max(y))", share_of_top, "mean(v / max(v))"),
    ):
        r = {"boot": f"quantile(boot(d$y, function(y, i) {{v <- y[i]; {in_r}}}, {B})$t, 0.025)"}
        python = {"SciPy": scipy_interval(d, function, "percentile")}
        env = {"cv": variation}
        yield Job(f"{name}, 120 rows", statistic + PERCENTILE, d, python, r, env, goal=1)


def panel(units, years):
    rng, (id, year) = np.random.default_rng(units), np.indices((units, years)).reshape(2, -1)
    post = (year >= rng.integers(2, 2 * years, units)[id]) * 1
    y = rng.normal(size=(units, years)).cumsum(axis=1).ravel()
    d = pd.DataFrame({"id": id, "year": year, "post": post, "y": y})

    def wild():
        from pyfixest import feols

        fit = feols("y ~ post | id + year", d, vcov={"CRV1": "id"})
        return float(fit.wildboottest(param="post", reps=B)["Pr(>|t|)"])

    formula = 't(post, robust="CR1") ~ lm(y ~ post | id + year) | flip(10000, cluster=id)'
    return Job(f"wild cluster test, {units} units by {years} years", formula, d, {"pyfixest": wild})


def research_jobs():
    rng, (id, a, b) = np.random.default_rng(0), np.indices((30, 2, 3)).reshape(3, -1)
    d = pd.DataFrame({"id": id, "G": id % 2, "A": a, "B": b}).astype(str).radd("l")
    d["y"] = rng.normal(size=30)[id] + rng.normal(size=180)
    model = "y ~ G * A * B + Error(id / (A * B))"
    r = {"permuco": f'permuco::aovperm({model}, d, np = {B})$table["G", "resampled P(>F)"]'}
    yield Job("repeated measures, 30 by 2 by 3", f"anova(.) ~ aov({model}) | shuffle({B})", d, r=r)
    yield from (panel(50, 20), panel(500, 10))
    pilot = groups(40)
    left = (pilot.y - pilot.groupby("g").y.transform("mean")).to_numpy() * (40 / 38) ** 0.5

    def gap(a, b, axis):
        return np.abs(b.mean(axis) - a.mean(axis))

    def loop():
        studies = rng.choice(left, (1000, 2, 20)) + np.array([[0], [3]])
        options = {"n_resamples": 999, "alternative": "greater"}
        return np.mean([stats.permutation_test(s, gap, **options).pvalue < 0.05 for s in studies])

    formula = "mean(y) ~ g | shuffle(999) | power(effect=3, runs=1000)"
    yield Job("power, 1,000 tests of 999 shuffles", formula, pilot, {"SciPy": loop})


def signal_jobs():
    """Clusters and distances."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(40, 504))
    signal = sum(noise[:, i : i + 500] for i in range(5))
    eeg = pd.DataFrame(signal).add_prefix("t")
    for name, count, threshold in (
        ("cluster", 5000, None),
        ("tfce", 1000, {"start": 0, "step": 0.1}),
    ):

        def by_mne(count=count, threshold=threshold):
            import mne.stats

            test = mne.stats.permutation_cluster_1samp_test
            return test(signal, threshold, count, verbose=False)[2].min()

        formula = f't(.) | flip({count}) | adjust("{name}")'
        yield Job(f"{name}, 40 by 500, {count:,} resamples", formula, eeg, {"MNE": by_mne})
    for rows in (60, 300):
        counts = rng.poisson(4, (rows, 30))
        d = pd.DataFrame(counts).add_prefix("s").assign(a=list("pqr") * (rows // 3))

        def matrix(columns, metric="euclidean"):
            from skbio import DistanceMatrix

            return DistanceMatrix(pdist(columns, metric))

        def permanova(counts=counts, d=d):
            from skbio.stats import distance

            return distance.permanova(matrix(counts, "braycurtis"), d.a.tolist(), None, B)[
                "p-value"
            ]

        def mantel(counts=counts):
            from skbio.stats import distance

            sides = matrix(counts[:, :2]), matrix(counts[:, 2:4])
            return distance.mantel(*sides, "pearson", B, "greater")[1]

        formula = 'F(a) ~ lm(dist(., "bray") ~ a)'
        yield Job(f"PERMANOVA, {rows} rows", formula, d, {"scikit-bio": permanova})
        formula = "cor(dist(s0, s1)) ~ dist(s2, s3)"
        yield Job(f"Mantel's test, {rows} rows", formula, d, {"scikit-bio": mantel})
    d = d.assign(b=rng.permutation(list("uv") * 150))
    adonis = f'vegan::adonis2(d[1:30] ~ a + b, d, by = "margin", permutations = {B})[1, "Pr(>F)"]'
    yield Job(
        "PERMANOVA, two terms, 300 rows",
        'anova(.) ~ lm(dist(., "bray") ~ a + b)',
        d,
        r={"vegan": adonis},
    )


def every_job():
    for jobs in (core_jobs, further_jobs, research_jobs, signal_jobs, general_jobs):
        yield from jobs()
