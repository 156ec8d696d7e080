"""A plot as plain data: layers, labels and panels."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.language.syntax import Expr
from permformula.records import record
from permformula.session.coercion import needed
from permformula.session.names import Names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record
class Layer:
    geom: str
    columns: dict[str, Column]  # by what they are drawn as: x, y, fill... and row and column panels
    settings: dict[str, Any] = field(default_factory=dict)
    names: Names | None = None  # where panels that are asked for later find their variables


@record
class Plot:
    """`figure()` draws it with matplotlib, and `save(path)` writes it to a file."""

    layers: tuple[Layer, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # limits, scales, theme, panels' layout
    mapping: dict[str, Expr] = field(default_factory=dict)  # what a new layer inherits
    names: Names | None = None
    panels: dict[str, list[Expr]] = field(default_factory=dict)

    def plus(self, other: Any) -> Plot:
        if other is not None and not isinstance(other, Addition):
            raise needed("a layer, a scale or a theme", other)
        return other.to(self) if other else self

    def with_layers(self, *layers: Layer) -> Plot:
        return replace(self, layers=(*self.layers, *layers))

    def labelled(self, **labels: str) -> Plot:
        return replace(self, labels=self.labels | labels)

    def with_options(self, **options: Any) -> Plot:
        return replace(self, options=self.options | options)

    def figure(self, show: bool = False) -> Figure:
        from permformula.session.plots.drawing import drawn

        return drawn(self, show)

    def save(self, path: Any, **options: Any) -> None:
        self.figure().savefig(path, **options)

    def _repr_png_(self) -> bytes:
        self.save(image := io.BytesIO(), format="png")
        return image.getvalue()

    def __repr__(self) -> str:
        return f"<Plot: {', '.join(layer.geom for layer in self.layers)}>"


@record
class ResultPlot(Plot):
    """A result's own picture."""

    result: Any = None

    def with_layers(self, *layers: Layer) -> Plot:
        raise FormulaError("Nothing can be added to a result's own plot.", "Use gf_histogram().")

    def figure(self, show: bool = False) -> Figure:
        import matplotlib.pyplot as plt

        figure = np.ravel(self.result.plot())[0].figure
        if show:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that there is no window to show it in
                plt.show()
        else:
            plt.close(figure)
        return figure


@record
class Addition:
    """What follows a `+` in ggplot2."""

    to: Callable[[Plot], Plot]


def as_plot(value: Any) -> Plot:
    if not isinstance(value, Plot):
        raise needed("a plot", value)
    return value
