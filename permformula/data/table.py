"""Tables, and the ways of making one from another. No column is copied until it is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.language.syntax import Expr
from permformula.partition import Runs
from permformula.records import cached_property, record

Codes = Mapping[str, Mapping[str, float]]  # by column, those behind its value labels


@record
class Stack(Runs):
    """Resamples laid end to end in one table, so that one pass works on them all."""

    data: Table  # what they were drawn from

    def take(self, rows: Array) -> Stack:
        return Stack(self.codes[rows], self.size, self.data)


class Table:
    """Rows with no columns, until a subclass gives some."""

    rows: Array | None = None  # their numbers in the source; None for all, in order
    counts: Array | None = None  # how many cases each row stands for
    stack: Stack | None = None
    values: Mapping[Expr | str, Column] = MappingProxyType({})  # worked out already

    def __init__(self, length: int) -> None:
        self.length = length

    @property
    def names(self) -> list[str]:
        return []

    def __contains__(self, name: str) -> bool:
        return False

    def column(self, name: str) -> Column:
        raise KeyError(name)

    @property
    def codes(self) -> Codes:
        return {}

    def numeric(self, skip: frozenset[str]) -> tuple[list[str], Array, list[str]]:
        """The names of the numeric columns, their values a row each, and the other names."""
        return [], np.empty((0, self.length)), []

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(index=range(self.length))

    def changed(self, **changes: Any) -> Selection:
        return Selection(self, self.length, **changes)

    def take(self, rows: Array | None) -> Table:
        return self if rows is None else self.changed().take(rows)

    def with_values(self, values: Mapping[Any, Column]) -> Table:
        """Columns by name, or the values of expressions. One value stands for every row."""
        return self.changed(values={**self.values, **values}) if values else self


@record
class Selection(Table):
    """Some rows of a source, in any order and any number of times."""

    source: Table
    length: int
    rows: Array | None = None
    counts: Array | None = None
    stack: Stack | None = None
    values: Mapping[Expr | str, Column] = field(default_factory=dict)
    moved: Mapping[str, Array] = field(default_factory=dict)  # columns that take other rows

    @property
    def names(self) -> list[str]:
        return self.source.names

    def __contains__(self, name: str) -> bool:
        return name in self.source or name in self.values

    @cached_property
    def _taken(self) -> dict[str, Column]:
        return {}

    def column(self, name: str) -> Column:
        if name in self.values:
            return self.values[name]
        if name not in self._taken:
            whole, rows = self.source.column(name), self.moved.get(name, self.rows)
            if whole.kind == "text" and rows is not None:
                self._taken[name] = replace(whole, values=whole.values[rows], whole=whole)
            else:
                self._taken[name] = whole.take(rows)
        return self._taken[name]

    @property
    def codes(self) -> Codes:
        return self.source.codes

    @cached_property
    def frame(self) -> pd.DataFrame:
        whole = self.source.frame.rename(columns=str)
        frame = (whole if self.rows is None else whole.iloc[self.rows]).reset_index(drop=True)
        changed = {n: whole[n].array.take(rows) for n, rows in self.moved.items() if n in whole}
        changed |= {n: as_pandas(c) for n, c in self.values.items() if isinstance(n, str)}
        return with_columns(frame, changed)

    def changed(self, **changes: Any) -> Selection:
        return replace(self, **changes)

    def take(self, rows: Array | None) -> Selection:
        if rows is None:
            return self
        return Selection(
            self.source,
            len(rows),
            rows if self.rows is None else self.rows[rows],
            None if self.counts is None else self.counts[rows],
            self.stack and self.stack.take(rows),
            {key: c.take(rows) if len(c) == self.length else c for key, c in self.values.items()},
            {name: own[rows] for name, own in self.moved.items()},
        )

    def moving(self, names: Iterable[str], rows: Array | None, taken: Array) -> Selection:
        """These rows; but the named columns come from the rows `taken`."""
        sources = taken if self.rows is None else self.rows[taken]
        return replace(self.take(rows), moved=dict.fromkeys(names, sources))


def as_pandas(column: Column) -> Any:
    """Keeps the order of levels, and the gaps in a logical."""
    if column.kind == "factor":
        return pd.Categorical.from_codes(column.values, column.levels)
    if column.kind == "logical" and column.missing.any():
        return pd.array(column.values, "boolean")
    return column.shown()


def with_codes(frame: pd.DataFrame, codes: Codes) -> pd.DataFrame:
    """So that `as.numeric` finds them again, as in a frame from `read_file`."""
    if codes:
        frame.attrs["permformula"] = {"codes": codes}
    return frame


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """As `assign`, but quick for thousands."""
    if not columns:
        return frame
    kept = frame.drop(columns=[name for name in columns if name in frame])
    both = pd.concat([kept, pd.DataFrame(columns, index=frame.index)], axis=1)
    return both[list(dict.fromkeys([*frame, *columns]))]


def split(codes: Array) -> dict[int, Array]:
    """The rows of each code that occurs, but for -1."""
    order = np.argsort(codes, kind="stable")
    firsts = np.flatnonzero(np.diff(codes[order].astype(np.int64), prepend=-1))
    return dict(zip(codes[order[firsts]].tolist(), np.split(order, firsts)[1:], strict=True))
