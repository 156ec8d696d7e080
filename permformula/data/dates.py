"""Comparing, adding and subtracting dates, times of day and durations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from permformula.arrays import EPS, Array
from permformula.data import times
from permformula.data.checks import as_numbers, refuse_unread_dates
from permformula.data.column import Column, numbers
from permformula.data.conversion import to_column
from permformula.language.syntax import Call, Expr

_EPOCH = pd.Timestamp("1970-01-01")


def is_temporal(column: Column) -> bool:
    """Also of text, such as a date in quotes."""
    if not column.levels:
        return bool(column.unit)
    return _has_dates(column) or times.read_durations(column.levels) is not None


def _has_dates(column: Column) -> bool:
    levels = column.levels
    return column.kind == "date" or sum(map(times.looks_like_date, levels)) > len(levels) / 2


def _dates(column: Column, expr: Expr, local: bool) -> pd.DatetimeIndex:
    """One for each row."""
    if column.missing.all():
        return pd.DatetimeIndex([pd.NaT] * len(column))
    dates = times.read_dates(column.levels, local)
    if dates is None:
        refuse_unread_dates(replace(column, kind="text"), expr)
        raise expr.error(
            f"{expr.label} is not a date, so it cannot be set against one.",
            'Write a date year first and in quotes, as in "2024-01-31".',
        )
    return dates.take(column.values, allow_fill=True, fill_value=pd.NaT)


def days_since_1970(column: Column, expr: Expr, local: bool = False) -> Column:
    """As R counts dates."""
    return numbers(times.in_days(_dates(column, expr, local) - _EPOCH))


def dates_from(days: Array) -> Column:
    return to_column(_EPOCH + times.as_spans(days))


def as_days(column: Column, expr: Expr) -> Column:
    if not column.has_levels:
        as_numbers(column, expr)
        return column
    if (days := times.read_durations(column.levels)) is None:
        raise expr.error(
            f"{expr.label} is not a duration or a time of day, so it cannot be set against one.",
            'Write one in quotes, as in "5 days", "90 minutes" or "14:30".',
        )
    return Column("number", np.append(days, np.nan)[column.values], unit="days")


def _both_dates(left: Column, right: Column, call: Call) -> list[pd.DatetimeIndex]:
    """Beside a date with no time zone, one that has a zone is read as its own clocks show it."""
    local = not all(c.levels and times.has_zone(c.levels[0]) for c in (left, right))
    return [_dates(c, expr, local) for c, expr in zip((left, right), call.args, strict=False)]


def _aligned(a: pd.Index, b: pd.Index) -> tuple[pd.Index, pd.Index]:
    return a.repeat(len(b)) if len(a) == 1 else a, b.repeat(len(a)) if len(b) == 1 else b


def on_one_scale(left: Column, right: Column, call: Call) -> tuple[Column, Column]:
    """Numbers that are in the order of these dates or durations, and equal where they are."""
    if _has_dates(left) or _has_dates(right):
        a, b = _both_dates(left, right, call)
        codes, _ = a.append(b).factorize(sort=True)
        ranks = np.where(codes < 0, np.nan, codes)
        return numbers(ranks[: len(a)]), numbers(ranks[len(a) :])
    for one, other, expr in ((left, right, call.args[1]), (right, left, call.args[0])):
        is_bare = not (other.has_levels or other.unit) and np.nansum(np.abs(other.floats)) > 0
        if is_bare and (one.unit == "clock" or any(":" in level for level in one.levels)):
            raise expr.error(
                f"{expr.label} is a bare number, and may mean hours, minutes or seconds.",
                'Write a time in quotes, as in "14:30" or "90 minutes".',
            )
    return as_days(left, call.args[0]), as_days(right, call.args[1])


def time_arithmetic(left: Column, right: Column, call: Call, right_expr: Expr) -> Column:
    """`+` or `-`, where a bare number counts days."""
    sign = 1 if call.function == "+" else -1
    if _has_dates(right) and sign < 0:
        a, b = _aligned(*_both_dates(left, right, call))
        return Column("number", times.in_days(a - b), unit="days")
    if _has_dates(left) and _has_dates(right):
        fix = "Subtract one date from another, or add a number of days to a date."
        raise call.error(f"{call.text} is neither a date nor a duration.", fix)
    if _has_dates(left):
        return _later(
            _dates(left, call.args[0], True), sign * as_days(right, right_expr).floats, call
        )
    if _has_dates(right):
        return _later(_dates(right, right_expr, True), as_days(left, call.args[0]).floats, call)
    first, second = as_days(left, call.args[0]), as_days(right, right_expr)
    sizes = np.abs(first.floats) + np.abs(second.floats)
    noise = first.noise + second.noise + EPS * sizes.max(initial=0, where=np.isfinite(sizes))
    return Column("number", first.floats + sign * second.floats, noise=noise, unit="days")


def _later(dates: pd.DatetimeIndex, days: Array, call: Call) -> Column:
    try:
        start, spans = _aligned(dates, times.as_spans(days))
        return to_column(start + spans)
    except (OverflowError, ValueError):
        raise call.error(f"{call.text} is too far off to be a date.") from None
