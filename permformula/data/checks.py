"""Whether a column suits its use, and what to say when it does not."""

import re
import unicodedata

import numpy as np

from permformula.arrays import Array
from permformula.data import times
from permformula.data.column import Column, logical
from permformula.data.numerals import decimal_mark, in_one_unit, is_numeral
from permformula.errors import listing
from permformula.language.syntax import Expr

_DIGITS = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")
_TRUE, _FALSE = {"T", "TRUE", "True", "true"}, {"F", "FALSE", "False", "false"}


def as_logical(column: Column) -> Column:
    """Labels such as T and F as what they stand for; any other column as it is."""
    if not column.levels or not (_TRUE | _FALSE).issuperset(column.levels):
        return column
    truth = np.array([*(level in _TRUE for level in column.levels), False])
    return logical(truth[column.values], column.missing)


def as_numbers(column: Column, expr: Expr, use: str = "") -> Array:
    if column.values.ndim > 1:
        raise expr.error(f"{expr.label} has several columns.", "Use it as a term of a model.")
    if not column.has_levels:
        return column.floats
    if (truth := as_logical(column)) is not column:
        return truth.floats
    is_spelled = column.kind == "text" and all("day" in level for level in column.levels)
    if is_spelled and (days := times.read_durations(column.levels)) is not None:
        return np.append(days, np.nan)[column.values]
    for own in (column, column.whole or column):
        refuse_unread_dates(own, expr)
        refuse_stray_words(own, expr, percents=True)
        refuse_padded_twins(own, expr)
    what = {"text": "text", "factor": "categories", "date": "dates"}[column.kind]
    cause = f"{expr.label} holds {what}, but {use or 'this'} needs numbers."
    raise expr.error(cause, _way_to_numbers(column.without_unused(), expr))


def _way_to_numbers(column: Column, expr: Expr) -> str:
    levels = [level.strip() for level in column.levels]
    if column.kind == "date":
        return f'Count the days from some date: {expr.text} - "{levels[0][:10]}".'
    if column.codes:
        return f"For the codes behind its labels, write as.numeric({expr.text})."
    if not levels or not all(map(is_numeral, levels)):
        return (
            f'For the share of one level, write prop({expr.text} == "{(*column.levels, "")[0]}").'
        )
    if doubt := numeral_doubt(column, levels, column.decimal, expr):
        return doubt
    return f"To read its labels as numbers, write as.numeric({expr.text})."


def numeral_doubt(column: Column, numerals: list[str], usual: str, expr: Expr) -> str:
    """Why these labels of a column cannot safely be read as numbers, and what to do; or ""."""

    def example(has: str, lacks: str = "") -> str:
        text = next((n for n in numerals if has in n and not (lacks and lacks in n)), numerals[0])
        return _row_with(column, next(level for level in column.levels if level.strip() == text))

    if not in_one_unit(numerals):
        return "Its cells are not all in one currency, or not all percents. Correct them."
    if decimal_mark(numerals, usual):
        return ""
    if not decimal_mark(numerals, ".") and not decimal_mark(numerals, ","):
        return f"In it, {example(',', '.')} and {example('.', ',')}. Use one decimal mark in all."
    mark, name = (",", "comma") if "," in "".join(numerals) else (".", "point")
    choices = (f'as.numeric({expr.text}, dec="{mark}")' for mark in ".,")
    return (
        f"In it, {example(mark)}, whose {name} may mark decimals or thousands. "
        f"Correct it, or name the decimal mark: {listing(choices, 'or')}."
    )


def _row_with(column: Column, label: str) -> str:
    """Numbered as in the user's table, whichever rows have been left out since."""
    whole = column.whole or column
    return f'row {np.argmax(whole.values == whole.levels.index(label)) + 1} has "{label.strip()}"'


def _first_stray(column: Column, fits: list[bool]) -> str:
    """Where most rows fit and some do not: the first of those, in words."""
    strays = np.flatnonzero(~np.array([*fits, True])[column.values])
    if not 0 < 2 * len(strays) < np.count_nonzero(~column.missing):
        return ""
    found = _row_with(column, column.levels[column.values[strays[0]]])
    return f"{found} ({len(strays) - 1:,} more rows have text)" if len(strays) > 1 else found


def refuse_stray_words(column: Column, expr: Expr, percents: bool = False) -> None:
    """One word among numbers makes a column text; it is a slip, and not a set of categories.

    A few percents beside a word are the doses of an experiment, unless `percents` must be numbers.
    """
    if column.kind != "text":
        return
    percents = percents or len(column.levels) > 10
    fits = [
        bool(_DIGITS.fullmatch(level)) or (is_numeral(level) and (percents or "%" not in level))
        for level in column.levels
    ]
    if any(fits) and (stray := _first_stray(column, fits)):
        raise expr.error(
            f"{expr.label} holds numbers, but {stray}.",
            f"Correct it, or leave the cell empty. Write as.numeric({expr.text}) to count such "
            f"cells as missing, or factor({expr.text}) if these are categories.",
        )


def refuse_padded_twins(column: Column, expr: Expr) -> None:
    """Text that is all numbers, but for the doubt whether 001 is 1."""
    levels, seen = [level.strip() for level in column.levels], dict[str, str]()
    if column.kind != "text" or not all(map(is_numeral, levels)):
        return
    for level in filter(str.isdecimal, levels):
        if (twin := seen.setdefault(level.lstrip("0"), level)) != level:
            raise expr.error(
                f'{expr.label} has both "{twin}" and "{level}": one number, or two labels.',
                f"For numbers write as.numeric({expr.text}), and for labels factor({expr.text}).",
            )


def refuse_unread_dates(column: Column, expr: Expr) -> None:
    """Text that is meant as dates, but has a stray word or reads in two ways."""
    if column.kind != "text" or not any(fits := list(map(times.looks_like_date, column.levels))):
        return
    if stray := _first_stray(column, fits):
        cause = f"{expr.label} holds dates, but {stray}."
        raise expr.error(cause, "Correct it, or leave the cell empty.")
    if all(fits) and times.read_dates(column.levels) is None:
        raise expr.error(
            f'It is not certain which are the day, month and year in "{column.levels[0]}" '
            "and its like, or one of them is no date.",
            "Write dates year first, as in 2024-01-31.",
        )


def refuse_infinite(values: Array, expr: Expr, rows: Array | None) -> None:
    if np.isinf(values).any():
        at = np.argwhere(np.isinf(values))[0][0]
        raise expr.error(
            f"{expr.label} is infinite in row {(at if rows is None else rows[at]) + 1}.",
            f"Correct it, or leave such rows out: | where(abs({expr.text}) < Inf).",
        )


def folded(label: str) -> str:
    """The same for labels that differ in case, spaces, a final full stop or full-width letters."""
    if not label.isascii():
        label = "".join(map(_narrow, label))
    return " ".join(label.casefold().split()).removesuffix(".").rstrip()


def _narrow(letter: str) -> str:
    is_variant = unicodedata.east_asian_width(letter) in ("F", "H")
    return unicodedata.normalize("NFKC", letter) if is_variant else letter.replace("\u3002", ".")


def refuse_near_twins(column: Column, expr: Expr) -> None:
    """`Control` and `control ` are one group mistyped, unless the user says otherwise."""
    seen: dict[str, str] = {}
    for level in () if column.vouched or column.kind == "date" else column.levels:
        if (twin := seen.setdefault(folded(level), level)) != level:
            how, fix = "case or spaces", f" or write tolower(trimws({expr.text}))"
            if twin.casefold().split() != level.casefold().split():
                how, fix = "a final full stop or the width of letters", ""
            raise expr.error(
                f'{expr.label} has labels that differ only in {how}: "{twin}" and "{level}".',
                f"To make them one, correct the data{fix}. "
                f"To keep them apart, write factor({expr.text}).",
            )


def as_groups(column: Column, expr: Expr, rows: Array | None = None) -> Column:
    """Labels, with only the levels that these rows use."""
    if column.values.ndim > 1:
        raise expr.error(f"{expr.label} has several columns.", "Use it as a term of a model.")
    labels = column.as_labels().without_unused(rows)
    refuse_near_twins(labels, expr)
    return labels
