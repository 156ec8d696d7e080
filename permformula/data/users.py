"""Calling the functions that users pass in `env`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from permformula.data.column import Column
from permformula.data.conversion import to_column
from permformula.data.sources import vector
from permformula.errors import TooLittleError
from permformula.language.syntax import Call, Expr


def python_value(column: Column, is_rows: bool = False) -> Any:
    """What a user's function receives: a copy of the values, or a lone value as itself."""
    if is_rows or len(column) != 1:
        if column.has_levels or column.is_long:
            return column.shown().copy()
        is_truth = column.kind == "logical" and not column.missing.any()  # bool has no NA
        return column.shown() if is_truth else column.floats.copy()
    value = column.shown().tolist()[0]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def guarded(function: Callable[..., Any], call: Expr, /, *args: Any, **keywords: Any) -> Any:
    """A failure points at its place in the formula, and spoils only the table that it was on."""
    try:
        return function(*args, **keywords)
    except ZeroDivisionError:
        return np.nan
    except Exception as error:
        cause = f"Your function raised {type(error).__name__}: {error}"
        raise TooLittleError(cause, "", call.span) from error


def called(function: Callable[..., Any], call: Call, values: list[Any]) -> Column:
    """`values` has one for each of the call's arguments."""
    unnamed = len(call.args)
    keywords = dict(zip(call.keywords, values[unnamed:], strict=True))
    result = guarded(function, call, *values[:unnamed], **keywords)
    if (found := vector([result] if np.ndim(result) == 0 else result)) is None:
        raise call.error(f"{call.function}() must return one value for each row.")
    return to_column(found)
