"""A teaching picture: the data, and then the same view of its first few resamples."""

from __future__ import annotations

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.data.sources import as_table
from permformula.language.syntax import Expr, Name
from permformula.results.explanation import noun
from permformula.results.numbers import shown
from permformula.results.outcome import Outcome
from permformula.results.style import ESTIMATE, QUIET, literal, tidy_up

MOST_POINTS = 2000


class _ShownOnce(Figure):
    """Jupyter shows a figure that a cell returns, and then again every figure that is open."""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        self.savefig(image := io.BytesIO(), format="png")
        display({"image/png": image.getvalue(), "text/plain": repr(self)}, raw=True)
        if "inline" in plt.get_backend():
            plt.close(self)


def gallery(outcome: Outcome, samples: list[pd.DataFrame]) -> Figure:
    part, trial = outcome.live[0], outcome.trials[0]
    if outcome.question.statistic.has_distances:
        raise ValueError("Distances have no picture of their rows. For the resamples, use plot().")
    across, up = outcome.story.picture
    tables = [outcome.table(part, lambda sampler: sampler.observed()), *samples]
    values = [trial.observed[0], *(outcome.value(part, i)[0] for i in range(len(samples)))]
    wide = min(len(tables), 3 if len(tables) <= 6 else 4)
    down = -(-len(tables) // wide)
    figure, axes = plt.subplots(
        down,
        wide,
        figsize=(3 * wide, 2.7 * down),
        sharex=True,
        sharey=True,
        squeeze=False,
        layout="constrained",
        FigureClass=_ShownOnce,
    )
    for i, (ax, table, value) in enumerate(zip(axes.flat, tables, values, strict=False)):
        draw_table(ax, outcome, table, ESTIMATE if i == 0 else "#777777")
        name = noun(outcome.question).capitalize()[:-1]
        ax.set_title(
            f"{f'{name} {i}' if i else 'The data'}: {shown(value, 3)}",
            loc="left",
            fontsize="medium",
        )
    for ax in axes.flat[len(tables) :]:
        ax.set_visible(False)
    figure.suptitle(literal(outcome.story.measured, 30 * wide), fontsize="medium")
    figure.supxlabel(literal(across.label if across else ""), fontsize="medium")
    figure.supylabel(literal(up.label if up else "", 30 * down), fontsize="medium")
    return figure


def draw_table(ax: Axes, outcome: Outcome, table: pd.DataFrame, colour: str) -> None:
    x, y = (_column(expr, table, outcome) if expr else None for expr in outcome.story.picture)
    assert y
    name = outcome.counts_name(table)
    is_counted = outcome.question.counts or outcome.live[0].arrangement.frame.counts is not None
    counts = table[name].to_numpy() if is_counted and name in table else np.ones(len(table))
    _draw(ax, x, y, counts, bool(outcome.story.groups), colour)
    tidy_up(ax)


def _column(expr: Expr, table: pd.DataFrame, outcome: Outcome) -> Column:
    own = as_table(table)
    return evaluate(
        Name(expr.span, expr.label) if expr.label in own else expr,
        Scope(own, outcome.live[0].frame.scope.env, own),
    )


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    ax.scatter(x[:MOST_POINTS], y[:MOST_POINTS], 12, colour, alpha=0.7, linewidths=0)


def _draw(
    ax: Axes, x: Column | None, y: Column, counts: np.ndarray, grouped: bool, colour: str
) -> None:
    if x is not None and x.kind == "number" and not grouped:
        places = x.floats.reshape(len(x), -1)[:, 0]
        _scatter(ax, places, y.values, colour)
        if len(known := places[~y.missing]) and np.ptp(known) and not y.has_levels:
            line = np.polynomial.Polynomial.fit(
                known, y.floats[~y.missing], 1, w=counts[~y.missing] ** 0.5
            )
            ax.plot(*line.linspace(2), color=plt.rcParams["text.color"], linewidth=1.4)
        return
    groups = x.as_labels() if x else Column("factor", np.zeros(len(y), int), ("",))
    ax.set_xticks(range(len(groups.levels)), [literal(level, 14) for level in groups.levels])
    ax.set_xlim(-0.6, len(groups.levels) - 0.4)
    if y.kind == "number":
        jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(y))
        _scatter(ax, groups.values + jitter, y.values, colour)
        known = ~y.missing & ~groups.missing & (counts > 0)
        for place in np.unique(groups.values[known]):
            own = known & (groups.values == place)
            mean = np.average(y.floats[own], weights=counts[own])
            ax.hlines(mean, place - 0.3, place + 0.3, plt.rcParams["text.color"], linewidth=1.8)
        return
    labels, below = y.as_labels(), np.zeros(len(groups.levels))
    for level in reversed(range(len(labels.levels))):
        heights = np.bincount(groups.values, counts * (labels.values == level), len(below))
        shade = (colour, QUIET)[(len(labels.levels) - 1 - level) % 2]
        stack = ax.bar(range(len(below)), heights, 0.7, below, color=shade, edgecolor="white")
        words = [literal(f"{labels.levels[level]}: {h:,.0f}", 20) if h else "" for h in heights]
        ax.bar_label(
            stack,
            words,
            label_type="center",
            fontsize="small",
            color="black" if shade == QUIET else "white",
        )
        below = below + heights
