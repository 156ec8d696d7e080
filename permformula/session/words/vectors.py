"""Making vectors and lists, and taking them apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column, logical, numbers
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, as_call
from permformula.session.coercion import as_bundle, as_numbers, as_vector, flattened
from permformula.session.indexing import with_part
from permformula.session.values import (
    NA,
    Bundle,
    Frame,
    Vector,
    check_size,
    joined,
    recycled,
    size_of,
    taken,
    text,
    vector,
)
from permformula.session.vocabulary import Count, Dots, Site, Values, word
from permformula.session.words.summaries import template


@word("c")
def combine(values: Values) -> Any:
    if all(isinstance(value, Vector | None) for _, value in values):
        return flattened(values) if any(value is not None for _, value in values) else None
    check_size(sum(size_of(value) for _, value in values))
    items: Values = []
    for name, value in values:
        parts = (
            as_bundle(value)
            if isinstance(value, Vector | Bundle | Frame | None)
            else Bundle((value,))
        )
        items += zip(parts.names or [name] * len(parts), parts.items, strict=True)
    return make_list(items)


@word("list")
def make_list(values: Values) -> Bundle:
    names = tuple(name for name, _ in values)
    return Bundle(tuple(value for _, value in values), names if any(names) else None)


@word("unlist")
def unlist(x: Any, use_names: bool = True) -> Vector:
    own = flattened([("", x)])
    return own if use_names else Vector(own.column)


@word("as.list")
def as_list(x: Bundle) -> Bundle:
    return Bundle(x.items, x.names)


@word("as.vector unname")
def unname(x: Vector) -> Column:
    return x.column


@word("as.character")
def as_character(x: Vector) -> Column:
    return text(x.column.as_labels().shown())


@word("as.logical")
def as_logical(x: Vector) -> Column:
    if not x.column.has_levels:
        return logical(x.column.floats != 0, x.column.missing)
    words = np.char.upper(x.strings)
    return logical(np.isin(words, ["TRUE", "T"]), ~np.isin(words, ["TRUE", "T", "FALSE", "F"]))


@word("numeric integer double logical character")
def empty(site: Site, length: Count = 0) -> Any:
    if site.word == "character":
        return text([""] * length)
    return np.zeros(length, bool if site.word == "logical" else float)


@word("vector")
def empty_of(site: Site, mode: str = "logical", length: Count = 0) -> Any:
    if mode not in ("list", "numeric", "integer", "double", "logical", "character"):
        raise FormulaError(f'There is no kind of vector called "{mode}".')
    return Bundle((None,) * length) if mode == "list" else site.apply(mode, length)


@word("seq seq.int")
def sequence(
    from_: Array | None = None,
    to: float | None = None,
    by: float | None = None,
    length_out: Count | None = None,
    along_with: Any = None,
) -> Array:
    if along_with is not None:
        length_out = length(along_with)
    if from_ is not None and to is None and by is None and length_out is None:
        to, from_ = from_[0] if len(from_) == 1 else len(from_), None
    first = 1.0 if from_ is None else from_.item()
    if length_out is not None:
        if to is not None and from_ is not None:
            return np.linspace(first, to, length_out)
        steps = np.arange(length_out) * (1.0 if by is None else by)
        return first + steps if to is None else to - steps[::-1]
    last = 1.0 if to is None else to
    step = np.copysign(1, last - first) if by is None else by
    if last != first and (last - first) * step <= 0:
        raise FormulaError("The steps of this sequence never reach its end.")
    check_size(count := (last - first) / step if last != first else 0)
    return first + step * np.arange(int(count + 1e-10) + 1)


@word("seq_len")
def seq_len(length_out: Count) -> Array:
    return np.arange(length_out) + 1


@word("seq_along")
def seq_along(x: Any) -> Array:
    return seq_len(length(x))


@word("rep rep_len")
def repeat(
    site: Site, x: Any, times: Array | None = None, length_out: Count | None = None, each: Count = 1
) -> Any:
    x = x if isinstance(x, Bundle) else as_vector(x)
    check_size(len(x) * each)
    places = np.arange(len(x)).repeat(each)
    if site.word == "rep_len" and times is not None:
        length_out = int(times.item())
    if length_out is not None:
        check_size(length_out)
        return x.take(np.resize(places, length_out))
    if times is None:
        return x.take(places)
    if len(times) not in (1, len(places)) or not (times >= 0).all():
        raise FormulaError("rep() takes one count, or one for each value.")
    check_size(times.sum() * (len(places) if len(times) == 1 else 1))
    counts = (times + 1e-9).astype(int)
    return x.take(np.tile(places, counts[0]) if len(times) == 1 else places.repeat(counts))


@word("length")
def length(x: Any) -> int:
    if isinstance(x, Frame):
        return len(x.columns)
    return 0 if x is None else len(x) if isinstance(x, Vector | Bundle) else 1


@word("names")
def names(x: Any) -> Any:
    x = getattr(x, "parts", x)
    own = tuple(x.columns) if isinstance(x, Frame) else getattr(x, "names", None)
    return text(own) if isinstance(own, tuple) else None


@word("names<- setNames set_names")
def set_names(x: Any, value: Any) -> Any:
    given = as_vector(value).strings
    if given and len(given) != length(x):
        raise FormulaError(f"There are {len(given):,} names for {length(x):,} values.")
    if isinstance(x, Frame):
        if len(set(given)) < len(x.columns):
            raise FormulaError("Each column needs a name of its own.")
        return x.holding(dict(zip(given, x.columns.values(), strict=True)))
    if isinstance(x, Vector) and len(x.axes) == 1:
        x = replace(x, axes=(replace(x.axes[0], labels=tuple(given) or None),))
    return replace(x, names=tuple(given) or None)


@word("rev")
def reverse(x: Any) -> Any:
    x = x if isinstance(x, Bundle) else as_vector(x)
    return x.take(np.arange(len(x))[::-1])


def sort_key(column: Column) -> Array:
    if column.is_long:  # floats would merge its values
        column = column.as_labels()
    return np.where(column.missing, np.nan, column.values if column.has_levels else column.exact)


def ordering(columns: list[Column], decreasing: bool = False) -> Array:
    """Ties keep their order, and missing values go last."""
    return np.lexsort([sort_key(c) * (-1 if decreasing else 1) for c in reversed(columns)])


@word("order")
def order(values: Values, decreasing: bool = False) -> Array:
    return ordering([as_vector(value).column for _, value in values], decreasing) + 1


@word("sort")
def sort(x: Vector, decreasing: bool = False) -> Vector:
    places = ordering([x.column], decreasing)
    return x.take(places[~x.column.missing[places]])


@word("desc")
def descending(x: Vector) -> Array:
    return -sort_key(x.column)


@word("duplicated")
def duplicated(x: Any) -> Array:
    columns = x.columns.values() if isinstance(x, Frame) else [as_vector(x).column]
    if len(keys := [sort_key(column) for column in columns]) > 1:
        return pd.DataFrame(np.transpose(keys)).duplicated().to_numpy()
    repeats = np.ones(len(keys[0]), bool)
    repeats[np.unique(keys[0], return_index=True)[1]] = False
    return repeats


@word("anyDuplicated")
def any_duplicated(x: Any) -> int:
    repeats = duplicated(x)
    return int(np.argmax(repeats) + 1) if repeats.any() else 0


@word("unique")
def unique(x: Any) -> Any:
    return (x if isinstance(x, Frame) else as_vector(x).column).take(np.flatnonzero(~duplicated(x)))


@word("n_distinct", ignored="na.rm")
def n_distinct(x: Any) -> int:
    return int(np.count_nonzero(~duplicated(x)))


@word("match")
def match(x: Vector, table: Vector) -> Array:
    place = {label: i + 1 for i, label in reversed(list(enumerate(table.strings)))}
    return np.array([place.get(label, np.nan) for label in x.strings])


@word("union intersect setdiff")
def set_of(site: Site, x: Vector, y: Vector) -> Column:
    if site.word == "union":
        return unique(Vector(joined([x.column, y.column])))
    return unique(x.take(np.flatnonzero(np.isnan(match(x, y)) == (site.word == "setdiff"))))


@word("append")
def append(x: Any, values: Any) -> Any:
    return combine([("", x), ("", values)])


@word("which")
def which(x: Vector) -> Vector:
    places = np.flatnonzero(as_numbers(x) == 1)
    return vector(places + 1, x.take(places).names)


@word("which.max which.min")
def which_end(site: Site, x: Vector) -> Vector:
    place = (np.nanargmax if site.word == "which.max" else np.nanargmin)(as_numbers(x))
    return vector(place + 1, x.names and [x.names[place]])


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
    from scipy import special

    x = x + site.word.endswith("factorial")
    return special.gammaln(x) if site.word.startswith("l") else special.gamma(x)


@word("choose")
def choose(n: Array, k: Array) -> Array:
    from scipy import special

    ways = special.binom(n, k)
    return np.where(n % 1 == 0, np.rint(ways), ways)


@word("signif")
def signif(x: Vector, digits: int = 6) -> Vector:
    places = min(max(digits, 1), 17) - 1
    return x.holding(numbers([float(f"{value:.{places}e}") for value in as_numbers(x)]))


@word("prod")
def product(values: Values, na_rm: bool = False) -> Any:
    return (np.nanprod if na_rm else np.prod)(as_numbers(flattened(values)))


@word("pmin pmax")
def parallel_end(site: Site, values: Values, na_rm: bool = False) -> Vector:
    longest = max((as_vector(value) for _, value in values), key=len)
    ends = (np.fmin, np.fmax) if na_rm else (np.minimum, np.maximum)
    parts = [np.resize(as_numbers(value), len(longest)) for _, value in values]
    return longest.holding(numbers(reduce(ends[site.word == "pmax"], parts)))


@word("diff")
def difference(site: Site, dots: Dots, lag: Count = 1) -> Any:
    x = as_vector(template(site, dots).value)
    later, earlier = x.take(np.arange(lag, len(x))), x.take(np.arange(len(x) - lag))
    return site.value(site.call.call("-", site.known(later), site.known(earlier)))


@word("ediff")
def padded_difference(site: Site, x: Vector) -> Vector:
    return x.holding(joined([NA, site.apply("diff", x).column]))


@word("lag lead")
def shifted(site: Site, x: Vector, n: Count = 1) -> Column:
    places = np.arange(len(x)) + (n if site.word == "lead" else -n)
    return taken(x.column, np.where((places >= 0) & (places < len(x)), places, -1))


@word("first last", ignored="na_rm")
def end(site: Site, x: Vector) -> Column:
    return x.column.take(np.array([0 if site.word == "first" else len(x) - 1]))


@word("between")
def between(site: Site, x: Vector, left: Vector, right: Vector) -> Any:
    low, own, high = map(site.known, (left, x, right))
    call = site.call.call
    return site.value(call("&", call("<=", low, own), call("<=", own, high)))


@word("xor")
def either(x: Array, y: Array) -> Column:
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


@word("recode fct_recode", ignored=".default")
def recode(site: Site, x: Vector, values: Values) -> Column:
    pairs = [(name, as_vector(value).strings[0]) for name, value in values]
    new = dict(pairs if site.word == "recode" else (pair[::-1] for pair in pairs))
    column = x.column.as_labels()
    if site.word == "recode" and not any(as_vector(v).column.has_levels for _, v in values):
        return taken(
            numbers([float(new.get(level, "nan")) for level in column.levels]), column.values
        )
    labels = [new.get(level, level) for level in column.levels]
    return site.apply("levels<-", column, labels).column


@word("ntile ntiles")
def ntile(x: Vector, n: Count = 3) -> Array:
    ranks, known = np.argsort(ordering([x.column])), np.count_nonzero(~x.column.missing)
    sizes = known // n + (np.arange(n) < known % n)
    return np.where(x.column.missing, np.nan, np.searchsorted(np.cumsum(sizes), ranks, "right") + 1)


@word("rle")
def runs(x: Vector) -> Bundle:
    starts = np.flatnonzero(np.diff(sort_key(x.column), prepend=np.nan) != 0)
    lengths = vector(np.diff(starts, append=len(x)))
    return Bundle((lengths, Vector(x.column.take(starts))), ("lengths", "values"))


@word("class")
def class_of(x: Any) -> str:
    if isinstance(x, Vector) and x.axes:
        return "table" if x.is_table else "matrix"
    if isinstance(x, Vector):
        return {"number": "numeric", "text": "character", "date": "Date"}.get(
            x.column.kind, x.column.kind
        )
    kinds = {"Frame": "data.frame", "Bundle": "list", "NoneType": "NULL", "Formula": "formula"}
    return (kinds | {"Model": "lm", "Plot": "ggplot"}).get(type(x).__name__, "function")


@word("is.null is.numeric is.character is.factor is.logical is.data.frame is.function is.list")
def is_of_class(site: Site, x: Any) -> bool:
    own = Vector(x.column) if isinstance(x, Vector) else x
    return class_of(own).lower() == site.word.removeprefix("is.")


@word("isTRUE")
def is_true(x: Any) -> bool:
    return isinstance(x, Vector) and x.column.kind == "logical" and x.strings == ["TRUE"]


@word("identical all.equal")
def identical(site: Site, x: Vector, y: Vector) -> bool:
    if len(x) != len(y) or x.column.has_levels or y.column.has_levels or site.word == "identical":
        return x.strings == y.strings
    return np.allclose(x.column.floats, y.column.floats, rtol=1.5e-8, atol=0, equal_nan=True)


@word("lengths")
def lengths(x: Bundle) -> Vector:
    return vector(list(map(length, x.items)), x.names)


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


@word("coalesce replace_na")
def coalesce(x: Vector, y: Vector) -> Column:
    rows = np.arange(len(x))
    return joined([x.column, recycled(y.column, len(x))]).take(rows + len(x) * x.column.missing)


@word("na_if")
def na_if(x: Vector, y: Vector) -> Column:
    return taken(x.column, np.where(np.isnan(match(x, y)), np.arange(len(x)), -1))
