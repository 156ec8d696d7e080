"""The functions that a formula may call on its columns are words of a script too."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from permformula.data.checks import as_logical
from permformula.data.column import Column, labelled, numbers
from permformula.data.functions import FUNCTIONS
from permformula.session import planner
from permformula.session.coercion import as_vector, one_of
from permformula.session.values import Frame, Vector, joined, recycled, taken, text
from permformula.session.vocabulary import Dots, Site, matched, word

_SHARED = (
    "log log2 log10 log1p exp sqrt abs floor ceiling sin cos atanh sign round I is.na scale "
    "relevel cut interaction"
)


@word(_SHARED)
def on_columns(site: Site, dots: Dots) -> Any:
    parameters = FUNCTIONS[site.word].parameters
    exprs = {str(i): expr for i, (_, expr) in enumerate(dots)}
    if parameters:
        exprs = matched(site.call, parameters, ("dig.lab", "ordered_result", "na.rm"))[0]
        if lacking := [p for p in parameters[: FUNCTIONS[site.word].needs] if p not in exprs]:
            raise site.call.error(f"{site.word}() lacks its argument {lacking[0]}.")
    values = {name: site.value(expr) for name, expr in exprs.items()}
    columns = {
        name: as_vector(v).column for name, v in values.items() if name != "x" and v is not None
    }
    x = values.get("x")

    def of(column: Column) -> Column:
        return planner.on_columns(site.call, exprs, columns | {"x": column})

    if not parameters:
        return planner.on_columns(site.call, exprs, columns)
    if isinstance(x, Frame) and site.word != "is.na":
        return x.holding({name: c if c.has_levels else of(c) for name, c in x.columns.items()})
    own = as_vector(x)
    if site.word == "scale" and len(own.axes) == 2:
        cells = np.arange(len(own)).reshape(own.shape[::-1])
        return own.holding(joined([of(own.column.take(column)) for column in cells]))
    return own.holding(of(own.column)) if len(own) else own


@word("factor as.factor ordered as_factor", ignored="ordered")
def factor(x: Vector, levels: list[str] | None = None, labels: list[str] | None = None) -> Vector:
    """Unlike in a formula, a level that no value has is no mistake."""
    column = replace(x.column.as_labels(), kind="factor", vouched=True)
    column = column.without_unused() if levels is None else with_levels(column, levels)
    return Vector(column if labels is None else relabelled(column, labels), x.names)


def with_levels(column: Column, levels: list[str]) -> Column:
    return replace(column.recoded(tuple(dict.fromkeys(levels))), kind="factor")


def relabelled(column: Column, labels: list[str]) -> Column:
    """Levels that get the same label become one."""
    if len(labels) != len(column.levels):
        raise ValueError(f"there are {len(column.levels)} levels and {len(labels)} labels")
    return replace(labelled(column.values, labels, "factor"), vouched=True)


@word("levels")
def levels(x: Vector) -> Any:
    return text(x.column.levels) if x.column.has_levels else None


@word("levels<-")
def set_levels(x: Vector, value: list[str]) -> Vector:
    return x.holding(relabelled(x.column.as_labels(), value))


@word("nlevels")
def nlevels(x: Vector) -> int:
    return len(x.column.levels)


@word("droplevels fct_drop")
def droplevels(x: Any) -> Any:
    if isinstance(x, Frame):
        return x.holding(
            {n: c.without_unused() if c.has_levels else c for n, c in x.columns.items()}
        )
    return as_vector(x).column.as_labels().without_unused()


@word("fct_relevel")
def fct_relevel(site: Site, x: Vector, dots: Dots) -> Column:
    first = [level for _, expr in dots for level in as_vector(site.value(expr)).strings]
    column = x.column.as_labels()
    return with_levels(column, [*first, *column.levels])


@word("reorder fct_reorder", ignored="na.rm")
def reorder(site: Site, x: Vector, X: Vector, FUN: Any = None) -> Column:
    column = replace(x.column.as_labels().without_unused(), kind="factor")
    scores = site.apply(
        "tapply", X, column, FUN or ("mean" if site.word == "reorder" else "median")
    )
    return column.with_levels(np.argsort(scores.column.floats, kind="stable"))


@word("as.numeric as.double as.integer")
def as_numeric(site: Site, x: Vector, dec: Vector | None = None) -> Column:
    """As in a formula, labels that spell numbers give those numbers."""
    call = replace(site.call, function=site.word.replace("double", "numeric"))
    if not len(x):
        return numbers(np.zeros(0))
    given = {"x": x.column} if dec is None else {"x": x.column, "dec": dec.column}
    return planner.on_columns(call, dict.fromkeys(given, site.call.children[0]), given)


@word("ifelse if_else")
def ifelse(test: Vector, yes: Vector, no: Vector, missing: Vector | None = None) -> Vector:
    if (truth := as_logical(test.column)).has_levels:
        raise ValueError("the test must be TRUE or FALSE in each row")
    marks, rows = truth.floats, np.arange(len(test))
    choices = [recycled(own.column, len(test)) for own in (yes, no, missing) if own is not None]
    gaps = -1 if missing is None else rows + 2 * len(test)
    picks = np.where(np.isnan(marks), gaps, np.where(marks != 0, rows, rows + len(test)))
    return test.holding(taken(joined(choices), picks))


@word("rank min_rank dense_rank", ignored="na.last")
def rank(site: Site, x: Vector, ties_method: str = "average") -> Vector:
    ranks = planner.on_columns(
        site.call.call("rank"), {"x": site.call.children[0]}, {"x": x.column}
    )
    method = {"min_rank": "min", "dense_rank": "dense"}.get(site.word, ties_method)
    if one_of(method, ("average", "min", "max", "dense", "first", "random")) == "average":
        return x.holding(ranks)
    keys = ranks.floats + (site.rng.random(len(x)) / 4 if method == "random" else 0)
    method = "ordinal" if method in ("first", "random") else method
    return x.holding(numbers(scipy.stats.rankdata(keys, method, nan_policy="omit")))
