"""`mean(y ~ g, data = D)`, `mean(x)` and their kin. The planner works each of them out."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.data.functions import success_of
from permformula.errors import counted
from permformula.language.syntax import Call
from permformula.session import planner
from permformula.session.coercion import (
    as_flag,
    as_numbers,
    as_string,
    as_vector,
    flattened,
    one_of,
)
from permformula.session.exchange import from_python
from permformula.session.handover import Variables, as_argument
from permformula.session.stacking import stacked
from permformula.session.template import Template, template, variables_of
from permformula.session.values import Axis, Frame, Known, Vector, complete, frame, matrix, vector
from permformula.session.vocabulary import Dots, Site, word
from permformula.session.words.covariance import covariance, has_columns, of_each_pair

_OF_ONE_VECTOR = ("mean", "median", "sd", "sum", "min", "max")
_OF_SEVERAL = ("sum", "min", "max", "range", "MAD", "SAD")
_OPTION_SYNONYMS = {"group": "groups", "prob": "probs", "margin": "margins"}


@word("mean median sd var IQR iqr sum min max range favstats fav_stats quantile qdata cdata pdata")
@word("prop prop1 perc diffmean diffprop cor MAD SAD")
def summary(site: Site, dots: Dots) -> Any:
    if site.word == "fav_stats":
        site = replace(site, call=replace(site.call, function="favstats"))
    return summarised(site, template(site, dots))


def summarised(site: Site, own: Template) -> Any:
    if not own.formula:
        if site.word in ("cor", "var") and has_columns(own.value):
            return of_each_pair(site, own)
        if site.word == "var" and any(name in ("", "y") for name, _ in own.rest):
            return covariance(site, [("", own.first), *own.rest])
        own = _of_values(site, own)
        if site.word in _OF_ONE_VECTOR and all(name == "na.rm" for name, _ in own.rest):
            return _of_one_vector(site, own)
        if site.word in ("var", "IQR", "iqr") and len(own.value) < 2:
            return np.nan
    if site.word == "cor" and own.formula and _repeats_itself(own.formula):
        sides = (site.known(own.evaluate(e)) for e in own.formula.args)
        own = replace(own, first=site.call.call("~", *sides))
    if site.word in ("cdata", "pdata") and (several := _for_each_level(site, own)):
        return several
    variables = Variables(site, own.names)
    call, columns = _for_planner(site, own, variables), variables.columns
    if not _keeps_missing(site, own):
        rows = np.flatnonzero(complete(columns.values()))
        columns = {name: column.take(rows) for name, column in columns.items()}
    return _as_mosaic_gives(call, planner.plain(call, columns), columns)


def _for_planner(site: Site, own: Template, variables: Variables) -> Call:
    """The call with its variables held, and its options as if they had been typed."""
    args = [variables.split(own.formula or site.call.call("~", own.first))]
    keywords = {}
    for name, expr in own.rest:
        name = _OPTION_SYNONYMS.get(name, name)
        if name == "groups":
            keywords[name] = variables.split(expr)
        elif not name:
            args.append(as_argument(expr, own.evaluate(expr)))
        elif name not in ("names", "quiet", "only.2", "useNA", ".format"):
            keywords[name] = as_argument(expr, own.evaluate(expr))
    if site.word in ("quantile", "qdata", "cdata") and (chances := {"p", "probs"} & {*keywords}):
        args.append(keywords.pop(chances.pop()))
    return site.call.call(site.word, *args, **keywords)


def _keeps_missing(site: Site, own: Template) -> bool:
    rules = (as_string(site.value(expr)) for name, expr in own.rest if name == "useNA")
    return one_of(next(rules, "ifany"), ("no", "ifany", "always")) != "no"


def _repeats_itself(formula: Call) -> bool:
    """As in `rnorm(9) ~ rnorm(9)`, where each side is a draw of its own."""
    return len(formula.args) == 2 and formula.args[0].key == formula.args[1].key


def _for_each_level(site: Site, own: Template) -> Frame | Vector | None:
    for i, (name, expr) in enumerate(own.rest):
        if name in ("", "p", "q") and len(levels := as_numbers(site.value(expr))) > 1:
            rests = ([*own.rest[:i], (name, site.known(p)), *own.rest[i + 1 :]] for p in levels)
            parts = [summarised(site, replace(own, rest=rest)) for rest in rests]
            return stacked(parts) if site.word == "cdata" else flattened([("", p) for p in parts])
    return None


def _of_values(site: Site, own: Template) -> Template:
    """`max(a, b)` is of both; `cor(x, y)` is `cor(x ~ y)`; `cdata(0.9, x)` is `cdata(x, 0.9)`."""
    others = [expr for name, expr in own.rest if name in ("", "y")]
    rest = [(name, expr) for name, expr in own.rest if expr not in others]
    values = [own.value, *(own.evaluate(expr) for expr in others)]
    known = [Known(e.span, v, e.label) for e, v in zip([own.first, *others], values, strict=True)]
    if site.word == "cor" and len(known) == 2:
        return replace(own, first=site.call.call("~", *known), rest=rest)
    if site.word == "mean" and others:
        return replace(own, first=known[0], rest=[("trim", known[1]), *rest])
    if site.word in _OF_SEVERAL and others:
        return replace(own, first=site.known(flattened([("", v) for v in values])), rest=rest)
    takes_level = site.word in ("cdata", "qdata", "pdata") and others
    if takes_level and len(as_vector(values[0])) < len(as_vector(values[1])):
        known.reverse()
    first = replace(known[0], value=as_vector(known[0].value))
    return replace(own, first=first, rest=[*(("", e) for e in known[1:]), *rest])


def _of_one_vector(site: Site, own: Template) -> Any:
    column = own.value.column
    if site.word in ("min", "max") and column.kind in ("text", "date") and len(column):
        known = column.values[~column.missing]
        return replace(column, values=getattr(known, site.word)(keepdims=True))
    gaps = int(np.count_nonzero(column.missing))
    if gaps and not any(as_flag(site.value(expr)) for _, expr in own.rest):
        message = f"Left out {counted(gaps, 'missing value')}. Add na.rm=TRUE to silence this."
        warnings.warn(message, stacklevel=1)
    if gaps == len(column):
        return {"sum": 0, "min": np.inf, "max": -np.inf}.get(site.word, np.nan)
    return planner.on_columns(site.call, {"x": own.first}, {"x": column})


_NAMES = {"diffmean": "diffmean", "diffprop": "diffprop", "chisq": "X.squared", "relrisk": "RR",
          "oddsRatio": "OR"}  # fmt: skip
_SHARES = {"prop": "prop", "prop1": "prop", "perc": "perc", "count": "n"}


def _as_mosaic_gives(call: Call, value: Any, columns: dict[str, Column]) -> Any:
    word = call.function
    if word == "tally":
        indices = [value.index] if isinstance(value, pd.Series) else [value.index, value.columns]
        axes = [Axis(len(index), tuple(map(str, index)), index.name or "") for index in indices]
        return matrix(value.to_numpy(float), axes, is_table=True)
    if word == "cdata" and isinstance(value, pd.Series):
        return frame(value.to_dict(), [call.args[0].children[0].label])
    if word in _SHARES:
        name = f"{_SHARES[word]}_{_success(call, columns)}"
        is_one = isinstance(value, float)
        return vector(np.array(value), [name] if is_one else [f"{name}.{g}" for g in value.index])
    if word in _NAMES and isinstance(value, float):
        return vector(value, [_NAMES[word]])
    if word in ("quantile", "qdata") and isinstance(value, float):
        chance = getattr(call.args[-1], "value", 0)
        return vector(value, [f"{100 * chance:.7g}%"])
    if word == "range" and len(value) == 2:
        return value.to_numpy()
    if isinstance(value, pd.Series):
        return vector(value.to_numpy(float), map(str, value.index))
    return from_python(value)


def _success(call: Call, columns: dict[str, Column]) -> str:
    if "success" in call.keywords:
        return call.keywords["success"].text.strip('"')
    return success_of(next(iter(columns.values())))


@word("fivenum")
def fivenum(site: Site, dots: Dots) -> Any:
    """Tukey's hinges."""
    own = template(site, dots)
    response, *groups = map(own.evaluate, variables_of(own.formula) if own.formula else [own.first])
    if groups:
        parts = site.apply("split", response, site.apply("interaction", *groups))
        return site.apply("sapply", parts, "fivenum")
    values = as_numbers(response)
    values = np.sort(values[~np.isnan(values)])
    hinge = (len(values) + 3) // 2 / 2
    places = np.array([1, hinge, (len(values) + 1) / 2, len(values) + 1 - hinge, len(values)]) - 1
    return (values[np.floor(places).astype(int)] + values[np.ceil(places).astype(int)]) / 2


@word("mad", ignored="na.rm")
def median_deviation(x: Array, constant: float = 1.4826) -> float:
    return constant * float(np.nanmedian(np.abs(x - np.nanmedian(x))))


@word("weighted.mean", ignored="na.rm")
def weighted_mean(x: Array, w: Array) -> float:
    return np.average(x[~np.isnan(x)], weights=w[~np.isnan(x)])


@word("zscore", ignored="na.rm")
def zscore(site: Site, x: Vector) -> Column:
    return numbers(site.apply("scale", x).column.floats)
