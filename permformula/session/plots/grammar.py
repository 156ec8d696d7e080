"""ggformula's `gf_` functions and ggplot2's `geom_` ones: each adds one layer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from permformula.errors import FormulaError
from permformula.language.syntax import Expr, Name, as_call, operands
from permformula.records import record
from permformula.session.coercion import as_formula, as_frame, as_vector, flattened
from permformula.session.model import Model
from permformula.session.names import Names
from permformula.session.plots.layers import (
    colour,
    layer_of,
    plain,
    split_formula,
    usual,
    variables,
    with_layer,
    with_panels,
    with_trimmings,
)
from permformula.session.plots.plot import Addition, Plot, as_plot
from permformula.session.values import Formula, Frame, Vector
from permformula.session.vocabulary import WORDS, Dots, Site, Values, Word, word

# name: (the geom, its settings)
GEOMS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in (
        "histogram", "freqpoly", "density", "dens", "point", "jitter", "line", "path", "step",
        "area", "boxplot", "violin", "bar", "col", "smooth", "rug", "text", "label", "segment",
        "errorbar", "pointrange", "linerange", "ribbon", "rect", "tile", "qq", "qqline", "vline",
        "hline", "abline",
    )},
    "dhistogram": ("histogram", {"height.as": "density"}), "dotplot": ("dots", {}),
    "lm": ("smooth", {"method": "lm", "se": False}), "counts": ("bar", {}),
    "qq_line": ("qqline", {}), "props": ("bar", {"height.as": "proportion"}),
    "percents": ("bar", {"height.as": "percent"}), "boxploth": ("boxplot", {}),
    "barh": ("bar", {"flipped": True}), "colh": ("col", {}),
    "ecdf": ("step", {"cumulative": True}), "polygon": ("polygon", {}), "spline": ("smooth", {}),
    "dens2": ("dens", {}), "ash": ("dens", {}), "sina": ("jitter", {}),
}  # fmt: skip
_LOOKS = ("fill", "color", "colour", "shape", "size", "alpha", "linetype")
_PALETTES = (
    "brewer",
    "discrete",
    "continuous",
    "viridis_d",
    "viridis_c",
    "grey",
    "gradient",
    "hue",
)
LINES = ("vline", "hline", "abline")  # these inherit nothing
_SIDES = {
    "segment": (("y", "yend"), ("x", "xend")), "rect": (("ymin", "ymax"), ("xmin", "xmax")),
    "pointrange": (("y", "ymin", "ymax"), ("x",)), "qq": ((), ("sample",)),
    "qqline": ((), ("sample",)),
    **dict.fromkeys(("errorbar", "linerange", "ribbon"), (("ymin", "ymax"), ("x",))),
}  # fmt: skip


@record
class Mapping:
    """ggplot2's `aes()`."""

    exprs: dict[str, Expr]


def sorted_arguments(site: Site, dots: Dots) -> dict[type, Any]:
    """The plot so far, the formula and the table, in whatever order they come."""
    found: dict[type, Any] = {}
    for name, expr in dots:
        if name in ("", "object", "gformula", "data", "mapping"):
            value = site.formula_or_value(expr)
            if value is not None and (name == "data" or bool(getattr(value, "axes", None))):
                value = as_frame(value)
            found.setdefault(type(value), value)
    return found


def _added(site: Site, plot: Plot, name: str, dots: Dots, found: dict[type, Any]) -> Plot:
    geom, settings = GEOMS[name]
    formula, given = found.get(Formula), usual(dots)
    names = (formula.names if formula else site.names).within(found.get(Frame))
    if Frame not in found and plot.names:
        names = site.names.within(getattr(plot.names, "table", None))
    mapping = {} if geom in LINES else dict(plot.mapping)
    panels = None
    if site.word.startswith("gf_") and formula:
        left, right, panels = split_formula(formula.expr)
        mapping = {aes: expr for aes, expr in mapping.items() if aes not in ("x", "y")}
        for parts, aesthetics in zip(
            (left, right), _SIDES.get(geom, (("y",), ("x",))), strict=True
        ):
            parts = list(operands(parts[0], "+")) if parts and len(aesthetics) > 1 else parts
            mapping |= dict(zip(aesthetics, parts, strict=False))
    mapping |= found[Mapping].exprs if Mapping in found else {}
    if not mapping and geom not in LINES and not {"x", "y"} & {*given}:
        raise FormulaError(
            f"{site.word}() has nothing to draw.", f"Write gf_{name}(~ y, data = D)."
        )
    if geom == "abline":
        if fit := found.get(Model) or ("model" in given and site.value(given["model"])):
            given |= dict(
                zip(("intercept", "slope"), map(site.known, fit.coefficients), strict=True)
            )
        given = {"slope": site.known(1), "intercept": site.known(0)} | given
        given = {key: expr for key, expr in given.items() if key not in mapping}
    if (
        name == "lm"
        and "interval" in given
        and plain(site.value(given["interval"])) == "prediction"
    ):
        plot = _with_prediction_band(site, plot, mapping, names, given)
        given = given | {"interval": site.known("none")}
    if not plot.names:
        looks = {
            k: e.children[0] for k, e in given.items() if k in ("color", "fill") and as_call(e, "~")
        }
        plot = replace(plot, mapping=mapping | looks, names=names)
    return with_panels(
        site, with_layer(site, plot, geom, mapping, names, given, **settings), panels
    )


def _with_prediction_band(
    site: Site, plot: Plot, mapping: dict[str, Expr], names: Names, given: dict[str, Expr]
) -> Plot:
    if {"color", "fill", "group"} & {*mapping} or plot.panels:
        raise FormulaError(
            "A prediction band is drawn for one line.", "Use predict() and gf_ribbon()."
        )
    x, y = (site.known(site.interpreter.value(mapping[aes], names), aes) for aes in "xy")
    model = site.value(site.call.call("lm", site.call.call("~", y, x)))
    level = site.value(given["level"]) if "level" in given else 0.95
    ends = site.apply("predict", model, interval="prediction", level=level).grid
    band = layer_of(
        "ribbon",
        {"alpha": 0.2},
        x=x.value.column.take(model.rows),
        ymin=ends[:, 1],
        ymax=ends[:, 2],
    )
    return plot.with_layers(band)


@word(" ".join(f"gf_{name}" for name in GEOMS))
def formula_layer(site: Site, dots: Dots) -> Plot:
    found = sorted_arguments(site, dots)
    return _added(site, found.get(Plot, Plot()), site.word[3:], dots, found)


@word(" ".join([*(f"geom_{name}" for name in GEOMS), "stat_qq", "stat_qq_line", "stat_smooth"]))
def geom_layer(site: Site, dots: Dots) -> Addition:
    found = sorted_arguments(site, dots)
    return Addition(lambda plot: _added(site, plot, site.word[5:], dots, found))


@word("aes")
def aes(dots: Dots) -> Mapping:
    named = usual(dots)
    free = [name for name in ("x", "y") if name not in named]
    return Mapping(dict(zip(free, (e for name, e in dots if not name), strict=False)) | named)


@word("ggplot")
def ggplot(site: Site, dots: Dots) -> Plot:
    found = sorted_arguments(site, dots)
    mapping = found[Mapping].exprs if Mapping in found else {}
    return Plot(mapping=mapping, names=site.names.within(found.get(Frame)))


@word("annotate")
def annotate(site: Site, geom: str, dots: Dots) -> Addition:
    return Addition(
        lambda plot: with_layer(site, plot, GEOMS[geom][0], {}, site.names, usual(dots))
    )


@word("gf_theme gf_refine")
def refine(site: Site, object: Any, values: Values) -> Plot:
    plot = as_plot(object)
    for name, value in values:
        if not name or name == "theme":
            plot = plot.plus(site.apply(value) if isinstance(value, Word) else value)
        elif name == "legend.position":
            plot = plot.with_options(legend=plain(value))
    return plot


@word("gf_labs gf_lims gf_facet_wrap gf_facet_grid")
def formula_trimming(site: Site, object: Any, dots: Dots) -> Plot:
    args = [expr for name, expr in dots if not name]
    call = site.call.call(site.word[3:], *args, **{name: expr for name, expr in dots if name})
    return as_plot(object).plus(site.interpreter.apply(WORDS[call.function], call, site.names))


@word("labs xlab ylab ggtitle")
def labels(site: Site, values: Values) -> Addition:
    first = {"xlab": "x", "ylab": "y"}.get(site.word, "title")
    own = {
        name.replace("colour", "color") or first: " ".join(as_vector(v).strings)
        for name, v in values
    }
    return Addition(lambda plot: plot.labelled(**own))


@word("lims xlim ylim coord_cartesian")
def limits(site: Site, values: Values) -> Addition:
    if site.word in ("xlim", "ylim"):
        values = [(site.word, flattened(values))]
    ends = {f"{name[0]}lim": site.known(value) for name, value in values if name[:1] in ("x", "y")}
    return Addition(lambda plot: with_trimmings(site, plot, dict(ends)))


@word("facet_wrap facet_grid")
def facets(
    site: Site, dots: Dots, scales: str = "fixed", ncol: int | None = None, nrow: int | None = None
) -> Addition:
    sides: dict[str, list[Expr]] = {}
    for name, expr in dots:
        if listed := as_call(expr, "vars"):
            sides["column" if name == "cols" or "row" in sides else "row"] = list(listed.args)
        elif name in ("", "facets"):
            value = site.value(expr)
            if isinstance(value, Vector):
                sides["row"] = [Name(expr.span, own) for own in value.strings]
                continue
            *left, right = as_formula(value).expr.args
            sides = {
                "row": [v for side in left for v in variables(side)],
                "column": variables(right),
            }
    if site.word == "facet_wrap":
        sides = {"panel": [expr for own in sides.values() for expr in own]}
    layout = {"scales": scales, "ncol": ncol, "nrow": nrow}
    return Addition(lambda plot: with_panels(site, plot.with_options(**layout), sides))


@word(
    "theme_bw theme_classic theme_minimal theme_gray theme_grey theme_light theme_void "
    "theme_linedraw"
)
def theme_named(site: Site, dots: Dots) -> Addition:
    return Addition(lambda plot: plot.with_options(theme=site.word))


@word(
    "coord_flip scale_x_log10 scale_y_log10 scale_x_sqrt scale_y_sqrt scale_x_reverse "
    "scale_y_reverse"
)
def transformation(site: Site, dots: Dots) -> Addition:
    return Addition(lambda plot: plot.with_options(**{site.word: True}))


@word("scale_fill_manual scale_color_manual scale_colour_manual")
def palette(site: Site, dots: Dots, values: Any) -> Addition:
    own = as_vector(values)
    colours = list(map(colour, own.strings))
    chosen = dict(zip(own.names, colours, strict=True)) if own.names else colours
    return Addition(
        lambda plot: plot.with_options(**{"fill" if "fill" in site.word else "color": chosen})
    )


@word("theme guides scale_x_continuous scale_y_continuous scale_x_discrete scale_y_discrete")
@word("coord_equal coord_fixed " + " ".join(f"scale_{a}_{b}" for a in _LOOKS for b in _PALETTES))
@word("scale_shape_manual scale_linetype_manual scale_size_manual scale_alpha_manual")
def fine_tuning(site: Site, dots: Dots) -> Addition:
    """Of these, only what changes the meaning of an axis, and the legend's place, is followed."""
    given = dict(dots)
    axis = site.word[6:7] if site.word[7:8] == "_" else ""
    own = {
        f"{axis}{new}": given[old]
        for old, new in (("limits", "lim"), ("name", "lab"))
        if old in given
    }
    if "legend.position" in given:
        legend = {"legend": plain(site.value(given["legend.position"]))}
    else:
        legend = {}
    return Addition(
        lambda plot: with_trimmings(
            site, plot, own if "continuous" in site.word else {}
        ).with_options(**legend)
    )


@word("position_dodge position_stack position_fill position_jitter position_identity")
def position(site: Site, dots: Dots) -> str:
    return site.word.removeprefix("position_")


@word("element_text element_blank element_line element_rect")
def element(dots: Dots) -> None:
    """Fine-tunes R's own look."""


@word("grid.arrange plot_grid", quiet=True)
def one_after_another(site: Site, values: Values) -> None:
    for _, value in values:
        if isinstance(value, Plot):
            site.interpreter.screen.plot(value)
