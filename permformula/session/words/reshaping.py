"""Long and wide tables, and joins."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from permformula.language.syntax import Expr
from permformula.session.coercion import as_vector
from permformula.session.exchange import table_from_python, to_pandas
from permformula.session.selection import selected
from permformula.session.values import Frame, Vector, check_size, frame, joined, taken, text
from permformula.session.vocabulary import Dots, Site, word


def _longer(data: Frame, chosen: list[str], key: str, value: str, by_row: bool) -> Frame:
    check_size(data.length * len(chosen))
    cells = np.arange(data.length * len(chosen))
    if by_row:
        cells = cells.reshape(len(chosen), -1).T.ravel()
    which, rows = np.divmod(cells, data.length)
    columns = {name: c.take(rows) for name, c in data.columns.items() if name not in chosen}
    values = joined([data.columns[name] for name in chosen]).take(cells)
    return frame(columns | {key: text(chosen).take(which), value: values})


@word("pivot_longer")
def pivot_longer(
    site: Site, data: Frame, cols: Expr, names_to: str = "name", values_to: str = "value"
) -> Frame:
    return _longer(data, list(selected(site, data, [("", cols)])), names_to, values_to, True)


@word("gather")
def gather(
    site: Site, data: Frame, key: Expr | None = None, value: Expr | None = None, *, dots: Dots
) -> Frame:
    names = [e.label.strip('"') if e else name for e, name in ((key, "key"), (value, "value"))]
    chosen = selected(site, data, dots) if dots else data.columns
    return _longer(data, list(chosen), names[0], names[1], False)


@word("stack")
def stack(x: Frame) -> Frame:
    table = _longer(x, list(x.columns), "ind", "values", False)
    return frame({name: table.columns[name] for name in ("values", "ind")})


@word("pivot_wider spread")
def pivot_wider(
    site: Site, data: Frame, names_from: Expr, values_from: Expr, values_fill: Any = None
) -> Frame:
    key, value = (next(iter(selected(site, data, [("", e)]))) for e in (names_from, values_from))
    others = [name for name in data.columns if name not in (key, value)]
    rows = np.zeros(data.length, int)
    if others:
        rows = (
            to_pandas(data)
            .groupby(others, sort=False, dropna=False, observed=True)
            .ngroup()
            .to_numpy()
        )
    across, labels = pd.factorize(
        np.array(Vector(data.columns[key]).strings), site.word == "spread"
    )
    check_size((rows.max() + 1) * len(labels))
    cells = np.full((len(labels), rows.max() + 1), -1 if values_fill is None else data.length)
    cells[across, rows] = np.arange(data.length)
    if np.count_nonzero((cells >= 0) & (cells < data.length)) < data.length:
        raise site.call.error("Several rows would fill one cell.", "Summarise them first.")
    firsts = np.unique(rows, return_index=True)[1]
    values = joined([data.columns[value], as_vector(values_fill).column])
    columns = {name: data.columns[name].take(firsts) for name in others}
    return frame(
        columns | {label: taken(values, own) for label, own in zip(labels, cells, strict=True)}
    )


# By whether all the rows of x are kept, and whether all those of y are.
_MERGES = {
    (False, False): "inner",
    (True, False): "left",
    (False, True): "right",
    (True, True): "outer",
}


@word("merge inner_join left_join right_join full_join")
def join(
    site: Site,
    x: Frame,
    y: Frame,
    by: Vector | None = None,
    by_x: list[str] | None = None,
    by_y: list[str] | None = None,
    all: bool = False,
    all_x: bool = False,
    all_y: bool = False,
) -> Frame:
    right = by.strings if by else [name for name in x.columns if name in y.columns]
    left = [a or b for a, b in zip(by.names, right, strict=True)] if by and by.names else right
    left, right = by_x or left, by_y or right
    how = site.word.removesuffix("_join").replace("full", "outer")
    if how == "merge":
        how = _MERGES[all or all_x, all or all_y]
    first, second = to_pandas(x), to_pandas(y).rename(columns=dict(zip(right, left, strict=True)))
    matches = first.value_counts(left, dropna=False) * second.value_counts(left, dropna=False)
    check_size(matches.sum() * (len(x.columns) + len(y.columns)))
    return table_from_python(
        first.merge(second, how, left, sort=site.word == "merge", suffixes=(".x", ".y"))
    )
