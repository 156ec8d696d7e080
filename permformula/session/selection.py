"""Choosing columns as dplyr's `select()` does."""

from __future__ import annotations

from permformula.language.syntax import Call, Expr, Name, as_call
from permformula.session.coercion import as_numbers, as_string, as_vector
from permformula.session.indexing import places
from permformula.session.values import Frame, Vector
from permformula.session.vocabulary import Dots, Site

_NAME_TESTS = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": str.__contains__,
}


def selected(site: Site, table: Frame, dots: Dots) -> dict[str, str]:
    """From the names to give, to those of the columns: `a:c`, `-d`, `new = old`, and so on."""
    found: dict[str, str] = {}
    for i, (name, expr) in enumerate(dots):
        own = _chosen(site, table, expr)
        if i and as_call(expr, "-") and len(expr.children) == 1:
            found = {new: old for new, old in found.items() if old in own}
        else:
            found |= {name or old: old for old in own if name or old not in found.values()}
    return found


def _chosen(site: Site, table: Frame, expr: Expr) -> list[str]:
    names = list(table.columns)
    if isinstance(expr, Name):
        if table.find(expr.name) is not None or not isinstance(site.names.find(expr.name), Vector):
            return [_own_name(table, expr.name)]
    elif isinstance(expr, Call):
        if expr.function in ("c", "(", "all_of", "one_of"):
            return list(selected(site, table, [("", arg) for arg in expr.children]).values())
        if expr.function in ("-", "!") and len(expr.args) == 1:
            dropped = _chosen(site, table, expr.args[0])
            return [name for name in names if name not in dropped]
        if expr.function == ":":
            first, last = (names.index(_chosen(site, table, end)[0]) for end in expr.args)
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
        return [_own_name(table, name) for name in index.strings]
    return [names[i] for i in places(index, len(names))]


def _own_name(table: Frame, name: str) -> str:
    table.column(name)  # refuses one that the table lacks
    return name if name in table.columns else table.aliases[name]
