"""Applying functions, making them, and stopping."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.errors import FormulaError
from permformula.language.syntax import Call, Expr, Name, as_call
from permformula.results.display import printable
from permformula.session.coercion import (
    as_bundle,
    as_matrix,
    as_number,
    as_numbers,
    as_vector,
    flattened,
)
from permformula.session.names import ABSENT, Names
from permformula.session.repeats import check_rounds, rounds
from permformula.session.stacking import stacked
from permformula.session.values import (
    NA,
    Axis,
    Bundle,
    Closure,
    Formula,
    Frame,
    Vector,
    bundle,
    check_size,
    frame,
    joined,
    recycled,
    size_of,
    vector,
)
from permformula.session.vocabulary import Count, Dots, Site, Values, word
from permformula.session.words.matrices import cross_table


def _called(site: Site, function: Any, args: Iterable[Any], extra: Values) -> Any:
    """purrr writes a function as `~ .x + 1`."""
    if isinstance(function, Formula):
        own = dict(zip((".x", ".y"), args := list(args), strict=False)) | {".": args[0]}
        return site.interpreter.value(function.expr.args[-1], Names(function.names, own))
    keywords = {name: value for name, value in extra if name}
    return site.apply(function, *args, *(value for name, value in extra if not name), **keywords)


@word(".apply")
def apply_once(site: Site, _f: Any, _x: Any, values: Values) -> Any:
    return _called(site, _f, [_x], values)


def _each(site: Site, function: Any, lists: list[Any], extra: Values) -> Bundle:
    check_rounds(max(len(own) if isinstance(own, Vector) else 0 for own in lists))
    parts, results, size = list(map(as_bundle, lists)), [], 0
    for i in range(max(map(len, parts))):
        results.append(_called(site, function, (own.items[i % len(own)] for own in parts), extra))
        check_size(size := size + size_of(results[-1]))
    return Bundle(tuple(results), parts[0].names)


def simplified(results: Bundle) -> Any:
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
    results = _each(site, FUN, [X], [] if site.word == "vapply" else values)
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
    lists = [as_bundle(value) for _, value in values]
    check_rounds(count := max(map(len, lists)))
    results = []
    for i in range(count):
        args = [
            (name, own.items[i % len(own)]) for (name, _), own in zip(values, lists, strict=True)
        ]
        results.append(_called(site, FUN, [], args))
        check_size(size_of(results[-1]) * count)
    return simplified(Bundle(tuple(results))) if site.word == "mapply" else Bundle(tuple(results))


@word("Vectorize")
def vectorize(site: Site, FUN: Any, dots: Dots) -> Closure:
    given = Name(site.call.span, "...")
    body = site.call.call("mapply", site.known(FUN), given)
    return Closure(
        Call(site.call.span, "function", (body,), {"...": Name(given.span, "")}), site.names
    )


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
    return simplified(_each(site, FUN, [Bundle(tuple(lines), along.labels)], values))


@word("split")
def split(site: Site, x: Any, f: Any) -> Bundle:
    if isinstance(f, Bundle | Frame):
        f = site.apply("interaction", *as_bundle(f).items)
    labels = recycled(as_vector(f).column, x.length if isinstance(x, Frame) else len(x))
    labels = labels.as_labels() if labels.kind == "factor" else labels.as_labels().without_unused()
    ends = np.cumsum(np.bincount(labels.values + 1, minlength=len(labels.levels) + 1))
    groups = np.split(np.argsort(labels.values, kind="stable"), ends[:-1])[1:]
    return Bundle(tuple(map(x.take, groups)), labels.levels)


@word("ave")
def group_average(site: Site, x: Vector, values: Values, FUN: Any = None) -> Vector:
    table = frame({"x": x, **{f"g{i}": group for i, (_, group) in enumerate(values)}})
    grouped = site.known(replace(table, groups=tuple(table.columns)[1:]))
    each = site.call.call(".apply", site.known(FUN or "mean"), Name(site.call.span, "x"))
    return x.holding(site.value(site.call.call("mutate", grouped, x=each)).column("x"))


@word("tapply")
def apply_by_group(site: Site, X: Vector, INDEX: Any, FUN: Any, values: Values) -> Any:
    keys = as_bundle(INDEX) if isinstance(INDEX, Bundle | Frame) else Bundle((INDEX,))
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
    results = Bundle(tuple(rounds(site, expr, n)))
    return simplified(results) if simplify else results


@word("do Do")
def do(site: Site, dots: Dots) -> None:
    raise site.call.error("do() needs something to repeat.", "Write do(1000) * mean(resample(y)).")


@word("do.call")
def do_call(site: Site, what: Any, args: Bundle) -> Any:
    return _called(
        site, what, [], list(zip(args.names or [""] * len(args), args.items, strict=True))
    )


@word("Reduce reduce")
def fold(site: Site, f: Any, x: Any) -> Any:
    f, x = (f, x) if site.word == "Reduce" else (x, f)
    total, *items = as_bundle(x).items
    for item in items:
        total = _called(site, f, [total, item], [])
    return total


@word("switch")
def switch(site: Site, EXPR: Vector, dots: Dots) -> Any:
    if not EXPR.column.has_levels:
        place = int(as_number(EXPR))
        return site.value(dots[place - 1][1]) if 1 <= place <= len(dots) else None
    chosen = dict(dots[::-1]).get(EXPR.strings[0]) or dict(dots).get("")
    return chosen and site.value(chosen)


@word("makeFun")
def make_function(site: Site, object: Any, dots: Dots) -> Closure:
    """Of a model, or of a formula such as `a * x^2 ~ x`."""
    span = site.call.span
    if isinstance(object, Formula):
        *left, right = object.expr.args
        free = [name for name in left[0].names if object.names.find(name) is ABSENT]
        defaults = dict.fromkeys([*right.names, *free], Name(span, "")) | dict(dots)
        return Closure(Call(span, "function", (left[0],), defaults), object.names)
    if not hasattr(object, "predictors"):
        raise FormulaError("makeFun() takes a model or a formula.")
    parameters = object.predictors
    points = site.call.call("tibble", **{name: Name(span, name) for name in parameters})
    body = site.call.call(
        "predict", site.known(object), points, Name(span, "..."), type=site.known("response")
    )
    response = object.formula.expr.args[0]
    if as_call(response, "log") and len(response.children) == 1:  # back to the scale of the data
        body = body.call("exp", body)
    elif as_call(response, "sqrt", "log10", "log2"):
        base = site.known(10 if response.function == "log10" else 2)
        body = body.call("^", *((body, base) if response.function == "sqrt" else (base, body)))
    defaults = dict.fromkeys([*parameters, "..."], Name(span, ""))
    return Closure(Call(span, "function", (body,), defaults), site.names)


def _of_one_number(site: Site, function: Any, extra: Values) -> Any:
    return lambda x: as_number(_called(site, function, [vector(x)], extra))


@word("integrate")
def integrate(site: Site, f: Any, lower: float, upper: float, values: Values) -> Bundle:
    from scipy.integrate import quad

    area, error = quad(_of_one_number(site, f, values), lower, upper)
    text = f"{area:.7g} with absolute error < {error:.2g}"
    return bundle({"value": area, "abs.error": error}, "integral", lambda: text)


@word("uniroot optimize optimise")
def search(
    site: Site,
    f: Any,
    interval: Array | None = None,
    *,
    values: Values,
    lower: float = np.nan,
    upper: float = np.nan,
    maximum: bool = False,
) -> Bundle:
    from scipy import optimize

    ends, at = (lower, upper) if interval is None else interval, _of_one_number(site, f, values)
    if site.word == "uniroot":
        return bundle({"root": (root := optimize.brentq(at, *ends)), "f.root": at(root)})
    best = optimize.minimize_scalar(lambda x: -at(x) if maximum else at(x), bounds=ends).x
    return bundle({"maximum" if maximum else "minimum": best, "objective": at(best)})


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


@word("ecdf")
def empirical_distribution(site: Site, x: Array) -> Closure:
    known, q = np.sort(x[~np.isnan(x)]), Name(site.call.span, "q")
    body = q.call("/", q.call("findInterval", q, site.known(known)), site.known(len(known)))
    return Closure(q.call("function", body, q=Name(q.span, "")), site.names)


@word("optim nlm nlmin nlmax")
def minimum(site: Site, par: Any, fn: Any = None, *, values: Values, p: Any = None) -> Bundle:
    """By Nelder and Mead's search, whatever method is named."""
    from scipy.optimize import minimize

    start, function = (par, fn) if site.word == "optim" else (p or fn, par)
    given = dict(values)
    scale = as_bundle(given.get("control")).get("fnscale")
    is_greatest = site.word == "nlmax" or (scale is not None and as_number(scale) < 0)
    extra = [item for item in values if item[0] not in ("method", "control", "hessian")]
    if {"lower", "upper"} & {*given}:
        raise FormulaError(
            f"{site.word}() takes no bounds here.", "For one number, use optimize()."
        )

    def cost(x: Array) -> float:
        value = as_number(_called(site, function, [vector(x, start.names)], extra))
        return np.inf if np.isnan(value) else -value if is_greatest else value

    found = minimize(
        cost, as_numbers(start), method="Nelder-Mead", tol=1e-9, options={"maxfev": 5000}
    )
    best, value = vector(found.x, start.names), -found.fun if is_greatest else found.fun
    if site.word == "optim":
        return bundle({"par": best, "value": value, "convergence": int(not found.success)})
    return bundle({"maximum" if is_greatest else "minimum": value, "estimate": best})


@word("try tryCatch")
def attempt(site: Site, expr: Expr, dots: Dots, error: Any = None) -> Any:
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
