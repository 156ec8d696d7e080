"""Parquet files."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from permformula.data.arrow import from_arrow


def _is_categorical(column: dict[str, Any]) -> bool:
    """One of pandas' own, whose order is the user's; not an Arrow dictionary in a pandas frame."""
    return column["pandas_type"] == "categorical" and "pyarrow" not in column["numpy_type"]


def read_parquet(path: Path, names: Collection[str]) -> pd.DataFrame:
    """Only the columns among `names`, if any are. An index that has a name is a column."""
    import pyarrow.parquet as pq

    dataset = pq.ParquetDataset(path)
    stored = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    wanted = set() if "." in names else {name.casefold() for name in names}
    chosen = [name for name in stored if name.casefold() in wanted] or stored
    table = dataset.read(chosen)
    saved = dataset.schema.pandas_metadata or {"columns": [], "index_columns": []}
    categoricals = {c["field_name"] for c in saved["columns"] if _is_categorical(c)}
    columns = {
        name: table[name].to_pandas() if name in categoricals else from_arrow(table[name])
        for name in chosen
    }
    for index in saved["index_columns"]:
        if isinstance(index, dict) and index["name"] is not None:  # a range, kept as its ends
            steps = range(index["start"], index["stop"], index["step"])
            if len(steps) == len(table):
                columns.setdefault(str(index["name"]), pd.Series(steps))
    frame = pd.DataFrame(columns)
    frame.attrs["permformula"] = {"partial": len(chosen) < len(stored)}
    return frame
