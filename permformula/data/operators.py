"""Arithmetic, comparison and logic on columns: exact on decimals, and with R's rules for NA."""

import numpy as np

from permformula.arrays import EPS, Array
from permformula.data.checks import as_numbers, folded, refuse_near_twins, refuse_stray_words
from permformula.data.column import Column, logical, numbers
from permformula.errors import listing
from permformula.language.syntax import Call, Expr
from permformula.rounding import OFF_GRID, rounded, ties

ARITHMETIC = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide,
}  # fmt: skip
COMPARISONS = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater,
    ">=": np.greater_equal,
}  # fmt: skip


def operate(call: Call, columns: list[Column]) -> Column:
    operator, left = call.function, columns[0]
    if len(columns) == 1:
        if operator == "!":
            return logical(as_numbers(left, call.args[0], "!") == 0, left.missing)
        values = as_numbers(left, call.args[0], "arithmetic")
        return numbers(-values if operator == "-" else values, left.noise)
    for expr, right in zip(call.args[1:], columns[1:], strict=True):
        if operator == "%in%":
            return _is_among(left, right, call)
        if len(left) != len(right) and 1 not in (len(left), len(right)):
            cause = f"The two sides have {len(left):,} and {len(right):,} values."
            raise call.error(cause, "To match any of several values, write x %in% c(...).")
        if operator in COMPARISONS:
            return _compare(left, right, call)
        a, b = as_numbers(left, call.args[0], operator), as_numbers(right, expr, operator)
        left = _logic(operator, a, b) if operator in "&|" else _arithmetic(operator, left, right)
    return left


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


def _arithmetic(operator: str, left: Column, right: Column) -> Column:
    a, b, function = left.floats, right.floats, ARITHMETIC[operator]
    places = max(left.places, right.places)
    if operator in "+-" or operator in ("/", "%%", "%/%"):
        size, scale = _largest(a) + _largest(b), 10.0 ** min(places, 300)
        if places != OFF_GRID and size * scale < 2**53:  # work in whole numbers
            result = function(np.rint(a * scale), np.rint(b * scale))
            return numbers(result if "/" in operator else result / scale)
        if operator in "+-":
            return numbers(function(a, b), left.noise + right.noise + EPS * size)
    result = function(a, b)
    if operator == "*" and places != OFF_GRID:
        places = left.places + right.places
        exact = _largest(result) * 10.0 ** min(places, 300) < 1e14
        return numbers(rounded(result, places) if exact else result)
    inherited = [
        c.noise / _largest(c.floats) for c in (left, right) if c.noise and _largest(c.floats)
    ]
    return numbers(result, sum(inherited) * _largest(result) if operator in "*/" else 0.0)


def _logic(operator: str, a: Array, b: Array) -> Column:
    """FALSE & NA is FALSE, and TRUE | NA is TRUE."""
    decided = (a == 0) | (b == 0) if operator == "&" else (np.abs(a) > 0) | (np.abs(b) > 0)
    return logical(decided == (operator == "|"), (np.isnan(a) | np.isnan(b)) & ~decided)


def _compare(left: Column, right: Column, call: Call) -> Column:
    compare, missing = COMPARISONS[call.function], left.missing | right.missing
    if left.values.ndim > 1 or right.values.ndim > 1:
        raise call.error("A term with several columns cannot be compared.")
    if not left.has_levels and not right.has_levels:
        a, b = left.exact, right.exact
        gap = np.where(ties(left.floats, right.floats, left.noise + right.noise), 0, a - b * 1.0)
        return logical(compare(gap, 0), missing)
    if missing.all():
        return logical(missing, missing)
    if call.function in ("==", "!="):
        return logical(compare(*_shared_codes(left, right, call)), missing)
    if "date" in (left.kind, right.kind) and left.has_levels and right.has_levels:
        return logical(
            compare(*(np.array([*c.levels, ""])[c.values] for c in (left, right))), missing
        )
    if left.kind == "factor" and right.has_levels and set(right.levels) <= set(left.levels):
        return logical(compare(*_shared_codes(left, right, call)), missing)
    side = int(not left.has_levels)
    return numbers(as_numbers((left, right)[side], call.args[side], call.function))


def _shared_codes(left: Column, right: Column, call: Call) -> tuple[Array, Array]:
    """Both sides as codes into the levels of the left, and then any others."""
    if left.has_levels and not right.has_levels:
        refuse_stray_words(left, call.args[0])
    left, right = left.as_labels(), right.as_labels()
    check_labels_meet(left, right, call.args[0], call.args[1])
    place = {level: i for i, level in enumerate(left.levels)}
    recode = [place.get(level, len(place) + i) for i, level in enumerate(right.levels)]
    return left.values, np.array([*recode, -1])[right.values]


def check_labels_meet(left: Column, right: Column, left_expr: Expr, right_expr: Expr) -> None:
    """Refuse a comparison that fails only through case or spaces."""
    refuse_near_twins(left, left_expr)
    spelled, known = {folded(level): level for level in left.levels}, set(left.levels)
    for level in () if left.vouched else right.levels:
        if level not in known and folded(level) in spelled:
            labels = listing(f'"{label}"' for label in left.levels)
            raise right_expr.error(
                f'{left_expr.label} has no label "{level}"; it has {labels}.',
                f'Did you mean "{spelled[folded(level)]}"?',
            )


def _is_among(left: Column, right: Column, call: Call) -> Column:
    if left.has_levels or right.has_levels:
        found = np.isin(*_shared_codes(left, right, call))
    else:
        found = np.isin(left.exact, right.exact)
    return logical(np.where(left.missing, right.missing.any(), found))
