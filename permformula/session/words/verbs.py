"""dplyr's verbs. An expression is evaluated among the columns of each group in turn."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.checks import as_logical
from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.language.syntax import Call, Expr, Name, as_call, operands
from permformula.session.coercion import as_flag, as_frame, as_numbers, as_string, as_vector
from permformula.session.indexing import places
from permformula.session.names import Columns
from permformula.session.stacking import stacked
from permformula.session.values import Frame, Vector, frame, joined, recycled
from permformula.session.vocabulary import Count, Dots, Site, in_order, word
from permformula.session.words.sorting import duplicated, ordering, sort_key
from permformula.session.words.summaries import template
from permformula.session.words.tables import columns_from


def group_rows(table: Frame) -> list[Array]:
    """The rows of each group, in the order of the groups' labels."""
    if not table.groups or not table.length:
        return [np.arange(table.length)]
    keys = pd.DataFrame({name: sort_key(table.column(name)) for name in table.groups})
    codes = keys.groupby(list(table.groups), dropna=False).ngroup().to_numpy()
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _part(table: Frame, rows: Array) -> Frame:
    return table.take(rows) if table.groups else table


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
        if (
            column := _in_each_row(site, _data if site.word == "transform" else table, expr)
        ) is None:
            columns.pop(name, None)
        else:
            columns[name] = column
        table = table.holding(columns)
    return _only(table, made) if site.word == "transmute" else table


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
                found.append((own, _applied(function, column, extra)))
    return found


def _applied(function: Expr, column: Expr, extra: Dots) -> Call:
    args = (expr for name, expr in extra if not name)
    return column.call(".apply", function, column, *args, **{n: e for n, e in extra if n})


def _only(table: Frame, names: list[str]) -> Frame:
    return table.holding({name: table.columns[name] for name in names if name in table.columns})


@word("summarise summarize reframe")
def summarise(site: Site, _data: Frame, dots: Dots, _groups: str = "drop_last") -> Frame:
    summaries = []
    for rows in group_rows(_data):
        part = _part(_data, rows)
        names = Columns(site.names, part)
        made = {name: Vector(part.column(name).take(np.arange(1))) for name in _data.groups}
        for name, expr in _expanded(site, _data, dots):
            own = columns_from(name, expr, site.interpreter.value(expr, names))
            made |= own
            names.own |= own
        summaries.append(frame(made))
    kept = {"drop_last": _data.groups[:-1], "keep": _data.groups}.get(_groups, ())
    return replace(stacked(summaries), groups=kept)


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
    return _only(table, list(selected(site, table, [("", select)]))) if select else table


def selected(site: Site, table: Frame, dots: Dots) -> dict[str, str]:
    """From the names to give, to those of the columns: `a:c`, `-d`, `new = old`, and so on."""
    names = list(table.columns)

    def chosen(expr: Expr) -> list[str]:
        if isinstance(expr, Name) and (
            table.find(expr.name) is not None or not isinstance(site.names.find(expr.name), Vector)
        ):
            table.column(expr.name)
            return [expr.name if expr.name in names else table.aliases[expr.name]]
        if isinstance(expr, Call):
            if expr.function in ("c", "(", "all_of", "one_of"):
                return list(selected(site, table, [("", arg) for arg in expr.children]).values())
            if expr.function in ("-", "!") and len(expr.args) == 1:
                dropped = chosen(expr.args[0])
                return [name for name in names if name not in dropped]
            if expr.function == ":":
                first, last = (names.index(chosen(end)[0]) for end in expr.args)
                return names[first : last + 1] or names[last : first + 1][::-1]
            if expr.function == "everything":
                return names
            if expr.function == "where":
                test = site.value(expr.children[0])
                return [n for n in names if as_numbers(site.apply(test, table.columns[n]))[0]]
            if test := _NAME_TESTS.get(expr.function):
                part = as_string(site.value(expr.children[0])).lower()
                return [name for name in names if test(name.lower(), part)]
        index = as_vector(site.value(expr))
        if index.column.has_levels:
            return [name for name in index.strings if table.column(name) is not None]
        return [names[i] for i in places(index, len(names))]

    found: dict[str, str] = {}
    for i, (name, expr) in enumerate(dots):
        own = chosen(expr)
        if i and as_call(expr, "-") and len(expr.children) == 1:
            found = {new: old for new, old in found.items() if old in own}
        else:
            found |= {name or old: old for old in own if name or old not in found.values()}
    return found


_NAME_TESTS = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": str.__contains__,
}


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
    return data.take(np.flatnonzero(~np.any([column.missing for column in columns], axis=0)))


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
    keys = sort_key(as_vector(site.value(order_by, _data)).column) * (
        1 if site.word == "slice_min" else -1
    )
    kept = []
    for rows in group_rows(_data):
        rows = rows[np.argsort(keys[rows], kind="stable")]
        kept.append(rows[keys[rows] <= np.nanmax(keys[rows[:n]])])
    return _data.take(np.concatenate(kept))


@word("aggregate")
def aggregate(site: Site, dots: Dots) -> Frame:
    own = template(site, dots)
    if not own.formula or len(own.formula.args) != 2 or not own.rest:
        fix = "Write aggregate(y ~ g, data = D, FUN = mean)."
        raise site.call.error("aggregate() needs a formula and a function.", fix)
    left, right = own.formula.args
    groups = [part for part in operands(right, "+") if part.text != "1"]
    responses = left.children if as_call(left, "cbind") else [left]
    values = {e.label: site.interpreter.value(e, own.names) for e in (*groups, *responses)}
    table = replace(drop_na(site, frame(values), []), groups=tuple(e.label for e in groups[::-1]))
    (_, function), *extra = sorted(own.rest, key=lambda item: item[0] != "FUN")
    summaries: Dots = [
        (e.label, _applied(function, Name(e.span, e.label), extra)) for e in responses
    ]
    return _only(summarise(site, table, summaries, "drop"), list(table.columns))


@word("top_n")
def top(site: Site, x: Frame, n: int, wt: Expr | None = None) -> Frame:
    by = wt or Name(site.call.span, list(x.columns)[-1])
    ranks = by.call("min_rank", by.call("desc", by) if n > 0 else by)
    return keep_rows(site, x, [("", by.call("<=", ranks, site.known(abs(n))))])


@word("relocate")
def relocate(site: Site, _data: Frame, dots: Dots) -> Frame:
    return _only(_data, [*selected(site, _data, dots), *_data.columns])
