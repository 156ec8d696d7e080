"""Files, each read by its ending into a pandas frame.

What a frame cannot hold goes in its `attrs["permformula"]`: the file's `decimal` mark, the
`codes` behind value labels, and whether the reading was `partial`.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from permformula.data.readers.delimited import read_text
from permformula.data.readers.labelled import read_spss, read_stata
from permformula.data.readers.parquet import read_parquet
from permformula.data.readers.r import read_rda, read_rds
from permformula.data.readers.workbooks import read_workbook
from permformula.errors import FormulaError

__all__ = ["read_file", "read_text"]

_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".sav", ".zsav"), read_spss),
    **dict.fromkeys((".rda", ".rdata"), read_rda),
    ".dta": read_stata,
    ".rds": read_rds,
}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def read_file(
    path: str | os.PathLike[str], names: Collection[str] = (), sheet: str | int | None = None
) -> pd.DataFrame:
    """The `names` in a formula pick one of several tables, and the columns to read of Parquet."""
    path = Path(path).expanduser()
    try:
        path.stat()  # so that a missing file reads the same in every format
        reader = _READERS.get(path.suffix.lower())
        if sheet is not None:
            reader = partial(read_workbook, sheet=sheet)
        frame = reader(path, names) if reader else read_text(_content(path), path.name)
    except FormulaError:
        raise
    except Exception as error:  # each library has errors of its own
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise FormulaError(f"The file {path} cannot be read: {reason}.") from error
    frame.attrs.setdefault("permformula", {})
    return frame


def _content(path: Path) -> bytes:
    return pa.input_stream(pa.py_buffer(path.read_bytes()), _CODECS.get(path.suffix.lower())).read()
