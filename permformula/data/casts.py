"""Labels and dates as numbers: for `as.numeric`, and for a model's predictors."""

import re
from dataclasses import replace

import numpy as np

from permformula.data.checks import (
    as_numbers,
    numeral_doubt,
    refuse_padded_twins,
    refuse_stray_words,
    refuse_unread_dates,
)
from permformula.data.column import Column, numbers
from permformula.data.conversion import to_column
from permformula.data.dates import days_since_1970
from permformula.data.numerals import (
    decimal_mark,
    in_one_unit,
    is_numeral,
    possible_marks,
    read_number,
)
from permformula.language.syntax import Expr

_DEBT = re.compile(r"\([\d.,]+\)|[\d.,]+-")


def to_numbers(column: Column, expr: Expr, decimal: str = "") -> Column:
    """Labels that spell numbers give those numbers, read as a file's are; other text is missing.

    Value labels give their codes, other categories their positions, and dates days since 1970.
    """
    if not column.has_levels:
        return replace(column, kind="number", unit="")
    if column.kind == "date":
        return days_since_1970(column, expr)
    if column.codes and set(column.levels) <= set(column.codes):
        return to_column([*map(column.codes.get, column.levels), None]).take(column.values)
    levels = [level.strip() for level in column.levels]
    numerals = list(filter(is_numeral, levels))
    if column.kind == "factor" and len(numerals) < len(levels):
        return numbers(np.where(column.missing, np.nan, column.values + 1.0))
    if not numerals:
        return numbers(as_numbers(column, expr, "as.numeric()"))
    if debt := next(filter(_DEBT.fullmatch, levels), ""):
        cause = f'{expr.label} has "{debt}", which may be a negative number.'
        raise expr.error(cause, "Write it with a minus sign in front, or leave the cell empty.")
    mark = _mark(column, numerals, expr, decimal)
    values = [read_number(level, mark) if is_numeral(level) else None for level in levels]
    read = to_column([*values, None])
    if read.has_levels:  # too long to hold exactly, and the user has asked for numbers
        read = numbers([*values, None])
    return read.take(column.values)


def _mark(column: Column, numerals: list[str], expr: Expr, decimal: str) -> str:
    cause = f"{expr.label} cannot safely be read as numbers."
    for numeral in numerals if decimal else ():
        if decimal not in possible_marks([numeral]):
            raise expr.error(cause, f'With dec="{decimal}", "{numeral}" is no number. Correct it.')
    mark = decimal or decimal_mark(numerals, column.decimal)
    if not mark or not in_one_unit(numerals):
        raise expr.error(cause, numeral_doubt(column, numerals, column.decimal, expr))
    return mark


def as_predictor(column: Column, expr: Expr) -> Column:
    """A date counts days. Text that was meant as numbers or dates is no set of categories."""
    if column.kind == "date":
        return days_since_1970(column, expr)
    if column.kind != "text":
        return column
    refuse_unread_dates(column, expr)
    refuse_stray_words(column, expr)
    if column.whole and all(map(is_numeral, column.without_unused().levels)):
        refuse_stray_words(column.whole, expr)  # where() has left out the words that made it text
    levels = [level.strip() for level in column.levels]
    is_numeric = levels and all(map(is_numeral, levels))
    if is_numeric and (
        "," in "".join(levels) or numeral_doubt(column, levels, column.decimal, expr)
    ):
        as_numbers(column, expr, "a model")
    refuse_padded_twins(column, expr)
    return column
