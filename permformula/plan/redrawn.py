"""A resample as rows of the table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.scope import Scope
from permformula.language.syntax import Expr, is_dot
from permformula.plan.rows import Rows
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample


def table_of(
    rows: Rows, used: Array | None, exprs: Iterable[Expr], by_case: bool = True
) -> pd.DataFrame:
    """The rows in use. Values that come from outside the table get columns of their own."""
    table, used = rows.context.scope.table, rows.spelled(used)
    frame = (
        table.frame.iloc[used]
        if table and table.length == rows.length
        else pd.DataFrame(index=used)
    )
    frame = frame.rename(columns=str).reset_index(drop=True)
    for expr in exprs:
        if not is_dot(expr) and not rows.context.scope.reads_table(expr):
            column = rows.column(expr).take(used)
            names = (
                [expr.label + part for part in column.names]
                if column.values.ndim > 1
                else expr.label
            )
            frame[names] = column.shown()
    if rows.counts is not None and by_case:
        frame[rows.context.spec.steps["counts"].args["column"].label] = 1
    return frame


def rows_drawn(sample: Sample, used: Array | None, order: Array | None, draw: Draw) -> list[Array]:
    """For each resample, the table's rows in it. The sample stands for `used[order]`."""
    groups = (sample.members(draw, group) for group in range(sample.groups))
    drawn = [np.concatenate(members) for members in zip(*groups, strict=True)]
    drawn = drawn if order is None else [order[rows] for rows in drawn]
    return drawn if used is None else [used[rows] for rows in drawn]


def sources(exprs: Iterable[Expr], scope: Scope) -> list[str]:
    return list(
        dict.fromkeys(name for expr in exprs for name in expr.names if scope.is_column(name))
    )


def with_moved(frame: pd.DataFrame, columns: Iterable[str], taken: Array) -> pd.DataFrame:
    return frame.assign(
        **{name: frame[name].array.take(taken.astype(np.int64)) for name in columns}
    )
