"""Start-up, the command line, memory, growth, the use of cores, and what default intervals cost."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd

import permformula as pf
from tests.benchmarks.sweep import table
from tests.benchmarks.timing import best, header, row, seconds

OURS = "import permformula as pf; print(pf.run('mean(y) ~ g | shuffle(10000)', pd.read_csv(path)))"
SCIPY = """
from scipy import stats
d = pd.read_csv(path)
gap = lambda a, b, axis: a.mean(axis) - b.mean(axis)
print(stats.permutation_test([y.to_numpy() for _, y in d.groupby('g').y], gap, batch=200).pvalue)"""


def start_up(folder):
    for rows in (36, 1_130, 30_000):
        table(rows).to_csv(path := Path(folder, f"{rows}.csv"), index=False)
        start = f"import pandas as pd; path = {str(path)!r}\n"
        row(f"whole script, {rows:,} rows: ours", seconds("-c", start + OURS), "s")
        row("the same with SciPy", seconds("-c", start + SCIPY), "s")
        row(
            "the same as a command",
            seconds("-m", "permformula", "mean(y) ~ g | shuffle(10000)", path),
            "s",
        )
        if rows == 36:
            row("ours, the first time ever", seconds("-c", start + OURS, kept_kernels=False), "s")


MEMORY = """
import resource, numpy as np, pandas as pd, permformula as pf
rng = np.random.default_rng(0)
pf.run("mean(weight) ~ group", "PlantGrowth")
d = {table}
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
pf.run({formula!r}, d)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e6)"""


def memory():
    """Resident memory, as Linux reports it."""

    def peak(formula, table):
        script = MEMORY.format(formula=formula, table=table)
        return float(subprocess.check_output([sys.executable, "-c", script]))

    long = "pd.DataFrame({'y': rng.normal(size=10**7), 'g': rng.integers(2, size=10**7)})"
    used = peak("mean(y) ~ g | shuffle(1000)", long) / 160
    row("10 million rows, 1,000 shuffles: peak above the table", used, "times its two columns")
    wide = "pd.DataFrame(rng.normal(size=(40, 20_000))).assign(g=['a', 'b'] * 20)"
    for method in ("maxT", "minP"):
        used = peak(f"mean(.) ~ g | shuffle(10000) | adjust({method})", wide)
        row(f"20,000 columns, 10,000 shuffles, {method}: peak above the table", used, "MB")


def growth():
    def took(formula, d, **options):
        return best(lambda: pf.run(formula, d, rng=1, **options))[0]

    small, large = table(20_000), table(200_000)
    for name, formula in (
        ("shuffles", "mean(y) ~ g | shuffle({})"),
        ("bootstrap", "mean(y) | resample({})"),
    ):
        base = took(formula.format(2000), small)
        row(
            f"{name}: 10 times the rows", took(formula.format(2000), large) / base, "times the time"
        )
        row(
            f"{name}: 10 times the resamples",
            took(formula.format(20_000), small) / base,
            "times the time",
        )
        long = formula.format(500_000 if name == "shuffles" else 100_000)
        row(
            f"{name}: two threads against one",
            took(long, small, workers=1) / took(long, small, workers=2),
            "times as fast",
        )
    d = pd.DataFrame({"y": np.random.default_rng(0).normal(size=200), "g": ["a", "b"] * 100})
    row("exact two means, 40 rows of reals", took("mean(y) ~ g | shuffle(all)", d[:40]), "ms")
    row("exact sign flips, 200 rows to two decimals", took("mean(y) | flip(all)", d.round(2)), "ms")
    row(
        "exact Wilcoxon with ties, 200 rows",
        took("mean(rank(y)) ~ g | shuffle(all)", d.round(1)),
        "ms",
    )


LM, GLM = "lm(y ~ x + z)", "glm(won ~ x + z, family=binomial)"
INTERVALS = [
    "mean(y) | resample()",
    "mean(y) ~ g | resample()",
    "mean(y, trim=0.2) | resample()",
    "mean(y, weights=w) | resample()",
    "sum(y) / sum(w) | resample()",
    "sd(y) | resample()",
    "median(y) | resample()",
    "prop(won) ~ g | resample()",
    "cor(y) ~ x | resample()",
    "mean(y) | resample(cluster=id)",
    "mean(y) | resample(within=s)",
    "mean(y, weights=w) | resample(within=s, cluster=id)",
    f"coef(x) ~ {LM} | resample()",
    f"coef(.) ~ {LM} | resample()",
    f"predict(x=1, z=0) ~ {LM} | resample()",
    f"coef(x) ~ {LM} | resample(cluster=id)",
    f"coef(.) ~ {LM} | resample(cluster=id)",
    "coef(x) ~ lm(y ~ x | id + year) | resample(cluster=id)",
    f'coef(x) ~ {LM} | resample(method="residuals")',
    f'coef(x) ~ {LM} | resample(method="wild")',
    f'coef(x) ~ {LM} | resample(cluster=id, method="wild")',
    f'coef(.) ~ {LM} | resample(cluster=id, method="wild")',
    f"coef(x) ~ {GLM} | resample()",
    f"coef(x) ~ {GLM} | resample(cluster=id)",
]
CLUSTERED = ((12, 4), (50, 20), (400, 3))


def intervals():
    """A default interval's processor time, over the percentile one's. The goal is at most 2."""
    rng, tables = np.random.default_rng(0), []
    for shape in CLUSTERED:
        id, year = np.indices(shape).reshape(2, -1)
        y, x, z, w = rng.normal(size=(4, len(id)))
        columns = {"y": y, "x": x, "z": z, "w": np.exp(w / 2), "won": rng.random(len(id)) < 0.4}
        tables.append(pd.DataFrame(columns).assign(id=id, year=year, g=id % 2, s=id % 3))

    def ratio(formula, d):
        both = (formula, formula + ' | confint(method="percentile")')
        calls = [partial(pf.run, own, d, rng=1, workers=1) for own in both]
        times = [
            [timeit(call, timer=time.thread_time, number=1) for call in calls] for _ in range(5)
        ]
        return np.divide(*np.min(times, axis=0))

    header("Default over percentile", *(f"{ids} clusters of {rows}" for ids, rows in CLUSTERED))
    for formula in INTERVALS:
        row("`" + formula.replace("|", r"\|") + "`", *(f"{ratio(formula, d):.1f}" for d in tables))


def main(word):
    if word and word in "intervals":
        intervals()
        return
    header("What", "Measured", "Unit")
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in (
            ("start-up", lambda: start_up(folder)),
            ("memory", memory),
            ("growth", growth),
        ):
            if word in name:
                measure()
    if not word:
        print()
        intervals()
