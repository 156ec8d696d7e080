"""Ordering, matching and finding values."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.session.coercion import as_numbers, as_vector
from permformula.session.values import Frame, Vector, joined, vector
from permformula.session.vocabulary import Site, Values, word


def sort_key(column: Column) -> Array:
    if column.is_long:  # floats would merge its values
        column = column.as_labels()
    return np.where(column.missing, np.nan, column.values if column.has_levels else column.exact)


def ordering(columns: list[Column], decreasing: bool = False) -> Array:
    """Ties keep their order, and missing values go last."""
    return np.lexsort([sort_key(c) * (-1 if decreasing else 1) for c in reversed(columns)])


@word("order")
def order(values: Values, decreasing: bool = False) -> Array:
    return ordering([as_vector(value).column for _, value in values], decreasing) + 1


@word("sort")
def sort(x: Vector, decreasing: bool = False) -> Vector:
    places = ordering([x.column], decreasing)
    return x.take(places[~x.column.missing[places]])


@word("desc")
def descending(x: Vector) -> Array:
    return -sort_key(x.column)


@word("duplicated")
def duplicated(x: Any) -> Array:
    columns = x.columns.values() if isinstance(x, Frame) else [as_vector(x).column]
    if len(keys := [sort_key(column) for column in columns]) > 1:
        return pd.DataFrame(np.transpose(keys)).duplicated().to_numpy()
    repeats = np.ones(len(keys[0]), bool)
    repeats[np.unique(keys[0], return_index=True)[1]] = False
    return repeats


@word("anyDuplicated")
def any_duplicated(x: Any) -> int:
    repeats = duplicated(x)
    return int(np.argmax(repeats) + 1) if repeats.any() else 0


@word("unique")
def unique(x: Any) -> Any:
    return (x if isinstance(x, Frame) else as_vector(x).column).take(np.flatnonzero(~duplicated(x)))


@word("n_distinct")
def n_distinct(site: Site, x: Any, *, values: Values, na_rm: bool = False) -> int:
    if values:
        x = site.apply("data.frame", x, *(value for _, value in values))
    x = site.apply("na.omit", x) if na_rm else x
    return int(np.count_nonzero(~duplicated(x)))


@word("match")
def match(x: Vector, table: Vector) -> Array:
    place = {label: i + 1 for i, label in reversed(list(enumerate(table.strings)))}
    return np.array([place.get(label, np.nan) for label in x.strings])


@word("union intersect setdiff")
def set_of(site: Site, x: Vector, y: Vector) -> Column:
    if site.word == "union":
        return unique(Vector(joined([x.column, y.column])))
    return unique(x.take(np.flatnonzero(np.isnan(match(x, y)) == (site.word == "setdiff"))))


@word("which")
def which(x: Vector) -> Vector:
    places = np.flatnonzero(as_numbers(x) == 1)
    return vector(places + 1, x.take(places).names)


@word("which.max which.min")
def which_max_or_min(site: Site, x: Vector) -> Vector:
    place = (np.nanargmax if site.word == "which.max" else np.nanargmin)(as_numbers(x))
    return vector(place + 1, x.names and [x.names[place]])
