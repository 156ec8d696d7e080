"""Choosing, stopping and timing, and the names that a script has made."""

from __future__ import annotations

import time
import warnings
from typing import Any

import numpy as np

from permformula.errors import FormulaError, printable
from permformula.language.syntax import Expr
from permformula.session.coercion import as_number, as_numbers, flattened
from permformula.session.names import ABSENT
from permformula.session.values import Vector, vector
from permformula.session.vocabulary import Dots, Site, Values, word


@word("do Do")
def do(site: Site, dots: Dots) -> None:
    raise site.call.error("do() needs something to repeat.", "Write do(1000) * mean(resample(y)).")


@word("switch")
def switch(site: Site, EXPR: Vector, dots: Dots) -> Any:
    if not EXPR.column.has_levels:
        place = int(as_number(EXPR))
        return site.value(dots[place - 1][1]) if 1 <= place <= len(dots) else None
    chosen = dict(dots[::-1]).get(EXPR.strings[0]) or dict(dots).get("")
    return chosen and site.value(chosen)


@word("invisible", quiet=True)
def invisible(x: Any = None) -> Any:
    return x


@word("identity suppressWarnings suppressMessages suppressPackageStartupMessages force")
def identity(site: Site, x: Expr) -> Any:
    with warnings.catch_warnings():
        if site.word == "suppressWarnings":
            warnings.simplefilter("ignore")
        return site.value(x)


@word("missing")
def is_missing(site: Site, x: Expr) -> bool:
    return x.label not in site.names.own


@word("exists")
def exists(site: Site, x: str) -> bool:
    return site.names.find(x) is not ABSENT


@word("rm", quiet=True)
def remove(site: Site, dots: Dots, list_: list[str] | None = None) -> None:
    for name in [*(expr.label.strip('"') for _, expr in dots), *(list_ or ())]:
        site.names.own.pop(name, None)


@word("ls")
def listed(site: Site) -> Any:
    return np.array(sorted(site.names.own), object)


@word("stop warning", quiet=True)
def stop(site: Site, values: Values) -> None:
    message = "".join(flattened([item for item in values if item[0] != "call."]).strings)
    if site.word == "stop":
        raise FormulaError(printable(message))
    warnings.warn(printable(message), stacklevel=1)


@word("stopifnot", quiet=True)
def stop_if_not(site: Site, dots: Dots) -> None:
    for _, expr in dots:
        if not (as_numbers(site.value(expr)) == 1).all():
            raise expr.error("This is not TRUE.")


@word("try tryCatch")
def try_catch(site: Site, expr: Expr, dots: Dots, error: Any = None) -> Any:
    try:
        return site.value(expr)
    except FormulaError as problem:
        if (site.word == "tryCatch" and not error) or "limit" in problem.cause:
            raise
        return site.apply(error, problem.cause) if error else None


@word("system.time")
def timed(site: Site, expr: Expr) -> Vector:
    start = time.perf_counter()
    site.value(expr)
    return vector(round(time.perf_counter() - start, 3), ["elapsed"])
