"""The rows that an analysis uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers
from permformula.data.column import Column
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.data.scope import Cases, Scope
from permformula.errors import FormulaError, counted, listing
from permformula.language.syntax import Expr
from permformula.plan.context import Context
from permformula.records import record

T = TypeVar("T")
SPELLED_OUT = 100_000  # up to this many cases, counts() simply repeats the rows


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
        self.scope = context.scope
        self.kept: Array | None = None
        self.counts = self._counts(steps["counts"].args["column"]) if "counts" in steps else None
        self._keep(None)
        for conditions in context.spec.filters:
            self._keep(self._meeting(conditions))
        if self.counts is not None and self.kept is not None:  # as in counts(k / min(k))
            self.scope = self.scope_on(self.kept)
            self.counts = self._counts(steps["counts"].args["column"])
            self._keep(self.kept)
        if (model := context.spec.model) and model.subset:
            self.kept = self._meeting([model.subset])
        self.within, self.cluster = (
            self._labels(scheme.arg(name)) for name in ("within", "cluster")
        )
        self.by = self._labels(steps["by"].args["column"] if "by" in steps else None)
        self._unplaced = self._missing

    def _keep(self, rows: Array | None) -> None:
        self.kept = rows
        if rows is not None or self.counts is not None:
            rows = self.spelled(rows)
            self.scope = self.scope_on(rows, None if self.counts is None else self.counts[rows])

    def scope_on(self, rows: Array, counts: Array | None = None) -> Scope:
        """In which functions of a whole column look at these cases alone."""
        return replace(self.scope, cases=Cases(self.length, rows, counts))

    def column(self, expr: Expr, scope: Scope | None = None) -> Column:
        """With a value for each row."""
        column = evaluate(expr, scope or self.scope)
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

    def _meeting(self, conditions: Iterable[Expr]) -> Array:
        kept = self.spelled(self.kept)
        for condition in conditions:
            column = self.column(condition)
            if column.kind != "logical":
                fix = f"Compare it with something, as in where({condition.text} == 1)."
                raise condition.error("where() needs a condition that is TRUE or FALSE.", fix)
            if not len(kept := kept[column.values[kept] == 1]):
                raise condition.error("No row meets this condition.", self._labels_in(condition))
        return kept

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
        firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        each = zip(codes[order[firsts]].tolist(), np.split(wanted[order], firsts)[1:], strict=True)
        found = [self._complete(self.by.levels[code], rows) for code, rows in each]
        if found:  # rows with no level belong to none, but are left out all the same
            found[0] = replace(found[0], wanted=found[0].wanted + int((codes < 0).sum()))
        return found or [Subset("", len(wanted), wanted[:0])]

    def levels(
        self, exprs: Iterable[Expr], whole: T, read: Callable[[Rows], T]
    ) -> list[tuple[T, Subset]]:
        """Each subset with what was read for the `whole`; or read again, if its values differ."""
        subsets = self.subsets()
        if not (
            self.by and subsets[0].label in self.by.levels and whole_column_calls(exprs, self.scope)
        ):
            return [(whole, subset) for subset in subsets]
        found, kept = [], self.spelled(self.kept)
        seen = self.scope.cases.rows if self.scope.cases else self.spelled(None)
        for subset in subsets:
            own, inside = copy(self), self.by.values == self.by.levels.index(subset.label)
            own._keep(seen[inside[seen]])
            own.kept, own._missing = kept[inside[kept]], self._unplaced
            try:
                found.append((read(own), replace(own.subsets()[0], wanted=subset.wanted)))
            except FormulaError:  # the whole passed, so this level has too few rows to give values
                found.append((whole, replace(subset, rows=kept[:0])))
        return found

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


def patterns(present: Array) -> list[tuple[Array, Array | None]]:
    """Sets of columns that are present in the same rows, and which rows; None for all."""
    if np.count_nonzero(present) == present.size:
        return [(np.arange(len(present)), None)]
    alike: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(present, axis=1)):
        alike.setdefault(pattern.tobytes(), []).append(column)
    return [(np.array(columns), np.flatnonzero(present[columns[0]])) for columns in alike.values()]
