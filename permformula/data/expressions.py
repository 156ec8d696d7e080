"""Evaluating column expressions. Nothing here, or anywhere, hands text to Python's `eval`."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.data import wholes as wholes  # adds its functions to the table
from permformula.data.checks import as_numbers
from permformula.data.column import Column, labelled, logical, numbers
from permformula.data.conversion import to_column
from permformula.data.functions import FUNCTIONS, Arguments, concatenated
from permformula.data.operators import operate
from permformula.data.scope import Scope
from permformula.data.users import called, python_value
from permformula.errors import TooLittleError, suggestion
from permformula.language.arguments import bind
from permformula.language.mistakes import refuse_foreign_call
from permformula.language.redraws import DRAWS, read_draw
from permformula.language.syntax import Call, Expr, Literal, Name

_BY_ROW = ("x", "yes", "no", "within")  # the parameters that take a value for each row
_ELSEWHERE = ("$", "nrow")  # these name a table of their own


def evaluate(expr: Expr, scope: Scope) -> Column:
    """A value for every row of the scope's table, or just one."""
    if scope.table and expr in scope.table.values:
        return scope.table.values[expr]
    if isinstance(expr, Name):
        return scope.lookup(expr)
    if isinstance(expr, Literal):
        if isinstance(expr.value, str):
            return labelled(np.zeros(1, int), [expr.value])
        if isinstance(expr.value, float):
            return numbers(expr.value) if expr.whole is None else to_column([expr.whole])
        return logical(np.array([bool(expr.value)]), expr.value is None)
    if not isinstance(expr, Call):
        raise expr.error("A column is needed here.")
    if scope.table and scope.table.stack and sight(expr, scope) in ("table", "cases"):
        return _on_each_resample(expr, scope)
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
            f"{call.function} cannot be used in a column.", fix if call.function == "[" else ""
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
    function, exprs, columns, size = FUNCTIONS[call.function], _bound(call), {}, 0
    for name, expr in exprs.items():
        columns[name] = column = evaluate(expr, scope)
        if column.values.ndim > 1 and call.function not in ("I", "fixed"):
            as_numbers(column, expr)
        if call.function == "c" and (size := size + len(column)) > limits.EXPANDED_ROWS:
            raise call.error(f"This has over {limits.EXPANDED_ROWS:,} values, which is the limit.")
    table = scope.table if "x" in exprs and reads_rows(exprs["x"], scope) else None
    args = Arguments(call, exprs, columns, table)
    if function.settles and table and table.stack:
        args = replace(args, on_data=evaluate(call, scope.on(table.stack.data)))
    return function.apply(args)


def _bound(call: Call) -> dict[str, Expr]:
    function = FUNCTIONS[call.function]
    if not function.parameters:
        return {str(i): arg for i, arg in enumerate(call.children)}
    return bind(call, function.parameters, needs=function.needs)


def _users_call(call: Call, scope: Scope) -> Column:
    function = scope.function(call.function)
    if function is None:
        refuse_foreign_call(call)
        known = [name for name in (*FUNCTIONS, *scope.env) if not name.startswith(".")]
        fix = suggestion(call.function, known, "functions on columns")
        raise call.error(f"There is no function on columns called {call.function}.", fix)
    values = [python_value(evaluate(a, scope), _is_column(a, scope)) for a in call.children]
    return called(function, call, values)


def _is_column(expr: Expr, scope: Scope) -> bool:
    """Even in a table of one row, it is an array."""
    return isinstance(expr, Name) and scope.is_column(expr.name)


def _on_each_resample(call: Call, scope: Scope) -> Column:
    """For what cannot take them all at once. It is missing in a resample that has too little."""
    assert scope.table and scope.table.stack
    stack, table = scope.table.stack, scope.table.changed(stack=None)
    on_data, pieces = evaluate(call, scope.on(stack.data)), []
    gap = np.full((1, *on_data.values.shape[1:]), -1 if on_data.has_levels else np.nan)
    for rows in np.split(np.arange(table.length), stack.edges[1:-1]):
        try:
            column = evaluate(call, scope.on(table.take(rows)))
        except TooLittleError:
            column = replace(on_data, values=gap)
        if len(column) not in (1, len(rows)):
            raise call.error(f"{call.function}() must give one value for each row of a resample.")
        if call.function == "cut" and len(column.levels) == len(on_data.levels):
            column = replace(column, levels=on_data.levels)  # its ends move; its meaning does not
        pieces.append(column if len(column) == len(rows) else column.take(0 * rows))
    if all(piece.levels == on_data.levels for piece in pieces):
        values = np.concatenate([piece.values for piece in pieces])
        return replace(on_data, values=values, noise=max(piece.noise for piece in pieces))
    return concatenated(pieces, call)


def reads_rows(expr: Expr, scope: Scope, held: Collection[Expr] = ()) -> bool:
    """Whether its value follows the table's rows. What is `held` is taken as a constant."""
    table = scope.table
    if table is None or expr in held:
        return False
    if expr in table.values:
        return len(table.values[expr]) == table.length
    if isinstance(expr, Name):
        return expr.name in table
    if isinstance(expr, Call) and expr.function in DRAWS:
        return reads_rows(read_draw(expr)[0], scope, held)
    if isinstance(expr, Call) and expr.function in _ELSEWHERE:
        return False
    return any(reads_rows(child, scope, held) for child in expr.children)


def row_arguments(call: Call) -> list[Expr]:
    """Those that are matched row by row. The others are options, or are taken whole."""
    if call.function in DRAWS:
        return [read_draw(call)[0]]
    if call.function in (*_ELSEWHERE, ":", "c", "rep"):
        return []
    if call.function == "%in%":
        return [call.args[0]]
    if call.function in FUNCTIONS and FUNCTIONS[call.function].parameters:
        return [arg for name, arg in _bound(call).items() if name in _BY_ROW]
    return list(call.children)


def sight(call: Call, scope: Scope, held: Collection[Expr] = ()) -> str:
    """What a call looks at to give one row its value.

    "row": that row alone. "sets": the others too, and it can take a stack of resamples at once.
    "table": the same, one table at a time. "cases": the same, and it needs a row for each case.
    """
    if call.function in DRAWS or not reads_rows(call, scope):
        return "row"
    by_row = row_arguments(call)
    if any(reads_rows(arg, scope, held) for arg in call.children if arg not in by_row):
        return "cases"
    if call.function == "cut" and len(evaluate(_bound(call)["breaks"], scope)) == 1:
        return "table"
    if call.function in FUNCTIONS:
        return FUNCTIONS[call.function].sees
    function = scope.function(call.function)
    return "row" if function is None or isinstance(function, np.ufunc) else "cases"


def whole_column_calls(expr: Expr, scope: Scope, held: Collection[Expr] = ()) -> Iterator[Call]:
    """Those whose value in one row depends on the other rows, but for any in the parts `held`."""
    if isinstance(expr, Call) and expr not in held:
        if sight(expr, scope, held) != "row":
            yield expr
        for child in expr.children:
            yield from whole_column_calls(child, scope, held)
