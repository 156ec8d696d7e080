"""Matrices and tables of counts."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, combinations
from math import prod
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import numbers
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, Name, operands
from permformula.session.coercion import as_frame, as_matrix, as_numbers, as_rlist, as_vector
from permformula.session.indexing import places
from permformula.session.stacking import stacked
from permformula.session.template import template
from permformula.session.values import (
    Axis,
    Frame,
    RList,
    Vector,
    check_size,
    joined,
    matrix,
    recycled,
    text,
    vector,
)
from permformula.session.vocabulary import Count, Dots, Site, word
from permformula.session.words.tables import data_frame


@word("matrix")
def make_matrix(
    data: Vector | None = None,
    nrow: Count | None = None,
    ncol: Count | None = None,
    byrow: bool = False,
    dimnames: Any = None,
) -> Vector:
    column = vector(np.nan).column if data is None else data.column
    if nrow is None:
        nrow = -(-len(column) // (ncol or 1))
    if ncol is None:
        ncol = -(-len(column) // nrow)
    column = recycled(column, nrow * ncol)
    own = Vector(column, None, (Axis(ncol), Axis(nrow)) if byrow else (Axis(nrow), Axis(ncol)))
    return set_dimnames(transposed(own) if byrow else own, as_rlist(dimnames))


@word("as.matrix")
def to_matrix(x: Any) -> Vector:
    return as_matrix(x)


@word("as.table")
def to_table(x: Vector) -> Vector:
    axes = x.axes or (Axis(len(x), x.names),)
    lettered = [tuple(chr(65 + i % 26) for i in range(axis.length)) for axis in axes]
    labelled = [replace(a, labels=a.labels or own) for a, own in zip(axes, lettered, strict=True)]
    return matrix(x.grid, labelled, is_table=True)


@word("t")
def transposed(x: Any) -> Vector:
    own = as_matrix(x)
    places = np.arange(len(own)).reshape(own.shape, order="F").ravel()
    return Vector(own.column.take(places), None, own.axes[::-1], own.is_table)


@word("dim")
def dim(x: Any) -> Any:
    if isinstance(x, Frame):
        return [x.length, len(x.columns)]
    return x.shape if isinstance(x, Vector) and x.axes else None


@word("nrow ncol NROW NCOL")
def extent(site: Site, x: Any) -> Any:
    shape = dim(x) or (as_matrix(x).shape if site.word.isupper() else None)
    return shape and shape[site.word.lower() == "ncol"]


@word("rownames row.names colnames")
def axis_names(site: Site, x: Any) -> Any:
    if isinstance(x, Frame):
        rows = x.row_names or map(str, range(1, x.length + 1))
        return text(x.columns if site.word == "colnames" else rows)
    labels = as_matrix(x).axes[site.word == "colnames"].labels
    return labels and text(labels)


@word("rownames<- row.names<- colnames<-")
def set_axis_names(site: Site, x: Any, value: Any) -> Any:
    which, labels = int(site.word == "colnames<-"), tuple(as_vector(value).strings) or None
    if labels and len(labels) != (count := dim(x)[which]):
        raise FormulaError(f"There are {len(labels):,} names, but {count:,} are needed.")
    if isinstance(x, Frame):
        if which:
            return site.apply("names<-", x, value)
        return replace(x, row_names=labels, source=None)
    axes = [replace(a, labels=labels) if i == which else a for i, a in enumerate(x.axes)]
    return replace(x, axes=tuple(axes))


@word("dimnames")
def dimnames(x: Vector) -> RList:
    items = tuple(axis.labels and Vector(text(axis.labels)) for axis in x.axes)
    return RList(items, tuple(axis.title for axis in x.axes))


@word("dimnames<-")
def set_dimnames(x: Vector, value: RList) -> Vector:
    axes = list(x.axes)
    for i, item in enumerate(value.items):
        labels = tuple(as_vector(item).strings) or None
        if labels and len(labels) != axes[i].length:
            raise FormulaError(
                f"There are {len(labels):,} names, but {axes[i].length:,} are needed."
            )
        axes[i] = Axis(axes[i].length, labels, value.names[i] if value.names else "")
    return replace(x, axes=tuple(axes))


def _named_values(site: Site, dots: Dots) -> list[tuple[str, Any]]:
    """A bare name is its own heading."""
    values = [(name or (e.name if isinstance(e, Name) else ""), site.value(e)) for name, e in dots]
    return [(name, value) for name, value in values if value is not None]


@word("rbind cbind", ignored="stringsAsFactors")
def bind(site: Site, dots: Dots) -> Any:
    values, is_down = _named_values(site, dots), site.word == "rbind"
    tables = [value for _, value in values if isinstance(value, Frame)]
    if tables and not is_down:
        return data_frame(site, [(name, site.known(value)) for name, value in values])
    if tables:
        headings = next((tuple(table.columns) for table in tables if table.columns), None)
        rows = [
            v if isinstance(v, Frame) or v.names else replace(v, names=headings) for _, v in values
        ]
        return stacked(rows)
    if not values:
        return None
    blocks = [(name, as_vector(value)) for name, value in values]
    blocks = [(name, transposed(b) if is_down and len(b.axes) > 1 else b) for name, b in blocks]
    count = max(block.shape[0] for _, block in blocks)
    labels, across = list[str](), None
    for name, block in blocks:
        own = as_matrix(block)
        if len(block.axes) > 1 and own.shape[0] != count:
            raise FormulaError("These matrices differ in size.")
        labels += own.axes[1].labels or [name if len(block.axes) < 2 else ""] * own.shape[1]
        across = across or (own.axes[0].labels if own.shape[0] == count else None)
    column = joined([b.column if len(b.axes) > 1 else recycled(b.column, count) for _, b in blocks])
    axes = Axis(count, across), Axis(len(labels), tuple(labels) if any(labels) else None)
    return transposed(Vector(column, None, axes)) if is_down else Vector(column, None, axes)


def cross_table(
    values: list[tuple[str, Any]], weights: Array | None = None, keeps_missing: bool = False
) -> Vector:
    axes, codes = [], []
    for name, value in values:
        column = as_vector(value).column
        column = column.without_unused() if column.kind == "text" else column.as_labels()
        levels = column.levels
        if keeps_missing and column.missing.any():
            levels += ("<NA>",)
        axes.append(Axis(len(levels), levels, name))
        codes.append(np.where(column.missing & keeps_missing, len(column.levels), column.values))
    if len(set(map(len, codes))) != 1:
        raise FormulaError("A table needs columns of one length.")
    shape, known = [axis.length for axis in axes], (np.array(codes) >= 0).all(axis=0)
    check_size(prod(shape))
    if known.any():
        cells = np.ravel_multi_index([own[known] for own in codes], shape)
    else:
        cells = np.zeros(0, int)
    counts = np.bincount(cells, None if weights is None else weights[known], prod(shape))
    return matrix(counts.reshape(shape), axes, is_table=True)


@word("table", ignored="dnn")
def table(site: Site, dots: Dots, useNA: str = "no", exclude: Expr | None = None) -> Vector:
    if exclude and site.value(exclude) is not None:
        raise exclude.error("table() takes only exclude = NULL.", "Filter the rows first.")
    values = _named_values(site, dots)
    useNA = "ifany" if exclude else useNA
    if len(values) == 1 and isinstance(own := values[0][1], Frame):
        values = [(name, Vector(column)) for name, column in own.columns.items()]
    return cross_table(values, keeps_missing=useNA != "no")


@word("xtabs")
def xtabs(site: Site, dots: Dots) -> Vector:
    own = template(site, dots)
    if not own.formula:
        raise site.call.error("xtabs() needs a formula.", "Write xtabs(~ a + b, data = D).")
    (*left, right), given = own.formula.args, own.options("subset")
    values = [(e.label, own.evaluate(e)) for e in operands(right, "+")]
    weights = np.ones(len(as_vector(values[0][1])))
    if left:
        weights = np.nan_to_num(as_numbers(own.evaluate(left[0])))
    if "subset" in given:
        rows = places(as_vector(given["subset"]), len(weights))
        rows = rows[rows >= 0]
        values, weights = [(name, as_vector(v).take(rows)) for name, v in values], weights[rows]
    return cross_table(values, weights)


def _others(x: Vector, margin: Array | None) -> tuple[int, ...]:
    return tuple(i for i in range(len(x.shape)) if margin is None or i + 1 not in margin)


@word("prop.table proportions")
def shares(x: Vector, margin: Array | None = None) -> Vector:
    return x.holding(numbers((x.grid / x.grid.sum(_others(x, margin), keepdims=True)).ravel("F")))


@word("margin.table marginSums")
def margin_table(x: Vector, margin: Array | None = None) -> Vector:
    kept = [] if margin is None else [int(place) - 1 for place in margin]
    totals = x.grid.sum(_others(x, margin)).transpose(np.argsort(np.argsort(kept)))
    return matrix(totals, [x.axes[i] for i in kept], is_table=bool(kept))


@word("addmargins")
def add_margins(A: Vector, margin: Array | None = None) -> Vector:
    own = to_table(A)
    grid, axes = own.grid, list(own.axes)
    for i, axis in enumerate(axes):
        if margin is None or i + 1 in margin:
            grid = np.concatenate([grid, grid.sum(i, keepdims=True)], i)
            axes[i] = Axis(axis.length + 1, (*(axis.labels or ()), "Sum"), axis.title)
    return matrix(grid, axes, is_table=True)


@word("rowSums colSums rowMeans colMeans")
def along(site: Site, x: Any, na_rm: bool = False) -> Vector:
    own, kept = as_matrix(x), int(site.word.startswith("col"))
    grid = as_numbers(own).reshape(own.shape, order="F")
    totals = (np.nansum if na_rm else np.sum)(grid, 1 - kept)
    counts = (~np.isnan(grid)).sum(1 - kept) if site.word.endswith("Means") else 1
    return vector(totals / counts, own.axes[kept].labels)


@word("diag")
def diagonal(x: Vector) -> Any:
    if len(x.axes) == 2:
        return vector(np.diag(x.grid), x.axes[0].labels if x.shape[0] == x.shape[1] else None)
    check_size((size := int(x.grid[0]) if len(x) == 1 else len(x)) ** 2)
    return matrix(np.eye(size) if len(x) == 1 else np.diag(x.grid), [Axis(size)] * 2)


@word("outer")
def outer(site: Site, X: Vector, Y: Vector, FUN: Any = None) -> Vector:
    check_size(len(X) * len(Y))
    rows, columns = np.tile(np.arange(len(X)), len(Y)), np.arange(len(Y)).repeat(len(X))
    values = site.apply(FUN or vector("*"), X.column.take(rows), Y.column.take(columns))
    return Vector(
        recycled(values.column, len(rows)), None, (Axis(len(X), X.names), Axis(len(Y), Y.names))
    )


@word("as.data.frame as_tibble as_data_frame", ignored="stringsAsFactors")
def to_frame(site: Site, x: Any) -> Frame:
    if isinstance(x, Vector) and not x.axes:
        return Frame({site.call.children[0].label: x.column}, len(x), x.names)
    return replace(as_frame(x), groups=(), repeated=None, source=None)


@word("combn")
def choices(site: Site, x: Vector, m: Count, FUN: Any = None) -> Any:
    pool = site.apply("seq_len", x) if len(x) == 1 and x.column.kind == "number" else x
    check_size(site.apply("choose", len(pool), m).grid[0] * m)
    places = np.fromiter(chain.from_iterable(combinations(range(len(pool)), m)), int)
    found = Vector(pool.column.take(places), None, (Axis(m), Axis(len(places) // m)))
    return found if FUN is None else site.apply("apply", found, 2, FUN)


@word("solve")
def solve(a: Vector, b: Vector | None = None) -> Vector:
    if b is None:
        return matrix(np.linalg.inv(a.grid), a.axes[::-1])
    return b.holding(numbers(np.linalg.solve(a.grid, b.grid).ravel("F")))


@word("proptable perctable")
def table_of_shares(site: Site, dots: Dots) -> Vector:
    counts = table(site, dots)
    return counts.holding(
        numbers(shares(counts).column.floats * (100 if site.word == "perctable" else 1))
    )
