"""Every statistic and scheme at three sizes. Each is compared with the first, a plain mean."""

import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import permformula as pf
from tests.benchmarks.timing import best, header, row, seconds

SIZES = {36: 10_000, 1_130: 10_000, 97_000: 200}  # rows: resamples
FORMULAS = """
mean(y) ~ g | shuffle(N)
do(N) * diffmean(y ~ shuffle(g))
mean(y) ~ category | shuffle(N)
mean(y) ~ rare | shuffle(N)
mean(y) ~ four | shuffle(N)
mean(y) ~ twelve | shuffle(N)
mean(y) ~ g | shuffle(N, replace=TRUE)
mean(y) ~ g | shuffle(N, within=pair)
mean(y) ~ g | shuffle(N, within=four)
mean(y) ~ arm | shuffle(N, cluster=school)
mean(y) ~ g | shuffle(N) | by(three)
mean(y) ~ g | where(x > 0) | shuffle(N)
mean(y) ~ g | shuffle(N) | confint()
mean(y, x, z) ~ g | shuffle(N)
mean(y, x, z) ~ g | shuffle(N) | adjust("minP")
pairwise(mean(y)) ~ four | shuffle(N)
ratio(mean(y)) ~ g | shuffle(N)
sd(y) ~ g | shuffle(N)
t(y) ~ g | shuffle(N)
F(y) ~ four | shuffle(N)
median(y) ~ g | shuffle(N)
do(N) * diff(median(y ~ shuffle(g)))
median(y) ~ twelve | shuffle(N)
IQR(y) ~ g | shuffle(N)
mean(y, trim=0.1) ~ g | shuffle(N)
mean(rank(y)) ~ g | shuffle(N)
ks(y) ~ g | shuffle(N)
prop(won) ~ g | shuffle(N)
prop(won) ~ g | shuffle(all)
prop(won) ~ g | counts(k) | shuffle(N)
chisq(three) ~ four | shuffle(N)
do(N) * chisq(three ~ shuffle(four))
cor(y) ~ x | shuffle(N)
do(N) * cor(y ~ shuffle(x))
cor(y, method="spearman") ~ x | shuffle(N)
cor(y, method="kendall") ~ x | shuffle(N)
slope(y) ~ x | shuffle(N)
spread(y) ~ g | shuffle(N)
mean(x) | flip(N)
median(x) | flip(N)
mean(x) | flip(N, cluster=school)
prop(won) | simulate(N)
chisq(four) | simulate(N)
mean(y) | resample(N)
do(N) * mean(~ y, data = resample(D))
mean(y) ~ g | resample(N)
do(N) * diffmean(y ~ g, data = resample(D, groups = g))
do(N) * diffmean(y ~ g, data = resample(D))
each(mean(y)) ~ twelve | resample(N)
mean(y) | resample(N, cluster=school)
mean(y) | resample(N, block=5)
mean(y) | resample(N) | test(null=8)
mean(y) | resample(N) | confint(method="bca")
mean(y) | resample(N) | confint(method="studentized")
mean(y) | jackknife()
sum(y) / sum(k) | resample(N)
prop(won) | resample(N)
median(y) | resample(N)
median(y) | resample(N) | confint(method="bca")
cor(y) ~ x | resample(N)
cor(y, method="spearman") ~ x | resample(N)
t(x) ~ lm(y ~ x + z) | shuffle(N)
do(N) * lm(y ~ shuffle(x) + z)
t(x) ~ lm(y ~ x + z) | shuffle(N, method="freedman_lane")
t(x) ~ lm(y ~ x + z) | flip(N)
t(x, robust=TRUE) ~ lm(y ~ x + z) | shuffle(N)
anova(.) ~ lm(y ~ x + g * three) | shuffle(N)
coef(x) ~ lm(y ~ x + z) | shuffle(N) | confint()
coef(.) ~ lm(y ~ x + z) | resample(N)
do(N) * lm(y ~ x + z, data = resample(D))
coef(.) ~ lm(y ~ x + z) | resample(N, method="wild")
coef(.) ~ lm(y ~ x + z) | resample(N) | confint(method="bca")
deviance(x) ~ glm(won ~ x + z, family=binomial) | shuffle(N)
coef(.) ~ glm(won ~ x + z, family=binomial) | resample(N)
mean(y) - mean(z) | swap(y, z, n=N)
mean(y, weights=k) | resample(N)
mean(y) | resample(N, method="bayesian")
sd(y) | resample(N)
mean(y / max(y)) | resample(N)
mean(rank(y)) ~ g | resample(N)
cohens_d(y) ~ g | resample(N)
cliffs_delta(y) ~ g | resample(N)
levene(y) ~ four | shuffle(N)
logrank(y, won) ~ g | shuffle(N)
auc(won, x) | resample(N)
kappa(won, arm == 1) | resample(N)
F(g) ~ aov(y ~ g + Error(pair / g)) | shuffle(N)
coef(x) ~ lm(y ~ x | school) | flip(N, cluster=school)
coef(x) ~ lm(y ~ x + z) | resample(N, cluster=school)
coef(lm(z ~ x))["x"] * coef(lm(y ~ x + z))["z"] | resample(N)
F(four) ~ lm(dist(x, y, z) ~ four) | shuffle(N)
"""


def table(rows):
    rng, place = np.random.default_rng(rows), np.arange(rows)
    labels = {
        n: np.array([f"level {i}" for i in range(k)])[rng.permutation(rows) % k]
        for n, k in (("three", 3), ("four", 4), ("twelve", 12))
    }
    g = np.array(["control", "treated"])[place % 2]
    return pd.DataFrame(labels | {
        "y": rng.gamma(4, 2, rows).round(2), "x": rng.normal(size=rows), "z": rng.normal(size=rows),
        "g": g, "category": pd.Categorical(g), "rare": place % 18 == 0, "pair": place // 2,
        "school": place // 3, "arm": place // 3 % 2, "won": rng.random(rows) < 0.45,
        "k": rng.integers(1, 20_000, rows),
    })  # fmt: skip


def ranked(word, unit, timed):
    """The widest gaps to the first formula come first. `timed` takes a formula and the rows."""
    formulas = FORMULAS.strip().splitlines()
    times = {
        formula: [
            timed(re.sub(r"\bN\b", str(count), formula), rows) for rows, count in SIZES.items()
        ]
        for formula in formulas
        if word in formula or formula == formulas[0]
    }
    gaps = {formula: max(np.divide(own, times[formulas[0]])) for formula, own in times.items()}
    sizes = (f"{rows:,} rows, N = {count:,}" for rows, count in SIZES.items())
    header(f"Formula ({unit})", *sizes, "Widest gap to a mean")
    for formula in sorted(gaps, key=gaps.get, reverse=True):
        row(f"`{formula}`".replace("|", r"\|"), *times[formula], gaps[formula])


def main(word):
    tables, env = {rows: table(rows) for rows in SIZES}, {"spread": np.ptp}

    def timed(formula, rows):
        return best(partial(pf.run, formula, tables[rows], rng=1, env=env), 0.1)[0]

    ranked(word, "ms", timed)


def in_sessions(word):
    """Each formula as a line of a script."""
    sessions = {rows: pf.Session({"spread": np.ptp}, rng=1, data=table(rows)) for rows in SIZES}
    for rows, session in sessions.items():
        session["D"] = table(rows)

    def timed(formula, rows):
        return best(partial(sessions[rows].run, f"found <- {formula}"), 0.1)[0]

    ranked(word, "ms", timed)


def as_commands(word):
    """Whole processes that read a CSV file. A command takes no function, so `max` stands in."""
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            table(rows).to_csv(Path(folder, f"{rows}.csv"), index=False)

        def timed(formula, rows):
            formula = formula.replace("spread", "max")
            return seconds("-m", "permformula", formula, Path(folder, f"{rows}.csv"), most=1)

        ranked(word, "s", timed)
