"""Operators on anything. The sums are the planner's; here are R's recycling, names and shapes."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.data.column import Column, logical, numbers
from permformula.data.operators import operate
from permformula.language.syntax import is_script_syntax
from permformula.session.coercion import as_matrix, as_number, as_vector
from permformula.session.values import Axis, Frame, Vector, check_size, matrix, recycled, size_of
from permformula.session.vocabulary import Site


def operated(site: Site, values: list[Any]) -> Any:
    left, operator = values[0], site.word
    if operator == ":":
        first, last = map(as_number, values)
        check_size(abs(last - first) + 1)
        steps = np.arange(int(abs(last - first) + 1e-10) + 1)
        return Vector(numbers(first + steps if last >= first else first - steps))
    if operator in ("%*%", "%o%"):
        return _product(operator, *values)
    if is_script_syntax(site.call):
        raise site.call.error(f"There is no operator {operator}.")
    if len(values) == 1:
        return _combined(site, values)
    for i, right in enumerate(values[1:]):
        if operator == "+" and hasattr(left, "plus"):
            left = left.plus(right)
        elif len(values) == 2:
            left = _combined(site, values)
        else:
            pair = replace(site.call, args=site.call.args[i : i + 2])
            left = _combined(replace(site, call=pair), [left, right])
    return left


def _combined(site: Site, values: list[Any]) -> Any:
    tables = [value for value in values if isinstance(value, Frame)]
    own = [as_vector(value) for value in values]
    columns = [_as_written(vector.column) for vector in own]
    if site.word == "%in%":
        return Vector(operate(site.call, columns))
    lengths = sorted(map(len, own))
    if not lengths[0]:
        return Vector(numbers(np.zeros(0)) if site.word in "+-*/^" else logical(np.zeros(0)))
    if len({vector.shape for vector in own if len(vector.axes) > 1}) > 1:
        raise site.call.error("These two tables differ in shape.")
    if lengths[0] not in (1, lengths[-1]):
        if lengths[-1] % lengths[0]:
            warnings.warn(
                f"The two sides of {site.word} have {len(own[0]):,} and {len(own[1]):,} values, "
                "so the shorter is repeated in part.",
                stacklevel=1,
            )
        columns = [recycled(column, lengths[-1]) for column in columns]
    column = operate(site.call, columns)
    if tables and column.kind == "number" and len(column) == size_of(tables[0]):
        places = np.arange(len(column)).reshape(-1, tables[0].length)
        return tables[0].holding(
            dict(zip(tables[0].columns, map(column.take, places), strict=True))
        )
    like = max(own, key=lambda vector: (len(vector), len(vector.axes), vector.names is not None))
    return like.holding(column)


def _as_written(column: Column) -> Column:
    """A script may well tell "Aa" from "aA"."""
    return replace(column, vouched=True) if column.has_levels else column


def _product(operator: str, left: Any, right: Any) -> Vector:
    a, b = as_matrix(left), as_matrix(right)
    if operator == "%o%":
        check_size(len(a) * len(b))
        return matrix(np.outer(a.grid, b.grid), [a.axes[0], b.axes[0]])
    x, rows = (a.grid, a.axes[0]) if a.shape[1] == b.shape[0] else (a.grid.T, Axis(a.shape[1]))
    check_size(len(x) * b.shape[1])
    return matrix(x @ b.grid, [rows, b.axes[1]])
