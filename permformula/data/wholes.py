"""Functions of a whole column. They weigh rows by their counts, and work on many sets at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from permformula.arrays import EPS, Array, run_starts
from permformula.data.checks import as_groups
from permformula.data.column import Column, numbers
from permformula.data.conversion import to_column
from permformula.data.dates import dates_from, days_since_1970
from permformula.data.functions import Arguments, function
from permformula.errors import TooLittleError
from permformula.records import cached_property, record
from permformula.rounding import midranks, tie_codes


@record
class Sets:
    """Rows that are summarised together: those of one resample, and of one level of `within=`."""

    codes: Array | None  # None where there is one set
    size: int
    cases: Array  # how many each row stands for; 0 where its value is missing
    starts: Array | None = None  # where the sets follow each other, and each row is one case

    def sums(self, values: Array) -> Array:
        if self.starts is not None:
            return np.add.reduceat(values, self.starts, dtype=float)
        weighted = np.where(self.cases > 0, values * self.cases, 0.0)
        if self.codes is None:
            return weighted.sum(keepdims=True)
        return np.bincount(self.codes, weighted, self.size)

    @cached_property
    def sizes(self) -> Array:
        if self.starts is not None:
            return np.diff(self.starts, append=float(len(self.cases)))
        return self.sums(np.ones(1))

    def by_row(self, summaries: Array) -> Array:
        if self.starts is not None:
            return summaries.repeat(self.sizes.astype(int))
        return summaries if self.codes is None else summaries[self.codes]

    def mean(self, values: Array) -> Array:
        return self.sums(values) / self.sizes

    def root_mean_square(self, values: Array) -> Array:
        return np.sqrt(self.sums(values**2) / np.where(self.sizes > 1, self.sizes - 1, np.nan))

    def quantile(self, values: Array, share: float) -> Array:
        """R's type 7."""
        rows = np.flatnonzero(self.cases)
        if not len(rows):
            return np.full(self.size, np.nan)
        rows = rows[np.argsort(values[rows])]
        if self.codes is not None:
            rows = rows[np.argsort(self.codes[rows], kind="stable")]
        place = (self.sizes - 1) * share
        ends, starts = self.cases[rows].cumsum(), self.sizes.cumsum() - self.sizes
        low, high = (
            values[rows.take(ends.searchsorted(starts + at, "right"), mode="clip")]
            for at in (np.floor(place), np.ceil(place))
        )
        between = np.where(low == high, low, low * (1 - place % 1) + high * (place % 1))
        return np.where(self.sizes > 0, between, np.nan)

    def extreme(self, values: Array, pick: np.ufunc) -> Array:
        if self.starts is not None:
            return pick.reduceat(values, self.starts, dtype=float)
        found, rows = np.full(self.size, np.nan), np.flatnonzero(self.cases)
        pick.at(found, 0 * rows if self.codes is None else self.codes[rows], values[rows])
        return found

    def ranks(self, values: Array, noise: float = 0.0) -> Array:
        """Ties share their mean rank."""
        ranks, rows = np.full(len(values), np.nan), np.flatnonzero(~np.isnan(values))
        if self.codes is None or not len(rows):
            codes, before = tie_codes(values[rows], noise), 0.0
        else:
            places, distinct = pd.factorize(values[rows])  # resamples repeat them: sort each once
            codes = tie_codes(distinct, noise)[places]
            codes = self.codes[rows] * (codes.max() + 1) + codes
            if codes.max() > 8 * len(rows):
                codes = np.unique(codes, return_inverse=True)[1]
            before = (self.sizes.cumsum() - self.sizes)[self.codes[rows]]
        ranks[rows] = midranks(codes, self.cases[rows]) - before
        return ranks


def sets_of(args: Arguments, skip_missing: bool = True) -> Sets:
    """Rows with no level of `within=` are a set of their own, with no cases."""
    stack = args.table and args.table.stack
    codes, size = (stack.codes, stack.size) if stack else (None, 1)
    has_gaps = skip_missing and args.x.missing.any()
    cases = args.cases * ~args.x.missing if has_gaps else args.cases
    if "within" in args.columns:
        levels = as_groups(args.columns["within"], args.exprs["within"])
        if len(levels) != len(args.x):
            raise args.exprs["within"].error("within= needs a label for each value.")
        width, cases = len(levels.levels) + 1, cases * ~levels.missing
        codes, size = (
            (0 if codes is None else codes * width) + levels.values.astype(int) + 1,
            size * width,
        )
    elif stack and not has_gaps and args.table and args.table.counts is None:
        return Sets(codes, size, cases, run_starts(stack.codes, size))
    return Sets(codes, size, cases)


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
        return sets.by_row(_SUMMARIES[name](sets, values))

    if name in ("min", "max") and x.kind == "date":  # its levels are in the order of time
        return replace(x, values=np.nan_to_num(summarised(x.floats), nan=-1).astype(int))
    if name in ("min", "max") and x.is_long:
        labels = x.as_labels()
        found = np.nan_to_num(summarised(labels.floats), nan=-1).astype(int)
        return to_column([*map(int, labels.levels), None]).take(found)
    if name in ("mean", "median") and x.kind == "date":
        return dates_from(summarised(days_since_1970(x, args.exprs["x"], local=True).values))
    return replace(numbers(summarised(args.numbers())), unit=x.unit)


@function("length", "x", "within", sees="sets")
def _length(args: Arguments) -> Column:
    sets = sets_of(args, skip_missing=False)
    return numbers(sets.by_row(sets.sizes))


@function("rank", "x", "within", sees="sets")
def _rank(args: Arguments) -> Column:
    if args.x.kind in ("factor", "date") or args.x.is_long:
        values = np.where(args.x.missing, np.nan, args.x.as_labels().values)
    else:
        values = args.numbers()
    if "within" in args.columns:
        values = np.where(args.columns["within"].missing, np.nan, values)
    return numbers(sets_of(args).ranks(values, args.x.noise))


@function("scale", "x", "center", "scale", "within", sees="sets")
def _scale(args: Arguments) -> Column:
    def amount(name: str, estimate: Array, otherwise: float) -> Array | float:
        if name in args.columns and args.columns[name].kind == "number":
            return args.number(name, otherwise)
        return sets.by_row(estimate) if args.number(name, 1) else otherwise

    sets, x = sets_of(args), args.measured()
    centre = amount("center", sets.mean(x), 0.0)
    spread = amount("scale", sets.root_mean_square(x - centre), 1.0)
    size = np.abs(np.divide(centre, spread))
    return numbers((x - centre) / spread, EPS * np.max(size, initial=0, where=size < np.inf))


@function("poly", "x", "degree", "raw", sees="table")
def _poly(args: Arguments) -> Column:
    """Orthogonal polynomials, by Gram-Schmidt twice over."""
    degree, x, sets = args.number("degree", 1), args.measured(), sets_of(args)
    if degree != int(degree) or not 1 <= degree < min(len(np.unique(x[sets.cases > 0])), 51):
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
