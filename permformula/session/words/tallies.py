"""mosaic's tallies, and the statistics of a table of counts."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.errors import counted
from permformula.language.syntax import Call, operands
from permformula.session.coercion import as_flag, as_frame, as_vector, one_of
from permformula.session.handover import Variables
from permformula.session.template import Template, template
from permformula.session.values import Axis, Frame, RList, Vector, frame, matrix, vector
from permformula.session.vocabulary import Dots, Site, word
from permformula.session.words.grouped import count_rows
from permformula.session.words.summaries import summarised

_FORMATS = ("count", "proportion", "percent", "data.frame", "default")


@word("tally count counts")
def tally(site: Site, dots: Dots) -> Any:
    own = template(site, dots)
    if isinstance(own.value, Frame):  # dplyr's
        return count_rows(site, own)
    if site.word == "count":
        return summarised(site, own)
    has_format = any(name == "format" for name, _ in own.rest)
    if own.formula and _dimensions(own.formula) > 2 and not has_format:
        variables = Variables(site, own.names)
        variables.split(own.formula)
        given = own.options("useNA", "margins")
        counts = site.apply("table", frame(variables.columns), useNA=given.get("useNA", "ifany"))
        has_margins = "margins" in given and as_flag(given["margins"])
        return site.apply("addmargins", counts) if has_margins else counts
    rest = []
    for name, expr in own.rest:
        if name == "format":
            kind = one_of(as_vector(site.value(expr)).strings[0], _FORMATS)
            if kind == "data.frame":
                return as_frame(tally(site, [item for item in dots if item[1] is not expr]))
            expr = site.known("count" if kind == "default" else kind)
        rest.append((name, expr))
    return summarised(
        replace(site, call=replace(site.call, function="tally")), replace(own, rest=rest)
    )


def _dimensions(formula: Call) -> int:
    *left, right = formula.args
    return len(left) + len(operands(right, "+"))


@word("props percs")
def props(site: Site, dots: Dots) -> Any:
    kind = "proportion" if site.word == "props" else "percent"
    return tally(site, [*dots, ("format", site.known(kind))])


@word("chisq relrisk oddsRatio")
def table_statistic(site: Site, dots: Dots) -> Any:
    own = template(site, dots)
    if not own.formula and _is_counts(own.value):
        return _of_counts(site, own)
    return summarised(site, own)


def _is_counts(value: Any) -> bool:
    return not isinstance(value, Vector) or bool(value.axes) or value.column.kind == "number"


def _without_missing(counts: Vector) -> Vector:
    """A tally less its rows and columns for missing values."""
    grid, axes = counts.grid, list(counts.axes)
    for i, axis in enumerate(axes):
        if axis.labels and axis.labels[-1] == "<NA>":
            grid = np.delete(grid, -1, i)
            axes[i] = Axis(axis.length - 1, axis.labels[:-1], axis.title)
    return matrix(grid, axes, is_table=True)


def _of_counts(site: Site, own: Template) -> Any:
    if isinstance(own.value, Vector) and own.value.is_table:
        known = _without_missing(own.value)
        if gaps := round(own.value.grid.sum() - known.grid.sum()):
            warnings.warn(f"Left out {counted(gaps, 'row')} with missing values.", stacklevel=1)
        own = replace(own, first=site.known(known))
    if site.word == "chisq":
        test = own.value
        if not isinstance(test, RList):
            options = {name: site.value(expr) for name, expr in own.rest if name}
            test = site.apply("chisq.test", own.value, **({"correct": False} | options))
        return vector(test.get("statistic").column, ["X.squared"])
    counts = as_vector(own.value)
    if counts.shape != (2, 2):
        raise site.call.error(f"{site.word}() needs a 2 by 2 table.", "Give it tally(~ a + b).")
    grid = counts.grid
    first, second = grid[:, 0] / (grid.sum(axis=1) if site.word == "relrisk" else grid[:, 1])
    return vector(second / first, ["RR" if site.word == "relrisk" else "OR"])
