"""Whole calls beside the peers' best, with a check that the answers agree."""

import shutil
import subprocess
import tempfile
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.spatial.distance import pdist

import permformula as pf
from tests.benchmarks.sweep import table
from tests.benchmarks.timing import best, header, peak_megabytes, row

B = 10_000
ROUNDS = 3


@dataclass
class Job:
    name: str
    formula: str
    data: pd.DataFrame
    python: dict = field(default_factory=dict)  # peers: each returns a p-value or a lower limit
    r: dict = field(default_factory=dict)
    by_hand: object = None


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


def two_sided(null, observed):
    return (1 + np.sum(np.abs(null) >= abs(observed) - 1e-12)) / (1 + len(null))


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
    d, rng = groups(rows), np.random.default_rng()

    def by_hand():
        y, first = d.y.to_numpy(), (d.g == "a").to_numpy()
        weights = np.where(first, -1 / first.sum(), 1 / (~first).sum())
        null = [rng.permuted(np.tile(y, (b, 1)), axis=1) @ weights for b in batches(rows, count)]
        return two_sided(np.concatenate(null), y @ weights)

    name = f"two means, {rows:,} rows" + f", {count} resamples" * (count != B)
    return Job(
        name,
        f"mean(y) ~ g | shuffle({count})",
        d,
        {"SciPy": scipy_test(d, np.mean, count)},
        coin(count),
        by_hand,
    )


def one_mean(rows):
    d, rng = groups(rows), np.random.default_rng()

    def by_hand():
        y = d.y.to_numpy()
        means = [y[rng.integers(rows, size=(b, rows))].mean(axis=1) for b in batches(rows, B)]
        return np.quantile(np.concatenate(means), 0.025)

    r = {"boot": f"quantile(boot(d$y, function(v, i) mean(v[i]), {B})$t, 0.025)"}
    python = {"SciPy": scipy_interval(d, np.mean, "percentile")}
    return Job(f"bootstrap of a mean, {rows:,} rows", "mean(y) | resample()", d, python, r, by_hand)


def partial_t(rows, columns):
    (d, terms), rng = regression(rows, columns), np.random.default_rng()

    def by_hand():
        others = np.column_stack([np.ones(rows), d.iloc[:, 1 : columns - 1]])
        q = np.linalg.qr(others)[0]
        x, y = (v - q @ (q.T @ v) for v in (d.x0.to_numpy(), d.y0.to_numpy()))

        def t(xs):
            r = xs @ y / np.sqrt((x @ x - ((xs @ q) ** 2).sum(axis=-1)) * (y @ y))
            return r * np.sqrt((rows - columns) / (1 - r * r))

        null = [t(rng.permuted(np.tile(x, (b, 1)), axis=1)) for b in batches(rows, B)]
        return two_sided(np.concatenate(null), t(x))

    python = {"nilearn": nilearn(d, B)}
    return Job(
        f"partial t, {rows:,} rows, {columns} columns",
        f"t(x0) ~ lm(y0 ~ {terms})",
        d,
        python,
        by_hand=by_hand,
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
    (d, terms), rng = regression(1000, 5), np.random.default_rng()

    def by_hand():
        xy = np.column_stack([np.ones(1000), d])
        coefs = []
        for b in batches(1000 * 5, B):
            drawn = xy[rng.integers(1000, size=(b, 1000))]
            gram = drawn.transpose(0, 2, 1) @ drawn
            coefs.append(np.linalg.solve(gram[:, :5, :5], gram[:, :5, 5:])[:, :, 0])
        return np.quantile(np.concatenate(coefs), 0.025, axis=0)[0]

    refit = "function(m, i) .lm.fit(m[i, 1:5], m[i, 6])$coefficients"
    r = {"boot": f"quantile(boot(cbind(1, as.matrix(d)), {refit}, {B})$t[, 1], 0.025)"}
    return Job(
        "case bootstrap of lm, 1,000 rows, 5 columns",
        f"coef(.) ~ lm(y0 ~ {terms}) | resample()",
        d,
        r=r,
        by_hand=by_hand,
    )


def logistic_bootstrap():
    (d, terms), rng = regression(500, 4), np.random.default_rng(0)
    d["y0"] = rng.binomial(1, special.expit(d.x1 / 2))

    def loop():
        from statsmodels.api import Logit

        x, y = np.column_stack([np.ones(500), d.iloc[:, :3]]), d.y0.to_numpy()
        start, draws = Logit(y, x).fit(disp=0).params, rng.integers(500, size=(B, 500))
        return np.quantile([Logit(y[i], x[i]).fit(start, disp=0).params[0] for i in draws], 0.025)

    formula = f"coef(.) ~ glm(y0 ~ {terms}, family=binomial) | resample()"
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
    yield from (one_mean(rows) for rows in (140, 5000))
    d = groups(5000)
    python = {"SciPy": scipy_interval(d, np.median, "BCa")}
    yield Job("BCa for a median, 5,000 rows", 'median(y) | confint(method="bca")', d, python)
    yield from (partial_t(*size) for size in ((100, 3), (2000, 6)))
    yield from (case_bootstrap(), logistic_bootstrap())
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
    yield Job("3 by 4 table, 1,130 rows", "chisq(three) ~ four", mixed, r={"R": simulated})

    yield from (two_aucs(2000), log_rank(600))
    yield two_means(120)
    yield Job("four groups, 120 rows", "F(y) ~ g", groups(120, 4), r=coin(B))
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


def signal_jobs():
    """Clusters and distances."""
    import mne.stats
    from skbio.stats import distance

    rng = np.random.default_rng(0)
    noise = rng.normal(size=(40, 504))
    signal = sum(noise[:, i : i + 500] for i in range(5))
    eeg = pd.DataFrame(signal).add_prefix("t")
    for name, count, threshold in (
        ("cluster", 5000, None),
        ("tfce", 1000, {"start": 0, "step": 0.1}),
    ):

        def by_mne(count=count, threshold=threshold):
            test = mne.stats.permutation_cluster_1samp_test
            return test(signal, threshold, count, verbose=False)[2].min()

        formula = f't(.) | flip({count}) | adjust("{name}")'
        yield Job(f"{name}, 40 by 500, {count:,} resamples", formula, eeg, {"MNE": by_mne})
    for rows in (60, 300):
        counts = rng.poisson(4, (rows, 30))
        d = pd.DataFrame(counts).add_prefix("s").assign(a=list("pqr") * (rows // 3))

        def matrix(columns, metric="euclidean"):
            return distance.DistanceMatrix(pdist(columns, metric))

        def permanova(counts=counts, d=d):
            return distance.permanova(matrix(counts, "braycurtis"), d.a.tolist(), None, B)[
                "p-value"
            ]

        def mantel(counts=counts):
            sides = matrix(counts[:, :2]), matrix(counts[:, 2:4])
            return distance.mantel(*sides, "pearson", B, "greater")[1]

        formula = 'F(a) ~ lm(dist(., "bray") ~ a)'
        yield Job(f"PERMANOVA, {rows} rows", formula, d, {"scikit-bio": permanova})
        formula = "cor(dist(s0, s1)) ~ dist(s2, s3)"
        yield Job(f"Mantel's test, {rows} rows", formula, d, {"scikit-bio": mantel})


def in_r(expression, data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "d.csv"), index=False)
        script = f"""
            suppressPackageStartupMessages({{library(coin); library(boot)}})
            d <- read.csv(commandArgs(TRUE), stringsAsFactors = TRUE)
            call <- function() {expression}
            times <- system.time(answer <- call())[["elapsed"]]
            times <- times[times > 10]  # so long a call needs no warming up, and no repeat
            while (sum(times) < 1) {{
              start <- Sys.time(); call()
              times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
            }}
            cat(1000 * min(times), answer)"""
        Path(folder, "job.R").write_text(script)
        printed = subprocess.check_output(["Rscript", Path(folder, "job.R"), path], text=True)
    return tuple(map(float, printed.split()))


def agree(result, answer):
    """Within five standard errors of the two simulations."""
    table = result.tidy()
    if "low" in table:
        return abs(answer - table.low[0]) <= 0.25 * table.standard_error[0]
    ours = table.get("pvalue_adjusted", table.pvalue).min()
    return (
        abs(answer - ours) <= 1e-6 + 5 * (2 * ours * (1 - ours) / float(table.resamples[0])) ** 0.5
    )


def compared(job, has_r):
    """Prints the job's row, and returns its ratio to the fastest peer."""

    def call():
        return pf.run(job.formula, job.data, rng=1)

    runners = {"ours": partial(best, call)}
    runners |= {name: partial(best, peer) for name, peer in job.python.items()}
    runners |= {name: partial(in_r, code, job.data) for name, code in job.r.items() if has_r}
    runners |= {"NumPy": partial(best, job.by_hand)} if job.by_hand else {}
    times, answers = {}, {}
    for _ in range(ROUNDS):  # in turn, so that a busy spell on the machine hits all alike
        for name, runner in runners.items():
            if times.get(name, 0) < 1500:
                took, answers[name] = runner()
                times[name] = min(took, times.get(name, took))
    result, ours, by_hand = answers.pop("ours"), times.pop("ours"), times.pop("NumPy", None)
    for name, answer in answers.items():
        assert agree(result, answer), f"{job.name}: {name} gives {answer}, and we give\n{result}"
    fastest = min(times, key=times.get, default=None)
    row(
        job.name,
        ours,
        *((f"{fastest} {times[fastest]:,.1f}", times[fastest] / ours) if fastest else ("", "")),
        *((by_hand, by_hand / ours) if by_hand else ("", "")),
        peak_megabytes(call),
    )
    return fastest and times[fastest] / ours


def main(word):
    warnings.simplefilter("ignore")
    has_r = shutil.which("Rscript") and not subprocess.call(
        ["Rscript", "-e", "library(coin); library(boot)"], stderr=subprocess.DEVNULL
    )
    if not has_r:
        print("R with coin and boot was not found, so they are skipped.\n")
    for title, jobs in (
        ("Core job", core_jobs),
        ("Further job", further_jobs),
        ("Signals job", signal_jobs),
    ):
        header(
            title,
            "Ours, ms",
            "Fastest peer, ms",
            "Ratio",
            "NumPy by hand, ms",
            "Ratio",
            "Our peak, MB",
        )
        found = [compared(job, has_r) for job in jobs() if word in job.name]
        if ratios := [ratio for ratio in found if ratio]:
            print(f"\nGeometric mean against the fastest peer: {stats.gmean(ratios):.1f}\n")
