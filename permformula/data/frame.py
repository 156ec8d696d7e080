"""From a table to the variables of an analysis, table to table and always in this order:

    outside vectors, counts, where, by, evaluate, subset, drop missing, pairs, scores

No stage is told which rows to look at, so none can see a row that an earlier one left out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.data.checks import as_logical, as_numbers, refuse_infinite
from permformula.data.column import Column
from permformula.data.expressions import (
    evaluate,
    reads_rows,
    row_arguments,
    sight,
    whole_column_calls,
)
from permformula.data.scope import Scope
from permformula.data.table import Stack, Table, split
from permformula.data.variables import Variable, by_row
from permformula.errors import FormulaError, listing
from permformula.language.redraws import DRAWS
from permformula.language.syntax import Call, Expr, Name, is_dot
from permformula.records import cached_property, record


def with_outside_vectors(scope: Scope, exprs: Sequence[Expr]) -> Scope:
    """Vectors with a value for each row become columns. With no table, they are the table."""
    table = scope.table
    if table is None or not any(is_dot(e) or scope.reads_table(e) for e in exprs):
        length = len(evaluate(exprs[0], scope)) if exprs[0].names or exprs[0].functions else None
        if table is None or length not in (None, table.length):
            table = Table(length or 0)
    found: dict[Expr, Column] = {}

    beside_table = table is scope.table

    def bind(expr: Expr) -> None:
        inside = row_arguments(expr) if isinstance(expr, Call) else []
        is_outside = not scope.reads_table(expr) and expr.functions.isdisjoint(DRAWS)
        if is_outside and (beside_table or not inside):
            if len(column := evaluate(expr, scope)) != table.length:
                return  # as mean(D$y) in y - mean(D$y), it is taken whole
            if not inside:
                found[expr] = column
        for child in inside:
            bind(child)

    for expr in exprs:
        if not is_dot(expr) and not (isinstance(expr, Name) and expr.name in table):
            bind(expr)
    return scope.on(table.with_values(found))


def with_counts(scope: Scope, expr: Expr, exprs: Iterable[Expr]) -> tuple[Scope, int]:
    """Counts are repeated rows. They stay as counts if all of `exprs` can weigh rows by them.

    Also gives the number of rows that have no count.
    """
    assert scope.table
    column = by_row(expr, scope)
    counts = np.nan_to_num(as_numbers(column, expr, "counts()"), posinf=-1)
    if len(wrong := np.flatnonzero((counts < 0) | (counts != np.floor(counts)))):
        raise expr.error(
            f"Counts are whole numbers, 0 or more, but row {wrong[0] + 1} has {counts[wrong[0]]:g}."
        )
    if counts.sum() > 2**53:
        raise expr.error(f"The counts add up to more than {2**53:,}, which is the limit.")
    table = scope.table.changed(counts=counts.astype(np.int64))
    calls = (call for expr in exprs for call in whole_column_calls(expr, scope))
    if any(sight(call, scope) == "cases" for call in calls):
        table = table.take(_each_case(counts.astype(np.int64), expr)).changed(counts=None)
    return scope.on(table), int(column.missing.sum())


def _each_case(counts: Array, place: Expr) -> Array:
    if counts.sum() > limits.EXPANDED_ROWS:
        raise place.error(
            f"This analysis needs a row for each case, and {counts.sum():,} is over the limit of "
            f"{limits.EXPANDED_ROWS:,}.",
            "Shuffling or resampling plain groups takes any number of cases.",
        )
    return np.arange(len(counts)).repeat(counts)


def where(scope: Scope, conditions: Iterable[Expr]) -> Scope:
    """The conditions all look at the same rows."""
    assert scope.table
    kept = np.ones(scope.table.length, bool)
    for condition in conditions:
        kept &= is_met(condition, by_row(condition, scope))
        if not kept.any():
            columns = {n: scope.table.column(n) for n in condition.names if n in scope.table}
            known = (
                f"The labels of {n} are {listing(c.levels)}."
                for n, c in columns.items()
                if c.has_levels
            )
            raise condition.error("No row meets this condition.", " ".join(known))
    return scope.on(scope.table.take(np.flatnonzero(kept)))


def is_met(condition: Expr, column: Column) -> Array:
    column = as_logical(column)
    if column.kind != "logical":
        fix = f"Compare it with something, as in where({condition.text} == 1)."
        raise condition.error("where() needs a condition that is TRUE or FALSE.", fix)
    return column.values == 1


@record
class Frame:
    """The variables of an analysis, aligned, on some of the rows that they were worked out on."""

    scope: Scope
    values: dict[Variable, Column]
    counts: Array | None = None
    left_out: int = 0  # rows with missing values
    rows: Array | None = None  # those of `whole`; None for all
    whole: Frame | None = None  # before any row was dropped
    columns: Array | None = None  # which of several responses; None for all
    among: tuple[Frame, Array, int] | None = None  # all responses' frame, these rows, its stream
    problem: str = ""  # why some variable has no values here

    def __getitem__(self, variable: Variable) -> Column:
        return self.values[variable]

    @property
    def length(self) -> int:
        assert self.scope.table
        return self.scope.table.length if self.rows is None else len(self.rows)

    @property
    def cases(self) -> int:
        return self.length if self.counts is None else int(self.counts.sum())

    @cached_property
    def table(self) -> Table:
        assert self.scope.table
        table = self.scope.table.take(self.rows)
        return table if table.counts is self.counts else table.changed(counts=self.counts)

    def matrix(self, variable: Variable) -> Array:
        """Columns by rows."""
        values = self[variable].floats
        return values[None] if values.ndim == 1 else np.ascontiguousarray(values.T)

    def read(self, variable: Variable, scope: Scope | None = None) -> Column:
        """Another variable on these rows, worked out as the others were."""
        column = variable.read(scope or self.scope)
        return _narrowed(variable, column, self.columns).take(self.rows)

    def with_values(self, values: dict[Variable, Column]) -> Frame:
        return replace(self, values=self.values | values)

    def without(self, stale: Collection[Variable]) -> Frame:
        return replace(self, values={v: c for v, c in self.values.items() if v not in stale})

    def evaluated(self, variables: Iterable[Variable]) -> Frame:
        found = {v: self.read(v) for v in variables if v not in self.values}
        return self.with_values(found) if found else self

    def take(self, rows: Array | None, missing: int = 0) -> Frame:
        if rows is None:
            return self
        return Frame(
            self.scope,
            {variable: column.take(rows) for variable, column in self.values.items()},
            None if self.counts is None else self.counts[rows],
            self.left_out + missing,
            rows if self.rows is None else self.rows[rows],
            self.whole or self,
            self.columns,
        )

    def alone(self) -> Frame:
        """As a table of its own: whatever is worked out next sees these rows only."""
        return Frame(self.scope.on(self.table), self.values, self.counts, columns=self.columns)

    def split(self, by: Variable) -> Iterator[tuple[str, Frame]]:
        labels = self[by]
        cases = labels.values if self.counts is None else labels.values[self.counts > 0]
        used, left_out = (set(np.unique(cases).tolist()), self.left_out + int(labels.missing.sum()))
        for code, rows in split(labels.values).items():
            if code in used:
                yield labels.levels[code], replace(self.take(rows).alone(), left_out=left_out)
                left_out = 0  # rows with no level belong to none, so the first reports them

    def complete(self, variables: Iterable[Variable]) -> Frame:
        """Without the rows that lack one of these, or that stand for no case."""
        gaps = [self[v].missing for v in variables if np.count_nonzero(self[v].missing)]
        if not gaps and (self.counts is None or self.counts.all()):
            return self
        missing = np.logical_or.reduce([np.zeros(self.length, bool), *gaps])
        counted = True if self.counts is None else self.counts > 0
        return self.take(np.flatnonzero(~missing & counted), int((missing & counted).sum()))

    def narrowed(self, columns: Array) -> Frame:
        """With these of the several responses."""
        values = {v: _narrowed(v, column, columns) for v, column in self.values.items()}
        chosen = columns if self.columns is None else self.columns[columns]
        return replace(self, values=values, whole=self.whole or self, columns=chosen)

    def scored(self) -> Frame:
        """An outermost `rank` is taken again, among the rows that are left."""
        if self.rows is None or not any(variable.scores for variable in self.values):
            return self
        scope = self.scope.on(self.table)
        return self.with_values(
            {v: v.scored(c, scope, self.columns) for v, c in self.values.items() if v.scores}
        )

    def settled(self) -> Frame:
        """Once its rows are final: with its scores, and without the levels that no row has."""
        labels = (
            v for v, column in self.values.items() if column.has_levels and not v.keeps_levels
        )
        return self.with_values({v: self[v].without_unused() for v in labels}).scored()

    def case_by_case(self, place: Expr) -> Frame:
        if self.counts is None:
            return self
        return replace(self.take(_each_case(self.counts, place)), counts=None)

    def refuse_infinite(self, variable: Variable) -> None:
        column = self[variable]
        if column.has_levels or not np.count_nonzero(np.isinf(column.values)):
            return
        for name, part in variable.parts(column).items():
            written = (expr for expr in variable.exprs if expr.label == name)
            refuse_infinite(
                part.values, next(written, Name(variable.expr.span, name)), self.table.rows
            )

    def holding(self, exprs: Iterable[Expr]) -> Frame:
        """In whose resamples these parts keep the values that they have on the data."""
        assert self.scope.table
        if not (values := {expr: evaluate(expr, self.scope) for expr in exprs}):
            return self
        return replace(self, scope=self.scope.on(self.scope.table.with_values(values)))

    def redrawn(
        self,
        rows: Array | None = None,
        moving: Collection[Variable] = (),
        taken: Array | None = None,
        resamples: Array | None = None,
        size: int = 1,
    ) -> Frame:
        """A new table of these rows, in which the `moving` variables come from the rows `taken`.

        `resamples` says which of `size` stacked resamples each row is in.
        """
        table, values = self.table.changed(), self.take(rows).values
        if taken is None:
            table = table.take(rows)
        else:
            staying = {n for v in values if v not in moving for n in v.sources(self.scope)}
            names = {name for v in moving for name in v.sources(self.scope)} - staying
            table = table.moving(names, rows, taken)
            values = values | {variable: self[variable].take(taken) for variable in moving}
        if resamples is not None:
            assert self.scope.table
            table = table.changed(stack=Stack(resamples, size, self.scope.table))
        return Frame(self.scope.on(table), values, table.counts, columns=self.columns)

    def changed(self, values: dict[Expr | str, Column], stale: Collection[Variable] = ()) -> Frame:
        """With new values in its table, and without the variables that those put out of date."""
        scope = self.scope.on(self.table.with_values(values))
        return replace(self.alone().without(stale), scope=scope)

    def as_pandas(self) -> pd.DataFrame:
        """The table, and a column for each variable that could not be worked out from it."""
        named: dict[Expr | str, Column] = {
            k: c for k, c in self.table.values.items() if isinstance(k, str)
        }
        table = self.table.changed(stack=None, values=named)
        # Bare columns come first, as the expressions may read them.
        for variable in sorted(self.values, key=lambda own: all(e.functions for e in own.exprs)):
            bare = Frame(self.scope.on(table), {}, columns=self.columns)
            if not _follows(variable, self[variable], bare):
                table = table.changed(values={**table.values, **variable.parts(self[variable])})
        return table.frame


def _narrowed(variable: Variable, column: Column, columns: Array | None) -> Column:
    if columns is None or not variable.is_several or len(columns) == len(column.names):
        return column
    names = tuple(column.names[c] for c in columns.tolist())
    return replace(column, values=column.values.T[columns].T, names=names)


def _follows(variable: Variable, column: Column, frame: Frame) -> bool:
    if not all(is_dot(expr) or reads_rows(expr, frame.scope) for expr in variable.exprs):
        return False
    try:
        return frame.read(variable).equals(column)
    except FormulaError:
        return False
