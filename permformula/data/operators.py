"""Arithmetic and logic on columns: exact on decimals, and with R's rules for NA."""

from dataclasses import replace

import numpy as np

from permformula.arrays import EPS, Array
from permformula.data.checks import as_numbers
from permformula.data.column import Column, logical, numbers
from permformula.data.comparisons import COMPARISONS, compare, is_among
from permformula.data.conversion import to_column
from permformula.data.dates import is_temporal, time_arithmetic
from permformula.language.syntax import Call
from permformula.rounding import OFF_GRID, rounded

ARITHMETIC = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide,
}  # fmt: skip


def operate(call: Call, columns: list[Column]) -> Column:
    operator, left = call.function, columns[0]
    if len(columns) == 1:
        if operator == "!":
            return logical(as_numbers(left, call.args[0], "!") == 0, left.missing)
        values = as_numbers(left, call.args[0], "arithmetic")
        if left.is_long:
            return _in_whole_numbers(operator, numbers(0), left)
        return replace(numbers(-values if operator == "-" else values, left.noise), unit=left.unit)
    for expr, right in zip(call.args[1:], columns[1:], strict=True):
        if operator == "%in%":
            return is_among(left, right, call)
        if len(left) != len(right) and 1 not in (len(left), len(right)):
            cause = f"The two sides have {len(left):,} and {len(right):,} values."
            raise call.error(cause, "To match any of several values, write x %in% c(...).")
        if operator in COMPARISONS:
            return compare(left, right, call)
        if operator in "+-" and (is_temporal(left) or is_temporal(right)):
            left = time_arithmetic(left, right, call, expr)
            continue
        a, b = as_numbers(left, call.args[0], operator), as_numbers(right, expr, operator)
        if operator in "&|":
            left = _logic(operator, a, b)
        else:
            left, right = (numbers(v) if c.has_levels else c for c, v in ((left, a), (right, b)))
            left = _arithmetic(operator, left, right)
    return left


def _arithmetic(operator: str, left: Column, right: Column) -> Column:
    a, b, function = left.floats, right.floats, ARITHMETIC[operator]
    places = max(left.places, right.places)
    if (left.is_long or right.is_long) and operator in ("+", "-", "%%", "%/%"):
        known = np.concatenate([a[~left.missing], b[~right.missing]])
        if (known % 1 == 0).all() and (operator in "+-" or b.all()):
            return _in_whole_numbers(operator, left, right)
    if operator in "+-" or (operator in ("/", "%%", "%/%") and places != OFF_GRID):
        size, scale = left.largest + right.largest, 10.0 ** min(places, 300)
        if places != OFF_GRID and size * scale < 2**53:  # work in whole numbers
            result = function(_scaled(left, scale), _scaled(right, scale))
            return numbers(result if "/" in operator else result / scale)
        if operator in "+-":
            return numbers(function(a, b), left.noise + right.noise + EPS * size)
    found = numbers(function(a, b))
    if operator == "*" and places != OFF_GRID:
        places = left.places + right.places
        is_exact = found.largest * 10.0 ** min(places, 300) < 1e14
        return numbers(rounded(found.values, places)) if is_exact else found
    inherited = sum(own.noise / own.largest for own in (left, right) if own.noise and own.largest)
    if inherited and operator in "*/":
        return numbers(found.values, inherited * found.largest)
    return found


def _scaled(column: Column, scale: float) -> Array:
    if column.repeats:
        return _scaled(column.repeats[0], scale).take(column.repeats[1])
    return np.rint(column.floats * scale)


def _in_whole_numbers(operator: str, left: Column, right: Column) -> Column:
    """With Python's integers, which neither round nor wrap around."""
    a, b = (np.frompyfunc(int, 1, 1)(np.where(c.missing, 1, c.values)) for c in (left, right))
    result = ARITHMETIC[operator](a, b)
    result[left.missing | right.missing] = None
    return to_column(result)


def _logic(operator: str, a: Array, b: Array) -> Column:
    """FALSE & NA is FALSE, and TRUE | NA is TRUE."""
    decided = (a == 0) | (b == 0) if operator == "&" else (np.abs(a) > 0) | (np.abs(b) > 0)
    return logical(decided == (operator == "|"), (np.isnan(a) | np.isnan(b)) & ~decided)
