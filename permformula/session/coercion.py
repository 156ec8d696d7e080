"""A value as the kind that its use needs, or a message that says why it is not."""

from __future__ import annotations

from typing import Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.checks import as_logical
from permformula.data.column import logical
from permformula.errors import FormulaError, counted
from permformula.session.values import (
    Axis,
    Formula,
    Frame,
    RList,
    Vector,
    check_size,
    described,
    frame,
    joined,
    size_of,
    text,
)


def needed(kind: str, value: Any) -> FormulaError:
    return FormulaError(f"This needs {kind}, but has {described(value)}.")


def as_vector(value: Any) -> Vector:
    if isinstance(value, Vector):
        return value
    if value is None:
        return Vector(logical(np.zeros(0)))
    if isinstance(value, Frame):
        return as_rlist(value).items[0] if len(value.columns) == 1 else as_matrix(value)
    if isinstance(value, RList) and value.kind == "list":
        return flattened(value.pairs)
    raise needed("a vector of values", value)


def flattened(items: list[tuple[str, Any]]) -> Vector:
    """As `c()` and `unlist()` join values and name them."""
    parts, size = [], 0
    for name, item in items:
        if item is not None:
            parts.append((name, as_vector(as_rlist(item) if isinstance(item, Frame) else item)))
            check_size(size := size + size_of(parts[-1][1]))
    column = joined([part.column for _, part in parts])
    if not any(name or part.names for name, part in parts):
        return Vector(column)
    names: list[str] = []
    for name, part in parts:
        if part.names:
            names += [f"{name}.{own}" if name else own for own in part.names]
        elif len(part) == 1 or not name:
            names += [name] * len(part)
        else:
            names += [f"{name}{i + 1}" for i in range(len(part))]
    return Vector(column, tuple(names))


def as_matrix(value: Any) -> Vector:
    if isinstance(value, Frame):
        axes = Axis(value.length, value.row_names), Axis(len(value.columns), tuple(value.columns))
        return Vector(joined(list(value.columns.values())), None, axes)
    own = as_vector(value)
    if len(own.axes) > 1:
        return own
    return Vector(own.column, None, (Axis(len(own), own.names), Axis(1)))


def as_rlist(value: Any) -> RList:
    """Its elements, one by one."""
    if isinstance(value, RList):
        return value
    if isinstance(value, Frame):
        return RList(tuple(map(Vector, value.columns.values())), tuple(value.columns))
    own = as_vector(value)
    if len(own) > limits.ROUNDS:
        raise FormulaError(
            f"So many values cannot be taken one by one; the limit is {limits.ROUNDS:,}."
        )
    return RList(tuple(map(own.element, range(len(own)))), own.names)


def as_frame(value: Any) -> Frame:
    if isinstance(value, Frame):
        return value
    if hasattr(value, "result"):  # of the short form
        return value.table
    if isinstance(value, RList) and value.names and value.kind == "list":
        return frame(dict(zip(value.names, map(as_vector, value.items), strict=True)))
    if not isinstance(value, Vector) or not value.axes:
        raise needed("a data table", value)
    places = np.arange(len(value)).reshape(value.shape, order="F")
    if value.is_table or len(value.axes) != 2:
        cells = np.unravel_index(np.arange(len(value)), value.shape, order="F")
        columns = {}
        for i, axis in enumerate(value.axes):
            labels = text(axis.labels or map(str, range(1, axis.length + 1)))
            columns[axis.title or f"Var{i + 1}"] = labels.with_levels(labels.values).take(cells[i])
        return frame(columns | {"Freq": value.column})
    names = value.axes[1].labels or [f"V{i + 1}" for i in range(value.shape[1])]
    columns = {name: value.column.take(places[:, i]) for i, name in enumerate(names)}
    return frame(columns, value.axes[0].labels)


def as_formula(value: Any) -> Formula:
    if not isinstance(value, Formula):
        raise needed("a formula, such as y ~ x", value)
    return value


def as_numbers(value: Any) -> Array:
    own = as_vector(value)
    if (column := as_logical(own.column)).has_levels:
        raise needed("numbers", own)
    return column.floats


def _one(value: Any) -> Vector:
    if len(own := as_vector(value)) != 1:
        raise FormulaError(f"This needs one value, but has {counted(len(own), 'value')}.")
    return own


def as_number(value: Any) -> float:
    return float(as_numbers(_one(value))[0])


def as_whole(value: Any) -> int:
    if not np.isfinite(number := as_number(value)):
        raise FormulaError("This needs a whole number, but its value is missing or infinite.")
    return int(number + np.copysign(1e-9, number))


def as_count(value: Any) -> int:
    if (count := as_whole(value)) < 0:
        raise FormulaError("This needs a whole number, 0 or more.")
    check_size(count)
    return count


def as_flag(value: Any) -> bool:
    if np.isnan(number := as_number(value)):
        raise FormulaError("This needs TRUE or FALSE, but its value is missing.")
    return bool(number)


def as_string(value: Any) -> str:
    return _one(value).strings[0]


def as_strings(value: Any) -> list[str]:
    return as_vector(value).strings


def checked_level(level: float, name: str = "conf.level") -> float:
    if not 0 < level < 1:
        raise FormulaError(f"{name} is between 0 and 1.", "For 95%, write 0.95.")
    return level


def one_of(word: str, choices: tuple[str, ...]) -> str:
    """As in R, the start of a choice will do."""
    found = [choice for choice in choices if choice.casefold().startswith(word.casefold())]
    if word not in choices and len(found) != 1:
        raise FormulaError(
            f'"{word}" is not a choice here.', f"Write one of: {', '.join(choices)}."
        )
    return word if word in choices else found[0]
