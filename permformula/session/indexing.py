"""`x[i]`, `x[i, j]`, `x[[i]]` and `x$name`: reading them, and assigning to them."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import as_logical
from permformula.data.column import Column
from permformula.errors import FormulaError, counted, suggestion
from permformula.language.syntax import is_left_out
from permformula.session.coercion import as_flag, as_rlist, as_vector, needed
from permformula.session.values import (
    NA,
    Axis,
    Frame,
    Labels,
    RList,
    Vector,
    check_size,
    joined,
    recycled,
    taken,
    vector,
)
from permformula.session.vocabulary import Site


def part(site: Site, whole: Any) -> Any:
    indices = _indices(site)
    if hasattr(whole, "parts"):  # a model
        whole = whole.parts
    if whole is None and site.word != "$":
        return None
    if not isinstance(whole, Vector | Frame | RList):
        raise needed("a vector, a list or a table", whole)
    drop = as_flag(site.value(site.call.keywords["drop"])) if site.call.keywords else True
    if len(indices) > 1:
        if isinstance(whole, Frame) and len(indices) == 2:
            return _cells(whole, indices[0], indices[1], drop)
        return _block(as_vector(whole), indices, drop)
    if site.word != "[":
        return _element(whole, indices[0], site.word == "$")
    index = indices[0]
    if _is_coordinates(index, whole):
        return as_vector(whole).take(_at_coordinates(index, as_vector(whole)))
    if isinstance(whole, Frame):
        if _is_mask(index):
            return as_vector(whole).take(places(index, len(index)))
        return _cells(whole, None, index, False)
    found = places(index, len(whole), whole.names)
    return whole.take(np.where(found < len(whole), found, -1))


def _is_mask(index: Vector | None) -> bool:
    return index is not None and len(index.axes) == 2 and index.column.kind == "logical"


def _is_coordinates(index: Vector | None, whole: Any) -> bool:
    """As in `m[cbind(rows, columns)]`."""
    if index is None or len(index.axes) != 2 or index.column.kind != "number":
        return False
    return index.shape[1] == (2 if isinstance(whole, Frame) else len(getattr(whole, "axes", ())))


def _at_coordinates(index: Vector, whole: Vector) -> Array:
    return np.ravel_multi_index(tuple(index.grid.T.astype(int) - 1), whole.shape, order="F")


def _indices(site: Site) -> list[Any]:
    given = site.call.args[1:]
    return [None if is_left_out(e) else as_vector(site.value(e)) for e in given] or [None]


def places(index: Vector | None, length: int, names: Labels | None = None) -> Array:
    """From 0. A missing index gives -1; a new name gives a place past the end."""
    if index is None:
        return np.arange(length)
    column = index.column
    if len(column) == length > 1 and set(column.levels).isdisjoint(names or ()):
        column = as_logical(column)  # a file's T and F
    if column.kind == "text":
        known = {name: i for i, name in reversed(list(enumerate(names or ())))}
        new = (name for name in dict.fromkeys(index.strings) if name not in known)
        known |= {name: length + i for i, name in enumerate(new)}
        return np.array([known[name] for name in index.strings], int)
    if column.has_levels:
        return column.values.astype(int)
    if column.kind == "logical":
        marks = recycled(column, max(length, len(column))).floats if len(column) else np.zeros(0)
        return np.where(np.isnan(marks), -1, np.arange(len(marks)))[marks != 0]
    wanted = np.trunc(column.floats).clip(-(2**53), 2**53)
    if not (wanted < 0).any():
        return np.fmax(wanted[wanted != 0], 0).astype(int) - 1
    if not (wanted <= 0).all():
        raise FormulaError("An index cannot mix places to keep with places to leave out.")
    return np.setdiff1d(np.arange(length), -wanted.astype(int) - 1)


def _inside(index: Vector | None, length: int, names: Labels | None, noun: str) -> Array:
    found = places(index, length, names)
    if index is not None and (found >= length).any():
        if index.column.kind != "text":
            raise FormulaError(f"This index is past the end: there are {counted(length, noun)}.")
        name = index.strings[np.argmax(found >= length)]
        fix = suggestion(name, names or (), f"{noun}s")
        raise FormulaError(f"There is no {noun} called {name}.", fix)
    return found


def _element(whole: Vector | Frame | RList, index: Vector | None, is_member: bool) -> Any:
    if index is None or len(index) != 1 or index.column.missing[0]:
        raise FormulaError("[[ ]] takes one name or one number.", "For several, write [ ].")
    if index.column.kind == "text":
        name = index.strings[0]
        if isinstance(whole, RList):
            return whole.get(name) if is_member or name in (whole.names or ()) else None
        if isinstance(whole, Frame):
            if is_member and whole.find(name) is None:  # the start of one name will do
                starts = [own for own in whole.columns if own.startswith(name)]
                name = starts[0] if len(starts) == 1 else name
            return Vector(whole.column(name))
    if isinstance(whole, Vector):
        return Vector(whole.column.take(_inside(index, len(whole), whole.names, "value")))
    items = as_rlist(whole)
    return items.items[_inside(index, len(items), None, "element")[0]]


def _cells(table: Frame, rows: Vector | None, columns: Vector | None, drop: bool) -> Any:
    names = tuple(table.columns)
    chosen = [names[i] for i in _inside(columns, len(names), names, "column")]
    table = table.holding({name: table.columns[name] for name in chosen})
    if rows is not None:
        found = places(rows, table.length, table.row_names)
        if rows.column.kind == "text":
            _inside(rows, table.length, table.row_names, "row")
        table = table.take(np.where(found < table.length, found, -1))
    return Vector(table.columns[chosen[0]]) if drop and len(chosen) == 1 else table


def _crossed(whole: Vector, indices: list[Any]) -> tuple[Array, list[Array]]:
    """The places of a block's cells, and of its rows and columns."""
    if len(indices) != len(whole.axes):
        raise FormulaError(f"This takes {len(whole.shape)} indices at most, not {len(indices)}.")
    found = [
        _inside(index, axis.length, axis.labels, "column" if i else "row")
        for i, (index, axis) in enumerate(zip(indices, whole.axes, strict=True))
    ]
    check_size(prod(map(len, found)))
    return np.ravel_multi_index(np.ix_(*found), whole.shape, order="F").ravel("F"), found


def _block(whole: Vector, indices: list[Any], drop: bool) -> Vector:
    cells, found = _crossed(whole, indices)
    axes = tuple(
        Axis(len(own), axis.labels and tuple(axis.labels[i] for i in own), axis.title)
        for own, axis in zip(found, whole.axes, strict=True)
        if len(own) != 1 or not drop
    )
    if len(axes) > 1:
        return Vector(whole.column.take(cells), None, axes, whole.is_table)
    return Vector(whole.column.take(cells), axes[0].labels if axes else None)


def matrix_rows(matrix: Vector, rows: Array, drop: bool = False) -> Vector:
    return _block(matrix, [vector(rows + 1), None], drop)


def with_part(site: Site, whole: Any, value: Any) -> Any:
    indices = _indices(site)
    if isinstance(whole, Frame):
        rows, columns = [None, *indices] if len(indices) == 1 else indices
        return _with_cells(whole, rows, columns, value)
    is_list = site.word == "$" or (site.word == "[[" and not _is_one_value(value))
    if isinstance(whole, RList) or is_list:
        items = as_rlist(value).items if site.word == "[" and value is not None else (value,)
        return _with_items(as_rlist(whole), indices[0], items)
    own, new = as_vector(whole), as_vector(value).column
    if len(indices) > 1:
        return own.holding(_overwritten(own.column, _crossed(own, indices)[0], new))
    if _is_coordinates(indices[0], own):
        return own.holding(_overwritten(own.column, _at_coordinates(indices[0], own), new))
    found = places(indices[0], len(own), own.names)
    column = _overwritten(own.column, found, new)
    if len(column) == len(own):
        return own.holding(column)
    return Vector(column, _longer(own.names, len(own), len(column), indices[0]))


def _is_one_value(value: Any) -> bool:
    return isinstance(value, Vector) and len(value) == 1


def _longer(names: Labels | None, length: int, longer: int, index: Vector | None) -> Labels | None:
    if index is None or index.column.kind != "text":
        return names and names + ("",) * (longer - length)
    new = (name for name in dict.fromkeys(index.strings) if name not in (names or ()))
    return (*(names or ("",) * length), *new)


def _overwritten(old: Column, found: Array, new: Column) -> Column:
    if not len(found := found[found >= 0]):
        return old
    if len(new) not in (1, len(found)) and (not len(new) or len(found) % len(new)):
        raise FormulaError(
            f"{counted(len(new), 'value')} cannot fill {counted(len(found), 'place')}."
        )
    check_size(length := max(len(old), found.max() + 1))
    if old.kind == "factor" and new.kind == "text":
        new = replace(new, kind="factor")
    gaps = [recycled(NA, length - len(old))] if length > len(old) else []
    both = joined([old, *gaps, new])  # a fresh array, of a type that holds them all
    both.values[found] = both.values[length + np.arange(len(found)) % len(new)]
    return replace(both, values=both.values[:length])


def _with_items(whole: RList, index: Vector | None, values: tuple[Any, ...]) -> RList:
    found = places(index, len(whole), whole.names)
    if len(values) == 1 and values[0] is None:
        return whole.take(np.setdiff1d(np.arange(len(whole)), found))
    check_size(length := max(len(whole), found.max(initial=-1) + 1))
    items = [*whole.items, *[None] * (length - len(whole))]
    for i, place in enumerate(found):
        items[place] = values[i % len(values)]
    return RList(tuple(items), _longer(whole.names, len(whole), length, index))


def _with_cells(table: Frame, rows: Vector | None, index: Vector | None, value: Any) -> Frame:
    columns, names = dict(table.columns), tuple(table.columns)
    if index is not None and _is_mask(index):
        for name, marks in zip(names, index.grid.T, strict=True):
            columns[name] = _overwritten(columns[name], np.flatnonzero(marks == 1), value.column)
        return table.holding(columns)
    if index is not None and index.column.kind == "text":
        chosen = index.strings
    else:
        chosen = [names[i] for i in _inside(index, len(names), names, "column")]
    if value is None:
        return table.holding({name: c for name, c in columns.items() if name not in chosen})
    found = places(rows, table.length, table.row_names)
    for name, new in zip(chosen, _shares(value, len(chosen), len(found)), strict=True):
        old = columns.get(name, NA) if rows is not None else NA
        columns[name] = _overwritten(recycled(old, table.length), found, new) if names else new
    length = max(map(len, columns.values()), default=0)
    if length == table.length:
        return table.holding(columns)
    everything = np.arange(length)
    padded = {
        n: taken(c, np.where(everything < len(c), everything, -1)) for n, c in columns.items()
    }
    return Frame(padded, length)


def _shares(value: Any, columns: int, rows: int) -> list[Column]:
    """What goes into each column."""
    if isinstance(value, Frame | RList) and len(items := as_rlist(value)) == columns:
        return [as_vector(item).column for item in items.items]
    column = as_vector(value).column
    if columns > 1 and len(column) == columns * rows:
        return [column.take(own) for own in np.arange(len(column)).reshape(columns, rows)]
    return [column] * columns
