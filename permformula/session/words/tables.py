"""Making data tables, and R's own ways to pick from them."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, as_call
from permformula.session.coercion import as_frame, as_vector
from permformula.session.names import Columns, Names
from permformula.session.repeats import tidy_name
from permformula.session.stacking import stacked
from permformula.session.values import Frame, RList, Vector, check_size, complete, frame, joined
from permformula.session.vocabulary import Dots, Site, Values, word
from permformula.session.words.columns import with_levels


def columns_from(name: str, expr: Expr, value: Any) -> dict[str, Vector]:
    """The columns that one argument adds to a table."""
    if value is None:
        return {}
    is_vector = not isinstance(value, Frame | RList) and len(as_vector(value).axes) < 2
    if not is_vector or (value.is_table and not name):
        table = as_frame(value)
        if name and len(table.columns) == 1 and not isinstance(value, Frame):
            return {name: as_vector(table)}
        return {own: Vector(column) for own, column in table.columns.items()}
    return {name or expr.label: value}


@word("data.frame tibble data_frame bind_cols")
def data_frame(
    site: Site,
    dots: Dots,
    row_names: list[str] | None = None,
    stringsAsFactors: bool = False,
    check_names: bool = True,
) -> Frame:
    columns: dict[str, Any] = {}
    # In a tibble, a column sees those before it.
    names = Names(site.names) if site.word in ("tibble", "data_frame") else site.names
    for name, expr in dots:
        for own, values in columns_from(name, expr, site.interpreter.value(expr, names)).items():
            own = tidy_name(own) if site.word == "data.frame" and check_names else own
            while own in columns:
                own += ".1"
            columns[own] = values
            if names is not site.names:
                names.own[own] = values
    table = frame(columns)
    if row_names is None and site.word == "data.frame":
        own_names = (v.names for v in columns.values() if len(set(v.names or ())) == table.length)
        row_names = next(own_names, None)
    if row_names and len(row_names) != table.length:
        raise FormulaError(f"There are {len(row_names):,} names for {table.length:,} rows.")
    if stringsAsFactors:
        words = {n: replace(c, kind="factor") for n, c in table.columns.items() if c.kind == "text"}
        return frame({**table.columns, **words}, row_names)
    return frame(table.columns, row_names)


@word("tribble")
def tribble(site: Site, dots: Dots) -> Frame:
    names = [expr.children[0].label for _, expr in dots if as_call(expr, "~")]
    cells = [as_vector(site.value(expr)).column for _, expr in dots[len(names) :]]
    return frame({name: joined(cells[i :: len(names)]) for i, name in enumerate(names)})


@word("expand.grid expand_grid crossing", ignored="stringsAsFactors")
def expand_grid(site: Site, values: Values) -> Frame:
    own = {name or f"Var{i + 1}": as_vector(v) for i, (name, v) in enumerate(values)}
    shape = list(map(len, own.values()))
    check_size(prod(shape) * len(shape))
    is_base = site.word == "expand.grid"
    cells = np.unravel_index(np.arange(prod(shape)), shape, "F" if is_base else "C")
    columns = [
        with_levels(v.column, v.strings) if v.column.kind == "text" and is_base else v.column
        for v in own.values()
    ]
    return frame({name: c.take(at) for name, c, at in zip(own, columns, cells, strict=True)})


@word("bind_rows")
def bind_rows(values: Values, _id: str | None = None) -> Frame:
    if len(values) == 1 and isinstance(own := values[0][1], RList):
        values = own.pairs
    parts = [
        (name or str(i + 1), stacked([v])) for i, (name, v) in enumerate(values) if v is not None
    ]
    return stacked([frame({_id: name, **t.columns}) if _id else t for name, t in parts])


@word("with")
def with_columns(site: Site, data: Any, expr: Expr) -> Any:
    if isinstance(data, RList):
        return site.interpreter.value(expr, Names(site.names, data.by_name))
    return site.value(expr, as_frame(data))


@word("within")
def within(site: Site, data: Frame, expr: Expr) -> Frame:
    site.interpreter.value(expr, names := Columns(site.names, data))
    return frame({**data.columns, **names.own}, data.row_names)


@word("attach", quiet=True)
def attach(site: Site, what: Frame) -> None:
    top = site.interpreter.top
    top.parent = Columns(top.parent, what)


@word("detach", quiet=True)
def detach(site: Site, dots: Dots) -> None:
    top = site.interpreter.top
    if isinstance(top.parent, Columns):
        top.parent = top.parent.parent


@word("complete.cases")
def complete_cases(x: Any) -> Array:
    return complete(x.columns.values() if isinstance(x, Frame) else [as_vector(x).column])


@word("na.omit")
def na_omit(x: Any) -> Any:
    return x.take(np.flatnonzero(complete_cases(x)))


@word("rownames_to_column")
def rownames_to_column(site: Site, x: Frame, var: str = "rowname") -> Frame:
    return frame({var: site.apply("rownames", x), **x.columns})
