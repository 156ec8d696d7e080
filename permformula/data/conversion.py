"""From the arrays of pandas, NumPy and Python to a `Column`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data import times
from permformula.data.arrow import from_arrow
from permformula.data.column import Column, has_long, labelled, logical, number_label
from permformula.rounding import OFF_GRID, decimal_places, rounded

SINGLE = str | bool | int | float | np.generic | dt.date | dt.time | dt.timedelta


def to_column(values: Any) -> Column:
    """From a pandas Series or array, a NumPy array or a list."""
    if isinstance(values, list):
        values = _from_list(values)
    dtype = values.dtype
    if not isinstance(dtype, np.dtype):
        return _from_extension(getattr(values, "array", values))
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy()
    values = in_native_order(values)
    if dtype.kind in "iub":
        # Integers stay whole, so that long identifiers stay distinct.
        return logical(values) if dtype.kind == "b" else Column("number", values)
    if dtype.kind == "f":
        floats = np.asarray(values, float)
        return Column("number", widened(floats[None])[0] if dtype.itemsize == 4 else floats)
    return _from_objects(values)


def is_big_endian(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and not dtype.isnative


def in_native_order(values: Any) -> Any:
    """pandas can neither factorise big-endian values nor take rows of them."""
    dtype: Any = getattr(values, "dtype", None)
    return values.astype(dtype.newbyteorder("=")) if is_big_endian(dtype) else values


def _from_list(values: list[Any]) -> pd.Series:
    series = pd.Series(values, dtype=None if values else float)
    is_rounded = series.dtype.kind == "f" and has_long(series.to_numpy())
    return pd.Series(values, dtype=object) if is_rounded else series


def _from_extension(array: Any) -> Column:
    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return labelled(array.codes, list(map(_label, dtype.categories.tolist())), "factor")
    if isinstance(dtype, pd.SparseDtype):
        return to_column(np.asarray(array))
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "ordered"):  # a dictionary
        return to_column(from_arrow(array.__arrow_array__()))
    if dtype.kind not in "iubf":
        return _from_objects(array)
    floats = array.to_numpy(dtype=float, na_value=np.nan)
    if dtype.kind in "iu" and has_long(floats):
        return _from_objects(array)
    if dtype.kind == "f" and dtype.itemsize == 4:
        floats = widened(floats[None])[0]
    return Column("logical" if dtype.kind == "b" else "number", floats)


def widened(columns: Array) -> Array:
    """Single-precision columns as the decimals that were typed: 36.4, not 36.4000015."""
    places = decimal_places(columns, eps=2.0**-24)
    return np.array(
        [rounded(c, p) if p != OFF_GRID else c for c, p in zip(columns, places, strict=True)]
    )


def _from_objects(array: Any) -> Column:
    if len(array) < 500:  # `labelled` merges so few in less time than pandas takes to start
        cells = np.asarray(array, object).tolist()
        if set(map(type, cells)) == {str}:
            return from_text(np.arange(len(cells)), cells)
    try:
        codes, distinct = array.factorize() if hasattr(array, "factorize") else pd.factorize(array)
    except (TypeError, NotImplementedError):  # lists and the like in the cells
        return _from_objects(np.array([str(cell) for cell in array], object))
    if array.dtype.kind == "M" and len(distinct):
        moments = pd.DatetimeIndex(distinct)
        return Column("date", codes, tuple(moments.astype(str))).with_levels(moments.argsort())
    if array.dtype.kind == "m":
        return _durations(codes, times.in_days(pd.TimedeltaIndex(distinct)), "days")
    items = distinct.tolist()
    if items and all(isinstance(item, str) for item in items):
        return from_text(codes, items)
    kind = pd.api.types.infer_dtype(items) if items else "floating"
    if kind == "boolean":
        return Column("logical", np.array([*items, np.nan], float)[codes])
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return _from_numbers(codes, items)
    if kind == "timedelta":
        return _durations(codes, times.in_days(pd.to_timedelta(items)), "days")
    return from_text(codes, list(map(_label, items)))


def _from_numbers(codes: Array, items: list[Any]) -> Column:
    floats = np.array([*map(float, items), np.nan])
    if not has_long(floats) or np.isinf(floats).any() or any(item != int(item) for item in items):
        return Column("number", floats[codes])
    whole = list(map(int, items))
    for bounds in (np.iinfo(np.int64), np.iinfo(np.uint64)):
        if bounds.min <= min(whole) and max(whole) <= bounds.max:
            gap = min(set(range(len(whole) + 1)).difference(whole))
            values = np.array([*whole, gap], bounds.dtype)[codes]
            return Column("number", values, gap=gap if (codes < 0).any() else None)
    if len(set(floats[:-1])) < len(whole):  # identifiers, too long even for 64 bits
        return labelled(codes, list(map(str, whole)))
    return Column("number", floats[codes])


def end_to_end(columns: Sequence[Column]) -> Column:
    """Factors stay factors, beside missing values."""
    if not any(column.has_levels for column in columns):
        if any(column.is_long for column in columns):
            return long_numbers(columns)
        values = np.concatenate([np.zeros(0), *(column.floats for column in columns)])
        if all(column.kind == "logical" for column in columns):
            return Column("logical", values)
        noise, unit = max(c.noise for c in columns), max(c.unit for c in columns)
        return Column("number", values, noise=noise, unit=unit)
    first = columns[0]
    if all(c.levels is first.levels and c.kind == first.kind for c in columns):  # parts of one
        return replace(first, values=np.concatenate([column.values for column in columns]))
    kinds = {column.kind for column in columns if column.has_levels or not column.missing.all()}
    levels, codes = list[str](), []
    for part in (column.as_labels() for column in columns):
        codes.append(np.where(part.missing, -1, part.values.astype(int) + len(levels)))
        levels += part.levels
    if "date" in kinds and levels:  # to put them in the order of time
        return from_text(np.concatenate(codes), levels)
    both = labelled(np.concatenate(codes), levels, kinds.pop() if len(kinds) == 1 else "text")
    return replace(both, codes={k: v for c in columns for k, v in (c.codes or {}).items()} or None)


def long_numbers(columns: Sequence[Column]) -> Column:
    """End to end, without passing through floats."""
    parts = [np.where(c.missing, np.nan, c.values.astype(object)) for c in columns]
    return to_column(np.concatenate(parts))


def from_text(codes: Array, labels: list[str]) -> Column:
    """Text that spells dates, durations or times of day is those."""
    if times.is_clock(labels[0]) and (days := times.read_durations(labels)) is not None:
        return _durations(codes, days, "days" if "day" in "".join(labels) else "clock")
    if times.looks_like_date(labels[0]) and (dates := times.read_dates(labels)) is not None:
        order = dates.argsort()
        spelled = np.array(labels if times.has_zone(labels[0]) else dates.astype(str), object)
        ranks = np.append(order.argsort(), -1)
        return labelled(ranks[codes], spelled[order].tolist(), "date")
    return labelled(codes, labels)


def _durations(codes: Array, days: Array, unit: Literal["days", "clock"]) -> Column:
    return Column("number", np.append(days, np.nan)[codes], unit=unit)


def _label(item: Any) -> str:
    if isinstance(item, bool | np.bool_):
        return str(item).upper()
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return number_label(item) if isinstance(item, float) else str(item)
