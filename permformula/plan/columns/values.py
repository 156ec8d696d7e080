"""The values that one summary reads: numbers, successes or labels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers, refuse_stray_words
from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.errors import listing, suggestion
from permformula.language.syntax import Expr, is_dot
from permformula.plan.columns.leaves import Leaf
from permformula.plan.context import every_number
from permformula.plan.rows import Rows
from permformula.records import record
from permformula.rounding import tie_codes


@record
class Values:
    """What one leaf reads: columns by rows, with NaN for missing."""

    matrix: Array
    names: list[str]
    exprs: tuple[Expr, ...]  # one for each column, or just the dot
    noise: float = 0.0
    labels: Column | None = None  # for a table of counts, or text for a user's function
    successes: tuple[str, ...] = ()


def read(leaf: Leaf, rows: Rows, scope: Scope | None = None) -> Values:
    if any(map(is_dot, leaf.columns)):
        if len(leaf.columns) > 1 or leaf.reads == "labels":
            raise leaf.call.error(
                "A dot stands alone, for all the numeric columns.", "Write mean(.) ~ g."
            )
        names, matrix = every_number(leaf.columns[0], rows.context)
        if leaf.reads == "successes" and len(
            other := np.flatnonzero(
                (matrix * (1 - matrix) != 0).any(axis=1, where=matrix == matrix)
            )
        ):
            raise leaf.call.error(f"The column {names[other[0]]} holds values other than 0 and 1.")
        return Values(matrix, names, leaf.columns)
    columns = [rows.column(expr, scope) for expr in leaf.columns]
    converted = [
        _converted(leaf, column, expr, rows)
        for column, expr in zip(columns, leaf.columns, strict=True)
    ]
    values, labels, successes = zip(*converted, strict=True)
    return Values(
        values[0][None] if len(values) == 1 else np.array(values),
        [expr.label for expr in leaf.columns],
        leaf.columns,
        max(column.noise for column in columns),
        labels[0] if len(labels) == 1 else None,
        successes,
    )


def _converted(
    leaf: Leaf, column: Column, expr: Expr, rows: Rows
) -> tuple[Array, Column | None, str]:
    if leaf.reads == "presence":
        return np.where(column.missing, np.nan, 0.0), None, ""
    if leaf.reads == "successes":
        values, success = _successes(leaf, column, expr, rows.context.scope)
        return values, None, success
    takes_text = (
        bool(rows.context.scope.function(leaf.call.function))
        and column.has_levels
        and len(leaf.columns) == 1
    )
    if leaf.reads == "labels" or takes_text:
        refuse_stray_words(column, expr)
        as_groups(column, expr)
        labels = column.as_labels()
        if (
            column.kind == "number"
            and rows.context.spec.infers
            and len(labels.levels) > max(20, len(column) / 2)
        ):
            cause = (
                f"{expr.label} has {len(labels.levels):,} different values, "
                "but a table needs categories."
            )
            raise expr.error(
                cause, f"Write ks({expr.text}) or mean({expr.text}), or group it with cut()."
            )
        return np.where(labels.missing, np.nan, labels.values), labels, ""
    return as_numbers(column, expr, f"{leaf.call.function}()"), None, ""


def _successes(leaf: Leaf, column: Column, expr: Expr, scope: Scope) -> tuple[Array, str]:
    if leaf.success:
        success = evaluate(leaf.success, scope)
        if len(success) != 1 or success.missing[0]:
            raise leaf.success.error("success= names one level.")
        name, levels = success.as_labels().shown()[0], column.as_labels().levels
        if column.kind == "logical" and name in ("TRUE", "FALSE", "1", "0"):
            return column.values if name in "TRUE1" else 1 - column.values, name
        if name not in levels and len(levels) > 1:
            raise leaf.success.error(
                f'{expr.label} has no level "{name}".', suggestion(name, levels, "levels")
            )
        return evaluate(
            expr.call("==", expr, leaf.success), replace(scope, stand_ins={expr.key: column})
        ).values, name
    if column.kind == "logical":
        return column.values, column.names[0] if column.names else "TRUE"
    if (
        column.kind == "number"
        and ((column.values == 0) | (column.values == 1) | column.missing).all()
    ):
        return column.floats, "1"
    levels = as_groups(column, expr).levels or ("",)
    example = (
        f'{expr.text} == "{levels[-1]}"'
        if column.has_levels
        else f"{expr.text} > {levels[len(levels) // 2]}"
    )
    raise expr.error(
        f"{leaf.call.function}() needs to know which of {listing(levels, 'or', 4)} is the success.",
        f"Write {leaf.call.function}({example}), or add success=.",
    )


def as_read(leaf: Leaf, matrix: Array, noise: float) -> Array:
    """On the rows in use."""
    return np.array([tie_codes(row, noise) for row in matrix]) if leaf.reads == "ranks" else matrix
