"""Finding the names of the columns among the top rows of a sheet or a text file."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from permformula.data.numerals import is_numeral
from permformula.data.readers.cells import MISSING

TOP = 50  # rows that are looked at
Rows = Sequence[Sequence[str]]

_QUALTRICS = {"Response ID", "ResponseID", "Start Date", "Recorded Date", "Duration (in seconds)"}
_MONKEY_IDS = {"Respondent ID", "RespondentID", "respondent_id"}
_MONKEY_ANSWERS = {"Response", "Open-Ended Response"}


class Header(NamedTuple):
    names: list[str]  # "" for a column that has none
    end: int  # the row where the cases start


def find_header(rows: Rows) -> Header | None:
    """None if the rows are empty."""
    if not any(map(any, rows)):
        return None
    if _is_surveymonkey(rows):
        return Header(_question_names(rows[0], rows[1]), 2)
    at = _header_row(rows)
    return Header(list(rows[at]), at + 1 + _qualtrics_rows(rows[at + 1 :]))


def _header_row(rows: Rows) -> int:
    """The first row as full as the table: that passes over a title and empty rows."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = max(Counter(filter(None, filled)).items(), key=lambda seen: seen[::-1])[0]
    # A column of row numbers has no name.
    unnamed = [any(row) and not row[0] for row in rows]
    first, *later = (i for i, count in enumerate(filled) if count + unnamed[i] >= usual)
    if first and _is_first_case(rows[first], rows[first - 1], rows[first + 1 :]):
        return first - 1  # it leaves some columns without a name
    # A title with commas can be as full; but then a gap, the names and numbers follow it.
    is_title = len(later) > 1 and not filled[first + 1] and not _has_number(rows[later[0]])
    is_title = is_title and any(_has_number(rows[i]) for i in later[1:])
    return later[0] if is_title and not set(rows[later[0]]) & MISSING else first


def _has_number(row: Sequence[str]) -> bool:
    return any(map(is_numeral, row))


def _is_first_case(row: Sequence[str], above: Sequence[str], below: Rows) -> bool:
    """Whether a row has a label of those below it, or numbers under names."""
    if any(cell and cell == other for r in below for cell, other in zip(row, r, strict=False)):
        return any(above)
    names = [name for name, cell in zip(above, row, strict=False) if name and is_numeral(cell)]
    is_full = 3 * sum(map(bool, above)) > len(row) or (any(above) and not above[0])
    return is_full and any(not name[0].isdigit() for name in names)


def _qualtrics_rows(below: Rows) -> int:
    """Under its names Qualtrics puts the questions' wording, and in text files, import codes."""
    for count, row in enumerate(below[:2], 1):
        if any(cell.startswith("{") and "ImportId" in cell for cell in row):
            return count
    return int(bool(below) and _only_in_first(_QUALTRICS, below) and not _has_number(below[0]))


def _is_surveymonkey(rows: Rows) -> bool:
    """Its second row has no respondent, and says what kind of answer each column holds."""
    if len(rows) < 2 or not any(rows[0]) or not any(rows[1]) or rows[1][0]:
        return False
    return rows[0][0] in _MONKEY_IDS or _only_in_first(_MONKEY_ANSWERS, rows[1:])


def _only_in_first(words: set[str], rows: Rows) -> bool:
    return not words.isdisjoint(rows[0]) and all(map(words.isdisjoint, rows[1:]))


def _question_names(questions: Sequence[str], parts: Sequence[str]) -> list[str]:
    """A question that spans several columns gives each the name `question - part`."""
    names, question = [], ""
    for (own, following), part in zip(pairwise([*questions, "end"]), parts, strict=False):
        question = own or question
        spans = part and part not in _MONKEY_ANSWERS and not (own and following)
        names.append(f"{question} - {part}" if spans else own)
    return [*names, *questions[len(names) :]]
