"""A survey's questions, spelled out under the names of its columns, are no case."""

import pandas as pd

from permformula.data.numerals import is_numeral
from permformula.errors import FormulaError


def refuse_row_of_questions(cells: pd.DataFrame, name: str) -> None:
    """A first row of sentences, found nowhere else, above numbers or a few repeated answers."""
    if len(cells) < 4:
        return
    first = cells.iloc[0].tolist()
    if not all(isinstance(cell, str) and not is_numeral(cell.strip()) for cell in first):
        return
    worded = [i for i, cell in enumerate(first) if cell.endswith("?") or len(cell.split()) > 2]
    if not worded or (cells.iloc[1:] == cells.iloc[0]).to_numpy().any():
        return
    odd = {first[i] for i in worded if _is_closed(cells.iloc[1:, i])}
    if len(odd) > 1 or any(cell.endswith("?") and " " in cell for cell in odd):
        raise FormulaError(
            f'In {name}, the row under the header looks like a second header: it has "{min(odd)}".',
            "Delete that row. If it is a case, move it further down.",
        )


def _is_closed(answers: pd.Series) -> bool:
    """Whether they are numbers, or choices from a list."""
    given = answers.dropna().astype(str).str.strip()
    distinct = set(given) - {""}
    return all(map(is_numeral, distinct)) or 2 * len(distinct) <= len(given)
