"""One column, whatever library it came from: numbers, logicals or labels."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data import times
from permformula.records import cached_property, record
from permformula.rounding import decimal_places, rounded, tie_codes

Kind = Literal["number", "logical", "text", "factor", "date"]


@record
class Column:
    """Numbers and logicals have NaN for missing. Labels are codes into `levels`, -1 for missing.

    Dates are labels, written as ISO 8601 has it and in the order of time. Durations and times of
    day are numbers of days.
    """

    kind: Kind
    values: Array
    levels: tuple[str, ...] = ()
    noise: float = 0.0  # rounding error inherited from larger numbers
    names: tuple[str, ...] = ()  # of the parts of a matrix, such as poly() makes
    vouched: bool = False  # the user wrote factor(), so the labels are taken as they are
    gap: int | None = None  # stands for missing among whole numbers too long for floats
    unit: Literal["", "days", "clock"] = ""  # of a duration, or a time of day
    decimal: str = ""  # the decimal mark of the file that this text is from
    codes: Mapping[str, float] | None = None  # behind the value labels of SPSS or Stata
    whole: Column | None = None  # the table's own text, of which this is some rows
    repeats: tuple[Column, Array] | None = field(default=None, init=False)  # a shorter one's rows

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_levels(self) -> bool:
        return self.kind not in ("number", "logical")

    @property
    def is_long(self) -> bool:
        """Whether it has whole numbers that floats would round."""
        return self.kind == "number" and self.values.dtype.kind in "iu" and has_long(self.floats)

    @cached_property
    def missing(self) -> Array:
        if self.has_levels:
            return self.values < 0
        if self.gap is not None:
            return self.values == self.gap
        gaps = np.isnan(self.values)
        return np.logical_or.reduce(gaps, axis=1) if gaps.ndim > 1 else gaps

    @cached_property
    def floats(self) -> Array:
        floats = self.values.astype(float, copy=False)
        return floats if self.gap is None else np.where(self.missing, np.nan, floats)

    @cached_property
    def places(self) -> int:
        if self.repeats:
            return self.repeats[0].places
        return int(decimal_places(self.floats.reshape(1, -1))[0])

    @cached_property
    def largest(self) -> float:
        """No finite value is larger in size."""
        if self.repeats:
            return self.repeats[0].largest
        return float(np.abs(self.floats).max(initial=0, where=np.isfinite(self.floats)))

    @cached_property
    def exact(self) -> Array:
        """Values that are equal where the decimals that they stand for are."""
        return self.values if self.values.dtype.kind != "f" else rounded(self.values, self.places)

    @cached_property
    def order(self) -> Array:
        """0 for the least value, 1 for the next, and so on. Missing ones get 0 too."""
        if self.repeats:
            return self.repeats[0].order.take(self.repeats[1])
        if self.has_levels or self.is_long:
            return self.as_labels().values.clip(0).astype(np.int64)
        codes = np.zeros(len(self), np.int64)
        codes[~self.missing] = tie_codes(self.floats[~self.missing], self.noise)
        return codes

    def take(self, rows: Array | None) -> Column:
        if rows is None:
            return self
        is_plain = self.values.ndim == 1 and rows.dtype == np.intp  # where `take` is quicker
        taken = replace(self, values=self.values.take(rows) if is_plain else self.values[rows])
        if len(rows) > len(self.values):  # as in a stack: the few values tell about the many
            object.__setattr__(taken, "repeats", (self, rows))
        return taken

    def equals(self, other: Column) -> bool:
        """But for rounding."""
        if self.has_levels or other.has_levels or self.values.shape != other.values.shape:
            return np.array_equal(self.shown(), other.shown())
        return np.allclose(self.floats, other.floats, rtol=1e-12, atol=self.noise, equal_nan=True)

    def as_labels(self) -> Column:
        if self.has_levels:
            return self
        codes, distinct = _sorted_codes(self.exact)
        if self.kind == "logical":
            return Column("factor", codes, tuple(("FALSE", "TRUE")[int(v)] for v in distinct))
        if self.unit:
            return replace(labelled(codes, times.duration_labels(distinct), "factor"), vouched=True)
        spell = number_label if distinct.dtype.kind == "f" else str
        labels = Column("factor", codes, tuple(map(spell, distinct.tolist())), vouched=True)
        if self.gap is None:
            return labels
        return labels.with_levels(np.flatnonzero(distinct != self.gap))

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

    def recoded(self, levels: tuple[str, ...]) -> Column:
        """With these levels. Any other label is missing."""
        if levels == self.levels:
            return self
        place = dict(zip(levels, range(len(levels)), strict=True))
        codes = np.array(
            [*(place.get(level, -1) for level in self.levels), -1], _code_type(len(levels))
        )
        return replace(self, values=codes[self.values], levels=levels)

    def shown(self) -> Array:
        """The values as a user would put them in a table."""
        if self.has_levels:
            return np.array([*self.levels, None], object)[self.values]
        if self.gap is not None:
            return np.where(self.missing, np.array(None), self.values.astype(object))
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


def has_long(floats: Array) -> bool:
    """Past 2**53, floats skip whole numbers."""
    return bool((np.abs(floats) >= 2**53).any())
