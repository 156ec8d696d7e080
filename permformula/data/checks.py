"""Whether a column suits its use, and what to say when it does not."""

import re

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import listing
from permformula.language.syntax import Expr

_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")


def as_numbers(column: Column, expr: Expr, use: str = "") -> Array:
    if column.values.ndim > 1:
        raise expr.error(f"{expr.label} has several columns.", "Use it as a term of a model.")
    if not column.has_levels:
        return column.floats
    refuse_stray_words(column, expr)
    what = {"text": "text", "factor": "categories", "date": "dates or times"}[column.kind]
    fix = f'For the share of one level, write prop({expr.text} == "{(*column.levels, "")[0]}").'
    if column.kind == "date":
        fix = "Turn it into a number of days or seconds first."
    elif column.levels and all(map(_NUMBER.fullmatch, column.levels)):
        fix = f"To read its labels as numbers, write as.numeric({expr.text})."
        if mixed := [level for level in column.levels if "," in level]:
            row = np.argmax(column.values == column.levels.index(mixed[0])) + 1
            fix = (
                f'Row {row} has "{mixed[0]}", whose comma may mark decimals or thousands. '
                "Save the numbers with one decimal mark and no thousands separators."
            )
    raise expr.error(f"{expr.label} holds {what}, but {use or 'this'} needs numbers.", fix)


def refuse_stray_words(column: Column, expr: Expr) -> None:
    """One word among numbers makes a column text; it is a slip, and not a set of categories."""
    if column.kind != "text":
        return
    numeric = np.array([bool(_NUMBER.fullmatch(level)) for level in column.levels] + [True])
    strays = np.flatnonzero(~numeric[column.values])
    if 0 < 2 * len(strays) < np.count_nonzero(~column.missing):
        word = column.levels[column.values[strays[0]]]
        more = f" ({len(strays) - 1:,} more rows have text)" * (len(strays) > 1)
        raise expr.error(
            f'{expr.label} holds numbers, but row {strays[0] + 1} has "{word}"{more}.',
            f"Correct it, or leave the cell empty. Write as.numeric({expr.text}) to count such "
            f"cells as missing, or factor({expr.text}) if these are categories.",
        )


def refuse_infinite(values: Array, expr: Expr, rows: Array | None) -> None:
    if np.isinf(values).any():
        at = np.argwhere(np.isinf(values))[0][0]
        raise expr.error(
            f"{expr.label} is infinite in row {(at if rows is None else rows[at]) + 1}.",
            f"Correct it, or leave such rows out: | where(abs({expr.text}) < Inf).",
        )


def folded(label: str) -> str:
    return " ".join(label.casefold().split())


def refuse_near_twins(column: Column, expr: Expr) -> None:
    """`Control` and `control ` are one group mistyped, unless the user says otherwise."""
    seen: dict[str, str] = {}
    for level in () if column.vouched else column.levels:
        if (twin := seen.setdefault(folded(level), level)) != level:
            twins = listing(f'"{label}"' for label in (twin, level))
            raise expr.error(
                f"{expr.label} has labels that differ only in case or spaces: {twins}.",
                f"To make them one, correct the data or write tolower(trimws({expr.text})). "
                f"To keep them apart, write factor({expr.text}).",
            )


def as_groups(column: Column, expr: Expr, rows: Array | None = None) -> Column:
    """Labels, with only the levels that these rows use."""
    if column.values.ndim > 1:
        raise expr.error(f"{expr.label} has several columns.", "Use it as a term of a model.")
    labels = column.as_labels().without_unused(rows)
    refuse_near_twins(labels, expr)
    return labels
