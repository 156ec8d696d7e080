"""New values from old: mathematics, running totals, lags and recoding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import scipy

from permformula.arrays import Array
from permformula.data.column import Column, logical, numbers
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, as_call
from permformula.session.coercion import as_count, as_numbers, as_rlist, as_vector, flattened
from permformula.session.indexing import with_part
from permformula.session.repeats import check_rounds
from permformula.session.template import template
from permformula.session.values import (
    NA,
    Frame,
    RList,
    Vector,
    check_size,
    joined,
    recycled,
    taken,
    vector,
)
from permformula.session.vocabulary import Count, Dots, Site, Values, word
from permformula.session.words.sorting import match, ordering, sort_key


@word("any all")
def any_or_all(site: Site, values: Values, na_rm: bool = False) -> Any:
    marks, wanted = as_numbers(flattened(values)), site.word == "any"
    if ((marks != 0) == wanted)[~np.isnan(marks)].any():
        return wanted
    return NA if np.isnan(marks).any() and not na_rm else not wanted


_ELEMENTWISE: dict[str, Callable[[Array], Array]] = {
    "cumsum": np.cumsum, "cumprod": np.cumprod, "cummax": np.maximum.accumulate,
    "cummin": np.minimum.accumulate, "cummean": lambda v: np.cumsum(v) / np.arange(1, len(v) + 1),
    "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "tanh": np.tanh,
    "trunc": np.trunc, "expm1": np.expm1, "is.finite": np.isfinite, "is.nan": np.isnan,
    "is.infinite": np.isinf, "logit": lambda p: np.log(p / (1 - p)),
    "ilogit": lambda x: 1 / (1 + np.exp(-x)),
}  # fmt: skip


@word(" ".join(_ELEMENTWISE))
def elementwise(site: Site, x: Vector) -> Vector:
    return x.holding(vector(_ELEMENTWISE[site.word](as_numbers(x))).column)


@word("factorial lfactorial gamma lgamma")
def gamma(site: Site, x: Array) -> Array:
    x = x + site.word.endswith("factorial")
    return scipy.special.gammaln(x) if site.word.startswith("l") else scipy.special.gamma(x)


@word("choose")
def choose(n: Array, k: Array) -> Array:
    ways = scipy.special.binom(n, k)
    return np.where(n % 1 == 0, np.rint(ways), ways)


@word("signif")
def signif(x: Vector, digits: int = 6) -> Vector:
    places = min(max(digits, 1), 17) - 1
    return x.holding(numbers([float(f"{value:.{places}e}") for value in as_numbers(x)]))


@word("prod")
def product(values: Values, na_rm: bool = False) -> Any:
    return (np.nanprod if na_rm else np.prod)(as_numbers(flattened(values)))


@word("pmin pmax")
def parallel_min_or_max(site: Site, values: Values, na_rm: bool = False) -> Vector:
    longest = max((as_vector(value) for _, value in values), key=len)
    ends = (np.fmin, np.fmax) if na_rm else (np.minimum, np.maximum)
    parts = [np.resize(as_numbers(value), len(longest)) for _, value in values]
    return longest.holding(numbers(reduce(ends[site.word == "pmax"], parts)))


@word("diff")
def difference(site: Site, dots: Dots) -> Any:
    own = template(site, dots)
    x, given = as_vector(own.value), own.options("lag", "differences")
    lag, times = (as_count(given.get(name, vector(1))) for name in ("lag", "differences"))
    if len(x.axes) > 1 and x.shape[1] > 1:
        raise FormulaError("diff() takes a vector.", "For each column, write apply(x, 2, diff).")
    check_rounds(times)
    for _ in range(min(times, len(x))):
        later, earlier = x.take(np.arange(lag, len(x))), x.take(np.arange(len(x) - lag))
        x = site.value(site.call.call("-", site.known(later), site.known(earlier)))
    return x


@word("ediff")
def padded_difference(site: Site, x: Vector) -> Vector:
    return x.holding(joined([NA, site.apply("diff", x).column]))


@word("lag lead")
def lag_or_lead(site: Site, x: Vector, n: Count = 1) -> Column:
    places = np.arange(len(x)) + (n if site.word == "lead" else -n)
    return taken(x.column, np.where((places >= 0) & (places < len(x)), places, -1))


@word("first last")
def first_or_last(site: Site, x: Vector, na_rm: bool = False) -> Vector:
    places = np.flatnonzero(~x.column.missing) if na_rm else range(len(x))
    if not len(places):
        return x.element(-1)
    return x.element(places[0] if site.word == "first" else places[-1])


@word("between")
def between(site: Site, x: Vector, left: Vector, right: Vector) -> Any:
    low, own, high = map(site.known, (left, x, right))
    call = site.call.call
    return site.value(call("&", call("<=", low, own), call("<=", own, high)))


@word("xor")
def xor(x: Array, y: Array) -> Column:
    return logical((x != 0) != (y != 0), np.isnan(x + y))


@word("replace")
def replaced(site: Site, x: Vector, list_: Vector, values: Vector) -> Any:
    return with_part(
        replace(site, call=site.call.call("[", site.known(x), site.known(list_))), x, values
    )


@word("case_when derivedFactor derivedVariable", ignored=".method .ordered")
def case_when(site: Site, dots: Dots) -> Column:
    """The first case that holds decides."""
    cases: list[tuple[Expr, Expr]] = []
    for name, expr in sorted(dots, key=lambda item: item[0] == ".default"):
        if name == ".default":
            cases.append((site.known(True), expr))
        elif name:
            cases.append((expr, site.known(name)))
        elif (rule := as_call(expr, "~")) and len(rule.args) == 2:
            cases.append((rule.args[0], rule.args[1]))
        else:
            raise expr.error("Each case is a condition and a value.", 'Write x > 3 ~ "high".')
    columns = [[as_vector(site.value(part)).column for part in case] for case in cases]
    count = max(len(column) for case in columns for column in case)
    holds = np.array([recycled(test, count).floats == 1 for test, _ in columns])
    picks = np.where(holds.any(axis=0), holds.argmax(axis=0) * count + np.arange(count), -1)
    return taken(joined([recycled(value, count) for _, value in columns]), picks)


@word("recode fct_recode")
def recode(site: Site, x: Vector, values: Values) -> Column:
    if any(not name or name == ".missing" for name, _ in values):
        raise FormulaError(f'{site.word}() takes pairs, such as a = "b".')
    pairs = [(name, as_vector(value).strings[0]) for name, value in values]
    new = dict(pairs if site.word == "recode" else (pair[::-1] for pair in pairs))
    column = x.column.as_labels()
    if ".default" in new:
        new = dict.fromkeys(column.levels, new[".default"]) | new
    if site.word == "recode" and not any(as_vector(v).column.has_levels for _, v in values):
        if not x.column.has_levels:  # numbers that are not named stay as they are
            new = dict(zip(column.levels, column.levels, strict=True)) | new
        found = [float(new.get(level, "NA").replace("NA", "nan")) for level in column.levels]
        return taken(numbers(found), column.values)
    labels = [new.get(level, level) for level in column.levels]
    return site.apply("levels<-", column, labels).column


@word("ntiles")
def ntiles(site: Site, x: Vector, n: Count = 3) -> Any:
    """mosaic's gives a factor, so that a model does not take it for a slope."""
    check_rounds(n)
    endings = {1: "st", 2: "nd", 3: "rd"}
    labels = [f"{i}{endings.get(i if i % 100 < 20 else i % 10, 'th')}" for i in range(1, n + 1)]
    return site.apply("factor", ntile(x, n), np.arange(n) + 1, labels)


@word("ntile")
def ntile(x: Vector, n: Count = 3) -> Array:
    ranks, known = np.argsort(ordering([x.column])), np.count_nonzero(~x.column.missing)
    sizes = known // n + (np.arange(n) < known % n)
    return np.where(x.column.missing, np.nan, np.searchsorted(np.cumsum(sizes), ranks, "right") + 1)


@word("rle")
def runs(x: Vector) -> RList:
    starts = np.flatnonzero(np.diff(sort_key(x.column), prepend=np.nan) != 0)
    lengths = vector(np.diff(starts, append=len(x)))
    return RList((lengths, Vector(x.column.take(starts))), ("lengths", "values"))


@word("findInterval")
def find_interval(x: Array, vec: Array) -> Array:
    return np.where(np.isnan(x), np.nan, np.searchsorted(vec, x, "right"))


@word("tabulate")
def tabulate(bin: Vector, nbins: Count | None = None) -> Array:
    places = np.nan_to_num(sort_key(bin.column) + bin.column.has_levels)
    check_size(count := places.max(initial=1) if nbins is None else nbins)
    return np.bincount(
        places[(places >= 1) & (places <= count)].astype(int), minlength=int(count) + 1
    )[1:]


@word("replace_na")
def replace_missing(data: Any, replace_: Any) -> Any:
    if not isinstance(data, Frame):
        return coalesce(as_vector(data), as_vector(replace_))
    pairs = as_rlist(replace_).by_name.items()
    filled = {name: coalesce(Vector(data.column(name)), value) for name, value in pairs}
    return data.holding({**data.columns, **filled})


@word("coalesce")
def coalesce(x: Vector, y: Vector) -> Column:
    rows = np.arange(len(x))
    return joined([x.column, recycled(y.column, len(x))]).take(rows + len(x) * x.column.missing)


@word("na_if")
def na_if(x: Vector, y: Vector) -> Column:
    return taken(x.column, np.where(np.isnan(match(x, y)), np.arange(len(x)), -1))
