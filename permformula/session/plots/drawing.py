"""From a plot's layers to plotnine's."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from permformula import limits
from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.results.style import COUNTED, ESTIMATE, INSIDE, QUIET, literal
from permformula.session import planner
from permformula.session.libraries import extra
from permformula.session.plots import binning
from permformula.session.plots.plot import Layer, Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZE, MOST_PANELS = (6.4, 3.8), 100
PALETTE = [INSIDE, COUNTED, "#009E73", "#E69F00", ESTIMATE, "#CC79A7", "#F0E442", "#000000"]
_LABELLED = ("x", "y", "title", "subtitle", "caption",
             "fill", "color", "size", "shape", "alpha", "linetype")  # fmt: skip
_GEOMS = {
    "histogram": "rect",
    "dots": "point",
    "freqpoly": "line",
    "dens": "line",
    "qqline": "qq_line",
}
_TAKES = {  # the settings that plotnine's own geom has
    "density": ("adjust",), "dens": ("adjust",), "jitter": ("width", "height"),
    "boxplot": ("width",), "bar": ("position", "width"), "col": ("position", "width"),
    "point": ("position",), "errorbar": ("width",), "smooth": ("level",),
}  # fmt: skip
_DEFAULTS: dict[str, dict[str, Any]] = {
    "histogram": {"fill": INSIDE, "color": "#33556B", "size": 0.2},
    "bar": {"fill": INSIDE},
    "col": {"fill": INSIDE},
    "density": {"fill": INSIDE, "alpha": 0.5},
    "dens": {"stat": "density", "size": 0.9},
    "dots": {"color": ESTIMATE, "stroke": 0},
    "smooth": {"color": ESTIMATE},
    "jitter": {"random_state": 0},
}


def drawn(plot: Plot, show: bool) -> Figure:
    p9 = extra("plotnine", "A plot")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of missing values, and plotnine's own upkeep
            return _assembled(p9, plot).draw(show=show)
    except FormulaError:
        raise
    except Exception as error:  # plotnine, statsmodels and matplotlib each have their own
        raise FormulaError(
            f"The plot cannot be drawn: {getattr(error, 'message', error)}"
        ) from None


def _assembled(p9: Any, plot: Plot) -> Any:
    options, labels = dict(plot.options), dict(plot.labels)
    own, levels = p9.ggplot(), dict[str, list[str]]()
    is_sideways = any(map(_is_sideways, plot.layers))
    if is_sideways:
        labels |= {"x": labels.get("y", ""), "y": labels.get("x", "")}
        options |= {"xlim": options.get("ylim"), "ylim": options.get("xlim")}
    for layer in plot.layers:
        geom, table, settings = _prepared(layer, is_sideways, options)
        labels = _axis_titles(layer) | labels
        for name in table:
            if isinstance(table[name].dtype, pd.CategoricalDtype):
                levels[name] = list(
                    dict.fromkeys([*levels.get(name, []), *table[name].cat.categories])
                )
        labels = dict.fromkeys(table, "") | labels
        mapping = p9.aes(**{name: name for name in table if not name[-1].isdigit()})
        own += getattr(p9, f"geom_{geom}")(
            mapping, table, **{k: v for k, v in settings.items() if k not in table}
        )
    own += p9.labs(**{name: literal(text) for name, text in labels.items() if name in _LABELLED})
    flips = is_sideways != bool(
        options.get("coord_flip") or any(layer.settings.get("flipped") for layer in plot.layers)
    )
    ends = {name: _ends(options.get(name)) for name in ("xlim", "ylim")}
    own += (p9.coord_flip if flips else p9.coord_cartesian)(**ends)
    for part in (*_scales(p9, options, levels), *_panels(p9, options, levels)):
        own += part
    legend = options.get("legend")
    if legend not in ("none", "top", "bottom", "left"):
        legend = "right"
    look = getattr(p9, options.get("theme", "theme_bw"))()
    return (
        own
        + look
        + p9.theme(
            figure_size=SIZE, dpi=100, legend_position=legend, panel_grid_minor=p9.element_blank()
        )
    )


def _ends(given: list[float] | None) -> tuple[float | None, ...] | None:
    """An end that is missing follows the data."""
    if not given or len(given) != 2:
        return None
    return tuple(end if np.isfinite(end) else None for end in given)


def _is_sideways(layer: Layer) -> bool:
    """plotnine's boxes and bars stand upright, so others are drawn so, and then turned."""
    x, y = layer.columns.get("x"), layer.columns.get("y")
    if layer.geom not in ("boxplot", "violin", "col"):
        return layer.geom == "bar" and x is None
    return x is not None and x.kind == "number" and (y is None or y.kind != "number")


def _axis_titles(layer: Layer) -> dict[str, str]:
    if layer.geom in ("histogram", "freqpoly", "dots", "bar"):
        return {"y": "count" if layer.geom == "dots" else layer.settings.get("height.as", "count")}
    titles = {"qq": {"x": "theoretical", "y": "sample"}, "boxplot": {"x": ""}}
    return {"y": "density"} if layer.geom in ("density", "dens") else titles.get(layer.geom, {})


def _series(column: Column, is_discrete: bool) -> Any:
    if not is_discrete and column.kind in ("number", "date"):
        return column.floats if column.kind == "number" else planner.array(column)
    labels = column.as_labels().without_unused()
    if len(labels.levels) > limits.PLOT_PARTS:
        raise FormulaError(
            f"This would draw {len(labels.levels):,} groups; the limit is {limits.PLOT_PARTS:,}."
        )
    shown = pd.Index([literal(level, 40) for level in labels.levels])
    return pd.Categorical(np.array([*shown, None])[labels.values], shown.unique())


def _prepared(
    layer: Layer, is_sideways: bool, options: dict[str, Any]
) -> tuple[str, pd.DataFrame, dict[str, Any]]:
    geom, given, columns = layer.geom, layer.settings, layer.columns
    if is_sideways:
        columns = {{"x": "y", "y": "x"}.get(name, name): c for name, c in columns.items()}
    is_binned, is_box = geom in ("histogram", "freqpoly", "dots"), geom in ("boxplot", "violin")
    discrete = {"shape", "linetype", "group", "label"}
    if is_box:
        discrete.add("x")
    if is_binned or is_box or geom == "bar":
        discrete |= {"fill", "color"}
    table = pd.DataFrame(
        {name: _series(column, name in discrete) for name, column in columns.items()}
    )
    looks = {
        name: given[name]
        for name in ("color", "fill", "alpha", "size", "linetype", *_TAKES.get(geom, ()))
        if name in given
    }
    settings = _DEFAULTS.get(geom, {}) | looks
    if is_binned and columns["x"].kind != "number":
        geom, is_binned, settings = "bar", False, _DEFAULTS["bar"]
    if geom == "bar" and given.get("stat") == "identity":
        geom = "col"
    if is_binned:
        shapes = {"histogram": binning.bars, "freqpoly": binning.polygon, "dots": binning.dots}
        table = shapes[geom](table, given)
        table = table.drop(columns="y") if geom == "histogram" else table
    if geom == "histogram" and table["xmin"].nunique() > 100 and "color" not in given:
        settings["color"] = "none"  # the outlines would hide the bars
    if geom == "dots":
        table = table.rename(columns={"fill": "color"}) if "color" not in table else table
        settings |= {"size": table.attrs["size"]}
        settings |= {"color": settings.pop("fill")} if "fill" in settings else {}
        options["ylim"] = options.get("ylim") or [0, max(table["y"].max(), 10)]
    elif given.get("cumulative"):
        settings["stat"] = "ecdf"
    elif geom == "dens":
        options["ylim"] = options.get("ylim") or [0, np.nan]
    elif is_box and "x" not in table:
        table["x"] = pd.Categorical([""] * len(table))
    elif geom == "bar" and given.get("height.as") in ("proportion", "percent"):
        panels = [table[name] for name in table if name[-1].isdigit()] or np.zeros(len(table))
        totals = table.groupby(panels, observed=True)["x"].transform("size")
        table["weight"] = (100 if given["height.as"] == "percent" else 1) / totals
    elif geom == "smooth":
        is_line = given.get("method") == "lm"
        band = given["interval"] != "none" if "interval" in given else bool(given.get("se", True))
        settings |= {"method": "lm" if is_line else "lowess", "se": is_line and band}
        if given.get("interval", "none") not in ("none", "confidence"):
            raise FormulaError(
                "Only a confidence band can be drawn.", "For others, use predict() and gf_ribbon()."
            )
    elif geom in ("qq", "qqline"):
        law = given["law"]
        parameters = tuple(np.ravel(own)[0] for own in law.family.arguments(*law.values))
        table = table.dropna(subset="sample")
        settings |= {"distribution": law.family.scipy, "dparams": law.by_name(parameters)}
    return _GEOMS.get(geom, geom), table, settings


def _scales(p9: Any, options: dict[str, Any], levels: dict[str, list[str]]) -> list[Any]:
    found = [getattr(p9, name)() for name in options if name.startswith("scale_")]
    for name in {"fill", "color"} & {*levels}:
        colours = options.get(name) or (PALETTE if len(levels[name]) <= len(PALETTE) else None)
        if set(levels[name]) <= {"FALSE", "TRUE"} and name not in options:
            colours = {"FALSE": INSIDE if name == "fill" else ESTIMATE, "TRUE": COUNTED}
        if isinstance(colours, list):
            colours = dict(zip(levels[name], colours * len(levels[name]), strict=False))
        if colours:
            found.append(getattr(p9, f"scale_{name}_manual")(values=colours, na_value=QUIET))
    if "ticks" in options:
        places, labels = options["ticks"]
        found.append(
            p9.scale_x_continuous(breaks=places, labels=[literal(label, 14) for label in labels])
        )
    return found


def _panels(p9: Any, options: dict[str, Any], levels: dict[str, list[str]]) -> list[Any]:
    sides = {
        side: [name for name in levels if name[:-1] == side] for side in ("panel", "row", "column")
    }
    count = np.prod([float(len(levels[name])) for own in sides.values() for name in own])
    if count > MOST_PANELS:
        raise FormulaError(f"This would draw {count:,.0f} panels; the limit is {MOST_PANELS}.")
    scales = options.get("scales", "fixed")
    if sides["panel"]:
        across = min(options["ncol"], MOST_PANELS) if options.get("ncol") else None
        down = min(options["nrow"], MOST_PANELS) if options.get("nrow") and not across else None
        return [p9.facet_wrap(sides["panel"], ncol=across, nrow=down, scales=scales)]
    if count > 1:
        return [p9.facet_grid(sides["row"] or None, sides["column"] or None, scales=scales)]
    return []
