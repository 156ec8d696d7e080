"""One column, whatever library it came from: numbers, logicals or labels."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.rounding import OFF_GRID, decimal_places, rounded

Kind = Literal["number", "logical", "text", "factor", "date"]


@record
class Column:
    """Numbers and logicals have NaN for missing. Labels are codes into `levels`, -1 for missing."""

    kind: Kind
    values: Array
    levels: tuple[str, ...] = ()
    noise: float = 0.0  # rounding error inherited from larger numbers
    names: tuple[str, ...] = ()  # of the parts of a matrix, such as poly() makes
    vouched: bool = False  # the user wrote factor(), so the labels are taken as they are

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_levels(self) -> bool:
        return self.kind not in ("number", "logical")

    @cached_property
    def missing(self) -> Array:
        if self.has_levels:
            return self.values < 0
        gaps = np.isnan(self.values)
        return np.logical_or.reduce(gaps, axis=1) if gaps.ndim > 1 else gaps

    @cached_property
    def floats(self) -> Array:
        return self.values.astype(float, copy=False)

    @cached_property
    def places(self) -> int:
        return int(decimal_places(self.floats.reshape(1, -1))[0])

    @cached_property
    def exact(self) -> Array:
        """Values that are equal where the decimals that they stand for are."""
        return self.values if self.values.dtype.kind != "f" else rounded(self.values, self.places)

    def take(self, rows: Array | None) -> Column:
        return self if rows is None else replace(self, values=self.values[rows])

    def equals(self, other: Column) -> bool:
        """But for rounding."""
        if self.has_levels or other.has_levels or self.values.shape != other.values.shape:
            return np.array_equal(self.shown(), other.shown())
        return np.allclose(self.values, other.values, rtol=1e-12, atol=self.noise, equal_nan=True)

    def as_labels(self) -> Column:
        if self.has_levels:
            return self
        codes, distinct = _sorted_codes(self.exact)
        if self.kind == "logical":
            return Column("factor", codes, tuple(("FALSE", "TRUE")[int(v)] for v in distinct))
        spell = number_label if distinct.dtype.kind == "f" else str
        return Column("factor", codes, tuple(map(spell, distinct.tolist())), vouched=True)

    def without_unused(self, rows: Array | None = None) -> Column:
        marked = np.zeros(len(self.levels) + 1, bool)  # the last is for missing values
        marked[self.take(rows).values.astype(np.intp)] = True
        used = marked[:-1].nonzero()[0]
        return self if len(used) == len(self.levels) else self.with_levels(used)

    def with_levels(self, order: Sequence[int] | Array) -> Column:
        """These of the levels, in this order."""
        codes = np.full(len(self.levels) + 1, -1, _code_type(len(order)))
        codes[np.asarray(order, int)] = np.arange(len(order))
        return replace(self, values=codes[self.values], levels=tuple(self.levels[i] for i in order))

    def shown(self) -> Array:
        """The values as a user would put them in a table."""
        if self.has_levels:
            return np.array([*self.levels, None], object)[self.values]
        return self.values == 1 if self.kind == "logical" else self.values


def numbers(values: Any, noise: float = 0.0) -> Column:
    return Column("number", np.atleast_1d(np.asarray(values, float)), noise=noise)


def logical(truth: Array, missing: Array | bool = False) -> Column:
    return Column("logical", np.where(missing, np.nan, truth))


def labelled(codes: Array, labels: Sequence[str], kind: Kind = "text") -> Column:
    """Merge any labels that are equal, and sort those of text as R users see them."""
    if accented := not all(map(str.isascii, labels)):
        labels = [unicodedata.normalize("NFC", label) for label in labels]
    levels = list(dict.fromkeys(labels))
    if kind == "text":
        for key in (str.swapcase, str.casefold, _bare)[: 2 + accented]:  # the last counts most
            levels.sort(key=key)
    place = dict(zip(levels, range(len(levels)), strict=True))
    recode = np.array([*map(place.get, labels), -1], _code_type(len(levels)))
    return Column(kind, recode.take(codes), tuple(levels))


def number_label(value: float) -> str:
    if isinstance(value, int) or (abs(value) < 1e15 and value == int(value)):
        return str(int(value))
    return f"{value:.15g}"


def _bare(label: str) -> str:
    letters = unicodedata.normalize("NFKD", label).translate(_BARRED)
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).casefold()


_BARRED = str.maketrans(dict(zip("øØłŁđĐæÆœŒ", [*"oOlLdD", "ae", "AE", "oe", "OE"], strict=True)))


def _code_type(levels: int) -> type[np.signedinteger]:
    return np.int8 if levels < 128 else np.int32


def _sorted_codes(values: Array) -> tuple[Array, Array]:
    codes, distinct = pd.factorize(values)
    order = distinct.argsort()
    recode = np.full(len(order) + 1, -1, _code_type(len(order)))
    recode[order] = np.arange(len(order))
    return recode[codes], distinct[order]


def to_column(values: Any) -> Column:
    """From a pandas Series or array, a NumPy array or a list."""
    if isinstance(values, list):
        values = pd.Series(values, dtype=None if values else float)
    dtype = values.dtype
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(dtype, np.dtype) else values.array
    if isinstance(dtype, pd.CategoricalDtype):
        return labelled(values.codes, list(map(_label, dtype.categories.tolist())), "factor")
    if dtype.kind in "iub" and isinstance(dtype, np.dtype):
        # Integers stay whole, so that long identifiers stay distinct.
        return logical(values) if dtype.kind == "b" else Column("number", values)
    if dtype.kind in "iubf":
        floats = np.asarray(values, float) if isinstance(dtype, np.dtype) else _filled(values)
        if dtype.kind == "f" and dtype.itemsize == 4:
            floats = widened(floats[None])[0]
        return Column("logical" if dtype.kind == "b" else "number", floats)
    return _from_objects(values)


def widened(columns: Array) -> Array:
    """Single-precision columns as the decimals that were typed: 36.4, not 36.4000015."""
    places = decimal_places(columns, eps=2.0**-24)
    return np.array(
        [rounded(c, p) if p != OFF_GRID else c for c, p in zip(columns, places, strict=True)]
    )


def _filled(values: Any) -> Array:
    return values.to_numpy(dtype=float, na_value=np.nan)


def _from_objects(array: Any) -> Column:
    if len(array) < 500:  # `labelled` merges so few in less time than pandas takes to start
        cells = np.asarray(array, object).tolist()
        if set(map(type, cells)) == {str}:
            return labelled(np.arange(len(cells)), cells)
    try:
        codes, distinct = array.factorize() if hasattr(array, "factorize") else pd.factorize(array)
    except (TypeError, NotImplementedError):  # lists and the like in the cells
        return _from_objects(np.array([str(cell) for cell in array], object))
    if array.dtype.kind in "mM":
        moments = pd.Index(distinct)
        order = moments.argsort()
        return Column("date", codes, tuple(moments.astype(str))).with_levels(order)
    items = distinct.tolist()
    if not all(isinstance(item, str) for item in items) or not items:
        kind = pd.api.types.infer_dtype(items) if items else "floating"
        if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
            floats = np.array([*map(float, items), np.nan])[codes]
            return Column("logical" if kind == "boolean" else "number", floats)
        items = [_label(item) for item in items]
    return labelled(codes, items)


def _label(item: Any) -> str:
    if isinstance(item, bool | np.bool_):
        return str(item).upper()
    return number_label(item) if isinstance(item, float) else str(item)
