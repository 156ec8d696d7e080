"""Applying a function to each element, row or group."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.errors import FormulaError
from permformula.language.syntax import Expr
from permformula.session.coercion import as_matrix, as_rlist, as_vector
from permformula.session.names import Names
from permformula.session.repeats import check_rounds, rounds
from permformula.session.stacking import stacked
from permformula.session.values import (
    NA,
    Axis,
    Formula,
    Frame,
    RList,
    Vector,
    check_size,
    joined,
    recycled,
    rows_by_level,
    size_of,
    vector,
)
from permformula.session.vocabulary import Count, Site, Values, word
from permformula.session.words.matrices import cross_table


def called(site: Site, function: Any, args: Iterable[Any], extra: Values) -> Any:
    """purrr writes a function as `~ .x + 1`."""
    if isinstance(function, Formula):
        own = dict(zip((".x", ".y"), args := list(args), strict=False)) | {".": args[0]}
        return site.interpreter.value(function.expr.args[-1], Names(function.names, own))
    keywords = {name: value for name, value in extra if name}
    return site.apply(function, *args, *(value for name, value in extra if not name), **keywords)


@word(".apply")
def apply_once(site: Site, _f: Any, _x: Any, values: Values) -> Any:
    return called(site, _f, [_x], values)


def _each(site: Site, function: Any, lists: list[Any], extra: Values) -> RList:
    check_rounds(max(len(own) if isinstance(own, Vector) else 0 for own in lists))
    parts, results, size = list(map(as_rlist, lists)), [], 0
    for i in range(max(map(len, parts))):
        results.append(called(site, function, (own.items[i % len(own)] for own in parts), extra))
        check_size(size := size + size_of(results[-1]))
    return RList(tuple(results), parts[0].names)


def simplified(results: RList) -> Any:
    """A vector of lone values, or a matrix with a column for each result."""
    items = results.items
    if not all(isinstance(item, Vector) for item in items) or len(set(map(len, items))) != 1:
        return results
    if len(items[0]) == 1:
        return as_vector(results)
    axes = Axis(len(items[0]), items[0].names), Axis(len(items), results.names)
    return Vector(joined([item.column for item in items]), None, axes)


@word("lapply sapply vapply", ignored="FUN.VALUE")
def apply_to_each(site: Site, X: Any, FUN: Any, values: Values, simplify: bool = True) -> Any:
    if site.word == "vapply" and "FUN.VALUE" not in site.call.keywords:
        values.pop([name for name, _ in values].index(""))  # it only declares the type
    results = _each(site, FUN, [X], values)
    if site.word == "lapply":
        return results
    if isinstance(X, Vector) and X.column.kind == "text" and not X.names:
        results = replace(results, names=tuple(X.strings))
    return simplified(results) if simplify else results


@word("map map_dbl map_int map_chr map_lgl map_df map_dfr")
def purrr_map(site: Site, _x: Any, _f: Any, values: Values) -> Any:
    results = _each(site, _f, [_x], values)
    if site.word.startswith("map_df"):
        return stacked(results.items)
    return results if site.word == "map" else as_vector(results)


@word("map2 map2_dbl")
def purrr_map2(site: Site, _x: Any, _y: Any, _f: Any, values: Values) -> Any:
    results = _each(site, _f, [_x, _y], values)
    return results if site.word == "map2" else as_vector(results)


@word("mapply Map")
def apply_in_step(site: Site, FUN: Any, values: Values) -> Any:
    lists = [as_rlist(value) for _, value in values]
    check_rounds(count := max(map(len, lists)))
    results = []
    for i in range(count):
        args = [
            (name, own.items[i % len(own)]) for (name, _), own in zip(values, lists, strict=True)
        ]
        results.append(called(site, FUN, [], args))
        check_size(size_of(results[-1]) * count)
    return simplified(RList(tuple(results))) if site.word == "mapply" else RList(tuple(results))


@word("apply")
def apply_along(site: Site, X: Any, MARGIN: int, FUN: Any, values: Values) -> Any:
    own = as_matrix(X)
    if len(own.axes) != 2 or MARGIN not in (1, 2):
        raise FormulaError("apply() takes a matrix, and 1 for its rows or 2 for its columns.")
    cells = np.arange(len(own)).reshape(own.shape, order="F")
    along, across = own.axes if MARGIN == 1 else own.axes[::-1]
    check_rounds(along.length)
    lines = [
        Vector(own.column.take(line), across.labels) for line in (cells if MARGIN == 1 else cells.T)
    ]
    return simplified(_each(site, FUN, [RList(tuple(lines), along.labels)], values))


@word("split")
def split(site: Site, x: Any, f: Any) -> RList:
    if isinstance(f, RList | Frame):
        f = site.apply("interaction", *as_rlist(f).items)
    labels = recycled(as_vector(f).column, x.length if isinstance(x, Frame) else len(x))
    labels = labels.as_labels() if labels.kind == "factor" else labels.as_labels().without_unused()
    return RList(tuple(map(x.take, rows_by_level(labels))), labels.levels)


@word("tapply")
def apply_by_group(site: Site, X: Vector, INDEX: Any, FUN: Any, values: Values) -> Any:
    keys = as_rlist(INDEX) if isinstance(INDEX, RList | Frame) else RList((INDEX,))
    if any(len(as_vector(key)) != len(X) for key in keys.items):
        raise FormulaError(f"tapply() needs a group for each of the {len(X):,} values.")
    counts = cross_table([("", key) for key in keys.items])
    labels = [as_vector(key).column.as_labels() for key in keys.items]
    codes = [own.without_unused().values if own.kind == "text" else own.values for own in labels]
    known = np.flatnonzero((np.array(codes) >= 0).all(axis=0))
    cells = np.ravel_multi_index([own[known] for own in codes], counts.shape, order="F")
    results = _each(site, FUN, [split(site, X.take(known), vector(cells))], values)
    found = [NA] * len(counts)
    for cell, result in zip(np.unique(cells), results.items, strict=True):
        if len(result := as_vector(result)) != 1:
            return results
        found[cell] = result.column
    return Vector(joined(found), counts.names, counts.axes if len(codes) > 1 else ())


@word("replicate")
def replicate(site: Site, n: Count, expr: Expr, simplify: bool = True) -> Any:
    results = RList(tuple(rounds(site, expr, n)))
    return simplified(results) if simplify else results


@word("do.call")
def do_call(site: Site, what: Any, args: RList) -> Any:
    return called(site, what, [], args.pairs)


@word("Reduce reduce")
def fold(site: Site, f: Any, x: Any) -> Any:
    f, x = (f, x) if site.word == "Reduce" else (x, f)
    total, *items = as_rlist(x).items
    for item in items:
        total = called(site, f, [total, item], [])
    return total
