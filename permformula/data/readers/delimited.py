"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import pandas as pd

from permformula.data.numerals import is_numeral, possible_marks
from permformula.data.readers.cells import MISSING, as_frame, has_commas
from permformula.data.readers.headers import TOP, Rows, find_header
from permformula.errors import FormulaError

_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?!\S)|(\S+)')
_SPLIT = re.compile(r"(?<![\d.])\d+,\d")
_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a separator that no text has


def read_text(content: bytes, name: str) -> pd.DataFrame:
    from bs4 import UnicodeDammit

    if not content:
        raise FormulaError(f"{name} is empty.")
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    if text is None or "\0" in text:
        fix = "If it is a .zip or the like, unpack it. Any other format needs its usual ending."
        raise FormulaError(f"{name} is not text.", fix)
    try:
        return _table(io.StringIO(text, newline=None), name)
    except (csv.Error, pd.errors.ParserError) as error:
        cause = f"{name} is not a regular table: {str(error).strip()}"
        raise FormulaError(cause, "Check its quotes and separators.") from None


def _table(stream: io.StringIO, name: str) -> pd.DataFrame:
    separator = _separator(list(islice(filter(str.strip, stream), TOP)))
    top = list(islice(_rows(stream, separator), TOP))
    if not (header := find_header(top)):
        raise FormulaError(f"{name} is empty.")
    list(islice(_rows(stream, separator), header.end))
    start = stream.tell()
    quoted = stream.read(1) == '"'
    names = header.names
    if _has_row_names(names, top[header.end :], separator, quoted, name):
        names = ["", *names]
    cells = _cells(stream, start, separator, width=max(map(len, top)) + 1)
    if (extra := cells.iloc[:, len(names) :].notna().any(axis=1)).any():
        raise FormulaError(
            f"In {name}, row {extra.argmax() + 1} has more cells than the header has names.",
            "Put quotes around any cell that holds the separator, and name every column, "
            "even one of row names.",
        )
    return as_frame(cells, names, separator, name)


def _separator(lines: list[str]) -> str:
    if len(lines) < 2:
        return ","
    if _is_spaced(lines):
        return " "
    below = {line.strip() for line in lines[1:]} - MISSING
    if "," not in lines[0] and "," in possible_marks(below):
        return _ONE_COLUMN  # in which any comma is part of a number
    sample = "".join(lines)[:200_000]
    marks = [mark for mark in _SEPARATORS if mark in sample]
    if len(marks) == 1 and all(marks[0] in _unquoted(line) for line in lines):
        return marks[0]
    import clevercsv  # takes a third of a second, so only where there is a choice

    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    return dialect.delimiter if dialect and dialect.delimiter else _ONE_COLUMN


def _is_spaced(lines: list[str]) -> bool:
    """Whether the header has no other separator, and every row has a word for each name."""
    header, *rows = [line for line in lines if not line.startswith("#")] or [""]
    if not rows or any(mark in _unquoted(header) for mark in _SEPARATORS):
        return False
    width, words = len(_words(header)), [_words(row) for row in rows]
    if {len(row) for row in words} == {width + 1}:
        return width > 1 or header.startswith('"') or _counts_up(words)
    return width > 1 and all(len(row) == width for row in words)


def _unquoted(line: str) -> str:
    return re.sub(r'"[^"]*"', "", line)


def _words(line: str) -> list[str]:
    return [quoted or bare for quoted, bare in _WORD.findall(line)]


def _rows(stream: io.StringIO, separator: str) -> Iterator[list[str]]:
    stream.seek(0)
    if separator == " ":
        return ([] if line.startswith("#") else _words(line) for line in stream)
    rows = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    return ([cell.strip() for cell in row] for row in rows)


def _counts_up(rows: Rows) -> bool:
    return all(row[0] == str(number) for number, row in enumerate(rows, 1))


def _has_row_names(names: list[str], rows: Rows, separator: str, quoted: bool, name: str) -> bool:
    """R's write.table starts each row with a name of its own, and the header with none."""
    rows = [row for row in rows if any(row)]
    if {len(row) for row in rows} != {len(names) + 1} or len({row[0] for row in rows}) < len(rows):
        return False
    if not any(row[-1] for row in rows):
        if _counts_up(rows):
            raise FormulaError(
                f"In {name}, each row has one cell more than the header. Either the first cells "
                "are row names, or each row ends in a spare separator.",
                "Add a separator to the header: at its start for row names, or else at its end.",
            )
        return False
    if quoted:
        return True
    if separator == "," and all(_SPLIT.search(",".join(row[1:])) for row in rows):
        return False  # the extra comma may be within a number
    return _counts_up(rows) or not any(is_numeral(row[0]) for row in rows)


def _cells(stream: io.StringIO, start: int, separator: str, width: int) -> pd.DataFrame:
    """Plain numbers as pandas reads them. Any that it may have misread stay text."""

    def read(as_text: list[int]) -> pd.DataFrame:
        stream.seek(start)
        return pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            escapechar="\\" if separator == " " else None,
            header=None,
            names=range(width),
            index_col=False,
            dtype=dict.fromkeys(as_text, str),
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
        )

    cells = read([])
    floats = cells.select_dtypes(float)
    if separator != "," and has_commas(cells):  # then a point may part thousands
        doubtful = floats.columns[floats.notna().any()]
    else:
        doubtful = floats.columns[(floats.abs() >= 2**53).any()]
    if _has_leading_zeros(stream.getvalue(), separator):  # then 001 and 1 may be two labels
        numbers = cells.select_dtypes("number")
        is_whole = (numbers.fillna(0) % 1 == 0).all() & numbers.notna().any()
        doubtful = doubtful.union(numbers.columns[is_whole])
    return read(list(doubtful)) if len(doubtful) else cells


def _has_leading_zeros(text: str, separator: str) -> bool:
    inside = rf'[^\s"{separator}]'
    return bool(re.search(rf"0(?<!{inside}0)\d+(?!{inside})", text))
