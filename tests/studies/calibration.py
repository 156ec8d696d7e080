"""False-positive rates, coverage and family-wise rates, by simulation. Prints Markdown tables.

python -m tests.studies.calibration [WORD ...] [--runs N] [--workers N]

With words, only the rows that have them all in their table's name, formula or data are run. A rate
in bold is further from its promise than three simulation errors, on the unsafe side.

To add a row, put a `Row` in `DESIGNS` or `INTERVALS`, with data from populations.py. A test of `y`
or of a model of `v` can go in `TESTS` instead, and then meets five kinds of data.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import permformula as pf
from tests.studies import populations as data


class Row(NamedTuple):
    formula: str
    population: Callable[[np.random.Generator, int], dict]
    truth: float | None = None  # that an interval should cover; a test has a true null hypothesis

    @property
    def about(self):
        return self.population.__name__.replace("_", " ")


def gini(values, axis=-1):
    """A user's function."""
    ordered, n = np.sort(values, axis), values.shape[axis]
    return ordered @ np.arange(1 - n, n, 2) / ((n - 1) * ordered.sum(axis))


def scatter(values, axis=-1):
    """Another, which is a spread."""
    return values.std(axis, ddof=1)


FUNCTIONS = {"gini": gini, "scatter": scatter}
KINDS = ("normal", "skewed", "tied", "unequal", "clustered")
SIZES = (24, 120)
BATCH = 10  # independent responses that share a call, and so its predictors and draws
MODEL = "t(x) ~ lm(v ~ x + z)"
# p < 0.05 with 200 resamples has a chance of 10 / 201, or 4.98%.
TESTS = [
    "mean(y) ~ g | shuffle(200)",
    "t(y) ~ g | shuffle(200)",
    "median(y) ~ g | shuffle(200)",
    "mean(y) ~ g | shuffle(200, replace=TRUE)",
    "mean(y) ~ time | shuffle(200, within=id)",
    "mean(y) ~ g | shuffle(200, cluster=id)",
    "cor(y) ~ x | shuffle(200)",
    "mean(y) | flip(200)",
    "mean(y) | flip(200, cluster=id)",
    "mean(y) | resample(200) | test(null=0)",
    "prop(high) | simulate(200, p=0.5)",
    *(
        f'{MODEL} | shuffle(200, method="{m}")'
        for m in ("smith", "freedman_lane", "ter_braak", "manly", "draper_stoneman")
    ),
    "t(x, robust=TRUE) ~ lm(v ~ x + z) | shuffle(200)",
    f"{MODEL} | shuffle(200, cluster=id)",
    f"{MODEL} | flip(200)",
    f"{MODEL} | flip(200, cluster=id)",
    "deviance(x) ~ glm(won ~ x + z, family=binomial) | shuffle(200)",
]
R, MEDIAN_SKEWED = " | resample(999)", np.log(2)
CLUSTER, SURVEY = " | resample(999, cluster=id)", " | resample(999, within=s, cluster=id)"
SERIES, BAYES = " | resample(999, block=5)", ' | resample(999, method="bayesian")'
PANEL, WILD = "coef(post) ~ lm(y ~ post | id + year)", ' | resample(999, cluster=id, method="wild")'
COEFFICIENT = "coef(x) ~ lm(y ~ x + z)"
DESIGNS = [
    Row(f"mean(y){R} | test(null=0)", data.tiny),
    Row(f"t(y){R} | test(null=1)", data.skewed),
    Row(f"median(y) ~ g{R} | test()", data.unequal),
    Row(f"prop(won) ~ g{R} | test()", data.common_events),
    Row(f"cor(y) ~ x{R} | test()", data.fanning),
    Row(f"mean(y) ~ g{CLUSTER} | test()", data.clusters),
    Row("levene(y) ~ g | shuffle(200)", data.shifted),
    Row("logrank(y, won) ~ g | shuffle(200)", data.censored),
    Row("logrank(y, won) ~ g | shuffle(200, within=s)", data.censored),
    Row("auc(won, y) - auc(won, z) | swap(y, z, n=200)", data.classified),
    *(
        Row(f"F({term}) ~ aov(y ~ G * A + Error(id / A)) | shuffle(200)", data.subjects)
        for term in ("G", "A", "G:A")
    ),
    Row(f"{PANEL} | flip(200, cluster=id)", data.panel),
    Row(f'{PANEL} | flip(200, cluster=id, weights="webb")', data.panel),
    Row(f"{PANEL} | shuffle(200, cluster=id, along=year)", data.panel),
    Row("coef(g) ~ lm(y ~ g + x) | flip(200, cluster=id)", data.uneven_clusters),
    Row("coef(g) ~ lm(y ~ g + x) | shuffle(200, cluster=id)", data.uneven_clusters),
]
SIGNALS = [
    Row('t(y) ~ g | shuffle(until="sure")', data.normal),
    Row('t(.) | flip(200) | adjust("cluster")', data.centred_signal),
    Row('t(.) | flip(200) | adjust("tfce")', data.centred_signal),
    Row('t(g) ~ lm(. ~ g + z) | shuffle(200) | adjust("cluster")', data.signal),
    Row('F(g) ~ lm(dist(., "bray") ~ g + z + x) | shuffle(200)', data.species),
    Row('cor(dist(s0, s1, s7, "manhattan")) ~ dist(x) | shuffle(200)', data.species),
]
INTERVALS = [
    Row("mean(y)" + R, data.tiny, 0),
    Row("mean(y)" + R, data.skewed, 1),
    Row("mean(y)" + R, data.heavy_tails, 0),
    Row("mean(y)" + R, data.small_counts, 0.3),
    Row("mean(y) ~ g" + R, data.unequal, 0),
    Row("mean(y) ~ g" + R, data.skewed, 0),
    Row("ratio(mean(y)) ~ g" + R, data.skewed, 1),
    Row("sum(y) / sum(x)" + R, data.skewed, 1),
    Row("max(each(mean(y))) ~ h" + R, data.normal, 0),
    Row("mean(y, trim=0.2)" + R, data.heavy_tails, 0),
    Row("sd(y)" + R, data.normal, 1),
    Row("sd(y)" + R, data.skewed, 1),
    Row("ratio(sd(y)) ~ g" + R, data.skewed, 1),
    Row("sd(y) ~ g" + R, data.unequal, -2),
    Row("median(y)" + R, data.skewed, MEDIAN_SKEWED),
    Row("quantile(y, 0.9)" + R, data.normal, 1.281552),
    Row("median(y) ~ g" + R, data.unequal, 0),
    Row("IQR(y)" + R, data.normal, 1.34898),
    Row("prop(won)" + R, data.rare_events, 0.05),
    Row("prop(won)" + R, data.common_events, 0.4),
    Row("prop(won) ~ g" + R, data.rare_events, 0),
    Row("prop(won) ~ g" + R, data.common_events, 0),
    Row("ratio(prop(won)) ~ g" + R, data.common_events, 1),
    Row("prop(won) ~ g" + R, data.extreme_shares, 0.88),
    Row("ratio(prop(won)) ~ g" + R, data.extreme_shares, 45),
    Row("ratio(odds(won)) ~ g" + R, data.common_events, 1),
    Row("prop(again) - prop(won)" + R, data.common_events, 0),
    Row("cor(y) ~ x" + R, data.related, 0.6),
    Row("cor(y) ~ x" + R, data.fanning, 0),
    Row('cor(y, method="spearman") ~ x' + R, data.related, 0.581920),
    Row("slope(y) ~ x" + R, data.fanning, 0),
    Row("cohens_d(y) ~ g" + R, data.shifted, 2),
    Row("cohens_d(y)" + R, data.skewed, 1),
    Row("hedges_g(y) ~ g" + R, data.unequal, 0),
    Row("cohens_d(y) ~ g" + CLUSTER, data.clusters, 0),
    Row("cliffs_delta(y) ~ g" + R, data.unequal, 0),
    Row("cliffs_delta(y) ~ g" + CLUSTER, data.clusters, 0),
    Row("auc(won, y)" + R, data.classified, 0.855578),
    Row("auc(won, y) - auc(won, z)" + R, data.classified, 0),
    Row("kappa(won, again)" + R, data.common_events, 0.8),
    Row("gini(y)" + R, data.skewed, 0.5),
    Row("scatter(y)" + R, data.skewed, 1),
    Row(COEFFICIENT + R, data.fanning, 0),
    Row(COEFFICIENT + R, data.leverage, 0),
    Row("coef(x) ~ lm(y ~ x + scale(z))" + R, data.fanning, 0),
    Row("predict(x=2, z=0) ~ lm(y ~ x + z)" + R, data.fanning, 0),
    Row(COEFFICIENT + ' | resample(999, method="wild")', data.fanning, 0),
    Row(COEFFICIENT + ' | resample(999, method="wild")', data.leverage, 0),
    Row(COEFFICIENT + ' | resample(999, method="residuals")', data.normal, 0),
    Row("coef(g) ~ lm(y ~ g + x)" + CLUSTER, data.uneven_clusters, 0),
    Row("coef(g) ~ lm(y ~ g + x)" + CLUSTER, data.few_treated, 0),
    Row(PANEL + CLUSTER, data.panel, 0),
    Row("coef(g) ~ lm(y ~ g + x)" + WILD, data.uneven_clusters, 0),
    Row(PANEL + WILD, data.panel, 0),
    Row("coef(x) ~ glm(won ~ x + z, family=binomial)" + R, data.common_events, 0),
    Row("coef(x) ~ glm(won ~ x + z, family=binomial)" + R, data.logistic, 1),
    Row("coef(g) ~ glm(won ~ g + x, family=binomial)" + CLUSTER, data.clusters, 0),
    Row("coef(x) ~ glm(count ~ x + z, family=poisson)" + R, data.overdispersed, 0.5),
    Row("rsquared(.) ~ lm(y ~ x + z)" + R, data.normal, 0),
    Row("rsquared(.) ~ lm(y ~ x + z)" + R, data.related, 0.36),
    Row("mean(y) | jackknife()", data.tiny, 0),
    Row("mean(y) ~ g | jackknife()", data.unequal, 0),
    Row("cor(y) ~ x | jackknife()", data.related, 0.6),
    Row("mean(y)" + CLUSTER, data.clusters, 0),
    Row("mean(y)" + CLUSTER, data.uneven_clusters, 0),
    Row("mean(y) ~ g" + CLUSTER, data.clusters, 0),
    Row("mean(y) ~ time" + CLUSTER, data.clusters, 0),
    Row("prop(won)" + CLUSTER, data.clusters, 0.2),
    Row("prop(won) ~ time" + CLUSTER, data.clusters, 0),
    Row("median(y)" + CLUSTER, data.clusters, 0),
    Row("slope(y) ~ x" + CLUSTER, data.uneven_clusters, 0),
    Row("mean(y) ~ g | resample(999, within=s)", data.blocks, 0),
    Row("mean(y, weights=w)" + R, data.weighted, 0),
    Row("mean(y, weights=w)" + SURVEY, data.survey, 0),
    Row("sum(y, weights=w)" + SURVEY, data.survey, 0),
    Row("prop(won, weights=w)" + SURVEY, data.survey, 0.2),
    Row("median(y, weights=w)" + SURVEY, data.survey, 0),
    Row("mean(y)" + SERIES, data.series, 0),
    Row("median(y)" + SERIES, data.series, 0),
    Row("cor(y) ~ x" + SERIES, data.series, 0),
    Row("mean(y)" + BAYES, data.tiny, 0),
    Row("mean(y)" + BAYES, data.skewed, 1),
    Row("cor(y) ~ x" + BAYES, data.related, 0.6),
]
BY_NAME = [
    *(
        Row(f'mean(y){R} | confint(method="{method}")', population, truth)
        for method in ("percentile", "basic", "se", "bca", "studentized")
        for population, truth in ((data.tiny, 0), (data.skewed, 1))
    ),
    Row(f'prop(won){R} | confint(method="percentile")', data.rare_events, 0.05),
    Row(f'mean(y){R} | test(null=1, method="shift")', data.skewed),
]
ADJUSTMENTS = ("maxT", "minP", "holm", "bonferroni", "fdr")


def table(kind, rows, rng):
    """Every effect is 0. A third of the rows are in the first group; ids are runs of two rows."""
    ids, shape = np.arange(rows) // 2, (BATCH, rows)
    small = ids < rows // 6
    z = rng.normal(size=rows // 2)[ids] if kind == "clustered" else rng.normal(size=rows)
    x = rng.normal(size=rows // 2)[ids] + 0.7 * z.reshape(-1, 2).mean(axis=1)[ids]
    noise = rng.normal(size=shape)
    y = {
        "normal": noise,
        "skewed": rng.exponential(size=shape) - 1,
        "tied": rng.choice([-1.5, -0.5, 0.5, 1.5], shape),
        "unequal": noise * np.where(small, 3, 1),
        "clustered": noise + 1.5 * rng.normal(size=(BATCH, rows // 2))[:, ids],
    }[kind]
    v = z + (noise * (0.3 + np.abs(x)) if kind == "unequal" else y)
    columns = {f"{name}{i}": own[i] for name, own in (("y", y), ("v", v)) for i in range(BATCH)}
    columns |= {
        "won": v[0] + 2 * rng.logistic(size=rows) > 0,
        "high": y[0] > np.log(2) - 1 if kind == "skewed" else y[0] > 0,
    }
    return columns | {"x": x, "z": z, "g": ~small, "id": ids, "time": np.arange(rows) % 2}


def rate(formula, kind, rows, runs):
    rng, hits = np.random.default_rng([rows, KINDS.index(kind)]), []
    ys, vs = (", ".join(f"{name}{i}" for i in range(BATCH)) for name in "yv")
    batched = formula.replace("(y)", f"({ys})").replace("(v ~", f"(cbind({vs}) ~")
    while len(hits) < runs:
        try:
            result = pf.run(batched, table(kind, rows, rng), rng=rng, workers=1)
        except pf.FormulaError as error:
            if "converge" not in error.cause:  # a small logistic model is now and then separated
                raise
            continue
        hits.extend(np.ravel(result.reject))
    return np.mean(hits)


def misses(row, rows, runs):
    """Among the data sets that are not refused; and the share that are."""
    rng, found = np.random.default_rng(rows), []
    for _ in range(runs):
        table = row.population(rng, rows)
        try:
            result = pf.run(row.formula, table, env=FUNCTIONS, rng=rng, workers=1)
        except pf.FormulaError:
            continue
        if row.truth is None:
            found.append(np.any(result.reject))
        else:
            found.append(
                not result.confidence_interval.low <= row.truth <= result.confidence_interval.high
            )
    return np.mean(found) if found else np.nan, 1 - len(found) / runs


def family_rates(method, rows, runs):
    """Ten correlated columns, three of them with a true effect."""
    rng, found = np.random.default_rng(rows), []
    for _ in range(runs):
        y, g = rng.normal(size=(10, rows)) + rng.normal(size=rows), np.arange(rows) % 2
        y[:3] += g * 10 / rows**0.5
        data = {f"v{i}": column for i, column in enumerate(y)} | {"g": g}
        reject = pf.run(
            f'mean(.) ~ g | shuffle(2000) | adjust("{method}")', data, rng=rng, workers=1
        ).reject.to_numpy()
        found.append(_family(reject, 3))
    return np.mean(found, axis=0)


def search_rates(method, rows, runs):
    """1,000 columns, ten of them with a true effect. A run is slow, so there are fewer."""
    rng, found, g = np.random.default_rng(rows), [], np.arange(rows) % 2
    for _ in range(max(1, runs // 5)):
        y = rng.normal(size=(1000, rows))
        y[:10] += g * 10 / rows**0.5
        table = pd.DataFrame(y.T).add_prefix("v").assign(g=g)
        result = pf.run(f'mean(.) ~ g | adjust("{method}")', table, rng=rng, workers=1)
        found.append(_family(result.reject.to_numpy(), 10))
    return np.mean(found, axis=0)


def _family(reject, true):
    false = reject[true:]
    return false.any(), false.sum() / max(reject.sum(), 1), reject[:true].mean()


def percent(share, runs):
    is_unsafe = share > 0.05 + 3 * (0.05 * 0.95 / runs) ** 0.5
    return f"**{100 * share:.1f}**" if is_unsafe else f"{100 * share:.1f}"


def code(formula):
    return "`" + formula.replace("|", r"\|") + "`"


def cells_of_test(formula, runs):
    rates = (" / ".join(percent(rate(formula, k, n, runs), runs) for n in SIZES) for k in KINDS)
    return [code(formula), *rates]


def cells_of_row(row, runs):
    cells = [code(row.formula), row.about]
    for share, refused in (misses(row, n, runs) for n in SIZES):
        note = f" ({refused:.0%} refused)" if refused >= 0.005 else ""
        cells.append(percent(share, runs) + note)
    return cells


def cells_of_adjustment(method, runs, rates_of=family_rates):
    rates = np.transpose([rates_of(method, n, runs) for n in SIZES])
    return [method, *(" / ".join(f"{100 * r:.1f}" for r in cell) for cell in rates)]


ROW_HEADS = ("Formula", "Data", "Small", "Large")
FAMILY_HEADS = ("Adjustment", "Any false finding", "False share of findings", "Power")
TABLES = {
    "tests": (TESTS, cells_of_test, ("Formula", *KINDS)),
    "designs": (DESIGNS, cells_of_row, ROW_HEADS),
    "intervals": (INTERVALS, cells_of_row, ROW_HEADS),
    "named": (BY_NAME, cells_of_row, ROW_HEADS),
    "adjustments": (ADJUSTMENTS, cells_of_adjustment, FAMILY_HEADS),
    "searches": (
        ("holm", "fdr"),
        partial(cells_of_adjustment, rates_of=search_rates),
        FAMILY_HEADS,
    ),
    "signals": (SIGNALS, cells_of_row, ROW_HEADS),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()

    def is_chosen(name, row):
        text = f"{name} {row.formula} {row.about}" if isinstance(row, Row) else f"{name} {row}"
        return all(word in text for word in options.words)

    with ProcessPoolExecutor(options.workers) as pool:
        for name, (rows, cells_of, heads) in TABLES.items():
            if chosen := [row for row in rows if is_chosen(name, row)]:
                print(f"\n{name}\n\n| {' | '.join(heads)} |\n{'| --- ' * len(heads)}|")
                for cells in pool.map(partial(cells_of, runs=options.runs), chosen):
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
