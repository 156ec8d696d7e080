"""`dist()`: the distances between rows, as the response of a model or a side of a correlation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Dot, Numbers, Variable
from permformula.language.arguments import bind
from permformula.language.spec import Spec
from permformula.language.syntax import Expr, Literal, Name, as_call, is_dot, unbracketed
from permformula.plan import options
from permformula.records import record
from permformula.statistics.distances import METRICS, Distances, is_euclidean, unfit_rows


@record
class Sites(Variable):
    """What a row's distances come from: its columns, or its number in a matrix from `env`."""

    written: Expr
    source: Variable
    metric: str | None  # None where the matrix holds the distances themselves
    binary: bool = False
    matrix: Array | None = None

    @property
    def is_several(self) -> bool:
        return False

    @property
    def names(self) -> list[str]:
        return [self.written.label]

    def read(self, scope: Scope) -> Column:
        return self.source.read(scope)

    def sources(self, scope: Scope) -> list[str]:
        return self.source.sources(scope)

    def parts(self, column: Column) -> dict[str, Column]:
        if self.matrix is None:
            return self.source.parts(column)
        return {f"row of {self.written.label}": numbers(column.values)}

    def distances(self, frame: Frame, needs_all: bool) -> Distances:
        """`needs_all` if even Euclidean ones must be worked out for every pair."""
        is_held = needs_all or not (self.metric and is_euclidean(self.metric))
        if is_held and frame.length > limits.DISTANCE_ROWS:
            raise self.written.error(
                f"There are {frame.length:,} rows, and the limit for all their distances "
                f"is {limits.DISTANCE_ROWS:,}.",
                "" if needs_all else 'Euclidean and "hellinger" distances take any number.',
            )
        values = frame.matrix(self).T
        if self.matrix is not None:
            rows = values[:, 0].astype(np.int64) - 1
            if not self.metric:
                return Distances(self.matrix[np.ix_(rows, rows)])
            values = self.matrix[rows]
        assert self.metric
        values = np.ascontiguousarray(values > 0 if self.binary else values, float)
        unfit, why = unfit_rows(values, self.metric)
        if unfit.any():
            row = unfit.argmax() if frame.table.rows is None else frame.table.rows[unfit.argmax()]
            raise self.written.error(
                f'Row {row + 1} {why}, so its "{self.metric}" distances are undefined.',
                "Leave such rows out with where(), or choose another distance.",
            )
        return Distances(values, self.metric)


def sites(expr: Expr, spec: Spec, scope: Scope) -> Sites | None:
    """None where the expression is no `dist()`, and no bare matrix from `env`."""
    call = as_call(unbracketed(expr), "dist", "vegdist", "as.dist")
    if not call or scope.function(call.function):
        return _from_env(expr, expr, None, False, scope) if _is_matrix(expr, scope) else None
    args, keywords = [*call.args], dict(call.keywords)
    if len(args) > 1 and "method" not in keywords and _is_word(args[-1], scope):
        keywords["method"] = args.pop()
    bind(call.call(call.function, **keywords), (), ("method", "binary"))
    metric = "bray" if call.function == "vegdist" else None
    if "method" in keywords:
        metric = options.choice(keywords["method"], scope, "The distance", METRICS)
    binary = options.like(False, keywords.get("binary"), scope, "binary")
    if len(args) == 1 and _is_matrix(args[0], scope):
        return _from_env(call, args[0], metric, binary, scope)
    if not args or (len(args) > 1 and any(map(is_dot, args))):
        raise call.error(
            "dist() takes some columns, or a dot.", 'Write dist(a, b) or dist(., "bray").'
        )
    source: Variable = Numbers((*args,), "dist()")
    if any(map(is_dot, args)):
        source = Dot.of(source.expr, scope, spec.mentioned)
    return Sites(source.exprs, call, source, metric or "euclidean", binary)


def _is_word(expr: Expr, scope: Scope) -> bool:
    if isinstance(expr, Name) and not scope.is_column(expr.name):
        return isinstance(scope.env.get(expr.name), str) or expr.name in METRICS
    return isinstance(expr, Literal) and isinstance(expr.value, str)


def _is_matrix(expr: Expr, scope: Scope) -> bool:
    if not isinstance(expr, Name) or scope.is_column(expr.name):
        return False
    shape: tuple[int, ...] = getattr(scope.env.get(expr.name), "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _from_env(written: Expr, name: Expr, metric: str | None, binary: bool, scope: Scope) -> Sites:
    value: Any = scope.env[name.label]
    value = value.to_data_frame() if hasattr(value, "to_data_frame") else value
    try:
        matrix = np.asarray(value, float)
    except (TypeError, ValueError):
        raise name.error(f"{name.label} must be a dense matrix of numbers.") from None
    if not np.isfinite(matrix).all():
        raise name.error(f"{name.label} has missing or infinite values.")
    if scope.table and scope.table.length != len(matrix):
        raise name.error(
            f"{name.label} is for {len(matrix):,} rows, but there are {scope.table.length:,} rows.",
            "It needs one for each, in the table's order.",
        )
    if not metric:
        _check_distances(matrix, name)
        if isinstance(value, pd.DataFrame) and is_reordered(value.index, value.columns):
            raise name.error(f"The rows and the columns of {name.label} are in different orders.")
    if scope.table and isinstance(value, pd.DataFrame):
        _check_order(value.index, scope.table.frame, name)
    # As a vector with a value for each row, these follow the rows through every step.
    rows = name.call(":", Literal(name.span, 1.0), Literal(name.span, float(len(matrix))))
    source = Numbers((rows,), "dist()")
    return Sites(source.exprs, written, source, metric, binary, matrix)


def is_reordered(labels: Iterable[Any], others: Iterable[Any]) -> bool:
    first, second = list(map(str, labels)), list(map(str, others))
    return first != second and sorted(first) == sorted(second)


def _check_order(labels: pd.Index, table: pd.DataFrame, name: Expr) -> None:
    """Rows go by position, which must not contradict their names in the index or a column."""
    if isinstance(labels, pd.RangeIndex):
        return
    known = [] if isinstance(table.index, pd.RangeIndex) else [table.index]
    if not pd.api.types.is_numeric_dtype(labels):
        known += [column for _, column in table.items()]
    if any(list(map(str, own)) == list(map(str, labels)) for own in known):
        return
    if any(is_reordered(labels, own) for own in known):
        raise name.error(
            f"The rows of {name.label} have the same labels as the table's, but in another order.",
            "Put the table in its order, as with table.loc[labels].",
        )


def _check_distances(matrix: Array, name: Expr) -> None:
    label, room = name.label, 1e-6 * np.abs(matrix).max()  # as single precision leaves them
    if matrix.shape[0] != matrix.shape[1]:
        raise name.error(
            f"{label} is {len(matrix):,} by {matrix.shape[1]:,}, but distances make a square.",
            f'For the distances between its rows, name a method: dist({label}, "euclidean").',
        )
    if len(uneven := np.argwhere(np.abs(matrix - matrix.T) > room)):
        i, j = uneven[0]
        raise name.error(
            f"{label} is not symmetric: row {i + 1}, column {j + 1} has {matrix[i, j]:g}, "
            f"but row {j + 1}, column {i + 1} has {matrix[j, i]:g}.",
            "Give the distance of each pair on both sides of the diagonal.",
        )
    if np.abs(matrix.diagonal()).max() > room or matrix.min() < -room:
        raise name.error(
            f"{label} holds no distances: those are 0 on the diagonal, and never negative.",
            "If these are similarities, pass 1 minus them.",
        )
