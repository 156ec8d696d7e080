"""The functions that a column expression may call."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.casts import to_numbers
from permformula.data.checks import as_groups, as_logical, as_numbers
from permformula.data.column import Column, labelled, logical, numbers
from permformula.data.conversion import end_to_end
from permformula.data.dates import days_since_1970
from permformula.data.table import Table
from permformula.errors import listing, suggestion
from permformula.language.syntax import Call, Expr
from permformula.records import cached_property, record


@record
class Arguments:
    """The evaluated arguments of one call."""

    call: Call
    exprs: dict[str, Expr]
    columns: dict[str, Column]
    table: Table | None  # where x has a value for each of its rows
    on_data: Column | None = None  # where that is a stack of resamples: the value on the data

    @property
    def x(self) -> Column:
        return self.columns["x"]

    def numbers(self, name: str = "x") -> Array:
        return as_numbers(self.columns[name], self.exprs[name], f"{self.call.function}()")

    def exact(self) -> Array:
        return numbers(self.numbers()).exact

    def measured(self) -> Array:
        """`x` as a predictor has it, where a date counts days."""
        if self.x.kind == "date":
            return days_since_1970(self.x, self.exprs["x"]).values
        return self.numbers()

    def number(self, name: str, default: float) -> float:
        if name not in self.columns:
            return default
        if len(values := self.numbers(name)) != 1 or not np.isfinite(values[0]):
            raise self.exprs[name].error(f"{name} must be one number.")
        return float(values[0])

    def labels(self, name: str) -> list[str]:
        return [str(label) for label in self.columns[name].as_labels().shown()]

    @property
    def counts(self) -> Array | None:
        """How many cases each value of x stands for; None for 1 each."""
        counts = self.table.counts if self.table else None
        return counts if counts is not None and len(counts) == len(self.x) else None

    @cached_property
    def cases(self) -> Array:
        return np.ones(len(self.x)) if self.counts is None else self.counts


@record
class Function:
    apply: Callable[[Arguments], Column]
    parameters: tuple[str, ...]  # none: any number of arguments
    needs: int = 1
    sees: str = "row"  # as `expressions.sight` explains
    settles: bool = False  # it makes a choice on the data, and keeps to it in resamples


FUNCTIONS: dict[str, Function] = {}


def function(names: str, *parameters: str, **details: Any) -> Any:
    def register(apply: Callable[[Arguments], Column]) -> Callable[[Arguments], Column]:
        FUNCTIONS.update(dict.fromkeys(names.split(), Function(apply, parameters, **details)))
        return apply

    return register


ELEMENTWISE: dict[str, Callable[[Array], Array]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "floor": np.floor, "ceiling": np.ceil, "sin": np.sin,
    "cos": np.cos, "atanh": np.arctanh,
}  # fmt: skip


@function(" ".join(ELEMENTWISE), "x")
def _elementwise(args: Arguments) -> Column:
    values = ELEMENTWISE[args.call.function](args.exact())
    return numbers(values, args.x.noise if args.call.function == "abs" else 0.0)


@function("log", "x", "base")
def _log(args: Arguments) -> Column:
    return numbers(_elementwise(args).values / np.log(args.number("base", math.e)))


@function("sign", "x")
def _sign(args: Arguments) -> Column:
    return numbers(np.sign(args.numbers()) * (np.abs(args.numbers()) > args.x.noise))


@function("round", "x", "digits")
def _round(args: Arguments) -> Column:
    """As R does it: the nearer of the two candidates as they are stored, or else the even one."""
    x, digits = args.numbers(), int(np.clip(args.number("digits", 0), -200, 200))
    size, scale = np.abs(x), 10.0 ** abs(digits)
    up, down = (np.multiply, np.divide) if digits >= 0 else (np.divide, np.multiply)
    whole = np.floor(scaled := up(size, scale))
    low, high = down(whole, scale), down(np.ceil(scaled), scale)
    is_low = (size - low < high - size) | ((size - low == high - size) & (whole % 2 == 0))
    return numbers(np.where(scaled < 1e15, np.sign(x) * np.where(is_low, low, high), x))


@function("I fixed", "x")
def _identity(args: Arguments) -> Column:
    return args.x


@function("is.na", "x")
def _is_missing(args: Arguments) -> Column:
    return logical(args.x.missing)


@function("c")
def _concatenate(args: Arguments) -> Column:
    return concatenated(list(args.columns.values()), args.call)


def concatenated(columns: list[Column], call: Call) -> Column:
    if not columns or any(column.values.ndim > 1 for column in columns):
        raise call.error(f"{call.function}() needs plain values.")
    both = end_to_end(columns)
    return labelled(both.values, both.levels) if both.kind in ("text", "factor") else both


@function("rep", "x", "times")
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


@function("ifelse", "x", "yes", "no", needs=3)
def _ifelse(args: Arguments) -> Column:
    test, yes, no = args.numbers(), args.columns["yes"], args.columns["no"]
    if {len(yes), len(no)} - {1, len(test)}:
        raise args.call.error("The parts of ifelse() differ in length.")
    pool = concatenated([yes, no, logical(np.zeros(1), True)], args.call)
    rows = np.arange(len(test))
    picks = np.where(test != 0, rows % max(len(yes), 1), len(yes) + rows % max(len(no), 1))
    return pool.take(np.where(np.isnan(test), -1, picks))


@function("factor as.factor", "x", "levels", "labels", "ordered")
def _factor(args: Arguments) -> Column:
    if args.x.values.ndim > 1:
        args.numbers()
    column = replace(args.x.as_labels(), kind="factor", vouched=True)
    if "levels" in args.columns:
        column = replace(column, codes=None)  # the user's order replaces the file's
        wanted = list(dict.fromkeys(args.labels("levels")))
        if set(column.without_unused().levels) - set(wanted):  # then a spare one is a misspelling
            for name in wanted:
                _level(column, name, args.exprs["levels"])
        column = column.recoded(tuple(wanted))
    return _relabelled(column, args)


def _relabelled(column: Column, args: Arguments) -> Column:
    if "labels" not in args.columns:
        return column
    labels = args.labels("labels")
    if len(labels) != len(column.levels) or len(set(labels)) < len(labels):
        cause = f"There must be one distinct label for each of {listing(column.levels)}."
        raise args.exprs["labels"].error(cause)
    return replace(column, levels=tuple(labels), codes=None, whole=None)


def _level(column: Column, name: str, expr: Expr) -> int:
    if name not in column.levels:
        raise expr.error(f'There is no level "{name}".', suggestion(name, column.levels, "levels"))
    return column.levels.index(name)


@function("relevel", "x", "ref", needs=2)
def _relevel(args: Arguments) -> Column:
    column, names = replace(args.x.as_labels(), kind="factor"), args.labels("ref")
    if len(names) != 1:
        raise args.exprs["ref"].error("ref must be one level.")
    first = _level(column, names[0], args.exprs["ref"])
    return column.with_levels([first, *(i for i in range(len(column.levels)) if i != first)])


@function("cut", "x", "breaks", "labels", "include.lowest", "right", needs=2)
def _cut(args: Arguments) -> Column:
    x, breaks, right = args.exact(), np.unique(args.numbers("breaks")), args.number("right", 1)
    known = args.numbers()[args.cases > 0] if len(args.columns["breaks"]) == 1 else x[:0]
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
    column = Column("factor", np.where(codes < len(levels), codes, -1), tuple(levels))
    if "labels" in args.columns and args.labels("labels") == ["FALSE"]:
        return numbers(np.where(column.missing, np.nan, codes + 1))
    return _relabelled(column, args)


@function("quantile", "x", "probs", "na.rm", sees="cases")
def _quantiles(args: Arguments) -> Column:
    chances = args.numbers("probs") if "probs" in args.columns else np.linspace(0, 1, 5)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise args.exprs["probs"].error("The probabilities must lie from 0 to 1.")
    values = args.numbers()[~args.x.missing]
    return numbers(np.quantile(values, chances) if len(values) else chances * np.nan)


@function("as.numeric as.integer", "x", "dec")
def _as_numeric(args: Arguments) -> Column:
    decimal = args.labels("dec") if "dec" in args.columns else [""]
    if "dec" in args.columns and decimal not in (["."], [","]):
        raise args.exprs["dec"].error('dec= is the decimal mark: "." or ",".')
    column = to_numbers(args.x, args.exprs["x"], decimal[0])
    if args.call.function == "as.integer" and not column.is_long:
        return numbers(np.trunc(column.floats))
    return column


@function("tolower toupper trimws", "x")
def _respelled(args: Arguments) -> Column:
    change = {"tolower": str.lower, "toupper": str.upper, "trimws": lambda s: " ".join(s.split())}
    column = args.x.as_labels()
    return labelled(column.values, [change[args.call.function](level) for level in column.levels])


@function("interaction")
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


@function(".true_first", "x")
def _true_first(args: Arguments) -> Column:
    if args.x.kind != "logical":
        return args.x
    return Column("factor", np.where(args.x.missing, -1, args.x.values == 0), ("TRUE", "FALSE"))


@function(".tally .table", "x")
def _as_tallied(args: Arguments) -> Column:
    """TRUE comes before FALSE, and missing values are a level of a tally, but not of a table."""
    column = as_groups(args.x, args.exprs["x"])
    if args.x.kind == "logical":
        column = _true_first(args)
    if args.call.function == ".tally" and column.missing[args.cases > 0].any():
        codes = np.where(column.missing, len(column.levels), column.values.astype(int))
        return replace(column, values=codes, levels=(*column.levels, "<NA>"))
    return column


@function(".success .first", "x", settles=True)
def _chosen_level(args: Arguments) -> Column:
    """Whether each row has the level that mosaic counts. The result names that level."""
    if args.on_data and args.on_data.names:
        return logical(args.x.as_labels().shown() == args.on_data.names[0], args.x.missing)
    x = as_logical(args.x) if args.x.kind == "text" else args.x
    binary = not x.has_levels and np.isin(x.values[~x.missing], (0, 1)).all()
    if x.kind == "logical" or (binary and args.call.function == ".success"):
        return x
    column = as_groups(args.x, args.exprs["x"])
    level = success_of(column) if args.call.function == ".success" else (*column.levels, "")[0]
    return replace(logical(column.shown() == level, column.missing), names=(level,))


def success_of(column: Column) -> str:
    """The level that mosaic counts: TRUE, 1, or else the first."""
    levels = column.as_labels().without_unused().levels
    if set(levels) <= {"TRUE", "FALSE"}:
        return "TRUE"
    return "1" if set(levels) <= {"0", "1"} else levels[0]
