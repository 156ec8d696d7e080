"""`mean(y ~ g, data = D)`, `mean(x)` and their kin. The planner works each of them out."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.errors import counted
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, operands
from permformula.records import record
from permformula.session import planner
from permformula.session.coercion import (
    as_flag,
    as_frame,
    as_matrix,
    as_numbers,
    as_string,
    as_vector,
    flattened,
    one_of,
)
from permformula.session.exchange import from_python
from permformula.session.handover import Variables, as_argument
from permformula.session.names import Names
from permformula.session.stacking import stacked
from permformula.session.values import (
    Axis,
    Formula,
    Frame,
    Known,
    Vector,
    check_size,
    frame,
    matrix,
    vector,
)
from permformula.session.vocabulary import Dots, Site, matched, word

_OF_ONE_VECTOR = ("mean", "median", "sd", "sum", "min", "max")
_OF_SEVERAL = ("sum", "min", "max", "range", "MAD", "SAD")
_SYNONYMS = {"fav_stats": "favstats", "Mean": "mean", "stdev": "sd"}


@record
class Template:
    """`f(formula, data, ...)`, in any of the orders that the courses write it."""

    first: Expr  # a formula, or a value
    names: Names
    table: Frame | None
    rest: Dots

    @property
    def formula(self) -> Call | None:
        return as_call(self.first, "~")

    @property
    def value(self) -> Any:
        return getattr(self.first, "value", None)

    def options(self, site: Site, *parameters: str) -> dict[str, Any]:
        """The other arguments, by name. One that is not listed is refused, never passed over."""
        args = tuple(expr for name, expr in self.rest if not name)
        call = Call(site.call.span, site.word, args, {n: expr for n, expr in self.rest if n})
        bound = matched(call, parameters)[0]
        return {name: site.interpreter.value(expr, self.names) for name, expr in bound.items()}


def variables_of(formula: Call) -> list[Expr]:
    """Those of `y ~ a + b | c`, from left to right."""
    parts = (part for side in formula.args for part in operands(side, "|"))
    return [term for part in parts for term in operands(part, "+") if term.text != "1"]


def template(site: Site, dots: Dots) -> Template:
    given = [expr for name, expr in dots if name in ("", "x", "formula", "gformula", "object")]
    if not given:
        raise site.call.error(
            f"{site.word}() lacks an argument.", f"Write {site.word}(~ y, data = D)."
        )
    rest = [(name, expr) for name, expr in dots if name != "data" and expr not in given]
    data = site.call.keywords.get("data")
    table = None if data is None or (value := site.value(data)) is None else as_frame(value)

    def evaluated(expr: Expr) -> Expr:
        return expr if as_call(expr, "~") else Known(expr.span, site.value(expr, table), expr.label)

    def is_formula(expr: Expr) -> bool:
        saved = (
            site.names.find(expr.name) if isinstance(expr, Name) else getattr(expr, "value", None)
        )
        return bool(as_call(expr, "~")) or isinstance(saved, Formula)

    # The formula may follow the table that is piped in, or a level, as in cdata(0.9, ~ y).
    first: Expr = evaluated(given.pop(next((i for i, e in enumerate(given) if is_formula(e)), 0)))
    names = site.names
    if isinstance(first, Known) and isinstance(first.value, Formula):
        names, first = first.value.names, first.value.expr
    if table is None and not isinstance(first, Known):
        given = list(map(evaluated, given))
        if tables := [e for e in given if isinstance(getattr(e, "value", None), Frame)]:
            table = getattr(tables[0], "value", None)
            given.remove(tables[0])
    return Template(first, names.within(table), table, [*(("", e) for e in given), *rest])


@word("mean median sd var IQR iqr sum min max range favstats fav_stats quantile qdata cdata pdata")
@word("prop prop1 perc diffmean diffprop cor MAD SAD chisq relrisk oddsRatio")
def summary(site: Site, dots: Dots) -> Any:
    site = replace(site, call=replace(site.call, function=_SYNONYMS.get(site.word, site.word)))
    return summarised(site, template(site, dots))


def summarised(site: Site, own: Template) -> Any:
    if not own.formula:
        if site.word in ("chisq", "relrisk", "oddsRatio") and _is_counts(own.value):
            return _of_counts(site, own)
        if site.word in ("cor", "var") and _has_columns(own.value):
            return _of_each_pair(site, own)
        if site.word == "var" and any(name in ("", "y") for name, _ in own.rest):
            return covariance(site, [("", own.first), *own.rest])
        own = _of_values(site, own)
        if site.word in _OF_ONE_VECTOR and all(name == "na.rm" for name, _ in own.rest):
            return _of_one_vector(site, own)
    if site.word == "cor" and own.formula and _repeats_itself(own.formula):
        sides = (site.known(site.interpreter.value(e, own.names)) for e in own.formula.args)
        own = replace(own, first=site.call.call("~", *sides))
    variables = Variables(site, own.names)
    formula = variables.split(own.formula or site.call.call("~", own.first))
    if site.word in ("cdata", "pdata") and (several := _for_each_level(site, own)):
        return several
    args, keywords = [formula], {}
    for name, expr in own.rest:
        name = {"group": "groups", "prob": "probs", "margin": "margins"}.get(name, name)
        if name == "groups":
            keywords[name] = variables.split(expr)
        elif name not in ("names", "quiet", "only.2", "useNA", ".format"):
            typed = as_argument(expr, site.interpreter.value(expr, own.names))
            keywords.update({name: typed}) if name else args.append(typed)
    if site.word in ("quantile", "qdata", "cdata") and (chances := {"p", "probs"} & {*keywords}):
        args.append(keywords.pop(chances.pop()))
    call = Call(site.call.span, site.word, tuple(args), keywords)
    if not own.formula and site.word in ("var", "IQR", "iqr") and len(own.value) < 2:
        return np.nan
    columns = variables.columns
    if not _keeps_missing(site, own):
        rows = np.flatnonzero(~np.any([column.missing for column in columns.values()], axis=0))
        columns = {name: column.take(rows) for name, column in columns.items()}
    return _as_mosaic_gives(call, planner.plain(call, columns), columns)


def _keeps_missing(site: Site, own: Template) -> bool:
    rules = (as_string(site.value(expr)) for name, expr in own.rest if name == "useNA")
    return one_of(next(rules, "ifany"), ("no", "ifany", "always")) != "no"


def _repeats_itself(formula: Call) -> bool:
    """As in `rnorm(9) ~ rnorm(9)`, where each side is a draw of its own."""
    return len(formula.args) == 2 and formula.args[0].key == formula.args[1].key


def _has_columns(value: Any) -> bool:
    if isinstance(value, Frame):
        return len(value.columns) > 1
    return isinstance(value, Vector) and len(value.axes) == 2 and value.shape[1] > 1


def _of_each_pair(site: Site, own: Template) -> Vector:
    """The matrix of correlations or covariances."""
    is_cor = site.word == "cor"
    given = own.options(site, "use", "method" if is_cor else "na.rm")
    cells = as_matrix(own.value)
    check_size(cells.shape[1] ** 2)
    table = pd.DataFrame(as_numbers(cells).reshape(cells.shape, order="F"))
    uses = ("everything", "all.obs", "complete.obs", "na.or.complete", "pairwise.complete.obs")
    if "use" in given:
        is_pairwise = one_of(as_string(given["use"]), uses) == uses[-1]
    else:
        is_pairwise = not ("na.rm" in given and as_flag(given["na.rm"]))
    table = table if is_pairwise else table.dropna()
    method = as_string(given["method"]) if "method" in given else "pearson"
    methods = ("pearson", "spearman", "kendall")
    pairs = table.corr(one_of(method, methods)) if is_cor else table.cov()
    return matrix(pairs.to_numpy(), [cells.axes[1]] * 2)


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
    values = [own.value, *(site.interpreter.value(expr, own.names) for expr in others)]
    known = [Known(e.span, v, e.label) for e, v in zip([own.first, *others], values, strict=True)]
    if site.word == "cor" and len(known) == 2:
        return replace(own, first=site.call.call("~", *known), rest=rest)
    if site.word == "mean" and others:
        return replace(own, first=known[0], rest=[("trim", known[1]), *rest])
    if site.word in _OF_SEVERAL and others:
        return replace(own, first=site.known(flattened([("", v) for v in values])), rest=rest)
    if (
        site.word.endswith("data")
        and others
        and len(as_vector(values[0])) < len(as_vector(values[1]))
    ):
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
        if not hasattr(test, "kind"):
            options = {name: site.value(expr) for name, expr in own.rest if name}
            test = site.apply("chisq.test", own.value, **({"correct": False} | options))
        return vector(test.get("statistic").column, ["X.squared"])
    counts = as_vector(own.value)
    if counts.shape != (2, 2):
        raise site.call.error(f"{site.word}() needs a 2 by 2 table.", "Give it tally(~ a + b).")
    grid = counts.grid
    first, second = grid[:, 0] / (grid.sum(axis=1) if site.word == "relrisk" else grid[:, 1])
    return vector(second / first, ["RR" if site.word == "relrisk" else "OR"])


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
    return planner.success_of(next(iter(columns.values())))


@word("tally count counts")
def tally(site: Site, dots: Dots) -> Any:
    own = template(site, dots)
    if isinstance(own.value, Frame):  # dplyr's
        return _count_rows(site, own)
    if site.word == "count":
        return summarised(site, own)
    if (
        own.formula
        and len(operands(own.formula.args[-1], "+")) + len(own.formula.args) > 3
        and not any(n == "format" for n, _ in own.rest)
    ):
        variables = Variables(site, own.names)
        variables.split(own.formula)
        return site.apply("table", frame(variables.columns))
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


def _count_rows(site: Site, own: Template) -> Frame:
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


_FORMATS = ("count", "proportion", "percent", "data.frame", "default")


@word("props percs")
def props(site: Site, dots: Dots) -> Any:
    kind = "proportion" if site.word == "props" else "percent"
    return tally(site, [*dots, ("format", site.known(kind))])


@word("fivenum")
def fivenum(site: Site, dots: Dots) -> Any:
    """Tukey's hinges."""
    own = template(site, dots)
    if own.formula:
        response, *groups = (
            site.interpreter.value(e, own.names) for e in variables_of(own.formula)
        )
        if groups:
            return site.apply(
                "sapply",
                site.apply("split", response, site.apply("interaction", *groups)),
                "fivenum",
            )
    values = as_numbers(response if own.formula else own.value)
    values = np.sort(values[~np.isnan(values)])
    hinge = (len(values) + 3) // 2 / 2
    places = np.array([1, hinge, (len(values) + 1) / 2, len(values) + 1 - hinge, len(values)]) - 1
    return (values[np.floor(places).astype(int)] + values[np.ceil(places).astype(int)]) / 2


@word("cov")
def covariance(site: Site, dots: Dots) -> Any:
    own = template(site, dots)
    if _has_columns(own.value):
        return _of_each_pair(site, own)
    given = own.options(site, "y", "use", "na.rm")
    if own.formula:
        values = [site.interpreter.value(part, own.names) for part in own.formula.args]
    else:
        values = [own.value, given.get("y")]
    pairs = np.array(list(map(as_numbers, values)))
    return np.cov(pairs[:, ~np.isnan(pairs).any(axis=0)])[0, 1]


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
    values = {e.label: site.interpreter.value(e, own.names) for e in (left, *right)}
    grouped = site.known(replace(frame(values), groups=tuple(e.label for e in right)))
    response = Name(left.span, left.label)
    keywords: dict[str, Expr] = {"response": Literal(left.span, left.label)}
    for name, expr in own.rest:
        if name not in ("long_names", "nice_names", "na.action"):
            if isinstance(expr, Name):
                keywords[name or expr.name] = expr.call(expr.name, response)
            elif isinstance(expr, Call):
                keywords[name or expr.function] = replace(expr, args=(response, *expr.args))
    args = [left.call("favstats", response)] if len(keywords) == 1 else []
    table = site.value(site.call.call("summarise", grouped, *args, **keywords))
    return replace(
        table, columns={"response": table.columns["response"], **table.columns}, groups=()
    )


@word("mad", ignored="na.rm")
def median_deviation(x: Array, constant: float = 1.4826) -> float:
    return constant * float(np.nanmedian(np.abs(x - np.nanmedian(x))))


@word("weighted.mean", ignored="na.rm")
def weighted_mean(x: Array, w: Array) -> float:
    return np.average(x[~np.isnan(x)], weights=w[~np.isnan(x)])


@word("zscore", ignored="na.rm")
def zscore(site: Site, x: Vector) -> Column:
    return numbers(site.apply("scale", x).column.floats)
