"""Text."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column, logical
from permformula.errors import FormulaError
from permformula.language.syntax import Expr
from permformula.session.coercion import as_vector
from permformula.session.printing import figures
from permformula.session.values import RList, Vector, check_size, text
from permformula.session.vocabulary import Count, Site, Values, word

_FIELD = re.compile(r"%%|%([-+ 0]*\d{0,3}(?:\.\d{1,2})?)([disfeg])")


def _side_by_side(parts: list[list[str]], extra: int = 0) -> list[tuple[str, ...]]:
    """Shorter parts are repeated."""
    count = max(map(len, parts), default=0)
    check_size(sum((sum(map(len, own)) / len(own) + extra) * count for own in parts))
    return list(zip(*(islice(cycle(own), count) for own in parts), strict=True))


@word("paste paste0 str_c")
def paste(
    site: Site, values: Values, sep: str | None = None, collapse: str | None = None
) -> Column:
    if sep is None:
        sep = " " if site.word == "paste" else ""
    parts = [own for _, value in values if (own := as_vector(value).strings)]
    lines = list(map(sep.join, _side_by_side(parts, len(sep))))
    check_size(len(collapse or "") * len(lines))
    return text(lines if collapse is None else [collapse.join(lines)])


@word("sprintf")
def sprintf(fmt: str, values: Values) -> Column:
    def filled(row: tuple[str, ...]) -> str:
        remaining = list(row[:0:-1])

        def field(found: re.Match[str]) -> str:
            if not found[2]:
                return "%"
            if (item := remaining.pop()) == "NA" or found[2] == "s":
                return f"%{found[1]}s" % item if item != "NA" else item
            return f"%{found[1]}{found[2]}" % float({"TRUE": "1", "FALSE": "0"}.get(item, item))

        return _FIELD.sub(field, fmt)

    return text(map(filled, _side_by_side([[fmt], *(as_vector(v).strings for _, v in values)], 20)))


@word("format formatC prettyNum", ignored="width justify trim")
def formatted(
    site: Site,
    x: Vector,
    digits: Count | None = None,
    nsmall: Count = 0,
    big_mark: str = "",
    scientific: bool | None = None,
    format: str = "g",
) -> Vector:
    if x.column.kind != "number":
        return x.holding(text(x.strings))
    values = x.column.floats
    if site.word == "formatC" and format in ("f", "e", "d"):  # here digits are decimals
        places = 0 if format == "d" else min(4 if digits is None else digits, 50)
        style = f",.{places}{format.replace('d', 'f')}"
        return x.holding(text(f"{value:{style}}".replace(",", big_mark) for value in values))
    digits = min(max(7 if digits is None else digits, 1), 17)
    own = figures(values, digits)
    if scientific is False:
        own = [np.format_float_positional(v, digits, fractional=False, trim="-") for v in values]
    decimals = max([min(nsmall, 20), *(len(cell.partition(".")[2]) for cell in own)])
    fixed = [f"{value:,.{decimals}f}".replace(",", big_mark) for value in values]
    return x.holding(
        text(a if "e" in a or a == "NA" else b for a, b in zip(own, fixed, strict=True))
    )


@word("toupper tolower trimws str_to_upper str_to_lower")
def respelled(site: Site, x: Vector) -> Vector:
    change = {"upper": str.upper, "lower": str.lower}.get(site.word[-5:], str.strip)
    return x.holding(text(label and change(label) for label in x.column.as_labels().shown()))


@word("nchar str_length")
def nchar(x: Vector) -> Array:
    return np.where(x.column.missing, np.nan, list(map(len, x.strings)))


def _changed(x: Vector, change: Callable[[str], str]) -> Column:
    """A missing value stays missing."""
    pairs = zip(x.strings, x.column.missing, strict=True)
    return text(None if is_missing else change(own) for own, is_missing in pairs)


@word("substr substring str_sub")
def substring(site: Site, x: Vector, start: int, stop: int | None = None) -> Column:
    first, last = max(start - 1, 0), stop and max(stop, 0)
    if site.word == "str_sub":  # which counts back from the end
        first = start if start < 0 else first
        last = (stop + 1 or None) if stop and stop < 0 else stop
    return _changed(x, lambda own: own[first:last])


_CLASSES = {
    "alpha": "A-Za-z", "digit": "0-9", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z",
    "space": r"\s", "punct": r"!-/:-@\[-`{-~",
}  # fmt: skip


def _pattern(pattern: str, fixed: bool, ignore_case: bool) -> re.Pattern[str]:
    if not fixed:
        pattern = re.sub(rf"\[:({'|'.join(_CLASSES)}):\]", lambda own: _CLASSES[own[1]], pattern)
    try:
        return re.compile(re.escape(pattern) if fixed else pattern, re.I if ignore_case else 0)
    except re.error as error:
        raise FormulaError(f"This is not a regular expression: {error}.") from None


@word("grepl")
def contains(pattern: str, x: Vector, ignore_case: bool = False, fixed: bool = False) -> Array:
    search = _pattern(pattern, fixed, ignore_case).search
    return np.array([bool(search(own)) for own in x.strings], bool) & ~x.column.missing


@word("str_detect")
def detect(string: Vector, pattern: str) -> Column:
    return logical(contains(pattern, string), string.column.missing)


@word("gsub sub")
def substitute(
    site: Site, pattern: str, replacement: str, x: Vector, fixed: bool = False
) -> Column:
    check_size(sum(len(own) + 1 for own in x.strings) * len(replacement))
    found = _pattern(pattern, fixed, False)
    try:
        return _changed(x, lambda own: found.sub(replacement, own, int(site.word == "sub")))
    except re.error as error:
        raise FormulaError(f"This replacement cannot be used: {error}.") from None


@word("strsplit")
def split(x: list[str], split: str, fixed: bool = False) -> RList:
    parts = _pattern(split, fixed, False).split if split else list
    return RList(tuple(Vector(text(parts(own))) for own in x))


@word("expression quote bquote")
def expression(expr: Expr) -> str:
    """In a lesson, this is the label of an axis."""
    return expr.key
