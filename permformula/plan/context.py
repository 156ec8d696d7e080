"""What every planner is given, and the rows that it may use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers, refuse_stray_words
from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.errors import FormulaError, counted, listing
from permformula.language.spec import Spec
from permformula.language.syntax import Expr, Name
from permformula.plan.settings import Scheme, Settings
from permformula.records import record
from permformula.statistics.quantity import Quantity

SPELLED_OUT = 100_000  # up to this many cases, counts() simply repeats the rows


@record
class Context:
    spec: Spec
    scope: Scope
    settings: Settings
    inner: Callable[[Spec, Context], Quantity]  # plans an analysis that stands inside this one
    draws: Array | None
    streams: Iterator[int]  # numbers for samplers that must be independent

    @property
    def scheme(self) -> Scheme:
        return self.settings.scheme


@record
class Subset:
    """The rows of one level of `by()`, or of the whole analysis."""

    label: str
    wanted: int  # rows before those with missing values were left out
    rows: Array | None  # None for all of them


class Rows:
    """Applies `where`, `by` and `counts`, and leaves out rows that lack what the design needs."""

    def __init__(self, context: Context, length: int) -> None:
        self.context, self.length = context, length
        self._missing: Array | None = None
        steps, scheme = context.spec.steps, context.scheme
        self.kept = self._kept()
        self.within, self.cluster = (
            self._labels(scheme.arg(name)) for name in ("within", "cluster")
        )
        self.by = self._labels(steps["by"].args["column"] if "by" in steps else None)
        self.counts = self._counts(steps["counts"].args["column"]) if "counts" in steps else None

    def column(self, expr: Expr, scope: Scope | None = None) -> Column:
        """With a value for each row."""
        scope = scope or (
            self.context.scope if self.kept is None else replace(self.context.scope, rows=self.kept)
        )
        column = evaluate(expr, scope)
        if len(column) != self.length:
            raise expr.error(
                f"{expr.label} has {counted(len(column), 'value')}, "
                f"but there are {counted(self.length, 'row')}.",
                "A column is needed here; write its name without quotes."
                if len(column) == 1
                else "",
            )
        return column

    def require(self, column: Column) -> Column:
        """Leave out the rows where this is missing."""
        if np.count_nonzero(column.missing):
            self._missing = (
                column.missing if self._missing is None else self._missing | column.missing
            )
        return column

    def _kept(self) -> Array | None:
        self.kept = None
        for condition in self.context.spec.conditions:
            column = self.column(condition)
            if column.kind != "logical":
                fix = f"Compare it with something, as in where({condition.text} == 1)."
                raise condition.error("where() needs a condition that is TRUE or FALSE.", fix)
            rows = np.flatnonzero(column.values == 1)
            self.kept = (
                rows if self.kept is None else np.intersect1d(self.kept, rows, assume_unique=True)
            )
            if not len(self.kept):
                raise condition.error("No row meets this condition.", self._labels_in(condition))
        return self.kept

    def _labels_in(self, condition: Expr) -> str:
        table = self.context.scope.table
        columns = {n: table.column(n) for n in condition.names if table and n in table}
        return " ".join(
            f"The labels of {name} are {listing(column.levels)}."
            for name, column in columns.items()
            if column.has_levels
        )

    def _labels(self, expr: Expr | None) -> Column | None:
        if expr is None:
            return None
        if getattr(expr, "function", "") == "+":
            expr = expr.call("interaction", *expr.children)
        return self.require(as_groups(self.column(expr), expr, self.kept))

    def _counts(self, expr: Expr) -> Array:
        counts = np.nan_to_num(
            as_numbers(self.require(self.column(expr)), expr, "counts()"), posinf=-1
        )
        if len(wrong := np.flatnonzero((counts < 0) | (counts != np.floor(counts)))):
            cause = (
                "Counts are whole numbers, 0 or more, "
                f"but row {wrong[0] + 1} has {counts[wrong[0]]:g}."
            )
            raise expr.error(cause)
        if counts.sum() > 2**53:
            raise expr.error(f"The counts add up to more than {2**53:,}, which is the limit.")
        return counts.astype(np.int64)

    def subsets(self) -> list[Subset]:
        wanted = self.kept
        if self.counts is not None:
            wanted = self.spelled(wanted)
            wanted = wanted[
                (self.counts[wanted] > 0)
                | (False if self._missing is None else self._missing[wanted])
            ]
        if self.by is None:
            return [self._complete("", wanted)]
        if len(self.by.levels) > limits.ANALYSES:
            cause = (
                f"by() would make {len(self.by.levels):,} analyses; "
                f"the limit is {limits.ANALYSES:,}."
            )
            raise self.context.spec.steps["by"].call.error(cause)
        wanted = self.spelled(wanted)
        codes = self.by.values[wanted]
        order = np.argsort(codes, kind="stable")
        each = np.split(wanted[order], np.searchsorted(codes[order], range(len(self.by.levels))))[
            1:
        ]
        found = [
            self._complete(label, rows)
            for label, rows in zip(self.by.levels, each, strict=True)
            if len(rows)
        ]
        if found:  # rows with no level belong to none, but are left out all the same
            found[0] = replace(found[0], wanted=found[0].wanted + int((codes < 0).sum()))
        return found or [Subset("", len(wanted), wanted[:0])]

    def _complete(self, label: str, rows: Array | None) -> Subset:
        wanted = self.length if rows is None else len(rows)
        if self._missing is not None:
            rows = np.flatnonzero(~self._missing) if rows is None else rows[~self._missing[rows]]
        return Subset(label, wanted, rows)

    def spelled(self, rows: Array | None) -> Array:
        return np.arange(self.length) if rows is None else rows

    def cases(self, rows: Array | None, one_by_one: bool) -> tuple[Array | None, Array | None]:
        """Rows and their counts; or, where few or needed `one_by_one`, a row for each case."""
        if self.counts is None:
            return rows, None
        rows = self.spelled(rows)
        counts = self.counts[rows]
        if counts.sum() > SPELLED_OUT and not one_by_one:
            return rows, counts
        if counts.sum() > limits.EXPANDED_ROWS:
            raise self.context.spec.steps["counts"].call.error(
                "This analysis needs a row for each case, "
                f"and {counts.sum():,} is over the limit of "
                f"{limits.EXPANDED_ROWS:,}.",
                "Shuffling or resampling plain groups takes any number of cases.",
            )
        return rows.repeat(counts), None


class TooLittleError(FormulaError):
    """Too little data for one part of an analysis. Among several, it spoils only that part."""


def too_little(expr: Expr, cause: str, fix: str = "") -> TooLittleError:
    return TooLittleError(cause, fix, expr.span)


def every_number(dot: Expr, context: Context) -> tuple[list[str], Array]:
    """What a dot stands for."""
    table = context.scope.table
    names, matrix, others = (
        table.numeric(context.spec.mentioned) if table else ([], np.empty(0), [])
    )
    for name in others:
        assert table
        refuse_stray_words(table.column(name), Name(dot.span, name))
    if not names:
        raise dot.error("There are no numeric columns left for the dot to stand for.")
    return names, matrix


def patterns(present: Array) -> list[tuple[Array, Array | None]]:
    """Sets of columns that are present in the same rows, and which rows; None for all."""
    if np.count_nonzero(present) == present.size:
        return [(np.arange(len(present)), None)]
    alike: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(present, axis=1)):
        alike.setdefault(pattern.tobytes(), []).append(column)
    return [(np.array(columns), np.flatnonzero(present[columns[0]])) for columns in alike.values()]
