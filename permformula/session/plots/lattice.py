"""The lattice plots of the older courses, as layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from permformula.errors import FormulaError
from permformula.language.syntax import Expr, operands
from permformula.results.style import ESTIMATE, INSIDE
from permformula.session.coercion import (
    as_flag,
    as_frame,
    as_numbers,
    as_string,
    as_strings,
    as_vector,
    one_of,
)
from permformula.session.names import Names
from permformula.session.plots.curves import fitted_curve
from permformula.session.plots.layers import (
    colour,
    column_of,
    layer_of,
    split_formula,
    usual,
    with_layer,
    with_panels,
    with_trimmings,
)
from permformula.session.plots.plot import Plot
from permformula.session.template import template
from permformula.session.values import Vector
from permformula.session.vocabulary import Dots, Site, word
from permformula.session.words.matrices import cross_table

_GEOMS = {
    "histogram": "histogram", "xhistogram": "histogram", "dotPlot": "dots",
    "freqpolygon": "freqpoly", "densityplot": "dens", "ashplot": "dens", "bwplot": "boxplot",
    "bargraph": "bar", "barchart": "col", "xyplot": "point", "plotPoints": "point",
    "stripplot": "point", "dotplot": "point", "qqmath": "qq", "xqqmath": "qq",
}  # fmt: skip
_BINNED = ("histogram", "dots", "freqpoly")
_SHORT = {
    "n": "bins",
    "nint": "bins",
    "width": "binwidth",
    "w": "binwidth",
    "c": "center",
    "group": "groups",
}
_TYPES = {"p": "point", "l": "line", "b": "line", "o": "line", "r": "smooth", "smooth": "smooth"}


@word(" ".join(_GEOMS))
def lattice_plot(site: Site, dots: Dots) -> Plot:
    own, geom = template(site, dots), _GEOMS[site.word]
    given = {_SHORT.get(name, name): expr for name, expr in usual(own.rest).items()}
    given.pop("size", None)
    left, right, panels = split_formula(own.formula) if own.formula else ([], [own.first], {})
    if geom == "col" and not left:  # a table of counts
        table = as_frame(site.apply("as.table", own.value))
        right = [site.known(column, name) for name, column in table.columns.items()]
        left = [right.pop()]
        given |= {"groups": right.pop()} if len(right) > 1 else {}
    mapping = dict(zip(["sample" if geom == "qq" else "x", "y"], [*right, *left], strict=False))
    is_filled = geom in ("histogram", "bar", "col", "boxplot")
    if "groups" in given:
        groups = given.pop("groups")
        labels = column_of(site, groups, own.names).as_labels()
        mapping["fill" if is_filled else "color"] = site.known(labels, groups.label)
        given.pop("color", None)
    elif is_filled and "color" in given:
        given["fill"] = given.pop("color")
    kinds = as_strings(site.value(given["type"])) if "type" in given else []
    settings = _settings(geom, kinds) | (
        {} if "fill" in mapping or "color" in mapping else _colour(geom)
    )
    plot = with_layer(
        site, Plot(), geom if kinds != ["l"] else "line", mapping, own.names, given, **settings
    )
    if geom == "point" and kinds != ["l"]:
        for extra in {_TYPES.get(kind, "point") for kind in kinds} - {"point"}:
            if extra == "smooth":
                method = {"method": "lm" if "r" in kinds else "loess", "se": False}
            else:
                method = {}
            plot = with_layer(site, plot, extra, mapping, own.names, {}, **method)
    if site.word == "xqqmath":
        plot = with_layer(site, plot, "qqline", mapping, own.names, given)
    return with_panels(site, _with_marks(site, plot, given, own.names), panels)


def _settings(geom: str, kinds: list[str]) -> dict[str, Any]:
    if geom in _BINNED:
        height = one_of(kinds[0], ("density", "count", "percent")) if kinds else "density"
        return {"height.as": height, "shares_area": True, "bins": None}
    if geom == "bar":
        height = (
            one_of(kinds[0], ("count", "frequency", "proportion", "percent")) if kinds else "count"
        )
        return {"position": "dodge", "height.as": height}
    return {}


def _colour(geom: str) -> dict[str, Any]:
    return {"fill": INSIDE} if geom in ("histogram", "bar", "col") else {"color": ESTIMATE}


def _with_marks(site: Site, plot: Plot, given: dict[str, Expr], names: Names) -> Plot:
    def value(name: str) -> Any:
        return site.interpreter.value(given[name], names)

    for name, geom, aes in (("v", "vline", "xintercept"), ("h", "hline", "yintercept")):
        if name in given:
            plot = plot.with_layers(layer_of(geom, **{aes: as_numbers(value(name))}))
    if "fcol" in given:
        plot = plot.with_options(fill=list(map(colour, as_strings(value("fcol")))))
    if "layout" in given:
        plot = plot.with_options(ncol=int(as_numbers(value("layout"))[0]))
    if "horizontal" in given and plot.layers[0].geom == "bar" and as_flag(value("horizontal")):
        plot = plot.with_options(coord_flip=True)
    if "fit" in given or ("density" in given and as_flag(value("density"))):
        family = as_string(value("fit")) if "fit" in given else "normal"
        plot = plot.with_layers(fitted_curve(plot.layers[0].columns["x"], family))
    has_key = "auto.key" in given
    if has_key or plot.layers[0].geom not in _BINNED:
        return plot
    return plot.with_options(legend="bottom")


@word("ladd", quiet=True)
def add_to_last(site: Site, x: Expr, dots: Dots) -> None:
    """What it is given adds itself to the last plot."""
    site.value(x)


@word("mosaicplot mosaic", quiet=True)
def mosaic_plot(site: Site, dots: Dots) -> None:
    """A tile for each cell of a two-way table, with an area that follows its count."""
    own = template(site, dots)
    counts = own.value
    if own.formula:
        parts = [term for side in own.formula.args for term in operands(side, "+")]
        parts = parts[::-1] if site.word == "mosaic" and len(own.formula.args) == 2 else parts
        counts = cross_table([(e.label, Vector(column_of(site, e, own.names))) for e in parts])
    if len((counts := as_vector(counts)).axes) != 2:
        raise FormulaError(f"{site.word}() draws a table of two variables.")
    (across, down), grid = counts.axes, counts.grid
    widths, heights = grid.sum(axis=1) / grid.sum(), grid / grid.sum(axis=1, keepdims=True)
    rights, tops = np.cumsum(widths), 1 + heights - np.cumsum(heights, axis=1)
    kinds = down.labels or tuple(map(str, range(1, down.length + 1)))
    tiles = layer_of(
        "rect", {"color": "white", "size": 1.5}, xmin=(rights - widths).repeat(down.length),
        xmax=rights.repeat(down.length), ymin=(tops - heights).ravel(), ymax=tops.ravel(),
        fill=site.apply("factor", kinds * across.length, kinds).column,
    )  # fmt: skip
    ticks = (
        (rights - widths / 2).tolist(),
        across.labels or tuple(map(str, range(1, across.length + 1))),
    )
    plot = Plot(
        (tiles,), {"x": across.title, "y": "proportion", "fill": down.title}, {"ticks": ticks}
    )
    site.interpreter.screen.plot(with_trimmings(site, plot, usual(own.rest)))
