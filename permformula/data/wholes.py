"""Functions of a whole column. They weigh rows by their counts, and work on many sets at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from permformula.arrays import EPS, Array
from permformula.data.checks import as_groups
from permformula.data.column import Column, numbers
from permformula.data.conversion import to_column
from permformula.data.dates import dates_from, days_since_1970
from permformula.data.functions import Arguments, function
from permformula.errors import TooLittleError
from permformula.partition import Partition, Runs
from permformula.records import cached_property, record
from permformula.rounding import midranks


@record
class Sets:
    """Rows that are summarised together: those of one resample, and of one level of `within=`."""

    rows: Partition
    counts: Array | None  # the cases that each row stands for, 0 if it is missing; None for 1 each
    is_divided: bool  # or else a summary is one number, which stands for every row

    @cached_property
    def sizes(self) -> Array:
        return self.rows.sizes if self.counts is None else self.rows.sums(self.counts)

    def sums(self, values: Array) -> Array:
        if self.counts is not None:
            values = np.where(self.counts > 0, values * self.counts, 0.0)
        return self.rows.sums(values)

    def by_row(self, summaries: Array) -> Array:
        return self.rows.by_row(summaries) if self.is_divided else summaries

    def mean(self, values: Array) -> Array:
        return self.sums(values) / self.sizes

    def root_mean_square(self, values: Array) -> Array:
        return np.sqrt(self.sums(values**2) / np.where(self.sizes > 1, self.sizes - 1, np.nan))

    def quantile(self, values: Array, share: float) -> Array:
        """R's type 7."""
        if not self.sizes.any():
            return np.full(self.rows.size, np.nan)
        rows, place = self.rows.order(values), (self.sizes - 1) * share
        at = self.sizes.cumsum() - self.sizes + np.array([np.floor(place), np.ceil(place)])
        if self.counts is not None:
            at = self.counts[rows].cumsum().searchsorted(at, "right")
        low, high = values[rows.take(at.astype(np.int64), mode="clip")]
        between = np.where(low == high, low, low * (1 - place % 1) + high * (place % 1))
        return np.where(self.sizes > 0, between, np.nan)

    def extreme(self, values: Array, pick: np.ufunc) -> Array:
        if self.counts is not None:
            values = np.where(self.counts > 0, values, np.nan)
        return self.rows.extremes(values, pick)

    def ranks(self, order: Array) -> Array:
        """From `Column.order`. Ties share their mean rank."""
        codes = order
        if self.rows.size > 1:
            codes = self.rows.codes * (order.max(initial=0) + 1) + order
            if codes.max(initial=0) > 8 * len(codes):
                codes = np.unique(codes, return_inverse=True)[1]
        return midranks(codes, self.counts) - self.by_row(self.sizes.cumsum() - self.sizes)


def sets_of(args: Arguments, skip_missing: bool = True) -> Sets:
    """Rows with no level of `within=` are a set of their own, with no cases."""
    stack, counts = args.table.stack if args.table else None, args.counts
    rows: Partition = stack or Runs(np.zeros(len(args.x), np.int64), 1)
    if skip_missing and args.x.missing.any():
        counts = args.cases * ~args.x.missing
    if "within" in args.columns:
        levels = as_groups(args.columns["within"], args.exprs["within"])
        if len(levels) != len(args.x):
            raise args.exprs["within"].error("within= needs a label for each value.")
        if levels.missing.any():
            counts = (args.cases if counts is None else counts) * ~levels.missing
        width = len(levels.levels) + 1
        rows = Partition(rows.codes * width + levels.values + 1, rows.size * width)
    return Sets(rows, counts, bool(stack) or "within" in args.columns)


_SUMMARIES: dict[str, Callable[[Sets, Array], Array]] = {
    "mean": Sets.mean,
    "sum": lambda sets, x: np.where(sets.sizes > 0, sets.sums(x), np.nan),
    "sd": lambda sets, x: sets.root_mean_square(x - sets.by_row(sets.mean(x))),
    "median": lambda sets, x: sets.quantile(x, 0.5),
    "min": lambda sets, x: sets.extreme(x, np.fmin),
    "max": lambda sets, x: sets.extreme(x, np.fmax),
}


@function(" ".join(_SUMMARIES), "x", "na.rm", "within", sees="sets")
def _summary(args: Arguments) -> Column:
    sets = sets_of(args)
    name, x = args.call.function, args.x

    def summarised(values: Array) -> Array:
        return _SUMMARIES[name](sets, values)

    if name in ("min", "max") and x.kind == "date":  # its levels are in the order of time
        found = replace(x, values=np.nan_to_num(summarised(x.floats), nan=-1).astype(int))
    elif name in ("min", "max") and x.is_long:
        labels = x.as_labels()
        codes = np.nan_to_num(summarised(labels.floats), nan=-1).astype(int)
        found = to_column([*map(int, labels.levels), None]).take(codes)
    elif name in ("mean", "median") and x.kind == "date":
        found = dates_from(summarised(days_since_1970(x, args.exprs["x"], local=True).values))
    else:
        found = replace(numbers(summarised(args.numbers())), unit=x.unit)
    return found.take(sets.rows.codes) if sets.is_divided else found


@function("length", "x", "within", sees="sets")
def _length(args: Arguments) -> Column:
    sets = sets_of(args, skip_missing=False)
    return numbers(sets.by_row(sets.sizes))


@function("rank", "x", "within", sees="sets")
def _rank(args: Arguments) -> Column:
    x = args.x
    if x.kind == "text" or x.values.ndim > 1:
        x = numbers(args.numbers())
    ranks = sets_of(args).ranks(x.order)
    for name in {"x", "within"} & set(args.columns):
        ranks[args.columns[name].missing] = np.nan
    return numbers(ranks)


@function("scale", "x", "center", "scale", "within", sees="sets")
def _scale(args: Arguments) -> Column:
    def amount(name: str, estimate: Array, otherwise: float) -> Array:
        if name in args.columns and args.columns[name].kind == "number":
            return np.full(len(estimate), args.number(name, otherwise))
        return estimate if args.number(name, 1) else np.full(len(estimate), otherwise)

    sets, x = sets_of(args), args.measured()
    centre = amount("center", sets.mean(x), 0.0)
    centred = x - sets.by_row(centre)
    spread = amount("scale", sets.root_mean_square(centred), 1.0)
    size = np.abs(centre / spread)
    return numbers(centred / sets.by_row(spread), EPS * size.max(initial=0, where=size < np.inf))


@function("poly", "x", "degree", "raw", sees="table")
def _poly(args: Arguments) -> Column:
    """Orthogonal polynomials, by Gram-Schmidt twice over."""
    degree, x, sets = args.number("degree", 1), args.measured(), sets_of(args)
    distinct = len(np.unique(x if sets.counts is None else x[sets.counts > 0]))
    if degree != int(degree) or not 1 <= degree < min(distinct, 51):
        raise TooLittleError(
            "The degree must be a whole number from 1 to 50, below the number of distinct values.",
            span=args.exprs.get("degree", args.call).span,
        )
    names = tuple(map(str, range(1, int(degree) + 1))) if degree > 1 else ("",)
    if args.number("raw", 0):
        return Column("number", x[:, None] ** np.arange(1, degree + 1), names=names)
    x, basis = x - sets.mean(x), [np.ones(len(x)) / np.sqrt(sets.sizes)]
    for _ in names:
        higher = x * basis[-1]
        for lower in 2 * basis:
            higher = higher - sets.sums(higher * lower) * lower
        basis.append(higher / np.sqrt(sets.sums(higher**2)))
    return Column("number", np.column_stack(basis[1:]), names=names)
