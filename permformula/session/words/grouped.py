"""Verbs that group and summarise in one call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.language.syntax import Call, Expr, Literal, Name, as_call, operands
from permformula.session.coercion import as_flag, as_string
from permformula.session.template import Template, template, variables_of
from permformula.session.values import Frame, Vector, frame
from permformula.session.vocabulary import Dots, Site, Values, word
from permformula.session.words.verbs import applied, drop_na, only, summarise


@word("df_stats", ignored="long_names nice_names na.action")
def df_stats(site: Site, dots: Dots) -> Any:
    """A row for each group, and a column for each statistic."""
    own = template(site, dots)
    if not own.formula:
        raise site.call.error(
            "df_stats() needs a formula.", "Write df_stats(y ~ g, data = D, mean)."
        )
    if len(own.formula.args) == 2 and as_call(own.formula.args[0], "+"):
        raise own.formula.error("df_stats() takes one response.", "Write a line for each.")
    left, *right = variables_of(own.formula)
    values = {e.label: own.evaluate(e) for e in (left, *right)}
    grouped = site.known(replace(frame(values), groups=tuple(e.label for e in right)))
    response = Name(left.span, left.label)
    keywords: dict[str, Expr] = {"response": Literal(left.span, left.label)}
    for name, expr in own.rest:
        if isinstance(expr, Call):  # quantile(0.9) is quantile(y, 0.9)
            keywords[name or expr.function] = replace(expr, args=(response, *expr.args))
        elif name != "na.rm":
            function = expr.label.strip('"')
            keywords[name or function] = expr.call(function, response)
    args = [left.call("favstats", response)] if len(keywords) == 1 else []
    table = site.value(site.call.call("summarise", grouped, *args, **keywords))
    return replace(
        table, columns={"response": table.columns["response"], **table.columns}, groups=()
    )


def count_rows(site: Site, own: Template) -> Frame:
    call, given = site.call.call, {name: expr for name, expr in own.rest if name}
    by = [expr for name, expr in own.rest if not name]
    sort, weight, title = (given.pop(name, None) for name in ("sort", "wt", "name"))
    if site.word == "tally" and by:
        weight = by.pop(0)
    name = as_string(site.value(title)) if title else "n"
    total = call("sum", weight, **{"na.rm": site.known(True)}) if weight else call("n")
    grouped = call("group_by", own.first, *by, **given, _add=site.known(True))
    counts = site.value(call("summarise", grouped, **{name: total}))
    if sort and as_flag(site.value(sort)):
        counts = counts.take(np.argsort(-counts.column(name).floats, kind="stable"))
    return replace(counts, groups=own.value.groups)


@word("aggregate")
def aggregate(site: Site, dots: Dots) -> Frame:
    own = template(site, dots)
    if not own.formula or len(own.formula.args) != 2 or not own.rest:
        fix = "Write aggregate(y ~ g, data = D, FUN = mean)."
        raise site.call.error("aggregate() needs a formula and a function.", fix)
    left, right = own.formula.args
    groups = [part for part in operands(right, "+") if part.text != "1"]
    responses = left.children if as_call(left, "cbind") else [left]
    values = {e.label: own.evaluate(e) for e in (*groups, *responses)}
    table = replace(drop_na(site, frame(values), []), groups=tuple(e.label for e in groups[::-1]))
    (_, function), *extra = sorted(own.rest, key=lambda item: item[0] != "FUN")
    summaries: Dots = [
        (e.label, applied(function, Name(e.span, e.label), extra)) for e in responses
    ]
    return only(summarise(site, table, summaries, "drop"), list(table.columns))


@word("ave")
def group_average(site: Site, x: Vector, values: Values, FUN: Any = None) -> Vector:
    table = frame({"x": x, **{f"g{i}": group for i, (_, group) in enumerate(values)}})
    grouped = site.known(replace(table, groups=tuple(table.columns)[1:]))
    each = site.call.call(".apply", site.known(FUN or "mean"), Name(site.call.span, "x"))
    return x.holding(site.value(site.call.call("mutate", grouped, x=each)).column("x"))
