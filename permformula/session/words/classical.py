"""The theory-based tests of measurements, which a lesson compares with. SciPy works them out."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from permformula.arrays import Array
from permformula.data.column import numbers
from permformula.errors import FormulaError
from permformula.inference.adjust import by_formula
from permformula.session.coercion import as_numbers, as_vector, checked_level, one_of
from permformula.session.printing import printed
from permformula.session.values import Frame, RList, Vector, named, rlist
from permformula.session.vocabulary import Site, word
from permformula.session.words.testing import Sides, samples_of, side_of, sides_of, test_result


@word("t.test t_test")
def t_test(
    site: Site,
    x: Any = None,
    y: Any = None,
    alternative: str = "two.sided",
    mu: float = 0,
    paired: bool = False,
    var_equal: bool = False,
    conf_level: float = 0.95,
    data: Frame | None = None,
    formula: Any = None,
) -> RList:
    samples, side = samples_of(site, formula or x, y, data, paired), side_of(alternative)
    first, *others = samples.values()
    if min(map(len, samples.values())) < 2 or not any(map(np.ptp, samples.values())):
        raise FormulaError("A t test needs two or more values in each sample, not all the same.")
    if others:
        found = scipy.stats.ttest_ind(first - mu, others[0], equal_var=var_equal, alternative=side)
        method = "Two Sample" if var_equal else "Welch Two Sample"
        name = "difference in means"
    else:
        found = scipy.stats.ttest_1samp(first - mu, 0, alternative=side)
        method, name = ("Paired", "mean difference") if paired else ("One Sample", "mean")
    prefix = "mean of" if "x" in samples else "mean in group"
    means = {
        name if paired else f"{prefix} {own}": values.mean() for own, values in samples.items()
    }
    ends = np.add(found.confidence_interval(checked_level(conf_level)), mu)
    sizes = np.array([len(values) for values in samples.values()])
    variances = np.array([values.var(ddof=1) for values in samples.values()])
    if var_equal:
        variances = np.average(variances, weights=sizes - 1)
    return test_result(
        site,
        f"{method} t-test",
        found.pvalue,
        {"t": found.statistic},
        {"df": found.df},
        side=side,
        null={name: mu},
        estimate=means,
        interval=(ends, conf_level),
        stderr=np.sqrt(np.sum(variances / sizes)),
    )


@word("wilcox.test")
def wilcoxon(
    site: Site,
    x: Any,
    y: Any = None,
    alternative: str = "two.sided",
    mu: float = 0,
    paired: bool = False,
    exact: bool | None = None,
    correct: bool = True,
    data: Frame | None = None,
) -> RList:
    (first, *others), side = samples_of(site, x, y, data, paired).values(), side_of(alternative)
    first = first - mu
    pooled = np.concatenate([first, *others]) if others else np.abs(first)
    is_small = exact is not False and max(map(len, [first, *others])) < (500 if exact else 50)
    is_exact = is_small and len(np.unique(pooled)) == len(pooled) and bool(others or first.all())
    if others:
        found = scipy.stats.mannwhitneyu(
            first, others[0], correct, side, method="exact" if is_exact else "asymptotic"
        )
        method, statistic = "Wilcoxon rank sum", {"W": found.statistic}
    else:
        found = scipy.stats.wilcoxon(
            first, correction=correct, alternative=side, method="exact" if is_exact else "approx"
        )
        moved = first[first != 0]
        method = "Wilcoxon signed rank"
        statistic = {"V": scipy.stats.rankdata(abs(moved))[moved > 0].sum()}
    method += " exact test" if is_exact else " test"
    return test_result(
        site, method, found.pvalue, statistic, side=side, null={"location shift": mu}
    )


@word("kruskal.test")
def kruskal(site: Site, x: Any, g: Any = None, data: Frame | None = None) -> RList:
    groups = (sides_of(site, x, g, data) or Sides(as_vector(x), as_vector(g))).split().values()
    found = scipy.stats.kruskal(*(own.floats[~own.missing] for own in groups))
    statistic = {"Kruskal-Wallis chi-squared": found.statistic}
    return test_result(
        site, "Kruskal-Wallis rank sum test", found.pvalue, statistic, {"df": len(groups) - 1}
    )


@word("var.test")
def variance_test(
    site: Site,
    x: Any,
    y: Any = None,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    data: Frame | None = None,
) -> RList:
    (first, second), side = samples_of(site, x, y, data, False).values(), side_of(alternative)
    ratio = first.var(ddof=1) / second.var(ddof=1)
    law = scipy.stats.f(len(first) - 1, len(second) - 1)
    below = law.cdf(ratio)
    above = law.sf(ratio)
    rest = 1 - checked_level(conf_level)
    pvalue = {"less": below, "greater": above}.get(side, 2 * min(below, above))
    tails = {"less": [1, rest], "greater": [1 - rest, 0]}.get(side, [1 - rest / 2, rest / 2])
    name, dfs = "ratio of variances", dict(zip(("num df", "denom df"), law.args, strict=True))
    return test_result(
        site,
        "F test to compare two variances",
        pvalue,
        {"F": ratio},
        dfs,
        side=side,
        null={name: 1},
        estimate={name: ratio},
        interval=(ratio / law.ppf(tails), conf_level),
    )


@word("power.t.test")
def power_of_t(
    n: float | None = None,
    delta: float | None = None,
    sd: float = 1,
    sig_level: float = 0.05,
    power: float | None = None,
    type: str = "two.sample",
    alternative: str = "two.sided",
) -> RList:
    """Whichever of n, delta and power is left out."""
    if [n, delta, power].count(None) != 1:
        raise FormulaError("Give two of n, delta and power.")
    groups = 2 if one_of(type, ("two.sample", "one.sample", "paired")) == "two.sample" else 1
    sides = 2 if one_of(alternative, ("two.sided", "one.sided")) == "two.sided" else 1

    def chance(size: Any, gap: Any) -> float:
        df, shift = (size - 1) * groups, np.sqrt(size / groups) * gap / sd
        cut = scipy.stats.t.isf(sig_level / sides, df)
        return np.nan_to_num(
            scipy.stats.nct.sf(cut, df, abs(shift) if sides == 2 else shift), nan=1
        )

    if n is None:
        n = scipy.optimize.brentq(lambda size: chance(size, delta) - (power or 0), 2, 1e7)
    else:
        n = n
    if delta is None:
        delta = scipy.optimize.brentq(lambda gap: chance(n, gap) - (power or 0), 0, sd * 1e3)
    else:
        delta = delta
    found = {"n": n, "delta": delta, "sd": sd, "sig.level": sig_level, "power": chance(n, delta)}
    return rlist(found, "power calculation", lambda: printed(named(found), 4))


@word("shapiro.test")
def shapiro(site: Site, x: Array) -> RList:
    found = scipy.stats.shapiro(x[~np.isnan(x)])
    return test_result(site, "Shapiro-Wilk normality test", found.pvalue, {"W": found.statistic})


@word("cor.test cor_test", ignored="use")
def correlation_test(
    site: Site,
    x: Any,
    y: Any = None,
    alternative: str = "two.sided",
    method: str = "pearson",
    conf_level: float = 0.95,
    data: Frame | None = None,
) -> RList:
    sides = sides_of(site, x, y, data) or Sides(as_vector(x), as_vector(y))
    side = side_of(alternative)
    pairs = np.array([as_numbers(sides.response), as_numbers(sides.groups)])
    a, b = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if (method := one_of(method, ("pearson", "spearman", "kendall"))) != "pearson":
        if method == "spearman":
            name, title = "rho", "Spearman's rho, by the t approximation"
            found = scipy.stats.spearmanr(a, b, alternative=side)
        else:
            name, title = "tau", "Kendall's tau"
            found = scipy.stats.kendalltau(a, b, alternative=side)
        return test_result(
            site,
            title,
            found.pvalue,
            {},
            side=side,
            null={name: 0},
            estimate={name: found.statistic},
        )
    found, df = scipy.stats.pearsonr(a, b, alternative=side), len(a) - 2
    r = found.statistic
    return test_result(
        site,
        "Pearson's product-moment correlation",
        found.pvalue,
        {"t": r * np.sqrt(df / (1 - r**2))},
        {"df": df},
        side=side,
        null={"correlation": 0},
        estimate={"cor": r},
        interval=(found.confidence_interval(checked_level(conf_level)), conf_level),
    )


@word("p.adjust")
def adjusted(p: Vector, method: str = "holm") -> Vector:
    method = one_of(method, ("holm", "bonferroni", "BH", "fdr", "none"))
    if method == "none":
        return p
    return p.holding(numbers(by_formula(as_numbers(p), method.replace("BH", "fdr"))))
