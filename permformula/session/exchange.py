"""Values on their way between Python and a script."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from permformula.data.column import Column
from permformula.data.conversion import SINGLE, to_column
from permformula.data.sources import as_table, vector
from permformula.data.table import with_codes
from permformula.errors import FormulaError
from permformula.records import cached_property, record
from permformula.session import planner
from permformula.session.coercion import as_rlist
from permformula.session.values import Axis, Frame, OnDemand, RList, Vector, matrix


@record
class Foreign:
    """A Python function that the user handed to the session."""

    function: Callable[..., Any]


@record
class Analysed:
    """What a line in the short form gives. Its replicates wait until they are asked for."""

    result: Any

    @cached_property
    def table(self) -> Frame:
        return table_from_python(self.result)

    @cached_property
    def parts(self) -> RList:
        """What `$` finds: the columns of `tidy()`."""
        return as_rlist(table_from_python(self.result.tidy()))


class Later(Mapping[str, Any]):
    """A mapping that is made when first read."""

    def __init__(self, made: Callable[[], Mapping[str, Any]]) -> None:
        self.made = made

    def __getitem__(self, name: str) -> Any:
        return self.made()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.made())

    def __len__(self) -> int:
        return len(self.made())


def from_python(value: Any) -> Any:
    if value is None or type(value).__module__.startswith("permformula.session"):
        return value
    if isinstance(value, SINGLE):
        return Vector(to_column([value]))
    if isinstance(value, np.ndarray) and value.ndim != 1:
        if value.ndim:
            return matrix(value, [Axis(n) for n in value.shape])
        return from_python(value[()])
    if isinstance(value, pd.Series):
        has_names = value.index.dtype.kind not in "iu"
        return Vector(to_column(value), tuple(map(str, value.index)) if has_names else None)
    if (values := vector(value)) is not None:
        return Vector(to_column(values))
    if hasattr(value, "tidy") and not planner.is_of_do(value):
        return Analysed(value)
    if callable(value):
        return Foreign(value)
    if isinstance(value, Mapping) and not _is_table(value):
        return RList(tuple(map(from_python, value.values())), tuple(map(str, value)))
    return table_from_python(value)


def _is_table(columns: Mapping[Any, Any]) -> bool:
    vectors = [vector(values) for values in columns.values()]
    return all(v is not None for v in vectors) and len(set(map(len, vectors))) == 1


def table_from_python(value: Any) -> Frame:
    table, names = as_table(value), None
    if isinstance(value, pd.DataFrame) and value.index.dtype.kind not in "iu":
        names = tuple(map(str, value.index))
    aliases = getattr(table, "aliases", {})
    columns = OnDemand(dict.fromkeys(table.names), table.column)
    return Frame(columns, table.length, names, source=value, aliases=aliases)


def to_python(value: Any) -> Any:
    """A float, a string, a Series, a DataFrame, a dict or a result; a model or plot as it is."""
    if isinstance(value, Frame):
        return to_pandas(value) if value.source is None else value.source
    if isinstance(value, RList):
        items = list(map(to_python, value.items))
        return dict(zip(value.names, items, strict=True)) if value.names else items
    if isinstance(value, Foreign):
        return value.function
    if isinstance(value, Analysed):
        return value.result
    if not isinstance(value, Vector):
        return value
    values = planner.array(value.column)
    if len(value.axes) > 2:
        return value.grid
    if len(value.axes) == 2:
        rows, columns = (a.labels and pd.Index(a.labels, name=a.title or None) for a in value.axes)
        return pd.DataFrame(np.reshape(values, value.shape, order="F"), rows, columns)
    if len(value) == 1 and not value.is_table:
        return _item(value.column)
    return pd.Series(values, value.names)


def _item(column: Column) -> Any:
    if column.kind == "number":
        return float(column.floats[0])
    return None if column.missing[0] else column.shown().tolist()[0]


def to_pandas(table: Frame) -> pd.DataFrame:
    columns = {name: planner.array(column) for name, column in table.columns.items()}
    codes = {name: column.codes for name, column in table.columns.items() if column.codes}
    return with_codes(pd.DataFrame(columns, table.row_names or pd.RangeIndex(table.length)), codes)


def call_python(own: Foreign, args: list[Any], keywords: dict[str, Any]) -> Any:
    """As in a formula, the function gets NumPy arrays."""

    def plain(value: Any) -> Any:
        value = to_python(value)
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return value.to_numpy(copy=True) if isinstance(value, pd.Series) else value

    try:
        result = own.function(*map(plain, args), **{k: plain(v) for k, v in keywords.items()})
    except Exception as error:
        raise FormulaError(f"Your function raised {type(error).__name__}: {error}") from error
    return from_python(result)
