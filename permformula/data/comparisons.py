"""Comparing columns. What their types or a slip would keep from ever holding is an error."""

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import (
    as_logical,
    as_numbers,
    folded,
    refuse_near_twins,
    refuse_stray_words,
)
from permformula.data.column import Column, logical
from permformula.data.conversion import to_column
from permformula.data.dates import is_temporal, on_one_scale
from permformula.data.numerals import decimal_mark, is_numeral, read_number
from permformula.errors import listing
from permformula.language.syntax import Call, Expr
from permformula.rounding import ties

COMPARISONS = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater,
    ">=": np.greater_equal,
}  # fmt: skip
_MATCHES = ("==", "!=", "%in%")


def compare(left: Column, right: Column, call: Call) -> Column:
    _refuse_matrices(left, right, call)
    holds, missing = COMPARISONS[call.function], left.missing | right.missing
    if missing.all():
        return logical(missing, missing)
    left, right = _of_one_type(left, right, call)
    if left.is_long or right.is_long:
        return logical(holds(left.values.astype(object), right.values.astype(object)), missing)
    if not left.has_levels and not right.has_levels:
        a, b = left.exact, right.exact
        gap = np.where(ties(left.floats, right.floats, left.noise + right.noise), 0, a - b * 1.0)
        return logical(holds(gap, 0), missing)
    if call.function not in _MATCHES and not _are_ordered(left, right):
        side = int(not left.has_levels)
        as_numbers((left, right)[side], call.args[side], call.function)
        raise call.error(f"Text has no order for {call.function} to follow.")
    return logical(holds(*_shared_codes(left, right, call)), missing)


def is_among(left: Column, right: Column, call: Call) -> Column:
    _refuse_matrices(left, right, call)
    if left.missing.all() or right.missing.all():
        return logical(left.missing & right.missing.any())
    left, right = _of_one_type(left, right, call)
    if left.has_levels or right.has_levels:
        found = np.isin(*_shared_codes(left, right, call))
    elif left.is_long or right.is_long:
        wanted = set(right.values[~right.missing].tolist())
        found = np.array([value in wanted for value in left.values.tolist()])
    else:
        found = np.isin(left.exact, right.exact[~right.missing])
    return logical(np.where(left.missing, right.missing.any(), found))


def _refuse_matrices(left: Column, right: Column, call: Call) -> None:
    if left.values.ndim > 1 or right.values.ndim > 1:
        raise call.error("A term with several columns cannot be compared.")


def _are_ordered(left: Column, right: Column) -> bool:
    return left.kind == "factor" and right.has_levels and set(right.levels) <= set(left.levels)


def _of_one_type(left: Column, right: Column, call: Call) -> tuple[Column, Column]:
    if _is_about_time(left, right, call):
        return on_one_scale(left, right, call)
    if left.has_levels == right.has_levels:
        truths = as_logical(left), as_logical(right)  # T is "TRUE" too
        return truths if truths[0].kind == truths[1].kind == "logical" else (left, right)
    if left.has_levels:
        return _beside_numbers(left, right, call.args[0], call.args[1], call), right
    return left, _beside_numbers(right, left, call.args[1], call.args[0], call)


def _is_about_time(left: Column, right: Column, call: Call) -> bool:
    if left.unit or right.unit or "date" in (left.kind, right.kind):
        return True
    if not (left.levels and right.levels):
        return call.function not in _MATCHES and (is_temporal(left) or is_temporal(right))
    if set(right.levels) <= set(left.levels) and (
        call.function in _MATCHES or left.kind == "factor"
    ):
        return False  # labels like any others
    return is_temporal(left) and is_temporal(right)


def _beside_numbers(labels: Column, other: Column, expr: Expr, beside: Expr, call: Call) -> Column:
    """Labels as the logicals or numbers that they spell, if they all do."""
    if (truth := as_logical(labels)) is not labels:
        return truth
    if call.function not in _MATCHES:
        return labels
    refuse_stray_words(labels, expr)
    levels = [level.strip() for level in labels.levels]
    if other.kind == "number" and np.nanmax(np.abs(other.floats)) >= 2.0**64:
        raise beside.error(f"{beside.label} is too long to match exactly.", "Put it in quotes.")
    if other.kind == "number" and (mark := decimal_mark(levels, labels.decimal)):
        spelled = [read_number(level, mark) for level in levels]
        if len(set(spelled)) == len(spelled) and max(map(abs, spelled)) < 2**64:
            return to_column([*spelled, None]).take(labels.values)
    if other.kind == "number" and any(map(is_numeral, levels)):
        return labels
    if other.kind == "logical" and {"TRUE", "FALSE"} & set(levels):
        return labels
    what = "TRUE or FALSE" if other.kind == "logical" else "a number"
    if expr.names:
        quoted = listing(f'"{level}"' for level in labels.levels)
        fix = f"Compare it with one of its labels, in quotes. It has {quoted}."
    else:
        fix = f"Compare {beside.label} with {what}, without quotes."
    raise call.error(
        f"{expr.label} is text and {beside.label} is {what}, so they can never be equal.", fix
    )


def _shared_codes(left: Column, right: Column, call: Call) -> tuple[Array, Array]:
    """Both sides as codes into the levels of the left, and then any others."""
    left, right = left.as_labels(), right.as_labels()
    check_labels_meet(left, right, call.args[0], call.args[1])
    place = {level: i for i, level in enumerate(left.levels)}
    recode = [place.get(level, len(place) + i) for i, level in enumerate(right.levels)]
    return left.values, np.array([*recode, -1])[right.values]


def check_labels_meet(left: Column, right: Column, left_expr: Expr, right_expr: Expr) -> None:
    """Refuse a comparison that fails only through case, spaces or the like."""
    refuse_near_twins(left, left_expr)
    spelled, known = {folded(level): level for level in left.levels}, set(left.levels)
    for level in () if left.vouched else right.levels:
        if level not in known and folded(level) in spelled:
            labels = listing(f'"{label}"' for label in left.levels)
            raise right_expr.error(
                f'{left_expr.label} has no label "{level}"; it has {labels}.',
                f'Did you mean "{spelled[folded(level)]}"?',
            )
