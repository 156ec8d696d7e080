"""False-positive rates, coverage and family-wise rates, by simulation. Prints Markdown tables.

python -m tests.studies.calibration [RUNS]

A rate in bold is further from its promise than three simulation errors, on the unsafe side.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import permformula as pf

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
    "t(y) | resample(200) | test(null=0)",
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
COEFFICIENT = "coef(x) ~ lm(v ~ x + z)"
INTERVALS = [
    *(
        f'mean(y) | resample(999) | confint(method="{m}")'
        for m in ("percentile", "basic", "se", "bca", "studentized")
    ),
    "mean(y) | jackknife()",
    "mean(y) | resample(999, cluster=id)",
    "mean(y) | resample(999, block=4)",
    "mean(y) ~ g | resample(999)",
    *(f'{COEFFICIENT} | resample(999, method="{m}")' for m in ("cases", "residuals", "wild")),
    f'{COEFFICIENT} | resample(999, method="residuals") | confint(method="studentized")',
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
        if formula in TESTS:
            hits.extend(np.ravel(result.reject))
        else:
            hits.extend(
                (result.confidence_interval.low <= 0) & (result.confidence_interval.high >= 0)
            )
    return np.mean(hits)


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
        found.append((reject[3:].any(), reject[3:].sum() / max(reject.sum(), 1), reject[:3].mean()))
    return np.mean(found, axis=0)


def show(pool, formulas, runs, is_unsafe):
    print(f"| Formula | {' | '.join(KINDS)} |\n{'| --- ' * 6}|")
    for formula in formulas:
        cells = [[pool.submit(rate, formula, kind, rows, runs) for rows in SIZES] for kind in KINDS]
        rates = ([run.result() for run in cell] for cell in cells)
        text = (
            " / ".join(f"**{100 * r:.1f}**" if is_unsafe(r) else f"{100 * r:.1f}" for r in cell)
            for cell in rates
        )
        print("| `" + formula.replace("|", r"\|") + f"` | {' | '.join(text)} |", flush=True)
    print()


def main(runs):
    slack = 3 * (0.05 * 0.95 / runs) ** 0.5
    with ProcessPoolExecutor() as pool:
        show(pool, TESTS, runs, lambda rate: rate > 0.05 + slack)
        show(pool, INTERVALS, runs, lambda rate: rate < 0.95 - slack)
        print(
            f"| Adjustment | Any false finding | False share of findings | Power |\n{'| --- ' * 4}|"
        )
        for method in ADJUSTMENTS:
            rates = np.transpose(list(pool.map(partial(family_rates, method, runs=runs), SIZES)))
            print(
                f"| {method} | "
                f"{' | '.join(' / '.join(f'{100 * r:.1f}' for r in cell) for cell in rates)} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
