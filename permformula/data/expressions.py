"""Evaluating column expressions. Nothing here, or anywhere, hands text to Python's `eval`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from permformula import limits
from permformula.data.checks import as_numbers
from permformula.data.column import Column, labelled, logical, numbers, to_column
from permformula.data.functions import FUNCTIONS, Arguments
from permformula.data.operators import operate
from permformula.data.scope import Scope
from permformula.data.table import DrawnTable, vector
from permformula.errors import suggestion
from permformula.language.arguments import bind
from permformula.language.mistakes import refuse_foreign_call
from permformula.language.redraws import DRAWS, read_draw
from permformula.language.syntax import Call, Expr, Literal, Name

WHOLE_COLUMN = frozenset(name for name, function in FUNCTIONS.items() if not function.rowwise)


def evaluate(expr: Expr, scope: Scope) -> Column:
    """A value for every row of the table, or just one."""
    if scope.stand_ins and expr.key in scope.stand_ins:
        return scope.stand_ins[expr.key]
    if isinstance(table := scope.table, DrawnTable) and not scope.reads_table(expr):
        # Values from elsewhere are not worked out again, but each stays with its row.
        column = evaluate(expr, replace(scope, table=table.whole))
        return column.take(table.rows) if len(column) == table.whole.length else column
    if isinstance(expr, Name):
        return scope.lookup(expr)
    if isinstance(expr, Literal):
        if isinstance(expr.value, str):
            return labelled(np.zeros(1, int), [expr.value])
        if isinstance(expr.value, float):
            return numbers(expr.value)
        return logical(np.array([bool(expr.value)]), expr.value is None)
    if not isinstance(expr, Call):
        raise expr.error("A column is needed here.")
    with np.errstate(all="ignore"):
        return _operator(expr, scope) if expr.is_operator else _call(expr, scope)


def _operator(call: Call, scope: Scope) -> Column:
    if call.function == "(":
        return evaluate(call.args[0], scope)
    if call.function == "$":
        name = call.args[1]
        assert isinstance(name, Literal)
        return replace(scope.using(call.args[0]), env={}).lookup(Name(name.span, str(name.value)))
    if call.function in "~[":
        fix = "To keep some rows, write | where(condition), or data = filter(D, condition)."
        raise call.error(
            f"{call.function} cannot be used in a column.", fix * (call.function == "[")
        )
    columns = [evaluate(arg, scope) for arg in call.args]
    return _sequence(call, columns) if call.function == ":" else operate(call, columns)


def _sequence(call: Call, ends: list[Column]) -> Column:
    if any(len(end) != 1 for end in ends):
        raise call.error("Here : makes a sequence, such as 1:6.", "To cross groups, write a + b.")
    first, last = (as_numbers(end, arg)[0] for end, arg in zip(ends, call.args, strict=True))
    if not abs(last - first) < limits.EXPANDED_ROWS:
        raise call.error(f"A sequence may have at most {limits.EXPANDED_ROWS:,} values.")
    return numbers(first + np.sign(last - first) * np.arange(int(abs(last - first)) + 1))


def _call(call: Call, scope: Scope) -> Column:
    if call.function in DRAWS:  # with the randomness switched off
        return evaluate(read_draw(call)[0], scope)
    if call.function == "nrow":
        return numbers(scope.table_called(bind(call, ("table",), needs=1)["table"]).length)
    if call.function not in FUNCTIONS:
        return _users_call(call, scope)
    function = FUNCTIONS[call.function]
    exprs = {str(i): arg for i, arg in enumerate(call.children)}
    if function.parameters:
        exprs = bind(call, function.parameters, needs=function.needs)
    columns = {name: evaluate(arg, scope) for name, arg in exprs.items()}
    if call.function != "I":
        for name in (name for name, column in columns.items() if column.values.ndim > 1):
            as_numbers(columns[name], exprs[name])
    return function.apply(Arguments(call, exprs, columns, scope))


def _users_call(call: Call, scope: Scope) -> Column:
    function = scope.function(call.function)
    if function is None:
        refuse_foreign_call(call)
        known = [name for name in (*FUNCTIONS, *scope.env) if not name.startswith(".")]
        fix = suggestion(call.function, known, "functions on columns")
        raise call.error(f"There is no function on columns called {call.function}.", fix)
    args = [python_value(evaluate(arg, scope)) for arg in call.args]
    keywords = {name: python_value(evaluate(arg, scope)) for name, arg in call.keywords.items()}
    result = guarded(function, call)(*args, **keywords)
    values = vector([result] if np.ndim(result) == 0 else result)
    if values is None:
        raise call.error(f"{call.function}() must return one value for each row.")
    return to_column(values)


def python_value(column: Column) -> Any:
    """What a user's function receives: a copy of the values, or a lone value as itself."""
    if len(column) != 1:
        return (column.floats if column.kind == "number" else column.shown()).copy()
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
