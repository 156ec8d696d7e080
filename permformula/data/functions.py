"""The functions that a column expression may call."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import EPS, Array
from permformula.data.checks import as_groups, as_numbers
from permformula.data.column import Column, labelled, logical, numbers
from permformula.data.scope import Cases, Scope
from permformula.errors import listing, suggestion
from permformula.language.syntax import Call, Expr
from permformula.records import cached_property, record
from permformula.rounding import midranks, tie_codes


@record
class Arguments:
    """The evaluated arguments of one call."""

    call: Call
    exprs: dict[str, Expr]
    columns: dict[str, Column]
    scope: Scope

    @property
    def x(self) -> Column:
        return self.columns["x"]

    def numbers(self, name: str = "x") -> Array:
        return as_numbers(self.columns[name], self.exprs[name], f"{self.call.function}()")

    def number(self, name: str, default: float) -> float:
        if name not in self.columns:
            return default
        if len(values := self.numbers(name)) != 1 or not np.isfinite(values[0]):
            raise self.exprs[name].error(f"{name} must be one number.")
        return float(values[0])

    def labels(self, name: str) -> list[str]:
        return [str(label) for label in self.columns[name].as_labels().shown()]

    @cached_property
    def cases(self) -> Cases:
        """Those that a whole-column function looks at."""
        cases, length = self.scope.cases, len(self.x)
        return cases if cases and cases.length == length else Cases(length, np.arange(length))

    @cached_property
    def known(self) -> Cases:
        """The same, but for missing values."""
        cases, there = self.cases, ~self.x.missing[self.cases.rows]
        counts = None if cases.counts is None else cases.counts[there]
        return Cases(cases.length, cases.rows[there], counts)

    def sample(self) -> Array:
        return self.numbers()[self.known.one_by_one(self.call)]


@record
class Function:
    apply: Callable[[Arguments], Column]
    parameters: tuple[str, ...]  # none: any number of arguments
    needs: int
    rowwise: bool


FUNCTIONS: dict[str, Function] = {}


def _function(names: str, *parameters: str, needs: int = 1, rowwise: bool = True) -> Any:
    def register(apply: Callable[[Arguments], Column]) -> Callable[[Arguments], Column]:
        FUNCTIONS.update(dict.fromkeys(names.split(), Function(apply, parameters, needs, rowwise)))
        return apply

    return register


ELEMENTWISE: dict[str, Callable[[Array], Array]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "floor": np.floor, "ceiling": np.ceil, "sin": np.sin,
    "cos": np.cos, "atanh": np.arctanh,
}  # fmt: skip
AGGREGATES: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean, "median": np.median, "sum": np.sum, "min": np.min, "max": np.max,
    "sd": lambda v: np.std(v, ddof=1) if len(v) > 1 else np.nan,
}  # fmt: skip


@_function(" ".join(ELEMENTWISE), "x")
def _elementwise(args: Arguments) -> Column:
    args.numbers()
    values = ELEMENTWISE[args.call.function](args.x.exact.astype(float, copy=False))
    return numbers(values, args.x.noise if args.call.function == "abs" else 0.0)


@_function("log", "x", "base")
def _log(args: Arguments) -> Column:
    return numbers(_elementwise(args).values / np.log(args.number("base", math.e)))


@_function(" ".join(AGGREGATES), "x", "na.rm", rowwise=False)
def _aggregate(args: Arguments) -> Column:
    values = args.sample()
    return numbers(AGGREGATES[args.call.function](values) if len(values) else np.nan)


@_function("length", "x", rowwise=False)
def _length(args: Arguments) -> Column:
    return numbers(len(args.cases.rows) if args.cases.counts is None else args.cases.counts.sum())


@_function("sign", "x")
def _sign(args: Arguments) -> Column:
    return numbers(np.sign(args.numbers()) * (np.abs(args.numbers()) > args.x.noise))


@_function("round", "x", "digits")
def _round(args: Arguments) -> Column:
    return numbers(np.round(args.numbers(), int(np.clip(args.number("digits", 0), -200, 200))))


@_function("I", "x")
def _identity(args: Arguments) -> Column:
    return args.x


@_function("is.na", "x")
def _is_missing(args: Arguments) -> Column:
    return logical(args.x.missing)


@_function("rank", "x", rowwise=False)
def _rank(args: Arguments) -> Column:
    rows, counts = args.known.rows, args.known.counts
    values = args.x.values if args.x.kind in ("factor", "date") else args.numbers()
    ranks = np.full(len(values), np.nan)
    ranks[rows] = midranks(tie_codes(values[rows].astype(float), args.x.noise), counts)
    return numbers(ranks)


@_function("scale", "x", "center", "scale", rowwise=False)
def _scale(args: Arguments) -> Column:
    def amount(name: str, estimate: float, otherwise: float) -> float:
        if name in args.columns and args.columns[name].kind == "number":
            return args.number(name, otherwise)
        return estimate if args.number(name, 1) else otherwise

    sample = args.sample()
    centre = amount("center", sample.sum() / np.float64(len(sample)), 0.0)
    spread = amount("scale", np.sqrt(np.sum((sample - centre) ** 2) / (len(sample) - 1.0)), 1.0)
    return numbers((args.numbers() - centre) / spread, EPS * abs(centre / np.float64(spread)))


@_function("poly", "x", "degree", "raw", rowwise=False)
def _poly(args: Arguments) -> Column:
    """Orthogonal polynomials, by the three-term recurrence on the rows in use."""
    degree, x, rows = args.number("degree", 1), args.numbers(), args.known.one_by_one(args.call)
    if degree != int(degree) or not 1 <= degree < min(len(np.unique(x[rows])), 51):
        cause = (
            "The degree must be a whole number from 1 to 50, below the number of distinct values."
        )
        raise args.exprs.get("degree", args.call).error(cause)
    names = tuple(map(str, range(1, int(degree) + 1))) if degree > 1 else ("",)
    if args.number("raw", 0):
        return Column("number", x[:, None] ** np.arange(1, degree + 1), names=names)
    x, basis = x - x[rows].mean(), [np.full(len(x), len(rows) ** -0.5)]
    for _ in names:
        higher = x * basis[-1]
        for lower in 2 * basis:
            higher = higher - (higher[rows] @ lower[rows]) * lower
        basis.append(higher / np.linalg.norm(higher[rows]))
    return Column("number", np.column_stack(basis[1:]), names=names)


@_function("c")
def _concatenate(args: Arguments) -> Column:
    return concatenated(list(args.columns.values()), args.call)


def concatenated(columns: list[Column], call: Call) -> Column:
    if not columns or any(column.values.ndim > 1 for column in columns):
        raise call.error(f"{call.function}() needs plain values.")
    if any(column.has_levels for column in columns):
        parts = [column.as_labels() for column in columns]
        starts = np.cumsum([0] + [len(part.levels) for part in parts])
        codes = [np.where(p.missing, -1, p.values + s) for p, s in zip(parts, starts, strict=False)]
        return labelled(np.concatenate(codes), [level for part in parts for level in part.levels])
    values = np.concatenate([column.floats for column in columns])
    logicals = all(column.kind == "logical" for column in columns)
    return Column("logical" if logicals else "number", values, noise=max(c.noise for c in columns))


@_function("rep", "x", "times")
def _repeat(args: Arguments) -> Column:
    times = args.numbers("times") if "times" in args.columns else np.ones(1)
    if (
        len(times) not in (1, len(args.x))
        or not (times >= 0).all()
        or times.sum() * len(args.x) > 1e7
    ):
        raise args.call.error("rep() takes one count, or one for each value, up to 10 million.")
    positions = np.arange(len(args.x))
    once = len(times) == 1
    return args.x.take(
        np.tile(positions, int(times[0])) if once else positions.repeat(times.astype(int))
    )


@_function("ifelse", "x", "yes", "no", needs=3)
def _ifelse(args: Arguments) -> Column:
    test, yes, no = args.numbers(), args.columns["yes"], args.columns["no"]
    if {len(yes), len(no)} - {1, len(test)}:
        raise args.call.error("The parts of ifelse() differ in length.")
    pool = concatenated([yes, no, logical(np.zeros(1), True)], args.call)
    rows = np.arange(len(test))
    picks = np.where(test != 0, rows % max(len(yes), 1), len(yes) + rows % max(len(no), 1))
    return pool.take(np.where(np.isnan(test), -1, picks))


@_function("factor as.factor", "x", "levels", "labels")
def _factor(args: Arguments) -> Column:
    if args.x.values.ndim > 1:
        args.numbers()
    column = replace(args.x.as_labels(), kind="factor", vouched=True)
    if "levels" in args.columns:
        wanted = list(dict.fromkeys(args.labels("levels")))
        column = column.with_levels([_level(column, name, args.exprs["levels"]) for name in wanted])
    return _relabelled(column, args)


def _relabelled(column: Column, args: Arguments) -> Column:
    if "labels" not in args.columns:
        return column
    labels = args.labels("labels")
    if len(labels) != len(column.levels) or len(set(labels)) < len(labels):
        cause = f"There must be one distinct label for each of {listing(column.levels)}."
        raise args.exprs["labels"].error(cause)
    return replace(column, levels=tuple(labels))


def _level(column: Column, name: str, expr: Expr) -> int:
    if name not in column.levels:
        raise expr.error(f'There is no level "{name}".', suggestion(name, column.levels, "levels"))
    return column.levels.index(name)


@_function("relevel", "x", "ref", needs=2)
def _relevel(args: Arguments) -> Column:
    column, names = replace(args.x.as_labels(), kind="factor"), args.labels("ref")
    if len(names) != 1:
        raise args.exprs["ref"].error("ref must be one level.")
    first = _level(column, names[0], args.exprs["ref"])
    return column.with_levels([first, *(i for i in range(len(column.levels)) if i != first)])


@_function("cut", "x", "breaks", "labels", "include.lowest", "right", needs=2)
def _cut(args: Arguments) -> Column:
    args.numbers()
    x, breaks, right = args.x.exact, np.unique(args.numbers("breaks")), args.number("right", 1)
    known = args.sample() if len(args.columns["breaks"]) == 1 else x[:0]
    if len(known := known[np.isfinite(known)]) and 2 <= breaks[0] <= 1000:
        margin = (np.ptp(known) or abs(known[0]) or 1) / 1000
        breaks = np.linspace(known.min(), known.max(), int(breaks[0]) + 1)
        breaks[[0, -1]] += -margin, margin
    if len(breaks) < 2 or not (np.diff(breaks) > 0).all():
        raise args.exprs["breaks"].error("cut() needs a number of intervals, or their ends.")
    codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
    digits = next(d for d in range(3, 18) if len({f"{end:.{d}g}" for end in breaks}) == len(breaks))
    ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
    levels = [
        ("({},{}]" if right else "[{},{})").format(*ends[i : i + 2]) for i in range(len(ends) - 1)
    ]
    if args.number("include.lowest", 0):
        end = 0 if right else -1
        codes[x == breaks[end]] = end % len(levels)
        levels[end] = f"[{levels[end][1:-1]}]"
    return _relabelled(
        Column("factor", np.where(codes < len(levels), codes, -1), tuple(levels)), args
    )


@_function("as.numeric as.integer", "x")
def _as_numeric(args: Arguments) -> Column:
    """Labels that spell numbers give those numbers; other categories give their positions."""
    if not args.x.has_levels:
        values = args.numbers()
    else:
        spelled = pd.to_numeric(pd.Series(args.x.levels, dtype=object), errors="coerce")
        if args.x.kind == "date" or (args.x.kind == "text" and spelled.isna().all()):
            args.numbers()
        positions = args.x.kind == "factor" and spelled.isna().any()
        by_level = np.arange(1.0, len(spelled) + 1) if positions else spelled.to_numpy(float)
        values = np.append(by_level, np.nan)[args.x.values]
    return numbers(np.trunc(values) if args.call.function == "as.integer" else values)


@_function("tolower toupper trimws", "x")
def _respelled(args: Arguments) -> Column:
    change = {"tolower": str.lower, "toupper": str.upper, "trimws": lambda s: " ".join(s.split())}
    column = args.x.as_labels()
    return labelled(column.values, [change[args.call.function](level) for level in column.levels])


@_function("interaction")
def _interaction(args: Arguments) -> Column:
    if len({len(column) for column in args.columns.values()}) != 1:
        raise args.call.error("interaction() takes columns of one length.")
    return crossed([as_groups(args.columns[name], expr) for name, expr in args.exprs.items()])


def crossed(columns: list[Column]) -> Column:
    """The cells that occur, named `a1.b1`; as in R, the first column varies fastest."""
    cells = columns[0]
    for column in columns[1:]:
        width = len(cells.levels)
        pairs = np.where(
            cells.missing | column.missing, np.nan, column.floats * width + cells.values
        )
        codes, found = pd.factorize(pairs, sort=True)
        levels = (f"{cells.levels[int(i % width)]}.{column.levels[int(i // width)]}" for i in found)
        cells = Column("factor", codes, tuple(levels), vouched=True)
    return cells


@_function(".tally", "x", "complete")
def _as_tallied(args: Arguments) -> Column:
    """TRUE comes before FALSE, and missing values are a level unless only `complete` rows count."""
    column = as_groups(args.x, args.exprs["x"])
    if args.x.kind == "logical":
        column = Column(
            "factor", np.where(args.x.missing, -1, args.x.values == 0), ("TRUE", "FALSE")
        )
    if column.missing[args.cases.rows].any() and "complete" not in args.columns:
        codes = np.where(column.missing, len(column.levels), column.values.astype(int))
        return replace(column, values=codes, levels=(*column.levels, "<NA>"))
    return column


@_function(".success .first", "x", "level")
def _chosen_level(args: Arguments) -> Column:
    """Whether each row has the level that mosaic counts. The result names that level."""
    if "level" in args.columns:
        return logical(args.x.as_labels().shown() == args.labels("level")[0], args.x.missing)
    binary = not args.x.has_levels and np.isin(args.x.values[~args.x.missing], (0, 1)).all()
    if args.x.kind == "logical" or (binary and args.call.function == ".success"):
        return args.x
    column = as_groups(args.x, args.exprs["x"])
    return replace(logical(column.values == 0, column.missing), names=column.levels[:1])
