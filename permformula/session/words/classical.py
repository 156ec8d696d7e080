"""The theory-based tests that a lesson compares its simulations with. SciPy works them out."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import FormulaError, listing
from permformula.records import record
from permformula.session import planner
from permformula.session.coercion import as_numbers, as_vector, one_of
from permformula.session.model import Model
from permformula.session.printing import figure, figures, printed
from permformula.session.values import (
    Bundle,
    Formula,
    Frame,
    Vector,
    bundle,
    check_size,
    named,
    vector,
)
from permformula.session.vocabulary import Count, Site, word
from permformula.session.words.matrices import cross_table
from permformula.session.words.summaries import variables_of

_RELATIONS = {"two-sided": "not equal to", "less": "less than", "greater": "greater than"}


def _stats() -> Any:
    from scipy import stats

    return stats


def _side(alternative: str) -> str:
    return one_of(alternative.replace("-", "."), ("two.sided", "less", "greater")).replace(".", "-")


def _level(level: float) -> float:
    if not 0 < level < 1:
        raise FormulaError("conf.level is between 0 and 1.", "For 95%, write 0.95.")
    return level


def test_result(
    site: Site,
    method: str,
    pvalue: float,
    statistic: Mapping[str, float],
    parameter: Mapping[str, float] | None = None,
    *,
    side: str = "",
    null: Mapping[str, float] | None = None,
    estimate: Mapping[str, float] | None = None,
    interval: tuple[Any, float] | None = None,
    **others: Any,
) -> Bundle:
    """R's htest."""
    parts = {
        "statistic": statistic,
        "parameter": parameter,
        "estimate": estimate,
        "null.value": null,
    }
    own: dict[str, Any] = {name: named(part) for name, part in parts.items() if part}
    own |= {
        "p.value": pvalue,
        "method": method,
        "alternative": (side or "two-sided").replace("-", "."),
    }
    if interval:
        own |= {"conf.int": np.array(interval[0], float), "conf.level": interval[1]}

    def text() -> str:
        numbers = [f"{k} = {figure(v, 5)}" for k, v in {**statistic, **(parameter or {})}.items()]
        numbers.append(
            "p-value < 2.2e-16" if pvalue < 2.2e-16 else f"p-value = {figure(pvalue, 4)}"
        )
        data = " and ".join(arg.text for arg in (site.call.args or site.call.children[:1])[:2])
        lines = ["", f"\t{method}", "", f"data:  {data}", ", ".join(numbers)]
        for name, value in (null or {}).items():
            lines.append(
                f"alternative hypothesis: true {name} is {_RELATIONS[side]} {figure(value)}"
            )
        if interval:
            lines += [
                f"{100 * interval[1]:g} percent confidence interval:",
                " " + " ".join(figures(own["conf.int"])),
            ]
        return "\n".join(
            [*lines, *(["sample estimates:", printed(own["estimate"])] if estimate else []), ""]
        )

    return bundle(own | others, "test", text)


@record
class Sides:
    """The variables of a test: `y ~ g`, `~ y`, `~ y | g`, or values."""

    response: Vector
    groups: Vector | None

    def split(self) -> dict[str, Column]:
        if self.groups is None or len(self.groups) != len(self.response):
            raise FormulaError("This test needs a group for each value.", "Write y ~ g.")
        labels = self.groups.column.as_labels().without_unused()
        rows = (np.flatnonzero(labels.values == i) for i in range(len(labels.levels)))
        return dict(zip(labels.levels, map(self.response.column.take, rows), strict=True))


def _sides(site: Site, x: Any, y: Any, data: Frame | None) -> Sides | None:
    """None where there is no formula. The table may stand before it or after."""
    if isinstance(y, Formula):
        x, y = y, x
    if not isinstance(x, Formula):
        return None
    names = x.names.within(y if isinstance(y, Frame) else data)
    values = [as_vector(site.interpreter.value(part, names)) for part in variables_of(x.expr)]
    if len(values) > 2 or len(set(map(len, values))) != 1:
        raise x.expr.error(f"{site.word}() takes one variable, or two of one length.")
    return Sides(values[0], values[1] if len(values) > 1 else None)


def _samples(site: Site, x: Any, y: Any, data: Frame | None, paired: bool) -> dict[str, Array]:
    """One sample or two, by name, with no missing values. Pairs give their differences."""
    if sides := _sides(site, x, y, data):
        found = {"x": sides.response.column} if sides.groups is None else sides.split()
        if len(found) != 2 and sides.groups is not None:
            raise FormulaError(f"{site.word}() compares two groups, but there are {len(found)}.")
        samples = {name: as_numbers(Vector(column)) for name, column in found.items()}
    else:
        samples = {name: as_numbers(own) for name, own in (("x", x), ("y", y)) if own is not None}
    if not samples:
        raise FormulaError(f"{site.word}() lacks its data.", f"Write {site.word}(y ~ g, data = D).")
    if paired:
        if len(samples) != 2 or len(set(map(len, samples.values()))) != 1:
            raise FormulaError("A paired test needs two samples of one size.")
        samples = {"x": np.subtract(*samples.values())}
    return {name: values[~np.isnan(values)] for name, values in samples.items()}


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
) -> Bundle:
    samples, side = _samples(site, formula or x, y, data, paired), _side(alternative)
    first, *others = samples.values()
    if min(map(len, samples.values())) < 2 or not any(map(np.ptp, samples.values())):
        raise FormulaError("A t test needs two or more values in each sample, not all the same.")
    if others:
        found = _stats().ttest_ind(first - mu, others[0], equal_var=var_equal, alternative=side)
        method, name = "Two Sample" if var_equal else "Welch Two Sample", "difference in means"
    else:
        found = _stats().ttest_1samp(first - mu, 0, alternative=side)
        method, name = ("Paired", "mean difference") if paired else ("One Sample", "mean")
    prefix = "mean of" if "x" in samples else "mean in group"
    means = {
        name if paired else f"{prefix} {own}": values.mean() for own, values in samples.items()
    }
    ends = np.add(found.confidence_interval(_level(conf_level)), mu)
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
        stderr=(np.subtract.reduce(list(means.values())) - mu) / found.statistic,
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
) -> Bundle:
    (first, *others), side = _samples(site, x, y, data, paired).values(), _side(alternative)
    first = first - mu
    pooled = np.concatenate([first, *others]) if others else np.abs(first)
    is_small = max(map(len, [first, *others])) < (50 if exact is None else 500 * exact)
    is_exact = is_small and len(np.unique(pooled)) == len(pooled) and bool(others or first.all())
    if others:
        found = _stats().mannwhitneyu(
            first, others[0], correct, side, method="exact" if is_exact else "asymptotic"
        )
        method, statistic = "Wilcoxon rank sum", {"W": found.statistic}
    else:
        found = _stats().wilcoxon(
            first, correction=correct, alternative=side, method="exact" if is_exact else "approx"
        )
        moved = first[first != 0]
        method, statistic = (
            "Wilcoxon signed rank",
            {"V": _stats().rankdata(abs(moved))[moved > 0].sum()},
        )
    method += " exact test" if is_exact else " test"
    return test_result(
        site, method, found.pvalue, statistic, side=side, null={"location shift": mu}
    )


@word("kruskal.test")
def kruskal(site: Site, x: Any, g: Any = None, data: Frame | None = None) -> Bundle:
    groups = (_sides(site, x, g, data) or Sides(as_vector(x), as_vector(g))).split().values()
    found = _stats().kruskal(*(own.floats[~own.missing] for own in groups))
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
) -> Bundle:
    (first, second), side = _samples(site, x, y, data, False).values(), _side(alternative)
    ratio, law = first.var(ddof=1) / second.var(ddof=1), _stats().f(len(first) - 1, len(second) - 1)
    below, above, rest = law.cdf(ratio), law.sf(ratio), 1 - _level(conf_level)
    pvalue = {"less": below, "greater": above}.get(side, 2 * min(below, above))
    tails = {"less": [1, rest], "greater": [1 - rest, 0]}.get(side, [1 - rest / 2, rest / 2])
    name, freedoms = "ratio of variances", dict(zip(("num df", "denom df"), law.args, strict=True))
    return test_result(
        site,
        "F test to compare two variances",
        pvalue,
        {"F": ratio},
        freedoms,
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
) -> Bundle:
    """Whichever of n, delta and power is left out."""
    from scipy.optimize import brentq

    if [n, delta, power].count(None) != 1:
        raise FormulaError("Give two of n, delta and power.")
    groups = 2 if one_of(type, ("two.sample", "one.sample", "paired")) == "two.sample" else 1
    sides = 2 if one_of(alternative, ("two.sided", "one.sided")) == "two.sided" else 1

    def chance(size: Any, gap: Any) -> float:
        freedom, shift = (size - 1) * groups, np.sqrt(size / groups) * gap / sd
        cut = _stats().t.isf(sig_level / sides, freedom)
        return np.nan_to_num(
            _stats().nct.sf(cut, freedom, abs(shift) if sides == 2 else shift), nan=1
        )

    n = brentq(lambda size: chance(size, delta) - (power or 0), 2, 1e7) if n is None else n
    delta = (
        brentq(lambda gap: chance(n, gap) - (power or 0), 0, sd * 1e3) if delta is None else delta
    )
    found = {"n": n, "delta": delta, "sd": sd, "sig.level": sig_level, "power": chance(n, delta)}
    return bundle(found, "power calculation", lambda: printed(named(found), 4))


@word("shapiro.test")
def shapiro(site: Site, x: Array) -> Bundle:
    found = _stats().shapiro(x[~np.isnan(x)])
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
) -> Bundle:
    sides, side = _sides(site, x, y, data) or Sides(as_vector(x), as_vector(y)), _side(alternative)
    pairs = np.array([as_numbers(sides.response), as_numbers(sides.groups)])
    a, b = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if (method := one_of(method, ("pearson", "spearman", "kendall"))) != "pearson":
        name, test = (
            ("rho", _stats().spearmanr) if method == "spearman" else ("tau", _stats().kendalltau)
        )
        found = test(a, b, alternative=side)
        title = "Spearman's rho, by the t approximation" if name == "rho" else "Kendall's tau"
        return test_result(
            site,
            title,
            found.pvalue,
            {},
            side=side,
            null={name: 0},
            estimate={name: found.statistic},
        )
    found, freedom = _stats().pearsonr(a, b, alternative=side), len(a) - 2
    r = found.statistic
    return test_result(
        site,
        "Pearson's product-moment correlation",
        found.pvalue,
        {"t": r * np.sqrt(freedom / (1 - r**2))},
        {"df": freedom},
        side=side,
        null={"correlation": 0},
        estimate={"cor": r},
        interval=(found.confidence_interval(_level(conf_level)), conf_level),
    )


def _successes(
    site: Site, x: Any, n: Any, data: Frame | None, success: str | None
) -> tuple[Array, Array]:
    """Successes and trials: typed in, in a table, or counted in a column."""
    sides = _sides(site, x, n, data)
    if sides is None:
        own = as_vector(x)
        if n is not None:
            hits, trials = np.broadcast_arrays(as_numbers(own), as_numbers(n))
            if not ((hits >= 0) & (hits <= trials) & (trials > 0)).all():
                raise FormulaError("The successes must be from 0 to n.")
            return hits, trials
        if own.shape[-1] == 2 and own.column.kind == "number":
            counts = own.grid.reshape(-1, 2)
            return counts[:, 0], counts.sum(axis=1)
        sides = Sides(own, None)
    labels = sides.response.column.as_labels()
    level = planner.success_of(sides.response.column) if success is None else success
    if success is not None and level not in labels.levels:
        raise FormulaError(
            f'There is no level "{level}".', f"The levels are {listing(labels.levels)}."
        )
    parts = (
        [labels]
        if sides.groups is None
        else replace(sides, response=Vector(labels)).split().values()
    )
    return np.array(
        [[np.sum(own.shown() == level), np.sum(~own.missing)] for own in parts], float
    ).T  # type: ignore[return-value]


def _normal_quantile(level: float, side: str) -> float:
    return _stats().norm.ppf((1 + _level(level)) / 2 if side == "two-sided" else _level(level))


def _one_sided(ends: Any, side: str, floor: float) -> Array:
    return np.clip(
        [floor if side == "less" else ends[0], 1 if side == "greater" else ends[1]], floor, 1
    )


@word("binom.test")
def binomial_test(
    site: Site,
    x: Any,
    n: Any = None,
    p: float = 0.5,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    ci_method: str = "clopper-pearson",
    data: Frame | None = None,
    success: str | None = None,
) -> Bundle:
    counts = np.ravel(_successes(site, x, n, data, success))
    if len(counts) != 2:
        raise FormulaError("binom.test() takes one sample.", "To compare groups, use prop.test().")
    hits, trials = counts
    if abs(hits - round(hits)) > 1e-7 or trials % 1:
        raise FormulaError("The successes and the trials must be whole numbers.")
    side, name = _side(alternative), "probability of success"
    found = _stats().binomtest(round(hits), int(trials), p, side)
    kind = one_of(
        ci_method, ("clopper-pearson", "score", "wilson", "wald", "agresti-coull", "plus4")
    )
    if kind in ("wald", "agresti-coull", "plus4"):
        z = _normal_quantile(conf_level, side)
        added = {"wald": 0, "plus4": 4}.get(kind, z**2)
        share = (hits + added / 2) / (trials + added)
        ends = _one_sided(
            share + np.array([-z, z]) * np.sqrt(share * (1 - share) / (trials + added)), side, 0
        )
    else:
        ends = found.proportion_ci(
            _level(conf_level), "exact" if kind == "clopper-pearson" else "wilson"
        )
    return test_result(
        site,
        "Exact binomial test" + ("" if kind == "clopper-pearson" else f" ({kind} interval)"),
        found.pvalue,
        {"number of successes": hits},
        {"number of trials": trials},
        side=side,
        null={name: p},
        estimate={name: hits / trials},
        interval=(ends, conf_level),
    )


@word("prop.test prop_test")
def proportion_test(
    site: Site,
    x: Any,
    n: Any = None,
    p: Array | None = None,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    correct: bool = True,
    data: Frame | None = None,
    success: str | None = None,
) -> Bundle:
    """With Yates's correction, and Wilson's interval for one proportion (Newcombe, 1998)."""
    hits, trials = _successes(site, x, n, data, success)
    shares, groups = hits / trials, len(hits)
    is_pooled = p is None and groups > 1
    expected = np.full(groups, hits.sum() / trials.sum() if is_pooled else 0.5) if p is None else p
    if len(expected) != groups or (p is not None and not ((p > 0) & (p < 1)).all()):
        raise FormulaError("p needs a chance for each group, between 0 and 1.")
    has_direction = groups == 1 or (groups == 2 and is_pooled)
    side = _side(alternative) if has_direction else "two-sided"
    gaps = np.abs(hits - trials * expected)
    yates = 0.5 if correct and groups <= 2 else 0.0
    yates = min(yates, gaps[0]) if has_direction else yates
    statistic, freedom = (
        np.sum((gaps - yates) ** 2 / (trials * expected * (1 - expected))),
        groups - is_pooled,
    )
    pvalue, details = _stats().chi2.sf(statistic, freedom), dict[str, Any]()
    if has_direction:
        z, signs = _normal_quantile(conf_level, side), np.array([-1, 1])
        gap = shares[0] - (expected[0] if groups == 1 else shares[1])
        if groups == 1:
            near, pull = (
                np.clip(shares[0] + signs * yates / trials[0], 0, 1),
                z**2 / (2 * trials[0]),
            )
            ends = (
                near + pull + signs * z * np.sqrt((near * (1 - near) + pull / 2) / trials[0])
            ) / (1 + 2 * pull)
        else:
            ends = gap + signs * (
                z * np.sqrt(np.sum(shares * (1 - shares) / trials)) + yates * np.sum(1 / trials)
            )
        if side != "two-sided":
            pvalue = _stats().norm.sf(
                np.sign(gap) * np.sqrt(statistic) * (1 if side == "greater" else -1)
            )
        null = {"p": expected[0]} if groups == 1 else {"difference in proportions": 0}
        details = {"null": null, "interval": (_one_sided(ends, side, 1 - groups), conf_level)}
    estimate = (
        {"p": shares[0]} if groups == 1 else {f"prop {i + 1}": s for i, s in enumerate(shares)}
    )
    method = f"{groups}-sample proportions test with{'' if yates else 'out'} continuity correction"
    return test_result(
        site,
        method,
        pvalue,
        {"X-squared": statistic},
        {"df": freedom},
        side=side,
        estimate=estimate,
        **details,
    )


def _counts(site: Site, x: Any, y: Any, data: Frame | None) -> Vector:
    if sides := _sides(site, x, y, data):
        x, y = sides.response, sides.groups
    elif y is None and not as_vector(x).column.has_levels:
        counts = as_vector(x)
        if not (counts.grid >= 0).all() or not counts.grid.any() or len(counts.axes) > 2:
            raise FormulaError("A table of counts is needed: none negative or missing, not all 0.")
        return Vector(counts.column) if 1 in counts.shape else counts
    labels = [
        as_vector(own).column.as_labels().without_unused() for own in (x, y) if own is not None
    ]
    return cross_table([("", Vector(column)) for column in labels])


@word("chisq.test xchisq.test chisq_test")
def chi_square_test(
    site: Site,
    x: Any,
    y: Any = None,
    correct: bool = True,
    p: Array | None = None,
    rescale_p: bool = False,
    simulate_p_value: bool = False,
    B: Count = 2000,
    data: Frame | None = None,
) -> Bundle:
    counts = _counts(site, x, y, data)
    observed, yates = counts.grid, 0.0
    freedom: Any
    if observed.ndim == 2:
        method, freedom = "Pearson's Chi-squared test", np.prod(np.subtract(observed.shape, 1))
        expected = _stats().contingency.expected_freq(observed)
        room = np.outer(*(1 - observed.sum(axis) / observed.sum() for axis in (1, 0)))
        if correct and freedom == 1 and not simulate_p_value:
            yates = min(0.5, np.abs(observed - expected).min())
            method += " with Yates' continuity correction"
    else:
        chances = np.full(len(observed), 1 / len(observed)) if p is None else p
        if len(chances) != len(observed) or not (rescale_p or abs(chances.sum() - 1) < 1e-7):
            raise FormulaError(f"p needs {len(observed)} chances that add up to 1.")
        method, freedom = "Chi-squared test for given probabilities", len(observed) - 1
        expected, room = chances / chances.sum() * observed.sum(), 1 - chances / chances.sum()
    parts = (np.abs(observed - expected) - yates) ** 2 / expected
    pvalue = _stats().chi2.sf(parts.sum(), freedom)
    if simulate_p_value:
        pvalue = _simulated(site, observed.astype(int), expected, parts.sum(), B)
        method, freedom = f"{method}, with a p-value from {B:,} simulated tables", np.nan
    elif (expected < 5).any():
        warnings.warn(
            "An expected count is below 5, so the chi-squared p-value may be off.", stacklevel=1
        )
    residuals = (observed - expected) / np.sqrt(expected)
    grids = {
        "observed": observed,
        "expected": expected,
        "contribution": parts,
        "residuals": residuals,
        "stdres": residuals / np.sqrt(room),
    }
    tables: dict[str, Any] = {
        name: counts.holding(vector(grid.ravel("F")).column) for name, grid in grids.items()
    }
    test = test_result(site, method, pvalue, {"X-squared": parts.sum()}, {"df": freedom}, **tables)
    if site.word != "xchisq.test":
        return test
    shown = [f"{name}:\n{printed(table, 4)}\n" for name, table in list(tables.items())[:4]]
    return replace(test, printed=lambda: "\n".join([printed(test), *shown]))


def _simulated(site: Site, observed: Array, expected: Array, statistic: float, count: int) -> float:
    check_size(count * observed.size)
    if observed.ndim == 2:
        tables = (
            _stats()
            .random_table(observed.sum(1), observed.sum(0))
            .rvs(count, random_state=site.rng)
        )
    else:
        tables = site.rng.multinomial(observed.sum(), expected / expected.sum(), count)
    values = ((tables - expected) ** 2 / expected).reshape(count, -1).sum(axis=1)
    return (1 + np.sum(values >= statistic * (1 - 1e-12))) / (count + 1)


@word("fisher.test")
def fisher_test(
    site: Site,
    x: Any,
    y: Any = None,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    data: Frame | None = None,
) -> Bundle:
    counts, side = _counts(site, x, y, data).grid.astype(int), _side(alternative)
    if counts.shape != (2, 2):
        fix = "For a larger table, write chisq.test(table, simulate.p.value = TRUE)."
        raise FormulaError("fisher.test() takes a 2 by 2 table.", fix)
    ratio = _stats().contingency.odds_ratio(counts)
    return test_result(
        site,
        "Fisher's Exact Test for Count Data",
        _stats().fisher_exact(counts, side).pvalue,
        {},
        side=side,
        null={"odds ratio": 1},
        estimate={"odds ratio": ratio.statistic},
        interval=(ratio.confidence_interval(_level(conf_level), side), conf_level),
    )


@word("pval stat", ignored="verbose digits")
def part_of_test(site: Site, x: Any) -> Vector:
    table = site.apply("anova", x) if isinstance(x, Model) else x
    if isinstance(table, Frame) and "F value" in table.columns:
        name, column = ("F", "F value") if site.word == "stat" else ("p.value", "Pr(>F)")
        values = table.column(column).floats[:-1]
        return vector(values, [name] if len(values) == 1 else (table.row_names or ())[:-1])
    if not isinstance(x, Bundle) or x.kind != "test":
        raise FormulaError(
            f"{site.word}() takes a test.", f"Write {site.word}(t.test(~ y, data = D))."
        )
    return (
        x.get("statistic") if site.word == "stat" else replace(x.get("p.value"), names=("p.value",))
    )


@word("p.adjust")
def adjusted(p: Vector, method: str = "holm") -> Vector:
    values, count = as_numbers(p), len(p)
    method = one_of(method, ("holm", "bonferroni", "BH", "fdr", "none"))
    if method == "holm":
        order = np.argsort(values)
        values = np.maximum.accumulate(values[order] * np.arange(count, 0, -1))[np.argsort(order)]
    elif method != "none":
        values = (
            values * count if method == "bonferroni" else _stats().false_discovery_control(values)
        )
    return p.holding(vector(np.minimum(values, 1)).column)
