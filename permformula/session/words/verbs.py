"""dplyr's verbs. An expression is evaluated among the columns of each group in turn."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.checks import as_logical
from permformula.data.column import Column
from permformula.data.table import split
from permformula.errors import FormulaError
from permformula.language.syntax import Call, Expr, Name, as_call
from permformula.session.coercion import as_flag, as_frame, as_numbers, as_vector
from permformula.session.indexing import places
from permformula.session.names import Columns
from permformula.session.selection import selected
from permformula.session.stacking import stacked
from permformula.session.values import Frame, Vector, complete, frame, joined, recycled
from permformula.session.vocabulary import Count, Dots, Site, in_order, word
from permformula.session.words.sorting import duplicated, ordering, sort_key
from permformula.session.words.tables import columns_from


def group_rows(table: Frame) -> list[Array]:
    """The rows of each group, in the order of the groups' labels."""
    if not table.groups or not table.length:
        return [np.arange(table.length)]
    keys = pd.DataFrame({name: sort_key(table.column(name)) for name in table.groups})
    codes = keys.groupby(list(table.groups), dropna=False).ngroup().to_numpy()
    return list(split(codes).values())


def _part(table: Frame, rows: Array) -> Frame:
    return table.view(rows) if table.groups else table


def _in_each_row(site: Site, table: Frame, expr: Expr) -> Column | None:
    groups, parts = group_rows(table), []
    for rows in groups:
        if (value := site.value(expr, _part(table, rows))) is None:
            return None
        if len(column := as_vector(value).column) not in (1, len(rows)):
            raise expr.error(f"This gives {len(column):,} values for {len(rows):,} rows.")
        parts.append(recycled(column, len(rows)))
    return joined(parts).take(np.argsort(np.concatenate(groups))) if table.groups else parts[0]


@word("mutate transform transmute")
def mutate(site: Site, _data: Frame, dots: Dots) -> Frame:
    table, made = _data, list(_data.groups)
    for name, expr in _expanded(site, _data, dots):
        columns = dict(table.columns)
        made.append(name := name or expr.label)
        column = _in_each_row(site, _data if site.word == "transform" else table, expr)
        if column is None:
            columns.pop(name, None)
        else:
            columns[name] = column
        table = table.holding(columns)
    return only(table, made) if site.word == "transmute" else table


_OPTIONS = (".by", ".keep", ".before", ".after", ".drop")  # of dplyr's, and so not new columns


def _expanded(site: Site, table: Frame, dots: Dots) -> Dots:
    """`across(columns, f)` stands for one argument a column."""
    found: Dots = []
    for name, expr in dots:
        if name in _OPTIONS:
            fix = "Write group_by() first." if name == ".by" else "Remove it."
            raise expr.error(f"{site.word}() has no argument called {name}.", fix)
        if not (across := as_call(expr, "across")) or len(across.children) < 2:
            found.append((name, expr))
            continue
        (_, chosen), (_, function), *extra = in_order(across)
        for own in selected(site, table, [("", chosen)]):
            column = Name(expr.span, own)
            if own not in table.groups:
                found.append((own, applied(function, column, extra)))
    return found


def applied(function: Expr, column: Expr, extra: Dots) -> Call:
    args = (expr for name, expr in extra if not name)
    return column.call(".apply", function, column, *args, **{n: e for n, e in extra if n})


def only(table: Frame, names: list[str]) -> Frame:
    return table.holding({name: table.columns[name] for name in names if name in table.columns})


@word("summarise summarize reframe")
def summarise(site: Site, _data: Frame, dots: Dots, _groups: str = "drop_last") -> Frame:
    groups = group_rows(_data)
    dots = _expanded(site, _data, dots)
    summaries = []
    for rows in groups:
        names = Columns(site.names, _part(_data, rows))  # a summary sees those before it
        for name, expr in dots:
            names.own |= columns_from(name, expr, site.interpreter.value(expr, names))
        summaries.append(frame(names.own) if names.own else Frame({}, 1))
    table = stacked(summaries)
    if _data.groups and not _data.length:
        table = table.take(np.arange(0))
    firsts = [rows[:1].repeat(own.length) for rows, own in zip(groups, summaries, strict=True)]
    keys = {name: _data.column(name).take(np.concatenate(firsts)) for name in _data.groups}
    kept = {"drop_last": _data.groups[:-1], "keep": _data.groups}.get(_groups, ())
    return replace(table.holding({**keys, **table.columns}), groups=kept)


@word("group_by")
def group_by(site: Site, _data: Frame, dots: Dots, _add: bool = False) -> Frame:
    table = mutate(site, replace(_data, groups=()), dots)
    names = [*(_data.groups if _add else ()), *(name or expr.label for name, expr in dots)]
    return replace(table, groups=tuple(dict.fromkeys(names)))


@word("ungroup")
def ungroup(x: Frame) -> Frame:
    return replace(x, groups=())


@word("rowwise")
def rowwise(x: Frame) -> Frame:
    return replace(frame({**x.columns, ".row": np.arange(x.length) + 1}), groups=(".row",))


@word("n row_number")
def size_of_group(site: Site) -> Any:
    for names in site.names.outwards():
        if isinstance(names, Columns):
            return names.table.length if site.word == "n" else np.arange(names.table.length) + 1
    raise FormulaError(f"{site.word}() belongs inside summarise(), mutate() or filter().")


@word("filter")
def keep_rows(site: Site, _data: Frame, dots: Dots) -> Frame:
    kept = np.ones(_data.length, bool)
    for name, expr in dots:
        if name:
            raise expr.error("A single = only names an argument.", f"To compare, write {name} ==.")
        found = _in_each_row(site, _data, expr)
        if found is None or (column := as_logical(found)).kind != "logical":
            raise expr.error("A condition is needed here.", "Write, for example, age > 30.")
        kept &= column.values == 1
    return _data.take(np.flatnonzero(kept))


@word("subset", ignored="drop")
def subset(site: Site, x: Any, subset: Expr | None = None, select: Expr | None = None) -> Any:
    if isinstance(x, Vector) and subset:
        return x.take(np.flatnonzero(as_numbers(site.value(subset)) == 1))
    table = keep_rows(site, as_frame(x), [("", subset)] if subset else [])
    return only(table, list(selected(site, table, [("", select)]))) if select else table


@word("select")
def select(site: Site, _data: Frame, dots: Dots) -> Frame:
    chosen = selected(site, _data, dots)
    chosen = {name: name for name in _data.groups if name not in chosen.values()} | chosen
    return _data.holding({new: _data.columns[old] for new, old in chosen.items()})


@word("rename")
def rename(site: Site, _data: Frame, dots: Dots) -> Frame:
    new = {old: name for name, old in selected(site, _data, dots).items()}
    table = _data.holding({new.get(name, name): column for name, column in _data.columns.items()})
    return replace(table, groups=tuple(new.get(name, name) for name in _data.groups))


@word("pull")
def pull(site: Site, _data: Frame, var: Expr | None = None) -> Column:
    names = selected(site, _data, [("", var)]) if var else _data.columns
    return _data.columns[list(names)[-1]]


@word("arrange")
def arrange(site: Site, _data: Frame, dots: Dots) -> Frame:
    given = [expr for name, expr in dots if name != ".by_group"]
    keys = [recycled(as_vector(site.value(e, _data)).column, _data.length) for e in given]
    if any(name == ".by_group" and as_flag(site.value(expr)) for name, expr in dots):
        keys = [*map(_data.column, _data.groups), *keys]
    return _data.take(ordering(keys)) if keys else _data


@word("distinct")
def distinct(site: Site, _data: Frame, dots: Dots, _keep_all: bool = False) -> Frame:
    keys = select(site, _data, dots) if dots else _data
    return (_data if _keep_all else keys).take(np.flatnonzero(~duplicated(keys)))


@word("drop_na")
def drop_na(site: Site, data: Frame, dots: Dots) -> Frame:
    columns = (select(site, data, dots) if dots else data).columns.values()
    return data.take(np.flatnonzero(complete(columns)))


@word("slice")
def slice_rows(site: Site, _data: Frame, dots: Dots) -> Frame:
    kept = []
    for rows in group_rows(_data):
        index = joined([as_vector(site.value(e, _part(_data, rows))).column for _, e in dots])
        found = places(Vector(index), len(rows))
        kept.append(rows[found[found < len(rows)]])
    return _data.take(np.concatenate(kept))


@word("slice_head slice_tail")
def slice_end(site: Site, _data: Frame, n: Count = 1) -> Frame:
    ends = [
        rows[:n] if site.word == "slice_head" else rows[::-1][:n][::-1]
        for rows in group_rows(_data)
    ]
    return _data.take(np.concatenate(ends))


@word("slice_min slice_max")
def slice_extreme(site: Site, _data: Frame, order_by: Expr, n: Count = 1) -> Frame:
    """Ties are kept."""
    kept = []
    for rows in group_rows(_data):
        keys = sort_key(as_vector(site.value(order_by, _part(_data, rows))).column)
        keys = keys if site.word == "slice_min" else -keys
        order = np.argsort(keys, kind="stable")
        kept.append(rows[order[keys[order] <= np.nanmax(keys[order[:n]])]])
    return _data.take(np.concatenate(kept))


@word("top_n")
def top(site: Site, x: Frame, n: int, wt: Expr | None = None) -> Frame:
    by = wt or Name(site.call.span, list(x.columns)[-1])
    ranks = by.call("min_rank", by.call("desc", by) if n > 0 else by)
    return keep_rows(site, x, [("", by.call("<=", ranks, site.known(abs(n))))])


@word("relocate")
def relocate(site: Site, _data: Frame, dots: Dots) -> Frame:
    return only(_data, [*selected(site, _data, dots), *_data.columns])
