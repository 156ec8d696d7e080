"""What the names in a formula refer to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import field
from itertools import islice
from typing import Any

import numpy as np

from permformula.data.column import Column, logical, numbers
from permformula.data.conversion import SINGLE, to_column
from permformula.data.sources import as_table, dataset, dataset_names, is_file, vector
from permformula.data.spelling import file_table
from permformula.data.table import Table
from permformula.errors import FormulaError, listing, suggestion
from permformula.language.formula import column_names
from permformula.language.syntax import Expr, Name, quoted
from permformula.records import record

_BUILT_IN = {"T": logical(np.ones(1)), "F": logical(np.zeros(1)), "pi": numbers(np.pi)}


@record
class Scope:
    """A column wins over a name in `env`. Nothing else of the caller's is visible."""

    table: Table | None
    env: Mapping[str, Any]
    argument: Table | None  # the table that was passed as `data`
    named: dict[str, Table] = field(default_factory=dict)

    def on(self, table: Table | None) -> Scope:
        return Scope(table, self.env, self.argument, self.named)

    def using(self, table: Expr | None) -> Scope:
        return self if table is None else self.on(self.table_called(table))

    def table_called(self, expr: Expr) -> Table:
        if not isinstance(expr, Name):
            raise expr.error("The name of a table is needed here.")
        if expr.name not in self.named:
            self.named[expr.name] = self._find_table(expr)
        return self.named[expr.name]

    def _find_table(self, expr: Name) -> Table:
        fix = f'Pass it by name: pf.run(formula, env={{"{expr.name}": table}}).'
        if expr.name in self.env:
            return table_for(self.env[expr.name], expr.span.source, self.env)
        if self.argument and (first := [n for n, t in self.named.items() if t is self.argument]):
            raise expr.error(f"{first[0]} and {expr.name} cannot both be the one table given.", fix)
        if self.argument:
            return self.argument
        if expr.name in dataset_names():
            return as_table(dataset(expr.name))
        fix += f" The bundled tables are {listing(dataset_names())}."
        raise expr.error(f"There is no table called {expr.name}.", fix)

    def is_column(self, name: str) -> bool:
        return self.table is not None and name in self.table

    def reads_table(self, expr: Expr) -> bool:
        return any(map(self.is_column, expr.names))

    def is_constant(self, name: str) -> bool:
        if self.is_column(name):
            return False
        return (name in self.env and vector(self.env[name]) is None) or name in _BUILT_IN

    def function(self, name: str) -> Callable[..., Any] | None:
        return self.env[name] if callable(self.env.get(name)) else None

    def lookup(self, expr: Name) -> Column:
        if self.table and expr.name in self.table:
            try:
                return self.table.column(expr.name)
            except FormulaError as error:
                raise expr.error(error.cause, error.fix) from None
        if expr.name in self.env:
            return _from_python(self.env[expr.name], expr)
        if expr.name in _BUILT_IN:
            return _BUILT_IN[expr.name]
        raise expr.error(f"There is no column called {expr.text}.", self._nearest(expr.name))

    def _nearest(self, name: str) -> str:
        words = {"True": "TRUE", "true": "TRUE", "False": "FALSE", "false": "FALSE", "None": "NA"}
        if name in words:
            return f"Formulas follow R: write {words[name]}."
        if name == ".":
            return "A dot stands alone, for all the columns: mean(.) ~ group."
        if not self.table or not self.table.names:
            return "No data was given. Pass a table: pf.run(formula, data)."
        if fix := label_hint(name, self.table.names, self.table.column):
            return fix
        values = [key for key in self.env if not callable(self.env[key])]
        fix = suggestion(name, map(quoted, [*self.table.names, *values]), "columns")
        if fix.startswith("Did"):
            return fix
        return f'{fix} If it is a value of yours, pass it: env={{"{name}": {name}}}.'


def label_hint(name: str, columns: Iterable[str], column: Callable[[str], Column]) -> str:
    """For a name that is a label without its quotes."""
    for own in islice(columns, 200):
        with suppress(FormulaError):
            if name in column(own).levels:
                return f'It is a label of {quoted(own)}, so put it in quotes: "{name}".'
    return ""


def table_for(data: Any, formula: str, env: Mapping[str, Any]) -> Table:
    """A file is read with the formula's names in mind."""
    if formula and is_file(data):
        return file_table(data, column_names(formula), {*env, *_BUILT_IN})
    return as_table(data)


def _from_python(value: Any, expr: Name) -> Column:
    if isinstance(value, SINGLE):
        return to_column([value])
    if (values := vector(value)) is not None:
        return to_column(values)
    fix = (
        f"Call it: {expr.text}(y)."
        if callable(value)
        else "Give a number, a label, a date or a list."
    )
    raise expr.error(f"{expr.text} in env is a {type(value).__name__}, not a value.", fix)
