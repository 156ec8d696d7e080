"""One face for pandas, polars, Arrow, dicts and files. Columns are converted when first used."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.arrow import from_arrow, from_polars
from permformula.data.column import Column
from permformula.data.conversion import in_native_order, is_big_endian, to_column, widened
from permformula.data.table import Codes, Table
from permformula.errors import FormulaError, suggestion
from permformula.records import cached_property

_SINGLE = ("float32", "float[pyarrow]")


class StoredTable(Table):
    def __init__(self, columns: Mapping[str, Any] | pd.DataFrame, length: int) -> None:
        self._columns, self.length = columns, length
        self._converted: dict[str, Column] = {}
        self.noise: Mapping[str, float] = {}  # known rounding errors, of an earlier result
        self.aliases: Mapping[str, str] = {}

    @cached_property
    def _keys(self) -> dict[str, Any]:
        return {str(key): key for key in self._columns}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def __contains__(self, name: str) -> bool:
        return (
            name in self._converted
            or name in self._columns
            or name in self._keys
            or name in self.aliases
        )

    def _series(self, name: str) -> Any:
        try:
            series = self._columns[name]
        except KeyError:  # its name is a number, or the like
            series = self._columns[self._keys[name]]
        if isinstance(series, pd.DataFrame):
            raise FormulaError(f"The table has several columns called {name}.", "Rename them.")
        return series

    def column(self, name: str) -> Column:
        name = self.aliases.get(name, name)
        if name not in self._converted:
            column = to_column(self._series(name))
            self._converted[name] = (
                replace(column, noise=self.noise[name]) if name in self.noise else column
            )
        return self._converted[name]

    def numeric(self, skip: frozenset[str]) -> tuple[list[str], Array, list[str]]:
        """The names of the numeric columns, their values a row each, and the other names."""
        frame = self.frame
        if not frame.columns.is_unique:
            self._series(str(frame.columns[frame.columns.duplicated()][0]))
        names, dtypes = list(map(str, frame.columns.tolist())), frame.dtypes.tolist()
        wanted = [i for i, name in enumerate(names) if name not in skip]
        chosen = [i for i in wanted if dtypes[i].kind in "iuf" or self._is_plain_number(names[i])]
        together = chosen and chosen[-1] - chosen[0] < len(chosen)
        own = frame.iloc[:, slice(chosen[0], chosen[-1] + 1) if together else chosen]
        kinds = {dtypes[i] for i in chosen}
        if kinds <= {np.dtype(float)}:
            values = own.to_numpy().T
        elif all(kind.kind in "iuf" for kind in kinds):
            values = own.to_numpy(float, True, np.nan).T
        else:
            values = np.array([self.column(names[i]).floats for i in chosen])
        if single := {kind for kind in kinds if str(kind).lower() in _SINGLE}:
            narrow = [j for j, i in enumerate(chosen) if dtypes[i] in single]
            values[narrow] = widened(values[narrow])
        others = [names[i] for i in sorted(set(wanted) - set(chosen))]
        return [names[i] for i in chosen], np.ascontiguousarray(values), others

    def _is_plain_number(self, name: str) -> bool:
        return self.column(name).kind == "number" and not self.column(name).unit

    @cached_property
    def frame(self) -> pd.DataFrame:
        frame = self._columns
        if isinstance(frame, pd.DataFrame) and not any(
            map(is_big_endian, {*frame.dtypes.tolist()})
        ):
            return frame
        series = {name: in_native_order(self._series(name)) for name in self.names}
        return pd.DataFrame({name: getattr(s, "array", s) for name, s in series.items()})


class FileTable(StoredTable):
    """A frame from `read_file`, whose columns carry what the reader noted of them."""

    def __init__(self, frame: pd.DataFrame) -> None:
        own = frame.copy(deep=False)
        own.attrs, self.notes = {}, frame.attrs["permformula"]  # pandas copies attrs at each step
        super().__init__(own, len(own))

    @property
    def codes(self) -> Codes:
        return self.notes.get("codes", {})

    def column(self, name: str) -> Column:
        name = self.aliases.get(name, name)
        if name not in self._converted:
            self._converted[name] = replace(
                to_column(self._series(name)),
                decimal=self.notes.get("decimal", ""),
                codes=self.codes.get(name),
            )
        return self._converted[name]


class _Foreign(Mapping[str, Any]):
    """The columns of a polars or Arrow table, as pandas would hold them."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def __getitem__(self, name: str) -> Any:
        series = self.frame.get_column(name)
        values = vector(series.to_native())
        return series.to_pandas() if values is None else values

    def __contains__(self, name: object) -> bool:
        return name in self.frame.columns

    def __iter__(self) -> Any:
        return iter(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame.columns)


def is_file(data: Any) -> bool:
    """A bare word that names no file is the name of a bundled table."""
    if isinstance(data, str):
        return not data.isidentifier() or os.path.exists(data)
    return isinstance(data, os.PathLike)


def as_table(data: Any) -> Table:
    if isinstance(data, pd.DataFrame):
        if "permformula" in data.attrs:
            return FileTable(data)
        return StoredTable(data.copy(deep=False), len(data))  # later edits must not reach a result
    if is_file(data):
        from permformula.data.files import read_file

        return as_table(read_file(data))
    if isinstance(data, str):
        return as_table(dataset(data))
    if hasattr(data, "_as_table"):
        return data._as_table()
    if isinstance(data, Mapping):
        return _from_mapping(data)
    import narwhals as nw

    try:
        frame = nw.from_native(data)
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    except (TypeError, ValueError) as error:
        raise FormulaError(
            f"This {type(data).__name__} cannot be used as a table.",
            'Give a pandas, polars or Arrow table, a file\'s path, or a dict: {"y": values}.',
        ) from error
    return StoredTable(_Foreign(frame), len(frame))


def vector(values: Any) -> Any:
    """Anything list-like as something that `to_column` takes, or None."""
    if isinstance(values, np.ma.MaskedArray):
        if values.ndim != 1:
            return None
        return values.tolist() if values.dtype.kind in "iu" else pd.Series(values)
    if isinstance(values, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return values if values.ndim == 1 else None
    if hasattr(values, "to_pandas"):
        is_arrow = hasattr(values, "null_count") and hasattr(values, "type")
        return vector(from_arrow(values) if is_arrow else from_polars(values))
    return list(values) if isinstance(values, Sequence) and not isinstance(values, str) else None


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    columns = {str(name): vector(values) for name, values in data.items()}
    first = next(iter(columns), "")
    for name, values in columns.items():
        if values is None:
            raise FormulaError(f"The column {name} is not a list of values.", "Give one per row.")
        if len(values) != len(columns[first]):
            raise FormulaError(
                f"The columns differ in length: {first} has {len(columns[first])} values and "
                f"{name} has {len(values)}.",
                "Put all the values in one column, and their groups in another.",
            )
    return StoredTable(columns, len(columns.get(first, ())))


def dataset_names() -> list[str]:
    folder = files("permformula") / "datasets"
    return sorted(file.name[:-4] for file in folder.iterdir() if file.name.endswith(".csv"))


def dataset(name: str) -> pd.DataFrame:
    """A bundled table, such as "PlantGrowth". The manual's API page lists them, with sources."""
    if name not in dataset_names():
        fix = suggestion(str(name), dataset_names(), "bundled tables")
        raise FormulaError(f"There is no file or bundled table called {name}.", fix)
    with (files("permformula") / "datasets" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
