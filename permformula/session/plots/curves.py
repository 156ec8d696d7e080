"""Curves: of a distribution, with any of its tails shaded, and of a function."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, Name, as_call
from permformula.results.style import ESTIMATE
from permformula.session.coercion import as_flag, as_numbers, as_rlist, as_string
from permformula.session.names import Names
from permformula.session.plots.layers import layer_of, look, usual, with_trimmings
from permformula.session.plots.plot import Addition, Layer, Plot
from permformula.session.printing import figure
from permformula.session.values import Formula, Vector, frame, recycled, vector
from permformula.session.vocabulary import Dots, Site, word
from permformula.session.words.distributions import (
    Distribution,
    arguments_of,
    family_of,
    law,
    tail_of,
)

POINTS = 300


def last_plot(site: Site) -> Plot:
    if site.interpreter.screen.last_plot is None:
        raise FormulaError(f"{site.word}() adds to a plot, but none has been drawn.")
    return site.interpreter.screen.last_plot


def _looks(site: Site, given: dict[str, Expr]) -> dict[str, Any]:
    wanted = [
        n for n in ("color", "linetype", "alpha") if n in given and "~" not in given[n].functions
    ]
    return {"color": ESTIMATE, "size": 0.9} | {
        name: look(name, site.value(given[name])) for name in wanted
    }


def _grid(own: Distribution) -> Array:
    low, high = own("ppf", [0.0005, 0.9995])
    if not np.isfinite([low, high]).all():
        raise FormulaError("There is no distribution with these parameters.")
    inner = own("ppf", [0.25, 0.75])  # a long tail must not squeeze the rest
    low, high = np.clip(
        [low, high], *(inner + np.array([-8, 8]) * max(np.ptp(inner), own.is_discrete))
    )
    if own.is_discrete:
        return np.unique(np.rint(np.linspace(low, high, limits.PLOT_PARTS)))
    return np.linspace(low, high, POINTS)


def _curve(own: Distribution, looks: dict[str, Any], method: str = "pdf") -> list[Layer]:
    x = _grid(own)
    y = own(method, x)
    if not own.is_discrete:
        return [layer_of("line", looks, x=x[np.isfinite(y)], y=y[np.isfinite(y)])]
    if method == "cdf":
        return [layer_of("step", looks, x=x, y=y)]
    return [
        layer_of("segment", looks, x=x, xend=x, y=0, yend=y),
        layer_of("point", looks | {"size": 2}, x=x, y=y),
    ]


def fitted_curve(column: Column, name: str) -> Layer:
    """The density that fits best, by maximum likelihood."""
    values = as_numbers(Vector(column))
    values, family = values[np.isfinite(values)], getattr(scipy.stats, family_of(name).scipy)
    fixed = {"floc": 0} if family.a == 0 and family.name != "uniform" else {}
    x = np.linspace(values.min(), values.max(), POINTS)
    return layer_of(
        "line", {"color": "black", "size": 0.9}, x=x, y=family.pdf(x, *family.fit(values, **fixed))
    )


def _plot_and_rest(site: Site, dots: Dots) -> tuple[Plot | None, list[Any], dict[str, Expr]]:
    """The plot that is piped in or added to, the other unnamed values, and the named arguments."""
    values, given = [site.value(expr) for name, expr in dots if not name], usual(dots)
    plot = values.pop(0) if values and isinstance(values[0], Plot) else None
    if "add" in given and as_flag(site.value(given["add"])):
        plot = last_plot(site)
    return plot, values, given


def _finished(site: Site, plot: Plot, given: dict[str, Expr]) -> Plot | None:
    plot = with_trimmings(site, plot, given)
    if site.word == "curve" or "add" in given:
        adds = "add" in given and as_flag(site.value(given["add"]))
        site.interpreter.screen.plot(plot, replaces=adds)
        return None
    return plot


@word("gf_dist plotDist")
def distribution(site: Site, dots: Dots) -> Plot | None:
    plot, values, given = _plot_and_rest(site, dots)
    family = family_of(
        as_string(site.value(given["distribution"]) if "distribution" in given else values.pop(0))
    )
    listed = as_rlist(site.value(given["params"])) if "params" in given else as_rlist(None)
    parameters = {name: site.value(given[name]) for name in family.parameters if name in given}
    parameters |= {"size": site.value(dict(dots)["size"])} if "size" in parameters else {}
    parameters |= listed.by_name
    free = [name for name in family.parameters if name not in parameters]
    parameters |= dict(
        zip(free, [*values, *(item for name, item in listed.pairs if not name)], strict=False)
    )
    method = "cdf" if "kind" in given and as_string(site.value(given["kind"])) == "cdf" else "pdf"
    is_density = method == "pdf" and not law(family, parameters).is_discrete
    plot = plot or Plot(labels={"x": "", "y": "density" if is_density else "probability"})
    own = law(family, parameters)
    if (parts := given.get("groups") or given.get("fill")) and "x" in parts.names:
        parts = parts.children[0] if as_call(parts, "~") else parts
        plot = plot.with_layers(_in_parts(site, own, parts)).labelled(fill=parts.label)
    return _finished(site, plot.with_layers(*_curve(own, _looks(site, given), method)), given)


def _in_parts(site: Site, own: Distribution, parts: Expr) -> Layer:
    """The area under a curve, coloured by an expression in x."""
    x = _grid(own)
    fill = site.interpreter.value(parts, Names(site.names, {"x": vector(x)})).column.as_labels()
    if own.is_discrete:
        return layer_of("col", x=x, y=own("pdf", x), fill=fill)
    runs = np.cumsum(np.diff(fill.values, prepend=-1) != 0)
    return layer_of("ribbon", x=x, ymin=0, ymax=own("pdf", x), fill=fill, group=runs)


@word("gf_fitdistr")
def fitted(site: Site, dots: Dots) -> Plot | None:
    plot, _, given = _plot_and_rest(site, dots)
    if not plot or "x" not in plot.layers[0].columns:
        raise FormulaError(
            "gf_fitdistr() adds to a plot.", "Write gf_dhistogram(~ y, data = D) %>% gf_fitdistr()."
        )
    if "distribution" in given:
        name = given["distribution"].label.strip('"').removeprefix("d")
    else:
        name = "norm"
    return plot.with_layers(
        replace(fitted_curve(plot.layers[0].columns["x"], name), settings=_looks(site, given))
    )


def _with_function(site: Site, plot: Plot | None, function: Any, given: dict[str, Expr]) -> Plot:
    """A function of the script, or a formula such as `f(x) ~ x`."""
    name = function.expr.args[-1].label if isinstance(function, Formula) else "x"
    ranges = [given[own] for own in ("xlim", f"{name}.lim") if own in given]
    drawn = [layer.columns["x"] for layer in plot.layers if "x" in layer.columns] if plot else []
    if ranges or not drawn:
        ends = as_numbers(site.value(ranges[0])) if ranges else np.arange(2)
    else:
        ends = np.concatenate([as_numbers(Vector(column)) for column in drawn])
    x = vector(np.linspace(np.nanmin(ends), np.nanmax(ends), POINTS))
    if isinstance(function, Formula):
        extra = {own: site.value(given[own]) for own in function.expr.names if own in given}
        y = site.interpreter.value(function.expr.args[0], Names(function.names, extra | {name: x}))
    else:
        listed = as_rlist(site.value(given["args"])) if "args" in given else as_rlist(None)
        y = site.apply(function, x, **listed.by_name)
    layer = layer_of("line", _looks(site, given), x=x.column, y=recycled(y.column, POINTS))
    return (plot or Plot(labels={"x": name, "y": ""})).with_layers(layer)


@word("gf_fun gf_function plotFun")
def function_curve(site: Site, dots: Dots) -> Plot | None:
    plot, values, given = _plot_and_rest(site, dots)
    function = site.value(given["fun"]) if "fun" in given else values[0]
    return _finished(site, _with_function(site, plot, function, given), given)


@word("stat_function geom_function")
def function_layer(site: Site, fun: Any, dots: Dots) -> Addition:
    return Addition(lambda plot: _with_function(site, plot, fun, usual(dots)))


@word("curve", quiet=True)
def curve(site: Site, expr: Expr, from_: float | None = None, to: float = 1, *, dots: Dots) -> None:
    plot, _, given = _plot_and_rest(site, dots)
    x = Name(expr.span, "x")
    body = expr.call(expr.name, x) if isinstance(expr, Name) and expr.name != "x" else expr
    ends: dict[str, Expr] = {} if from_ is None else {"xlim": site.known([from_, to])}
    _finished(
        site,
        _with_function(site, plot, Formula(expr.call("~", body, x), site.names), given | ends),
        given,
    )


_SHADED = " ".join(
    f"x{kind}{name}"
    for kind in "pqc"
    for name in ("norm", "t", "chisq", "f", "binom", "pois", "gamma", "beta")
)


@word(f"{_SHADED} pdist qdist cdist")
def shaded(site: Site, dots: Dots) -> Any:
    """A probability or a quantile, with the picture of it."""
    kind, name, call = site.word[1], site.word[2:], site.call
    if site.word.endswith("dist"):
        named = call.keywords.get("dist")
        kind, name = site.word[0], as_string(site.value(named or call.args[0]))
        call = replace(call, args=call.args if named else call.args[1:])
    family = family_of(name)
    first = "q" if kind == "p" else "p"
    ignored = "dist verbose digits invisible xlim ylim alpha vlwd vcol rot manipulate refinements"
    given = arguments_of(
        replace(site, call=call), family, first, "lower.tail", "plot", "return", ignored=ignored
    )
    own, asked = law(family, given), as_numbers(given[first])
    if kind == "c":
        cuts = own("ppf", np.concatenate([(1 - asked) / 2, (1 + asked) / 2]))
        found: Any = (
            vector(cuts)
            if len(asked) == 1
            else frame({"lower": cuts[: len(asked)], "upper": cuts[len(asked) :]})
        )
    else:
        found = vector(values := tail_of(kind, family, given))
        cuts = asked if kind == "p" else values
    if len(cuts) > 20:
        raise FormulaError(
            f"{site.word}() marks at most 20 values.", f"Use {'p' if kind == 'p' else 'q'}{name}()."
        )
    plot = _shaded(own, np.unique(cuts))
    if "return" in given and as_string(given["return"]) == "plot":
        return plot
    if name == "norm":
        site.interpreter.screen.text(_in_words(own, cuts))
    if as_flag(given.get("plot", vector(True))):
        site.interpreter.screen.plot(plot)
    return found


def _in_words(own: Distribution, cuts: Array) -> str:
    mean, sd = (values[0] for values in own.values)
    lines = [f"For X normal, with mean {figure(mean, 4)} and standard deviation {figure(sd, 4)}:"]
    for cut in cuts:
        x, z = figure(cut, 4), figure((cut - mean) / sd, 4)
        below, above = (figure(own(method, cut)[0], 4) for method in ("cdf", "sf"))
        lines += [
            f"  P(X <= {x}) = P(Z <= {z}) = {below}",
            f"  P(X >  {x}) = P(Z >  {z}) = {above}",
        ]
    return "\n".join(lines) + "\n"


def _shaded(own: Distribution, cuts: Array) -> Plot:
    grid, cuts = _grid(own), cuts[np.isfinite(cuts)]
    chances = np.diff(own("cdf", cuts), prepend=0, append=1)
    labels = [f"{chr(65 + i)}: {chance:.3f}" for i, chance in enumerate(chances)]
    if own.is_discrete:
        x, parts = grid, np.searchsorted(cuts, grid)
    else:
        ends = np.array([min([grid[0], *cuts]), *cuts, max([grid[-1], *cuts])])
        x = np.linspace(ends[:-1], ends[1:], POINTS, axis=1).ravel()
        parts = np.arange(len(labels)).repeat(POINTS)
    y, fill = own("pdf", x), Column("factor", parts, tuple(labels))
    y = np.where(np.isfinite(y), y, np.nan)
    if own.is_discrete:
        area = layer_of("col", x=x, y=y, fill=fill)
    else:
        area = layer_of("ribbon", x=x, ymin=0, ymax=y, fill=fill)
    layers = (
        (area,) if own.is_discrete or not len(cuts) else (area, layer_of("vline", xintercept=cuts))
    )
    return Plot(
        layers,
        {"x": "", "y": "probability" if own.is_discrete else "density", "fill": "probability"},
    )
