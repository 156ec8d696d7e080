"""What every table can do, wherever its columns come from."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.records import cached_property


class Table:
    length: int
    noise: Mapping[str, float]
    aliases: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        raise NotImplementedError

    def __contains__(self, name: str) -> bool:
        raise NotImplementedError

    def column(self, name: str) -> Column:
        raise NotImplementedError

    def numeric(self, skip: frozenset[str]) -> tuple[list[str], Array, list[str]]:
        raise NotImplementedError

    @cached_property
    def frame(self) -> pd.DataFrame:
        raise NotImplementedError


class DrawnTable(Table):
    """Some rows of a table, perhaps repeated. It shares the conversion of the columns."""

    def __init__(self, whole: Table, rows: Array) -> None:
        self.whole, self.rows, self.length = whole, rows, len(rows)

    @property
    def names(self) -> list[str]:
        return self.whole.names

    def __contains__(self, name: str) -> bool:
        return name in self.whole

    def column(self, name: str) -> Column:
        return self.whole.column(name).take(self.rows)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.whole.frame.iloc[self.rows]
