"""CSV, TSV, Excel and Parquet files, as people save them."""

from __future__ import annotations

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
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
    stream = io.StringIO(text, newline=None)
    try:
        top = list(islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), _TOP))
        if not any(cell.strip() for row in top for cell in row):
            raise FormulaError(f"{name} is empty.")
        stream.seek(0)
        header = list(
            islice(
                csv.reader(stream, delimiter=separator, skipinitialspace=True), _header_row(top) + 1
            )
        )[-1]
        frame = pd.read_csv(
            stream,
            sep=separator,
            header=None,
            names=range(max(map(len, top))),
            index_col=False,
            dtype=str,
            skipinitialspace=True,
            na_filter=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise FormulaError(
            f"{name} is not a regular table: {str(error).strip()}",
            "Check its quotes and separators.",
        ) from None
    return _typed(frame, [cell.strip() for cell in header], separator, name)


def _typed(frame: pd.DataFrame, header: list[str], separator: str, name: str) -> pd.DataFrame:
    cells = frame.apply(lambda column: column.str.strip()) if len(frame) else frame
    filled = cells.notna() & (cells != "")
    if len(extra := filled.iloc[:, len(header) :].any(axis=1).to_numpy().nonzero()[0]):
        raise FormulaError(
            f"In {name}, row {extra[0] + 1} has more cells than the header has names.",
            "Put quotes around any cell that holds the separator, and name every column.",
        )
    cells = cells[filled.any(axis=1)].reset_index(drop=True)
    cells = cells.mask(cells.isin(MISSING))
    named = [i for i, label in enumerate(header) if label]  # not R's or pandas' row numbers
    marks = {i: _marks(cells[i].dropna().unique()) for i in named}
    columns = [
        _column(cells[i], marks[i], _usual_mark(list(marks.values()), separator)) for i in named
    ]
    return pd.concat(columns, axis=1).set_axis([header[i] for i in named], axis=1)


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
    if marks == ".,":
        marks = usual or ("" if cells.str.contains(",", regex=False).any() else ".")
    if not marks:
        truth = cells.map(
            {
                "TRUE": True,
                "FALSE": False,
                "True": True,
                "False": False,
                "true": True,
                "false": False,
            }
        )
        return truth.astype("boolean") if truth.count() == cells.count() else cells
    plain = cells.str.replace(rf"[{'.,'.replace(marks, '')} '\xa0\u202f]", "", regex=True)
    plain = plain.str.replace(marks, ".", regex=False).str.replace("\u2212", "-", regex=False)
    return plain.astype(float)
