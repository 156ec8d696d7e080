"""The theory-based tests of counts."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from permformula.arrays import Array
from permformula.data.functions import success_of
from permformula.errors import FormulaError, listing
from permformula.session.coercion import as_numbers, as_vector, checked_level, one_of
from permformula.session.printing import printed
from permformula.session.values import Frame, RList, Vector, check_size, vector
from permformula.session.vocabulary import Count, Site, word
from permformula.session.words.matrices import cross_table
from permformula.session.words.testing import Sides, side_of, sides_of, test_result, true_first


def _successes(
    site: Site, x: Any, n: Any, data: Frame | None, success: str | None
) -> tuple[Array, Array, str]:
    """Successes and trials: typed in, in a table, or counted in a column, with the level."""
    sides = sides_of(site, x, n, data)
    if sides is None:
        own = as_vector(x)
        if n is not None:
            hits, trials = np.broadcast_arrays(as_numbers(own), as_numbers(n))
            if not ((hits >= 0) & (hits <= trials) & (trials > 0)).all():
                raise FormulaError("The successes must be from 0 to n.")
            return hits, trials, ""
        if own.shape[-1] == 2 and own.column.kind == "number":
            counts = own.grid.reshape(-1, 2)
            return counts[:, 0], counts.sum(axis=1), ""
        sides = Sides(own, None)
    labels = sides.response.column.as_labels()
    level = success_of(sides.response.column) if success is None else success
    if success is not None and level not in labels.levels:
        raise FormulaError(
            f'There is no level "{level}".', f"The levels are {listing(labels.levels)}."
        )
    if sides.groups is None:
        parts = [labels]
    else:
        parts = list(Sides(Vector(labels), true_first(sides.groups)).split().values())
    hits, trials = np.array(
        [[np.sum(own.shown() == level), np.sum(~own.missing)] for own in parts], float
    ).T
    return hits, trials, level


def _normal_quantile(level: float, side: str) -> float:
    return scipy.stats.norm.ppf(
        (1 + checked_level(level)) / 2 if side == "two-sided" else checked_level(level)
    )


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
) -> RList:
    *both, level = _successes(site, x, n, data, success)
    counts = np.ravel(both)
    if len(counts) != 2:
        raise FormulaError("binom.test() takes one sample.", "To compare groups, use prop.test().")
    hits, trials = counts
    if abs(hits - round(hits)) > 1e-7 or trials % 1:
        raise FormulaError("The successes and the trials must be whole numbers.")
    side, name = side_of(alternative), "probability of success"
    found = scipy.stats.binomtest(round(hits), int(trials), p, side)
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
            checked_level(conf_level), "exact" if kind == "clopper-pearson" else "wilson"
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
        success=level or None,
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
) -> RList:
    """With Yates's correction, and Wilson's interval for one proportion (Newcombe, 1998)."""
    hits, trials, level = _successes(site, x, n, data, success)
    shares, groups = hits / trials, len(hits)
    is_pooled = p is None and groups > 1
    expected = np.full(groups, hits.sum() / trials.sum() if is_pooled else 0.5) if p is None else p
    if len(expected) != groups or (p is not None and not ((p > 0) & (p < 1)).all()):
        raise FormulaError("p needs a chance for each group, between 0 and 1.")
    has_direction = groups == 1 or (groups == 2 and is_pooled)
    side = side_of(alternative) if has_direction else "two-sided"
    gaps = np.abs(hits - trials * expected)
    yates = 0.5 if correct and groups <= 2 else 0.0
    yates = min(yates, gaps[0]) if has_direction else yates
    statistic = np.sum((gaps - yates) ** 2 / (trials * expected * (1 - expected)))
    df = groups - is_pooled
    pvalue, details = scipy.stats.chi2.sf(statistic, df), dict[str, Any]()
    if has_direction:
        z, signs = _normal_quantile(conf_level, side), np.array([-1, 1])
        gap = shares[0] - (expected[0] if groups == 1 else shares[1])
        if groups == 1:
            near = np.clip(shares[0] + signs * yates / trials[0], 0, 1)
            pull = z**2 / (2 * trials[0])
            ends = (
                near + pull + signs * z * np.sqrt((near * (1 - near) + pull / 2) / trials[0])
            ) / (1 + 2 * pull)
        else:
            ends = gap + signs * (
                z * np.sqrt(np.sum(shares * (1 - shares) / trials)) + yates * np.sum(1 / trials)
            )
        if side != "two-sided":
            pvalue = scipy.stats.norm.sf(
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
        {"df": df},
        side=side,
        estimate=estimate,
        success=level or None,
        **details,
    )


def _counts(site: Site, x: Any, y: Any, data: Frame | None) -> Vector:
    if sides := sides_of(site, x, y, data):
        x, y = true_first(sides.response), sides.groups and true_first(sides.groups)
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
) -> RList:
    counts = _counts(site, x, y, data)
    observed, yates = counts.grid, 0.0
    df: Any
    if observed.ndim == 2:
        method, df = "Pearson's Chi-squared test", np.prod(np.subtract(observed.shape, 1))
        expected = scipy.stats.contingency.expected_freq(observed)
        room = np.outer(*(1 - observed.sum(axis) / observed.sum() for axis in (1, 0)))
        if correct and df == 1 and not simulate_p_value:
            yates = min(0.5, np.abs(observed - expected).min())
            method += " with Yates' continuity correction"
    else:
        chances = np.full(len(observed), 1 / len(observed)) if p is None else p
        if len(chances) != len(observed) or not (rescale_p or abs(chances.sum() - 1) < 1e-7):
            raise FormulaError(f"p needs {len(observed)} chances that add up to 1.")
        method, df = "Chi-squared test for given probabilities", len(observed) - 1
        expected, room = chances / chances.sum() * observed.sum(), 1 - chances / chances.sum()
    parts = (np.abs(observed - expected) - yates) ** 2 / expected
    pvalue = scipy.stats.chi2.sf(parts.sum(), df)
    if simulate_p_value:
        pvalue = _simulated(site, observed.astype(int), expected, parts.sum(), B)
        method, df = f"{method}, with a p-value from {B:,} simulated tables", np.nan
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
    test = test_result(site, method, pvalue, {"X-squared": parts.sum()}, {"df": df}, **tables)
    if site.word != "xchisq.test":
        return test
    shown = [f"{name}:\n{printed(table, 4)}\n" for name, table in list(tables.items())[:4]]
    return replace(test, printed=lambda: "\n".join([printed(test), *shown]))


def _simulated(site: Site, observed: Array, expected: Array, statistic: float, count: int) -> float:
    check_size(count * observed.size)
    if observed.ndim == 2:
        tables = scipy.stats.random_table(observed.sum(1), observed.sum(0)).rvs(
            count, random_state=site.rng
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
) -> RList:
    counts, side = _counts(site, x, y, data).grid.astype(int), side_of(alternative)
    if counts.shape != (2, 2):
        fix = "For a larger table, write chisq.test(table, simulate.p.value = TRUE)."
        raise FormulaError("fisher.test() takes a 2 by 2 table.", fix)
    ratio = scipy.stats.contingency.odds_ratio(counts)
    return test_result(
        site,
        "Fisher's Exact Test for Count Data",
        scipy.stats.fisher_exact(counts, side).pvalue,
        {},
        side=side,
        null={"odds ratio": 1},
        estimate={"odds ratio": ratio.statistic},
        interval=(ratio.confidence_interval(checked_level(conf_level), side), conf_level),
    )
