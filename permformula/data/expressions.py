"""Evaluating column expressions. Nothing here, or anywhere, hands text to Python's `eval`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.data.checks import as_numbers
from permformula.data.column import Column, labelled, logical, numbers
from permformula.data.functions import FUNCTIONS, Arguments
from permformula.data.operators import operate
from permformula.data.scope import Scope
from permformula.data.table import DrawnTable
from permformula.data.users import UsersCall
from permformula.errors import suggestion
from permformula.language.arguments import bind
from permformula.language.mistakes import refuse_foreign_call
from permformula.language.redraws import DRAWS, read_draw
from permformula.language.syntax import Call, Expr, Literal, Name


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
    if scope.cases and "rank" not in call.functions and not scope.reads_table(call):
        scope = replace(scope, cases=None)  # mean(D$y) is of all of D
    if call.function not in FUNCTIONS:
        return _users_call(call, scope).value(scope.cases)
    exprs = _bound(call)
    columns = {name: evaluate(arg, scope) for name, arg in exprs.items()}
    if call.function != "I":
        for name in (name for name, column in columns.items() if column.values.ndim > 1):
            as_numbers(columns[name], exprs[name])
    return FUNCTIONS[call.function].apply(Arguments(call, exprs, columns, scope))


def _bound(call: Call) -> dict[str, Expr]:
    function = FUNCTIONS[call.function]
    if not function.parameters:
        return {str(i): arg for i, arg in enumerate(call.children)}
    return bind(call, function.parameters, needs=function.needs)


def _users_call(call: Call, scope: Scope) -> UsersCall:
    function = scope.function(call.function)
    if function is None:
        refuse_foreign_call(call)
        known = [name for name in (*FUNCTIONS, *scope.env) if not name.startswith(".")]
        fix = suggestion(call.function, known, "functions on columns")
        raise call.error(f"There is no function on columns called {call.function}.", fix)
    return UsersCall(call, function, [evaluate(arg, scope) for arg in call.children])


def whole_column_calls(exprs: Iterable[Expr], scope: Scope) -> list[Call]:
    """The calls whose value in one row depends on the other rows."""

    def reads_other_rows(call: Call) -> bool:
        if call.function == "cut":  # into a number of intervals
            return len(evaluate(_bound(call)["breaks"], scope)) == 1
        if call.function in FUNCTIONS:
            return not FUNCTIONS[call.function].rowwise
        return bool(scope.function(call.function)) and _users_call(call, scope).reads_other_rows()

    return [e for expr in exprs for e in expr.walk() if isinstance(e, Call) and reads_other_rows(e)]
