"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from permformula.data.readers.cells import as_frame
from permformula.data.readers.choice import choose_table
from permformula.data.readers.headers import TOP, Header, find_header
from permformula.errors import FormulaError, listing


def read_workbook(
    path: Path, names: Collection[str], sheet: str | int | None = None
) -> pd.DataFrame:
    """`sheet` is a name, or a place counted from 1."""
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    if sheet is not None:
        named = {
            key: cells for at, (key, cells) in enumerate(sheets.items(), 1) if sheet in (at, key)
        }
        if not named:
            fix = f"The sheets are {listing(sheets)}."
            raise FormulaError(f"{path.name} has no sheet {sheet}.", fix)
        sheets = named
    headers = {title: header for title, cells in sheets.items() if (header := _header(cells))}
    with_rows = [title for title, header in headers.items() if header.end < len(sheets[title])]
    title = choose_table(
        {title: list(filter(None, headers[title].names)) for title in with_rows or headers},
        names,
        path.name,
        "sheet",
        'Move the one you mean to the front, or pass pd.read_excel(path, sheet_name="...").',
        first_wins=True,
    )
    header = headers[title]
    return as_frame(sheets[title].iloc[header.end :], header.names, "", path.name)


def _header(cells: pd.DataFrame) -> Header | None:
    return find_header([[str(cell).strip() for cell in row] for row in cells[:TOP].to_numpy()])
