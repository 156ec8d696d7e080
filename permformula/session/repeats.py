"""`do(n) * body`: on the kernels if the planner knows the body, and otherwise n times over."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from permformula import limits
from permformula.data.column import numbers
from permformula.errors import FormulaError
from permformula.language.steps import STEPS
from permformula.language.syntax import Call, Expr, Literal, as_call, operands, unbracketed
from permformula.session import planner
from permformula.session.coercion import as_frame, as_whole
from permformula.session.exchange import Later, table_from_python
from permformula.session.handover import NotForKernels, for_kernels, written
from permformula.session.names import Names
from permformula.session.stacking import stacked
from permformula.session.values import (
    Frame,
    Repeated,
    RList,
    Tosses,
    Vector,
    check_size,
    described,
    frame,
    joined,
    named,
    size_of,
    vector,
)
from permformula.session.vocabulary import Site, matched

_ARITHMETIC = ("+", "-", "*", "/", "|", "&", "<", "<=", ">", ">=", "==", "!=")


def check_rounds(rounds: int) -> None:
    if rounds > limits.ROUNDS:
        raise FormulaError(f"This loop runs too often; the limit is {limits.ROUNDS:,} rounds.")


def is_repeated(expr: Expr) -> bool:
    """`do(n) * a - b` parses as `(do(n) * a) - b`, so look down the left edge."""
    while (call := as_call(expr, *_ARITHMETIC)) and len(call.args) > 1:
        expr = call.args[0]
        if as_call(expr, "do", "Do"):
            return call.function == "*"
    return False


def _without_do(call: Call) -> tuple[Call, Expr]:
    first = call.args[0]
    assert isinstance(first, Call)
    if first.function in ("do", "Do"):
        return first, call.args[1]
    do, first = _without_do(first)
    return do, replace(call, args=(first, *call.args[1:]))


def repeated(site: Site) -> Frame:
    do, body = _without_do(site.call)
    body, *steps = operands(body, "|")
    if not all(as_call(step, *STEPS) for step in steps):
        body, steps = body.call("|", body, *steps), []
    given = matched(do, ["n"], ("parallel",))[0]
    count = as_whole(site.value(given["n"])) if given else 1
    if count < 1:
        raise do.error("do() takes a whole number, 1 or more.")
    kept = Repeated(body, site.names, [(own, dict(own.own)) for own in site.names.outwards()])
    try:
        line, env = for_kernels(site, body, steps)
        plan = planner.planned(_whole(line, count, *steps), written(site.call), None, env)
        result = plan.run(rng=site.rng.integers(2**32), **site.interpreter.options)
    except (FormulaError, NotForKernels) as error:
        if steps and isinstance(error, FormulaError):
            raise
        if steps:
            raise steps[0].error("A step cannot follow a do() that runs round by round.") from None
        table = collected(list(rounds(site, body, count)), body)
        return replace(table, aliases=_aliases(table, body), repeated=kept)
    has_own_names = body.functions & {"anova", "tally", "quantile", "qdata"} or _is_of_shares(body)
    if steps or has_own_names:
        return replace(_replicates(site, result, body), repeated=kept)
    # Many results are never read as a table, and making one may mean drawing again.
    later = cache(lambda: _replicates(None, result, body))
    columns, aliases = Later(lambda: later().columns), Later(lambda: later().aliases)
    return Frame(columns, count, source=result, aliases=aliases, repeated=kept)


@lru_cache(maxsize=64)
def _whole(body: Expr, count: int, *steps: Expr) -> Expr:
    """The same tree each time, so that the planner reads it once."""
    line = body.call("*", body.call("do", Literal(body.span, float(count))), body)
    return line.call("|", line, *steps) if steps else line


def _is_of_shares(body: Expr) -> bool:
    """Those that mosaic names after the level and any group, where the planner does not."""
    calls = (as_call(expr, "prop", "prop1", "perc", "count") for expr in body.walk())
    formulas = [as_call(call.args[0], "~") for call in calls if call and call.args]
    is_grouped = any(own and (len(own.args) == 2 or "|" in own.functions) for own in formulas)
    return is_grouped or bool(as_call(body, "prop1", "perc", "count"))


def _replicates(site: Site | None, result: Any, body: Expr) -> Frame:
    """With a `site`, one round is evaluated there, to learn what mosaic calls the columns."""
    table = table_from_python(result)
    aliases = {**_aliases(table, body), **table.aliases}
    if as_call(body, "anova"):
        index, row = np.divmod(np.arange(table.length), len(table.column("source").levels))
        columns = {**table.columns, ".row": numbers(row + 1), ".index": numbers(index + 1)}
        return replace(table, columns=columns)
    with suppress(FormulaError):
        names = collected(list(rounds(site, body, 1)), body).columns if site else {}
        if len(names) == len(table.columns):
            aliases |= dict(zip(names, table.columns, strict=True))
    return replace(table, aliases=aliases)


def _aliases(table: Frame, body: Expr) -> dict[str, str]:
    """Over the years, mosaic has called a lone column by either of two names."""
    aliases = {tidy_name(name): name for name in table.columns}
    if len(table.columns) == 1:
        aliases |= dict.fromkeys(("result", _name(body), _name(unbracketed(body))), *table.columns)
    shares = [name for name in table.columns if name.startswith("prop_")]
    return aliases | ({"prop": shares[0]} if len(shares) == 1 else {})


def rounds(site: Site, body: Expr, count: int) -> Iterator[Any]:
    """Each from its own stream, so that round `i` depends only on the seed and on `i`."""
    check_rounds(count)
    interpreter, size = site.interpreter, 0
    outer, draws = interpreter.stream, interpreter.draws
    seed = int(outer.integers(2**63))
    is_pure = body.functions <= {"data.frame", "tibble", "c", "(", "-"}  # so once will do
    try:
        for i in range(count):
            if not (i and is_pure and interpreter.draws == draws):
                interpreter.stream = np.random.default_rng([seed, i])
                value = interpreter.value(body, Names(site.names))
            check_size(size := size + size_of(value))
            yield value
    finally:
        interpreter.stream = outer


def _name(body: Expr) -> str:
    while (call := as_call(body, *_ARITHMETIC)) and len(call.args) > 1:
        body = call.args[0]
    if isinstance(body, Call) and not body.is_operator and body.function != ".with_dot":
        return body.function
    return "result"


def culled(value: Any) -> Vector | Frame:
    """What mosaic keeps of one round."""
    if hasattr(value, "culled"):
        return value.culled()
    if isinstance(value, Tosses):
        n, heads = len(value.heads), value.heads.sum()
        return named({"n": n, "heads": heads, "tails": n - heads, "prop": heads / max(n, 1)})
    if isinstance(value, RList):
        return as_frame(value) if value.kind == "list" else _of_test(value)
    if isinstance(value, Frame):
        return value if not value.row_names or "Df" not in value.columns else _of_anova(value)
    if not isinstance(value, Vector):
        raise FormulaError(f"do() cannot collect {described(value)}.", "End with a value.")
    if len(value.axes) < 2:
        return value
    table = as_frame(value)
    if not value.is_table:
        if table.row_names and table.length > 1:
            return table.holding({**table.columns, ".row": vector(table.row_names).column})
        return table
    labels = [Vector(column).strings for column in table.columns.values()][:-1]
    return Vector(value.column, tuple(map(".".join, zip(*labels, strict=True))))


def _of_anova(table: Frame) -> Frame:
    names = {"Df": "df", "Sum Sq": "SS", "Mean Sq": "MS", "F value": "F", "Pr(>F)": "pval"}
    return frame(
        {"source": table.row_names} | {names.get(n, n): c for n, c in table.columns.items()}
    )


def _of_test(test: RList) -> Vector | Frame:
    if test.kind != "test":
        return culled(test.get("coefficients") or test.items[0])
    columns: dict[str, Any] = {}
    for part in filter(None, map(test.get, ("statistic", "parameter"))):
        columns |= dict(zip(part.names, part.column.floats, strict=True))
    columns["p.value"] = test.get("p.value")
    if ends := test.get("conf.int"):
        low, high = ends.column.floats
        columns |= {"conf.level": test.get("conf.level"), "lower": low, "upper": high}
    return frame(columns | {name: test.get(name) for name in ("method", "alternative")})


def collected(values: list[Any], body: Expr) -> Frame:
    rows: list[Any] = list(map(culled, values))
    if all(isinstance(row, Frame) for row in rows):
        table, lengths = stacked(rows), [row.length for row in rows]
        columns = dict(table.columns)
        if size_of(table) > len(rows):
            columns[".row"] = vector(np.concatenate([np.arange(n) + 1 for n in lengths])).column
            columns[".index"] = vector(np.arange(len(rows)).repeat(lengths) + 1).column
    elif all(isinstance(row, Vector) and len(row) == 1 and not row.is_table for row in rows):
        first = rows[0].names
        columns = {(first[0] if first else "") or _name(body): joined([row.column for row in rows])}
    else:
        columns = dict(stacked(rows).columns)
    return frame({tidy_name(own): column for own, column in columns.items()})


def tidy_name(name: str) -> str:
    """As R's `make.names`, so that it can be typed without backticks."""
    name = re.sub(r"[^\w.]", ".", name.replace("(Intercept)", "Intercept"))
    return name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}"
