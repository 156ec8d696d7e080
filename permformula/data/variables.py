"""The variables of an analysis: column expressions, each read in the way that its use needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers, refuse_padded_twins, refuse_stray_words
from permformula.data.column import Column, numbers
from permformula.data.dates import days_since_1970
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.data.functions import crossed
from permformula.data.scope import Scope
from permformula.errors import counted
from permformula.language.syntax import Call, Expr, Name, as_call, unbracketed
from permformula.records import cached_property, record


def by_row(expr: Expr, scope: Scope) -> Column:
    column, length = evaluate(expr, scope), scope.table.length if scope.table else 0
    if len(column) != length:
        raise expr.error(
            f"{expr.label} has {counted(len(column), 'value')}, but there are "
            f"{counted(length, 'row')}.",
            "A column is needed here; write its name without quotes." if len(column) == 1 else "",
        )
    return column


@record
class Variable:
    """One column; or several responses side by side, which each get a row of the result."""

    exprs: tuple[Expr, ...]

    has_own_gaps = False  # each of several is analysed on its own complete rows
    keeps_levels = False  # even those that no row has

    def __eq__(self, other: object) -> bool:
        """One place in the formula, read in one way."""
        return (
            isinstance(other, Variable) and type(other) is type(self) and other.exprs == self.exprs
        )

    def __hash__(self) -> int:
        return hash(self.exprs)

    @property
    def expr(self) -> Expr:
        return self.exprs[0]

    @property
    def is_several(self) -> bool:
        return len(self.exprs) > 1

    @property
    def names(self) -> list[str]:
        return [expr.label for expr in self.exprs]

    @property
    def scores(self) -> dict[int, Call]:
        """The calls, by column, that are taken once the rows are settled."""
        return {}

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        return column

    def read(self, scope: Scope) -> Column:
        columns = [self.converted(by_row(expr, scope), expr, scope) for expr in self.exprs]
        if len(columns) == 1:
            return columns[0]
        values = np.array([np.where(c.missing, np.nan, c.floats) for c in columns])
        return Column("number", values.T, noise=max(c.noise for c in columns), names=(*self.names,))

    def scored(self, column: Column, scope: Scope, columns: Array | None) -> Column:
        """Ranks of ranks are those of the values themselves."""
        assert scope.table
        values = np.column_stack([column.values])
        for at, own in enumerate(
            columns.tolist() if self.is_several and columns is not None else range(len(self.exprs))
        ):
            if call := self.scores.get(own):
                table = scope.table.with_values({call.children[0]: numbers(values[:, at])})
                values[:, at] = evaluate(call, scope.on(table)).values
        return replace(column, values=values.reshape(column.values.shape))

    def is_rowwise(self, scope: Scope) -> bool:
        return not any(any(whole_column_calls(expr, scope)) for expr in self.exprs)

    def sources(self, scope: Scope) -> list[str]:
        """The table's columns that it is made from."""
        return [name for expr in self.exprs for name in expr.names if scope.is_column(name)]

    def parts(self, column: Column) -> dict[str, Column]:
        """As the columns of a table."""
        if column.values.ndim == 1:
            return {" + ".join(self.names): column}
        lead = "" if self.is_several else self.expr.label
        each = zip(column.names, column.values.T, strict=True)
        return {lead + name: numbers(values) for name, values in each}


@record
class Numbers(Variable):
    use: str = ""  # what needs them

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        values = as_numbers(column, expr, self.use)
        if values is column.values and column.kind == "number":
            return column
        return numbers(values, column.noise)


@record
class Scores(Numbers):
    """What a summary reads."""

    has_own_gaps = True

    @cached_property
    def scores(self) -> dict[int, Call]:
        calls = (as_call(unbracketed(expr), "rank") for expr in self.exprs)
        return {at: call for at, call in enumerate(calls) if call}


@record
class Covariate(Scores):
    """The x of a slope or a correlation, where a date counts days."""

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if column.kind == "date":
            return days_since_1970(column, expr)
        return super().converted(column, expr, scope)


@record
class Dot(Variable):
    """Every numeric column that the formula does not name."""

    columns: tuple[str, ...]
    matrix: Array  # on all the rows of the source

    has_own_gaps = True

    @classmethod
    def of(cls, dot: Expr, scope: Scope, named: frozenset[str]) -> Dot:
        names, matrix, others = scope.table.numeric(named) if scope.table else ([], np.empty(0), [])
        for name in others:
            written = Name(dot.span, name)
            refuse_stray_words(scope.lookup(written), written)
            refuse_padded_twins(scope.lookup(written), written)
        if not names:
            raise dot.error("There are no numeric columns left for the dot to stand for.")
        return cls((dot,), tuple(names), matrix)

    @property
    def is_several(self) -> bool:
        return True

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def read(self, scope: Scope) -> Column:
        assert scope.table
        rows = scope.table.rows
        matrix = self.matrix if rows is None else self.matrix.take(rows, axis=1)
        return Column("number", matrix.T, names=self.columns)

    def sources(self, scope: Scope) -> list[str]:
        return self.names


@record
class Factor(Variable):
    """Labels; of several columns, their cells."""

    @property
    def is_several(self) -> bool:
        return False

    @property
    def label(self) -> str:
        return " + ".join(self.names)

    def read(self, scope: Scope) -> Column:
        return crossed([self.converted(by_row(expr, scope), expr, scope) for expr in self.exprs])

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        return as_groups(column, expr)
