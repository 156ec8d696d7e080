"""From the cells below a header to typed columns. A cell that has a type keeps it."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from permformula.data.numerals import (
    decimal_mark,
    in_one_unit,
    is_numeral,
    possible_marks,
    read_number,
)
from permformula.data.readers.questions import refuse_row_of_questions
from permformula.data.readers.totals import count_totals

MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL"}  # "None" is a label like any other
_TRUTH = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_TICKED = re.compile(r"\d+|[1-9],[1-9]")  # perhaps the boxes ticked in a survey


def as_frame(cells: pd.DataFrame, names: list[str], separator: str, name: str) -> pd.DataFrame:
    """The columns that have names. A sheet's `separator` is ""."""
    cells = cells.iloc[:, : len(names)]
    refuse_row_of_questions(cells, name)
    table, usual = _typed_table(cells, separator)
    if len(names) > 1 or not separator:  # in one column of text, NA is a case and no empty row
        table = table.dropna(how="all")
    if totals := count_totals(table, name):  # their label may have made text of some numbers
        table, usual = _typed_table(cells.loc[table.index[:-totals]], separator)
    named = [i for i, label in enumerate(names) if label]
    frame = table[named].set_axis([names[i] for i in named], axis=1).reset_index(drop=True)
    frame.attrs["permformula"] = {"decimal": usual}
    return frame


def _typed_table(cells: pd.DataFrame, separator: str) -> tuple[pd.DataFrame, str]:
    words = {
        i: _trimmed(cells[i])
        for i in _untyped(cells)
        if separator and _starts_with_a_word(cells[i])
    }
    untyped = {i: _distinct(cells[i]) for i in _untyped(cells) if i not in words}
    texts = {i: _texts(distinct) for i, (_, distinct) in untyped.items()}
    usual = _usual_mark(list(texts.values()), separator)
    typed = words | {
        i: _typed(distinct, texts[i], usual, not separator).take(codes, allow_fill=True)
        for i, (codes, distinct) in untyped.items()
    }
    parts = [cells.drop(columns=list(typed)), pd.DataFrame(typed, cells.index)]
    return pd.concat(parts, axis=1), usual


def has_commas(cells: pd.DataFrame) -> bool:
    """Whether some column has numbers with commas in them."""
    texts = (cells[i].astype("string").str for i in _untyped(cells))
    return any(text.fullmatch(r"\W*[\d.\s]*\d,\d[\d.,]*\W*").any() for text in texts)


def _untyped(cells: pd.DataFrame) -> list[int]:
    return [i for i, dtype in cells.dtypes.items() if dtype.kind not in "iufb"]


def _distinct(column: pd.Series) -> tuple[Any, list[Any]]:
    """Codes into the distinct cells, which have no spaces around them; -1 for missing."""
    codes, found = column.factorize()
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in found.tolist()]
    there = np.array([cell not in MISSING for cell in cells], bool)
    recode = np.append(np.where(there, there.cumsum() - 1, -1), -1)
    return recode[codes], [cell for cell in cells if cell not in MISSING]


def _starts_with_a_word(column: pd.Series) -> bool:
    """Then it stays text, and its cells need not be read one by one."""
    first = column.iloc[0] if len(column) else None
    if not isinstance(first, str):
        return False
    return not (is_numeral(first := first.strip()) or first in MISSING or first in _TRUTH)


def _trimmed(column: pd.Series) -> pd.Series:
    words = column.str.strip()
    return words.mask(words.isin(MISSING))


def _texts(cells: list[Any]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str)]


def _usual_mark(columns: list[list[str]], separator: str) -> str:
    """The file's decimal mark, for columns such as 1,234 that read two ways; "" if unknown."""
    if separator == ",":
        return "."
    if separator != ";":
        columns = [cells for cells in columns if not all(map(_TICKED.fullmatch, cells))]
    custom = "," if separator == ";" else "."
    shown = {decimal_mark(cells, custom) for cells in columns if len(possible_marks(cells)) == 1}
    return "," if "," in shown else "".join(shown)


def _typed(cells: list[Any], texts: list[str], usual: str, in_sheet: bool) -> Any:
    """A pandas array."""
    if texts and all(text in _TRUTH for text in texts):
        cells = [_TRUTH.get(cell, cell) for cell in cells]
    elif (mark := decimal_mark(texts, usual)) and in_one_unit(texts):
        read = {text: read_number(text, mark) for text in texts}
        # 001 and 1 may be two identifiers. In a sheet, so may 1.1 and 1.10, typed as text.
        labels = {text for text in texts if in_sheet or text.isdecimal()}
        if len({read[label] for label in labels}) == len(labels):
            cells = [read.get(cell, cell) for cell in cells]
    kind = pd.api.types.infer_dtype(cells)
    if kind == "integer" and max(map(abs, cells)) >= 2**53:
        return pd.array(cells, object)  # identifiers, which floats would merge
    if kind == "boolean":
        return pd.array(cells, "boolean")
    return pd.Series(cells, dtype=None if cells else float).array
