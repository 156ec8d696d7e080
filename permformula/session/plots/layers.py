"""From the arguments of a plotting call to a layer, for ggformula, ggplot2 and lattice alike."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, as_call, is_dot, operands
from permformula.session.coercion import as_numbers, as_vector
from permformula.session.names import ABSENT, Names
from permformula.session.plots.plot import Layer, Plot
from permformula.session.values import Formula, Frame, Vector, described, frame, vector
from permformula.session.vocabulary import Dots, Site, Word
from permformula.session.words.distributions import FAMILIES, family_of, law

_SYNONYMS = {"colour": "color", "col": "color", "lwd": "size", "linewidth": "size",
             "lty": "linetype", "main": "title", "sub": "subtitle",
             "dist": "distribution"}  # fmt: skip
POSITIONS = ("x", "y", "xend", "yend", "xmin", "xmax", "ymin", "ymax", "xintercept", "yintercept",
             "slope", "intercept", "label", "sample", "weight")  # fmt: skip
LOOKS = ("color", "fill", "alpha", "size", "linetype", "shape", "group")
_SETTINGS = ("bins", "binwidth", "center", "boundary", "breaks", "adjust", "position", "width",
             "height", "se", "method", "interval", "level", "stat", "height.as", "closed",
             "counts")  # fmt: skip
LABELS = {"xlab": "x", "ylab": "y", "title": "title", "subtitle": "subtitle", "caption": "caption"}
_LINES = ("blank", "solid", "dashed", "dotted", "dashdot", "dashed", "dashdot")
_NUMBERED = ("white", "black", "red", "green", "blue", "cyan", "magenta", "gold", "gray")


def usual(dots: Dots) -> dict[str, Expr]:
    """The named arguments, each by one name."""
    return {_SYNONYMS.get(name, name): expr for name, expr in dots if name}


def colour(name: str) -> str:
    """One of R's colours, as matplotlib knows it."""
    from matplotlib.colors import is_color_like, to_hex

    name = name.replace(" ", "").lower()
    if name in ("na", "transparent"):
        return "none"
    if name.isdigit():
        return _NUMBERED[int(name) % len(_NUMBERED)]
    if shade := re.fullmatch(r"gr[ae]y(\d\d?|100)?", name):
        return to_hex(str(int(shade[1] or 75) / 100))
    for known in (name, name.rstrip("1234"), name.removesuffix("blue")):
        if is_color_like(known):
            return known
    raise FormulaError(f'There is no colour called "{name}".')


def plain(value: Any) -> Any:
    """A setting as Python holds it."""
    own = as_vector(value)
    items = own.strings if own.column.has_levels else own.column.floats.tolist()
    return items[0] if len(items) == 1 else items


def look(name: str, value: Any) -> Any:
    first = as_vector(value).strings[0]
    if name in ("color", "fill"):
        return colour(first)
    if name == "linetype":
        if first.isdigit():
            return _LINES[int(first) % len(_LINES)]
        return first if first in _LINES else "dashed"
    return float(first)


def column_of(site: Site, expr: Expr, names: Names) -> Column:
    if not isinstance(value := site.interpreter.value(expr, names), Vector):
        if isinstance(value, Frame) and len(value.columns) == 1:
            return as_vector(value).column
        raise expr.error(
            f"{expr.text} is {described(value)}, and not a column.", "Name its table with data = ."
        )
    return value.column


def with_layer(
    site: Site,
    plot: Plot,
    geom: str,
    mapping: dict[str, Expr],
    names: Names,
    given: dict[str, Expr],
    **settings: Any,
) -> Plot:
    """Arguments that only fine-tune R's own look are passed over."""
    mapping = {name: expr for name, expr in mapping.items() if name in (*POSITIONS, *LOOKS)}
    for name, expr in given.items():
        if name in (*POSITIONS, *LOOKS):
            value = site.formula_or_value(expr)
            if isinstance(value, Formula):
                mapping[name] = value.expr.args[-1]
            elif name in POSITIONS:
                mapping[name] = site.known(value, "")
            elif name not in ("shape", "group") and value is not None:
                mapping.pop(name, None)
                settings[name] = look(name, value)
        elif name in _SETTINGS and (value := site.value(expr)) is not None:
            settings[name] = value.name if isinstance(value, Word) else plain(value)
    if "y" in mapping and (
        height := re.fullmatch(r"\.\.(\w+)\.\.|(?:after_)?stat\((\w+)\)", mapping["y"].text)
    ):
        settings["height.as"] = height[1] or height[2]
        del mapping["y"]
    if geom in ("qq", "qqline"):
        settings["law"] = _law_of(site, given)
    columns = frame({aes: column_of(site, expr, names) for aes, expr in mapping.items()}).columns
    labels = {aes: expr.label for aes, expr in mapping.items() if expr.label}
    plot = replace(plot, labels=labels | plot.labels).with_layers(
        Layer(geom, dict(columns), settings, names)
    )
    return with_panels(site, with_trimmings(site, plot, given))


def _law_of(site: Site, given: dict[str, Expr]) -> Any:
    if "distribution" in given:
        name = given["distribution"].label.strip('"').removeprefix("q")
    else:
        name = "norm"
    if name not in FAMILIES:
        raise given["distribution"].error("This takes a quantile function, such as qnorm or qunif.")
    listed = site.value(given["dparams"]) if "dparams" in given else None
    return law(family_of(name), listed.by_name if listed else {})


def with_trimmings(site: Site, plot: Plot, given: dict[str, Expr]) -> Plot:
    for name, expr in given.items():
        if name in LABELS:
            plot = plot.labelled(**{LABELS[name]: " ".join(as_vector(site.value(expr)).strings)})
        elif name in ("xlim", "ylim"):
            plot = plot.with_options(**{name: as_numbers(site.value(expr)).tolist()})
    return plot


def split_formula(formula: Expr) -> tuple[list[Expr], list[Expr], dict[str, list[Expr]]]:
    """`y ~ x | a`, or `y ~ x | a ~ b`: the left side, the right side, and the panels."""
    *left, right = formula.children
    if left and as_call(left[0], "~"):
        ys, xs, panels = split_formula(left[0])
        return ys, xs, {"row": panels.get("panel", []), "column": variables(right)}
    right, *given = operands(right, "|")
    return left, [right], {"panel": [v for part in given for v in variables(part)]} if given else {}


def variables(side: Expr) -> list[Expr]:
    return [v for term in operands(side, "+") for v in operands(term, "*") if not is_dot(v)]


def with_panels(site: Site, plot: Plot, panels: dict[str, list[Expr]] | None = None) -> Plot:
    """Each layer that has the panels' variables is split by them; any other is drawn in all."""
    plot = replace(plot, panels={side: own for side, own in (panels or plot.panels).items() if own})

    def split(layer: Layer) -> Layer:
        columns, rows = dict(layer.columns), max(map(len, layer.columns.values()), default=0)
        for side, exprs in plot.panels.items():
            for i, expr in enumerate(exprs):
                is_first = layer is plot.layers[0]
                if (
                    layer.names
                    and f"{side}{i}" not in columns
                    and (is_first or ABSENT not in map(layer.names.find, expr.names))
                ):
                    column = column_of(site, expr, layer.names)
                    if len(column) == rows:
                        columns[f"{side}{i}"] = column.as_labels()
                    elif is_first:
                        raise expr.error(
                            f"{expr.text} has {len(column):,} values, but {rows:,} are drawn."
                        )
        return replace(layer, columns=columns)

    return replace(plot, layers=tuple(map(split, plot.layers)))


def layer_of(geom: str, settings: dict[str, Any] | None = None, /, **values: Any) -> Layer:
    """From values that are already worked out."""
    columns = frame(
        {name: own if isinstance(own, Column) else vector(own) for name, own in values.items()}
    )
    return Layer(geom, dict(columns.columns), settings or {})
