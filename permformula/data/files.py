"""CSV, TSV, Excel and Parquet files, as people save them."""

from __future__ import annotations

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from permformula.errors import FormulaError

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL"]  # "None" is a label like any other
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_TOP = 50  # rows that are looked at for the separator and the header

# Numbers by their decimal mark, perhaps with the other mark, or a space, between thousands.
_WRITTEN = {
    mark: re.compile(
        rf"[-+\u2212]?((\d+|[1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+)"
        rf"([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def read_file(path: str | os.PathLike[str]) -> pd.DataFrame:
    path = Path(path).expanduser()
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path)
        if path.suffix.lower() in _SPREADSHEETS:
            return _from_sheet(path)
        return read_text(path.read_bytes(), path.name)
    except FormulaError:
        raise
    except Exception as error:  # each reader has errors of its own
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise FormulaError(f"The file {path} cannot be read: {reason}.") from error


def _from_sheet(path: Path) -> pd.DataFrame:
    """The first sheet. Its cells take the same path as a text file's, for one set of rules."""
    cells = pd.read_excel(path, header=None, dtype=object, na_filter=False, engine="calamine")
    return _parsed(cells.to_csv(header=False, index=False), ",", path.name)


def read_text(content: bytes, name: str) -> pd.DataFrame:
    import charset_normalizer
    import clevercsv

    decoded = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.5
    ).best()
    if decoded is None:
        raise FormulaError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252.", "Save it as CSV UTF-8."
        )
    text = str(decoded)
    top = "".join(
        islice((line for line in io.StringIO(text[:200_000], newline=None) if line.strip()), _TOP)
    )
    dialect = clevercsv.Detector().detect(top, delimiters=[",", ";", "\t", "|"]) if top else None
    first, *rest = top.split("\n")
    if (
        not dialect
        or not dialect.delimiter
        or ("," not in first and "," in _marks(set(rest) - set(MISSING)))
    ):
        return _parsed(text, "\t", name)  # one column, in which any comma is a decimal mark
    return _parsed(text, dialect.delimiter, name)


def _has_number(row: Sequence[str]) -> bool:
    return any(_marks([cell.strip()]) for cell in row)


def _header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row as full as the table: that passes over a title and empty rows."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max(Counter(filter(None, filled)).items(), key=lambda seen: seen[::-1])[0]
    # A column of row numbers has no name.
    unnamed = [bool(count) and not row[0].strip() for row, count in zip(rows, filled, strict=True)]
    first, *later = (i for i, count in enumerate(filled) if count + unnamed[i] >= usual)
    # A title with commas can be as full; but then a gap, the names and numbers follow it.
    is_title = len(later) > 1 and not filled[first + 1] and not _has_number(rows[later[0]])
    is_title = is_title and any(_has_number(rows[i]) for i in later[1:])
    return later[0] if is_title and not set(rows[later[0]]) & set(MISSING) else first


def _parsed(text: str, separator: str, name: str) -> pd.DataFrame:
    try:
        header, cells = _cells(text, separator, name, as_text=False)
        marks = {
            i: _marks(column.dropna().unique()) for i, column in cells.items() if _is_text(column)
        }
        if any(marks[i] and cells[i].str.contains(",").any() for i in marks):
            # Some numbers have commas, so a point may mark thousands: judge every column anew.
            header, cells = _cells(text, separator, name, as_text=True)
            marks = {
                i: _marks(column.dropna().unique())
                for i, column in cells.items()
                if _is_text(column)
            }
    except (csv.Error, pd.errors.ParserError) as error:
        cause = f"{name} is not a regular table: {str(error).strip()}"
        raise FormulaError(cause, "Check its quotes and separators.") from None
    usual = _usual_mark(list(marks.values()), separator)
    named = [i for i, label in enumerate(header) if label]  # not R's or pandas' row numbers
    columns = [_column(cells[i], marks[i], usual) if i in marks else cells[i] for i in named]
    return pd.concat(columns, axis=1).set_axis([header[i] for i in named], axis=1)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iufb"


def _cells(text: str, separator: str, name: str, as_text: bool) -> tuple[list[str], pd.DataFrame]:
    """The header, and the rows below it that are not empty, with no spaces around any cell."""
    stream = io.StringIO(text, newline=None)
    rows = partial(csv.reader, stream, delimiter=separator, skipinitialspace=True)
    top = list(islice(rows(), _TOP))
    if not any(cell.strip() for row in top for cell in row):
        raise FormulaError(f"{name} is empty.")
    stream.seek(0)
    *_, header = islice(rows(), _header_row(top) + 1)
    cells = pd.read_csv(
        stream,
        sep=separator,
        header=None,
        names=range(max(map(len, top)) + 1),
        index_col=False,
        dtype=str if as_text else None,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=MISSING,
        low_memory=False,
    )
    for i in (i for i, column in cells.items() if _is_text(column)):
        stripped = cells[i].astype("string").str.strip()
        cells[i] = stripped.mask(stripped.isin(MISSING))
    if len(extra := cells.iloc[:, len(header) :].notna().any(axis=1).to_numpy().nonzero()[0]):
        raise FormulaError(
            f"In {name}, row {extra[0] + 1} has more cells than the header has names.",
            "Put quotes around any cell that holds the separator, and name every column.",
        )
    return [cell.strip() for cell in header], cells.dropna(how="all").reset_index(drop=True)


def _marks(distinct: Any) -> str:
    """The decimal marks under which every cell is a number."""
    return "".join(
        mark for mark, written in _WRITTEN.items() if all(map(written.fullmatch, distinct))
    )


def _usual_mark(marks: list[str], separator: str) -> str:
    """For columns such as 1,234 that read either way: what the other columns show, if anything."""
    shown = {mark for mark in marks if len(mark) == 1}
    if len(shown) == 1:
        return shown.pop()
    return "." if separator == "," else ""


def _column(cells: pd.Series, marks: str, usual: str) -> pd.Series:
    if not cells.count():
        return pd.Series(float("nan"), cells.index)
    if marks == ".,":
        marks = usual or ("" if cells.str.contains(",", regex=False).any() else ".")
    if not marks:
        true, false = (cells.isin([w.upper(), w.title(), w]) for w in ("true", "false"))
        is_logical = (true | false).sum() == cells.count()
        return true.astype("boolean").mask(cells.isna()) if is_logical else cells
    plain = cells.str.replace(rf"[{'.,'.replace(marks, '')} '\xa0\u202f]", "", regex=True)
    plain = plain.str.replace(marks, ".", regex=False).str.replace("\u2212", "-", regex=False)
    return plain.astype("Float64").astype(float)
