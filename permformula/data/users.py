"""Calling the functions that users pass in `env`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column, to_column
from permformula.data.scope import Cases
from permformula.data.sources import vector
from permformula.errors import FormulaError
from permformula.language.syntax import Call, Expr
from permformula.records import cached_property, record


def _array(column: Column) -> Array:
    return (column.floats if column.kind == "number" else column.shown()).copy()


def python_value(column: Column) -> Any:
    """What a user's function receives: a copy of the values, or a lone value as itself."""
    if len(column) != 1:
        return _array(column)
    value = column.shown().tolist()[0]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def guarded(function: Callable[..., Any], call: Expr) -> Callable[..., Any]:
    """A user's function, whose failures point at its place in the formula."""

    def run(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except ZeroDivisionError:
            return np.nan
        except Exception as error:
            raise call.error(f"Your function raised {type(error).__name__}: {error}") from error

    return run


@record
class UsersCall:
    """A user's function on columns, with its arguments evaluated."""

    call: Call
    function: Callable[..., Any]
    columns: list[Column]

    @cached_property
    def length(self) -> int:
        return max(map(len, self.columns), default=0)

    def _on(self, rows: Array | None) -> Column:
        values = [
            _array(c.take(rows)) if len(c) == self.length > 1 else python_value(c)
            for c in self.columns
        ]
        unnamed = len(self.call.args)
        keywords = dict(zip(self.call.keywords, values[unnamed:], strict=True))
        result = guarded(self.function, self.call)(*values[:unnamed], **keywords)
        if (found := vector([result] if np.ndim(result) == 0 else result)) is None:
            raise self.call.error(f"{self.call.function}() must return one value for each row.")
        return to_column(found)

    @cached_property
    def _on_all(self) -> Column:
        return self._on(None)

    def reads_other_rows(self) -> bool:
        """Only trying it on some of the rows tells `log(y)` from `y - y.mean()`."""
        if self.length < 2 or len(self._on_all) != self.length:
            return self.length > 1
        trials = []
        for column in (column for column in self.columns if len(column) == self.length):
            order = np.argsort(column.values)
            order = order[~column.missing[order]]
            for rows in (order, order[::-1]):  # each end alone, and many of it beside the other end
                trials += [rows[: len(rows) // 2], np.append(rows[:1].repeat(99), rows[-1:])]
        try:
            return not all(self._on(rows).equals(self._on_all.take(rows)) for rows in trials)
        except FormulaError:  # it needs more rows
            return True

    def value(self, cases: Cases | None) -> Column:
        if cases is None or cases.length != self.length or not self.reads_other_rows():
            return self._on_all
        found = self._on(rows := cases.one_by_one(self.call))
        if len(found) != len(rows) or len(self._on_all) != self.length:
            return found
        values = np.full(self.length, -1 if found.has_levels else np.nan)
        values[rows] = found.values
        return replace(found, values=values)
