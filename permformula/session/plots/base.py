"""R's own plots. They draw at once, and `abline()` and the like add to the last one."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from permformula.errors import FormulaError
from permformula.language.syntax import Expr
from permformula.results.style import QUIET
from permformula.session.coercion import (
    as_flag,
    as_frame,
    as_numbers,
    as_rlist,
    as_string,
    as_vector,
)
from permformula.session.exchange import Analysed
from permformula.session.model import Model
from permformula.session.plots.curves import last_plot
from permformula.session.plots.layers import (
    layer_of,
    split_formula,
    usual,
    with_layer,
    with_trimmings,
)
from permformula.session.plots.plot import Plot, ResultPlot
from permformula.session.template import template
from permformula.session.values import Frame, RList, Vector, rlist, vector
from permformula.session.vocabulary import Dots, Site, Values, word
from permformula.session.words.models import as_model


def _drawn(
    site: Site,
    geom: str,
    mapping: dict[str, Expr],
    given: dict[str, Expr],
    onto: Plot | None = None,
    **settings: Any,
) -> None:
    if "color" in given and geom in ("histogram", "col", "boxplot", "polygon"):
        given = given | {"fill": given["color"]}
        del given["color"]
    given = {name: expr for name, expr in given.items() if name not in ("x", "y", "size", "height")}
    plot = with_layer(site, onto or Plot(), geom, mapping, site.names, given, **settings)
    site.interpreter.screen.plot(
        plot if onto is None else replace(plot, labels=onto.labels), replaces=bool(onto)
    )


def _points(site: Site, dots: Dots) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """x and y, from a formula, two vectors, a table or one vector."""
    own = template(site, dots)
    others = [expr for name, expr in own.rest if name in ("", "y")]
    if own.formula:
        left, right, _ = split_formula(own.formula)
        exprs = [*right, *left]
    elif isinstance(own.value, Frame | RList):
        parts = as_rlist(own.value)
        exprs = [
            site.known(item, name)
            for name, item in zip(parts.names or "xy", parts.items[:2], strict=False)
        ]
    else:
        exprs = [own.first, *others[:1]]
    known = [site.known(own.evaluate(expr), expr.label) for expr in exprs]
    return dict(zip("xy", known, strict=False)), usual(own.rest)


@word("plot lines points", quiet=True)
def plot(site: Site, dots: Dots) -> None:
    first = site.value(dots[0][1])
    if isinstance(first, Plot):
        return site.interpreter.screen.plot(first)
    result = first.result if isinstance(first, Analysed) else getattr(first, "source", None)
    if hasattr(result, "tidy"):
        return site.interpreter.screen.plot(ResultPlot(result=result))
    if isinstance(first, Model):
        return diagnostics(site, first, [])
    if isinstance(first, Vector) and first.is_table:
        return bars(site, first, dots[1:])
    mapping, given = _points(site, [(dots[0][0], site.known(first, dots[0][1].label)), *dots[1:]])
    if "y" not in mapping:
        mapping = {
            "x": site.known(np.arange(len(site.value(mapping["x"]))) + 1, "Index"),
            "y": mapping["x"],
        }
    is_line = site.word == "lines" or getattr(first, "kind", "") == "density"
    kind = "l" if is_line else "p"
    if "type" in given:
        kind = as_string(site.value(given["type"]))
    geom = {"l": "path", "b": "path", "o": "path", "h": "col", "s": "step"}.get(kind, "point")
    if site.value(mapping["x"]).column.has_levels and site.word == "plot":
        geom = "boxplot"
    return _drawn(site, geom, mapping, given, None if site.word == "plot" else last_plot(site))


@word("mplot", quiet=True)
def diagnostics(site: Site, object: Any, dots: Dots) -> None:
    if not isinstance(object, Model):
        raise FormulaError("mplot() draws the residuals of a model.")
    residuals = site.known(site.apply("resid", object), "residual")
    _drawn(site, "point", {"x": site.known(object.fitted, "fitted value"), "y": residuals}, {})
    site.interpreter.screen.plot(last_plot(site).with_layers(layer_of("hline", yintercept=0)), True)
    _drawn(site, "qq", {"sample": residuals}, {})
    _drawn(site, "qqline", {"sample": residuals}, {}, last_plot(site))


@word("hist", quiet=True)
def histogram(site: Site, dots: Dots) -> None:
    mapping, given = _points(site, dots)
    is_density = any(
        name in given and as_flag(site.value(given[name])) == (name != "freq")
        for name in ("freq", "prob", "probability")
    )
    if "breaks" in given and len(as_vector(site.value(given["breaks"]))) == 1:
        given["bins"] = given.pop("breaks")
    settings: dict[str, Any] = {
        "height.as": "density" if is_density else "count",
        "bins": None,
        "pretty": True,
        "fill": QUIET,
    }
    _drawn(site, "histogram", {"x": mapping["x"]}, given, **settings)


@word("boxplot", quiet=True)
def boxplot(site: Site, dots: Dots) -> None:
    mapping, given = _points(site, dots)
    if "y" in mapping and "~" not in dots[0][1].functions:
        samples = [site.value(expr) for name, expr in dots if not name]
        parts = as_rlist(samples[0]) if len(samples) == 1 else RList(tuple(samples))
        labels = np.repeat(parts.names or np.arange(len(parts)) + 1, list(map(len, parts.items)))
        mapping = {"x": site.known(labels, ""), "y": site.known(as_vector(parts), "")}
    _drawn(site, "boxplot", mapping if "y" in mapping else {"y": mapping["x"]}, given)


@word("barplot", quiet=True)
def bars(site: Site, height: Vector, dots: Dots) -> None:
    given = usual(dots)
    names = site.value(given["names.arg"]).strings if "names.arg" in given else height.names
    table = as_frame(
        site.apply("as.table", height if height.axes else vector(height.column, names))
    )
    *groups, counts = (
        site.known(column, "" if name[:3] == "Var" else name)
        for name, column in table.columns.items()
    )
    mapping: dict[str, Expr] = {
        "x": groups[-1],
        "y": counts,
        **({"fill": groups[0]} if len(groups) > 1 else {}),
    }
    beside = "beside" in given and as_flag(site.value(given["beside"]))
    _drawn(site, "col", mapping, given, position="dodge" if beside else "stack")


@word("qqnorm qqline", quiet=True)
def normal_plot(site: Site, y: Vector, dots: Dots) -> None:
    onto = last_plot(site) if site.word == "qqline" else None
    _drawn(site, "qqline" if onto else "qq", {"sample": site.known(y, "sample")}, usual(dots), onto)


@word("abline panel.abline", quiet=True)
def line(
    site: Site, a: Any = None, b: Any = None, h: Any = None, v: Any = None, *, dots: Dots
) -> None:
    if isinstance(a, Model):
        a, b = a.coefficients
    elif a is not None:
        a, b = (as_numbers(a), as_numbers(b)) if b else as_numbers(a)
    for geom, own in (
        ("abline", {"intercept": a, "slope": b}),
        ("hline", {"yintercept": h}),
        ("vline", {"xintercept": v}),
    ):
        if all(value is not None for value in own.values()):
            _drawn(
                site,
                geom,
                {k: site.known(value) for k, value in own.items()},
                usual(dots),
                last_plot(site),
            )


@word("text", quiet=True)
def write_on(site: Site, x: Vector, y: Vector, labels: Vector, dots: Dots) -> None:
    mapping: dict[str, Expr] = {"x": site.known(x), "y": site.known(y), "label": site.known(labels)}
    _drawn(site, "text", mapping, usual(dots), last_plot(site))


@word("density", ignored="na.rm")
def density(x: Vector, adjust: float = 1) -> RList:
    """With Silverman's rule of thumb for the bandwidth."""
    values = as_numbers(x)[~x.column.missing]
    spread = values.std(ddof=1)
    width = (
        adjust * 0.9 * (min(spread, scipy.stats.iqr(values) / 1.34) or spread) * len(values) ** -0.2
    )
    grid = np.linspace(values.min() - 3 * width, values.max() + 3 * width, 512)
    curve = {"x": grid, "y": scipy.stats.gaussian_kde(values, width / spread)(grid), "bw": width}
    return rlist(
        curve, "density", lambda: f"A density of {len(values):,} values, with bandwidth {width:.4g}"
    )


@word("segments polygon", quiet=True)
def shape(site: Site, values: Values) -> None:
    aesthetics = ("x", "y", "xend", "yend") if site.word == "segments" else ("x", "y")
    mapping: dict[str, Expr] = {
        aes: site.known(value) for aes, (_, value) in zip(aesthetics, values, strict=False)
    }
    given = usual([(name, site.known(value)) for name, value in values])
    _drawn(site, site.word.removesuffix("s"), mapping, given, last_plot(site))


@word("title", quiet=True)
def title(site: Site, main: Expr | None = None, *, dots: Dots) -> None:
    given = usual(dots) | ({"title": main} if main else {})
    site.interpreter.screen.plot(with_trimmings(site, last_plot(site), given), replaces=True)


@word("legend grid box mtext", quiet=True)
def ornament(site: Site, dots: Dots) -> None:
    if site.word in ("legend", "mtext"):
        warnings.warn(f"{site.word}() is not drawn.", stacklevel=1)


@word("plotModel")
def model_plot(site: Site, mod: Any, dots: Dots) -> Plot:
    """The data and the fitted values, along the first predictor that is a number."""
    model = as_model(mod)
    written = [model.terms.variables[key] for key in model.variables]
    known = [site.known(c, e.label) for e, c in zip(written, model.variables.values(), strict=True)]
    along, *others = sorted(known, key=lambda own: own.value.column.has_levels)
    mapping: dict[str, Expr] = {"x": along, "y": site.known(model.response, model.response_name)}
    if along.value.column.values.ndim > 1 or not all(own.value.column.has_levels for own in others):
        raise FormulaError("plotModel() draws a model with one numeric predictor, and any factors.")
    if others:
        mapping["color"] = site.known(
            site.apply("interaction", *(own.value for own in others)), others[0].label
        )
    points = with_layer(site, Plot(), "point", mapping, site.names, usual(dots))
    return with_layer(
        site, points, "line", mapping | {"y": site.known(model.fitted)}, site.names, {}
    )
