"""A row of totals below a table is no case."""

import re

import numpy as np
import pandas as pd

from permformula.errors import FormulaError

_LABEL = re.compile(
    r"(grand )?(total[se]?|totaal|sum|summe|somme|suma|gesamt|mean|average):?", re.I
)


def count_totals(table: pd.DataFrame, name: str) -> int:
    """How many last rows say Total or Mean, and hold one. Sums with no label are refused."""
    end = len(table)
    while end > 2 and _is_labelled(table, end - 1):
        end -= 1
    if end < len(table):
        above, below = _numbers(table.iloc[:end]), _numbers(table.iloc[end:])
        sums, counts = np.nansum(above, 0), np.isfinite(above).sum(0).clip(1)
        holds = np.isclose(below, sums, 1e-3) | np.isclose(below, sums / counts, 1e-3)
        return len(table) - end if holds.any(1).all() else 0
    if end > 3 and _is_bare_sum(table):
        raise FormulaError(
            f"The last row of {name} has no label, and holds the totals of the rows above it.",
            "Delete that row, or write Total in it. If it is a case, fill in its empty cells.",
        )
    return 0


def _is_labelled(table: pd.DataFrame, row: int) -> bool:
    return any(
        isinstance(cell, str) and _LABEL.fullmatch(cell) and (table.iloc[:, i] == cell).sum() == 1
        for i, cell in enumerate(table.iloc[row])
    )


def _is_bare_sum(table: pd.DataFrame) -> bool:
    gaps = table.iloc[-1].isna().to_numpy()
    if not gaps.any() or table.iloc[:-1, gaps].isna().any().all():
        return False
    values = _numbers(table.iloc[:, ~gaps])
    above, last = values[:-1], values[-1]
    is_sum = np.isclose(np.nansum(above, 0), last, 1e-9, 0) & ((np.abs(above) > 0).sum(0) > 2)
    return len(last) == (~gaps).sum() > 0 and bool(is_sum.all())


def _numbers(table: pd.DataFrame) -> np.ndarray:
    values = table.select_dtypes("number", exclude="timedelta").to_numpy(float)
    return np.where(np.isinf(values), np.nan, values)
